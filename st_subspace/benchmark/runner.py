"""Run tasks and methods, and keep each result so that an interrupted run goes on."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar, cast

import numpy as np
from sklearn.metrics import average_precision_score

from st_subspace import __version__
from st_subspace.benchmark import statistics
from st_subspace.benchmark.encoded import TokenStore
from st_subspace.benchmark.records import Figures, Record
from st_subspace.benchmark.sentence_data import Rankings, ScoredPairs
from st_subspace.benchmark.sentence_methods import METHODS, score_matrix
from st_subspace.benchmark.word_tasks import WordTask
from st_subspace.files.cache import cached
from st_subspace.files.digests import digest
from st_subspace.words.vectors import WordVectors

if TYPE_CHECKING:
    from mteb import AbsTask

Task: TypeAlias = "ScoredPairs | Rankings | WordTask | AbsTask"
Result = TypeVar("Result")


@dataclass
class Runner:
    """Each method of a sentence task is compared with the `baseline` method."""

    store: TokenStore
    cache: Path | None = None
    baseline: str = "cosine"

    @cached_property
    def _identity(self) -> dict[str, str]:
        return self.store.identity()

    def calibrated(self, task: Task) -> "Runner":
        """A runner whose model is calibrated on the task's texts."""
        model = self.store.model
        if isinstance(model, WordVectors) or not isinstance(task, ScoredPairs | Rankings):
            raise ValueError("Calibration is for an encoder, on STS tasks and local rankings.")
        if isinstance(task, ScoredPairs):
            texts = task.first + task.second
        else:
            texts = task.queries + [text for row in task.candidates for text in row]
        return replace(self, store=self.store.calibrated(texts))

    def _remembered(self, task: str, method: str, compute: Callable[[], Result]) -> Result:
        return cached(
            self.cache,
            [__version__, self._identity, task, method],
            lambda folder: (folder / "result.json").write_text(json.dumps(compute())),
            lambda folder: json.loads((folder / "result.json").read_text()),
        )

    def pair_scores(self, data: ScoredPairs, method: str) -> np.ndarray:
        key = digest(data[:2])

        def compute() -> list[float]:
            self.store.enter(key)
            texts = self.store[self.store.add(data.first + data.second)]
            count = len(data.first)
            return METHODS[method](self.store, texts[:count], texts[count:]).tolist()

        return np.array(self._remembered(key, method, compute))

    def query_scores(self, data: Rankings, method: str) -> np.ndarray:
        """Each query's average precision, which is its reciprocal rank if one text is relevant."""
        key, store = digest(data), self.store

        def compute() -> list[float]:
            store.enter(key)
            store.add([text for texts in data.candidates for text in texts], "document")
            queries = store[store.add(data.queries, "query")]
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
            return [
                float(average_precision_score(*pair))
                for pair in zip(data.relevant, rows, strict=True)
            ]

        return np.array(self._remembered(key, method, compute))

    def run(self, name: str, task: Task, methods: Sequence[str]) -> Iterator[Record]:
        for method in methods:
            figures = self._figures(task, method)
            yield {"task": name, "method": method, "main_score": None, "subsets": {}, **figures}

    def _figures(self, task: Task, method: str) -> Figures:
        if isinstance(task, ScoredPairs):
            return self._pairs(task, method)
        if isinstance(task, Rankings):
            return self._rankings(task, method)
        if isinstance(task, WordTask):
            return self._words(task, method)
        return self._mteb(task, method)

    def _pairs(self, data: ScoredPairs, method: str) -> Figures:
        scores, gold, subsets = (
            self.pair_scores(data, method),
            np.array(data.gold),
            np.array(data.subsets),
        )

        def figures(rows: np.ndarray) -> Figures:
            found = statistics.correlations(gold[rows], scores[rows])
            return {
                "main_score": found["spearman"],
                "pearson": found["pearson"],
                "spearman": found["spearman"],
                "pairs": int(rows.sum()),
            }

        record = figures(np.ones(len(gold), dtype=bool))
        record["subsets"] = {
            name or "default": figures(subsets == name) for name in dict.fromkeys(data.subsets)
        }
        if record["spearman"] is None:
            constant = "gold" if np.ptp(gold) == 0 else "predicted"
            record["note"] = (
                f"All {len(gold)} {constant} scores are the same, so there is no correlation."
            )
        elif method != self.baseline:
            baseline = self.pair_scores(data, self.baseline)
            if (theirs := statistics.correlations(gold, baseline)["spearman"]) is not None:
                gains = statistics.spearman_gains(gold, scores, baseline)
                record |= self._comparison(record["spearman"] - theirs, gains)
        return record

    def _rankings(self, data: Rankings, method: str) -> Figures:
        values = self.query_scores(data, method)
        mean = float(values.mean())
        record: Figures = {"main_score": mean}
        record[data.metric] = mean
        record["queries"] = len(values)
        if method == self.baseline:
            return record
        baseline = self.query_scores(data, self.baseline)
        return record | self._comparison(
            float(np.mean(values - baseline)), statistics.mean_gains(values, baseline)
        )

    def _comparison(self, gain: float, gains: np.ndarray) -> Figures:
        return {"baseline": self.baseline, "gain": gain, "interval": statistics.interval(gains)}

    def _words(self, task: WordTask, method: str) -> Figures:
        vectors: WordVectors = self.store.model
        figures = self._remembered(task.key(), method, partial(task.evaluate, vectors, method))
        return cast(Figures, {"main_score": figures[task.main_score], **figures})

    def _mteb(self, task: "AbsTask", method: str) -> Figures:
        from st_subspace.benchmark.wrapper import MtebModel, mteb, with_main_score

        def compute() -> Figures:
            model = MtebModel(self.store, method)
            result = mteb.evaluate(
                model, with_main_score(task), cache=None, show_progress_bar=False, co2_tracker=False
            )[0]
            subsets: dict[str, Figures] = {
                row["hf_subset"]: {"main_score": row["main_score"]}
                for rows in result.scores.values()
                for row in rows
            }
            return {"main_score": float(result.get_score()), "subsets": subsets}

        key = [task.metadata.name, task.metadata.revision, task.eval_splits, task.hf_subsets]
        return self._remembered(digest(key), method, compute)
