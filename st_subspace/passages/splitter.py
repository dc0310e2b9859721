"""Cut a long document into passages, and a passage into sentences, along its `Layout`."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

import numpy as np

from st_subspace.encoding.batching import Part
from st_subspace.encoding.reader import Reader
from st_subspace.passages.layout import Break, Layout
from st_subspace.passages.markup import Markup

_EDGE_TOKENS = 4  # a passage on its own may tokenize a little longer than it does in its document
_SLACK = 1.25  # above an even share of the tokens, to leave room for reaching a sentence's end
_CHARACTERS_AT_ONCE = 100_000
_TITLE_TOKENS = 12
# As in "Paris: ...", "Paris (Texas): ..." or a first line such as "# Paris".
_TITLE = re.compile(r"[\s#]{0,10}([^\n:(]{1,80}?) ?(?:\([^\n)]{0,80}\))?(?::\s|\r?\n)")


def passages(
    reader: Reader, texts: Sequence[str], limit: int, markups: Sequence[Markup | None] = ()
) -> list[list[Part]]:
    """Return each text's passages, of up to `limit` tokens with the prompt and special tokens.

    Each section is split on its own, so a passage has one heading, and an edit moves few cuts.
    """
    if not reader.kind.has_offsets():
        return [[(0, len(text))] for text in texts]  # they are cut, with a warning
    limit = min(limit, reader.limit or limit)
    layouts = [Layout(text, markup) for text, markup in zip_longest(texts, markups)]
    # Any other text is split whatever its length, so counting it would tokenize it for nothing.
    undivided = [layout for layout in layouts if _may_stay_whole(layout)]
    counts = reader.count([layout.text for layout in undivided])
    short = {layout for layout, count in zip(undivided, counts, strict=True) if count <= limit}
    return [
        [(0, len(layout.text))]
        if layout in short
        else list(_split(reader, layout, limit)) or [(0, 0)]
        for layout in layouts
    ]


def sentences(layout: Layout, part: Part, token_starts: Sequence[int], room: int) -> list[Part]:
    """Return the smallest pieces of a passage that make sense alone, of up to `room` tokens each.

    A row or a block of code is one piece, and a heading or a lead-in joins what follows it.
    Comments, labels and front matter are left out.
    """
    cutters = (
        _Cutter(layout, visible, token_starts, room) for visible in layout.visible_parts(*part)
    )
    return [piece for cutter in cutters for piece in cutter.pieces(cutter.first_end)]


def title_ids(reader: Reader, texts: Sequence[str]) -> list[list[int]]:
    """The tokens by which another text would mention each one's title. Most texts have none."""
    titles = {n: found[1] for n, text in enumerate(texts) if (found := _TITLE.match(text))}
    result: list[list[int]] = [[] for _ in texts]
    others = {*reader.frame, reader.kind.unknown_id()}
    for n, title in zip(titles, reader.uncut([f" {t}" for t in titles.values()]), strict=True):
        ids = [token for token in title.ids if token not in others]
        result[n] = ids if len(ids) <= _TITLE_TOKENS else []
    return result


def _may_stay_whole(layout: Layout) -> bool:
    """Tell whether a text is one section without front matter, and can be tokenized at once."""
    extents = [(section.start, section.end) for section in layout.sections]
    return len(layout.text) <= _CHARACTERS_AT_ONCE and extents == [(0, len(layout.text))]


def _split(reader: Reader, layout: Layout, limit: int) -> Iterator[Part]:
    text, starts, offset = layout.text, list[int](), 0
    while offset < len(text):  # in stretches, since a tokenizer takes 200 bytes for a character
        stop = offset + _CHARACTERS_AT_ONCE
        if stop < len(text):
            stop = max(text.rfind(" ", offset + 1, stop), stop - 100)
        starts += [offset + start for start in reader.token_starts(text[offset:stop])]
        offset = stop
    room = max(1, limit - len(reader.frame) - _EDGE_TOKENS)

    def fits(whole: str) -> bool:
        return reader.count([whole])[0] <= limit

    for section in layout.sections:
        cutter = _Cutter(layout, (section.start, section.end), starts, room, fits)
        yield from cutter.pieces(cutter.best_end)


class _Cutter:
    """Cuts a `part` of a text into pieces of up to `room` tokens.

    `fits` decides whether a block that seems a few tokens too long can stay in one piece.
    """

    def __init__(
        self,
        layout: Layout,
        part: Part,
        token_starts: Sequence[int],
        room: int,
        fits: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._text, self._part, self._room = layout.text, part, room
        # Some tokens start with the space before their word, and so on the wrong side of a break.
        near = token_starts[
            bisect_left(token_starts, part[0] - 1) : bisect_left(token_starts, part[1])
        ]
        moved = (at + (layout.text[at : at + 1] == " ") for at in near)
        self._tokens = [at for at in moved if part[0] <= at < part[1]]
        self._whole_ends: dict[int, int] = {}
        depth = np.zeros(part[1] - part[0] + 1, np.int32)  # of the wholes around each place
        for start, end in layout.wholes_in(*part):
            excess = self._count(start, end) - room
            if excess <= 0 or (excess <= _EDGE_TOKENS and fits(self._text[start:end].strip())):
                depth[start + 1 - part[0]] += 1
                depth[end - part[0]] -= 1
                first = bisect_left(self._tokens, start)
                self._whole_ends[first] = max(end, self._whole_ends.get(first, 0))
        is_inside = depth.cumsum(out=depth) > 0
        breaks = layout.breaks(*part).items()
        self._breaks = {place: kind for place, kind in breaks if not is_inside[place - part[0]]}
        self._places = list(self._breaks)

    def pieces(self, end_of: Callable[[int], int]) -> Iterator[Part]:
        """Without the spaces around them. `end_of` takes the number of a piece's first token."""
        end, last = self._part
        while (first := bisect_left(self._tokens, end)) < len(self._tokens):
            start, end = end, max(end_of(first), self._whole_ends.get(first, 0))
            if end > self._tokens[-1]:  # with whatever the tokenizer drops
                end = last
            if (piece := self._text[start:end]).strip():
                yield end - len(piece.lstrip()), start + len(piece.rstrip())

    def best_end(self, first: int) -> int:
        """For pieces of about one size, so that the last is no stub."""
        left = len(self._tokens) - first
        if left <= self._room:
            return self._part[1]
        size = min(self._room, int(_SLACK * left / -(-left // self._room)))
        least, most = self._tokens[first + size // 4], self._tokens[first + size]
        good = [place for place in self._reach(first) if self._breaks[place] >= Break.SENTENCE]
        if even := [place for place in good if least <= place <= most]:
            return self._strongest(even)
        return min(good, key=lambda place: abs(place - most)) if good else self._forced(first)

    def first_end(self, first: int) -> int:
        good = (place for place in self._reach(first) if self._breaks[place] >= Break.SENTENCE)
        if len(self._tokens) - first <= self._room:
            return next(good, self._part[1])
        return next(good, None) or self._forced(first)

    def _forced(self, first: int) -> int:
        """Cut inside a sentence: before a block that fills a piece, at a clause, or at a word."""
        if places := self._reach(first):
            is_before_whole = bisect_left(self._tokens, places[-1]) in self._whole_ends
            return places[-1] if is_before_whole else self._strongest(places)
        starts = self._tokens[first + 1 : first + self._room + 1]
        at_words = (at for at in reversed(starts) if self._text[at - 1].isspace())
        return max(self._tokens[first] + 1, next(at_words, starts[-1]))

    def _reach(self, first: int) -> list[int]:
        """The breaks at which a piece that starts with this token may end."""
        beyond = first + self._room
        last = self._tokens[beyond] if beyond < len(self._tokens) else self._part[1]
        low, high = (bisect_right(self._places, at) for at in (self._tokens[first], last))
        return self._places[low:high]

    def _strongest(self, places: list[int]) -> int:
        return max(places, key=lambda place: (self._breaks[place], place))

    def _count(self, start: int, end: int) -> int:
        return bisect_left(self._tokens, end) - bisect_left(self._tokens, start)
