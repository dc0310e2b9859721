"""Whitening and IDF for token vectors: what is fitted, and how it is applied."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_RIDGE = 0.3  # of the mean variance, so that rare directions are not blown up
_IDF_FLOOR = 0.05  # a token that every text has still counts a little


class Calibration(NamedTuple):
    mean: Tensor  # (dim,)
    whitener: Tensor  # (dim, dim)
    weights: Tensor  # by token id; the last is for all higher ids

    @classmethod
    def fit(cls, tokens: Sequence[Tensor], weights: Tensor) -> "Calibration":
        count = sum(map(len, tokens))
        mean = torch.stack([text.sum(0) for text in tokens]).double().sum(0).cpu() / count
        scatter = torch.zeros(len(mean), len(mean), dtype=torch.float64)
        for start in range(0, len(tokens), 64):
            centred = torch.cat(list(tokens[start : start + 64])).cpu() - mean.float()
            scatter += centred.T @ centred
        variances, axes = torch.linalg.eigh(scatter / count)
        ridge = (_RIDGE + len(mean) / count) * variances.mean() + 1e-12
        # The mean of a few tokens is mostly their meaning, so little of it is removed.
        mean *= count / (count + 100)
        return cls(mean.float(), (axes * (variances + ridge).rsqrt()).float().contiguous(), weights)

    def __call__(self, tokens: Tensor, ids: Tensor) -> Tensor:
        """A token's weight goes into its length, which the score reads as its weight."""
        mean, whitener, weights = (part.to(tokens.device) for part in self)
        with torch.autocast(tokens.device.type, enabled=False):
            return (tokens - mean) @ whitener * look_up(weights, ids)[..., None]


def inverse_frequencies(texts: Iterable[Sequence[int]]) -> Tensor:
    """IDF by token id: positive and finite, also for one text, and for a token that none has."""
    distinct = [torch.tensor(list(set(ids)), dtype=torch.long) for ids in texts]
    counts = torch.nn.functional.pad(
        torch.cat([torch.zeros(0).long(), *distinct]).bincount(), (0, 1)
    )
    return ((len(distinct) + 1) / (counts + 1)).log() + _IDF_FLOOR


def look_up(weights: Tensor, ids: Tensor) -> Tensor:
    return weights[ids.clamp(max=len(weights) - 1).to(weights.device)].to(ids.device)
