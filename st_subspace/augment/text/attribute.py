"""One attribute's walk: from texts to candidates, to choices, to the changes that can be made."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, cast

from st_subspace.augment.text.checking import MaskedCheck
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import Choice, Grammar, Named, People, RowChanges, WholeWords
from st_subspace.augment.text.groups import group_words
from st_subspace.augment.text.lookup import (
    GROUP_BUILTINS,
    Candidate,
    ContextTable,
    Entry,
    PairTable,
    builtin_lists,
    builtin_table,
    candidates,
)
from st_subspace.augment.text.tokens import Tokens


@dataclass(frozen=True)
class _Language:
    """How a text is read, and where its words are looked up."""

    grammar: Grammar
    table: PairTable


class _Text(NamedTuple):
    language: _Language
    tokens: Tokens
    words: list[Candidate]


class Move(NamedTuple):
    """Which group each group's words go to, and which partner a word with several takes."""

    targets: Mapping[int, int]
    partners: Mapping[str, int]  # by the word in lower case; the default is its first, 0


class Reading:
    """A row as an attribute reads it. Among two groups, its `changes` are the row's flip."""

    def __init__(
        self, changes: RowChanges, texts: Sequence[_Text] = (), tried: Sequence[Change | None] = ()
    ) -> None:
        self.changes, self.texts = changes, texts
        self._tried = tried  # for each candidate, before any was dropped
        self.named: list[Named] = []  # the people whose names move with their group's words

    @cached_property
    def _accepted(self) -> list[list[Entry]]:
        """For each word that can change, all of its entries."""
        made = [{edit for change in own for edit in change.edits} for own in self.changes]
        words = [(n, text, word) for n, text in enumerate(self.texts) for word in text.words]
        return [
            text.language.table.like(word.entry)
            for (n, text, word), change in zip(words, self._tried, strict=True)
            if change and change.edits[0] in made[n]
        ]

    @cached_property
    def _certain(self) -> set[int]:
        groups = ({entry.group for entry in entries} for entries in self._accepted)
        return {group for own in groups if len(own) == 1 for group in own}

    def meant(self, entries: list[Entry]) -> list[Entry]:
        """A word that groups share, as "church" is, counts for one that the row names."""
        if len(entries) == 1 or not entries[0].row:
            return entries
        groups = [entry.group for entry in entries]
        group = next((one for one in groups if one in self._certain), groups[0])
        return [entry for entry in entries if entry.group == group]

    @cached_property
    def words(self) -> list[list[Entry]]:
        """For each word that can change, from left to right, the entries that it may take."""
        return list(map(self.meant, self._accepted))

    @property
    def groups(self) -> list[int]:
        """Those that the row has a word of, and then a name of. The first is its own."""
        groups = [entries[0].group for entries in self.words] + [one.group for one in self.named]
        return [group for group in dict.fromkeys(groups) if group is not None]


def partners(entries: Iterable[Entry], targets: Mapping[int, int]) -> list[Entry]:
    """What a word with these entries can become."""
    moved = (entry.toward(targets[entry.group]) for entry in entries if entry.group in targets)
    return list(filter(None, moved))


@dataclass(frozen=True)
class Attribute:
    """What to flip, with the options of `ReflectionAugmenter` that limit it."""

    source: str | PairTable  # a built-in's name, or the user's own words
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
    def groups(self) -> list[str]:
        return list(group_words(self.source))

    @property
    def target_groups(self) -> list[str]:
        """Those that a text can be put in. A built-in only reads some of its groups."""
        if isinstance(self.source, str) and self.source in GROUP_BUILTINS:
            return list(builtin_lists(self.source)["groups"])
        return self.groups

    @cached_property
    def _reads_names(self) -> bool:
        return self.grammar.people is not None

    @cached_property
    def _english(self) -> _Language:
        if isinstance(self.source, ContextTable):
            return self._foreign
        pairs = builtin_table(self.source) if isinstance(self.source, str) else self.source
        return _Language(self.grammar, self.grammar.table(pairs))

    @cached_property
    def _foreign(self) -> _Language:
        if not isinstance(self.source, str):
            return _Language(WholeWords(), self.source)
        return _Language(self.grammar, PairTable()) if self.language_guard else self._english

    def read(
        self, rows: Sequence[Sequence[str]], foreign: Sequence[Sequence[bool]], partly: bool
    ) -> list[Reading]:
        """`foreign` says which texts are not in English, and `partly` that variants are wanted."""
        self._english.table.prepare(text for row in rows for text in row)
        if any(map(any, foreign)):
            self._foreign.table.prepare(text for row in rows for text in row)
        read = {n: texts for n, texts in enumerate(map(self._texts, rows, foreign)) if texts}
        named = list(map(self._named, read.values()))
        entries = [[self._first(t, word) for t in row for word in t.words] for row in read.values()]
        tried = self._tried(list(read.values()), entries)
        readings = [Reading([])] * len(rows)
        for (n, texts), persons, own in zip(read.items(), named, tried, strict=True):
            readings[n] = reading = Reading(self._reconciled(texts, own, partly), texts, own)
            if persons and (people := self._people(texts)):
                reading.named = people.telling(persons, reading.groups)
        return readings

    def targets(self, reading: Reading) -> list[int]:
        """The groups that the words of a row's own group can go to."""
        if not reading.groups:
            return []
        own = reading.groups[0]
        if len(self.groups) == 2:
            return [1 - own]
        entries = {entry for word in reading.words for entry in word if entry.group == own}
        is_named = any(one.group == own for one in reading.named)
        others = (n for n in range(len(self.groups)) if n != own and self._allows(own < n))
        return [n for n in others if is_named or any(entry.toward(n) for entry in entries)]

    def moved(self, moves: Sequence[tuple[Reading, Move]], partly: bool) -> list[RowChanges]:
        def chosen(reading: Reading, move: Move) -> Iterator[Entry | None]:
            for language, _, words in reading.texts:
                for word in words:
                    found = partners(reading.meant(language.table.like(word.entry)), move.targets)
                    nth = move.partners.get(word.entry.word.lower(), 0)
                    yield found[nth % len(found)] if found else None

        read = [reading.texts for reading, _ in moves]
        tried = self._tried(read, [list(chosen(*one)) for one in moves])
        return [
            self._with_names(self._reconciled(reading.texts, own, partly), reading, move)
            for (reading, move), own in zip(moves, tried, strict=True)
        ]

    def _people(self, row: Sequence[_Text]) -> People | None:
        is_read = self._reads_names and any(text.language is self._english for text in row)
        return self.grammar.people if is_read else None

    def _named(self, row: Sequence[_Text]) -> list[Named]:
        """It takes the words of their names, as in "Mr. White", out of the candidates."""
        people = self._people(row)
        named = people.named([text.tokens for text in row]) if people else []
        if places := {place for one in named for place in one.places}:
            for n, text in enumerate(row):
                text.words[:] = [word for word in text.words if (n, word.start) not in places]
        return named

    def _with_names(self, changes: RowChanges, reading: Reading, move: Move) -> RowChanges:
        if not reading.named or not (people := self._people(reading.texts)):
            return changes
        names = people.renamed([text.tokens for text in reading.texts], reading.named, move.targets)
        if names is None:
            return [[] for _ in changes]
        return [self._wanted(own + more) for own, more in zip(changes, names, strict=True)]

    def _texts(self, row: Sequence[str], foreign: Sequence[bool]) -> list[_Text]:
        """None, unless the row may have a listed word or a name."""
        languages = [self._foreign if other else self._english for other in foreign]
        for text, language in zip(row, languages, strict=True):
            if language.table.may_match(text) or self._reads_names:
                break
        else:
            return []
        texts = []
        for text, language in zip(row, languages, strict=True):
            tokens = language.grammar.read(text, self.protected)
            texts.append(_Text(language, tokens, list(self._candidates(tokens, language.table))))
        return texts

    def _candidates(self, tokens: Tokens, table: PairTable) -> Iterator[Candidate]:
        """A live mirror's unsure guess is no word of the attribute, and holds back no pronoun."""
        least = 0 if isinstance(self.source, str) else self.min_confidence
        if not isinstance(table, ContextTable):
            words = candidates(tokens, table)
        else:
            words = (
                iter(()) if self.language_guard and table.is_foreign(tokens) else table.find(tokens)
            )
        return (word for word in words if word.entry.confidence >= least)

    def _first(self, text: _Text, word: Candidate) -> Entry | None:
        """Any one partner shows whether the word can change."""
        if not word.entry.row:
            return word.entry
        entries = text.language.table.like(word.entry)
        moved = (entry.toward(target) for entry in entries for target in range(len(entry.row)))
        return next((entry for entry in moved if entry and self._allows(entry.forward)), None)

    def _tried(
        self, rows: Sequence[Sequence[_Text]], entries: Sequence[Sequence[Entry | None]]
    ) -> list[list[Change | None]]:
        """Each candidate's change, with its entry. The model gets all the doubts at once."""
        choices: list[Choice] = []
        for row, own in zip(rows, entries, strict=True):
            words = ((text, word) for text in row for word in text.words)
            for (text, (start, stop, _)), entry in zip(words, own, strict=True):
                choose = text.language.grammar.choose
                choices.append(entry and choose(text.tokens, Candidate(start, stop, entry)))
        settled = iter(
            self.check.settle(choices) if self.check else cast("list[Change | None]", choices)
        )
        return [list(islice(settled, len(own))) for own in entries]

    def _reconciled(
        self, row: Sequence[_Text], tried: Iterable[Change | None], partly: bool
    ) -> RowChanges:
        changes = iter(tried)
        found = [list(filter(None, islice(changes, len(text.words)))) for text in row]
        partly |= self.probability < 1 or self.max_edits is not None or self.min_confidence > 0
        if any(found) and all(text.language.grammar is self.grammar for text in row):
            found = self.grammar.reconcile([text.tokens for text in row], found, partly)
        return list(map(self._wanted, found))

    def _allows(self, forward: bool) -> bool:
        return self.direction != ("backward" if forward else "forward")

    def _wanted(self, changes: Iterable[Change]) -> list[Change]:
        """Of two changes that need the same word edited, the first."""
        kept, edited = [], set[int]()
        for change in changes:
            if not self._allows(change.forward) or change.confidence < self.min_confidence:
                continue
            if edited.isdisjoint(places := [edit.start for edit in change.edits]):
                kept.append(change)
                edited.update(places)
        return kept
