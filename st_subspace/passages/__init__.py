"""Documents as the stored spans of their passages, to rank and to select from."""
