"""Write rows in the format that the output's name asks for. Untouched cells stay as they came."""

import csv
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq
import simplejson

from st_subspace.files.delimited import Layout
from st_subspace.files.staging import staged
from st_subspace.files.tables import Table, format_of, plain

Batches = Iterable[list[dict[str, Any]]]


def write_table(
    batches: Batches, source: Table, added: Mapping[str, pa.DataType], target: Path | None
) -> None:
    """Write the `source`'s columns and the `added` ones to `target`, or to standard output."""
    kind = format_of(target) if target else source.format
    titles = source.titles | {name: name for name in added}
    if target and kind == "parquet":
        schema = source.schema or _infer_schema(source)
        for name, data_type in added.items():
            schema = schema.append(pa.field(name, data_type))
        _write_parquet(batches, list(titles), schema, target)
    else:
        layout = source.layout if kind == source.format else None
        _write_text(batches, titles, kind, target, layout, source.header)


def write_rows(batches: Batches, columns: Mapping[str, pa.DataType], target: Path) -> None:
    """Write a table that is not a copy of another."""
    if (kind := format_of(target)) == "parquet":
        _write_parquet(batches, list(columns), pa.schema(columns), target)
    else:
        _write_text(batches, {name: name for name in columns}, kind, target)


@contextmanager
def text_output(target: Path | None) -> Iterator[TextIO]:
    """A file that appears once it is whole, or standard output."""
    if target is None:
        yield sys.stdout
        return
    with (
        staged(target) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def _write_text(
    batches: Batches,
    titles: Mapping[str, str],
    kind: str,
    target: Path | None,
    layout: Layout | None = None,
    header: bool = True,
) -> None:
    rows = (cells for batch in batches for cells in batch)
    with text_output(target) as file:
        if kind not in ("csv", "tsv"):
            file.writelines(_json(cells) + "\n" for cells in rows)
            return
        write = _row_writer(file, layout or Layout("\t" if kind == "tsv" else ","))
        if header:
            write(list(titles.values()))
        for cells in rows:
            write([_as_text(cells.get(column)) for column in titles])


def _row_writer(file: TextIO, layout: Layout) -> Callable[[list[str]], None]:
    quoting = csv.writer(file, delimiter=layout.separator, lineterminator="\n")
    # That writer leaves a lone carriage return unquoted, which would split the row.
    quoting_all = csv.writer(file, quoting.dialect, quoting=csv.QUOTE_ALL)

    def write(cells: list[str]) -> None:
        if layout.separator == "\t" and not (layout.quoted and any(map(_needs_quotes, cells))):
            file.write("\t".join(cells) + "\n")
        else:
            (quoting_all if any("\r" in cell for cell in cells) else quoting).writerow(cells)

    return write


def _needs_quotes(cell: str) -> bool:
    return cell.startswith('"') or any(character in cell for character in "\t\r\n")


def _as_text(cell: Any) -> str:
    value = plain(cell)
    if isinstance(value, list | dict | bool):
        return _json(value)
    return "" if value is None else str(value)


def _json(value: Any) -> str:
    def convert(cell: Any) -> Any:
        return cell.as_py() if isinstance(cell, pa.Scalar) else str(cell)

    return simplejson.dumps(value, ensure_ascii=False, allow_nan=True, default=convert)


def _write_parquet(batches: Batches, names: list[str], schema: pa.Schema, target: Path) -> None:
    with staged(target) as draft, pq.ParquetWriter(draft, schema) as writer:
        for batch in batches:
            columns = [
                pa.array([_without_decimals(cells.get(name)) for cells in batch], field.type)
                for name, field in zip(names, schema, strict=True)
            ]
            writer.write_batch(pa.record_batch(columns, schema=schema))


def _infer_schema(source: Table) -> pa.Schema:
    """From all rows, since a column's first values may be missing or whole numbers."""
    schema = pa.schema(dict.fromkeys(source.titles, pa.string() if source.layout else pa.null()))
    try:
        for rows in () if source.layout else source.batches(1024):
            found = pa.schema(pa.array([_without_decimals(row.cells) for row in rows]).type)
            schema = pa.unify_schemas([schema, found], promote_options="permissive")
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(
            f"Parquet needs one type in each column, and {source.path} mixes them ({error}). "
            "Write .jsonl instead."
        ) from None
    return schema


def _without_decimals(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_decimals(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_decimals, value))
    return float(value) if isinstance(value, Decimal) else value
