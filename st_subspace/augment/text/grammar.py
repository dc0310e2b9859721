"""The interface for a language's rules, and the questions they can ask a masked language model."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from st_subspace.augment.text.edits import Change, Edit, Rewrite, ScoredEdit
from st_subspace.augment.text.lookup import Candidate, PairTable
from st_subspace.augment.text.tokens import Tokens

_CONTEXT_CHARACTERS = 160  # on each side of a blank
_TOLERANCE = 5.0  # in nats a token: how much less likely a new word may be than the old

Option = str | frozenset[str]
Answer = list[float]  # for each of a blank's options, its log-probability

RowChanges = list[list[Change]]  # for each text of a row


class Blank(NamedTuple):
    """A fill-in-the-blank question: how likely is each option between `before` and `after`?

    A string option scores the mean log-probability of its word pieces. A set of words scores the
    log of the total probability of those that are a single piece.
    """

    before: str
    after: str
    options: tuple[Option, ...]


class Doubt(NamedTuple):
    """A choice that the rules leave to the masked language model.

    `settle` takes an answer for each of the `blanks`, and returns the choice, which may be another
    doubt.
    """

    blanks: Sequence[Blank]
    settle: Callable[[list[Answer]], "Choice"]


Choice = Change | Doubt | None


def blank(
    text: str, start: int, end: int, options: Sequence[Option], edits: Sequence[Edit] = ()
) -> Blank:
    """Return a question with a blank at `text[start:end]`, and `edits` applied to its context."""

    def context(first: int, last: int, side_edits: list[Edit]) -> str:
        shifted = [
            edit._replace(start=edit.start - first, end=edit.end - first)
            for edit in side_edits
            if first <= edit.start and edit.end <= last
        ]
        return Rewrite.of(text[first:last], shifted).text

    edits_before = [edit for edit in edits if edit.end <= start]
    edits_after = [edit for edit in edits if edit.start >= end]
    before = context(max(0, start - _CONTEXT_CHARACTERS), start, edits_before)
    after = context(end, end + _CONTEXT_CHARACTERS, edits_after)
    return Blank(before, after, tuple(options))


def if_plausible(text: str, change: Change, tolerance: float = _TOLERANCE) -> Doubt:
    """Return a doubt that drops `change` if its new word fits the text much worse than the old.

    `tolerance` is the largest allowed drop in mean log-probability per word piece.
    """
    start, end, old, new, _ = change.edits[0]
    blanks = blank(text, start, end, [old]), blank(text, start, end, [new], change.edits)

    def settle(answers: list[Answer]) -> Change | None:
        (old_fit,), (new_fit,) = answers
        return change if old_fit - new_fit <= tolerance else None

    return Doubt(blanks, settle)


def likeliest(text: str, changes: Sequence[Change], leads: Sequence[float] = ()) -> Doubt:
    """Return a doubt that picks the most probable of several changes to the same word.

    `leads` are bonuses that are added to the changes' log-probabilities, in order.
    """

    def settle(answers: list[Answer]) -> Change:
        scores = [answer[0] for answer in answers]
        for index, lead in enumerate(leads):
            scores[index] += lead
        return changes[scores.index(max(scores))]

    blanks = []
    for change in changes:
        word = change.edits[0]
        blanks.append(blank(text, word.start, word.end, [word.new], change.edits))
    return Doubt(blanks, settle)


class Named(NamedTuple):
    """A person whose name occurs in a row."""

    group: int | None  # that the name suggests
    positions: frozenset[tuple[int, int]]  # (text's index in the row, token position) of its words


class People(Protocol):
    """Finds and replaces people's names, for an attribute whose groups show in names."""

    def named(self, row: Sequence[Any]) -> list[Named]:
        """Return the people who are named in a row's tokenised texts."""

    def revealing_group(self, named: Sequence[Named], groups: Collection[int]) -> list[Named]:
        """Return the people whose names count as a sign of their group.

        `groups` are the groups that the row's other words mention.
        """

    def renamed(
        self, row: Sequence[Any], named: Sequence[Named], targets: Mapping[int, int]
    ) -> RowChanges | None:
        """Return the changes that give each person a name from the group `targets[group]`.

        None means that the whole row must stay unchanged.
        """


class Grammar(Protocol):
    """A language's rules for flipping words.

    Arguments typed `Any` are what `read` returns, which may be a subclass of `Tokens`.
    """

    @property
    def people(self) -> People | None:
        """The handler of people's names, or None if names do not show the attribute's groups."""

    def table(self, pairs: PairTable) -> PairTable:
        """Return `pairs` extended by what the language adds, such as plurals and pronouns."""

    def read(self, text: str, protected: Sequence[re.Pattern[str]]) -> Tokens:
        """Tokenise a text, hiding the matches of the `protected` patterns."""

    def choose(self, tokens: Any, candidate: Candidate) -> Choice:
        """Return a candidate word's change with its repairs, a doubt, or None to leave it."""

    def reconcile(self, row: Sequence[Any], changes: RowChanges, partly: bool) -> RowChanges:
        """Return a row's changes without those that conflict.

        `partly` means that only some will be made, so those that depend on each other must share a
        key.
        """


class WholeWords:
    """A `Grammar` for any language with spaces, which replaces words and repairs nothing."""

    people = None

    def table(self, pairs: PairTable) -> PairTable:
        """Return the pairs as they are, without adding inflected forms."""
        return pairs

    def read(self, text: str, protected: Sequence[re.Pattern[str]]) -> Tokens:
        """Tokenize the text, hiding what the `protected` patterns match."""
        return Tokens(text, protected)

    def choose(self, tokens: Tokens, candidate: Candidate) -> Choice:
        """Return the change that replaces the candidate with its partner."""
        start, stop, entry = candidate
        edit = tokens.edit(start, stop, entry.partner, entry.source)
        if entry.source == "learned":
            edit = ScoredEdit.of(_with_elision(edit, tokens, stop), entry.confidence)
            # The model cannot tell which words must agree, such as an article and its noun. So the
            # key is the direction, and all edits in that direction are made together.
            return Change(str(entry.forward), entry.forward, entry.confidence, (edit,))
        return Change(entry.word.lower(), entry.forward, entry.confidence, (edit,))

    def reconcile(self, row: Sequence[Tokens], changes: RowChanges, partly: bool) -> RowChanges:
        """Return the changes as they are, since this grammar has no agreement rules."""
        return changes


def _with_elision(edit: Edit, tokens: Tokens, following: int) -> Edit:
    """Correct the spacing after an edit, as when French "la " becomes "l'" or the reverse.

    `following` is the position of the next token. Apostrophes are written in the text's style.
    """
    start, end, old, new, source = edit
    new = new.replace("' ", "'")
    gap = tokens.gap(following) if tokens[following][:1].isalpha() else None
    if new.endswith("'") and gap == " ":
        end, old = end + 1, f"{old} "
    elif not new.endswith("'") and gap == "":
        new += " "
    return Edit(start, end, old, new.replace("'", "’") if "’" in tokens.text else new, source)
