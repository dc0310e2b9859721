"""Evidence that a name stands for a person: from the words around it, or from an NER model."""

from functools import cache

from st_subspace.augment.english import origins
from st_subspace.augment.english.sentence import BE, HAVE, HELPERS, SUBJECTS, Sentence
from st_subspace.augment.text.lookup import builtin_lists, builtin_table
from st_subspace.augment.text.tokens import HIDDEN
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas, usual_tags

# Verbs whose object is nearly always a person, and greetings.
_ADDRESSING = word_set("""
    call contact email phone meet ask tell thank hire interview marry invite greet congratulate
    introduce mentor supervise coach teach speak talk smile reach report give name dear hi hello hey
    thanks regards sincerely
""")
# Verbs whose object is nearly always a tool.
_OPERATING = word_set("""
    use utilize utilise install deploy configure migrate implement integrate automate upgrade
    administer program code compile debug port host via
""")
_PERSON_LABELS = word_set("name contact referee referees reference references by from to cc attn")
# The labels of a CV's fields that list tools, organisations or places.
THING_LABELS = word_set("""
    skills skill languages tools technologies technology databases database frameworks stack
    software environment libraries platforms platform systems servers applications certifications
    expertise competencies employers employer client clients company companies organisation
    organization vendor vendors supplier suppliers brand brands product products project projects
    accounts location locations address city school university college
""")
_CV_TITLES = word_set("resume résumé cv curriculum vitae of profile summary personal details")
_CV_SECTIONS = THING_LABELS | word_set("experience employment history work education career")
_DEGREES = word_set("md phd dds dmd rn cpa esq mba jr")
_BEFORE_AN_ITEM = word_set(", ; / | • · * - – & and or : (")
_FINITE_TAGS = ("VBZ", "VBD", "VBP", "MD")
_LONGEST_CLAUSE, _LONGEST_HEADER, _LONGEST_FIELD = 30, 40, 80  # tokens
_LIKELY, _UNLIKELY = 0.5, 0.1  # probabilities of the NER model


def is_recognised(sentence: Sentence, place: int) -> bool:
    """Return whether there is an NER model, and it takes this word for part of a person's name."""
    recognizer = sentence.recognizer
    return recognizer is not None and recognizer.person_probability(sentence, place) > _LIKELY


def is_ruled_out(sentence: Sentence, place: int) -> bool:
    """Return whether there is an NER model, and it is sure that this word names no person."""
    recognizer = sentence.recognizer
    return recognizer is not None and recognizer.person_probability(sentence, place) < _UNLIKELY


@cache
def nouns_for_people() -> frozenset[str]:
    return word_set(builtin_lists("group_contexts")["people"])


def is_noun_for_a_person(word: str) -> bool:
    return word in nouns_for_people() or word in builtin_table("gender").entries


def verbs_of(word: str) -> set[str]:
    """Return the word, and the verbs of which it may be a form."""
    return {word, *lemmas(word).get("VERB", ())}


def shows_a_full_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether these words, which look like a first name and a surname, are a person's.

    Neither the lists nor an NER model are enough, since many firms have a founder's name.
    """
    if has_personal_context(sentence, start, stop):
        is_certain = is_addressed(sentence, start) or _is_labelled_as_a_person(sentence, start)
        return is_certain or not all(is_ruled_out(sentence, n) for n in (start, stop - 1))
    before = sentence[start - 1]
    is_in_a_record = not start or before[-1].isdigit() or before[0] == HIDDEN
    if is_in_a_record and not (start and "\n" in sentence.gap(start)):
        return not is_ruled_out(sentence, start) if not start else is_recognised(sentence, start)
    return before in ("with", "under", "alongside") and is_recognised(sentence, start)


def has_personal_context(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the words around this name are those that stand around a person's.

    This reads the context and not the name, so that a swapped name is judged as the old one was.
    """
    if heads_the_text(sentence, start, stop) or is_addressed(sentence, start):
        return True
    if is_a_subject(sentence, start, stop) or _is_labelled_as_a_person(sentence, start):
        return True
    if has_a_degree(sentence, stop) or _is_described_as_a_person(sentence, start, stop):
        return True
    if _follows_a_verb_for_tools(sentence, start):
        return False
    is_speaker = sentence[stop] == ":" and sentence.starts_sentence(start)
    is_owner = sentence[stop] == "'s" and sentence.usual(stop + 1)[0] in "NJ"
    if is_speaker or (is_owner and "\n" not in sentence.gap(stop + 1)):
        return True
    if sentence[start - 1] == "by" or _is_in_a_full_sentence(sentence, start):
        return True
    return stop == start + 1 and _is_beside_a_name(sentence, start, stop)


def has_a_degree(sentence: Sentence, stop: int) -> bool:
    """Return whether letters such as "MD" or ", PhD" end the name or follow it."""
    after = stop + (sentence[stop] == ",")
    return sentence[stop - 1] in _DEGREES or sentence[after] in _DEGREES


def _is_described_as_a_person(sentence: Sentence, start: int, stop: int) -> bool:
    """Return True for "the poet Tom" and "Tom, a nurse"."""
    before = start - 1 - (sentence[start - 1] in (",", "("))
    if is_noun_for_a_person(sentence[before]) and "\n" not in sentence.gap(start):
        return sentence[before] not in ("client", "customer") and not sentence[before].endswith("s")
    if sentence[stop] != "," or (start and "\n" in sentence.gap(start) and stop > start + 1):
        return False  # a line such as "John Deere, welder" names an employer
    is_noun = is_noun_for_a_person(sentence[stop + 1]) and sentence.written(stop + 1).islower()
    return is_noun or sentence[stop + 1] in ("a", "an", "who")


def _is_labelled_as_a_person(sentence: Sentence, start: int) -> bool:
    label = field_label(sentence, start)
    if label in THING_LABELS:
        return False
    return label in _PERSON_LABELS or (sentence[start - 1] == ":" and is_noun_for_a_person(label))


def field_label(sentence: Sentence, start: int) -> str:
    """Return the last word of the label or heading under which an item starts here, or ""."""
    if not start or not (sentence[start - 1] in _BEFORE_AN_ITEM or "\n" in sentence.gap(start)):
        return ""
    has_crossed_a_line = False
    for place in range(start - 1, max(-1, start - _LONGEST_FIELD), -1):
        word, ends_line = sentence[place], "\n" in sentence.gap(place + 1)
        if word == ":":  # a value that starts on its label's line ends with that line
            is_qualified = sentence[place - 1] in ("used", "name")
            label = place - 1 - (is_qualified and sentence[place - 2] in THING_LABELS)
            return sentence[label] if ends_line or not has_crossed_a_line else ""
        is_heading = word in THING_LABELS or word in _PERSON_LABELS
        if is_heading and (ends_line or sentence[place + 1] in ("-", "–")):
            line = range(max(0, place - 2), place + 1)
            if any(not n or "\n" in sentence.gap(n) for n in line):
                return word
        is_full_stop = word == "." and sentence.gap(place + 1)
        if is_full_stop or "\n\n" in sentence.gap(place + 1):
            break
        has_crossed_a_line |= ends_line
    return ""


def heads_the_text(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether these words are set apart at the top of the text, as a CV's name is."""
    if start > _LONGEST_HEADER:
        return False
    earlier = {word for word in sentence.lower[:start] if word.isalnum()}
    ends_line = not sentence[stop] or "\n" in sentence.gap(stop)
    if earlier <= _CV_TITLES and "of" not in sentence.lower[:1]:
        return ends_line or sentence[stop] in (",", "|", "-", "–", "—", "(", ":", ".", "•")
    has_own_line = ends_line and "\n" in sentence.gap(start) and stop > start + 1
    is_after_an_address = any(
        word[0].isdigit() or word[0] == HIDDEN for word in sentence.lower[:start]
    )
    return has_own_line and is_after_an_address and earlier.isdisjoint(_CV_SECTIONS)


def is_addressed(sentence: Sentence, start: int) -> bool:
    """Return whether the name follows words such as "call", "spoke to" or "Dear"."""
    verb = start - 1 - (sentence[start - 1] in ("to", "with", "at", ","))
    if _ADDRESSING.isdisjoint(verbs_of(sentence[verb])):
        return False
    return not _follows_a_verb_for_tools(sentence, start)  # "Migrated reports to Cassandra"


def _follows_a_verb_for_tools(sentence: Sentence, start: int) -> bool:
    return any(not _OPERATING.isdisjoint(verbs_of(sentence[n])) for n in range(start - 4, start))


def is_a_subject(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a verb follows, as in "Lily works hard" but not in "Lily pads float"."""
    verb = stop + (usual_tags().get(sentence[stop]) == "RB")
    if verb >= len(sentence) or "\n" in sentence.gap(stop):
        return False
    word = sentence[verb]
    if sentence.is_capitalised(verb) and not sentence.in_headline(start):
        return sentence.written(start).isupper() and usual_tags().get(word) in _FINITE_TAGS
    tag = usual_tags().get(word, "VBD" if word.endswith("ed") else "NNS")
    if word in HELPERS or tag in (*_FINITE_TAGS, "VBN", "VB"):
        return not sentence.joined(verb + 1)
    is_last_of_a_list = sentence[start - 1] == "and" and sentence.is_name(start - 2)
    if is_last_of_a_list:
        return False  # several people would have a verb without an "s"
    return tag == "NNS" and "VERB" in lemmas(word) and not opens_a_compound(sentence, start, verb)


def opens_a_compound(sentence: Sentence, start: int, noun: int) -> bool:
    """Return whether the plural at `noun` has a verb of its own, as in "Lily pads float"."""
    verb = sentence[noun + 1]
    if sentence.usual(noun) != "NNS":
        return False
    if verb in BE or verb in HAVE or verb in HELPERS:
        return True
    is_base_form = verb in lemmas(verb).get("VERB", ()) and sentence.usual(noun + 1)[0] in "VN"
    # The tagger's lexicon has "lily" in lower case, but not "john", which is seldom a noun.
    is_common_noun = "NOUN" in lemmas(sentence[start]) and sentence[start] in usual_tags()
    return is_base_form and is_common_noun


def _is_in_a_full_sentence(sentence: Sentence, place: int) -> bool:
    """Return False in a list, and in a CV's line without a subject, such as "Moved to Julia"."""
    first = place
    while first > max(0, place - _LONGEST_CLAUSE) and not _opens_a_sentence(sentence, first):
        first -= 1
    opening = sentence[first]
    opening_tag = usual_tags().get(opening, "VBD" if opening.endswith("ed") else "")
    is_verb_first = opening_tag in ("VBD", "VBN", "VBG", "VBZ")
    lacks_subject = is_verb_first and opening not in BE and opening not in HELPERS
    for index in range(first, min(len(sentence), place + _LONGEST_CLAUSE)):
        if index > place and _opens_a_sentence(sentence, index):
            break
        word, tag = sentence[index], sentence.usual(index)
        if word in SUBJECTS and (word == "i" or not sentence.written(index).isupper()):
            return True
        is_past = tag == "VBN" and index > first and sentence.usual(first) in ("DT", "PRP$", "NNP")
        if not lacks_subject and (tag in _FINITE_TAGS or is_past):
            return True
    return not lacks_subject and sentence.usual(first) in ("DT", "PRP$", "VB", "WP", "WRB")


def _opens_a_sentence(sentence: Sentence, place: int) -> bool:
    is_new_line = "\n" in sentence.gap(place) and not sentence.written(place).islower()
    is_after_a_bullet = sentence[place - 1] in ("-", "*") and "\n" in sentence.gap(place - 1)
    is_after_a_stop = sentence[place - 1] in (".", "!", "?", ":", "•")
    return is_new_line or is_after_a_bullet or (is_after_a_stop and sentence.starts_sentence(place))


def _is_beside_a_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether "and" joins this name to a first name, as in "Greg and Julia"."""
    sides = (start - 1, start - 2), (stop, stop + 1)
    return any(
        sentence[link] == "and" and sentence[other] in origins.first_names()
        for link, other in sides
    )
