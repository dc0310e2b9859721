"""A row's versions: the changes that are selected, for one attribute after another."""

import random
import warnings
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from st_subspace.augment.attribute import Attribute
from st_subspace.augment.edits import Rewrite
from st_subspace.augment.grammar import RowChanges
from st_subspace.augment.selection import selections

Version = list[Rewrite]  # for each text of a row
_MOST_TRIES = 20_000
_MAY_CANCEL = (
    "Two antonyms can cancel, so under a label map no row has several flipped at once. To flip "
    "one in each text, pass max_edits=1 or --max-edits 1, and check a sample."
)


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
