"""One attribute's walk: from texts to candidates, to choices, to the changes that can be made."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, cast

from st_subspace.augment.candidates import candidates
from st_subspace.augment.checking import MaskedCheck
from st_subspace.augment.edits import Change
from st_subspace.augment.grammar import Grammar, RowChanges, WholeWords
from st_subspace.augment.pairs import PairTable, builtin_table


@dataclass(frozen=True)
class Attribute:
    source: str | PairTable  # a built-in's name, or the user's own pairs
    grammar: Grammar
    direction: str
    probability: float
    max_edits: int | None
    min_confidence: float
    protected: tuple[re.Pattern[str], ...]
    check: MaskedCheck | None
    language_guard: bool

    def __getstate__(self) -> dict[str, Any]:
        """Without the tables, so that use does not change a dataset's fingerprint."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def only_english(self) -> bool:
        return self.language_guard and isinstance(self.source, str)

    @cached_property
    def _english(self) -> tuple[Grammar, PairTable]:
        pairs = builtin_table(self.source) if isinstance(self.source, str) else self.source
        return self.grammar, self.grammar.table(pairs)

    @cached_property
    def _foreign(self) -> tuple[Grammar, PairTable]:
        if not isinstance(self.source, str):
            return WholeWords(), self.source
        return (self.grammar, PairTable()) if self.language_guard else self._english

    def changes(
        self, rows: Sequence[Sequence[str]], foreign: Sequence[Sequence[bool]]
    ) -> list[RowChanges]:
        """`foreign` says which texts are not in English."""
        texts = [text for row in rows for text in row]
        ways = [self._foreign if other else self._english for row in foreign for other in row]
        tokens, choices = [], []
        for way in dict.fromkeys(ways):
            way[1].prepare(text for text, own in zip(texts, ways, strict=True) if own == way)
        for text, (grammar, table) in zip(texts, ways, strict=True):
            read = grammar.read(text, self.protected)
            tokens.append(read)
            choices.append([grammar.choose(read, one) for one in candidates(read, table)])
        if self.check:
            settled = iter(self.check.settle([choice for own in choices for choice in own]))
            choices = [list(islice(settled, len(own))) for own in choices]
        changes = [list(filter(None, own)) for own in cast("list[list[Change | None]]", choices)]
        result, end = [], 0
        for row in rows:
            start, end = end, end + len(row)
            found = changes[start:end]
            if any(found):
                if all(grammar is self.grammar for grammar, _ in ways[start:end]):
                    found = self.grammar.reconcile(tokens[start:end], found)
                found = list(map(self._wanted, found))
            result.append(found)
        return result

    def _wanted(self, changes: Iterable[Change]) -> list[Change]:
        """Of two changes that need the same word edited, the first."""
        kept, edited = [], set[int]()
        for change in changes:
            is_refused = self.direction == ("backward" if change.forward else "forward")
            if is_refused or change.confidence < self.min_confidence:
                continue
            if edited.isdisjoint(places := [edit.start for edit in change.edits]):
                kept.append(change)
                edited.update(places)
        return kept
