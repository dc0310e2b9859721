"""Read a column of numbers, whose cells together tell whether a comma is a decimal mark."""

import math
import re
from collections.abc import Iterable

from st_subspace.files.tables import Row, plain

_WITH_POINT = re.compile(r"[+-]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_SWAP_MARKS = str.maketrans(".,", ",.")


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
