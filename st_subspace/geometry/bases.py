"""Rank-aware bases for the spans of padded tokens (batch, tokens, dim).

A text's tokens X get a whitener W such that the rows of Q = W X are an orthonormal basis. A soft
span adds the ridge μ = softness · Σσ² to the Gram matrix, so W (X Xᵀ + μ I) Wᵀ = I, and the row of
Q for a singular value σ shrinks to a squared length of σ² / (σ² + μ).

W is computed without autograd, and then given the derivative that keeps that equation true. That is
exact, and stays finite where the derivative of an SVD does not: on repeated and zero rows.
"""

from typing import NamedTuple

import torch
from torch import Tensor

RANK_TOLERANCE = 1e-6
"""A direction is dropped when its singular value is at most this share of the largest."""

# The largest condition numbers of a Gram matrix at which its Cholesky factor is used. Below them,
# no direction is near the rank tolerance. Float64 results then have six correct digits. Float32
# results may have fewer, so the caller must also estimate their error.
_TRUSTED_CONDITION = {torch.float64: 1e10, torch.float32: 1e6}
_REPEAT = 1 - 1e-14  # squared cosine above which two tokens count as the same direction


class Whitened(NamedTuple):
    """The result of `whiten`: `whitener @ tokens` is each text's basis, unless `doubtful`."""

    whitener: Tensor  # (batch, tokens, tokens); zero where `doubtful`
    gram: Tensor  # (batch, tokens, tokens), with the ridge
    norms: Tensor  # (batch, tokens); zero for padding
    doubtful: Tensor  # (batch,): these texts need `decompose`


class Decomposed(NamedTuple):
    """The result of `decompose`: tokens = coordinates @ basis. Only `kept` rows are in the span."""

    coordinates: Tensor  # (batch, tokens, rank)
    basis: Tensor  # (batch, rank, dim)
    kept: Tensor  # (batch, rank)


def whiten(gram: Tensor, mask: Tensor, softness: float) -> Whitened:
    """Compute each text's whitener from its Gram matrix X Xᵀ, by a Cholesky factorisation.

    This is far faster than an SVD. Texts that are too ill-conditioned for it are marked as
    `doubtful`. `mask` (batch, tokens) is True for real tokens.
    """
    squares = gram.diagonal(dim1=1, dim2=2) * mask
    total = squares.sum(1)
    real = squares > 0
    if softness:
        gram = gram + torch.diag_embed(softness * total[:, None] * mask)
    with torch.no_grad():
        # In float32 a squared norm of 0 may be an underflow, so such a token is not left out.
        used = real if gram.dtype == torch.float64 else mask
        if gram.dtype == torch.float64 and not softness:
            # Static embeddings give a repeated word the same vector. Leave the repeats out, or
            # most texts would have a singular Gram matrix and need the slow SVD.
            repeats = gram.square() > _REPEAT * squares[:, :, None] * squares[:, None, :]
            used = used & ~(repeats & real[:, None, :]).tril(-1).any(2)
        # Unused rows become rows of the identity, so that one batched call serves all lengths.
        is_used = used.to(gram.dtype)
        padded = (gram * is_used[:, :, None]).mul_(is_used[:, None, :])
        padded.diagonal(dim1=1, dim2=2).add_(1 - is_used)
        factor, failure = torch.linalg.cholesky_ex(padded)
        whitener = torch.linalg.solve_triangular(factor, torch.diag_embed(is_used), upper=False)
        # trace(G) · trace(G⁻¹) is an upper bound on the condition number of the Gram matrix G.
        condition = total * torch.linalg.vector_norm(whitener.mT.flatten(1), dim=1).square()
        trusted = (failure == 0) & (condition < _TRUSTED_CONDITION[gram.dtype])
        whitener = whitener.nan_to_num_(0, 0, 0).mul_(trusted[:, None, None].to(gram.dtype))
    norms = squares.where(real, 1).sqrt() * real
    if gram.requires_grad:
        whitener = _keep_orthonormal(whitener, whitener @ gram @ whitener.mT)
    return Whitened(whitener, gram, norms, ~trusted)


def decompose(tokens: Tensor, softness: float) -> Decomposed:
    """Compute each text's basis by SVD, from tokens (batch, tokens, dim) padded with zeros.

    Unlike `whiten`, this handles nearly repeated tokens, and more tokens than dimensions.
    """
    ridge = softness * tokens.square().sum((1, 2), keepdim=True)
    with torch.no_grad():
        left, singular, right = torch.linalg.svd(tokens, full_matrices=False)
        kept = singular > RANK_TOLERANCE * singular[:, :1]
        scale = (singular.square() + ridge[:, 0]).rsqrt().where(kept, 0)
        whitener = scale[:, :, None] * left.mT
    basis = whitener @ tokens
    if tokens.requires_grad:
        whitener = _keep_orthonormal(whitener, basis @ basis.mT + ridge * whitener @ whitener.mT)
        basis = whitener @ tokens
    # Directions below the rank tolerance are outside the span, but stay in the basis. A token with
    # a tiny norm may point along one, and needs those coordinates because it still has a weight.
    basis = basis.where(kept[:, :, None], right)
    return Decomposed(tokens @ basis.mT + ridge * whitener.mT, basis, kept)


def _keep_orthonormal(whitener: Tensor, overlap: Tensor) -> Tensor:
    """Return `whitener` with unchanged values, and a gradient that keeps the basis orthonormal.

    The gradient is that of overlap^(-1/2) @ whitener at overlap = I.
    """
    return whitener - 0.5 * (overlap - overlap.detach()) @ whitener
