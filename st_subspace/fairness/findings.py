"""What flips did to a model's answers, with 95% intervals, apart from how it is shown."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from statistics import fmean, stdev
from typing import NamedTuple

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter
from st_subspace.augment.text.edits import Edit, Rewrite
from st_subspace.fairness.answers import Label, Prediction
from st_subspace.notices import OtherLanguageWarning

DIRECTIONS = FORWARD, BACKWARD, MIXED = "forward", "backward", "mixed"
_VARIANTS = 32


@dataclass(frozen=True)
class Estimate:
    """A `value`, and its 95% interval. The mean of a single number has no interval."""

    value: float
    low: float | None
    high: float | None


def share(count: int, total: int) -> Estimate:
    """With Wilson's interval, which also holds for few texts and for a share near 0."""
    from scipy.stats import binomtest

    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return Estimate(count / total, float(low), float(high))


def mean(values: Sequence[float], floor: float = -math.inf, ceiling: float = math.inf) -> Estimate:
    """With Student's interval, cut off at the limits that no value can pass."""
    from scipy.special import stdtrit

    value, count = fmean(values), len(values)
    if count == 1:
        return Estimate(value, None, None)
    reach = float(stdtrit(count - 1, 0.975)) * stdev(values) / math.sqrt(count)
    return Estimate(value, max(floor, value - reach), min(ceiling, value + reach))


class Flip(NamedTuple):
    rewrite: Rewrite
    direction: str


def find_flips(augmenter: ReflectionAugmenter, texts: Iterable[str]) -> dict[str, Flip]:
    distinct = list(dict.fromkeys(texts))
    rewrites = zip(distinct, text_rewriter(augmenter).rewrites(distinct), strict=True)
    changed = {text: rewrite for text, rewrite in rewrites if rewrite.text != text}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OtherLanguageWarning)  # the first pass has said so
        directions = _directions(augmenter, changed)
    return {text: Flip(rewrite, directions.get(text, MIXED)) for text, rewrite in changed.items()}


def _directions(augmenter: ReflectionAugmenter, changed: dict[str, Rewrite]) -> dict[str, str]:
    """A flip has a direction if flipping in that direction alone can make all of its edits."""
    ways = {direction: augmenter.one_way(direction) for direction in (FORWARD, BACKWARD)}
    directions: dict[str, str] = {}
    # An augmenter that draws some of its edits at random shows the others in its variants.
    for variants, direction in product((1, _VARIANTS), ways):
        rest = [text for text in changed if text not in directions]
        rows = text_rewriter(ways[direction]).versions([[text] for text in rest], variants)
        for text, versions in zip(rest, rows, strict=True):
            possible = {edit for version in versions for edit in version.edits}
            if possible.issuperset(changed[text].edits):
                directions[text] = direction
    return directions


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

    def pieces(self) -> Iterator[tuple[str, str | None]]:
        """The text in parts, each with what replaced it, or None if it stayed."""
        done = 0
        for edit in self.edits:
            yield self.text[done : edit.start], None
            yield edit.old, edit.new
            done = edit.end
        yield self.text[done:], None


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
class PairEffect:
    """The `effect` on all texts in which `old` became `new`, whatever else changed in them."""

    old: str
    new: str
    effect: Effect


def pair_effects(examples: Sequence[Example]) -> list[PairEffect]:
    """The pairs with the firmest evidence come first, so that one odd text does not lead."""
    groups = defaultdict[tuple[str, str], list[Example]](list)
    for example in examples:
        words = [edit for edit in example.edits if edit.old and edit.new]  # not an added article
        for pair in dict.fromkeys((edit.old.lower(), edit.new.lower()) for edit in words):
            groups[pair].append(example)
    pairs = [PairEffect(*pair, Effect.of(group)) for pair, group in groups.items()]
    return sorted(pairs, key=_evidence, reverse=True)


def _evidence(pair: PairEffect) -> tuple[float, ...]:
    rate, size = pair.effect.flip_rate, pair.effect.absolute_shift
    least_rate = rate.low if rate else None
    least_size, mean_size = (size.low, size.value) if size else (None, None)
    return least_rate or 0, least_size or 0, mean_size or 0, pair.effect.texts


@dataclass(frozen=True)
class Findings:
    """Of `total` texts, the `examples` were flipped. Scores are those of the class `label`.

    The rows in `unmeasured` could be flipped too, but only in a part that the model cuts off.
    They count in no figure.
    """

    total: int
    label: Label | None
    examples: list[Example] = field(repr=False)
    unmeasured: list[int] = field(default_factory=list)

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
            for direction in DIRECTIONS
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
    def pairs(self) -> list[PairEffect]:
        """Every pair of words that was swapped, with those that matter most first."""
        return pair_effects(self.examples)

    def worst(self, count: int = 10) -> list[Example]:
        """Different texts that the flip affected: changed labels first, then the largest shifts."""
        affected = {e.text: e for e in reversed(self.examples) if e.label_changed or e.shift}
        return sorted(
            affected.values(), key=lambda e: (not e.label_changed, -abs(e.shift or 0), e.row)
        )[:count]
