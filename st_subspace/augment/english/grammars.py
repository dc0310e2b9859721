"""The sets of rules by name, and the words that each adds to a table."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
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
    """For a user's own pairs: the whole word flips, unless it is part of a name."""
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
    fit = fitted(sentence, start, stop, entry, change)
    return if_plausible(sentence.text, fit) if sentence.can_ask and isinstance(fit, Change) else fit


def with_plurals(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The entries, and then their plurals where both words can have one."""
    listed = list(entries)
    yield from listed
    taken = {entry.word.lower() for entry in listed}
    rows = {entry.row for entry in listed}
    plurals = {row: tuple((word and _plural(word)) or "" for word in row) for row in rows}
    for entry in listed:
        word, partner = _plural(entry.word), _plural(entry.partner)
        if word and partner and word.lower() not in taken:
            yield entry._replace(word=word, partner=partner, row=plurals[entry.row])


def _plural(phrase: str) -> str | None:
    """Of its last word. One that the dictionary lacks gets the regular ending."""
    start, space, noun = phrase.rpartition(" ")
    lower = noun.lower()
    if max(lower) > "ÿ" or not lower[-1].isalpha() or len(lower) < 2:
        return None
    if classes := lemmas(lower):
        if lower not in classes.get("NOUN", ()) or not (found := forms(lower).get("NNS")):
            return None
        plural = found[0]
    elif usual_tags().get(lower, "NN") not in ("NN", "JJ") or re.search("[^su]s$", lower):
        return None
    else:
        stem = re.sub("(?<=[^aeiou])y$", "ie", lower)
        plural = stem + ("es" if re.search("(s|x|z|sh|ch)$", stem) else "s")
    if plural != lower and usual_tags().get(plural, "NNS") not in ("NNS", "NNPS", "VBZ"):
        return None  # another word, as "news" is
    same = len(commonprefix([lower, plural]))
    return start + space + noun[:same] + plural[same:]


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
_TELLING_PAIRS = {
    "gender": {"he": "she", "man": "woman", "boy": "girl"},
    "number": {"dog": "dogs", "car": "cars", "idea": "ideas"},
    "capital": {"paris": "france", "tokyo": "japan", "cairo": "egypt"},
}


@dataclass(frozen=True)
class English:
    rules: str  # one of GRAMMARS
    names: str  # one of NAME_MODES
    can_ask: bool  # whether a model will settle doubts
    ner: bool | str | None = None  # as the augmenter's argument

    @property
    def recognizer(self) -> recognition.Recognizer | None:
        wanted = self.can_ask if self.ner is None else self.ner
        if not wanted:
            return None
        return recognition.Recognizer(recognition.DEFAULT_MODEL if wanted is True else wanted)

    @property
    def people(self) -> EthnicNames | None:
        return EthnicNames(self.names) if self.rules == "ethnicity" else None

    def table(self, pairs: PairTable) -> PairTable:
        if isinstance(pairs, ListedTable) and self.rules in ("plain", "gender"):
            pairs = PairTable(with_plurals(with_third_persons(pairs)), keeps_all=True)
        if self.rules == "antonym" and not isinstance(pairs, ReflectorTable):
            return antonym.table(pairs, self.can_ask)
        if self.rules == "neutral":
            return pairs.overlaid(neutral.PRONOUNS)
        if self.rules != "gender":
            return pairs
        pairs.prepare(["he man boy"])
        male = [
            pairs.entries[w].forward
            for w in ("he", "man", "boy", "him", "his")
            if w in pairs.entries
        ]
        swapped = names.partners() if self.names == "swap" else {}
        added = gender.PRONOUNS + [swapped[name] for name in swapped if name not in pairs.entries]
        added += gender.LETTERS if "male" in pairs.entries else []
        if male and not male[0]:  # the user's pairs have the female word first
            added = [entry._replace(forward=not entry.forward) for entry in added]
        return pairs.overlaid(added)

    def read(self, text: str, protected: Sequence[re.Pattern[str]]) -> Sentence:
        sentence = Sentence(text, protected)
        sentence.can_ask, sentence.recognizer = self.can_ask, self.recognizer
        return sentence

    def choose(self, tokens: Sentence, candidate: Candidate) -> Choice:
        return GRAMMARS[self.rules](tokens, *candidate)

    def reconcile(self, row: Sequence[Sentence], changes: RowChanges, partly: bool) -> RowChanges:
        referring: set[str] = set()
        if self.rules == "gender" and self.names == "follow":
            changes, referring = with_names(row, changes)
        if self.rules == "gender" and self.names in ("follow", "swap"):
            before = {change for own in changes for change in own} if partly else set()
            changes = with_subjects(row, changes)
            if partly:
                referring |= {one.key for own in changes for one in own if one not in before}
        if self.rules == "gender" and (partly or self.names == "skip"):
            return referents.tied(row, changes, referring, skips_names=self.names == "skip")
        if len(row) > 1 and self.rules in ("number", "antonym"):
            return _agreed(row, changes)
        return changes


def rules_for(source: str | PairTable) -> str:
    """A built-in's own, or for a user's pairs those that suit what they do to a few words."""
    if isinstance(source, str):
        return source
    if isinstance(source, ContextTable) or (
        isinstance(source, ListedTable) and len(source.groups) > 2
    ):
        return "plain"
    source.prepare(word for pairs in _TELLING_PAIRS.values() for word in pairs)
    her = source.entries.get("her") if isinstance(source, ListedTable) else None
    if her and her.partner.lower() in ("him", "his"):
        return "gender"  # only its rules know which of the two is meant
    for name, pairs in _TELLING_PAIRS.items():
        known = [word for word in pairs if word in source.entries]
        if sum(source.entries[word].partner.lower() == pairs[word] for word in known) >= 2:
            return name
    return "plain"


def flips_opposites(grammar: Grammar, source: str | PairTable) -> bool:
    """Whether these are antonyms: the built-in, or a user's pairs that list one of its own."""
    if isinstance(source, str):
        return source == "antonym"
    if isinstance(grammar, English) and grammar.rules == "antonym":
        return True
    for entry in builtin_table("antonym").entries.values():
        word, partner = entry.word.removeprefix("to "), entry.partner.removeprefix("to ")
        own = source.entries.get(word)
        if own and own.source != "mirror" and own.partner.lower() == partner:
            return True
    return False


def _agreed(row: Sequence[Sentence], changes: RowChanges) -> RowChanges:
    """Without the words that one of the texts has and cannot change."""
    stuck: set[str] = set()
    for sentence, found in zip(row, changes, strict=True):
        stuck |= set(re.findall(r"\w+", sentence.text.lower())) - {one.key for one in found}
    return [[change for change in found if change.key not in stuck] for found in changes]
