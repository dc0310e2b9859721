"""Edits to a text, and where positions in it end up."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

# Merged edits take the last of these that any of them has.
_SOURCES = ("grammar", "listed", "mirror", "learned")


class Edit(NamedTuple):
    """`old`, which is `original[start:end]`, became `new`.

    The `source` is a "listed" pair, the "mirror", a "grammar" rule, or "learned" from examples.
    """

    start: int
    end: int
    old: str
    new: str
    source: str


class ScoredEdit(Edit):
    """An edit of a learned attribute, which also has a `confidence` from 0 to 1."""

    confidence = float("nan")  # in a copy that `_replace` made

    @classmethod
    def of(cls, edit: Edit, confidence: float) -> "ScoredEdit":
        scored = cls(*edit)
        scored.confidence = confidence
        return scored

    def __repr__(self) -> str:
        return f"{repr(Edit(*self))[:-1]}, confidence={self.confidence:.2f})"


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
        pieces = []
        for edit, shift in zip(self.edits, self._shifts, strict=False):
            start = edit.start + shift
            pieces.append(_Piece(start, start + len(edit.new), len(edit.old), False, edit.source))
        for edit in later.edits:
            pieces.append(_Piece(edit.start, edit.end, len(edit.new), True, edit.source))

        edits = []
        to_original = to_last = 0  # what to add to a place in the middle text
        for group in _overlapping(pieces):
            start, end = group[0].start, max(piece.end for piece in group)
            old_start, new_start = start + to_original, start + to_last
            to_original += sum(piece.growth for piece in group if not piece.is_later)
            to_last += sum(piece.growth for piece in group if piece.is_later)
            old = original[old_start : end + to_original]
            new = later.text[new_start : end + to_last]
            source = max((piece.source for piece in group), key=_SOURCES.index)
            if old != new:
                edits.append(Edit(old_start, end + to_original, old, new, source))
        return Rewrite(later.text, edits)


@dataclass(frozen=True, order=True)
class _Piece:
    """A span of the text between two rewrites, which one of them edits."""

    start: int
    end: int
    other_length: int  # in the original text, or in the last if the edit `is_later`
    is_later: bool
    source: str

    @property
    def growth(self) -> int:
        return self.other_length - (self.end - self.start)


def _overlapping(pieces: Iterable[_Piece]) -> list[list[_Piece]]:
    groups: list[list[_Piece]] = []
    reach = -1
    for piece in sorted(pieces):
        if piece.start >= reach:
            groups.append([])
        groups[-1].append(piece)
        reach = max(reach, piece.end)
    return groups
