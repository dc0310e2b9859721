"""A row's versions: which of its possible changes are made, for one attribute after another."""

import random
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations, islice

from st_subspace.augment.text.attribute import Attribute
from st_subspace.augment.text.edits import Rewrite
from st_subspace.augment.text.grammar import RowChanges

_ALL_SUBSETS = 10  # up to this many choices, every variant is listed; above it they are drawn


Version = list[Rewrite]  # for each text of a row
_MOST_TRIES = 20_000
_MAY_CANCEL = (
    "Two antonyms can cancel, so under a label map no row has several flipped at once. To flip "
    "one in each text, pass max_edits=1 or --max-edits 1, and check a sample."
)


def selections(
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


def row_versions(
    attributes: Sequence[Attribute],
    rows: Sequence[Sequence[str]],
    foreign: Sequence[Sequence[bool]],
    seed: int,
    partly: bool,
) -> list[Iterator[Version]]:
    """For each row, the default version first. Those of all rows are worked out together."""
    first, *others = attributes
    changes = zip(rows, first.changes(rows, foreign, partly), strict=True)
    streams = [_selected(first, row, found, (seed, 1, row)) for row, found in changes]
    for step, attribute in enumerate(others, 2):
        defaults = list(map(next, streams))
        ready = attribute.changes(list(map(_texts, defaults)), foreign, partly)
        parts = zip(rows, foreign, defaults, ready, streams, strict=True)
        streams = [_then(attribute, (seed, step), *part) for part in parts]
    return streams


def distinct(row: Sequence[str], versions: Iterator[Version], count: int) -> list[Version]:
    """Up to `count` different versions with edits, or else the row as it is."""
    found: dict[tuple[str, ...], Version] = {}
    for version in islice(versions, _MOST_TRIES):
        if any(rewrite.edits for rewrite in version):
            found.setdefault(tuple(_texts(version)), version)
        if len(found) == count:
            break
    return list(found.values()) or [[Rewrite(text, []) for text in row]]


def _selected(
    attribute: Attribute, texts: Sequence[str], changes: RowChanges, seed: object
) -> Iterator[Version]:
    """A choice holds for all of the row's texts."""
    if not any(changes):
        yield [Rewrite(text, []) for text in texts]
        return
    limits = attribute.probability, attribute.max_edits
    for tried, keys in enumerate(selections(changes, *limits, lambda: random.Random(ascii(seed)))):
        made = [[c for c in found if keys is None or c.key in keys] for found in changes]
        if attribute.one_word_only and sum(map(len, made)) > 1:
            if tried:
                continue
            warnings.warn(_MAY_CANCEL, stacklevel=1)
            made = [[] for _ in texts]
        yield [
            Rewrite.of(text, [edit for change in found for edit in change.edits])
            for text, found in zip(texts, made, strict=True)
        ]


def _then(
    attribute: Attribute,
    seed: tuple[int, int],
    row: Sequence[str],
    foreign: Sequence[bool],
    default: Version,
    ready: RowChanges,
    others: Iterator[Version],
) -> Iterator[Version]:
    later = ((one, attribute.changes([_texts(one)], [foreign], True)[0]) for one in others)
    for earlier, changes in chain([(default, ready)], later):
        for version in _selected(attribute, _texts(earlier), changes, (*seed, row)):
            yield list(map(Rewrite.then, earlier, row, version))


def _texts(version: Version) -> list[str]:
    return [rewrite.text for rewrite in version]
