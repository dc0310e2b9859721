"""Correlations, and how sure a difference between two methods is."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

_DRAWS = 1000


def correlations(gold: ArrayLike, scores: ArrayLike) -> dict[str, float | None]:
    """None where a side is constant, which has no correlation."""
    a, b = np.asarray(gold, dtype=float), np.asarray(scores, dtype=float)
    if len(a) < 2 or np.ptp(a) == 0 or np.ptp(b) <= 1e-6 * np.abs(b).max():
        return {"pearson": None, "spearman": None}
    pairs = {"pearson": (a, b), "spearman": (rankdata(a), rankdata(b))}
    return {name: float(np.corrcoef(*pair)[0, 1]) for name, pair in pairs.items()}


def spearman_gains(
    gold: ArrayLike, scores: ArrayLike, baseline: ArrayLike, seed: int = 0
) -> np.ndarray:
    """The Spearman of `scores` less that of `baseline`, on the same resampled pairs."""
    columns = [np.unique(column, return_inverse=True)[1] for column in (gold, scores, baseline)]
    generator, size = np.random.default_rng(seed), len(columns[0])
    gains = []
    for _ in range(_DRAWS):
        drawn = generator.integers(size, size=size)
        truth, ours, theirs = (_unit_ranks(column[drawn]) for column in columns)
        gains.append(truth @ (ours - theirs))
    return np.array(gains)


def precision_gains(
    labels: ArrayLike, scores: ArrayLike, baseline: ArrayLike, seed: int = 0
) -> np.ndarray:
    """The same for the average precision of pairs that are labelled 0 or 1."""
    columns = [np.unique(np.negative(own), return_inverse=True)[1] for own in (scores, baseline)]
    truth, generator = np.asarray(labels), np.random.default_rng(seed)
    gains: list[float] = []
    while len(gains) < _DRAWS:
        drawn = generator.integers(len(truth), size=len(truth))
        if truth[drawn].any():
            ours, theirs = (_average_precision(truth[drawn], own[drawn]) for own in columns)
            gains.append(ours - theirs)
    return np.array(gains)


def mean_gains(values: ArrayLike, baseline: ArrayLike, seed: int = 0) -> np.ndarray:
    """The same for a mean over queries."""
    differences, generator = np.subtract(values, baseline), np.random.default_rng(seed)
    return np.array([generator.choice(differences, len(differences)).mean() for _ in range(_DRAWS)])


def interval(gains: Sequence[float] | np.ndarray) -> list[float]:
    """The middle 95%."""
    return np.quantile(gains, [0.025, 0.975]).tolist()


def _average_precision(labels: np.ndarray, order: np.ndarray) -> float:
    found, seen = np.bincount(order, labels), np.bincount(order).cumsum()
    return float(found @ (found.cumsum() / seen.clip(1)) / found.sum())


def _unit_ranks(order: np.ndarray) -> np.ndarray:
    """Centred ranks of small whole numbers, with ties averaged. Counting spares a sort."""
    counts = np.bincount(order)
    ranks = (counts.cumsum() - counts / 2 - len(order) / 2)[order]
    return ranks / (np.linalg.norm(ranks) or 1)
