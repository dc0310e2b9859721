"""The SubspaceJohnson similarity of token vectors (Ishibashi 2023, Eq. 4.13).

    SubspaceJohnson(A, B) = coverage(A | B) + coverage(B | A)

`geometry/coverage.py` computes the coverages.
"""

from typing import Any

from torch import Tensor

from st_subspace.encoding.options import FLAGS, Options
from st_subspace.geometry.coverage import Measure, Weighting, coverage_matrix, pair_coverages
from st_subspace.geometry.tokens import ArrayLike, Side, TokenSets, mean_cosines, on_sides
from st_subspace.notices import SaturationWarning, notify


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
    options = Options(weights=weights, softness=softness, blend=blend)
    return similarity(Side(a, a_mask, a_weights), Side(b, b_mask, b_weights), options, False)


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
    options = Options(weights=weights, softness=softness, blend=blend)
    return similarity(Side(a, a_mask, a_weights), Side(b, b_mask, b_weights), options, True)


def similarity(
    a: Side, b: Side, options: Options, pairwise: bool, *, warns: bool = False
) -> Tensor:
    """(n,) for pairs, or else (n, m). It `warns` of texts that are too long for it."""
    measure = Measure(options.weights, options.softness)

    def kernel(first: TokenSets, second: TokenSets) -> Tensor:
        if warns:
            warn_if_saturated(
                [*first.lengths, *second.lengths], max(first.dim, second.dim), options
            )
        if pairwise:
            return from_coverages(
                pair_coverages(first, second, measure).sum(1), first, second, options
            )
        return from_coverages(coverage_matrix(first, second, measure), first, second, options)

    return on_sides(kernel, a, b)


def from_coverages(sums: Tensor, a: TokenSets, b: TokenSets, options: Options) -> Tensor:
    """The similarity, given the `sums` of both coverages. Every path ends here."""
    if not options.blend:
        return sums
    cosines = mean_cosines(a, b, pairwise=sums.ndim == 1)
    return sums.lerp(2 * cosines.to(sums), options.blend)


def warn_if_saturated(lengths: list[int], dim: int, options: Options) -> None:
    """A hard span of half the dimensions covers at least 0.7 of any text, related or not."""
    if not options.softness and max(lengths, default=0) > dim / 2:
        notify(SaturationWarning(1, dim))


class BoundSimilarity:
    """`subspace_johnson`, or its pairwise form, with a model's options as the defaults.

    The stock trainer reads a `__name__` from a similarity, and cannot handle a bound method.
    """

    def __init__(self, options: Options, pairwise: bool) -> None:
        self._options, self._pairwise = options, pairwise
        self.__name__ = (subspace_johnson_pairwise if pairwise else subspace_johnson).__name__

    def __call__(
        self,
        a: ArrayLike,
        b: ArrayLike,
        a_mask: ArrayLike | None = None,
        b_mask: ArrayLike | None = None,
        *,
        a_weights: ArrayLike | None = None,
        b_weights: ArrayLike | None = None,
        **changes: Any,
    ) -> Tensor:
        if wrong := [name for name in changes if name not in FLAGS or not FLAGS[name].compares]:
            raise TypeError(f"{wrong[0]} is no option of a similarity. Set it on the model.")
        sides = Side(a, a_mask, a_weights), Side(b, b_mask, b_weights)
        return similarity(*sides, self._options.changed(changes), self._pairwise, warns=True)
