"""Where words are looked up (a shipped list, a user's, or a Reflector), and found in a text."""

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
    """A word as it is listed, and what it becomes. Groups are counted from 0."""

    word: str
    partner: str
    forward: bool  # whether the partner is of a later group
    source: str
    confidence: float = 1.0
    row: tuple[str, ...] = ()  # among over two groups, each one's word, or "" if it has none
    columns: tuple[int, int] = (0, 0)  # the word's place in the row, and the partner's

    @property
    def group(self) -> int:
        return self.columns[0] if self.row else int(not self.forward)

    def toward(self, target: int) -> "Entry | None":
        """With its partner in that group, if it has one."""
        if not self.row:
            return self if target == int(self.forward) else None
        own, partner = self.columns[0], self.row[target]
        if not partner or partner.lower() in (self.word.lower(), self.row[own].lower()):
            return None
        return self._replace(partner=partner, forward=own < target, columns=(own, target))


def row_entries(row: tuple[str, ...]) -> list[Entry]:
    """An entry for each of the row's words. `toward` chooses among more than one partner."""
    if len(row) == 2:
        return [Entry(row[0], row[1], True, "listed"), Entry(row[1], row[0], False, "listed")]
    words = ((n, word) for n, word in enumerate(row) if word)
    return [Entry(word, word, False, "listed", 1.0, row, (n, n)) for n, word in words]


class PairTable:
    """Entries by `phrase_key`. The first for a word wins. If it `keeps_all`, others follow it."""

    least_confidence = 0.0  # what an entry needs in running text, unless the user says otherwise

    def __init__(self, entries: Iterable[Entry] = (), *, keeps_all: bool = False) -> None:
        self.entries: dict[str, Entry] = {}
        self.further: dict[str, list[Entry]] = {}  # after the first, for a word in several rows
        self.longest: dict[str, int] = {}  # tokens in the longest phrase that starts with a word
        self._openings: set[str] = set()  # each entry's first run of letters and digits
        self._add(entries, keeps_all)

    def _add(self, entries: Iterable[Entry], keeps_all: bool = False) -> None:
        for entry in entries:
            key = phrase_key(entry.word)
            if self.entries.setdefault(key, entry) != entry and keeps_all:
                self.further.setdefault(key, []).append(entry)
            first, *rest = key.split(" ")
            self.longest[first] = max(self.longest.get(first, 0), len(rest) + 1)
            self._openings.update(ascii_words(key)[:1] or [""] if key.isascii() else [])

    def __iter__(self) -> Iterator[Entry]:
        yield from self.entries.values()
        for entries in self.further.values():
            yield from entries

    def like(self, entry: Entry) -> list[Entry]:
        """The entry, and the further ones for its word."""
        return [entry, *self.further.get(phrase_key(entry.word), ())] if self.further else [entry]

    def may_match(self, text: str) -> bool:
        """False only if `text` has none of the words, and so need not be read."""
        if not text.isascii() or "" in self._openings:
            return True
        return not self._openings.isdisjoint(ascii_words(text))

    def prepare(self, texts: Iterable[str]) -> None:
        """Called before `texts` are rewritten."""

    def overlaid(self, entries: Iterable[Entry]) -> "PairTable":
        """A copy in which these entries win."""
        table, added = copy.copy(self), PairTable(entries)
        table.entries, table.longest = self.entries | added.entries, added.longest | self.longest
        table._openings = self._openings | added._openings
        table.further = {key: own for key, own in self.further.items() if key not in added.entries}
        for word in added.longest.keys() & self.longest.keys():
            table.longest[word] = max(added.longest[word], self.longest[word])
        return table


class ContextTable(PairTable, ABC):
    """An attribute that chooses by a word's context, and so needs neither entries nor a grammar."""

    sides: tuple[str, str]  # a typical word of each of its two groups

    def may_match(self, text: str) -> bool:
        return True

    @abstractmethod
    def find(self, tokens: Tokens) -> Iterator["Candidate"]:
        """Yield the words that may change, from left to right."""

    @abstractmethod
    def is_foreign(self, tokens: Tokens) -> bool:
        """Tell whether a text is in another language than the attribute's."""

    @abstractmethod
    def save(self, folder: str | os.PathLike[str]) -> None: ...

    @abstractmethod
    def digest(self) -> str:
        """Return a hash of all that decides its edits."""


def listed_pairs(text: str) -> list[tuple[str, str, str]]:
    """(first, sign, second) from a list such as "king/queen New_Delhi/India host<hostess"."""
    parts = (re.split("([/<>])", item.replace("_", " ")) for item in text.split())
    return [(first, sign, second) for first, sign, second in parts]


def builtin_lists(name: str) -> dict[str, Any]:
    return tomllib.loads((BUILTIN_FOLDER / f"{name}.toml").read_text("utf-8"))


@cache
def builtin_digest() -> str:
    files = sorted(BUILTIN_FOLDER.glob("*.t*"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


class GroupWord(NamedTuple):
    text: str
    has_the: bool
    is_ambiguous: bool  # it flips only in a text that names its group by another word


@cache
def builtin_groups(name: str) -> dict[str, dict[str, list[GroupWord]]]:
    """For each group and form, its words. The first is what other groups' words become."""

    def word(listed: str) -> GroupWord:
        bare = listed.removeprefix("the ")
        return GroupWord(bare.removesuffix("?"), bare != listed, bare.endswith("?"))

    lists = builtin_lists(name)
    return {
        group: {
            form: list(map(word, words.split(", ")))
            for form, words in zip(lists["forms"].split(), line.split(" | "), strict=False)
        }
        for group, line in (lists["groups"] | lists.get("read_only", {})).items()
    }


def _group_entries(name: str) -> Iterator[Entry]:
    """A word under its first form. "French people" is none, since its adjective flips."""
    groups, unused = builtin_groups(name), builtin_lists(name).get("read_only", ())
    seen = set[tuple[int, str]]()
    for form in next(iter(groups.values())):
        row = tuple("" if one in unused else forms[form][0].text for one, forms in groups.items())
        for n, forms in enumerate(groups.values()):
            for word, _, _ in forms.get(form, ()):
                is_phrase = word.endswith((" person", " people", " man", " men"))
                if (n, word) not in seen and not is_phrase:
                    seen.add((n, word))
                    yield Entry(word, word, False, "listed", 1.0, row, (n, n))


@cache
def builtin_table(name: str) -> PairTable:
    """The added pairs, the seeds, and those of the mirror's pairs that are not blocked."""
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
    return PairTable(
        Entry(word, partner, forward, source, confidence)
        for first, sign, second, source, confidence in rows
        for word, partner, forward in ((first, second, True), (second, first, False))
        if sign != ("<" if forward else ">")
    )


class ReflectorTable(PairTable):
    """Asks the reflector about each word of its vocabulary once, when a text first has it."""

    def __init__(self, reflector: "Reflector") -> None:
        super().__init__()
        # A copy, so that a later `pin` or `block` cannot make workers and their parent disagree.
        self.reflector = copy.deepcopy(reflector, {id(reflector.vectors): reflector.vectors})
        self.least_confidence = reflector.text_confidence
        self._saved: dict[str, bytes] = {}
        self._asked: set[str] = set()
        phrases = (word for word in reflector.vectors.words if " " in word)
        self._ask([*reflector.listed_words, *phrases])

    def prepare(self, texts: Iterable[str]) -> None:
        words = {word for text in texts for word in Tokens(text).lower} - self._asked
        vectors = self.reflector.vectors
        self._ask([vectors.words[row] for word in sorted(words) for row in vectors.spellings(word)])

    def _ask(self, words: list[str]) -> None:
        if not words:
            return
        guard_threads()
        self._asked.update(map(str.lower, words))
        answers = self.reflector.counterparts(words, in_text=True)
        self._add(
            Entry(
                word.replace("_", " "), c.word.replace("_", " "), c.forward, c.source, c.confidence
            )
            for word, c in zip(words, answers, strict=True)
            if c
        )

    def __copy__(self) -> "ReflectorTable":
        table = object.__new__(ReflectorTable)
        table.__dict__ |= self.__dict__ | {"_asked": set(self._asked)}
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        """As the saved folder, which is small and the same in every process."""
        if not self._saved:
            with tempfile.TemporaryDirectory() as folder:
                self.reflector.save_pretrained(folder)
                files = sorted(filter(Path.is_file, Path(folder).rglob("*")))
                self._saved = {p.relative_to(folder).as_posix(): p.read_bytes() for p in files}
        return _restore, (self._saved,)


def _restore(files: dict[str, bytes]) -> ReflectorTable:
    from st_subspace.reflection.reflector import Reflector

    guard_threads()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        return ReflectorTable(Reflector.from_pretrained(folder))


def guard_threads() -> None:
    """A worker that `Dataset.map` forks hangs if torch enters its parent's pool of threads."""
    import multiprocess
    import torch

    if multiprocess.parent_process() or multiprocessing.parent_process():
        torch.set_num_threads(1)


class Candidate(NamedTuple):
    """The tokens from `start` to `stop` spell the entry's word."""

    start: int
    stop: int
    entry: Entry


def candidates(tokens: Tokens, table: PairTable) -> Iterator[Candidate]:
    """From left to right, the longest phrase first, and never overlapping."""
    done, words = 0, tokens.lower
    for start in [place for place, word in enumerate(words) if word in table.longest]:
        if start < done:
            continue
        for stop in range(min(start + table.longest[words[start]], len(words)), start, -1):
            entry = table.entries.get(" ".join(words[start:stop]))
            if entry and tokens.is_phrase(start, stop):
                yield Candidate(start, stop, entry)
                done = stop
                break
