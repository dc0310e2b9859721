"""A row's versions: which of its possible changes are made, for one attribute after another."""

import random
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, islice, product, repeat

from st_subspace.augment.text.attribute import Attribute, Move, Reading, partners
from st_subspace.augment.text.edits import Edit, Rewrite
from st_subspace.augment.text.grammar import RowChanges
from st_subspace.augment.text.groups import group_words
from st_subspace.notices import OtherLanguageWarning, notify
from st_subspace.texts import in_batches

_ROWS_AT_ONCE, _CHARACTERS_AT_ONCE = 128, 200_000
_ALL_SUBSETS = 10  # up to this many choices, every variant is listed; above it they are drawn
_MOST_TRIES = 20_000
_MOST_MIXTURES = 256  # of the partners of several words that each have several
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

    def then(self, row: Sequence[str], later: "Version") -> "Version":
        """This version of `row`, and then `later`, as one."""
        return Version(list(map(Rewrite.then, self.rewrites, row, later.rewrites)))


@dataclass(frozen=True)
class Counterparts:
    """A row's own `group`, or None, and its version in other groups. Each of those has edits."""

    group: str | None
    versions: dict[str, Version]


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
        result = []
        for batch, foreign in self._batches(rows):
            streams = self._streams(batch, foreign, partly=variants > 1)
            for row, stream in zip(batch, streams, strict=True):
                result.append([next(stream)] if variants == 1 else _distinct(row, stream, variants))
        return result

    def groups(self) -> list[dict[str, str]]:
        """For each attribute, its groups in order, each with a word that stands for it."""
        return [group_words(attribute.source) for attribute in self.attributes]

    def counterparts(
        self, rows: Sequence[Sequence[str]], groups: Collection[str] | None = None
    ) -> list[Counterparts]:
        """In all other groups, or in those among `groups`. Words of the two change places.

        With several attributes, the names of their groups are joined, as in "female, jewish".
        """

        def swaps(attribute: Attribute, reading: Reading) -> dict[str, Move]:
            named = ((attribute.groups[target], target) for target in attribute.targets(reading))
            wanted = ((name, target) for name, target in named if groups is None or name in groups)
            return {name: _swap(reading, target) for name, target in wanted}

        return self._planned(rows, swaps)

    def regrouped(
        self,
        rows: Sequence[Sequence[str]],
        plan: Callable[[list[str]], Mapping[str, Mapping[str, str]]],
    ) -> list[Counterparts]:
        """`plan` gets the groups that a row names, its own first. It gives a name for each
        version, with the group that each of those is to become."""

        def moves(attribute: Attribute, reading: Reading) -> dict[str, Move]:
            number = attribute.groups.index
            return {
                name: Move({number(old): number(new) for old, new in targets.items()}, {})
                for name, targets in plan([attribute.groups[n] for n in reading.groups]).items()
            }

        return self._planned(rows, moves)

    def _planned(self, rows: Sequence[Sequence[str]], plan: "_Plan") -> list[Counterparts]:
        result = []
        for batch, foreign in self._batches(rows):
            found = [Counterparts(None, {"": Version.unchanged(row)}) for row in batch]
            for step, attribute in enumerate(self.attributes, 1):
                found = _extended(attribute, plan, (self.seed, step), batch, foreign, found)
            result += [
                Counterparts(one.group, {name: v for name, v in one.versions.items() if v.edits})
                for one in found
            ]
        return result

    def _batches(
        self, rows: Sequence[Sequence[str]]
    ) -> Iterator[tuple[Sequence[Sequence[str]], list[list[bool]]]]:
        """Rows, and which of their texts are not in English. One warning follows the last."""
        foreign_rows = 0
        for batch in in_batches(rows, _ROWS_AT_ONCE, _CHARACTERS_AT_ONCE, _characters):
            foreign = [list(map(self.is_foreign, row)) for row in batch]
            foreign_rows += sum(map(any, foreign))
            yield batch, foreign
        self._warn(foreign_rows)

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
        streams = _flips(first, rows, foreign, partly, [(self.seed, 1, row) for row in rows])
        for step, attribute in enumerate(others, 2):
            defaults, seeds = list(map(next, streams)), [(self.seed, step, row) for row in rows]
            ready = _flips(attribute, [one.texts for one in defaults], foreign, partly, seeds)
            parts = zip(seeds, rows, foreign, defaults, ready, streams, strict=True)
            streams = [_then(attribute, *part) for part in parts]
        return streams


_Seed = tuple[int, int, Sequence[str]]  # the user's, the attribute's step, and the original row
_Plan = Callable[[Attribute, Reading], dict[str, Move]]


def _extended(
    attribute: Attribute,
    plan: _Plan,
    seed: tuple[int, int],
    rows: Sequence[Sequence[str]],
    foreign: Sequence[Sequence[bool]],
    found: list[Counterparts],
) -> list[Counterparts]:
    """Each version so far, in each of the attribute's groups that the `plan` names."""
    earlier = [(n, *named) for n, one in enumerate(found) for named in one.versions.items()]
    texts = [version.texts for _, _, version in earlier]
    readings = attribute.read(texts, [foreign[n] for n, _, _ in earlier], False)
    plans = [plan(attribute, reading) if reading.groups else {} for reading in readings]
    pairs = list(zip(readings, plans, strict=True))
    moved = iter(attribute.moved([(r, move) for r, own in pairs for move in own.values()], False))

    own_groups: dict[int, str] = {}
    versions: list[dict[str, Version]] = [{} for _ in rows]
    for (n, name, version), (reading, moves) in zip(earlier, pairs, strict=True):
        if reading.groups:
            own_groups.setdefault(n, attribute.groups[reading.groups[0]])
        made = {}
        for target in moves:
            later = next(_selected(attribute, version.texts, next(moved), (*seed, rows[n])))
            if later.edits:
                made[_joined(name, target)] = version.then(rows[n], later)
        versions[n] |= made or {name: version}
    return [
        Counterparts(_joined(one.group, own_groups.get(n)) or None, versions[n])
        for n, one in enumerate(found)
    ]


def _joined(*names: str | None) -> str:
    return ", ".join(filter(None, names))


def _swap(reading: Reading, target: int) -> Move:
    """Both ways, so that "a Muslim and a Jew" stay two different people."""
    own = reading.groups[0]
    return Move({own: target, target: own}, {})


def _flips(
    attribute: Attribute,
    rows: Sequence[Sequence[str]],
    foreign: Sequence[Sequence[bool]],
    partly: bool,
    seeds: Sequence[_Seed],
) -> list[Iterator[Version]]:
    """Each row's versions under one attribute, the default first."""
    readings = attribute.read(rows, foreign, partly)
    defaults = [reading.changes for reading in readings]
    if len(attribute.groups) == 2 and not partly:  # no group to choose, and no variant wanted
        return list(map(_selected, repeat(attribute), rows, defaults, seeds))
    if len(attribute.groups) > 2:
        parts = zip(readings, rows, seeds, strict=True)
        firsts = (next(_moves(attribute, *part), None) for part in parts)
        moves = {n: (readings[n], move) for n, move in enumerate(firsts) if move}
        moved = dict(zip(moves, attribute.moved(list(moves.values()), partly), strict=True))
        defaults = [moved.get(n, []) for n in range(len(rows))]

    def stream(
        row: Sequence[str], reading: Reading, default: RowChanges, seed: _Seed
    ) -> Iterator[Version]:
        """A version of each move comes before the first one that makes fewer changes."""
        others = islice(_moves(attribute, reading, row, seed), 1, None)
        changes = chain([default], (attribute.moved([(reading, m)], partly)[0] for m in others))
        useful = filter(any, changes) if len(attribute.groups) > 2 else changes
        first = next(useful, default)  # a lone first name has no counterpart in some groups
        streams: Iterable[Iterator[Version]] = (
            _selected(attribute, row, own, seed) for own in chain([first], useful)
        )
        while streams:
            unfinished = []
            for versions in streams:
                if version := next(versions, None):
                    yield version
                    unfinished.append(versions)
            streams = unfinished

    return list(map(stream, rows, readings, defaults, seeds))


def _moves(
    attribute: Attribute, reading: Reading, row: Sequence[str], seed: _Seed
) -> Iterator[Move]:
    """To each other group, in the seed's order, and then with the words' further partners."""
    swaps = [_swap(reading, target) for target in attribute.targets(reading)]
    if len(swaps) > 1:
        # Without the step, so that attributes in a list choose as they would one after another.
        random.Random(ascii((seed[0], list(row)))).shuffle(swaps)
    yield from swaps
    for targets, _ in swaps:
        counts = {
            entries[0].word.lower(): count
            for entries in reading.words
            if (count := len(partners(entries, targets))) > 1
        }
        for nth in range(1, max(counts.values(), default=0)):
            yield Move(targets, dict.fromkeys(counts, nth))
        mixtures = product(*map(range, counts.values())) if len(counts) > 1 else ()
        for mixture in islice(mixtures, 1, _MOST_MIXTURES):
            yield Move(targets, dict(zip(counts, mixture, strict=True)))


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
    seed: _Seed,
    row: Sequence[str],
    foreign: Sequence[bool],
    default: Version,
    ready: Iterator[Version],
    others: Iterator[Version],
) -> Iterator[Version]:
    """Apply `attribute` to each earlier version. The `default` one has its versions `ready`."""
    later = ((one, _flips(attribute, [one.texts], [foreign], True, [seed])[0]) for one in others)
    for earlier, versions in chain([(default, ready)], later):
        yield from (earlier.then(row, version) for version in versions)


def _characters(row: Sequence[str]) -> int:
    return sum(map(len, row))
