"""Read an Excel sheet's cells as text, with openpyxl."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from st_subspace.files.header import RawRow, fold, listed
from st_subspace.files.lines import MAX_COLUMNS, MAX_ROW_CHARACTERS, MAX_UNPACKED_BYTES, unpacked

MAX_CELLS = 50_000_000
# Excel stores a control character as a code, such as _x000D_ for a carriage return.
_CONTROL_CODE = re.compile(r"_x(00[01][0-9A-F])_")


def choose_sheet(path: Path, name: str | None) -> str:
    """Return the title of the sheet called `name` in any letter case, or of the first visible."""
    with _open_workbook(path) as file:
        sheets = _load(file).worksheets
    titles = [sheet.title for sheet in sheets]
    if name and name in titles:
        return name
    if name:
        matches = [title for title in titles if fold(title) == fold(name)]
    else:
        matches = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
    if not matches:
        raise ValueError(f"Name a sheet of {path} with `sheet=`. It has {listed(titles)}.")
    if not name and len(matches) > 1:
        warnings.warn(
            f"{path} has the sheets {listed(matches)}. Read the first; `sheet=` names another.",
            stacklevel=2,
        )
    return matches[0]


def sheet_rows(path: Path, name: str, start: int) -> Iterator[RawRow]:
    """Yield the non-empty rows from number `start` on. A formula gives its saved value."""
    for number, values in _read_rows(path, name, start):
        if values.count(None) == len(values):
            continue
        if sum(len(value) for value in values if isinstance(value, str)) > MAX_ROW_CHARACTERS:
            raise ValueError(
                f"Row {number} of {path} is longer than the limit of "
                f"{MAX_ROW_CHARACTERS:,} characters. Split it into rows."
            )
        yield RawRow(number, list(map(_as_text, values)))


def check_formulas(path: Path, name: str, start: int) -> None:
    """Raise ValueError if a formula from row `start` on was saved without being calculated."""
    if cell := _first_uncalculated_cell(path, name, start):
        raise ValueError(
            f"Cell {cell} of the sheet {name!r} in {path} is a formula with no saved value. "
            "Open the file in a spreadsheet, recalculate and save it, or write the cell as text."
        )


def _first_uncalculated_cell(path: Path, name: str, start: int) -> str | None:
    """Return the coordinate, such as "A2", of the first formula without a result, if any.

    A result of 0 or an empty text counts as a placeholder, and so as missing, if no formula has any
    other result and the workbook shows no sign of having been calculated.
    """
    first_placeholder = None
    has_real_result = False
    for cell in _formula_results(path, name, start):
        # openpyxl gives None for an empty text too, but then the cell has the type of a text.
        if cell.value is None and cell.data_type not in ("str", "inlineStr"):
            return cell.coordinate
        if cell.value is None or (cell.data_type == "n" and cell.value == 0):
            first_placeholder = first_placeholder or cell.coordinate
        else:
            has_real_result = True
    # Some libraries, such as XlsxWriter, save 0 or an empty text as every formula's result.
    if first_placeholder and not has_real_result and not _was_calculated(path):
        return first_placeholder
    return None


def _formula_results(path: Path, name: str, start: int) -> Iterator[Any]:
    """Yield the cells that hold formulas, with their saved results as values.

    openpyxl reads either formulas or results, so a sheet that has formulas is read twice.
    """
    formula_columns: dict[int, list[int]] = {}
    for number, cells in _read_rows(path, name, start, values_only=False, formulas=True):
        if columns := [column for column, cell in enumerate(cells) if cell.data_type == "f"]:
            formula_columns[number] = columns
    if formula_columns:
        for number, cells in _read_rows(path, name, start, values_only=False):
            yield from (cells[column] for column in formula_columns.get(number, ()))


def _was_calculated(path: Path) -> bool:
    """Return whether the workbook has calculation settings that ask for no recalculation."""
    # openpyxl cannot tell this: it reports `fullCalcOnLoad` as true where the file leaves it out.
    with _open_workbook(path) as file:
        settings = ElementTree.fromstring(ZipFile(file).read("xl/workbook.xml")).find("{*}calcPr")
    return settings is not None and settings.get("fullCalcOnLoad") not in ("1", "true")


def _read_rows(
    path: Path, name: str, start: int, *, values_only: bool = True, formulas: bool = False
) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Yield each row's number and its values, or openpyxl's cells, within the limits on size."""
    with _open_workbook(path) as file:
        sheet = _load(file, formulas=formulas)[name]
        sheet.reset_dimensions()  # some programs declare fewer rows than the sheet has
        cell_count = 0
        for number, row in enumerate(sheet.iter_rows(start, values_only=values_only), start):
            cell_count += max(len(row), 1)
            if cell_count > MAX_CELLS:
                raise ValueError(f"{path} spans more than {MAX_CELLS:,} cells. Save it as CSV.")
            if len(row) > MAX_COLUMNS:
                raise ValueError(
                    f"Row {number} of {path} has more than the limit of {MAX_COLUMNS:,} columns. "
                    "Delete those that you do not need."
                )
            yield number, tuple(row)


def _load(file: IO[bytes], *, formulas: bool = False) -> Any:
    """Return a streaming openpyxl workbook, which shows `formulas` or else their saved results."""
    from openpyxl import load_workbook

    return load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)


@contextmanager
def _open_workbook(path: Path) -> Iterator[IO[bytes]]:
    """Open an .xlsx file as bytes. Raise ValueError if it is too large, or proves to be damaged."""
    try:
        with unpacked(path) as unpacked_path, unpacked_path.open("rb") as file:
            if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(
                    f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
                    "Save it as CSV."
                )
            yield file
    except (BadZipFile, KeyError, ElementTree.ParseError, ZlibError) as error:
        raise ValueError(
            f"{path} is not a whole Excel workbook ({error}). Save it again, with no password."
        ) from None


def _as_text(value: object) -> str:
    """Return a cell's value as text without its display format: 7, 0.25, TRUE, 2024-03-01."""
    if isinstance(value, str):
        return _CONTROL_CODE.sub(lambda code: chr(int(code[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))  # a long id keeps every digit
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel keeps 15 significant digits
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value)
