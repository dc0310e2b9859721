"""The score of `rank`: how well a passage's stored span and vector match a query, from 0 to 1.

A passage of n tokens keeps the strongest directions Q of its centred unit tokens, and the count tf
of each rare token. For a query token a, with s = ‖Q a‖ / ‖a‖:

    bonus = min(1, idf / 5) · tf / (tf + 1.2 · (0.25 + 0.75 n / 150))
    membership = (s + (1 − s) · bonus) · (1 − 0.07 · min(2, √(n / 256)))
    coverage = the mean membership, weighted by ‖a‖ · idf^0.25
    score = coverage + (1 − coverage) · 0.7 · cosine

The bonus, which is BM25's term, makes up for the rare words that a few directions lose. The cosine
is that of the model's pooled vectors, rescaled so that unrelated texts get 0.
The constants were chosen on the validation splits.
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
from st_subspace.passages.blob import POOLED_BITS, Passage, text_hash, token_hash
from st_subspace.passages.rare import RARE_IDF, Rarity
from st_subspace.passages.spans import Packed
from st_subspace.texts import in_batches

# The ridge for a passage's strongest directions grows with its number of tokens.
RIDGE = 0.3
RIDGE_PER_TOKEN = 0.005
FINE_SHARE = 0.2  # the strongest 20% of a span's rows get 4 bits per value, and the others get 2
_ROWS_FOR_POOLED = 2  # the 4-bit pooled vector takes the storage of two 2-bit rows

BONUS = 1.0  # scales the bonus for an exact match of a rare token
_FULL_IDF = 5  # the idf from which a token gets the full bonus
_SATURATION = 1.2  # BM25's k1
_USUAL_TOKENS = 150  # BM25's average length
DAMPING = 0.07  # the share of its memberships that a passage of `_LONG_TOKENS` loses
_LONG_TOKENS = 256
IDF_POWER = 0.25

COSINE_WEIGHT = 0.7
MEAN_TOKEN_WEIGHT = 0.3  # replaces `COSINE_WEIGHT` for older spans, which have no pooled vector
_MOST_UNRELATED_COSINE = 0.98  # an untrained encoder gives all texts nearly the same vector

_BETWEEN_QUESTIONS = re.compile(r"(?:\?\s|？)(?=[^?？]{8,400}[?？])")
_MOST_QUESTIONS = 10
_MEMBERSHIPS_AT_ONCE = 2**23


class Query(NamedTuple):
    """A query prepared for scoring. Special tokens are left out, as every passage covers them."""

    encoded: Encoded
    units: Tensor  # (tokens, dim): the centred token vectors, at unit length
    shares: Tensor  # (tokens,): the token weights, which sum to 1
    ids: np.ndarray
    pooled: Tensor  # (dim,), of length 1, or zero if the query has no tokens

    def questions(self) -> list["Query"]:
        """Return a copy of the query for each question in it, weighting only its tokens.

        A query with a single question, or with more than 10, is returned whole.
        """
        question_ends = [match.end() for match in _BETWEEN_QUESTIONS.finditer(self.encoded.text)]
        if self.encoded.offsets is None or not 0 < len(question_ends) < _MOST_QUESTIONS:
            return [self]
        starts = self.encoded.offsets[~self.encoded.special, 0].contiguous()
        numbers = torch.bucketize(starts, torch.tensor(question_ends), right=True)
        parts = (self.shares * (numbers == number) for number in numbers.unique())
        return [self._replace(shares=normalize(shares, p=1, dim=0)) for shares in parts] or [self]

    def mean_direction(self) -> Tensor:
        """Return the weighted mean of the token vectors, at unit length."""
        return normalize(self.shares @ self.units, dim=0)


class Centre(NamedTuple):
    """The mean token and mean pooled vector of unrelated texts, subtracted before scoring.

    With some encoders, such as e5, this shared component is most of each vector.
    """

    token: Tensor
    pooled: Tensor


@dataclass(frozen=True)
class Ranker:
    """Converts encoded texts to queries and stored passages, and scores them on the CPU."""

    options: Options
    query_centre: Centre
    document_centre: Centre
    rarity: Rarity
    unknown_id: int | None = None

    def query(self, encoded: Encoded) -> Query:
        """Centre and weight the tokens of an encoded query."""
        encoded = encoded.cpu()
        tokens = encoded.tokens[~encoded.special] - self.query_centre.token
        norms = tokens.norm(dim=1)
        ids = encoded.ids[~encoded.special].numpy()
        weights = norms if self.options.weights == "norm" else norms.sign()
        weights = weights * torch.from_numpy(self.rarity.idf(ids)) ** IDF_POWER
        shares = weights / weights.sum().clamp(min=1e-30)
        pooled = normalize(encoded.pooled, dim=0)
        if not len(ids):
            pooled = torch.zeros_like(pooled)
        return Query(encoded, normalize(tokens), shares, ids, pooled)

    def document_units(self, tokens: Tensor) -> Tensor:
        """Centre a passage's tokens, and scale them to length 1."""
        return normalize(tokens - self.document_centre.token)

    def passage(self, encoded: Encoded) -> Passage:
        """Compress an encoded text into a stored passage whose offsets start at 0."""
        encoded = encoded.cpu()
        fine, coarse = self.row_counts()
        is_known = ~encoded.special & (encoded.ids != self.unknown_id)
        with torch.autocast("cpu", enabled=False):
            units = self.document_units(encoded.tokens[is_known])
            ridge = RIDGE + RIDGE_PER_TOKEN * len(units)
            rows = directions.strongest_directions(units, fine + coarse, ridge).numpy()
        mean = normalize(units.sum(0), dim=0).numpy()
        # Centring first lets the 4 bits go to what distinguishes this text from others.
        pooled = normalize(encoded.pooled, dim=0) - self.document_centre.pooled
        if not len(units):
            pooled *= 0
        ids = encoded.ids[~encoded.special].numpy()
        return Passage(
            start=0,
            end=len(encoded.text) if encoded.text.strip() else 0,
            tokens=len(ids),
            token_hash=token_hash(ids),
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
        """Return how well each passage covers each query token, as (passages, tokens)."""
        # Passages in older formats have more rows, and would outscore new passages if all of
        # their rows were used.
        fine, coarse = self.row_counts()
        limits = (None, None, None) if spans.has_pooled else (fine + coarse, fine, coarse)
        squares = torch.zeros(len(spans.sizes), len(units))
        with torch.autocast("cpu", enabled=False):
            for rows, limit in zip(spans.rows, limits, strict=True):
                if len(rows.records):
                    squares += directions.squared_lengths(units, rows, limit)
        lengths = squares.sqrt_().clamp_(max=1)
        return self.with_matches(lengths, ids, spans.counts(ids), spans.sizes, DAMPING)

    def with_matches(
        self,
        memberships: Tensor,
        ids: np.ndarray,
        counts: np.ndarray,
        sizes: np.ndarray,
        damping: float,
    ) -> Tensor:
        """Add the exact-match bonus and the length penalty to `memberships`, in place.

        `counts` (passages, tokens) says how often each passage contains each of the query's token
        `ids`. `sizes` has the passages' token counts, and `damping` scales the penalty.
        """
        idf, lengths = self.rarity.idf(ids), torch.from_numpy(sizes)[:, None]
        bonus = torch.from_numpy(counts).float()
        bonus = bonus.div_(bonus + _SATURATION * (0.25 + 0.75 * lengths / _USUAL_TOKENS))
        bonus *= torch.from_numpy((idf > RARE_IDF) * BONUS * (idf / _FULL_IDF).clip(max=1)).float()
        memberships = memberships.addcmul_(1 - memberships, bonus)
        memberships *= 1 - damping * (lengths / _LONG_TOKENS).sqrt().clamp(max=2)
        if self.unknown_id is not None:  # all unknown words share an id, so a match means nothing
            memberships[:, torch.from_numpy(ids == self.unknown_id)] = 0
        return memberships

    def scores(self, queries: Sequence[Query], spans: Packed) -> Tensor:
        """Return `rank`'s scores, as (queries, passages)."""
        return self.with_cosines(self.coverages(queries, spans), queries, spans)

    def with_cosines(self, coverages: Tensor, queries: Sequence[Query], spans: Packed) -> Tensor:
        """Combine coverages (queries, passages) with the cosines into the final scores."""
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
                # Add back the centre that was subtracted before storing, and shift the cosine of
                # unrelated texts to 0. Blank passages, whose step is 0, stay at 0.
                unrelated = self._unrelated_cosine
                offsets = vectors @ self.document_centre.pooled - unrelated / (1 - unrelated)
                cosines += offsets * torch.from_numpy(spans.vectors.records["step"] > 0)[:, None]
        return cosines.T.clamp(0, 1)

    def vector(self, query: Query, is_pooled: bool) -> Tensor:
        """Return the query vector to multiply with the passages' stored vectors.

        It is the rescaled pooled vector if `is_pooled`, and otherwise the mean token direction.
        """
        return query.pooled / (1 - self._unrelated_cosine) if is_pooled else query.mean_direction()

    @cached_property
    def _unrelated_cosine(self) -> float:
        """The mean cosine between an unrelated query and document, kept from 0 to 0.98."""
        cosine = float((self.query_centre.pooled * self.document_centre.pooled).sum())
        return min(max(cosine, 0), _MOST_UNRELATED_COSINE)

    def coverages(self, queries: Sequence[Query], spans: Packed) -> Tensor:
        """Return the weighted mean membership of each query's tokens, as (queries, passages)."""
        rows = [torch.zeros(0, len(spans.sizes))]
        max_tokens = _MEMBERSHIPS_AT_ONCE // max(len(spans.sizes), 2**14)
        for batch in in_batches(queries, len(queries), max_tokens, lambda query: len(query.ids)):
            units = torch.cat([query.units for query in batch])
            ids = np.concatenate([query.ids for query in batch])
            token_counts = [len(query.ids) for query in batch]
            memberships = self.memberships(units, ids, spans).split(token_counts, dim=1)
            parts = zip(batch, memberships, strict=True)
            rows.append(torch.stack([(part * query.shares).sum(1) for query, part in parts]))
        return torch.cat(rows).clamp_(max=1)


def best_passages(scores: Tensor, spans: Packed) -> tuple[np.ndarray, np.ndarray]:
    """Return each document's highest passage score, and the index of that passage."""
    values = scores.numpy()
    if len(values) == len(spans.passage_ends) - 1:
        return values, np.arange(len(values))
    best = np.lexsort((-values, spans.owners))[spans.passage_ends[:-1]]
    return values[best], best
