"""The one way in for users' tables: CSV, TSV, JSONL, Parquet and Excel, streamed as rows."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import simplejson

from st_subspace.files.arrow import check_cells, parse_json
from st_subspace.files.delimited import SAMPLE_ROWS, Layout, find_layout, sample_rows
from st_subspace.files.header import (
    REMEDY,
    Record,
    find_header,
    fold,
    is_number,
    is_sentence,
    listed,
)
from st_subspace.files.lines import MAX_COLUMNS, read_lines, suffix_of, unpacked
from st_subspace.files.sheets import choose_sheet, sheet_records
from st_subspace.files.staging import PathLike
from st_subspace.texts import broken_character, in_batches

_CHARACTERS_AT_ONCE = 500_000
FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".txt": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}


class Grid:
    """`first_row` is the header if there is one. The options are those of `Table`."""

    def __init__(
        self,
        path: Path,
        names: Collection[str],
        encoding: str | None,
        header: bool,
        header_line: int | None,
        separator: str | None,
        quoted: bool | None,
        sheet: str | None,
    ) -> None:
        self._path, self._encoding, self._header = path, encoding, header
        self.layout: Layout | None = None
        start, names = header_line or 1, names if header else ()
        if suffix_of(path) == ".xlsx":
            separator, self._sheet = None, choose_sheet(path, sheet, start)
            sample = list(islice(self._records(start), SAMPLE_ROWS))
        else:
            separator, sample = sample_rows(path, encoding, start, names, separator)
        if not (rows := [row for row in sample if row.reach] or sample):
            where = f" from line {start} on" if header_line else ""
            raise ValueError(f"{path} is empty{where}. Give a file with rows.")
        if header:
            first = rows[0] if header_line else find_header(rows, names, path)
        else:
            first = sample[0] if len(rows[0].cells) == 1 else rows[0]
        if separator:
            self.layout = find_layout(path, encoding, separator, first, header, quoted)
            self.first_row = next(self._records(first.line))
        else:  # a sheet does not store the empty cells that end a row
            width = max(row.reach for row in self._records(first.line))
            self.first_row = Record(first.line, (first.cells + [""] * width)[:width])

    def __iter__(self) -> Iterator[tuple[str, list[str]]]:
        """Each row's place, and a cell for each column."""
        first, width = self.first_row.line, len(self.first_row.cells)
        for line, cells in islice(self._records(first), int(self._header), None):
            place = f"{'Line' if self.layout else 'Row'} {line} of {self._path}"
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
                    "that contains the separator in quotes, or name the right --separator, or "
                    "the --header-line where the table starts."
                )
            yield place, cells[:width] + [""] * (width - len(cells))

    def _records(self, start: int) -> Iterator[Record]:
        if self.layout:
            return self.layout.records(read_lines(self._path, self._encoding), start)
        return sheet_records(self._path, self._sheet, start)


class Row(NamedTuple):
    """Cells by column. Those that are not text keep a form that can be written back exactly."""

    place: str  # for messages, such as "Line 7 of pairs.csv"
    cells: dict[str, Any]

    def text(self, column: str) -> str:
        value = plain(self.cells.get(column))
        if (
            value != value
            or isinstance(value, bool)
            or not isinstance(value, str | int | float | Decimal)
        ):
            found = "no value" if value is None else f"{value!r:.60}, which is not text,"
            raise ValueError(f"{self.place} has {found} in {column!r}. Fill it or drop the row.")
        if fault := broken_character(str(value)):
            raise ValueError(f"{self.place} has, in {column!r}, {fault}")
        return str(value)

    def texts(self, column: str) -> list[str]:
        """A cell that holds one text, or a list of them."""
        value = plain(self.cells.get(column))
        items = value if isinstance(value, list) and value else [value]
        return [Row(self.place, {column: item}).text(column) for item in items]


class Table:
    """A file whose rows have all been checked, so that a long job does not fail near its end.

    `expected` are column names that help to find the header. Without a `header`, columns are
    named 1, 2 and so on. `header_line` is the line of the header, or else of the first row.
    """

    def __init__(
        self,
        path: PathLike,
        expected: Collection[str] = (),
        *,
        encoding: str | None = None,
        header: bool = True,
        header_line: int | None = None,
        separator: str | None = None,
        quoted: bool | None = None,
        sheet: str | None = None,
    ) -> None:
        self.path = Path(path)
        self.format = format_of(self.path)
        self.header = header
        self.layout: Layout | None = None
        self.schema: pa.Schema | None = None
        self.titles: dict[str, str] = {}  # by column; they differ where a title is repeated
        self.first_row: Record | None = None  # the header or not, in a CSV file, TSV file or sheet
        self._encoding, self._header_line, self._expected = encoding, header_line, expected
        if not self.path.is_file():
            raise FileNotFoundError(f"{self.path} is not a file. Check the path.")
        if self.format == "parquet":
            with self._open_parquet() as file:
                self.schema, self.length = file.schema_arrow, file.metadata.num_rows
                self._name_columns(self.schema.names)
                check_cells(file, self.path)
        elif self.format == "jsonl":
            self.length = 0
            for row in self:
                self.length += 1
                self.titles.update({key: key for key in row.cells})
                self._check_width(len(self.titles))
        else:
            self._grid = Grid(
                self.path, expected, encoding, header, header_line, separator, quoted, sheet
            )
            self.layout, self.first_row = self._grid.layout, self._grid.first_row
            first = self.first_row.cells
            self._name_columns(first if header else [str(n + 1) for n in range(len(first))])
            self.length = sum(1 for _ in self._grid)
        if not self.titles:
            raise ValueError(f"{self.path} is empty. Give a file with rows.")

    def __iter__(self) -> Iterator[Row]:
        if self.first_row:
            return (Row(at, dict(zip(self.titles, cells, strict=True))) for at, cells in self._grid)
        return self._parquet_rows() if self.format == "parquet" else self._json_rows()

    def batches(self, size: int) -> Iterator[list[Row]]:
        """Up to `size` rows at a time, and fewer when they are long."""

        def length(row: Row) -> int:
            return sum(len(cell) for cell in row.cells.values() if isinstance(cell, str))

        return in_batches(self, size, _CHARACTERS_AT_ONCE, length)

    def lines_above(self) -> str:
        """The titles and notes that a CSV or TSV file has above its table."""
        count = self.first_row.line - 1 if self.layout and self.first_row else 0
        return "".join(islice(read_lines(self.path, self._encoding), count))

    def record_batches(self, size: int) -> Iterator[pa.RecordBatch]:
        """A Parquet file's rows, untouched and with its exact schema."""
        with self._open_parquet() as file:
            yield from file.iter_batches(size)

    def find(self, name: str) -> str | None:
        """The column with that title, in any letter case."""
        found = [key for key, title in self.titles.items() if title == name]
        found = found or [key for key, title in self.titles.items() if fold(title) == fold(name)]
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename one.")
        return found[0] if found else None

    def find_first(self, names: Iterable[str]) -> str | None:
        """The first of these columns that the table has."""
        return next((column for column in map(self.find, names) if column is not None), None)

    def require(self, name: str) -> str:
        if (column := self.find(name)) is None:
            raise ValueError(f"{self.path} has no column {name!r}. {self._contents()}")
        return column

    def text_columns(
        self, chosen: Sequence[str] | None, usual: Sequence[str], besides: str | None = None
    ) -> list[str]:
        """The `chosen` columns, else the `usual` ones, else the only ones that hold text."""
        if chosen or all(self.find(name) is not None for name in usual):
            return [self.require(name) for name in chosen or usual]
        sample = [row.cells for row in next(self.batches(SAMPLE_ROWS), [])]
        others = (key for key in self.titles if key != besides)
        found = [key for key in others if _holds_text([cells.get(key) for cells in sample])]
        if len(found) != len(usual):
            raise ValueError(
                f"Name the {len(usual)} text column(s) of {self.path} with --columns. "
                f"{self._contents()}"
            )
        if self.first_row and self.header and not self._header_line:
            self._doubt_header(self.first_row, found)
        return found

    def unused(self, name: str) -> str:
        """`name`, numbered if a column has it already."""
        taken = set(map(fold, self.titles))
        options = [name, *(f"{name}_{number}" for number in range(2, len(taken) + 2))]
        return next(option for option in options if fold(option) not in taken)

    def _doubt_header(self, header: Record, text_columns: list[str]) -> None:
        """A header with none of the expected names may be the first row of the data."""
        if any(map(is_sentence, text_columns)):
            raise ValueError(f"In {self.path}, {header} looks like data. {REMEDY}")
        if not header.count_names(self._expected):
            message = (
                f"Took {header} of {self.path} for the header. If it is data, pass --no-header."
            )
            warnings.warn(message, stacklevel=3)

    def _contents(self) -> str:
        contents = f"It has {listed(list(self.titles.values()))}."
        if self.first_row:
            flags = "--header-line, --no-header" + " and --separator" * bool(self.layout)
            contents += f" If those are not its columns, see {flags}."
        return contents

    def _name_columns(self, titles: Sequence[str]) -> None:
        self._check_width(len(titles))
        for number, title in enumerate(titles, 1):
            self.titles[f"{title} (column {number})" if title in self.titles else title] = title

    def _check_width(self, count: int) -> None:
        if count > MAX_COLUMNS:
            raise ValueError(f"{self.path} has more than the limit of {MAX_COLUMNS:,} columns.")

    def _json_rows(self) -> Iterator[Row]:
        decoder = simplejson.JSONDecoder(parse_float=Decimal, allow_nan=True)
        for number, line in enumerate(read_lines(self.path, self._encoding), 1):
            if not line.strip():
                continue
            place, remedy = f"Line {number} of {self.path}", "Write one JSON object on each line."
            try:
                cells = decoder.decode(line)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{place} is not JSON ({error}). {remedy}") from None
            if not isinstance(cells, dict):
                raise ValueError(f"{place} is not an object. {remedy}")
            yield Row(place, cells)

    def _parquet_rows(self) -> Iterator[Row]:
        with self._open_parquet() as file:
            rows = (
                cells
                for batch in file.iter_batches(1024)
                for cells in zip(*map(_parquet_cells, batch.columns), strict=True)
            )
            for number, cells in enumerate(rows, 1):
                yield Row(
                    f"Row {number} of {self.path}", dict(zip(self.titles, cells, strict=True))
                )

    @contextmanager
    def _open_parquet(self) -> Iterator[pq.ParquetFile]:
        with unpacked(self.path) as whole:
            try:
                file = pq.ParquetFile(whole, buffer_size=2**20, pre_buffer=False)
            except pa.ArrowInvalid as error:
                raise ValueError(f"{self.path} is not a whole Parquet file: {error}") from None
            with file:
                try:
                    yield file
                except MemoryError:
                    raise ValueError(
                        f"The cells of {self.path} do not fit in memory. Split up the longest."
                    ) from None


def format_of(path: Path) -> str:
    if suffix_of(path) not in FORMATS:
        raise ValueError(
            f"The name {path} must end in .csv, .tsv, .jsonl or .parquet. An input may also be "
            ".xlsx or gzipped, or have its format named with --format."
        )
    return FORMATS[suffix_of(path)]


def plain(cell: Any) -> Any:
    return parse_json([cell.as_py()], cell.type)[0] if isinstance(cell, pa.Scalar) else cell


def _parquet_cells(column: pa.Array) -> list[Any]:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
    # Python's own types would round some values, such as times in nanoseconds.
    return column.to_pylist() if is_text else [cell if cell.is_valid else None for cell in column]


def _holds_text(cells: list[Any]) -> bool:
    filled = [cell for cell in cells if cell is not None and cell != ""]
    words = [c for c in filled if isinstance(c, str) and any(map(str.isalpha, c))]
    return 2 * sum(not is_number(cell) for cell in words) >= len(filled) > 0
