"""An edit that the pairs show, such as "+s", "un+" or "son" for "daughter", is evidence."""

import math
from collections import Counter
from os.path import commonprefix
from typing import NamedTuple

from st_subspace.reflection.pairs import Pair
from st_subspace.words.vocabulary import word_key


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
