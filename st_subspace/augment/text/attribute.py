"""One attribute's walk: from texts to candidates, to choices, to the changes that can be made."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, cast

from st_subspace.augment.text.checking import MaskedCheck
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import Choice, Grammar, RowChanges, WholeWords
from st_subspace.augment.text.lookup import Candidate, PairTable, builtin_table, candidates
from st_subspace.augment.text.tokens import Tokens


@dataclass(frozen=True)
class _Language:
    """How a text is read, and where its words are looked up."""

    grammar: Grammar
    table: PairTable


@dataclass(frozen=True)
class Attribute:
    """What to flip, with the options of `ReflectionAugmenter` that limit it."""

    source: str | PairTable  # a built-in's name, or the user's own pairs
    grammar: Grammar
    direction: str
    probability: float
    max_edits: int | None
    min_confidence: float
    protected: tuple[re.Pattern[str], ...]
    check: MaskedCheck | None
    language_guard: bool
    one_word_only: bool = False  # a row is left alone where more than one word would change

    def __getstate__(self) -> dict[str, Any]:
        """Without the tables, so that use does not change a dataset's fingerprint."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def only_english(self) -> bool:
        return self.language_guard and isinstance(self.source, str)

    @cached_property
    def _english(self) -> _Language:
        pairs = builtin_table(self.source) if isinstance(self.source, str) else self.source
        return _Language(self.grammar, self.grammar.table(pairs))

    @cached_property
    def _foreign(self) -> _Language:
        if not isinstance(self.source, str):
            return _Language(WholeWords(), self.source)
        return _Language(self.grammar, PairTable()) if self.language_guard else self._english

    def changes(
        self, rows: Sequence[Sequence[str]], foreign: Sequence[Sequence[bool]], partly: bool
    ) -> list[RowChanges]:
        """`foreign` says which texts are not in English, and `partly` that variants are wanted."""
        languages = [
            [self._foreign if other else self._english for other in row] for row in foreign
        ]
        self._english.table.prepare(text for row in rows for text in row)
        if any(map(any, foreign)):
            self._foreign.table.prepare(text for row in rows for text in row)

        read: dict[int, list[Tokens]] = {}  # only the rows that may have a listed word
        choices: list[list[Choice]] = []  # for each of their texts
        for n, row in enumerate(rows):
            texts = list(zip(row, languages[n], strict=True))
            if not any(language.table.may_match(text) for text, language in texts):
                continue
            read[n] = []
            for text, language in texts:
                tokens = language.grammar.read(text, self.protected)
                words = self._candidates(tokens, language.table)
                choices.append([language.grammar.choose(tokens, word) for word in words])
                read[n].append(tokens)

        settled = self._settled(choices)
        partly |= self.probability < 1 or self.max_edits is not None or self.min_confidence > 0
        result: list[RowChanges] = [[[]] * len(row) for row in rows]
        for n, row_tokens in read.items():
            found = list(islice(settled, len(row_tokens)))
            if any(found) and all(language.grammar is self.grammar for language in languages[n]):
                found = self.grammar.reconcile(row_tokens, found, partly)
            result[n] = list(map(self._wanted, found))
        return result

    def _candidates(self, tokens: Tokens, table: PairTable) -> Iterator[Candidate]:
        """A live mirror's unsure guess is no word of the attribute, and holds back no pronoun."""
        least = 0 if isinstance(self.source, str) else self.min_confidence
        return (one for one in candidates(tokens, table) if one.entry.confidence >= least)

    def _settled(self, choices: list[list[Choice]]) -> Iterator[list[Change]]:
        """For each text, its changes. The model gets the doubts of all texts at once."""
        flat = [choice for own in choices for choice in own]
        settled = iter(self.check.settle(flat) if self.check else cast("list[Change | None]", flat))
        return (list(filter(None, islice(settled, len(own)))) for own in choices)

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
