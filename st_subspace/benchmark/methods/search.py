"""Order each query's documents by a method. An order is a list of positions, the best first."""

from collections.abc import Callable, Iterator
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
# These methods choose from the best documents of another method.
_FIRST_STAGES = {"mmr": "cosine", "select": "rank"}


@dataclass
class Searcher:
    """Runs methods on a search task, reusing encoded corpora and first-stage rankings."""

    store: TokenStore
    task: Search
    baseline: str = "cosine"
    shortlist: int = 100
    reader: Callable[[str], PairReader] = PairReader
    corpora: dict[str, Corpus[Any, Any]] = field(default_factory=dict)  # by method
    _done: dict[str, tuple[Orders, Cost]] = field(default_factory=dict, init=False)

    @cached_property
    def key(self) -> str:
        return self.task.key()

    def search(self, method: str) -> tuple[Orders, Cost]:
        """Return each query's order by the method, and the cost including any first stage."""
        if method not in self._done:
            earlier, seconds = self._earlier(method)
            start = perf_counter()
            orders, cost = self._reordered(method, earlier) if earlier else self._scanned(method)
            cost["seconds"] = seconds + perf_counter() - start
            self._done[method] = orders, cost
        return self._done[method]

    def shortlisted(self, method: str) -> tuple[str, int] | None:
        """Return the first-stage method and its shortlist's size, or None if nothing is cut off."""
        first, task = self._first_stage(method), self.task
        is_cut = not task.candidates and len(task.documents) > self.shortlist
        return (first, self.shortlist) if first and is_cut else None

    def corpus(self, method: str) -> Corpus[Any, Any]:
        """Return the documents in the form that the method scores, building that on first use."""
        if method not in self.corpora:
            if method == "rank":
                self.corpora[method] = SpanCorpus(self.store, self.task.documents)
            elif method == "cosine":
                self.corpora[method] = PooledCorpus(self.store, self.task.documents)
            else:
                self.corpora[method] = TokenCorpus(self.store, self.task.documents, method)
        return self.corpora[method]

    def _first_stage(self, method: str) -> str | None:
        """Return the method whose best documents this method reorders, or None if it scans all."""
        if not cross_encoder_of(method):
            return _FIRST_STAGES.get(method)
        if cross_encoder_of(self.baseline):
            return "cosine"
        return _FIRST_STAGES.get(self.baseline, self.baseline)

    def _earlier(self, method: str) -> tuple[Orders, float]:
        """Return the orders that a reranker starts from and their seconds, or else ([], 0)."""
        task = self.task
        if cross_encoder_of(method) and not self.shortlisted(method):
            lists = task.candidates or [list(range(len(task.documents)))] * len(task.queries)
            everything = (list(range(len(candidates))) for candidates in lists)
            return [
                task.without_itself(query, order) for query, order in enumerate(everything)
            ], 0.0
        if first := self._first_stage(method):
            orders, cost = self.search(first)
            return orders, cost["seconds"]
        return [], 0.0

    def _scanned(self, method: str) -> tuple[Orders, Cost]:
        """Score all documents or candidates by the method, and return the orders and the cost."""
        task = self.task
        depth = None if task.candidates else max(self.shortlist, task.top_k)
        # Fetch an extra document if a query may retrieve itself, since that hit is dropped.
        reach = depth + 1 if depth and task.itself else depth
        if method == "bm25":
            index = Bm25(task.documents)
            rows = task.of_candidates(map(index.scores, task.queries))
            orders = [_best_first(row, reach) for row in rows]
            size = index.bytes
        elif method == "blend":
            index, corpus = Bm25(task.documents), self.corpus("cosine")
            rows = task.of_candidates(map(index.scores, task.queries))
            rankings = corpus.rankings(task.queries, task.candidates, None)
            orders = []
            for bm25_scores, ranking in zip(rows, rankings, strict=True):
                cosines = ranking.scores[ranking.positions.argsort()]
                orders.append(_best_first(z_scores(bm25_scores) + z_scores(cosines), reach))
            size = index.bytes + corpus.bytes_per_document()
        else:
            corpus = self.corpus(method)
            rankings = corpus.rankings(task.queries, task.candidates, reach)
            orders = [ranking.positions.tolist() for ranking in rankings]
            size = corpus.bytes_per_document()
        orders = [task.without_itself(query, order)[:depth] for query, order in enumerate(orders)]
        return orders, {"bytes_per_document": size}

    def _reordered(self, method: str, earlier: Orders) -> tuple[Orders, Cost]:
        """Put the method's choices from each `earlier` order first, and the rest after them."""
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
            list(dict.fromkeys([order[rank] for rank in ranks] + order))
            for ranks, order in zip(chosen, earlier, strict=True)
        ]
        return orders, {"bytes_per_document": size}

    def _shortlists(self, orders: Orders) -> Iterator[tuple[str, list[int]]]:
        """Yield each query's text with the document indices of its shortlist."""
        depth = None if self.task.candidates else self.shortlist
        for index, query in enumerate(self.store.with_progress(self.task.queries, "query")):
            yield query, self.task.numbers(index, orders[index][:depth])


def _best_first(scores: np.ndarray, depth: int | None = None) -> list[int]:
    """Return the positions of the `depth` highest scores, best first. The earlier wins a tie."""
    positions = np.arange(len(scores))
    if depth and depth < len(scores):
        positions = positions[scores >= np.partition(scores, -depth)[-depth]]
    return positions[np.argsort(-scores[positions], kind="stable")][:depth].tolist()
