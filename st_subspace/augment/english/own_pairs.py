"""An attribute with no rules of its own: whole words and their plurals, outside longer names."""

import re
from collections.abc import Iterable, Iterator
from os.path import commonprefix

from st_subspace.augment.choices import Choice, if_plausible
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.english.titles import HONORIFICS
from st_subspace.augment.pairs import Entry
from st_subspace.words.lexicon import forms, lemmas, usual_tags


def rule(sentence: Sentence, start: int, stop: int, entry: Entry) -> Choice:
    has_capital, is_listed = entry.word[0].isupper(), entry.source == "listed"
    if has_capital and not sentence.is_capitalised(start):
        if not is_listed or entry.word.lower() in usual_tags():
            return None  # "turkey" is not "Turkey", but "christian" is "Christian"
    elif not has_capital and not is_listed and sentence.is_name(start):
        return None
    is_surname = sentence[start - 1 - (sentence[start - 1] == ".")] in HONORIFICS
    if sentence.is_hyphenated(start, stop) or sentence.in_a_name(start, stop):
        return None
    if is_surname and sentence.is_capitalised(start):
        return None
    change = sentence.change(start, stop, entry, entry.partner)
    word, *repairs = change.edits
    is_as_listed = word.old == entry.word and not sentence.is_headline
    if is_listed and is_as_listed and not sentence.starts_sentence(start):
        change = change._replace(edits=(word._replace(new=entry.partner), *repairs))
    return if_plausible(sentence.text, change) if sentence.can_ask else change


def with_plurals(entries: Iterable[Entry]) -> Iterator[Entry]:
    """The entries, and then their plurals where both words can have one."""
    listed = list(entries)
    yield from listed
    for entry in listed:
        if (word := _plural(entry.word)) and (partner := _plural(entry.partner)):
            yield entry._replace(word=word, partner=partner)


def _plural(phrase: str) -> str | None:
    """Of its last word. One that the dictionary lacks gets the regular ending."""
    start, space, noun = phrase.rpartition(" ")
    lower = noun.lower()
    if not lower.isascii() or not lower[-1].isalpha() or len(lower) < 2:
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
