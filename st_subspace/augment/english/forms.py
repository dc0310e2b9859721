"""A user's pair that changes a word's form, such as walk/walked, flips only where the form fits."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from os.path import commonprefix

from st_subspace.augment.english import number
from st_subspace.augment.english.number_forms import FINITE, rest_of_sentence
from st_subspace.augment.english.sentence import BE, HELPERS, Sentence
from st_subspace.augment.english.verbs import Person, subject_of, verb_tags
from st_subspace.augment.text.edits import Change, Edit
from st_subspace.augment.text.grammar import Choice
from st_subspace.augment.text.lookup import Entry, builtin_table
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import forms, lemmas, usual_tags

_Rule = Callable[[Sentence, int, Entry], Choice]

_REMEMBERED_PAIRS = 100_000
_STEM = 4  # the most letters that two words must share to be of one family
_BEFORE, _AFTER = 8, 20  # tokens around a verb that are searched for its time
_PRESENT = {"VB", "VBP", "VBZ"}
_BE = {
    False: {Person.SPEAKER: "am", Person.SINGULAR: "is", Person.PLURAL: "are"},
    True: {Person.SPEAKER: "was", Person.SINGULAR: "was", Person.PLURAL: "were"},
}
_MODALS = HELPERS - word_set("do does did don't doesn't didn't please")
_OTHER_TIME = {False: word_set("yesterday ago"), True: word_set("tomorrow")}
_DEGREES = {
    "JJ": word_set("""
        very so too as how quite pretty rather really more most less least fairly extremely real
        that this such
    """),
    "JJR": word_set("much far even no any lot bit little slightly had 'd"),
    "JJS": word_set("at very second third"),
}
_OF_A_PLACE = ("an", "ese", "ish", "i", "ch", "ss", "k", "ic", "ine", "ot")
_CLASSES = {"NN": "NOUN", "JJ": "ADJ", "RB": "ADV", "VB": "VERB"}


def fitted(sentence: Sentence, start: int, stop: int, entry: Entry, change: Change) -> Choice:
    """`change` itself if the pair keeps the word's form; or else one that fits here, if any."""
    rule = _rule_for(entry.word, entry.partner)
    if rule is None:
        return change
    return rule(sentence, start, entry) if stop == start + 1 else None


def with_third_persons(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The entries, and then walks/walked for walk/walked."""
    listed = list(entries)
    yield from listed
    for entry in listed:
        is_tense = "VBD" in verb_tags(entry.partner) and not entry.row
        if is_tense and _rule_for(entry.word, entry.partner) is _verb:
            yield from (entry._replace(word=word) for word in forms(entry.word).get("VBZ", ()))


@lru_cache(_REMEMBERED_PAIRS)
def _rule_for(word: str, partner: str) -> _Rule | None:
    """By what the dictionaries say of the two words. None if they can stand in the same places."""
    old, new = word.lower(), partner.lower()
    if not (old + new).replace(" ", "").isalpha() or {old, new} <= _MODALS:
        return None
    shared = {
        kind for kind, own in lemmas(old).items() if set(own) & set(lemmas(new).get(kind, ()))
    }
    usual = {usual_tags().get(one, "")[:2] for one in (old, new)}
    if shared & {"ADJ", "ADV"} and _degree(old) != _degree(new):
        return _comparison
    if "NOUN" in shared and (new in forms(old).get("NNS", ()) or old in forms(new).get("NNS", ())):
        return _noun
    if "VERB" in shared:
        spellings = (own for verb in lemmas(old)["VERB"] for own in forms(verb).values())
        is_respelled = any(old in own and new in own for own in spellings)  # learnt/learned
        return None if is_respelled and "be" not in lemmas(old)["VERB"] else _verb
    if usual == {"VB"} and verb_tags(old) and verb_tags(new):
        return _verb if verb_tags(old).isdisjoint(verb_tags(new)) else None
    if _is_place_of(word, partner):
        return _noun_to_adjective
    if _is_place_of(partner, word):
        return _adjective_to_place
    kinds = _usual_class(word), _usual_class(partner)
    is_either = kinds[0] in lemmas(new) and kinds[1] in lemmas(old)
    if is_either or not all(kinds) or kinds[0] == kinds[1] or not _share_a_stem(old, new):
        return None
    return _noun_to_adjective if kinds == ("NOUN", "ADJ") else _nowhere


def _usual_class(word: str) -> str:
    return _CLASSES.get(usual_tags().get(word, "")[:2], "")


def _share_a_stem(first: str, second: str) -> bool:
    least = max(3, min(_STEM, len(first) - 1, len(second) - 1))
    return len(commonprefix([first, second])) >= least


def _is_place_of(place: str, adjective: str) -> bool:
    """As France is of "French". The dictionaries take many such words, like "Thai", for names."""

    def is_country(word: str) -> bool:
        entry = builtin_table("capital").entries.get(word.lower())
        return entry is not None and not entry.forward

    def is_adjective(word: str) -> bool:
        is_people = usual_tags().get(word + "s") == "NNPS"
        is_known = usual_tags().get(word) == "JJ" or "ADJ" in lemmas(word.lower())
        return word.istitle() and (is_known or is_people)

    if is_country(adjective):
        return False
    is_family = _share_a_stem(place.lower(), adjective.lower())
    if is_country(place):
        is_derived = is_family or place[:2] == adjective[:2]
        return is_adjective(adjective.title()) or (is_derived and adjective.endswith(_OF_A_PLACE))
    is_derived = is_adjective(adjective) or adjective.endswith(("ish", "ese"))
    return is_family and is_derived and place.istitle() and not is_adjective(place)


def _nowhere(sentence: Sentence, place: int, entry: Entry) -> None:
    """For word classes that cannot take each other's place, as in quick/quickly."""


def _noun(sentence: Sentence, place: int, entry: Entry) -> Choice:
    return number.rule(sentence, place, place + 1, entry)


def _verb(sentence: Sentence, place: int, entry: Entry) -> Change | None:
    """Only a verb with a tense can take another form: a helper or "to" fixes that of the rest."""
    partner = entry.partner.lower()
    old, new = verb_tags(sentence[place]), verb_tags(partner)
    to_past = bool(old & _PRESENT) and "VBD" in new
    if not to_past and not ("VBD" in old and new & _PRESENT):
        return _participle(sentence, place, entry)
    person = subject_of(sentence, place)
    if person is None or _names_another_time(sentence, place, to_past):
        return None
    verbs = lemmas(partner)["VERB"]
    lemma = next((one for one in verbs if one in lemmas(sentence[place])["VERB"]), verbs[0])
    if lemma == "be":
        partner = _BE[to_past][person]
    elif not to_past:
        partner = forms(lemma).get("VBZ", ("",))[0] if person is Person.SINGULAR else lemma
    return sentence.change(place, place + 1, entry, partner) if partner else None


def _participle(sentence: Sentence, place: int, entry: Entry) -> Change | None:
    """Either one can follow "be", as in "it was eaten" and "it was eating"."""
    tags = verb_tags(sentence[place]) | verb_tags(entry.partner.lower())
    is_last = sentence.usual(place + 1) in (".", "IN") and sentence[place + 1] != "by"
    if {"VBG", "VBN"} <= tags and not tags & _PRESENT and sentence[place - 1] in BE and is_last:
        return sentence.change(place, place + 1, entry, entry.partner)
    return None


def _names_another_time(sentence: Sentence, verb: int, to_past: bool) -> bool:
    """As "yesterday" does for the present tense."""
    for step, reach in ((-1, _BEFORE), (1, _AFTER)):
        for place in range(verb + step, verb + step * reach, step):
            is_end = sentence[place] in (".", "!", "?", ";") and not sentence.is_inside_a_word(
                place
            )
            if is_end or sentence.tag(place) in FINITE:
                break
            is_dated = sentence[place] == ("next" if to_past else "last")
            is_dated &= sentence[place - 1] != "the" and sentence.usual(place + 1)[0] == "N"
            if (is_dated or sentence[place] in _OTHER_TIME[to_past]) and not sentence.joined(
                place - 1
            ):
                return True
    return False


def _degree(word: str) -> str:
    """JJ, JJR or JJS, for an adverb too."""
    for lemma in (*lemmas(word).get("ADJ", ()), *lemmas(word).get("ADV", ())):
        for ending in "RS":
            if any(word in forms(lemma).get(tag + ending, ()) for tag in ("JJ", "RB")):
                return "JJ" + ending
    return "JJ"


def _comparison(sentence: Sentence, place: int, entry: Entry) -> Change | None:
    old, new = _degree(sentence[place]), _degree(entry.partner.lower())
    before, following = sentence[place - 1], sentence.tag(place + 1)
    has_noun = following[0] in "NJ"
    is_pointing = before in ("this", "that") and has_noun
    if sentence.tag(place)[0] not in "JR" or (before in _DEGREES[old] and not is_pointing):
        return None
    if sentence[place + 1] == "enough" or (before == "the" and not has_noun):
        return None
    if old == "JJR" and any(sentence[n] == "than" for n in rest_of_sentence(sentence, place)):
        return None
    if old == "JJS" and not has_noun:
        return None
    is_definite = before == "the" or sentence.tag(place - 1) in ("PRP$", "POS")
    if new == "JJS" and not is_definite:
        return None
    return sentence.change(place, place + 1, entry, entry.partner)


def _noun_to_adjective(sentence: Sentence, place: int, entry: Entry) -> Change | None:
    """The one place that the two share is before a noun."""
    is_one_of_several = sentence[place - 1] in ("and", "or")
    if is_one_of_several or not _has_a_noun(sentence, place) or _may_be_a_verb(sentence, place + 1):
        return None
    return sentence.change(place, place + 1, entry, entry.partner)


def _adjective_to_place(sentence: Sentence, place: int, entry: Entry) -> Change | None:
    if not _has_a_noun(sentence, place) or sentence.tag(place - 1) in ("RB", "CC"):
        return None
    change = sentence.change(place, place + 1, entry, entry.partner)
    return change if sentence.is_terse else _as_owner(sentence, place, change)


def _has_a_noun(sentence: Sentence, modifier: int) -> bool:
    """Whether one follows, perhaps after an adjective."""
    place = modifier + 1 + (sentence.usual(modifier + 1) == "JJ")
    word = sentence[place]
    is_time = word.endswith("day") or word in ("tomorrow", "tonight")
    return sentence.usual(place)[0] == "N" and "NOUN" in lemmas(word) and not is_time


def _may_be_a_verb(sentence: Sentence, place: int) -> bool:
    """As "plans" in "China plans a dam", where the word before it may be a subject."""
    is_governed = sentence.tag(place - 2)[0] in "VITDJ" and sentence[place - 2] not in (
        "as",
        "says",
    )
    return "VBZ" in verb_tags(sentence[place]) and not is_governed


def _as_owner(sentence: Sentence, place: int, change: Change) -> Change | None:
    """Outside headlines, "the French army" is "France's army" and not "the France army"."""
    word, mark = change.edits[0], "’" if "’" in sentence.text else "'"
    edits = [word, Edit(word.end, word.end, "", mark + "s", "grammar")]
    if sentence[place - 1] == "the" and sentence.gap(place) == " ":
        begins = sentence.start(place - 1)
        edits.append(Edit(begins, word.start, sentence.text[begins : word.start], "", "grammar"))
    elif sentence.tag(place - 1)[0] not in ".VIT" or sentence.tag(place - 1) in ("VBG", "VBN"):
        return None
    return change._replace(edits=tuple(edits))
