"""The structure of a text: its headings, the places where it may be cut, and what to keep whole.

A text does not say what kind it is, so one reading serves prose, Markdown, reStructuredText, source
code and tables.
"""

import csv
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple, TypedDict

from markdown_it import MarkdownIt
from sentencex import get_sentence_boundaries

from st_subspace.encoding.batching import Part

_MARKDOWN = MarkdownIt("commonmark").disable(["inline", "reference", "html_block"])
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")  # as Markdown counts lines
_MARKUP = re.compile(r"[#`~=*^+-]")
_RULE = re.compile(r"([=~^*+#-])\1{2,}")  # under a title of reStructuredText
_PYTHON_OR_SCRIPT = re.compile(
    r"#!/|(?:async )?def \w+\(|class \w+[(:]|import [\w.]*\w(?: as \w+)?\s*$|from [\w.]+ import "
)
_ITEM = re.compile(r"\s*(?:[-*+•]|\(?\w{1,3}[.)])\s")
_THAI_SPACE = re.compile(r"(?<=[\u0e01-\u0e2e\u0e30-\u0e45\u0e47-\u0eff]) +(?=[\u0e01-\u0eff])")
_CLAUSE_END = re.compile(r"(?:[,;:.!?]\s|[、，；。])(?![」』）”])")
_LEAD_IN, _STATEMENT_ENDS = tuple(":："), tuple("!?;。！？{}|")
_OPENERS, _CLOSERS = tuple(":,{(["), tuple("})]")
_LABEL = re.compile(r".{0,39}[\w*)]")  # a short paragraph with no full stop heads what follows
_CHARACTERS_AT_ONCE = 4000  # finding sentences takes time with the square of a text's quotations
_SHORT_ITEM = 30  # characters
_TABLE_SHARE = 0.8  # of the rows must have the same number of cells


class Break(IntEnum):
    """How good a place is for a cut. Those below `SENTENCE` are for when nothing else fits."""

    TIE = 1  # after a heading or a lead-in, which belongs to what follows
    CLAUSE = 2
    SENTENCE = 3
    LINE = 4
    PARAGRAPH = 5
    SECTION = 6


class Heading(NamedTuple):
    first: int  # its first line, and the one after its last
    stop: int
    level: int
    title: str


class Location(TypedDict):
    """The `headings` above a part of a text, outermost first, and its first and last line."""

    headings: list[str]
    lines: list[int]


class Layout:
    """Places count characters, and lines count from 0."""

    def __init__(self, text: str) -> None:
        self.text, self._lines = text, _LINE.findall(text)
        self._starts = [0, *accumulate(map(len, self._lines))]
        self._fences: list[range] = []
        self._headings: list[Heading] = []
        if len(self._lines) > 1 and _MARKUP.search(text):
            self._parse()
        unfenced = (line for n, line in enumerate(self._lines) if n not in self._fenced)
        self._is_source = any(map(_PYTHON_OR_SCRIPT.match, unfenced))
        if self._is_source:  # whose comments look like headings
            self._headings = []

    def locate(self, start: int, end: int) -> Location:
        first, last = self._line_at(start), self._line_at(max(start, end - 1))
        body, trail = first, list[Heading]()  # a part may start with its own headings
        for heading in self._headings:
            if heading.first > last or any(map(str.strip, self._lines[body : heading.first])):
                break
            trail = [*(outer for outer in trail if outer.level < heading.level), heading]
            body = max(body, heading.stop)
        return Location(headings=[heading.title for heading in trail], lines=[first + 1, last + 1])

    def wholes_in(self, start: int, end: int) -> list[Part]:
        """Fences, rows, lines of code and indented bodies, to be cut only if they do not fit."""
        line = self._starts[self._line_at(start)]
        near = self._wholes[bisect_left(self._wholes, (line,)) : bisect_left(self._wholes, (end,))]
        return [(max(a, start), min(b, end)) for a, b in near]

    def breaks(self, start: int, end: int) -> dict[int, Break]:
        """Those between the two places, in order. Each is where the next piece starts."""
        places = self._places[bisect_right(self._places, start) : bisect_left(self._places, end)]
        return {place: self._breaks[place] for place in places}

    @cached_property
    def _wholes(self) -> list[Part]:
        lines = [
            *self._fences,
            *self._rows,
            *self._bodies(),
            *(range(n, n + 1) for n in self._code),
        ]
        return sorted((self._starts[own.start], self._starts[own.stop]) for own in lines)

    @cached_property
    def _places(self) -> list[int]:
        return sorted(self._breaks)

    @cached_property
    def _breaks(self) -> dict[int, Break]:
        found = {place.end(): Break.CLAUSE for place in _CLAUSE_END.finditer(self.text)}
        found = {at: kind for at, kind in found.items() if not self.text[at : at + 1].isspace()}
        kinds = dict(self._line_breaks())
        firsts = [0, *(n for n, kind in kinds.items() if kind != Break.CLAUSE), len(self._lines)]
        for first, stop in pairwise(firsts):
            if first not in self._code:
                start, end = self._starts[first], self._starts[stop]
                for place in _sentence_starts(self.text[start:end]):
                    found[start + place] = Break.SENTENCE
        for n, kind in kinds.items():
            if kind == Break.CLAUSE:  # a sentence may end there all the same
                found.setdefault(self._starts[n], kind)
            else:
                found[self._starts[n]] = kind
        return found

    def _line_breaks(self) -> Iterator[tuple[int, Break]]:
        """Before each line that is not blank. A wrap inside a sentence is only a `CLAUSE`."""
        titles = {n for heading in self._headings for n in range(heading.first, heading.stop)}
        sections = {heading.first for heading in self._headings}
        rows, fences = ({own.start for own in ranges} for ranges in (self._rows, self._fences))
        widths: dict[int, int] = {}
        for paragraph in self._paragraphs:
            widths |= dict.fromkeys(paragraph, max(len(self._lines[n].rstrip()) for n in paragraph))
        for previous, n in pairwise(widths):
            above, is_code = self._lines[previous].strip(), previous in self._code
            is_alone = n > previous + 1 and previous - 1 not in widths
            is_label = is_alone and _LABEL.fullmatch(above) and previous not in rows
            leads_in = above.startswith("@") if is_code else n in fences or is_label
            if previous in titles:
                yield n, Break.TIE
            elif n in sections:
                yield n, Break.SECTION
            elif leads_in or (above.endswith(_LEAD_IN) and previous not in rows):
                yield n, Break.TIE
            elif n > previous + 1:
                yield n, Break.PARAGRAPH
            elif is_code or n in rows or not _goes_on(above, self._lines[n], widths[n]):
                yield n, Break.LINE
            else:
                yield n, Break.CLAUSE

    def _parse(self) -> None:
        """Markdown would take some rules of reStructuredText for fences, and miss others."""
        lines, levels = [line.rstrip("\r\n") for line in self._lines], dict[str, int]()
        lines[0], underlined = lines[0].removeprefix("\ufeff"), {}
        if lines[0] == "---" and "---" in lines[1:] and lines[1].strip():  # front matter
            stop = lines.index("---", 1) + 1
            lines[:stop] = [""] * stop
        for first, n in _underlined_titles(lines):
            underlined[n] = first, lines[n + 1][0] * (n - first + 1)
            lines[first:n], lines[n + 1] = [""] * (n - first), "==="
        for token, content in pairwise([*_MARKDOWN.parse("\n".join(lines)), None]):
            if token and token.map and token.type == "fence":
                self._fences.append(range(*token.map))
            elif token and token.map and content and token.type == "heading_open":
                (first, stop), level = token.map, int(token.tag[1])
                if first in underlined:  # its level is the order in which its style first came
                    first, style = underlined[first]
                    level = levels.setdefault(style, len(levels) + 1)
                if not token.level and "\n" not in content.content:
                    self._headings.append(Heading(first, stop, level, content.content))

    @cached_property
    def _fenced(self) -> set[int]:
        return {n for fence in self._fences for n in fence}

    @cached_property
    def _code(self) -> set[int]:
        return set(range(len(self._lines))) if self._is_source else self._fenced

    @cached_property
    def _paragraphs(self) -> list[range]:
        runs = groupby(range(len(self._lines)), lambda n: bool(self._lines[n].strip()))
        numbers = (list(run) for has_text, run in runs if has_text)
        return [range(own[0], own[-1] + 1) for own in numbers]

    @cached_property
    def _rows(self) -> list[range]:
        if starts := _row_starts(self._lines):  # a cell may hold several paragraphs
            return [range(*row) for row in pairwise(starts)]
        return [
            range(paragraph.start + first, paragraph.start + stop)
            for paragraph in self._paragraphs
            for first, stop in pairwise(_row_starts(self._lines[paragraph.start : paragraph.stop]))
        ]

    def _bodies(self) -> Iterator[range]:
        """A line that opens something, with the lines that are indented under it."""
        opened: list[tuple[int, int]] = []  # each line's number and depth
        stop = 0
        for n in (n for paragraph in self._paragraphs for n in paragraph):
            line = self._lines[n].strip()
            depth = len(self._lines[n]) - len(self._lines[n].lstrip())
            closes = line.startswith(_CLOSERS)
            while opened and depth + closes <= opened[-1][1]:
                if stop > (first := opened.pop()[0]) + 1:
                    yield range(first, stop)
            if line.endswith(_OPENERS) or line.startswith(".. "):
                opened.append((n, depth))
            stop = n + 1
        yield from (range(first, stop) for first, _ in opened if stop > first + 1)

    def _line_at(self, place: int) -> int:
        return max(0, min(bisect_right(self._starts, place), len(self._lines)) - 1)


@lru_cache(maxsize=16)
def layout_of(text: str) -> Layout:
    """Several hits, and several queries, often lead to one document."""
    return Layout(text)


def _underlined_titles(lines: list[str]) -> Iterator[tuple[int, int]]:
    """The line where each starts, which may be a rule above it, and that of its words."""
    for n, (title, rule) in enumerate(pairwise(map(str.rstrip, lines))):
        if _RULE.fullmatch(rule) and 0 < len(title) <= len(rule) and not _RULE.fullmatch(title):
            first = n - (n > 0 and lines[n - 1].rstrip() == rule)
            is_fence = rule == "~~~" and "".join(lines[n + 2 : n + 3]).strip()
            if not is_fence and (first == 0 or not lines[first - 1].strip()):
                yield first, n


def _row_starts(lines: list[str]) -> list[int]:
    """If the lines are a table, where each row starts and the last ends. A cell may span lines."""
    for separator in (mark for mark in ",;\t|" if mark in "".join(lines[:4])):
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, len(row)) for row in reader]
        except csv.Error:  # a quotation mark that is never closed
            continue
        sizes = Counter(cells for _, cells in rows if cells)
        ((usual, count),) = sizes.most_common(1)
        # A few lines of prose may well have a comma each, but a space follows it.
        is_tight = separator in "\t|" or any(re.search(rf"{separator}\S", line) for line in lines)
        if usual > 1 and count >= max(3 if is_tight else 6, _TABLE_SHARE * sizes.total()):
            return [0, *(stop for stop, _ in rows)]
    return []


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
    """But for the first. Thai and Lao end a sentence with a space."""
    for place in _boundaries(text.replace("\r", " ").replace("\n", " ")):
        before = text[max(0, place - 8) : place]
        is_label = place <= 8 and _ITEM.fullmatch(before)  # as in "1. Definitions"
        if not is_label and (before[-1:].isspace() or not before[-1:].isascii()):  # not `a.B()`
            yield place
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
