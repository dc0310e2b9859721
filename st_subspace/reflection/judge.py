"""A small logistic model that chooses among a word's candidates, or leaves the word alone."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from st_subspace.reflection.evidence import FEATURES, SUPPORTING, Proposals

_PENALTY = 0.3


class Judge(NamedTuple):
    weights: Tensor  # (features,)
    bias: Tensor

    def confidences(self, proposals: Proposals) -> Tensor:
        """(words, candidates). What a row lacks of 1 is the chance that no candidate is right."""
        logits = proposals.features.double() @ self.weights + self.bias
        return _with_none(logits, proposals).softmax(1)[:, :-1]

    @classmethod
    def fit(cls, proposals: Proposals, right: Tensor, importance: Tensor) -> "Judge":
        """`right` (words, candidates) marks the true counterparts; `importance` weighs words."""
        flat = proposals.features.flatten(0, 1).double()
        mean, spread = flat.mean(0), flat.std(0).clamp(min=0.03)
        features = ((flat - mean) / spread).view(proposals.features.shape)
        wanted = torch.cat([right, ~right.any(1, keepdim=True)], dim=1)

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.from_numpy(values[:-1])
            logits = _with_none(features @ weights + values[-1], proposals)
            chosen = logits.where(wanted, -torch.inf)
            total = importance @ (logits.logsumexp(1) - chosen.logsumexp(1))
            excess = logits.softmax(1) - chosen.softmax(1)
            slope = (importance[:, None] * excess)[:, :-1].flatten()
            gradient = slope @ features.flatten(0, 1) + 2 * _PENALTY * weights
            return float(total + _PENALTY * weights @ weights), np.append(gradient, slope.sum())

        bounds = [(0 if name in SUPPORTING else None, None) for name in FEATURES] + [(-50, 50)]
        found = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-6).x
        weights = torch.from_numpy(found[:-1]) / spread
        return cls(weights, found[-1] - weights @ mean)


def _with_none(logits: Tensor, proposals: Proposals) -> Tensor:
    """Rule out the empty places, and add a last column of 0 for "no candidate is right"."""
    return torch.nn.functional.pad(logits.where(proposals.rows >= 0, -torch.inf), (0, 1))
