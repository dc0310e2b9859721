"""Where a text may be cut, what should stay whole, and which headings stand above a position."""

import csv
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise, takewhile
from typing import NamedTuple, TypedDict

from sentencex import get_sentence_boundaries

from st_subspace.encoding.batching import Part
from st_subspace.passages.markup import Markup, guess_markup
from st_subspace.passages.outline import LINE, Heading, Table, indentation, outline_of

_ITEM = re.compile(r"\s*(?:[-*+•]|\(?\w{1,3}[.)])\s")
_THAI_SPACE = re.compile(r"(?<=[\u0e01-\u0e2e\u0e30-\u0e45\u0e47-\u0eff]) +(?=[\u0e01-\u0eff])")
_CLAUSE_END = re.compile(r"(?:[,;:.!?]\s|[、，；。])(?![」』）”])")
_SHORT_WORD_AND_STOP = re.compile(r"\b[^\W\d]{1,6}\.\s+$")  # perhaps an abbreviation
_NUMBER = re.compile(r"[§#(]? ?\d+(?!\d|[.)] +[A-Z])|[IVX]{2,}\b")  # but not a numbered list's item
_DIRECTIVE_OR_OPTION = re.compile(r"\.\. [\w:-]+::(?!.*[.!?]$)|:[\w-]+:(?: \S+)?$")
_LEAD_IN, _STATEMENT_ENDS = tuple(":："), tuple("!?;。！？{}|")
_OPENERS, _CLOSERS = tuple(":,{(["), tuple("})]")
_LABEL = re.compile(r".{0,39}[\w*)]")  # a short paragraph with no full stop heads what follows
_CHARACTERS_AT_ONCE = 4000  # finding sentences takes time with the square of a text's quotations
_SHORT_ITEM = 30  # characters
_TABLE_SHARE = 0.8  # of the rows must have the same number of cells


class Break(IntEnum):
    """How good a position is for a cut. Those below `SENTENCE` are for when nothing else fits."""

    TIE = 1  # after a heading or a lead-in, which belongs to what follows
    CLAUSE = 2
    SENTENCE = 3
    LINE = 4
    PARAGRAPH = 5


class Section(NamedTuple):
    """The text up to the next heading. A heading without text joins its first subsection."""

    start: int
    body: int  # where the text below its headings starts
    end: int
    headings: list[str]  # outermost first


class Location(TypedDict):
    """The `headings` above a part of a text, outermost first, and its first and last line."""

    headings: list[str]
    lines: list[int]


class Layout:
    """Positions count characters, and lines count from 0."""

    def __init__(self, text: str, markup: Markup | None = None) -> None:
        self.text, self.markup = text, markup or guess_markup(text)
        self._lines = LINE.findall(text)
        self._starts = [0, *accumulate(map(len, self._lines))]
        self._outline = outline_of(text, self.markup)

    @cached_property
    def sections(self) -> list[Section]:
        """The sections, which cover all of the text but its front matter."""
        sections, trail = [], list[Heading]()
        first = body = self._outline.front_matter.stop

        def section(stop: int) -> Section:
            titles = [heading.title for heading in trail]
            return Section(self._starts[first], self._starts[body], self._starts[stop], titles)

        for heading in self._outline.headings:
            is_after_sibling = bool(trail) and heading.level <= trail[-1].level
            if is_after_sibling or any(map(self._is_visible, range(body, heading.lines.start))):
                sections.append(section(heading.lines.start))
                first = heading.lines.start
            trail = [*(outer for outer in trail if outer.level < heading.level), heading]
            body = heading.lines.stop
        return [*sections, section(len(self._lines))]

    def sections_in(self, start: int, end: int) -> list[Section]:
        """Return the sections that overlap a part of the text, which are at least one."""
        first = bisect_right(self.sections, start, key=lambda section: section.start) - 1
        stop = bisect_left(self.sections, end, key=lambda section: section.start)
        return self.sections[max(0, first) : max(1, first + 1, stop)]

    def locate(self, start: int, end: int) -> Location:
        """Return a part's lines, counted from 1, and the headings that stand above all of it."""
        levels = zip(*(section.headings for section in self.sections_in(start, end)), strict=False)
        shared = takewhile(lambda titles: len(set(titles)) == 1, levels)
        lines = [self._line_at(start) + 1, self._line_at(max(start, end - 1)) + 1]
        return Location(headings=[titles[0] for titles in shared], lines=lines)

    def visible_parts(self, start: int, end: int) -> Iterator[Part]:
        """Split a part at its sections, and leave out front matter, comments and labels."""
        for section in self.sections_in(start, end):
            left, right = max(start, section.start), min(end, section.end)
            lines = range(self._line_at(left), self._line_at(right - 1) + 1) if left < right else ()
            runs = [
                list(run) for hidden, run in groupby(lines, self._hidden.__contains__) if not hidden
            ]
            for run in runs:
                part = max(left, self._starts[run[0]]), min(right, self._starts[run[-1] + 1])
                has_text = self.text[max(part[0], section.body) : part[1]].strip()
                if has_text or run is runs[-1]:  # a label may part a heading from its text
                    yield part

    def table_header(self, position: int) -> Part | None:
        """Return the header of the table that has a row at this position, if there is one."""
        header = self._headers.get(self._line_at(position))
        return (self._starts[header.start], self._starts[header.stop]) if header else None

    def wholes_in(self, start: int, end: int) -> list[Part]:
        """Return the code blocks, rows and indented bodies, which are cut only if too long."""
        line = self._starts[self._line_at(start)]
        near = self._wholes[bisect_left(self._wholes, (line,)) : bisect_left(self._wholes, (end,))]
        return [(max(a, start), min(b, end)) for a, b in near]

    def breaks(self, start: int, end: int) -> dict[int, Break]:
        """Return the breaks between two positions, in order. Each is where a next piece starts."""
        first, stop = bisect_right(self._positions, start), bisect_left(self._positions, end)
        return {position: self._breaks[position] for position in self._positions[first:stop]}

    @cached_property
    def _wholes(self) -> list[Part]:
        code_lines = (range(n, n + 1) for n in self._code)
        blocks = [*self._outline.code, *self._rows, *self._bodies(), *code_lines]
        return sorted((self._starts[block.start], self._starts[block.stop]) for block in blocks)

    @cached_property
    def _positions(self) -> list[int]:
        return sorted(self._breaks)

    @cached_property
    def _breaks(self) -> dict[int, Break]:
        clause_ends = (match.end() for match in _CLAUSE_END.finditer(self.text))
        breaks = {at: Break.CLAUSE for at in clause_ends if not self.text[at : at + 1].isspace()}
        kinds = dict(self._line_breaks())
        firsts = [0, *(n for n, kind in kinds.items() if kind != Break.CLAUSE), len(self._lines)]
        for first, stop in pairwise(firsts):
            if first not in self._code and first not in self._titles:
                start, end = self._starts[first], self._starts[stop]
                for offset in _sentence_starts(self.text[start:end]):
                    breaks[start + offset] = Break.SENTENCE
        for n, kind in kinds.items():
            if kind == Break.CLAUSE:  # a sentence may end there all the same
                breaks.setdefault(self._starts[n], kind)
            else:
                breaks[self._starts[n]] = kind
        return breaks

    def _line_breaks(self) -> Iterator[tuple[int, Break]]:
        """Yield the break before each line that is not blank. A wrapped line gives a `CLAUSE`."""
        rows, after_rows = {row.start for row in self._rows}, {row.stop for row in self._rows}
        code_blocks = {block.start for block in self._outline.code}
        widths: dict[int, int] = {}
        for paragraph in self._paragraphs:
            widths |= dict.fromkeys(paragraph, max(len(self._lines[n].rstrip()) for n in paragraph))
        for previous, n in pairwise(widths):
            above, is_code = self._lines[previous].strip(), previous in self._code
            is_alone = n > previous + 1 and previous - 1 not in widths
            is_label = is_alone and _LABEL.fullmatch(above) and previous not in rows
            is_directive = self.markup == "rst" and _DIRECTIVE_OR_OPTION.match(above)
            leads_in = (
                above.startswith("@") if is_code else n in code_blocks or is_label or is_directive
            )
            leads_in = leads_in or (above.endswith(_LEAD_IN) and previous not in rows)
            if previous in self._hidden:
                yield n, Break.PARAGRAPH
            elif previous in self._titles or leads_in:
                yield n, Break.TIE
            elif n > previous + 1:
                yield n, Break.PARAGRAPH
            elif (
                is_code
                or n in rows
                or n in after_rows
                or not _goes_on(above, self._lines[n], widths[n])
            ):
                yield n, Break.LINE
            else:
                yield n, Break.CLAUSE

    @cached_property
    def _titles(self) -> set[int]:
        return _all_lines(heading.lines for heading in self._outline.headings)

    @cached_property
    def _hidden(self) -> set[int]:
        return _all_lines(self._outline.hidden)

    @cached_property
    def _code(self) -> set[int]:
        is_source = self.markup == "code"
        return set(range(len(self._lines))) if is_source else _all_lines(self._outline.code)

    @cached_property
    def _paragraphs(self) -> list[range]:
        runs = groupby(range(len(self._lines)), lambda n: bool(self._lines[n].strip()))
        numbers = (list(run) for has_text, run in runs if has_text)
        return [range(run[0], run[-1] + 1) for run in numbers]

    @cached_property
    def _tables(self) -> list[Table]:
        """The markup's tables, and CSV that fills the text or one of its paragraphs."""
        tables = self._outline.tables
        if self.markup == "code":
            return tables
        # A cell may hold several paragraphs, so the text as a whole is tried first.
        if not tables and not self._titles and (whole := _csv_table(self._lines, 0)):
            return [whole]
        taken = self._code | _all_lines(row for table in tables for row in table.rows)
        paragraphs = (lines for lines in self._paragraphs if taken.isdisjoint(lines))
        csv_tables = (_csv_table(self._lines[p.start : p.stop], p.start) for p in paragraphs)
        return [*tables, *filter(None, csv_tables)]

    @cached_property
    def _rows(self) -> list[range]:
        return [row for table in self._tables for row in (table.header, *table.rows) if row]

    @cached_property
    def _headers(self) -> dict[int, range]:
        return {line: table.header for table in self._tables for line in _all_lines(table.rows)}

    def _bodies(self) -> Iterator[range]:
        """Yield each line that opens something, with the lines that are indented under it."""
        opened: list[tuple[int, int]] = []  # each line's number and depth
        stop = 0
        for n in (n for paragraph in self._paragraphs for n in paragraph):
            line, depth = self._lines[n].strip(), indentation(self._lines[n])
            closes = line.startswith(_CLOSERS)
            while opened and depth + closes <= opened[-1][1]:
                if stop > (first := opened.pop()[0]) + 1:
                    yield range(first, stop)
            if line.endswith(_OPENERS) or line.startswith(".. "):
                opened.append((n, depth))
            stop = n + 1
        yield from (range(first, stop) for first, _ in opened if stop > first + 1)

    def _is_visible(self, line: int) -> bool:
        return line not in self._hidden and bool(self._lines[line].strip("\ufeff \t\r\n"))

    def _line_at(self, position: int) -> int:
        return max(0, min(bisect_right(self._starts, position), len(self._lines)) - 1)


class Source(NamedTuple):
    """A document's text and its markup. None leaves the choice of a parser to the text."""

    text: str
    markup: Markup | None = None

    def layout(self) -> Layout:
        return _cached_layout(*self)


_cached_layout = lru_cache(maxsize=32)(Layout)  # hits and queries often lead to one document


def _all_lines(blocks: Iterable[range]) -> set[int]:
    return {line for block in blocks for line in block}


def _csv_table(lines: list[str], first: int) -> Table | None:
    """Read lines as a table if most rows have the same number of cells. `first` is the offset."""
    for separator in (mark for mark in ",;\t|" if mark in "".join(lines[:4])):
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            stops, widths = zip(
                *((first + reader.line_num, len(row)) for row in reader), strict=True
            )
        except csv.Error:  # a quotation mark that is never closed
            continue
        sizes = Counter(filter(None, widths))
        ((usual, count),) = sizes.most_common(1)
        # A few lines of prose may well have a comma each, but a space follows it.
        is_tight = separator in "\t|" or any(re.search(rf"{separator}\S", line) for line in lines)
        if usual > 1 and count >= max(3 if is_tight else 6, _TABLE_SHARE * sizes.total()):
            rows = [range(*row) for row in pairwise([first, *stops])]
            header, *body = rows[widths.index(usual) :]  # a title may stand above the header
            return Table(header, body)
    return None


def _goes_on(above: str, line: str, width: int) -> bool:
    """Whether `line` goes on with a sentence, in a paragraph whose longest line has that width."""
    if _ITEM.match(line):  # a list of a few words each is one thought
        return bool(_ITEM.match(above)) and len(above) <= _SHORT_ITEM and not above.endswith(".")
    if above.endswith(_STATEMENT_ENDS):
        return False
    if above.endswith("."):  # unless that ends an abbreviation
        end = above[-80:] + " "
        return len(end) not in _sentence_starts(end + line.strip()[:80])
    word, is_open = line.split(maxsplit=1)[0], above[-1].islower() or above[-1] == ","
    is_full = len(above) + len(word) > 0.8 * width
    if word[0] in "`\"'“(*_" or word[0].islower():
        return is_open or is_full or word[0].islower()
    return is_full and (is_open or word[0].isalpha())


def _sentence_starts(text: str) -> Iterator[int]:
    """Yield where each sentence but the first starts. Thai and Lao end one with a space."""
    for position in _boundaries(text.replace("\r", " ").replace("\n", " ")):
        before = text[max(0, position - 16) : position]
        is_label = position <= 8 and _ITEM.fullmatch(before)  # as in "1. Definitions"
        # No list of abbreviations is complete, and a missed cut does little harm.
        is_reference = _SHORT_WORD_AND_STOP.search(before) and _NUMBER.match(text, position)
        is_in_word = before[-1:].isascii() and not before[-1:].isspace()  # as in `a.B()`
        if not (is_label or is_reference or is_in_word or before.strip() == ".."):
            yield position
    yield from (space.end() for space in _THAI_SPACE.finditer(text))


def _boundaries(text: str) -> Iterator[int]:
    offset = 0
    while offset < len(text):
        stop = offset + _CHARACTERS_AT_ONCE
        found = get_sentence_boundaries("en", text[offset:stop])[1:]
        starts = [offset + sentence["start_index"] for sentence in found]
        if stop < len(text) and len(starts) > 3:
            del starts[-3:]  # they may lie in a quotation whose end is cut off
        yield from starts
        offset = starts[-1] if starts and stop < len(text) else stop
