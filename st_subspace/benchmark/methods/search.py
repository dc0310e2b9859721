"""Order each query's documents by a method. An order is a list of positions, the best first."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from st_subspace.benchmark.data.search import Search
from st_subspace.benchmark.methods.corpus import Corpus, PooledCorpus, SpanCorpus, TokenCorpus
from st_subspace.benchmark.methods.peers import Bm25, PairReader, text_bytes, z_scores
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.names import cross_encoder_of
from st_subspace.benchmark.report import Cost

Orders = list[list[int]]
# A method of the caller's own: for each query, a score for each of its positions.
Plugin = Callable[["Searcher"], Iterable[np.ndarray]]
_FIRST_STAGES = {"mmr": "cosine", "select": "rank"}


@dataclass
class Searcher:
    """Methods share their work on one task, and each one's time includes all that it needs."""

    store: TokenStore
    task: Search
    baseline: str = "cosine"
    shortlist: int = 100
    reader: Callable[[str], PairReader] = PairReader
    plugins: Mapping[str, Plugin] = field(default_factory=dict)
    corpora: dict[str, Corpus[Any, Any]] = field(default_factory=dict)  # by method
    _done: dict[str, tuple[Orders, Cost]] = field(default_factory=dict, init=False)

    @cached_property
    def key(self) -> str:
        return self.task.key()

    def search(self, method: str) -> tuple[Orders, Cost]:
        if method not in self._done:
            earlier, seconds = self._earlier(method)
            start = perf_counter()
            orders, cost = self._reordered(method, earlier) if earlier else self._scanned(method)
            cost["seconds"] = seconds + perf_counter() - start
            self._done[method] = orders, cost
        return self._done[method]

    def shortlisted(self, method: str) -> tuple[str, int] | None:
        """If the method sees only a part of the corpus: who chose that part, and its size."""
        first, task = self._first_stage(method), self.task
        is_cut = not task.candidates and len(task.documents) > self.shortlist
        return (first, self.shortlist) if first and is_cut else None

    def corpus(self, method: str) -> Corpus[Any, Any]:
        if method not in self.corpora:
            if method == "rank":
                self.corpora[method] = SpanCorpus(self.store, self.task.documents)
            elif method == "cosine":
                self.corpora[method] = PooledCorpus(self.store, self.task.documents)
            else:
                self.corpora[method] = TokenCorpus(self.store, self.task.documents, method)
        return self.corpora[method]

    def _first_stage(self, method: str) -> str | None:
        """The method whose best documents this one reorders, if it does not search itself."""
        if not cross_encoder_of(method):
            return _FIRST_STAGES.get(method)
        if cross_encoder_of(self.baseline):
            return "cosine"
        return _FIRST_STAGES.get(self.baseline, self.baseline)

    def _earlier(self, method: str) -> tuple[Orders, float]:
        """The orders that the method starts from, if any, and the seconds that they took."""
        task = self.task
        if cross_encoder_of(method) and not self.shortlisted(method):
            lists = task.candidates or [list(range(len(task.documents)))] * len(task.queries)
            everything = (list(range(len(own))) for own in lists)
            return [task.without_itself(n, order) for n, order in enumerate(everything)], 0.0
        if first := self._first_stage(method):
            orders, cost = self.search(first)
            return orders, cost["seconds"]
        return [], 0.0

    def _scanned(self, method: str) -> tuple[Orders, Cost]:
        task, cost = self.task, Cost()
        depth = None if task.candidates else max(self.shortlist, task.top_k)
        reach = depth and depth + bool(task.itself)
        if method in self.plugins:
            orders = [_best_first(row, reach) for row in self.plugins[method](self)]
        elif method == "bm25":
            index = Bm25(task.documents)
            rows = task.of_candidates(map(index.scores, task.queries))
            orders = [_best_first(row, reach) for row in rows]
            cost["bytes_per_document"] = index.bytes
        elif method == "blend":
            index, corpus = Bm25(task.documents), self.corpus("cosine")
            words = task.of_candidates(map(index.scores, task.queries))
            pairs = zip(words, corpus.rankings(task.queries, task.candidates, None), strict=True)
            rows = (z_scores(own) + z_scores(by[at.argsort()]) for own, (at, by) in pairs)
            orders = [_best_first(row, reach) for row in rows]
            cost["bytes_per_document"] = index.bytes + corpus.bytes_per_document()
        else:
            corpus = self.corpus(method)
            rankings = corpus.rankings(task.queries, task.candidates, reach)
            orders = [ranking.positions.tolist() for ranking in rankings]
            cost["bytes_per_document"] = corpus.bytes_per_document()
        return [task.without_itself(n, order)[:depth] for n, order in enumerate(orders)], cost

    def _reordered(self, method: str, earlier: Orders) -> tuple[Orders, Cost]:
        """What the method does not choose follows in its `earlier` order."""
        task, chosen = self.task, []
        if name := cross_encoder_of(method):
            for query, numbers in self._shortlists(earlier):
                texts = [task.documents[number] for number in numbers]
                chosen.append(_best_first(self.reader(name).scores([query] * len(texts), texts)))
            size = text_bytes(task.documents)
        else:
            corpus = self.corpus(_FIRST_STAGES[method])
            assert isinstance(corpus, SpanCorpus | PooledCorpus)
            for query, numbers in self._shortlists(earlier):
                if isinstance(corpus, SpanCorpus):
                    texts = [task.documents[number] for number in numbers]
                    chosen.append(corpus.choose(query, numbers, texts, task.top_k))
                else:
                    chosen.append(corpus.choose(query, numbers, task.top_k))
            size = corpus.bytes_per_document()
        orders = [
            list(dict.fromkeys([order[place] for place in places] + order))
            for places, order in zip(chosen, earlier, strict=True)
        ]
        return orders, {"bytes_per_document": size}

    def _shortlists(self, orders: Orders) -> Iterator[tuple[str, list[int]]]:
        """Each query, with the numbers of its best documents."""
        depth = None if self.task.candidates else self.shortlist
        for n, query in enumerate(self.store.with_progress(self.task.queries, "query")):
            yield query, self.task.numbers(n, orders[n][:depth])


def _best_first(scores: np.ndarray, depth: int | None = None) -> list[int]:
    places = np.arange(len(scores))
    if depth and depth < len(scores):
        places = places[scores >= np.partition(scores, -depth)[-depth]]
    return places[np.argsort(-scores[places], kind="stable")][:depth].tolist()
