"""Shares and means, with 95% intervals.

Where a function takes `comparisons`, its interval is widened so that this many intervals hold at
once with 95% confidence (Bonferroni's correction).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

_TAIL = 0.025  # the probability that a 95% interval leaves out on each side


@dataclass(frozen=True)
class Estimate:
    """A `value`, and its 95% interval. With only one text, `low` and `high` are None."""

    value: float
    low: float | None
    high: float | None


def share(count: float, total: float, comparisons: int = 1) -> Estimate:
    """Return a share with Wilson's interval, which also holds for few texts and near 0.

    SciPy's version is not used because weighted observations have a fractional `count`.
    """
    z = NormalDist().inv_cdf(1 - _TAIL / comparisons)
    value = min(1.0, float(count / total))
    centre = (count + z**2 / 2) / (total + z**2)
    margin = z * math.sqrt(count * (1 - value) + z**2 / 4) / (total + z**2)
    low, high = float(centre - margin), float(centre + margin)
    return Estimate(value, max(0.0, low) if count else 0.0, min(1.0, high) if value < 1 else 1.0)


def exact_share_limits(
    counts: np.ndarray, totals: np.ndarray, comparisons: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper Clopper-Pearson limits of each share.

    Wilson's interval is too narrow for small counts once it is corrected for many comparisons.
    """
    from scipy.special import betaincinv

    tail, others = _TAIL / comparisons, totals - counts
    lows = np.where(counts > 0, betaincinv(counts, others + 1, tail), 0.0)
    highs = np.where(others > 0, betaincinv(counts + 1, others, 1 - tail), 1.0)
    return lows, highs


def t_quantile(degrees_of_freedom: float | np.ndarray, comparisons: int = 1) -> np.ndarray:
    """Return the number of standard errors that Student's interval extends on each side."""
    from scipy.special import stdtrit

    return np.asarray(stdtrit(degrees_of_freedom, 1 - _TAIL / comparisons))


def mean(
    values: Sequence[float] | np.ndarray,
    floor: float = -math.inf,
    ceiling: float = math.inf,
    documents: np.ndarray | None = None,
    comparisons: int = 1,
) -> Estimate:
    """Return the mean with Student's interval, clipped to `floor` and `ceiling`.

    `documents` gives each value's document, numbered from 0. A document's values for several
    queries are correlated, so they count as one observation.
    """
    documents = np.arange(len(values)) if documents is None else documents
    value, count = math.fsum(values) / len(values), int(documents.max()) + 1
    if count == 1:
        return Estimate(value, None, None)
    residuals = np.bincount(documents, np.subtract(values, value))
    error = math.sqrt(count / (count - 1) * float(residuals @ residuals)) / len(values)
    margin = float(t_quantile(count - 1, comparisons)) * error
    return Estimate(value, max(floor, value - margin), min(ceiling, value + margin))


def largest(estimates: Sequence[Estimate]) -> Estimate:
    """Return an estimate of the largest of several quantities whose intervals hold at once."""
    value = max(estimate.value for estimate in estimates)
    lows = [estimate.low for estimate in estimates if estimate.low is not None]
    highs = [estimate.high for estimate in estimates if estimate.high is not None]
    if len(lows) < len(estimates):
        return Estimate(value, None, None)
    return Estimate(value, max(lows), max(highs))
