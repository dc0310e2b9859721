"""Edits to a text, and how they shift its character offsets."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

# When edits are merged, the result gets the source that comes last in this tuple.
_SOURCES = ("grammar", "listed", "mirror", "learned")


class Edit(NamedTuple):
    """A replacement of `old`, which is `original[start:end]`, by `new`.

    Its `source` says what proposed it: a "listed" pair of words, a reflector's "mirror", a
    "grammar" rule, or a model "learned" from example sentences.
    """

    start: int
    end: int
    old: str
    new: str
    source: str


class ScoredEdit(Edit):
    """An edit of a learned attribute, which also has a `confidence` from 0 to 1."""

    confidence = float("nan")  # the fallback for copies, since `_replace` copies only fields

    @classmethod
    def of(cls, edit: Edit, confidence: float) -> "ScoredEdit":
        """Return a copy of `edit` that carries a confidence."""
        scored = cls(*edit)
        scored.confidence = confidence
        return scored

    def __repr__(self) -> str:
        return f"{repr(Edit(*self))[:-1]}, confidence={self.confidence:.2f})"


class Change(NamedTuple):
    """The flip of a word (`edits[0]`), followed by the grammatical repairs that it needs.

    Changes with the same `key` are made together or not at all.
    """

    key: str
    forward: bool
    confidence: float
    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class Rewrite:
    """A rewritten `text`, and its `edits` in order, with offsets into the original text."""

    text: str
    edits: list[Edit]

    @classmethod
    def of(cls, original: str, edits: Iterable[Edit]) -> "Rewrite":
        """Apply non-overlapping edits, given in any order, to the original text."""
        ordered = sorted(edits)
        parts: list[str] = []
        copied_until = 0
        for edit in ordered:
            parts += original[copied_until : edit.start], edit.new
            copied_until = edit.end
        return cls("".join(parts) + original[copied_until:], ordered)

    @cached_property
    def _shifts(self) -> list[int]:
        """The number of characters by which the text has grown after 0, 1, 2, ... edits."""
        return [0, *accumulate(len(edit.new) - len(edit.old) for edit in self.edits)]

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Map a character span of the original text to the rewritten text.

        A span that covers part of an edited word is widened to the whole new word.
        """
        edits_before_start = bisect_right(self.edits, start, key=lambda edit: edit.end)
        if edits_before_start < len(self.edits):
            start = min(start, self.edits[edits_before_start].start)
        edits_before_end = bisect_left(self.edits, end, key=lambda edit: edit.start)
        if edits_before_end:
            end = max(end, self.edits[edits_before_end - 1].end)
        new_start = start + self._shifts[edits_before_start]
        return new_start, max(new_start, end + self._shifts[edits_before_end])

    def then(self, original: str, later: "Rewrite") -> "Rewrite":
        """Combine this rewrite of `original` with a `later` rewrite of its result.

        The combined edits have offsets into `original`.
        """
        if not self.edits or not later.edits:
            return later if later.edits else self
        # Only the intermediate text (this rewrite's result) has offsets for both sets of edits, so
        # overlaps are detected there.
        pieces = []
        for edit, shift in zip(self.edits, self._shifts, strict=False):
            start = edit.start + shift
            pieces.append(_Piece(start, start + len(edit.new), len(edit.old), False, edit.source))
        for edit in later.edits:
            pieces.append(_Piece(edit.start, edit.end, len(edit.new), True, edit.source))

        edits = []
        to_original = to_final = 0  # these convert an offset in the intermediate text
        for group in _overlapping(pieces):
            start, end = group[0].start, max(piece.end for piece in group)
            old_start, new_start = start + to_original, start + to_final
            to_original += sum(piece.growth for piece in group if not piece.is_later)
            to_final += sum(piece.growth for piece in group if piece.is_later)
            old = original[old_start : end + to_original]
            new = later.text[new_start : end + to_final]
            source = max((piece.source for piece in group), key=_SOURCES.index)
            if old != new:
                edits.append(Edit(old_start, end + to_original, old, new, source))
        return Rewrite(later.text, edits)


@dataclass(frozen=True, order=True)
class _Piece:
    """A span of the intermediate text between two rewrites, which either of them edits."""

    start: int
    end: int
    other_length: int  # in the original text, or in the final text if the edit `is_later`
    is_later: bool
    source: str

    @property
    def growth(self) -> int:
        """How many characters longer the span is on the other side of its edit."""
        return self.other_length - (self.end - self.start)


def _overlapping(pieces: Iterable[_Piece]) -> list[list[_Piece]]:
    """Group the pieces into runs that overlap, from left to right."""
    groups: list[list[_Piece]] = []
    group_end = -1
    for piece in sorted(pieces):
        if piece.start >= group_end:
            groups.append([])
        groups[-1].append(piece)
        group_end = max(group_end, piece.end)
    return groups
