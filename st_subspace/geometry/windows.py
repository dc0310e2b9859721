"""Coverage by a long text, whose whole span would hold nearly everything.

The covering text is split evenly into windows of up to `size` tokens, and a token's membership is
its largest in any window. Texts that fit into one window go through the published kernels.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import pad

from st_subspace.geometry.bases import decompose, whiten
from st_subspace.geometry.coverage import (
    Measure,
    coverage_matrix,
    pair_coverages,
    prepare,
    read_finite,
    token_shares,
)
from st_subspace.geometry.tokens import Block, Scratch, TokenSets, plan_blocks

_BLOCK_TOKENS, _BLOCKS_AT_ONCE = 2048, 16


class Windowed(NamedTuple):
    ids: Tensor  # (batch,)
    tokens: Tensor  # (batch, tokens, dim), each times its share of the coverage
    bases: Tensor  # (batch, windows, rank, dim), padded with zeros


def windowed_pairs(a: TokenSets, b: TokenSets, measure: Measure, size: int | None) -> Tensor:
    """(n, 2), like `pair_coverages`."""
    long = sorted({*_long(a, size), *_long(b, size)})
    if size is None or not long or len(a) != len(b):
        return pair_coverages(a, b, measure)
    result = pair_coverages(a.without(long), b.without(long), measure).clone()
    scratch, dtype = prepare(a, b)
    lengths = [max(pair) if all(pair) else 0 for pair in zip(a.lengths, b.lengths, strict=True)]
    for block in plan_blocks(lengths, long, _BLOCK_TOKENS, a.device):
        first, second = (_windowed(side, block, measure, size, scratch, dtype) for side in (a, b))
        forward = _coverages("ntd,nwrd->ntwr", first, second)
        backward = _coverages("ntd,nwrd->ntwr", second, first)
        result[block.ids] = torch.stack([forward, backward], dim=1)
    return result


def windowed_matrix(a: TokenSets, b: TokenSets, measure: Measure, size: int | None) -> Tensor:
    """(n, m), like `coverage_matrix`."""
    a_long, b_long = _long(a, size), _long(b, size)
    if size is None or not (a_long or b_long):
        return coverage_matrix(a, b, measure)
    result = coverage_matrix(a.without(a_long), b.without(b_long), measure).clone()
    scratch, dtype = prepare(a, b)

    def panels(texts: TokenSets, rows: Sequence[int]) -> Iterator[list[Windowed]]:
        blocks = plan_blocks(texts.lengths, rows, _BLOCK_TOKENS, texts.device)
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            some = blocks[start : start + _BLOCKS_AT_ONCE]
            yield [_windowed(texts, block, measure, size, scratch, dtype) for block in some]

    a_short = sorted(set(range(len(a))).difference(a_long))
    for a_rows, b_rows in ((a_long, range(len(b))), (a_short if b_long else [], b_long)):
        for a_panel in panels(a, a_rows):
            for b_panel in panels(b, b_rows):
                for first in a_panel:
                    for second in b_panel:
                        forward = _coverages("ntd,mwrd->ntmwr", first, second)
                        backward = _coverages("ntd,mwrd->ntmwr", second, first)
                        result[first.ids[:, None], second.ids] = forward + backward.T
    return result


def window_bases(tokens: Tensor, lengths: Tensor, size: int, softness: float) -> Tensor:
    """(batch, windows, rank, dim), from padded float64 tokens. The first windows are the longer."""
    counts = (-(-lengths // size)).clamp(min=1)[:, None]
    least, longer = lengths[:, None] // counts, lengths[:, None] % counts
    numbers = torch.arange(-(-tokens.shape[1] // size), device=tokens.device)
    starts = numbers * least + numbers.minimum(longer)
    sizes = (least + (numbers < longer)) * (numbers < counts)
    places = torch.arange(int(sizes.max()), device=tokens.device)
    mask = places < sizes[:, :, None]
    texts = torch.arange(len(tokens), device=tokens.device)[:, None, None]
    windows = tokens[texts, (starts[:, :, None] + places) * mask] * mask[..., None]
    return _bases(windows.flatten(0, 1), mask.flatten(0, 1), softness).view(windows.shape)


def _bases(windows: Tensor, mask: Tensor, softness: float) -> Tensor:
    span = whiten(windows @ windows.mT, mask, softness)
    bases = span.whitener @ windows
    if span.doubtful.any():
        _, careful, kept = decompose(windows[span.doubtful], softness)
        missing = windows.shape[1] - careful.shape[1]
        bases[span.doubtful] = pad(careful * kept[:, :, None], (0, 0, 0, missing))
    return bases


def _long(texts: TokenSets, size: int | None) -> list[int]:
    return [row for row, length in enumerate(texts.lengths) if size and length > size]


def _windowed(
    texts: TokenSets,
    block: Block,
    measure: Measure,
    size: int,
    scratch: Scratch,
    dtype: torch.dtype,
) -> Windowed:
    block = block._replace(width=max(texts.lengths[row] for row in block.rows))
    tokens = read_finite(texts, block, scratch)
    shares = token_shares(texts, block, vector_norm(tokens, dim=2), measure)
    bases = window_bases(tokens, texts.mask(block).sum(1), size, measure.softness)
    return Windowed(block.ids, (shares[:, :, None] * tokens).to(dtype), bases.to(dtype))


def _coverages(product: str, covered: Windowed, covering: Windowed) -> Tensor:
    """`product` pairs the texts, or takes all against all. A huge text goes in slices."""
    sums = [
        vector_norm(torch.einsum(product, tokens, covering.bases), dim=-1).amax(-1).sum(1)
        for tokens in covered.tokens.split(_slice(covering), dim=1)
    ]
    return torch.stack(sums).sum(0).clamp(max=1)


def _slice(covering: Windowed) -> int:
    return max(1, 2 * _BLOCK_TOKENS**2 // covering.bases.shape[:3].numel())
