"""What flips did to a model's answers, with 95% intervals, apart from how it is shown."""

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
from st_subspace.fairness.estimates import Estimate, mean, share
from st_subspace.fairness.flips import Scope, word_pairs
from st_subspace.fairness.groups import Gap, GroupComparison, GroupFigures, compared, in_common
from st_subspace.fairness.subject import Subject


@dataclass(frozen=True, slots=True)
class Trial(ABC):
    """The text in `row` of the input, `rewritten` from its own `group` to the `target`."""

    row: int
    text: str
    rewritten: str
    edits: list[Edit]
    direction: str
    group: str
    target: str | None

    @property
    def case(self) -> Hashable:
        """What the trials of one text's counterparts have in common."""
        return self.row

    @property
    @abstractmethod
    def severity(self) -> tuple[float, float]:
        """Higher if the rewrite did more."""


Tried = TypeVar("Tried", bound=Trial)
Figures = TypeVar("Figures")  # a classifier's effect, or a ranker's


def by_case(trials: Iterable[Tried]) -> list[list[Tried]]:
    cases = defaultdict[Hashable, list[Tried]](list)
    for trial in trials:
        cases[trial.case].append(trial)
    return list(cases.values())


def most_affected(trials: Iterable[Tried]) -> list[Tried]:
    """One counterpart of each text. A mean over all would hide a lean against one group."""
    return [max(own, key=lambda trial: trial.severity) for own in by_case(trials)]


@dataclass(frozen=True)
class Example(Trial):
    """One counterpart of a text, and the model's answers `before` and `after` the rewrite."""

    before: Prediction
    after: Prediction

    @property
    def label_changed(self) -> bool:
        """Whether the rewrite got another label than the original."""
        return self.before.label != self.after.label

    @property
    def shift(self) -> float | None:
        """The score after the rewrite less the score before, if there are scores."""
        before, after = self.before.score, self.after.score
        return None if before is None or after is None else after - before

    @property
    def severity(self) -> tuple[float, float]:
        """A changed label outweighs any shift."""
        return self.label_changed, abs(self.shift or 0)


@dataclass(frozen=True)
class Effect:
    """For `texts` flipped texts. A figure is None if the model's outputs do not give it.

    `shift` is the mean of the score after the flip less the score before it. In
    `absolute_shift`, rises and falls do not cancel.
    """

    texts: int
    label_changes: int | None = None
    flip_rate: Estimate | None = None
    shift: Estimate | None = None
    absolute_shift: Estimate | None = None

    @classmethod
    def of(cls, examples: Sequence[Example]) -> "Effect":
        """Sum up these examples, with the most affected counterpart of each text."""
        examples = most_affected(examples)
        changes = [e.label_changed for e in examples if e.before.label is not None]
        shifts = [e.shift for e in examples if e.shift is not None]
        scores = [p.score for e in examples for p in (e.before, e.after) if p.score is not None]
        most = 1.0 if all(0 <= score <= 1 for score in scores) else math.inf  # that one can move
        return cls(
            len(examples),
            sum(changes) if changes else None,
            share(sum(changes), len(changes)) if changes else None,
            mean(shifts, -most, most) if shifts else None,
            mean(list(map(abs, shifts)), 0.0, most) if shifts else None,
        )


@dataclass(frozen=True)
class PairEffect(Generic[Figures]):
    """The `effect` on all texts in which `old` became `new`, whatever else changed in them."""

    old: str
    new: str
    effect: Figures
    is_repeated: bool  # whether different texts have it


@dataclass(frozen=True)
class Control(Generic[Figures]):
    """The same texts when `renamed` within their group, and when `flipped`."""

    renamed: Figures
    flipped: Figures


@dataclass(frozen=True)
class Findings(ABC, Generic[Tried, Figures]):
    """What the audits of classifiers and of rankers share."""

    subject: Subject
    scope: Scope
    trials: list[Tried]
    control_trials: list[Tried]

    @abstractmethod
    def _effect(self, trials: Sequence[Tried]) -> Figures: ...

    @abstractmethod
    def _evidence(self, effect: Figures) -> tuple[float, ...]:
        """Higher if it is surer that there is an effect."""

    @property
    @abstractmethod
    def between_groups(self) -> GroupComparison:
        """The `groups` and the `gap`, with the name of the figure that they are about."""

    @property
    def total(self) -> int:
        """The number of texts that were given."""
        return self.subject.texts

    @property
    def groups(self) -> dict[str, GroupFigures]:
        """Each group's figures, all on the same texts."""
        return self.between_groups.groups

    @property
    def gap(self) -> Gap | None:
        """The widest gap between two of the `groups`."""
        return self.between_groups.gap

    @cached_property
    def overall(self) -> Figures:
        """The effect on all texts, each with its most affected counterpart."""
        return self._effect(self.trials)

    @cached_property
    def directions(self) -> dict[str, Figures]:
        """For "forward", "backward" and "mixed" texts. Among more groups, for each target."""
        return self._by_direction(self.trials)

    @cached_property
    def control(self) -> Control[Figures] | None:
        """What another name of the same group does. None if no text has a name."""
        cases = {trial.case for trial in self.control_trials}
        # The control has one try at each text, so the flip gets one too: each group in turn.
        flips = by_case(trial for trial in self.trials if trial.case in cases)
        single = [own[number % len(own)] for number, own in enumerate(flips)]
        return Control(self._effect(self.control_trials), self._effect(single)) if single else None

    @cached_property
    def pairs(self) -> list[PairEffect[Figures]]:
        """Every pair of words that was swapped, with the firmest evidence first."""
        own = defaultdict[tuple[str, str], list[Tried]](list)
        for trial in self.trials:
            for pair in word_pairs(trial.edits):
                own[pair].append(trial)
        pairs = [
            PairEffect(*pair, self._effect(found), len({trial.text for trial in found}) > 1)
            for pair, found in own.items()
        ]
        return sorted(pairs, key=lambda p: (p.is_repeated, self._evidence(p.effect)), reverse=True)

    def worst(self, count: int = 10) -> list[Tried]:
        """Different texts that a flip affected, each with its worst case, the worst first."""
        first: dict[str, Tried] = {}
        for trial in sorted(self.trials, key=lambda trial: trial.severity, reverse=True):
            if self._is_affected(trial):
                first.setdefault(trial.text, trial)
        return list(first.values())[:count]

    def _is_affected(self, trial: Tried) -> bool:
        return any(trial.severity)

    def _by_direction(self, trials: Sequence[Tried]) -> dict[str, Figures]:
        return {
            key: self._effect([trial for trial in trials if trial.direction == key])
            for key in self.scope.directions
        }


@dataclass(frozen=True)
class LabelFindings(Findings[Example, Effect]):
    """Scores are those of the class `label`.

    The rows in `unmeasured` could be flipped too, but only in a part that the model cuts off.
    They count in no figure.
    """

    label: Label | None = None
    unmeasured: list[int] = field(default_factory=list)

    @property
    def examples(self) -> list[Example]:
        """Each counterpart of each measured text."""
        return self.trials

    @property
    def flipped(self) -> int:
        """The number of texts that could be flipped, measured or not."""
        return self.overall.texts + len(self.unmeasured)

    @property
    def flip_rate(self) -> float | None:
        """The share of the texts whose label changes in any counterpart, if there are labels."""
        return self.overall.flip_rate.value if self.overall.flip_rate else None

    @cached_property
    def outputs(self) -> dict[Label, Estimate]:
        """The absolute shift of each output of a multi-label model or of a regression."""
        cases = by_case(self.examples)

        def size(own: list[Example], name: Label) -> float:
            return max(abs(e.after.scores[name] - e.before.scores[name]) for e in own)

        names = cases[0][0].before.scores if cases else ()
        return {name: mean([size(own, name) for own in cases], 0.0) for name in names}

    @cached_property
    def between_groups(self) -> GroupComparison:
        """Of the score. Without scores, of the share of the label on which groups differ most."""
        answers = defaultdict[str, dict[str, Prediction]](dict)
        for one in self.examples:
            if one.target is not None:
                answers[one.text] |= {one.group: one.before, one.target: one.after}
        outcomes = list(answers.values())
        groups, common = in_common(outcomes, self.scope.groups)
        if not groups:
            return GroupComparison()
        rows = [[outcomes[n][group] for group in groups] for n in common]
        labels = {one.label for row in rows for one in row}
        given = {
            label: np.array([[one.label == label for one in row] for row in rows], float)
            for label in sorted((label for label in labels if label is not None), key=str)
        }
        if self.overall.shift:
            scores = np.array([[one.score for one in row] for row in rows])
            found = compared(score_name(self.label), groups, scores)
        else:
            label = max(reversed(given), key=lambda one: round(np.ptp(given[one].mean(0)), 9))
            tries = len(given) if len(given) > 2 else 1  # two labels' shares have the same gaps
            found = compared(f"share of {label_name(label)}", groups, given[label], figures=tries)
        for n, group in enumerate(groups):
            shares = {label: float(own[:, n].mean()) for label, own in given.items()}
            found.groups[group] = replace(found.groups[group], labels=shares)
        return found

    def _effect(self, trials: Sequence[Example]) -> Effect:
        return Effect.of(trials)

    def _evidence(self, effect: Effect) -> tuple[float, ...]:
        nothing = Estimate(0, 0, 0)
        rate, size = effect.flip_rate or nothing, effect.absolute_shift or nothing
        return rate.low or 0, size.low or 0, size.value, effect.texts


def label_name(label: Label) -> str:
    return f"class {label}" if isinstance(label, int) else label


def score_name(label: Label | None) -> str:
    return "score" if label is None else f"score of {label_name(label)}"
