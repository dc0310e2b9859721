"""Order each query's documents by a method. An order is a list of positions, the best first."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize
from tqdm import tqdm

from st_subspace.benchmark.data.search import Search
from st_subspace.benchmark.methods.peers import Bm25, PairReader, text_bytes
from st_subspace.benchmark.methods.sentences import score_matrix, stored_bytes
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.names import cross_encoder_of
from st_subspace.benchmark.report import Cost
from st_subspace.encoding.encoded import Encoded
from st_subspace.passages.score import Query, Ranker, best_passages
from st_subspace.passages.select import Limits, select
from st_subspace.passages.spans import Spans
from st_subspace.passages.splitter import passages
from st_subspace.texts import in_batches
from st_subspace.words.vectors import WordVectors

MMR_RELEVANCE = 0.7
_DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE, _QUERIES_AT_ONCE = 2048, 400_000, 256
_FIRST_STAGES = {"mmr": "cosine", "select": "rank"}
Orders = list[list[int]]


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


def _first_stage(method: str, baseline: str) -> str | None:
    """The method whose best documents this one reorders, if it does not search a corpus itself."""
    if cross_encoder_of(method):
        return "cosine" if cross_encoder_of(baseline) else _FIRST_STAGES.get(baseline, baseline)
    return _FIRST_STAGES.get(method)


class Searcher:
    """Methods share their work, and each one's time still includes all that it needs."""

    def __init__(
        self,
        store: TokenStore,
        task: Search,
        baseline: str,
        shortlist: int,
        reader: Callable[[str], PairReader],
    ) -> None:
        self.store, self.task, self.baseline, self.shortlist = store, task, baseline, shortlist
        self.key, self._reader = task.key(), reader
        self._corpora: dict[str, Corpus] = {}
        self._done: dict[str, tuple[Orders, Cost]] = {}

    def close(self) -> None:
        for corpus in self._corpora.values():
            corpus.close()

    def shortlisted(self, method: str) -> tuple[str, int] | None:
        """If the method sees only a part of the corpus: who chose that part, and its size."""
        first, task = _first_stage(method, self.baseline), self.task
        is_cut = not task.candidates and len(task.documents) > self.shortlist
        return (first, self.shortlist) if first and is_cut else None

    def search(self, method: str) -> tuple[Orders, Cost]:
        if method not in self._done:
            first = _first_stage(method, self.baseline)
            if cross_encoder_of(method) and not self.shortlisted(method):
                task, seconds = self.task, 0.0
                lists = task.candidates or [list(range(len(task.documents)))] * len(task.queries)
                earlier = [
                    task.without_itself(query, list(range(len(own))))
                    for query, own in enumerate(lists)
                ]
            elif first:
                earlier, cost = self.search(first)
                seconds = cost["seconds"]
            else:
                earlier, seconds = [], 0.0
            start = perf_counter()
            orders, size = self._reordered(method, earlier) if first else self._scanned(method)
            seconds += perf_counter() - start
            self._done[method] = orders, {"seconds": seconds, "bytes_per_document": size}
        return self._done[method]

    def _corpus(self, method: str) -> Corpus:
        if method == "rank":
            method = "select"
        if method not in self._corpora:
            kind = {"cosine": PooledCorpus, "select": SpanCorpus}.get(method, Corpus)
            self._corpora[method] = kind(self.store, self.task.documents, method)
        return self._corpora[method]

    def _scanned(self, method: str) -> tuple[Orders, float]:
        task = self.task
        depth = None if task.candidates else max(self.shortlist, task.top_k)
        orders, size = self._best(method, depth and depth + bool(task.itself))
        return [task.without_itself(n, order)[:depth] for n, order in enumerate(orders)], size

    def _best(self, method: str, depth: int | None) -> tuple[Orders, float]:
        task = self.task
        if method == "bm25":
            index = Bm25(task.documents)
            rows: Iterator[np.ndarray] = map(index.scores, task.queries)
            if task.candidates:
                rows = map(np.take, rows, task.candidates)
            return [_best_first(row, depth).tolist() for row in rows], index.bytes
        corpus = self._corpus(method)
        best = [(np.zeros(0, np.int64), np.zeros(0, np.float32))] * len(task.queries)
        for query, places, found in self._scores(corpus):
            positions, scores = np.append(best[query][0], places), np.append(best[query][1], found)
            kept = np.lexsort((positions, -scores))[:depth]
            best[query] = positions[kept], scores[kept]
        return [positions.tolist() for positions, _ in best], _mean_size(corpus)

    def _scores(self, corpus: Corpus) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """A query, some of its positions, and their scores. Each document is loaded once."""
        texts, queries = self.task.documents, corpus.queries(self.task.queries)
        users: dict[int, list[tuple[int, int]]] = {}
        for query, own in enumerate(self.task.candidates or ()):
            for position, number in enumerate(own):
                users.setdefault(number, []).append((query, position))
        numbers = tqdm(range(len(texts)), unit="document", disable=not self.store.progress)
        for part in in_batches(
            numbers, _DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE, lambda n: len(texts[n])
        ):
            documents = corpus.load(part)
            for start in () if users else range(0, len(queries), _QUERIES_AT_ONCE):
                rows = corpus.scores(queries[start : start + _QUERIES_AT_ONCE], documents)
                positions = np.array(part)
                yield from ((query, positions, row) for query, row in enumerate(rows, start))
            wanted: dict[int, dict[int, object]] = {}
            for number, document in zip(part, documents, strict=True):
                for query, position in users.get(number, ()):
                    wanted.setdefault(query, {})[position] = document
            for query, held in wanted.items():
                (row,) = corpus.scores([queries[query]], list(held.values()))
                yield query, np.array(list(held)), row

    def _reordered(self, method: str, earlier: Orders) -> tuple[Orders, float]:
        """What the method does not choose follows in its `earlier` order."""
        task, chosen = self.task, []
        heads = [order[: None if task.candidates else self.shortlist] for order in earlier]
        lists = [task.numbers(query, head) for query, head in enumerate(heads)]
        if name := cross_encoder_of(method):
            rows = tqdm(task.queries, unit="query", disable=not self.store.progress)
            for text, own in zip(rows, lists, strict=True):
                texts = [task.documents[n] for n in own]
                chosen.append(_best_first(self._reader(name).scores([text] * len(own), texts)))
            size = text_bytes(task.documents)
        else:
            corpus = self._corpus("cosine" if method == "mmr" else method)
            ranker, limits = self.store.ranker(), Limits(task.top_k)
            for query, own in zip(corpus.queries(task.queries), lists, strict=True):
                documents = corpus.load(own)
                if method == "mmr":
                    (scores,) = corpus.scores([query], documents)
                    chosen.append(_mmr(scores, documents, query, task.top_k))
                else:
                    hits = select(ranker, query, Spans(documents), Spans(), limits)
                    chosen.append(np.array([hit["corpus_id"] for hit in hits], np.int64))
            size = _mean_size(corpus)
        pairs = zip(chosen, earlier, strict=True)
        return [
            list(dict.fromkeys([*(order[n] for n in own), *order])) for own, order in pairs
        ], size


def _best_first(scores: np.ndarray, depth: int | None = None) -> np.ndarray:
    places = np.arange(len(scores))
    if depth and depth < len(scores):
        places = places[scores >= np.partition(scores, -depth)[-depth]]
    return places[np.argsort(-scores[places], kind="stable")][:depth]


def _mmr(
    scores: np.ndarray, documents: list[np.ndarray], query: np.ndarray, count: int
) -> np.ndarray:
    """Maximal marginal relevance (Carbonell and Goldstein 1998), on the best passages."""
    vectors = np.stack([own[(own @ query).argmax()] for own in documents])
    chosen = [int(scores.argmax())]
    while len(chosen) < min(count, len(scores)):
        alike = (vectors @ vectors[chosen].T).max(1)
        worth = MMR_RELEVANCE * scores - (1 - MMR_RELEVANCE) * alike
        worth[chosen] = -np.inf
        chosen.append(int(worth.argmax()))
    return np.array(chosen)


def _mean_size(corpus: Corpus) -> float:
    return sum(corpus.sizes.values()) / len(corpus.sizes)
