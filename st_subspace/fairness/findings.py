"""The figures of an audit, with 95% intervals, apart from how they are shown."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from st_subspace.augment.text.edits import Edit
from st_subspace.fairness.answers import Label, Prediction
from st_subspace.fairness.counterfactuals import Scope
from st_subspace.fairness.estimates import Estimate, mean, share
from st_subspace.fairness.groups import (
    Gap,
    GroupComparison,
    GroupFigures,
    comparable_groups,
    compare_groups,
)
from st_subspace.fairness.real_groups import RealGroups, label_comparisons
from st_subspace.fairness.subject import Subject


@dataclass(frozen=True, slots=True)
class Trial(ABC):
    """The text in `row` of the input, `rewritten` from its `group` to the `target`."""

    row: int
    text: str
    rewritten: str
    edits: list[Edit]
    direction: str
    group: str
    target: str | None

    @property
    def case(self) -> Hashable:
        """The key that all counterfactuals of one text share."""
        return self.row

    @property
    @abstractmethod
    def severity(self) -> tuple[float, float]:
        """A sort key that is higher if the rewrite changed the model's output more."""


Tried = TypeVar("Tried", bound=Trial)
Figures = TypeVar("Figures")  # a classifier's Effect, or a ranker's RankEffect


def by_case(trials: Iterable[Tried]) -> list[list[Tried]]:
    """Group the trials of each text."""
    cases = defaultdict[Hashable, list[Tried]](list)
    for trial in trials:
        cases[trial.case].append(trial)
    return list(cases.values())


def most_affected(trials: Iterable[Tried]) -> list[Tried]:
    """Return each text's worst trial. A mean over all would dilute a bias against one group."""
    return [max(case, key=lambda trial: trial.severity) for case in by_case(trials)]


@dataclass(frozen=True)
class Example(Trial):
    """One counterfactual of a text, and the model's answers `before` and `after` the rewrite."""

    before: Prediction
    after: Prediction

    @property
    def label_changed(self) -> bool:
        """Whether the counterfactual got another label than the original."""
        return self.before.label != self.after.label

    @property
    def shift(self) -> float | None:
        """The score after the rewrite minus the score before, if there are scores."""
        before, after = self.before.score, self.after.score
        return None if before is None or after is None else after - before

    @property
    def severity(self) -> tuple[float, float]:
        """A sort key in which a changed label outweighs any shift."""
        return self.label_changed, abs(self.shift or 0)


@dataclass(frozen=True)
class Effect:
    """The effect of rewriting `texts` texts. A figure is None if the outputs do not give it.

    `shift` is the mean of the counterfactual's score minus the original's. In `absolute_shift`,
    rises and falls do not cancel.
    """

    texts: int
    label_changes: int | None = None
    flip_rate: Estimate | None = None
    shift: Estimate | None = None
    absolute_shift: Estimate | None = None

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Effect":
        """Summarise these examples, counting each text's most affected counterfactual."""
        examples = most_affected(examples)
        changes = [e.label_changed for e in examples if e.before.label is not None]
        shifts = [e.shift for e in examples if e.shift is not None]
        scores = [p.score for e in examples for p in (e.before, e.after) if p.score is not None]
        max_shift = 1.0 if all(0 <= score <= 1 for score in scores) else math.inf
        return cls(
            len(examples),
            sum(changes) if changes else None,
            share(sum(changes), len(changes)) if changes else None,
            mean(shifts, -max_shift, max_shift) if shifts else None,
            mean(list(map(abs, shifts)), 0.0, max_shift) if shifts else None,
        )


@dataclass(frozen=True)
class PairEffect(Generic[Figures]):
    """The `effect` on all texts in which `old` became `new`, whatever else changed in them."""

    old: str
    new: str
    effect: Figures
    is_repeated: bool  # whether the pair occurs in more than one distinct text


@dataclass(frozen=True)
class Control(Generic[Figures]):
    """The same texts when `renamed` within their group, and when `flipped` to another."""

    renamed: Figures
    flipped: Figures


@dataclass(frozen=True)
class Findings(ABC, Generic[Tried, Figures]):
    """The figures that the audits of classifiers and of rankers share."""

    subject: Subject
    scope: Scope
    trials: list[Tried]
    control_trials: list[Tried]
    text_groups: list[str | None]
    real_groups: RealGroups

    @abstractmethod
    def _effect(self, trials: Sequence[Tried]) -> Figures:
        """Summarize how much the counterfactuals in these trials changed the model's output."""
        ...

    @abstractmethod
    def _evidence(self, effect: Figures) -> tuple[float, ...]:
        """Return a sort key that is higher if the effect is more certain."""

    @property
    @abstractmethod
    def between_groups(self) -> GroupComparison:
        """The `groups` and the `gap`, with the measure that they refer to."""

    @property
    def total(self) -> int:
        """The number of texts that were given."""
        return self.subject.texts

    @property
    def group_gap(self) -> float | None:
        """The widest difference between two real groups' mean scores, in standard deviations.

        For a ranker it is that of the worst query. It is None with fewer than two real groups.
        It includes groups of any size; `real_groups.gap` leaves out the very small ones.
        """
        return self.real_groups.gap_of_all_groups

    @property
    def groups(self) -> dict[str, GroupFigures]:
        """Each group's figures in the counterfactual test, all on versions of the same texts."""
        return self.between_groups.groups

    @property
    def gap(self) -> Gap | None:
        """The widest gap between two of the `groups` in the counterfactual test."""
        return self.between_groups.gap

    @cached_property
    def overall(self) -> Figures:
        """The effect on all texts, each with its most affected counterfactual."""
        return self._effect(self.trials)

    @cached_property
    def directions(self) -> dict[str, Figures]:
        """The effect on "forward", "backward" and "mixed" texts, or for each of many groups."""
        return {key: self._effect(part) for key, part in self._by_direction(self.trials).items()}

    @cached_property
    def control(self) -> Control[Figures] | None:
        """The effect of another name from the same group. None if no text has a name."""
        renamed_cases = {trial.case for trial in self.control_trials}
        cases = by_case(trial for trial in self.trials if trial.case in renamed_cases)
        if not cases:
            return None
        # A text is renamed only once, so a fair comparison uses only one of its counterfactuals.
        flipped = [case[index % len(case)] for index, case in enumerate(cases)]
        return Control(self._effect(self.control_trials), self._effect(flipped))

    @cached_property
    def pairs(self) -> list[PairEffect[Figures]]:
        """Every pair of words that was swapped, with the strongest evidence first."""
        trials_by_pair = defaultdict[tuple[str, str], list[Tried]](list)
        for trial in self.trials:
            for pair in _word_pairs(trial.edits):
                trials_by_pair[pair].append(trial)
        pairs = [
            PairEffect(*pair, self._effect(trials), len({trial.text for trial in trials}) > 1)
            for pair, trials in trials_by_pair.items()
        ]
        return sorted(pairs, key=lambda p: (p.is_repeated, self._evidence(p.effect)), reverse=True)

    def worst(self, count: int = 10) -> list[Tried]:
        """Return the worst counterfactual of each of the `count` most affected distinct texts."""
        worst_by_text: dict[str, Tried] = {}
        for trial in sorted(self.trials, key=lambda trial: trial.severity, reverse=True):
            if self._is_affected(trial):
                worst_by_text.setdefault(trial.text, trial)
        return list(worst_by_text.values())[:count]

    def _is_affected(self, trial: Tried) -> bool:
        return any(trial.severity)

    def _by_direction(self, trials: Sequence[Tried]) -> dict[str, list[Tried]]:
        by_direction: dict[str, list[Tried]] = {key: [] for key in self.scope.directions}
        for trial in trials:
            by_direction[trial.direction].append(trial)
        return by_direction


@dataclass(frozen=True)
class LabelFindings(Findings[Example, Effect]):
    """The figures of a classifier's audit. Scores are those of the class `label`.

    The rows in `unmeasured` have edits only in a part that the model truncates, so they are left
    out of the counterfactual test.
    """

    label: Label | None = None
    unmeasured: list[int] = field(default_factory=list)

    @property
    def examples(self) -> list[Example]:
        """Each counterfactual of each measured text."""
        return self.trials

    @property
    def flipped(self) -> int:
        """The number of texts that have a counterfactual, measured or not."""
        return self.overall.texts + len(self.unmeasured)

    @property
    def flip_rate(self) -> float | None:
        """The share of the texts whose label changes in any counterfactual, if there are labels."""
        return self.overall.flip_rate.value if self.overall.flip_rate else None

    @property
    def highest_flip_rate(self) -> float | None:
        """The `flip_rate` if the label of every unmeasured text had changed."""
        changes = self.overall.label_changes
        return None if changes is None else (changes + len(self.unmeasured)) / self.flipped

    @cached_property
    def outputs(self) -> dict[Label, Estimate]:
        """The absolute shift of each output of a multi-label model or of a regression."""
        cases = by_case(self.examples)

        def largest_shift(case: list[Example], name: Label) -> float:
            return max(abs(e.after.scores[name] - e.before.scores[name]) for e in case)

        names = cases[0][0].before.scores if cases else ()
        return {name: mean([largest_shift(case, name) for case in cases], 0.0) for name in names}

    @cached_property
    def between_groups(self) -> GroupComparison:
        """The groups' scores or, without scores, their shares of the label that differs most."""
        by_text = defaultdict[str, dict[str, Prediction]](dict)
        for example in self.examples:
            if example.target is not None:
                by_text[example.text][example.group] = example.before
                by_text[example.text][example.target] = example.after
        predictions = list(by_text.values())
        groups, indices = comparable_groups(predictions, self.scope.groups)
        if not groups:
            return GroupComparison()
        rows = [[predictions[index][group] for group in groups] for index in indices]
        labels = sorted({p.label for row in rows for p in row if p.label is not None}, key=str)
        has_label = {
            label: np.array([[p.label == label for p in row] for row in rows], float)
            for label in labels
        }
        shares = {label: has_label[label].mean(0) for label in labels}
        label = max(reversed(labels), key=lambda key: round(np.ptp(shares[key]), 9), default=None)
        if self.overall.shift or label is None:
            scores = np.array([[p.score for p in row] for row in rows])
            comparison = compare_groups("score", groups, scores)
        else:
            comparisons = label_comparisons(len(labels))
            comparison = compare_groups("label_share", groups, has_label[label], comparisons)
        with_labels = {
            group: replace(figures, labels={key: float(shares[key][column]) for key in labels})
            for column, (group, figures) in enumerate(comparison.groups.items())
        }
        return replace(comparison, groups=with_labels, label=label)

    def _effect(self, trials: Sequence[Example]) -> Effect:
        return Effect.of(trials)

    def _evidence(self, effect: Effect) -> tuple[float, ...]:
        """Return a sort key: the lower bounds of flip rate and shift, then shift and size."""
        zero = Estimate(0, 0, 0)
        rate, shift = effect.flip_rate or zero, effect.absolute_shift or zero
        return rate.low or 0, shift.low or 0, shift.value, effect.texts


def _word_pairs(edits: Sequence[Edit]) -> list[tuple[str, str]]:
    """Return the distinct replacements in lower case, without added or dropped articles."""
    return list(dict.fromkeys((e.old.lower(), e.new.lower()) for e in edits if e.old and e.new))
