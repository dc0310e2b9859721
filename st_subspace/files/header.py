"""Decide which row of a CSV file, a TSV file or a sheet is its header."""

import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import mode
from typing import NamedTuple

_MAX_ROWS_ABOVE_HEADER = 5  # unless the header has two or more of the expected names
_MAX_TITLE_CHARACTERS = 1000
REMEDY = "Pass `header_line=N` if the header is on line N, or `header=False` if there is none."


class RawRow(NamedTuple):
    """A row before the header is known, so its cells have no names."""

    line: int  # the line on which the row starts, counted from 1
    cells: list[str]

    @property
    def used_width(self) -> int:
        """The number of cells up to the last that is not blank, or 0 for an empty row."""
        return max((column for column, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    @property
    def filled_count(self) -> int:
        """The number of cells that are not blank."""
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def looks_like_data(self) -> bool:
        """Whether a cell holds a sentence or a number, which column titles seldom do."""
        return any(looks_like_sentence(cell) or is_number(cell) for cell in self.cells)

    def count_names(self, names: Collection[str]) -> int:
        """Return how many of the column `names` are cells of this row, in any letter case."""
        titles = (fold(cell) for cell in self.cells if len(cell) <= _MAX_TITLE_CHARACTERS)
        return len(set(map(fold, names)).intersection(titles))

    def __str__(self) -> str:
        return f"line {self.line} ({listed(self.cells)})"


def fold(name: str) -> str:
    """Return a column name in lower case, without spaces, hyphens or underscores, for comparing."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def listed(cells: Sequence[str]) -> str:
    """Return the first 20 cells, quoted and cut to 40 characters each, for a message."""
    return ", ".join(f"{cell!r:.40}" for cell in cells[:20])


def is_number(text: str) -> bool:
    """Return whether the text is a number, with either a decimal point or a decimal comma."""
    return bool(re.fullmatch(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", text.strip()))


def looks_like_sentence(cell: str) -> bool:
    """Return whether the cell has four or more words, or ends in a sentence's punctuation."""
    return len(cell.split(maxsplit=3)) > 3 or cell.rstrip().endswith(tuple(".?!。？！"))


def header_index(rows: Sequence[RawRow], names: Collection[str]) -> int:
    """Return the index of the likeliest header among a file's first non-empty `rows`.

    That is the first row with any of the expected column `names`, if only notes are above it.
    Otherwise it is the first row that is not a title in a single cell.
    """
    named = next((index for index, row in enumerate(rows) if row.count_names(names)), None)
    if named is not None and _is_header_below_notes(rows[:named], rows[named], names):
        return named
    usual_width = mode(row.used_width for row in rows)
    return next(
        index
        for index, row in enumerate(rows)
        if row.filled_count > 1 or row.used_width >= usual_width
    )


def _is_header_below_notes(above: Sequence[RawRow], row: RawRow, names: Collection[str]) -> bool:
    """Return whether `row` is the header, and the rows `above` it are only titles or notes.

    `row` has at least one of the expected `names`, but a row of data may say "text" by chance.
    """
    if not above:
        return True
    has_several_names = row.count_names(names) > 1
    if not has_several_names and (row.looks_like_data or len(above) > _MAX_ROWS_ABOVE_HEADER):
        return False

    def is_narrower(note: RawRow) -> bool:
        has_fewer_cells = note.filled_count < row.filled_count
        return note.used_width < row.used_width or (has_several_names and has_fewer_cells)

    if all(map(is_narrower, above)):
        return True
    follows_empty_line = row.line > above[-1].line + 1
    are_single_cells = all(note.filled_count == 1 for note in above)
    return follows_empty_line and (has_several_names or are_single_cells)


def _may_be_data_row(above: Sequence[RawRow], row: RawRow) -> bool:
    """Return whether `row` could be data in a table whose header is the first row `above` it."""
    first = above[0]
    if row.used_width == 1:
        return len(above) > 1
    return first.used_width >= row.used_width or (
        first.filled_count > 1 and len(first.cells) >= len(row.cells)
    )


def find_header(rows: Sequence[RawRow], names: Collection[str], path: Path) -> RawRow:
    """Return the header among a file's first non-empty `rows`, given the expected column `names`.

    Raises ValueError if another row could be the header, and warns if rows above it are skipped.
    """
    index = header_index(rows, names)
    header = rows[index]
    name_count = header.count_names(names)
    if name_count < 2:
        # A later row with two expected names may be the real header. In a file of one column,
        # a single name is enough if it comes right below what may be a title.
        may_be_title = name_count == 0 and header.used_width == 1
        for distance, rival in enumerate(rows[index + 1 :], 1):
            is_under_title = may_be_title and distance == 1 and rival.used_width == 1
            if rival.count_names(names) >= (1 if is_under_title else 2):
                raise ValueError(f"The header of {path} may be {header} or {rival}. {REMEDY}")
    if index:
        if name_count == 1 and _may_be_data_row(rows[:index], header):
            raise ValueError(f"The header of {path} may be {rows[0]} or {header}. {REMEDY}")
        if not name_count and header.looks_like_data:
            raise ValueError(
                f"In {path}, {rows[0]} looks like a title, and {header} like data. {REMEDY}"
            )
        warnings.warn(
            f"Took {header} of {path} for the header, and skipped what is above it. {REMEDY}",
            stacklevel=2,
        )
    return header
