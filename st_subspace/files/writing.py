"""Write rows in the format that the output's name asks for. Untouched cells stay as they came.

`WRITERS` has a function for each format that can be written.
"""

import csv
import gzip
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq
import simplejson

from st_subspace.files.arrow import parse_json
from st_subspace.files.csv_layout import Layout
from st_subspace.files.formats import OUTPUT_SUFFIXES, WRITTEN, format_of
from st_subspace.files.header import is_number
from st_subspace.files.lines import is_gzipped
from st_subspace.files.tables import Table, plain
from st_subspace.saving.staging import staged

Batches = Iterable[list[dict[str, Any]]]
FORMULA_START = re.compile(r"[\s\0]*[-=+@\uff0d\uff1d\uff0b\uff20]")  # also in full width


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run this cell of a CSV file. A lone sign is text to it."""
    start = FORMULA_START.match(text)
    return start is not None and start.end() < len(text) and not is_number(text)


class _NewFormula(str):
    """A cell that was no formula until it was edited."""

    __slots__ = ()


def edited(cells: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A row with its `changes`, for `write_table`, which lets no edit make a formula."""
    row = {**cells, **changes}
    for name, new in changes.items():
        old = cells.get(name)
        if (
            isinstance(old, str)
            and isinstance(new, str)
            and is_formula(new)
            and not is_formula(old)
        ):
            row[name] = _NewFormula(new)
    return row


@dataclass(frozen=True)
class Output:
    """What a writer is given."""

    batches: Batches
    titles: Mapping[str, str]  # by column
    schema: Callable[[], pa.Schema]  # a call, since it may have to read the whole source
    target: Path | None
    source: Table | None = None


def output_format(source: Table | None, target: Path | None) -> str:
    """The format that `target` is named for. Standard output gets the source's, if it is text."""
    if target is None:
        kind = source.format if source else "jsonl"
        if kind == "parquet":
            return "jsonl"
        return kind if kind in WRITTEN else "csv"
    kind = format_of(target)
    if kind not in WRITTEN or (kind == "parquet" and is_gzipped(target)):
        raise ValueError(f"{target} cannot be written. End it in {OUTPUT_SUFFIXES}.")
    return kind


def write_table(
    batches: Batches,
    source: Table,
    added: Mapping[str, pa.DataType | str],
    target: Path | None,
    texts: Collection[str] = (),
) -> int:
    """Write the `source`'s columns and the `added` ones to `target`, or to standard output.

    Each added column has a type, or the name of a column whose type it shares. A NaN in the
    source's `texts` columns is taken for a null. In CSV and TSV, a formula gets an apostrophe,
    unless it comes from such a file. The result is the number of those apostrophes.
    """
    titles = source.titles | {name: name for name in added}

    def schema() -> pa.Schema:
        found = source.schema or _infer_schema(source, texts)
        for name, like in added.items():
            kind = found.field(list(titles).index(like)).type if isinstance(like, str) else like
            found = found.append(pa.field(name, kind))
        return found

    return WRITERS[output_format(source, target)](Output(batches, titles, schema, target, source))


def write_arrow(
    tables: Iterable[pa.Table], source: Table, added: Mapping[str, pa.DataType], target: Path | None
) -> int:
    """`write_table` for the rows of a Parquet file, which stay in Arrow if they can."""
    names = [*source.titles, *added]
    if target and source.schema and output_format(source, target) == "parquet":
        schema = pa.schema([*source.schema, *added.items()], source.schema.metadata)
        _write_parquet(tables, schema, target)
        return 0
    rows = (_for_text(table.rename_columns(names)) for table in tables)
    return write_table(rows, source, added, target)


def write_rows(batches: Batches, columns: Mapping[str, pa.DataType], target: Path) -> None:
    """Write a table that is not a copy of another."""
    output = Output(batches, {name: name for name in columns}, partial(pa.schema, columns), target)
    WRITERS[output_format(None, target)](output)


@contextmanager
def text_output(target: Path | None) -> Iterator[TextIO]:
    """A file that appears once it is whole, or standard output."""
    if target is None:
        yield sys.stdout
        return
    opener: Any = gzip.open if is_gzipped(target) else open
    with (
        staged(target) as draft,
        opener(draft, "wt", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def _write_delimited(kind: str, separator: str, output: Output) -> int:
    source, target, apostrophes = output.source, output.target, 0
    keeps_formulas = source is not None and source.layout is not None

    def guard(text: str) -> str:
        nonlocal apostrophes
        if isinstance(text, _NewFormula) or (not keeps_formulas and is_formula(text)):
            apostrophes += 1
            return f"'{text}"
        return text

    layout = source.layout if source and source.format == kind else None
    with text_output(target) as file:
        write = _row_writer(file, separator, layout)
        if source and target and target.exists() and target.samefile(source.path):
            file.write(source.lines_above())  # or they would be lost
        if source is None or source.header:
            write(list(map(guard, output.titles.values())))
        for cells in chain.from_iterable(output.batches):
            write([_as_text(cells.get(column), guard) for column in output.titles])
    return apostrophes


def _write_json_lines(output: Output) -> int:
    with text_output(output.target) as file:
        file.writelines(_json(cells) + "\n" for cells in chain.from_iterable(output.batches))
    return 0


def _write_parquet_rows(output: Output) -> int:
    if output.target is None:
        raise ValueError("Parquet cannot be printed. Name a file to write.")
    schema = output.schema()
    _write_parquet(_as_tables(output.batches, list(output.titles), schema), schema, output.target)
    return 0


# Each returns the number of apostrophes that it put before formulas.
WRITERS: dict[str, Callable[[Output], int]] = {
    "csv": partial(_write_delimited, "csv", ","),
    "tsv": partial(_write_delimited, "tsv", "\t"),
    "jsonl": _write_json_lines,
    "parquet": _write_parquet_rows,
}


def _row_writer(file: TextIO, usual: str, source: Layout | None) -> Callable[[list[str]], None]:
    """Quotes as the `source` does. A new TSV file quotes only the rows that cannot do without."""
    separator = source.separator if source else usual
    quoting = csv.writer(file, delimiter=separator, lineterminator="\n")
    # That writer leaves a lone carriage return unquoted, which would split the row.
    quoting_all = csv.writer(file, quoting.dialect, quoting=csv.QUOTE_ALL)

    def write(cells: list[str]) -> None:
        if source:  # an added column, such as the edits, may hold the separator
            quotes = source.quoted or any(separator in cell or "\n" in cell for cell in cells)
        else:
            quotes = separator != "\t" or any(map(_needs_quotes, cells))
        if quotes or cells == [""]:
            (quoting_all if any("\r" in cell for cell in cells) else quoting).writerow(cells)
        else:
            file.write(separator.join(cells) + "\n")

    return write


def _needs_quotes(cell: str) -> bool:
    return cell.startswith('"') or any(character in cell for character in "\t\r\n")


def _for_text(table: pa.Table) -> list[dict[str, Any]]:
    """Python's times have no nanoseconds, and a text file cannot hold bytes that are not text."""
    for place, field in enumerate(table.schema):
        if field.type in (pa.time64("ns"), pa.binary(), pa.large_binary()):
            try:
                table = table.set_column(place, field.name, table[place].cast(pa.large_string()))
            except pa.ArrowInvalid:
                raise ValueError(f"{field.name!r} holds bytes. Write .parquet instead.") from None
    return parse_json(table.to_pylist(), pa.struct(table.schema))


def _as_text(cell: Any, guard: Callable[[str], str]) -> str:
    value = plain(cell)
    if isinstance(value, str):
        return guard(value)
    if isinstance(value, bytes):
        return guard(_decoded(value))
    if isinstance(value, list | dict | bool):
        return _json(value)
    return "" if value is None else str(value)


def _json(value: Any) -> str:
    def convert(cell: Any) -> Any:
        if isinstance(cell, bytes):
            return _decoded(cell)
        return plain(cell) if isinstance(cell, pa.Scalar) else str(cell)

    # The standard library cannot write a Decimal as a number, with the digits that it came with.
    return simplejson.dumps(
        value, ensure_ascii=False, allow_nan=True, default=convert, encoding=None
    )


def _decoded(cell: bytes) -> str:
    try:
        return cell.decode()
    except UnicodeError:
        raise ValueError(f"A cell holds bytes ({cell!r:.20}). Write .parquet instead.") from None


def _as_tables(batches: Batches, names: list[str], schema: pa.Schema) -> Iterator[pa.Table]:
    for batch in batches:
        columns = []
        for name, field in zip(names, schema, strict=True):
            try:
                values = [_without_decimals(cells.get(name)) for cells in batch]
                columns.append(pa.array(values, field.type))
            except (pa.ArrowException, OverflowError, UnicodeError) as error:
                raise ValueError(
                    f"Parquet cannot hold the values of {name!r} ({error}). Write .jsonl instead."
                ) from None
        yield pa.Table.from_arrays(columns, schema=schema)


def _write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, target: Path) -> None:
    tables = iter(tables)
    with staged(target) as draft:
        wider = _write_while_fitting(tables, schema, draft)
        while wider is not None:  # a category outgrew its index, so the rows so far are copied
            fields = map(_wider, schema, wider.schema)
            schema = pa.schema(fields, schema.metadata)
            narrow = draft.rename(draft.with_name(f"narrow-{draft.name}"))
            with pq.ParquetFile(narrow) as file:
                written = map(file.read_row_group, range(file.num_row_groups))
                wider = _write_while_fitting(chain(written, [wider], tables), schema, draft)
            narrow.unlink()


def _write_while_fitting(
    tables: Iterable[pa.Table], schema: pa.Schema, path: Path
) -> pa.Table | None:
    """Return the first table that needs a wider `schema`, if there is one."""
    try:
        writer = pq.ParquetWriter(path, schema)
    except pa.ArrowNotImplementedError as error:
        raise ValueError(f"Parquet cannot hold a column ({error}). Write .jsonl instead.") from None
    with writer:
        for table in tables:
            if list(map(_wider, schema, table.schema)) != list(schema):
                return table
            if len(table):
                writer.write_table(pa.Table.from_arrays(table.columns, schema=schema))
    return None


def _wider(field: pa.Field, found: pa.Field) -> pa.Field:
    is_category = pa.types.is_dictionary(field.type)
    if is_category and found.type.index_type.bit_width > field.type.index_type.bit_width:
        return field.with_type(found.type)
    return field


def _infer_schema(source: Table, texts: Collection[str]) -> pa.Schema:
    """From all rows, since a column's first values may be missing or whole numbers."""
    if not source.is_typed:
        return pa.schema(dict.fromkeys(source.titles, pa.string()))
    schema = pa.schema(dict.fromkeys(source.titles, pa.null()))
    try:
        for rows in source.batches(1024):
            values = [
                {k: None if k in texts and v != v else v for k, v in row.cells.items()}
                for row in rows
            ]
            found = pa.schema(pa.array(_without_decimals(values)).type)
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
