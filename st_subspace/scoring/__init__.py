"""The options, and every score as a function of encoded texts."""
