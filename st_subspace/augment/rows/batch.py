"""Rows on their way in, with their places. A column is decoded only when it is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from st_subspace.augment.rows.annotations import find_spans, has_span_fields
from st_subspace.files import arrow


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

    def may_hold_spans(self, name: str) -> bool:
        """Return whether the column has starts and ends, without decoding any other column."""
        column = self.columns[name]
        if not isinstance(column, pa.ChunkedArray):
            return any(find_spans(cell) for cell in column if isinstance(cell, dict | list))
        record = arrow.item_type(column.type)
        return pa.types.is_struct(record) and has_span_fields([field.name for field in record])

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
