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
    """`text[start:end]`, how much of it the other text covers, and its share of the weight."""

    word: str
    start: int
    end: int
    coverage: float
    weight: float


@dataclass(frozen=True)
class Explanation:
    """`a` and `b` are the words of each text. Special tokens hold the rest of the weight."""

    text_a: str
    text_b: str
    a: list[Word]
    b: list[Word]
    score: float

    def __str__(self) -> str:
        lines = (
            " ".join(f"{w.word}({w.coverage:.2f})" for w in words) for words in (self.a, self.b)
        )
        return "\n".join([f"{self.score:.6f}", *lines])

    def pieces(self) -> list[list[tuple[str, float | None]]]:
        """Both texts, whole: each word with its coverage, and what lies between with None."""

        def split(text: str, words: list[Word]) -> Iterator[tuple[str, float | None]]:
            done = 0
            for word in words:
                yield from ((text[done : word.start], None), (word.word, word.coverage))
                done = word.end
            yield text[done:], None

        return [list(split(self.text_a, self.a)), list(split(self.text_b, self.b))]

    def to_html(self) -> str:
        """A page that loads nothing and runs no script."""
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
    """From orange through white to blue, which colour-blind readers can tell apart."""
    strength = min(1, abs(coverage - 0.65) / 0.35)
    end = (110, 175, 240) if coverage > 0.65 else (250, 160, 80)
    return tuple(round(250 + strength * (channel - 250)) for channel in end)


def explain(a: Encoded, b: Encoded, options: Options) -> Explanation:
    """Both texts must have their offsets."""
    score = similarity(Side([a.tokens]), Side([b.tokens]), options, pairwise=True)
    return Explanation(a.text, b.text, _words(a, b, options), _words(b, a, options), float(score))


def _words(own: Encoded, other: Encoded, options: Options) -> list[Word]:
    tokens = own.tokens.cpu().double()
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
    for start, end, rows in words_of(own):
        if (weight := float(weights[rows].sum())) > 0:
            coverage = float(weights[rows] @ covered[rows]) / weight
            words.append(Word(own.text[start:end], start, end, coverage, weight))
    return words
