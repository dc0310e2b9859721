"""A reader for each table format: CSV and TSV, Excel, JSONL and Parquet."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from st_subspace.files.arrow import check_cells, is_text
from st_subspace.files.csv_layout import SAMPLE_ROWS, Layout, find_layout, sample_rows
from st_subspace.files.header import RawRow, find_header
from st_subspace.files.lines import MAX_COLUMNS, read_lines, unpacked
from st_subspace.files.sheets import check_formulas, choose_sheet, sheet_rows

# A row's location for messages, such as "Line 7 of pairs.csv", and its cells by column.
LocatedCells = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. The fields are the arguments of `Table`."""

    expected: Collection[str]
    encoding: str | None
    header: bool
    header_line: int | None
    separator: str | None
    quoted: bool | None
    sheet: str | None


class Reader(ABC):
    """Checks a whole file on construction, and then streams its rows on each iteration."""

    is_typed: ClassVar[bool]  # whether a cell may be anything but text
    layout: Layout | None = None  # only for CSV and TSV
    first_row: RawRow | None = None  # the header, or the first row of data; for CSV, TSV and Excel
    schema: pa.Schema | None = None  # only for Parquet

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        # Each column's title by its unique key. The two differ only where a title is repeated.
        self.titles: dict[str, str] = {}
        self.length = self._scan()

    @abstractmethod
    def _scan(self) -> int:
        """Check the file, name its columns, and return the number of its rows."""

    @abstractmethod
    def __iter__(self) -> Iterator[LocatedCells]:
        """Yield each row's location, for error messages, and its cells by column name."""
        ...

    def _name_columns(self, titles: Sequence[str]) -> None:
        """Add columns to `self.titles`. A repeated title gets a key such as "text (column 3)"."""
        for number, title in enumerate(titles, 1):
            self.titles[f"{title} (column {number})" if title in self.titles else title] = title
        if len(self.titles) > MAX_COLUMNS:
            raise ValueError(f"{self.path} has more than the limit of {MAX_COLUMNS:,} columns.")


class GridReader(Reader):
    """The base for CSV, TSV and Excel, whose cells are text and whose header must be located."""

    is_typed = False
    first_row: RawRow
    _row_noun: ClassVar[str]  # what messages call a row

    @abstractmethod
    def _raw_rows(self, start: int) -> Iterator[RawRow]:
        """Yield the file's rows from number `start` on."""

    def _find_first_row(self, sample: list[RawRow]) -> RawRow:
        """Return the header in a `sample` of the first rows, or without one, the first data row."""
        options = self.options
        rows = [row for row in sample if row.used_width] or sample
        if not rows:
            where = f" from line {options.header_line} on" if options.header_line else ""
            raise ValueError(f"{self.path} is empty{where}. Give a file with rows.")
        if not options.header:
            # In a file of one column, a blank cell is an empty text, and so counts as data.
            return sample[0] if len(rows[0].cells) == 1 else rows[0]
        return rows[0] if options.header_line else find_header(rows, options.expected, self.path)

    def _set_first_row(self, row: RawRow) -> None:
        """Start the table at `row`, and name the columns by its cells, or 1, 2 and so on."""
        self.first_row = row
        numbers = [str(number) for number in range(1, len(row.cells) + 1)]
        self._name_columns(row.cells if self.options.header else numbers)

    def _rows_after_header(self, first_line: int) -> Iterator[RawRow]:
        return islice(self._raw_rows(first_line), 1 if self.options.header else 0, None)

    def __iter__(self) -> Iterator[LocatedCells]:
        """Yield located rows, padding short ones and skipping blank ones in a wider table."""
        first_line, width = self.first_row.line, len(self.first_row.cells)
        for line, cells in self._rows_after_header(first_line):
            location = f"{self._row_noun} {line} of {self.path}"
            if len(cells) > MAX_COLUMNS:
                raise ValueError(
                    f"{location} has more than the limit of {MAX_COLUMNS:,} columns. Delete those "
                    "that you do not need."
                )
            # Blank rows are skipped, except in a table of one column, where `""` is an empty text.
            if not any(map(str.strip, cells)) and not width == len(cells) == 1:
                continue
            if any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"{location} has {len(cells)} cells, but line {first_line} has {width}. Put a "
                    "cell that contains the separator in quotes, or name the right `separator=`, "
                    "or the `header_line=` where the table starts."
                )
            padded = cells[:width] + [""] * (width - len(cells))
            yield location, dict(zip(self.titles, padded, strict=True))


class DelimitedReader(GridReader):
    """Reads CSV and TSV files, with any of the usual separators."""

    layout: Layout
    _row_noun = "Line"

    def _scan(self) -> int:
        """Detect the layout and the header, and return the number of rows."""
        path, options = self.path, self.options
        names = options.expected if options.header else ()
        separator, sample = sample_rows(
            path, options.encoding, options.header_line or 1, names, options.separator
        )
        first = self._find_first_row(sample)
        self.layout = find_layout(
            path, options.encoding, separator, first, options.header, options.quoted
        )
        # The sample was parsed before the quoting was known, so the row is read again.
        self._set_first_row(next(self._raw_rows(first.line)))
        return sum(1 for _ in self)

    def _raw_rows(self, start: int) -> Iterator[RawRow]:
        return self.layout.rows(read_lines(self.path, self.options.encoding), start)


class SheetReader(GridReader):
    """Reads a sheet of an Excel workbook."""

    _row_noun = "Row"

    def _scan(self) -> int:
        """Choose the sheet, check its formulas, find its header, and return the row count."""
        start = self.options.header_line or 1
        self._sheet = choose_sheet(self.path, self.options.sheet)
        check_formulas(self.path, self._sheet, start)
        first = self._find_first_row(list(islice(self._raw_rows(start), SAMPLE_ROWS)))
        # A sheet does not store the empty cells that end a row, so its widest row sets the width.
        # openpyxl is slow, so the same pass counts the rows that `__iter__` will yield.
        width = first.used_width
        filled_rows = blank_single_cells = 0
        for row in self._rows_after_header(first.line):
            if used_width := row.used_width:
                width = max(width, used_width)
                filled_rows += 1
            elif len(row.cells) == 1:
                blank_single_cells += 1
        self._set_first_row(RawRow(first.line, (first.cells + [""] * width)[:width]))
        return filled_rows + blank_single_cells if width == 1 else filled_rows

    def _raw_rows(self, start: int) -> Iterator[RawRow]:
        return sheet_rows(self.path, self._sheet, start)


class JsonLinesReader(Reader):
    """Reads a JSON object from each line. The columns are all the keys that any line has."""

    is_typed = True

    def _scan(self) -> int:
        """Collect the keys of all rows as columns, and return the number of rows."""
        length = 0
        for _, cells in self:
            length += 1
            self._name_columns([key for key in cells if key not in self.titles])
        return length

    def __iter__(self) -> Iterator[LocatedCells]:
        """Yield each non-blank line's location and object, reading floats as Decimal."""
        decoder = json.JSONDecoder(parse_float=Decimal)
        remedy = "Write one JSON object on each line."
        for number, line in enumerate(read_lines(self.path, self.options.encoding), 1):
            if not line.strip():
                continue
            location = f"Line {number} of {self.path}"
            try:
                cells = decoder.decode(line)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{location} is not JSON ({error}). {remedy}") from None
            if not isinstance(cells, dict):
                raise ValueError(f"{location} is not an object. {remedy}")
            yield location, cells


class ParquetReader(Reader):
    """Reads a Parquet file. Cells that are not text stay Arrow scalars."""

    is_typed = True

    def _scan(self) -> int:
        """Read the schema, check the cells, and return the number of rows."""
        with _open_parquet(self.path) as file:
            self.schema = file.schema_arrow
            self._name_columns(file.schema_arrow.names)
            check_cells(file, self.path)
            return file.metadata.num_rows

    def __iter__(self) -> Iterator[LocatedCells]:
        """Yield each row's location and its cells by column name."""
        number = 0
        for batch in parquet_batches(self.path, 1024):
            for cells in zip(*map(_parquet_cells, batch.columns), strict=True):
                number += 1
                yield f"Row {number} of {self.path}", dict(zip(self.titles, cells, strict=True))


READERS: dict[str, type[Reader]] = {
    "csv": DelimitedReader,
    "tsv": DelimitedReader,
    "jsonl": JsonLinesReader,
    "parquet": ParquetReader,
    "xlsx": SheetReader,
}


def parquet_batches(path: Path, size: int) -> Iterator[pa.RecordBatch]:
    """Yield a Parquet file's rows in Arrow batches of up to `size` rows."""
    with _open_parquet(path) as file:
        yield from file.iter_batches(size)


@contextmanager
def _open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file, gzipped or not. Raise ValueError if it is damaged or too large."""
    with unpacked(path) as unpacked_path:
        try:
            file = pq.ParquetFile(unpacked_path, buffer_size=2**20, pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise ValueError(f"{path} is not a whole Parquet file: {error}") from None
        with file:
            try:
                yield file
            except MemoryError:
                raise ValueError(
                    f"The cells of {path} do not fit in memory. Split up the longest."
                ) from None


def _parquet_cells(column: pa.Array) -> list[Any]:
    """Return a column's cells: texts as strings, nulls as None, and others as Arrow scalars."""
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if is_text(value_type):
        return column.to_pylist()
    # Python's own types would round some values, such as times in nanoseconds.
    return [cell if cell.is_valid else None for cell in column]
