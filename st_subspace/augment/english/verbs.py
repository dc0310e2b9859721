"""Whether a verb carries its clause's tense, and the subject that it must agree with."""

from enum import Enum

from st_subspace.augment.english.sentence import BE, HAVE, HELPERS, Sentence
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import forms, lemmas, usual_tags

_REACH = 30  # tokens that are searched on each side of a verb


class Person(Enum):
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
_ONE = word_set("""
    this that one each what who everyone everybody everything someone somebody something anyone
    anybody anything nobody nothing news
""")
_MANY = word_set("these those both many few several")
_SEVERAL = _MANY | word_set("others people police")
_SHARES = word_set("some most all none half lot lots number couple majority rest percent %")
_JOINERS = word_set("and but or")
_RELATIVES = word_set("who which that")
_OPENERS = word_set("""
    that because while when whenever if although though whether unless where but so how why what
    whereas once
""")
_ALSO_PREPOSITIONS = word_set("after before as since until")
_REPORTING = word_set("""
    say think believe know hope guess suppose feel claim add report mean tell find show state warn
    announce confirm insist argue
""")
_SELDOM_PASSIVE = word_set("say die happen occur arrive agree seem appear stand sit sleep")
_FINITE_HELPERS = (BE | HAVE | HELPERS) - word_set("be been being having please")
_OBJECTS = ("DT", "PRP", "PRP$", "CD", "NN", "NNS", "NNP", "JJ", "JJR", "WP", "WRB")
_IN_A_SUBJECT = ("NN", "JJ", "DT", "PD", "PR", "PO", "CD", "IN", "TO", "CC", "RB")


def verb_tags(word: str) -> set[str]:
    """The Penn tags that the word can have as a verb. "found" counts only as a form of "find"."""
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
    return not verbs.isdisjoint(lemmas(word).get("VERB", ()))


def subject_of(sentence: Sentence, verb: int) -> Person | None:
    """None unless the word is a verb with a tense, and its subject can be told."""
    word = sentence[verb]
    person, tags = _subject(sentence, verb), verb_tags(word)
    if word == "were" and sentence[verb - 1] in ("i", "he", "she", "it"):
        return None  # "if it were"
    if word in _SHOW_THEIR_SUBJECT and person is not Person.SPEAKER:
        return _SHOW_THEIR_SUBJECT[word]
    if person and "VBD" not in tags and ("VBZ" in tags) != (person is Person.SINGULAR):
        return None  # it does not agree, so it is a noun or an infinitive
    return person


def _subject(sentence: Sentence, verb: int) -> Person | None:
    last = _before_adverbs(sentence, verb)
    word = sentence[last]
    if sentence[verb] in _FINITE_HELPERS:
        if word == "there" or sentence[verb - 1] == "there":
            return _subject_after(sentence, verb)
        is_asked = sentence.starts_sentence(verb) or sentence.usual(last) in ("WP", "WRB")
        if is_asked and sentence[verb + 1] in _PRONOUNS:
            is_order = sentence[verb] in ("do", "have") and sentence[verb + 1] == "it"
            return None if is_order else _PRONOUNS[sentence[verb + 1]]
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
    first = _subject_start(sentence, last := _before_aside(sentence, last))
    if first is None or _follows_a_helper(sentence, first) or not _is_main(sentence, verb):
        return None
    return _number(sentence, first, last + 1)


def _tag(sentence: Sentence, place: int) -> str:
    """In context. A verb that follows makes a noun, as in "car bombs kill" and "Garner said"."""
    tag = sentence.tag(place)
    is_first = sentence.is_capitalised(place) and sentence.starts_sentence(place)
    if is_first and tag == "VB" and sentence.usual(place + 1) == "VBD":
        return "NNP"
    if tag == "IN" and sentence.joined(place - 1):  # "passer-by"
        return "NN"
    is_subject = sentence.usual(place) == "NNS" and sentence.usual(place + 1) in (
        "VB",
        "VBP",
        "VBD",
    )
    return "NNS" if tag == "VBZ" and is_subject else tag


def _before_adverbs(sentence: Sentence, place: int) -> int:
    for before in range(place - 1, place - 5, -1):
        is_floating = sentence[before] in ("all", "both") and sentence[before - 1] in _PRONOUNS
        if sentence.usual(before) != "RB" and not is_floating:
            break
    return before


def _before_aside(sentence: Sentence, last: int) -> int:
    """As "Ann" is in "Ann, a nurse, said"."""
    opening = {",": ",", ")": "("}.get(sentence[last])
    earlier = range(last - 1, max(0, last - _REACH), -1)
    return next((n - 1 for n in earlier if sentence[n] == opening and sentence.gap(n + 1)), last)


def _is_object(sentence: Sentence, pronoun: int) -> bool:
    before = sentence[pronoun - 1]
    if sentence[pronoun] not in ("you", "it") or before in _OPENERS | _ALSO_PREPOSITIONS:
        return False
    return _tag(sentence, pronoun - 1)[0] in "VIT" and not is_form_of(before, _REPORTING)


def _follows_a_helper(sentence: Sentence, subject: int) -> bool:
    """As in "Did you go?", where the helper has the tense."""
    before = subject - 1 - (sentence[subject - 1] == "not")
    if sentence[before] in BE:
        return sentence.starts_sentence(before) or sentence.usual(before - 1)[0] == "W"
    return sentence[before] in _FINITE_HELPERS or sentence[before] == "please"


def _antecedent(sentence: Sentence, relative: int) -> Person | None:
    noun = relative - 1 - (sentence[relative - 1] == ",")
    if _tag(sentence, noun)[0] == "N" or sentence[noun] in _ONE | _SEVERAL:
        return _number(sentence, noun, noun + 1)
    is_pronoun = sentence[relative] == "that" and _tag(sentence, noun)[0] in "V.C"
    return Person.SINGULAR if is_pronoun else None


def _shared_subject(sentence: Sentence, joiner: int, verb: int) -> Person | None:
    """That of the verb before, as in "she sang and danced", if the two have one tense."""
    tags = verb_tags(sentence[verb])
    if not _is_verb_here(sentence, verb):
        return None
    for place in range(joiner - 1, max(0, joiner - _REACH), -1):
        if sentence[place] in (".", "!", "?", ";"):
            break
        if _tag(sentence, place)[0] in "VM":
            is_alike = (tags & verb_tags(sentence[place])) - {"VBN"}
            is_helper = sentence[place] in BE and "VBN" in tags  # "was tired and bored"
            is_first = sentence[_before_adverbs(sentence, place)] not in _JOINERS | {","}
            if not is_alike or is_helper:
                break
            if is_first:
                return subject_of(sentence, place)
    return None


def _is_in_a_series(sentence: Sentence, verb: int) -> bool:
    """As "looked" is in "he stopped, looked and asked"."""
    joiner = next((n for n in range(verb + 1, verb + 6) if sentence[n] in _JOINERS), None)
    return bool(joiner and verb_tags(sentence[joiner + 1]) & verb_tags(sentence[verb]))


def _subject_after(sentence: Sentence, verb: int) -> Person | None:
    if sentence[verb + 1] in _PRONOUNS:
        return _PRONOUNS[sentence[verb + 1]]
    places = range(verb + 1, verb + _REACH)
    stop = next((n for n in places if _tag(sentence, n)[:2] not in _IN_A_SUBJECT), places.stop)
    return _number(sentence, verb + 1, stop)


def _subject_start(sentence: Sentence, last: int) -> int | None:
    """Where the noun phrase that ends here begins, if it opens a clause."""
    is_noun = _tag(sentence, last)[0] == "N" or _tag(sentence, last) == "CD"
    if not is_noun and sentence[last] not in _ONE | _SEVERAL | _SHARES:
        return None
    for first in range(last, max(-1, last - _REACH), -1):
        word, tag = sentence[first - 1], _tag(sentence, first - 1)
        if sentence.is_inside_a_word(first - 1) or sentence.joined(first - 2):
            continue
        if tag == "." or word in _OPENERS or "\n" in sentence.gap(first):
            return first
        if word in _ALSO_PREPOSITIONS or (word == "and" and sentence[first - 2] == ","):
            return first
        if is_form_of(word, _REPORTING) and tag[0] == "V":
            return first
        is_modifier = tag == "VBG" or (tag == "VBN" and _tag(sentence, first - 2)[0] in "DJI.")
        if tag == "PRP" or (tag[:2] not in _IN_A_SUBJECT and not is_modifier):
            return None
    return None


def _number(sentence: Sentence, first: int, stop: int) -> Person | None:
    """Of a phrase, by the last noun before any preposition or participle."""
    head, is_several = None, False
    for place in range(first, stop):
        word, tag = sentence[place], _tag(sentence, place)
        if sentence.is_hyphenated(place, place + 1) and place < stop - 1:
            continue
        if word == "of" and head is not None and sentence[head] in _SHARES:
            head = None  # "most of the men" are as many as "the men"
        elif tag[0] == "N" or tag == "CD" or word in _ONE | _SEVERAL | _SHARES:
            head = place
            is_several |= word in _MANY
        elif tag in ("IN", "TO", "VBG", "VBN", "DT") and head is not None:
            if sentence[place - 1] != "and" and sentence[head] not in _SHARES:
                break
        elif tag in ("IN", "TO") and word not in ("about", "over", "at", "than"):
            return None
        elif word == "and" and head is not None:
            is_several = True
    if head is None:
        return None
    word = sentence[head]
    if (
        is_several
        or word in _SEVERAL
        or (_tag(sentence, head) == "CD" and word not in ("1", "one"))
    ):
        return Person.PLURAL
    if word in _SHARES:
        return None
    if word in _ONE or _tag(sentence, head) not in ("NNS", "NNP", "NNPS"):
        return Person.SINGULAR
    if _tag(sentence, head) == "NNP":  # "the Giants", but "James" and "the United States"
        is_plural = word.endswith("s") and word not in lemmas(word).get("NOUN", (word,))
        is_plural |= usual_tags().get(sentence.written(head)) == "NNPS"
        return Person.PLURAL if is_plural and word not in ("states", "times") else Person.SINGULAR
    return Person.PLURAL


def _is_verb_here(sentence: Sentence, place: int) -> bool:
    return _tag(sentence, place)[0] == "V" or sentence.usual(place + 1) in ("DT", "PRP", "PRP$")


def _is_main(sentence: Sentence, verb: int) -> bool:
    """After a noun, the word could also be a noun itself, or a participle that describes it."""
    word, tags, following = sentence[verb], verb_tags(sentence[verb]), sentence.usual(verb + 1)
    if word in _FINITE_HELPERS or is_form_of(word, _SELDOM_PASSIVE):
        return True
    if sentence.usual(verb) == "IN":  # "dogs like these"
        return False
    if "VBN" not in tags and "NOUN" not in lemmas(word):
        return True
    if "VBD" in tags and "VBN" not in tags:
        return sentence.usual(verb)[0] == "V"
    has_rival = _has_later_verb(sentence, verb)
    has_clause = sentence[verb + 1] == "that" or (
        is_form_of(word, _REPORTING) and following in _OBJECTS
    )
    if "VBD" not in tags:
        is_verb = _is_verb_here(sentence, verb) and sentence[verb + 1] != "of"
        return is_verb and (has_clause or not has_rival)
    if sentence[verb + 1] == "by" or (has_rival and not has_clause):
        return False
    # Headlines and captions drop "is": "Man killed in crash", "A man dressed in black".
    is_caption = sentence[0] in ("a", "an") or sentence.is_terse
    return following in _OBJECTS or has_clause or not is_caption


def _has_later_verb(sentence: Sentence, verb: int) -> bool:
    """Whether another verb with a tense comes before the clause ends."""
    for place in range(verb + 1, verb + _REACH):
        word = sentence[place]
        is_end = word in ("", ".", "!", "?", ";") and not sentence.is_inside_a_word(place)
        is_joined = word in ("and", "or") and sentence.usual(place + 1)[0] in "VMP"
        if is_end or is_joined or word in _OPENERS | _RELATIVES | _ALSO_PREPOSITIONS:
            break
        if sentence[place + 1] and word in _PRONOUNS and word not in ("it", "you"):
            break
        is_finite = word in _FINITE_HELPERS or _tag(sentence, place) in ("VBZ", "VBP", "VBD")
        if is_finite and not (is_form_of(word, _REPORTING) and "," in sentence.lower[verb:place]):
            return True
    return False
