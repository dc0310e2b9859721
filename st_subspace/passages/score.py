"""The score of `rank`: how well a passage's stored span and vector match a query, from 0 to 1.

A passage of n tokens keeps the strongest directions Q of its centred unit tokens, and the count tf
of each rare token. For a query token a, with s = ‖Q a‖ / ‖a‖:

    bonus = min(1, idf / 5) · tf / (tf + 1.2 · (0.25 + 0.75 n / 150))
    membership = (s + (1 − s) · bonus) · (1 − 0.07 · min(2, √(n / 256)))
    coverage = the mean membership, weighted by ‖a‖ · idf^0.25
    score = coverage + (1 − coverage) · 0.7 · cosine

The bonus, which is BM25's term, makes up for the rare words that a few directions lose. The cosine
is that of the model's own pooled vectors, rescaled so that unrelated texts get 0.
`eval/passages/defaults.py` compares the constants.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.options import Options
from st_subspace.geometry import directions
from st_subspace.geometry.directions import quantised
from st_subspace.passages.blob import POOLED_BITS, Passage, text_hash, wording
from st_subspace.passages.rare import RARE_IDF, Rarity
from st_subspace.passages.spans import Packed
from st_subspace.texts import in_batches

RIDGE, RIDGE_PER_TOKEN = 0.3, 0.005
BONUS, DAMPING, IDF_POWER = 1.0, 0.07, 0.25
FINE_SHARE = 0.2  # of a span's rows, the strongest, have 4 bits a value. The others have 2
_ROWS_FOR_POOLED = 2  # the pooled vector has 4 bits a value, in place of two rows of 2 bits
COSINE_WEIGHT, MEAN_TOKEN_WEIGHT = 0.7, 0.3  # the second is for spans that have no pooled vector
_MOST_UNRELATED_COSINE = 0.98  # an untrained encoder gives all texts nearly the same vector
_SATURATION, _USUAL_TOKENS, _LONG_TOKENS, _FULL_IDF = 1.2, 150, 256, 5
_BETWEEN_QUESTIONS, _MOST_QUESTIONS = re.compile(r"(?:\?\s|？)(?=[^?？]{8,400}[?？])"), 10
_MEMBERSHIPS_AT_ONCE = 2**23


class Query(NamedTuple):
    """Without special tokens, which every passage would cover."""

    encoded: Encoded
    units: Tensor  # (tokens, dim)
    shares: Tensor  # (tokens,), which add up to 1
    ids: np.ndarray
    pooled: Tensor  # (dim,), of length 1, or zero if the query has no tokens

    def questions(self) -> list["Query"]:
        """Split a query of several questions, each of which weighs only its own tokens."""
        marks = [match.end() for match in _BETWEEN_QUESTIONS.finditer(self.encoded.text)]
        if self.encoded.offsets is None or not 0 < len(marks) < _MOST_QUESTIONS:
            return [self]
        starts = self.encoded.offsets[~self.encoded.special, 0].contiguous()
        numbers = torch.bucketize(starts, torch.tensor(marks), right=True)
        parts = (self.shares * (numbers == number) for number in numbers.unique())
        return [self._replace(shares=normalize(shares, p=1, dim=0)) for shares in parts] or [self]

    def mean_direction(self) -> Tensor:
        return normalize(self.shares @ self.units, dim=0)


class Centre(NamedTuple):
    """The mean token and the mean pooled vector of unrelated texts, which are subtracted.

    With some encoders, such as e5, that shared part is most of each vector.
    """

    token: Tensor
    pooled: Tensor


@dataclass(frozen=True)
class Ranker:
    """Makes passages and queries of encoded texts, and scores them. It works on the CPU."""

    options: Options
    query_centre: Centre
    document_centre: Centre
    rarity: Rarity
    unknown_id: int | None = None

    def query(self, encoded: Encoded) -> Query:
        encoded = encoded.cpu()
        tokens = encoded.tokens[~encoded.special] - self.query_centre.token
        norms = tokens.norm(dim=1)
        ids = encoded.ids[~encoded.special].numpy()
        weights = norms if self.options.weights == "norm" else norms.sign()
        weights = weights * torch.from_numpy(self.rarity.idf(ids)) ** IDF_POWER
        shares = weights / weights.sum().clamp(min=1e-30)
        pooled = normalize(encoded.pooled, dim=0) * bool(len(ids))
        return Query(encoded, normalize(tokens), shares, ids, pooled)

    def document_units(self, tokens: Tensor) -> Tensor:
        """Centre a passage's tokens, and scale them to length 1."""
        return normalize(tokens - self.document_centre.token)

    def passage(self, encoded: Encoded, start: int = 0) -> Passage:
        """`start` is where the encoded text lies in its document."""
        encoded, (fine, coarse) = encoded.cpu(), self.row_counts()
        is_known = ~encoded.special & (encoded.ids != self.unknown_id)
        with torch.autocast("cpu", enabled=False):
            units = self.document_units(encoded.tokens[is_known])
            ridge = RIDGE + RIDGE_PER_TOKEN * len(units)
            rows = directions.strongest_directions(units, fine + coarse, ridge).numpy()
        mean = normalize(units.sum(0), dim=0).numpy()
        # Without the part that all texts share, 4 bits keep more of what tells them apart.
        pooled = (normalize(encoded.pooled, dim=0) - self.document_centre.pooled) * bool(len(units))
        ids = encoded.ids[~encoded.special].numpy()
        return Passage(
            start=start,
            end=start + (len(encoded.text) if encoded.text.strip() else 0),
            tokens=len(ids),
            wording=wording(ids),
            text_hash=text_hash(encoded.text),
            rare=self.rarity.stored(ids),
            rows=(b"", quantised(rows[:fine], 4, mean), quantised(rows[fine:], 2, mean)),
            pooled=quantised(pooled.numpy()[None], POOLED_BITS),
        )

    def row_counts(self) -> tuple[int, int]:
        """Return how many of a span's rows have 4 bits a value, and how many have 2."""
        fine = math.ceil(FINE_SHARE * self.options.directions)
        return fine, max(0, self.options.directions - fine - _ROWS_FOR_POOLED)

    def memberships(self, units: Tensor, ids: np.ndarray, spans: Packed) -> Tensor:
        """(passages, tokens): how far each of a query's tokens belongs to each passage."""
        # Older passages have more rows, with which they would outscore any new one beside them.
        fine, coarse = self.row_counts()
        limits = (None, None, None) if spans.has_pooled else (fine + coarse, fine, coarse)
        squares = torch.zeros(len(spans.sizes), len(units))
        with torch.autocast("cpu", enabled=False):
            for rows, limit in zip(spans.rows, limits, strict=True):
                if len(rows.records):
                    squares += directions.squared_lengths(units, rows, limit)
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
        """Return `rank`'s scores, as (queries, passages)."""
        return self.with_cosines(self.coverages(queries, spans), queries, spans)

    def with_cosines(self, coverages: Tensor, queries: Sequence[Query], spans: Packed) -> Tensor:
        """Turn coverages into `rank`'s scores."""
        weight = COSINE_WEIGHT if spans.has_pooled else MEAN_TOKEN_WEIGHT
        return coverages + (1 - coverages) * weight * self.cosines(queries, spans)

    def cosines(self, queries: Sequence[Query], spans: Packed) -> Tensor:
        """Return the cosines (queries, passages), from 0 for unrelated texts to 1."""
        if not queries:
            return torch.zeros(0, len(spans.sizes))
        with torch.autocast("cpu", enabled=False):
            vectors = torch.stack([self.vector(query, spans.has_pooled) for query in queries])
            cosines = directions.products(vectors, spans.vectors)
            if spans.has_pooled:
                unrelated = self._unrelated_cosine
                offsets = vectors @ self.document_centre.pooled - unrelated / (1 - unrelated)
                cosines += offsets * torch.from_numpy(spans.vectors.records["step"] > 0)[:, None]
        return cosines.T.clamp(0, 1)

    def vector(self, query: Query, is_pooled: bool) -> Tensor:
        """Return the query's vector, whose products with the passages' order them by cosine."""
        return query.pooled / (1 - self._unrelated_cosine) if is_pooled else query.mean_direction()

    @cached_property
    def _unrelated_cosine(self) -> float:
        cosine = float((self.query_centre.pooled * self.document_centre.pooled).sum())
        return min(max(cosine, 0), _MOST_UNRELATED_COSINE)

    def coverages(self, queries: Sequence[Query], spans: Packed) -> Tensor:
        """Return the weighted mean memberships. Several queries share each pass over the spans."""
        rows = [torch.zeros(0, len(spans.sizes))]
        tokens = _MEMBERSHIPS_AT_ONCE // max(len(spans.sizes), 2**14)
        for batch in in_batches(queries, len(queries), tokens, lambda query: len(query.ids)):
            units = torch.cat([query.units for query in batch])
            found = self.memberships(units, np.concatenate([query.ids for query in batch]), spans)
            parts = zip(batch, found.split([len(query.ids) for query in batch], dim=1), strict=True)
            rows.append(torch.stack([(part * query.shares).sum(1) for query, part in parts]))
        return torch.cat(rows).clamp_(max=1)


def best_passages(scores: Tensor, spans: Packed) -> tuple[np.ndarray, np.ndarray]:
    """From one query's passage scores: each document's score, and which passage has it."""
    values = scores.numpy()
    if len(values) == len(spans.passage_ends) - 1:
        return values, np.arange(len(values))
    best = np.lexsort((-values, spans.owners))[spans.passage_ends[:-1]]
    return values[best], best
