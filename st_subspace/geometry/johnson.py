"""The SubspaceJohnson similarity of token vectors (Ishibashi 2023, Eq. 4.13)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from st_subspace.geometry.coverage import Measure, Weighting, coverage_matrix, pair_coverages
from st_subspace.geometry.tokens import ArrayLike, TokenSets, device_of, token_sets

Side = tuple[ArrayLike, ArrayLike | None, ArrayLike | None]  # tokens, mask, weights


def subspace_johnson(
    a: ArrayLike,
    b: ArrayLike,
    a_mask: ArrayLike | None = None,
    b_mask: ArrayLike | None = None,
    *,
    weights: Weighting = "norm",
    a_weights: ArrayLike | None = None,
    b_weights: ArrayLike | None = None,
    softness: float = 0.0,
) -> Tensor:
    """Score every text of `a` against every text of `b`: an (n, m) tensor, from 0 to 2.

    Args:
        a: Token vectors: (n, tokens, dim), one text's (tokens, dim), or a list of such texts.
        b: The same for m texts.
        a_mask: (n, tokens), nonzero for real tokens. Zero vectors are always padding.
        b_mask: The same for `b`.
        weights: Weigh each token by its "norm", as published, or "uniform"ly.
        a_weights: Your own weights (n, tokens), which replace `weights` for `a`.
        b_weights: The same for `b`.
        softness: λ of a soft span, in which a direction counts σ² / (σ² + λ Σσ²). 0 is the
            published score.

    The result is on the inputs' device, in float32 unless an input is float64, and is
    differentiable. A text with no tokens scores 0.
    """
    measure = Measure(weights, softness)
    return _run(
        lambda first, second: coverage_matrix(first, second, measure),
        (a, a_mask, a_weights),
        (b, b_mask, b_weights),
    )


def subspace_johnson_pairwise(
    a: ArrayLike,
    b: ArrayLike,
    a_mask: ArrayLike | None = None,
    b_mask: ArrayLike | None = None,
    *,
    weights: Weighting = "norm",
    a_weights: ArrayLike | None = None,
    b_weights: ArrayLike | None = None,
    softness: float = 0.0,
) -> Tensor:
    """Score `a[i]` against `b[i]`: an (n,) tensor. The arguments are `subspace_johnson`'s."""
    measure = Measure(weights, softness)
    return _run(
        lambda first, second: pair_coverages(first, second, measure).sum(1),
        (a, a_mask, a_weights),
        (b, b_mask, b_weights),
    )


def coverages(
    a: ArrayLike, b: ArrayLike, *, weights: Weighting = "norm", softness: float = 0.0
) -> Tensor:
    """(n, 2): how much of `a[i]` lies in the span of `b[i]`, and the reverse."""
    measure = Measure(weights, softness)
    return _run(partial(pair_coverages, measure=measure), (a, None, None), (b, None, None))


def _run(kernel: Callable[[TokenSets, TokenSets], Tensor], a: Side, b: Side) -> Tensor:
    home = device_of(a[0], b[0])
    device = torch.device("cpu") if home.type == "mps" else home  # MPS has no float64
    with torch.autocast(device.type, enabled=False):
        first = token_sets(*a, name="a", device=device)
        second = token_sets(*b, name="b", device=device)
        return kernel(first, second).to(home)
