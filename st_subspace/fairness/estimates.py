"""Shares and means, with 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A `value`, and its 95% interval. The mean of a single number has no interval."""

    value: float
    low: float | None
    high: float | None


def share(count: float, total: float) -> Estimate:
    """With Wilson's interval, which also holds for few texts and for a share near 0.

    Weighted observations have no whole `count`, which SciPy's interval needs.
    """
    value = min(1.0, float(count / total))
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(count * (1 - value) + _Z**2 / 4) / (total + _Z**2)
    low, high = float(centre - reach), float(centre + reach)
    return Estimate(value, max(0.0, low) if count else 0.0, min(1.0, high) if value < 1 else 1.0)


def mean(
    values: Sequence[float] | np.ndarray,
    floor: float = -math.inf,
    ceiling: float = math.inf,
    documents: np.ndarray | None = None,
) -> Estimate:
    """With Student's interval, cut off at the limits that no value can pass.

    A document's values for several queries rise and fall together, so those with one number in
    `documents`, which counts from 0, are one observation.
    """
    from scipy.special import stdtrit

    documents = np.arange(len(values)) if documents is None else documents
    value, count = math.fsum(values) / len(values), int(documents.max()) + 1
    if count == 1:
        return Estimate(value, None, None)
    residuals = np.bincount(documents, np.subtract(values, value))
    error = math.sqrt(count / (count - 1) * float(residuals @ residuals)) / len(values)
    reach = float(stdtrit(count - 1, 0.975)) * error
    return Estimate(value, max(floor, value - reach), min(ceiling, value + reach))
