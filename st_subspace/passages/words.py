"""The words of a query that carry meaning, and which of them a passage covers."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from st_subspace.encoding.encoded import words_of
from st_subspace.passages.common_words import commonest_words
from st_subspace.passages.score import Query
from st_subspace.texts import word_set

COVERED = 0.5  # the membership from which a word counts as covered
_CAPITALS = re.compile("[A-Z]{2}")
_ENGLISH = word_set(
    """a about after also am an and another any anyone anything are as at be because been before
    being between both but by can cannot could did do does doing done during each either else for
    from get gets got had has have having he her here hers him his how i if in into is it its just
    many may me might more most much must my neither no nor not of off on one onto or other our ours
    out over own per please shall she should so some someone something such than that the their
    theirs them then there these they this those through to too under until up upon us very via was
    we were what when where whether which while who whom whose why will with within without would
    you your yours aren couldn didn doesn don hasn haven isn shouldn wasn weren won wouldn"""
)


class QueryWord(NamedTuple):
    word: str
    start: int
    end: int
    tokens: list[int]  # rows of `Query.units`


def query_words(query: Query) -> list[QueryWord]:
    """Return the query's words without punctuation, and without function words if others remain."""
    encoded = query.encoded
    if encoded.offsets is None:  # this tokenizer does not report where its tokens are
        return []
    rows = (~encoded.special).cumsum(0).sub(1).tolist()
    special = encoded.special.tolist()
    words = []
    for start, end, positions in words_of(encoded):
        tokens = [rows[position] for position in positions if not special[position]]
        words.append(QueryWord(encoded.text[start:end], start, end, tokens))
    words = [word for word in words if word.tokens and any(map(str.isalnum, word.word))]
    function_words = _function_words({_plain(word.word) for word in words})
    is_all_capitals = encoded.text.isupper()
    meaningful = [
        word
        for word in words
        if _plain(word.word) not in function_words
        or (_CAPITALS.match(word.word) and not is_all_capitals)  # an acronym, such as "IT"
    ]
    return meaningful or words


class QueryWords:
    """A query's content words. It converts memberships of tokens into memberships of words."""

    def __init__(self, query: Query) -> None:
        self.words = query_words(query)
        tokens = [token for word in self.words for token in word.tokens]
        owners = np.arange(len(self.words)).repeat([len(word.tokens) for word in self.words])
        weights = query.shares.numpy()[tokens].astype(np.float64) + 1e-30
        weights /= np.bincount(owners, weights)[owners]
        self._weights = csr_array((weights, (owners, tokens)), (len(self.words), len(query.ids)))

    def memberships(self, of_tokens: Tensor) -> np.ndarray:
        """Turn (..., tokens) into (..., words), by the weighted mean of each word's tokens."""
        return (self._weights @ of_tokens.numpy().T).T

    def covered(self, of_tokens: Tensor) -> list[str]:
        """Return the distinct words that these memberships, one for each token, cover."""
        numbers = np.flatnonzero(self.memberships(of_tokens) >= COVERED).tolist()
        return list(dict.fromkeys(self.words[number].word for number in numbers))


def _plain(word: str) -> str:
    """Lower-case a word and drop a clitic: "it's" becomes "it", and "l'eau" becomes "eau"."""
    first, _, rest = word.casefold().replace("’", "'").partition("'")
    return rest if len(rest) > 2 else first


def _function_words(words: set[str]) -> frozenset[str]:
    """Return the function words of the language that `words` seem to be in.

    English is the default. Another language needs at least 2 matches, because a single word such as
    the German "die" may be English too.
    """
    if len(words & _ENGLISH) >= max(1, len(words) / 4):
        return _ENGLISH
    other = max(_other_languages(), key=lambda common: len(words & common))
    return other if len(words & other) > max(1, len(words & _ENGLISH)) else _ENGLISH


@cache
def _other_languages() -> list[frozenset[str]]:
    """Return the commonest words of each other language, which stand in for its function words."""
    return [frozenset(words) for language, words in commonest_words().items() if language != "en"]
