"""What the rules ask of a text: word classes in context, names, articles and letter case."""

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
HELPERS = word_set("""
    do does did don't doesn't didn't can could will would shall should may might must cannot can't
    couldn't won't wouldn't shouldn't 'll 'd please
""")
_SMALL_WORDS = word_set("a an the and but or nor of in on at to by for as vs v up 's ’s")
_HEADLINE = 16  # the most tokens that are read on each side of a word
_NEVER_IN_NAMES = ("DT", "IN", "TO", "PRP", "PRP$", "WRB", "WP")
_BEFORE_A_NOUN = ("DT", "PRP$", "JJ", "JJR", "JJS", "CD", "POS", "IN")
_SENTENCE_ENDS = word_set(". ! ? : ; \" “ ‘ ' ( [ - -- — – * • … > |") | {""}
_FIXED_TAGS = {"'s": "POS", "": ".", "to": "TO"} | dict.fromkeys(HELPERS, "MD")
_FIXED_TAGS |= dict.fromkeys(("isn't", "hasn't"), "VBZ") | dict.fromkeys(
    ("aren't", "haven't"), "VBP"
)
_FIXED_TAGS |= dict.fromkeys(("wasn't", "weren't", "hadn't"), "VBD") | {"asleep": "JJ"}
_SOUNDS_LIKE_A_VOWEL = re.compile(
    r"h(?:eir|onest|onou?r|our)|(?!eu|ewe|one\b|once|ubi|uk|unan|uni(?![dmn])|unid[i]|u[rst][aeiou])[aeiouéè]"
)


def article_for(word: str) -> str:
    if re.match(r"([A-Z]{2,3}|[B-DF-HJ-NP-TV-Z]+)s?\b", word):  # read letter by letter
        return "an" if word[0] in "AEFHILMNORSX" else "a"
    return "an" if _SOUNDS_LIKE_A_VOWEL.match(word.lower()) else "a"


def is_plural(phrase: str) -> bool:
    noun = phrase.rpartition(" ")[2]
    return noun not in lemmas(noun).get("NOUN", ()) and not noun.endswith(("ss", "us"))


class Sentence(Tokens):
    """One text, which may hold several sentences."""

    can_ask = False  # whether a rule may answer with a doubt, because a model is there
    recognizer: Recognizer | None = None  # without one, only the rules tell who is a person

    @cached_property
    def shown_names(self) -> dict[tuple[str, ...], bool]:
        """Whether any mention of a name shows a person. Rules fill this in, to search only once."""
        return {}

    def usual(self, place: int) -> str:
        """The word's most frequent tag, whatever its context."""
        word, tags = self[place], usual_tags()
        if found := _FIXED_TAGS.get(word):
            return found
        if not word[0].isalnum():
            return "NN" if word[0] == HIDDEN else "."
        if self.is_capitalised(place) and not self.starts_sentence(place) and not self.is_headline:
            return "PRP" if word == "i" else "NNP"
        if word[0].isdigit():
            return "CD"
        guess = "NNP" if self.is_capitalised(place) else "NNS" if word.endswith("s") else "NN"
        return tags.get(word) or {"ly": "RB", "ed": "VBN", "ng": "VBG"}.get(word[-2:], guess)

    def tag(self, place: int) -> str:
        """The Penn tag in context."""
        if not 0 <= place < len(self):
            return "."
        return self._tags[place]

    @cached_property
    def _tags(self) -> list[str]:
        tags: list[str] = []
        before, opener, has_verb = -1, "", False
        for place in range(len(self)):
            tag = self._in_context(
                place, before, tags[before] if before >= 0 else ".", opener, has_verb
            )
            tags.append(tag)
            before = before if tag == "RB" else place
            opener = self[place] if tag in ("DT", "CD") else opener if tag[0] in "NJ" else ""
            has_verb = tag in ("VBZ", "VBP", "VBD", "MD") or (has_verb and tag not in (".", "CC"))
        return tags

    def _in_context(
        self, place: int, before: int, earlier: str, opener: str, has_verb: bool
    ) -> str:
        word, tag, previous, later = (
            self[place],
            self.usual(place),
            self[before],
            self.usual(place + 1),
        )
        if word in BE or word in HAVE or tag[0] not in "NVJ" or tag.startswith("NNP"):
            return tag
        classes = lemmas(word)
        is_base = word in classes.get("VERB", ())
        if is_base and (previous in HELPERS or previous in ("i", "you", "we", "they")):
            return "VB" if previous in HELPERS else "VBP"
        if is_base and earlier == "TO" and (tag[0] == "V" or later in ("DT", "PRP$", "PRP")):
            return "VB"
        if tag in ("VBD", "VBN"):
            if (
                word in classes.get("NOUN", ())
                and previous in ("a", "an", "the")
                and later[0] not in "NJ"
            ):
                return "NN"
            passive = previous in BE or previous in HAVE or self[place + 1] == "by"
            return (
                "VBD"
                if not passive and earlier[0] in "NPW" and earlier not in ("PRP$", "POS")
                else "VBN"
            )
        stands_alone = previous in ("that", "this", "these", "those", "all", "both", "her")
        expects_noun = earlier in _BEFORE_A_NOUN and not stands_alone
        if tag in ("VB", "VBP", "VBZ") and "NOUN" in classes and expects_noun:
            return "NNS" if tag == "VBZ" else "NN"
        if tag == "NNS" and "VERB" in classes and later not in ("VBP", "VBD", "MD"):
            after_subject = earlier in ("NN", "NNP") and not has_verb and self[place + 1] != "of"
            if (
                previous in ("he", "she", "it", "who")
                or after_subject
                or (earlier == "NN" and opener in ("a", "an"))
            ):
                return "VBZ"
        if is_base and earlier == "NNS" and not has_verb:
            return "VBP"
        return tag

    def is_capitalised(self, place: int) -> bool:
        return self.written(place)[:1].isupper()

    def starts_sentence(self, place: int) -> bool:
        is_title = self[place - 1] == "." and self[place - 2] in ("mr", "mrs", "ms", "dr", "st")
        return (self[place - 1] in _SENTENCE_ENDS and not is_title) or "\n" in self.gap(place)

    @cached_property
    def is_headline(self) -> bool:
        """Whether capitals tell nothing, because even common words have them."""
        if any(len(word) > 3 and word.isalpha() and not word[0].isupper() for word in self.words):
            return False
        long = [word for word in self.words if len(word) > 3 and word.isalpha()]
        common = [word for word in long if word.lower() in usual_tags()]
        if not common:
            return False
        is_prose = any(word.islower() and word not in _SMALL_WORDS for word in self.words)
        return self.text.isupper() or (len(common) > 2 and not is_prose)

    @cached_property
    def is_terse(self) -> bool:
        """Whether the text may drop small words, as a headline does: it has no closing mark."""
        return self.is_headline or not self.text.rstrip("\"”’') \n").endswith((".", "!", "?"))

    def in_headline(self, place: int) -> bool:
        """Whether the text is a headline, or this word is in one that stands among prose."""
        if self.is_headline:
            return True
        start, stop = place, place + 1
        while start > place - _HEADLINE and self._fits_a_headline(start - 1, start):
            start -= 1
        if not self.starts_sentence(start) or self.words[start].islower():
            return False
        while stop < place + _HEADLINE and self._fits_a_headline(stop, stop):
            stop += 1
        if stop - start < 3 or self[start - 1] in ('"', "“", "‘", "'", "(", "["):  # a work's name
            return False
        tags = [usual_tags().get(self[n]) for n in range(start, stop) if self.is_capitalised(n)]
        runs_on = self.written(stop).islower() and "\n" not in self.gap(stop)
        has_small_capitals = any(
            self.is_capitalised(n)
            and self[n] != "i"
            and usual_tags().get(self[n]) in _NEVER_IN_NAMES
            for n in range(start + 1, stop)
        )
        return sum(map(bool, tags)) > 2 and (has_small_capitals or not runs_on)

    def _fits_a_headline(self, place: int, edge: int) -> bool:
        word = self.written(place)
        if not word or "\n" in self.gap(edge):
            return False
        is_mark = word in (",", "&", "'", "’") or self.joined(place)
        return is_mark or word[0].isupper() or word[0].isdigit() or word in _SMALL_WORDS

    def is_name(self, place: int) -> bool:
        """Whether a neighbour looks like part of a proper name."""
        if not self.is_capitalised(place) or self[place] == "i":
            return False
        if self.is_headline or self.starts_sentence(place) or self.written(place).isupper():
            return not usual_tags().get(self[place], "NNP").replace("NNP", "")
        return True

    def in_a_name(self, start: int, stop: int) -> bool:
        """Whether the capitalised words from `start` to `stop` belong to a longer proper name."""
        if not self.is_capitalised(start):
            return False
        if self.is_name(start - 1) or (self.is_name(stop) and "\n" not in self.gap(stop)):
            return True
        if self.is_headline:
            return False
        before = (
            self[start - 1] == "of" and self.is_capitalised(start - 2) and self.is_name(start - 2)
        )
        return before or (self[stop] == "of" and self.is_name(stop + 1))

    def is_hyphenated(self, start: int, stop: int) -> bool:
        return self.joined(start - 1) or self.joined(stop)

    def joined(self, place: int) -> bool:
        """Whether this token is a hyphen between two words."""
        inside = self[place] in ("-", "‐", "‑") and 0 < place < len(self) - 1
        return inside and not self.gap(place) and not self.gap(place + 1)

    def is_inside_a_word(self, place: int) -> bool:
        """Whether this is a mark that ends nothing, as in "U.S.", "1,000" and "well-known"."""
        mark = self[place]
        if mark in ("$", "%", "&") or self.joined(place):
            return True
        if mark not in (".", ",", ":") or not 0 < place < len(self) - 1:
            return False
        is_initial = (
            len(self[place - 1]) == 1 and self[place - 1].isalpha() and self[place - 1] != "i"
        )
        is_short = mark == "." and (is_initial or not self.starts_sentence(place + 1))
        return is_short or (self[place + 1].isdigit() and not self.gap(place + 1))

    def change(self, start: int, stop: int, entry: Entry, new: str, *others: Edit) -> Change:
        """The word's edit and its apostrophe's, and that of an "a" unless `others` deal with it."""
        edits = [self.edit(start, stop, new, entry.source), *others, *self.possessive(stop, new)]
        place = start - 1 - (self[start - 1] in ('"', "“", "‘", "'", "(", "[", "*"))
        if self[place] in ("a", "an") and not others and self[place] != article_for(new):
            is_letter = self.written(place) == "A" and not self.starts_sentence(place)
            if not is_letter or self.is_headline:
                edits.append(self.edit(place, place + 1, article_for(new)))
        return Change(entry.word.lower(), entry.forward, entry.confidence, tuple(edits))

    def possessive(self, place: int, owner: str) -> list[Edit]:
        """The edit that an apostrophe here needs, once the word before it is `owner`."""
        mark, owner = self.written(place), owner.lower()
        if self[place] == "'s" and owner.endswith("s") and is_plural(owner):
            if owner in origins.first_names() or owner in origins.surnames():
                return []  # "Douglas" is one person
            is_verb = self.usual(place + 1) in ("DT", "VBG", "VBN", "IN", "PRP$")
            return [] if is_verb else [self.edit(place, place + 1, mark[0])]
        if self[place] != "'" or not self[place - 1].endswith("s") or owner.endswith("s"):
            return []
        if " " in self.gap(place):
            return []  # it opens a quotation
        earlier = range(max(0, place - 80), place - 1)
        opens = (n for n in earlier if self[n] in ("'", "‘") and (not n or self.gap(n)))
        if any(not self.gap(n + 1) for n in opens):
            return []  # it closes a quotation
        ending = "S" if self.written(place - 1).isupper() else "s"
        return [Edit(self.start(place), self.end(place), mark, mark + ending, "grammar")]
