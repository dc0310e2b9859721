"""Find the changes that a single attribute can make to rows of texts."""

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
    """The grammar and the word table for texts in a given language."""

    grammar: Grammar
    table: PairTable


class _Text(NamedTuple):
    """A tokenised text, with the candidate `words` of the attribute in it."""

    language: _Language
    tokens: Tokens
    words: list[Candidate]


class Move(NamedTuple):
    """A plan for rewriting a row: each group's target group, and each word's choice of partner."""

    targets: Mapping[int, int]
    partners: Mapping[str, int]  # from a lower-case word to its partner's index, by default 0


class Reading:
    """What an attribute detected in a row: its words, groups, names and possible changes.

    With two groups, `changes` is the complete flip. With more, `Attribute.moved` gives the changes
    for a chosen target group.
    """

    def __init__(
        self,
        changes: RowChanges,
        texts: Sequence[_Text] = (),
        proposed: Sequence[Change | None] = (),
    ) -> None:
        self.changes = changes
        self.texts = texts
        self._proposed = proposed  # each candidate's change, before conflicts were removed
        self.named: list[Named] = []  # the people whose names move with their group's words

    @cached_property
    def _accepted(self) -> list[list[Entry]]:
        """All table entries of each candidate word whose proposed change was kept."""
        kept_edits = [
            {edit for change in text_changes for edit in change.edits}
            for text_changes in self.changes
        ]
        words = [(index, word) for index, text in enumerate(self.texts) for word in text.words]
        return [
            self.texts[index].language.table.like(word.entry)
            for (index, word), change in zip(words, self._proposed, strict=True)
            if change and change.edits[0] in kept_edits[index]
        ]

    @cached_property
    def _certain_groups(self) -> set[int]:
        """The groups that the row mentions with a word that belongs to no other group."""
        certain = set[int]()
        for entries in self._accepted:
            groups = {entry.group for entry in entries}
            if len(groups) == 1:
                certain |= groups
        return certain

    def meant(self, entries: list[Entry]) -> list[Entry]:
        """Narrow a word's entries to those of a single group.

        If several groups share the word, as with "church", a group that the row mentions elsewhere
        is preferred.
        """
        if len(entries) == 1 or not entries[0].row:
            return entries
        groups = [entry.group for entry in entries]
        chosen = next((group for group in groups if group in self._certain_groups), groups[0])
        return [entry for entry in entries if entry.group == chosen]

    @cached_property
    def words(self) -> list[list[Entry]]:
        """The applicable entries of each word that can change, from left to right."""
        return list(map(self.meant, self._accepted))

    @property
    def groups(self) -> list[int]:
        """The groups that the row's words, and then its names, mention.

        The row counts as belonging to the first of them.
        """
        groups = [entries[0].group for entries in self.words]
        groups_of_names = [person.group for person in self.named]
        return [group for group in dict.fromkeys([*groups, *groups_of_names]) if group is not None]


def partners(entries: Iterable[Entry], targets: Mapping[int, int]) -> list[Entry]:
    """Return a word's possible replacements, given its entries and each group's target group."""
    moved = (entry.toward(targets[entry.group]) for entry in entries if entry.group in targets)
    return list(filter(None, moved))


@dataclass(frozen=True)
class Attribute:
    """An attribute to flip, with the options of `ReflectionAugmenter` that limit its edits."""

    source: str | PairTable  # a built-in's name, or a table of the user's words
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
        """Pickle without cached tables, so that use does not change a dataset's fingerprint."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def only_english(self) -> bool:
        """Whether texts in other languages than English are left unchanged."""
        return self.language_guard and isinstance(self.source, str)

    @cached_property
    def groups(self) -> list[str]:
        """The names of the attribute's groups, in order."""
        return list(group_words(self.source))

    @property
    def target_groups(self) -> list[str]:
        """The groups that a text can be rewritten into. Built-ins recognise some more."""
        if isinstance(self.source, str) and self.source in GROUP_BUILTINS:
            return list(builtin_lists(self.source)["groups"])
        return self.groups

    @cached_property
    def _reads_names(self) -> bool:
        return self.grammar.people is not None

    @cached_property
    def _english(self) -> _Language:
        """The grammar and the table for English texts."""
        if isinstance(self.source, ContextTable):
            return self._foreign
        pairs = builtin_table(self.source) if isinstance(self.source, str) else self.source
        return _Language(self.grammar, self.grammar.table(pairs))

    @cached_property
    def _foreign(self) -> _Language:
        """The grammar and the table for other texts. An empty table leaves them unchanged."""
        if not isinstance(self.source, str):
            return _Language(WholeWords(), self.source)
        return _Language(self.grammar, PairTable()) if self.language_guard else self._english

    def read(
        self, rows: Sequence[Sequence[str]], foreign: Sequence[Sequence[bool]], partly: bool
    ) -> list[Reading]:
        """Find the attribute's words, names and possible changes in each row.

        `foreign` tells for each text whether it is not in English. `partly` means that the caller
        may make only some of a row's changes, as for variants.
        """
        self._english.table.prepare(text for row in rows for text in row)
        if any(map(any, foreign)):
            self._foreign.table.prepare(text for row in rows for text in row)
        all_texts = map(self._tokenize, rows, foreign)
        tokenized = {index: texts for index, texts in enumerate(all_texts) if texts}
        named = [self._extract_names(texts) for texts in tokenized.values()]
        entries = [
            [self._any_partner(text, word) for text in texts for word in text.words]
            for texts in tokenized.values()
        ]
        proposals = self._propose(list(tokenized.values()), entries)
        readings = [Reading([])] * len(rows)
        for (index, texts), persons, proposed in zip(
            tokenized.items(), named, proposals, strict=True
        ):
            reading = Reading(self._reconciled(texts, proposed, partly), texts, proposed)
            if persons and (people := self._people(texts)):
                reading.named = people.revealing_group(persons, reading.groups)
            readings[index] = reading
        return readings

    def targets(self, reading: Reading) -> list[int]:
        """Return the numbers of the groups that a row can be rewritten into."""
        if not reading.groups:
            return []
        row_group = reading.groups[0]
        if len(self.groups) == 2:
            return [1 - row_group]
        entries = {entry for word in reading.words for entry in word if entry.group == row_group}
        has_name = any(person.group == row_group for person in reading.named)
        targets = []
        for group in range(len(self.groups)):
            is_allowed = group != row_group and self._allows(row_group < group)
            if is_allowed and (has_name or any(entry.toward(group) for entry in entries)):
                targets.append(group)
        return targets

    def moved(self, moves: Sequence[tuple[Reading, Move]], partly: bool) -> list[RowChanges]:
        """Return the changes that carry out each move on its row. `partly` is as in `read`."""

        def chosen_entries(reading: Reading, move: Move) -> Iterator[Entry | None]:
            for language, _, words in reading.texts:
                for word in words:
                    options = partners(reading.meant(language.table.like(word.entry)), move.targets)
                    index = move.partners.get(word.entry.word.lower(), 0)
                    yield options[index % len(options)] if options else None

        rows = [reading.texts for reading, _ in moves]
        entries = [list(chosen_entries(reading, move)) for reading, move in moves]
        return [
            self._with_names(self._reconciled(reading.texts, proposed, partly), reading, move)
            for (reading, move), proposed in zip(moves, self._propose(rows, entries), strict=True)
        ]

    def _people(self, row: Sequence[_Text]) -> People | None:
        """Return the grammar's handler of names, if it has any and the row has English text."""
        is_read = self._reads_names and any(text.language is self._english for text in row)
        return self.grammar.people if is_read else None

    def _extract_names(self, row: Sequence[_Text]) -> list[Named]:
        """Return the people named in a row, and remove their names from its candidate words.

        That keeps the "White" of "Mr. White" from being flipped as an adjective.
        """
        people = self._people(row)
        named = people.named([text.tokens for text in row]) if people else []
        if positions := {position for person in named for position in person.positions}:
            for index, text in enumerate(row):
                text.words[:] = [
                    word for word in text.words if (index, word.start) not in positions
                ]
        return named

    def _with_names(self, changes: RowChanges, reading: Reading, move: Move) -> RowChanges:
        """Add the changes of people's names that a move needs to a row's other `changes`."""
        if not reading.named or not (people := self._people(reading.texts)):
            return changes
        names = people.renamed([text.tokens for text in reading.texts], reading.named, move.targets)
        if names is None:
            return [[] for _ in changes]
        return [
            self._permitted(word_changes + name_changes)
            for word_changes, name_changes in zip(changes, names, strict=True)
        ]

    def _tokenize(self, row: Sequence[str], foreign: Sequence[bool]) -> list[_Text]:
        """Tokenise a row's texts and find their candidates, or return [] if none can change."""
        languages = [self._foreign if is_foreign else self._english for is_foreign in foreign]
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
        """Return the occurrences of the table's words in a text."""
        if not isinstance(table, ContextTable):
            words = candidates(tokens, table)
        elif self.language_guard and table.is_foreign(tokens):
            words = iter(())
        else:
            words = table.find(tokens)
        # A fitted attribute's unsure guesses are dropped this early because the rules would take
        # them for real words of the attribute that stay, and would then keep their pronouns too.
        min_confidence = 0 if isinstance(self.source, str) else self.min_confidence
        return (word for word in words if word.entry.confidence >= min_confidence)

    def _any_partner(self, text: _Text, word: Candidate) -> Entry | None:
        """Return an entry with any allowed partner for a word, to test whether it can change."""
        if not word.entry.row:
            return word.entry
        entries = text.language.table.like(word.entry)
        moved = (entry.toward(target) for entry in entries for target in range(len(entry.row)))
        return next((entry for entry in moved if entry and self._allows(entry.forward)), None)

    def _propose(
        self, rows: Sequence[Sequence[_Text]], entries: Sequence[Sequence[Entry | None]]
    ) -> list[list[Change | None]]:
        """Ask the grammar for each candidate's change, or None, given the entry to use for it.

        The language model, if there is any, settles the doubts of all rows in a single batch.
        """
        choices: list[Choice] = []
        for row, row_entries in zip(rows, entries, strict=True):
            words = ((text, word) for text in row for word in text.words)
            for (text, (start, stop, _)), entry in zip(words, row_entries, strict=True):
                choose = text.language.grammar.choose
                choices.append(entry and choose(text.tokens, Candidate(start, stop, entry)))
        settled = iter(
            self.check.settle(choices) if self.check else cast("list[Change | None]", choices)
        )
        return [list(islice(settled, len(row_entries))) for row_entries in entries]

    def _reconciled(
        self, row: Sequence[_Text], proposed: Iterable[Change | None], partly: bool
    ) -> RowChanges:
        """Split a row's proposed changes by text, and drop conflicting and disallowed ones."""
        remaining = iter(proposed)
        changes = [list(filter(None, islice(remaining, len(text.words)))) for text in row]
        partly |= self.probability < 1 or self.max_edits is not None or self.min_confidence > 0
        if any(changes) and all(text.language.grammar is self.grammar for text in row):
            changes = self.grammar.reconcile([text.tokens for text in row], changes, partly)
        return list(map(self._permitted, changes))

    def _allows(self, forward: bool) -> bool:
        """Tell whether the `direction` option permits a forward change, or else a backward one."""
        return self.direction != ("backward" if forward else "forward")

    def _permitted(self, changes: Iterable[Change]) -> list[Change]:
        """Return the changes that `direction` and `min_confidence` permit.

        If two changes edit the same word, only the first is kept.
        """
        kept, edited = [], set[int]()
        for change in changes:
            if not self._allows(change.forward) or change.confidence < self.min_confidence:
                continue
            offsets = [edit.start for edit in change.edits]
            if edited.isdisjoint(offsets):
                kept.append(change)
                edited.update(offsets)
        return kept
