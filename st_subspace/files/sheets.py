"""An Excel sheet's cells as text."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from st_subspace.files.header import Record, fold, listed
from st_subspace.files.lines import MAX_UNPACKED_BYTES, unpacked

MAX_CELLS = 50_000_000
# Excel stores a carriage return as _x000D_. Any other such code that openpyxl leaves is text.
_CONTROL_CODE = re.compile(r"_x(00[01][0-9A-F])_")


def choose_sheet(path: Path, name: str | None) -> str:
    """The sheet with that `name`, or the first that is not hidden."""
    with _workbook(path) as book:
        every = [sheet.title for sheet in book.worksheets]
        shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    found = [title for title in every if fold(title) == fold(name)] if name else shown
    if not found:
        raise ValueError(f"Name a sheet of {path} with --sheet. It has {listed(every)}.")
    if not name and len(found) > 1:
        message = f"{path} has the sheets {listed(found)}. Read the first; --sheet names another."
        warnings.warn(message, stacklevel=2)
    return name if name and name in every else found[0]


def sheet_records(path: Path, name: str, start: int) -> Iterator[Record]:
    """The rows from number `start` on. A formula gives the value that was saved with it."""
    with _workbook(path) as book:
        sheet, total = book[name], 0
        sheet.reset_dimensions()  # some programs declare too few rows
        for line, values in enumerate(sheet.iter_rows(min_row=start, values_only=True), start):
            if (total := total + max(len(values), 1)) > MAX_CELLS:
                raise ValueError(f"{path} spans more than {MAX_CELLS:,} cells. Save it as CSV.")
            if values.count(None) < len(values):
                yield Record(line, list(map(_as_text, values)))


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    from openpyxl import load_workbook

    try:
        with unpacked(path) as whole, whole.open("rb") as file:
            if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(
                    f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes. "
                    "Save it as CSV."
                )
            with closing(load_workbook(file, read_only=True, data_only=True)) as book:
                yield book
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
