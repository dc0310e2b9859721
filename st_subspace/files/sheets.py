"""An Excel sheet's cells as text."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, time
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from st_subspace.files.header import RawRow, fold, listed
from st_subspace.files.lines import MAX_COLUMNS, MAX_ROW_CHARACTERS, MAX_UNPACKED_BYTES, unpacked

MAX_CELLS = 50_000_000
# Excel stores a carriage return as _x000D_. Any other such code that openpyxl leaves is text.
_CONTROL_CODE = re.compile(r"_x(00[01][0-9A-F])_")


def choose_sheet(path: Path, name: str | None, start: int) -> str:
    """The sheet with that `name`, or the first that is not hidden, checked from row `start` on."""
    with _opened(path) as file:
        unsaved = _scan_workbook(ZipFile(file), path, start)
        reader = _read(file)
        parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
        book = reader.wb
        every = [sheet.title for sheet in book.worksheets]
        shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    found = [title for title in every if fold(title) == fold(name)] if name else shown
    if not found:
        raise ValueError(f"Name a sheet of {path} with `sheet=`. It has {listed(every)}.")
    if not name and len(found) > 1:
        message = f"{path} has the sheets {listed(found)}. Read the first; `sheet=` names another."
        warnings.warn(message, stacklevel=2)
    chosen = name if name and name in every else found[0]
    if cell := unsaved.get(parts[chosen]):
        raise ValueError(
            f"Cell {cell} of the sheet {chosen!r} in {path} is a formula with no saved value. "
            "Open the file in a spreadsheet, recalculate and save it, or write the cell as text."
        )
    return chosen


def sheet_rows(path: Path, name: str, start: int) -> Iterator[RawRow]:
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
                yield RawRow(line, list(map(_as_text, values)))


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


def _scan_workbook(archive: ZipFile, path: Path, start: int) -> dict[str, str]:
    """Refuse a row or a text past the limits, in any sheet.

    Returns, by the name of a sheet's part, its first formula from row `start` on that has no
    saved value.
    """
    parts = {name: _Part(path, start) for name in archive.namelist()}
    for name, part in parts.items():
        # A picture is not XML, and openpyxl reports the damage in a part that it needs.
        with archive.open(name) as file, suppress(expat.ExpatError):
            part.read(file)
    # XlsxWriter saves 0 for every formula, and asks Excel to calculate them on opening.
    doubts_zero = any(part.asks_to_calculate for part in parts.values())
    doubts_zero &= not any(part.is_calculated for part in parts.values())
    found = {name: part.unsaved or part.zero * doubts_zero for name, part in parts.items()}
    return {name: cell for name, cell in found.items() if cell}


class _Part:
    """In the XML, `c` is a cell, `f` its formula, `v` or `is` its value, and `si` a shared text."""

    def __init__(self, path: Path, start: int) -> None:
        self.unsaved = self.zero = ""  # the first formula without a value, and the first with 0
        self.asks_to_calculate = self.is_calculated = False
        self._path, self._start = path, start
        self._row = self._column = self._length = 0
        self._cell: dict[str, str] = {}
        self._has_formula = False
        self._value: str | None = None  # its first characters

    def read(self, file: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._open, self._close
        parser.CharacterDataHandler = self._text
        while block := file.read(2**20):
            parser.Parse(block)
            if file.tell() - parser.CurrentByteIndex > 4 * MAX_ROW_CHARACTERS:  # in one tag
                raise self._too_long()

    def _open(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.rpartition(":")[2]:
            case "c":
                self._cell, self._has_formula, self._value = attributes, False, None
                self._column, self._length = self._column + 1, 0
                if self._row and self._column > MAX_COLUMNS:
                    raise ValueError(
                        f"Row {self._row} of {self._path} has more than the limit of "
                        f"{MAX_COLUMNS:,} columns. Delete those that you do not need."
                    )
            case "v" | "is":
                self._value = ""
            case "f":
                self._has_formula = True
            case "row":
                number = attributes.get("r", "")
                self._row, self._column = int(number) if number.isdecimal() else self._row + 1, 0
            case "calcPr":
                self.asks_to_calculate = attributes.get("fullCalcOnLoad") in ("1", "true")
            case "si" | "comment" | "pt" | "cell":  # also a note, a chart's point, a linked cell
                self._length = 0

    def _text(self, text: str) -> None:
        self._length += len(text)
        if self._length > MAX_ROW_CHARACTERS:
            raise self._too_long()
        if self._value == "":
            self._value = text[:20].strip()

    def _close(self, tag: str) -> None:
        if not self._has_formula or tag.rpartition(":")[2] != "c" or self._row < self._start:
            return
        name = self._cell.get("r") or f"{self._column} of row {self._row}"
        is_text = self._cell.get("t") in ("str", "inlineStr")  # whose value may be empty
        if self._value is None or not (self._value or is_text):
            self.unsaved = self.unsaved or name
        elif self._value == "0" and not is_text:
            self.zero = self.zero or name
        else:
            self.is_calculated = True

    def _too_long(self) -> ValueError:
        cell = f"Cell {self._cell['r']:.12}" if "r" in self._cell else "A cell"
        return ValueError(
            f"{cell} of {self._path} is longer than the limit of {MAX_ROW_CHARACTERS:,} "
            "characters. Split it into rows."
        )
