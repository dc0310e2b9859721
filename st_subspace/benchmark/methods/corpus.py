"""Store a corpus in the form that a method needs, and scan it for each query's best documents."""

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

_MMR_RELEVANCE = 0.7  # the weight of relevance, against 0.3 for differing from earlier choices
# A scan scores a part of the corpus at a time. Parts are large, since each has a fixed overhead.
_DOCUMENTS_AT_ONCE = 8192
_BYTES_AT_ONCE = 2**26
_QUERIES_AT_ONCE = 256

Query = TypeVar("Query")
Stored = TypeVar("Stored")


class Ranking(NamedTuple):
    """A query's documents and their scores, best first. The earlier position wins a tie."""

    positions: np.ndarray
    scores: np.ndarray

    def joined(self, other: "Ranking", depth: int | None) -> "Ranking":
        """Merge two rankings, and keep the best `depth` documents, or all if it is None."""
        positions = np.append(self.positions, other.positions)
        scores = np.append(self.scores, other.scores)
        best = np.lexsort((positions, -scores))[:depth]
        return Ranking(positions[best], scores[best])


class BlobFile:
    """A list of byte strings in a temporary file, which lasts as long as this object."""

    def __init__(self, blobs: Iterable[bytes]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("q", [0])
        for blob in blobs:
            self._ends.append(self._ends[-1] + self._file.write(blob))

    def __len__(self) -> int:
        """Return the number of blobs."""
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> bytes:
        """Read one blob from the file."""
        self._file.seek(self._ends[number])
        return self._file.read(self._size(number))

    def parts(self) -> Iterator[list[int]]:
        """Yield all indices in order, in batches whose blobs fit in memory together."""
        return in_batches(range(len(self)), _DOCUMENTS_AT_ONCE, _BYTES_AT_ONCE, self._size)

    def mean_size(self) -> float:
        return self._ends[-1] / len(self)

    def _size(self, number: int) -> int:
        return self._ends[number + 1] - self._ends[number]


class Corpus(ABC, Generic[Query, Stored]):
    """Ranks documents for queries, a part at a time. A document scores as its best passage."""

    def rankings(
        self, texts: list[str], candidates: Sequence[Sequence[int]] | None, depth: int | None
    ) -> list[Ranking]:
        """Return each query's best `depth` documents, or all of them if `depth` is None.

        Positions index the query's `candidates`, or the corpus if that is None.
        """
        queries = self._queries(texts)
        lists = (
            None if candidates is None else [np.array(indices, np.int64) for indices in candidates]
        )
        best = [Ranking(np.zeros(0, np.int64), np.zeros(0, np.float32))] * len(queries)
        for first, documents in self._parts():
            for numbers, query_indices in _groups(lists, len(queries), first, len(documents)):
                wanted = [documents[number - first] for number in numbers]
                rows = self._scores([queries[query] for query in query_indices], wanted)
                for query, row in zip(query_indices, rows, strict=True):
                    if lists is None:
                        ranking = Ranking(numbers, row)
                    else:
                        positions = np.flatnonzero(np.isin(lists[query], numbers))
                        ranking = Ranking(
                            positions, row[numbers.searchsorted(lists[query][positions])]
                        )
                    best[query] = best[query].joined(ranking, depth)
        return best

    @abstractmethod
    def bytes_per_document(self) -> float:
        """Return the mean size of what the method stores. Call `rankings` first."""

    @abstractmethod
    def _queries(self, texts: list[str]) -> Sequence[Query]:
        """Encode the queries in the form that `_scores` takes."""

    @abstractmethod
    def _parts(self) -> Iterator[tuple[int, list[Stored]]]:
        """Yield the corpus in parts, each as the index of its first document and the documents."""

    @abstractmethod
    def _scores(self, queries: list[Query], documents: list[Stored]) -> Iterable[np.ndarray]:
        """Yield each query's scores of these documents."""


class SpanCorpus(Corpus[str, bytes]):
    """A corpus of stored spans, scored through the model's public `rank` and `select`."""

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
        """Yield batches of serialized documents, each with the index of its first document."""
        return ((part[0], [self._blobs[index] for index in part]) for part in self._blobs.parts())

    def _scores(self, queries: list[str], documents: list[bytes]) -> Iterator[np.ndarray]:
        """Yield each query's scores for the documents, in document order."""
        spans = Spans.from_bytes(documents)
        for query in queries:
            hits, row = self._model.rank(query, spans), np.zeros(len(spans), np.float32)
            row[[hit["corpus_id"] for hit in hits]] = [hit["score"] for hit in hits]
            yield row


class PooledCorpus(Corpus[np.ndarray, np.ndarray]):
    """A corpus scored by cosine, which stores a unit vector for each passage."""

    def __init__(self, store: TokenStore, texts: Iterable[str]) -> None:
        self._store, self._dim = store, 0
        self._blobs = BlobFile(self._encoded(texts))

    def choose(self, query: str, numbers: list[int], count: int) -> list[int]:
        """Return the positions in `numbers` of `count` relevant but diverse documents.

        This is maximal marginal relevance (Carbonell and Goldstein 1998), on each document's best
        passage.
        """
        (unit,) = self._queries([query])
        vectors = np.stack(
            [
                passage_vectors[(passage_vectors @ unit).argmax()]
                for passage_vectors in map(self._vectors, numbers)
            ]
        )
        scores = vectors @ unit
        chosen = [int(scores.argmax())]
        while len(chosen) < min(count, len(scores)):
            redundancy = (vectors @ vectors[chosen].T).max(1)
            worth = _MMR_RELEVANCE * scores - (1 - _MMR_RELEVANCE) * redundancy
            worth[chosen] = -np.inf
            chosen.append(int(worth.argmax()))
        return chosen

    def bytes_per_document(self) -> float:
        return self._blobs.mean_size()

    def _encoded(self, texts: Iterable[str]) -> Iterator[bytes]:
        """Yield each document's passage vectors as bytes, and record their dimension."""
        for batch in _batches(self._store, texts):
            for vectors in map(pooled_units, encoded_passages(self._store, batch)):
                self._dim = vectors.shape[1]
                yield vectors.tobytes()

    def _vectors(self, number: int) -> np.ndarray:
        """Return one document's passage embeddings, of shape (passages, dim)."""
        return np.frombuffer(self._blobs[number], np.float32).reshape(-1, self._dim)

    def _queries(self, texts: list[str]) -> list[np.ndarray]:
        """Encode each query as a pooled unit vector."""
        batches = (self._store.encode(batch, "query") for batch in in_batches(texts))
        return [vector for batch in batches for vector in pooled_units(batch)]

    def _parts(self) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Yield batches of documents' embeddings, each with the index of its first document."""
        return ((part[0], list(map(self._vectors, part))) for part in self._blobs.parts())

    def _scores(
        self, queries: list[np.ndarray], documents: list[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """Yield each query's cosine with the best passage of every document."""
        vectors, sizes = np.concatenate(documents), list(map(len, documents))
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            cosines = np.stack(queries[start : start + _QUERIES_AT_ONCE]) @ vectors.T
            yield from best_of_passages(cosines, sizes)


class TokenCorpus(Corpus[Encoded, list[Encoded]]):
    """A corpus scored by token vectors, which are too large to keep, so each scan encodes it."""

    def __init__(self, store: TokenStore, texts: list[str], method: str) -> None:
        self._store, self._texts, self._method, self._bytes = store, texts, method, 0

    def bytes_per_document(self) -> float:
        """Return the mean stored size, which is known only after a full pass of `_parts`."""
        return self._bytes / len(self._texts)

    def _queries(self, texts: list[str]) -> list[Encoded]:
        return self._store.encode(texts, "query")

    def _parts(self) -> Iterator[tuple[int, list[list[Encoded]]]]:
        """Encode and yield batches of documents with their first index, counting their bytes."""
        first = self._bytes = 0
        for batch in _batches(self._store, self._texts):
            documents = encoded_passages(self._store, batch)
            self._bytes += sum(
                stored_bytes(self._method, self._store, document) for document in documents
            )
            yield first, documents
            first += len(batch)

    def _scores(
        self, queries: list[Encoded], documents: list[list[Encoded]]
    ) -> Iterator[np.ndarray]:
        """Yield each query's score for the best passage of every document."""
        flat, sizes = (
            [passage for document in documents for passage in document],
            list(map(len, documents)),
        )
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            batch = queries[start : start + _QUERIES_AT_ONCE]
            scores = score_matrix(self._method, self._store, batch, flat)
            yield from best_of_passages(scores.cpu().numpy(), sizes)


def encoded_passages(store: TokenStore, texts: list[str]) -> list[list[Encoded]]:
    """Return each text's encoded passages, cut as `encode_spans` does for a fair comparison."""
    if isinstance(store.model, WordVectors):
        ranges = [[(0, len(text))] for text in texts]
    else:
        ranges = passages(store.model.reader("document"), texts, store.options.passage_tokens)
    pieces = []
    for text, text_ranges in zip(texts, ranges, strict=True):
        pieces += [text[start:end] for start, end in text_ranges]
    encoded = iter(store.encode(pieces, "document"))
    return [list(islice(encoded, len(text_ranges))) for text_ranges in ranges]


def best_of_passages(scores: np.ndarray, sizes: list[int]) -> np.ndarray:
    """Reduce (queries, passages) scores to (queries, documents) by each document's maximum.

    `sizes` has each document's number of passages.
    """
    return np.maximum.reduceat(scores, np.cumsum([0, *sizes[:-1]]), axis=1)


def _groups(
    candidates: list[np.ndarray] | None, queries: int, first: int, count: int
) -> list[tuple[np.ndarray, list[int]]]:
    """Group the queries that have the same candidates among `count` documents from index `first`.

    Return each group's sorted document indices and its queries' indices.
    """
    if candidates is None:
        return [(np.arange(first, first + count), list(range(queries)))]
    query_indices: dict[tuple[int, ...], list[int]] = {}
    for query, indices in enumerate(candidates):
        if numbers := np.unique(indices[(first <= indices) & (indices < first + count)]).tolist():
            query_indices.setdefault(tuple(numbers), []).append(query)
    return [(np.array(numbers), indices) for numbers, indices in query_indices.items()]


def _batches(store: TokenStore, texts: Iterable[str]) -> Iterator[list[str]]:
    """Yield the documents in batches, with a progress bar if the store shows those."""
    shown = store.with_progress(texts, "document")
    return in_batches(shown, _DOCUMENTS_AT_ONCE)


def pooled_units(texts: list[Encoded]) -> np.ndarray:
    """Return the texts' pooled vectors at unit length, as a (texts, dim) float32 array."""
    return normalize(torch.stack([text.pooled for text in texts]).float()).numpy()
