"""First names, and where one stands for a person."""

from functools import cache

from st_subspace.augment.english import titles
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.pairs import Entry, builtin_lists
from st_subspace.texts import word_set
from st_subspace.words.lexicon import usual_tags

_NOT_ONLY_NAMES = word_set("""
    April May June Austin Dakota Virginia Georgia Sydney Madison Victoria Christian Chad Israel
    Dallas Jesus Jackson Charlotte Alexandria Savannah Sierra Cheyenne Carolina
""")
_ALSO_ADJECTIVES = word_set("norman roman frank")
_BEFORE_A_PLACE = word_set("st saint ste san santa fort ft port lake mount mt cape hurricane storm")


def first_names() -> list[Entry]:
    """US first names, paired by popularity, less those of both genders, places and months."""
    lists = builtin_lists("first_names")
    male, female = lists["male"].split(), lists["female"].split()
    unclear = _NOT_ONLY_NAMES | (set(male) & set(female))
    male = [name for name in male if name not in unclear]
    female = [name for name in female if name not in unclear]
    return [
        Entry(word, partner, word == pair[0], "listed")
        for pair in zip(male, female, strict=False)
        for word, partner in (pair, pair[::-1])
    ]


@cache
def is_male_by_name() -> dict[str, bool]:
    """By the name in lower case. It has the names that `first_names` finds no partner for, too."""
    lists = builtin_lists("first_names")
    male, female = (set(lists[side].split()) - _NOT_ONLY_NAMES for side in ("male", "female"))
    return {name.lower(): name in male for name in male ^ female}


def is_first_name(sentence: Sentence, place: int) -> bool:
    """As in "John left" and "King John", but not "Elton John", "St. John" or "the John Day Dam"."""
    word, after = sentence[place], place + 1
    before = place - 1 - (sentence[place - 1] == "." and len(sentence[place - 2]) < 5)
    if not sentence.is_capitalised(place) or sentence.is_hyphenated(place, after):
        return False
    if sentence.is_capitalised(before) and sentence[before] in titles.TITLES:
        return titles.is_person(sentence, before, place)
    if sentence[before] in _BEFORE_A_PLACE or titles.names_a_thing(sentence, place, after):
        return False
    if sentence[before] in titles.HONORIFICS:
        return sentence.is_name(after)  # or else it is a surname
    if sentence.is_name(place - 1):
        is_office = sentence[place - 1] in usual_tags() and sentence[place - 1] not in (
            is_male_by_name()
        )
        return is_office and sentence.is_name(after)  # "Prime Minister John Major"
    if sentence[place - 1] in ("the", "a", "an") or _is_a_surname_too(sentence, place):
        return False
    if word in _ALSO_ADJECTIVES and sentence.tag(after) in ("NN", "NNS", "JJ"):
        return False
    if word in usual_tags() and not sentence.is_name(place):  # "Mark the page"
        return sentence.tag(after) in ("VBZ", "VBD", "MD", "POS", "CC", "NNP")
    return True


def _is_a_surname_too(sentence: Sentence, place: int) -> bool:
    """As the second "James" is in "Henry James wrote it. James was ill"."""
    for other in range(max(1, place - 200), place) if not sentence.is_name(place + 1) else ():
        before = other - 1 - (sentence[other - 1] == ".")
        if sentence[other] == sentence[place] and sentence.is_capitalised(before):
            is_first_name = before == other - 1 and sentence[before] in is_male_by_name()
            if is_first_name or sentence[before] in titles.HONORIFICS:
                return True
    return False
