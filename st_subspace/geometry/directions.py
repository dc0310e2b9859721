"""A span as a few rows Q in a few bits, such that ‖Q a‖ is the length of a's projection onto it.

A row of `width` bytes keeps its value number `n` in byte `n % width`, in the `n // width`th lowest
field. So one mask on all of its bytes gives a stretch of neighbouring values.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from st_subspace.geometry.tokens import as_tensor

_ZEROS = {8: 128.0, 4: 7.5, 2: 1.5}  # by the bits of a value: the code that would stand for 0
_STEPS = {4: 0.335, 2: 0.996}  # the best even steps for a normal distribution (Max, 1960)
_ROWS_IN_CACHE, _VALUES_AT_ONCE = 2048, 2**20
# On this grid a unit token's products with codes add up exactly, so equal spans score the same.
_GRID = 2**15
_TINY = 1e-30  # keeps a row of zeros from dividing by 0
_NEGLIGIBLE = 1e-5  # of the largest eigenvalue, which float32 cannot tell from 0


class Rows(NamedTuple):
    """The rows of many spans that have the same `bits`. Span n has `ends[n]` to `ends[n + 1]`."""

    bits: int
    records: np.ndarray  # of `row_type`
    ends: np.ndarray

    def only(self, spans: np.ndarray) -> "Rows":
        starts, counts = self.ends[spans], self.ends[spans + 1] - self.ends[spans]
        ends = np.append(0, counts.cumsum())
        rows = np.arange(ends[-1]) + (starts - ends[:-1]).repeat(counts)
        return Rows(self.bits, self.records.take(rows), ends)


@cache
def row_type(bits: int, dim: int) -> np.dtype:
    """A `step` lies between two codes, and `mean` is the row's part in the mean token."""
    return np.dtype([("step", "<f2"), ("mean", "<f2"), ("codes", "u1", (-(-dim * bits // 8),))])


def strongest_directions(tokens: Tensor, count: int, ridge: float) -> Tensor:
    """The top `count` rows of (Λ + ridge)^(-1/2) Uᵀ D, where D Dᵀ = U Λ Uᵀ for the tokens D."""
    if not len(tokens):
        return tokens
    values, vectors = torch.linalg.eigh(tokens @ tokens.T)
    count = min(count, int((values > _NEGLIGIBLE * values[-1]).sum()))
    values, vectors = values.flip(0)[:count], vectors.flip(1)[:, :count]
    return (vectors * (values + ridge).rsqrt()).T @ tokens


def quantised(rows: np.ndarray, bits: int, mean: np.ndarray | None = None) -> bytes:
    """Return the rows as records. A vector along a row keeps its product with it.

    Orthogonal rows also record their parts in the `mean` token, if that is given.
    """
    (count, dim), zero = rows.shape, _ZEROS[bits]
    records, squares = np.zeros(count, row_type(bits, dim)), np.square(rows).sum(1)
    steps = _STEPS[bits] * np.sqrt(squares / dim).clip(_TINY)
    codes = (rows / steps[:, None] + zero).round().clip(0, 2**bits - 1)
    records["step"] = squares / ((codes - zero) * rows).sum(1).clip(_TINY)
    if mean is not None:
        records["mean"] = rows @ mean / squares
    shifts, width = _shifts(bits), records["codes"].shape[1]
    fields = np.zeros((count, len(shifts) * width), np.uint8)
    fields[:, :dim] = codes
    records["codes"] = (fields.reshape(count, len(shifts), width) << shifts).sum(1)
    return records.tobytes()


def dequantised(records: np.ndarray, bits: int, dim: int) -> np.ndarray:
    """Return the rows (records, dim) that the records stand for."""
    codes = records["codes"][:, None] >> _shifts(bits) & 2**bits - 1
    values = codes.reshape(len(records), codes.shape[1] * codes.shape[2])[:, :dim]
    return (values - np.float32(_ZEROS[bits])) * records["step"].astype(np.float32)[:, None]


def mean_parts(rows: Rows, dim: int) -> np.ndarray:
    """Return what each span's rows hold of its mean token, as (spans, dim)."""
    bits, records, ends = rows
    shares = records["mean"].astype(np.float32), np.arange(len(records)), ends
    return csr_array(shares, (len(ends) - 1, len(records))) @ dequantised(records, bits, dim)


def products(vectors: Tensor, rows: Rows) -> Tensor:
    """Return the product of each row with each vector, as (rows, vectors)."""
    if not len(vectors) or not len(rows.records):
        return torch.zeros(len(rows.records), len(vectors))
    steps = torch.from_numpy(rows.records["step"].astype(np.float32))
    lengths = vectors.norm(dim=1).clamp(min=_TINY)
    in_steps = _products(_codes(rows.records), rows.bits, vectors / lengths[:, None])
    return in_steps.mul_(steps[:, None]).mul_(lengths)


def squared_lengths(tokens: Tensor, rows: Rows, most: int | None = None) -> Tensor:
    """(spans, tokens): ‖Q a‖², by all of each span's rows or by the first `most`."""
    bits, records, ends = rows
    squares = torch.zeros(len(ends) - 1, len(tokens))
    if not len(tokens) or not len(records):
        return squares
    weights = torch.from_numpy(records["step"].astype(np.float32)).square_()
    if most is not None:
        limits = (ends[:-1] + most).repeat(np.diff(ends))
        weights *= torch.from_numpy(np.arange(len(records)) < limits)
    codes = _codes(records)
    first, step = 0, max(_ROWS_IN_CACHE, _VALUES_AT_ONCE // len(tokens))
    while first < len(squares):
        last = max(first + 1, int(ends.searchsorted(ends[first] + step, side="right")) - 1)
        start, end = ends[first], ends[last]
        squares[first:last] = embedding_bag(
            torch.arange(end - start),
            _products(codes[start:end], bits, tokens).square_(),
            torch.from_numpy(ends[first:last] - start),
            mode="sum",
            per_sample_weights=weights[start:end],
        )
        first = last
    return squares


def _codes(records: np.ndarray) -> Tensor:
    whole = as_tensor(records.view("u1").reshape(len(records), -1))  # a field alone would be copied
    return whole[:, -records["codes"].shape[1] :]


def _products(codes: Tensor, bits: int, tokens: Tensor) -> Tensor:
    """(rows, tokens), in steps. Fields are only masked: the tokens take their shifts and zero."""
    shifts, width = torch.from_numpy(_shifts(bits)), codes.shape[1]
    masks, size = (2**bits - 1) << shifts, len(shifts) * width
    tokens = (tokens * _GRID).round_() / _GRID
    fields = pad(tokens, (0, size - tokens.shape[1])).view(len(tokens), -1, width)
    columns = (fields / 2.0**shifts).flatten(1).T
    products = torch.empty(len(codes), len(tokens))
    # Rows are widened a block at a time, which stays in the cache for its product.
    widened = torch.empty(min(len(codes), _ROWS_IN_CACHE), size)
    for block, out in zip(codes.split(_ROWS_IN_CACHE), products.split(_ROWS_IN_CACHE), strict=True):
        torch.mm(widened[: len(block)].copy_((block[:, None] & masks).flatten(1)), columns, out=out)
    return products.sub_(_ZEROS[bits] * tokens.sum(1))


def _shifts(bits: int) -> np.ndarray:
    return np.arange(0, 8, bits, dtype=np.uint8)[:, None]
