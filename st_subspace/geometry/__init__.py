"""Linear algebra on tensors. Nothing here knows about text, and only torch and NumPy are imported."""
