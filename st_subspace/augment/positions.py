"""Columns that point at tokens by their place, as dependency heads do."""

import re
from collections.abc import Mapping
from typing import Any

from st_subspace.augment.batch import Batch

_NAME = re.compile(
    r"(?i)(.*[_. -]|dep)?(heads?|governors?|parents?|deps)([_. -]?(ids?|idx|index))?"
)
_NAME_OF_CLASSES = re.compile(r"(?i)tag|label|ner|mask")
_FEWEST_TOKENS = 3  # fewer numbers make a tree by chance


def columns_of_positions(batch: Batch, tokens: str, tags: Mapping[str, str]) -> list[str]:
    """Known by their names, or among the `tags` of `tokens` by their numbers."""
    unnamed = (name for name in batch.columns if name not in batch.class_names)
    return [
        name for name in unnamed if _holds_positions(batch, name, tokens, tags.get(name) == tokens)
    ]


def _holds_positions(batch: Batch, name: str, tokens: str, is_tags: bool) -> bool:
    if name == tokens or not (is_tags or _NAME.fullmatch(name)):
        return False
    if _NAME.fullmatch(name):
        pairs = zip(batch.lengths(name), batch.lengths(tokens), strict=True)
        return any(length and length == count for length, count in pairs)
    if _NAME_OF_CLASSES.search(name):
        return False
    rows = [row for row in batch.values(name) if row and len(row) >= _FEWEST_TOKENS]
    return bool(rows) and all(map(_are_places, rows))


def _are_places(row: list[Any]) -> bool:
    """The tokens' own numbers, or a tree counted from 0 or from 1."""
    if not all(re.fullmatch(r"-1|[0-9]{1,9}", str(item)) for item in row):
        return False
    return any(
        places == list(range(len(row))) or _is_tree(places)
        for places in ([int(item) - first for item in row] for first in (0, 1))
    )


def _is_tree(heads: list[int]) -> bool:
    """The root points at -1, or at itself."""
    children: dict[int, list[int]] = {}
    for place, head in enumerate(heads):
        children.setdefault(-1 if head == place else head, []).append(place)
    reached = children.get(-1, [])
    has_one_root = len(reached) == 1
    for place in reached:
        reached += children.get(place, [])
    return has_one_root and len(reached) == len(heads)
