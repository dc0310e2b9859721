"""Coverage by a long text, whose whole span would hold nearly everything.

The covering text is split evenly into windows of up to `size` tokens, and a token's membership is
its largest in any window. Texts that fit into one window are left to `coverage.py`.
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
    pair_lengths,
    prepare,
    read_finite,
    token_shares,
)
from st_subspace.geometry.tokens import Block, Scratch, TokenSets, plan_blocks

_BLOCK_TOKENS = 2048
_BLOCKS_AT_ONCE = 16


class Windowed(NamedTuple):
    """A block of texts: their weighted tokens, and a basis for each of their windows."""

    ids: Tensor  # (batch,)
    tokens: Tensor  # (batch, tokens, dim), each times its share of the coverage
    bases: Tensor  # (batch, windows, rank, dim), padded with zeros


def windowed_pairs(a: TokenSets, b: TokenSets, measure: Measure, size: int | None) -> Tensor:
    """Return `pair_coverages` (n, 2), with texts of over `size` tokens split into windows."""
    long = sorted({*_long_rows(a, size), *_long_rows(b, size)})
    if size is None or not long or len(a) != len(b):
        return pair_coverages(a, b, measure)
    result = pair_coverages(a.without(long), b.without(long), measure).clone()
    scratch, dtype = prepare(a, b)
    for block in plan_blocks(pair_lengths(a, b), long, _BLOCK_TOKENS, a.device):
        first, second = (_windowed(side, block, measure, size, scratch, dtype) for side in (a, b))
        forward = _coverages("ntd,nwrd->ntwr", first, second)
        backward = _coverages("ntd,nwrd->ntwr", second, first)
        result[block.ids] = torch.stack([forward, backward], dim=1)
    return result


def windowed_matrix(a: TokenSets, b: TokenSets, measure: Measure, size: int | None) -> Tensor:
    """Return `coverage_matrix` (n, m), with texts of over `size` tokens split into windows."""
    a_long, b_long = _long_rows(a, size), _long_rows(b, size)
    if size is None or not (a_long or b_long):
        return coverage_matrix(a, b, measure)
    result = coverage_matrix(a.without(a_long), b.without(b_long), measure).clone()
    scratch, dtype = prepare(a, b)

    def panels(texts: TokenSets, rows: Sequence[int]) -> Iterator[list[Windowed]]:
        """Yield the texts at `rows`, split into windows, in lists of up to 16 blocks."""
        blocks = plan_blocks(texts.lengths, rows, _BLOCK_TOKENS, texts.device)
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            panel = blocks[start : start + _BLOCKS_AT_ONCE]
            yield [_windowed(texts, block, measure, size, scratch, dtype) for block in panel]

    a_short = sorted(set(range(len(a))).difference(a_long))
    # What is left: the long texts of a against all of b, and its short texts against the long of b.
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
    """Split each text evenly into windows of up to `size` tokens, and return their bases.

    `tokens` is padded float64 (batch, tokens, dim), and the result is (batch, windows, rank, dim).
    If a text does not divide evenly, its first windows have an extra token.
    """
    window_counts = ((lengths + size - 1) // size).clamp(min=1)[:, None]
    base_size = lengths[:, None] // window_counts
    longer_count = lengths[:, None] % window_counts  # this many windows have an extra token
    numbers = torch.arange((tokens.shape[1] + size - 1) // size, device=tokens.device)
    starts = numbers * base_size + numbers.minimum(longer_count)
    sizes = (base_size + (numbers < longer_count)) * (numbers < window_counts)
    offsets = torch.arange(int(sizes.max()), device=tokens.device)
    mask = offsets < sizes[:, :, None]
    texts = torch.arange(len(tokens), device=tokens.device)[:, None, None]
    windows = tokens[texts, (starts[:, :, None] + offsets) * mask] * mask[..., None]
    return _bases(windows.flatten(0, 1), mask.flatten(0, 1), softness).view(windows.shape)


def _bases(windows: Tensor, mask: Tensor, softness: float) -> Tensor:
    """Return a basis of each window, padded with zeros: by Cholesky, or by SVD where that fails."""
    span = whiten(windows @ windows.mT, mask, softness)
    bases = span.whitener @ windows
    if span.doubtful.any():
        _, svd_bases, kept = decompose(windows[span.doubtful], softness)
        missing = windows.shape[1] - svd_bases.shape[1]
        bases[span.doubtful] = pad(svd_bases * kept[:, :, None], (0, 0, 0, missing))
    return bases


def _long_rows(texts: TokenSets, size: int | None) -> list[int]:
    """Return the indices of the texts with more than `size` tokens, or none if `size` is None."""
    return [row for row, length in enumerate(texts.lengths) if size and length > size]


def _windowed(
    texts: TokenSets,
    block: Block,
    measure: Measure,
    size: int,
    scratch: Scratch,
    dtype: torch.dtype,
) -> Windowed:
    """Read a block's texts, and compute their weighted tokens and the bases of their windows."""
    block = block._replace(width=max(texts.lengths[row] for row in block.rows))
    tokens = read_finite(texts, block, scratch)
    shares = token_shares(texts, block, vector_norm(tokens, dim=2), measure)
    bases = window_bases(tokens, texts.mask(block).sum(1), size, measure.softness)
    return Windowed(block.ids, (shares[:, :, None] * tokens).to(dtype), bases.to(dtype))


def _coverages(equation: str, covered: Windowed, covering: Windowed) -> Tensor:
    """Return the coverage of `covered` by `covering`, using each token's best window.

    The einsum `equation` either pairs the texts or takes all against all. Tokens are handled in
    slices, to bound the memory for a huge text.
    """
    slice_tokens = max(1, 2 * _BLOCK_TOKENS**2 // covering.bases.shape[:3].numel())
    sums = [
        vector_norm(torch.einsum(equation, tokens, covering.bases), dim=-1).amax(-1).sum(1)
        for tokens in covered.tokens.split(slice_tokens, dim=1)
    ]
    return torch.stack(sums).sum(0).clamp(max=1)
