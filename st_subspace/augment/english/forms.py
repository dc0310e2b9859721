"""Apply a user's pairs that change a word's form, such as walk/walked, only where the form fits."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from os.path import commonprefix

from st_subspace.augment.english import number
from st_subspace.augment.english.number_forms import FINITE, rest_of_sentence
from st_subspace.augment.english.sentence import AUXILIARIES, BE, Sentence
from st_subspace.augment.english.verbs import Person, subject_of, verb_tags
from st_subspace.augment.text.edits import Change, Edit
from st_subspace.augment.text.grammar import Choice
from st_subspace.augment.text.lookup import Entry, builtin_table
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import forms, lemmas, usual_tags

_Rule = Callable[[Sentence, int, Entry], Choice]

_STEM_LETTERS = 4  # two words that share this many first letters count as related
# How far around a verb to search for a word such as "yesterday".
_TOKENS_BEFORE = 8
_TOKENS_AFTER = 20
_PRESENT = {"VB", "VBP", "VBZ"}
_BE_BY_IS_PAST = {
    False: {Person.SPEAKER: "am", Person.SINGULAR: "is", Person.PLURAL: "are"},
    True: {Person.SPEAKER: "was", Person.SINGULAR: "was", Person.PLURAL: "were"},
}
_MODALS = AUXILIARIES - word_set("do does did don't doesn't didn't please")
_CLASHING_TIMES_BY_IS_PAST = {False: word_set("yesterday ago"), True: word_set("tomorrow")}
# Words that only go with one degree: "very big" cannot become "very bigger".
_INTENSIFIERS = {
    "JJ": word_set("""
        very so too as how quite pretty rather really more most less least fairly extremely real
        that this such
    """),
    "JJR": word_set("much far even no any lot bit little slightly had 'd"),
    "JJS": word_set("at very second third"),
}
_DEMONYM_ENDINGS = ("an", "ese", "ish", "i", "ch", "ss", "k", "ic", "ine", "ot")
_CLASSES = {"NN": "NOUN", "JJ": "ADJ", "RB": "ADV", "VB": "VERB"}


def fitted(sentence: Sentence, start: int, stop: int, entry: Entry, change: Change) -> Choice:
    """Adapt `change` to the sentence if its pair alters the word's tense, number, degree or class.

    Return `change` itself for other pairs, and None if the new form cannot stand here.
    """
    rule = _rule_for(entry.word, entry.partner)
    if rule is None:
        return change
    return rule(sentence, start, entry) if stop == start + 1 else None


def with_third_persons(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield the entries, then a third-person entry for each tense pair: walks/walked."""
    listed = list(entries)
    yield from listed
    for entry in listed:
        is_tense = "VBD" in verb_tags(entry.partner) and not entry.row
        if is_tense and _rule_for(entry.word, entry.partner) is _change_tense:
            yield from (entry._replace(word=word) for word in forms(entry.word).get("VBZ", ()))


@lru_cache(maxsize=100_000)
def _rule_for(word: str, partner: str) -> _Rule | None:
    """Return the rule for the kind of form change that a pair makes, according to the dictionary.

    Return None if the two words can simply replace each other, as dog/cat can.
    """
    old, new = word.lower(), partner.lower()
    if not (old + new).replace(" ", "").isalpha() or {old, new} <= _MODALS:
        return None
    shared_classes = {
        kind for kind, bases in lemmas(old).items() if set(bases) & set(lemmas(new).get(kind, ()))
    }
    usual_classes = {usual_tags().get(text, "")[:2] for text in (old, new)}
    if shared_classes & {"ADJ", "ADV"} and _degree(old) != _degree(new):
        return _change_degree
    if "NOUN" in shared_classes and (
        new in forms(old).get("NNS", ()) or old in forms(new).get("NNS", ())
    ):
        return _change_number
    if "VERB" in shared_classes:
        spellings = (words for verb in lemmas(old)["VERB"] for words in forms(verb).values())
        is_respelled = any(old in words and new in words for words in spellings)  # learnt/learned
        return None if is_respelled and "be" not in lemmas(old)["VERB"] else _change_tense
    if usual_classes == {"VB"} and verb_tags(old) and verb_tags(new):
        return _change_tense if verb_tags(old).isdisjoint(verb_tags(new)) else None
    if _is_place_of(word, partner):
        return _noun_to_adjective
    if _is_place_of(partner, word):
        return _adjective_to_place
    kinds = _usual_class(word), _usual_class(partner)
    is_either = kinds[0] in lemmas(new) and kinds[1] in lemmas(old)
    if is_either or not all(kinds) or kinds[0] == kinds[1] or not _share_a_stem(old, new):
        return None
    return _noun_to_adjective if kinds == ("NOUN", "ADJ") else _never_change


def _usual_class(word: str) -> str:
    """Return the word's most common part of speech, or "" if it is unknown."""
    return _CLASSES.get(usual_tags().get(word, "")[:2], "")


def _share_a_stem(first: str, second: str) -> bool:
    """Return whether the words start with the same 4 letters, or 3 if either is short."""
    min_letters = max(3, min(_STEM_LETTERS, len(first) - 1, len(second) - 1))
    return len(commonprefix([first, second])) >= min_letters


def _is_place_of(name: str, adjective: str) -> bool:
    """Return whether `adjective` is derived from the place `name`, as "French" is from "France"."""

    def is_country(word: str) -> bool:
        entry = builtin_table("capital").entries.get(word.lower())
        return entry is not None and not entry.forward

    def is_adjective(word: str) -> bool:
        # The dictionary tags many of these, like "Thai", as names, but knows their plurals.
        is_people = usual_tags().get(word + "s") == "NNPS"
        is_known = usual_tags().get(word) == "JJ" or "ADJ" in lemmas(word.lower())
        return word.istitle() and (is_known or is_people)

    if is_country(adjective):
        return False
    shares_stem = _share_a_stem(name.lower(), adjective.lower())
    if is_country(name):
        is_derived = shares_stem or name[:2] == adjective[:2]
        return is_adjective(adjective.title()) or (
            is_derived and adjective.endswith(_DEMONYM_ENDINGS)
        )
    is_derived = is_adjective(adjective) or adjective.endswith(("ish", "ese"))
    return shares_stem and is_derived and name.istitle() and not is_adjective(name)


def _never_change(sentence: Sentence, index: int, entry: Entry) -> None:
    """Leave the word, for pairs whose classes cannot replace each other, such as quick/quickly."""


def _change_number(sentence: Sentence, index: int, entry: Entry) -> Choice:
    return number.rule(sentence, index, index + 1, entry)


def _change_tense(sentence: Sentence, index: int, entry: Entry) -> Change | None:
    """Switch a verb between present and past, in agreement with its subject.

    Return None after an auxiliary or "to", which fix the verb's form, and if the clause names a
    time that clashes with the new tense.
    """
    partner = entry.partner.lower()
    old_tags, new_tags = verb_tags(sentence[index]), verb_tags(partner)
    to_past = bool(old_tags & _PRESENT) and "VBD" in new_tags
    if not to_past and not ("VBD" in old_tags and new_tags & _PRESENT):
        return _change_participle(sentence, index, entry)
    person = subject_of(sentence, index)
    if person is None or _names_another_time(sentence, index, to_past):
        return None
    verbs = lemmas(partner)["VERB"]
    lemma = next((verb for verb in verbs if verb in lemmas(sentence[index])["VERB"]), verbs[0])
    if lemma == "be":
        partner = _BE_BY_IS_PAST[to_past][person]
    elif not to_past:
        partner = forms(lemma).get("VBZ", ("",))[0] if person is Person.SINGULAR else lemma
    return sentence.change(index, index + 1, entry, partner) if partner else None


def _change_participle(sentence: Sentence, index: int, entry: Entry) -> Change | None:
    """Swap participles only after "be", where both fit: "it was eaten" and "it was eating"."""
    tags = verb_tags(sentence[index]) | verb_tags(entry.partner.lower())
    is_last = sentence.usual_tag(index + 1) in (".", "IN") and sentence[index + 1] != "by"
    if {"VBG", "VBN"} <= tags and not tags & _PRESENT and sentence[index - 1] in BE and is_last:
        return sentence.change(index, index + 1, entry, entry.partner)
    return None


def _names_another_time(sentence: Sentence, verb: int, to_past: bool) -> bool:
    """Return whether the verb's clause rules out the new tense, as "yesterday" does the present."""
    for step, reach in ((-1, _TOKENS_BEFORE), (1, _TOKENS_AFTER)):
        for index in range(verb + step, verb + step * reach, step):
            word = sentence[index]
            is_end = word in (".", "!", "?", ";") and not sentence.is_inside_a_word(index)
            if is_end or sentence.tag(index) in FINITE:
                break
            is_dated = word == ("next" if to_past else "last")
            is_dated &= sentence[index - 1] != "the" and sentence.usual_tag(index + 1)[0] == "N"
            if (
                is_dated or word in _CLASHING_TIMES_BY_IS_PAST[to_past]
            ) and not sentence.is_joining_hyphen(index - 1):
                return True
    return False


def _degree(word: str) -> str:
    """Return the degree of an adjective or adverb: JJ, JJR (comparative) or JJS (superlative)."""
    for lemma in (*lemmas(word).get("ADJ", ()), *lemmas(word).get("ADV", ())):
        for ending in "RS":
            if any(word in forms(lemma).get(tag + ending, ()) for tag in ("JJ", "RB")):
                return "JJ" + ending
    return "JJ"


def _change_degree(sentence: Sentence, index: int, entry: Entry) -> Change | None:
    """Change an adjective's degree (big/bigger), unless words such as "very" or "than" fix it."""
    old_degree, new_degree = _degree(sentence[index]), _degree(entry.partner.lower())
    before, following = sentence[index - 1], sentence.tag(index + 1)
    has_noun = following[0] in "NJ"
    is_demonstrative = before in ("this", "that") and has_noun
    if sentence.tag(index)[0] not in "JR" or (
        before in _INTENSIFIERS[old_degree] and not is_demonstrative
    ):
        return None
    if sentence[index + 1] == "enough" or (before == "the" and not has_noun):
        return None
    if old_degree == "JJR" and any(
        sentence[other] == "than" for other in rest_of_sentence(sentence, index)
    ):
        return None
    if old_degree == "JJS" and not has_noun:
        return None
    is_definite = before == "the" or sentence.tag(index - 1) in ("PRP$", "POS")
    if new_degree == "JJS" and not is_definite:
        return None
    return sentence.change(index, index + 1, entry, entry.partner)


def _noun_to_adjective(sentence: Sentence, index: int, entry: Entry) -> Change | None:
    """Turn a noun into its adjective only before another noun, where both fit: "France team"."""
    is_in_list = sentence[index - 1] in ("and", "or")
    if is_in_list or not _precedes_a_noun(sentence, index) or _may_be_a_verb(sentence, index + 1):
        return None
    return sentence.change(index, index + 1, entry, entry.partner)


def _adjective_to_place(sentence: Sentence, index: int, entry: Entry) -> Change | None:
    """Turn "the French army" into "France's army", or into "France army" in a headline."""
    if not _precedes_a_noun(sentence, index) or sentence.tag(index - 1) in ("RB", "CC"):
        return None
    change = sentence.change(index, index + 1, entry, entry.partner)
    return change if sentence.is_terse else _as_possessive(sentence, index, change)


def _precedes_a_noun(sentence: Sentence, modifier: int) -> bool:
    """Return whether a noun follows the token at `modifier`, perhaps after an adjective."""
    index = modifier + 1 + (sentence.usual_tag(modifier + 1) == "JJ")
    word = sentence[index]
    is_time = word.endswith("day") or word in ("tomorrow", "tonight")
    return sentence.usual_tag(index)[0] == "N" and "NOUN" in lemmas(word) and not is_time


def _may_be_a_verb(sentence: Sentence, index: int) -> bool:
    """Return whether the word may be the verb of the word before it: "China plans a dam"."""
    opens_clause = sentence[index - 2] in ("as", "says")
    follows_object = sentence.tag(index - 2)[0] in "VITDJ" and not opens_clause
    return "VBZ" in verb_tags(sentence[index]) and not follows_object


def _as_possessive(sentence: Sentence, index: int, change: Change) -> Change | None:
    """Add "'s" to the change and remove a "the" before it, or return None if that cannot fit."""
    word, apostrophe = change.edits[0], "’" if "’" in sentence.text else "'"
    edits = [word, Edit(word.end, word.end, "", apostrophe + "s", "grammar")]
    if sentence[index - 1] == "the" and sentence.gap(index) == " ":
        begins = sentence.start(index - 1)
        edits.append(Edit(begins, word.start, sentence.text[begins : word.start], "", "grammar"))
    elif sentence.tag(index - 1)[0] not in ".VIT" or sentence.tag(index - 1) in ("VBG", "VBN"):
        return None
    return change._replace(edits=tuple(edits))
