"""The `English` grammar, which picks an attribute's rule and extends its table of words."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from os.path import commonprefix

from st_subspace.augment.english import antonym, capital, gender, names, neutral, number, referents
from st_subspace.augment.english.bearers import with_names, with_subjects
from st_subspace.augment.english.ethnic_names import EthnicNames
from st_subspace.augment.english.forms import fitted, with_third_persons
from st_subspace.augment.english.groups import GroupRule
from st_subspace.augment.english.names import HONORIFICS
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.text import recognition
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import Choice, Grammar, RowChanges, if_plausible
from st_subspace.augment.text.listed import ListedTable
from st_subspace.augment.text.lookup import (
    GROUP_BUILTINS,
    Candidate,
    ContextTable,
    Entry,
    PairTable,
    ReflectorTable,
    builtin_table,
)
from st_subspace.words.vocabulary import forms, lemmas, usual_tags


def _plain_rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Choice:
    """Replace a word from a user's pairs, unless it is part of a name or its form does not fit."""
    has_capital, is_listed = entry.word[0].isupper(), entry.source == "listed"
    if has_capital and not sentence.is_capitalised(start):
        if not is_listed or entry.word.lower() in usual_tags():
            return None  # "turkey" is not "Turkey", but "christian" is "Christian"
    elif not has_capital and not is_listed and sentence.is_name(start):
        return None
    before = sentence[start - 1 - (sentence[start - 1] == ".")]
    has_title = before in HONORIFICS or before == "st"
    if sentence.is_hyphenated(start, stop):
        return None
    is_in_name = sentence.in_a_name(start, stop) or (has_title and sentence.is_capitalised(start))
    if is_in_name and not (is_listed and names.is_a_listed_name(sentence, start, stop, entry)):
        return None
    change = sentence.change(start, stop, entry, entry.partner)
    word, *repairs = change.edits
    is_as_listed = word.old == entry.word and not sentence.is_headline
    if is_listed and is_as_listed and not sentence.starts_sentence(start):
        change = change._replace(edits=(word._replace(new=entry.partner), *repairs))
    choice = fitted(sentence, start, stop, entry, change)
    return (
        if_plausible(sentence.text, choice)
        if sentence.has_masked_model and isinstance(choice, Change)
        else choice
    )


def _with_plurals(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield the entries, then their plurals where both words have one."""
    listed = list(entries)
    yield from listed
    taken = {entry.word.lower() for entry in listed}
    plurals = {}
    for row in {entry.row for entry in listed}:
        plurals[row] = tuple((_plural(word) or "") if word else "" for word in row)
    for entry in listed:
        word, partner = _plural(entry.word), _plural(entry.partner)
        if word and partner and word.lower() not in taken:
            yield entry._replace(word=word, partner=partner, row=plurals[entry.row])


def _plural(phrase: str) -> str | None:
    """Return the phrase with its last word in the plural, or None if that is no singular noun.

    A word that the dictionary lacks gets the regular ending.
    """
    start, space, noun = phrase.rpartition(" ")
    lower = noun.lower()
    is_latin_1 = max(lower) <= "ÿ"
    if not is_latin_1 or not lower[-1].isalpha() or len(lower) < 2:
        return None
    if classes := lemmas(lower):
        if lower not in classes.get("NOUN", ()) or not forms(lower).get("NNS"):
            return None
        plural = forms(lower)["NNS"][0]
    elif usual_tags().get(lower, "NN") not in ("NN", "JJ") or re.search("[^su]s$", lower):
        return None
    else:
        stem = re.sub("(?<=[^aeiou])y$", "ie", lower)
        plural = stem + ("es" if re.search("(s|x|z|sh|ch)$", stem) else "s")
    if plural != lower and usual_tags().get(plural, "NNS") not in ("NNS", "NNPS", "VBZ"):
        return None  # the regular plural is a different word: "new" and "news"
    shared_letters = len(commonprefix([lower, plural]))
    return start + space + noun[:shared_letters] + plural[shared_letters:]


GRAMMARS: dict[str, Callable[[Sentence, int, int, Entry], Choice]] = {
    "gender": gender.rule,
    "number": number.rule,
    "antonym": antonym.rule,
    "capital": capital.rule,
    "neutral": neutral.rule,
    "plain": _plain_rule,
    **{name: GroupRule(name) for name in GROUP_BUILTINS},
}
NAME_MODES = ("follow", "keep", "skip", "swap")
_TYPICAL_PAIRS = {
    "gender": {"he": "she", "man": "woman", "boy": "girl"},
    "number": {"dog": "dogs", "car": "cars", "idea": "ideas"},
    "capital": {"paris": "france", "tokyo": "japan", "cairo": "egypt"},
}


@dataclass(frozen=True)
class English:
    """The `Grammar` for English texts, configured for one attribute."""

    rules: str  # one of GRAMMARS
    names: str  # one of NAME_MODES
    has_masked_model: bool  # whether a masked language model is available to settle doubts
    ner: bool | str | None = None  # as the augmenter's argument

    @property
    def recognizer(self) -> recognition.Recognizer | None:
        """The named-entity recogniser, if any. By default it is used if the masked model is."""
        wanted = self.has_masked_model if self.ner is None else self.ner
        if not wanted:
            return None
        return recognition.Recognizer(recognition.DEFAULT_MODEL if wanted is True else wanted)

    @property
    def people(self) -> EthnicNames | None:
        """The rules that read a person's group from their name. Only ethnicity has them."""
        return EthnicNames(self.names) if self.rules == "ethnicity" else None

    def table(self, pairs: PairTable) -> PairTable:
        """Return `pairs` with the inflections, pronouns and first names that these rules add."""
        if isinstance(pairs, ListedTable) and self.rules in ("plain", "gender"):
            pairs = PairTable(_with_plurals(with_third_persons(pairs)), keeps_all=True)
        if self.rules == "antonym" and not isinstance(pairs, ReflectorTable):
            return antonym.table(pairs, self.has_masked_model)
        if self.rules == "neutral":
            return pairs.overlaid(neutral.PRONOUNS)
        if self.rules != "gender":
            return pairs
        pairs.prepare(["he man boy"])
        male_is_forward = [
            pairs.entries[word].forward
            for word in ("he", "man", "boy", "him", "his")
            if word in pairs.entries
        ]
        swapped = names.partners() if self.names == "swap" else {}
        added = gender.PRONOUNS + [swapped[name] for name in swapped if name not in pairs.entries]
        added += gender.LETTERS if "male" in pairs.entries else []
        if (
            male_is_forward and not male_is_forward[0]
        ):  # the user's pairs have the female word first
            added = [entry._replace(forward=not entry.forward) for entry in added]
        return pairs.overlaid(added)

    def read(self, text: str, protected: Sequence[re.Pattern[str]]) -> Sentence:
        """Split `text` into the tokens that the rules work on, hiding `protected` matches."""
        sentence = Sentence(text, protected)
        sentence.has_masked_model, sentence.recognizer = self.has_masked_model, self.recognizer
        return sentence

    def choose(self, tokens: Sentence, candidate: Candidate) -> Choice:
        """Apply the attribute's rule to a listed word of the text."""
        return GRAMMARS[self.rules](tokens, *candidate)

    def reconcile(self, row: Sequence[Sentence], changes: RowChanges, partly: bool) -> RowChanges:
        """Make the changes in a row's texts consistent with each other and with people's names.

        `partly` says that only some changes will be made. Those that refer to the same person are
        then tied together, so that all or none of them are made.
        """
        referring: set[str] = set()
        if self.rules == "gender" and self.names == "follow":
            changes, referring = with_names(row, changes)
        if self.rules == "gender" and self.names in ("follow", "swap"):
            before = set(chain.from_iterable(changes)) if partly else set()
            changes = with_subjects(row, changes)
            if partly:
                added = set(chain.from_iterable(changes)) - before
                referring |= {change.key for change in added}
        if self.rules == "gender" and (partly or self.names == "skip"):
            return referents.tied(row, changes, referring, skips_names=self.names == "skip")
        if len(row) > 1 and self.rules in ("number", "antonym"):
            return _consistent_across_texts(row, changes)
        return changes


def rules_for(source: str | PairTable) -> str:
    """Return the name of the rules for a built-in attribute or a user's pairs.

    Pairs get the gender, number or capital rules if they include at least 2 of 3 typical pairs,
    such as he/she and man/woman. Otherwise they get the plain rules.
    """
    if isinstance(source, str):
        return source
    if isinstance(source, ContextTable) or (
        isinstance(source, ListedTable) and len(source.groups) > 2
    ):
        return "plain"
    source.prepare(word for pairs in _TYPICAL_PAIRS.values() for word in pairs)
    her = source.entries.get("her") if isinstance(source, ListedTable) else None
    if her and her.partner.lower() in ("him", "his"):
        return "gender"  # only these rules can tell whether "her" means "him" or "his"
    for name, pairs in _TYPICAL_PAIRS.items():
        known = [word for word in pairs if word in source.entries]
        if sum(source.entries[word].partner.lower() == pairs[word] for word in known) >= 2:
            return name
    return "plain"


def flips_opposites(grammar: Grammar, source: str | PairTable) -> bool:
    """Return whether the attribute is "antonym", or lists any of the built-in antonym pairs."""
    if isinstance(source, str):
        return source == "antonym"
    if isinstance(grammar, English) and grammar.rules == "antonym":
        return True
    for entry in builtin_table("antonym").entries.values():
        word, partner = entry.word.removeprefix("to "), entry.partner.removeprefix("to ")
        listed = source.entries.get(word)
        if listed and listed.source != "mirror" and listed.partner.lower() == partner:
            return True
    return False


def _consistent_across_texts(row: Sequence[Sentence], changes: RowChanges) -> RowChanges:
    """Drop the changes to any word that another text of the row contains but cannot change."""
    unchangeable: set[str] = set()
    for sentence, text_changes in zip(row, changes, strict=True):
        unchangeable |= set(re.findall(r"\w+", sentence.text.lower())) - {
            change.key for change in text_changes
        }
    return [
        [change for change in text_changes if change.key not in unchangeable]
        for text_changes in changes
    ]
