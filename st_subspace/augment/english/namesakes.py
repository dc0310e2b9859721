"""Employers and tools that bear a person's name, as in "at John Deere" and "Java, Cassandra"."""

import re

from st_subspace.augment.english import origins, places
from st_subspace.augment.english.evidence import (
    THING_LABELS,
    field_label,
    has_a_degree,
    is_a_subject,
    nouns_for_people,
    opens_a_compound,
    verbs_of,
)
from st_subspace.augment.english.sentence import AUXILIARIES, Sentence
from st_subspace.augment.english.steps import skip
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas

# After these words, "at" is followed by a person and not an employer: "smiled at John".
_AIMING = word_set("""
    look stare glance glare gaze smile grin laugh wink wave nod point shout yell scream snap swear
    aim shoot fire throw direct angry mad furious upset annoyed back up down it
""")
_BEFORE_A_THING = word_set("""
    work_for works_for worked_for working_for employed_by acquired_by employer_: company_:
    consulted_for consultant_for experience_with experienced_with proficient_with skilled_with
""")
_LEGAL_FORMS = word_set("inc llc llp ltd limited plc corp gmbh ag ® ™")
_KINDS_OF_THING = word_set("""
    company firm corporation bank retailer brand manufacturer chain brokerage insurer charity
    database framework library tool platform language product app city town suburb
""")
# Job titles that are never surnames (unlike "Farmer"), so "Cassandra Developer" names a tool.
ROLES = word_set("developer engineer programmer administrator analyst architect consultant expert")
_BEFORE_A_CLAUSE = word_set("let help see hear watch have say think know believe hope feel mean")
_GIVING = word_set("give show send tell offer hand bring buy pay teach owe lend wish call make")
_TIMES = word_set("today yesterday tomorrow tonight everything something nothing anything")
_BETWEEN_ITEMS = word_set(", ; / | • · * - & and or")
_VERBS = ("VBZ", "VBD", "VBN", "VBP", "MD", "POS")
_YEAR = re.compile(r"(19|20)\d\d")


def is_a_namesake(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the personal name that starts here means a firm, a tool or a place."""
    if has_firm_or_tool_context(sentence, start, stop) or _modifies_a_noun(sentence, start, stop):
        return True
    is_alone = not sentence.is_name(stop) or "\n" in sentence.gap(stop)
    if not is_alone and places.is_part_of_a_longer_name(sentence, start, start + 1):
        return True
    return is_alone and stop == start + 1 and _is_listed_with_things(sentence, start, stop)


def has_firm_or_tool_context(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the words around a name mark it as a firm or a tool.

    Examples are "at John Deere", "experience with Cassandra" and "Welder, John Deere, 2019".
    """
    end = stop
    while end < stop + 2 and sentence.is_name(end) and "\n" not in sentence.gap(end):
        end += 1
    if is_in_a_field_of_things(sentence, start) and not is_a_subject(sentence, start, end):
        return True
    if _is_written_as_a_firm(sentence, start, end) or _is_called_a_thing(sentence, end):
        return True
    is_dated = sentence[end] in (",", "|", "(") and sentence[end + 1].startswith(("19", "20"))
    if sentence.written(start - 1) == "Joined" or (is_dated and sentence[start - 1] in (",", "|")):
        return True
    if sentence[start - 1] == "at" and sentence[stop] != "'s":
        if end > start + 1 and has_a_degree(sentence, end):
            return False
        return all(
            _AIMING.isdisjoint(verbs_of(sentence[nearby])) for nearby in range(start - 4, start - 1)
        )
    return f"{sentence[start - 2]} {sentence[start - 1]}" in _BEFORE_A_THING


def is_in_a_field_of_things(sentence: Sentence, start: int) -> bool:
    """Return whether an item starts here under a label or a heading like "Skills" or "Client"."""
    return field_label(sentence, start) in THING_LABELS


def _is_written_as_a_firm(sentence: Sentence, start: int, end: int) -> bool:
    """Return whether a legal form, a partner, an acronym or a job's years go with the name."""
    after = skip(sentence, end, ",")
    if sentence[end - 1] in _LEGAL_FORMS:
        return True
    if sentence[after] in _LEGAL_FORMS:
        return not sentence.written(after).islower() or sentence[after] == "plc"
    if sentence[end] in ("and", "&") and sentence.written(end + 1) in ("Company", "Co", "Sons"):
        return True
    if sentence[end] == "&" and sentence.is_name(end + 1):
        return sentence[end + 1] not in origins.first_names()
    acronym = sentence.written(end + 1)
    if sentence[end] == "(" and sentence[end + 2] == ")" and acronym.isupper() and len(acronym) > 2:
        initials = "".join(word[0] for word in sentence.words[start:end])
        return end > start + 1 and acronym.startswith(initials)
    if not start or end == start + 1 or "\n" not in sentence.gap(start):
        return False
    for index in range(end, min(len(sentence), end + 10)):  # "John Deere, Moline, 2019-2021"
        if "\n" in sentence.gap(index) or sentence.written(index).islower():
            break
        if _YEAR.fullmatch(sentence[index]) and sentence[index + 1] in ("-", "–", "—", "to"):
            return True
    return False


def _is_called_a_thing(sentence: Sentence, end: int) -> bool:
    """Return whether words such as "is a large bank" or ", a database," follow the name."""
    if sentence[end] not in ("is", "was", ",") or sentence[end + 1] not in ("a", "an", "the"):
        return False
    head = end + 2
    while head < end + 7 and (
        sentence.usual_tag(head + 1)[0] in "NJ" or sentence.is_joining_hyphen(head + 1)
    ):
        head += 2 if sentence.is_joining_hyphen(head + 1) else 1
    return sentence[head] in _KINDS_OF_THING


def _is_name_or_person_noun(word: str) -> bool:
    """Return whether the word is a listed first name, a surname or a noun for a person."""
    return word in origins.first_names() or word in origins.surnames() or word in nouns_for_people()


def _modifies_a_noun(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the name modifies the next noun, as in "Cassandra developer".

    It does not in "gave Cassandra tea" or "did Cassandra work".
    """
    word, before = sentence[stop], sentence[start - 1]
    if "\n" in sentence.gap(stop) or not _GIVING.isdisjoint(verbs_of(before)):
        return False
    if sentence.is_capitalised(stop):
        return word.removesuffix("s") in ROLES
    lemmas_by_class, tag = lemmas(word), sentence.usual_tag(stop)
    if tag not in ("NN", "NNS") or "NOUN" not in lemmas_by_class or word in _TIMES:
        return False
    if "VERB" not in lemmas_by_class:
        return True
    may_be_subject = (
        before in AUXILIARIES or before in ("and", "or") or verbs_of(before) & _BEFORE_A_CLAUSE
    )
    if opens_a_compound(sentence, start, stop):
        return True
    if may_be_subject or sentence.usual_tag(stop + 1) in ("DT", "PRP$", "PRP"):
        return False
    return lemmas_by_class["VERB"] == (word,) or sentence.usual_tag(start - 1)[0] == "V"


def _is_listed_with_things(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the name is in a list whose neighbouring items are not people."""
    if sentence.usual_tag(stop) in _VERBS and "\n" not in sentence.gap(stop):
        return False
    sides = _neighbouring_item(sentence, start - 1, -1), _neighbouring_item(sentence, stop, 1)
    is_an_item = sides[1] is not None or not sentence[stop].isalnum()
    items = [index for index in sides if index is not None]
    if not is_an_item or any(_is_name_or_person_noun(sentence[index]) for index in items):
        return False
    left, right = sides
    if right is not None and sentence.usual_tag(right + 1) in _VERBS:
        return False  # "Greg and Xochitl left"
    # A single capitalised neighbour does not prove a list: it may be a town or a job after the
    # name ("Julia, Boston"), or the last word of the phrase before it.
    has_left = left is not None and "\n" not in sentence.gap(start)
    if left is not None and not sentence.is_name(left):
        has_left &= sentence.is_capitalised(left) and sentence[start - 1] in ("and", "or", "/")
    if right is not None and sentence.is_name(right) and "\n" not in sentence.gap(right):
        further = _neighbouring_item(sentence, right + 1, 1)
        is_long = further is not None and sentence.is_name(further) and len(sentence[further]) != 2
        return has_left or is_long or sentence[start - 1] == "("
    return has_left and (sentence[stop] != "," or sentence[start - 1] != ",")


def _neighbouring_item(sentence: Sentence, index: int, step: int) -> int | None:
    """Return the index of the nearest word of the adjacent list item, or None without a list.

    The search starts at `index`, and goes left if `step` is -1 and right if it is 1.
    """
    first = index
    while sentence[index] in _BETWEEN_ITEMS and abs(index - first) < 2:
        index += step
    gap = sentence.gap(index + 1 if step < 0 else index)
    is_separated = index != first or "\n" in gap
    return index if is_separated and sentence[index].isalnum() else None
