"""The coverage of one text by another, for pairs and for all against all.

    coverage(A | B) = Σ w(a) ‖P_B a‖ / ‖a‖ ÷ Σ w(a)

Both kernels run every block through the quick factorisation, ask the device once which texts were
doubtful, and redo only those by SVD.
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
_FEW_ROWS = 12
_WIDTH_STEP = 4  # small matrix products are twice as quick at multiples of this
_GRAM_ROUNDING = 5e-7  # of a float32 inner product, relative to the two norms
_TRUSTED_ERROR = 1e-5

_CPU_TILE, _GPU_TILE = (512, 1024), (8192, 8192)
_PANEL_VALUES = 2**25  # how much of one side's bases is held at once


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


def pair_coverages(a: TokenSets, b: TokenSets, measure: Measure) -> Tensor:
    """(n, 2): coverage(a[i] | b[i]) and coverage(b[i] | a[i])."""
    if len(a) != len(b):
        raise ValueError(
            f"Pairwise scores need as many texts on each side, but got {len(a)} and {len(b)}."
        )
    scratch, dtype = prepare(a, b)
    lengths = [max(pair) if all(pair) else 0 for pair in zip(a.lengths, b.lengths, strict=True)]
    result = torch.zeros(len(a), 2, dtype=dtype, device=a.device)
    budget = _PAIR_TOKENS.get(a.device.type, _PAIR_TOKENS["other"])
    pending = [row for row, length in enumerate(lengths) if length <= a.dim]
    for precision in _precisions(a.device, dtype):
        doubtful = torch.zeros(len(a), dtype=torch.bool, device=a.device)
        for block in plan_blocks(lengths, pending, budget, a.device, _WIDTH_STEP):
            covered, doubtful[block.ids] = _quick_pairs(a, b, block, measure, scratch, precision)
            result[block.ids] = covered.to(dtype)
        pending = doubtful.nonzero()[:, 0].tolist()
    pending += [row for row, length in enumerate(lengths) if length > a.dim]
    for block in plan_blocks(lengths, pending, budget, a.device):
        first, second = (factor_carefully(side, block, measure, scratch) for side in (a, b))
        overlap = first.basis @ second.basis.mT
        forward = summed_lengths(first.coordinates @ overlap, second.kept, dim=1)
        backward = summed_lengths(second.coordinates @ overlap.mT, first.kept, dim=1)
        result[block.ids] = torch.stack([forward, backward], dim=1).to(dtype)
    _check_unpaired(a, b, lengths, scratch)
    return attached(result.clamp(max=1), a, b)


def _precisions(device: torch.device, dtype: torch.dtype) -> list[torch.dtype]:
    """Try float32 first where it pays, and where no setting has made its products coarser."""
    exact = torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")  # type: ignore[attr-defined]
    quick = device.type == "cpu" and dtype == torch.float32 and exact
    return [torch.float32, torch.float64] if quick else [torch.float64]


def _quick_pairs(
    a: TokenSets, b: TokenSets, block: Block, measure: Measure, scratch: Scratch, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Both coverages from three small products, and which pairs cannot be trusted."""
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
        # Rounding δG in the Gram matrix moves ‖P a‖² by c δG cᵀ, where P a = c B.
        with torch.no_grad():
            spread = vector_norm((projected @ span.whitener).mul_(span.norms[:, None]), dim=2)
            error = _GRAM_ROUNDING / 2 * (spread.square() / lengths * shares).nansum(1)
        doubtful = doubtful | (error > _TRUSTED_ERROR)
    return (lengths * shares).sum(1).view(2, count).flip(0).T, doubtful.view(2, count).any(0)


def _products(
    a: TokenSets, b: TokenSets, block: Block, scratch: Scratch, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """A Bᵀ; and the Gram matrices and masks, first of the texts of a and then of those of b."""
    step = max(1, _CACHED_TOKENS // block.width) if a.device.type == "cpu" else len(block.rows)
    parts = []
    for start in range(0, len(block.rows), step):
        some = Block(block.rows[start : start + step], block.ids[start : start + step], block.width)
        x, y = a.rows(some, scratch, dtype), b.rows(some, scratch, dtype)
        parts.append((_inner(x, y), _inner(x, x), _inner(y, y)))
    cross, a_grams, b_grams = zip(*parts, strict=True)
    return torch.cat(cross), torch.cat(a_grams + b_grams), torch.cat([a.mask(block), b.mask(block)])


def _inner(x: Tensor, y: Tensor) -> Tensor:
    """x yᵀ. Given few rows, MKL does not first copy the matrices, which is half its work."""
    if x.device.type != "cpu" or not _FEW_ROWS < x.shape[1] <= 4 * _FEW_ROWS:
        return torch.bmm(x, y.mT)
    return torch.cat([torch.bmm(rows, y.mT) for rows in x.split(_FEW_ROWS, dim=1)], dim=1)


def _check_unpaired(a: TokenSets, b: TokenSets, lengths: Sequence[int], scratch: Scratch) -> None:
    """A text beside an empty one is never factored, but NaN in it is still an error."""
    unpaired = [row for row, length in enumerate(lengths) if not length]
    for texts in (a, b) if unpaired else ():
        for block in plan_blocks(texts.lengths, unpaired, _PAIR_TOKENS["cpu"], texts.device):
            read_finite(texts, block, scratch)


def coverage_matrix(a: TokenSets, b: TokenSets, measure: Measure) -> Tensor:
    """(n, m): coverage(a[i] | b[j]) + coverage(b[j] | a[i]).

    With A = L_A Q_A, the one product Q_A Q_Bᵀ serves both directions.
    """
    scratch, dtype = prepare(a, b)
    result = torch.zeros(len(a), len(b), dtype=dtype, device=a.device)
    a_budget, b_budget = _tile(a.device)
    for rows in _panels(a, measure, scratch, dtype, a_budget, _as_rows):
        for b_panel in _panels(b, measure, scratch, dtype, b_budget, _as_columns):
            # A doubtful text's careful factors come in a strip of their own, after its first.
            for _, parts in groupby(b_panel, lambda part: part.kept is None):
                columns = list(parts)
                ids = torch.cat([part.ids for part in columns])
                for first in rows:
                    result[first.ids[:, None], ids] = _strip(first, columns, scratch)
    return attached(result, a, b)


def _tile(device: torch.device) -> tuple[int, int]:
    """Each side's tokens in a tile. On a CPU, the steps after its product stay in the cache."""
    if device.type != "cpu":
        return _GPU_TILE
    return _CPU_TILE[0] * min(torch.get_num_threads(), 2), _CPU_TILE[1]


def _as_rows(part: Factored) -> Factored:
    """With a basis of (rank · batch, dim), so that a sum over the rank adds long rows."""
    return part._replace(basis=part.basis.transpose(0, 1).flatten(0, 1))


def _as_columns(part: Factored) -> Factored:
    """With a basis of (dim, batch · rank), and coordinates of (batch, rank, tokens)."""
    basis, coordinates = part.basis.flatten(0, 1).T, part.coordinates.mT
    return part._replace(basis=basis.contiguous(), coordinates=coordinates.contiguous())


def _strip(a: Factored, columns: list[Factored], scratch: Scratch) -> Tensor:
    """The scores of one block of `a` against all `columns`."""
    n, a_tokens, a_rank = a.coordinates.shape
    dtype, forward, backward = a.basis.dtype, [], []
    for b in columns:
        m, b_rank, b_tokens = b.coordinates.shape
        out = scratch.take("overlap", dtype, a_rank * n, m * b_rank)
        overlap = torch.mm(a.basis, b.basis, out=out)
        out = scratch.take("projected", dtype, n, a_tokens, m * b_rank)
        found = torch.bmm(a.coordinates, overlap.view(a_rank, n, -1).transpose(0, 1), out=out)
        forward.append(summed_lengths(found.view(n, a_tokens, m, b_rank), b.kept))
        out = scratch.take("projected", dtype, m, a_rank * n, b_tokens)
        found = torch.bmm(overlap.view(-1, m, b_rank).transpose(0, 1), b.coordinates, out=out)
        backward.append(_summed_by_rows(found.view(m, a_rank, n, b_tokens), a.kept))
    return torch.cat(forward, dim=1).clamp(max=1) + torch.cat(backward).T.clamp(max=1)


def _summed_by_rows(projected: Tensor, kept: Tensor | None) -> Tensor:
    """`summed_lengths` for (batch, rank, covers, tokens)."""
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
    """Factor the texts, a bounded amount at a time. A doubtful text appears again, later."""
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
            index, coordinates, basis, kept = factor_carefully(texts, block, measure, scratch)
            panel.append(arrange(Factored(index, coordinates.to(dtype), basis.to(dtype), kept)))
        yield panel
