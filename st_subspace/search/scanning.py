"""Find a store's best documents for queries: among all of them, or among a shortlist."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from usearch.index import MetricKind, search

from st_subspace.geometry.bases import projected_lengths
from st_subspace.geometry.blocks import Scratch
from st_subspace.geometry.tokens import as_tensor
from st_subspace.search.store import Store

# A CPU wants blocks that stay in its cache; a GPU wants few launches.
_ROWS_AT_ONCE = {"cpu": 2048, "other": 131_072}
_SCORES_AT_ONCE = 2**22
_DOCUMENTS_AT_ONCE = 2**16  # usearch holds a distance for each query and document
_LENGTH_BONUS = 0.1

Hits = tuple[Tensor, Tensor]  # the scores and positions of each query's best, (queries, count)


def pool(texts: Sequence[Tensor], *, queries: bool = False) -> np.ndarray:
    """(n, dim + 1) in 8 bits: the direction of the mean token, and a column for the length.

    A longer document covers more, so the product of a query's vector and a document's is their
    cosine plus a bonus that grows with the logarithm of the document's tokens.
    """
    directions = normalize(torch.stack([tokens.sum(0) for tokens in texts])).cpu().numpy()
    last = [1 if queries else min(1, _LENGTH_BONUS * math.log(len(t) or 1)) for t in texts]
    return np.rint(127 * np.column_stack([directions, last])).astype(np.int8)


def scan_all(store: Store, queries: Sequence[Tensor], count: int) -> Hits:
    """`queries` are `weighted` tokens. Nothing comes back from their device until the end."""
    tokens, device = torch.cat(list(queries)), queries[0].device
    owners = torch.block_diag(*(query.new_ones(len(query), 1) for query in queries))
    scratch = Scratch(device, needs_gradient=False)
    best = tokens.new_zeros(len(queries), 0), torch.zeros(len(queries), 0, device=device).long()
    waiting: list[Tensor] = []
    done = 0
    for first, last in _blocks(store.row_ends, device):
        ends = store.row_ends[first : last + 1]
        rows = store.bases[ends[0] : ends[-1]]
        waiting.append(_lengths(tokens, rows, ends[:-1] - ends[0], scratch) @ owners)
        if last == len(store) or (last - done) * len(queries) > _SCORES_AT_ONCE:
            positions = torch.arange(done, last, device=device).expand(len(queries), -1)
            scores = torch.cat([best[0], torch.cat(waiting).T], dim=1)
            best = _best(scores, torch.cat([best[1], positions], dim=1), count)
            waiting, done = [], last
    return best


def scan_shortlists(store: Store, queries: Sequence[Tensor], count: int, size: int) -> Hits:
    """Score only the `size` documents whose pooled vectors are nearest to each query's."""
    device = queries[0].device
    scratch = Scratch(device, needs_gradient=False)
    shortlists = np.sort(_nearest(store.pooled, pool(queries, queries=True), size))
    scores = []
    for tokens, chosen in zip(queries, shortlists, strict=True):
        lengths = store.row_ends[chosen + 1] - store.row_ends[chosen]
        ends = np.concatenate([[0], lengths.cumsum()])
        places = np.arange(ends[-1]) + np.repeat(store.row_ends[chosen] - ends[:-1], lengths)
        for first, last in _blocks(ends, device):
            rows = store.bases.take(places[ends[first] : ends[last]], axis=0)
            scores.append(_lengths(tokens, rows, ends[first:last] - ends[first], scratch).sum(1))
    positions = torch.from_numpy(shortlists).to(device)
    return _best(torch.cat(scores).view(positions.shape), positions, count)


def _nearest(pooled: np.ndarray, queries: np.ndarray, size: int) -> np.ndarray:
    """usearch reads the mapped vectors where they lie, so there is no graph to keep in step."""
    positions, distances = [], []
    for start in range(0, len(pooled), _DOCUMENTS_AT_ONCE):
        block = pooled[start : start + _DOCUMENTS_AT_ONCE]
        options = {"exact": True, "threads": torch.get_num_threads()}
        found = search(block, queries, min(size, len(block)), MetricKind.IP, **options)  # type: ignore[arg-type]
        positions.append(found.keys.astype(np.int64).reshape(len(queries), -1) + start)
        distances.append(found.distances.reshape(len(queries), -1))
    order = np.hstack(distances).argsort(kind="stable")[:, :size]
    return np.take_along_axis(np.hstack(positions), order, axis=1)


def _blocks(ends: np.ndarray, device: torch.device) -> Iterator[tuple[int, int]]:
    """Ranges of whole documents that hold about a block of rows."""
    size, first = _ROWS_AT_ONCE.get(device.type, _ROWS_AT_ONCE["other"]), 0
    while first < len(ends) - 1:
        reach = ends[first + 1 : first + 1 + size].searchsorted(ends[first] + size, side="right")
        yield first, (first := first + max(1, int(reach)))


def _lengths(tokens: Tensor, rows: np.ndarray, starts: np.ndarray, scratch: Scratch) -> Tensor:
    stored, offsets = (as_tensor(a).to(tokens.device, non_blocking=True) for a in (rows, starts))
    widened = scratch.take("rows", torch.float32, *rows.shape)
    return projected_lengths(tokens, widened.copy_(stored), offsets)  # type: ignore[union-attr]


def _best(scores: Tensor, positions: Tensor, count: int) -> Hits:
    values, order = scores.topk(min(count, scores.shape[1]))
    return values.clamp(max=1), positions.gather(1, order)
