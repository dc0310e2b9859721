"""A user's labels, in the type in which a table stores them."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import pyarrow as pa
import simplejson

from st_subspace.files import arrow
from st_subspace.files.tables import Table


def label_map(table: Table, given: Mapping[str, Mapping[Any, Any]]) -> dict[str, dict[Any, Any]]:
    """What each column's labels become, with the columns as the table spells them."""
    result: dict[str, dict[Any, Any]] = {}
    for name, pairs in given.items():
        column = table.require(name)
        changes = result.setdefault(column, {})
        for old, new in pairs.items():
            if table.schema:
                changes[_schema_label(old, table, column)] = _schema_label(new, table, column)
            elif not table.is_typed:
                changes[_cell_label(old)] = _cell_label(new)
            else:  # a row may hold either "1" or 1
                if isinstance(old, str):
                    changes[old] = new
                changes.setdefault(_json_label(old), _json_label(new))
    return result


def _cell_label(label: Any) -> str:
    return "" if label is None else str(label)


def _json_label(label: Any) -> Any:
    """As a number or a truth value, if it spells one."""
    try:
        value = simplejson.loads(str(label).lower(), parse_float=Decimal)
    except ValueError:
        return label
    return value if isinstance(value, int | Decimal) else label


def _schema_label(label: Any, table: Table, column: str) -> Any:
    if column in arrow.class_names(table.column_schema()):
        return label
    kind = arrow.item_type(table.column_schema().field(column).type)
    try:
        return pa.scalar(label).cast(kind).as_py()
    except pa.ArrowException:
        raise ValueError(f"{column!r} holds {kind}, and {label!r} is not of that type.") from None
