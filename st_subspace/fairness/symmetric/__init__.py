"""Models that give a text and its counterfactual the same answer, by averaging over both."""

from st_subspace.fairness.symmetric.base import Symmetric
from st_subspace.fairness.symmetric.wrapping import symmetric

__all__ = ["Symmetric", "symmetric"]
