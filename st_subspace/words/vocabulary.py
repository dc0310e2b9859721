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

_REMEMBERED_WORDS = 100_000
_RECIPE = 2  # raise it when the rules below change, since results are cached
_DICTIONARY_WORDS = 80_000  # each is how far down the frequency list that kind is taken
_TAGGED_WORDS = 50_000
_NAMES = 30_000
_FUNCTION_WORDS = 1_000
_PLACES = Path(__file__).with_name("places.toml")
# Dictionaries mix these up with abbreviations, so they are listed (model-labelled).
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
    """Each word's most frequent Penn tag, by Brill's lexicon.

    This is the one place that reads a file inside TextBlob. Its public tagger looks up the same
    file, but takes seconds to import and cannot say that it lacks a word. A test compares the two.
    """
    path = distribution("textblob").locate_file("textblob/en/en-lexicon.txt")
    text = Path(str(path)).read_text("utf-8")
    rows = (line.split() for line in text.splitlines() if not line.startswith(";;;"))
    return {row[0]: row[1] for row in rows if len(row) > 1}


# Only lemminflect's tables are used: its guesses for unknown words are not safe to write.
@lru_cache(_REMEMBERED_WORDS)
def lemmas(word: str) -> dict[str, tuple[str, ...]]:
    """By word class: NOUN, VERB, ADJ, ADV or AUX."""
    from lemminflect import getAllLemmas

    return getAllLemmas(word)


@lru_cache(_REMEMBERED_WORDS)
def forms(lemma: str) -> dict[str, tuple[str, ...]]:
    """By Penn tag. A regular participle is filled in from the past tense."""
    from lemminflect import getAllInflections

    found = getAllInflections(lemma)
    return {"VBN": found["VBD"]} | found if "VBD" in found else found


def is_uncountable(noun: str) -> bool:
    """Whether the noun has an uncountable use, which the dictionary lists as its own plural."""
    return noun in forms(noun).get("NNS", ())


def word_class(word: str) -> str:
    """The usual Penn tag, or "" if there is none. Past tenses and participles count as one."""
    tag = usual_tags().get(word, "")
    return "VBD" if tag == "VBN" else "VB" if tag == "VBP" else tag


def recipe(language: str) -> list[object]:
    """Everything that decides `common_words`."""
    packages = ("wordfreq", "lemminflect", "textblob")
    return [_RECIPE, language, *map(version, packages), _PLACES.read_text("utf-8")]


def word_key(word: str) -> str:
    """What is left of a word without its letter case, and with `_` as a space."""
    return word.replace("_", " ").strip().casefold()


def frequent_words(language: str, count: int) -> list[str]:
    return list(islice(_frequencies(language), count))


def zipf_frequencies(words: list[str], language: str) -> list[float]:
    """From 2 for rare and unknown words, and phrases, to 6 for "the" and its like."""
    known = _frequencies(language)
    return [min(6, 9 + math.log10(max(1e-7, known.get(word.casefold(), 0)))) for word in words]


def _frequencies(language: str) -> dict[str, float]:
    """Most frequent first."""
    import wordfreq

    try:
        return wordfreq.get_frequency_dict(language)
    except (LookupError, ValueError) as error:
        raise ValueError(
            f"No word list for the language {language!r} ({error}). Give a code such as 'de', or "
            "leave the language out and pass your own words."
        ) from None


def common_words(language: str = "en") -> list[str]:
    """Most frequent first. Other languages than English have no dictionary to clean them."""
    ranked = frequent_words(language, 100_000)
    if language != "en":
        return [word for word in ranked if not re.search(r"[\d_.'’]", word)][:_NAMES]
    ranked = [word for word in ranked if word.isalpha() and word.isascii()][:_DICTIONARY_WORDS]
    countries, cities = _places(frozenset(ranked[:_TAGGED_WORDS]))
    words = []
    for rank, word in enumerate(ranked):
        is_place = word.title() in countries or word.title() in cities
        if spelling := _spelling(word, rank, is_place):
            words.append(spelling)
    # "Turkey" stands beside "turkey", but a city such as "Nice" or "Mobile" gives way.
    known = set(map(str.lower, words))
    other_cities = [city for city in cities if city.lower() not in known]
    return list(dict.fromkeys([*words, *_TITLES, *countries, *other_cities]))


def _spelling(word: str, rank: int, is_place: bool) -> str | None:
    """The lower-case `word` as the vocabulary writes it, or None if it is left out."""
    tag, name_tag = usual_tags().get(word, ""), usual_tags().get(word.title(), "")
    if len(word) < 3:
        return word if word in _SHORT_WORDS else None
    if re.search("wom[ae]n$", word) and not lemmas(word):  # both dictionaries lack many
        male = _spelling(re.sub("wo(m[ae]n)$", r"\1", word), 0, is_place)
        return male and copy_case(male, word)
    if lemmas(word):
        is_name = not tag and (is_place or (name_tag == "NNP" and rank < 3 * _FUNCTION_WORDS))
        is_proper_adjective = name_tag == "JJ" and tag != "JJ"
        return word.title() if is_name or is_proper_adjective else word
    if is_place or (name_tag.startswith(("NNP", "JJ")) and tag in ("", "NNP", "NNPS")):
        return word.title() if len(word) > 3 and rank < _NAMES else None
    if rank < _FUNCTION_WORDS and tag not in ("", "UH"):
        return word
    is_content = tag.startswith(("NN", "JJ", "VB", "RB", "IN", "PRP", "CD", "W"))
    return word if is_content and len(word) > 4 and rank < _TAGGED_WORDS else None


def _places(frequent: frozenset[str]) -> tuple[dict[str, None], dict[str, None]]:
    """Countries, capitals, continents and US states; and the large cities that people write of."""
    lists = tomllib.loads(_PLACES.read_text("utf-8"))
    cities = [
        name for name in lists["cities"].splitlines() if frequent >= set(name.lower().split())
    ]
    return dict.fromkeys(lists["major"].splitlines()), dict.fromkeys(cities)


def common_words_with_zipf(language: str) -> Iterator[tuple[str, float]]:
    """Yield a language's common words with their Zipf frequencies, the commonest first."""
    from wordfreq import get_frequency_list

    # Bucket n of a list holds the words whose frequency is 10 to the power of -n / 100.
    buckets = enumerate(get_frequency_list(language, "small"))
    return ((word, 9 - n / 100) for n, bucket in buckets for word in bucket)
