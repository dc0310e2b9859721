"""Rows on their way in, with their places. A column is decoded only when it is asked for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from st_subspace.files import arrow

_NAME = re.compile(
    r"(?i)(.*[_. -]|dep)?(heads?|governors?|parents?|deps)([_. -]?(ids?|idx|index))?"
)
_NAME_OF_CLASSES = re.compile(r"(?i)tag|label|ner|mask")
_FEWEST_TOKENS = 3  # fewer numbers make a tree by chance


@dataclass(frozen=True)
class Batch:
    """Each column is an Arrow array, a list, or a tensor or array from a dataset's format."""

    columns: Mapping[str, Any]
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    first: int | None = None  # the first row's number in the whole dataset, where it is known
    places: Sequence[str] = ()  # for messages, such as "Line 7 of reviews.jsonl"
    hides_features: bool = False  # whole numbers may be a ClassLabel whose names are out of reach

    @classmethod
    def of_table(cls, table: pa.Table, **details: Any) -> "Batch":
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return cls(columns, arrow.class_names(table.schema), **details)

    def place(self, row: int) -> str:
        if self.places:
            return self.places[row]
        return f"Row {row} of a batch" if self.first is None else f"Row {self.first + row}"

    def values(self, name: str) -> list[Any]:
        column = self.columns[name]
        return arrow.values_of(column) if isinstance(column, pa.ChunkedArray) else as_python(column)

    def lengths(self, name: str) -> list[int | None]:
        """The length of each cell that is a list."""
        column = self.columns[name]
        if not isinstance(column, pa.ChunkedArray):
            return [len(cell) if is_sequence(cell) else None for cell in column]
        if arrow.is_list(column.type):
            return pc.list_value_length(column).to_pylist()
        if getattr(column.type, "shape", None):  # a tensor, such as a box for each token
            return [cell and len(cell) for cell in column.to_pylist()]
        return [None] * len(column)

    def strings(self, name: str, row: int) -> list[str]:
        """The items of a list cell if they are strings, without opening any other kind."""
        column = self.columns[name]
        if not isinstance(column, pa.ChunkedArray):
            items = column[row]
        else:
            items = column[row].as_py() if arrow.is_text(arrow.item_type(column.type)) else []
        return list(items) if all(isinstance(item, str) for item in items) else []


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def as_python(value: Any) -> Any:
    """Tensors and arrays as lists and numbers, at any depth."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [as_python(item) for item in value]
    if isinstance(value, dict):
        return {key: as_python(item) for key, item in value.items()}
    return value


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
