"""Run a kernel on two sides of token vectors, wherever they lie and however they are laid out."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.tokens import ArrayLike, TokenSets, device_of, token_sets


class Side(NamedTuple):
    tokens: ArrayLike
    mask: ArrayLike | None = None
    weights: ArrayLike | None = None


def on_sides(kernel: Callable[[TokenSets, TokenSets], Tensor], a: Side, b: Side) -> Tensor:
    """The result is on the inputs' device."""
    home = device_of(a.tokens, b.tokens)
    device = with_float64(home)
    with torch.autocast(device.type, enabled=False):
        first = token_sets(*a, name="a", device=device)
        second = token_sets(*b, name="b", device=device)
        return kernel(first, second).to(home)


def with_float64(device: torch.device) -> torch.device:
    """Where to factor a matrix. Apple's MPS has no float64."""
    return torch.device("cpu") if device.type == "mps" else device


def mean_cosines(a: TokenSets, b: TokenSets, pairwise: bool) -> Tensor:
    """The cosines of the texts' mean tokens: (n,) for pairs, or else (n, m)."""
    if not any(a.lengths) or not any(b.lengths):
        return torch.zeros((len(a),) if pairwise else (len(a), len(b)), device=a.device)
    x, y = (normalize(side.sums()) for side in (a, b))
    return (torch.linalg.vecdot(x, y) if pairwise else x @ y.T).clamp(max=1)
