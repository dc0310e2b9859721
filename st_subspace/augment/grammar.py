"""All that the augmenter asks of a language, and the answers for one that it has no rules for."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

from st_subspace.augment.candidates import Candidate
from st_subspace.augment.choices import Choice
from st_subspace.augment.edits import Change
from st_subspace.augment.pairs import PairTable
from st_subspace.augment.tokens import Tokens

RowChanges = list[list[Change]]  # for each text of a row


class Grammar(Protocol):
    """`Any` is what `read` gives: `Tokens`, with whatever else the language needs to know."""

    def table(self, pairs: PairTable) -> PairTable:
        """The pairs, with the words and forms that the language adds."""

    def read(self, text: str, protected: Sequence[re.Pattern[str]]) -> Tokens: ...

    def choose(self, tokens: Any, candidate: Candidate) -> Choice:
        """What the candidate becomes, with the repairs that this needs around it."""

    def reconcile(self, row: Sequence[Any], changes: RowChanges, partly: bool) -> RowChanges:
        """Drop the changes that clash. If only some will be made, tie those that go together."""


class WholeWords:
    """A user's own pairs, in any language that has spaces."""

    def table(self, pairs: PairTable) -> PairTable:
        return pairs

    def read(self, text: str, protected: Sequence[re.Pattern[str]]) -> Tokens:
        return Tokens(text, protected)

    def choose(self, tokens: Tokens, candidate: Candidate) -> Choice:
        start, stop, entry = candidate
        edit = tokens.edit(start, stop, entry.partner, entry.source)
        return Change(entry.word.lower(), entry.forward, entry.confidence, (edit,))

    def reconcile(self, row: Sequence[Tokens], changes: RowChanges, partly: bool) -> RowChanges:
        return changes
