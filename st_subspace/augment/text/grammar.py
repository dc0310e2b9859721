"""All that the augmenter asks of a language, and the choices that it can get for an answer."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from st_subspace.augment.text.edits import Change, Edit, Rewrite, ScoredEdit
from st_subspace.augment.text.lookup import Candidate, PairTable
from st_subspace.augment.text.tokens import Tokens

_CONTEXT = 160  # characters on each side of a blank
_TOLERANCE = 5.0  # in nats a token: how much less likely a new word may be than the old

Option = str | frozenset[str]
Answer = list[float]  # for each of a blank's options, its log-probability

RowChanges = list[list[Change]]  # for each text of a row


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

    def settle(answers: list[Answer]) -> Change | None:
        (old_fit,), (new_fit,) = answers
        return change if old_fit - new_fit <= tolerance else None

    return Doubt(blanks, settle)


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


class Named(NamedTuple):
    """A person whom a row names, and where: the text, and the places of the name's tokens."""

    group: int | None  # that the name suggests
    places: frozenset[tuple[int, int]]


class People(Protocol):
    """For an attribute whose groups show in names. A name is read across the whole row."""

    def named(self, row: Sequence[Any]) -> list[Named]: ...

    def telling(self, named: Sequence[Named], groups: Collection[int]) -> list[Named]:
        """Those whose names count, in a row whose words name these `groups`."""

    def renamed(
        self, row: Sequence[Any], named: Sequence[Named], targets: Mapping[int, int]
    ) -> RowChanges | None:
        """Each gets a name of the target of their group. None if the row is to stay whole."""


class Grammar(Protocol):
    """`Any` is what `read` gives: `Tokens`, with whatever else the language needs to know."""

    @property
    def people(self) -> People | None: ...

    def table(self, pairs: PairTable) -> PairTable:
        """The pairs, with the words and forms that the language adds."""

    def read(self, text: str, protected: Sequence[re.Pattern[str]]) -> Tokens: ...

    def choose(self, tokens: Any, candidate: Candidate) -> Choice:
        """What the candidate becomes, with the repairs that this needs around it."""

    def reconcile(self, row: Sequence[Any], changes: RowChanges, partly: bool) -> RowChanges:
        """Drop the changes that clash. If only some will be made, tie those that go together."""


class WholeWords:
    """A user's own pairs, in any language that has spaces."""

    people = None

    def table(self, pairs: PairTable) -> PairTable:
        return pairs

    def read(self, text: str, protected: Sequence[re.Pattern[str]]) -> Tokens:
        return Tokens(text, protected)

    def choose(self, tokens: Tokens, candidate: Candidate) -> Choice:
        start, stop, entry = candidate
        edit = tokens.edit(start, stop, entry.partner, entry.source)
        if entry.source == "learned":
            edit = ScoredEdit.of(_with_elision(edit, tokens, stop), entry.confidence)
            # Nothing says which words agree, so all edits in one direction are made together.
            return Change(str(entry.forward), entry.forward, entry.confidence, (edit,))
        return Change(entry.word.lower(), entry.forward, entry.confidence, (edit,))

    def reconcile(self, row: Sequence[Tokens], changes: RowChanges, partly: bool) -> RowChanges:
        return changes


def _with_elision(edit: Edit, tokens: Tokens, following: int) -> Edit:
    """Put a space after the new word, or none if it ends in an apostrophe, as "l'" does."""
    start, end, old, new, source = edit
    new = new.replace("' ", "'")
    gap = tokens.gap(following) if tokens[following][:1].isalpha() else None
    if new.endswith("'") and gap == " ":
        end, old = end + 1, f"{old} "
    elif not new.endswith("'") and gap == "":
        new += " "
    return Edit(start, end, old, new.replace("'", "’") if "’" in tokens.text else new, source)
