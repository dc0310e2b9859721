"""Cut a long document into passages, and a passage into sentences, along its `Layout`."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

import numpy as np

from st_subspace.encoding.batching import Part
from st_subspace.encoding.reader import Reader
from st_subspace.passages.layout import Break, Layout
from st_subspace.passages.markup import Markup

_EDGE_TOKENS = 4  # a passage may have this many more tokens alone than inside its document
_SLACK = 1.25  # a piece may exceed an even split by 25%, to reach the end of a sentence
_CHARACTERS_AT_ONCE = 100_000
_TITLE_TOKENS = 12
# As in "Paris: ...", "Paris (Texas): ..." or a first line such as "# Paris".
_TITLE = re.compile(r"[\s#]{0,10}([^\n:(]{1,80}?) ?(?:\([^\n)]{0,80}\))?(?::\s|\r?\n)")


def passages(
    reader: Reader, texts: Sequence[str], limit: int, markups: Sequence[Markup | None] = ()
) -> list[list[Part]]:
    """Return each text's passages, of up to `limit` tokens with the prompt and special tokens.

    Each section is split separately, so no passage spans two sections and an edit moves few cuts.
    """
    if not reader.kind.has_offsets():
        return [[(0, len(text))] for text in texts]  # the encoder will truncate them, and warn
    limit = min(limit, reader.limit or limit)
    layouts = [Layout(text, markup) for text, markup in zip_longest(texts, markups)]
    # Only count the tokens of texts that could be a single passage. The rest are split anyway.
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
    """Return the token ids of each text's title, or none if it has no title of up to 12 tokens."""
    # The leading space gives the tokens that the title has when another text mentions it.
    titles = {
        row: f" {match[1]}" for row, text in enumerate(texts) if (match := _TITLE.match(text))
    }
    result: list[list[int]] = [[] for _ in texts]
    ignored = {*reader.frame, reader.kind.unknown_id()}
    for row, title in zip(titles, reader.uncut(list(titles.values())), strict=True):
        ids = [token for token in title.ids if token not in ignored]
        if len(ids) <= _TITLE_TOKENS:
            result[row] = ids
    return result


def _may_stay_whole(layout: Layout) -> bool:
    """Tell whether a text is one section without front matter, and can be tokenized at once."""
    extents = [(section.start, section.end) for section in layout.sections]
    return len(layout.text) <= _CHARACTERS_AT_ONCE and extents == [(0, len(layout.text))]


def _split(reader: Reader, layout: Layout, limit: int) -> Iterator[Part]:
    """Yield the offsets of a text's passages of up to `limit` tokens, section by section."""
    text = layout.text
    starts: list[int] = []
    offset = 0
    while offset < len(text):  # in chunks, since tokenizing needs about 200 bytes per character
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
        moved = (offset + 1 if layout.text.startswith(" ", offset) else offset for offset in near)
        self._token_starts = [offset for offset in moved if part[0] <= offset < part[1]]
        # The blocks that fit into a piece, and so are never cut: the end offset by first token.
        self._whole_ends: dict[int, int] = {}
        depth = np.zeros(
            part[1] - part[0] + 1, np.int32
        )  # how many such blocks contain each offset
        for start, end in layout.wholes_in(*part):
            excess = self._count_tokens(start, end) - room
            if excess <= 0 or (excess <= _EDGE_TOKENS and fits(self._text[start:end].strip())):
                depth[start + 1 - part[0]] += 1
                depth[end - part[0]] -= 1
                first_token = bisect_left(self._token_starts, start)
                self._whole_ends[first_token] = max(end, self._whole_ends.get(first_token, 0))
        is_inside = depth.cumsum(out=depth) > 0
        breaks = layout.breaks(*part).items()
        self._breaks = {offset: kind for offset, kind in breaks if not is_inside[offset - part[0]]}
        self._break_offsets = list(self._breaks)

    def pieces(self, end_of: Callable[[int], int]) -> Iterator[Part]:
        """Yield the offsets of each piece, without surrounding whitespace.

        `end_of` takes the index of a piece's first token, and returns the offset at which it ends.
        """
        end, last = self._part
        while (first_token := bisect_left(self._token_starts, end)) < len(self._token_starts):
            start, end = end, max(end_of(first_token), self._whole_ends.get(first_token, 0))
            if end > self._token_starts[-1]:  # the last piece keeps any text after the last token
                end = last
            if (piece := self._text[start:end]).strip():
                yield end - len(piece.lstrip()), start + len(piece.rstrip())

    def best_end(self, first_token: int) -> int:
        """Return the end offset of a passage, aiming at even sizes so that the last is not tiny."""
        remaining = len(self._token_starts) - first_token
        if remaining <= self._room:
            return self._part[1]
        piece_count = math.ceil(remaining / self._room)
        size = min(self._room, int(_SLACK * remaining / piece_count))
        earliest = self._token_starts[first_token + size // 4]
        latest = self._token_starts[first_token + size]
        sentence_ends = list(self._sentence_ends(first_token))
        if not sentence_ends:
            return self._forced_end(first_token)
        if in_range := [offset for offset in sentence_ends if earliest <= offset <= latest]:
            return self._best_break(in_range)
        return min(sentence_ends, key=lambda offset: abs(offset - latest))

    def first_end(self, first_token: int) -> int:
        """Return the offset of the next sentence end, or of a forced cut if that is too far."""
        sentence_ends = self._sentence_ends(first_token)
        if len(self._token_starts) - first_token <= self._room:
            return next(sentence_ends, self._part[1])
        return next(sentence_ends, None) or self._forced_end(first_token)

    def _sentence_ends(self, first_token: int) -> Iterator[int]:
        """Yield the reachable breaks that end a sentence, a line or a paragraph."""
        breaks = self._reachable_breaks(first_token)
        return (offset for offset in breaks if self._breaks[offset] >= Break.SENTENCE)

    def _forced_end(self, first_token: int) -> int:
        """Return where to cut a sentence that is too long: at a block, a clause or a word."""
        if offsets := self._reachable_breaks(first_token):
            is_before_whole = bisect_left(self._token_starts, offsets[-1]) in self._whole_ends
            return offsets[-1] if is_before_whole else self._best_break(offsets)
        starts = self._token_starts[first_token + 1 : first_token + self._room + 1]
        at_words = (offset for offset in reversed(starts) if self._text[offset - 1].isspace())
        return max(self._token_starts[first_token] + 1, next(at_words, starts[-1]))

    def _reachable_breaks(self, first_token: int) -> list[int]:
        """Return the offsets of the breaks within `room` tokens after `first_token`."""
        beyond = first_token + self._room
        last = self._token_starts[beyond] if beyond < len(self._token_starts) else self._part[1]
        low, high = (
            bisect_right(self._break_offsets, offset)
            for offset in (self._token_starts[first_token], last)
        )
        return self._break_offsets[low:high]

    def _best_break(self, offsets: list[int]) -> int:
        """Return the offset with the best kind of break, and the latest among equals."""
        return max(offsets, key=lambda offset: (self._breaks[offset], offset))

    def _count_tokens(self, start: int, end: int) -> int:
        """Return the number of tokens that start between two offsets."""
        return bisect_left(self._token_starts, end) - bisect_left(self._token_starts, start)
