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
# The signs that start a spreadsheet formula, - = + @, and their full-width forms.
FORMULA_START = re.compile(r"[\s\0]*[-=+@\uff0d\uff1d\uff0b\uff20]")


def is_formula(text: str) -> bool:
    """Return whether a spreadsheet would run this CSV cell. A number or a lone sign is safe."""
    start = FORMULA_START.match(text)
    return start is not None and start.end() < len(text) and not is_number(text)


class _NewFormula(str):
    """Marks a cell that an edit turned into a formula, so that the CSV writer escapes it."""

    __slots__ = ()


def edited(cells: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the row's `cells` with the `changes` applied, ready for `write_table`.

    A cell that a change turned into a formula is marked, and gets an apostrophe in CSV and TSV.
    """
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
    """The rows to write and their destination: the argument of each function in `WRITERS`."""

    batches: Batches
    titles: Mapping[str, str]  # each column's title, by its key in the rows
    schema: Callable[[], pa.Schema]  # lazy, since inferring it reads the whole source
    target: Path | None
    source: Table | None = None


def output_format(source: Table | None, target: Path | None) -> str:
    """Return the format to write, by the suffix of `target`. Raise if it cannot be written.

    Standard output (None) gets the source's format, but JSONL for Parquet and CSV for Excel.
    """
    if target is None:
        format_name = source.format if source else "jsonl"
        if format_name == "parquet":
            return "jsonl"
        return format_name if format_name in WRITTEN else "csv"
    format_name = format_of(target)
    if format_name not in WRITTEN or (format_name == "parquet" and is_gzipped(target)):
        raise ValueError(f"{target} cannot be written. End it in {OUTPUT_SUFFIXES}.")
    return format_name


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
        arrow_schema = source.schema or _infer_schema(source, texts)
        for name, type_or_column in added.items():
            if isinstance(type_or_column, str):
                data_type = arrow_schema.field(list(titles).index(type_or_column)).type
            else:
                data_type = type_or_column
            arrow_schema = arrow_schema.append(pa.field(name, data_type))
        return arrow_schema

    return WRITERS[output_format(source, target)](Output(batches, titles, schema, target, source))


def write_arrow(
    tables: Iterable[pa.Table], source: Table, added: Mapping[str, pa.DataType], target: Path | None
) -> int:
    """Write Arrow `tables` that hold a Parquet `source`'s columns and the `added` ones.

    Parquet output keeps the exact types. Other formats go through `write_table`, whose count of
    escaped formulas is returned.
    """
    names = [*source.titles, *added]
    if target and source.schema and output_format(source, target) == "parquet":
        schema = pa.schema([*source.schema, *added.items()], source.schema.metadata)
        _write_parquet(tables, schema, target)
        return 0
    rows = (_rows_for_text_output(table.rename_columns(names)) for table in tables)
    return write_table(rows, source, added, target)


def write_rows(batches: Batches, columns: Mapping[str, pa.DataType], target: Path) -> None:
    """Write batches of rows as a new table with these `columns`, in the format of `target`."""
    output = Output(batches, {name: name for name in columns}, partial(pa.schema, columns), target)
    WRITERS[output_format(None, target)](output)


@contextmanager
def text_output(target: Path | None) -> Iterator[TextIO]:
    """Open `target` for UTF-8 text, or standard output for None. A file appears only on success."""
    if target is None:
        yield sys.stdout
        return
    opener: Any = gzip.open if is_gzipped(target) else open
    with (
        staged(target) as draft,
        opener(draft, "wt", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def _write_delimited(format_name: str, separator: str, output: Output) -> int:
    """Write CSV or TSV, and return how many formulas were escaped with an apostrophe."""
    source, target = output.source, output.target
    apostrophes = 0
    # A cell that comes from a CSV or TSV file is written back as it was.
    keeps_formulas = source is not None and source.layout is not None

    def escape_formula(text: str) -> str:
        nonlocal apostrophes
        if isinstance(text, _NewFormula) or (not keeps_formulas and is_formula(text)):
            apostrophes += 1
            return f"'{text}"
        return text

    layout = source.layout if source and source.format == format_name else None
    with text_output(target) as file:
        write = _row_writer(file, separator, layout)
        if source and target and target.exists() and target.samefile(source.path):
            # The file is being replaced, so a title above its header would otherwise be lost.
            file.write(source.lines_above())
        if source is None or source.header:
            write(list(map(escape_formula, output.titles.values())))
        for cells in chain.from_iterable(output.batches):
            write([_as_text(cells.get(column), escape_formula) for column in output.titles])
    return apostrophes


def _write_json_lines(output: Output) -> int:
    with text_output(output.target) as file:
        file.writelines(_to_json(cells) + "\n" for cells in chain.from_iterable(output.batches))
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


def _row_writer(
    file: TextIO, default_separator: str, source: Layout | None
) -> Callable[[list[str]], None]:
    """Return a function that writes a row of cells to `file`, separated and quoted like `source`.

    Without a source, a TSV file quotes only the rows that could not be read back otherwise.
    """
    separator = source.separator if source else default_separator
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    # With "\n" as its line end, `csv.writer` leaves a "\r" unquoted, which would split the row.
    quote_all_writer = csv.writer(file, writer.dialect, quoting=csv.QUOTE_ALL)

    def write(cells: list[str]) -> None:
        if source:  # even if the source never quotes, a new cell may hold the separator
            use_csv_writer = source.quoted or any(
                separator in cell or "\n" in cell for cell in cells
            )
        else:
            use_csv_writer = separator != "\t" or any(map(_needs_quotes, cells))
        if use_csv_writer or cells == [""]:
            (quote_all_writer if any("\r" in cell for cell in cells) else writer).writerow(cells)
        else:
            file.write(separator.join(cells) + "\n")

    return write


def _needs_quotes(cell: str) -> bool:
    """Return whether a TSV cell would be misread without quotation marks around it."""
    return cell.startswith('"') or any(character in cell for character in "\t\r\n")


def _rows_for_text_output(table: pa.Table) -> list[dict[str, Any]]:
    """Return the table's rows as dicts of Python values, for CSV, TSV or JSONL.

    Nanosecond times become strings, since Python would round them. Bytes must be valid UTF-8.
    """
    for index, field in enumerate(table.schema):
        if field.type in (pa.time64("ns"), pa.binary(), pa.large_binary()):
            try:
                table = table.set_column(index, field.name, table[index].cast(pa.large_string()))
            except pa.ArrowInvalid:
                raise ValueError(f"{field.name!r} holds bytes. Write .parquet instead.") from None
    return parse_json(table.to_pylist(), pa.struct(table.schema))


def _as_text(cell: Any, escape_formula: Callable[[str], str]) -> str:
    """Return a cell as CSV text: nulls are empty, and lists, dicts and booleans are JSON."""
    value = plain(cell)
    if isinstance(value, str):
        return escape_formula(value)
    if isinstance(value, bytes):
        return escape_formula(_decoded(value))
    if isinstance(value, list | dict | bool):
        return _to_json(value)
    return "" if value is None else str(value)


def _to_json(value: Any) -> str:
    """Return `value` as JSON, in which Decimals keep their digits and unknown types are strings."""

    def convert(cell: Any) -> Any:
        if isinstance(cell, bytes):
            return _decoded(cell)
        return plain(cell) if isinstance(cell, pa.Scalar) else str(cell)

    # The standard library cannot write a Decimal as a number, with the digits that it came with.
    return simplejson.dumps(
        value, ensure_ascii=False, allow_nan=True, default=convert, encoding=None
    )


def _decoded(cell: bytes) -> str:
    """Return the bytes as UTF-8 text, or raise an error that suggests Parquet."""
    try:
        return cell.decode()
    except UnicodeError:
        raise ValueError(f"A cell holds bytes ({cell!r:.20}). Write .parquet instead.") from None


def _as_tables(batches: Batches, names: list[str], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield an Arrow table with `schema` for each batch. `names` are the rows' keys, in order."""
    for batch in batches:
        columns = []
        for name, field in zip(names, schema, strict=True):
            try:
                values = [_decimals_to_floats(cells.get(name)) for cells in batch]
                columns.append(pa.array(values, field.type))
            except (pa.ArrowException, OverflowError, UnicodeError) as error:
                raise ValueError(
                    f"Parquet cannot hold the values of {name!r} ({error}). Write .jsonl instead."
                ) from None
        yield pa.Table.from_arrays(columns, schema=schema)


def _write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, target: Path) -> None:
    """Write the `tables` as a single Parquet file, widening dictionary indices where needed."""
    tables = iter(tables)
    with staged(target) as draft:
        overflowing = _write_while_fitting(tables, schema, draft)
        # A file has a single schema. When a dictionary column outgrows its index type, the rows
        # written so far are copied into a new file with a wider index.
        while overflowing is not None:
            fields = map(_with_wider_index, schema, overflowing.schema)
            schema = pa.schema(fields, schema.metadata)
            narrow_file = draft.rename(draft.with_name(f"narrow-{draft.name}"))
            with pq.ParquetFile(narrow_file) as file:
                written = map(file.read_row_group, range(file.num_row_groups))
                overflowing = _write_while_fitting(
                    chain(written, [overflowing], tables), schema, draft
                )
            narrow_file.unlink()


def _write_while_fitting(
    tables: Iterable[pa.Table], schema: pa.Schema, path: Path
) -> pa.Table | None:
    """Write `tables` to `path` until a table needs wider dictionary indices than `schema` has.

    Returns that table, which is not written, or None if all were written.
    """
    try:
        writer = pq.ParquetWriter(path, schema)
    except pa.ArrowNotImplementedError as error:
        raise ValueError(f"Parquet cannot hold a column ({error}). Write .jsonl instead.") from None
    with writer:
        for table in tables:
            if list(map(_with_wider_index, schema, table.schema)) != list(schema):
                return table
            if len(table):
                writer.write_table(pa.Table.from_arrays(table.columns, schema=schema))
    return None


def _with_wider_index(field: pa.Field, other: pa.Field) -> pa.Field:
    """Return `field`, with the type of `other` if that is a dictionary with a wider index."""
    is_category = pa.types.is_dictionary(field.type)
    if is_category and other.type.index_type.bit_width > field.type.index_type.bit_width:
        return field.with_type(other.type)
    return field


def _infer_schema(source: Table, texts: Collection[str]) -> pa.Schema:
    """Return the Arrow schema for a source that has none. A NaN in a `texts` column is a null.

    All rows of a JSONL file are read, since a column may begin with nulls or whole numbers.
    """
    if not source.is_typed:
        return pa.schema(dict.fromkeys(source.titles, pa.string()))
    schema = pa.schema(dict.fromkeys(source.titles, pa.null()))
    try:
        for rows in source.batches(1024):
            values = [_nans_to_nulls(row.cells, texts) for row in rows]
            batch_schema = pa.schema(pa.array(_decimals_to_floats(values)).type)
            schema = pa.unify_schemas([schema, batch_schema], promote_options="permissive")
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(
            f"Parquet needs one type in each column, and {source.path} mixes them ({error}). "
            "Write .jsonl instead."
        ) from None
    return schema


def _nans_to_nulls(cells: dict[str, Any], columns: Collection[str]) -> dict[str, Any]:
    """Return the row with None for each NaN in `columns`, where pandas means a missing text."""
    return {key: None if key in columns and cell != cell else cell for key, cell in cells.items()}


def _decimals_to_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _decimals_to_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_decimals_to_floats, value))
    return float(value) if isinstance(value, Decimal) else value
