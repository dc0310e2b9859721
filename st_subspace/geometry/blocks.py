"""Group texts of similar length into blocks, and reuse the memory that blocks are computed in."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Block(NamedTuple):
    """Texts that are padded to one width and computed together."""

    rows: list[int]
    ids: Tensor  # `rows` on the device
    width: int


def plan_blocks(
    lengths: Sequence[int],
    rows: Iterable[int],
    budget: int,
    device: torch.device,
    multiple: int = 1,
) -> list[Block]:
    """Sort `rows` by length and cut them into blocks of up to `budget` padded tokens.

    Rows of length 0 are left out: their score is 0.
    """
    order = sorted((row for row in rows if lengths[row]), key=lengths.__getitem__)
    index = torch.tensor(order, dtype=torch.long, device=device)
    widths = [math.ceil(lengths[row] / multiple) * multiple for row in order]
    blocks, start = [], 0
    while start < len(order):
        # Take the texts of one width, and wider ones only while the block is too small to pay.
        end = min(bisect_right(widths, widths[start]), start + max(1, budget // widths[start]))
        while end < len(order) and (end + 1 - start) * widths[end] <= budget // 2:
            end += 1
        blocks.append(Block(order[start:end], index[start:end], widths[end - 1]))
        start = end
    return blocks


class Scratch:
    """Buffers for `out=`. On a CPU, touching fresh pages costs as much as the arithmetic."""

    def __init__(self, device: torch.device, *, needs_gradient: bool) -> None:
        self._device = device
        self._needs_gradient = needs_gradient
        self._buffers: dict[tuple[str, torch.dtype], Tensor] = {}
        self._views: dict[tuple[str, torch.dtype, tuple[int, ...]], Tensor] = {}

    def take(self, name: str, dtype: torch.dtype, *shape: int) -> Tensor | None:
        """The buffer `name`, overwritten by its next use; None when autograd must keep results."""
        if self._needs_gradient:
            return None
        if (view := self._views.get((name, dtype, shape))) is not None:
            return view
        size, key = math.prod(shape), (name, dtype)
        if key not in self._buffers or self._buffers[key].numel() < size:
            self._buffers[key] = torch.empty(size + size // 4, dtype=dtype, device=self._device)
            self._views.clear()
        view = self._views[name, dtype, shape] = self._buffers[key][:size].view(shape)
        return view
