"""Measure a model's bias against groups of people, and remove it."""

from st_subspace.fairness.comparison import compare

__all__ = ["compare"]
