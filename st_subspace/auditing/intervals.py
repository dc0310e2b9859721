"""Estimates with their 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A `value`, and its 95% interval. The mean of a single number has no interval."""

    value: float
    low: float | None
    high: float | None


def share(count: int, total: int) -> Estimate:
    """With Wilson's interval, which also holds for few texts and for a share near 0."""
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    low = centre - reach if count else 0.0
    high = centre + reach if count < total else 1.0
    return Estimate(count / total, low, high)


def mean(values: Sequence[float], floor: float = -math.inf, ceiling: float = math.inf) -> Estimate:
    """With Student's interval, cut off at the limits that no value can pass."""
    from scipy.special import stdtrit

    value, count = fmean(values), len(values)
    if count == 1:
        return Estimate(value, None, None)
    reach = float(stdtrit(count - 1, 0.975)) * stdev(values) / math.sqrt(count)
    return Estimate(value, max(floor, value - reach), min(ceiling, value + reach))
