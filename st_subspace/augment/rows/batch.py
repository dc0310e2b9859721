"""A batch of input rows, whose columns are decoded to Python only when they are needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from st_subspace.augment.rows.annotations import find_spans, has_span_fields
from st_subspace.files import arrow


@dataclass(frozen=True)
class Batch:
    """Rows stored by column. Each column is an Arrow array, a list, a tensor or a numpy array."""

    columns: Mapping[str, Any]
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    first: int | None = None  # the first row's number in the whole dataset, where it is known
    row_names: Sequence[str] = ()  # for messages, such as "Line 7 of reviews.jsonl"
    hides_features: bool = False  # the features are unknown, so any integers may be a ClassLabel

    @classmethod
    def of_table(cls, table: pa.Table, **details: Any) -> "Batch":
        """Wrap an Arrow table. `details` are values for the other fields."""
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return cls(columns, arrow.class_names(table.schema), **details)

    def row_name(self, row: int) -> str:
        """Return how error messages refer to a row, such as "Row 7"."""
        if self.row_names:
            return self.row_names[row]
        return f"Row {row} of a batch" if self.first is None else f"Row {self.first + row}"

    def values(self, name: str) -> list[Any]:
        """Return a column's cells as Python values."""
        column = self.columns[name]
        return arrow.values_of(column) if isinstance(column, pa.ChunkedArray) else as_python(column)

    def lengths(self, name: str) -> list[int | None]:
        """Return the length of each cell in a column, or None for a cell that is not a list."""
        column = self.columns[name]
        if not isinstance(column, pa.ChunkedArray):
            return [len(cell) if is_sequence(cell) else None for cell in column]
        if arrow.is_list(column.type):
            return pc.list_value_length(column).to_pylist()
        if getattr(column.type, "shape", None):  # a tensor, such as a box for each token
            return [cell and len(cell) for cell in column.to_pylist()]
        return [None] * len(column)

    def may_hold_spans(self, name: str) -> bool:
        """Tell whether a column has starts and ends, without decoding it from Arrow."""
        column = self.columns[name]
        if not isinstance(column, pa.ChunkedArray):
            return any(find_spans(cell) for cell in column if isinstance(cell, dict | list))
        record = arrow.item_type(column.type)
        return pa.types.is_struct(record) and has_span_fields([field.name for field in record])

    def strings(self, name: str, row: int) -> list[str]:
        """Return the items of a list cell if they are all strings, and otherwise []."""
        column = self.columns[name]
        if not isinstance(column, pa.ChunkedArray):
            items = column[row]
        else:
            items = column[row].as_py() if arrow.is_text(arrow.item_type(column.type)) else []
        return list(items) if all(isinstance(item, str) for item in items) else []


def is_sequence(value: Any) -> bool:
    """Return whether the value is a list, a tuple or an array with at least one dimension."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def as_python(value: Any) -> Any:
    """Convert tensors and arrays to lists and numbers, at any depth of a value."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [as_python(item) for item in value]
    if isinstance(value, dict):
        return {key: as_python(item) for key, item in value.items()}
    return value
