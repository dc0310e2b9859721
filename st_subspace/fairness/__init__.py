"""Measure how a model reacts when an attribute is flipped in its texts."""

from st_subspace.fairness.comparison import compare

__all__ = ["compare"]
