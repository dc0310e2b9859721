"""CSV and TSV as people save them: find the separator and the header, and keep cells as text."""

import csv
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from st_subspace.files.lines import MAX_ROW_CHARACTERS, read_lines

_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 200


@dataclass(frozen=True)
class Layout:
    """How a delimited file is written. `first_line` is where the header or the data starts."""

    separator: str
    quoted: bool = True
    spaced: bool = False  # typed with a space after each separator
    first_line: int = 1
    first_row: tuple[str, ...] = ()

    def records(self, lines: Iterable[str], strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with the line that it starts on."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        reader = csv.reader(
            islice(lines, self.first_line - 1, None),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        line = self.first_line
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line, cells
                line = self.first_line + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"The row on line {line} has a quotation mark that is not closed where its cell "
                f'ends ({error}). Put the cell in quotes, and write a quote inside it as "".'
            ) from None


def fold(name: str) -> str:
    """A column's name, without the case, spaces and underscores that people vary."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def find_layout(path: Path, encoding: str | None, names: Collection[str]) -> Layout:
    """The separator that shows the expected column `names`, or else gives the most even rows."""
    sample = list(islice(read_lines(path, encoding), _SAMPLE_LINES))
    usual = "\t" if path.suffix.lower() in (".tsv", ".tab") else ","
    wanted = set(map(fold, names))
    guesses = [_guess(sample, separator, wanted) for separator in usual + _SEPARATORS]
    layout = max(guesses, key=lambda guess: guess[0])[1]
    above = Layout(layout.separator).records(sample[: layout.first_line - 1], strict=False)
    if any(_filled(cells) > 1 for _, cells in above):
        message = f"The header of {path} is on line {layout.first_line}. Lines above are skipped."
        warnings.warn(message, stacklevel=2)
    if layout.separator == "\t" and not _follows_quoting(
        layout, partial(read_lines, path, encoding)
    ):
        return replace(layout, quoted=False)  # most TSV files never quote
    return layout


def _guess(sample: list[str], separator: str, wanted: set[str]) -> tuple[tuple, Layout]:
    rows = list(Layout(separator).records(sample, strict=False))
    if not rows:
        return (0, 0.0), Layout(separator)
    width, count = Counter(len(cells) for _, cells in rows).most_common(1)[0]
    named = [len(wanted.intersection(map(fold, cells))) for _, cells in rows[:20]]
    if wanted and max(named) >= min(2, len(wanted)):
        start = named.index(max(named))
    else:  # a title fills one cell, also when a spreadsheet has padded it
        fits = [_filled(cells) > 1 for _, cells in rows]
        start = fits.index(True) if width > 1 and any(fits) else 0
    line, cells = rows[start]
    spaced = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    layout = Layout(separator, spaced=spaced, first_line=line)
    first_row = next(layout.records(sample, strict=False))[1]
    evenness = count / len(rows) if len(first_row) > 1 else 0.0
    return (max(named), evenness), replace(layout, first_row=tuple(first_row))


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _follows_quoting(layout: Layout, lines: Callable[[], Iterable[str]]) -> bool:
    """False if quotes do not parse, or swallow the tabs of rows that are even without them."""
    try:
        swallowed = [any("\t" in cell for cell in cells) for _, cells in layout.records(lines())]
    except ValueError:
        return False
    unquoted = replace(layout, quoted=False).records(lines())
    return not any(swallowed) or any(len(cells) != len(layout.first_row) for _, cells in unquoted)
