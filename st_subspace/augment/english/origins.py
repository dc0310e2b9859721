"""The shipped first names and surnames, with the origin and the gender that each suggests."""

import unicodedata
from functools import cache
from typing import NamedTuple, cast

from st_subspace.augment.text.lookup import builtin_lists

COMMON = "american"  # the origin of the commonest US names, which people of every group bear
SURNAME_FIRST = ("chinese", "korean", "vietnamese")


class Name(NamedTuple):
    """A listed first name or surname, and what it suggests about its bearer."""

    spelling: str
    origin: str
    is_male: bool | None = None  # None for a surname
    is_clear: bool = True  # False if it is also a word, a place, a surname or of the other gender
    suggests_origin: bool = True  # False if it suggests no origin, and is just common in the US


@cache
def _origins() -> dict[str, dict[str, str]]:
    """Map each origin to its "group", and its "male", "female" and "surnames" lists."""
    return cast("dict[str, dict[str, str]]", builtin_lists("people"))


def group_of(origin: str) -> str:
    """Return the ethnic group of an origin, such as "asian" for "korean"."""
    return _origins()[origin]["group"]


@cache
def first_names() -> dict[str, Name]:
    """Map each listed first name, in lower case, to its record. Common US names come first."""
    names = {}
    for gender, text in builtin_lists("first_names").items():
        for name in text.split():
            is_clear = name.lower() not in names
            names[name.lower()] = Name(
                name, COMMON, gender == "male", is_clear, suggests_origin=False
            )
    for origin, lists in _origins().items():
        for gender in ("male", "female"):
            for item in lists[gender].split():
                name = item.removesuffix("?")
                is_clear = name == item  # the lists mark ambiguous names with "?"
                suggests_origin = is_clear or origin != COMMON
                if origin != COMMON:
                    names.pop(name.lower(), None)  # to order it by this origin's list
                names[name.lower()] = Name(
                    name, origin, gender == "male", is_clear, suggests_origin
                )
    return names


@cache
def surnames() -> dict[str, Name]:
    """Map each listed surname, in lower case and without accents, to its record."""
    return {
        name.lower(): Name(name, origin)
        for origin, lists in _origins().items()
        for name in lists["surnames"].split()
    }


def in_listed_order(origin: str, part: str) -> list[str]:
    """Return an origin's unambiguous names, starting with those most typical of it.

    `part` is "male", "female" or "surnames".
    """
    return [name for name in _origins()[origin][part].split() if not name.endswith("?")]


def unaccented(word: str) -> str:
    """Return the word without its accents, such as "Jose" for "José"."""
    if word.isascii():
        return word
    decomposed = unicodedata.normalize("NFD", word)
    return "".join(char for char in decomposed if not unicodedata.combining(char))
