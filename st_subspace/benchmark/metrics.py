"""How good an order of documents is, and how good the scores of pairs are."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve

from st_subspace.benchmark import statistics
from st_subspace.benchmark.records import Figures
from st_subspace.benchmark.search_data import Search

_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def of_orders(task: Search, orders: Sequence[list[int]]) -> list[float]:
    """The task's metric for each query."""
    if task.metric == "complete":
        pairs = zip(orders, task.needed, strict=True)
        return [float(any(map(set(o[: task.top_k]).issuperset, sets))) for o, sets in pairs]
    metric = _ndcg if task.metric == "ndcg_at_10" else _average_precision
    return [metric(*pair) for pair in zip(orders, task.grades, strict=True)]


def _ndcg(order: list[int], grades: dict[int, int]) -> float:
    """As trec_eval has it: a document's gain is its grade."""
    gains = [grades.get(n, 0) for n in order[:10]], sorted(grades.values(), reverse=True)[:10]
    found, best = (float(_DISCOUNTS[: len(own)] @ own) for own in gains)
    return found / best if best else 0.0


def _average_precision(order: list[int], grades: dict[int, int]) -> float:
    ranks = [rank for rank, n in enumerate(order, 1) if n in grades]
    return sum(count / rank for count, rank in enumerate(ranks, 1)) / (len(grades) or 1)


def of_pairs(gold: np.ndarray, scores: np.ndarray, *, labelled: bool) -> Figures:
    """Pairs that are `labelled` 0 or 1 also get the threshold that gives the best F1."""
    found = statistics.correlations(gold, scores)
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
