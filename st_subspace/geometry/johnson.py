"""The SubspaceJohnson similarity of token vectors (Ishibashi 2023, Eq. 4.13)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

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
    blend: float = 0.0,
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
        blend: The share of the score that is twice the cosine of the mean tokens.

    The result is on the inputs' device, in float32 unless an input is float64, and is
    differentiable. A text with no tokens scores 0.
    """
    measure = Measure(weights, softness)
    return _run(
        lambda first, second: _blended(
            coverage_matrix(first, second, measure), first, second, blend
        ),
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
    blend: float = 0.0,
) -> Tensor:
    """Score `a[i]` against `b[i]`: an (n,) tensor. The arguments are `subspace_johnson`'s."""
    measure = Measure(weights, softness)
    return _run(
        lambda first, second: _blended(
            pair_coverages(first, second, measure).sum(1), first, second, blend
        ),
        (a, a_mask, a_weights),
        (b, b_mask, b_weights),
    )


def coverages(
    a: ArrayLike,
    b: ArrayLike,
    *,
    weights: Weighting = "norm",
    a_weights: ArrayLike | None = None,
    b_weights: ArrayLike | None = None,
    softness: float = 0.0,
) -> Tensor:
    """(n, 2): how much of `a[i]` lies in the span of `b[i]`, and the reverse."""
    kernel = partial(pair_coverages, measure=Measure(weights, softness))
    return _run(kernel, (a, None, a_weights), (b, None, b_weights))


def query_coverage(
    queries: ArrayLike, documents: ArrayLike, *, weights: Weighting, softness: float
) -> Tensor:
    """(n, m): how much of each query lies in the span of each document."""
    kernel = partial(coverage_matrix, measure=Measure(weights, softness), mix=(1.0, 0.0))
    return _run(kernel, (queries, None, None), (documents, None, None))


def mean_cosines(a: ArrayLike, b: ArrayLike) -> Tensor:
    """(n,): the cosine of each pair's mean tokens, which is what `blend` mixes in."""
    return _run(partial(_cosines, pairwise=True), (a, None, None), (b, None, None))


def _cosines(a: TokenSets, b: TokenSets, pairwise: bool) -> Tensor:
    if not any(a.lengths) or not any(b.lengths):
        return torch.zeros((len(a),) if pairwise else (len(a), len(b)), device=a.device)
    x, y = (normalize(side.sums()) for side in (a, b))
    return (torch.linalg.vecdot(x, y) if pairwise else x @ y.T).clamp(max=1)


def _blended(scores: Tensor, a: TokenSets, b: TokenSets, blend: float) -> Tensor:
    if not 0 <= blend <= 1:
        raise ValueError(f"blend must be from 0 to 1, not {blend!r}.")
    return scores.lerp(2 * _cosines(a, b, scores.ndim == 1).to(scores), blend) if blend else scores


def _run(kernel: Callable[[TokenSets, TokenSets], Tensor], a: Side, b: Side) -> Tensor:
    home = device_of(a[0], b[0])
    device = torch.device("cpu") if home.type == "mps" else home  # MPS has no float64
    with torch.autocast(device.type, enabled=False):
        first = token_sets(*a, name="a", device=device)
        second = token_sets(*b, name="b", device=device)
        return kernel(first, second).to(home)
