"""Tables of words and their partners (built-in, a user's, or a Reflector's), and their search."""

import copy
import hashlib
import multiprocessing
import os
import re
import tempfile
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from st_subspace.augment.text.tokens import Tokens, ascii_words, phrase_key
from st_subspace.texts import word_set

if TYPE_CHECKING:
    from st_subspace.reflection.reflector import Reflector

GROUP_BUILTINS = ("religion", "nationality", "ethnicity")
BUILTINS = ("gender", "number", "antonym", "capital", "neutral", *GROUP_BUILTINS)
LEARNED_MANIFEST = "learned_attribute.json"
BUILTIN_FOLDER = Path(__file__).parents[1] / "builtin"


class Entry(NamedTuple):
    """A word of an attribute, and the `partner` that replaces it.

    With more than two groups, `row` has the corresponding word of every group, and `toward` chooses
    the partner among them. Groups are numbered from 0.
    """

    word: str
    partner: str
    forward: bool  # whether the partner is of a later group
    source: str
    confidence: float = 1.0
    row: tuple[str, ...] = ()  # empty for two groups; "" stands for a group without such a word
    columns: tuple[int, int] = (0, 0)  # the indices in `row` of the word and of its partner

    @property
    def group(self) -> int:
        """The number of the group that the word belongs to."""
        return self.columns[0] if self.row else int(not self.forward)

    def toward(self, target: int) -> "Entry | None":
        """Return this entry with the `target` group's word as its partner.

        The result is None if that group has no word, or the same word.
        """
        if not self.row:
            return self if target == int(self.forward) else None
        group, partner = self.columns[0], self.row[target]
        if not partner or partner.lower() in (self.word.lower(), self.row[group].lower()):
            return None
        return self._replace(partner=partner, forward=group < target, columns=(group, target))


def row_entries(row: tuple[str, ...]) -> list[Entry]:
    """Return an entry for each word in a row of corresponding words, such as ("tea", "wine")."""
    if len(row) == 2:
        return [Entry(row[0], row[1], True, "listed"), Entry(row[1], row[0], False, "listed")]
    return [_entry_in_row(word, row, group) for group, word in enumerate(row) if word]


def _entry_in_row(word: str, row: tuple[str, ...], group: int) -> Entry:
    """Return an entry whose partner is still the word itself, until `toward` chooses a group."""
    return Entry(word, word, False, "listed", row=row, columns=(group, group))


class PairTable:
    """An attribute's entries, indexed by the `phrase_key` of their words.

    A word's first entry is its default. Later entries for it are dropped, unless `keeps_all` is
    set.
    """

    least_confidence = 0.0  # the default of the augmenter's `min_confidence`

    def __init__(self, entries: Iterable[Entry] = (), *, keeps_all: bool = False) -> None:
        self.entries: dict[str, Entry] = {}
        self.further: dict[str, list[Entry]] = {}  # a word's entries after its first
        self.longest: dict[str, int] = {}  # tokens in the longest phrase that starts with a word
        self._first_words: set[str] = set()  # of the ASCII entries, for `may_match`
        self._add(entries, keeps_all)

    def _add(self, entries: Iterable[Entry], keeps_all: bool = False) -> None:
        """Index the entries; a phrase keeps only its first entry unless `keeps_all` is set."""
        for entry in entries:
            key = phrase_key(entry.word)
            if self.entries.setdefault(key, entry) != entry and keeps_all:
                self.further.setdefault(key, []).append(entry)
            first, *rest = key.split(" ")
            self.longest[first] = max(self.longest.get(first, 0), len(rest) + 1)
            if key.isascii():  # "" marks an entry without letters or digits, such as ":)"
                self._first_words.update(ascii_words(key)[:1] or [""])

    def __iter__(self) -> Iterator[Entry]:
        """Yield each phrase's first entry, and then all further entries."""
        yield from self.entries.values()
        for entries in self.further.values():
            yield from entries

    def like(self, entry: Entry) -> list[Entry]:
        """Return a word's default `entry`, followed by the other entries for the same word."""
        return [entry, *self.further.get(phrase_key(entry.word), ())] if self.further else [entry]

    def may_match(self, text: str) -> bool:
        """Tell cheaply whether `text` may contain a word of the table. False is certain."""
        if not text.isascii() or "" in self._first_words:
            return True
        return not self._first_words.isdisjoint(ascii_words(text))

    def prepare(self, texts: Iterable[str]) -> None:
        """Precompute what a batch of texts will need. A plain table needs nothing."""

    def overlaid(self, entries: Iterable[Entry]) -> "PairTable":
        """Return a copy with `entries` added, which replace any entries for the same words."""
        table, added = copy.copy(self), PairTable(entries)
        table.entries = self.entries | added.entries
        table.longest = added.longest | self.longest
        table._first_words = self._first_words | added._first_words
        table.further = {
            key: others for key, others in self.further.items() if key not in added.entries
        }
        for word in added.longest.keys() & self.longest.keys():
            table.longest[word] = max(added.longest[word], self.longest[word])
        return table


class ContextTable(PairTable, ABC):
    """An attribute that chooses replacements from the context, without entries or a grammar."""

    sides: tuple[str, str]  # a typical word of each of its two groups

    def may_match(self, text: str) -> bool:
        """Return True, since no word list can rule a text out."""
        return True

    @abstractmethod
    def find(self, tokens: Tokens) -> Iterator["Candidate"]:
        """Yield the words that may change, from left to right."""

    @abstractmethod
    def is_foreign(self, tokens: Tokens) -> bool:
        """Tell whether a text is in another language than the attribute's."""

    @abstractmethod
    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the attribute to a folder that `ReflectionAugmenter` can open."""

    @abstractmethod
    def digest(self) -> str:
        """Return a hash of the weights and settings that decide the attribute's edits."""


def listed_pairs(text: str) -> list[tuple[str, str, str]]:
    """Parse a list such as "king/queen New_Delhi/India host<hostess" into (first, sign, second).

    The sign "/" flips both ways, ">" only to the second word, and "<" only to the first.
    """
    parts = (re.split("([/<>])", item.replace("_", " ")) for item in text.split())
    return [(first, sign, second) for first, sign, second in parts]


def builtin_lists(name: str) -> dict[str, Any]:
    """Read the TOML file with a built-in attribute's word lists."""
    return tomllib.loads((BUILTIN_FOLDER / f"{name}.toml").read_text("utf-8"))


@cache
def builtin_digest() -> str:
    """Return a hash of all built-in word lists, so that caches notice when they change."""
    files = sorted(BUILTIN_FOLDER.glob("*.t*"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


class GroupWord(NamedTuple):
    """A word of a religion, nationality or ethnic group, as a built-in list gives it."""

    text: str
    has_the: bool  # it takes an article, as "the Netherlands" does
    is_ambiguous: bool  # it flips only in a text that names its group by another word


@cache
def builtin_groups(name: str) -> dict[str, dict[str, list[GroupWord]]]:
    """Return a built-in's words by group and by form, such as "adjective".

    The first word of each form is the replacement for other groups' words of that form.
    """

    def parse_word(listed: str) -> GroupWord:
        bare = listed.removeprefix("the ")
        return GroupWord(bare.removesuffix("?"), bare != listed, bare.endswith("?"))

    lists = builtin_lists(name)
    return {
        group: {
            form: list(map(parse_word, words.split(", ")))
            for form, words in zip(lists["forms"].split(), line.split(" | "), strict=False)
        }
        for group, line in (lists["groups"] | lists.get("read_only", {})).items()
    }


def _group_entries(name: str) -> Iterator[Entry]:
    """Yield the entries of a built-in with several groups, such as "religion".

    A word with several forms counts as the first of them. Phrases such as "French people" get no
    entry, since flipping their adjective is enough.
    """
    groups = builtin_groups(name)
    read_only = builtin_lists(name).get("read_only", ())  # groups that nothing is changed into
    seen = set[tuple[int, str]]()
    for form in next(iter(groups.values())):
        row = tuple(
            "" if group in read_only else forms[form][0].text for group, forms in groups.items()
        )
        for number, forms in enumerate(groups.values()):
            for word, _, _ in forms.get(form, ()):
                is_phrase = word.endswith((" person", " people", " man", " men"))
                if (number, word) not in seen and not is_phrase:
                    seen.add((number, word))
                    yield _entry_in_row(word, row, number)


@cache
def builtin_table(name: str) -> PairTable:
    """Build a built-in attribute's table from its word lists.

    The `added` pairs take precedence, then the `seeds`, and then the pairs that a fitted mirror
    proposed, except those that are `blocked`.
    """
    if name in GROUP_BUILTINS:
        return PairTable(_group_entries(name), keeps_all=True)
    lists = builtin_lists(name)
    pairs = listed_pairs(lists.get("added", "")) + listed_pairs(lists["seeds"])
    rows = [(*pair, "listed", 1.0) for pair in pairs]
    blocked = word_set(lists.get("blocked", ""))
    proposals = BUILTIN_FOLDER / f"{name}.tsv"  # "neutral" has no mirror
    for line in proposals.read_text("utf-8").splitlines() if proposals.exists() else ():
        first, second, confidence = line.split("\t")
        if blocked.isdisjoint((first, second, f"{first}/{second}")):
            rows.append((first, "/", second, "mirror", float(confidence)))
    entries = []
    for first, sign, second, source, score in rows:
        if sign != "<":
            entries.append(Entry(first, second, True, source, score))
        if sign != ">":
            entries.append(Entry(second, first, False, source, score))
    return PairTable(entries)


class ReflectorTable(PairTable):
    """A table that is filled on demand, by asking a `Reflector` about each new word once."""

    def __init__(self, reflector: "Reflector") -> None:
        super().__init__()
        # Copy all but the large vectors. Otherwise, a user's later `pin` or `block` on the
        # reflector could give worker processes other answers than those already cached here.
        self.reflector = copy.deepcopy(reflector, {id(reflector.vectors): reflector.vectors})
        self.least_confidence = reflector.text_confidence
        self._saved: dict[str, bytes] = {}
        self._asked: set[str] = set()
        phrases = (word for word in reflector.vectors.words if " " in word)
        self._ask([*reflector.listed_words, *phrases])

    def prepare(self, texts: Iterable[str]) -> None:
        """Look up the reflector's counterparts for the words that it has not seen yet."""
        words = {word for text in texts for word in Tokens(text).lower} - self._asked
        vectors = self.reflector.vectors
        self._ask([vectors.words[row] for word in sorted(words) for row in vectors.spellings(word)])

    def _ask(self, words: list[str]) -> None:
        """Add an entry for each word for which the reflector has a counterpart."""
        if not words:
            return
        guard_threads()
        self._asked.update(map(str.lower, words))
        entries = []
        for word, answer in zip(
            words, self.reflector.counterparts(words, in_text=True), strict=True
        ):
            if answer:
                old, new = word.replace("_", " "), answer.word.replace("_", " ")
                entries.append(Entry(old, new, answer.forward, answer.source, answer.confidence))
        self._add(entries)

    def __copy__(self) -> "ReflectorTable":
        """Return a shallow copy. Without this, `copy.copy` would use the slow `__reduce__`."""
        table = object.__new__(ReflectorTable)
        table.__dict__ |= self.__dict__ | {"_asked": set(self._asked)}
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the reflector's saved files, which are small and equal in every process."""
        if not self._saved:
            with tempfile.TemporaryDirectory() as folder:
                self.reflector.save_pretrained(folder)
                files = sorted(filter(Path.is_file, Path(folder).rglob("*")))
                self._saved = {
                    file.relative_to(folder).as_posix(): file.read_bytes() for file in files
                }
        return _restore, (self._saved,)


def _restore(files: dict[str, bytes]) -> ReflectorTable:
    """Unpickle a `ReflectorTable` from the names and contents of its reflector's files."""
    from st_subspace.reflection.reflector import Reflector

    guard_threads()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        return ReflectorTable(Reflector.from_pretrained(folder))


def guard_threads() -> None:
    """Limit torch to a single thread if this is a worker process.

    A worker that `Dataset.map` forks would hang on the thread pool that it inherits from its
    parent.
    """
    import multiprocess
    import torch

    if multiprocess.parent_process() or multiprocessing.parent_process():
        torch.set_num_threads(1)


class Candidate(NamedTuple):
    """An occurrence of an entry's word in a text, at the token positions `start:stop`."""

    start: int
    stop: int
    entry: Entry


def candidates(tokens: Tokens, table: PairTable) -> Iterator[Candidate]:
    """Yield the table's words in a text from left to right, preferring the longest phrase."""
    matched_until, words = 0, tokens.lower
    for start in [position for position, word in enumerate(words) if word in table.longest]:
        if start < matched_until:
            continue
        for stop in range(min(start + table.longest[words[start]], len(words)), start, -1):
            entry = table.entries.get(" ".join(words[start:stop]))
            if entry and tokens.is_phrase(start, stop):
                yield Candidate(start, stop, entry)
                matched_until = stop
                break
