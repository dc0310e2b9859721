"""A mirror proposes counterparts for a word. This measures how good each proposal looks."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.mirror import Mirror
from st_subspace.geometry.top import top
from st_subspace.reflection.examples import Pair
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

CANDIDATES = 32
_POOLED_EMPHASIS = 6.0  # input embeddings say little about a rare word, which they spell in pieces
_PULL = 0.3  # of the search, towards words that are typical of the other side
_RIVALS = 400
_WORDS_AT_ONCE = 512

# Saved judges hold a weight for each name. More of a `SUPPORTING` feature can only help.
SUPPORTING = (
    "reflected", "lead", "rank", "part_0", "part_1", "part_2", "part_3", "mutual", "unrivalled",
    "aligned", "step", "opposite", "balanced", "like_a_step", "like_steps", "like_a_pair",
    "word_typical", "partner_typical", "word_side", "partner_side",
    "known_edit", "common_edit", "known_case",
)  # fmt: skip
EITHER_WAY = ("similar", "same_start", "same_end", "extends", "common", "as_common", "taken")
FEATURES = SUPPORTING + EITHER_WAY


class Likeness(NamedTuple):
    """The judge's features that come from the letters of a word and a candidate."""

    known_edit: bool
    common_edit: float
    known_case: bool
    same_start: float
    same_end: float
    extends: bool
    taken: bool  # the candidate is in a pair already


class Spelling:
    """How the words of the pairs differ in their letters."""

    def __init__(self, pairs: list[Pair]) -> None:
        self._words = {word_key(word) for pair in pairs for word in pair}
        self._capitals = {_capitals(first, second) for first, second in pairs}
        self._edit_counts: Counter[tuple[str, ...]] = Counter()
        for first, second in pairs:
            _, _, ending, beginning = _edits(word_key(first), word_key(second))
            self._edit_counts.update([ending, beginning])

    def compare(self, word: str, partner: str) -> Likeness:
        a, b = word_key(word), word_key(partner)
        start, end, ending, beginning = _edits(a, b)
        shorter = max(1, min(len(a), len(b)))
        seen = self._edit_counts[ending] * (start > 1) + self._edit_counts[beginning] * (end > 2)
        return Likeness(
            known_edit=seen > 0,
            common_edit=math.log1p(seen),
            known_case=_capitals(word, partner) in self._capitals,
            same_start=start / shorter,
            same_end=min(end, 3) / 3,
            extends=start == shorter,
            taken=b in self._words,
        )


def _capitals(word: str, partner: str) -> int:
    return word[:1].isupper() + partner[:1].isupper()


def _edits(a: str, b: str) -> tuple[int, int, tuple[str, ...], tuple[str, ...]]:
    """The lengths of the common start and end, and what is left of both words without each."""
    start = len(commonprefix([a, b]))
    end = len(commonprefix([a[::-1], b[::-1]]))
    endings = sorted([a[start:], b[start:]])
    beginnings = sorted([a[: len(a) - end], b[: len(b) - end]])
    return start, end, ("ending", *endings), ("beginning", *beginnings)


class Proposals(NamedTuple):
    rows: Tensor  # (words, candidates), of the vocabulary; -1 where there is none
    features: Tensor  # (words, candidates, features)


@dataclass
class Evidence:
    """What was learned from the pairs, apart from the judge."""

    pairs: list[Pair]
    first: Tensor  # (pairs, dim), unit
    second: Tensor
    typical: Tensor  # (2, dim): high for words like the first and the second, low for others
    _rivals: Tensor | None = None

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror.between(self.first, self.second)

    def propose(self, vectors: WordVectors, words: Sequence[str], rows: Tensor) -> Proposals:
        """The words nearest to the reflections of `rows`, which are the unit vectors of `words`."""
        parts = [
            self._propose(vectors, words[n : n + _WORDS_AT_ONCE], rows[n : n + _WORDS_AT_ONCE])
            for n in range(0, len(words), _WORDS_AT_ONCE)
        ]
        return Proposals(*map(torch.cat, zip(*parts, strict=True)))

    def _propose(self, vectors: WordVectors, words: Sequence[str], x: Tensor) -> Proposals:
        image, sizes = self.mirror.reflect(x), _part_sizes(vectors)
        emphasis = _emphasis(vectors)
        across = normalize(self.typical)[(self.mirror.distance(x) < 0).long()]
        cosines = vectors.cosines(normalize(image * emphasis) + _PULL * across)
        own = [(n, row) for n, word in enumerate(words) for row in vectors.spellings(word)]
        cosines[[n for n, _ in own], [row for _, row in own]] = -2
        reflected, rows = top(cosines, CANDIDATES)
        y = vectors.matrix[rows].div_(vectors.norms[rows, None].clamp(min=1e-30))
        features = self._geometry(x, y, reflected, emphasis)
        parts = zip(image.split(sizes, -1), y.split(sizes, -1), strict=True)
        by_part = [(ys @ xs[:, :, None])[:, :, 0] for xs, ys in parts] + [torch.zeros(1)] * 3
        back = (self._images(y, emphasis) @ x[:, :, None])[:, :, 0]
        ahead = back - self._best_rivals(vectors)[rows]
        features["unrivalled"] = ahead.clamp(max=0)
        features |= {f"part_{number}": by_part[number] for number in range(4)}
        known = [vectors.row(word) for word in words]
        # As the vocabulary has them, since a capital at the start of a sentence is no evidence.
        words = [
            w if row is None else vectors.words[row] for w, row in zip(words, known, strict=True)
        ]
        spelled = [
            [self._spelling.compare(word, vectors.words[row]) for row in found]
            for word, found in zip(words, rows.tolist(), strict=True)
        ]
        features.update(zip(Likeness._fields, torch.tensor(spelled).unbind(2), strict=True))
        common = torch.tensor([-2.0 if r is None else float(vectors.commonness[r]) for r in known])
        features["common"] = vectors.commonness[rows]
        features["as_common"] = -(features["common"] - common[:, None]).abs()
        stacked = torch.stack([features[name].expand_as(reflected) for name in FEATURES], dim=2)
        return Proposals(rows.where(reflected > -2, -1), stacked)

    def _images(self, rows: Tensor, emphasis: Tensor) -> Tensor:
        normal = normalize(self.mirror.normal, dim=0)
        sides = rows @ normal - self.mirror.point @ normal
        return torch.addcmul(rows, sides[..., None], normal, value=-2).mul_(emphasis)

    def _best_rivals(self, vectors: WordVectors) -> Tensor:
        """(words,): how well each typical word reflects onto its own best match among them."""
        if self._rivals is None:
            rows = top(vectors.cosines(self.typical), _RIVALS)[1].unique()
            units = normalize(vectors.matrix[rows])
            matches = (self._images(units, _emphasis(vectors)) @ units.T).fill_diagonal_(-1)
            self._rivals = torch.full((len(vectors),), -1.0).index_put_((rows,), matches.amax(1))
        return self._rivals

    def _geometry(
        self, x: Tensor, y: Tensor, reflected: Tensor, emphasis: Tensor
    ) -> dict[str, Tensor]:
        normal = normalize(self.mirror.normal, dim=0)
        x_side, y_side = self.mirror.distance(x)[:, None], y @ normal - self.mirror.point @ normal
        similar = (y @ x[:, :, None])[:, :, 0]
        apart = (2 - 2 * similar).clamp(min=1e-4).sqrt()
        step = y_side - x_side
        # Reflected back, does a candidate land nearer to the word than to the other candidates?
        y_images = self._images(y, emphasis)
        back, rivals = (y_images @ x[:, :, None])[:, :, 0], y_images @ y.mT
        rivals.diagonal(dim1=1, dim2=2).fill_(-1)
        steps, middles = normalize(self.second - self.first), normalize(self.second + self.first)
        like_steps = ((y @ steps.T - (x @ steps.T)[:, None]) / apart[:, :, None]).abs()
        like_pairs = torch.minimum(y @ middles.T, (x @ middles.T)[:, None])
        x_typical, y_typical = (x @ self.typical.T)[:, None], y @ self.typical.T
        few = min(3, len(steps))
        return {
            "reflected": reflected,
            "lead": reflected - reflected[:, :3].mean(1, keepdim=True),
            "rank": -torch.arange(1.0, y.shape[1] + 1).log(),
            "mutual": back - rivals.amax(2),
            "aligned": step.abs() / apart,
            "step": step.abs(),
            "opposite": torch.minimum(-x_side * step.sign(), y_side * step.sign()),
            "balanced": -(x_side + y_side).abs(),
            "like_a_step": like_steps.amax(2),
            "like_steps": like_steps.topk(few).values.mean(2),
            "like_a_pair": like_pairs.topk(few).values.mean(2),
            "word_typical": x_typical.sum(2),
            "partner_typical": y_typical.sum(2),
            "word_side": x_typical[:, :, 0].where(step > 0, x_typical[:, :, 1]),
            "partner_side": y_typical[:, :, 1].where(step > 0, y_typical[:, :, 0]),
            "similar": similar,
        }

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling(self.pairs)


def _part_sizes(vectors: WordVectors) -> list[int]:
    means = vectors.encoder.means if vectors.encoder else [vectors.matrix[0]]
    return [len(mean) for mean in means]


def _emphasis(vectors: WordVectors) -> Tensor:
    """(dim,): how much each coordinate counts in the search for candidates."""
    kinds = [source.kind for source in vectors.encoder.sources] if vectors.encoder else ["pooled"]
    weights = torch.tensor([1.0 if kind == "pooled" else 1 / _POOLED_EMPHASIS for kind in kinds])
    return weights.repeat_interleave(torch.tensor(_part_sizes(vectors)))
