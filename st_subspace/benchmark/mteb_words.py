"""A word task in the form that `mteb.evaluate` runs."""

from collections.abc import Callable
from typing import NoReturn

from st_subspace.extras import require
from st_subspace.words.vectors import WordVectors

mteb = require("mteb", "eval")


class MtebWordTask(mteb.AbsTask):  # type: ignore[name-defined]
    """An mteb task that calls `evaluate` on the word vectors of an `MtebModel`."""

    def __init__(
        self,
        name: str,
        revision: str,
        split: str,
        main_score: str,
        evaluate: Callable[[WordVectors], dict[str, float]],
    ) -> None:
        self._evaluate_vectors = evaluate
        self.metadata = mteb.TaskMetadata(
            name=name,
            description="A word-level task of Ishibashi (2023).",
            dataset={"path": "st-subspace", "revision": revision},
            type="Retrieval",
            eval_splits=[split],
            eval_langs=["eng-Latn"],
            main_score=main_score,
        )
        super().__init__()

    def load_data(self, **_: object) -> None:
        """Mark the data as loaded for mteb, with a placeholder for each split."""
        # `evaluate` has the data, so its hash stands in for the rows.
        self.dataset = dict.fromkeys(self.metadata.eval_splits, self.metadata.revision)
        self.data_loaded = True

    def unload_data(self) -> None:
        """Keep the task as it is. mteb's version would delete this instance's `metadata`."""

    def _evaluate_subset(self, model: object, *_: object, **__: object) -> dict[str, float]:
        """Return the task's metrics for the `WordVectors` that the model wraps."""
        vectors = getattr(getattr(model, "store", None), "model", None)
        if not isinstance(vectors, WordVectors):
            raise TypeError("A word task needs MtebModel(vectors), with WordVectors.")
        figures = self._evaluate_vectors(vectors)
        return {name: float(value) for name, value in figures.items()}

    def _calculate_descriptive_statistics_from_split(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError("mteb's statistics describe sentences, not word lists.")
