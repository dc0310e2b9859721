"""How good scores and orders are, and how sure a difference between two methods is."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import average_precision_score, precision_recall_curve

from st_subspace.benchmark.data.search import Search
from st_subspace.benchmark.report import Figures

_DRAWS = 1000
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def correlations(gold: ArrayLike, scores: ArrayLike) -> dict[str, float | None]:
    """None where a side is constant, which has no correlation."""
    a, b = np.asarray(gold, dtype=float), np.asarray(scores, dtype=float)
    if len(a) < 2 or np.ptp(a) == 0 or np.ptp(b) <= 1e-6 * np.abs(b).max():
        return {"pearson": None, "spearman": None}
    return {
        "pearson": float(pearsonr(a, b).statistic),
        "spearman": float(spearmanr(a, b).statistic),
    }


def of_pairs(gold: np.ndarray, scores: np.ndarray, *, labelled: bool) -> Figures:
    """Pairs that are `labelled` 0 or 1 also get the threshold that gives the best F1."""
    found = correlations(gold, scores)
    figures: Figures = {
        "main_score": None if labelled else found["spearman"],
        "pearson": found["pearson"],
        "spearman": found["spearman"],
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
    """The task's metric for each query."""
    if task.metric == "complete":
        pairs = zip(orders, task.needed, strict=True)
        return [float(any(map(set(o[: task.top_k]).issuperset, sets))) for o, sets in pairs]
    metric = _ndcg if task.metric == "ndcg_at_10" else _ranking_precision
    return [metric(*pair) for pair in zip(orders, task.grades, strict=True)]


def _ndcg(order: list[int], grades: dict[int, int]) -> float:
    """As trec_eval has it: a document's gain is its grade."""
    gains = [grades.get(n, 0) for n in order[:10]], sorted(grades.values(), reverse=True)[:10]
    found, best = (float(_DISCOUNTS[: len(own)] @ own) for own in gains)
    return found / best if best else 0.0


def _ranking_precision(order: list[int], grades: dict[int, int]) -> float:
    ranks = [rank for rank, n in enumerate(order, 1) if n in grades]
    return sum(count / rank for count, rank in enumerate(ranks, 1)) / (len(grades) or 1)


def spearman_gains(
    gold: ArrayLike, scores: ArrayLike, baseline: ArrayLike, seed: int = 0
) -> np.ndarray:
    """The Spearman of `scores` less that of `baseline`, on the same resampled pairs."""
    columns = [np.unique(column, return_inverse=True)[1] for column in (gold, scores, baseline)]
    gains = []
    for drawn in islice(_resamples(len(columns[0]), seed), _DRAWS):
        truth, ours, theirs = (_unit_ranks(column[drawn]) for column in columns)
        gains.append(truth @ (ours - theirs))
    return np.array(gains)


def precision_gains(
    labels: ArrayLike, scores: ArrayLike, baseline: ArrayLike, seed: int = 0
) -> np.ndarray:
    """The same for the average precision of pairs that are labelled 0 or 1."""
    columns = [np.unique(np.negative(own), return_inverse=True)[1] for own in (scores, baseline)]
    truth, gains = np.asarray(labels), []
    with_a_match = (drawn for drawn in _resamples(len(truth), seed) if truth[drawn].any())
    for drawn in islice(with_a_match, _DRAWS):
        ours, theirs = (_average_precision(truth[drawn], own[drawn]) for own in columns)
        gains.append(ours - theirs)
    return np.array(gains)


def mean_gains(values: ArrayLike, baseline: ArrayLike, seed: int = 0) -> np.ndarray:
    """The same for a mean over queries."""
    differences = np.subtract(values, baseline)
    resamples = islice(_resamples(len(differences), seed), _DRAWS)
    return np.array([differences[drawn].mean() for drawn in resamples])


def interval(gains: Sequence[float] | np.ndarray) -> list[float]:
    """The middle 95%."""
    return np.quantile(gains, [0.025, 0.975]).tolist()


def _resamples(size: int, seed: int) -> Iterator[np.ndarray]:
    generator = np.random.default_rng(seed)
    while True:
        yield generator.integers(size, size=size)


def _average_precision(labels: np.ndarray, order: np.ndarray) -> float:
    found, seen = np.bincount(order, labels), np.bincount(order).cumsum()
    return float(found @ (found.cumsum() / seen.clip(1)) / found.sum())


def _unit_ranks(order: np.ndarray) -> np.ndarray:
    """Centred ranks of small whole numbers, with ties averaged. Counting spares a sort."""
    counts = np.bincount(order)
    ranks = (counts.cumsum() - counts / 2 - len(order) / 2)[order]
    return ranks / (np.linalg.norm(ranks) or 1)
