"""Run tasks and methods, and keep each result so that an interrupted run goes on."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, TypeAlias, TypeVar, cast

import numpy as np
from sklearn.metrics import average_precision_score

from st_subspace import __version__
from st_subspace.benchmark import metrics
from st_subspace.benchmark.data.search import Search, search_of
from st_subspace.benchmark.data.sentences import Rankings, ScoredPairs
from st_subspace.benchmark.methods.peers import Bm25, PairReader, text_bytes
from st_subspace.benchmark.methods.search import Searcher
from st_subspace.benchmark.methods.sentences import METHODS, SYMBOLIC, score_matrix, stored_bytes
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.names import ENCODER_METHODS, cross_encoder_of
from st_subspace.benchmark.report import Cost, Figures, Record
from st_subspace.benchmark.word_tasks import WordTask
from st_subspace.encoding.encoded import Encoded
from st_subspace.files.cache import cached, digest
from st_subspace.words.vectors import WordVectors

if TYPE_CHECKING:
    from mteb import AbsTask

Task: TypeAlias = "ScoredPairs | Rankings | Search | WordTask | AbsTask"
Result = TypeVar("Result")
Measured = tuple[list[float], Cost]  # a value for each pair or query


@dataclass
class Runner:
    """Each method of a sentence task is compared with the `baseline` method."""

    store: TokenStore
    cache: Path | None = None
    baseline: str = "cosine"
    shortlist: int = 100  # how many documents of a corpus a reranker sees
    _readers: dict[str, PairReader] = field(default_factory=dict, repr=False)

    @cached_property
    def _identity(self) -> dict[str, str]:
        return self.store.identity()

    def calibrated(self, task: Task) -> "Runner":
        """A runner whose model is calibrated on the task's texts."""
        model = self.store.model
        if isinstance(model, WordVectors) or not isinstance(task, ScoredPairs | Rankings | Search):
            raise ValueError("Calibration is for an encoder, on STS tasks and local data.")
        if isinstance(task, ScoredPairs):
            texts = task.first + task.second
        elif isinstance(task, Search):
            texts = task.queries + task.documents
        else:
            texts = task.queries + [text for row in task.candidates for text in row]
        return replace(self, store=self.store.calibrated(texts))

    def reader(self, name: str) -> PairReader:
        """The cross-encoder of that name, which is loaded once."""
        if name not in self._readers:
            device = getattr(self.store.model, "device", None)
            self._readers[name] = PairReader(name, device and str(device), self.store.batch_size)
        return self._readers[name]

    def _remembered(
        self, task: str, method: str, compute: Callable[[], tuple[Result, Cost]]
    ) -> tuple[Result, Cost]:
        def build(folder: Path) -> None:
            for file, content in zip(("result.json", "cost.json"), compute(), strict=True):
                (folder / file).write_text(json.dumps(content))

        def read(folder: Path) -> tuple[Result, Cost]:
            result, cost = json.loads((folder / "result.json").read_text()), folder / "cost.json"
            return result, json.loads(cost.read_text()) if cost.exists() else {}  # an older result

        if name := cross_encoder_of(method):
            method = self.reader(name).identity
        return cached(self.cache, [__version__, self._identity, task, method], build, read)

    def _cost(self, method: str, start: float, documents: Sequence[Encoded]) -> Cost:
        """Methods share the encoding, and each one that needs it is charged its time."""
        seconds = perf_counter() - start + self.store.seconds * (method not in SYMBOLIC)
        size = stored_bytes(method, self.store, documents) / len(documents)
        return {"seconds": seconds, "bytes_per_document": size}

    def pair_scores(self, data: ScoredPairs, method: str) -> np.ndarray:
        return np.array(self._measure_pairs(data, method)[0])

    def _measure_pairs(self, data: ScoredPairs, method: str) -> Measured:
        key, count = digest(data[:2]), len(data.first)

        def encoded() -> Measured:
            self.store.enter(key)
            texts = self.store[self.store.add(data.first + data.second)]
            start = perf_counter()
            scores = METHODS[method](self.store, texts[:count], texts[count:]).tolist()
            return scores, self._cost(method, start, texts[count:])

        def read() -> Measured:
            start = perf_counter()
            if name := cross_encoder_of(method):
                scores = self.reader(name).scores(data.first, data.second).tolist()
                size = text_bytes(data.second)
            else:
                index = Bm25(data.second)
                scores = [float(index.scores(text)[n]) for n, text in enumerate(data.first)]
                size = index.bytes
            return scores, {"seconds": perf_counter() - start, "bytes_per_document": size}

        return self._remembered(key, method, encoded if method in ENCODER_METHODS else read)

    def query_scores(self, data: Rankings, method: str) -> np.ndarray:
        """Each query's average precision, which is its reciprocal rank if one text is relevant."""
        return np.array(self._measure_rankings(data, method)[0])

    def _measure_rankings(self, data: Rankings, method: str) -> Measured:
        if method not in ENCODER_METHODS:
            with closing(self._searcher(search_of(data))) as searcher:
                return self._measure_search(searcher, method)
        key, store = digest(data), self.store

        def compute() -> Measured:
            store.enter(key)
            numbers = store.add([text for texts in data.candidates for text in texts], "document")
            queries = store[store.add(data.queries, "query")]
            start = perf_counter()
            if data.candidates.count(data.candidates[0]) == len(queries):
                jobs = [(queries, data.candidates[0])]
            else:
                jobs = [
                    ([query], texts) for query, texts in zip(queries, data.candidates, strict=True)
                ]
            rows = (
                r
                for q, t in jobs
                for r in score_matrix(method, store, q, store[store.add(t, "document")])
            )
            pairs = zip(data.relevant, rows, strict=True)
            values = [float(average_precision_score(*pair)) for pair in pairs]
            return values, self._cost(method, start, store[list(set(numbers))])

        return self._remembered(key, method, compute)

    def _searcher(self, task: Search) -> Searcher:
        return Searcher(self.store, task, self.baseline, self.shortlist, self.reader)

    def _measure_search(self, searcher: Searcher, method: str) -> Measured:
        def compute() -> Measured:
            orders, cost = searcher.search(method)
            return metrics.of_orders(searcher.task, orders), cost

        return self._remembered(
            digest([searcher.key, searcher.shortlisted(method)]), method, compute
        )

    def run(self, name: str, task: Task, methods: Sequence[str]) -> Iterator[Record]:
        for model in filter(None, map(cross_encoder_of, [*methods, self.baseline])):
            self.reader(model)  # a wrong name fails before the long work
        for method, figures in zip(methods, self._each(task, methods), strict=True):
            yield {"task": name, "method": method, "main_score": None, "subsets": {}, **figures}

    def _each(self, task: Task, methods: Sequence[str]) -> Iterator[Figures]:
        if isinstance(task, Search):
            with closing(self._searcher(task)) as searcher:
                yield from (self._search(searcher, method) for method in methods)
        else:
            yield from (self._figures(task, method) for method in methods)

    def _figures(self, task: Task, method: str) -> Figures:
        if isinstance(task, ScoredPairs):
            return self._pairs(task, method)
        if isinstance(task, Rankings):
            return self._queries(partial(self._measure_rankings, task), task.metric, method)
        if isinstance(task, WordTask):
            return self._words(task, method)
        return self._mteb(task, method)

    def _pairs(self, data: ScoredPairs, method: str) -> Figures:
        values, cost = self._measure_pairs(data, method)
        scores, gold, subsets = np.array(values), np.array(data.gold), np.array(data.subsets)
        labelled = set(data.gold) == {0, 1}
        figures = partial(metrics.of_pairs, labelled=labelled)
        record = cast(Figures, {**figures(gold, scores), **cost})
        record["subsets"] = {
            name or "default": figures(gold[subsets == name], scores[subsets == name])
            for name in dict.fromkeys(data.subsets)
        }
        if record["main_score"] is None:
            constant = "gold" if np.ptp(gold) == 0 else "predicted"
            record["note"] = (
                f"All {len(gold)} {constant} scores are the same, so there is no correlation."
            )
        elif method != self.baseline:
            baseline = self.pair_scores(data, self.baseline)
            if (theirs := figures(gold, baseline)["main_score"]) is not None:
                gains = metrics.precision_gains if labelled else metrics.spearman_gains
                gain = record["main_score"] - theirs
                record |= self._comparison(gain, gains(gold, scores, baseline))
        return record

    def _search(self, searcher: Searcher, method: str) -> Figures:
        task = searcher.task
        record = self._queries(partial(self._measure_search, searcher), task.metric, method)
        if task.metric == "complete":
            record["top_k"] = task.top_k
        if shortlisted := searcher.shortlisted(method):
            first, record["shortlist"] = shortlisted
            record["note"] = f"It reorders the {record['shortlist']} best documents of {first}."
        return record

    def _queries(self, measure: Callable[[str], Measured], metric: str, method: str) -> Figures:
        values, cost = measure(method)
        mean = float(np.mean(values))
        record = cast(Figures, {"main_score": mean, metric: mean, "queries": len(values), **cost})
        if method == self.baseline:
            return record
        baseline = measure(self.baseline)[0]
        gain = float(np.subtract(values, baseline).mean())
        return record | self._comparison(gain, metrics.mean_gains(values, baseline))

    def _comparison(self, gain: float, gains: np.ndarray) -> Figures:
        return {"baseline": self.baseline, "gain": gain, "interval": metrics.interval(gains)}

    def _words(self, task: WordTask, method: str) -> Figures:
        vectors: WordVectors = self.store.model
        figures, _ = self._remembered(
            task.key(), method, lambda: (task.evaluate(vectors, method), Cost())
        )
        return cast(Figures, {"main_score": figures[task.main_score], **figures})

    def _mteb(self, task: "AbsTask", method: str) -> Figures:
        from st_subspace.benchmark.wrapper import MtebModel, mteb, with_main_score

        def compute() -> tuple[Figures, Cost]:
            start = perf_counter()
            model = MtebModel(self.store, method)
            result = mteb.evaluate(
                model, with_main_score(task), cache=None, show_progress_bar=False, co2_tracker=False
            )[0]
            subsets: dict[str, Figures] = {
                row["hf_subset"]: {"main_score": row["main_score"]}
                for rows in result.scores.values()
                for row in rows
            }
            figures: Figures = {"main_score": float(result.get_score()), "subsets": subsets}
            return figures, {"seconds": perf_counter() - start}

        key = [task.metadata.name, task.metadata.revision, task.eval_splits, task.hf_subsets]
        figures, cost = self._remembered(digest(key), method, compute)
        return cast(Figures, {**figures, **cost})
