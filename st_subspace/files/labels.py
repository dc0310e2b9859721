"""Convert the labels that a user typed to the types in which a table stores them."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import pyarrow as pa
import simplejson

from st_subspace.files import arrow
from st_subspace.files.tables import Table


def label_map(table: Table, given: Mapping[str, Mapping[Any, Any]]) -> dict[str, dict[Any, Any]]:
    """Return `given`, {column: {old label: new label}}, in the table's column keys and types."""
    changes_by_column: dict[str, dict[Any, Any]] = {}
    for name, pairs in given.items():
        column = table.require(name)
        changes = changes_by_column.setdefault(column, {})
        for old, new in pairs.items():
            if table.schema:
                changes[_as_column_type(old, table, column)] = _as_column_type(new, table, column)
            elif not table.is_typed:
                changes[_as_cell_text(old)] = _as_cell_text(new)
            else:  # JSONL has no schema, so the label 1 may be stored as "1" or as 1
                if isinstance(old, str):
                    changes[old] = new
                changes.setdefault(_as_json_value(old), _as_json_value(new))
    return changes_by_column


def _as_cell_text(label: Any) -> str:
    return "" if label is None else str(label)


def _as_json_value(label: Any) -> Any:
    """Return the number or boolean that the label spells, or else the label unchanged."""
    try:
        value = simplejson.loads(str(label).lower(), parse_float=Decimal)
    except ValueError:
        return label
    return value if isinstance(value, int | Decimal) else label


def _as_column_type(label: Any, table: Table, column: str) -> Any:
    """Cast a label to the type of a Parquet column. A ClassLabel's labels stay unchanged."""
    if column in arrow.class_names(table.column_schema()):
        return label
    item_type = arrow.item_type(table.column_schema().field(column).type)
    try:
        return pa.scalar(label).cast(item_type).as_py()
    except pa.ArrowException:
        raise ValueError(
            f"{column!r} holds {item_type}, and {label!r} is not of that type."
        ) from None
