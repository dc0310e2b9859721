"""Swap capitals and countries, where the word names the place itself."""

from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.text.edits import Change, Edit
from st_subspace.augment.text.lookup import Entry
from st_subspace.texts import word_set

_WITH_THE = word_set("""
    Netherlands Philippines Bahamas Maldives Seychelles Gambia United_States United_Kingdom
    United_Arab_Emirates Czech_Republic Dominican_Republic Central_African_Republic Solomon_Islands
    Marshall_Islands Cayman_Islands
""")
# These are also people, US states or common words, so they need a preposition of place.
_AMBIGUOUS = word_set(
    "Jordan Chad Georgia Victoria Sofia Guinea Santiago Kingston Hamilton Male Washington"
)
_BEFORE_A_PLACE = word_set("in to from near across into visit visits visited visiting")
_KINDS_OF_PLACE = word_set("city town republic kingdom state")
_NAME_PARTS = word_set("""
    new north south east west northern southern eastern western central sea city river gulf bay
    strait times post club united airlines airways open marathon university grand
""")


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Change | None:
    """Swap a capital and its country, adding or removing "the" as in "the Netherlands"."""
    if not all(sentence.is_capitalised(index) for index in (start, stop - 1)):
        return None
    if sentence.is_hyphenated(start, stop) or _in_longer_name(sentence, start, stop):
        return None
    if entry.word in _AMBIGUOUS and sentence[start - 1] not in _BEFORE_A_PLACE:
        return None
    if _is_address(sentence, start, stop):
        return None
    is_quoted = sentence[start - 1] in ("'", "‘")
    if entry.word.endswith("s") and sentence[stop] == "'" and not is_quoted:
        return None  # a possessive, which would need an "s", or the end of a longer quotation
    has_the = sentence[start - 1] == "the"
    if entry.word in _WITH_THE and has_the and sentence.tag(stop)[0] != "N":
        begins, ends = sentence.start(start - 1), sentence.start(start)
        removed = Edit(begins, ends, sentence.text[begins:ends], "", "grammar")
        if removed.old[len("the") :] != " ":
            return None  # removing the article would also remove a line break or markup
        return sentence.change(start, stop, entry, entry.partner, removed)
    is_bare = (
        not has_the and sentence.tag(start - 1)[0] not in "DJ" and sentence.tag(stop)[0] != "N"
    )
    if entry.partner in _WITH_THE and is_bare and not sentence.is_headline:
        offset = sentence.start(start)
        article = "The " if sentence.starts_sentence(start) else "the "
        added = Edit(offset, offset, "", article, "grammar")
        return sentence.change(start, stop, entry, entry.partner, added)
    return sentence.change(start, stop, entry, entry.partner)


def _in_longer_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the place is part of a longer name, such as "South Korea" or "Real Madrid"."""
    if sentence[start - 1] == "." and sentence[start - 2] in ("n", "s", "e", "w"):
        return sentence[start - 3] != "."  # "S. Korea", but not "U.S. Iran talks"
    if sentence[start - 1] == "of" and sentence[start - 2] in _KINDS_OF_PLACE:
        return True
    if sentence[start - 1] in (",", "and") and sentence[start - 2] in ("north", "east"):
        return True  # "North and South Korea"
    if (
        sentence.is_capitalised(start - 1)
        and sentence.tag(start - 1) in ("JJ", "NN")
        and not sentence.is_headline
    ):
        return True  # "Real Madrid", even at the start of a sentence
    neighbours = (index for index in (start - 1, stop) if sentence.is_capitalised(index))
    return sentence.in_a_name(start, stop) or any(
        sentence[other] in _NAME_PARTS for other in neighbours
    )


def _is_address(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the place is in an address ("in Paris, Texas"), and not in a list."""
    for comma, opening in ((stop, start), (start - 1, start - 2)):
        joins_names = (
            sentence[comma] == "," and sentence.is_name(comma - 1) and sentence.is_name(comma + 1)
        )
        if (
            joins_names
            and (sentence[opening - 1] in ("in", "at", "near") or sentence.starts_sentence(opening))
            and sentence[comma + 2] not in ("and", "or")
            and not (sentence[comma + 2] == "," and sentence.is_name(comma + 3))
        ):
            return True
    return False
