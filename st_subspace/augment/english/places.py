"""Recognise names of places and peoples that have several words, such as "Trinidad and Tobago"."""

from functools import cache

from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.text.lookup import GROUP_BUILTINS, builtin_table
from st_subspace.augment.text.tokens import phrase_key
from st_subspace.words.vocabulary import listed_places

# Names that the list of countries and cities lacks, or spells otherwise.
_FURTHER_NAMES = (
    "Northern Ireland",
    "New England",
    "New South Wales",
    "Inner Mongolia",
    "French Riviera",
    "Central America",
    "Winston Salem",
)


@cache
def _names_by_word() -> dict[str, list[tuple[list[str], int]]]:
    """Map each word to the multi-word names that contain it, with its position in each."""
    entries = (entry for name in GROUP_BUILTINS for entry in builtin_table(name))
    names = [*listed_places(), *_FURTHER_NAMES, *(entry.word for entry in entries)]
    by_word: dict[str, list[tuple[list[str], int]]] = {}
    for name in dict.fromkeys(name for name in names if " " in name):
        words = phrase_key(name).split()
        for position, word in enumerate(words):
            by_word.setdefault(word, []).append((words, position))
    return by_word


def is_part_of_a_longer_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether these tokens are only part of a place name: "Wales" in "New South Wales"."""
    for words, position in _names_by_word().get(sentence[start], ()):
        first = start - position
        end = first + len(words)
        if first < 0 or end < stop or len(words) == stop - start:
            continue
        written = ["and" if word == "&" else word for word in sentence.lower[first:end]]
        if written == words and all(
            sentence.gap(index).count("\n") < 2 for index in range(first + 1, end)
        ):
            return sentence.is_capitalised(first) and sentence.is_capitalised(end - 1)
    return False
