"""The score of `rank`: how much of a query a passage's stored span holds, from 0 to 1.

A passage of n tokens keeps the strongest directions Q of its centred unit tokens, and the count tf
of each rare token. For a query token a, with s = ‖Q a‖ / ‖a‖:

    bonus = min(1, idf / 5) · tf / (tf + 1.2 · (0.25 + 0.75 n / 150))
    membership = (s + (1 − s) · bonus) · (1 − 0.07 · min(2, √(n / 256)))
    score = the mean membership, weighted by ‖a‖ · idf^0.25

The bonus, which is BM25's term, makes up for the rare words that a few directions lose.
`eval/passages/defaults.py` compares the constants.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.encoding.encoded import UNSPACED, Encoded
from st_subspace.encoding.options import Options
from st_subspace.geometry import directions
from st_subspace.passages.blob import Passage, text_hash, wording
from st_subspace.passages.rare import RARE_IDF, Rarity
from st_subspace.passages.spans import Packed
from st_subspace.texts import in_batches

RIDGE, RIDGE_PER_TOKEN = 0.3, 0.005
BONUS, DAMPING, IDF_POWER = 1.0, 0.07, 0.25
FINE_SHARE = 0.2  # of a span's rows, the strongest, have 4 bits a value. The others have 2
HYBRID_COSINE, HYBRID_BM25 = 0.3, 0.05
# In a script without spaces, most tokens are single characters, and only BM25 sees the words.
UNSPACED_BM25, _UNSPACED_SHARE = 0.3, 0.25  # for a query with over that share of such letters
_SATURATION, _USUAL_TOKENS, _LONG_TOKENS, _FULL_IDF = 1.2, 150, 256, 5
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
    rarity: Rarity
    unknown_id: int | None = None

    def query(self, encoded: Encoded) -> Query:
        encoded = encoded.cpu()
        tokens = encoded.tokens[~encoded.special] - self.centres[0]
        norms = tokens.norm(dim=1)
        ids = encoded.ids[~encoded.special].numpy()
        weights = norms if self.options.weights == "norm" else norms.sign()
        weights = weights * torch.from_numpy(self.rarity.idf(ids)) ** IDF_POWER
        return Query(encoded, normalize(tokens), weights / weights.sum().clamp(min=1e-30), ids)

    def passage(self, encoded: Encoded, start: int = 0) -> Passage:
        """`start` is where the encoded text lies in its document."""
        encoded, count = encoded.cpu(), self.options.directions
        is_known = ~encoded.special & (encoded.ids != self.unknown_id)
        with torch.autocast("cpu", enabled=False):
            units = normalize(encoded.tokens[is_known] - self.centres[1])
            ridge = RIDGE + RIDGE_PER_TOKEN * len(units)
            rows = directions.strongest_directions(units, count, ridge).numpy()
        mean, fine = normalize(units.sum(0), dim=0).numpy(), math.ceil(FINE_SHARE * count)
        stored = b"", *map(directions.quantised, (rows[:fine], rows[fine:]), [mean] * 2, (4, 2))
        ids = encoded.ids[~encoded.special].numpy()
        return Passage(
            start=start,
            end=start + (len(encoded.text) if encoded.text.strip() else 0),
            tokens=len(ids),
            wording=wording(ids),
            text_hash=text_hash(encoded.text),
            rare=self.rarity.stored(ids),
            rows=stored,
        )

    def memberships(self, units: Tensor, ids: np.ndarray, spans: Packed) -> Tensor:
        """(passages, tokens): how far each of a query's tokens belongs to each passage."""
        of_format_1, *compact = spans.rows
        with torch.autocast("cpu", enabled=False):
            # With all of its 32 rows, an older passage would outscore any new one beside it.
            squares = directions.squared_lengths(units, of_format_1, self.options.directions)
            for rows in compact:
                squares += directions.squared_lengths(units, rows)
        found = squares.sqrt_().clamp_(max=1)
        return self.with_matches(found, ids, spans.counts(ids), spans.sizes, DAMPING)

    def with_matches(
        self, found: Tensor, ids: np.ndarray, counts: np.ndarray, sizes: np.ndarray, damping: float
    ) -> Tensor:
        """`found` with the bonus for the `counts` of each token, and less for texts of many."""
        idf, lengths = self.rarity.idf(ids), torch.from_numpy(sizes)[:, None]
        bonus = torch.from_numpy(counts).float()
        bonus = bonus.div_(bonus + _SATURATION * (0.25 + 0.75 * lengths / _USUAL_TOKENS))
        bonus *= torch.from_numpy((idf > RARE_IDF) * BONUS * (idf / _FULL_IDF).clip(max=1)).float()
        found = found.addcmul_(1 - found, bonus)
        found *= 1 - damping * (lengths / _LONG_TOKENS).sqrt().clamp(max=2)
        if self.unknown_id is not None:  # all unknown words look alike, so none can be found
            found[:, torch.from_numpy(ids == self.unknown_id)] = 0
        return found

    def scores(self, queries: Sequence[Query], spans: Packed) -> Tensor:
        """(queries, passages). Several queries share each pass over the spans."""
        rows = [torch.zeros(0, len(spans.sizes))]
        tokens = _MEMBERSHIPS_AT_ONCE // max(len(spans.sizes), 2**14)
        for batch in in_batches(queries, len(queries), tokens, lambda query: len(query.ids)):
            units = torch.cat([query.units for query in batch])
            found = self.memberships(units, np.concatenate([query.ids for query in batch]), spans)
            parts = zip(batch, found.split([len(query.ids) for query in batch], dim=1), strict=True)
            rows.append(torch.stack([(part * query.shares).sum(1) for query, part in parts]))
        return torch.cat(rows).clamp_(max=1)


def blended(query: Query, scores: np.ndarray, cosines: np.ndarray, bm25: np.ndarray) -> np.ndarray:
    """The score of a hybrid search, from 0 to 1. `bm25` is a share of the query's best."""
    letters = "".join(filter(str.isalpha, query.encoded.text))
    is_unspaced = len(UNSPACED.findall(letters)) > _UNSPACED_SHARE * len(letters)
    words = UNSPACED_BM25 if is_unspaced else HYBRID_BM25
    others = HYBRID_COSINE * cosines.clip(0, 1) + words * bm25.clip(0, 1)
    return (1 - HYBRID_COSINE - words) * scores + others


def best_passages(scores: Tensor, spans: Packed) -> tuple[np.ndarray, np.ndarray]:
    """From one query's passage scores: each document's score, and which passage has it."""
    values = scores.numpy()
    if len(values) == len(spans.passage_ends) - 1:
        return values, np.arange(len(values))
    best = np.lexsort((-values, spans.owners))[spans.passage_ends[:-1]]
    return values[best], best
