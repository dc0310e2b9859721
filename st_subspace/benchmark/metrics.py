"""Metrics for scores and rankings, and paired bootstraps of the gain over a baseline."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import average_precision_score, precision_recall_curve

from st_subspace.benchmark.data.search import Search
from st_subspace.benchmark.report import Figures

_RESAMPLES = 1000
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))  # nDCG's weights for ranks 1 to 10


def correlations(gold: ArrayLike, scores: ArrayLike) -> dict[str, float | None]:
    """Return Pearson's and Spearman's correlations, which are None if either side is constant."""
    expected, predicted = np.asarray(gold, dtype=float), np.asarray(scores, dtype=float)
    if (
        len(expected) < 2
        or np.ptp(expected) == 0
        or np.ptp(predicted) <= 1e-6 * np.abs(predicted).max()
    ):
        return {"pearson": None, "spearman": None}
    return {
        "pearson": float(pearsonr(expected, predicted).statistic),
        "spearman": float(spearmanr(expected, predicted).statistic),
    }


def of_pairs(gold: np.ndarray, scores: np.ndarray, *, labelled: bool) -> Figures:
    """Return the metrics of predicted pair scores against the gold ones.

    The main score is Spearman's correlation. If the pairs are `labelled` 0 or 1, it is average
    precision, and the threshold with the best F1 is added.
    """
    correlation = correlations(gold, scores)
    figures: Figures = {
        "main_score": None if labelled else correlation["spearman"],
        "pearson": correlation["pearson"],
        "spearman": correlation["spearman"],
        "pairs": len(gold),
    }
    if labelled and np.ptp(gold):
        precision, recall, thresholds = precision_recall_curve(gold, scores)
        f1 = (2 * precision * recall / (precision + recall).clip(1e-30))[:-1]
        figures["average_precision"] = float(average_precision_score(gold, scores))
        figures["main_score"] = figures["average_precision"]
        figures["threshold"], figures["f1"] = float(thresholds[f1.argmax()]), float(f1.max())
    return figures


def of_orders(task: Search, orders: Sequence[list[int]]) -> list[float]:
    """Return the task's metric for each query, given its documents' positions, best first."""
    if task.metric == "complete":
        complete = []
        for order, needed_sets in zip(orders, task.needed, strict=True):
            chosen = set(order[: task.top_k])
            complete.append(float(any(chosen.issuperset(needed) for needed in needed_sets)))
        return complete
    metric = _ndcg if task.metric == "ndcg_at_10" else _ranking_precision
    return [metric(order, grades) for order, grades in zip(orders, task.grades, strict=True)]


def _ndcg(order: list[int], grades: dict[int, int]) -> float:
    """Return nDCG@10 as trec_eval defines it, where a document's gain is its grade."""
    gains = [grades.get(position, 0) for position in order[:10]]
    ideal_gains = sorted(grades.values(), reverse=True)[:10]
    ideal = float(_DISCOUNTS[: len(ideal_gains)] @ ideal_gains)
    return float(_DISCOUNTS[: len(gains)] @ gains) / ideal if ideal else 0.0


def _ranking_precision(order: list[int], grades: dict[int, int]) -> float:
    """Return a ranking's average precision. With a single relevant document, that is 1 / rank."""
    ranks = [rank for rank, position in enumerate(order, 1) if position in grades]
    return sum(count / rank for count, rank in enumerate(ranks, 1)) / (len(grades) or 1)


def spearman_gains(
    gold: ArrayLike, scores: ArrayLike, baseline: ArrayLike, seed: int = 0
) -> np.ndarray:
    """Return the Spearman correlation of `scores` minus `baseline`'s, on 1,000 resamples."""
    columns = [np.unique(column, return_inverse=True)[1] for column in (gold, scores, baseline)]
    gains = []
    for drawn in islice(_resamples(len(columns[0]), seed), _RESAMPLES):
        truth, ours, theirs = (_unit_ranks(column[drawn]) for column in columns)
        gains.append(truth @ (ours - theirs))
    return np.array(gains)


def precision_gains(
    labels: ArrayLike, scores: ArrayLike, baseline: ArrayLike, seed: int = 0
) -> np.ndarray:
    """Return the average precision of `scores` minus `baseline`'s, on 1,000 resamples.

    `labels` are 0 or 1. Resamples without a positive pair are skipped.
    """
    columns = [
        np.unique(np.negative(column), return_inverse=True)[1] for column in (scores, baseline)
    ]
    truth, gains = np.asarray(labels), []
    with_a_match = (drawn for drawn in _resamples(len(truth), seed) if truth[drawn].any())
    for drawn in islice(with_a_match, _RESAMPLES):
        ours, theirs = (_average_precision(truth[drawn], column[drawn]) for column in columns)
        gains.append(ours - theirs)
    return np.array(gains)


def mean_gains(values: ArrayLike, baseline: ArrayLike, seed: int = 0) -> np.ndarray:
    """Return the mean of `values` minus that of `baseline`, on 1,000 resamples of the queries."""
    differences = np.subtract(values, baseline)
    resamples = islice(_resamples(len(differences), seed), _RESAMPLES)
    return np.array([differences[drawn].mean() for drawn in resamples])


def interval(gains: Sequence[float] | np.ndarray) -> list[float]:
    """Return the lower and upper bounds of the middle 95% of resampled gains."""
    return np.quantile(gains, [0.025, 0.975]).tolist()


def _resamples(size: int, seed: int) -> Iterator[np.ndarray]:
    """Yield bootstrap samples without end, each of `size` indices drawn with replacement."""
    generator = np.random.default_rng(seed)
    while True:
        yield generator.integers(size, size=size)


def _average_precision(labels: np.ndarray, ranks: np.ndarray) -> float:
    """Return average precision from 0/1 labels and integer ranks, which may tie. 0 is best."""
    positives, seen = np.bincount(ranks, labels), np.bincount(ranks).cumsum()
    return float(positives @ (positives.cumsum() / seen.clip(1)) / positives.sum())


def _unit_ranks(levels: np.ndarray) -> np.ndarray:
    """Return the centred, unit-length ranks of small integers, with ties averaged.

    The dot product of two such vectors is Spearman's correlation. Counting is faster than sorting.
    """
    counts = np.bincount(levels)
    ranks = (counts.cumsum() - counts / 2 - len(levels) / 2)[levels]
    return ranks / (np.linalg.norm(ranks) or 1)
