"""A mirror proposes counterparts for a word. This measures how good each proposal looks.

As in the thesis, `x` (words, dim) holds the words' unit vectors, and `y` (words, candidates, dim)
those of their candidates.
"""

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

from st_subspace.files.word_pairs import Pair
from st_subspace.geometry.mirror import Mirror
from st_subspace.geometry.top import top
from st_subspace.reflection.examples import as_in_vocabulary
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

CANDIDATES = 32
WORDS_AT_ONCE = 512  # each word needs a row of cosines with the whole vocabulary
# In the search for candidates, pooled vectors weigh 6 times as much as input embeddings, which
# say little about a rare word that is split into pieces.
_POOLED_EMPHASIS = 6.0
_PULL = 0.3  # how far the search moves towards words that are typical of the mirror's other side
_RIVALS = 400  # this many typical words of each side compete with the input for a candidate
_PARTS = 4  # the first 4 sources of a concatenated vector each get a separate feature
_RULED_OUT = -2  # lower than any cosine
_UNKNOWN_COMMONNESS = -2.0  # a word outside the vocabulary counts as being among the rarest

# Saved reflectors store their weights under these names, so the names must not change.
# The weights of the `SUPPORTING` features are constrained to be 0 or more.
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

    known_edit: bool  # a fitted pair differs by the same prefix or suffix
    common_edit: float  # log(1 + the number of such pairs)
    known_case: bool  # a fitted pair has as many capitalised words
    same_start: float  # the shared prefix, as a share of the shorter word
    same_end: float  # the shared suffix, as a share of 3 letters
    extends: bool  # either word starts with the other
    taken: bool  # the candidate is in a pair already


class Spelling:
    """How the words of the pairs differ in their letters."""

    def __init__(self, pairs: list[Pair]) -> None:
        self._words = {word_key(word) for pair in pairs for word in pair}
        self._capital_counts = {_capital_count(first, second) for first, second in pairs}
        self._edit_counts: Counter[tuple[str, ...]] = Counter()
        for first, second in pairs:
            _, _, ending, beginning = _edits(word_key(first), word_key(second))
            self._edit_counts.update([ending, beginning])

    def compare(self, word: str, partner: str) -> Likeness:
        """Return the spelling features of a word and a candidate for its counterpart."""
        word_letters, partner_letters = word_key(word), word_key(partner)
        start, end, ending, beginning = _edits(word_letters, partner_letters)
        shorter = max(1, min(len(word_letters), len(partner_letters)))
        # An edit counts only if the words share a stem: 2 letters at the start, or 3 at the end.
        seen = 0
        if start > 1:
            seen += self._edit_counts[ending]
        if end > 2:
            seen += self._edit_counts[beginning]
        return Likeness(
            known_edit=seen > 0,
            common_edit=math.log1p(seen),
            known_case=_capital_count(word, partner) in self._capital_counts,
            same_start=start / shorter,
            same_end=min(end, 3) / 3,
            extends=start == shorter,
            taken=partner_letters in self._words,
        )


def _capital_count(word: str, partner: str) -> int:
    """Return how many of the two words start with a capital letter."""
    return word[:1].isupper() + partner[:1].isupper()


def _edits(first: str, second: str) -> tuple[int, int, tuple[str, ...], tuple[str, ...]]:
    """Return the lengths of two words' common prefix and suffix, and how the words differ.

    The differences are the endings after the common prefix, and the beginnings before the common
    suffix. For "actor" and "actress", the endings are ("ending", "or", "ress").
    """
    start = len(commonprefix([first, second]))
    end = len(commonprefix([first[::-1], second[::-1]]))
    endings = sorted([first[start:], second[start:]])
    beginnings = sorted([first[: len(first) - end], second[: len(second) - end]])
    return start, end, ("ending", *endings), ("beginning", *beginnings)


class Proposed(NamedTuple):
    """The mirror's candidates for some words, for the judge to choose from."""

    rows: Tensor  # (words, candidates), of the vocabulary; -1 where there is none
    features: Tensor  # (words, candidates, features)

    @classmethod
    def join(cls, parts: Sequence["Proposed"]) -> "Proposed":
        rows = torch.cat([part.rows for part in parts])
        return cls(rows, torch.cat([part.features for part in parts]))

    def feature(self, name: str) -> Tensor:
        """Return the values of the named feature, as (words, candidates)."""
        return self.features[:, :, FEATURES.index(name)]


@dataclass
class Evidence:
    """The mirror and the typical directions fitted on the pairs. It proposes candidates."""

    pairs: list[Pair]
    first: Tensor  # (pairs, dim), unit
    second: Tensor
    typical: Tensor  # (2, dim): high for words like the first and the second, low for others
    _rivals: Tensor | None = None

    @cached_property
    def mirror(self) -> Mirror:
        """The mirror between the pairs' first and second words."""
        return Mirror.between(self.first, self.second)

    def propose(self, vectors: WordVectors, words: Sequence[str], rows: Tensor) -> Proposed:
        """Return the 32 words nearest to each word's reflection, with their features.

        `rows` holds the unit vectors of `words`.
        """
        parts = []
        for start in range(0, len(words), WORDS_AT_ONCE):
            batch = slice(start, start + WORDS_AT_ONCE)
            parts.append(self._propose(vectors, words[batch], rows[batch]))
        return Proposed.join(parts)

    def _propose(self, vectors: WordVectors, words: Sequence[str], x: Tensor) -> Proposed:
        """Do the work of `propose` for a batch of words with the unit vectors `x`."""
        emphasis, image = _emphasis(vectors), self.mirror.reflect(x)
        other_side = normalize(self.typical)[(self.mirror.distance(x) < 0).long()]
        cosines = vectors.cosines(normalize(image * emphasis) + _PULL * other_side)
        # No spelling of a word may be its counterpart.
        word_numbers, spelling_rows = [], []
        for number, word in enumerate(words):
            for row in vectors.spellings(word):
                word_numbers.append(number)
                spelling_rows.append(row)
        cosines[word_numbers, spelling_rows] = _RULED_OUT
        reflected, rows = top(cosines, CANDIDATES)
        y = vectors.matrix[rows].div_(vectors.norms[rows, None].clamp(min=1e-30))

        features = self._geometry_features(
            x, y, reflected, self._best_rivals(vectors)[rows], emphasis
        )
        features |= _match_by_part(vectors, image, y)
        features |= self._spelling_features(vectors, words, rows)
        features |= _commonness_features(vectors, words, rows)
        stacked = torch.stack([features[name].expand_as(reflected) for name in FEATURES], dim=2)
        return Proposed(rows.where(reflected > _RULED_OUT, -1), stacked)

    def _spelling_features(
        self, vectors: WordVectors, words: Sequence[str], rows: Tensor
    ) -> dict[str, Tensor]:
        """Return the `Likeness` features by name, each as (words, candidates)."""
        # Use the vocabulary's case, since a word may be capitalised only to start a sentence.
        spelled = [as_in_vocabulary(word, vectors) for word in words]
        likenesses = [
            [self._spelling.compare(word, vectors.words[row]) for row in candidate_rows]
            for word, candidate_rows in zip(spelled, rows.tolist(), strict=True)
        ]
        return dict(zip(Likeness._fields, torch.tensor(likenesses).unbind(2), strict=True))

    def _images(self, rows: Tensor, emphasis: Tensor) -> Tensor:
        """Reflect `rows` in the mirror, and multiply each coordinate by `emphasis`."""
        normal = normalize(self.mirror.normal, dim=0)
        sides = rows @ normal - self.mirror.point @ normal
        return torch.addcmul(rows, sides[..., None], normal, value=-2).mul_(emphasis)

    def _best_rivals(self, vectors: WordVectors) -> Tensor:
        """Return, for each vocabulary word, its reflection's best match among typical words.

        Only the 400 most typical words of each side are compared. All other words get -1.
        """
        if self._rivals is None:
            _, typical_rows = top(vectors.cosines(self.typical), _RIVALS)
            rows = typical_rows.unique()
            units = normalize(vectors.matrix[rows])
            matches = (self._images(units, _emphasis(vectors)) @ units.T).fill_diagonal_(-1)
            self._rivals = torch.full((len(vectors),), -1.0).index_put_((rows,), matches.amax(1))
        return self._rivals

    def _geometry_features(
        self, x: Tensor, y: Tensor, reflected: Tensor, best_rivals: Tensor, emphasis: Tensor
    ) -> dict[str, Tensor]:
        """Return the features that compare words `x` and candidates `y` with the mirror.

        `reflected` has each candidate's score in the search, and `best_rivals` its value from
        `_best_rivals`. Each feature broadcasts to (words, candidates).
        """
        normal = normalize(self.mirror.normal, dim=0)
        x_side = self.mirror.distance(x)[:, None]
        y_side = y @ normal - self.mirror.point @ normal
        similar = _dot(y, x)
        apart = (2 - 2 * similar).clamp(min=1e-4).sqrt()
        step = y_side - x_side
        # Reflected back, does a candidate land nearer to the word than to the other candidates?
        y_images = self._images(y, emphasis)
        back, rivals = _dot(y_images, x), y_images @ y.mT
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
            "unrivalled": (back - best_rivals).clamp(max=0),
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


def _dot(y: Tensor, x: Tensor) -> Tensor:
    """Return each candidate's dot product with its word's vector, as (words, candidates)."""
    return (y @ x.unsqueeze(2)).squeeze(2)


def _match_by_part(vectors: WordVectors, image: Tensor, y: Tensor) -> dict[str, Tensor]:
    """Return each candidate's product with the reflection `image`, separately for each source.

    Word vectors may concatenate several sources. The features of absent sources are 0.
    """
    sizes = _part_sizes(vectors)
    matches = list(map(_dot, y.split(sizes, -1), image.split(sizes, -1)))
    matches += [torch.zeros(1)] * _PARTS
    return {f"part_{number}": matches[number] for number in range(_PARTS)}


def _commonness_features(
    vectors: WordVectors, words: Sequence[str], rows: Tensor
) -> dict[str, Tensor]:
    """Return how common each candidate is, and how close that is to its word's commonness."""
    of_words = [
        _UNKNOWN_COMMONNESS if row is None else float(vectors.commonness[row])
        for row in map(vectors.row, words)
    ]
    common = vectors.commonness[rows]
    return {"common": common, "as_common": -(common - torch.tensor(of_words)[:, None]).abs()}


def _part_sizes(vectors: WordVectors) -> list[int]:
    """Return the number of dimensions that each source has in the concatenated vectors."""
    if not vectors.encoder:
        return [vectors.matrix.shape[1]]
    return [len(mean) for mean in vectors.encoder.means]


def _emphasis(vectors: WordVectors) -> Tensor:
    """Return the weight of each coordinate in the search for candidates, as (dim,)."""
    kinds = [source.kind for source in vectors.encoder.sources] if vectors.encoder else ["pooled"]
    weights = torch.tensor([1.0 if kind == "pooled" else 1 / _POOLED_EMPHASIS for kind in kinds])
    return weights.repeat_interleave(torch.tensor(_part_sizes(vectors)))
