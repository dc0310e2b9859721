"""Rewrite an Arrow table. Columns that do not change are never decoded or rebuilt."""

from typing import Any

import pyarrow as pa

from st_subspace.augment.rows.batch import Batch
from st_subspace.augment.rows.rewriter import RowRewriter
from st_subspace.files import arrow

EDIT_FIELDS = {
    "column": "string",
    "start": "int64",
    "end": "int64",
    "old": "string",
    "new": "string",
    "source": "string",
}
EDITS_TYPE = pa.list_(pa.struct(EDIT_FIELDS))


def added_types(rewriter: RowRewriter, schema: pa.Schema) -> dict[str, pa.DataType]:
    added = {rewriter.edits_column: EDITS_TYPE} if rewriter.edits_column else {}
    if rewriter.source_column:
        ids = schema.field(rewriter.id_column).type if rewriter.id_column else pa.int64()
        added[rewriter.source_column] = arrow.item_type(ids)
    return added


def rewrite_table(rewriter: RowRewriter, table: pa.Table, batch: Batch | None = None) -> pa.Table:
    """`batch` is the table's, where the caller knows more about it than its schema says."""
    output = rewriter(batch or Batch.of_table(table))
    sources = [row.source for row in output]
    if sources != list(range(len(table))):
        taken = [arrow.take(column, sources) for column in table.columns]
        table = pa.Table.from_arrays(taken, schema=table.schema)
    changes: dict[str, dict[int, Any]] = {}
    for n, row in enumerate(output):
        for name, value in row.cells.items():
            changes.setdefault(name, {})[n] = value
    for place, field in enumerate(table.schema):
        grows = field.name in (*rewriter.columns, rewriter.id_column)
        # Every batch of a growing category gets the same type, whether it has changes or not.
        if field.name in changes or (grows and pa.types.is_dictionary(field.type)):
            growth = rewriter.keep_original + rewriter.variants if grows else 1
            column = _rebuilt(table.column(place), field.name, changes.get(field.name, {}), growth)
            table = table.set_column(place, field.with_type(column.type), column)
    for name, kind in added_types(rewriter, table.schema).items():
        table = table.append_column(name, pa.array([row.cells[name] for row in output], kind))
    return table


def _rebuilt(column: pa.ChunkedArray, name: str, cells: dict[int, Any], growth: int) -> pa.Array:
    try:
        return arrow.with_cells(column, cells, growth)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(
            f"The new values of {name!r} do not fit its type, {column.type} ({error}). "
            "Cast the column to a type that holds them."
        ) from None
