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
_MIN_COMMON_SHARE = 0.35  # a language fits if this share of the examples' words is common in it
_QUOTATION_MARKS = frozenset('"„“”«»')
_FOREIGN_MARGIN = 4.0  # in Zipf units, which is about two words that only another language has


def language_of(texts: Sequence[Tokens]) -> str | None:
    """Return wordfreq's code of the texts' language, or None if it has none that fits."""
    frequencies = _frequencies(
        [word for text in texts[:200] for word in _words_for_detection(text)]
    )
    best = int(frequencies.sum(0).argmax())
    is_common = frequencies[:, best] > _UNLISTED_ZIPF
    return list(_common_words())[best] if is_common.mean() >= _MIN_COMMON_SHARE else None


def is_foreign(text: Tokens, language: str | None) -> bool:
    """Tell whether the text's words are clearly more common in another language."""
    if language is None:
        return False
    totals = _frequencies(_words_for_detection(text)).sum(0)
    return bool(totals.max() - totals[list(_common_words()).index(language)] >= _FOREIGN_MARGIN)


def zipf(word: str, language: str | None) -> float:
    """Return a word's Zipf frequency (log10 of its uses per billion words), or 0 if unknown."""
    frequency = _all_words(language).get(word.casefold()) if language else None
    return float(np.log10(frequency)) + 9 if frequency else 0.0


def _words_for_detection(text: Tokens) -> list[str]:
    """Return the lower-case words from which to detect a text's language.

    Quotations and capitalised names may be foreign, and are left out unless little else remains.
    """
    words, unquoted = [], []
    is_quoted = False
    for word, lower in zip(text.words, text.lower, strict=True):
        if word in _QUOTATION_MARKS:
            is_quoted = not is_quoted
        elif word.isalpha():
            words.append((word, lower))
            if not is_quoted:
                unquoted.append((word, lower))
    if len(unquoted) > 1:
        words = unquoted
    without_names = [
        lower
        for position, (word, lower) in enumerate(words)
        if position == 0 or not word[0].isupper()
    ]
    return without_names if 3 * len(without_names) > len(words) else [lower for _, lower in words]


def _frequencies(words: list[str]) -> np.ndarray:
    """Return the (words, languages) array of Zipf frequencies."""
    return np.reshape(list(map(_by_language, words)), (len(words), len(_common_words())))


@lru_cache(100_000)
def _by_language(word: str) -> np.ndarray:
    """Return a word's Zipf frequency in each language."""
    word = word.casefold()
    return np.array([words.get(word, _UNLISTED_ZIPF) for words in _common_words().values()], "f4")


@cache
def _common_words() -> dict[str, dict[str, float]]:
    """Return each language's 3,000 commonest words, with their Zipf frequencies."""
    lists = {}
    for language in sorted(wordfreq.available_languages("small")):
        words = islice(common_words_with_zipf(language), _COMMON_WORDS)
        lists[language] = {word: max(frequency, _UNLISTED_ZIPF) for word, frequency in words}
    return lists


@cache
def _all_words(language: str) -> dict[str, float]:
    """Return all of a language's words, with their frequencies as shares of running text."""
    return wordfreq.get_frequency_dict(language)
