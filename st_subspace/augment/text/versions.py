"""Choose which of a row's possible changes to make, for each attribute in turn."""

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

_MAX_KEYS_TO_ENUMERATE = 10  # with more independent changes than this, subsets are drawn at random
_MAX_TRIES = 20_000  # versions of a row that are examined in the search for distinct variants
_MAX_PARTNER_COMBINATIONS = 256  # tried for a row in which several words have several partners
_MAY_CANCEL = (
    "Two antonyms can cancel, so under a label map a row in which several would flip keeps those "
    "words and its label. To flip such rows, leave out the label map and label them again."
)


@dataclass(frozen=True)
class Version:
    """A rewritten row, with a `Rewrite` for each of its texts."""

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
        """Combine this version of `row` with a `later` version of its result."""
        return Version(list(map(Rewrite.then, self.rewrites, row, later.rewrites)))


@dataclass(frozen=True)
class Counterparts:
    """The `group` that a row belongs to, if any, and its changed `versions` by group."""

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
        """Return the default rewrite of each text, independently of the other texts."""
        rows = self.versions([[text] for text in texts])
        return [rewrite for (default,) in rows for rewrite in default.rewrites]

    def versions(self, rows: Sequence[Sequence[str]], variants: int = 1) -> list[list[Version]]:
        """Return up to `variants` distinct versions of each row.

        A row in which nothing changes gets a single version without edits.
        """
        if variants < 1:
            raise ValueError(f"The number of variants must be 1 or more, not {variants}.")
        result = []
        for batch, foreign in self._batches(rows):
            streams = self._version_streams(batch, foreign, partly=variants > 1)
            for row, stream in zip(batch, streams, strict=True):
                result.append([next(stream)] if variants == 1 else _distinct(row, stream, variants))
        return result

    def groups(self) -> list[dict[str, str]]:
        """Return a dict for each attribute, from its groups' names to a typical word of each."""
        return [group_words(attribute.source) for attribute in self.attributes]

    def counterparts(
        self, rows: Sequence[Sequence[str]], groups: Collection[str] | None = None
    ) -> list[Counterparts]:
        """Rewrite each row into every other group, or only into those among `groups`.

        Words of the row's group and of the target group are swapped. With several attributes, the
        names of their groups are joined, as in "female, jewish".
        """

        def swaps(attribute: Attribute, reading: Reading) -> dict[str, Move]:
            return {
                attribute.groups[target]: _swap(reading, target)
                for target in attribute.targets(reading)
                if groups is None or attribute.groups[target] in groups
            }

        return self._apply_plan(rows, swaps)

    def regrouped(
        self,
        rows: Sequence[Sequence[str]],
        plan: Callable[[list[str]], Mapping[str, Mapping[str, str]]],
    ) -> list[Counterparts]:
        """Rewrite each row by the mappings between groups that `plan` chooses for it.

        `plan` takes the names of the groups that a row mentions, starting with the row's group. It
        returns {name of a version: {old group: new group}}.
        """

        def moves(attribute: Attribute, reading: Reading) -> dict[str, Move]:
            number_of = attribute.groups.index
            mentioned = [attribute.groups[group] for group in reading.groups]
            return {
                name: Move({number_of(old): number_of(new) for old, new in targets.items()}, {})
                for name, targets in plan(mentioned).items()
            }

        return self._apply_plan(rows, moves)

    def _apply_plan(self, rows: Sequence[Sequence[str]], plan: "_Plan") -> list[Counterparts]:
        """Return each row's versions under the moves that `plan` gives for every attribute."""
        result = []
        for batch, foreign in self._batches(rows):
            so_far = [Counterparts(None, {"": Version.unchanged(row)}) for row in batch]
            for step, attribute in enumerate(self.attributes, 1):
                so_far = _extended(attribute, plan, (self.seed, step), batch, foreign, so_far)
            for row in so_far:
                changed = {name: version for name, version in row.versions.items() if version.edits}
                result.append(Counterparts(row.group, changed))
        return result

    def _batches(
        self, rows: Sequence[Sequence[str]]
    ) -> Iterator[tuple[Sequence[Sequence[str]], list[list[bool]]]]:
        """Yield batches of rows, with a flag for each text that is not in English.

        A single warning about such texts follows the last batch.
        """
        foreign_rows = 0
        for batch in in_batches(rows, size=lambda row: sum(map(len, row))):
            foreign = [list(map(self.is_foreign, row)) for row in batch]
            foreign_rows += sum(map(any, foreign))
            yield batch, foreign
        self._warn(foreign_rows)

    def warn_of_foreign(self, rows: Iterable[Sequence[str]]) -> None:
        """Warn about rows that are not in English, as `versions` does, without rewriting."""
        self._warn(sum(any(map(self.is_foreign, row)) for row in rows))

    def _warn(self, foreign_rows: int) -> None:
        """Warn about rows in another language, if any attribute works only in English."""
        if foreign_rows and any(attribute.only_english for attribute in self.attributes):
            notify(OtherLanguageWarning(foreign_rows))

    def _version_streams(
        self, rows: Sequence[Sequence[str]], foreign: Sequence[Sequence[bool]], partly: bool
    ) -> list[Iterator[Version]]:
        """Return a lazy iterator over each row's versions under all attributes.

        The default version comes first. The defaults of all rows are computed as a batch.
        """
        first, *others = self.attributes
        streams = _attribute_versions(
            first, rows, foreign, partly, [(self.seed, 1, row) for row in rows]
        )
        for step, attribute in enumerate(others, 2):
            defaults = list(map(next, streams))
            seeds = [(self.seed, step, row) for row in rows]
            after_defaults = _attribute_versions(
                attribute, [version.texts for version in defaults], foreign, partly, seeds
            )
            parts = zip(seeds, rows, foreign, defaults, after_defaults, streams, strict=True)
            streams = [_chain_versions(attribute, *part) for part in parts]
        return streams


_Seed = tuple[int, int, Sequence[str]]  # (user's seed, attribute's number, original row)
_Plan = Callable[[Attribute, Reading], dict[str, Move]]


def _extended(
    attribute: Attribute,
    plan: _Plan,
    seed: tuple[int, int],
    rows: Sequence[Sequence[str]],
    foreign: Sequence[Sequence[bool]],
    so_far: list[Counterparts],
) -> list[Counterparts]:
    """Apply the next attribute to the versions `so_far`, once for each move that `plan` gives.

    A version that the attribute does not change is carried over under its old name.
    """
    earlier = [
        (index, name, version)
        for index, counterparts in enumerate(so_far)
        for name, version in counterparts.versions.items()
    ]
    texts = [version.texts for _, _, version in earlier]
    readings = attribute.read(texts, [foreign[index] for index, _, _ in earlier], partly=False)
    plans = [(reading, plan(attribute, reading) if reading.groups else {}) for reading in readings]
    all_moves = [(reading, move) for reading, moves in plans for move in moves.values()]
    changes = iter(attribute.moved(all_moves, partly=False))

    row_groups: dict[int, str] = {}
    versions: list[dict[str, Version]] = [{} for _ in rows]
    for (index, name, version), (reading, moves) in zip(earlier, plans, strict=True):
        row = rows[index]
        if reading.groups:
            row_groups.setdefault(index, attribute.groups[reading.groups[0]])
        changed = {}
        for target in moves:
            later = next(_apply_selections(attribute, version.texts, next(changes), (*seed, row)))
            if later.edits:
                changed[_joined(name, target)] = version.then(row, later)
        versions[index] |= changed or {name: version}
    return [
        Counterparts(_joined(counterparts.group, row_groups.get(index)) or None, versions[index])
        for index, counterparts in enumerate(so_far)
    ]


def _joined(*names: str | None) -> str:
    return ", ".join(filter(None, names))


def _swap(reading: Reading, target: int) -> Move:
    """Return the move that exchanges a row's group with `target`.

    It goes both ways, so that "a Muslim and a Jew" stay two different people.
    """
    row_group = reading.groups[0]
    return Move({row_group: target, target: row_group}, {})


def _attribute_versions(
    attribute: Attribute,
    rows: Sequence[Sequence[str]],
    foreign: Sequence[Sequence[bool]],
    partly: bool,
    seeds: Sequence[_Seed],
) -> list[Iterator[Version]]:
    """Return a lazy iterator over each row's versions under an attribute, the default first.

    `partly` means that variants are wanted, and not only the default.
    """
    readings = attribute.read(rows, foreign, partly)
    defaults = [reading.changes for reading in readings]
    if len(attribute.groups) == 2 and not partly:  # no group to choose, and no variant wanted
        return list(map(_apply_selections, repeat(attribute), rows, defaults, seeds))
    if len(attribute.groups) > 2:
        first_moves = {}
        for index, (reading, row, seed) in enumerate(zip(readings, rows, seeds, strict=True)):
            if move := next(_moves(attribute, reading, row, seed), None):
                first_moves[index] = reading, move
        changes = attribute.moved(list(first_moves.values()), partly)
        changes_by_row = dict(zip(first_moves, changes, strict=True))
        defaults = [changes_by_row.get(index, []) for index in range(len(rows))]

    def row_versions(
        row: Sequence[str], reading: Reading, default: RowChanges, seed: _Seed
    ) -> Iterator[Version]:
        """Yield a version for every move before any second version with fewer changes."""
        other_moves = islice(_moves(attribute, reading, row, seed), 1, None)
        other_changes = (attribute.moved([(reading, move)], partly)[0] for move in other_moves)
        alternatives: Iterator[RowChanges] = chain([default], other_changes)
        if len(attribute.groups) > 2:
            # A move may change nothing, as when its target group has no name to replace a first
            # name. Such a move must not be the default while another would work.
            alternatives = filter(any, alternatives)
        first = next(alternatives, default)
        yield from _round_robin(
            _apply_selections(attribute, row, changes, seed)
            for changes in chain([first], alternatives)
        )

    return list(map(row_versions, rows, readings, defaults, seeds))


def _round_robin(streams: Iterable[Iterator[Version]]) -> Iterator[Version]:
    """Yield the first version of each stream, then the second of each, and so on."""
    while streams:
        unfinished = []
        for versions in streams:
            if version := next(versions, None):
                yield version
                unfinished.append(versions)
        streams = unfinished


def _moves(
    attribute: Attribute, reading: Reading, row: Sequence[str], seed: _Seed
) -> Iterator[Move]:
    """Yield a row's moves: to each other group in random order, then with alternative partners."""
    swaps = [_swap(reading, target) for target in attribute.targets(reading)]
    if len(swaps) > 1:
        # The attribute's number is left out of the seed, so that a list of attributes picks the
        # same groups as separate augmenters would.
        random.Random(ascii((seed[0], list(row)))).shuffle(swaps)
    yield from swaps
    for targets, _ in swaps:
        counts = {}  # for each word with several partners, how many it has
        for entries in reading.words:
            count = len(partners(entries, targets))
            if count > 1:
                counts[entries[0].word.lower()] = count
        for index in range(1, max(counts.values(), default=0)):
            yield Move(targets, dict.fromkeys(counts, index))
        mixtures = product(*map(range, counts.values())) if len(counts) > 1 else ()
        for mixture in islice(mixtures, 1, _MAX_PARTNER_COMBINATIONS):
            yield Move(targets, dict(zip(counts, mixture, strict=True)))


def _key_selections(
    changes: RowChanges,
    probability: float,
    max_edits: int | None,
    make_random: Callable[[], random.Random],
) -> Iterator[set[str] | None]:
    """Yield sets of `Change.key`s to apply, within the limits, starting with the default set.

    None stands for all keys. Later sets are for variants, and may repeat earlier sets.
    """
    takes_all = probability == 1 and max_edits is None
    if takes_all:
        yield None
    counts: dict[str, Counter[int]] = defaultdict(Counter)  # by key, then by text's index
    for text, text_changes in enumerate(changes):
        for change in text_changes:
            counts[change.key][text] += 1
    generator, keys = make_random(), sorted(counts)

    def within_limit(wanted: Sequence[str]) -> set[str]:
        if max_edits is None:
            return set(wanted)
        chosen, used = set(), Counter[int]()
        for key in wanted:
            if all(used[text] + count <= max_edits for text, count in counts[key].items()):
                chosen.add(key)
                used.update(counts[key])
        return chosen

    def drawn(probability: float) -> set[str]:
        generator.shuffle(keys)
        return within_limit([key for key in keys if generator.random() < probability])

    if not takes_all:
        yield drawn(probability)
    if not probability:
        return
    if len(keys) <= _MAX_KEYS_TO_ENUMERATE:
        for size in range(len(keys), -1, -1):
            subsets = list(combinations(keys, size))
            generator.shuffle(subsets)
            yield from map(within_limit, subsets)
    else:
        yield from (drawn(min(probability, 0.5)) for _ in range(2**_MAX_KEYS_TO_ENUMERATE))


def _distinct(row: Sequence[str], versions: Iterator[Version], count: int) -> list[Version]:
    """Return up to `count` distinct versions with edits, or else just the unchanged row."""
    by_texts: dict[tuple[str, ...], Version] = {}
    for version in islice(versions, _MAX_TRIES):
        if version.edits:
            by_texts.setdefault(tuple(version.texts), version)
        if len(by_texts) == count:
            break
    return list(by_texts.values()) or [Version.unchanged(row)]


def _apply_selections(
    attribute: Attribute, texts: Sequence[str], changes: RowChanges, seed: object
) -> Iterator[Version]:
    """Yield a version of a row for each subset of `changes` that the attribute's limits allow.

    The default comes first. A selected word changes in all of the row's texts.
    """
    if not any(changes):
        yield Version.unchanged(texts)
        return
    selections = _key_selections(
        changes, attribute.probability, attribute.max_edits, lambda: random.Random(ascii(seed))
    )
    for attempt, keys in enumerate(selections):
        selected = [
            [change for change in text_changes if keys is None or change.key in keys]
            for text_changes in changes
        ]
        if attribute.one_word_only and _count_words(selected) > 1:
            if attempt == 0:  # callers rely on a default version, even an unchanged one
                warnings.warn(_MAY_CANCEL, stacklevel=1)
                yield Version.unchanged(texts)
            continue
        rewrites = [
            Rewrite.of(text, [edit for change in text_changes for edit in change.edits])
            for text, text_changes in zip(texts, selected, strict=False)
        ]
        yield Version(rewrites)


def _count_words(changes: RowChanges) -> int:
    """Count the distinct changed words of each text, summed over a row's texts.

    A word that flips in both a premise and its hypothesis counts twice, since the two flips can
    cancel.
    """
    return sum(len({change.key for change in text_changes}) for text_changes in changes)


def _chain_versions(
    attribute: Attribute,
    seed: _Seed,
    row: Sequence[str],
    foreign: Sequence[bool],
    default: Version,
    after_default: Iterator[Version],
    others: Iterator[Version],
) -> Iterator[Version]:
    """Yield the versions that result from applying `attribute` to a row's earlier versions.

    The earlier versions are `default` and `others`. For `default`, the caller has already computed
    the attribute's versions, as `after_default`.
    """
    for version in after_default:
        yield default.then(row, version)
    for earlier in others:
        (versions,) = _attribute_versions(attribute, [earlier.texts], [foreign], True, [seed])
        for version in versions:
            yield earlier.then(row, version)
