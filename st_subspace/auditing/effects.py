"""What flips did to a model's answers: text by text, in groups, and for each pair of words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from st_subspace.auditing.intervals import Estimate, mean, share
from st_subspace.auditing.models import Prediction
from st_subspace.augment.edits import Edit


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
