"""Find a noun's phrase, and the forms that its determiner and verb take in the other number."""

from collections.abc import Sequence
from typing import NamedTuple

from st_subspace.augment.english.sentence import POSSESSIVES, Sentence, article_for
from st_subspace.augment.text.edits import Change, Edit
from st_subspace.augment.text.lookup import Entry
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import forms, lemmas, usual_tags

_REACH = 60  # tokens that are searched for a verb or a pronoun
_FOR_EITHER_NUMBER = POSSESSIVES | word_set("the 's no any")
FINITE = ("VBZ", "VBP", "VBD", "MD")
CLAUSE_OPENERS = word_set("""
    that because while when if although though whether since as after before until unless where
    but
""")
PLURAL = {"this": "these", "that": "those"}
PLURAL |= {"is": "are", "was": "were", "has": "have", "does": "do"}
PLURAL |= {"isn't": "aren't", "wasn't": "weren't", "hasn't": "haven't", "doesn't": "don't"}
SINGULAR = {plural: singular for singular, plural in PLURAL.items()}


class Phrase(NamedTuple):
    """A noun phrase whose number is to change.

    The noun runs from token `start` to `stop`. Its modifiers begin at `first`.
    """

    sentence: Sentence
    first: int
    start: int
    stop: int
    determiner: str  # or "" for none
    entry: Entry
    to_plural: bool

    @classmethod
    def around(cls, sentence: Sentence, start: int, stop: int, entry: Entry) -> "Phrase | None":
        """Return the phrase of the word at `start`, or None unless the word is its head noun."""
        if not _is_head(sentence, start, stop):
            return None
        plurals = forms(sentence[start]).get("NNS", ())
        to_plural = entry.partner in plurals or entry.partner == "people"
        first = _phrase_start(sentence, start)
        word = sentence[first - 1]
        is_demonstrative = word == "that" and to_plural and sentence.starts_sentence(first - 1)
        has_determiner = is_demonstrative or sentence.tag(first - 1) in ("DT", "PRP$", "POS")
        return cls(sentence, first, start, stop, word if has_determiner else "", entry, to_plural)

    @property
    def opening(self) -> int:
        """The index of the phrase's first token, including the determiner."""
        return self.first - 1 if self.determiner else self.first

    def change(self, edits: Sequence[Edit]) -> Change:
        """Bundle the edits into a `Change` for this noun."""
        noun = self.sentence[self.start]
        return Change(noun, self.entry.forward, self.entry.confidence, tuple(edits))

    def edits(self) -> list[Edit] | None:
        """Return the edits to the noun and its determiner, or None if that has no other number."""
        sentence, first, word = self.sentence, self.first, self.determiner
        noun = sentence.edit(self.start, self.stop, self.entry.partner, self.entry.source)
        if word in ("a", "an"):
            return self._without_article(noun) if self.to_plural else None
        if not word and not self.to_plural:
            return self._with_article(noun)
        if agreeing := (PLURAL if self.to_plural else SINGULAR).get(word):
            return [noun, sentence.edit(first - 1, first, agreeing)]
        return [noun] if not word or word in _FOR_EITHER_NUMBER else None

    def _with_article(self, noun: Edit) -> list[Edit] | None:
        """Return the edits that also insert "a" or "an", or None if its position is unclear."""
        sentence, leading = self.sentence, self._leading(noun)
        # An adverb or a participle may belong to the phrase, and the article would come after it.
        before = sentence.tag(self.first - 1)
        opens = before in ("VBG", "VBN", "VBD") and sentence.starts_sentence(self.first - 1)
        opens |= before in ("VBG", "VBN", "VBD") and _is_inside_a_phrase(sentence, self.first - 1)
        if before[0] in "RJ" or opens or sentence[self.first] == "other":
            return None
        article, offset = article_for(leading), sentence.start(self.first)
        if sentence.starts_sentence(self.first) and not leading.islower():
            article = article.upper() if sentence.text.isupper() else article.title()
            word = sentence[self.first]
            is_common = bool(lemmas(word)) and (word in usual_tags() or self.first == self.start)
            if is_common and leading.istitle() and not sentence.is_headline:
                leading = leading.lower()
        return [*self._led_by(leading, noun), Edit(offset, offset, "", f"{article} ", "grammar")]

    def _without_article(self, noun: Edit) -> list[Edit] | None:
        """Return the edits that also remove "a" or "an", or None if markup is in the way."""
        sentence, leading = self.sentence, self._leading(noun)
        if not sentence.gap(self.first).isspace() or "\x1f" in sentence.gap(self.first):
            return None
        if sentence.is_capitalised(self.opening) and leading.islower():  # but not "iPhone"
            leading = leading[0].upper() + leading[1:]
        begins, ends = sentence.start(self.opening), sentence.start(self.first)
        removed = Edit(begins, ends, sentence.text[begins:ends], "", "grammar")
        return [*self._led_by(leading, noun), removed]

    def _leading(self, noun: Edit) -> str:
        """Return the phrase's first word after the determiner, as it will be written."""
        return noun.new if self.first == self.start else self.sentence.written(self.first)

    def _led_by(self, leading: str, noun: Edit) -> list[Edit]:
        """Return the noun's edit, plus any edit needed to write the first word as `leading`.

        That word gains or loses its capital when an article is removed or added before it.
        """
        if self.first == self.start:
            return [noun._replace(new=leading)]
        word = self.sentence.edit(self.first, self.first + 1, leading)._replace(new=leading)
        return [noun] if leading == self._leading(noun) else [noun, word]


def verb_edit(sentence: Sentence, index: int, to_plural: bool) -> Edit | None:
    """Return the edit that puts a verb in the new number, or None if it is no verb in the old."""
    verb = sentence[index]
    new = (PLURAL if to_plural else SINGULAR).get(verb)
    if not new:
        verb_forms = forms(lemmas(verb).get("VERB", ("",))[0])
        old_tag, new_tag = ("VBZ", "VBP") if to_plural else ("VBP", "VBZ")
        if verb == "am" or verb not in verb_forms.get(old_tag, ()) or new_tag not in verb_forms:
            return None
        new = verb_forms[new_tag][0]
    if "’" in sentence.written(index):
        new = new.replace("'", "’")
    return sentence.edit(index, index + 1, new)


def rest_of_sentence(sentence: Sentence, start: int) -> range:
    """Return the token indices from `start` to the end of its sentence, at most 60."""
    ends = (
        index
        for index in range(start, start + _REACH)
        if sentence[index] in ("", ".", "!", "?", ";")
    )
    return range(start, next(ends, start + _REACH))


def _is_inside_a_phrase(sentence: Sentence, participle: int) -> bool:
    """Return whether only modifiers separate it from a determiner: "the most badly made films"."""
    earlier = range(participle - 1, participle - 6, -1)
    index = next((other for other in earlier if sentence.tag(other)[0] not in "RJ"), -1)
    return sentence.tag(index) in ("DT", "PRP$", "CD") and index < participle - 1


def _is_head(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the word is the main noun of its phrase, unlike "dog" in "dog food"."""
    if sentence.tag(start) not in ("NN", "NNS") or sentence.is_hyphenated(start, stop):
        return False
    after = sentence.tag(stop)
    could_be_noun = sentence[stop] in lemmas(sentence[stop]).get("NOUN", ())
    modifies = after[0] == "N" or (after == "JJ" and sentence.tag(stop + 1)[0] == "N")
    modifies |= could_be_noun and sentence.tag(start) == "NN" and after in ("JJ", "VBP")
    return (
        not modifies
        and after not in ("CD", "VB")
        and "/" not in (sentence[start - 1], sentence[stop])
    )


def _phrase_start(sentence: Sentence, index: int) -> int:
    """Return the index of the first modifier before the noun at `index`, or else `index`."""
    for first in range(index, max(0, index - 12), -1):
        tag, before = sentence.tag(first - 1), sentence.tag(first - 2)
        is_participle = tag in ("VBG", "VBN", "VBD") and before in ("DT", "JJ", "PRP$", "CD")
        is_list = sentence[first - 1] in ("and", ",") and before == sentence.tag(first) == "JJ"
        is_list &= sentence[first - 3] != "to"
        is_degree = tag == "RB" and sentence.tag(first) == "JJ" and before == "DT"
        is_joined = any(sentence.is_joining_hyphen(first - back) for back in range(3))
        is_modifier = tag in ("JJ", "JJR", "JJS", "NN", "NNP")
        if not (is_modifier or is_participle or is_list or is_degree or is_joined):
            return first
    return max(0, index - 12)
