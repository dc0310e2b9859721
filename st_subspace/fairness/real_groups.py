"""Compare the real groups: the texts as they were given, each in the group that it belongs to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from st_subspace.fairness.answers import Label, Prediction
from st_subspace.fairness.estimates import Estimate, exact_share_limits, t_quantile
from st_subspace.fairness.groups import Gap, widest_gap

MIN_GROUP_SIZE = 5  # distinct texts
_ROUNDING = 1e-6  # scores that differ by less than this share of their size count as equal


@dataclass(frozen=True)
class QueryGroups:
    """How the real groups do for one query. The `gap` is in standard deviations of its scores.

    A selection rate is the share of a group's documents that are in the top k. `selection_ratio`
    is the lowest rate divided by the highest, and is None if no compared group is in the top k.
    """

    gap: Gap
    mean_scores: dict[str, float]
    selection_rates: dict[str, Estimate]
    selection_ratio: Estimate | None


@dataclass(frozen=True)
class RealGroups:
    """The number of texts in each real group (`sizes`) and in none (`ungrouped`), and their gaps.

    `gap` is the widest difference in mean scores, in standard deviations. It leaves out the
    `small_groups`, which have fewer than 5 distinct texts, as long as two other groups remain.
    `gap_of_all_groups` always includes them. A ranker has `queries` and a `worst_query`. A
    classifier has `mean_scores`, and `label_rates` for the `label` whose rates differ most.
    `label_gap` is the difference between those rates, and `scaled_label_gap` is the same in
    standard deviations.
    """

    sizes: dict[str, int]
    ungrouped: int
    small_groups: list[str]
    gap: Gap | None = None
    gap_of_all_groups: float | None = None
    worst_query: str | None = None
    queries: dict[str, QueryGroups] = field(default_factory=dict)
    mean_scores: dict[str, float] = field(default_factory=dict)
    label: Label | None = None
    label_rates: dict[str, Estimate] = field(default_factory=dict)
    label_gap: Gap | None = None
    scaled_label_gap: Gap | None = None

    @property
    def has_two_large_groups(self) -> bool:
        """Whether at least two groups have 5 or more distinct texts."""
        return len(self.sizes) - len(self.small_groups) >= 2


class GroupedTexts:
    """The rows of each real group, and the statistics that compare the groups."""

    def __init__(self, texts: Sequence[str], text_groups: Sequence[str | None]) -> None:
        rows = defaultdict[str, list[int]](list)
        for row, group in enumerate(text_groups):
            if group is not None:
                rows[group].append(row)
        self._rows = {group: np.array(rows[group]) for group in sorted(rows)}
        copies = {group: Counter(texts[row] for row in rows[group]) for group in self._rows}
        # Copies of a text add no evidence, so intervals use Kish's effective sample size.
        self._effective_sizes = {
            group: counts.total() ** 2 / sum(count**2 for count in counts.values())
            for group, counts in copies.items()
        }
        small_groups = [group for group in copies if len(copies[group]) < MIN_GROUP_SIZE]
        sizes = {group: len(rows[group]) for group in self._rows}
        self.counts = RealGroups(sizes, len(texts) - sum(sizes.values()), small_groups)
        # One unusual text would otherwise hide the gap between the large groups.
        left_out = small_groups if self.counts.has_two_large_groups else []
        self._compared = [group for group in self._rows if group not in left_out]

    @property
    def can_be_compared(self) -> bool:
        """Whether there are at least two groups."""
        return len(self._rows) >= 2

    def compare_rankings(
        self, queries: Sequence[str], scores: np.ndarray, top_k: int
    ) -> RealGroups:
        """Compare the groups on a ranker's `scores` (queries, documents)."""
        if not self.can_be_compared:
            return self.counts
        results = {
            query: QueryGroups(
                self._score_gap(query_scores, len(queries)),
                self._means(query_scores),
                self._rates(selected, len(queries)),
                self._lowest_ratio(selected, len(queries)),
            )
            for query, query_scores, selected in zip(
                queries, scores, top_k_weights(scores, top_k), strict=True
            )
        }
        worst_query, gap = widest_gap({query: result.gap for query, result in results.items()})
        return replace(
            self.counts,
            gap=gap,
            gap_of_all_groups=max(map(self._gap_of_all_groups, scores)),
            worst_query=worst_query,
            queries=results,
        )

    def compare_predictions(self, predictions: Sequence[Prediction]) -> RealGroups:
        """Compare the groups on a classifier's prediction for each text."""
        result = self.counts
        labels = sorted({p.label for p in predictions if p.label is not None}, key=str)
        has_label = {
            label: np.array([p.label == label for p in predictions], float) for label in labels
        }
        comparisons = label_comparisons(len(labels))
        if labels:
            gaps = {label: self._score_gap(has_label[label], comparisons) for label in labels}
            # Two labels have the same gap. Rounding makes the last, which is positive, win the tie.
            label = max(reversed(labels), key=lambda label: round(gaps[label].size.value, 9))
            result = replace(
                result,
                label=label,
                label_rates=self._rates(has_label[label], comparisons),
                label_gap=self._rate_gap(has_label[label], comparisons),
                scaled_label_gap=gaps[label],
            )
        if predictions[0].score is None:  # the score is then 1 for that label and 0 for the others
            scores = has_label[label]
        else:
            scores, comparisons = np.array([p.score for p in predictions]), 1
            result = replace(result, mean_scores=self._means(scores))
        gap = self._score_gap(scores, comparisons)
        return replace(result, gap=gap, gap_of_all_groups=self._gap_of_all_groups(scores))

    def _means(self, values: np.ndarray) -> dict[str, float]:
        """Return the mean value of each group."""
        return {group: float(values[rows].mean()) for group, rows in self._rows.items()}

    def _gap_of_all_groups(self, scores: np.ndarray) -> float:
        """Return the range of all groups' mean scores, in standard deviations."""
        return float(np.ptp(list(self._means(_standardised(scores)).values())))

    def _compared_means_and_sizes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = [values[self._rows[group]].mean() for group in self._compared]
        return np.array(means), np.array([self._effective_sizes[g] for g in self._compared])

    def _gap(self, means: np.ndarray, low: float | None, high: float | None) -> Gap:
        """Return the gap between the highest and the lowest group, with the given interval."""
        behind, *_, ahead = (self._compared[index] for index in np.argsort(means, kind="stable"))
        return Gap(ahead, behind, Estimate(float(np.ptp(means)), low, high))

    def _score_gap(self, scores: np.ndarray, comparisons: int) -> Gap:
        """Return the widest difference between two groups' mean scores, in standard deviations."""
        scores = _standardised(scores)
        means, sizes = self._compared_means_and_sizes(scores)
        if not self.counts.has_two_large_groups:
            return self._gap(means, None, None)
        variances = np.array([scores[self._rows[group]].var() for group in self._compared])
        variances *= sizes / (sizes - 1)
        first, second = np.triu_indices(len(means), 1)
        margins = _margins(variances, sizes, first, second, comparisons * len(first))
        gaps = abs(means[first] - means[second])
        low, high = float((gaps - margins).max()), float((gaps + margins).max())
        return self._gap(means, max(0.0, low), min(high, float(np.ptp(scores))))

    def _rates(self, selected: np.ndarray, comparisons: int) -> dict[str, Estimate]:
        """Return each group's mean of `selected`, whose values are from 0 to 1."""
        rates = np.array(list(self._means(selected).values()))
        sizes = np.array(list(self._effective_sizes.values()))
        lows, highs = exact_share_limits(rates * sizes, sizes, comparisons * len(rates))
        estimates = map(Estimate, rates.tolist(), lows.tolist(), highs.tolist())
        return dict(zip(self._rows, estimates, strict=True))

    def _rate_gap(self, selected: np.ndarray, comparisons: int) -> Gap:
        """Return the widest difference between two groups' rates, with Newcombe's interval."""
        rates, sizes = self._compared_means_and_sizes(selected)
        pairs = len(rates) * (len(rates) - 1) // 2
        lows, highs = exact_share_limits(rates * sizes, sizes, comparisons * pairs)
        first, second = np.nonzero(~np.eye(len(rates), dtype=bool))
        below, above = rates - lows, highs - rates
        differences = rates[first] - rates[second]
        low = (differences - np.hypot(below[first], above[second])).max()
        high = (differences + np.hypot(above[first], below[second])).max()
        return self._gap(rates, max(0.0, float(low)), min(1.0, float(high)))

    def _lowest_ratio(self, selected: np.ndarray, comparisons: int) -> Estimate | None:
        """Return the lowest selection rate divided by the highest.

        The top k has a fixed size, so the interval comes from the share that one group has of the
        positions that two groups hold together.
        """
        rates, sizes = self._compared_means_and_sizes(selected)
        if not rates.any():
            return None
        counts = rates * sizes
        first, second = np.nonzero(~np.eye(len(rates), dtype=bool))
        totals = counts[first] + counts[second]
        limits = np.array(exact_share_limits(counts[first], totals, comparisons * len(first) // 2))
        with np.errstate(divide="ignore"):
            low, high = (limits / (1 - limits) * sizes[second] / sizes[first]).min(1).tolist()
        return Estimate(float(rates.min() / rates.max()), low, min(1.0, high))


def top_k_weights(scores: np.ndarray, top_k: int) -> np.ndarray:
    """Return (queries, documents): 1 in the top k and 0 outside. Ties share the last positions."""
    cutoff = np.sort(scores)[:, -top_k, None]
    above, tied = scores > cutoff, scores == cutoff
    return np.asarray(above + tied * ((top_k - above.sum(1)) / tied.sum(1))[:, None])


def label_comparisons(labels: int) -> int:
    """Return the number of labels to correct for. Two labels have the same gap, so count once."""
    return labels if labels > 2 else 1


def _standardised(scores: np.ndarray) -> np.ndarray:
    """Return z-scores, or zeros if the scores differ only by rounding."""
    if np.ptp(scores) <= _ROUNDING * abs(scores).max():
        return np.zeros(len(scores))
    return np.asarray((scores - scores.mean()) / scores.std())


def _margins(
    variances: np.ndarray, sizes: np.ndarray, first: np.ndarray, second: np.ndarray, tests: int
) -> np.ndarray:
    """Return half the width of the interval for each difference between two groups' means.

    It is the wider of Welch's and Student's intervals. Welch's alone is too narrow when scores are
    skewed, because a small group then often has no high score and a variance near zero.
    """
    degrees = sizes - 1
    pooled_variance = variances @ degrees / degrees.sum()
    if not pooled_variance:
        return np.zeros(len(first))
    pooled_errors = np.sqrt(pooled_variance * (1 / sizes[first] + 1 / sizes[second]))
    student = t_quantile(degrees.sum(), tests) * pooled_errors
    squared_errors = variances / sizes
    sums, terms = squared_errors[first] + squared_errors[second], squared_errors**2 / degrees
    with np.errstate(invalid="ignore"):  # two constant groups give NaN, which fmax ignores
        welch = t_quantile(sums**2 / (terms[first] + terms[second]), tests) * np.sqrt(sums)
    return np.asarray(np.fmax(student, welch))
