"""Find the examples' language by word frequencies, and tell texts in other languages apart."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import islice

import numpy as np
import wordfreq

from st_subspace.augment.text.tokens import Tokens
from st_subspace.words.vocabulary import common_words_with_zipf

_COMMON_WORDS = 3000  # of each language
_UNLISTED_ZIPF = 3.5  # stands in for the frequency of all other words
_LEAST_COMMON_SHARE = 0.35  # of the examples' words, or else wordfreq lacks their language
_QUOTATION_MARKS = frozenset('"„“”«»')
_FOREIGN_LEAD = 4.0  # in Zipf units, which is about two words that only another language has


def language_of(texts: Sequence[Tokens]) -> str | None:
    """Return wordfreq's code of the texts' language, or None if it has none that fits."""
    frequencies = _frequencies([word for text in texts[:200] for word in _telling_words(text)])
    best = int(frequencies.sum(0).argmax())
    is_common = frequencies[:, best] > _UNLISTED_ZIPF
    return list(_common_words())[best] if is_common.mean() >= _LEAST_COMMON_SHARE else None


def is_foreign(text: Tokens, language: str | None) -> bool:
    """Tell whether the text's words are clearly more common in another language."""
    if language is None:
        return False
    totals = _frequencies(_telling_words(text)).sum(0)
    return bool(totals.max() - totals[list(_common_words()).index(language)] >= _FOREIGN_LEAD)


def zipf(word: str, language: str | None) -> float:
    """Return the base-10 logarithm of how often a billion words have this one, or 0."""
    frequency = _all_words(language).get(word.casefold()) if language else None
    return float(np.log10(frequency)) + 9 if frequency else 0.0


def _telling_words(text: Tokens) -> list[str]:
    """Leave out quotations and names, which may be foreign, unless the text has little else."""
    words, unquoted, is_quoted = [], [], False
    for word, lower in zip(text.words, text.lower, strict=True):
        is_quoted ^= word in _QUOTATION_MARKS
        if word.isalpha():
            words.append((word, lower))
            unquoted += [] if is_quoted else [(word, lower)]
    words = unquoted if len(unquoted) > 1 else words
    plain = [lower for n, (word, lower) in enumerate(words) if not n or not word[0].isupper()]
    return plain if 3 * len(plain) > len(words) else [lower for _, lower in words]


def _frequencies(words: list[str]) -> np.ndarray:
    return np.reshape(list(map(_by_language, words)), (len(words), len(_common_words())))


@lru_cache(100_000)
def _by_language(word: str) -> np.ndarray:
    word = word.casefold()
    return np.array([words.get(word, _UNLISTED_ZIPF) for words in _common_words().values()], "f4")


@cache
def _common_words() -> dict[str, dict[str, float]]:
    lists = {}
    for language in sorted(wordfreq.available_languages("small")):
        words = islice(common_words_with_zipf(language), _COMMON_WORDS)
        lists[language] = {word: max(frequency, _UNLISTED_ZIPF) for word, frequency in words}
    return lists


@cache
def _all_words(language: str) -> dict[str, float]:
    return wordfreq.get_frequency_dict(language)
