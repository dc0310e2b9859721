"""The role of "her" and "his", which decides between him and his, and between her and hers."""

from st_subspace.augment.english.sentence import BE, HAVE, HELPERS, POSSESSIVES, Sentence
from st_subspace.augment.tokens import HIDDEN
from st_subspace.texts import word_set
from st_subspace.words.lexicon import forms, is_uncountable, lemmas


def _inflected(verbs: str) -> frozenset[str]:
    return frozenset(
        form for verb in verbs.split() for found in forms(verb).values() for form in found
    )


# "let her go", "gave her money", "took her home", "made her queen"
_TAKE_A_VERB = _inflected("let make help see hear watch have feel bid")
_TAKE_TWO_OBJECTS = _inflected("""
    give offer send show tell ask teach owe pay lend bring hand buy wish charge sell promise grant
    deny serve feed award cause spare bake cook mail provide
""")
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
    twice once again too enough alone goodbye goodnight not anymore
""")
)
_NEVER_OWNED -= {"will", "might", "can", "being", "having"}
_TIMES = word_set("night week month year time day morning evening weekend summer winter spring")
_PEOPLE = word_set("""
    people children kid friend parent student client patient colleague boss staff family team guest
    employee relative fan son sister brother neighbor neighbour class crew assistant cat dog
""")
_OPENERS = ('"', "“", "‘", "(", "$", "£", "€", "*")


def owns_what_follows(sentence: Sentence, place: int) -> bool:
    """True for "her car" and "his car"; false for "saw her" and "it is his"."""
    following = place + 1
    joiners = ("or", "/", "and") if sentence[place] == "his" else ("or", "/")  # "her and her dog"
    if sentence[following] in joiners and sentence[following + 1] in POSSESSIVES:
        following += 2
    if sentence[following] in _OPENERS and sentence.gap(following):
        following += 1
    if following >= len(sentence) or "\n\n" in sentence.gap(following):
        return False
    word, tag = sentence[following], sentence.usual(following)
    if word == "own" or word[0] == HIDDEN or sentence.joined(following + 1):
        return True
    if word in ("every", "last", "next"):
        return (
            sentence[place] == "his"
            or sentence[following + 1] not in _TIMES
            or _after_preposition(sentence, place)
        )
    if (
        word in _NEVER_OWNED
        or (tag[0] not in "NJVRC" and word not in ("will", "might", "past", "can"))
        or tag == "CC"
    ):
        return False
    head = _head(sentence, following)
    if sentence[place] == "his":
        return head is not None or tag[0] != "R" or "NOUN" in lemmas(word)
    return _her_owns(sentence, place, following, head)


def _after_preposition(sentence: Sentence, place: int) -> bool:
    return sentence.usual(place - 1) in ("IN", "TO", ".", "CC")


def _head(sentence: Sentence, place: int) -> int | None:
    """The last noun of the phrase that starts here, past its adjectives."""
    head = None
    for here in range(place, place + 8):
        word, tag = sentence[here], sentence.usual(here)
        if word in _NEVER_OWNED:
            break
        if tag[0] == "N" or sentence.joined(here - 1):
            head = here
        elif sentence.joined(here):
            continue
        elif head is not None:
            break
        elif (
            word in ("and", ",")
            and sentence.usual(here - 1)[0] == sentence.usual(here + 1)[0] == "J"
        ):
            continue
        elif tag[0] not in "JR" and tag not in ("VBN", "VBG", "VBD", "CD"):
            return here if tag[0] == "V" and "NOUN" in lemmas(word) else None
    return head


def _her_owns(sentence: Sentence, place: int, following: int, head: int | None) -> bool:
    verb, word, tag = sentence[place - 1], sentence[following], sentence.usual(following)
    classes, after = lemmas(word), sentence.usual(following + 1)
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
        if verb in _TAKE_AN_ADJECTIVE or tag[0] == "R":
            return word in ("back", "past") and _after_preposition(sentence, place)
        is_noun = "NOUN" in classes and (tag[0] != "V" or after not in ("DT", "PRP$"))
        return is_noun or tag in ("JJS", "MD") or word in ("first", "left", "utmost")
    return verb not in _TAKE_TWO_OBJECTS or not _is_second_object(sentence, place, head)


def _is_second_object(sentence: Sentence, place: int, head: int) -> bool:
    """As in "gave her money", but not "gave her brother a bike" or "gave her money to him"."""
    noun, after = sentence[head], sentence[head + 1]
    lemma = lemmas(noun).get("NOUN", (noun,))[0]
    is_person = lemma in _PEOPLE or (lemma != "flower" and lemma.endswith(("eer", "ist", "mate")))
    is_person |= lemma.endswith(
        ("ther", "ter", "ker", "mer", "yer", "tor", "cher", "ger")
    ) and lemma not in ("water", "letter")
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
