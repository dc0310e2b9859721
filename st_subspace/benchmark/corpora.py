"""A task's documents in the form that a method scores, with only a part of them in memory."""

import tempfile
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from st_subspace.benchmark.encoded import TokenStore
from st_subspace.benchmark.sentence_methods import score_matrix, stored_bytes
from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.passages import passages
from st_subspace.scoring.ranking import Query, Ranker, best_passages
from st_subspace.scoring.spans import Spans
from st_subspace.words.vectors import WordVectors


class Corpus:
    """Keeps nothing: each `load` encodes the passages, and gives their token vectors.

    `scores` takes what `queries` and `load` gave. A document scores as its best passage.
    """

    def __init__(self, store: TokenStore, texts: list[str], method: str) -> None:
        self.store, self.texts, self.method = store, texts, method
        self.sizes: dict[int, int] = {}  # the bytes of each document that was encoded

    def queries(self, texts: list[str]) -> list[Any]:
        return self.store.encode(texts, "query")

    def load(self, numbers: Sequence[int]) -> list[Any]:
        documents = self._passages([self.texts[n] for n in numbers])
        for n, own in zip(numbers, documents, strict=True):
            self.sizes[n] = stored_bytes(self.method, self.store, own)
        return documents

    def scores(self, queries: list[Any], documents: list[Any]) -> np.ndarray:
        flat = [passage for own in documents for passage in own]
        return _best(score_matrix(self.method, self.store, queries, flat).cpu().numpy(), documents)

    def close(self) -> None:
        pass

    def _passages(self, texts: list[str]) -> list[list[Encoded]]:
        model = self.store.model
        # `rank` comes here only with `rank_softness`, which reads a text whole.
        if isinstance(model, WordVectors) or self.method == "rank":
            parts = [[(0, len(text))] for text in texts]
        else:
            parts = passages(model.reader("document"), texts, self.store.options.passage_tokens)
        pieces = [text[a:b] for text, own in zip(texts, parts, strict=True) for a, b in own]
        encoded = iter(self.store.encode(pieces, "document"))
        return [list(islice(encoded, len(own))) for own in parts]


class _Stored(Corpus):
    """Encodes each document once, and keeps its bytes in a temporary file."""

    def __init__(self, store: TokenStore, texts: list[str], method: str) -> None:
        super().__init__(store, texts, method)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts: dict[int, int] = {}

    def close(self) -> None:
        self._file.close()

    def _encode(self, texts: list[str]) -> list[bytes]:
        raise NotImplementedError

    def _blobs(self, numbers: Sequence[int]) -> list[bytes]:
        if new := [n for n in dict.fromkeys(numbers) if n not in self._starts]:
            for n, blob in zip(new, self._encode([self.texts[n] for n in new]), strict=True):
                self._starts[n] = self._file.seek(0, 2)
                self.sizes[n] = self._file.write(blob)
        blobs = []
        for n in numbers:
            self._file.seek(self._starts[n])
            blobs.append(self._file.read(self.sizes[n]))
        return blobs


class PooledCorpus(_Stored):
    """A document is a unit vector for each of its passages."""

    _width = 0

    def queries(self, texts: list[str]) -> list[np.ndarray]:
        batches = (texts[start : start + 1024] for start in range(0, len(texts), 1024))
        return [row for batch in batches for row in _units(self.store.encode(batch, "query"))]

    def load(self, numbers: Sequence[int]) -> list[np.ndarray]:
        blobs = self._blobs(numbers)
        return [np.frombuffer(blob, np.float32).reshape(-1, self._width) for blob in blobs]

    def scores(self, queries: list[np.ndarray], documents: list[np.ndarray]) -> np.ndarray:
        return _best(np.stack(queries) @ np.concatenate(documents).T, documents)

    def _encode(self, texts: list[str]) -> list[bytes]:
        documents = list(map(_units, self._passages(texts)))
        self._width = documents[0].shape[1]
        return [vectors.tobytes() for vectors in documents]


class SpanCorpus(_Stored):
    """A document is its stored spans, as `encode_spans` makes them."""

    @cached_property
    def ranker(self) -> Ranker:
        return self.store.ranker()

    def queries(self, texts: list[str]) -> list[Query]:
        return list(map(self.ranker.query, self.store.encode(texts, "query")))

    def load(self, numbers: Sequence[int]) -> list[Any]:
        return Spans.from_bytes(self._blobs(numbers)).documents

    def scores(self, queries: list[Query], documents: list[Any]) -> np.ndarray:
        spans = Spans(documents).packed
        rows = self.ranker.scores(queries, spans)
        return np.stack([best_passages(row, spans)[0] for row in rows])

    def _encode(self, texts: list[str]) -> list[bytes]:
        model = self.store.model
        if isinstance(model, WordVectors):
            return self.store.spans(self.store.encode(texts, "document")).to_bytes()
        return model.encode_spans(texts, batch_size=self.store.batch_size).to_bytes()


def _units(texts: list[Encoded]) -> np.ndarray:
    return normalize(torch.stack([text.pooled for text in texts]).float()).numpy()


def _best(scores: np.ndarray, documents: list[Any]) -> np.ndarray:
    """From (queries, passages) to (queries, documents)."""
    return np.maximum.reduceat(scores, np.cumsum([0, *map(len, documents[:-1])]), axis=1)
