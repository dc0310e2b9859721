"""Tell a text in another language from one in English, by how common its words are in each."""

from functools import cache, lru_cache
from itertools import islice

import regex

from st_subspace.augment.text.tokens import ascii_words, plain_word, visible
from st_subspace.words.vocabulary import common_words_with_zipf

# wordfreq's languages in Latin letters. Their neighbours, such as Afrikaans, look like one of them.
_LANGUAGES = "ca cs da de es fi fil fr hu id is it lt lv nb nl pl pt ro sh sk sl sv tr vi".split()
_COMMON_WORDS = 5000  # of each
_LEAD = 1.0  # in Zipf units: a word speaks for a language in which it is ten times as common
_CHARACTERS = 2000
_WORD = regex.compile(r"(?<![\w'’.])\p{L}[\p{L}\p{M}]*+|(?<=\b\p{L}['’])\p{L}{3,}+")
_PARTICLES = regex.compile(
    r"(?<=\p{Lu}\p{Ll}{1,20})(?: (?:d[aeiu]|de[lr]|l[ae]|v[ao]n|y)){1,3}(?= \p{Lu})"
)
_LATIN = regex.compile(r"\p{Latin}")
_ONLY_ENGLISH = frozenset(
    """the and with that this she his him herself himself they their were would which from you
    have been who what when there it""".split()
)


def is_foreign(text: str) -> bool:
    """It takes two words of one language, and over twice as many as speak for English."""
    start = text[:_CHARACTERS]
    if start.isascii() and _is_plainly_english(ascii_words(start)):
        return False
    words = _WORD.findall(_PARTICLES.sub("", visible(start)))
    # A name says nothing of its sentence's language, unless capitals are everywhere.
    lower = [word for n, word in enumerate(words) if not n or not word[0].isupper()]
    words = list(
        dict.fromkeys(map(plain_word, words if 3 * len(lower) <= len(words) + 2 else lower))
    )
    if _is_plainly_english(words):
        return False
    leads = list(map(_leads, words))
    # Against each language in turn, a word is for it, for English, or for neither.
    for column in zip(*leads, strict=True):
        other, english = (sum(sign * lead >= _LEAD for lead in column) for sign in (1, -1))
        if other >= 2 and other > 2 * english:
            return True
    return False


def _is_plainly_english(words: list[str]) -> bool:
    """Most texts end here, and many before the lists of words are loaded."""
    if 6 * len(_ONLY_ENGLISH.intersection(words)) >= len(words):
        return True
    return sum(map(_speaks_for_another, words)) < 2


@lru_cache(100_000)
def _speaks_for_another(word: str) -> bool:
    return max(_leads(word)) >= _LEAD


@lru_cache(100_000)
def _leads(word: str) -> tuple[float, ...]:
    """For each language, how much more common the word is there than in English."""
    if word[0].isalpha() and not _LATIN.match(word):
        return (_LEAD,) * len(_LANGUAGES)
    english = _zipf("en").get(word, 2.5)
    return tuple(_zipf(language).get(word, min(english, 3.5)) - english for language in _LANGUAGES)


@cache
def _zipf(language: str) -> dict[str, float]:
    words = common_words_with_zipf(language)
    return dict(words if language == "en" else islice(words, _COMMON_WORDS))
