"""An encoded text: its tokens, their calibration, and the words that they make up."""

import re
from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

_WORD = re.compile(r"[\w\u0300-\u036f\u0900-\u0dff\u0e30-\u0e4e]+(?:['’]\w+)*|\S")
# Thai, Lao, Burmese, Khmer, kana and Han are written without spaces, so each token is a word.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U0003134f]"
)


class Calibration(NamedTuple):
    """A fitted transform of token vectors: centring, whitening, and a weight for each id."""

    mean: Tensor  # (dim,)
    whitener: Tensor  # (dim, dim)
    weights: Tensor  # by token id; the last is for all higher ids

    def __call__(self, tokens: Tensor, ids: Tensor) -> Tensor:
        """Apply it. Each token's weight scales its length, which the score uses as its weight."""
        mean, whitener, weights = (part.to(tokens.device) for part in self)
        with torch.autocast(tokens.device.type, enabled=False):
            return (tokens - mean) @ whitener * look_up(weights, ids)[..., None]


def look_up(weights: Tensor, ids: Tensor) -> Tensor:
    """Return the weight of each token id. Ids past the end of `weights` get the last one."""
    return weights[ids.clamp(max=len(weights) - 1).to(weights.device)].to(ids.device)


class Encoded(NamedTuple):
    """The tokens of one text that are scored, without padding or the prompt."""

    text: str
    tokens: Tensor  # (tokens, dim)
    ids: Tensor  # (tokens,)
    special: Tensor  # (tokens,): true for [CLS] and its like, but not for an unknown word
    pooled: Tensor  # (dim,): the encoder's own sentence vector
    offsets: Tensor | None = None  # (tokens, 2) in `text`, on request; -1 for an added token

    def cpu(self) -> "Encoded":
        tensors = self.tokens.cpu(), self.ids.cpu(), self.special.cpu(), self.pooled.cpu()
        return Encoded(self.text, *tensors, None if self.offsets is None else self.offsets.cpu())


class WordTokens(NamedTuple):
    """A word's offsets in its text, and its tokens."""

    start: int
    end: int
    tokens: list[int]  # rows of `Encoded.tokens`


def words_of(encoded: Encoded) -> list[WordTokens]:
    """Group the tokens into words, in the text's order. `encoded` must have its offsets."""
    if encoded.offsets is None:
        raise ValueError("Encode the text with offsets=True.")
    text, offsets = encoded.text, encoded.offsets.tolist()
    starts = {row: start for row, (start, _) in enumerate(offsets) if start >= 0}
    if not starts:
        return []
    cuts = sorted(
        {
            offset
            for offset in starts.values()
            if UNSPACED.search(text, max(0, offset - 1), offset + 1)
        }
    )
    spans: list[tuple[int, int]] = []
    last = max(starts.values())
    for word in _WORD.finditer(text, min(starts.values())):
        if word.start() > last + 1:  # the model has not read the rest
            break
        inside = cuts[bisect_right(cuts, word.start()) : bisect_right(cuts, word.end() - 1)]
        spans += pairwise([word.start(), *inside, word.end()])
    rows: dict[int, list[int]] = {}
    for row, start in starts.items():  # a token may start at the space before its word
        if (word_number := bisect_right(spans, start, key=lambda span: span[1])) < len(spans):
            rows.setdefault(word_number, []).append(row)
    return [WordTokens(*spans[word_number], tokens) for word_number, tokens in sorted(rows.items())]
