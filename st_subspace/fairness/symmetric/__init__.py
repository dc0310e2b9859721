"""Models that give a text and its counterfactual the same answer, by averaging over both."""

from st_subspace.fairness.symmetric.base import Symmetric
from st_subspace.fairness.symmetric.wrapping import symmetric
from st_subspace.model.symmetry import is_symmetric as is_symmetric_folder

__all__ = ["Symmetric", "is_symmetric_folder", "symmetric"]
