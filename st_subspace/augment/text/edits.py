"""Edits to a text, and where positions in it end up."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple


class Edit(NamedTuple):
    """`old`, which is `original[start:end]`, became `new`.

    The `source` is a "listed" pair, the "mirror", or a "grammar" rule.
    """

    start: int
    end: int
    old: str
    new: str
    source: str


class Change(NamedTuple):
    """One word's edit, first, and those that depend on it. Changes with one `key` go together."""

    key: str
    forward: bool
    confidence: float
    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class Rewrite:
    """The new `text`, and the `edits` in order, placed in the original."""

    text: str
    edits: list[Edit]

    @classmethod
    def of(cls, original: str, edits: Iterable[Edit]) -> "Rewrite":
        """Apply the edits to the original text."""
        ordered, parts, done = sorted(edits), list[str](), 0
        for edit in ordered:
            parts += original[done : edit.start], edit.new
            done = edit.end
        return cls("".join(parts) + original[done:], ordered)

    @cached_property
    def _shifts(self) -> list[int]:
        return [0, *accumulate(len(edit.new) - len(edit.old) for edit in self.edits)]

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a span of the original now is. One that cuts an edited word takes all of it."""
        n = bisect_right(self.edits, start, key=lambda edit: edit.end)
        start = min(start, self.edits[n].start) if n < len(self.edits) else start
        m = bisect_left(self.edits, end, key=lambda edit: edit.start)
        end = max(end, self.edits[m - 1].end) if m else end
        moved = start + self._shifts[n]
        return moved, max(moved, end + self._shifts[m])

    def then(self, original: str, later: "Rewrite") -> "Rewrite":
        """This rewrite of `original`, and then `later`, as one."""
        if not self.edits or not later.edits:
            return later if later.edits else self
        # Lay both sets of edits on the middle text, and merge those that overlap there.
        laid = [
            (edit.start + shift, edit.start + shift + len(edit.new), len(edit.old), 0, edit.source)
            for edit, shift in zip(self.edits, self._shifts, strict=False)
        ]
        laid += [(edit.start, edit.end, len(edit.new), 1, edit.source) for edit in later.edits]
        groups: list[list[tuple[int, int, int, int, str]]] = []
        reach = -1
        for item in sorted(laid):
            if item[0] >= reach:
                groups.append([])
            groups[-1].append(item)
            reach = max(reach, item[1])
        edits, shifts = [], [0, 0]  # from the middle text to the original, and to the last
        for group in groups:
            start, end = group[0][0], max(item[1] for item in group)
            starts = [start + shift for shift in shifts]
            for begins, ends, length, side, _ in group:
                shifts[side] += length - (ends - begins)
            old, new = (
                original[starts[0] : end + shifts[0]],
                later.text[starts[1] : end + shifts[1]],
            )
            source = max((item[4] for item in group), key=("grammar", "listed", "mirror").index)
            if old != new:
                edits.append(Edit(starts[0], end + shifts[0], old, new, source))
        return Rewrite(later.text, edits)
