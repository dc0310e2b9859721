"""coverage(A | B) = Σ w(a) ‖P_B a‖ / ‖a‖ ÷ Σ w(a), for pairs and for all against all.

Both kernels run every block through the quick factorisation, ask the device once which texts were
doubtful, and redo only those by SVD.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from st_subspace.geometry.blocks import Block, Scratch, plan_blocks
from st_subspace.geometry.spans import decompose, whiten
from st_subspace.geometry.tokens import TokenSets

Weighting = Literal["norm", "uniform"]

# Tokens in a block. A CPU wants blocks that stay in its cache; a GPU wants few launches.
_PAIR_TOKENS = {"cpu": 4096, "other": 65536}
_MATRIX_TOKENS = {"cpu": 1024, "other": 8192}
_WIDTH_STEP = 4  # small matrix products are twice as quick at multiples of this
_PANEL_VALUES = 2**25  # how much of one side's bases is held at once
_GRAM_ROUNDING = 5e-7  # of a float32 inner product, relative to the two norms
_TRUSTED_ERROR = 1e-5


@dataclass(frozen=True)
class Measure:
    """How tokens are weighted, and how soft a span is."""

    weights: Weighting = "norm"
    softness: float = 0.0


class _Factored(NamedTuple):
    ids: Tensor  # (batch,)
    coordinates: Tensor  # (batch, tokens, rank), each row times its token's share
    basis: Tensor  # (batch, rank, dim)
    kept: Tensor | None  # (batch, rank); None when the basis holds nothing but the span


def pair_coverages(a: TokenSets, b: TokenSets, measure: Measure) -> Tensor:
    """(n, 2): coverage(a[i] | b[i]) and coverage(b[i] | a[i])."""
    if len(a) != len(b):
        raise ValueError(
            f"Pairwise scores need as many texts on each side, but got {len(a)} and {len(b)}."
        )
    scratch, dtype = _prepare(a, b)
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
        first, second = (_factor_carefully(side, block, measure, scratch) for side in (a, b))
        overlap = first.basis @ second.basis.mT
        forward = _covered(first.coordinates @ overlap, second.kept, dim=1)
        backward = _covered(second.coordinates @ overlap.mT, first.kept, dim=1)
        result[block.ids] = torch.stack([forward, backward], dim=1).to(dtype)
    _check_unpaired(a, b, lengths, scratch)
    return _attached(result.clamp(max=1), a, b)


def _precisions(device: torch.device, dtype: torch.dtype) -> list[torch.dtype]:
    """Try float32 first where it pays, and where no setting has made its products coarser."""
    exact = torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")  # type: ignore[attr-defined]
    quick = device.type == "cpu" and dtype == torch.float32 and exact
    return [torch.float32, torch.float64] if quick else [torch.float64]


def _quick_pairs(
    a: TokenSets, b: TokenSets, block: Block, measure: Measure, scratch: Scratch, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Both coverages from three small products, and which pairs cannot be trusted."""
    a_tokens, a_mask = a.read(block, scratch, dtype)
    b_tokens, b_mask = b.read(block, scratch, dtype)
    cross, count = a_tokens @ b_tokens.mT, len(block.rows)
    # Both directions go through one batch: first the texts of a, then those of b.
    gram = torch.cat([a_tokens @ a_tokens.mT, b_tokens @ b_tokens.mT])
    span = whiten(gram, torch.cat([a_mask, b_mask]), measure.softness)
    projected = torch.cat([cross.mT, cross]) @ span.whitener.mT
    lengths = vector_norm(projected, dim=2)
    shares = torch.cat(
        [
            _shares(b, block, span.norms[count:], measure),
            _shares(a, block, span.norms[:count], measure),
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


def coverage_matrix(
    a: TokenSets, b: TokenSets, measure: Measure, mix: tuple[float, float] = (1.0, 1.0)
) -> Tensor:
    """(n, m): mix[0] · coverage(a[i] | b[j]) + mix[1] · coverage(b[j] | a[i]).

    With A = L_A Q_A, the one product Q_A Q_Bᵀ serves both directions.
    """
    scratch, dtype = _prepare(a, b)
    result = torch.zeros(len(a), len(b), dtype=dtype, device=a.device)
    for a_panel in panels(a, measure, scratch, dtype):
        for b_panel in panels(b, measure, scratch, dtype):
            for first in a_panel:
                for second in b_panel:
                    scores = _block_scores(first, second, mix, scratch)
                    result[first.ids[:, None], second.ids] = scores
    return _attached(result, a, b)


def _block_scores(a: _Factored, b: _Factored, mix: tuple[float, float], scratch: Scratch) -> Tensor:
    (n, a_rank, _), (m, b_rank, _) = a.basis.shape, b.basis.shape
    dtype = a.basis.dtype
    overlap = torch.mm(
        a.basis.flatten(0, 1),
        b.basis.flatten(0, 1).T,
        out=scratch.take("overlap", dtype, n * a_rank, m * b_rank),
    )
    scores = overlap.new_zeros(n, m)
    if mix[0]:
        scores += mix[0] * _one_direction(a, b, overlap.view(n, a_rank, -1), scratch)
    if mix[1]:
        by_b = overlap.view(-1, m, b_rank).permute(1, 2, 0)
        scores += mix[1] * _one_direction(b, a, by_b, scratch).T
    return scores


def _one_direction(
    covered: _Factored, cover: _Factored, overlap: Tensor, scratch: Scratch
) -> Tensor:
    count, width, _ = covered.coordinates.shape
    out = scratch.take("projected", overlap.dtype, count, width, overlap.shape[2])
    projected = torch.bmm(covered.coordinates, overlap, out=out)
    return _covered(projected.view(count, width, *cover.basis.shape[:2]), cover.kept).clamp(max=1)


def panels(
    texts: TokenSets, measure: Measure, scratch: Scratch, dtype: torch.dtype
) -> Iterator[list[_Factored]]:
    """Factor the texts, a bounded amount at a time. A doubtful text appears again, later."""
    budget = _MATRIX_TOKENS.get(texts.device.type, _MATRIX_TOKENS["other"])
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
            shares = _shares(texts, block, span.norms, measure)
            coordinates = shares[:, :, None] * (span.gram @ span.whitener.mT)
            out = scratch.take("basis", torch.float64, *tokens.shape)
            basis = torch.bmm(span.whitener, tokens, out=out).to(dtype, copy=True)
            panel.append(_Factored(block.ids, coordinates.to(dtype), basis, None))
            flags.append(span.doubtful)
        if panel:
            doubtful += torch.cat([part.ids for part in panel])[torch.cat(flags)].tolist()
        for block in plan_blocks(texts.lengths, doubtful, budget, texts.device):
            index, coordinates, basis, kept = _factor_carefully(texts, block, measure, scratch)
            panel.append(_Factored(index, coordinates.to(dtype), basis.to(dtype), kept))
        yield panel


def _factor_carefully(
    texts: TokenSets, block: Block, measure: Measure, scratch: Scratch
) -> _Factored:
    block = block._replace(width=max(texts.lengths[row] for row in block.rows))
    tokens = _read_finite(texts, block, scratch)
    coordinates, basis, kept = decompose(tokens, measure.softness)
    shares = _shares(texts, block, vector_norm(tokens, dim=2), measure)
    return _Factored(block.ids, shares[:, :, None] * coordinates, basis, kept)


def _read_finite(texts: TokenSets, block: Block, scratch: Scratch) -> Tensor:
    tokens, mask = texts.read(block, scratch, torch.float64)
    tokens = tokens.where(mask[:, :, None], 0)
    if broken := block.ids[~tokens.isfinite().flatten(1).all(1)].tolist():
        raise ValueError(
            f"Row {min(broken)} of `{texts.name}` contains NaN or infinity. "
            "If the encoder ran in float16, run it in bfloat16 or float32."
        )
    return tokens


def _check_unpaired(a: TokenSets, b: TokenSets, lengths: Sequence[int], scratch: Scratch) -> None:
    """A text beside an empty one is never factored, but NaN in it is still an error."""
    unpaired = [row for row, length in enumerate(lengths) if not length]
    for texts in (a, b) if unpaired else ():
        for block in plan_blocks(texts.lengths, unpaired, _PAIR_TOKENS["cpu"], texts.device):
            _read_finite(texts, block, scratch)


def _shares(texts: TokenSets, block: Block, norms: Tensor, measure: Measure) -> Tensor:
    """w(a) / (‖a‖ Σw): what the length of a token's projection adds to the coverage."""
    real = norms > 0
    weights = texts.weights(block)
    if weights is None:
        weights = norms if measure.weights == "norm" else torch.ones_like(norms)
    weights = (weights * real).to(norms.dtype)
    divisor = norms * weights.sum(1, keepdim=True)
    return weights / divisor.where(divisor > 0, 1)


def _covered(projected: Tensor, kept: Tensor | None, dim: int | None = None) -> Tensor:
    """Sum the lengths of (batch, tokens, ..., rank) projections, overwriting them."""
    if kept is not None:
        projected = projected * (kept if dim is None else kept.unsqueeze(dim))
    if projected.requires_grad:
        return vector_norm(projected, dim=-1).sum(1)  # unlike sqrt, it has a gradient at 0
    # A product with ones adds up short rows twice as quickly as a reduction does.
    return (projected.square_() @ projected.new_ones(projected.shape[-1])).sqrt_().sum(1)


def _prepare(a: TokenSets, b: TokenSets) -> tuple[Scratch, torch.dtype]:
    if a.dim != b.dim and any(a.lengths) and any(b.lengths):
        raise ValueError(
            f"The two sides have {a.dim} and {b.dim} dimensions. Encode both with one model."
        )
    scratch = Scratch(a.device, needs_gradient=a.requires_grad or b.requires_grad)
    return scratch, torch.float64 if torch.float64 in (a.dtype, b.dtype) else torch.float32


def _attached(result: Tensor, a: TokenSets, b: TokenSets) -> Tensor:
    """A training batch of nothing but empty texts must still allow `backward`."""
    return result.requires_grad_() if a.requires_grad or b.requires_grad else result
