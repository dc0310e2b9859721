"""Employers and tools that bear a person's name, as in "at John Deere" and "Java, Cassandra"."""

from functools import cache

from st_subspace.augment.english import origins
from st_subspace.augment.english.sentence import HELPERS, Sentence
from st_subspace.augment.text.lookup import builtin_lists
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas

# After these, "at" has a person.
_AIMING = word_set("""
    look stare glance glare gaze smile grin laugh wink wave nod point shout yell scream snap swear
    aim shoot fire throw direct angry mad furious upset annoyed back up down it
""")
_BEFORE_A_THING = word_set("""
    work_for works_for worked_for working_for employed_by acquired_by employer_: company_:
    experience_with experienced_with proficient_with skilled_with
""")
_HEADINGS = word_set("skills languages tools technologies databases frameworks stack employers")
# Never surnames, as "Farmer" is, so a name before one is a tool's.
ROLES = word_set("developer engineer programmer administrator analyst architect consultant expert")
_BEFORE_A_CLAUSE = word_set("let help see hear watch have say think know believe hope feel mean")
_GIVING = word_set("give show send tell offer hand bring buy pay teach owe lend wish call make")
_TIMES = word_set("today yesterday tomorrow tonight everything something nothing anything")
_BETWEEN_ITEMS = word_set(", ; / | • · * - & and or")
_VERBS = ("VBZ", "VBD", "VBN", "VBP", "MD", "POS")
_LONGEST_LIST = 40  # tokens


def is_a_namesake(sentence: Sentence, start: int, stop: int) -> bool:
    """Whether the name that begins with these tokens is no person's."""
    if has_a_sign(sentence, start, stop) or _modifies_a_noun(sentence, start, stop):
        return True
    is_alone = not sentence.is_name(stop) or "\n" in sentence.gap(stop)
    return is_alone and stop == start + 1 and _is_listed_with_things(sentence, start, stop)


def has_a_sign(sentence: Sentence, start: int, stop: int) -> bool:
    """Of a firm or a tool: "at", "experience with", or as in "Welder, John Deere, 2019"."""
    end = stop + sentence.is_name(stop)
    is_dated = sentence[end] in (",", "|", "(") and sentence[end + 1].startswith(("19", "20"))
    if sentence.written(start - 1) == "Joined" or (is_dated and sentence[start - 1] in (",", "|")):
        return True
    if sentence[end] in ("and", "&") and sentence.written(end + 1) in ("Company", "Co", "Sons"):
        return True
    if sentence[start - 1] == "at" and sentence[stop] != "'s":
        return all(_AIMING.isdisjoint(_verbs(sentence[n])) for n in range(start - 4, start - 1))
    return f"{sentence[start - 2]} {sentence[start - 1]}" in _BEFORE_A_THING


@cache
def _nouns_for_people() -> frozenset[str]:
    return word_set(builtin_lists("group_contexts")["people"])


def _verbs(word: str) -> set[str]:
    return {word, *lemmas(word).get("VERB", ())}


def _is_of_people(word: str) -> bool:
    return (
        word in origins.first_names() or word in origins.surnames() or word in _nouns_for_people()
    )


def _modifies_a_noun(sentence: Sentence, start: int, stop: int) -> bool:
    """As in "Cassandra developer", but not "gave Cassandra tea" or "did Cassandra work"."""
    word, before = sentence[stop], sentence[start - 1]
    if "\n" in sentence.gap(stop) or not _GIVING.isdisjoint(_verbs(before)):
        return False
    if sentence.is_capitalised(stop):
        return word.removesuffix("s") in ROLES
    classes, tag = lemmas(word), sentence.usual(stop)
    if tag not in ("NN", "NNS") or "NOUN" not in classes or word in _TIMES:
        return False
    if "VERB" not in classes:
        return True
    may_act = before in HELPERS or before in ("and", "or") or _verbs(before) & _BEFORE_A_CLAUSE
    if may_act or sentence.usual(stop + 1) in ("DT", "PRP$", "PRP"):
        return False
    return classes["VERB"] == (word,) or sentence.usual(start - 1)[0] == "V"


def _is_listed_with_things(sentence: Sentence, start: int, stop: int) -> bool:
    """Under a heading such as "Skills", or beside capitalised items of which none is a name."""
    if sentence.usual(stop) in _VERBS and "\n" not in sentence.gap(stop):
        return False
    sides = _item(sentence, start - 1, -1), _item(sentence, stop, 1)
    is_an_item = sides[1] is not None or not sentence[stop].isalnum()
    items = [place for place in sides if place is not None]
    if not is_an_item or any(_is_of_people(sentence[place]) for place in items):
        return False
    for place in range(start - 1, max(-1, start - _LONGEST_LIST), -1):
        if sentence[place] == "." or "\n\n" in sentence.gap(place + 1):
            break
        is_heading = sentence[place + 1] == ":" or "\n" in sentence.gap(place + 1)
        if sentence[place] in _HEADINGS and is_heading:
            return True
        if sentence[place + 1] == ":":
            break
    left, right = sides
    if right is not None and sentence.usual(right + 1) in _VERBS:
        return False  # "Greg and Xochitl left"
    # One capital after a name may be a place or a post, and one before it may end a phrase.
    has_left = left is not None and "\n" not in sentence.gap(start)
    if left is not None and not sentence.is_name(left):
        has_left &= sentence.is_capitalised(left) and sentence[start - 1] in ("and", "or", "/")
    if right is not None and sentence.is_name(right) and "\n" not in sentence.gap(right):
        further = _item(sentence, right + 1, 1)
        is_long = further is not None and sentence.is_name(further) and len(sentence[further]) != 2
        return has_left or is_long or sentence[start - 1] == "("
    return has_left and (sentence[stop] != "," or sentence[start - 1] != ",")


def _item(sentence: Sentence, place: int, step: int) -> int | None:
    """The nearest word of the next item of a list, in this direction."""
    first = place
    while sentence[place] in _BETWEEN_ITEMS and abs(place - first) < 2:
        place += step
    is_parted = place != first or "\n" in sentence.gap(place + (step < 0))
    return place if is_parted and sentence[place].isalnum() else None
