"""Compare groups on counterfactuals, where every group has a version of the same texts."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from st_subspace.fairness.answers import Label
from st_subspace.fairness.estimates import Estimate, largest, mean, t_quantile

Measure = Literal["rank", "score", "label_share"]


@dataclass(frozen=True)
class GroupFigures:
    """A group's results on its versions of `texts` different texts.

    `mean` is the score, a ranker's rank, or else the share of one label. `lead` is how far that is
    ahead of the same text's mean over all groups. `labels` has each label's share.
    """

    texts: int
    mean: Estimate
    lead: Estimate
    labels: dict[Label, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Gap:
    """The two groups that are furthest apart. The interval is corrected for picking them."""

    ahead: str
    behind: str
    size: Estimate


@dataclass(frozen=True)
class GroupComparison:
    """Each group's mean of the `measure`. `label` is the label whose share differs most."""

    measure: Measure = "score"
    groups: dict[str, GroupFigures] = field(default_factory=dict)
    gap: Gap | None = None
    label: Label | None = None


def widest_gap(gaps: Mapping[str, Gap]) -> tuple[str, Gap]:
    """Return the key of the widest gap, and that gap with an interval for the widest of all."""
    key = max(gaps, key=lambda key: gaps[key].size.value)
    size = largest([gap.size for gap in gaps.values()])
    return key, Gap(gaps[key].ahead, gaps[key].behind, size)


def comparable_groups(
    groups_by_text: Sequence[Collection[str]], groups: Sequence[str]
) -> tuple[list[str], list[int]]:
    """Return the groups to compare, and the indices of the texts with a version in all of them.

    The groups with the fewest versions are left out until half of the texts remain.
    """
    counts = Counter(group for available in groups_by_text for group in available)
    kept = [group for group in groups if counts[group]]
    while len(kept) > 1:
        indices = [
            index
            for index, available in enumerate(groups_by_text)
            if all(group in available for group in kept)
        ]
        if 2 * len(indices) >= len(groups_by_text) or (indices and len(kept) == 2):
            return kept, indices
        kept.remove(min(reversed(kept), key=counts.__getitem__))
    return [], []


def compare_groups(
    measure: Measure, groups: Sequence[str], values: np.ndarray, comparisons: int = 1
) -> GroupComparison:
    """Compare the columns of `values` (texts, groups).

    `comparisons` is the number of such tables, one for each query or label, that the gap's
    interval is corrected for.
    """
    leads = values - values.mean(1, keepdims=True)
    floor, ceiling = -math.inf, math.inf
    if measure == "rank":
        leads, floor = -leads, 1.0  # a lower rank is better
    elif values.min() >= 0 and values.max() <= 1:
        floor, ceiling = 0.0, 1.0
    figures = {
        group: GroupFigures(
            len(values), mean(column, floor, ceiling), mean(lead, -ceiling, ceiling)
        )
        for group, column, lead in zip(groups, values.T.tolist(), leads.T.tolist(), strict=True)
    }
    ahead, *_, behind = sorted(figures, key=lambda group: -figures[group].lead.value)
    gap = Gap(ahead, behind, _widest_paired_difference(leads, comparisons, ceiling))
    return GroupComparison(measure, figures, gap)


def _widest_paired_difference(values: np.ndarray, comparisons: int, ceiling: float) -> Estimate:
    """Return the widest difference between two columns' means, with a paired t interval.

    The intervals of all pairs hold at once, so the widest difference lies between their highest
    lower limit and their highest upper limit.
    """
    texts, groups = values.shape
    first, second = np.triu_indices(groups, 1)
    means = values.mean(0)
    gaps = abs(means[first] - means[second])
    if texts == 1:
        return Estimate(float(gaps.max()), None, None)
    covariance = np.cov(values.T)
    variances = (
        covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
    )
    margins = t_quantile(texts - 1, len(gaps) * comparisons) * np.sqrt(variances.clip(0) / texts)
    low, high = float((gaps - margins).max()), float((gaps + margins).max())
    return Estimate(float(gaps.max()), max(0.0, low), min(ceiling, high))
