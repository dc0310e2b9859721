"""A CSV file, a TSV file or a sheet: where its table starts, and its rows of text."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from st_subspace.files.delimited import SAMPLE_ROWS, Layout, find_layout, sample_rows
from st_subspace.files.header import Record, find_header
from st_subspace.files.lines import MAX_COLUMNS, read_lines, suffix_of
from st_subspace.files.sheets import choose_sheet, sheet_records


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
