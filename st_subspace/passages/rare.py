"""How rare a token is, and a passage's rare tokens as a set of ids with rough counts.

Tokenizers list their words roughly by frequency, so rarity needs no corpus and no language.

A set is stored in order, with 16 bits for each id: its distance from the last one, times 4, plus
its count up to 3. A count of 0 only bridges a distance that is too long.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csc_array, csr_array

RARE_IDF = 2.0  # the idf above which a token is stored: that of all but the 44 commonest
_LEAST_IDF, _LETTER_IDF, _RANK_SCALE = 0.2, 4.0, 6
_LONGEST_GAP = 2**14 - 1
_COUNTS = np.array([0, 1, 2, 4], np.uint8)  # a token that occurs 3 times or more counts as 4
_MARKS = "#▁Ġ"  # with which WordPiece, SentencePiece and byte-level BPE start a token


class Rarity(NamedTuple):
    """`first` is the id of the commonest word. Single characters come before it, in any order.

    Of those, digits and the `letters` of other scripts are words, as Chinese characters are.
    """

    first: int = 0
    letters: frozenset[int] = frozenset()

    @classmethod
    def of(cls, vocabulary: Iterable[tuple[str, int]]) -> Self:
        bare = ((token.lstrip(_MARKS), number) for token, number in vocabulary)
        words = [(token, number) for token, number in bare if token.isalnum()]
        first = min((n for token, n in words if len(token) > 1 and token.isalpha()), default=0)
        early = ((token, n) for token, n in words if n < first)
        return cls(
            first, frozenset(n for token, n in early if token.isdigit() or not token.isascii())
        )

    def idf(self, ids: np.ndarray) -> np.ndarray:
        ranks = (ids - self.first + 1).clip(1)
        idf = np.log(ranks / _RANK_SCALE, dtype=np.float32).clip(_LEAST_IDF)
        idf[[number in self.letters for number in ids.tolist()]] = _LETTER_IDF
        return idf

    def stored(self, ids: Sequence[int] | np.ndarray) -> bytes:
        """The set of those that are rare."""
        ids = np.asarray(ids, np.int64)
        return packed(ids[self.idf(ids) > RARE_IDF])


def packed(ids: np.ndarray) -> bytes:
    distinct, counts = np.unique(ids, return_counts=True)
    bridges, gaps = np.divmod(np.diff(distinct.astype(np.int64), prepend=0), _LONGEST_GAP)
    entries = np.full(len(distinct) + bridges.sum(), 4 * _LONGEST_GAP, "<u2")
    entries[(bridges + 1).cumsum() - 1] = 4 * gaps + counts.clip(max=3)
    return entries.tobytes()


def unpacked(stored: bytes) -> np.ndarray:
    entries = np.frombuffer(stored, "<u2")
    return (entries >> 2).cumsum(dtype=np.int64)[entries & 3 > 0]


def table(sets: Sequence[bytes]) -> csc_array:
    """(sets, ids): the counts. Its last column is empty, and stands for all higher ids."""
    entries = np.frombuffer(b"".join(sets), "<u2")
    ends = np.cumsum([0, *map(len, sets)]) // 2
    sums = np.zeros(len(entries) + 1, np.uint32)  # it may overflow, which differences undo
    np.cumsum(entries >> 2, dtype=np.uint32, out=sums[1:])
    sums[1:] -= sums[ends[:-1]].repeat(np.diff(ends))
    ids, shape = sums[1:].view(np.int32), (len(sets), int(sums.max()) + 2)
    ends = ends.astype(np.int32) if len(entries) < 2**31 else ends  # or SciPy would widen the ids
    return csr_array((_COUNTS[entries & 3], ids, ends), shape).tocsc()
