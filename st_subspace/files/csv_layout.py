"""CSV and TSV as people save them: find the separator and the quoting, and keep cells as text."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from st_subspace.files.header import RawRow, header_index
from st_subspace.files.lines import MAX_COLUMNS, MAX_ROW_CHARACTERS, read_lines, suffix_of
from st_subspace.texts import in_batches

_SEPARATORS = ",;\t|"
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Layout:
    """How a delimited file is written."""

    separator: str
    quoted: bool = True  # if not, a quotation mark is text like any other
    spaced: bool = False  # typed with a space after each separator

    def rows(self, lines: Iterable[str], start: int, strict: bool = True) -> Iterator[RawRow]:
        """The rows from line `start` on. A line with nothing on it is no row."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        line, length = start, 0

        def within_limit() -> Iterator[str]:
            """Quoted line breaks let a row run over any number of lines."""
            nonlocal length
            for text in islice(lines, start - 1, None):
                if (length := length + len(text)) > MAX_ROW_CHARACTERS:
                    raise ValueError(
                        f"The row on line {line} is longer than the limit of "
                        f"{MAX_ROW_CHARACTERS:,} characters. Split it, or close its quotation mark."
                    )
                yield text

        reader = csv.reader(
            within_limit(),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        try:
            for cells in reader:
                if cells:
                    yield RawRow(line, cells)
                line, length = start + reader.line_num, 0
        except csv.Error as error:
            raise ValueError(
                f"The row on line {line} has a quotation mark that is not closed where its cell "
                f'ends ({error}). Put the cell in quotes, and write a quote inside it as "", or '
                "pass `quoted=False` if the file never quotes."
            ) from None


def sample_rows(
    path: Path, encoding: str | None, start: int, names: Collection[str], separator: str | None
) -> tuple[str, list[RawRow]]:
    """The separator that shows the column `names` or gives the most even rows, and those rows."""
    lines = islice(read_lines(path, encoding), start - 1, None)
    sample = next(in_batches(lines, SAMPLE_ROWS, MAX_ROW_CHARACTERS, len), [])
    if sample and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t|]*\r?\n?', sample[0])):
        separator, sample[0] = separator or declared[1], "\n"  # Excel's hint is no row
    usual = "," if suffix_of(path) == ".csv" else "\t"
    splits = {
        mark: [
            RawRow(line + start - 1, cells[:MAX_COLUMNS])
            for line, cells in Layout(mark).rows(sample, 1, strict=False)
        ]
        for mark in dict.fromkeys(separator or usual + _SEPARATORS)
    }

    def fit(mark: str) -> tuple[int, float]:
        if not (rows := [row for row in splits[mark] if row.reach]):
            return 0, 0
        first, *below = rows[header_index(rows, names) :]
        even = 1 + sum(len(row.cells) == len(first.cells) for row in below)
        # In a file of one column, some texts have commas. That does not make it a table.
        is_even = even == len(rows) if usual == "\t" else 2 * even > 1 + len(below)
        is_table = len(first.cells) > 1 and (is_even or mark == usual)
        return first.count_names(names), even / len(rows) if is_table else 0

    best = max(splits, key=fit)
    return best, splits[best]


def find_layout(
    path: Path,
    encoding: str | None,
    separator: str,
    first: RawRow,
    header: bool,
    quoted: bool | None,
) -> Layout:
    """`first` is the header, or the first row of a file without one."""
    rest = first.cells[1:]
    layout = Layout(separator, spaced=bool(rest) and all(cell.startswith(" ") for cell in rest))
    if quoted is None:
        quoted = separator != "\t" or _shows_quoting(path, encoding, layout, first.line, header)
    return replace(layout, quoted=quoted)


def _shows_quoting(
    path: Path, encoding: str | None, layout: Layout, start: int, header: bool
) -> bool:
    """Most TSV files never quote. A writer that does leaves signs, and its quotes all parse."""

    def rows(quoted: bool) -> Iterator[list[str]]:
        found = replace(layout, quoted=quoted).rows(read_lines(path, encoding), start)
        return (row.cells for row in found)

    if not any('"' in line for line in read_lines(path, encoding)):
        return False
    first = next(rows(False), [])
    escapes = uneven = False
    for cells in rows(False):
        opened = [cell for cell in cells if cell.startswith('"')]
        escapes |= any(cell == '""' or '""' in cell[1:] for cell in opened)
        uneven |= len(cells) != len(first)
    tabs = breaks = False
    try:
        for text in map("".join, rows(True)):
            tabs |= "\t" in text
            breaks |= "\n" in text or "\r" in text
    except ValueError:
        return False
    if tabs:  # stray quotes also swallow tabs, of rows that are even without them
        return uneven or escapes
    # A text may be a quotation, but a title is not, and neither is every cell of a file.
    telling = [first] if header else rows(False)
    return escapes or breaks or all(cell[0] == '"' for row in telling for cell in row if cell)
