"""Estimate how rare tokens are, and store a passage's rare tokens compactly with rough counts.

A set of tokens is stored in order of id, with 16 bits for each: 4 times the gap from the previous
id, plus the count up to 3. An entry with a count of 0 only bridges a gap too long for 14 bits.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import regex
from scipy.sparse import csc_array, csr_array

from st_subspace.passages.common_words import commonest_words

RARE_IDF = 2.0  # a token is stored if its idf is above this, which leaves out the 44 commonest
_RANK_SCALE = 6  # idf = log(frequency rank / 6)
_LEAST_IDF = 0.2
_LETTER_IDF = 4.0  # for a single digit or non-ASCII letter, whose rank says nothing about frequency
_LONGEST_GAP = 2**14 - 1
_COUNTS = np.array([0, 1, 2, 4], np.uint8)  # a token that occurs 3 times or more counts as 4
_PUNCTUATION = regex.compile(r"[\p{P}\p{Sm}\p{Sk}\s]*")
_KNOWN_SHARE = 0.9  # a vocabulary covers a language if it has this share of its commonest words


class Rarity(NamedTuple):
    """An estimate of each token's inverse document frequency (idf) that needs no corpus."""

    by_id: np.ndarray = np.zeros(0, np.float32)  # for ids beyond it, the id serves as the rank

    @classmethod
    def of(cls, token_texts: Mapping[int, str]) -> Self:
        """Estimate the idf from each token's rank in the vocabulary.

        Tokenizers list their tokens roughly by frequency, with three exceptions. The alphabet
        comes before all words or after them. Punctuation may be anywhere. And word pieces, other
        cases and other languages push a common word such as "is" down the list.
        """
        texts = {token_id: text.strip().casefold() for token_id, text in token_texts.items()}
        words = [token_id for token_id, text in texts.items() if len(text) > 1 and text.isalpha()]
        first_word, last_word = min(words, default=0), max(words, default=0)
        ranks = np.arange(max(texts, default=-1) + 1) - first_word + 1
        language_ranks = _language_ranks(set(texts.values()))
        letters = []
        for token_id, text in texts.items():
            is_in_alphabet = len(text) == 1 and not first_word <= token_id <= last_word
            if _is_punctuation(text) or (is_in_alphabet and text.isascii() and text.isalpha()):
                ranks[token_id] = 1
            elif is_in_alphabet and text.isalnum():
                letters.append(token_id)  # a digit or a Chinese character can be a whole word
            elif text in language_ranks:
                ranks[token_id] = min(ranks[token_id], language_ranks[text])
        by_id = _idf_of_ranks(ranks)
        by_id[letters] = _LETTER_IDF
        return cls(by_id)

    def idf(self, ids: np.ndarray) -> np.ndarray:
        """Return each token's IDF, estimated from its id if it is not in the table."""
        idf, is_listed = _idf_of_ranks(ids + 1), ids < len(self.by_id)
        idf[is_listed] = self.by_id[ids[is_listed]]
        return idf

    def stored(self, ids: Sequence[int] | np.ndarray) -> bytes:
        """Return the rare tokens among `ids`, encoded by `packed`."""
        ids = np.asarray(ids, np.int64)
        return packed(ids[self.idf(ids) > RARE_IDF])


def _idf_of_ranks(ranks: np.ndarray) -> np.ndarray:
    """Estimate IDF as the logarithm of the scaled frequency rank, at least `_LEAST_IDF`."""
    return np.log(ranks.clip(1) / _RANK_SCALE, dtype=np.float32).clip(_LEAST_IDF)


def _is_punctuation(text: str) -> bool:
    """Tell whether a token is only punctuation or space. Emoji and parts of letters are not."""
    return _PUNCTUATION.fullmatch(text) is not None


def _language_ranks(vocabulary: set[str]) -> dict[str, int]:
    """Return the best rank of each common word, in the languages that the vocabulary covers.

    Other languages must not count, or the German "war" would make the English word common.
    """
    ranks: dict[str, int] = {}
    for words in commonest_words().values():
        if sum(word in vocabulary for word in words) >= _KNOWN_SHARE * len(words):
            for rank, word in enumerate(words, 1):
                ranks[word] = min(rank, ranks.get(word, rank))
    return {word: rank for word, rank in ranks.items() if not word.isdigit()}


def packed(ids: np.ndarray) -> bytes:
    """Encode token ids and their counts, capped at 3, in about 2 bytes per distinct id."""
    distinct, counts = np.unique(ids, return_counts=True)
    bridges, gaps = np.divmod(np.diff(distinct.astype(np.int64), prepend=0), _LONGEST_GAP)
    entries = np.full(len(distinct) + bridges.sum(), 4 * _LONGEST_GAP, "<u2")
    entries[(bridges + 1).cumsum() - 1] = 4 * gaps + counts.clip(max=3)
    return entries.tobytes()


def unpacked(stored: bytes) -> np.ndarray:
    """Return the sorted distinct token ids that `packed` encoded."""
    entries = np.frombuffer(stored, "<u2")
    return (entries >> 2).cumsum(dtype=np.int64)[entries & 3 > 0]


def table(sets: Sequence[bytes]) -> csc_array:
    """Decode many `packed` sets into a sparse matrix of token counts, (sets, ids).

    The last column is empty, so that callers can clip higher ids to it.
    """
    entries = np.frombuffer(b"".join(sets), "<u2")
    ends = np.cumsum([0, *map(len, sets)]) // 2
    # Sum the gaps of all sets at once, and subtract the sum at which each set starts. The sums
    # may overflow, but their differences are still right.
    sums = np.zeros(len(entries) + 1, np.uint32)
    np.cumsum(entries >> 2, dtype=np.uint32, out=sums[1:])
    sums[1:] -= sums[ends[:-1]].repeat(np.diff(ends))
    ids, shape = sums[1:].view(np.int32), (len(sets), int(sums.max()) + 2)
    if len(entries) < 2**31:  # with int64 row ends, SciPy would copy the ids to int64 too
        ends = ends.astype(np.int32)
    return csr_array((_COUNTS[entries & 3], ids, ends), shape).tocsc()
