"""The two coverages of each pair of texts."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import vector_norm

from st_subspace.geometry.blocks import Block, Scratch, plan_blocks
from st_subspace.geometry.coverage import (
    Measure,
    attached,
    factor_carefully,
    prepare,
    read_finite,
    summed_lengths,
    token_shares,
)
from st_subspace.geometry.spans import whiten
from st_subspace.geometry.tokens import TokenSets

# Tokens in a block. A CPU wants blocks that stay in its cache; a GPU wants few launches.
_PAIR_TOKENS = {"cpu": 4096, "other": 65536}
_CACHED_TOKENS = 768  # of each side, which are multiplied while they are still in the cache
_FEW_ROWS = 12
_WIDTH_STEP = 4  # small matrix products are twice as quick at multiples of this
_GRAM_ROUNDING = 5e-7  # of a float32 inner product, relative to the two norms
_TRUSTED_ERROR = 1e-5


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
