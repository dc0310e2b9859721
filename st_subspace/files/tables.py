"""The one way in for users' tables: CSV, TSV, JSONL and Parquet, streamed as rows."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import simplejson

from st_subspace.files.delimited import Layout, find_layout, fold
from st_subspace.files.lines import read_lines, suffix_of
from st_subspace.files.staging import PathLike
from st_subspace.texts import in_batches

MAX_COLUMNS = 20_000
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
}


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
        return str(value)

    def texts(self, column: str) -> list[str]:
        """A cell that holds one text, or a list of them."""
        value = plain(self.cells.get(column))
        items = value if isinstance(value, list) and value else [value]
        return [Row(self.place, {column: item}).text(column) for item in items]

    def number(self, column: str) -> float:
        """A decimal comma is a decimal point: no score is in the thousands."""
        text = self.text(column)
        if not _is_number(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise ValueError(f"{self.place} has {text!r:.60} in {column!r}. Write a number there.")
        return value


class Table:
    """A file whose rows have all been checked, so that a long job does not fail near its end.

    `expected` are column names that help to find the header. Without a `header`, columns are
    named 1, 2 and so on.
    """

    def __init__(
        self,
        path: PathLike,
        expected: Collection[str] = (),
        *,
        encoding: str | None = None,
        header: bool = True,
    ) -> None:
        self.path = Path(path)
        self.format = format_of(self.path)
        self.header = header
        self.layout: Layout | None = None
        self.schema: pa.Schema | None = None
        self.titles: dict[str, str] = {}  # by column; they differ where a title is repeated
        self._encoding = encoding
        if not self.path.is_file():
            raise FileNotFoundError(f"{self.path} is not a file. Check the path.")
        if self.format == "parquet":
            with self._open_parquet() as file:
                self.schema, self.length = file.schema_arrow, file.metadata.num_rows
            self._name_columns(self.schema.names)
        elif self.format == "jsonl":
            self.length = 0
            for row in self:
                self.length += 1
                self.titles.update({key: key for key in row.cells})
                self._check_width(len(self.titles))
        else:
            self.layout = find_layout(self.path, encoding, expected if header else ())
            first = self.layout.first_row
            self._name_columns(first if header else [str(n + 1) for n in range(len(first))])
            self.length = sum(1 for _ in self)
        if not self.titles:
            raise ValueError(f"{self.path} is empty. Give a file with rows.")

    def __iter__(self) -> Iterator[Row]:
        if self.layout:
            return self._delimited_rows(self.layout)
        return self._parquet_rows() if self.format == "parquet" else self._json_rows()

    def batches(self, size: int) -> Iterator[list[Row]]:
        """Up to `size` rows at a time, and fewer when they are long."""

        def length(row: Row) -> int:
            return sum(len(cell) for cell in row.cells.values() if isinstance(cell, str))

        return in_batches(self, size, _CHARACTERS_AT_ONCE, length)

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

    def require(self, name: str) -> str:
        if (column := self.find(name)) is None:
            raise ValueError(f"{self.path} has no column {name!r}. It has {self._listed()}.")
        return column

    def text_columns(
        self, chosen: Sequence[str] | None, usual: Sequence[str], besides: str | None = None
    ) -> list[str]:
        """The `chosen` columns, else the `usual` ones, else the only ones that hold text."""
        if chosen or all(self.find(name) is not None for name in usual):
            return [self.require(name) for name in chosen or usual]
        sample = [row.cells for row in islice(self, 200)]
        others = (key for key in self.titles if key != besides)
        found = [key for key in others if _holds_text([cells.get(key) for cells in sample])]
        if len(found) != len(usual):
            raise ValueError(
                f"Name the {len(usual)} text column(s) of {self.path} with --columns. "
                f"It has {self._listed()}."
            )
        if self.layout and self.header and any(map(_is_sentence, found)):
            raise ValueError(
                f"The first row of {self.path} looks like data: {self._listed()}. Pass "
                "--no-header if it is, or name the columns with --columns."
            )
        return found

    def unused(self, name: str) -> str:
        """`name`, numbered if a column has it already."""
        taken = set(map(fold, self.titles))
        options = [name, *(f"{name}_{number}" for number in range(2, len(taken) + 2))]
        return next(option for option in options if fold(option) not in taken)

    def _listed(self) -> str:
        return ", ".join(f"{title!r:.40}" for title in islice(self.titles.values(), 20))

    def _name_columns(self, titles: Sequence[str]) -> None:
        self._check_width(len(titles))
        for number, title in enumerate(titles, 1):
            self.titles[f"{title} (column {number})" if title in self.titles else title] = title

    def _check_width(self, count: int) -> None:
        if count > MAX_COLUMNS:
            raise ValueError(f"{self.path} has more than the limit of {MAX_COLUMNS:,} columns.")

    def _delimited_rows(self, layout: Layout) -> Iterator[Row]:
        records, width = layout.records(read_lines(self.path, self._encoding)), len(self.titles)
        for line, cells in islice(records, int(self.header), None):
            place = f"Line {line} of {self.path}"
            if any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"{place} has {len(cells)} cells, but line {layout.first_line} has {width}. "
                    f"Put a cell that contains {layout.separator!r} in quotes."
                )
            cells += [""] * (width - len(cells))
            yield Row(place, dict(zip(self.titles, cells, strict=False)))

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

    def _open_parquet(self) -> pq.ParquetFile:
        try:
            return pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise ValueError(f"{self.path} is not a whole Parquet file: {error}") from None


def format_of(path: Path) -> str:
    if suffix_of(path) not in FORMATS:
        raise ValueError(f"The name {path} must end in .csv, .tsv, .jsonl or .parquet.")
    return FORMATS[suffix_of(path)]


def plain(cell: Any) -> Any:
    return cell.as_py() if isinstance(cell, pa.Scalar) else cell


def _parquet_cells(column: pa.Array) -> list[Any]:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
    # Python's own types would round some values, such as times in nanoseconds.
    return column.to_pylist() if is_text else [cell if cell.is_valid else None for cell in column]


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", text.strip()))


def _holds_text(cells: list[Any]) -> bool:
    filled = [cell for cell in cells if cell is not None and cell != ""]
    words = [c for c in filled if isinstance(c, str) and any(map(str.isalpha, c))]
    return 2 * sum(not _is_number(cell) for cell in words) >= len(filled) > 0


def _is_sentence(title: str) -> bool:
    return len(title.split()) > 3 or title.rstrip().endswith((".", "?", "!"))
