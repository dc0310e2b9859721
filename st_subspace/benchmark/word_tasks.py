"""The word-level tasks, by themselves and as tasks for `mteb.evaluate`."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from st_subspace.benchmark.data.downloads import HOST
from st_subspace.benchmark.data.words import (
    ATTRIBUTES,
    AttributeData,
    ConceptSets,
    attribute_data,
    concept_sets,
)
from st_subspace.benchmark.methods import concepts, transfer
from st_subspace.extras import require
from st_subspace.reflection.networks import Training
from st_subspace.saving.cache import digest
from st_subspace.words.vectors import WordVectors

_SETS = {"ConceptSets": "", "ConceptSetsUnion": "union", "ConceptSetsIntersection": "intersection"}
_ATTRIBUTES = {name.title().replace("-", ""): name for name in ATTRIBUTES}
WORD_TASKS = (*_ATTRIBUTES, *_SETS)


@dataclass(frozen=True)
class WordTask:
    """`name` is one of WORD_TASKS. Without a `folder`, the data is downloaded from its authors."""

    name: str
    folder: Path | None = None
    split: str = "test"
    training: Training = field(default_factory=Training)
    host: str = HOST

    def __post_init__(self) -> None:
        if self.name not in WORD_TASKS:
            raise ValueError(f"There is no word task {self.name!r}. Choose from {WORD_TASKS}.")

    @cached_property
    def data(self) -> AttributeData | ConceptSets:
        folder = Path(self.folder) if self.folder else None
        if self.name in _SETS:
            return concept_sets(self.split, folder, self.host)
        return attribute_data(_ATTRIBUTES[self.name], folder, self.host)

    @property
    def methods(self) -> tuple[str, ...]:
        return concepts.METHODS if self.name in _SETS else transfer.METHODS

    @property
    def default_methods(self) -> tuple[str, ...]:
        return concepts.METHODS if self.name in _SETS else ("gated", "mean-diff")

    @property
    def main_score(self) -> str:
        return "recall_at_100" if self.name in _SETS else "accuracy"

    def key(self) -> str:
        return digest([self.name, self.split, repr(self.training), self.data])

    def evaluate(self, vectors: WordVectors, method: str) -> dict[str, float]:
        if method not in self.methods:
            raise ValueError(f"{self.name} has no method {method!r}. Choose from {self.methods}.")
        if isinstance(self.data, ConceptSets):
            return concepts.evaluate(vectors, self.data, _SETS[self.name], method)
        fitted = transfer.fit(vectors, self.data, method, self.split, self.training)
        return transfer.evaluate(vectors, self.data, fitted, self.split)

    def for_mteb(self, method: str | None = None) -> Any:
        """Evaluate it on `MtebModel(vectors)`. Its name holds the method and the data's digest."""
        mteb, task, method = require("mteb", "eval"), self, method or self.default_methods[0]

        class Task(mteb.AbsTask):  # type: ignore[name-defined]
            metadata = mteb.TaskMetadata(
                name=f"{task.name}-{method}-{task.key()[:8]}",
                description="A word-level task of Ishibashi (2023).",
                dataset={"path": "st-subspace", "revision": task.key()},
                type="Retrieval",
                eval_splits=[task.split],
                eval_langs=["eng-Latn"],
                main_score=task.main_score,
            )

            def load_data(self, **_: object) -> None:
                self.dataset, self.data_loaded = {task.split: task.data}, True

            def _evaluate_subset(self, model: object, *_: object, **__: object) -> dict[str, float]:
                vectors = getattr(getattr(model, "store", None), "model", None)
                if not isinstance(vectors, WordVectors):
                    raise TypeError("A word task needs MtebModel(vectors), with WordVectors.")
                return {k: float(v) for k, v in task.evaluate(vectors, str(method)).items()}

            def _calculate_descriptive_statistics_from_split(
                self, *_: object, **__: object
            ) -> NoReturn:
                raise NotImplementedError("mteb's statistics describe sentences, not word lists.")

        return Task()
