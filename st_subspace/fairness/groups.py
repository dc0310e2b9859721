"""Each group's figures on the same texts, and the widest gap between two groups."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from st_subspace.fairness.answers import Label
from st_subspace.fairness.estimates import Estimate, mean

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class GroupFigures:
    """For `texts` different texts, each as it reads in this group.

    `mean` is the score, or a ranker's place, or else the share of one label. `lead` is how far
    that is ahead of the same text's mean over all groups. `labels` has each label's share.
    """

    texts: int
    mean: Estimate
    lead: Estimate
    labels: dict[Label, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Gap:
    """The groups whose means are furthest apart. The interval allows for their being picked."""

    ahead: str
    behind: str
    size: Estimate


@dataclass(frozen=True)
class GroupComparison:
    """The `figure` says what the means are of, such as "place"."""

    figure: str = ""
    groups: dict[str, GroupFigures] = field(default_factory=dict)
    gap: Gap | None = None


def in_common(
    outcomes: Sequence[Mapping[str, Outcome]], groups: Sequence[str]
) -> tuple[list[str], list[int]]:
    """The groups to compare, and the numbers of the texts that have an outcome in all of them.

    A group that few texts can be put in is left out, so that half of the texts remain.
    """
    counts = Counter(group for own in outcomes for group in own)
    kept = [group for group in groups if counts[group]]
    while len(kept) > 1:
        common = [n for n, own in enumerate(outcomes) if all(group in own for group in kept)]
        if 2 * len(common) >= len(outcomes) or (common and len(kept) == 2):
            return kept, common
        kept.remove(min(reversed(kept), key=counts.__getitem__))
    return [], []


def compared(
    figure: str, groups: Sequence[str], values: np.ndarray, *, sign: int = 1, figures: int = 1
) -> GroupComparison:
    """From `values` (texts, groups), which were picked among as many `figures`.

    The `sign` is -1 if the lower value is ahead.
    """
    leads = sign * (values - values.mean(1, keepdims=True))
    is_share = sign > 0 and values.min() >= 0 and values.max() <= 1
    floor, ceiling = (0.0, 1.0) if is_share else (1.0 if sign < 0 else -math.inf, math.inf)
    own = {
        group: GroupFigures(
            len(values), mean(column, floor, ceiling), mean(lead, -ceiling, ceiling)
        )
        for group, column, lead in zip(groups, values.T.tolist(), leads.T.tolist(), strict=True)
    }
    ahead, *_, behind = sorted(own, key=lambda group: -own[group].lead.value)
    return GroupComparison(figure, own, Gap(ahead, behind, _widest(leads, figures, ceiling)))


def _widest(values: np.ndarray, figures: int, ceiling: float) -> Estimate:
    """A text is one observation of each difference between two groups.

    Student's intervals for the differences are widened to hold all at once (Bonferroni). The
    widest gap then lies between their highest lower end and their highest upper end.
    """
    from scipy.special import stdtrit

    texts, groups = values.shape
    first, second = np.triu_indices(groups, 1)
    means = values.mean(0)
    gaps = abs(means[first] - means[second])
    if texts == 1:
        return Estimate(float(gaps.max()), None, None)
    spread = np.cov(values.T)
    variances = spread[first, first] + spread[second, second] - 2 * spread[first, second]
    reach = stdtrit(texts - 1, 1 - 0.025 / len(gaps) / figures) * np.sqrt(variances.clip(0) / texts)
    low, high = float((gaps - reach).max()), float((gaps + reach).max())
    return Estimate(float(gaps.max()), max(0.0, low), min(ceiling, high))
