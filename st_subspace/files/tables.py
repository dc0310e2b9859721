"""`Table`, through which every user's table is read, whatever its format."""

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
    listed,
    looks_like_sentence,
)
from st_subspace.files.lines import read_lines
from st_subspace.files.readers import READERS, ReadOptions, parquet_batches
from st_subspace.saving.staging import PathLike
from st_subspace.texts import broken_character, in_batches

# A number with a decimal point, and perhaps commas between thousands: 1,250.5 or 1e-3.
_NUMBER_WITH_POINT = re.compile(r"[+-]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_SWAP_POINT_AND_COMMA = str.maketrans(".,", ",.")


class Row(NamedTuple):
    """A table's row. Cells that are not text keep a form that can be written back exactly."""

    place: str  # for messages, such as "Line 7 of pairs.csv"
    cells: dict[str, Any]

    def text(self, column: str) -> str:
        """Return the cell in `column` as a string. Raise unless it is valid text or a number."""
        value = plain(self.cells.get(column))
        is_nan = value != value
        if is_nan or isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
            problem = "no value" if value is None else f"{value!r:.60}, which is not text,"
            raise ValueError(f"{self.place} has {problem} in {column!r}. Fill it or drop the row.")
        if fault := broken_character(str(value)):
            raise ValueError(f"{self.place} has, in {column!r}, {fault}")
        return str(value)

    def texts(self, column: str) -> list[str]:
        """Return the texts of the cell in `column`, which holds a text or a list of texts."""
        value = plain(self.cells.get(column))
        items = value if isinstance(value, list) and value else [value]
        return [Row(self.place, {column: item}).text(column) for item in items]


class Table:
    """A CSV, TSV, Excel, JSONL or Parquet file, whose rows are streamed by iterating over it.

    The whole file is checked on construction, so that a long job does not fail near its end.

    `expected` are column names that help to find the header. Without a `header`, columns are named
    1, 2 and so on. `header_line` is the line of the header, or else of the first row. `encoding`
    defaults to UTF-8, and `sheet` to the first visible sheet. The `separator`, and whether cells
    are `quoted`, are worked out from the file unless they are given.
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
        self._options = ReadOptions(
            expected, encoding, header, header_line, separator, quoted, sheet
        )
        self._reader = READERS[self.format](self.path, self._options)
        self.titles = self._reader.titles
        self.length = self._reader.length
        self.layout = self._reader.layout
        self.first_row = self._reader.first_row
        self.schema = self._reader.schema
        self.is_typed = self._reader.is_typed
        if not self.titles:
            raise ValueError(f"{self.path} is empty. Give a file with rows.")

    def __iter__(self) -> Iterator[Row]:
        return starmap(Row, self._reader)

    def batches(self, size: int) -> Iterator[list[Row]]:
        """Yield lists of up to `size` rows, and of fewer when their texts are long."""

        def length(row: Row) -> int:
            return sum(len(cell) for cell in row.cells.values() if isinstance(cell, str))

        return in_batches(self, size, size=length)

    def lines_above(self) -> str:
        """Return the text that a CSV or TSV file has above its table, such as a title."""
        count = self.first_row.line - 1 if self.layout and self.first_row else 0
        return "".join(islice(read_lines(self.path, self._options.encoding), count))

    def record_batches(self, size: int) -> Iterator[pa.RecordBatch]:
        """Yield a Parquet file's rows in Arrow batches of up to `size`, with its exact schema."""
        return parquet_batches(self.path, size)

    def column_schema(self) -> pa.Schema:
        """Return the Arrow `schema`, with repeated titles renamed to their unique column keys."""
        stored = self.schema or pa.schema([])
        return pa.schema(map(pa.Field.with_name, stored, self.titles), stored.metadata)

    def check_pandas_index(self) -> None:
        """Raise ValueError if rewriting this Parquet file would lose a pandas index.

        pandas saves a RangeIndex as metadata and not as a column, so it fits only the original
        rows. The default index 0, 1, 2 and so on is no loss, and passes.
        """
        metadata = (self.schema and self.schema.pandas_metadata) or {}
        for index in metadata.get("index_columns", ()):
            if not isinstance(index, dict):  # the name of a column that stores the index
                continue
            labels = range(index["start"], index["stop"], index["step"])
            is_named = index["name"] is not None and str(index["name"]) not in self.titles
            # A range of another length than the table is stale, and pandas ignores it too.
            if len(labels) == self.length and (is_named or labels != range(self.length)):
                raise ValueError(
                    f"{self.path} has a pandas RangeIndex that is not stored as a column, and "
                    "would be lost. Save the file with to_parquet(..., index=True)."
                )

    def find(self, name: str) -> str | None:
        """Return the key of the column titled `name`, or None. Raise if several match.

        Without an exact match, letter case, spaces, hyphens and underscores are ignored.
        """
        matches = [key for key, title in self.titles.items() if title == name]
        matches = matches or [
            key for key, title in self.titles.items() if fold(title) == fold(name)
        ]
        if len(matches) > 1:
            raise ValueError(f"{self.path} has {len(matches)} columns named {name!r}. Rename one.")
        return matches[0] if matches else None

    def find_first(self, names: Iterable[str]) -> str | None:
        """Return the key of the first of these columns that the table has, or None."""
        return next((column for column in map(self.find, names) if column is not None), None)

    def require(self, name: str) -> str:
        """Return the key of the column titled `name`, or raise an error that lists the columns."""
        if (column := self.find(name)) is None:
            raise ValueError(f"{self.path} has no column {name!r}. {self._describe_columns()}")
        return column

    def text_columns(
        self, chosen: Sequence[str] | None, usual: Sequence[str], besides: str | None = None
    ) -> list[str]:
        """Return the keys of the columns to read texts from.

        These are the `chosen` columns, or else the `usual` ones if the table has them all. Failing
        that, they are the columns other than `besides` that hold text, which must be as many as
        `usual`.
        """
        if chosen or all(self.find(name) is not None for name in usual):
            return [self.require(name) for name in chosen or usual]
        sample = [row.cells for row in next(self.batches(SAMPLE_ROWS), [])]
        candidates = (key for key in self.titles if key != besides)
        text_keys = [key for key in candidates if _holds_text([cells.get(key) for cells in sample])]
        if len(text_keys) != len(usual):
            raise ValueError(
                f"Name the {len(usual)} text column(s) of {self.path} with `columns=`. "
                f"{self._describe_columns()}"
            )
        if self.first_row and self.header and not self._options.header_line:
            self._check_header_is_not_data(self.first_row, text_keys)
        return text_keys

    def unused(self, name: str) -> str:
        """Return a name for a new column: `name`, or `name_2` and so on if that is taken."""
        taken = set(map(fold, self.titles))
        candidates = [name, *(f"{name}_{number}" for number in range(2, len(taken) + 2))]
        return next(candidate for candidate in candidates if fold(candidate) not in taken)

    def _check_header_is_not_data(self, header: RawRow, text_columns: list[str]) -> None:
        """Raise if a text column's title is a sentence, and warn if no title is as expected."""
        if any(map(looks_like_sentence, text_columns)):
            raise ValueError(f"In {self.path}, {header} looks like data. {REMEDY}")
        if not header.count_names(self._options.expected):
            message = (
                f"Took {header} of {self.path} for the header. If it is data, pass `header=False`."
            )
            warnings.warn(message, stacklevel=3)

    def _describe_columns(self) -> str:
        """Return the end of an error message, which lists the columns and options to try."""
        contents = f"It has {listed(list(self.titles.values()))}."
        if self.first_row:
            remedies = "`header_line=`, `header=False`"
            if self.layout:
                remedies += " and `separator=`"
            contents += f" If those are not its columns, see {remedies}."
        return contents


def plain(cell: Any) -> Any:
    """Return a cell as a Python value. Arrow scalars are converted, and their JSON is parsed."""
    return parse_json([cell.as_py()], cell.type)[0] if isinstance(cell, pa.Scalar) else cell


def read_numbers(rows: Iterable[Row], column: str, *, from_sheet: bool = False) -> list[float]:
    """Return a column's cells as floats, whether it uses decimal points or decimal commas.

    `1,250` is 1250 beside `15.5`, and 1.25 beside `15,5`. If no cell settles it, ValueError is
    raised. `from_sheet` says that the rows come from Excel.
    """
    cells = [(row.place, row.text(column), _values_by_decimal_mark(row, column)) for row in rows]
    marks: set[str] = set()  # the decimal marks that some cell proves to be in use
    for _, _, readings in cells:
        if len(readings) == 1:
            marks.update(readings)
    has_comma = any("," in text for _, text, _ in cells)
    has_point = any("." in text for _, text, _ in cells)
    # Excel's numeric cells are read with a decimal point, whatever the user's language.
    if not has_comma or (from_sheet and has_point):
        marks.add(".")
    numbers = []
    for location, text, readings in cells:
        values = set(readings.values())
        if len(values) > 1 and len(marks) == 1:
            values = {readings[mark] for mark in marks}
        if len(values) > 1:
            raise ValueError(
                f"{location} has {text!r:.60} in {column!r}, which may be {min(values):g} or "
                f"{max(values):g}. Write the column with decimal points, and no thousands marks."
            )
        numbers.append(values.pop())
    return numbers


def _values_by_decimal_mark(row: Row, column: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark that fits it. Raise if it is no number.

    `1,250` gives {".": 1250, ",": 1.25}, and `15.5` gives only {".": 15.5}.
    """
    text = row.text(column).strip()
    spellings = {".": text}
    if isinstance(plain(row.cells[column]), str):
        spellings[","] = text.translate(_SWAP_POINT_AND_COMMA)
    readings = {
        mark: float(spelling.replace(",", ""))
        for mark, spelling in spellings.items()
        if _NUMBER_WITH_POINT.fullmatch(spelling)
    }
    if not readings or not all(map(math.isfinite, readings.values())):
        raise ValueError(f"{row.place} has {text!r:.60} in {column!r}. Write a number there.")
    return readings


def _holds_text(cells: list[Any]) -> bool:
    """Return whether at least half of the non-empty cells have letters and are not numbers."""
    filled = [cell for cell in cells if cell is not None and cell != ""]
    with_letters = [
        cell for cell in filled if isinstance(cell, str) and any(map(str.isalpha, cell))
    ]
    text_count = sum(not is_number(cell) for cell in with_letters)
    return bool(filled) and 2 * text_count >= len(filled)
