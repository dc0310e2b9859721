"""The words of an encoded text, each with its tokens."""

import re
from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

from st_subspace.encoding.encoded import Encoded

_WORD = re.compile(r"[\w\u0300-\u036f\u0900-\u0dff\u0e30-\u0e4e]+(?:['’]\w+)*|\S")
# Thai, Lao, Burmese, Khmer, kana and Han are written without spaces, so each token is a word.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U0003134f]"
)


class WordTokens(NamedTuple):
    start: int
    end: int
    tokens: list[int]  # rows of `Encoded.tokens`


def words_of(encoded: Encoded) -> list[WordTokens]:
    """In the text's order. `encoded` must have its offsets."""
    if encoded.offsets is None:
        raise ValueError("Encode the text with offsets=True.")
    text, offsets = encoded.text, encoded.offsets.tolist()
    starts = {row: start for row, (start, _) in enumerate(offsets) if start >= 0}
    if not starts:
        return []
    cuts = sorted({at for at in starts.values() if _UNSPACED.search(text, max(0, at - 1), at + 1)})
    spans: list[tuple[int, int]] = []
    last = max(starts.values())
    for word in _WORD.finditer(text, min(starts.values())):
        if word.start() > last + 1:  # the model has not read the rest
            break
        inside = cuts[bisect_right(cuts, word.start()) : bisect_right(cuts, word.end() - 1)]
        spans += pairwise([word.start(), *inside, word.end()])
    rows: dict[int, list[int]] = {}
    for row, start in starts.items():  # a token may start at the space before its word
        if (place := bisect_right(spans, start, key=lambda span: span[1])) < len(spans):
            rows.setdefault(place, []).append(row)
    return [WordTokens(*spans[place], tokens) for place, tokens in sorted(rows.items())]
