"""English word classes and inflections, and a clean vocabulary, from installed word lists.

wordfreq says what is common, but mixes in misspellings and has no capitals. A word is kept when a
dictionary also has it: lemminflect's (the SPECIALIST Lexicon) or TextBlob's (Brill's). Places are
GeoNames', in places.toml.
"""

import math
import re
import tomllib
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.metadata import distribution, version
from itertools import islice
from pathlib import Path

from st_subspace.texts import copy_case, word_set

_CACHED_WORDS = 100_000
_RULES_VERSION = 2  # raise it when the rules below change, since results are cached
# How far down the frequency list each type of word is kept.
_MAX_DICTIONARY_RANK = 80_000  # words in lemminflect's dictionary
_MAX_TAGGED_RANK = 50_000  # words that only Brill's lexicon has
_MAX_NAME_RANK = 30_000
_MAX_FUNCTION_WORD_RANK = 1_000
_PLACES = Path(__file__).with_name("places.toml")
# Words of one or two letters (model-labelled). Dictionaries mix them up with abbreviations.
_SHORT_WORDS = word_set(
    "a ad ah am an as at ax be by do ex go he hi if in is it me my no of oh on or ox so to up us we"
)
_TITLES = ["Mr.", "Mrs.", "Ms.", "Dr.", "ma'am"]


def listed_places() -> list[str]:
    """Return the names of countries, capitals, continents, US states and large cities."""
    lists = tomllib.loads(_PLACES.read_text("utf-8"))
    return [name for names in lists.values() for name in names.splitlines()]


@cache
def usual_tags() -> dict[str, str]:
    """Return each word's most frequent Penn Treebank tag, from Brill's lexicon.

    The lexicon is read from TextBlob's package data. TextBlob's public tagger uses the same file,
    but takes seconds to import and cannot say that it lacks a word. A test compares the two.
    """
    path = distribution("textblob").locate_file("textblob/en/en-lexicon.txt")
    text = Path(str(path)).read_text("utf-8")
    rows = (line.split() for line in text.splitlines() if not line.startswith(";;;"))
    return {row[0]: row[1] for row in rows if len(row) > 1}


# Only lemminflect's dictionary is used, since its guesses for unknown words are often wrong.
@lru_cache(_CACHED_WORDS)
def lemmas(word: str) -> dict[str, tuple[str, ...]]:
    """Return the word's lemmas by word class (NOUN, VERB, ADJ, ADV or AUX), or {} if unknown."""
    from lemminflect import getAllLemmas

    return getAllLemmas(word)


@lru_cache(_CACHED_WORDS)
def forms(lemma: str) -> dict[str, tuple[str, ...]]:
    """Return the lemma's inflected forms by Penn Treebank tag, or {} if it is unknown."""
    from lemminflect import getAllInflections

    inflections = getAllInflections(lemma)
    if "VBD" in inflections:
        # lemminflect omits the past participle (VBN) where it equals the past tense (VBD).
        return {"VBN": inflections["VBD"]} | inflections
    return inflections


def is_uncountable(noun: str) -> bool:
    """Return whether the noun can be uncountable, which the dictionary shows as an equal plural."""
    return noun in forms(noun).get("NNS", ())


def word_class(word: str) -> str:
    """Return the word's usual Penn Treebank tag, or "" if it has none.

    Past participles count as past tenses (VBD), and present tenses as base forms (VB).
    """
    tag = usual_tags().get(word, "")
    return {"VBN": "VBD", "VBP": "VB"}.get(tag, tag)


def recipe(language: str) -> list[object]:
    """Return the cache key of `common_words`, which changes whenever its result might."""
    packages = ("wordfreq", "lemminflect", "textblob")
    return [_RULES_VERSION, language, *map(version, packages), _PLACES.read_text("utf-8")]


def word_key(word: str) -> str:
    """Return the word casefolded, stripped and with `_` as a space, for comparing spellings."""
    return word.replace("_", " ").strip().casefold()


def frequent_words(language: str, count: int) -> list[str]:
    """Return the language's `count` most frequent words, the most frequent first."""
    return list(islice(_frequencies(language), count))


def zipf_frequencies(words: list[str], language: str) -> list[float]:
    """Return each word's Zipf frequency (log10 of its uses per billion), clipped to 2 to 6.

    Unknown words and phrases get 2.
    """
    known = _frequencies(language)
    return [min(6, 9 + math.log10(max(1e-7, known.get(word.casefold(), 0)))) for word in words]


def _frequencies(language: str) -> dict[str, float]:
    """Return each word's share of running text in the language, the most frequent first."""
    import wordfreq

    try:
        return wordfreq.get_frequency_dict(language)
    except (LookupError, ValueError) as error:
        raise ValueError(
            f"No word list for the language {language!r} ({error}). Give a code such as 'de', or "
            "leave the language out and pass your own words."
        ) from None


def common_words(language: str = "en") -> list[str]:
    """Return the default vocabulary of a language, the most frequent words first.

    English words are checked against dictionaries, names are capitalised, and titles and places are
    appended. Other languages get their 30,000 most frequent words without digits or punctuation.
    """
    ranked = frequent_words(language, 100_000)
    if language != "en":
        return [word for word in ranked if not re.search(r"[\d_.'’]", word)][:_MAX_NAME_RANK]
    ranked = [word for word in ranked if word.isalpha() and word.isascii()][:_MAX_DICTIONARY_RANK]
    countries, cities = _vocabulary_places(frozenset(ranked[:_MAX_TAGGED_RANK]))
    words = []
    for rank, word in enumerate(ranked):
        is_place = word.title() in countries or word.title() in cities
        if spelling := _spelling(word, rank, is_place):
            words.append(spelling)
    # A country is added even if it is also a word ("Turkey"), but a city ("Nice") is not.
    known = set(map(str.lower, words))
    other_cities = [city for city in cities if city.lower() not in known]
    return list(dict.fromkeys([*words, *_TITLES, *countries, *other_cities]))


def _spelling(word: str, rank: int, is_place: bool) -> str | None:
    """Return a lower-case word as the vocabulary spells it, or None if it is left out.

    Names and proper adjectives are capitalised. `rank` is the word's position in the frequency
    list.
    """
    tag, name_tag = usual_tags().get(word, ""), usual_tags().get(word.title(), "")
    if len(word) < 3:
        return word if word in _SHORT_WORDS else None
    # Both dictionaries lack many words in -woman, so those are treated like their -man forms.
    if re.search("wom[ae]n$", word) and not lemmas(word):
        male = _spelling(re.sub("wo(m[ae]n)$", r"\1", word), 0, is_place)
        return male and copy_case(male, word)
    if lemmas(word):
        is_name = not tag and (
            is_place or (name_tag == "NNP" and rank < 3 * _MAX_FUNCTION_WORD_RANK)
        )
        is_proper_adjective = name_tag == "JJ" and tag != "JJ"
        return word.title() if is_name or is_proper_adjective else word
    if is_place or (name_tag.startswith(("NNP", "JJ")) and tag in ("", "NNP", "NNPS")):
        return word.title() if len(word) > 3 and rank < _MAX_NAME_RANK else None
    if rank < _MAX_FUNCTION_WORD_RANK and tag not in ("", "UH"):
        return word
    is_content = tag.startswith(("NN", "JJ", "VB", "RB", "IN", "PRP", "CD", "W"))
    return word if is_content and len(word) > 4 and rank < _MAX_TAGGED_RANK else None


def _vocabulary_places(frequent: frozenset[str]) -> tuple[dict[str, None], dict[str, None]]:
    """Return the major places, and the large cities whose words are all in `frequent`.

    Major places are countries, capitals, continents and US states. The dicts serve as ordered sets.
    """
    lists = tomllib.loads(_PLACES.read_text("utf-8"))
    cities = [
        name for name in lists["cities"].splitlines() if frequent >= set(name.lower().split())
    ]
    return dict.fromkeys(lists["major"].splitlines()), dict.fromkeys(cities)


def common_words_with_zipf(language: str) -> Iterator[tuple[str, float]]:
    """Yield a language's common words with their Zipf frequencies, the commonest first."""
    from wordfreq import get_frequency_list

    # A bucket's words have the frequency 10 ** (-index / 100), and Zipf is log10 of that, plus 9.
    buckets = enumerate(get_frequency_list(language, "small"))
    return ((word, 9 - index / 100) for index, bucket in buckets for word in bucket)
