"""Which words of two texts the other one covers."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import torch

from st_subspace.display import explanation_page
from st_subspace.encoding.encoded import Encoded, words_of
from st_subspace.encoding.options import Options
from st_subspace.geometry.tokens import Side
from st_subspace.geometry.windows import window_bases
from st_subspace.similarity.score import similarity


class Word(NamedTuple):
    """The word `text[start:end]`, its coverage by the other text, and its share of the weight."""

    word: str
    start: int
    end: int
    coverage: float
    weight: float


@dataclass(frozen=True)
class Explanation:
    """The `score` of two texts, and their words in `a` and `b`.

    The words' weights add up to less than 1, because special tokens hold the rest.
    """

    text_a: str
    text_b: str
    a: list[Word]
    b: list[Word]
    score: float

    def __str__(self) -> str:
        """Return the score, and a line for each text with every word's coverage."""
        lines = (
            " ".join(f"{w.word}({w.coverage:.2f})" for w in words) for words in (self.a, self.b)
        )
        return "\n".join([f"{self.score:.6f}", *lines])

    def pieces(self) -> list[list[tuple[str, float | None]]]:
        """Split both texts into words with their coverage, and the gaps between them with None."""

        def split(text: str, words: list[Word]) -> Iterator[tuple[str, float | None]]:
            done = 0
            for word in words:
                yield from ((text[done : word.start], None), (word.word, word.coverage))
                done = word.end
            yield text[done:], None

        return [list(split(self.text_a, self.a)), list(split(self.text_b, self.b))]

    def to_html(self) -> str:
        """Return the explanation as a page that loads nothing and runs no script."""
        note = "How much of each word the other text covers: orange is little, blue is most."
        return explanation_page(
            "Word coverage", f"Similarity {self.score:.3f} of 2", self._repr_html_(), note
        )

    def _repr_html_(self) -> str:
        def marked(text: str, coverage: float | None) -> str:
            if coverage is None:
                return escape(text)
            style = "color:#111;background:rgb({},{},{})".format(*colour(coverage))
            return f'<ruby style="{style}">{escape(text)}<rt>{coverage:.2f}</rt></ruby>'

        lines = ("".join(marked(*piece) for piece in pieces) for pieces in self.pieces())
        return "".join(f'<p dir="auto">{line}</p>' for line in lines)


def colour(coverage: float) -> tuple[int, ...]:
    """Return the RGB colour of a coverage: orange for low, white for 0.65 and blue for high.

    Colour-blind readers can tell these apart.
    """
    strength = min(1, abs(coverage - 0.65) / 0.35)
    end = (110, 175, 240) if coverage > 0.65 else (250, 160, 80)
    return tuple(round(250 + strength * (channel - 250)) for channel in end)


def explain(a: Encoded, b: Encoded, options: Options) -> Explanation:
    """Score two texts, and give each word's coverage. Both must be encoded with offsets."""
    score = similarity(Side([a.tokens]), Side([b.tokens]), options, pairwise=True)
    return Explanation(a.text, b.text, _words(a, b, options), _words(b, a, options), float(score))


def _words(encoded: Encoded, other: Encoded, options: Options) -> list[Word]:
    """Return the words of one text, each with its coverage by the span of the `other` text."""
    tokens = encoded.tokens.cpu().double()
    norms = tokens.norm(dim=1)
    covered = torch.zeros_like(norms)
    if len(other.tokens):
        count = len(other.tokens)
        covering, size = other.tokens.cpu().double()[None], options.span_tokens or count
        (bases,) = window_bases(covering, torch.tensor([count]), size, options.softness)
        lengths = torch.stack([(tokens @ basis.T).norm(dim=1) for basis in bases]).amax(0)
        covered = (lengths / norms).nan_to_num().clamp(max=1)
    weights = norms if options.weights == "norm" else norms.sign()
    weights = weights / weights.sum()
    words = []
    for start, end, rows in words_of(encoded):
        if (weight := float(weights[rows].sum())) > 0:
            coverage = float(weights[rows] @ covered[rows]) / weight
            words.append(Word(encoded.text[start:end], start, end, coverage, weight))
    return words
