"""coverage(A | B) = Σ w(a) ‖P_B a‖ / ‖a‖ ÷ Σ w(a), and the steps that its kernels share.

`pairs.py` and `matrix.py` run every block through the quick factorisation, ask the device once
which texts were doubtful, and redo only those by SVD.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from st_subspace.geometry.blocks import Block, Scratch
from st_subspace.geometry.spans import decompose
from st_subspace.geometry.tokens import TokenSets

Weighting = Literal["norm", "uniform"]


@dataclass(frozen=True)
class Measure:
    """How tokens are weighted, and how soft a span is."""

    weights: Weighting = "norm"
    softness: float = 0.0


class Factored(NamedTuple):
    ids: Tensor  # (batch,)
    coordinates: Tensor  # (batch, tokens, rank), each row times its token's share
    basis: Tensor  # (batch, rank, dim)
    kept: Tensor | None  # (batch, rank); None when the basis holds nothing but the span


def factor_carefully(
    texts: TokenSets, block: Block, measure: Measure, scratch: Scratch
) -> Factored:
    block = block._replace(width=max(texts.lengths[row] for row in block.rows))
    tokens = read_finite(texts, block, scratch)
    coordinates, basis, kept = decompose(tokens, measure.softness)
    shares = token_shares(texts, block, vector_norm(tokens, dim=2), measure)
    return Factored(block.ids, shares[:, :, None] * coordinates, basis, kept)


def read_finite(texts: TokenSets, block: Block, scratch: Scratch) -> Tensor:
    tokens, mask = texts.read(block, scratch, torch.float64)
    tokens = tokens.where(mask[:, :, None], 0)
    if broken := block.ids[~tokens.isfinite().flatten(1).all(1)].tolist():
        raise ValueError(
            f"Row {min(broken)} of `{texts.name}` contains NaN or infinity. "
            "If the encoder ran in float16, run it in bfloat16 or float32."
        )
    return tokens


def token_shares(texts: TokenSets, block: Block, norms: Tensor, measure: Measure) -> Tensor:
    """w(a) / (‖a‖ Σw): what the length of a token's projection adds to the coverage."""
    real = norms > 0
    weights = texts.weights(block)
    if weights is None:
        weights = norms if measure.weights == "norm" else torch.ones_like(norms)
    weights = (weights * real).to(norms.dtype)
    divisor = norms * weights.sum(1, keepdim=True)
    return weights / divisor.where(divisor > 0, 1)


def summed_lengths(projected: Tensor, kept: Tensor | None, dim: int | None = None) -> Tensor:
    """Sum the lengths of (batch, tokens, ..., rank) projections, overwriting them."""
    if kept is not None:
        projected = projected * (kept if dim is None else kept.unsqueeze(dim))
    if projected.requires_grad:
        return vector_norm(projected, dim=-1).sum(1)  # unlike sqrt, it has a gradient at 0
    # A product with ones adds up short rows twice as quickly as a reduction does.
    return (projected.square_() @ projected.new_ones(projected.shape[-1])).sqrt_().sum(1)


def prepare(a: TokenSets, b: TokenSets) -> tuple[Scratch, torch.dtype]:
    if a.dim != b.dim and any(a.lengths) and any(b.lengths):
        raise ValueError(
            f"The two sides have {a.dim} and {b.dim} dimensions. Encode both with one model."
        )
    scratch = Scratch(a.device, needs_gradient=a.requires_grad or b.requires_grad)
    return scratch, torch.float64 if torch.float64 in (a.dtype, b.dtype) else torch.float32


def attached(result: Tensor, a: TokenSets, b: TokenSets) -> Tensor:
    """A training batch of nothing but empty texts must still allow `backward`."""
    return result.requires_grad_() if a.requires_grad or b.requires_grad else result
