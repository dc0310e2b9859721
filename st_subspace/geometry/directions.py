"""A span as a few rows Q in 8 bits, such that ‖Q a‖ is the length of a's projection onto it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from st_subspace.geometry.tokens import as_tensor

_ROWS_IN_CACHE, _VALUES_AT_ONCE = 2048, 2**20
_NEGLIGIBLE = 1e-5  # of the largest eigenvalue, which float32 cannot tell from 0


def strongest_directions(tokens: Tensor, count: int, ridge: float) -> Tensor:
    """The top `count` rows of (Λ + ridge)^(-1/2) Uᵀ D, where D Dᵀ = U Λ Uᵀ for the tokens D."""
    if not len(tokens):
        return tokens
    values, vectors = torch.linalg.eigh(tokens @ tokens.T)
    count = min(count, int((values > _NEGLIGIBLE * values[-1]).sum()))
    values, vectors = values.flip(0)[:count], vectors.flip(1)[:, :count]
    return (vectors * (values + ridge).rsqrt()).T @ tokens


def quantised(rows: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers from -127 to 127, and a float16 scale for each row."""
    scales = rows.abs().amax(1).half()
    steps = (scales.float() / 127).clamp(min=1e-30)[:, None]
    return (rows / steps).round().clamp(-127, 127).to(torch.int8).numpy(), scales.numpy()


def dequantised(rows: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return rows * (scales.astype(np.float32) / 127)[:, None]


def projected_lengths(
    tokens: Tensor, rows: np.ndarray, scales: np.ndarray, ends: np.ndarray
) -> Tensor:
    """(spans, tokens): ‖Q a‖, where span n has the `rows` from `ends[n]` to `ends[n + 1]`."""
    lengths = torch.zeros(len(ends) - 1, len(tokens))
    if not len(tokens) or not len(rows):
        return lengths
    stored, widened = as_tensor(rows), torch.empty(min(len(rows), _ROWS_IN_CACHE), rows.shape[1])
    weights = torch.from_numpy(scales.astype(np.float32) / 127).square_()
    first, step = 0, max(_ROWS_IN_CACHE, _VALUES_AT_ONCE // len(tokens))
    while first < len(lengths):
        last = max(first + 1, int(ends.searchsorted(ends[first] + step, side="right")) - 1)
        start, end = ends[first], ends[last]
        products = torch.empty(end - start, len(tokens))
        # Rows are widened a block at a time, which stays in the cache for its product.
        blocks = stored[start:end].split(_ROWS_IN_CACHE), products.split(_ROWS_IN_CACHE)
        for block, out in zip(*blocks, strict=True):
            torch.mm(widened[: len(block)].copy_(block), tokens.T, out=out)
        lengths[first:last] = embedding_bag(
            torch.arange(end - start),
            products.square_(),
            torch.from_numpy(ends[first:last] - start),
            mode="sum",
            per_sample_weights=weights[start:end],
        )
        first = last
    return lengths.sqrt_()
