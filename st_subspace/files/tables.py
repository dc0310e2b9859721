"""The one way in for users' tables, in any of the `formats`: their columns, rows and cells."""

import math
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice, starmap
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from st_subspace.files.arrow import parse_json
from st_subspace.files.csv_layout import SAMPLE_ROWS
from st_subspace.files.formats import format_of
from st_subspace.files.header import (
    REMEDY,
    RawRow,
    fold,
    is_number,
    is_sentence,
    listed,
)
from st_subspace.files.lines import read_lines
from st_subspace.files.readers import READERS, Description, parquet_batches
from st_subspace.saving.staging import PathLike
from st_subspace.texts import broken_character, in_batches

_CHARACTERS_AT_ONCE = 500_000
_WITH_POINT = re.compile(r"[+-]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_SWAP_MARKS = str.maketrans(".,", ",.")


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
        if not self.path.is_file():
            raise FileNotFoundError(f"{self.path} is not a file. Check the path.")
        self._described = Description(
            expected, encoding, header, header_line, separator, quoted, sheet
        )
        self._reader = reader = READERS[self.format](self.path, self._described)
        self.titles, self.length = reader.titles, reader.length
        self.layout, self.first_row, self.schema = reader.layout, reader.first_row, reader.schema
        self.is_typed = reader.is_typed
        if not self.titles:
            raise ValueError(f"{self.path} is empty. Give a file with rows.")

    def __iter__(self) -> Iterator[Row]:
        return starmap(Row, self._reader)

    def batches(self, size: int) -> Iterator[list[Row]]:
        """Up to `size` rows at a time, and fewer when they are long."""

        def length(row: Row) -> int:
            return sum(len(cell) for cell in row.cells.values() if isinstance(cell, str))

        return in_batches(self, size, _CHARACTERS_AT_ONCE, length)

    def lines_above(self) -> str:
        """The titles and notes that a CSV or TSV file has above its table."""
        count = self.first_row.line - 1 if self.layout and self.first_row else 0
        return "".join(islice(read_lines(self.path, self._described.encoding), count))

    def record_batches(self, size: int) -> Iterator[pa.RecordBatch]:
        """A Parquet file's rows, untouched and with its exact schema."""
        return parquet_batches(self.path, size)

    def column_schema(self) -> pa.Schema:
        """The `schema`, in which repeated titles have the table's distinct names."""
        stored = self.schema or pa.schema([])
        return pa.schema(map(pa.Field.with_name, stored, self.titles), stored.metadata)

    def check_pandas_index(self) -> None:
        """Refuse an index that pandas saved as a note, which fits only these rows in Parquet."""
        notes = (self.schema and self.schema.pandas_metadata) or {}
        for index in (one for one in notes.get("index_columns", ()) if isinstance(one, dict)):
            # A note of another length is left over from other rows, and pandas ignores it too.
            labels = range(index["start"], index["stop"], index["step"])
            is_named = index["name"] is not None and str(index["name"]) not in self.titles
            if len(labels) == self.length and (is_named or labels != range(self.length)):
                raise ValueError(
                    f"{self.path} has a pandas RangeIndex that is not stored as a column, and "
                    "would be lost. Save the file with to_parquet(..., index=True)."
                )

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
                f"Name the {len(usual)} text column(s) of {self.path} with `columns=`. "
                f"{self._contents()}"
            )
        if self.first_row and self.header and not self._described.header_line:
            self._doubt_header(self.first_row, found)
        return found

    def unused(self, name: str) -> str:
        """`name`, numbered if a column has it already."""
        taken = set(map(fold, self.titles))
        options = [name, *(f"{name}_{number}" for number in range(2, len(taken) + 2))]
        return next(option for option in options if fold(option) not in taken)

    def _doubt_header(self, header: RawRow, text_columns: list[str]) -> None:
        """A header with none of the expected names may be the first row of the data."""
        if any(map(is_sentence, text_columns)):
            raise ValueError(f"In {self.path}, {header} looks like data. {REMEDY}")
        if not header.count_names(self._described.expected):
            message = (
                f"Took {header} of {self.path} for the header. If it is data, pass `header=False`."
            )
            warnings.warn(message, stacklevel=3)

    def _contents(self) -> str:
        contents = f"It has {listed(list(self.titles.values()))}."
        if self.first_row:
            remedies = "`header_line=`, `header=False`" + " and `separator=`" * bool(self.layout)
            contents += f" If those are not its columns, see {remedies}."
        return contents


def plain(cell: Any) -> Any:
    return parse_json([cell.as_py()], cell.type)[0] if isinstance(cell, pa.Scalar) else cell


def read_numbers(rows: Iterable[Row], column: str, *, from_sheet: bool = False) -> list[float]:
    """`1,250` is 1250 beside `15.5`, 1.25 beside `15,5`, and refused where no cell tells."""
    cells = [(row.place, row.text(column), _readings(row, column)) for row in rows]
    marks = {mark for _, _, readings in cells if len(readings) == 1 for mark in readings}
    has_comma = any("," in text for _, text, _ in cells)
    if not has_comma or (from_sheet and any("." in text for _, text, _ in cells)):
        marks.add(".")  # with which a sheet's own numbers are written, in any language
    numbers = []
    for place, text, readings in cells:
        values = set(readings.values())
        if len(values) > 1 and len(marks) == 1:
            values = {readings[mark] for mark in marks}
        if len(values) > 1:
            raise ValueError(
                f"{place} has {text!r:.60} in {column!r}, which may be {min(values):g} or "
                f"{max(values):g}. Write the column with decimal points, and no thousands marks."
            )
        numbers.append(values.pop())
    return numbers


def _readings(row: Row, column: str) -> dict[str, float]:
    """The cell's value by each decimal mark that it may have been written with."""
    text = row.text(column).strip()
    spellings = {".": text}
    if isinstance(plain(row.cells[column]), str):
        spellings[","] = text.translate(_SWAP_MARKS)
    readings = {
        mark: float(spelling.replace(",", ""))
        for mark, spelling in spellings.items()
        if _WITH_POINT.fullmatch(spelling)
    }
    if not readings or not all(map(math.isfinite, readings.values())):
        raise ValueError(f"{row.place} has {text!r:.60} in {column!r}. Write a number there.")
    return readings


def _holds_text(cells: list[Any]) -> bool:
    filled = [cell for cell in cells if cell is not None and cell != ""]
    words = [c for c in filled if isinstance(c, str) and any(map(str.isalpha, c))]
    return 2 * sum(not is_number(cell) for cell in words) >= len(filled) > 0
