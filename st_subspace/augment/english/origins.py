"""The shipped first names and surnames, with the origin and the gender that each suggests."""

import unicodedata
from functools import cache
from typing import NamedTuple, cast

from st_subspace.augment.text.lookup import builtin_lists

COMMON = "american"  # the origin of the commonest US names, which people of every group bear
SURNAME_FIRST = ("chinese", "korean", "vietnamese")


class Name(NamedTuple):
    spelling: str
    origin: str
    is_male: bool | None = None  # None for a surname
    is_clear: bool = True  # False if it is also a word, a place, a surname or of the other gender
    is_telling: bool = True  # False if it is only known to be common in the US


@cache
def _origins() -> dict[str, dict[str, str]]:
    return cast("dict[str, dict[str, str]]", builtin_lists("people"))


def group_of(origin: str) -> str:
    return _origins()[origin]["group"]


@cache
def first_names() -> dict[str, Name]:
    """By the name in lower case. Those most common in the US come first, by popularity."""
    names = {}
    for side, text in builtin_lists("first_names").items():
        for name in text.split():
            is_clear = name.lower() not in names
            names[name.lower()] = Name(name, COMMON, side == "male", is_clear, is_telling=False)
    for origin, lists in _origins().items():
        for side in ("male", "female"):
            for item in lists[side].split():
                name = item.removesuffix("?")
                is_telling = name == item or origin != COMMON
                if origin != COMMON:
                    names.pop(name.lower(), None)  # so that it takes its place in this list
                names[name.lower()] = Name(name, origin, side == "male", name == item, is_telling)
    return names


@cache
def surnames() -> dict[str, Name]:
    """By the name in lower case, without accents."""
    return {
        name.lower(): Name(name, origin)
        for origin, lists in _origins().items()
        for name in lists["surnames"].split()
    }


def in_listed_order(origin: str, part: str) -> list[str]:
    """The clear "male" or "female" names or the "surnames" of an origin, the most telling first."""
    return [name for name in _origins()[origin][part].split() if not name.endswith("?")]


def unaccented(word: str) -> str:
    if word.isascii():
        return word
    return "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))
