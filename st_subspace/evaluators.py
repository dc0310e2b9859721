"""STS, triplet and binary evaluators that use the model's own similarity.

The stock ones only know cosine, dot product and distances. These take the same data, report the
same metrics, and also work with a plain SentenceTransformer, for comparison.
"""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.stats import pearsonr, spearmanr
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.evaluation import BaseEvaluator
from sentence_transformers.sentence_transformer import evaluation as stock
from sklearn.metrics import average_precision_score, matthews_corrcoef

from st_subspace.notices import warn_once
from st_subspace.texts import as_texts

__all__ = ["BinaryClassificationEvaluator", "EmbeddingSimilarityEvaluator", "TripletEvaluator"]

_PAIRS_AT_ONCE = 4096  # bounds the memory that token vectors take


class _Evaluator(BaseEvaluator):
    _file_name: str
    _primary: str  # with {} for the similarity's name

    def __init__(
        self, name: str, batch_size: int, show_progress_bar: bool, write_csv: bool, *columns: list
    ) -> None:
        super().__init__()
        lengths = [len(column) for column in columns]
        if len(set(lengths)) > 1 or not lengths[0]:
            raise ValueError(f"The lists must have one length, above 0, but have {lengths}.")
        self.name = name
        self.batch_size = batch_size
        self.show_progress_bar = show_progress_bar
        self.write_csv = write_csv

    def __call__(
        self,
        model: SentenceTransformer,
        output_path: str | None = None,
        epoch: int = -1,
        steps: int = -1,
    ) -> dict[str, float]:
        """Evaluate the model, and return each metric by its name."""
        with warn_once():
            measured = self._measure(model)
        metrics = {key.format(model.similarity_fn_name): float(v) for key, v in measured.items()}
        if output_path is not None and self.write_csv:
            self._append_row(Path(output_path), {"epoch": epoch, "steps": steps, **metrics})
        self.primary_metric = self._primary.format(model.similarity_fn_name)
        metrics = self.prefix_name_to_metrics(metrics, self.name)
        self.store_metrics_in_model_card_data(model, metrics, epoch, steps)
        return metrics

    def _measure(self, model: SentenceTransformer) -> dict[str, float]:
        raise NotImplementedError

    def _scores(
        self, model: SentenceTransformer, first: list[str], *others: list[str], search: bool = False
    ) -> np.ndarray:
        """(len(others), n) scores of `first` against each of the other columns."""
        encode_first = model.encode_query if search else model.encode
        encode_other = model.encode_document if search else model.encode
        options = {"batch_size": self.batch_size, "show_progress_bar": self.show_progress_bar}
        scores = np.empty((len(others), len(first)))
        for start in range(0, len(first), _PAIRS_AT_ONCE):
            rows = slice(start, start + _PAIRS_AT_ONCE)
            left = encode_first(first[rows], convert_to_numpy=False, **options)
            for number, texts in enumerate(others):
                right = encode_other(texts[rows], convert_to_numpy=False, **options)
                scores[number, rows] = model.similarity_pairwise(left, right).float().cpu().numpy()
        return scores

    def _append_row(self, folder: Path, row: dict[str, float]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / "_".join(filter(None, [self._file_name, self.name, "results.csv"]))
        with path.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([row.values()] if file.tell() else [row, row.values()])


class EmbeddingSimilarityEvaluator(_Evaluator):
    """Pearson and Spearman correlation between the model's scores and the given ones."""

    _file_name = "similarity_evaluation"
    _primary = "spearman_{}"

    def __init__(
        self,
        sentences1: Iterable[str],
        sentences2: Iterable[str],
        scores: Iterable[float],
        batch_size: int = 32,
        *,
        name: str = "",
        show_progress_bar: bool = False,
        write_csv: bool = True,
    ) -> None:
        self.sentences1 = as_texts(sentences1, "sentences1")
        self.sentences2 = as_texts(sentences2, "sentences2")
        self.scores = list(scores)
        columns = self.sentences1, self.sentences2, self.scores
        super().__init__(name, batch_size, show_progress_bar, write_csv, *columns)

    def _measure(self, model: SentenceTransformer) -> dict[str, float]:
        (predicted,) = self._scores(model, self.sentences1, self.sentences2)
        return {
            "pearson_{}": pearsonr(self.scores, predicted).statistic,
            "spearman_{}": spearmanr(self.scores, predicted).statistic,
        }


class TripletEvaluator(_Evaluator):
    """How often an anchor scores more than `margin` higher with its positive than its negative."""

    _file_name = "triplet_evaluation"
    _primary = "{}_accuracy"

    def __init__(
        self,
        anchors: Iterable[str],
        positives: Iterable[str],
        negatives: Iterable[str],
        *,
        margin: float = 0.0,
        name: str = "",
        batch_size: int = 32,
        show_progress_bar: bool = False,
        write_csv: bool = True,
    ) -> None:
        self.anchors = as_texts(anchors, "anchors")
        self.positives = as_texts(positives, "positives")
        self.negatives = as_texts(negatives, "negatives")
        self.margin = margin
        columns = self.anchors, self.positives, self.negatives
        super().__init__(name, batch_size, show_progress_bar, write_csv, *columns)

    def _measure(self, model: SentenceTransformer) -> dict[str, float]:
        near, far = self._scores(model, self.anchors, self.positives, self.negatives, search=True)
        return {"{}_accuracy": np.mean(near > far + self.margin)}


class BinaryClassificationEvaluator(_Evaluator):
    """Average precision, and accuracy and F1 at their best thresholds, for labels of 0 and 1."""

    _file_name = "binary_classification_evaluation"
    _primary = "{}_ap"

    def __init__(
        self,
        sentences1: Iterable[str],
        sentences2: Iterable[str],
        labels: Iterable[int],
        name: str = "",
        batch_size: int = 32,
        show_progress_bar: bool = False,
        write_csv: bool = True,
    ) -> None:
        self.sentences1 = as_texts(sentences1, "sentences1")
        self.sentences2 = as_texts(sentences2, "sentences2")
        self.labels = list(labels)
        if others := set(self.labels) - {0, 1}:
            raise ValueError(f"Labels must be 0 or 1, but one is {others.pop()!r}.")
        columns = self.sentences1, self.sentences2, self.labels
        super().__init__(name, batch_size, show_progress_bar, write_csv, *columns)

    def _measure(self, model: SentenceTransformer) -> dict[str, float]:
        (scores,) = self._scores(model, self.sentences1, self.sentences2)
        labels, search = np.asarray(self.labels), stock.BinaryClassificationEvaluator
        accuracy, accuracy_threshold = search.find_best_acc_and_threshold(scores, labels, True)
        f1, precision, recall, threshold = search.find_best_f1_and_threshold(scores, labels, True)
        return {
            "{}_accuracy": accuracy,
            "{}_accuracy_threshold": accuracy_threshold,
            "{}_f1": f1,
            "{}_f1_threshold": threshold,
            "{}_precision": precision,
            "{}_recall": recall,
            "{}_ap": average_precision_score(labels, scores),
            "{}_mcc": matthews_corrcoef(labels, scores >= threshold),
        }
