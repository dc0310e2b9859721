"""Rank-aware bases for the spans of padded tokens (batch, tokens, dim).

A text's tokens X get a whitener W such that the rows of Q = W X are an orthonormal basis. A soft
span adds the ridge μ = softness · Σσ² to the Gram matrix, so W (X Xᵀ + μ I) Wᵀ = I, and the row of
Q for a singular value σ shrinks to a squared length of σ² / (σ² + μ).

W is found without autograd, and then given the derivative that keeps that equation true. That is
exact, and stays finite where the derivative of an SVD does not: on repeated and zero rows.
"""

from typing import NamedTuple

import torch
from torch import Tensor

RANK_TOLERANCE = 1e-6
"""A direction is dropped when its singular value is at most this share of the largest."""

# Up to these condition numbers a Gram matrix has no direction near the rank tolerance. In float64
# it then gives six digits. In float32 it gives few, so the caller must also estimate the error.
_TRUSTED_CONDITION = {torch.float64: 1e10, torch.float32: 1e6}
_REPEAT = 1 - 1e-14  # squared cosine above which two tokens are one direction


class Whitened(NamedTuple):
    """The result of the quick factorisation."""

    whitener: Tensor  # (batch, tokens, tokens); zero where `doubtful`
    gram: Tensor  # (batch, tokens, tokens), with the ridge
    norms: Tensor  # (batch, tokens); zero for padding
    doubtful: Tensor  # (batch,): these texts need `decompose`


class Decomposed(NamedTuple):
    """tokens = coordinates @ basis, of which only the `kept` rows belong to the span."""

    coordinates: Tensor  # (batch, tokens, rank)
    basis: Tensor  # (batch, rank, dim)
    kept: Tensor  # (batch, rank)


def whiten(gram: Tensor, mask: Tensor, softness: float) -> Whitened:
    """Factor X Xᵀ by Cholesky: far quicker than an SVD, and it says when it cannot be trusted."""
    squares = gram.diagonal(dim1=1, dim2=2) * mask
    total, real = squares.sum(1), squares > 0
    if softness:
        gram = gram + torch.diag_embed(softness * total[:, None] * mask)
    with torch.no_grad():
        used = real if gram.dtype == torch.float64 else mask  # in float32, 0 may be an underflow
        if gram.dtype == torch.float64 and not softness:
            # Static vectors repeat exactly, too often to leave to the SVD.
            repeats = gram.square() > _REPEAT * squares[:, :, None] * squares[:, None, :]
            used = used & ~(repeats & real[:, None, :]).tril(-1).any(2)
        # Unused rows become rows of the identity, so that one batched call serves all lengths.
        switch = used.to(gram.dtype)
        padded = (gram * switch[:, :, None]).mul_(switch[:, None, :])
        padded.diagonal(dim1=1, dim2=2).add_(1 - switch)
        factor, failure = torch.linalg.cholesky_ex(padded)
        whitener = torch.linalg.solve_triangular(factor, torch.diag_embed(switch), upper=False)
        condition = (
            total * torch.linalg.vector_norm(whitener.mT.flatten(1), dim=1).square()
        )  # an upper bound
        trusted = (failure == 0) & (condition < _TRUSTED_CONDITION[gram.dtype])
        whitener = whitener.nan_to_num_(0, 0, 0).mul_(trusted[:, None, None].to(gram.dtype))
    norms = squares.where(real, 1).sqrt() * real
    if gram.requires_grad:
        whitener = _keep_orthonormal(whitener, whitener @ gram @ whitener.mT)
    return Whitened(whitener, gram, norms, ~trusted)


def decompose(tokens: Tensor, softness: float) -> Decomposed:
    """Factor by SVD: for nearly repeated tokens, and more tokens than dimensions. Padding is 0."""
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
    # Dropped directions stay in the basis: a tiny token may lie along one, and carry weight.
    basis = basis.where(kept[:, :, None], right)
    return Decomposed(tokens @ basis.mT + ridge * whitener.mT, basis, kept)


def _keep_orthonormal(whitener: Tensor, overlap: Tensor) -> Tensor:
    """The same values, with the derivative of overlap^(-1/2) @ whitener at overlap = I."""
    return whitener - 0.5 * (overlap - overlap.detach()) @ whitener
