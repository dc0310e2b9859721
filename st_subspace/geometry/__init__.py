"""Linear algebra on tensors. Nothing here knows about text."""
