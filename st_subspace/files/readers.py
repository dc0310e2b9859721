"""A reader for each of the `formats`."""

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
from st_subspace.files.lines import MAX_COLUMNS, read_lines, suffix_of, unpacked
from st_subspace.files.sheets import choose_sheet, sheet_rows

PlacedCells = tuple[str, dict[str, Any]]  # a row's place, for messages, and its cells by column


@dataclass(frozen=True)
class Description:
    """What the caller knows of a file: the arguments of `Table`."""

    expected: Collection[str]
    encoding: str | None
    header: bool
    header_line: int | None
    separator: str | None
    quoted: bool | None
    sheet: str | None


class Reader(ABC):
    """Checks a whole file when it is made, and then streams its rows as often as it is asked."""

    is_typed: ClassVar[bool]  # whether a cell may be anything but text
    layout: Layout | None = None  # of a CSV or TSV file
    first_row: RawRow | None = None  # the header or not, of a CSV file, a TSV file or a sheet
    schema: pa.Schema | None = None  # of a format whose columns have types

    def __init__(self, path: Path, described: Description) -> None:
        self.path, self.described = path, described
        self.titles: dict[str, str] = {}  # by column; they differ where a title is repeated
        self.length = self._scan()

    @abstractmethod
    def _scan(self) -> int:
        """Check the file, name its columns, and return the number of its rows."""

    @abstractmethod
    def __iter__(self) -> Iterator[PlacedCells]: ...

    def _name_columns(self, titles: Sequence[str]) -> None:
        for number, title in enumerate(titles, 1):
            self.titles[f"{title} (column {number})" if title in self.titles else title] = title
        if len(self.titles) > MAX_COLUMNS:
            raise ValueError(f"{self.path} has more than the limit of {MAX_COLUMNS:,} columns.")


class GridReader(Reader):
    """CSV, TSV and Excel, whose cells are text and whose header has to be found."""

    is_typed = False
    first_row: RawRow

    def _scan(self) -> int:
        path, given = self.path, self.described
        start, names = given.header_line or 1, given.expected if given.header else ()
        if suffix_of(path) == ".xlsx":
            separator, self._sheet = None, choose_sheet(path, given.sheet, start)
            sample = list(islice(self._raw_rows(start), SAMPLE_ROWS))
        else:
            separator, sample = sample_rows(path, given.encoding, start, names, given.separator)
        if not (rows := [row for row in sample if row.reach] or sample):
            where = f" from line {start} on" if given.header_line else ""
            raise ValueError(f"{path} is empty{where}. Give a file with rows.")
        if given.header:
            first = rows[0] if given.header_line else find_header(rows, names, path)
        else:
            first = sample[0] if len(rows[0].cells) == 1 else rows[0]
        if separator:
            self.layout = find_layout(
                path, given.encoding, separator, first, given.header, given.quoted
            )
            self.first_row = next(self._raw_rows(first.line))
        else:  # a sheet does not store the empty cells that end a row
            width = max(row.reach for row in self._raw_rows(first.line))
            self.first_row = RawRow(first.line, (first.cells + [""] * width)[:width])
        cells = self.first_row.cells
        self._name_columns(cells if given.header else [str(n + 1) for n in range(len(cells))])
        return sum(1 for _ in self)

    def __iter__(self) -> Iterator[PlacedCells]:
        first, width = self.first_row.line, len(self.first_row.cells)
        for line, cells in islice(self._raw_rows(first), int(self.described.header), None):
            place = f"{'Line' if self.layout else 'Row'} {line} of {self.path}"
            if len(cells) > MAX_COLUMNS:
                raise ValueError(
                    f"{place} has more than the limit of {MAX_COLUMNS:,} columns. Delete those "
                    "that you do not need."
                )
            # With one column, `""` is how a writer saves an empty text. With more, it is a gap.
            if not any(map(str.strip, cells)) and not width == len(cells) == 1:
                continue
            if any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"{place} has {len(cells)} cells, but line {first} has {width}. Put a cell "
                    "that contains the separator in quotes, or name the right `separator=`, or "
                    "the `header_line=` where the table starts."
                )
            filled = cells[:width] + [""] * (width - len(cells))
            yield place, dict(zip(self.titles, filled, strict=True))

    def _raw_rows(self, start: int) -> Iterator[RawRow]:
        if self.layout:
            return self.layout.rows(read_lines(self.path, self.described.encoding), start)
        return sheet_rows(self.path, self._sheet, start)


class JsonLinesReader(Reader):
    is_typed = True

    def _scan(self) -> int:
        length = 0
        for _, cells in self:
            length += 1
            self._name_columns([key for key in cells if key not in self.titles])
        return length

    def __iter__(self) -> Iterator[PlacedCells]:
        decoder = json.JSONDecoder(parse_float=Decimal)
        for number, line in enumerate(read_lines(self.path, self.described.encoding), 1):
            if not line.strip():
                continue
            place, remedy = f"Line {number} of {self.path}", "Write one JSON object on each line."
            try:
                cells = decoder.decode(line)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{place} is not JSON ({error}). {remedy}") from None
            if not isinstance(cells, dict):
                raise ValueError(f"{place} is not an object. {remedy}")
            yield place, cells


class ParquetReader(Reader):
    is_typed = True

    def _scan(self) -> int:
        with _open_parquet(self.path) as file:
            self.schema = file.schema_arrow
            self._name_columns(file.schema_arrow.names)
            check_cells(file, self.path)
            return file.metadata.num_rows

    def __iter__(self) -> Iterator[PlacedCells]:
        with _open_parquet(self.path) as file:
            rows = (
                cells
                for batch in file.iter_batches(1024)
                for cells in zip(*map(_parquet_cells, batch.columns), strict=True)
            )
            for number, cells in enumerate(rows, 1):
                yield f"Row {number} of {self.path}", dict(zip(self.titles, cells, strict=True))


READERS: dict[str, type[Reader]] = {
    "csv": GridReader,
    "tsv": GridReader,
    "jsonl": JsonLinesReader,
    "parquet": ParquetReader,
    "xlsx": GridReader,
}


def parquet_batches(path: Path, size: int) -> Iterator[pa.RecordBatch]:
    with _open_parquet(path) as file:
        yield from file.iter_batches(size)


@contextmanager
def _open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    with unpacked(path) as whole:
        try:
            file = pq.ParquetFile(whole, buffer_size=2**20, pre_buffer=False)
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
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if is_text(kind):
        return column.to_pylist()
    # Python's own types would round some values, such as times in nanoseconds.
    return [cell if cell.is_valid else None for cell in column]
