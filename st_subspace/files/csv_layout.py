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
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t|]*\r?\n?')  # Excel's first line, as in sep=;
SAMPLE_ROWS = 200  # how many rows are read to find the separator, the header and the text columns


@dataclass(frozen=True)
class Layout:
    """How a delimited file is written."""

    separator: str
    quoted: bool = True  # if not, a quotation mark is text like any other
    spaced: bool = False  # typed with a space after each separator

    def rows(self, lines: Iterable[str], start: int, strict: bool = True) -> Iterator[RawRow]:
        """Parse the `lines` from number `start` on, and yield their rows. Empty lines are skipped.

        With `strict`, a quotation mark that is not closed at the end of its cell raises ValueError.
        """
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        line, row_length = start, 0

        def within_limit() -> Iterator[str]:
            """Yield the lines, and raise if a row with quoted line breaks grows past the limit."""
            nonlocal row_length
            for text in islice(lines, start - 1, None):
                row_length += len(text)
                if row_length > MAX_ROW_CHARACTERS:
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
                line, row_length = start + reader.line_num, 0
        except csv.Error as error:
            raise ValueError(
                f"The row on line {line} has a quotation mark that is not closed where its cell "
                f'ends ({error}). Put the cell in quotes, and write a quote inside it as "", or '
                "pass `quoted=False` if the file never quotes."
            ) from None


def sample_rows(
    path: Path, encoding: str | None, start: int, names: Collection[str], separator: str | None
) -> tuple[str, list[RawRow]]:
    """Return the file's separator, and its first rows from line `start` on.

    Unless the caller or a `sep=` line gives the `separator`, the best candidate is taken: first by
    how many expected column `names` it reveals, then by how many rows get the header's width.
    `csv.Sniffer` cannot do this, since titles above the header and commas in prose mislead it.
    """
    lines = islice(read_lines(path, encoding), start - 1, None)
    sample = next(in_batches(lines, SAMPLE_ROWS, MAX_ROW_CHARACTERS), [])
    if sample and (declared := _SEPARATOR_LINE.fullmatch(sample[0])):
        separator = separator or declared[1]
        sample[0] = "\n"  # blanked and not removed, so that the line numbers stay right
    default = "," if suffix_of(path) == ".csv" else "\t"
    candidates = separator or default + _SEPARATORS  # the default comes first, and so wins a tie
    rows_by_separator = {}
    for candidate in dict.fromkeys(candidates):
        rows_by_separator[candidate] = [
            RawRow(line + start - 1, cells[:MAX_COLUMNS])
            for line, cells in Layout(candidate).rows(sample, 1, strict=False)
        ]
    best = max(
        rows_by_separator,
        key=lambda candidate: _rate_split(rows_by_separator[candidate], names, candidate, default),
    )
    return best, rows_by_separator[best]


def _rate_split(
    rows: list[RawRow], names: Collection[str], separator: str, default: str
) -> tuple[int, float]:
    """Rate how well `separator` split the `rows` of a file whose suffix implies `default`.

    Returns how many expected `names` the header has, and the share of rows that have its width.
    """
    rows = [row for row in rows if row.used_width]
    if not rows:
        return 0, 0
    header, *body = rows[header_index(rows, names) :]
    same_width = 1 + sum(len(row.cells) == len(header.cells) for row in body)
    # In a file of one column, some texts have commas by chance. So another separator than the
    # default must give the header's width to all rows of a TSV file, or over half of a CSV file's.
    is_regular = same_width == len(rows) if default == "\t" else 2 * same_width > 1 + len(body)
    is_table = len(header.cells) > 1 and (is_regular or separator == default)
    return header.count_names(names), same_width / len(rows) if is_table else 0


def find_layout(
    path: Path,
    encoding: str | None,
    separator: str,
    first: RawRow,
    header: bool,
    quoted: bool | None,
) -> Layout:
    """Return the file's `Layout`: whether it quotes cells, and puts a space after the separator.

    `first` is the header, or the first row of a file without a `header`. `quoted` overrides the
    guess.
    """
    later_cells = first.cells[1:]
    layout = Layout(
        separator, spaced=bool(later_cells) and all(cell.startswith(" ") for cell in later_cells)
    )
    if quoted is None:
        quoted = separator != "\t" or _is_quoted_tsv(path, encoding, layout, first.line, header)
    return replace(layout, quoted=quoted)


def _is_quoted_tsv(
    path: Path, encoding: str | None, layout: Layout, start: int, header: bool
) -> bool:
    """Return whether a program put the quotation marks of a TSV file around its cells.

    Most TSV files never quote, so their quotation marks are text. A file counts as quoted only if
    all its quotes parse, and there is evidence such as a doubled quote or a quoted line break.
    """

    def rows(quoted: bool) -> Iterator[list[str]]:
        for row in replace(layout, quoted=quoted).rows(read_lines(path, encoding), start):
            yield row.cells

    if not any('"' in line for line in read_lines(path, encoding)):
        return False
    first_row = next(rows(quoted=False), [])
    has_doubled_quotes = has_uneven_rows = False
    for cells in rows(quoted=False):
        quoted_cells = [cell for cell in cells if cell.startswith('"')]
        has_doubled_quotes |= any(cell == '""' or '""' in cell[1:] for cell in quoted_cells)
        has_uneven_rows |= len(cells) != len(first_row)
    has_quoted_tabs = has_quoted_breaks = False
    try:
        for text in map("".join, rows(quoted=True)):
            has_quoted_tabs |= "\t" in text
            has_quoted_breaks |= "\n" in text or "\r" in text
    except ValueError:
        return False
    if has_quoted_tabs:
        # Two stray quotes can enclose tabs too, but then the rows are even when read unquoted.
        return has_uneven_rows or has_doubled_quotes
    if has_doubled_quotes or has_quoted_breaks:
        return True
    # A text may be a quotation, but only a program quotes the whole header, or every cell.
    evidence = [first_row] if header else rows(quoted=False)
    return all(cell.startswith('"') for cells in evidence for cell in cells if cell)
