"""Encode the best passages again, since their tokens tell more than their stored spans do.

Here a query token's membership in a piece of text is its cosine with the nearest token there, with
`rank`'s bonus for an exact match.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.encoding.encoded import Encoded
from st_subspace.passages.blob import Passage, token_hash
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.layout import Source
from st_subspace.passages.score import Query, Ranker
from st_subspace.passages.selection import Choice
from st_subspace.passages.splitter import sentences
from st_subspace.passages.words import COVERED

# Length penalties that replace `score.DAMPING`. They are stronger, because a long text has a token
# near to almost any query token.
PASSAGE_DAMPING = 0.12
SENTENCE_DAMPING = 0.3


@dataclass(frozen=True)
class Pieces:
    """Passages or sentences to choose from."""

    documents: np.ndarray  # the `corpus_id` of each
    passages: Sequence[Passage]  # a sentence is given as a passage with no stored span
    memberships: Tensor  # (pieces, query tokens)
    scores: np.ndarray

    def only(self, rows: Sequence[int]) -> Self:
        """Return the pieces at these rows, in that order."""
        return replace(
            self,
            documents=self.documents[list(rows)],
            passages=[self.passages[row] for row in rows],
            memberships=self.memberships[list(rows)],
            scores=self.scores[list(rows)],
        )

    def choice(self, row: int, gain: float) -> Choice:
        """Return the piece at `row` as a chosen hit with this gain."""
        start, end, tokens, *_ = self.passages[row]
        document, score = int(self.documents[row]), float(self.scores[row])
        return Choice(document, start, end, tokens, score, gain, self.memberships[row])


class Sentences(NamedTuple):
    """The sentences of some passages, and how well each matches the query's tokens."""

    pieces: list[Passage]  # without stored spans
    memberships: Tensor  # (sentences, query tokens)
    owners: np.ndarray  # each sentence's row among the passages
    directions: np.ndarray  # (sentences, dim): the mean token vectors, at unit length


@dataclass(frozen=True)
class Rereader:
    """Encodes passages again from their texts, to match a query against their actual tokens.

    `encoding` holds keyword arguments of the model's `encode`.
    """

    encoder: SpanEncoder
    encoding: Mapping[str, Any]

    def can_cut(self) -> bool:
        """Tell whether the tokenizer gives the offsets needed to split into sentences."""
        return self.encoder.model.reader("document", **self.encoding).kind.has_offsets()

    def memberships(self, query: Query, passages: Pieces, sources: Mapping[int, Source]) -> Tensor:
        """Return each query token's membership in each passage, as (passages, tokens)."""
        matcher = _Matcher(self.encoder.ranker(**self.encoding), query)
        for encoded in self._encoded(passages, sources, offsets=False):
            matcher.add(encoded, [np.flatnonzero(~encoded.special)])
        return matcher.memberships(PASSAGE_DAMPING)

    def sentences(
        self, query: Query, passages: Pieces, sources: Mapping[int, Source], room: int
    ) -> Sentences:
        """Split passages into sentences of up to `room` tokens, and match the query to each."""
        ranker = self.encoder.ranker(**self.encoding)
        matcher = _Matcher(ranker, query)
        owners, pieces = [], []
        for owner, encoded in enumerate(self._encoded(passages, sources, offsets=True)):
            source = sources[int(passages.documents[owner])]
            cuts = list(_sentence_rows(source, passages.passages[owner], encoded, room))
            matcher.add(encoded, [rows for _, _, rows in cuts])
            for start, end, rows in cuts:
                ids = encoded.ids.numpy()[rows]
                rare = ranker.rarity.stored(ids)
                owners.append(owner)
                pieces.append(Passage(start, end, len(ids), token_hash(ids), 0, rare, ()))
        return Sentences(
            pieces,
            matcher.memberships(SENTENCE_DAMPING),
            np.array(owners, np.int64),
            np.reshape(matcher.directions, (len(pieces), query.units.shape[1])),
        )

    def _encoded(
        self, passages: Pieces, sources: Mapping[int, Source], offsets: bool
    ) -> Iterator[Encoded]:
        """Encode the text of each passage, and return its token vectors on the CPU."""
        model, owners = self.encoder.model, passages.documents.tolist()
        documents = list(dict.fromkeys(owners))
        texts = [sources[document].text for document in documents]
        readings = dict(zip(documents, model.readings(texts), strict=True))
        parts = [
            readings[document].part(passage.start, passage.end)
            for document, passage in zip(owners, passages.passages, strict=True)
        ]
        # Small batches of similar lengths spend less on padding.
        options = {"batch_size": 2, **self.encoding, "extraction": self.encoder.options}
        encoded = model.encode_readings(parts, "document", offsets=offsets, **options)
        return map(Encoded.cpu, encoded)


def distinctive_shares(query: Query, memberships: Tensor, power: float) -> Tensor:
    """Return the query's token weights, lowered for tokens that many pieces contain.

    This is like an idf over the rows of `memberships`, raised to `power`. The weights sum to 1.
    """
    spread = torch.log1p(len(memberships) / (1 + (memberships > COVERED).sum(0)))
    return normalize(query.shares * spread**power, p=1, dim=0)


class _Matcher:
    """Collects how well each of several pieces of text matches one query."""

    def __init__(self, ranker: Ranker, query: Query) -> None:
        self._ranker, self._query = ranker, query
        self._nearest: list[np.ndarray] = []
        self._counts: list[np.ndarray] = []
        self._sizes: list[int] = []
        self.directions: list[np.ndarray] = []

    def add(self, encoded: Encoded, pieces: list[np.ndarray]) -> None:
        """Record each piece's mean token, size, and best and exact matches with the query.

        A piece is given as rows of `encoded`, which is one passage.
        """
        with torch.autocast("cpu", enabled=False):
            units = self._ranker.document_units(encoded.tokens)
            products = (units @ self._query.units.T).clamp_(max=1).numpy()
        matches = encoded.ids.numpy()[:, None] == self._query.ids
        for rows in pieces:
            total = units.numpy()[rows].sum(0)
            self.directions.append(total / (np.linalg.norm(total) or 1))
            self._nearest.append(products[rows].max(0, initial=0))
            self._counts.append(matches[rows].sum(0))
            self._sizes.append(len(rows))

    def memberships(self, damping: float) -> Tensor:
        """Return the memberships (pieces, query tokens), with a length penalty of `damping`."""
        if not self._sizes:
            return torch.zeros(0, len(self._query.ids))
        nearest, counts = torch.from_numpy(np.stack(self._nearest)), np.stack(self._counts)
        sizes = np.array(self._sizes)
        return self._ranker.with_matches(nearest, self._query.ids, counts, sizes, damping)


def _sentence_rows(
    source: Source, passage: Passage, encoded: Encoded, room: int
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Split a passage into sentences, and yield the offsets and the token rows of each."""
    assert encoded.offsets is not None
    rows = np.flatnonzero(~encoded.special & (encoded.offsets[:, 0] >= 0))
    starts, ends = passage.start + encoded.offsets.numpy()[rows].T
    layout, extent = source.layout(), (passage.start, passage.end)
    for start, end in sentences(layout, extent, sorted(starts.tolist()), room):
        inside = rows[(start < ends) & (ends <= end)]
        section = layout.sections_in(start, end)[0]
        if layout.markup == "rst" and start < section.body < section.end:
            # Keep the title's tokens for matching, but start the excerpt below the title, whose
            # underline would waste the budget.
            start = end - len(source.text[section.body : end].lstrip())
        if len(inside) and start < end:
            yield start, end, inside
