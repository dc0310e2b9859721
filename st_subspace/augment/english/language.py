"""Tell a text in another language from one in English, by how common its words are in each."""

from functools import cache, lru_cache
from itertools import islice

import regex

from st_subspace.augment.text.tokens import ascii_words, plain_word, visible
from st_subspace.words.vocabulary import common_words_with_zipf

# wordfreq's languages in Latin letters. Their neighbours, such as Afrikaans, look like one of them.
_LANGUAGES = "ca cs da de es fi fil fr hu id is it lt lv nb nl pl pt ro sh sk sl sv tr vi".split()
_COMMON_WORDS = 5000  # loaded for each language
_MIN_LEAD = 1.0  # in Zipf units: a word suggests a language in which it is ten times as common
_MAX_CHARACTERS = 2000
_WORD = regex.compile(r"(?<![\w'’.])\p{L}[\p{L}\p{M}]*+|(?<=\b\p{L}['’])\p{L}{3,}+")
_NAME_PARTICLES = regex.compile(
    r"(?<=\p{Lu}\p{Ll}{1,20})(?: (?:d[aeiu]|de[lr]|l[ae]|v[ao]n|y)){1,3}(?= \p{Lu})"
)
_LATIN = regex.compile(r"\p{Latin}")
_ONLY_ENGLISH = frozenset(
    """the and with that this she his him herself himself they their were would which from you
    have been who what when there it""".split()
)


def is_foreign(text: str) -> bool:
    """Return whether the text, judged by its first 2,000 characters, is not in English.

    At least 2 words must suggest the same other language, and over twice as many as suggest
    English.
    """
    start = text[:_MAX_CHARACTERS]
    if start.isascii() and _is_plainly_english(ascii_words(start)):
        return False
    words = _WORD.findall(_NAME_PARTICLES.sub("", visible(start)))
    # Names say nothing about the language, so skip capitalised words, unless about two thirds
    # of all words are capitalised.
    uncapitalised = [
        word for index, word in enumerate(words) if index == 0 or not word[0].isupper()
    ]
    if 3 * len(uncapitalised) > len(words) + 2:
        words = uncapitalised
    words = list(dict.fromkeys(map(plain_word, words)))
    if _is_plainly_english(words):
        return False
    for language_leads in zip(*map(_leads_over_english, words), strict=True):
        foreign_votes = sum(lead >= _MIN_LEAD for lead in language_leads)
        english_votes = sum(lead <= -_MIN_LEAD for lead in language_leads)
        if foreign_votes >= 2 and foreign_votes > 2 * english_votes:
            return True
    return False


def _is_plainly_english(words: list[str]) -> bool:
    """Return whether a sixth of the words are English-only, or fewer than 2 look foreign.

    This shortcut settles most texts, many of them without loading the frequency lists.
    """
    if 6 * len(_ONLY_ENGLISH.intersection(words)) >= len(words):
        return True
    return sum(map(_suggests_another_language, words)) < 2


@lru_cache(100_000)
def _suggests_another_language(word: str) -> bool:
    """Return whether the word is clearly more common in another language than in English."""
    return max(_leads_over_english(word)) >= _MIN_LEAD


@lru_cache(100_000)
def _leads_over_english(word: str) -> tuple[float, ...]:
    """Return, for each language, the word's Zipf frequency there minus that in English."""
    if word[0].isalpha() and not _LATIN.match(word):
        return (_MIN_LEAD,) * len(_LANGUAGES)
    english = _zipf("en").get(word, 2.5)
    return tuple(_zipf(language).get(word, min(english, 3.5)) - english for language in _LANGUAGES)


@cache
def _zipf(language: str) -> dict[str, float]:
    """Map a language's common words to their Zipf frequency: log10 of uses per billion words."""
    words = common_words_with_zipf(language)
    return dict(words if language == "en" else islice(words, _COMMON_WORDS))
