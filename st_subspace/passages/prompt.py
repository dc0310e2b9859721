"""Write excerpts as a prompt, each under a short citation, and keep that within a budget."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from st_subspace.encoding.batching import Part
from st_subspace.passages.layout import Layout, Section

_HEADINGS_SHOWN = 2  # a citation shows this many of the innermost headings
_LONGEST_HEADING = 60  # and cuts each to this many characters
_LONGEST_REAL_HEADING = 200  # anything longer is probably a paragraph, so it stays in the text
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*\)")
_REFILLS = 10  # after the first excerpt that does not fit, this many weaker excerpts are tried
_GAP = "\n…\n"  # between two excerpts of one section
_TABLE_RULE = re.compile(r"^(?=.*(?:[|+]|= +=))[ \t|:+=-]+\r?$", re.MULTILINE)
_LONG_RUN = re.compile(r"([=-])\1{3,}")


class Excerpt(NamedTuple):
    document: int
    start: int
    end: int


class Budget(NamedTuple):
    """A token limit, and the function that counts tokens for it."""

    tokens: int
    count: Callable[[str], int]

    def holds(self, text: str) -> bool:
        """Tell whether `text` fits within the limit."""
        return self.count(text) <= self.tokens


@dataclass(frozen=True)
class PromptWriter:
    """Formats excerpts with citations. Both mappings are keyed by document number."""

    layouts: Mapping[int, Layout]
    names: Mapping[int, str]

    def fitted(self, excerpts: Sequence[Excerpt], budget: Budget) -> str:
        """Write as many excerpts as fit the budget. They must be sorted strongest first."""
        if not excerpts:
            return ""
        count = _largest_fitting(
            len(excerpts), lambda count: budget.holds(self.write(excerpts[:count]))
        )
        if count:
            kept = list(excerpts[:count])
            for excerpt in excerpts[count + 1 : count + 1 + _REFILLS]:
                if budget.holds(self.write([*kept, excerpt])):
                    kept.append(excerpt)
            return self.write(kept)
        # Not even the best excerpt fits with its citation. Try it with only the source's name,
        # and failing that, return as many of its words as fit.
        document, start, end = excerpts[0]
        layout = self.layouts[document]
        body = layout.sections_in(start, end)[0].body
        if start < body < end:  # leave out the heading
            start = body
        words = re.findall(r"\S{1,40}\s*", layout.text[start:end])
        named = f"[{self.names[document]}]\n{''.join(words)}"
        if budget.holds(named):
            return named
        count = _largest_fitting(
            len(words), lambda count: budget.holds("".join(words[:count]).rstrip())
        )
        return "".join(words[:count]).rstrip()

    def write(self, excerpts: Sequence[Excerpt]) -> str:
        """Write the excerpts in reading order. A source is named only in its first citation."""
        by_name: dict[str, list[str]] = {}
        for document, group in groupby(sorted(excerpts), lambda excerpt: excerpt.document):
            name, layout = self.names[document], self.layouts[document]
            blocks = by_name.setdefault(name, [])
            headings_above: list[str] = []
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


def _largest_fitting(limit: int, fits: Callable[[int], bool]) -> int:
    """Return the largest count up to `limit` for which `fits` is true, or 0, by bisection."""
    return bisect_left(range(1, limit + 1), True, key=lambda count: not fits(count))


def _by_section(layout: Layout, parts: list[Part]) -> Iterator[tuple[Section, list[Part]]]:
    """Group a document's parts by section, adding table headers and merging adjacent parts."""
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
    """Format the two innermost headings as "A > B" for a citation.

    An outer heading is left out if the previous citation, whose headings are `above`, shares it.
    """
    first = max(0, len(headings) - _HEADINGS_SHOWN)
    while first < len(headings) - 1 and headings[: first + 1] == above[: first + 1]:
        first += 1
    return " > ".join(
        title if len(title) <= _LONGEST_HEADING else f"{title[:_LONGEST_HEADING].rstrip()}…"
        for title in (_LINK.sub(r"\1", heading) for heading in headings[first:])
        if title
    )


def _with_short_rules(text: str) -> str:
    """Shorten runs of `-` and `=` in table borders, since some tokenizers count each dash."""
    return _TABLE_RULE.sub(lambda rule: _LONG_RUN.sub(r"\1\1\1", rule[0]), text)
