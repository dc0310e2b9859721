"""The score of `rank`: how much of a query a passage's stored span holds, from 0 to 1.

A passage keeps the strongest directions Q of its centred unit tokens, and their ids. For a query
token a, with s = ‖Q a‖ / ‖a‖:

    membership(a) = damping · (s + (1 − s) · 0.4 · tf / (tf + 1.2 · (0.25 + 0.75 n / 150)))
    score = Σ ‖a‖ · membership(a) / Σ ‖a‖          damping = 1 − 0.07 · √(n / 256)

The passage has n tokens, of which tf are a itself. That term, which is BM25's, makes up for the
rare words that a few directions lose. `eval/passages/defaults.py` chooses the constants.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.options import Options
from st_subspace.geometry import directions
from st_subspace.passages.blob import Passage, short_ids
from st_subspace.passages.spans import Packed
from st_subspace.texts import in_batches

RIDGE, RIDGE_PER_TOKEN = 0.3, 0.005
EXACT, DAMPING = 0.4, 0.07
HYBRID_COSINE, HYBRID_BM25 = 0.3, 0.1
_SATURATION, _USUAL_TOKENS, _LONG_TOKENS = 1.2, 150, 256
_MEMBERSHIPS_AT_ONCE = 2**23


class Query(NamedTuple):
    """Without special tokens, which every passage would cover."""

    encoded: Encoded
    units: Tensor  # (tokens, dim)
    shares: Tensor  # (tokens,), which add up to 1
    ids: np.ndarray

    def mean_direction(self) -> np.ndarray:
        return normalize(self.shares @ self.units, dim=0).numpy()


@dataclass(frozen=True)
class Ranker:
    """Makes passages and queries of encoded texts, and scores them. It works on the CPU.

    The `centres` are the mean token of unrelated queries, and of unrelated documents.
    """

    options: Options
    centres: tuple[Tensor, Tensor]
    unknown_id: int | None = None

    def query(self, encoded: Encoded) -> Query:
        encoded = encoded.cpu()
        tokens = encoded.tokens[~encoded.special] - self.centres[0]
        norms = tokens.norm(dim=1)
        weights = norms if self.options.weights == "norm" else norms.sign()
        shares = weights / weights.sum().clamp(min=1e-30)
        return Query(encoded, normalize(tokens), shares, short_ids(encoded.ids[~encoded.special]))

    def passage(self, encoded: Encoded, start: int = 0) -> Passage:
        """`start` is where the encoded text lies in its document."""
        encoded = encoded.cpu()
        with torch.autocast("cpu", enabled=False):
            units = normalize(encoded.tokens[~encoded.special] - self.centres[1])
            ridge = RIDGE + RIDGE_PER_TOKEN * len(units)
            rows = directions.strongest_directions(units, self.options.directions, ridge)
            # The rows are orthogonal, so each one's part of the mean is found on its own.
            mean = rows @ normalize(units.sum(0), dim=0) / rows.square().sum(1)
        ids = short_ids(encoded.ids[~encoded.special])
        values, scales = directions.quantised(rows)
        end = start + len(encoded.text) if len(rows) else start
        return Passage(start, end, ids, scales, mean.half().numpy(), values)

    def memberships(self, units: Tensor, ids: np.ndarray, spans: Packed) -> Tensor:
        """(passages, tokens): how far each of a query's tokens belongs to each passage."""
        with torch.autocast("cpu", enabled=False):
            found = directions.projected_lengths(units, spans.rows, spans.scales, spans.row_ends)
        found = with_exact_matches(found.clamp_(max=1), ids, spans)
        if self.unknown_id is not None:  # all unknown words look alike, so none can be found
            found[:, torch.from_numpy(ids == short_ids(self.unknown_id))] = 0
        return found

    def scores(self, queries: Sequence[Query], spans: Packed) -> Tensor:
        """(queries, passages). Several queries share each pass over the spans."""
        rows = [torch.zeros(0, len(spans.passages))]
        tokens = _MEMBERSHIPS_AT_ONCE // max(len(spans.passages), 2**14)
        for batch in in_batches(queries, len(queries), tokens, lambda query: len(query.ids)):
            units = torch.cat([query.units for query in batch])
            found = self.memberships(units, np.concatenate([query.ids for query in batch]), spans)
            parts = zip(batch, found.split([len(query.ids) for query in batch], dim=1), strict=True)
            rows.append(torch.stack([(part * query.shares).sum(1) for query, part in parts]))
        return torch.cat(rows).clamp_(max=1)


def with_exact_matches(found: Tensor, ids: np.ndarray, spans: Packed) -> Tensor:
    """From s to the membership, both (passages, tokens)."""
    sizes, counts = torch.from_numpy(spans.sizes)[:, None], token_counts(ids, spans)
    exact = counts.div_(counts + _SATURATION * (0.25 + 0.75 * sizes / _USUAL_TOKENS))
    damping = 1 - DAMPING * (sizes / _LONG_TOKENS).sqrt().clamp(max=2)
    return found.addcmul(1 - found, exact, value=EXACT).mul_(damping)


def token_counts(ids: np.ndarray, spans: Packed) -> Tensor:
    """(passages, ids): how often each passage has each of the tokens."""
    distinct, columns = np.unique(ids, return_inverse=True)
    slots = np.zeros(2**16, np.uint16)
    slots[distinct] = np.arange(1, len(distinct) + 1)
    found = slots.take(spans.ids)
    places = (found > 0).nonzero()[0]
    cells = spans.id_owners[places].astype(np.int64) * len(distinct) + (found[places] - 1)
    counts = np.bincount(cells, minlength=len(spans.passages) * len(distinct))
    table = counts.astype(np.float32).reshape(len(spans.passages), len(distinct))
    return torch.from_numpy(table.take(columns, axis=1))


def blended(scores: np.ndarray, cosines: np.ndarray, bm25: np.ndarray) -> np.ndarray:
    """The score of a hybrid search, from 0 to 1. `bm25` is a share of the query's best."""
    others = HYBRID_COSINE * cosines.clip(0, 1) + HYBRID_BM25 * bm25.clip(0, 1)
    return (1 - HYBRID_COSINE - HYBRID_BM25) * scores + others


def best_passages(scores: Tensor, spans: Packed) -> tuple[np.ndarray, np.ndarray]:
    """From one query's passage scores: each document's score, and which passage has it."""
    values = scores.numpy()
    if len(values) == len(spans.passage_ends) - 1:
        return values, np.arange(len(values))
    best = np.lexsort((-values, spans.owners))[spans.passage_ends[:-1]]
    return values[best], best
