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
_LEAD_IN = tuple(":：")
_STATEMENT_ENDS = tuple("!?;。！？{}|")
_OPENERS = tuple(":,{([")
_CLOSERS = tuple("})]")
_LABEL = re.compile(r".{0,39}[\w*)]")  # up to 40 characters with no full stop act as a heading
_CHARACTERS_AT_ONCE = 4000  # sentence splitting takes quadratic time in the number of quotations
_SHORT_ITEM = 30  # list items of up to this many characters stay together
_TABLE_SHARE = 0.8  # text is CSV if this share of its rows have the same number of cells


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
    """The structure of a text: its sections, tables, code blocks and possible cut points.

    Positions are character offsets. Line numbers count from 0, except in the result of `locate`.
    """

    def __init__(self, text: str, markup: Markup | None = None) -> None:
        self.text, self.markup = text, markup or guess_markup(text)
        self._lines = LINE.findall(text)
        self._line_starts = [0, *accumulate(map(len, self._lines))]
        self._outline = outline_of(text, self.markup)

    @cached_property
    def sections(self) -> list[Section]:
        """The sections, which cover all of the text but its front matter."""
        sections = []
        trail: list[Heading] = []  # the enclosing headings, outermost first
        first = body = self._outline.front_matter.stop

        def section(stop: int) -> Section:
            titles = [heading.title for heading in trail]
            return Section(
                self._line_starts[first], self._line_starts[body], self._line_starts[stop], titles
            )

        for heading in self._outline.headings:
            is_after_sibling = bool(trail) and heading.level <= trail[-1].level
            if is_after_sibling or any(map(self._is_visible, range(body, heading.lines.start))):
                sections.append(section(heading.lines.start))
                first = heading.lines.start
            trail = [*(outer for outer in trail if outer.level < heading.level), heading]
            body = heading.lines.stop
        return [*sections, section(len(self._lines))]

    def sections_in(self, start: int, end: int) -> list[Section]:
        """Return the sections that overlap a range of the text. The list is never empty."""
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
        """Split a range at section borders, leaving out front matter, comments and labels."""
        for section in self.sections_in(start, end):
            left, right = max(start, section.start), min(end, section.end)
            lines = range(self._line_at(left), self._line_at(right - 1) + 1) if left < right else ()
            runs = [
                list(run)
                for hidden, run in groupby(lines, self._hidden_lines.__contains__)
                if not hidden
            ]
            for run in runs:
                part = (
                    max(left, self._line_starts[run[0]]),
                    min(right, self._line_starts[run[-1] + 1]),
                )
                has_text = self.text[max(part[0], section.body) : part[1]].strip()
                if has_text or run is runs[-1]:  # skip a heading that hidden lines cut off
                    yield part

    def table_header(self, position: int) -> Part | None:
        """Return the offsets of the header of the table row at `position`, or None."""
        header = self._header_by_line.get(self._line_at(position))
        return (self._line_starts[header.start], self._line_starts[header.stop]) if header else None

    def wholes_in(self, start: int, end: int) -> list[Part]:
        """Return the code blocks, table rows and indented blocks, which should not be cut."""
        line_start = self._line_starts[self._line_at(start)]
        blocks = self._wholes[
            bisect_left(self._wholes, (line_start,)) : bisect_left(self._wholes, (end,))
        ]
        return [(max(block_start, start), min(block_end, end)) for block_start, block_end in blocks]

    def breaks(self, start: int, end: int) -> dict[int, Break]:
        """Return the offsets in a range at which a new piece may start, with their quality."""
        first, stop = (
            bisect_right(self._break_offsets, start),
            bisect_left(self._break_offsets, end),
        )
        return {position: self._breaks[position] for position in self._break_offsets[first:stop]}

    @cached_property
    def _wholes(self) -> list[Part]:
        """The sorted offsets of all blocks that should not be cut."""
        code_lines = (range(line, line + 1) for line in self._code_lines)
        blocks = [*self._outline.code, *self._rows, *self._indented_blocks(), *code_lines]
        return sorted(
            (self._line_starts[block.start], self._line_starts[block.stop]) for block in blocks
        )

    @cached_property
    def _break_offsets(self) -> list[int]:
        return sorted(self._breaks)

    @cached_property
    def _breaks(self) -> dict[int, Break]:
        """The quality of each possible cut in the text, by character offset."""
        clause_ends = (match.end() for match in _CLAUSE_END.finditer(self.text))
        breaks = {
            offset: Break.CLAUSE
            for offset in clause_ends
            if not self.text[offset : offset + 1].isspace()
        }
        line_breaks = dict(self._line_breaks())
        # Look for sentences in each run of lines that only wrapping has separated.
        run_starts = [line for line, kind in line_breaks.items() if kind != Break.CLAUSE]
        firsts = [0, *run_starts, len(self._lines)]
        for first, stop in pairwise(firsts):
            if first not in self._code_lines and first not in self._heading_lines:
                start, end = self._line_starts[first], self._line_starts[stop]
                for offset in _sentence_starts(self.text[start:end]):
                    breaks[start + offset] = Break.SENTENCE
        for line, kind in line_breaks.items():
            if kind == Break.CLAUSE:  # keep a sentence break that falls on a wrapped line
                breaks.setdefault(self._line_starts[line], kind)
            else:
                breaks[self._line_starts[line]] = kind
        return breaks

    def _line_breaks(self) -> Iterator[tuple[int, Break]]:
        """Yield each non-blank line's number, and the quality of a cut before it.

        A line that merely wraps a sentence gets `Break.CLAUSE`.
        """
        rows = {row.start for row in self._rows}
        after_rows = {row.stop for row in self._rows}
        code_blocks = {block.start for block in self._outline.code}
        widths: dict[int, int] = {}  # for each non-blank line, the longest line of its paragraph
        for paragraph in self._paragraphs:
            width = max(len(self._lines[line].rstrip()) for line in paragraph)
            widths |= dict.fromkeys(paragraph, width)
        for previous, line in pairwise(widths):
            above, is_code = self._lines[previous].strip(), previous in self._code_lines
            is_alone = line > previous + 1 and previous - 1 not in widths
            is_label = is_alone and _LABEL.fullmatch(above) and previous not in rows
            is_directive = self.markup == "rst" and _DIRECTIVE_OR_OPTION.match(above)
            if above.endswith(_LEAD_IN) and previous not in rows:
                leads_in = True
            elif is_code:
                leads_in = above.startswith("@")  # a decorator belongs to the next line
            else:
                leads_in = bool(line in code_blocks or is_label or is_directive)
            if previous in self._hidden_lines:
                yield line, Break.PARAGRAPH
            elif previous in self._heading_lines or leads_in:
                yield line, Break.TIE
            elif line > previous + 1:
                yield line, Break.PARAGRAPH
            elif (
                is_code
                or line in rows
                or line in after_rows
                or not _continues_sentence(above, self._lines[line], widths[line])
            ):
                yield line, Break.LINE
            else:
                yield line, Break.CLAUSE

    @cached_property
    def _heading_lines(self) -> set[int]:
        return _all_lines(heading.lines for heading in self._outline.headings)

    @cached_property
    def _hidden_lines(self) -> set[int]:
        return _all_lines(self._outline.hidden)

    @cached_property
    def _code_lines(self) -> set[int]:
        is_source = self.markup == "code"
        return set(range(len(self._lines))) if is_source else _all_lines(self._outline.code)

    @cached_property
    def _paragraphs(self) -> list[range]:
        """The line numbers of each run of non-blank lines."""
        runs = groupby(range(len(self._lines)), lambda line: bool(self._lines[line].strip()))
        numbers = (list(run) for has_text, run in runs if has_text)
        return [range(run[0], run[-1] + 1) for run in numbers]

    @cached_property
    def _tables(self) -> list[Table]:
        """The tables that the parser reports, plus CSV that fills the text or a whole paragraph."""
        tables = self._outline.tables
        if self.markup == "code":
            return tables
        # A cell may hold several paragraphs, so the text as a whole is tried first.
        if not tables and not self._heading_lines and (whole := _csv_table(self._lines, 0)):
            return [whole]
        taken = self._code_lines | _all_lines(row for table in tables for row in table.rows)
        paragraphs = (lines for lines in self._paragraphs if taken.isdisjoint(lines))
        csv_tables = (
            _csv_table(self._lines[lines.start : lines.stop], lines.start) for lines in paragraphs
        )
        return [*tables, *filter(None, csv_tables)]

    @cached_property
    def _rows(self) -> list[range]:
        """The line numbers of each table row, including the headers."""
        return [row for table in self._tables for row in (table.header, *table.rows) if row]

    @cached_property
    def _header_by_line(self) -> dict[int, range]:
        """The header's line numbers, for each line in the body of a table."""
        return {line: table.header for table in self._tables for line in _all_lines(table.rows)}

    def _indented_blocks(self) -> Iterator[range]:
        """Yield the lines of each block: an opener such as `if x:`, and its indented body."""
        opened: list[tuple[int, int]] = []  # each line's number and depth
        stop = 0
        for number in (number for paragraph in self._paragraphs for number in paragraph):
            line, depth = self._lines[number].strip(), indentation(self._lines[number])
            # A closing bracket at the opener's depth still belongs to the block.
            inner_depth = depth + 1 if line.startswith(_CLOSERS) else depth
            while opened and inner_depth <= opened[-1][1]:
                first, _ = opened.pop()
                if stop > first + 1:
                    yield range(first, stop)
            if line.endswith(_OPENERS) or line.startswith(".. "):
                opened.append((number, depth))
            stop = number + 1
        yield from (range(first, stop) for first, _ in opened if stop > first + 1)

    def _is_visible(self, line: int) -> bool:
        """Tell whether a line is neither blank nor hidden markup, such as a comment."""
        return line not in self._hidden_lines and bool(self._lines[line].strip("\ufeff \t\r\n"))

    def _line_at(self, position: int) -> int:
        """Return the number of the line that contains a character offset."""
        return max(0, min(bisect_right(self._line_starts, position), len(self._lines)) - 1)


class Source(NamedTuple):
    """A document's text and markup. If the markup is None, it is guessed from the text."""

    text: str
    markup: Markup | None = None

    def layout(self) -> Layout:
        """Return the text's parsed layout, which is cached."""
        return _cached_layout(*self)


_cached_layout = lru_cache(maxsize=32)(Layout)  # many hits come from the same document


def _all_lines(blocks: Iterable[range]) -> set[int]:
    return {line for block in blocks for line in block}


def _csv_table(lines: list[str], first: int) -> Table | None:
    """Parse lines as CSV, or return None unless 80% of the rows have the same width.

    `first` is the line number of `lines[0]` in the document.
    """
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
        # Lines of prose may also have a comma each. So if a space follows every separator, a
        # table needs 6 rows instead of 3.
        is_tight = separator in "\t|" or any(re.search(rf"{separator}\S", line) for line in lines)
        if usual > 1 and count >= max(3 if is_tight else 6, _TABLE_SHARE * sizes.total()):
            rows = [range(*row) for row in pairwise([first, *stops])]
            header, *body = rows[widths.index(usual) :]  # a title may stand above the header
            return Table(header, body)
    return None


def _continues_sentence(above: str, line: str, width: int) -> bool:
    """Tell whether `line` continues the sentence of the line `above`.

    `width` is the length of the longest line in their paragraph.
    """
    if _ITEM.match(line):  # short list items mean little alone, so they stay together
        return bool(_ITEM.match(above)) and len(above) <= _SHORT_ITEM and not above.endswith(".")
    if above.endswith(_STATEMENT_ENDS):
        return False
    if above.endswith("."):  # unless that ends an abbreviation
        end = above[-80:] + " "
        return len(end) not in _sentence_starts(end + line.strip()[:80])
    word = line.split(maxsplit=1)[0]
    ends_mid_sentence = above[-1].islower() or above[-1] == ","
    # If the next word would have filled over 80% of the width, the line was probably wrapped.
    is_full = len(above) + len(word) > 0.8 * width
    if word[0] in "`\"'“(*_" or word[0].islower():
        return ends_mid_sentence or is_full or word[0].islower()
    return is_full and (ends_mid_sentence or word[0].isalpha())


def _sentence_starts(text: str) -> Iterator[int]:
    """Yield the offset of each sentence but the first. In Thai and Lao, a space ends one."""
    for position in _sentencex_starts(text.replace("\r", " ").replace("\n", " ")):
        before = text[max(0, position - 16) : position]
        is_label = position <= 8 and _ITEM.fullmatch(before)  # as in "1. Definitions"
        # Take a short word before a number, as in "Art. 5", for an abbreviation. No list of
        # them is complete, and a missed cut does little harm.
        is_reference = _SHORT_WORD_AND_STOP.search(before) and _NUMBER.match(text, position)
        is_in_word = before[-1:].isascii() and not before[-1:].isspace()  # as in `a.B()`
        if not (is_label or is_reference or is_in_word or before.strip() == ".."):
            yield position
    yield from (space.end() for space in _THAI_SPACE.finditer(text))


def _sentencex_starts(text: str) -> Iterator[int]:
    """Yield the sentence starts that sentencex finds, reading a long text in chunks."""
    offset = 0
    while offset < len(text):
        stop = offset + _CHARACTERS_AT_ONCE
        sentences = get_sentence_boundaries("en", text[offset:stop])[1:]
        starts = [offset + sentence["start_index"] for sentence in sentences]
        if stop < len(text) and len(starts) > 3:
            del starts[-3:]  # redo these with the next chunk, in case a quotation was cut off
        yield from starts
        offset = starts[-1] if starts and stop < len(text) else stop
