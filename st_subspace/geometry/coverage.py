"""The coverage of one text by another, for pairs and for all against all.

    coverage(A | B) = Σ w(a) ‖P_B a‖ / ‖a‖ ÷ Σ w(a)

Here a is a token vector of text A, w(a) is its weight, and P_B projects onto the span of the token
vectors of B. Texts are factored by Cholesky first. Only those that are too ill-conditioned for it
(the "doubtful" texts) are then redone by the slower SVD.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from st_subspace.geometry.bases import decompose, whiten
from st_subspace.geometry.tokens import Block, Scratch, TokenSets, plan_blocks

Weighting = Literal["norm", "uniform"]

# Tokens in a block. A CPU wants blocks that stay in its cache; a GPU wants few launches.
_PAIR_TOKENS = {"cpu": 4096, "other": 65536}
_CACHED_TOKENS = 768  # of each side, which are multiplied while they are still in the cache
_FEW_ROWS = 12  # MKL multiplies matrices of up to this many rows without first copying them
_WIDTH_STEP = 4  # small matrix products are twice as quick at multiples of this
_GRAM_ROUNDING = 5e-7  # of a float32 inner product, relative to the two norms
_TRUSTED_ERROR = 1e-5  # a float32 coverage with a larger estimated error is redone in float64

# `coverage_matrix` works on tiles of this many tokens of side a and of side b.
_CPU_TILE = (512, 1024)
_GPU_TILE = (8192, 8192)
_PANEL_VALUES = 2**25  # the most values of one side's bases that are held in memory at once


@dataclass(frozen=True)
class Measure:
    """The settings of a coverage: the tokens' weighting, and the ridge that softens each span."""

    weights: Weighting = "norm"
    softness: float = 0.0


class Factored(NamedTuple):
    """A block of texts, each as a basis of its span and its tokens' coordinates in that basis."""

    ids: Tensor  # (batch,)
    coordinates: Tensor  # (batch, tokens, rank), each row times its token's share
    basis: Tensor  # (batch, rank, dim)
    kept: Tensor | None  # (batch, rank); None when the basis holds nothing but the span


def _factor_by_svd(texts: TokenSets, block: Block, measure: Measure, scratch: Scratch) -> Factored:
    """Factor a block's texts by SVD in float64, which is slow but works at any rank."""
    block = block._replace(width=max(texts.lengths[row] for row in block.rows))
    tokens = read_finite(texts, block, scratch)
    coordinates, basis, kept = decompose(tokens, measure.softness)
    shares = token_shares(texts, block, vector_norm(tokens, dim=2), measure)
    return Factored(block.ids, shares[:, :, None] * coordinates, basis, kept)


def read_finite(texts: TokenSets, block: Block, scratch: Scratch) -> Tensor:
    """Return a block's tokens in float64, padded with zeros. Raise on NaN or infinity."""
    tokens, mask = texts.read(block, scratch, torch.float64)
    tokens = tokens.where(mask[:, :, None], 0)
    broken = block.ids[~tokens.isfinite().flatten(1).all(1)].tolist()
    if broken:
        raise ValueError(
            f"Row {min(broken)} of `{texts.name}` contains NaN or infinity. "
            "If the encoder ran in float16, run it in bfloat16 or float32."
        )
    return tokens


def token_shares(texts: TokenSets, block: Block, norms: Tensor, measure: Measure) -> Tensor:
    """Return each token's share w(a) / (‖a‖ Σw), as (batch, tokens).

    A text's coverage is the sum of its tokens' shares times the lengths of their projections.
    """
    real = norms > 0
    weights = texts.weights(block)
    if weights is None:
        weights = norms if measure.weights == "norm" else torch.ones_like(norms)
    weights = (weights * real).to(norms.dtype)
    divisor = norms * weights.sum(1, keepdim=True)
    return weights / divisor.where(divisor > 0, 1)


def summed_lengths(projected: Tensor, kept: Tensor | None, dim: int | None = None) -> Tensor:
    """Return the lengths of projections (batch, tokens, ..., rank), summed over the tokens.

    Only the directions in the mask `kept` count, which gets a new axis at `dim` if that is given.
    `projected` may be overwritten.
    """
    if kept is not None:
        projected = projected * (kept if dim is None else kept.unsqueeze(dim))
    if projected.requires_grad:
        return vector_norm(projected, dim=-1).sum(1)  # unlike sqrt, it has a gradient at 0
    # Multiplying by a vector of ones sums short rows twice as fast as `sum` does.
    return (projected.square_() @ projected.new_ones(projected.shape[-1])).sqrt_().sum(1)


def prepare(a: TokenSets, b: TokenSets) -> tuple[Scratch, torch.dtype]:
    """Check that both sides have the same dimension, and return buffers and the scores' dtype."""
    if a.dim != b.dim and any(a.lengths) and any(b.lengths):
        raise ValueError(
            f"The two sides have {a.dim} and {b.dim} dimensions. Encode both with one model."
        )
    scratch = Scratch(a.device, needs_gradient=a.requires_grad or b.requires_grad)
    return scratch, torch.float64 if torch.float64 in (a.dtype, b.dtype) else torch.float32


def _with_gradient(result: Tensor, a: TokenSets, b: TokenSets) -> Tensor:
    """Return `result`, requiring a gradient if either side does.

    Otherwise `backward` would fail on a training batch that has only empty texts.
    """
    return result.requires_grad_() if a.requires_grad or b.requires_grad else result


def pair_lengths(a: TokenSets, b: TokenSets) -> list[int]:
    """Return the token count of each pair's longer text, or 0 if either text is empty."""
    return [max(pair) if all(pair) else 0 for pair in zip(a.lengths, b.lengths, strict=True)]


def pair_coverages(a: TokenSets, b: TokenSets, measure: Measure) -> Tensor:
    """Return coverage(a[i] | b[i]) and coverage(b[i] | a[i]) for each pair, as (n, 2)."""
    if len(a) != len(b):
        raise ValueError(
            f"Pairwise scores need as many texts on each side, but got {len(a)} and {len(b)}."
        )
    scratch, dtype = prepare(a, b)
    lengths = pair_lengths(a, b)
    result = torch.zeros(len(a), 2, dtype=dtype, device=a.device)
    budget = _PAIR_TOKENS.get(a.device.type, _PAIR_TOKENS["other"])
    pending = [row for row, length in enumerate(lengths) if length <= a.dim]
    for precision in _precisions(a.device, dtype):
        doubtful = torch.zeros(len(a), dtype=torch.bool, device=a.device)
        for block in plan_blocks(lengths, pending, budget, a.device, _WIDTH_STEP):
            covered, doubtful[block.ids] = _cholesky_coverages(
                a, b, block, measure, scratch, precision
            )
            result[block.ids] = covered.to(dtype)
        pending = doubtful.nonzero()[:, 0].tolist()
    # A text with more tokens than dimensions has a singular Gram matrix, so it needs the SVD too.
    pending += [row for row, length in enumerate(lengths) if length > a.dim]
    for block in plan_blocks(lengths, pending, budget, a.device):
        first, second = (_factor_by_svd(side, block, measure, scratch) for side in (a, b))
        overlap = first.basis @ second.basis.mT
        forward = summed_lengths(first.coordinates @ overlap, second.kept, dim=1)
        backward = summed_lengths(second.coordinates @ overlap.mT, first.kept, dim=1)
        result[block.ids] = torch.stack([forward, backward], dim=1).to(dtype)
    _check_unpaired(a, b, lengths, scratch)
    return _with_gradient(result.clamp(max=1), a, b)


def _precisions(device: torch.device, dtype: torch.dtype) -> list[torch.dtype]:
    """Return the dtypes in which to try the Cholesky factorisation, in order.

    Float32 comes first only on a CPU, and only if torch is set to multiply it at full precision.
    """
    exact = torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")  # type: ignore[attr-defined]
    quick = device.type == "cpu" and dtype == torch.float32 and exact
    return [torch.float32, torch.float64] if quick else [torch.float64]


def _cholesky_coverages(
    a: TokenSets, b: TokenSets, block: Block, measure: Measure, scratch: Scratch, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Return both coverages of a block's pairs (batch, 2), and a mask of the unreliable pairs."""
    count = len(block.rows)
    cross, gram, mask = _products(a, b, block, scratch, dtype)
    span = whiten(gram, mask, measure.softness)
    projected = torch.cat([cross.mT, cross]) @ span.whitener.mT
    lengths = vector_norm(projected, dim=2)
    shares = torch.cat(
        [
            token_shares(b, block, span.norms[count:], measure),
            token_shares(a, block, span.norms[:count], measure),
        ]
    )
    doubtful = span.doubtful
    if dtype == torch.float32:
        # Estimate the rounding error. If c holds the coefficients of a token's projection P a in
        # the other text's tokens, an error δG in their Gram matrix changes ‖P a‖² by c δG cᵀ.
        with torch.no_grad():
            spread = vector_norm((projected @ span.whitener).mul_(span.norms[:, None]), dim=2)
            error = _GRAM_ROUNDING / 2 * (spread.square() / lengths * shares).nansum(1)
        doubtful = doubtful | (error > _TRUSTED_ERROR)
    b_then_a = (lengths * shares).sum(1).view(2, count)
    return b_then_a.flip(0).T, doubtful.view(2, count).any(0)


def _products(
    a: TokenSets, b: TokenSets, block: Block, scratch: Scratch, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """Return a block's products A Bᵀ, its Gram matrices and its token masks.

    The Gram matrices and the masks are those of side a, followed by those of side b.
    """
    step = max(1, _CACHED_TOKENS // block.width) if a.device.type == "cpu" else len(block.rows)
    parts = []
    for start in range(0, len(block.rows), step):
        part = Block(block.rows[start : start + step], block.ids[start : start + step], block.width)
        x, y = a.rows(part, scratch, dtype), b.rows(part, scratch, dtype)
        parts.append((_inner(x, y), _inner(x, x), _inner(y, y)))
    cross, a_grams, b_grams = zip(*parts, strict=True)
    return torch.cat(cross), torch.cat(a_grams + b_grams), torch.cat([a.mask(block), b.mask(block)])


def _inner(x: Tensor, y: Tensor) -> Tensor:
    """Return the batched product x yᵀ.

    On a CPU, 13 to 48 rows are multiplied 12 at a time. MKL then does not copy the matrices first,
    which would be half of its work.
    """
    if x.device.type != "cpu" or not _FEW_ROWS < x.shape[1] <= 4 * _FEW_ROWS:
        return torch.bmm(x, y.mT)
    return torch.cat([torch.bmm(rows, y.mT) for rows in x.split(_FEW_ROWS, dim=1)], dim=1)


def _check_unpaired(a: TokenSets, b: TokenSets, lengths: Sequence[int], scratch: Scratch) -> None:
    """Raise on NaN or infinity in the texts that were skipped because their partner is empty."""
    unpaired = [row for row, length in enumerate(lengths) if not length]
    if not unpaired:
        return
    for texts in (a, b):
        for block in plan_blocks(texts.lengths, unpaired, _PAIR_TOKENS["cpu"], texts.device):
            read_finite(texts, block, scratch)


def coverage_matrix(a: TokenSets, b: TokenSets, measure: Measure) -> Tensor:
    """Return coverage(a[i] | b[j]) + coverage(b[j] | a[i]) for all i and j, as (n, m).

    Each text is factored into coordinates L and a basis Q, as A = L_A Q_A. The single product Q_A
    Q_Bᵀ then serves both directions.
    """
    scratch, dtype = prepare(a, b)
    result = torch.zeros(len(a), len(b), dtype=dtype, device=a.device)
    a_budget, b_budget = _tile_tokens(a.device)
    for rows in _panels(a, measure, scratch, dtype, a_budget, _as_rows):
        for b_panel in _panels(b, measure, scratch, dtype, b_budget, _as_columns):
            # A doubtful text is in the panel twice: by Cholesky, and later by SVD. Write the two
            # kinds of block separately, so that the SVD's scores overwrite the others.
            for _, parts in groupby(b_panel, lambda part: part.kept is None):
                columns = list(parts)
                ids = torch.cat([part.ids for part in columns])
                for first in rows:
                    result[first.ids[:, None], ids] = _block_scores(first, columns, scratch)
    return _with_gradient(result, a, b)


def _tile_tokens(device: torch.device) -> tuple[int, int]:
    """Return how many tokens of side a and of side b to multiply at once on this device.

    On a CPU, tiles are small enough for their product to stay in the cache.
    """
    if device.type != "cpu":
        return _GPU_TILE
    return _CPU_TILE[0] * min(torch.get_num_threads(), 2), _CPU_TILE[1]


def _as_rows(part: Factored) -> Factored:
    """Lay out a block of side a, with a basis of (rank · batch, dim).

    The rank comes first, because a sum over it then adds long contiguous rows, which is faster.
    """
    return part._replace(basis=part.basis.transpose(0, 1).flatten(0, 1))


def _as_columns(part: Factored) -> Factored:
    """Lay out a block of side b: basis (dim, batch · rank), coordinates (batch, rank, tokens)."""
    basis, coordinates = part.basis.flatten(0, 1).T, part.coordinates.mT
    return part._replace(basis=basis.contiguous(), coordinates=coordinates.contiguous())


def _block_scores(a: Factored, columns: list[Factored], scratch: Scratch) -> Tensor:
    """Return the sum of both coverages for each text of block `a` with each text in `columns`."""
    a_count, a_tokens, a_rank = a.coordinates.shape
    dtype, forward, backward = a.basis.dtype, [], []
    for b in columns:
        b_count, b_rank, b_tokens = b.coordinates.shape
        out = scratch.take("overlap", dtype, a_rank * a_count, b_count * b_rank)
        overlap = torch.mm(a.basis, b.basis, out=out)
        out = scratch.take("projected", dtype, a_count, a_tokens, b_count * b_rank)
        projected = torch.bmm(
            a.coordinates, overlap.view(a_rank, a_count, -1).transpose(0, 1), out=out
        )
        forward.append(summed_lengths(projected.view(a_count, a_tokens, b_count, b_rank), b.kept))
        out = scratch.take("projected", dtype, b_count, a_rank * a_count, b_tokens)
        projected = torch.bmm(
            overlap.view(-1, b_count, b_rank).transpose(0, 1), b.coordinates, out=out
        )
        backward.append(_summed_by_rows(projected.view(b_count, a_rank, a_count, b_tokens), a.kept))
    return torch.cat(forward, dim=1).clamp(max=1) + torch.cat(backward).T.clamp(max=1)


def _summed_by_rows(projected: Tensor, kept: Tensor | None) -> Tensor:
    """Return the lengths of projections (b texts, rank, a texts, tokens), summed over tokens.

    Only the directions in the mask `kept` count. `projected` may be overwritten.
    """
    if kept is not None:
        projected = projected * kept.T[:, :, None]
    if projected.requires_grad:
        return vector_norm(projected, dim=1).sum(2)
    return projected.square_().sum(1).sqrt_() @ projected.new_ones(projected.shape[3])


def _panels(
    texts: TokenSets,
    measure: Measure,
    scratch: Scratch,
    dtype: torch.dtype,
    budget: int,
    arrange: Callable[[Factored], Factored],
) -> Iterator[list[Factored]]:
    """Factor the texts, and yield them in lists of blocks that are small enough to hold at once.

    Each block has up to `budget` tokens, and is laid out by `arrange`. A text whose Cholesky factor
    is unreliable appears again at the end of its list, factored by SVD.
    """
    blocks = plan_blocks(texts.lengths, range(len(texts)), budget, texts.device)
    step = max(1, _PANEL_VALUES // (budget * max(texts.dim, 1)))
    for start in range(0, len(blocks), step):
        panel, flags, doubtful = [], [], []
        for block in blocks[start : start + step]:
            if block.width > texts.dim:
                doubtful += block.rows
                continue
            tokens, mask = texts.read(block, scratch, torch.float64)
            span = whiten(tokens @ tokens.mT, mask, measure.softness)
            shares = token_shares(texts, block, span.norms, measure)
            coordinates = shares[:, :, None] * (span.gram @ span.whitener.mT)
            out = scratch.take("basis", torch.float64, *tokens.shape)
            basis = torch.bmm(span.whitener, tokens, out=out).to(dtype, copy=True)
            panel.append(arrange(Factored(block.ids, coordinates.to(dtype), basis, None)))
            flags.append(span.doubtful)
        if panel:
            doubtful += torch.cat([part.ids for part in panel])[torch.cat(flags)].tolist()
        for block in plan_blocks(texts.lengths, doubtful, budget, texts.device):
            index, coordinates, basis, kept = _factor_by_svd(texts, block, measure, scratch)
            panel.append(arrange(Factored(index, coordinates.to(dtype), basis.to(dtype), kept)))
        yield panel
