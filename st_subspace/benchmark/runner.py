"""Run tasks and methods, and keep each result so that an interrupted run goes on."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, TypeAlias, TypeVar, cast

import numpy as np

from st_subspace import __version__
from st_subspace.benchmark import metrics
from st_subspace.benchmark.data.examples import Examples
from st_subspace.benchmark.data.excerpts import Excerpts
from st_subspace.benchmark.data.rewrites import Rewrites
from st_subspace.benchmark.data.search import Search
from st_subspace.benchmark.data.sentences import ScoredPairs
from st_subspace.benchmark.methods.examples import measure
from st_subspace.benchmark.methods.excerpts import kept_shares
from st_subspace.benchmark.methods.peers import Bm25, PairReader, text_bytes
from st_subspace.benchmark.methods.search import Plugin, Searcher
from st_subspace.benchmark.methods.sentences import METHODS, SYMBOLIC, stored_bytes
from st_subspace.benchmark.methods.shift import shifts
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.names import ENCODER_METHODS, cross_encoder_of
from st_subspace.benchmark.report import Cost, Figures, Result
from st_subspace.benchmark.word_tasks import WordTask
from st_subspace.encoding.encoded import Encoded
from st_subspace.saving.cache import cached, digest
from st_subspace.words.vectors import WordVectors

if TYPE_CHECKING:
    from mteb import AbsTask

Task: TypeAlias = "ScoredPairs | Search | Excerpts | Rewrites | Examples | WordTask | AbsTask"
Value = TypeVar("Value")
Measured = tuple[list[float], Cost]  # a value for each pair or query


@dataclass
class Runner:
    """Each method of a sentence task is compared with the `baseline` method."""

    store: TokenStore
    cache: Path | None = None
    baseline: str = "cosine"
    shortlist: int = 100  # how many documents of a corpus a reranker sees
    plugins: Mapping[str, Plugin] = field(default_factory=dict)  # cached by their names
    _readers: dict[str, PairReader] = field(default_factory=dict, repr=False)

    @cached_property
    def _identity(self) -> dict[str, str]:
        return self.store.identity()

    def run(self, name: str, task: Task, methods: Sequence[str]) -> Iterator[Result]:
        for model in filter(None, map(cross_encoder_of, [*methods, self.baseline])):
            self.reader(model)  # a wrong name fails before the long work
        for method, figures in zip(methods, self._each(task, methods), strict=True):
            yield {"task": name, "method": method, "main_score": None, "subsets": {}, **figures}

    def _each(self, task: Task, methods: Sequence[str]) -> Iterator[Figures]:
        if isinstance(task, Search):
            searcher = self._searcher(task)
            return (self._search(searcher, method) for method in methods)
        if isinstance(task, Excerpts | Rewrites):
            return (self._averaged(task, method) for method in methods)
        if isinstance(task, ScoredPairs):
            return (self._pairs(task, method) for method in methods)
        if isinstance(task, Examples):
            return (self._rewritten(task, method) for method in methods)
        if isinstance(task, WordTask):
            return (self._words(task, method) for method in methods)
        return (self._mteb(task, method) for method in methods)

    def values(self, task: Task, method: str) -> list[float] | None:
        """For each pair or query, if the task has such."""
        if isinstance(task, Search):
            return self._measure_search(self._searcher(task), method)[0]
        if isinstance(task, Excerpts | Rewrites):
            return self._measure_rows(task, method)[0]
        return self._measure_pairs(task, method)[0] if isinstance(task, ScoredPairs) else None

    def _searcher(self, task: Search) -> Searcher:
        return Searcher(self.store, task, self.baseline, self.shortlist, self.reader, self.plugins)

    def calibrated(self, task: Task) -> "Runner":
        """A runner whose model is calibrated on the task's texts."""
        model = self.store.model
        if isinstance(model, WordVectors) or not isinstance(task, ScoredPairs | Search):
            raise ValueError("Calibration is for an encoder, on STS tasks and local data.")
        if isinstance(task, ScoredPairs):
            texts = task.first + task.second
        else:
            texts = task.queries + task.documents
        return replace(self, store=self.store.calibrated(texts))

    def reader(self, name: str) -> PairReader:
        """The cross-encoder of that name, which is loaded once."""
        if name not in self._readers:
            device = getattr(self.store.model, "device", None)
            self._readers[name] = PairReader(name, device and str(device), self.store.batch_size)
        return self._readers[name]

    def _remembered(
        self, task: str, method: str, compute: Callable[[], tuple[Value, Cost]]
    ) -> tuple[Value, Cost]:
        def build(folder: Path) -> None:
            (folder / "result.json").write_text(json.dumps(compute()))

        def read(folder: Path) -> tuple[Value, Cost]:
            value, cost = json.loads((folder / "result.json").read_text())
            return value, cost

        if name := cross_encoder_of(method):
            method = self.reader(name).identity
        return cached(self.cache, [__version__, self._identity, task, method], build, read)

    def _cost(self, method: str, start: float, documents: Sequence[Encoded]) -> Cost:
        """Methods share the encoding, and each one that needs it is charged its time."""
        shared = 0.0 if method in (*SYMBOLIC, "rank") else self.store.seconds
        seconds = perf_counter() - start + shared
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

    def _measure_search(self, searcher: Searcher, method: str) -> Measured:
        def compute() -> Measured:
            orders, cost = searcher.search(method)
            return metrics.of_orders(searcher.task, orders), cost

        return self._remembered(
            digest([searcher.key, searcher.shortlisted(method)]), method, compute
        )

    def _measure_rows(self, task: Excerpts | Rewrites, method: str) -> Measured:
        def compute() -> Measured:
            start = perf_counter()
            if isinstance(task, Excerpts):
                values = kept_shares(self.store, task, method, self.reader)
            else:
                values = shifts(self.store, task, method)
            return values, {"seconds": perf_counter() - start}

        return self._remembered(task.key(), method, compute)

    def _averaged(self, task: Excerpts | Rewrites, method: str) -> Figures:
        values, cost = self._measure_rows(task, method)
        mean, baseline = float(np.mean(values)), self._measure_rows(task, self.baseline)[0]
        result = cast(Figures, {"main_score": mean, **cost})
        if isinstance(task, Excerpts):
            result |= {"kept": mean, "queries": len(values), "max_tokens": task.max_tokens}
        else:
            result |= {"shift": mean, "documents": len(values)}
            result["left"] = sum(values) / sum(baseline) if any(baseline) else None
        if method != self.baseline:
            result |= self._comparison(task, values, baseline)
        return result

    def _pairs(self, data: ScoredPairs, method: str) -> Figures:
        values, cost = self._measure_pairs(data, method)
        scores, gold, subsets = np.array(values), np.array(data.gold), np.array(data.subsets)
        labelled = set(data.gold) == {0, 1}
        figures = partial(metrics.of_pairs, labelled=labelled)
        result = cast(Figures, {**figures(gold, scores), **cost})
        result["subsets"] = {
            name or "default": figures(gold[subsets == name], scores[subsets == name])
            for name in dict.fromkeys(data.subsets)
        }
        if result["main_score"] is None:
            constant = "gold" if np.ptp(gold) == 0 else "predicted"
            result["note"] = (
                f"All {len(gold)} {constant} scores are the same, so there is no correlation."
            )
        elif method != self.baseline:
            baseline, _ = self._measure_pairs(data, self.baseline)
            if figures(gold, np.array(baseline))["main_score"] is not None:
                result |= self._comparison(data, values, baseline)
        return result

    def _search(self, searcher: Searcher, method: str) -> Figures:
        task = searcher.task
        values, cost = self._measure_search(searcher, method)
        mean = float(np.mean(values))
        result = cast(Figures, {"main_score": mean, task.metric: mean, "queries": len(values)})
        result |= cast(Figures, cost)
        if method != self.baseline:
            baseline, _ = self._measure_search(searcher, self.baseline)
            result |= self._comparison(task, values, baseline)
        if task.metric == "complete":
            result["top_k"] = task.top_k
        if shortlisted := searcher.shortlisted(method):
            first, result["shortlist"] = shortlisted
            result["note"] = f"It reorders the {result['shortlist']} best documents of {first}."
        return result

    def _comparison(self, task: Task, values: list[float], baseline: list[float]) -> Figures:
        gain, gains = gains_of(task, values, baseline)
        return {"baseline": self.baseline, "gain": gain, "interval": metrics.interval(gains)}

    def _rewritten(self, task: Examples, method: str) -> Figures:
        return self._remembered(task.key(), method, lambda: (measure(task, method), Cost()))[0]

    def _words(self, task: WordTask, method: str) -> Figures:
        vectors: WordVectors = self.store.model
        figures, _ = self._remembered(
            task.key(), method, lambda: (task.evaluate(vectors, method), Cost())
        )
        return cast(Figures, {"main_score": figures[task.main_score], **figures})

    def _mteb(self, task: "AbsTask", method: str) -> Figures:
        from st_subspace.benchmark.wrapper import MtebModel, mteb, with_main_score

        (task,) = with_main_score(task)  # its name now tells local rows apart, for the cache's key

        def compute() -> tuple[Figures, Cost]:
            start = perf_counter()
            model = MtebModel(self.store, method)
            result = mteb.evaluate(
                model, task, cache=None, show_progress_bar=False, co2_tracker=False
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


def gains_of(
    task: Task, values: list[float], others: list[float], seed: int = 0
) -> tuple[float, np.ndarray]:
    """The main score of `values` less that of `others`, as it is and on resampled rows."""
    if not isinstance(task, ScoredPairs):
        return float(np.subtract(values, others).mean()), metrics.mean_gains(values, others, seed)
    gold, labelled = np.array(task.gold), set(task.gold) == {0, 1}
    ours, theirs = (
        metrics.of_pairs(gold, np.array(own), labelled=labelled)["main_score"] or 0
        for own in (values, others)
    )
    resampled = metrics.precision_gains if labelled else metrics.spearman_gains
    return ours - theirs, resampled(gold, values, others, seed)
