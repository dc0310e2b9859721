"""Which words of two texts the other one covers."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from st_subspace.geometry.spans import decompose
from st_subspace.sentences.tokenizing import read_spans, token_starts

if TYPE_CHECKING:
    from st_subspace.sentences.model import SubspaceJohnson

_WORD = re.compile(r"[\w\u0300-\u036f]+(?:['’]\w+)*|\S")
_STYLE = """
body { font: 18px/2.6 system-ui, sans-serif; max-width: 46em; margin: 1.5em auto; padding: 0 1em }
h1 { font-size: 1.1em; margin: 0 }
p { white-space: pre-wrap; overflow-wrap: anywhere; margin: .4em 0 }
ruby { padding: .1em .15em; border-radius: .2em; ruby-position: under }
rt { font-size: .6em }
rt, small { color: #444 }
"""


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
        policy = "default-src 'none'; style-src 'unsafe-inline'"
        return (
            f'<!doctype html><html><meta charset="utf-8"><title>Word coverage</title>'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}"><style>{_STYLE}</style>'
            f"<h1>Similarity {self.score:.3f} of 2</h1>{self._repr_html_()}"
            "<small>How much of each word the other text covers: orange is little, blue is most."
            "</small></html>"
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


def explain(model: "SubspaceJohnson", text_a: str, text_b: str, prompt: str) -> Explanation:
    if not isinstance(text_a, str) or not isinstance(text_b, str):
        raise TypeError("explain takes two strings.")
    (a, a_starts), (b, b_starts) = (_read(model, text, prompt) for text in (text_a, text_b))
    words = _words(model, text_a, a_starts, a, b), _words(model, text_b, b_starts, b, a)
    return Explanation(text_a, text_b, *words, float(model.similarity_pairwise([a], [b])))


def _read(model: "SubspaceJohnson", text: str, prompt: str) -> tuple[Tensor, list[int | None]]:
    """The scored tokens, and where each starts in the text."""
    spans = read_spans(model[0], text, prompt, None, model.windows)
    rows = model.encode([text[start:end] for start, end in spans], prompt=prompt, output_value=None)
    starts: list[int | None] = []
    for (start, end), row in zip(spans, rows, strict=True):
        found = token_starts(model[0], text[start:end], prompt)
        places = row["attention_mask"].nonzero()[:, 0].tolist()
        starts += [None if (at := found[place]) is None else start + at for place in places]
    return torch.cat([row["token_embeddings"][row["attention_mask"]] for row in rows]).cpu(), starts


def _words(
    model: "SubspaceJohnson", text: str, starts: list[int | None], own: Tensor, other: Tensor
) -> list[Word]:
    norms = own.double().norm(dim=1)
    covered = torch.zeros_like(norms)
    if len(other):
        _, basis, kept = decompose(other.double()[None], model.softness)
        covered = ((own.double() @ basis[kept].T).norm(dim=1) / norms).nan_to_num().clamp(max=1)
    weights = norms if model.weights == "norm" else norms.sign()
    last = max(filter(None, starts), default=0)
    found = list(takewhile(lambda word: word.start() <= last + 1, _WORD.finditer(text)))
    totals: dict[int, list[float]] = {}
    for start, weight, coverage in zip(
        starts, (weights / weights.sum()).tolist(), covered.tolist(), strict=True
    ):
        if (
            start is not None
            and weight > 0
            and (n := bisect_right(found, start, key=re.Match.end)) < len(found)
        ):
            total = totals.setdefault(n, [0.0, 0.0])
            total[:] = total[0] + weight * coverage, total[1] + weight
    return [
        Word(found[n][0], *found[n].span(), part / weight, weight)
        for n, (part, weight) in sorted(totals.items())
    ]
