"""A row's versions: which of its possible changes are made, for one attribute after another."""

import random
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, islice

from st_subspace.augment.text.attribute import Attribute
from st_subspace.augment.text.edits import Edit, Rewrite
from st_subspace.augment.text.grammar import RowChanges
from st_subspace.notices import OtherLanguageWarning, notify
from st_subspace.texts import in_batches

_ROWS_AT_ONCE, _CHARACTERS_AT_ONCE = 128, 200_000
_ALL_SUBSETS = 10  # up to this many choices, every variant is listed; above it they are drawn
_MOST_TRIES = 20_000
_MAY_CANCEL = (
    "Two antonyms can cancel, so under a label map a row in which several would flip keeps those "
    "words and its label. To flip such rows, leave out the label map and label them again."
)


@dataclass(frozen=True)
class Version:
    """One way to rewrite a row, with a rewrite for each of its texts."""

    rewrites: list[Rewrite]

    @classmethod
    def unchanged(cls, texts: Sequence[str]) -> "Version":
        return cls([Rewrite(text, []) for text in texts])

    @property
    def texts(self) -> list[str]:
        return [rewrite.text for rewrite in self.rewrites]

    @property
    def edits(self) -> list[Edit]:
        return [edit for rewrite in self.rewrites for edit in rewrite.edits]


@dataclass(frozen=True)
class TextRewriter:
    """Applies the attributes in turn. A row is a list of texts that must change together."""

    attributes: Sequence[Attribute]
    is_foreign: Callable[[str], bool]
    seed: int
    revision: str  # of the rules and the word lists, so that datasets reuses no outdated rows

    def rewrites(self, texts: Iterable[str]) -> list[Rewrite]:
        """The default rewrite of each text, as a row of its own."""
        rows = self.versions([[text] for text in texts])
        return [rewrite for (default,) in rows for rewrite in default.rewrites]

    def versions(self, rows: Sequence[Sequence[str]], variants: int = 1) -> list[list[Version]]:
        """For each row, 1 to `variants` versions. One without edits only comes alone."""
        if variants < 1:
            raise ValueError(f"The number of variants must be 1 or more, not {variants}.")
        result, foreign_rows = [], 0
        for batch in in_batches(rows, _ROWS_AT_ONCE, _CHARACTERS_AT_ONCE, _characters):
            foreign = [list(map(self.is_foreign, row)) for row in batch]
            foreign_rows += sum(map(any, foreign))
            streams = self._streams(batch, foreign, partly=variants > 1)
            for row, stream in zip(batch, streams, strict=True):
                result.append([next(stream)] if variants == 1 else _distinct(row, stream, variants))
        self._warn(foreign_rows)
        return result

    def warn_of_foreign(self, rows: Iterable[Sequence[str]]) -> None:
        """Give the warning that `versions` would, without its work."""
        self._warn(sum(any(map(self.is_foreign, row)) for row in rows))

    def _warn(self, foreign_rows: int) -> None:
        if foreign_rows and any(attribute.only_english for attribute in self.attributes):
            notify(OtherLanguageWarning(foreign_rows))

    def _streams(
        self, rows: Sequence[Sequence[str]], foreign: Sequence[Sequence[bool]], partly: bool
    ) -> list[Iterator[Version]]:
        """Each row's versions, the default first. All rows' defaults are worked out together."""
        first, *others = self.attributes
        changes = zip(rows, first.changes(rows, foreign, partly), strict=True)
        streams = [_selected(first, row, found, (self.seed, 1, row)) for row, found in changes]
        for step, attribute in enumerate(others, 2):
            defaults = list(map(next, streams))
            ready = attribute.changes([default.texts for default in defaults], foreign, partly)
            parts = zip(rows, foreign, defaults, ready, streams, strict=True)
            streams = [_then(attribute, (self.seed, step), *part) for part in parts]
        return streams


def _selections(
    changes: RowChanges,
    probability: float,
    max_edits: int | None,
    make_random: Callable[[], random.Random],
) -> Iterator[set[str] | None]:
    """Sets of keys, the default first; None is all of them. Later sets may repeat earlier ones."""
    takes_all = probability == 1 and max_edits is None
    if takes_all:
        yield None
    sizes: dict[str, Counter[int]] = defaultdict(Counter)  # a key's changes in each text
    for text, found in enumerate(changes):
        for change in found:
            sizes[change.key][text] += 1
    generator, keys = make_random(), sorted(sizes)

    def within_limit(wanted: Sequence[str]) -> set[str]:
        if max_edits is None:
            return set(wanted)
        chosen, used = set(), Counter[int]()
        for key in wanted:
            if all(used[text] + count <= max_edits for text, count in sizes[key].items()):
                chosen.add(key)
                used.update(sizes[key])
        return chosen

    def drawn(probability: float) -> set[str]:
        generator.shuffle(keys)
        return within_limit([key for key in keys if generator.random() < probability])

    if not takes_all:
        yield drawn(probability)
    if not probability:
        return
    if len(keys) <= _ALL_SUBSETS:
        for size in range(len(keys), -1, -1):
            subsets = list(combinations(keys, size))
            generator.shuffle(subsets)
            yield from map(within_limit, subsets)
    else:
        yield from (drawn(min(probability, 0.5)) for _ in range(2**_ALL_SUBSETS))


def _distinct(row: Sequence[str], versions: Iterator[Version], count: int) -> list[Version]:
    """Up to `count` different versions with edits, or else the row as it is."""
    found: dict[tuple[str, ...], Version] = {}
    for version in islice(versions, _MOST_TRIES):
        if version.edits:
            found.setdefault(tuple(version.texts), version)
        if len(found) == count:
            break
    return list(found.values()) or [Version.unchanged(row)]


def _selected(
    attribute: Attribute, texts: Sequence[str], changes: RowChanges, seed: object
) -> Iterator[Version]:
    """A choice holds for all of the row's texts."""
    if not any(changes):
        yield Version.unchanged(texts)
        return
    limits = attribute.probability, attribute.max_edits
    for tried, keys in enumerate(_selections(changes, *limits, lambda: random.Random(ascii(seed)))):
        made = [[c for c in found if keys is None or c.key in keys] for found in changes]
        if attribute.one_word_only and _count_words(made) > 1:
            if not tried:  # the default version must come, if only unchanged
                warnings.warn(_MAY_CANCEL, stacklevel=1)
                yield Version.unchanged(texts)
            continue
        edits = ([edit for change in found for edit in change.edits] for found in made)
        yield Version(list(map(Rewrite.of, texts, edits)))


def _count_words(changes: RowChanges) -> int:
    """A word counts once in each text: flipped in a premise and in its claim, it cancels."""
    return sum(len({change.key for change in found}) for found in changes)


def _then(
    attribute: Attribute,
    seed: tuple[int, int],
    row: Sequence[str],
    foreign: Sequence[bool],
    default: Version,
    ready: RowChanges,
    others: Iterator[Version],
) -> Iterator[Version]:
    """Apply `attribute` to each earlier version. The `default` one has its changes `ready`."""

    def changes_in(version: Version) -> RowChanges:
        (changes,) = attribute.changes([version.texts], [foreign], partly=True)
        return changes

    later = ((version, changes_in(version)) for version in others)
    for earlier, changes in chain([(default, ready)], later):
        for version in _selected(attribute, earlier.texts, changes, (*seed, row)):
            yield Version(list(map(Rewrite.then, earlier.rewrites, row, version.rewrites)))


def _characters(row: Sequence[str]) -> int:
    return sum(map(len, row))
