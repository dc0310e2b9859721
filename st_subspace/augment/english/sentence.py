"""A tokenised text with what the rules need to know: part-of-speech tags, names and letter case."""

import re
from functools import cached_property

from st_subspace.augment.english import origins
from st_subspace.augment.text.edits import Change, Edit
from st_subspace.augment.text.lookup import Entry
from st_subspace.augment.text.recognition import Recognizer
from st_subspace.augment.text.tokens import HIDDEN, Tokens
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas, usual_tags

POSSESSIVES = word_set("my your his her its our their whose")
SUBJECTS = word_set("i you he she it we they who")
BE = word_set("am is are was were be been being isn't aren't wasn't weren't 're 'm")
HAVE = word_set("have has had having 've haven't hasn't hadn't")
# Auxiliaries and modals, after which a verb has its base form.
AUXILIARIES = word_set("""
    do does did don't doesn't didn't can could will would shall should may might must cannot can't
    couldn't won't wouldn't shouldn't 'll 'd please
""")
_SMALL_WORDS = word_set("a an the and but or nor of in on at to by for as vs v up 's ’s")
_HEADLINE_REACH = 16  # the most tokens that are read on each side of a word
_NEVER_IN_NAMES = ("DT", "IN", "TO", "PRP", "PRP$", "WRB", "WP")
_BEFORE_A_NOUN = ("DT", "PRP$", "JJ", "JJR", "JJS", "CD", "POS", "IN")
_SENTENCE_ENDS = word_set(". ! ? : ; \" “ ‘ ' ( [ - -- — – * • … > |") | {""}
_FIXED_TAGS = {"'s": "POS", "": ".", "to": "TO"} | dict.fromkeys(AUXILIARIES, "MD")
_FIXED_TAGS |= {"isn't": "VBZ", "hasn't": "VBZ", "aren't": "VBP", "haven't": "VBP"}
_FIXED_TAGS |= dict.fromkeys(("wasn't", "weren't", "hadn't"), "VBD") | {"asleep": "JJ"}
_TAG_BY_ENDING = {"ly": "RB", "ed": "VBN", "ng": "VBG"}  # for words that the dictionary lacks
_SOUNDS_LIKE_A_VOWEL = re.compile(
    r"h(?:eir|onest|onou?r|our)|(?!eu|ewe|one\b|once|ubi|uk|unan|uni(?![dmn])|unid[i]|u[rst][aeiou])[aeiouéè]"
)


def article_for(word: str) -> str:
    """Return "a" or "an", by how the word is pronounced."""
    if re.match(r"([A-Z]{2,3}|[B-DF-HJ-NP-TV-Z]+)s?\b", word):  # an acronym, read by letters
        return "an" if word[0] in "AEFHILMNORSX" else "a"
    return "an" if _SOUNDS_LIKE_A_VOWEL.match(word.lower()) else "a"


def is_plural(phrase: str) -> bool:
    """Guess whether the last word of a noun phrase is a plural."""
    noun = phrase.rpartition(" ")[2]
    return noun not in lemmas(noun).get("NOUN", ()) and not noun.endswith(("ss", "us"))


class Sentence(Tokens):
    """The tokens of an English text, which may hold several sentences.

    Methods take token indices. An index outside the text reads as an empty token.
    """

    has_masked_model = False  # whether a masked language model is available to settle a `Doubt`
    recognizer: Recognizer | None = None  # finds people's names; if None, rules alone do

    @cached_property
    def shown_names(self) -> dict[tuple[str, ...], bool]:
        """A cache, filled by the name rules, of whether each name is used for a person here."""
        return {}

    def usual_tag(self, index: int) -> str:
        """Return the word's most frequent Penn tag, ignoring the words around it."""
        word, tags = self[index], usual_tags()
        if fixed_tag := _FIXED_TAGS.get(word):
            return fixed_tag
        if not word[0].isalnum():
            return "NN" if word[0] == HIDDEN else "."
        if self.is_capitalised(index) and not self.starts_sentence(index) and not self.is_headline:
            return "PRP" if word == "i" else "NNP"
        if word[0].isdigit():
            return "CD"
        if known_tag := tags.get(word) or _TAG_BY_ENDING.get(word[-2:]):
            return known_tag
        if self.is_capitalised(index):
            return "NNP"
        return "NNS" if word.endswith("s") else "NN"

    def tag(self, index: int) -> str:
        """Return the word's Penn tag in its context, or "." outside the text."""
        if not 0 <= index < len(self):
            return "."
        return self._tags[index]

    @cached_property
    def _tags(self) -> list[str]:
        """The tags of all tokens, assigned from left to right."""
        tags: list[str] = []
        previous, previous_tag = "", "."
        determiner = ""
        has_verb = False
        for index in range(len(self)):
            tag = self._in_context(index, previous, previous_tag, determiner, has_verb)
            tags.append(tag)
            if tag != "RB":
                previous, previous_tag = self[index], tag
            if tag in ("DT", "CD"):
                determiner = self[index]
            elif tag[0] not in "NJ":
                determiner = ""
            if tag in ("VBZ", "VBP", "VBD", "MD"):
                has_verb = True
            elif tag in (".", "CC"):
                has_verb = False
        return tags

    def _in_context(
        self, index: int, previous: str, previous_tag: str, determiner: str, has_verb: bool
    ) -> str:
        """Return a token's tag, correcting its usual tag between noun and verb by the context.

        `previous` is the last word that is no adverb. `determiner` opened the current noun phrase,
        if any, and `has_verb` says whether the clause already has a finite verb.
        """
        word, tag = self[index], self.usual_tag(index)
        next_tag = self.usual_tag(index + 1)
        if word in BE or word in HAVE or tag[0] not in "NVJ" or tag.startswith("NNP"):
            return tag
        classes = lemmas(word)
        is_base = word in classes.get("VERB", ())
        if is_base and (previous in AUXILIARIES or previous in ("i", "you", "we", "they")):
            return "VB" if previous in AUXILIARIES else "VBP"
        if (
            is_base
            and previous_tag == "TO"
            and (tag[0] == "V" or next_tag in ("DT", "PRP$", "PRP"))
        ):
            return "VB"
        if tag in ("VBD", "VBN"):
            is_after_article = previous in ("a", "an", "the")
            if is_after_article and word in classes.get("NOUN", ()) and next_tag[0] not in "NJ":
                return "NN"
            is_participle = previous in BE or previous in HAVE or self[index + 1] == "by"
            follows_subject = previous_tag[0] in "NPW" and previous_tag not in ("PRP$", "POS")
            return "VBD" if follows_subject and not is_participle else "VBN"
        stands_alone = previous in ("that", "this", "these", "those", "all", "both", "her")
        expects_noun = previous_tag in _BEFORE_A_NOUN and not stands_alone
        if tag in ("VB", "VBP", "VBZ") and "NOUN" in classes and expects_noun:
            return "NNS" if tag == "VBZ" else "NN"
        if tag == "NNS" and "VERB" in classes and next_tag not in ("VBP", "VBD", "MD"):
            after_subject = (
                previous_tag in ("NN", "NNP") and not has_verb and self[index + 1] != "of"
            )
            if (
                previous in ("he", "she", "it", "who")
                or after_subject
                or (previous_tag == "NN" and determiner in ("a", "an"))
            ):
                return "VBZ"
        if is_base and previous_tag == "NNS" and not has_verb:
            return "VBP"
        return tag

    def is_capitalised(self, index: int) -> bool:
        return self.written(index)[:1].isupper()

    def starts_sentence(self, index: int) -> bool:
        """Return whether the token starts a sentence, line, quotation or bracket."""
        is_title = self[index - 1] == "." and self[index - 2] in ("mr", "mrs", "ms", "dr", "st")
        return (self[index - 1] in _SENTENCE_ENDS and not is_title) or "\n" in self.gap(index)

    @cached_property
    def is_headline(self) -> bool:
        """Whether the text is in title case or capitals, so that a capital does not mark a name."""
        if any(len(word) > 3 and word.isalpha() and not word[0].isupper() for word in self.words):
            return False
        long_words = [word for word in self.words if len(word) > 3 and word.isalpha()]
        common = [word for word in long_words if word.lower() in usual_tags()]
        if not common:
            return False
        is_prose = any(word.islower() and word not in _SMALL_WORDS for word in self.words)
        return self.text.isupper() or (len(common) > 2 and not is_prose)

    @cached_property
    def is_terse(self) -> bool:
        """Whether the text may omit small words: it is a headline, or lacks final punctuation."""
        return self.is_headline or not self.text.rstrip("\"”’') \n").endswith((".", "!", "?"))

    def in_headline(self, index: int) -> bool:
        """Return whether the token is in a headline: the whole text, or a run of title case."""
        if self.is_headline:
            return True
        start, stop = index, index + 1
        while start > index - _HEADLINE_REACH and self._fits_a_headline(start - 1, start):
            start -= 1
        if not self.starts_sentence(start) or self.words[start].islower():
            return False
        while stop < index + _HEADLINE_REACH and self._fits_a_headline(stop, stop):
            stop += 1
        if stop - start < 3 or self[start - 1] in ('"', "“", "‘", "'", "(", "["):  # a work's name
            return False
        tags = [
            usual_tags().get(self[other])
            for other in range(start, stop)
            if self.is_capitalised(other)
        ]
        runs_on = self.written(stop).islower() and "\n" not in self.gap(stop)
        has_small_capitals = any(
            self.is_capitalised(other)
            and self[other] != "i"
            and usual_tags().get(self[other]) in _NEVER_IN_NAMES
            for other in range(start + 1, stop)
        )
        return sum(map(bool, tags)) > 2 and (has_small_capitals or not runs_on)

    def _fits_a_headline(self, index: int, edge: int) -> bool:
        """Return whether the token can extend a headline, with no line break before `edge`."""
        word = self.written(index)
        if not word or "\n" in self.gap(edge):
            return False
        is_mark = word in (",", "&", "'", "’") or self.is_joining_hyphen(index)
        return is_mark or word[0].isupper() or word[0].isdigit() or word in _SMALL_WORDS

    def is_name(self, index: int) -> bool:
        """Return whether the token looks like part of a proper name."""
        if not self.is_capitalised(index) or self[index] == "i":
            return False
        if self.is_headline or self.starts_sentence(index) or self.written(index).isupper():
            # Any word has a capital here, so it must be unknown or known only as a name.
            return usual_tags().get(self[index], "NNP") in ("NNP", "")
        return True

    def in_a_name(self, start: int, stop: int) -> bool:
        """Return whether the tokens from `start` to `stop` are part of a longer proper name."""
        if not self.is_capitalised(start):
            return False
        if self.is_name(start - 1) or (self.is_name(stop) and "\n" not in self.gap(stop)):
            return True
        if self.is_headline:
            return False
        follows_name = (
            self[start - 1] == "of" and self.is_capitalised(start - 2) and self.is_name(start - 2)
        )
        return follows_name or (self[stop] == "of" and self.is_name(stop + 1))

    def is_hyphenated(self, start: int, stop: int) -> bool:
        """Return whether a hyphen joins these tokens to the word before or after them."""
        return self.is_joining_hyphen(start - 1) or self.is_joining_hyphen(stop)

    def is_joining_hyphen(self, index: int) -> bool:
        """Return whether the token is a hyphen between two words."""
        inside = self[index] in ("-", "‐", "‑") and 0 < index < len(self) - 1
        return inside and not self.gap(index) and not self.gap(index + 1)

    def is_inside_a_word(self, index: int) -> bool:
        """Return whether the token is punctuation within a word: "U.S.", "1,000", "well-known"."""
        mark = self[index]
        if mark in ("$", "%", "&") or self.is_joining_hyphen(index):
            return True
        if mark not in (".", ",", ":") or not 0 < index < len(self) - 1:
            return False
        is_initial = (
            len(self[index - 1]) == 1 and self[index - 1].isalpha() and self[index - 1] != "i"
        )
        is_abbreviation = mark == "." and (is_initial or not self.starts_sentence(index + 1))
        return is_abbreviation or (self[index + 1].isdigit() and not self.gap(index + 1))

    def change(self, start: int, stop: int, entry: Entry, new: str, *repairs: Edit) -> Change:
        """Return the change that writes `new` for these tokens, with the given `repairs`.

        A possessive apostrophe after the word is adjusted. So is "a" or "an" before it, unless
        `repairs` are given.
        """
        edits = [self.edit(start, stop, new, entry.source), *repairs, *self.possessive(stop, new)]
        index = start - 1 - (self[start - 1] in ('"', "“", "‘", "'", "(", "[", "*"))
        if self[index] in ("a", "an") and not repairs and self[index] != article_for(new):
            is_letter = self.written(index) == "A" and not self.starts_sentence(index)
            if not is_letter or self.is_headline:
                edits.append(self.edit(index, index + 1, article_for(new)))
        return Change(entry.word.lower(), entry.forward, entry.confidence, tuple(edits))

    def possessive(self, index: int, owner: str) -> list[Edit]:
        """Return the edits that a possessive at `index` needs once `owner` is the word before it.

        For example, "dog's" becomes "dogs'", and the reverse.
        """
        mark, owner = self.written(index), owner.lower()
        if self[index] == "'s" and owner.endswith("s") and is_plural(owner):
            if owner in origins.first_names() or owner in origins.surnames():
                return []  # "Douglas" is one person
            is_verb = self.usual_tag(index + 1) in ("DT", "VBG", "VBN", "IN", "PRP$")
            return [] if is_verb else [self.edit(index, index + 1, mark[0])]
        if self[index] != "'" or not self[index - 1].endswith("s") or owner.endswith("s"):
            return []
        if " " in self.gap(index):
            return []  # it opens a quotation
        earlier = range(max(0, index - 80), index - 1)
        opens = (
            other
            for other in earlier
            if self[other] in ("'", "‘") and (other == 0 or self.gap(other))
        )
        if any(not self.gap(other + 1) for other in opens):
            return []  # it closes a quotation
        ending = "S" if self.written(index - 1).isupper() else "s"
        return [Edit(self.start(index), self.end(index), mark, mark + ending, "grammar")]
