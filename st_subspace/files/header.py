"""The one rule that says which row of a CSV file, a TSV file or a sheet is its header."""

import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import mode
from typing import NamedTuple

_MAX_NOTES, _MAX_TITLE = 5, 1000
REMEDY = "Pass `header_line=N` if the header is on line N, or `header=False` if there is none."


class RawRow(NamedTuple):
    """A row before the header is known, so its cells have no names."""

    line: int  # that it starts on
    cells: list[str]

    @property
    def reach(self) -> int:
        """The number of its last filled cell. An empty row has 0."""
        return max((n for n, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def looks_like_data(self) -> bool:
        return any(is_sentence(cell) or is_number(cell) for cell in self.cells)

    def count_names(self, names: Collection[str]) -> int:
        titles = (fold(cell) for cell in self.cells if len(cell) <= _MAX_TITLE)
        return len(set(map(fold, names)).intersection(titles))

    def __str__(self) -> str:
        return f"line {self.line} ({listed(self.cells)})"


def fold(name: str) -> str:
    """A column's name, without the case, spaces and underscores that people vary."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def listed(cells: Sequence[str]) -> str:
    return ", ".join(f"{cell!r:.40}" for cell in cells[:20])


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", text.strip()))


def is_sentence(cell: str) -> bool:
    return len(cell.split(maxsplit=3)) > 3 or cell.rstrip().endswith(tuple(".?!。？！"))


def header_index(rows: Sequence[RawRow], names: Collection[str]) -> int:
    """The place of the header among the first `rows` that are not empty."""
    named = next((index for index, row in enumerate(rows) if row.count_names(names)), None)
    if named is not None and _are_notes(rows[:named], rows[named], names):
        return named
    width = mode(row.reach for row in rows)
    return next(index for index, row in enumerate(rows) if row.filled > 1 or row.reach >= width)


def _are_notes(above: Sequence[RawRow], row: RawRow, names: Collection[str]) -> bool:
    """Whether `row` is the header, and not data that happens to hold a word such as `text`."""
    if not above:
        return True
    is_certain = row.count_names(names) > 1
    if not is_certain and (row.looks_like_data or len(above) > _MAX_NOTES):
        return False
    if all(note.reach < row.reach or (is_certain and note.filled < row.filled) for note in above):
        return True
    is_set_off = row.line > above[-1].line + 1
    return is_set_off and (is_certain or all(note.filled == 1 for note in above))


def _may_head(above: Sequence[RawRow], row: RawRow) -> bool:
    """Whether the rows `above` may start a table in which `row` is data."""
    first = above[0]
    if row.reach == 1:
        return len(above) > 1
    return first.reach >= row.reach or (first.filled > 1 and len(first.cells) >= len(row.cells))


def find_header(rows: Sequence[RawRow], names: Collection[str], path: Path) -> RawRow:
    """Refuses where the rule may be wrong, and reports the lines that it skips."""
    index = header_index(rows, names)
    header, named = rows[index], rows[index].count_names(names)
    for rival in rows[index + 1 :] if named < 2 else ():
        under_title = not named and header.reach == 1 == rival.reach and rival is rows[index + 1]
        if rival.count_names(names) >= (1 if under_title else 2):
            raise ValueError(f"The header of {path} may be {header} or {rival}. {REMEDY}")
    if index:
        if named == 1 and _may_head(rows[:index], header):
            raise ValueError(f"The header of {path} may be {rows[0]} or {header}. {REMEDY}")
        if not named and header.looks_like_data:
            raise ValueError(
                f"In {path}, {rows[0]} looks like a title, and {header} like data. {REMEDY}"
            )
        warnings.warn(
            f"Took {header} of {path} for the header, and skipped what is above it. {REMEDY}",
            stacklevel=2,
        )
    return header
