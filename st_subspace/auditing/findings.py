"""Everything that an audit found, apart from how it is shown."""

from dataclasses import dataclass, field
from functools import cached_property

from st_subspace.auditing.effects import Effect, Example, PairEffect, pair_effects
from st_subspace.auditing.flips import DIRECTIONS
from st_subspace.auditing.intervals import Estimate, mean
from st_subspace.auditing.models import Label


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
