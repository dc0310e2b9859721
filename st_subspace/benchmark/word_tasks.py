"""The word-level tasks, by themselves and as tasks for `mteb.evaluate`."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from st_subspace.benchmark.data.downloads import HOST
from st_subspace.benchmark.data.words import (
    ATTRIBUTES,
    AttributeData,
    ConceptSets,
    attribute_data,
    concept_sets,
)
from st_subspace.benchmark.methods import concepts, transfer
from st_subspace.reflection.networks import Training
from st_subspace.saving.cache import digest
from st_subspace.words.vectors import WordVectors

_SETS = {"ConceptSets": "", "ConceptSetsUnion": "union", "ConceptSetsIntersection": "intersection"}
_ATTRIBUTES = {name.title().replace("-", ""): name for name in ATTRIBUTES}
WORD_TASKS = (*_ATTRIBUTES, *_SETS)


@dataclass(frozen=True)
class WordTask:
    """A word-level benchmark: attribute transfer such as "MaleFemale", or concept-set expansion.

    `name` is in `WORD_TASKS`. The data is read from `folder`, or else downloaded from its authors
    at `host`. `training` sets up the methods that are trained.
    """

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
        """Load the task's concept sets, or its attribute's word pairs."""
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
        """Return a hash of the task's settings and data, for caching its results."""
        return digest([self.name, self.split, repr(self.training), self.data])

    def evaluate(self, vectors: WordVectors, method: str) -> dict[str, float]:
        """Run the method on these word vectors, fitting it if needed, and return its metrics."""
        if method not in self.methods:
            raise ValueError(f"{self.name} has no method {method!r}. Choose from {self.methods}.")
        if isinstance(self.data, ConceptSets):
            return concepts.evaluate(vectors, self.data, _SETS[self.name], method)
        fitted = transfer.fit(vectors, self.data, method, self.split, self.training)
        return transfer.evaluate(vectors, self.data, fitted, self.split)

    def for_mteb(self, method: str | None = None) -> Any:
        """Return a task for `mteb.evaluate` that runs `method`, or else the default method.

        Evaluate it on `MtebModel(vectors)`. Its name has the method and a hash of the data.
        """
        from st_subspace.benchmark.mteb_words import MtebWordTask

        method = method or self.default_methods[0]
        revision = self.key()
        name = f"{self.name}-{method}-{revision[:8]}"
        evaluate = partial(self.evaluate, method=method)
        return MtebWordTask(name, revision, self.split, self.main_score, evaluate)
