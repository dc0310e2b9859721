"""What only a whole column shows: whether it holds tags or positions; which ids are free."""

import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from st_subspace.augment.rows.batch import Batch

_ENTITY_TAG = re.compile(r"O|[BIESLU]-.+")
_USUAL_TAG_NAME = re.compile(r"(?i)(.*_)?(ner|[ux]?pos|chunks?|lemmas?|deprel|feats)(_.*)?")
_NEARLY_ALL = 0.9
_NAME_OF_POSITIONS = re.compile(
    r"(?i)(.*[_. -]|dep)?(heads?|governors?|parents?|deps)([_. -]?(ids?|idx|index))?"
)
_NAME_OF_CLASSES = re.compile(r"(?i)tag|label|ner|mask")
_FEWEST_TOKENS = 3  # fewer numbers make a tree by chance


def are_entity_tags(tags: Collection[Any]) -> bool:
    return len(tags) > 0 and all(isinstance(t, str) and _ENTITY_TAG.fullmatch(t) for t in tags)


def is_name_of_tags(column: str) -> bool:
    return bool(_USUAL_TAG_NAME.fullmatch(column))


@dataclass
class Alignment:
    """How a list column compares with a column of tokens, in the rows that have both."""

    rows: int = 0
    equal: int = 0  # in length
    entities: bool = True  # so far, only tags such as O and B-LOC


@dataclass
class Survey:
    """What the rows so far have shown. It is `complete` once it has seen them all."""

    complete: bool = False
    alignments: dict[str, dict[str, Alignment]] = field(default_factory=dict)
    id_marker: str = "-aug"
    highest_id: int = -1
    has_marked: bool = False  # a stream has given out new ids, so the marker is settled

    def add_lists(self, batch: Batch, texts: Sequence[str], others: Iterable[str]) -> None:
        counts = {name: batch.lengths(name) for name in texts}
        counts = {name: found for name, found in counts.items() if any(found)}
        counts = {  # a list of messages is not one of tokens
            name: found
            for name, found in counts.items()
            if batch.strings(name, next(row for row, count in enumerate(found) if count))
        }
        for name in others if counts else ():
            lengths = batch.lengths(name)
            for tokens, expected in counts.items():
                for row, (length, count) in enumerate(zip(lengths, expected, strict=True)):
                    if length is None or not count:
                        continue
                    seen = self.alignments.setdefault(name, {}).setdefault(tokens, Alignment())
                    seen.rows += 1
                    seen.equal += length == count
                    if length and seen.entities:
                        names = batch.class_names.get(name) or batch.strings(name, row)
                        seen.entities = are_entity_tags(names)

    def add_ids(self, ids: Iterable[Any]) -> None:
        for value in ids:
            if isinstance(value, int):
                self.highest_id = max(self.highest_id, value)
            if not isinstance(value, str):
                continue
            while not self.has_marked and self.id_marker in value:  # augmented before
                self.id_marker += "-aug"
            if self.id_marker in value and value.rpartition(self.id_marker)[2].isdigit():
                raise ValueError(
                    f"The id {value!r:.60} may have been given to a new row already. Use a Dataset "
                    "or a file, whose ids are all read first."
                )

    def tags(self, declared: Collection[str] | None) -> dict[str, str]:
        """For each column of tags, its column of tokens."""
        found = {}
        for name, candidates in self.alignments.items():
            tokens, seen = max(candidates.items(), key=lambda item: item[1].equal)
            if _are_tags(name, tokens, seen) if declared is None else name in declared:
                found[name] = tokens
        return found

    def rests_on_one_row(self, name: str, tokens: str) -> bool:
        """Whether nothing but one row's length says that `name` holds tags."""
        seen = self.alignments[name][tokens]
        return seen.rows == 1 and not (seen.entities or is_name_of_tags(name))

    def new_id(self, old: Any, version: int, number: int) -> Any:
        """The id of a row's added `version`. `number` differs for every added row."""
        if isinstance(old, str):
            self.has_marked = not self.complete
            return f"{old}{self.id_marker}{version}"
        if isinstance(old, int) and self.complete:
            return self.highest_id + 1 + number
        raise ValueError(
            f"no new id can be made from {old!r:.60}. Give each row a string as its id; whole "
            "numbers work only in a Dataset or a file."
        )


def _are_tags(name: str, tokens: str, seen: Alignment) -> bool:
    if seen.equal == seen.rows or (seen.equal and seen.entities):
        return True
    doubt = (
        f"{name!r} has an item for each of {tokens!r} in most rows, but not in all. Name the "
        "columns of tags with `tags=[...]`; an empty list means that there are none."
    )
    if seen.equal >= _NEARLY_ALL * seen.rows:
        raise ValueError(doubt)
    if 2 * seen.equal > seen.rows:
        warnings.warn(f"{doubt} It is left as it is.", stacklevel=2)
    return False


def columns_of_positions(batch: Batch, tokens: str, tags: Mapping[str, str]) -> list[str]:
    """Columns such as dependency heads: known by name, or among the `tags` by their numbers."""
    unnamed = (name for name in batch.columns if name not in batch.class_names)
    return [
        name for name in unnamed if _holds_positions(batch, name, tokens, tags.get(name) == tokens)
    ]


def _holds_positions(batch: Batch, name: str, tokens: str, is_tags: bool) -> bool:
    if name == tokens or not (is_tags or _NAME_OF_POSITIONS.fullmatch(name)):
        return False
    if _NAME_OF_POSITIONS.fullmatch(name):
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
