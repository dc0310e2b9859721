"""Token vectors as a kernel reads them: in blocks, whether they arrive padded or ragged."""

import copy
import math
import warnings
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

ArrayLike: TypeAlias = Tensor | np.ndarray | Sequence[Any]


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
        # Take texts of equal width. Add wider texts only up to half of the budget: a small block
        # wastes more time on overhead than on padding.
        end = min(bisect_right(widths, widths[start]), start + max(1, budget // widths[start]))
        while end < len(order) and (end + 1 - start) * widths[end] <= budget // 2:
            end += 1
        blocks.append(Block(order[start:end], index[start:end], widths[end - 1]))
        start = end
    return blocks


class Scratch:
    """Reusable buffers for torch's `out=` arguments.

    On a CPU, writing to newly allocated memory costs as much as the arithmetic itself.
    """

    def __init__(self, device: torch.device, *, needs_gradient: bool) -> None:
        self._device = device
        self._needs_gradient = needs_gradient
        self._buffers: dict[tuple[str, torch.dtype], Tensor] = {}
        self._views: dict[tuple[str, torch.dtype, tuple[int, ...]], Tensor] = {}

    def take(self, name: str, dtype: torch.dtype, *shape: int) -> Tensor | None:
        """Return the buffer called `name` in this shape. Its next use overwrites it.

        Return None if gradients are needed, because autograd cannot work with `out=`.
        """
        if self._needs_gradient:
            return None
        view = self._views.get((name, dtype, shape))
        if view is not None:
            return view
        size, key = math.prod(shape), (name, dtype)
        if key not in self._buffers or self._buffers[key].numel() < size:
            self._buffers[key] = torch.empty(size + size // 4, dtype=dtype, device=self._device)
            self._views.clear()
        view = self._views[name, dtype, shape] = self._buffers[key][:size].view(shape)
        return view


def as_tensor(values: ArrayLike) -> Tensor:
    """View `values` as a tensor, without a copy where the layout allows."""
    if isinstance(values, Tensor):
        return values
    array = np.asarray(values, order="C")
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"Expected vectors, not {values!r:.60}. Encode texts, or look words up, first."
        )
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings():
        # Memory-mapped arrays are read-only, and nothing here writes to its input.
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


class TokenSets(ABC):
    """The token vectors of several texts, left where they are and read block by block."""

    def __init__(self, name: str, lengths: list[int], parts: Sequence[Tensor]) -> None:
        self.name = name
        self.lengths = lengths
        self.dim = parts[0].shape[-1]
        self.device = parts[0].device
        self.dtype = parts[0].dtype
        self.requires_grad = torch.is_grad_enabled() and any(part.requires_grad for part in parts)
        self._lengths = torch.tensor(lengths, dtype=torch.long, device=self.device)
        self._weights: Tensor | None = None  # (n, tokens), real tokens first

    def __len__(self) -> int:
        """Return the number of texts."""
        return len(self.lengths)

    def without(self, rows: Iterable[int]) -> "TokenSets":
        """Return a shallow copy in which the texts at `rows` count as empty."""
        rest = copy.copy(self)
        left_out = set(rows)
        rest.lengths = [0 if row in left_out else length for row, length in enumerate(self.lengths)]
        return rest

    def read(self, block: Block, scratch: Scratch, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Return a block's tokens (batch, tokens, dim), with arbitrary padding, and their mask."""
        return self.rows(block, scratch, dtype), self.mask(block)

    def mask(self, block: Block) -> Tensor:
        """Return a block's mask (batch, tokens), which is True for real tokens."""
        return torch.arange(block.width, device=self.device) < self._lengths[block.ids, None]

    def rows(self, block: Block, scratch: Scratch, dtype: torch.dtype) -> Tensor:
        """Return a block's tokens (batch, tokens, dim), in a buffer that the next call reuses."""
        count, width = len(block.rows), block.width
        shape = count * width, self.dim
        tokens = self._gather(block, scratch.take(self.name, self.dtype, *shape))
        if dtype != self.dtype:
            converted = scratch.take(self.name, dtype, *shape)
            tokens = tokens.to(dtype) if converted is None else converted.copy_(tokens)
        return tokens.view(count, width, self.dim)

    def weights(self, block: Block) -> Tensor | None:
        """Return the user's token weights for a block (batch, tokens), or None without any."""
        return None if self._weights is None else _columns(self._weights, block)

    def sums(self) -> Tensor:
        """Return the sum of each text's token vectors, as (texts, dim)."""
        sums = torch.zeros(len(self), self.dim, device=self.device)
        scratch = Scratch(self.device, needs_gradient=self.requires_grad)
        for block in plan_blocks(self.lengths, range(len(self)), 8192, self.device):
            tokens, mask = self.read(block, scratch, torch.float32)
            sums[block.ids] = (mask[:, None].float() @ tokens)[:, 0]
        return sums

    def _set_weights(self, weights: Tensor) -> None:
        """Check and store the weights (texts, tokens), where each text's real tokens come first."""
        real = torch.arange(weights.shape[1], device=self.device) < self._lengths[:, None]
        weights = weights.to(self.device).double().where(real, 0)
        invalid = (~weights.isfinite() | (weights < 0)).any(1).nonzero()
        if len(invalid):
            raise ValueError(
                f"{self.name}_weights must be finite and not negative: see row {int(invalid[0])}."
            )
        self._weights = weights
        self.requires_grad |= weights.requires_grad

    @abstractmethod
    def _gather(self, block: Block, out: Tensor | None) -> Tensor:
        """Return the block's padded tokens as (batch * tokens, dim), written to `out` if given."""


class _Padded(TokenSets):
    """Texts in a single tensor (texts, tokens, dim). Without a mask, zero vectors are padding."""

    def __init__(
        self, name: str, tokens: Tensor, mask: ArrayLike | None, weights: ArrayLike | None
    ) -> None:
        if mask is None:
            real = torch.linalg.vector_norm(tokens.detach(), dim=-1) != 0
        else:
            real = _per_token(mask, tokens, f"{name}_mask") != 0
        super().__init__(name, real.sum(1).tolist(), [tokens])
        self._flat = tokens.flatten(0, 1)
        real_first = torch.argsort(~real, dim=1, stable=True)
        starts = torch.arange(len(tokens), device=self.device) * tokens.shape[1]
        self._positions = real_first + starts[:, None]
        if weights is not None:
            self._set_weights(_per_token(weights, tokens, f"{name}_weights").gather(1, real_first))

    def _gather(self, block: Block, out: Tensor | None) -> Tensor:
        """Return the block's tokens as flat rows, padding each text with its first token."""
        positions = _columns(self._positions, block)
        # Padding repeats a real token, because what lies under the mask may be NaN.
        positions = positions.where(self.mask(block), positions[:, :1])
        return torch.index_select(self._flat, 0, positions.flatten(), out=out)


class _Ragged(TokenSets):
    """Texts as a list of tensors (tokens, dim) of different lengths."""

    def __init__(
        self, name: str, texts: list[Tensor], mask: ArrayLike | None, weights: ArrayLike | None
    ) -> None:
        values = None if weights is None else _per_text(weights, texts, f"{name}_weights")
        if mask is not None:
            real = [row != 0 for row in _per_text(mask, texts, f"{name}_mask")]
            texts = [text[keep] for text, keep in zip(texts, real, strict=True)]
            if values:
                values = [row[keep] for row, keep in zip(values, real, strict=True)]
        super().__init__(name, [text.shape[0] for text in texts], texts)
        self._texts = texts
        self._padding: dict[int, Tensor] = {}  # zeros, by their number of rows
        if values:
            self._set_weights(pad_sequence([row.double() for row in values], batch_first=True))

    def _gather(self, block: Block, out: Tensor | None) -> Tensor:
        """Return the block's tokens as flat rows, padding each text with zeros."""
        parts: list[Tensor] = []
        for row in block.rows:
            parts.append(self._texts[row])
            if missing := block.width - self.lengths[row]:
                if missing not in self._padding:
                    self._padding[missing] = self._texts[0].new_zeros(missing, self.dim)
                parts.append(self._padding[missing])
        return torch.cat(parts, out=out)


def token_sets(
    tokens: ArrayLike,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    *,
    name: str,
    device: torch.device,
) -> TokenSets:
    """Check token vectors, with their mask and weights, and wrap them as `TokenSets` on `device`.

    `tokens` is (texts, tokens, dim), a single text's (tokens, dim), or a list of such texts. `name`
    is what error messages call the argument.
    """
    if isinstance(tokens, list | tuple) and not _is_one_text(tokens):
        texts = [text if isinstance(text, Tensor) else as_tensor(text) for text in tokens]
        if any(text.numel() for text in texts):
            return _Ragged(name, _conform(texts, name, device), mask, weights)
        tokens, mask, weights = torch.zeros(len(texts), 0, 0), None, None
    padded = as_tensor(tokens).to(device)
    if padded.ndim == 2:
        padded = padded[None]
    if padded.ndim != 3:
        raise ValueError(
            f"`{name}` has shape {tuple(padded.shape)}, but token vectors are needed: "
            "(n, tokens, dim), (tokens, dim) for one text, or a list of those. "
            "SubspaceJohnson.encode returns them."
        )
    return _Padded(name, padded if padded.is_floating_point() else padded.float(), mask, weights)


def as_texts_tokens(tokens: ArrayLike) -> list[Tensor]:
    """Return each text's token vectors (tokens, dim), from padded or ragged input, unpadded."""
    if not len(tokens):
        return []
    if isinstance(tokens, list | tuple) and not _is_one_text(tokens):
        texts = _conform(list(map(as_tensor, tokens)), "embeddings", device_of(tokens))
    else:
        padded = token_sets(tokens, name="embeddings", device=device_of(tokens))
        texts = list(as_tensor(tokens).reshape(len(padded), -1, padded.dim))
    return list(map(_unpadded, texts))


def _unpadded(text: Tensor) -> Tensor:
    """Return the text without its zero vectors, as a view if they are all at the end."""
    real = text.any(1)
    count = int(real.sum())
    return text[:count] if real[:count].all() else text[real]


def device_of(*inputs: ArrayLike) -> torch.device:
    """Return the first accelerator that holds any of the inputs, or else the CPU."""
    for values in inputs:
        first = values[0] if isinstance(values, list | tuple) and values else values
        if isinstance(first, Tensor) and first.device.type != "cpu":
            return first.device
    return torch.device("cpu")


def _columns(table: Tensor, block: Block) -> Tensor:
    """Return the block's rows of `table` (texts, tokens), cut or padded to the block's width."""
    rows = table[block.ids, : block.width]
    return torch.nn.functional.pad(rows, (0, block.width - rows.shape[1]))


def _is_one_text(tokens: Sequence[Any]) -> bool:
    """Return whether this is a single text as lists of numbers, rather than a list of texts."""
    if not tokens or not isinstance(tokens[0], list) or not tokens[0]:
        return False
    return np.ndim(tokens[0][0]) == 0


def _conform(texts: list[Tensor], name: str, device: torch.device) -> list[Tensor]:
    """Return the texts as (tokens, dim) with the same dtype and device. Raise if shapes clash."""
    layouts = {(text.ndim and text.shape[-1], text.ndim, text.dtype, text.device) for text in texts}
    first = next((text for text in texts if text.numel()), texts[0])
    dim = first.shape[-1] if first.ndim else 0
    if layouts == {(dim, 2, first.dtype, device)} and first.is_floating_point():
        return texts
    for row, text in enumerate(texts):
        if text.numel() and (text.ndim < 2 or text.shape[:-2] not in {(), (1,)}):
            raise ValueError(
                f"Row {row} of `{name}` has shape {tuple(text.shape)}, not (tokens, dim). "
                "Pass token vectors, not pooled ones."
            )
        if text.numel() and text.shape[-1] != dim:
            raise ValueError(
                f"Row {row} of `{name}` has {text.shape[-1]} dimensions, but earlier rows have "
                f"{dim}. Encode all texts with one model."
            )
    has_float64 = any(text.dtype == torch.float64 and text.numel() for text in texts)
    dtype = torch.float64 if has_float64 else torch.float32
    # Apple's MPS has no float64, so a tensor must leave its device before it is converted.
    device = with_float64(device) if has_float64 else device
    return [text.reshape(text.numel() // dim, dim).to(device).to(dtype) for text in texts]


def _per_token(values: ArrayLike, tokens: Tensor, name: str) -> Tensor:
    """Return a mask or weights as a tensor. Raise unless it has a value for each of `tokens`."""
    tensor = torch.atleast_2d(as_tensor(values)).to(tokens.device)
    if tensor.shape != tokens.shape[:2]:
        raise ValueError(
            f"`{name}` has shape {tuple(tensor.shape)}. It needs one value for each token: "
            f"{tuple(tokens.shape[:2])}."
        )
    return tensor


def _per_text(values: ArrayLike, texts: list[Tensor], name: str) -> list[Tensor]:
    """Return a mask or weights as a tensor for each text, with a value for each of its tokens."""
    if len(values) != len(texts):
        raise ValueError(f"`{name}` has {len(values)} rows for {len(texts)} texts.")
    return [
        _per_token(row, text[None], f"{name}[{number}]")[0]
        for number, (row, text) in enumerate(zip(values, texts, strict=True))
    ]


class Side(NamedTuple):
    """The texts on one side of a comparison: token vectors, with an optional mask and weights."""

    tokens: ArrayLike
    mask: ArrayLike | None = None
    weights: ArrayLike | None = None


def on_sides(kernel: Callable[[TokenSets, TokenSets], Tensor], a: Side, b: Side) -> Tensor:
    """Run `kernel` on both sides, and return its result on the inputs' device."""
    home = device_of(a.tokens, b.tokens)
    device = with_float64(home)
    with torch.autocast(device.type, enabled=False):
        first = token_sets(*a, name="a", device=device)
        second = token_sets(*b, name="b", device=device)
        scores = kernel(first, second)
    # If the inputs' device has no float64, it cannot hold the scores of a float64 input either.
    return scores if device == home else scores.float().to(home)


def with_float64(device: torch.device) -> torch.device:
    """Return `device`, or the CPU in place of Apple's MPS, which has no float64."""
    return torch.device("cpu") if device.type == "mps" else device


def mean_cosines(a: TokenSets, b: TokenSets, pairwise: bool) -> Tensor:
    """Return the cosines of the texts' mean tokens: (n,) if `pairwise`, and otherwise (n, m)."""
    if not any(a.lengths) or not any(b.lengths):
        return torch.zeros((len(a),) if pairwise else (len(a), len(b)), device=a.device)
    x, y = (normalize(side.sums()) for side in (a, b))
    return (torch.linalg.vecdot(x, y) if pairwise else x @ y.T).clamp(max=1)
