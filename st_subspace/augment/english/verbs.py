"""Tell whether a verb carries its clause's tense, and find the subject that it agrees with."""

from enum import Enum

from st_subspace.augment.english.sentence import AUXILIARIES, BE, HAVE, Sentence
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import forms, lemmas, usual_tags

_REACH = 30  # tokens that are searched on each side of a verb


class Person(Enum):
    """The kinds of subject that take different verb forms: "I am", "it is" and "they are"."""

    SPEAKER = "I"
    SINGULAR = "it"
    PLURAL = "they"  # "you" takes the same forms


_PRONOUNS = (
    {"i": Person.SPEAKER}
    | dict.fromkeys(("he", "she", "it"), Person.SINGULAR)
    | dict.fromkeys(("you", "we", "they"), Person.PLURAL)
)
_SHOW_THEIR_SUBJECT = dict.fromkeys(("is", "was", "has", "does"), Person.SINGULAR)
_SHOW_THEIR_SUBJECT |= {"am": Person.SPEAKER, "are": Person.PLURAL, "were": Person.PLURAL}
_SINGULAR_WORDS = word_set("""
    this that one each what who everyone everybody everything someone somebody something anyone
    anybody anything nobody nothing news
""")
_PLURAL_DETERMINERS = word_set("these those both many few several")
_PLURAL_WORDS = _PLURAL_DETERMINERS | word_set("others people police")
_PARTITIVES = word_set("some most all none half lot lots number couple majority rest percent %")
_JOINERS = word_set("and but or")
_RELATIVES = word_set("who which that")
_CLAUSE_OPENERS = word_set("""
    that because while when whenever if although though whether unless where but so how why what
    whereas once
""")
_ALSO_PREPOSITIONS = word_set("after before as since until")
_REPORTING = word_set("""
    say think believe know hope guess suppose feel claim add report mean tell find show state warn
    announce confirm insist argue
""")
_SELDOM_PASSIVE = word_set("say die happen occur arrive agree seem appear stand sit sleep")
_FINITE_HELPERS = (BE | HAVE | AUXILIARIES) - word_set("be been being having please")
_OBJECTS = ("DT", "PRP", "PRP$", "CD", "NN", "NNS", "NNP", "JJ", "JJR", "WP", "WRB")
_IN_A_SUBJECT = ("NN", "JJ", "DT", "PD", "PR", "PO", "CD", "IN", "TO", "CC", "RB")


def verb_tags(word: str) -> set[str]:
    """Return the Penn tags that the word can have as a verb.

    A word that is usually a past form counts only as that: "saw" is a form of "see".
    """
    verbs = lemmas(word).get("VERB", ())
    if usual_tags().get(word) in ("VBD", "VBN") and len(verbs) > 1:
        verbs = tuple(verb for verb in verbs if verb != word)
    return {
        tag
        for lemma in verbs
        for tag, spellings in forms(lemma).items()
        if tag[0] == "V" and word in spellings
    }


def is_form_of(word: str, verbs: frozenset[str]) -> bool:
    """Return whether the word is an inflection of any of these base verbs."""
    return not verbs.isdisjoint(lemmas(word).get("VERB", ()))


def subject_of(sentence: Sentence, verb: int) -> Person | None:
    """Return the person of the verb's subject, or None if unclear or the verb has no tense."""
    word = sentence[verb]
    person, tags = _find_subject(sentence, verb), verb_tags(word)
    if word == "were" and sentence[verb - 1] in ("i", "he", "she", "it"):
        return None  # "if it were"
    if word in _SHOW_THEIR_SUBJECT and person is not Person.SPEAKER:
        return _SHOW_THEIR_SUBJECT[word]
    if person and "VBD" not in tags and ("VBZ" in tags) != (person is Person.SINGULAR):
        return None  # it does not agree, so it is a noun or an infinitive
    return person


def _find_subject(sentence: Sentence, verb: int) -> Person | None:
    """Locate the verb's subject and return its person, without checking that the two agree."""
    last = _before_adverbs(sentence, verb)
    word = sentence[last]
    if sentence[verb] in _FINITE_HELPERS:
        if word == "there" or sentence[verb - 1] == "there":
            return _subject_after(sentence, verb)
        is_question = sentence.starts_sentence(verb) or sentence.usual_tag(last) in ("WP", "WRB")
        if is_question and sentence[verb + 1] in _PRONOUNS:
            is_imperative = sentence[verb] in ("do", "have") and sentence[verb + 1] == "it"
            return None if is_imperative else _PRONOUNS[sentence[verb + 1]]
    if word in _PRONOUNS and not _is_object(sentence, last):
        return None if _follows_a_helper(sentence, last) else _PRONOUNS[word]
    if word in _RELATIVES and not sentence.starts_sentence(last):
        return _antecedent(sentence, last) if _is_verb_here(sentence, verb) else None
    if word in _JOINERS:
        return _shared_subject(sentence, last, verb)
    is_in_a_series = word == "," and _is_in_a_series(sentence, verb)
    if is_in_a_series and (person := _shared_subject(sentence, last, verb)):
        return person
    ends_a_quotation = word in (",", '"', "”") and sentence[last - 1] in (",", '"', "”", "?", "!")
    if ends_a_quotation and is_form_of(sentence[verb], _REPORTING):
        return _subject_after(sentence, verb)  # "No," said Ann.
    last = _before_aside(sentence, last)
    first = _subject_start(sentence, last)
    if first is None or _follows_a_helper(sentence, first) or not _is_main_verb(sentence, verb):
        return None
    return _person_of_phrase(sentence, first, last + 1)


def _tag(sentence: Sentence, index: int) -> str:
    """Return the token's tag, corrected to a noun where a verb follows: "car bombs kill"."""
    tag = sentence.tag(index)
    is_first = sentence.is_capitalised(index) and sentence.starts_sentence(index)
    if is_first and tag == "VB" and sentence.usual_tag(index + 1) == "VBD":
        return "NNP"
    if tag == "IN" and sentence.is_joining_hyphen(index - 1):  # "passer-by"
        return "NN"
    precedes_verb = sentence.usual_tag(index + 1) in ("VB", "VBP", "VBD")
    is_subject = sentence.usual_tag(index) == "NNS" and precedes_verb
    return "NNS" if tag == "VBZ" and is_subject else tag


def _before_adverbs(sentence: Sentence, index: int) -> int:
    """Return the index of the previous token, skipping up to 3 adverbs."""
    for before in range(index - 1, index - 5, -1):
        is_floating = sentence[before] in ("all", "both") and sentence[before - 1] in _PRONOUNS
        if sentence.usual_tag(before) != "RB" and not is_floating:
            break
    return before


def _before_aside(sentence: Sentence, last: int) -> int:
    """Return the index before an aside that ends at `last`: "Ann" in "Ann, a nurse, said".

    Return `last` itself if no aside ends there.
    """
    opening = {",": ",", ")": "("}.get(sentence[last])
    earlier = range(last - 1, max(0, last - _REACH), -1)
    return next(
        (index - 1 for index in earlier if sentence[index] == opening and sentence.gap(index + 1)),
        last,
    )


def _is_object(sentence: Sentence, pronoun: int) -> bool:
    """Return whether the pronoun is a "you" or "it" that is an object, and not a subject."""
    before = sentence[pronoun - 1]
    if sentence[pronoun] not in ("you", "it") or before in _CLAUSE_OPENERS | _ALSO_PREPOSITIONS:
        return False
    return _tag(sentence, pronoun - 1)[0] in "VIT" and not is_form_of(before, _REPORTING)


def _follows_a_helper(sentence: Sentence, subject: int) -> bool:
    """Return whether an auxiliary before the subject carries the tense, as in "Did you go?"."""
    before = subject - 1 - (sentence[subject - 1] == "not")
    if sentence[before] in BE:
        return sentence.starts_sentence(before) or sentence.usual_tag(before - 1)[0] == "W"
    return sentence[before] in _FINITE_HELPERS or sentence[before] == "please"


def _antecedent(sentence: Sentence, relative: int) -> Person | None:
    """Return the person of what the "who", "which" or "that" at `relative` refers to."""
    noun = relative - 1 - (sentence[relative - 1] == ",")
    if _tag(sentence, noun)[0] == "N" or sentence[noun] in _SINGULAR_WORDS | _PLURAL_WORDS:
        return _person_of_phrase(sentence, noun, noun + 1)
    is_pronoun = sentence[relative] == "that" and _tag(sentence, noun)[0] in "V.C"
    return Person.SINGULAR if is_pronoun else None


def _shared_subject(sentence: Sentence, joiner: int, verb: int) -> Person | None:
    """Return the subject's person for a verb joined to another in its tense: "sang and danced"."""
    tags = verb_tags(sentence[verb])
    if not _is_verb_here(sentence, verb):
        return None
    for index in range(joiner - 1, max(0, joiner - _REACH), -1):
        if sentence[index] in (".", "!", "?", ";"):
            break
        if _tag(sentence, index)[0] in "VM":
            is_alike = (tags & verb_tags(sentence[index])) - {"VBN"}
            is_helper = sentence[index] in BE and "VBN" in tags  # "was tired and bored"
            is_first = sentence[_before_adverbs(sentence, index)] not in _JOINERS | {","}
            if not is_alike or is_helper:
                break
            if is_first:
                return subject_of(sentence, index)
    return None


def _is_in_a_series(sentence: Sentence, verb: int) -> bool:
    """Return whether the verb is inside a list, as "looked" in "stopped, looked and asked"."""
    joiner = next(
        (index for index in range(verb + 1, verb + 6) if sentence[index] in _JOINERS), None
    )
    return bool(joiner and verb_tags(sentence[joiner + 1]) & verb_tags(sentence[verb]))


def _subject_after(sentence: Sentence, verb: int) -> Person | None:
    """Return the person of a subject that follows its verb, as in "there are dogs"."""
    if sentence[verb + 1] in _PRONOUNS:
        return _PRONOUNS[sentence[verb + 1]]
    indices = range(verb + 1, verb + _REACH)
    stop = next(
        (index for index in indices if _tag(sentence, index)[:2] not in _IN_A_SUBJECT), indices.stop
    )
    return _person_of_phrase(sentence, verb + 1, stop)


def _subject_start(sentence: Sentence, last: int) -> int | None:
    """Return the first index of the noun phrase that ends at `last`, if it opens a clause."""
    is_noun = _tag(sentence, last)[0] == "N" or _tag(sentence, last) == "CD"
    if not is_noun and sentence[last] not in _SINGULAR_WORDS | _PLURAL_WORDS | _PARTITIVES:
        return None
    for first in range(last, max(-1, last - _REACH), -1):
        word, tag = sentence[first - 1], _tag(sentence, first - 1)
        if sentence.is_inside_a_word(first - 1) or sentence.is_joining_hyphen(first - 2):
            continue
        if tag == "." or word in _CLAUSE_OPENERS or "\n" in sentence.gap(first):
            return first
        if word in _ALSO_PREPOSITIONS or (word == "and" and sentence[first - 2] == ","):
            return first
        if is_form_of(word, _REPORTING) and tag[0] == "V":
            return first
        is_modifier = tag == "VBG" or (tag == "VBN" and _tag(sentence, first - 2)[0] in "DJI.")
        if tag == "PRP" or (tag[:2] not in _IN_A_SUBJECT and not is_modifier):
            return None
    return None


def _person_of_phrase(sentence: Sentence, first: int, stop: int) -> Person | None:
    """Return a noun phrase's person, judged by its last noun before a preposition or participle."""
    head, is_several = None, False
    for index in range(first, stop):
        word, tag = sentence[index], _tag(sentence, index)
        if sentence.is_hyphenated(index, index + 1) and index < stop - 1:
            continue
        if word == "of" and head is not None and sentence[head] in _PARTITIVES:
            head = None  # "most of the men" are as many as "the men"
        elif tag[0] == "N" or tag == "CD" or word in _SINGULAR_WORDS | _PLURAL_WORDS | _PARTITIVES:
            head = index
            is_several |= word in _PLURAL_DETERMINERS
        elif tag in ("IN", "TO", "VBG", "VBN", "DT") and head is not None:
            if sentence[index - 1] != "and" and sentence[head] not in _PARTITIVES:
                break
        elif tag in ("IN", "TO") and word not in ("about", "over", "at", "than"):
            return None
        elif word == "and" and head is not None:
            is_several = True
    if head is None:
        return None
    word = sentence[head]
    is_numeral = _tag(sentence, head) == "CD" and word not in ("1", "one")
    if is_several or is_numeral or word in _PLURAL_WORDS:
        return Person.PLURAL
    if word in _PARTITIVES:
        return None
    if word in _SINGULAR_WORDS or _tag(sentence, head) not in ("NNS", "NNP", "NNPS"):
        return Person.SINGULAR
    if _tag(sentence, head) == "NNP":  # "the Giants" are plural, but "James" is not
        is_plural = word.endswith("s") and word not in lemmas(word).get("NOUN", (word,))
        is_plural |= usual_tags().get(sentence.written(head)) == "NNPS"
        return Person.PLURAL if is_plural and word not in ("states", "times") else Person.SINGULAR
    return Person.PLURAL


def _is_verb_here(sentence: Sentence, index: int) -> bool:
    """Return whether the token is tagged as a verb, or is followed by the start of an object."""
    return _tag(sentence, index)[0] == "V" or sentence.usual_tag(index + 1) in ("DT", "PRP", "PRP$")


def _is_main_verb(sentence: Sentence, verb: int) -> bool:
    """Return whether a word after a noun is the clause's verb, and not a noun or a participle."""
    word, tags, following = sentence[verb], verb_tags(sentence[verb]), sentence.usual_tag(verb + 1)
    if word in _FINITE_HELPERS or is_form_of(word, _SELDOM_PASSIVE):
        return True
    if sentence.usual_tag(verb) == "IN":  # "dogs like these"
        return False
    if "VBN" not in tags and "NOUN" not in lemmas(word):
        return True
    if "VBD" in tags and "VBN" not in tags:
        return sentence.usual_tag(verb)[0] == "V"
    has_later_verb = _has_later_verb(sentence, verb)
    has_clause = sentence[verb + 1] == "that" or (
        is_form_of(word, _REPORTING) and following in _OBJECTS
    )
    if "VBD" not in tags:
        is_verb = _is_verb_here(sentence, verb) and sentence[verb + 1] != "of"
        return is_verb and (has_clause or not has_later_verb)
    if sentence[verb + 1] == "by" or (has_later_verb and not has_clause):
        return False
    # Headlines and captions drop "is": "Man killed in crash", "A man dressed in black".
    is_caption = sentence[0] in ("a", "an") or sentence.is_terse
    return following in _OBJECTS or has_clause or not is_caption


def _has_later_verb(sentence: Sentence, verb: int) -> bool:
    """Return whether another finite verb follows before the clause ends."""
    for index in range(verb + 1, verb + _REACH):
        word = sentence[index]
        is_end = word in ("", ".", "!", "?", ";") and not sentence.is_inside_a_word(index)
        is_joined = word in ("and", "or") and sentence.usual_tag(index + 1)[0] in "VMP"
        if is_end or is_joined or word in _CLAUSE_OPENERS | _RELATIVES | _ALSO_PREPOSITIONS:
            break
        if sentence[index + 1] and word in _PRONOUNS and word not in ("it", "you"):
            break
        is_finite = word in _FINITE_HELPERS or _tag(sentence, index) in ("VBZ", "VBP", "VBD")
        if is_finite and not (is_form_of(word, _REPORTING) and "," in sentence.lower[verb:index]):
            return True
    return False
