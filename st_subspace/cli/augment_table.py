"""The `augment` command on a table: its flags as the file's own columns and labels."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import simplejson
from tqdm import tqdm

from st_subspace.augment.rows.arrow import EDITS_TYPE, added_types, rewrite_table
from st_subspace.augment.rows.batch import Batch
from st_subspace.augment.rows.rewriter import RowRewriter
from st_subspace.cli import flags as shared
from st_subspace.files import arrow
from st_subspace.files.tables import Row, Table
from st_subspace.files.writing import inert, is_formula, output_format, write_arrow, write_table

_ROWS_AT_ONCE = 1024


def table_job(rewriter: RowRewriter, options: Namespace) -> Callable[[], None]:
    """Check the file and the flags, and return the work that is left."""
    table = shared.open_table(options.file, options, _expected(options.columns))
    output_format(table, options.output)  # a wrong name is refused before the work
    for name in filter(None, [options.edits_column, options.source_column]):
        if table.find(name):
            raise ValueError(f"There is a column {name!r} already. Choose another name.")
    rewriter = replace(
        rewriter,
        columns=_columns(table, options.columns),
        spans={table.require(name): table.require(text) for name, text in options.spans},
        tags=options.tags and [table.require(name) for name in options.tags],
        label_map=_label_map(table, options.label_map),
        id_column=options.id_column and table.require(options.id_column),
        source_column=options.source_column,
        edits_column=options.edits_column,
    ).within(table.titles)
    rewriter.check(list(table.titles))
    rewrite = _rewrite_parquet if table.format == "parquet" else _rewrite_text
    return partial(rewrite, rewriter, table, options)


def _expected(chosen: list[str] | None) -> list[str]:
    return (
        [*chosen, *(name.partition(".")[0] for name in chosen if "." in name)]
        if chosen
        else ["text"]
    )


def _columns(table: Table, chosen: list[str] | None) -> list[str]:
    """As the table spells them, each with its path if it has one."""
    if not chosen:
        chat = None if table.find("text") else table.find_first(["messages", "conversations"])
        return [chat] if chat else table.text_columns(None, ["text"])
    names = []
    for name in chosen:
        column, dot, path = name.partition(".")
        is_nested = dot and not table.find(name) and table.find(column)
        names.append(f"{table.require(column)}.{path}" if is_nested else table.require(name))
    return names


def _schema(table: Table) -> pa.Schema:
    """A Parquet file's schema, in which repeated titles have the table's distinct names."""
    stored = table.schema or pa.schema([])
    return pa.schema(map(pa.Field.with_name, stored, table.titles), stored.metadata)


def _rewrite_parquet(rewriter: RowRewriter, table: Table, options: Namespace) -> None:
    schema = _schema(table)

    def parts() -> Iterator[tuple[pa.Table, Batch]]:
        first = 0
        for records in table.record_batches(_ROWS_AT_ONCE):
            part = pa.Table.from_arrays(records.columns, schema=schema)
            places = [f"Row {first + n + 1} of {table.path}" for n in range(len(part))]
            yield part, Batch.of_table(part, first=first, places=places)
            first += len(part)

    has_tokens = any(arrow.is_list(schema.field(name).type) for name in rewriter.columns)
    if has_tokens or rewriter.id_column:
        rewriter = rewriter.surveyed(batch for _, batch in parts())

    def rewritten() -> Iterator[pa.Table]:
        with tqdm(total=table.length, unit="row", delay=0.5) as progress:
            for part, batch in parts():
                yield rewrite_table(rewriter, part, batch)
                progress.update(len(part))

    write_arrow(rewritten(), table, added_types(rewriter, schema), options.output)


def _rewrite_text(rewriter: RowRewriter, table: Table, options: Namespace) -> None:
    def batch_of(rows: list[Row], first: int | None = None) -> Batch:
        columns = {name: [row.cells.get(name) for row in rows] for name in table.titles}
        return Batch(columns, first=first, places=[row.place for row in rows])

    if table.format == "jsonl" or rewriter.id_column:
        rewriter = rewriter.surveyed(map(batch_of, table.batches(_ROWS_AT_ONCE)))

    verbatim = table.layout and output_format(table, options.output) in ("csv", "tsv")

    def changed(old: dict[str, Any], cells: dict[str, Any]) -> dict[str, Any]:
        if verbatim:  # the writer then guards no cell, and an edit must not make a formula
            texts = [name for name in cells if name in old and isinstance(cells[name], str)]
            cells = cells | {
                name: inert(cells[name]) for name in texts if not is_formula(old[name])
            }
        return old | cells

    def rewritten() -> Iterator[list[dict[str, Any]]]:
        first = 0
        for rows in shared.with_progress(table, _ROWS_AT_ONCE):
            yield [changed(rows[n].cells, cells) for n, cells in rewriter(batch_of(rows, first))]
            first += len(rows)

    added: dict[str, pa.DataType | str] = {}
    if rewriter.edits_column:
        added[rewriter.edits_column] = EDITS_TYPE
    if rewriter.source_column:
        added[rewriter.source_column] = rewriter.id_column or pa.int64()
    write_table(rewritten(), table, added, options.output, rewriter.columns)


def _label_map(table: Table, flags: list[list[str]]) -> dict[str, dict[Any, Any]]:
    result: dict[str, dict[Any, Any]] = {}
    for name, *pairs in flags:
        if not pairs or not all("=" in pair for pair in pairs):
            raise ValueError("Write --label-map COLUMN OLD=NEW, as in: label pos=neg neg=pos.")
        column = table.require(name)
        changes = result.setdefault(column, {})
        for old, _, new in (pair.partition("=") for pair in pairs):
            if table.format == "parquet":
                changes[_parquet_label(old, table, column)] = _parquet_label(new, table, column)
                continue
            changes[old] = new
            if table.format == "jsonl":  # a line may hold either "1" or 1
                changes.setdefault(_json_label(old), _json_label(new))
    return result


def _json_label(text: str) -> Any:
    try:
        value = simplejson.loads(text.lower(), parse_float=Decimal)
    except ValueError:
        return text
    return value if isinstance(value, int | Decimal) else text


def _parquet_label(text: str, table: Table, column: str) -> Any:
    if column in arrow.class_names(_schema(table)):
        return text
    kind = arrow.item_type(_schema(table).field(column).type)
    try:
        return pa.scalar(text).cast(kind).as_py()
    except pa.ArrowException:
        raise ValueError(f"{column!r} holds {kind}, and {text!r} is not of that type.") from None
