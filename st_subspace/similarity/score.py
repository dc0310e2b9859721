"""The SubspaceJohnson similarity of token vectors (Ishibashi 2023, Eq. 4.13).

    SubspaceJohnson(A, B) = coverage(A | B) + coverage(B | A)

`geometry/coverage.py` computes the coverages. The two public functions are that definition at any
length. A model splits a long text into windows, as in `geometry/windows.py`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from st_subspace.encoding.embeddings import Origin, origin_of, unmarked
from st_subspace.encoding.options import FLAGS, Options
from st_subspace.geometry.coverage import Measure, Weighting
from st_subspace.geometry.tokens import (
    ArrayLike,
    Side,
    TokenSets,
    as_tensor,
    mean_cosines,
    on_sides,
)
from st_subspace.geometry.windows import windowed_matrix, windowed_pairs

UNIT_ROUNDING = 0.01  # how far from 1 a unit vector's length can be in half precision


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
    options = Options(weights=weights, softness=softness, blend=blend, span_tokens=None)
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
    options = Options(weights=weights, softness=softness, blend=blend, span_tokens=None)
    return similarity(Side(a, a_mask, a_weights), Side(b, b_mask, b_weights), options, True)


def similarity(a: Side, b: Side, options: Options, pairwise: bool) -> Tensor:
    """Return the scores of two sides: (n,) if `pairwise`, and otherwise (n, m)."""
    measure = Measure(options.weights, options.softness)

    def kernel(first: TokenSets, second: TokenSets) -> Tensor:
        if pairwise:
            sums = windowed_pairs(first, second, measure, options.span_tokens).sum(1)
        else:
            sums = windowed_matrix(first, second, measure, options.span_tokens)
        return from_coverages(sums, first, second, options)

    return on_sides(kernel, *(side._replace(tokens=unmarked(side.tokens)) for side in (a, b)))


def from_coverages(sums: Tensor, a: TokenSets, b: TokenSets, options: Options) -> Tensor:
    """Turn the `sums` of both coverages into similarities, by blending in cosine if asked."""
    if not options.blend:
        return sums
    cosines = mean_cosines(a, b, pairwise=sums.ndim == 1)
    return sums.lerp(2 * cosines.to(sums), options.blend)


def refuse_pooled(tokens: ArrayLike, origin: Origin) -> None:
    """Raise if `tokens` looks like one pooled vector for each text.

    A 2-D array is taken for one text's tokens, unless its rows have length 1 and the encoder's
    tokens do not.
    """
    if isinstance(tokens, list | tuple):
        is_flat = bool(tokens) and isinstance(tokens[0], list) and np.ndim(tokens[0]) == 1
    else:
        is_flat = getattr(tokens, "ndim", 0) == 2
    if not is_flat or origin_of(tokens) or not _are_units(as_tensor(tokens)):
        return
    if not (sample := origin.unrelated()) or not _are_units(torch.cat(sample)):
        raise ValueError(
            "These are pooled vectors, one for each text, and this score needs token vectors. Pass "
            "what SubspaceJohnson.encode returns, or use sentence_transformers.util.cos_sim."
        )


def _are_units(rows: Tensor) -> bool:
    """Tell whether all rows that are not padding have length 1."""
    norms = rows.detach().float().norm(dim=1)
    return bool(norms.any()) and bool(((norms[norms > 0] - 1).abs() < UNIT_ROUNDING).all())


class BoundSimilarity:
    """`subspace_johnson`, or its pairwise form, with a model's options as the defaults.

    The stock trainer reads a `__name__` from a similarity, and cannot handle a bound method.
    """

    def __init__(self, origin: Origin, pairwise: bool) -> None:
        self.origin, self._pairwise = origin, pairwise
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
        """Score token embeddings with the model's options, which `changes` can override."""
        if wrong := [name for name in changes if name not in FLAGS or not FLAGS[name].compares]:
            raise TypeError(f"{wrong[0]} is not an option of a similarity. Set it on the model.")
        for tokens in (a, b):
            refuse_pooled(tokens, self.origin)
        sides = Side(a, a_mask, a_weights), Side(b, b_mask, b_weights)
        return similarity(*sides, self.origin.options.changed(changes), self._pairwise)
