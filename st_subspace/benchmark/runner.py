"""Run methods on tasks, and cache each result so that an interrupted run can resume."""

import json
from collections.abc import Callable, Iterator, Sequence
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
from st_subspace.benchmark.methods.search import Searcher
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
    """Measures methods on tasks with the `store`'s encoder, and compares them with `baseline`.

    Results are kept in the `cache` folder, or else in the package's default cache.
    """

    store: TokenStore
    cache: Path | None = None
    baseline: str = "cosine"
    shortlist: int = 100  # how many documents of a corpus a reranker sees
    _readers: dict[str, PairReader] = field(default_factory=dict, repr=False)

    @cached_property
    def _identity(self) -> dict[str, str]:
        return self.store.identity()

    def run(self, name: str, task: Task, methods: Sequence[str]) -> Iterator[Result]:
        """Yield each method's result on the task, which is called `name` in the results."""
        for model in filter(None, map(cross_encoder_of, [*methods, self.baseline])):
            self.reader(model)  # loaded now, so that a wrong name fails before the long work
        evaluate = self._evaluator(task)
        for method in methods:
            figures = evaluate(method)
            yield {"task": name, "method": method, "main_score": None, "subsets": {}, **figures}

    def _evaluator(self, task: Task) -> Callable[[str], Figures]:
        """Return the function that takes a method's name and computes its metrics on the task."""
        if isinstance(task, Search):
            return partial(self._evaluate_search, self._searcher(task))
        if isinstance(task, Excerpts | Rewrites):
            return partial(self._evaluate_rows, task)
        if isinstance(task, ScoredPairs):
            return partial(self._evaluate_pairs, task)
        if isinstance(task, Examples):
            return partial(self._evaluate_rewriting, task)
        if isinstance(task, WordTask):
            return partial(self._evaluate_words, task)
        return partial(self._evaluate_with_mteb, task)

    def values(self, task: Task, method: str) -> list[float] | None:
        """Return the method's value for each pair or query, or None if the task has only totals."""
        if isinstance(task, Search):
            return self._measure_search(self._searcher(task), method)[0]
        if isinstance(task, Excerpts | Rewrites):
            return self._measure_rows(task, method)[0]
        return self._measure_pairs(task, method)[0] if isinstance(task, ScoredPairs) else None

    def _searcher(self, task: Search) -> Searcher:
        return Searcher(self.store, task, self.baseline, self.shortlist, self.reader)

    def calibrated(self, task: Task) -> "Runner":
        """Return a copy of this runner whose model is calibrated on the task's texts."""
        model = self.store.model
        if isinstance(model, WordVectors) or not isinstance(task, ScoredPairs | Search):
            raise ValueError("Calibration is for an encoder, on STS tasks and local data.")
        if isinstance(task, ScoredPairs):
            texts = task.first + task.second
        else:
            texts = task.queries + task.documents
        return replace(self, store=self.store.calibrated(texts))

    def reader(self, name: str) -> PairReader:
        """Return the cross-encoder of that name, loading it on first use."""
        if name not in self._readers:
            device = getattr(self.store.model, "device", None)
            self._readers[name] = PairReader(name, device and str(device), self.store.batch_size)
        return self._readers[name]

    def _cached(
        self, task_key: str, method: str, compute: Callable[[], tuple[Value, Cost]]
    ) -> tuple[Value, Cost]:
        """Return the cached result of this encoder, task and method, computing it if needed."""

        def build(folder: Path) -> None:
            (folder / "result.json").write_text(json.dumps(compute()))

        def read(folder: Path) -> tuple[Value, Cost]:
            value, cost = json.loads((folder / "result.json").read_text())
            return value, cost

        if name := cross_encoder_of(method):
            method = self.reader(name).identity
        return cached(self.cache, [__version__, self._identity, task_key, method], build, read)

    def _cost(self, method: str, start: float, documents: Sequence[Encoded]) -> Cost:
        """Return a pair method's time since `start`, and the bytes that it stores for a document.

        Methods share the encoded texts, so the encoding time is added for each that uses them.
        """
        encoding_seconds = 0.0 if method in (*SYMBOLIC, "rank") else self.store.seconds
        seconds = perf_counter() - start + encoding_seconds
        size = stored_bytes(method, self.store, documents) / len(documents)
        return {"seconds": seconds, "bytes_per_document": size}

    def _measure_pairs(self, data: ScoredPairs, method: str) -> Measured:
        """Return the method's score for each pair, and its cost."""
        key, count = digest(data[:2]), len(data.first)

        def score_encoded() -> Measured:
            self.store.enter(key)
            texts = self.store[self.store.add(data.first + data.second)]
            start = perf_counter()
            scores = METHODS[method](self.store, texts[:count], texts[count:]).tolist()
            return scores, self._cost(method, start, texts[count:])

        def score_texts() -> Measured:
            start = perf_counter()
            if name := cross_encoder_of(method):
                scores = self.reader(name).scores(data.first, data.second).tolist()
                size = text_bytes(data.second)
            else:
                index = Bm25(data.second)
                scores = [float(index.scores(text)[row]) for row, text in enumerate(data.first)]
                size = index.bytes
            return scores, {"seconds": perf_counter() - start, "bytes_per_document": size}

        return self._cached(
            key, method, score_encoded if method in ENCODER_METHODS else score_texts
        )

    def _measure_search(self, searcher: Searcher, method: str) -> Measured:
        """Return the method's metric for each query, and its cost."""

        def compute() -> Measured:
            orders, cost = searcher.search(method)
            return metrics.of_orders(searcher.task, orders), cost

        return self._cached(digest([searcher.key, searcher.shortlisted(method)]), method, compute)

    def _measure_rows(self, task: Excerpts | Rewrites, method: str) -> Measured:
        """Return each query's kept share of the answer, or each text's shift, and the cost."""

        def compute() -> Measured:
            start = perf_counter()
            if isinstance(task, Excerpts):
                values = kept_shares(self.store, task, method, self.reader)
            else:
                values = shifts(self.store, task, method)
            return values, {"seconds": perf_counter() - start}

        return self._cached(task.key(), method, compute)

    def _evaluate_rows(self, task: Excerpts | Rewrites, method: str) -> Figures:
        """Return the mean kept share of excerpts, or the mean shift of rewrites, with its gain."""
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

    def _evaluate_pairs(self, data: ScoredPairs, method: str) -> Figures:
        """Return the metrics for all pairs and for each subset, with the gain over the baseline."""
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

    def _evaluate_search(self, searcher: Searcher, method: str) -> Figures:
        """Return the search task's mean metric, with the gain over the baseline."""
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
            first_stage, result["shortlist"] = shortlisted
            result["note"] = (
                f"It reorders the {result['shortlist']} best documents of {first_stage}."
            )
        return result

    def _comparison(self, task: Task, values: list[float], baseline: list[float]) -> Figures:
        """Return the gain of `values` over the baseline method's, with its 95% interval."""
        gain, resampled = gains_of(task, values, baseline)
        return {"baseline": self.baseline, "gain": gain, "interval": metrics.interval(resampled)}

    def _evaluate_rewriting(self, task: Examples, method: str) -> Figures:
        """Return how well the method rewrites test sentences after learning from examples."""
        return self._cached(task.key(), method, lambda: (measure(task, method), Cost()))[0]

    def _evaluate_words(self, task: WordTask, method: str) -> Figures:
        """Return the metrics of a word task. The store must hold word vectors."""
        vectors: WordVectors = self.store.model
        figures, _ = self._cached(
            task.key(), method, lambda: (task.evaluate(vectors, method), Cost())
        )
        return cast(Figures, {"main_score": figures[task.main_score], **figures})

    def _evaluate_with_mteb(self, task: "AbsTask", method: str) -> Figures:
        """Run the task through `mteb.evaluate`, and return its main scores and time."""
        from st_subspace.benchmark.wrapper import MtebModel, mteb, with_main_score

        # This adds a hash of any local rows to the task's name, which is in the cache key below.
        (task,) = with_main_score(task)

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
        figures, cost = self._cached(digest(key), method, compute)
        return cast(Figures, {**figures, **cost})


def gains_of(
    task: Task, values: list[float], baseline: list[float], seed: int = 0
) -> tuple[float, np.ndarray]:
    """Return the main score of `values` minus `baseline`'s, and that gain on each resample."""
    if not isinstance(task, ScoredPairs):
        return float(np.subtract(values, baseline).mean()), metrics.mean_gains(
            values, baseline, seed
        )
    gold, labelled = np.array(task.gold), set(task.gold) == {0, 1}
    ours, theirs = (
        metrics.of_pairs(gold, np.array(scores), labelled=labelled)["main_score"] or 0
        for scores in (values, baseline)
    )
    resampled = metrics.precision_gains if labelled else metrics.spearman_gains
    return ours - theirs, resampled(gold, values, baseline, seed)
