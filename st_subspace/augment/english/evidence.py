"""Evidence that a name stands for a person: from the words around it, or from an NER model."""

from functools import cache

from st_subspace.augment.english import origins
from st_subspace.augment.english.sentence import AUXILIARIES, BE, HAVE, SUBJECTS, Sentence
from st_subspace.augment.english.steps import skip, skip_back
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
_LONGEST_CLAUSE = 30  # tokens
_LONGEST_HEADER = 40  # tokens
_LONGEST_FIELD = 80  # tokens
_LIKELY = 0.5  # above this probability from the NER model, a word counts as a person's name
_UNLIKELY = 0.1  # below this probability, it is ruled out


def is_recognised(sentence: Sentence, index: int) -> bool:
    """Return whether there is an NER model, and it takes this word for part of a person's name."""
    recognizer = sentence.recognizer
    return recognizer is not None and recognizer.person_probability(sentence, index) > _LIKELY


def is_ruled_out(sentence: Sentence, index: int) -> bool:
    """Return whether there is an NER model, and it is sure that this word names no person."""
    recognizer = sentence.recognizer
    return recognizer is not None and recognizer.person_probability(sentence, index) < _UNLIKELY


@cache
def nouns_for_people() -> frozenset[str]:
    """Return the listed nouns that mean a person, such as "nurse"."""
    return word_set(builtin_lists("group_contexts")["people"])


def is_noun_for_a_person(word: str) -> bool:
    """Return whether the word means a person, with a gender ("king") or without ("nurse")."""
    return word in nouns_for_people() or word in builtin_table("gender").entries


def verbs_of(word: str) -> set[str]:
    """Return the word, and the verbs of which it may be a form."""
    return {word, *lemmas(word).get("VERB", ())}


def is_a_persons_full_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether these words, which look like a first name and a surname, are a person's.

    Neither the lists nor an NER model are enough, since many firms have a founder's name.
    """
    if has_personal_context(sentence, start, stop):
        is_certain = is_addressed(sentence, start) or _is_labelled_as_a_person(sentence, start)
        return is_certain or not all(is_ruled_out(sentence, nearby) for nearby in (start, stop - 1))
    before = sentence[start - 1]
    is_in_a_record = not start or before[-1].isdigit() or before[0] == HIDDEN
    if is_in_a_record and not (start and "\n" in sentence.gap(start)):
        return not is_ruled_out(sentence, start) if not start else is_recognised(sentence, start)
    return before in ("with", "under", "alongside") and is_recognised(sentence, start)


def has_personal_context(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the words around this name suggest a person, as "spoke to" does.

    This reads the context and not the name, so that a swapped name is judged as the old name was.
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
    is_owner = sentence[stop] == "'s" and sentence.usual_tag(stop + 1)[0] in "NJ"
    if is_speaker or (is_owner and "\n" not in sentence.gap(stop + 1)):
        return True
    if sentence[start - 1] == "by" or _is_in_a_full_sentence(sentence, start):
        return True
    return stop == start + 1 and _is_beside_a_name(sentence, start, stop)


def has_a_degree(sentence: Sentence, stop: int) -> bool:
    """Return whether letters such as "MD" or ", PhD" end the name or follow it."""
    after = skip(sentence, stop, ",")
    return sentence[stop - 1] in _DEGREES or sentence[after] in _DEGREES


def _is_described_as_a_person(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether a noun for a person goes with the name: "the poet Tom", "Tom, a nurse"."""
    before = skip_back(sentence, start - 1, ",", "(")
    if is_noun_for_a_person(sentence[before]) and "\n" not in sentence.gap(start):
        return sentence[before] not in ("client", "customer") and not sentence[before].endswith("s")
    if sentence[stop] != "," or (start and "\n" in sentence.gap(start) and stop > start + 1):
        return False  # a line such as "John Deere, welder" names an employer
    is_noun = is_noun_for_a_person(sentence[stop + 1]) and sentence.written(stop + 1).islower()
    return is_noun or sentence[stop + 1] in ("a", "an", "who")


def _is_labelled_as_a_person(sentence: Sentence, start: int) -> bool:
    """Return whether the name is the value of a field such as "Contact:" or "Manager:"."""
    label = field_label(sentence, start)
    if label in THING_LABELS:
        return False
    return label in _PERSON_LABELS or (sentence[start - 1] == ":" and is_noun_for_a_person(label))


def field_label(sentence: Sentence, start: int) -> str:
    """Return the last word of the label or heading above the list item that starts here.

    In "Technical skills: Java, Julia", it is "skills" for both items. Without a label, it is "".
    """
    if not start or not (sentence[start - 1] in _BEFORE_AN_ITEM or "\n" in sentence.gap(start)):
        return ""
    has_crossed_a_line = False
    for index in range(start - 1, max(-1, start - _LONGEST_FIELD), -1):
        word, ends_line = sentence[index], "\n" in sentence.gap(index + 1)
        if word == ":":  # a value that starts on its label's line ends with that line
            is_qualified = sentence[index - 1] in ("used", "name")
            label = index - 2 if is_qualified and sentence[index - 2] in THING_LABELS else index - 1
            return sentence[label] if ends_line or not has_crossed_a_line else ""
        is_heading = word in THING_LABELS or word in _PERSON_LABELS
        if is_heading and (ends_line or sentence[index + 1] in ("-", "–")):
            line = range(max(0, index - 2), index + 1)
            if any(not first or "\n" in sentence.gap(first) for first in line):
                return word
        is_full_stop = word == "." and sentence.gap(index + 1)
        if is_full_stop or "\n\n" in sentence.gap(index + 1):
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
    is_alone_on_line = ends_line and "\n" in sentence.gap(start) and stop > start + 1
    is_after_an_address = any(
        word[0].isdigit() or word[0] == HIDDEN for word in sentence.lower[:start]
    )
    return is_alone_on_line and is_after_an_address and earlier.isdisjoint(_CV_SECTIONS)


def is_addressed(sentence: Sentence, start: int) -> bool:
    """Return whether the name follows words such as "call", "spoke to" or "Dear"."""
    verb = skip_back(sentence, start - 1, "to", "with", "at", ",")
    if _ADDRESSING.isdisjoint(verbs_of(sentence[verb])):
        return False
    return not _follows_a_verb_for_tools(sentence, start)  # "Migrated reports to Cassandra"


def _follows_a_verb_for_tools(sentence: Sentence, start: int) -> bool:
    """Return whether a verb such as "install" or "use" is among the 4 tokens before the name."""
    return any(
        not _OPERATING.isdisjoint(verbs_of(sentence[nearby])) for nearby in range(start - 4, start)
    )


def is_a_subject(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the name is a verb's subject: "Lily works hard", but not "Lily pads float"."""
    verb = stop + 1 if usual_tags().get(sentence[stop]) == "RB" else stop  # skip an adverb
    if verb >= len(sentence) or "\n" in sentence.gap(stop):
        return False
    word = sentence[verb]
    if sentence.is_capitalised(verb) and not sentence.in_headline(start):
        return sentence.written(start).isupper() and usual_tags().get(word) in _FINITE_TAGS
    tag = usual_tags().get(word, "VBD" if word.endswith("ed") else "NNS")
    if word in AUXILIARIES or tag in (*_FINITE_TAGS, "VBN", "VB"):
        return not sentence.is_joining_hyphen(verb + 1)
    is_last_of_a_list = sentence[start - 1] == "and" and sentence.is_name(start - 2)
    if is_last_of_a_list:
        return False  # after "Greg and Lily" a verb has no "s", so this word is a noun
    return tag == "NNS" and "VERB" in lemmas(word) and not opens_a_compound(sentence, start, verb)


def opens_a_compound(sentence: Sentence, start: int, noun: int) -> bool:
    """Return whether the name and the plural at `noun` form a compound: "Lily pads float"."""
    verb = sentence[noun + 1]
    if sentence.usual_tag(noun) != "NNS":
        return False
    if verb in BE or verb in HAVE or verb in AUXILIARIES:
        return True
    is_base_form = verb in lemmas(verb).get("VERB", ()) and sentence.usual_tag(noun + 1)[0] in "VN"
    # The tagger's lexicon has "lily" in lower case, but not "john", which is seldom a noun.
    is_common_noun = "NOUN" in lemmas(sentence[start]) and sentence[start] in usual_tags()
    return is_base_form and is_common_noun


def _is_in_a_full_sentence(sentence: Sentence, index: int) -> bool:
    """Return whether the token is in a sentence with a subject, a command or a question.

    It is not in a list, or in a CV's line such as "Moved to Julia".
    """
    first = index
    while first > max(0, index - _LONGEST_CLAUSE) and not _opens_a_sentence(sentence, first):
        first -= 1
    opening = sentence[first]
    opening_tag = usual_tags().get(opening, "VBD" if opening.endswith("ed") else "")
    is_verb_first = opening_tag in ("VBD", "VBN", "VBG", "VBZ")
    lacks_subject = is_verb_first and opening not in BE and opening not in AUXILIARIES
    for current in range(first, min(len(sentence), index + _LONGEST_CLAUSE)):
        if current > index and _opens_a_sentence(sentence, current):
            break
        word, tag = sentence[current], sentence.usual_tag(current)
        if word in SUBJECTS and (word == "i" or not sentence.written(current).isupper()):
            return True
        is_past = (
            tag == "VBN" and current > first and sentence.usual_tag(first) in ("DT", "PRP$", "NNP")
        )
        if not lacks_subject and (tag in _FINITE_TAGS or is_past):
            return True
    return not lacks_subject and sentence.usual_tag(first) in ("DT", "PRP$", "VB", "WP", "WRB")


def _opens_a_sentence(sentence: Sentence, index: int) -> bool:
    """Return whether the token starts a sentence, a bullet point or a line not in lower case."""
    is_new_line = "\n" in sentence.gap(index) and not sentence.written(index).islower()
    is_after_a_bullet = sentence[index - 1] in ("-", "*") and "\n" in sentence.gap(index - 1)
    is_after_a_stop = sentence[index - 1] in (".", "!", "?", ":", "•")
    return is_new_line or is_after_a_bullet or (is_after_a_stop and sentence.starts_sentence(index))


def _is_beside_a_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether "and" joins this name to a first name, as in "Greg and Julia"."""
    sides = (start - 1, start - 2), (stop, stop + 1)
    return any(
        sentence[link] == "and" and sentence[other] in origins.first_names()
        for link, other in sides
    )
