"""Whitening and token weights, as they are applied to a calibrated model's tokens."""

from typing import NamedTuple

import torch
from torch import Tensor


class Calibration(NamedTuple):
    mean: Tensor  # (dim,)
    whitener: Tensor  # (dim, dim)
    weights: Tensor  # by token id; the last is for all higher ids

    def __call__(self, tokens: Tensor, ids: Tensor) -> Tensor:
        """A token's weight goes into its length, which the score reads as its weight."""
        mean, whitener, weights = (part.to(tokens.device) for part in self)
        with torch.autocast(tokens.device.type, enabled=False):
            return (tokens - mean) @ whitener * look_up(weights, ids)[..., None]


def look_up(weights: Tensor, ids: Tensor) -> Tensor:
    return weights[ids.clamp(max=len(weights) - 1).to(weights.device)].to(ids.device)
