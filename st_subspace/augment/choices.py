"""What a grammar answers for a candidate: a change, nothing, or a doubt for a model to settle."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from st_subspace.augment.edits import Change, Edit, Rewrite

_CONTEXT = 160  # characters on each side of a blank
_TOLERANCE = 5.0  # in nats a token: how much less likely a new word may be than the old

Option = str | frozenset[str]
Answer = list[float]  # for each of a blank's options, its log-probability


class Blank(NamedTuple):
    """How likely is each option between `before` and `after`?

    A string's figure is the mean over its word pieces. A set's is that of any of its words that
    are one piece.
    """

    before: str
    after: str
    options: tuple[Option, ...]


class Doubt(NamedTuple):
    """`settle` gets an answer for each blank, and may raise a further doubt."""

    blanks: Sequence[Blank]
    settle: Callable[[list[Answer]], "Choice"]


Choice = Change | Doubt | None


def blank(
    text: str, start: int, end: int, options: Sequence[Option], edits: Sequence[Edit] = ()
) -> Blank:
    """In place of `text[start:end]`, with those of the `edits` made that lie around it."""

    def edited(first: int, last: int, side: list[Edit]) -> str:
        near = [edit for edit in side if first <= edit.start and edit.end <= last]
        moved = (edit._replace(start=edit.start - first, end=edit.end - first) for edit in near)
        return Rewrite.of(text[first:last], moved).text

    before = edited(max(0, start - _CONTEXT), start, [e for e in edits if e.end <= start])
    after = edited(end, end + _CONTEXT, [e for e in edits if e.start >= end])
    return Blank(before, after, tuple(options))


def if_plausible(text: str, change: Change, tolerance: float = _TOLERANCE) -> Doubt:
    """The change, unless its new word fits much worse than the old one did."""
    start, end, old, new, _ = change.edits[0]
    blanks = blank(text, start, end, [old]), blank(text, start, end, [new], change.edits)
    return Doubt(blanks, lambda found: change if found[0][0] - found[1][0] <= tolerance else None)


def likeliest(text: str, changes: Sequence[Change], leads: Sequence[float] = ()) -> Doubt:
    """Of several changes to one word. `leads` are added to their log-probabilities."""

    def settle(answers: list[Answer]) -> Change:
        scores = [answer[0] for answer in answers]
        for n, lead in enumerate(leads):
            scores[n] += lead
        return changes[scores.index(max(scores))]

    words = [change.edits[0] for change in changes]
    pairs = zip(words, changes, strict=True)
    return Doubt([blank(text, w.start, w.end, [w.new], c.edits) for w, c in pairs], settle)
