"""Cut a long document into passages at the ends of paragraphs and sentences, and find its title."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from semantic_text_splitter import TextSplitter

from st_subspace.encoding.batching import Part
from st_subspace.encoding.reader import Reader

_EDGE_TOKENS = 4  # a passage on its own may tokenize a little longer than it does in its document
_SLACK = 1.25  # above an even share of the tokens, to leave room for reaching a sentence's end
_CHARACTERS_AT_ONCE = 100_000
_TITLE_TOKENS = 12
# A line end inside a sentence, which the splitter would take for a better cut than a full stop.
_WRAP = re.compile(r"(?<=[^\s.!?:。！？])[ \t]{0,2}\r?\n(?=[ \t]{0,8}[^\W\d])")
_LAST_HEADINGS = re.compile(r"(?:\n#{1,6} [^\n]{1,200}\s{0,8}?){1,6}\s*\Z")
# As in "Paris: ...", "Paris (Texas): ..." or a first line such as "# Paris".
_TITLE = re.compile(r"[\s#]{0,10}([^\n:(]{1,80}?) ?(?:\([^\n)]{0,80}\))?(?::\s|\r?\n)")


def passages(reader: Reader, texts: Sequence[str], limit: int) -> list[list[Part]]:
    """Each text's passages, of up to `limit` tokens with the prompt's and the special ones."""
    if not reader.kind.has_offsets():
        return [[(0, len(text))] for text in texts]  # they are cut, with a warning
    limit = min(limit, reader.limit or limit)
    counts = reader.count([text[:_CHARACTERS_AT_ONCE] for text in texts])
    room = max(1, limit - len(reader.frame) - _EDGE_TOKENS)
    found = []
    for text, count in zip(texts, counts, strict=True):
        is_short = count <= limit and len(text) <= _CHARACTERS_AT_ONCE
        found.append([(0, len(text))] if is_short else list(_split(reader, text, room)) or [(0, 0)])
    return found


def title_ids(reader: Reader, texts: Sequence[str]) -> list[list[int]]:
    """The tokens by which another text would mention each one's title. Most texts have none."""
    titles = {n: found[1] for n, text in enumerate(texts) if (found := _TITLE.match(text))}
    result: list[list[int]] = [[] for _ in texts]
    others = {*reader.frame, reader.kind.unknown_id()}
    for n, title in zip(titles, reader.uncut([f" {t}" for t in titles.values()]), strict=True):
        ids = [token for token in title.ids if token not in others]
        result[n] = ids if len(ids) <= _TITLE_TOKENS else []
    return result


def _split(reader: Reader, text: str, room: int) -> Iterator[Part]:
    """A stretch at a time, since a tokenizer takes some 200 bytes for each character."""
    offset, size = 0, max(_CHARACTERS_AT_ONCE, 100 * room)
    while offset < len(text):
        parts = [
            (offset + a, offset + b) for a, b in _even(reader, text[offset : offset + size], room)
        ]
        offset += size
        if offset < len(text) and len(parts) > 1:
            offset = parts.pop()[0]  # the stretch's end is no sentence's
        yield from parts


def _even(reader: Reader, text: str, room: int) -> Iterator[Part]:
    """Parts of about one size, so that the last is no stub."""
    starts = reader.token_starts(text)
    unwrapped = _WRAP.sub(lambda found: " " * len(found[0]), text)
    end = 0
    while (first := bisect_left(starts, end)) < len(starts):
        left, start = len(starts) - first, end
        share = left / -(-left // room)
        last = first + min(room, int(_SLACK * share))
        if last < len(starts):
            end = _cut(unwrapped, starts[first], max(starts[first] + 1, starts[last]))
            if heading := _LAST_HEADINGS.search(text, starts[first] + 1, end):
                end = heading.start()  # it belongs to what follows
        else:
            end = len(text)
        if (part := text[start:end]).strip():
            yield end - len(part.lstrip()), start + len(part.rstrip())


def _cut(text: str, start: int, reach: int) -> int:
    """The best end up to `reach`. A heading is too short to stand alone, so it takes more."""
    end = start
    while end - start < (reach - start) / 4:
        # The splitter must see past the reach, or it would take that for the text's end.
        end += len(TextSplitter(reach - end, trim=False).chunks(text[end : 2 * reach - end])[0])
    return end
