"""Documents as one method keeps them, and the scan that finds each query's best ones."""

import tempfile
import weakref
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch.nn.functional import normalize

from st_subspace.benchmark.methods.sentences import score_matrix, stored_bytes
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.encoding.encoded import Encoded
from st_subspace.passages.spans import Spans
from st_subspace.passages.splitter import passages
from st_subspace.texts import in_batches
from st_subspace.words.vectors import WordVectors

MMR_RELEVANCE = 0.7
_DOCUMENTS_AT_ONCE, _QUERIES_AT_ONCE = 8192, 256
_CHARACTERS_AT_ONCE, _BYTES_AT_ONCE = 400_000, 2**26

Query = TypeVar("Query")
Kept = TypeVar("Kept")


class Ranking(NamedTuple):
    """The best comes first, and the earlier position wins a tie."""

    positions: np.ndarray
    scores: np.ndarray

    def joined(self, other: "Ranking", depth: int | None) -> "Ranking":
        positions = np.append(self.positions, other.positions)
        scores = np.append(self.scores, other.scores)
        best = np.lexsort((positions, -scores))[:depth]
        return Ranking(positions[best], scores[best])


class BlobFile:
    """Blobs by number, in a temporary file that lasts as long as this object."""

    def __init__(self, blobs: Iterable[bytes]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("q", [0])
        for blob in blobs:
            self._ends.append(self._ends[-1] + self._file.write(blob))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> bytes:
        self._file.seek(self._ends[number])
        return self._file.read(self._size(number))

    def parts(self) -> Iterator[list[int]]:
        """All numbers in order, as many at a time as may be in memory."""
        return in_batches(range(len(self)), _DOCUMENTS_AT_ONCE, _BYTES_AT_ONCE, self._size)

    def mean_size(self) -> float:
        return self._ends[-1] / len(self)

    def _size(self, number: int) -> int:
        return self._ends[number + 1] - self._ends[number]


class Corpus(ABC, Generic[Query, Kept]):
    """A document has a number, and scores as its best passage."""

    def rankings(
        self, texts: list[str], candidates: Sequence[Sequence[int]] | None, depth: int | None
    ) -> list[Ranking]:
        """For each query. A position counts in its `candidates`, or else in the corpus."""
        queries = self._queries(texts)
        lists = None if candidates is None else [np.array(own, np.int64) for own in candidates]
        best = [Ranking(np.zeros(0, np.int64), np.zeros(0, np.float32))] * len(queries)
        for first, documents in self._parts():
            for numbers, askers in _groups(lists, len(queries), first, len(documents)):
                wanted = [documents[number - first] for number in numbers]
                rows = self._scores([queries[n] for n in askers], wanted)
                for n, row in zip(askers, rows, strict=True):
                    if lists is None:
                        found = Ranking(numbers, row)
                    else:
                        positions = np.flatnonzero(np.isin(lists[n], numbers))
                        found = Ranking(positions, row[numbers.searchsorted(lists[n][positions])])
                    best[n] = best[n].joined(found, depth)
        return best

    @abstractmethod
    def bytes_per_document(self) -> float:
        """What the method must store. Ask after `rankings`."""

    @abstractmethod
    def _queries(self, texts: list[str]) -> Sequence[Query]: ...

    @abstractmethod
    def _parts(self) -> Iterator[tuple[int, list[Kept]]]:
        """All documents, a bounded part at a time, with the number of the part's first one."""

    @abstractmethod
    def _scores(self, queries: list[Query], documents: list[Kept]) -> Iterable[np.ndarray]:
        """A row for each query."""


class SpanCorpus(Corpus[str, bytes]):
    """Stored spans, through the same calls that a user's program makes."""

    def __init__(self, store: TokenStore, texts: Iterable[str]) -> None:
        self._model = store.span_model()
        self._blobs = BlobFile(
            blob
            for batch in _batches(store, texts)
            for blob in self._model.encode_spans(batch, batch_size=store.batch_size).to_bytes()
        )

    def choose(self, query: str, numbers: list[int], texts: list[str], count: int) -> list[int]:
        """Return the positions in `numbers` that `select` takes. `texts` are those documents."""
        spans = Spans.from_bytes(self._blobs[number] for number in numbers)
        return [hit["corpus_id"] for hit in self._model.select(query, texts, count, spans=spans)]

    def bytes_per_document(self) -> float:
        return self._blobs.mean_size()

    def _queries(self, texts: list[str]) -> list[str]:
        return texts

    def _parts(self) -> Iterator[tuple[int, list[bytes]]]:
        return ((part[0], [self._blobs[n] for n in part]) for part in self._blobs.parts())

    def _scores(self, queries: list[str], documents: list[bytes]) -> Iterator[np.ndarray]:
        spans = Spans.from_bytes(documents)
        for query in queries:
            hits, row = self._model.rank(query, spans), np.zeros(len(spans), np.float32)
            row[[hit["corpus_id"] for hit in hits]] = [hit["score"] for hit in hits]
            yield row


class PooledCorpus(Corpus[np.ndarray, np.ndarray]):
    """A document is a unit vector for each of its passages."""

    def __init__(self, store: TokenStore, texts: Iterable[str]) -> None:
        self._store, self._dim = store, 0
        self._blobs = BlobFile(self._encoded(texts))

    def choose(self, query: str, numbers: list[int], count: int) -> list[int]:
        """By maximal marginal relevance (Carbonell and Goldstein 1998), on the best passages."""
        (unit,) = self._queries([query])
        vectors = np.stack([own[(own @ unit).argmax()] for own in map(self._vectors, numbers)])
        scores = vectors @ unit
        chosen = [int(scores.argmax())]
        while len(chosen) < min(count, len(scores)):
            alike = (vectors @ vectors[chosen].T).max(1)
            worth = MMR_RELEVANCE * scores - (1 - MMR_RELEVANCE) * alike
            worth[chosen] = -np.inf
            chosen.append(int(worth.argmax()))
        return chosen

    def bytes_per_document(self) -> float:
        return self._blobs.mean_size()

    def _encoded(self, texts: Iterable[str]) -> Iterator[bytes]:
        for batch in _batches(self._store, texts):
            for vectors in map(pooled_units, encoded_passages(self._store, batch)):
                self._dim = vectors.shape[1]
                yield vectors.tobytes()

    def _vectors(self, number: int) -> np.ndarray:
        return np.frombuffer(self._blobs[number], np.float32).reshape(-1, self._dim)

    def _queries(self, texts: list[str]) -> list[np.ndarray]:
        batches = in_batches(texts, _DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE, len)
        return [
            row for batch in batches for row in pooled_units(self._store.encode(batch, "query"))
        ]

    def _parts(self) -> Iterator[tuple[int, list[np.ndarray]]]:
        return ((part[0], list(map(self._vectors, part))) for part in self._blobs.parts())

    def _scores(
        self, queries: list[np.ndarray], documents: list[np.ndarray]
    ) -> Iterator[np.ndarray]:
        vectors, sizes = np.concatenate(documents), list(map(len, documents))
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            cosines = np.stack(queries[start : start + _QUERIES_AT_ONCE]) @ vectors.T
            yield from best_of_passages(cosines, sizes)


class TokenCorpus(Corpus[Encoded, list[Encoded]]):
    """Token vectors are too large to keep, so each part is encoded when its turn comes."""

    def __init__(self, store: TokenStore, texts: list[str], method: str) -> None:
        self._store, self._texts, self._method, self._bytes = store, texts, method, 0

    def bytes_per_document(self) -> float:
        return self._bytes / len(self._texts)

    def _queries(self, texts: list[str]) -> list[Encoded]:
        return self._store.encode(texts, "query")

    def _parts(self) -> Iterator[tuple[int, list[list[Encoded]]]]:
        first = self._bytes = 0
        for batch in _batches(self._store, self._texts):
            documents = encoded_passages(self._store, batch)
            self._bytes += sum(stored_bytes(self._method, self._store, own) for own in documents)
            yield first, documents
            first += len(batch)

    def _scores(
        self, queries: list[Encoded], documents: list[list[Encoded]]
    ) -> Iterator[np.ndarray]:
        flat, sizes = [passage for own in documents for passage in own], list(map(len, documents))
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            batch = queries[start : start + _QUERIES_AT_ONCE]
            scores = score_matrix(self._method, self._store, batch, flat)
            yield from best_of_passages(scores.cpu().numpy(), sizes)


def encoded_passages(store: TokenStore, texts: list[str]) -> list[list[Encoded]]:
    """Each text, cut as `encode_spans` cuts it, so that all methods get the same passages."""
    if isinstance(store.model, WordVectors):
        parts = [[(0, len(text))] for text in texts]
    else:
        parts = passages(store.model.reader("document"), texts, store.options.passage_tokens)
    pieces = [text[a:b] for text, own in zip(texts, parts, strict=True) for a, b in own]
    encoded = iter(store.encode(pieces, "document"))
    return [list(islice(encoded, len(own))) for own in parts]


def best_of_passages(scores: np.ndarray, sizes: list[int]) -> np.ndarray:
    """From (queries, passages) to (queries, documents), which have `sizes` passages."""
    return np.maximum.reduceat(scores, np.cumsum([0, *sizes[:-1]]), axis=1)


def _groups(
    candidates: list[np.ndarray] | None, queries: int, first: int, count: int
) -> list[tuple[np.ndarray, list[int]]]:
    """Sorted numbers from a part of the corpus, each with the queries that want just those."""
    if candidates is None:
        return [(np.arange(first, first + count), list(range(queries)))]
    askers: dict[tuple[int, ...], list[int]] = {}
    for query, own in enumerate(candidates):
        if numbers := np.unique(own[(first <= own) & (own < first + count)]).tolist():
            askers.setdefault(tuple(numbers), []).append(query)
    return [(np.array(numbers), own) for numbers, own in askers.items()]


def _batches(store: TokenStore, texts: Iterable[str]) -> Iterator[list[str]]:
    shown = store.with_progress(texts, "document")
    return in_batches(shown, _DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE, len)


def pooled_units(texts: list[Encoded]) -> np.ndarray:
    return normalize(torch.stack([text.pooled for text in texts]).float()).numpy()
