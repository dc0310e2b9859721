"""An Excel sheet's cells as text."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from st_subspace.files.header import Record, fold, listed
from st_subspace.files.lines import MAX_ROW_CHARACTERS, MAX_UNPACKED_BYTES, unpacked
from st_subspace.files.workbook_xml import scan_workbook

MAX_CELLS = 50_000_000
# Excel stores a carriage return as _x000D_. Any other such code that openpyxl leaves is text.
_CONTROL_CODE = re.compile(r"_x(00[01][0-9A-F])_")


def choose_sheet(path: Path, name: str | None, start: int) -> str:
    """The sheet with that `name`, or the first that is not hidden, checked from row `start` on."""
    with _opened(path) as file:
        unsaved = scan_workbook(ZipFile(file), path, start)
        reader = _read(file)
        parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
        book = reader.wb
        every = [sheet.title for sheet in book.worksheets]
        shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    found = [title for title in every if fold(title) == fold(name)] if name else shown
    if not found:
        raise ValueError(f"Name a sheet of {path} with --sheet. It has {listed(every)}.")
    if not name and len(found) > 1:
        message = f"{path} has the sheets {listed(found)}. Read the first; --sheet names another."
        warnings.warn(message, stacklevel=2)
    chosen = name if name and name in every else found[0]
    if cell := unsaved.get(parts[chosen]):
        raise ValueError(
            f"Cell {cell} of the sheet {chosen!r} in {path} is a formula with no saved value. "
            "Open the file in a spreadsheet, recalculate and save it, or write the cell as text."
        )
    return chosen


def sheet_records(path: Path, name: str, start: int) -> Iterator[Record]:
    """The rows from number `start` on. A formula gives the value that was saved with it."""
    with _opened(path) as file:
        sheet, total = _read(file).wb[name], 0
        sheet.reset_dimensions()  # some programs declare too few rows
        for line, values in enumerate(sheet.iter_rows(min_row=start, values_only=True), start):
            if (total := total + max(len(values), 1)) > MAX_CELLS:
                raise ValueError(f"{path} spans more than {MAX_CELLS:,} cells. Save it as CSV.")
            if values.count(None) < len(values):
                if sum(len(cell) for cell in values if isinstance(cell, str)) > MAX_ROW_CHARACTERS:
                    raise ValueError(
                        f"Row {line} of {path} is longer than the limit of "
                        f"{MAX_ROW_CHARACTERS:,} characters. Split it into rows."
                    )
                yield Record(line, list(map(_as_text, values)))


def _read(file: IO[bytes]) -> Any:
    """What `load_workbook` does. Its reader also knows which part holds each sheet."""
    from openpyxl.reader.excel import ExcelReader

    reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
    reader.read()
    return reader


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with unpacked(path) as whole, whole.open("rb") as file:
            if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(
                    f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
                    "Save it as CSV."
                )
            yield file
    except (BadZipFile, KeyError, ParseError, ZlibError) as error:
        raise ValueError(
            f"{path} is not a whole Excel workbook ({error}). Save it again, with no password."
        ) from None


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return _CONTROL_CODE.sub(lambda code: chr(int(code[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))  # a long id keeps every digit
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that Excel keeps
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value)
