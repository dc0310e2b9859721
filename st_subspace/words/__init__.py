"""Word vectors, from encoders or files, and the expansion of word sets."""
