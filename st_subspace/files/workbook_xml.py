"""One streaming pass over a workbook's XML, for what openpyxl would load whole or cannot tell."""

from contextlib import suppress
from pathlib import Path
from typing import IO
from xml.parsers import expat
from zipfile import ZipFile

from st_subspace.files.lines import MAX_COLUMNS, MAX_ROW_CHARACTERS


def scan_workbook(archive: ZipFile, path: Path, start: int) -> dict[str, str]:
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
