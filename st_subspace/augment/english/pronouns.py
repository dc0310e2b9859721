"""The role of "her" and "his", which decides between him and his, and between her and hers."""

import unicodedata

from st_subspace.augment.english.sentence import BE, HAVE, HELPERS, POSSESSIVES, Sentence
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import Answer, Choice, Doubt, blank
from st_subspace.augment.text.lookup import builtin_table
from st_subspace.augment.text.tokens import HIDDEN, MARKUP
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import forms, is_uncountable, lemmas

MASCULINE = word_set("he hes him his himself")


def _inflected(verbs: str) -> frozenset[str]:
    return frozenset(
        form for verb in verbs.split() for found in forms(verb).values() for form in found
    )


# "let her go", "gave her money", "took her home", "made her queen"
_TAKE_A_VERB = _inflected("let make help see hear watch have feel bid")
_TAKE_TWO_OBJECTS = _inflected("""
    give offer send tell ask teach owe lend bring hand buy wish promise grant award mail
""")
# These mostly take one object, as in "paid her bills", and two only with a few nouns.
_SELDOM_TWO_OBJECTS = _inflected("pay charge sell deny serve feed cause spare bake cook earn cost")
_SELDOM_TWO_OBJECTS |= _inflected("provide win gain garner secure")
_GIVEN = word_set("""
    money cash attention compliments tribute homage damages alimony access entry permission bail
    asylum custody admission citizenship justice treatment food dinner lunch breakfast tea coffee
    pain trouble harm distress grief problems embarrassment praise fame recognition respect drugs
    water tips dollars pounds euros documents information acclaim awards nominations
""")
_CARRY = _inflected("bring carry take")
_SHOW = _inflected("show")
_SHOWN = word_set("""
    pictures photos photographs videos drawings examples things something proof evidence kindness
    mercy respect affection love
""")
_APPOINT = _inflected("name appoint elect crown dub nickname proclaim declare")
_WISH = _inflected("wish bid")
_WISHED = word_set("every happy good luck well success many all merry farewell")
_STATES = word_set("right wrong close")
_MOVE = _inflected(
    "take bring drive walk send call pay follow welcome want win hold get invite kiss push "
    "text love"
)
_TAKE_AN_ADJECTIVE = _inflected(
    "make keep find leave prove drive consider call treat get set think"
)
_NEVER_OWNED = (
    BE
    | HAVE
    | HELPERS
    | POSSESSIVES
    | word_set("""
    yesterday today tomorrow tonight something anything nothing everything someone anyone everyone
    twice once again too enough alone goodbye goodnight not anymore such
""")
)
_NEVER_OWNED -= {"will", "might", "can", "being", "having"}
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
_RULES_LEAD = 1.0  # nats by which the model must prefer the other role


def by_role(sentence: Sentence, place: int, owning: Change, alone: Change) -> Choice:
    """One of the two changes. Where the word could have either role, the model is asked."""
    owns = owns_what_follows(sentence, place)
    if not sentence.can_ask or _is_clear(sentence, place):
        return owning if owns else alone

    def settle(answers: list[Answer]) -> Change:
        as_owner, as_other = answers[0]
        return (
            owning if as_owner - as_other + (_RULES_LEAD if owns else -_RULES_LEAD) > 0 else alone
        )

    words = ["his", "him"] if sentence[place] == "her" else ["her", "hers"]  # which differ by role
    return Doubt([blank(sentence.text, sentence.start(place), sentence.end(place), words)], settle)


def _is_clear(sentence: Sentence, place: int) -> bool:
    following = _next_word(sentence, place + 1)
    if following is None or sentence[following] in ("own", "or", "and"):
        return True
    if sentence[place] == "his":  # it stands alone mostly after a few words, and not before a noun
        may_stand_alone = sentence[place - 1] in BE or sentence[place - 1] in ("of", "than", "like")
        return not may_stand_alone or sentence.usual(following)[0] != "V"
    if _precedes_what_is_carried(sentence, place, following):
        return True
    if _is_given_or_wished(sentence, place, following) or _ends_a_subject(sentence, place):
        return True
    if sentence[place - 1] in _SELDOM_TWO_OBJECTS and sentence[following] in _GIVEN:
        return True
    return sentence.usual(following) in ("DT", "TO") or sentence.starts_sentence(place)


def _next_word(sentence: Sentence, place: int) -> int | None:
    """Past markup, opening quotes and symbols, but not past the end of a clause."""
    place += sentence[place] == "]" and sentence[place - 2] == "["  # an editor's "[his]"
    for here in range(place, min(place + 12, len(sentence))):
        word, gap = sentence[here], sentence.gap(here)
        if "\n" in gap and ("\n\n" in gap or sentence.is_capitalised(here)):
            return None
        if word[0].isalnum() or word[0] == HIDDEN:
            is_new_sentence = here > place and sentence.gap(here) and sentence.is_capitalised(here)
            return None if is_new_sentence else here
        opens = (
            word == "." and gap.strip(MARKUP) and not sentence.gap(here + 1).strip(MARKUP)
        )  # as in ".NET"
        closes = word in ('"', "'") and not gap and here == place
        if (word in _CLAUSE_ENDS or closes) and not (opens and sentence[here + 1][:1].isalnum()):
            return None
    return None


def _after_quotation(sentence: Sentence, place: int) -> int | None:
    """The place after a short quotation that opens here."""
    closing = {'"': '"', "'": "'", "“": "”", "‘": "'"}.get(sentence[place])
    if not closing or not sentence.gap(place) or sentence.gap(place + 1).strip(MARKUP):
        return None
    return next((n + 1 for n in range(place + 2, place + 16) if sentence[n] == closing), None)


def _is_symbol(sentence: Sentence, place: int) -> bool:
    return bool(sentence[place]) and unicodedata.category(sentence[place][0]) == "So"


def owns_what_follows(sentence: Sentence, place: int) -> bool:
    """True for "her car" and "his car"; false for "saw her" and "it is his"."""
    following = place + 1
    joiners = ("or", "/", "and") if sentence[place] == "his" else ("or", "/")  # "her and her dog"
    if sentence[following] in joiners and sentence[following + 1] in POSSESSIVES:
        following += 2
    found = _next_word(sentence, following)
    if (after := _after_quotation(sentence, following)) and sentence.usual(after) in ("NN", "NNS"):
        return True  # 'his "I have a dream" speech'
    stands_alone = sentence[place - 1] in BE or sentence[place - 1] in ("of", "'s", "than")
    if sentence[place] == "his":
        if (after or _is_symbol(sentence, following)) and not stands_alone:
            return True  # the quotation or the symbol is the thing
        if found is not None and stands_alone and _begins_a_predicate(sentence, found):
            return False
    if found is None:
        return False
    if sentence[following] == "(" and sentence.usual(found)[0] not in "NJR":
        return False
    following = found
    word, tag = sentence[following], sentence.usual(following)
    if sentence[place] == "her" and _is_given_or_wished(sentence, place, following):
        return False
    if sentence[place] == "her" and _precedes_what_is_carried(sentence, place, following):
        return False
    if word == "own" or word[0] == HIDDEN or sentence.joined(following + 1):
        return True
    if sentence[place] == "his" and not stands_alone and _is_owned_despite_its_tag(sentence, found):
        return True
    if word in ("every", "last", "next"):
        return (
            sentence[place] == "his"
            or sentence[following + 1] not in _TIMES
            or _after_preposition(sentence, place)
        )
    if (
        word in _NEVER_OWNED
        or (tag[0] not in "NJVRCF" and word not in ("will", "might", "past", "can"))
        or tag == "CC"
    ):
        return False
    head = _head(sentence, following)
    if sentence[place] == "his":
        return head is not None or tag[0] != "R" or "NOUN" in lemmas(word)
    return _her_owns(sentence, place, following, head)


def _is_owned_despite_its_tag(sentence: Sentence, place: int) -> bool:
    """As in "his oppressively strict father", "his near miss" and "gave his all"."""
    tag, after = sentence.usual(place), sentence.usual(place + 1)
    if sentence[place] == "all":
        return sentence[place - 2] in _TAKE_TWO_OBJECTS
    is_degree = tag == "RB" and sentence[place] not in _NEVER_OWNED and after in ("JJ", "VBN")
    return is_degree or (sentence[place] in ("near", "inside", "outside") and after[0] == "N")


def _is_given_or_wished(sentence: Sentence, place: int, following: int) -> bool:
    """Nobody's own thing is wished to them, and a count after a verb of giving is what is given."""
    verb = sentence[place - 1]
    if verb in _WISH:
        return sentence[following] in _WISHED
    is_counted = sentence.usual(following) == "CD" or sentence[following] in ("several", "many")
    is_counted |= sentence.text[sentence.start(following)] == "$"
    if is_counted and (verb in _TAKE_TWO_OBJECTS or verb in _SELDOM_TWO_OBJECTS):
        head = _head(sentence, following)
        if head is not None and sentence.text[sentence.start(following)] == "$":
            return head == following or sentence[head].endswith("illion")
        return head is None or _is_second_object(sentence, place, head)
    is_state = sentence[following] in _STATES and sentence.usual(following + 1)[0] != "N"
    return is_state and (verb in _TAKE_AN_ADJECTIVE or verb in _MOVE)


def _precedes_what_is_carried(sentence: Sentence, place: int, following: int) -> bool:
    """Return whether the verb's object comes after "with her", as in "brings with her skill"."""
    verb = place - 2 - (sentence[place - 2] == "along")
    if (
        sentence[place - 1] != "with"
        or sentence[verb] not in _CARRY
        or sentence[following] == "own"
    ):
        return False
    # In "the bag that she took with her sister" and "was taken with her work", no object is due.
    earlier = sentence.lower[max(0, verb - 3) : verb]
    is_passive = sentence[verb - 1] in BE and not sentence[verb].endswith("ing")
    is_relative = sentence[verb - 1] in ("she", "he") and (
        sentence.usual(verb - 2)[0] == "N" or "which" in earlier
    )
    head = _head(sentence, following)
    is_companion = head is not None and sentence[head] in builtin_table("gender").entries
    return not (is_passive or is_relative or is_companion)


def _begins_a_predicate(sentence: Sentence, place: int) -> bool:
    """As "called" does in "a friend of his called", but not in "of his wounded men"."""
    tag, after = sentence.usual(place), sentence.usual(place + 1)
    if sentence[place] in ("also", "never", "always", "often"):
        return sentence.usual(place + 2)[0] != "N" or after not in ("JJ", "VBN", "VBG")
    if tag in ("VBD", "VBN"):
        is_name = after == "NNP" and sentence[place] in (
            "called",
            "named",
            "told",
            "met",
            "visited",
        )
        is_listed = after in ("CC", ".") and sentence.usual(place + 2) in ("JJ", "VBN")
        has_a_noun = after[0] in "NJ" or (after == "VBZ" and "NOUN" in lemmas(sentence[place + 1]))
        return is_name or (not has_a_noun and not is_listed and not sentence.joined(place + 1))
    is_verb = tag in ("VBZ", "VBP", "VB") or (tag == "NNS" and "VERB" in lemmas(sentence[place]))
    has_subject = sentence[place - 2] == "of" and sentence[place - 3] in _ACQUAINTANCES
    return is_verb and has_subject and after[0] != "V" and sentence[place - 4] in ("a", "an", "old")


def _after_preposition(sentence: Sentence, place: int) -> bool:
    return sentence.usual(place - 1) in ("IN", "TO", ".", "CC")


def _head(sentence: Sentence, place: int) -> int | None:
    """The last noun of the phrase that starts here, past its adjectives."""
    head = None
    for here in range(place, place + 8):
        word, tag = sentence[here], sentence.usual(here)
        if word in _NEVER_OWNED:
            break
        if tag[0] in "NF" or sentence.joined(here - 1):
            head = here
        elif sentence.joined(here):
            continue
        elif head is not None:
            break
        elif sentence.joined(here + 1) or _joins_modifiers(sentence, here):
            continue
        elif tag[0] not in "JR" and tag not in ("VBN", "VBG", "VBD", "CD"):
            return here if tag[0] == "V" and "NOUN" in lemmas(word) else None
    return head


def _joins_modifiers(sentence: Sentence, place: int) -> bool:
    """As "but" does in "her old but sound car"."""
    tags = sentence.usual(place - 1), sentence.usual(place + 1)
    are_modifiers = all(tag[0] == "J" or tag in ("VBN", "VBD", "CD") for tag in tags)
    return are_modifiers and sentence[place] in ("and", "but", "yet", ",")


def _is_a_complement(sentence: Sentence, place: int, following: int) -> bool:
    """Whether what follows "her" is a day, an office or a state, and so is not hers."""
    verb, word = sentence[place - 1], sentence[following]
    after = sentence.usual(following + 1)
    if word in _DAYS:
        return after[0] not in "NJ" or sentence[following + 1] in _TIMES
    if verb in _APPOINT:
        return sentence.usual(following) == "NNP" and not _she_acts(sentence, place)
    is_state = word.endswith("ing") and after in ("JJ", "VBN") and "VERB" in lemmas(word)
    return is_state and verb in _TAKE_AN_ADJECTIVE


def _ends_a_subject(sentence: Sentence, place: int) -> bool:
    """As in "the people around her start to leave", where the next word is their verb."""
    noun = place - 2 - (sentence[place - 1] == "to")
    if sentence[noun + 1] not in _BESIDE:
        return False
    word, after = sentence[place + 1], sentence.usual(place + 2)
    classes = lemmas(word)
    if "VERB" not in classes or word == "age" or word.endswith("ing"):
        return False
    if sentence[noun] not in _ANY_PEOPLE and sentence.usual(noun) not in ("NN", "NNS"):
        return False
    is_plural = sentence[noun] in ("those", "people") or sentence.usual(noun) == "NNS"
    if is_plural != (word in classes["VERB"]):  # the verb would not agree
        return False
    for step, here in ((-1, noun - 1), (1, place + 2)):  # the clause must lack another verb
        for other in range(here, here + 12 * step, step):
            if sentence.usual(other) in (".", "CC", "WRB") or sentence[other] in _CLAUSE_OPENERS:
                break
            if sentence.tag(other) in ("VBZ", "VBP", "VBD", "MD"):
                return False
    is_verb = sentence.usual(place + 1)[0] == "V" and after[0] != "N"
    return is_verb or after in ("TO", "DT", "PRP", "PRP$", "VBG", "JJ", "RB")


def _her_owns(sentence: Sentence, place: int, following: int, head: int | None) -> bool:
    verb, word, tag = sentence[place - 1], sentence[following], sentence.usual(following)
    classes, after = lemmas(word), sentence.usual(following + 1)
    if _is_a_complement(sentence, place, following) or _ends_a_subject(sentence, place):
        return False
    if verb in _TAKE_AN_ADJECTIVE and sentence.is_capitalised(place) and after == ".":
        return "NOUN" in classes and "ADJ" not in classes  # "What Makes Her Happy?"
    if word == "right" and sentence[following + 1] in ("to", "of") and verb not in _MOVE:
        return sentence.usual(following + 2) not in ("DT", "PRP$", "PRP")  # "her right to vote"
    if tag == "VBG" and after in ("CC", ".") and verb in ("including", "for", "in", "about"):
        return True  # "known for her blogging"
    if word in ("back", "home") and after[0] != "N":
        return verb not in _MOVE or _she_acts(sentence, place)
    if verb in _TAKE_A_VERB and word in classes.get("VERB", ()):
        only_takes_verbs = verb.startswith(("let", "help", "mak", "made")) and after not in (
            "VB",
            "NN",
            "POS",
        )
        if tag in ("VB", "VBP") or (
            only_takes_verbs and (after in ("DT", "PRP$", "PRP") or verb[0] == "l")
        ):
            return False
    if tag == "VBG" and verb in _TAKE_A_VERB | _TAKE_AN_ADJECTIVE:
        return False
    if tag in ("VBD", "VBN") and head is not None and not _after_preposition(sentence, place):
        return after[0] == "N" and tag == "VBN"
    if head is None:
        if verb == "at" and not {"best", "worst"}.isdisjoint(sentence.lower[following : place + 8]):
            return True
        is_modifier = tag == "CD" or (tag == "JJ" and after not in (".", "IN", "TO", "CC"))
        if is_modifier and sentence.usual(place - 1) == "IN" and word != "one":
            return True  # "in her late 30s"
        if verb in _TAKE_AN_ADJECTIVE or tag[0] == "R":
            return word in ("back", "past") and _after_preposition(sentence, place)
        is_noun = "NOUN" in classes and (tag[0] != "V" or after not in ("DT", "PRP$"))
        return is_noun or tag in ("JJS", "MD") or word in ("first", "left", "utmost")
    given = _SHOWN if verb in _SHOW else _GIVEN if verb in _SELDOM_TWO_OBJECTS else ()
    if sentence[head] in given:
        return not _is_second_object(sentence, place, head)
    return verb not in _TAKE_TWO_OBJECTS or not _is_second_object(sentence, place, head)


def _is_second_object(sentence: Sentence, place: int, head: int) -> bool:
    """As in "gave her money", but not "gave her brother a bike" or "gave her money to him"."""
    noun, after = sentence[head], sentence[head + 1]
    lemma = lemmas(noun).get("NOUN", (noun,))[0]
    is_person = lemma in _PEOPLE or (lemma != "flower" and lemma.endswith(("eer", "ist", "mate")))
    is_person |= lemma.endswith(
        ("ther", "ter", "ker", "mer", "yer", "tor", "cher", "ger")
    ) and lemma not in ("water", "letter")
    is_person |= any(
        word in _PEOPLE or word in builtin_table("gender").entries
        for word in sentence.lower[place + 1 : head + 1]
    )
    has_another = sentence.usual(head + 1) in (
        "DT",
        "PRP$",
        "POS",
        "PRP",
        "CD",
        "WP",
        "WRB",
    ) or after in ("away", "back")
    has_another |= after == "to" and sentence.usual(head + 2) != "VB"
    needs_no_article = lemma != noun or is_uncountable(noun) or "NNS" not in forms(lemma)
    return needs_no_article and not (is_person or has_another or _she_acts(sentence, place))


def _she_acts(sentence: Sentence, place: int) -> bool:
    """If "she" is the verb's subject, its object would be "herself"."""
    return "she" in (sentence[place - 2], sentence[place - 3]) and sentence[place - 2] != "and"
