"""Write excerpts as a prompt, each under a short citation, and keep that within a budget."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from st_subspace.encoding.batching import Part
from st_subspace.passages.layout import Layout, Section

_HEADINGS_SHOWN, _LONGEST_HEADING = 2, 60  # the innermost headings, and their characters
_LONGEST_REAL_HEADING = 200  # a longer one is probably a paragraph, and is also shown as text
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*\)")
_REFILLS = 10  # weaker excerpts that are tried in the room that a long one has left
_GAP = "\n…\n"  # between two excerpts of one section
_TABLE_RULE = re.compile(r"^(?=.*(?:[|+]|= +=))[ \t|:+=-]+\r?$", re.MULTILINE)
_LONG_RUN = re.compile(r"([=-])\1{3,}")


class Excerpt(NamedTuple):
    document: int
    start: int
    end: int


class Budget(NamedTuple):
    tokens: int
    count: Callable[[str], int]

    def holds(self, text: str) -> bool:
        return self.count(text) <= self.tokens


@dataclass(frozen=True)
class PromptWriter:
    """Both mappings are by the document's number."""

    layouts: Mapping[int, Layout]
    names: Mapping[int, str]

    def fitted(self, excerpts: Sequence[Excerpt], budget: Budget) -> str:
        """Write as many of the `excerpts` as fit. They come with the strongest first."""
        if not excerpts:
            return ""
        count = _most(len(excerpts), lambda count: budget.holds(self.write(excerpts[:count])))
        if count:
            kept = list(excerpts[:count])
            for excerpt in excerpts[count + 1 : count + 1 + _REFILLS]:
                if budget.holds(self.write([*kept, excerpt])):
                    kept.append(excerpt)
            return self.write(kept)
        # Not even the best one fits with its citation. It loses the citation, and then its end.
        document, start, end = excerpts[0]
        layout = self.layouts[document]
        body = layout.sections_in(start, end)[0].body
        words = re.findall(
            r"\S{1,40}\s*", layout.text[max(start, body) if body < end else start : end]
        )
        named = f"[{self.names[document]}]\n{''.join(words)}"
        if budget.holds(named):
            return named
        count = _most(len(words), lambda count: budget.holds("".join(words[:count]).rstrip()))
        return "".join(words[:count]).rstrip()

    def write(self, excerpts: Sequence[Excerpt]) -> str:
        """Write the excerpts in reading order. A source is named only in its first citation."""
        by_name: dict[str, list[str]] = {}
        for document, group in groupby(sorted(excerpts), lambda excerpt: excerpt.document):
            name, layout = self.names[document], self.layouts[document]
            blocks, headings_above = by_name.setdefault(name, []), list[str]()
            for section, parts in _by_section(layout, [excerpt[1:] for excerpt in group]):
                first, last = layout.locate(parts[0][0], parts[-1][1])["lines"]
                lines = f"line {first}" if first == last else f"lines {first}-{last}"
                source = lines if blocks else f"{name}, {lines}"
                headings = _short_headings(section.headings, headings_above)
                citation = f"{source}: {headings}" if headings else source
                text = _GAP.join(_with_short_rules(layout.text[start:end]) for start, end in parts)
                blocks.append(f"[{citation}]\n{text}")
                headings_above = section.headings
        return "\n\n".join(block for blocks in by_name.values() for block in blocks)


def _most(limit: int, fits: Callable[[int], bool]) -> int:
    """Find the largest count up to `limit` that fits. Unless it is 0, `fits` has confirmed it."""
    return bisect_left(range(1, limit + 1), True, key=lambda count: not fits(count))


def _by_section(layout: Layout, parts: list[Part]) -> Iterator[tuple[Section, list[Part]]]:
    """Group one document's parts, add the headers of their tables, and join neighbours."""
    headers = filter(None, (layout.table_header(start) for start, _ in parts))
    pieces = [
        (section, max(start, section.start), min(end, section.end))
        for start, end in sorted({*parts, *headers})
        for section in layout.sections_in(start, end)
    ]
    for section, group in groupby(sorted(pieces), lambda piece: piece[0]):
        joined: list[Part] = []
        for _, start, end in group:
            if joined and not layout.text[joined[-1][1] : start].strip():
                joined[-1] = joined[-1][0], max(end, joined[-1][1])
            else:
                joined.append((start, end))
        # The citation shows the heading, so the text need not repeat it.
        if all(len(title) <= _LONGEST_REAL_HEADING for title in section.headings[-1:]):
            below = [(max(start, section.body), end) for start, end in joined]
            joined = _stripped(layout.text, below) or joined
        if joined := _stripped(layout.text, joined):
            yield section, joined


def _stripped(text: str, parts: list[Part]) -> list[Part]:
    """Return the parts that are not blank, without the white space around them."""
    return [
        (end - len(text[start:end].lstrip()), start + len(text[start:end].rstrip()))
        for start, end in parts
        if text[start:end].strip()
    ]


def _short_headings(headings: list[str], above: list[str]) -> str:
    """Join the innermost headings, without outer ones that the citation above already implies."""
    first = max(0, len(headings) - _HEADINGS_SHOWN)
    while first < len(headings) - 1 and headings[: first + 1] == above[: first + 1]:
        first += 1
    return " > ".join(
        title if len(title) <= _LONGEST_HEADING else f"{title[:_LONGEST_HEADING].rstrip()}…"
        for title in (_LINK.sub(r"\1", heading) for heading in headings[first:])
        if title
    )


def _with_short_rules(text: str) -> str:
    """Shorten the lines that draw a table, in which some tokenizers count every dash."""
    return _TABLE_RULE.sub(lambda rule: _LONG_RUN.sub(r"\1\1\1", rule[0]), text)
