"""Parse a text's headings, code blocks and tables with markdown-it or docutils.

All positions are line numbers that count from 0.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from docutils import frontend, nodes, utils
from docutils.parsers import rst
from docutils.parsers.rst.states import Inliner
from markdown_it import MarkdownIt

from st_subspace.passages.markup import Markup

LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")  # as Markdown counts lines
_MARKDOWN = MarkdownIt("commonmark", {"inline_definitions": True}).enable("table").disable("inline")
_MARKDOWN_MARK = re.compile(r"[#`~=|<\[-]")
_KEY = re.compile(r"""\s*(?:(?:[\w.-]+|["'][^"']+["'])\s*[:=]|\[+[\w.-]+\]+\s*$|\{)""")
_HTML_COMMENT = re.compile(r"<!--(?:(?!-->).)*(?:-->)?", re.DOTALL)
_HTML_TAG = re.compile(r"<[^<>]*>")

_EXPLICIT_MARKUP = re.compile(r"\s*\.\.(?:\s+(?:(?P<directive>[\w:.+-]+?) ?::(?:\s|$)|\S)|\s*$)")
_DIRECTIVE = re.compile(r"\.\. +(?:\w[\w:.+-]{0,99} ?::|\|.{0,2})")
_RULE = re.compile(r"([!-/:-@\[-`{-~])\1+\s*")
_LINES_AT_ONCE = 1000
_FOOTNOTE = re.compile(r"\s*\.\. +\[")
_OPTION = re.compile(r"\s+:[\w -]+:(?:\s|$)")
_OTHER_LINE_ENDS = re.compile(r"[\v\f\x1c-\x1e\x85\u2028\u2029]")  # which docutils would count
_CODE_DIRECTIVES = frozenset(
    "code code-block sourcecode parsed-literal math doctest testcode testoutput ipython raw".split()
)
_NAVIGATION_DIRECTIVES = frozenset({"toctree", "index", "meta"})
_ADMONITIONS = frozenset(
    "attention caution danger error hint important note seealso tip warning".split()
)


class Heading(NamedTuple):
    lines: range  # with any overline and underline
    level: int
    title: str


class Table(NamedTuple):
    header: range
    rows: list[range]


@dataclass
class Outline:
    """The line numbers of a text's headings, code blocks, tables and invisible parts."""

    headings: list[Heading] = field(default_factory=list)
    code: list[range] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    # What a reader of the rendered page does not see: comments, labels and bare directives.
    hidden: list[range] = field(default_factory=list)
    front_matter: range = range(0)


@lru_cache(maxsize=128)  # a search locates each of its hits, and docutils is slow
def outline_of(text: str, markup: Markup) -> Outline:
    """Parse Markdown or reStructuredText. Code and plain text get an empty outline."""
    lines = [line.rstrip("\r\n") for line in LINE.findall(text)]
    if markup in ("code", "text") or not lines:
        return Outline()
    lines[0] = lines[0].removeprefix("\ufeff")
    front_matter = _front_matter(lines)
    lines[: len(front_matter)] = [""] * len(front_matter)
    outline = _parse_rst(lines) if markup == "rst" else _parse_markdown(lines)
    outline.front_matter = front_matter
    return outline


def _front_matter(lines: list[str]) -> range:
    """Return the lines of leading YAML between `---`, or TOML between `+++`, if there is any."""
    closers = {"---": ("---", "..."), "+++": ("+++",)}.get(lines[0].rstrip())
    if not closers:
        return range(0)
    stop = next((number for number in range(1, len(lines)) if lines[number].rstrip() in closers), 0)
    settings = (line for line in lines[1:stop] if line.strip() and not line.startswith("#"))
    # Text between two horizontal rules looks the same, but does not start with a key.
    return range(stop + 1) if _KEY.match(next(settings, "")) else range(0)


def _parse_markdown(lines: list[str]) -> Outline:
    """Find the headings, fenced code, tables and invisible lines of a Markdown text."""
    outline, source = Outline(), "\n".join(lines)
    tokens = _MARKDOWN.parse(source) if _MARKDOWN_MARK.search(source) else []
    for position, token in enumerate(tokens):
        if not token.map:
            continue
        extent = range(*token.map)
        if token.type == "heading_open" and not token.level:  # not in a quotation or a list
            title = " ".join(tokens[position + 1].content.split())
            outline.headings.append(Heading(extent, int(token.tag[1]), title))
        elif token.type == "fence":
            outline.code.append(extent)
        elif token.type == "table_open":
            header, rows = extent[:2], extent[2:]
            outline.tables.append(Table(header, [range(row, row + 1) for row in rows]))
        elif token.type == "definition" or (
            token.type == "html_block" and not _visible_text(token.content)
        ):
            outline.hidden.append(extent)
    return outline


def _visible_text(html: str) -> str:
    """Return HTML without its tags and comments."""
    return _HTML_TAG.sub("", _HTML_COMMENT.sub("", html)).strip()


def _plain_inliner() -> Inliner:
    """Return a docutils inliner that skips inline markup, which is slow and not needed."""
    inliner: Any = Inliner()  # docutils reads `vars(type(self))`, which breaks subclasses
    inliner.parse = lambda text, *_: ([nodes.Text(text)], [])
    return inliner


@cache
def _rst_settings() -> Any:
    """Return docutils settings that are silent, and that never read other files."""
    settings = frontend.get_default_settings(rst.Parser)
    settings.report_level = settings.halt_level = 5  # never print or raise parse errors
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.line_length_limit = float("inf")
    return settings


def _parse_rst(lines: list[str]) -> Outline:
    """Find the headings, code, tables and explicit markup of a reStructuredText text."""
    outline = Outline()
    levels: dict[tuple[str, bool], int] = {}  # by underline character and presence of an overline
    for first, stop in pairwise([*_rst_chunk_starts(lines), len(lines)]):
        for node in _rst_nodes(lines[first:stop]):
            line = first + (node.line or 1) - 1
            if isinstance(node, nodes.title):  # docutils reports the line of its underline
                has_overline = (
                    line - 2 >= first and lines[line - 2].rstrip() == lines[line].rstrip()
                )
                # A title's level is the order in which its style first occurred.
                level = levels.setdefault((lines[line][0], has_overline), len(levels) + 1)
                extent = range(line - 1 - has_overline, line + 1)
                outline.headings.append(Heading(extent, level, lines[line - 1].strip()))
            elif isinstance(node, nodes.literal_block | nodes.doctest_block):
                outline.code.append(range(line, min(stop, line + node.astext().count("\n") + 1)))
            elif isinstance(node, nodes.table):
                outline.tables += _rst_table(node, lines, first)
    _add_explicit_markup(outline, lines)
    return outline


def _rst_chunk_starts(lines: list[str]) -> Iterator[int]:
    """Yield the first line of each chunk to parse: at every title, and about every 1,000 lines.

    Given a whole text, docutils takes quadratic time and drops titles that skip a level.
    """
    start = 0
    yield start
    for number in range(1, len(lines) - 1):
        if not lines[number - 1].strip() and lines[number][:1].strip():
            is_title = any(map(_RULE.fullmatch, lines[number + 1 : number + 3]))
            if is_title or number - start >= _LINES_AT_ONCE:
                start = number
                yield start


def _rst_nodes(lines: list[str]) -> Iterator[nodes.Element]:
    """Parse reStructuredText, and yield the elements that have a line number."""
    # Directives must not be executed, and docutils would skip the bodies of Sphinx's directives.
    # So each is replaced by a footnote marker of the same width, whose body is parsed as text.
    source = _DIRECTIVE.sub(lambda match: ".. [#]".ljust(len(match[0])), "\n".join(lines))
    document = utils.new_document("", _rst_settings())
    with suppress(RecursionError):  # hundreds of levels of indentation
        rst.Parser(inliner=_plain_inliner()).parse(_OTHER_LINE_ENDS.sub(" ", source), document)
        for node in document.findall(nodes.Element):
            if node.line and not isinstance(node.parent, nodes.system_message):
                yield node


def _rst_table(table: nodes.table, lines: list[str], offset: int) -> list[Table]:
    """Return the table's header and rows, or nothing if its rows have no text."""
    starts = set()
    for row in (row for body in table.findall(nodes.tbody) for row in body.children):
        if cell_lines := [cell.line for cell in row.findall(nodes.paragraph) if cell.line]:
            starts.add(offset + min(cell_lines) - 1)
    if not starts:
        return []
    stop = next(
        (number for number in range(max(starts), len(lines)) if not lines[number].strip()),
        len(lines),
    )
    has_header = any(True for _ in table.findall(nodes.thead))
    header = range(offset + (table.line or 1) - 1, min(starts)) if has_header else range(0)
    rows = []
    for start, end in pairwise([*sorted(starts), stop]):
        has_border = end - start > 1 and not lines[end - 1].strip(" \t+=-")
        rows.append(range(start, end - has_border))
    return [Table(header, rows)]


def _add_explicit_markup(outline: Outline, lines: list[str]) -> None:
    """Add the rst blocks that start with `..` to the outline, as code or as hidden text.

    Blocks that a reader sees as prose, such as notes, are not added.
    """
    literal = {number for last_block in outline.code for number in last_block}
    last_block = range(0)
    for number, line in enumerate(lines):
        match = _EXPLICIT_MARKUP.match(line)
        if not match or number in last_block or number in literal or _FOOTNOTE.match(line):
            continue
        extent, name = _indented_block(lines, number), match["directive"]
        has_body = any(
            lines[inner].strip() and not _OPTION.match(lines[inner]) for inner in extent[1:]
        )
        argument = line.partition("::")[2]
        # A signature or a sentence after the name is shown too, as in ".. deprecated:: 2 Use x."
        is_shown = has_body or name in _ADMONITIONS or "(" in argument or len(argument.split()) > 2
        if name in _CODE_DIRECTIVES and has_body:
            outline.code.append(extent)
            last_block = extent
        elif name in (None, *_NAVIGATION_DIRECTIVES) or not is_shown:
            outline.hidden.append(extent)
            last_block = extent


def _indented_block(lines: list[str], first: int) -> range:
    """Return a line together with the lines that are indented under it."""
    depth, stop = indentation(lines[first]), first + 1
    for number in range(first + 1, len(lines)):
        if lines[number].strip():
            if indentation(lines[number]) <= depth:
                break
            stop = number + 1
    return range(first, stop)


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
