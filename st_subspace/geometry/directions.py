"""Compressed spans: a few quantised rows Q, such that ‖Q a‖ is the length of a's projection.

Each value is stored as a code of 2, 4 or 8 bits. A row of `width` bytes keeps its value number `n`
in byte `n % width`, in the `n // width`th lowest bit field. Applying the same bit mask to all of
its bytes therefore extracts `width` consecutive values.
"""

import math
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
_ROWS_IN_CACHE = 2048  # rows that are converted to float32 at once
_VALUES_AT_ONCE = 2**20  # products of rows and tokens that are held at once
# Unit tokens are rounded to multiples of 1 / _GRID. Their products with codes then add up exactly
# in any order, so equal spans get equal scores wherever they lie in a batch.
_GRID = 2**15
_TINY = 1e-30  # keeps a row of zeros from dividing by 0
_NEGLIGIBLE = 1e-5  # of the largest eigenvalue, which float32 cannot tell from 0


class Rows(NamedTuple):
    """The quantised rows of many spans. Span n has the records from `ends[n]` to `ends[n + 1]`."""

    bits: int
    records: np.ndarray  # of `row_type`
    ends: np.ndarray

    def only(self, spans: np.ndarray) -> "Rows":
        """Return the rows of the spans with these indices, in that order."""
        starts, counts = self.ends[spans], self.ends[spans + 1] - self.ends[spans]
        ends = np.append(0, counts.cumsum())
        rows = np.arange(ends[-1]) + (starts - ends[:-1]).repeat(counts)
        return Rows(self.bits, self.records.take(rows), ends)


@cache
def row_type(bits: int, dim: int) -> np.dtype:
    """Return the NumPy record type of a quantised row with `dim` values of `bits` bits each.

    `step` is the distance between the values of two consecutive codes, and `mean` is the row's
    coefficient in the span's mean token.
    """
    code_bytes = math.ceil(dim * bits / 8)
    return np.dtype([("step", "<f2"), ("mean", "<f2"), ("codes", "u1", (code_bytes,))])


def strongest_directions(tokens: Tensor, count: int, ridge: float) -> Tensor:
    """Return up to `count` principal directions of the tokens (tokens, dim), strongest first.

    They are the top rows of (Λ + ridge)^(-1/2) Uᵀ D, where D Dᵀ = U Λ Uᵀ for the tokens D. So they
    are orthogonal, and `ridge` shortens the weak directions.
    """
    if not len(tokens):
        return tokens
    values, vectors = torch.linalg.eigh(tokens @ tokens.T)
    count = min(count, int((values > _NEGLIGIBLE * values[-1]).sum()))
    values, vectors = values.flip(0)[:count], vectors.flip(1)[:, :count]
    return (vectors * (values + ridge).rsqrt()).T @ tokens


def quantised(rows: np.ndarray, bits: int, mean: np.ndarray | None = None) -> bytes:
    """Quantise the rows (rows, dim) to 2 or 4 bits a value, and return the records' bytes.

    Each step is chosen so that the product of the quantised row with the original is exact. If the
    `mean` token is given, each row records its coefficient in it, for which the rows must be
    orthogonal.
    """
    count, dim = rows.shape
    zero = _ZEROS[bits]
    records = np.zeros(count, row_type(bits, dim))
    squares = np.square(rows).sum(1)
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
    codes = (records["codes"][:, None] >> _shifts(bits)) & (2**bits - 1)
    values = codes.reshape(len(records), codes.shape[1] * codes.shape[2])[:, :dim]
    return (values - np.float32(_ZEROS[bits])) * records["step"].astype(np.float32)[:, None]


def mean_parts(rows: Rows, dim: int) -> np.ndarray:
    """Return each span's mean token, as far as its rows can rebuild it, as (spans, dim)."""
    bits, records, ends = rows
    coefficients = records["mean"].astype(np.float32)
    by_span = csr_array(
        (coefficients, np.arange(len(records)), ends), (len(ends) - 1, len(records))
    )
    return by_span @ dequantised(records, bits, dim)


def products(vectors: Tensor, rows: Rows) -> Tensor:
    """Return the product of each row with each vector, as (rows, vectors)."""
    if not len(vectors) or not len(rows.records):
        return torch.zeros(len(rows.records), len(vectors))
    steps = torch.from_numpy(rows.records["step"].astype(np.float32))
    lengths = vectors.norm(dim=1).clamp(min=_TINY)
    in_steps = _products(_codes(rows.records), rows.bits, vectors / lengths[:, None])
    return in_steps.mul_(steps[:, None]).mul_(lengths)


def squared_lengths(tokens: Tensor, rows: Rows, most: int | None = None) -> Tensor:
    """Return the squared length ‖Q a‖² of each token's projection on each span: (spans, tokens).

    The tokens must have length 1. With `most`, only that many rows of each span are used.
    """
    bits, records, ends = rows
    squares = torch.zeros(len(ends) - 1, len(tokens))
    if not len(tokens) or not len(records):
        return squares
    weights = torch.from_numpy(records["step"].astype(np.float32)).square_()
    if most is not None:
        limits = (ends[:-1] + most).repeat(np.diff(ends))
        weights *= torch.from_numpy(np.arange(len(records)) < limits)
    codes = _codes(records)
    step = max(_ROWS_IN_CACHE, _VALUES_AT_ONCE // len(tokens))
    first = 0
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
    """Return the records' packed codes as a tensor (rows, bytes), without copying them."""
    # Convert the whole records and then slice, since `as_tensor` would copy a strided field.
    whole = as_tensor(records.view("u1").reshape(len(records), -1))
    return whole[:, -records["codes"].shape[1] :]


def _products(codes: Tensor, bits: int, tokens: Tensor) -> Tensor:
    """Return the products (rows, tokens) of packed rows with unit tokens, in units of row steps.

    For speed, the bit fields are masked but never shifted or centred. The tokens are scaled down to
    make up for the shift, and the zero code's part is subtracted at the end.
    """
    shifts = torch.from_numpy(_shifts(bits))
    masks = (2**bits - 1) << shifts
    width = codes.shape[1]
    size = len(shifts) * width
    tokens = (tokens * _GRID).round_() / _GRID
    fields = pad(tokens, (0, size - tokens.shape[1])).view(len(tokens), -1, width)
    columns = (fields / 2.0**shifts).flatten(1).T
    products = torch.empty(len(codes), len(tokens))
    # Convert the codes to float32 a block at a time, so that each is multiplied from the cache.
    widened = torch.empty(min(len(codes), _ROWS_IN_CACHE), size)
    for block, out in zip(codes.split(_ROWS_IN_CACHE), products.split(_ROWS_IN_CACHE), strict=True):
        torch.mm(widened[: len(block)].copy_((block[:, None] & masks).flatten(1)), columns, out=out)
    return products.sub_(_ZEROS[bits] * tokens.sum(1))


def _shifts(bits: int) -> np.ndarray:
    """Return the bit offset of each code within a byte, as a column."""
    return np.arange(0, 8, bits, dtype=np.uint8)[:, None]
