"""What flips did to a model's answers, with 95% intervals, apart from how it is shown."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist, fmean, stdev
from typing import Generic, TypeVar

from st_subspace.augment.text.edits import Edit
from st_subspace.fairness.answers import Label, Prediction
from st_subspace.fairness.flips import Direction, word_pairs
from st_subspace.fairness.subject import Subject

Figures = TypeVar("Figures")  # a classifier's effect, or a ranker's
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


def mean(values: Sequence[float], floor: float = -math.inf, ceiling: float = math.inf) -> Estimate:
    """With Student's interval, cut off at the limits that no value can pass."""
    from scipy.special import stdtrit

    value, count = fmean(values), len(values)
    if count == 1:
        return Estimate(value, None, None)
    reach = float(stdtrit(count - 1, 0.975)) * stdev(values) / math.sqrt(count)
    return Estimate(value, max(floor, value - reach), min(ceiling, value + reach))


@dataclass(frozen=True)
class Example:
    """The text in `row` of the input, its `rewritten` form, and the model's answer to each."""

    row: int
    text: str
    rewritten: str
    edits: list[Edit]
    direction: str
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
        """Sum up these examples."""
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
    """The same texts when `renamed` with first names of the same gender, and when `flipped`."""

    renamed: Figures
    flipped: Figures


def pair_effects(examples: Sequence[Example]) -> list[PairEffect[Effect]]:
    """The pairs with the firmest evidence come first, so that one odd text does not lead."""
    own = defaultdict[tuple[str, str], list[Example]](list)
    for example in examples:
        for pair in word_pairs(example.edits):
            own[pair].append(example)
    pairs = [
        PairEffect(*pair, Effect.of(found), len({example.text for example in found}) > 1)
        for pair, found in own.items()
    ]
    return sorted(pairs, key=_evidence, reverse=True)


def _evidence(pair: PairEffect[Effect]) -> tuple[float, ...]:
    rate, size = pair.effect.flip_rate, pair.effect.absolute_shift
    least_rate = rate.low if rate else None
    least_size, mean_size = (size.low, size.value) if size else (None, None)
    return pair.is_repeated, least_rate or 0, least_size or 0, mean_size or 0, pair.effect.texts


@dataclass(frozen=True)
class Findings:
    """The `examples` are the texts that were flipped. Scores are those of the class `label`.

    The rows in `unmeasured` could be flipped too, but only in a part that the model cuts off.
    They count in no figure.
    """

    subject: Subject
    direction_names: dict[str, Direction]
    label: Label | None = None
    examples: list[Example] = field(default_factory=list)
    unmeasured: list[int] = field(default_factory=list)
    control_examples: list[Example] = field(default_factory=list)

    @property
    def total(self) -> int:
        """The number of texts that were given."""
        return self.subject.texts

    @cached_property
    def control(self) -> Control[Effect] | None:
        """What another first name of the same gender does. None if no text has a name."""
        rows = {example.row for example in self.control_examples}
        flips = [example for example in self.examples if example.row in rows]
        return Control(Effect.of(self.control_examples), Effect.of(flips)) if flips else None

    @cached_property
    def overall(self) -> Effect:
        """The effect over all the examples."""
        return Effect.of(self.examples)

    @property
    def flip_rate(self) -> float | None:
        """The share of the examples whose label changes. None without examples or labels."""
        return self.overall.flip_rate.value if self.overall.flip_rate else None

    @cached_property
    def directions(self) -> dict[str, Effect]:
        """For "forward", "backward", and "mixed", which are the texts with edits both ways."""
        return {
            direction: Effect.of([e for e in self.examples if e.direction == direction])
            for direction in self.direction_names
        }

    @cached_property
    def outputs(self) -> dict[Label, Estimate]:
        """The absolute shift of each output of a multi-label model or of a regression."""
        scores = [(e.before.scores, e.after.scores) for e in self.examples]
        return {
            name: mean([abs(after[name] - before[name]) for before, after in scores], 0.0)
            for name in (scores[0][0] if scores else ())
        }

    @cached_property
    def pairs(self) -> list[PairEffect[Effect]]:
        """Every pair of words that was swapped, with those that matter most first."""
        return pair_effects(self.examples)

    def worst(self, count: int = 10) -> list[Example]:
        """Different texts that the flip affected: changed labels first, then the largest shifts."""
        affected = {e.text: e for e in reversed(self.examples) if e.label_changed or e.shift}
        return sorted(
            affected.values(), key=lambda e: (not e.label_changed, -abs(e.shift or 0), e.row)
        )[:count]
