"""Infer from whole columns which hold tags or token positions, and which ids are unused."""

import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from st_subspace.augment.rows.batch import Batch

_ENTITY_TAG = re.compile(r"O|[BIESLU]-.+")
_USUAL_TAG_NAME = re.compile(r"(?i)(.*_)?(ner|[ux]?pos|chunks?|lemmas?|deprel|feats)(_.*)?")
_NEARLY_ALL = 0.9  # a column that is as long as the tokens in this share of rows may be broken tags
_NAME_OF_POSITIONS = re.compile(
    r"(?i)(.*[_. -]|dep)?(heads?|governors?|parents?|deps)([_. -]?(ids?|idx|index))?"
)
_NAME_OF_CLASSES = re.compile(r"(?i)tag|label|ner|mask")
_FEWEST_TOKENS = 3  # a shorter list of numbers can form a dependency tree by chance


def are_entity_tags(tags: Collection[Any]) -> bool:
    """Tell whether a non-empty list has only entity tags, such as "O" and "B-LOC"."""
    return len(tags) > 0 and all(
        isinstance(tag, str) and _ENTITY_TAG.fullmatch(tag) for tag in tags
    )


def is_name_of_tags(column: str) -> bool:
    """Tell whether a column has a usual name for token tags, such as "ner_tags" or "upos"."""
    return bool(_USUAL_TAG_NAME.fullmatch(column))


@dataclass
class Alignment:
    """How a list column compares with a column of tokens, in the rows that have both."""

    rows: int = 0
    equal: int = 0  # rows in which the two lists have the same length
    entities: bool = True  # so far, only tags such as O and B-LOC


@dataclass
class Survey:
    """Statistics of the rows read so far, to infer columns of tags and to make unused ids.

    It is `complete` if a first pass has read all rows, which a stream does not allow.
    """

    complete: bool = False
    alignments: dict[str, dict[str, Alignment]] = field(default_factory=dict)
    id_marker: str = "-aug"
    highest_id: int = -1
    has_made_ids: bool = False  # a stream has handed out new ids, so `id_marker` must not change

    def add_lists(self, batch: Batch, texts: Sequence[str], others: Iterable[str]) -> None:
        """Record how often the `others` are lists as long as the token lists among `texts`."""
        counts = {}  # for each column of tokens, the number of tokens in each row
        for name in texts:
            lengths = batch.lengths(name)
            first_filled = next((row for row, length in enumerate(lengths) if length), None)
            # A list that does not hold strings, such as a conversation, is not a list of tokens.
            if first_filled is not None and batch.strings(name, first_filled):
                counts[name] = lengths
        if not counts:
            return
        for name in others:
            lengths = batch.lengths(name)
            for tokens, expected in counts.items():
                for row, (length, count) in enumerate(zip(lengths, expected, strict=True)):
                    if length is None or not count:
                        continue
                    alignment = self.alignments.setdefault(name, {}).setdefault(tokens, Alignment())
                    alignment.rows += 1
                    alignment.equal += length == count
                    if length and alignment.entities:
                        names = batch.class_names.get(name) or batch.strings(name, row)
                        alignment.entities = are_entity_tags(names)

    def add_ids(self, ids: Iterable[Any]) -> None:
        """Record existing ids, so that `new_id` cannot repeat any of them."""
        for value in ids:
            if isinstance(value, int):
                self.highest_id = max(self.highest_id, value)
            if not isinstance(value, str):
                continue
            while not self.has_made_ids and self.id_marker in value:  # from an earlier run
                self.id_marker += "-aug"
            if self.id_marker in value and value.rpartition(self.id_marker)[2].isdigit():
                raise ValueError(
                    f"The id {value!r:.60} may have been given to a new row already. Use a Dataset "
                    "or a file, whose ids are all read first."
                )

    def tags(self, declared: Collection[str] | None) -> dict[str, str]:
        """Map each column of tags, `declared` or else inferred, to its column of tokens."""
        token_columns = {}
        for name, candidates in self.alignments.items():
            tokens, alignment = max(candidates.items(), key=lambda item: item[1].equal)
            if _are_tags(name, tokens, alignment) if declared is None else name in declared:
                token_columns[name] = tokens
        return token_columns

    def rests_on_one_row(self, name: str, tokens: str) -> bool:
        """Tell whether a single row's length is the only sign that column `name` holds tags."""
        alignment = self.alignments[name][tokens]
        return alignment.rows == 1 and not (alignment.entities or is_name_of_tags(name))

    def new_id(self, old: Any, version: int, number: int) -> Any:
        """Return an unused id for an added version of the row with the id `old`.

        A string id gets a suffix with `version`, as in "q1-aug1". An integer id is made from
        `number`, which must differ for every added row.
        """
        if isinstance(old, str):
            self.has_made_ids = not self.complete
            return f"{old}{self.id_marker}{version}"
        if isinstance(old, int) and self.complete:
            return self.highest_id + 1 + number
        raise ValueError(
            f"no new id can be made from {old!r:.60}. Give each row a string as its id; whole "
            "numbers work only in a Dataset or a file."
        )


def _are_tags(name: str, tokens: str, alignment: Alignment) -> bool:
    """Tell whether column `name` holds a tag for each of the `tokens`.

    If its lengths match in only some rows, this raises from 90% of them, and warns above 50%.
    """
    if alignment.equal == alignment.rows or (alignment.equal and alignment.entities):
        return True
    doubt = (
        f"{name!r} has an item for each of {tokens!r} in most rows, but not in all. Name the "
        "columns of tags with `tags=[...]`; an empty list means that there are none."
    )
    if alignment.equal >= _NEARLY_ALL * alignment.rows:
        raise ValueError(doubt)
    if 2 * alignment.equal > alignment.rows:
        warnings.warn(f"{doubt} It is left as it is.", stacklevel=2)
    return False


def columns_of_positions(batch: Batch, tokens: str, tags: Mapping[str, str]) -> list[str]:
    """Return the columns that hold positions in the column `tokens`, such as dependency heads."""
    unnamed = (name for name in batch.columns if name not in batch.class_names)
    return [
        name for name in unnamed if _holds_positions(batch, name, tokens, tags.get(name) == tokens)
    ]


def _holds_positions(batch: Batch, name: str, tokens: str, is_tags: bool) -> bool:
    """Tell whether a column holds token positions, by its name or, if it `is_tags`, its values."""
    if name == tokens or not (is_tags or _NAME_OF_POSITIONS.fullmatch(name)):
        return False
    if _NAME_OF_POSITIONS.fullmatch(name):
        pairs = zip(batch.lengths(name), batch.lengths(tokens), strict=True)
        return any(length and length == count for length, count in pairs)
    if _NAME_OF_CLASSES.search(name):
        return False
    rows = [row for row in batch.values(name) if row and len(row) >= _FEWEST_TOKENS]
    return bool(rows) and all(map(_are_positions, rows))


def _are_positions(row: list[Any]) -> bool:
    """Tell whether a list numbers the tokens or gives dependency heads, counting from 0 or 1."""
    if not all(re.fullmatch(r"-1|[0-9]{1,9}", str(item)) for item in row):
        return False
    for first in (0, 1):
        positions = [int(item) - first for item in row]
        if positions == list(range(len(row))) or _is_tree(positions):
            return True
    return False


def _is_tree(heads: list[int]) -> bool:
    """Tell whether the tokens' heads form a single tree, whose root points at -1 or itself."""
    children: dict[int, list[int]] = {}
    for position, head in enumerate(heads):
        children.setdefault(-1 if head == position else head, []).append(position)
    reached = children.get(-1, [])
    has_one_root = len(reached) == 1
    for position in reached:  # a breadth-first search: the list grows while it is read
        reached += children.get(position, [])
    return has_one_root and len(reached) == len(heads)
