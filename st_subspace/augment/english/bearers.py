"""Which first names change with a row's gendered words: those whose bearer a word may refer to."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from st_subspace.augment.english import names, origins
from st_subspace.augment.english.pronouns import MASCULINE
from st_subspace.augment.english.referents import EQUATING, PRONOUN_KEYS, is_several
from st_subspace.augment.english.sentence import BE, Sentence
from st_subspace.augment.english.subject import ends_sentence, is_someone_else, subject_changes
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import RowChanges
from st_subspace.augment.text.lookup import builtin_table
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas

# The most tokens from a name to its pronoun, if the name is a subject and if it is not.
_REACH, _SHORT_REACH = 60, 22
_CLAUSE = 15  # tokens
_PLAYING = EQUATING | word_set("play plays played playing portrays portrayed makes seems")
_NAMING = EQUATING | word_set(", ( : - -- — – \" “ ' name known by played like")
_IN_A_PHRASE = ("DT", "JJ", "JJS", "JJR", "RB", "PRP$", "POS", "NN", "NNP", "CD", "VBG", "VBN")
_VERBS = ("VBZ", "VBD", "VBN", "MD")
_ANYONE = word_set("man woman boy girl guy gal lady gentleman actor actress")
_NEW_CLAUSE = word_set(", ; and but or that who which when while if because as to before after")
_NEW_SUBJECT = word_set("and or but while whereas ;")


class _Bearer(NamedTuple):
    first: str
    surname: str  # "" if the text does not give it here


class _Named(NamedTuple):
    """A first name with what follows of the name, or the bearer's surname alone."""

    bearer: _Bearer
    is_male: bool
    start: int
    stop: int


class _Word(NamedTuple):
    """A flipped pronoun, or a flipped noun for one person."""

    is_male: bool
    change: Change


def with_subjects(row: Sequence[Sentence], changes: RowChanges) -> RowChanges:
    """Return the changes, with those that the first name of each text's subject still needs."""
    result = []
    for sentence, own in zip(row, changes, strict=True):
        added = subject_changes(sentence, own, partial(_starts_unnamed, sentence, own))
        result.append(sorted(own + added, key=lambda one: one.edits[0].start) if added else own)
    return result


def _starts_unnamed(sentence: Sentence, changes: list[Change]) -> bool:
    """Return whether the first pronoun comes before anyone whom it could refer to."""
    text = _Text(sentence, [one for one in changes if one.key not in names.partners()])
    first = min(place for place, word in text.words.items() if word.change.key in PRONOUN_KEYS)
    return text.referred_to(first) is None


def with_names(row: Sequence[Sentence], changes: RowChanges) -> tuple[RowChanges, set[str]]:
    """The changes with those of the names, and the keys of the words that refer to a bearer."""
    partners = names.partners()
    if all(partners.keys().isdisjoint(sentence.lower) for sentence in row):
        return changes, set()
    texts = list(map(_Text, row, changes))
    firsts = [one for text in texts for one in text.firsts]
    genders = {one.is_male for one in firsts}
    if surnames := {one.bearer.surname: one for one in firsts if one.bearer.surname}:
        for text in texts:
            text.add_surnames(surnames)

    directions: dict[_Bearer, bool] = {}
    referring: set[str] = set()
    for text in texts:
        elsewhere: dict[bool, list[_Named]] = {}
        for place, word in text.words.items():
            found = text.referred_to(place) if word.is_male in genders else []
            if found is None and word.is_male in elsewhere:
                referring.update([word.change.key] if elsewhere[word.is_male] else [])
            elif found is None:
                others = (other for other in texts if other is not text)
                found = [one for other in others for one in other.topics(word.is_male)]
                elsewhere[word.is_male] = found
            for one in text.with_asides(found or []):
                directions[one.bearer] = word.change.forward
                referring.add(word.change.key)

    mistaken = _mistaken(texts)
    directions = {one: forward for one, forward in directions.items() if one not in mistaken}
    by_first = {bearer.first: forward for bearer, forward in directions.items()}
    result = []
    for text, own in zip(texts, changes, strict=True):
        added = []
        for (first, surname), is_male, start, stop in text.firsts:
            is_same = not surname or (first, surname) in directions or (first, "") in directions
            if first not in by_first or not is_same:
                continue
            for place in range(start, max(start + 1, stop - 1)):  # with the middle names
                entry = partners.get(text.sentence[place])
                if entry and entry.forward == is_male and place not in text.changed:
                    entry = entry._replace(word=first, forward=by_first[first])
                    added.append(text.sentence.change(place, place + 1, entry, entry.partner))
        result.append(sorted(own + added, key=lambda change: change.edits[0].start))
    return result, referring


def _mistaken(texts: list["_Text"]) -> set[_Bearer]:
    """Those whom the row shows to be of the other gender, or gives only by their surname."""
    shown, mistaken = set(), set()
    for text in texts:
        for one in text.firsts:
            sentence, first = text.sentence, one.bearer.first
            if first in names.OF_BOTH_GENDERS:
                words = (text.words.get(n) for n in range(one.stop, one.stop + 6))
                word = next((w for w in words if w and w.change.key in PRONOUN_KEYS), None)
                mistaken |= {one.bearer} if word and word.is_male != one.is_male else set()
            is_introduced = one.start - 1 in text.words or sentence[one.start - 1] in _NAMING
            if one.bearer.surname or is_introduced or first not in names.OFTEN_SURNAMES:
                shown.add(first)
    unsure = {one.bearer for text in texts for one in text.firsts if one.bearer.first not in shown}
    if unsure and any(text.has_lone_surnames() for text in texts):
        mistaken |= unsure
    return mistaken


def _is_naming(between: list[str]) -> bool:
    """Whether these words say who a pronoun is, as "is" and "name is" do."""
    return (between[0] == "name" or between[0] in EQUATING - {"as"}) and "," not in between


class _Text:
    """One text's flipped `words` and its names, by their places."""

    def __init__(self, sentence: Sentence, changes: list[Change]) -> None:
        self.sentence = sentence
        self.words: dict[int, _Word] = {}
        self.changed = changed = {sentence.place_of(change.edits[0]): change for change in changes}
        nouns, partners = builtin_table("gender").entries, names.partners()
        for place, change in changed.items():
            if change.key in PRONOUN_KEYS:
                self.words[place] = _Word(sentence[place] in MASCULINE, change)
            elif change.key in nouns and not is_several(change.key):
                self.words[place] = _Word(nouns[change.key].forward, change)
        self._pronouns: dict[bool, dict[int, Change]] = {True: {}, False: {}}  # by `is_male`
        for place, word in self.words.items():
            if word.change.key in PRONOUN_KEYS:
                self._pronouns[word.is_male][place] = word.change
        self.firsts: list[_Named] = []
        for place in [n for n, word in enumerate(sentence.lower) if word in partners]:
            is_taken = place in changed or (self.firsts and place < self.firsts[-1].stop)
            if not is_taken and names.is_first_name(sentence, place):
                self.firsts.append(self._named(place, partners[sentence[place]].forward))
        self._by_start = {one.start: one for one in self.firsts}

    def _named(self, start: int, is_male: bool) -> _Named:
        sentence, stop = self.sentence, start + 1
        while stop < min(start + 6, len(sentence)) and "\n" not in sentence.gap(stop):
            is_initial = sentence[stop] == "." and len(sentence[stop - 1]) == 1
            if not (is_initial or sentence.is_name(stop) or sentence[stop] in ("de", "van", "von")):
                break
            stop += 1
        surname = sentence[stop - 1] if stop > start + 1 and sentence[stop - 1] != "." else ""
        return _Named(_Bearer(sentence[start], surname), is_male, start, stop)

    def add_surnames(self, surnames: dict[str, _Named]) -> None:
        """A later "Smith" stands for "John Smith"."""
        sentence = self.sentence
        inside = {place for one in self.firsts for place in range(one.start, one.stop)}
        for place, word in enumerate(sentence.lower):
            if word in surnames and sentence.is_capitalised(place):
                is_alone = self._is_title(place - 1) or not sentence.is_name(place - 1)
                if is_alone and place not in inside and sentence[place - 1] != "the":
                    self._by_start[place] = surnames[word]._replace(start=place, stop=place + 1)

    def with_asides(self, found: list[_Named]) -> Iterator[_Named]:
        """A name in brackets is another name of the one before it, such as the actor's."""
        for one in found:
            yield one
            if self._by_start.get(one.start) is not one:
                continue  # it is in another text
            for start in range(one.start - 7, one.stop + 3):
                if (other := self._by_start.get(start)) and other.is_male == one.is_male:
                    gap = self.sentence.lower[min(one.stop, other.stop) : max(one.start, start)]
                    if gap in (["("], [",", "("]):
                        yield other

    def has_lone_surnames(self) -> bool:
        """Whether people go by their surnames here, as in "Washington learned of it"."""
        sentence = self.sentence
        return any(
            not sentence.is_name(place - 1)
            and sentence[place + 1] not in BE
            and self._is_a_stranger(place)
            for place in range(len(sentence))
        )

    def topics(self, is_male: bool) -> list[_Named]:
        """Those whom a word in another of the row's texts may refer to."""
        alike = (one for one in self._by_start.values() if one.is_male == is_male)
        return [one for one in alike if not self._is_acted_on(one)]

    def referred_to(self, place: int) -> list[_Named] | None:
        """Whom the word here may refer to. None if the text does not say who that is."""
        sentence, word = self.sentence, self.words[place]
        found = list(self._named_after(place))
        if word.change.key in PRONOUN_KEYS:
            earlier = self._antecedents(place, _REACH)
            return found + (earlier or []) if found or earlier is not None else None
        if found:
            return found
        opening = self._phrase_start(place)
        link = sentence[opening - 1]
        is_describing = link in _PLAYING or (link in (",", "(") and opening < place)
        if is_describing and sentence[place + 1] != "'s":
            return self._described(place, opening)
        is_known = sentence[opening] in ("the", "this", "that") and place - opening < 3
        if is_known and sentence[place] in _ANYONE and self._is_subject(opening, place):
            return self._antecedents(place, _SHORT_REACH)  # "John came in. The man was tired."
        return [] if sentence.usual(opening) == "PRP$" or sentence[place - 1] == "'s" else None

    def _alike(self, start: int, place: int) -> _Named | None:
        one = self._by_start.get(start)
        return one if one and one.is_male == self.words[place].is_male else None

    def _named_after(self, place: int) -> Iterator[_Named]:
        """As in "her brother John", "he is John", "his name is John" and "In his youth, John"."""
        sentence, after = self.sentence, place + 1
        is_pronoun = self.words[place].change.key in PRONOUN_KEYS
        if sentence[after] == "." and not ends_sentence(self.sentence, after):
            after += 1
        if not is_pronoun and sentence[after] == "of":  # "the king of Spain, Juan"
            after = next((n for n in range(after, after + 5) if sentence[n] in _NAMING), after)
        start = after
        while after < start + 5 and (sentence[after] in _NAMING or self._is_title(after)):
            after += 1
        is_parted = is_pronoun and after > start and not _is_naming(sentence.lower[start:after])
        is_owned = after == start and sentence[place] == "his"
        is_owned |= not is_pronoun and sentence[start] == "'s" and sentence[start + 1] != "name"
        one = None if is_parted or is_owned else self._alike(after, place)
        is_owner = one and sentence[one.stop] in ("'s", "'") and (is_pronoun or after > start)
        if one and not is_owner:
            yield one
        if is_pronoun and self._is_in_an_opening_clause(place):
            for comma in range(place + 1, place + 25):
                if ends_sentence(self.sentence, comma):
                    break
                if sentence[comma] == "," and (one := self._alike(comma + 1, place)):
                    yield one
                    break

    def _is_title(self, place: int) -> bool:
        word = self.sentence[place]
        is_stop = word == "." and not ends_sentence(self.sentence, place)
        return is_stop or word in names.HONORIFICS or word in names.TITLES

    def _is_in_an_opening_clause(self, place: int) -> bool:
        for before in range(place - 1, max(-1, place - 12), -1):
            if self.sentence.starts_sentence(before):
                return self.sentence.usual(before) in ("IN", "TO", "WRB", "VBG", "VBN", "JJ", "RB")
        return False

    def _antecedents(self, place: int, reach: int) -> list[_Named] | None:
        """The likeliest names in the nearest sentence that speaks of someone of this gender."""
        sentence, (is_male, change) = self.sentence, self.words[place]
        is_object = "him" in (sentence[place], change.edits[0].new.lower())
        found: list[_Named] = []
        has_someone, has_rival, actor = False, False, ""
        distance = 0  # in sentences
        for before in range(place - 1, max(-1, place - reach), -1):
            if sentence.words[before].islower() and before not in self.words:
                continue  # most words, which are no name and no end of a sentence
            if ends_sentence(self.sentence, before):
                if has_someone:
                    break
                distance += not ends_sentence(self.sentence, before + 1)
                continue
            one, word = self._alike(before, place), self.words.get(before)
            if is_object and not distance and self._acts_on(one.stop if one else before + 1, place):
                actor = one.bearer.first if one else actor
            elif one:
                is_remote = has_rival or distance > 1 or place - one.stop > _SHORT_REACH
                is_remote |= self._is_doubtful(one, place)
                is_other = not is_object and self._is_acted_on(one)
                is_other |= one.bearer.first == actor
                if not is_other and (not is_remote or self._acts(one.start, one.stop)):
                    found.append(one)
                    has_someone = True
            elif word and word.is_male == is_male:
                is_pronoun = word.change.key in PRONOUN_KEYS
                has_someone |= is_pronoun or sentence.usual(self._phrase_start(before)) != "PRP$"
                if is_pronoun and not is_object:
                    break  # it goes on from that pronoun, which has found its own name
            elif self._is_a_stranger(before, is_near=not distance):
                has_someone = has_rival = True
                if self._starts_a_clause(before):
                    break
            elif sentence[before + 1] == "'s" and sentence.is_name(before):
                has_rival = True
        return self._likeliest(found, is_near=not distance) if has_someone else None

    def _is_doubtful(self, one: _Named, place: int) -> bool:
        """As a name is that is one of a list, or only says what kind: "a Nancy Drew game"."""
        sentence = self.sentence
        if self._is_in_a_list(one):
            return place - one.stop > 3
        is_kind = sentence.usual(one.start - 1) in ("DT", "JJ", "PRP$")
        is_kind &= sentence.usual(one.stop) in ("NN", "NNS")
        return is_kind and sentence[one.stop] not in names.OF_A_PERSON

    def _starts_a_clause(self, place: int) -> bool:
        """Whether the name that ends here is no part of what an earlier subject says or does."""
        start = place
        while start > place - 5 and self.sentence.is_name(start - 1):
            start -= 1
        return self.sentence[start - 1] in _NEW_SUBJECT or self.sentence[start - 1] == ","

    def _likeliest(self, found: list[_Named], is_near: bool) -> list[_Named]:
        """Of a sentence's names, which come nearest first: its subjects, or the nearest."""
        subjects = [one for one in found if self._acts(one.start, one.stop)]
        if len(subjects) > 1:  # both may be meant in "John said that Peter lost his hat"
            nearest, first = subjects[0], subjects[-1]
            is_apart = self.sentence[nearest.start - 1] in _NEW_SUBJECT
            is_apart |= nearest.start - first.stop > _CLAUSE
            subjects = [nearest] if is_apart else [nearest, first]
        single = [one for one in found if not self._is_in_a_list(one)]
        return subjects + (single or found)[:1] if is_near else subjects or single[:1]

    def _acts(self, start: int, after: int) -> bool:
        """Whether a verb follows this name, perhaps after an aside as in "John, a nurse, left"."""
        sentence = self.sentence
        if closing := {"(": ")", ",": ","}.get(sentence[after]):
            ends = (n + 1 for n in range(after + 1, after + 12) if sentence[n] == closing)
            after = after + 1 if sentence[after + 1] == "who" else next(ends, after)
        if sentence[after] == "'s":
            return sentence.starts_sentence(start)
        after += sentence.usual(after) == "RB" or sentence[after] in ("who", ")")
        tag = sentence.usual(after)  # tags in context would cost a reading of the whole text
        is_verb = tag in _VERBS or (tag == "NNS" and "VERB" in lemmas(sentence[after]))
        is_verb |= sentence[after] == "as"
        return is_verb and sentence[start - 1] not in ("by", "of", "with", "from")

    def _is_in_a_list(self, one: _Named) -> bool:
        sentence, marks = self.sentence, (",", "and", "&")
        before = one.start - 2 - (sentence[one.start - 2] == ",")
        follows = sentence[one.start - 1] in marks and sentence.is_name(before)
        return follows or (sentence[one.stop] in marks and sentence.is_name(one.stop + 1))

    def _is_a_stranger(self, place: int, is_near: bool = True) -> bool:
        """Whether someone acts here whose name has no known gender, such as "Kurosawa"."""
        sentence, start = self.sentence, place
        if not sentence.is_name(place) or sentence.is_name(place + 1):
            return False
        while sentence.is_name(start - 1) and start > place - 4:
            start -= 1
        if any(n in self._by_start for n in range(start, place + 1)):
            return False
        if sentence.usual(start - 1) in ("DT", "IN") or not self._acts(start, place + 1):
            return False
        is_described = sentence[place + 1] in BE  # as places and works mostly are
        if is_described and sentence[place + 2] in ("his", "her", "where"):
            return False
        return is_near or not is_described or sentence[place] in origins.surnames()

    def _acts_on(self, after: int, place: int) -> bool:
        """As "John" does in "John met him", who is therefore someone else."""
        between = range(after, place)
        if not 0 < len(between) < 4 or self.sentence[after] in ("'s", "'"):
            return False
        if self.sentence[place - 1] in ("with", "behind", "around", "beside", "near"):
            return False  # "John took it with him"
        return all(self.sentence[n] not in _NEW_CLAUSE for n in between)

    def _is_acted_on(self, one: _Named) -> bool:
        """As "John" is in "He met John", and so is not that "he"."""
        if self.sentence[one.start - 1] in _PLAYING:
            return False
        return is_someone_else(self.sentence, one.start, self._pronouns[one.is_male])

    def _phrase_start(self, place: int) -> int:
        """Of the noun phrase that ends here, as in "a very fine young actor"."""
        sentence, start = self.sentence, place
        while start > max(0, place - 8) and sentence.usual(start) not in ("DT", "PRP$"):
            before = start - 1
            is_part = sentence.usual(before) in _IN_A_PHRASE or sentence.joined(before)
            if sentence[before] == "'s" and sentence[start] not in ("a", "an", "the"):
                is_part = True
            elif sentence[before] in _PLAYING or self._is_a_past_verb(before):
                is_part = False
            if not (is_part or sentence[before] == "and"):
                break
            start = before
        while sentence.usual(start - 1) == "RB" and start > place - 10:
            start -= 1  # "is also a"
        return start

    def _is_a_past_verb(self, place: int) -> bool:
        return self.sentence.usual(place) == "VBN" and self.sentence.is_name(place - 1)

    def _is_subject(self, opening: int, place: int) -> bool:
        is_first = self.sentence.starts_sentence(opening) or self.sentence[opening - 1] == "but"
        return is_first and self.sentence[place + 1] != "of"

    def _described(self, place: int, opening: int) -> list[_Named]:
        """As "John" is in "John is a waiter" and "John, a waiter"."""
        sentence = self.sentence
        is_apposed = sentence[opening - 1] in (",", "(")
        found = []
        for before in range(opening - 1, max(-1, opening - 40), -1):
            if ends_sentence(self.sentence, before):
                break
            if one := self._alike(before, place):
                between = sentence.lower[one.stop : opening - 1]
                is_aside = between[:1] + between[-1:] == ["(", ")"]
                if between in ([], [")"]) or is_aside:
                    return [one]
                if self._acts(one.start, one.stop) and sentence[one.stop] != "'s":
                    found.append(one)
            elif other := self._by_start.get(before):
                if self._acts(other.start, other.stop):
                    break
            elif sentence[before] in ("he", "she", "it", "there") or self._is_a_stranger(before):
                break
        is_of_birth = is_apposed and "born" in sentence.lower[max(0, opening - 40) : opening]
        return found[:1] if is_of_birth or not is_apposed else []
