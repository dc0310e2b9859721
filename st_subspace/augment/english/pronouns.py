"""The role of "her" and "his", which decides between him and his, and between her and hers."""

import unicodedata

from st_subspace.augment.english.sentence import AUXILIARIES, BE, HAVE, POSSESSIVES, Sentence
from st_subspace.augment.english.steps import skip_back
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import Answer, Choice, Doubt, blank
from st_subspace.augment.text.lookup import builtin_table
from st_subspace.augment.text.tokens import HIDDEN, MARKUP
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import forms, is_uncountable, lemmas

MASCULINE = word_set("he hes him his himself")


def _inflected(verbs: str) -> frozenset[str]:
    """Return every inflected form of the space-separated verbs."""
    inflected: set[str] = set()
    for verb in verbs.split():
        inflected.update(*forms(verb).values())
    return frozenset(inflected)


# Verbs after which "her" may be an object although a word follows: "let her go", "gave her money".
_TAKE_A_VERB = _inflected("let make help see hear watch have feel bid")
_TAKE_TWO_OBJECTS = _inflected("""
    give offer send tell ask teach owe lend bring hand buy wish promise grant award mail
""")
# These mostly take one object, as in "paid her bills", and two only with a noun in `_THINGS_GIVEN`.
_SELDOM_TWO_OBJECTS = _inflected("pay charge sell deny serve feed cause spare bake cook earn cost")
_SELDOM_TWO_OBJECTS |= _inflected("provide win gain garner secure")
_THINGS_GIVEN = word_set("""
    money cash attention compliments tribute homage damages alimony access entry permission bail
    asylum custody admission citizenship justice treatment food dinner lunch breakfast tea coffee
    pain trouble harm distress grief problems embarrassment praise fame recognition respect drugs
    water tips dollars pounds euros documents information acclaim awards nominations
""")
_CARRY = _inflected("bring carry take")
_SHOW = _inflected("show")
_THINGS_SHOWN = word_set("""
    pictures photos photographs videos drawings examples things something proof evidence kindness
    mercy respect affection love
""")
_APPOINT = _inflected("name appoint elect crown dub nickname proclaim declare")
_WISH = _inflected("wish bid")
_THINGS_WISHED = word_set("every happy good luck well success many all merry farewell")
_STATES = word_set("right wrong close")
_MOVE = _inflected(
    "take bring drive walk send call pay follow welcome want win hold get invite kiss push "
    "text love"
)
_TAKE_AN_ADJECTIVE = _inflected(
    "make keep find leave prove drive consider call treat get set think"
)
# Words that cannot follow a possessive.
_NEVER_OWNED = BE | HAVE | AUXILIARIES | POSSESSIVES
_NEVER_OWNED |= word_set("""
    yesterday today tomorrow tonight something anything nothing everything someone anyone everyone
    twice once again too enough alone goodbye goodnight not anymore such
""")
_NEVER_OWNED -= {"will", "might", "can", "being", "having"}  # these are also nouns: "her will"
_TIMES = word_set("night week month year time day morning evening weekend summer winter spring")
_DAYS = word_set("monday tuesday wednesday thursday friday saturday sunday")
_PEOPLE = word_set("""
    people children kid friend parent student client patient colleague boss staff family team guest
    employee relative fan son sister brother neighbor neighbour class crew assistant cat dog
""")
_ACQUAINTANCES = word_set("friend colleague cousin relative student neighbour neighbor classmate")
_BESIDE = word_set("around near behind beside below above opposite surrounding close closest next")
_ANY_PEOPLE = word_set("those everyone everybody everything nobody someone")
_CLAUSE_OPENERS = word_set("that as if because while until since")
_CLAUSE_ENDS = word_set(". , ; : ! ? … ) ] - -- – — | / ” ’ & +")
_VERBS_BEFORE_A_NAME = word_set("called named told met visited")
_PERSON_ENDINGS = ("eer", "ist", "mate", "ther", "ter", "ker", "mer", "yer", "tor", "cher", "ger")
_OBJECT_OPENING_TAGS = ("DT", "PRP$", "POS", "PRP", "CD", "WP", "WRB")
_RULES_LEAD = 1.0  # nats by which the model must prefer the other role to overrule the rules


def by_role(sentence: Sentence, index: int, owning: Change, alone: Change) -> Choice:
    """Return `owning` if "her" or "his" is a possessive ("her car"), and otherwise `alone`.

    If the role is unclear and there is a language model, return a `Doubt` for it to settle.
    """
    owns = owns_what_follows(sentence, index)
    if not sentence.has_masked_model or _has_obvious_role(sentence, index):
        return owning if owns else alone

    def settle(answers: list[Answer]) -> Change:
        as_owner, as_other = answers[0]
        lead = _RULES_LEAD if owns else -_RULES_LEAD
        return owning if as_owner - as_other + lead > 0 else alone

    # The model scores the other gender's pronouns, since those have a form for each role.
    words = ["his", "him"] if sentence[index] == "her" else ["her", "hers"]
    return Doubt([blank(sentence.text, sentence.start(index), sentence.end(index), words)], settle)


def _has_obvious_role(sentence: Sentence, index: int) -> bool:
    """Return whether the rules can tell the role of "her" or "his" without the language model."""
    following = _next_word(sentence, index + 1)
    if following is None or sentence[following] in ("own", "or", "and"):
        return True
    if sentence[index] == "his":  # in doubt only in phrases such as "a friend of his called"
        may_stand_alone = sentence[index - 1] in BE or sentence[index - 1] in ("of", "than", "like")
        return not may_stand_alone or sentence.usual_tag(following)[0] != "V"
    if _precedes_what_is_carried(sentence, index, following):
        return True
    if _is_given_or_wished(sentence, index, following) or _ends_a_subject(sentence, index):
        return True
    if sentence[index - 1] in _SELDOM_TWO_OBJECTS and sentence[following] in _THINGS_GIVEN:
        return True
    return sentence.usual_tag(following) in ("DT", "TO") or sentence.starts_sentence(index)


def _next_word(sentence: Sentence, index: int) -> int | None:
    """Return the index of the first word from `index` on, or None if the clause ends first.

    Markup, opening quotes and symbols are passed over.
    """
    if sentence[index] == "]" and sentence[index - 2] == "[":  # an editor's insertion: "[his]"
        index += 1
    for current in range(index, min(index + 12, len(sentence))):
        word, gap = sentence[current], sentence.gap(current)
        if "\n" in gap and ("\n\n" in gap or sentence.is_capitalised(current)):
            return None
        if word[0].isalnum() or word[0] == HIDDEN:
            is_new_sentence = (
                current > index and sentence.gap(current) and sentence.is_capitalised(current)
            )
            return None if is_new_sentence else current
        # A full stop may open a word, as in ".NET".
        opens = word == "." and gap.strip(MARKUP) and not sentence.gap(current + 1).strip(MARKUP)
        closes = word in ('"', "'") and not gap and current == index
        if (word in _CLAUSE_ENDS or closes) and not (opens and sentence[current + 1][:1].isalnum()):
            return None
    return None


def _after_quotation(sentence: Sentence, index: int) -> int | None:
    """Return the index after a quotation of up to 14 tokens that opens here, or else None."""
    closing = {'"': '"', "'": "'", "“": "”", "‘": "'"}.get(sentence[index])
    if not closing or not sentence.gap(index) or sentence.gap(index + 1).strip(MARKUP):
        return None
    return next(
        (nearby + 1 for nearby in range(index + 2, index + 16) if sentence[nearby] == closing), None
    )


def _is_symbol(sentence: Sentence, index: int) -> bool:
    """Return whether the token starts with a pictorial symbol, such as an emoji."""
    return bool(sentence[index]) and unicodedata.category(sentence[index][0]) == "So"


def owns_what_follows(sentence: Sentence, index: int) -> bool:
    """Return whether "her" or "his" is a possessive before a noun phrase.

    It is in "her car" and "his car", but not in "saw her" or "it is his".
    """
    following = index + 1
    joiners = ("or", "/", "and") if sentence[index] == "his" else ("or", "/")  # "her and her dog"
    if sentence[following] in joiners and sentence[following + 1] in POSSESSIVES:
        following += 2
    next_word = _next_word(sentence, following)
    after_quote = _after_quotation(sentence, following)
    if after_quote and sentence.usual_tag(after_quote) in ("NN", "NNS"):
        return True  # 'his "I have a dream" speech'
    stands_alone = sentence[index - 1] in BE or sentence[index - 1] in ("of", "'s", "than")
    if sentence[index] == "his":
        if (after_quote or _is_symbol(sentence, following)) and not stands_alone:
            return True  # what he owns is the quoted title or the emoji itself
        if next_word is not None and stands_alone and _begins_a_predicate(sentence, next_word):
            return False
    if next_word is None:
        return False
    if sentence[following] == "(" and sentence.usual_tag(next_word)[0] not in "NJR":
        return False
    following = next_word
    word, tag = sentence[following], sentence.usual_tag(following)
    if sentence[index] == "her" and _is_given_or_wished(sentence, index, following):
        return False
    if sentence[index] == "her" and _precedes_what_is_carried(sentence, index, following):
        return False
    if word == "own" or word[0] == HIDDEN or sentence.is_joining_hyphen(following + 1):
        return True
    if (
        sentence[index] == "his"
        and not stands_alone
        and _is_owned_despite_its_tag(sentence, next_word)
    ):
        return True
    if word in ("every", "last", "next"):
        return (
            sentence[index] == "his"
            or sentence[following + 1] not in _TIMES
            or _after_preposition(sentence, index)
        )
    may_open_a_noun_phrase = tag[0] in "NJVRCF" or word in ("will", "might", "past", "can")
    if word in _NEVER_OWNED or not may_open_a_noun_phrase or tag == "CC":
        return False
    head = _head_noun(sentence, following)
    if sentence[index] == "his":
        return head is not None or tag[0] != "R" or "NOUN" in lemmas(word)
    return _her_owns(sentence, index, following, head)


def _is_owned_despite_its_tag(sentence: Sentence, index: int) -> bool:
    """Return whether an adverb or a preposition after "his" begins a noun phrase.

    It does in "his oppressively strict father", "his near miss" and "gave his all".
    """
    tag, next_tag = sentence.usual_tag(index), sentence.usual_tag(index + 1)
    if sentence[index] == "all":
        return sentence[index - 2] in _TAKE_TWO_OBJECTS
    is_degree = tag == "RB" and sentence[index] not in _NEVER_OWNED and next_tag in ("JJ", "VBN")
    return is_degree or (sentence[index] in ("near", "inside", "outside") and next_tag[0] == "N")


def _is_given_or_wished(sentence: Sentence, index: int, following: int) -> bool:
    """Return whether "her" is an object, followed by a wish, an amount or a state.

    Examples are "wished her luck", "gave her 5 dollars" and "proved her wrong". `following` is the
    index of the word after "her".
    """
    verb = sentence[index - 1]
    if verb in _WISH:
        return sentence[following] in _THINGS_WISHED
    is_counted = sentence.usual_tag(following) == "CD" or sentence[following] in ("several", "many")
    is_counted |= sentence.text[sentence.start(following)] == "$"
    if is_counted and (verb in _TAKE_TWO_OBJECTS or verb in _SELDOM_TWO_OBJECTS):
        head = _head_noun(sentence, following)
        if head is not None and sentence.text[sentence.start(following)] == "$":
            return head == following or sentence[head].endswith("illion")
        return head is None or _is_second_object(sentence, index, head)
    is_state = sentence[following] in _STATES and sentence.usual_tag(following + 1)[0] != "N"
    return is_state and (verb in _TAKE_AN_ADJECTIVE or verb in _MOVE)


def _precedes_what_is_carried(sentence: Sentence, index: int, following: int) -> bool:
    """Return whether the verb's object comes after "with her", as in "brings with her skill"."""
    verb = skip_back(sentence, index - 2, "along")
    is_carrying = sentence[index - 1] == "with" and sentence[verb] in _CARRY
    if not is_carrying or sentence[following] == "own":
        return False
    # The verb takes no later object in a relative clause ("the bag she took with her sister") or
    # in the passive ("was taken with her work").
    earlier = sentence.lower[max(0, verb - 3) : verb]
    is_passive = sentence[verb - 1] in BE and not sentence[verb].endswith("ing")
    is_relative = sentence[verb - 1] in ("she", "he") and (
        sentence.usual_tag(verb - 2)[0] == "N" or "which" in earlier
    )
    head = _head_noun(sentence, following)
    is_companion = head is not None and sentence[head] in builtin_table("gender").entries
    return not (is_passive or is_relative or is_companion)


def _begins_a_predicate(sentence: Sentence, index: int) -> bool:
    """Return whether the word after "his" starts a verb phrase, so that "his" stands alone.

    "Called" does in "a friend of his called", but "wounded" does not in "of his wounded men".
    """
    tag, next_tag = sentence.usual_tag(index), sentence.usual_tag(index + 1)
    if sentence[index] in ("also", "never", "always", "often"):
        return sentence.usual_tag(index + 2)[0] != "N" or next_tag not in ("JJ", "VBN", "VBG")
    if tag in ("VBD", "VBN"):
        is_name = next_tag == "NNP" and sentence[index] in _VERBS_BEFORE_A_NAME
        is_listed = next_tag in ("CC", ".") and sentence.usual_tag(index + 2) in ("JJ", "VBN")
        has_a_noun = next_tag[0] in "NJ" or (
            next_tag == "VBZ" and "NOUN" in lemmas(sentence[index + 1])
        )
        return is_name or (
            not has_a_noun and not is_listed and not sentence.is_joining_hyphen(index + 1)
        )
    is_verb = tag in ("VBZ", "VBP", "VB") or (tag == "NNS" and "VERB" in lemmas(sentence[index]))
    has_subject = sentence[index - 2] == "of" and sentence[index - 3] in _ACQUAINTANCES
    return (
        is_verb and has_subject and next_tag[0] != "V" and sentence[index - 4] in ("a", "an", "old")
    )


def _after_preposition(sentence: Sentence, index: int) -> bool:
    """Return whether the token follows a preposition, a conjunction or punctuation."""
    return sentence.usual_tag(index - 1) in ("IN", "TO", ".", "CC")


def _head_noun(sentence: Sentence, index: int) -> int | None:
    """Return the index of the last noun of the phrase that starts here, or None if it has none."""
    head = None
    for current in range(index, index + 8):
        word, tag = sentence[current], sentence.usual_tag(current)
        if word in _NEVER_OWNED:
            break
        if tag[0] in "NF" or sentence.is_joining_hyphen(current - 1):
            head = current
        elif sentence.is_joining_hyphen(current):
            continue
        elif head is not None:
            break
        elif sentence.is_joining_hyphen(current + 1) or _joins_modifiers(sentence, current):
            continue
        elif tag[0] not in "JR" and tag not in ("VBN", "VBG", "VBD", "CD"):
            return current if tag[0] == "V" and "NOUN" in lemmas(word) else None
    return head


def _joins_modifiers(sentence: Sentence, index: int) -> bool:
    """Return whether the token joins two adjectives, as "but" does in "her old but sound car"."""
    tags = sentence.usual_tag(index - 1), sentence.usual_tag(index + 1)
    are_modifiers = all(tag[0] == "J" or tag in ("VBN", "VBD", "CD") for tag in tags)
    return are_modifiers and sentence[index] in ("and", "but", "yet", ",")


def _is_a_complement(sentence: Sentence, index: int, following: int) -> bool:
    """Return whether "her" is an object followed by a day, an office or a state.

    Examples are "saw her Monday", "elected her President" and "kept her feeling safe".
    """
    verb, word = sentence[index - 1], sentence[following]
    next_tag = sentence.usual_tag(following + 1)
    if word in _DAYS:
        return next_tag[0] not in "NJ" or sentence[following + 1] in _TIMES
    if verb in _APPOINT:
        return sentence.usual_tag(following) == "NNP" and not _is_subject_she(sentence, index)
    is_state = word.endswith("ing") and next_tag in ("JJ", "VBN") and "VERB" in lemmas(word)
    return is_state and verb in _TAKE_AN_ADJECTIVE


def _ends_a_subject(sentence: Sentence, index: int) -> bool:
    """Return whether "her" ends the clause's subject, so that the next word is a verb.

    It does in "the people around her start to leave".
    """
    noun = index - 2 - (sentence[index - 1] == "to")
    if sentence[noun + 1] not in _BESIDE:
        return False
    word, next_tag = sentence[index + 1], sentence.usual_tag(index + 2)
    lemmas_by_class = lemmas(word)
    if "VERB" not in lemmas_by_class or word == "age" or word.endswith("ing"):
        return False
    if sentence[noun] not in _ANY_PEOPLE and sentence.usual_tag(noun) not in ("NN", "NNS"):
        return False
    is_plural = sentence[noun] in ("those", "people") or sentence.usual_tag(noun) == "NNS"
    if is_plural != (
        word in lemmas_by_class["VERB"]
    ):  # as a verb, it would not agree with the noun
        return False
    # If the clause has another finite verb within 12 tokens either way, this word is not its verb.
    for step, first in ((-1, noun - 1), (1, index + 2)):
        for other in range(first, first + 12 * step, step):
            if (
                sentence.usual_tag(other) in (".", "CC", "WRB")
                or sentence[other] in _CLAUSE_OPENERS
            ):
                break
            if sentence.tag(other) in ("VBZ", "VBP", "VBD", "MD"):
                return False
    is_verb = sentence.usual_tag(index + 1)[0] == "V" and next_tag[0] != "N"
    return is_verb or next_tag in ("TO", "DT", "PRP", "PRP$", "VBG", "JJ", "RB")


def _her_owns(sentence: Sentence, index: int, following: int, head: int | None) -> bool:
    """Return whether "her" is a possessive, judging by the verb before and the phrase after it.

    `following` is the index of that phrase's first word, and `head` that of its noun, if any.
    """
    verb, word, tag = sentence[index - 1], sentence[following], sentence.usual_tag(following)
    lemmas_by_class, next_tag = lemmas(word), sentence.usual_tag(following + 1)
    if _is_a_complement(sentence, index, following) or _ends_a_subject(sentence, index):
        return False
    if verb in _TAKE_AN_ADJECTIVE and sentence.is_capitalised(index) and next_tag == ".":
        return "NOUN" in lemmas_by_class and "ADJ" not in lemmas_by_class  # "What Makes Her Happy?"
    if word == "right" and sentence[following + 1] in ("to", "of") and verb not in _MOVE:
        return sentence.usual_tag(following + 2) not in ("DT", "PRP$", "PRP")  # "her right to vote"
    if tag == "VBG" and next_tag in ("CC", ".") and verb in ("including", "for", "in", "about"):
        return True  # "known for her blogging"
    if word in ("back", "home") and next_tag[0] != "N":
        return verb not in _MOVE or _is_subject_she(sentence, index)
    if verb in _TAKE_A_VERB and word in lemmas_by_class.get("VERB", ()):
        is_causative = verb.startswith(("let", "help", "mak", "made"))
        expects_verb = is_causative and next_tag not in ("VB", "NN", "POS")
        has_object = next_tag in ("DT", "PRP$", "PRP")  # "helped her plan the trip"
        if tag in ("VB", "VBP") or (expects_verb and (has_object or verb.startswith("let"))):
            return False
    if tag == "VBG" and verb in _TAKE_A_VERB | _TAKE_AN_ADJECTIVE:
        return False
    if tag in ("VBD", "VBN") and head is not None and not _after_preposition(sentence, index):
        return next_tag[0] == "N" and tag == "VBN"
    if head is None:
        if verb == "at" and not {"best", "worst"}.isdisjoint(sentence.lower[following : index + 8]):
            return True
        is_modifier = tag == "CD" or (tag == "JJ" and next_tag not in (".", "IN", "TO", "CC"))
        if is_modifier and sentence.usual_tag(index - 1) == "IN" and word != "one":
            return True  # "in her late 30s"
        if verb in _TAKE_AN_ADJECTIVE or tag[0] == "R":
            return word in ("back", "past") and _after_preposition(sentence, index)
        is_noun = "NOUN" in lemmas_by_class and (tag[0] != "V" or next_tag not in ("DT", "PRP$"))
        return is_noun or tag in ("JJS", "MD") or word in ("first", "left", "utmost")
    may_have_two_objects = (
        verb in _TAKE_TWO_OBJECTS
        or (verb in _SHOW and sentence[head] in _THINGS_SHOWN)
        or (verb in _SELDOM_TWO_OBJECTS and sentence[head] in _THINGS_GIVEN)
    )
    return not (may_have_two_objects and _is_second_object(sentence, index, head))


def _is_second_object(sentence: Sentence, index: int, head: int) -> bool:
    """Return whether the noun at `head` is what "her" receives, as in "gave her money".

    It is not in "gave her brother a bike" or "gave her money to him".
    """
    noun, after = sentence[head], sentence[head + 1]
    lemma = lemmas(noun).get("NOUN", (noun,))[0]
    is_person = lemma in _PEOPLE or (
        lemma.endswith(_PERSON_ENDINGS) and lemma not in ("water", "letter")
    )
    is_person |= any(
        word in _PEOPLE or word in builtin_table("gender").entries
        for word in sentence.lower[index + 1 : head + 1]
    )
    has_later_object = sentence.usual_tag(head + 1) in _OBJECT_OPENING_TAGS or after in (
        "away",
        "back",
    )
    has_later_object |= after == "to" and sentence.usual_tag(head + 2) != "VB"
    needs_no_article = lemma != noun or is_uncountable(noun) or "NNS" not in forms(lemma)
    return needs_no_article and not (
        is_person or has_later_object or _is_subject_she(sentence, index)
    )


def _is_subject_she(sentence: Sentence, index: int) -> bool:
    """Return whether "she" is the subject of the verb before "her".

    "Her" is then a possessive, because an object would be "herself".
    """
    return "she" in (sentence[index - 2], sentence[index - 3]) and sentence[index - 2] != "and"
