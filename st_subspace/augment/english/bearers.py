"""Rule-based coreference: a first name flips if a flipped word may refer to its bearer."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from st_subspace.augment.english import names, origins
from st_subspace.augment.english.pronouns import MASCULINE
from st_subspace.augment.english.referents import EQUATING, PRONOUN_KEYS, is_several
from st_subspace.augment.english.sentence import BE, Sentence
from st_subspace.augment.english.steps import skip_back
from st_subspace.augment.english.subject import ends_sentence, is_someone_else, subject_changes
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import RowChanges
from st_subspace.augment.text.lookup import builtin_table
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas

_REACH = 60  # the most tokens from a name to its pronoun, if the name is a verb's subject
_SHORT_REACH = 22  # the same for any other name
_LONGEST_CLAUSE = 15  # two subjects that are more tokens apart belong to unrelated clauses
# Words that link a person to a description ("John plays a waiter"), or to a name ("a man, John").
_BEFORE_A_DESCRIPTION = EQUATING | word_set(
    "play plays played playing portrays portrayed makes seems"
)
_BEFORE_A_NAME = EQUATING | word_set(", ( : - -- — – \" “ ' name known by played like")
_IN_A_PHRASE = ("DT", "JJ", "JJS", "JJR", "RB", "PRP$", "POS", "NN", "NNP", "CD", "VBG", "VBN")
_VERBS = ("VBZ", "VBD", "VBN", "MD")
_GENERIC_NOUNS = word_set("man woman boy girl guy gal lady gentleman actor actress")
_NEW_CLAUSE = word_set(", ; and but or that who which when while if because as to before after")
_NEW_SUBJECT = word_set("and or but while whereas ;")


class _Bearer(NamedTuple):
    """A person, identified by their name in lower case."""

    first: str
    surname: str  # "" if the text does not give it here


class _NameMention(NamedTuple):
    """A mention of a person: a first name with the rest of the name, or the surname alone."""

    bearer: _Bearer
    is_male: bool
    start: int
    stop: int


class _FlippedWord(NamedTuple):
    """A flipped pronoun, or a flipped noun for one person."""

    is_male: bool
    change: Change


def with_subjects(row: Sequence[Sentence], changes: RowChanges) -> RowChanges:
    """Return the changes, adding those that flip the first name of each text's main person."""
    result = []
    for sentence, existing in zip(row, changes, strict=True):
        added = subject_changes(sentence, existing, partial(_starts_unnamed, sentence, existing))
        result.append(_in_text_order(existing + added) if added else existing)
    return result


def _in_text_order(changes: list[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: change.edits[0].start)


def _starts_unnamed(sentence: Sentence, changes: list[Change]) -> bool:
    """Return whether the first pronoun comes before anyone whom it could refer to."""
    text = _Text(sentence, [change for change in changes if change.key not in names.partners()])
    first = min(index for index, word in text.words.items() if word.change.key in PRONOUN_KEYS)
    return text.referred_to(first) is None


def with_names(row: Sequence[Sentence], changes: RowChanges) -> tuple[RowChanges, set[str]]:
    """Add changes for the first names of the people whom the flipped words refer to.

    Return all changes, and the keys of the flipped words that refer to a named person.
    """
    if all(names.partners().keys().isdisjoint(sentence.lower) for sentence in row):
        return changes, set()
    texts = list(map(_Text, row, changes))
    mentions = [mention for text in texts for mention in text.first_names]
    genders = {mention.is_male for mention in mentions}
    surnames = {mention.bearer.surname: mention for mention in mentions if mention.bearer.surname}
    if surnames:
        for text in texts:
            text.add_surnames(surnames)

    directions: dict[_Bearer, bool] = {}  # the `Change.forward` of each person who flips
    referring: set[str] = set()
    for text in texts:
        # A word without a referent in its text may mean someone in the row's other texts.
        elsewhere: dict[bool, list[_NameMention]] = {}  # by `is_male`
        for index, word in text.words.items():
            referents = text.referred_to(index) if word.is_male in genders else []
            if referents is None and word.is_male not in elsewhere:
                others = (other for other in texts if other is not text)
                referents = [name for other in others for name in other.topics(word.is_male)]
                elsewhere[word.is_male] = referents
            elif referents is None and elsewhere[word.is_male]:
                referring.add(word.change.key)
            for mention in text.with_aliases(referents or []):
                directions[mention.bearer] = word.change.forward
                referring.add(word.change.key)

    for bearer in _misread_bearers(texts):
        directions.pop(bearer, None)
    result = [
        _in_text_order(existing + _name_changes(text, directions))
        for text, existing in zip(texts, changes, strict=True)
    ]
    return result, referring


def _name_changes(text: "_Text", directions: dict[_Bearer, bool]) -> list[Change]:
    """Return the changes that flip the first and middle names of the people in `directions`."""
    by_first_name = {bearer.first: forward for bearer, forward in directions.items()}
    changes = []
    for (first, surname), is_male, start, stop in text.first_names:
        is_same = not surname or (first, surname) in directions or (first, "") in directions
        if first not in by_first_name or not is_same:
            continue
        for index in range(start, max(start + 1, stop - 1)):  # every word but the surname
            entry = names.partners().get(text.sentence[index])
            if entry and entry.forward == is_male and index not in text.changed:
                entry = entry._replace(word=first, forward=by_first_name[first])
                changes.append(text.sentence.change(index, index + 1, entry, entry.partner))
    return changes


def _misread_bearers(texts: list["_Text"]) -> set[_Bearer]:
    """Return the people whose apparent first name must not flip.

    Either both genders bear the name and a pronoun within 6 tokens contradicts its listed gender,
    or it is often a surname and the row calls other people by their surnames alone.
    """
    confirmed, mistaken = set(), set()
    for text in texts:
        for mention in text.first_names:
            sentence, first = text.sentence, mention.bearer.first
            if first in names.OF_BOTH_GENDERS:
                words = (text.words.get(nearby) for nearby in range(mention.stop, mention.stop + 6))
                pronouns = [word for word in words if word and word.change.key in PRONOUN_KEYS]
                if pronouns and pronouns[0].is_male != mention.is_male:
                    mistaken.add(mention.bearer)
            is_introduced = (
                mention.start - 1 in text.words or sentence[mention.start - 1] in _BEFORE_A_NAME
            )
            if mention.bearer.surname or is_introduced or first not in names.OFTEN_SURNAMES:
                confirmed.add(first)
    unsure = {
        mention.bearer
        for text in texts
        for mention in text.first_names
        if mention.bearer.first not in confirmed
    }
    if unsure and any(text.has_lone_surnames() for text in texts):
        mistaken |= unsure
    return mistaken


def _is_naming(between: list[str]) -> bool:
    """Return whether the words between a pronoun and a name equate them, as "name is" does."""
    return (between[0] == "name" or between[0] in EQUATING - {"as"}) and "," not in between


class _Text:
    """A text's flipped words and names by token index, with the rules that link them."""

    def __init__(self, sentence: Sentence, changes: list[Change]) -> None:
        self.sentence = sentence
        self.words: dict[int, _FlippedWord] = {}
        self.changed = {sentence.index_of(change.edits[0]): change for change in changes}
        nouns = builtin_table("gender").entries
        partners = names.partners()
        for index, change in self.changed.items():
            if change.key in PRONOUN_KEYS:
                self.words[index] = _FlippedWord(sentence[index] in MASCULINE, change)
            elif change.key in nouns and not is_several(change.key):
                self.words[index] = _FlippedWord(nouns[change.key].forward, change)
        self._pronouns: dict[bool, dict[int, Change]] = {True: {}, False: {}}  # by `is_male`
        for index, word in self.words.items():
            if word.change.key in PRONOUN_KEYS:
                self._pronouns[word.is_male][index] = word.change
        self.first_names: list[_NameMention] = []
        for index, token in enumerate(sentence.lower):
            if token not in partners:
                continue
            is_taken = index in self.changed or (
                self.first_names and index < self.first_names[-1].stop
            )
            if not is_taken and names.is_first_name(sentence, index):
                self.first_names.append(self._read_name(index, partners[sentence[index]].forward))
        self._by_start = {mention.start: mention for mention in self.first_names}

    def _read_name(self, start: int, is_male: bool) -> _NameMention:
        """Return the mention that starts with this first name, and runs to the surname."""
        sentence, stop = self.sentence, start + 1
        while stop < min(start + 6, len(sentence)) and "\n" not in sentence.gap(stop):
            is_initial = sentence[stop] == "." and len(sentence[stop - 1]) == 1
            if not (is_initial or sentence.is_name(stop) or sentence[stop] in ("de", "van", "von")):
                break
            stop += 1
        surname = sentence[stop - 1] if stop > start + 1 and sentence[stop - 1] != "." else ""
        return _NameMention(_Bearer(sentence[start], surname), is_male, start, stop)

    def add_surnames(self, surnames: dict[str, _NameMention]) -> None:
        """Record each lone surname, such as "Smith", as a mention of its bearer in `surnames`."""
        sentence = self.sentence
        inside = {
            index for mention in self.first_names for index in range(mention.start, mention.stop)
        }
        for index, word in enumerate(sentence.lower):
            if word in surnames and sentence.is_capitalised(index):
                is_alone = self._is_title(index - 1) or not sentence.is_name(index - 1)
                if is_alone and index not in inside and sentence[index - 1] != "the":
                    self._by_start[index] = surnames[word]._replace(start=index, stop=index + 1)

    def with_aliases(self, mentions: list[_NameMention]) -> Iterator[_NameMention]:
        """Yield the mentions, and any name of the same gender that brackets pair with them.

        In "Rick (Humphrey Bogart)", the character and the actor must flip together.
        """
        for mention in mentions:
            yield mention
            if self._by_start.get(mention.start) is not mention:
                continue  # it is in another text
            for start in range(mention.start - 7, mention.stop + 3):
                other = self._by_start.get(start)
                if other and other.is_male == mention.is_male:
                    gap = self.sentence.lower[
                        min(mention.stop, other.stop) : max(mention.start, start)
                    ]
                    if gap in (["("], [",", "("]):
                        yield other

    def has_lone_surnames(self) -> bool:
        """Return whether the text calls anyone by surname alone: "Washington learned of it"."""
        sentence = self.sentence
        return any(
            not sentence.is_name(index - 1)
            and sentence[index + 1] not in BE
            and self._is_a_stranger(index)
            for index in range(len(sentence))
        )

    def topics(self, is_male: bool) -> list[_NameMention]:
        """Return the mentions of this gender that a word in the row's other texts may mean."""
        same_gender = (mention for mention in self._by_start.values() if mention.is_male == is_male)
        return [mention for mention in same_gender if not self._differs_from_pronoun(mention)]

    def referred_to(self, index: int) -> list[_NameMention] | None:
        """Return the mentions that the flipped word at `index` may refer to.

        An empty list means that it refers to someone unnamed. None means that this text has no
        referent, so that another text of the row may have it.
        """
        sentence, word = self.sentence, self.words[index]
        named_after = list(self._named_after(index))
        if word.change.key in PRONOUN_KEYS:
            earlier = self._antecedents(index, _REACH)
            if earlier is None:
                return named_after or None
            return named_after + earlier
        if named_after:
            return named_after
        opening = self._phrase_start(index)
        link = sentence[opening - 1]
        is_describing = link in _BEFORE_A_DESCRIPTION or (link in (",", "(") and opening < index)
        if is_describing and sentence[index + 1] != "'s":
            return self._described_by(index, opening)
        is_known = sentence[opening] in ("the", "this", "that") and index - opening < 3
        if (
            is_known
            and sentence[index] in _GENERIC_NOUNS
            and self._opens_its_sentence(opening, index)
        ):
            return self._antecedents(index, _SHORT_REACH)  # "John came in. The man was tired."
        return [] if sentence.usual_tag(opening) == "PRP$" or sentence[index - 1] == "'s" else None

    def _same_gender_name(self, start: int, index: int) -> _NameMention | None:
        """Return the mention at `start` if it has the gender of the flipped word at `index`."""
        mention = self._by_start.get(start)
        return mention if mention and mention.is_male == self.words[index].is_male else None

    def _named_after(self, index: int) -> Iterator[_NameMention]:
        """Yield the later mentions that name the person of the flipped word at `index`.

        Examples are "her brother John", "he is John", "his name is John" and "In his youth, John".
        """
        sentence, after = self.sentence, index + 1
        is_pronoun = self.words[index].change.key in PRONOUN_KEYS
        if sentence[after] == "." and not ends_sentence(self.sentence, after):
            after += 1
        if not is_pronoun and sentence[after] == "of":  # "the king of Spain, Juan"
            after = next(
                (
                    nearby
                    for nearby in range(after, after + 5)
                    if sentence[nearby] in _BEFORE_A_NAME
                ),
                after,
            )
        start = after
        while after < start + 5 and (sentence[after] in _BEFORE_A_NAME or self._is_title(after)):
            after += 1
        is_separated = is_pronoun and after > start and not _is_naming(sentence.lower[start:after])
        is_owned = after == start and sentence[index] == "his"
        is_owned |= not is_pronoun and sentence[start] == "'s" and sentence[start + 1] != "name"
        mention = None if is_separated or is_owned else self._same_gender_name(after, index)
        is_owner = (
            mention and sentence[mention.stop] in ("'s", "'") and (is_pronoun or after > start)
        )
        if mention and not is_owner:
            yield mention
        if is_pronoun and self._is_in_an_opening_clause(index):
            for comma in range(index + 1, index + 25):
                if ends_sentence(self.sentence, comma):
                    break
                if sentence[comma] == "," and (mention := self._same_gender_name(comma + 1, index)):
                    yield mention
                    break

    def _is_title(self, index: int) -> bool:
        """Return whether the token is a title such as "Dr" or "King", or an abbreviation's stop."""
        word = self.sentence[index]
        is_stop = word == "." and not ends_sentence(self.sentence, index)
        return is_stop or word in names.HONORIFICS or word in names.TITLES

    def _is_in_an_opening_clause(self, index: int) -> bool:
        """Return whether the token is in a sentence's introductory phrase: "In his youth, ..."."""
        for before in range(index - 1, max(-1, index - 12), -1):
            if self.sentence.starts_sentence(before):
                return self.sentence.usual_tag(before) in (
                    "IN",
                    "TO",
                    "WRB",
                    "VBG",
                    "VBN",
                    "JJ",
                    "RB",
                )
        return False

    def _antecedents(self, index: int, reach: int) -> list[_NameMention] | None:
        """Return the earlier mentions that the flipped word at `index` most likely refers to.

        The search goes back up to `reach` tokens, and ends with the nearest sentence that speaks of
        someone of this gender. The result is [] if they are unnamed, and None for nobody.
        """
        sentence, (is_male, change) = self.sentence, self.words[index]
        is_object = "him" in (sentence[index], change.edits[0].new.lower())
        candidates: list[_NameMention] = []
        has_someone = False  # whether anyone, named or not, could be the referent
        has_rival = False  # whether a name of unknown gender stands nearer to the word
        actor = ""  # the subject of the verb whose object the word is, who cannot be meant
        distance = 0  # in sentences
        for before in range(index - 1, max(-1, index - reach), -1):
            if sentence.words[before].islower() and before not in self.words:
                continue  # for speed: such a word is neither a name nor the end of a sentence
            if ends_sentence(self.sentence, before):
                if has_someone:
                    break
                if not ends_sentence(self.sentence, before + 1):  # "?!" counts once
                    distance += 1
                continue
            mention, word = self._same_gender_name(before, index), self.words.get(before)
            if (
                is_object
                and not distance
                and self._has_as_object(mention.stop if mention else before + 1, index)
            ):
                actor = mention.bearer.first if mention else actor
            elif mention:
                is_remote = has_rival or distance > 1 or index - mention.stop > _SHORT_REACH
                is_remote |= self._is_unlikely_referent(mention, index)
                is_other = not is_object and self._differs_from_pronoun(mention)
                is_other |= mention.bearer.first == actor
                if not is_other and (
                    not is_remote or self._is_verb_subject(mention.start, mention.stop)
                ):
                    candidates.append(mention)
                    has_someone = True
            elif word and word.is_male == is_male:
                is_pronoun = word.change.key in PRONOUN_KEYS
                has_someone |= (
                    is_pronoun or sentence.usual_tag(self._phrase_start(before)) != "PRP$"
                )
                if is_pronoun and not is_object:
                    break  # both pronouns mean the same person, whom the earlier has resolved
            elif self._is_a_stranger(before, is_near=not distance):
                has_someone = has_rival = True
                if self._starts_a_clause(before):
                    break
            elif sentence[before + 1] == "'s" and sentence.is_name(before):
                has_rival = True
        return self._likeliest(candidates, is_near=not distance) if has_someone else None

    def _is_unlikely_referent(self, mention: _NameMention, index: int) -> bool:
        """Return whether the name is a poor referent for the word at `index`.

        It is if it stands in a list over 3 tokens away, or modifies a noun: "a Nancy Drew game".
        """
        sentence = self.sentence
        if self._is_in_a_list(mention):
            return index - mention.stop > 3
        is_kind = sentence.usual_tag(mention.start - 1) in ("DT", "JJ", "PRP$")
        is_kind &= sentence.usual_tag(mention.stop) in ("NN", "NNS")
        return is_kind and sentence[mention.stop] not in names.OF_A_PERSON

    def _starts_a_clause(self, index: int) -> bool:
        """Return whether the name that ends at `index` follows a comma or a word such as "but"."""
        start = index
        while start > index - 5 and self.sentence.is_name(start - 1):
            start -= 1
        return self.sentence[start - 1] in _NEW_SUBJECT or self.sentence[start - 1] == ","

    def _likeliest(self, candidates: list[_NameMention], is_near: bool) -> list[_NameMention]:
        """Return the likeliest referents among a sentence's names, which come nearest first.

        Subjects of verbs are preferred. The nearest name is added if there is no subject, or if
        `is_near` says that the referring word is in the same sentence.
        """
        subjects = [
            mention for mention in candidates if self._is_verb_subject(mention.start, mention.stop)
        ]
        if len(subjects) > 1:  # both may be meant in "John said that Peter lost his hat"
            nearest, first = subjects[0], subjects[-1]
            is_apart = self.sentence[nearest.start - 1] in _NEW_SUBJECT
            is_apart |= nearest.start - first.stop > _LONGEST_CLAUSE
            subjects = [nearest] if is_apart else [nearest, first]
        outside_lists = [mention for mention in candidates if not self._is_in_a_list(mention)]
        if is_near:
            return subjects + (outside_lists or candidates)[:1]
        return subjects or outside_lists[:1]

    def _is_verb_subject(self, start: int, after: int) -> bool:
        """Return whether a verb follows the name, perhaps after an aside: "John, a nurse, left"."""
        sentence = self.sentence
        if closing := {"(": ")", ",": ","}.get(sentence[after]):
            ends = (
                nearby + 1 for nearby in range(after + 1, after + 12) if sentence[nearby] == closing
            )
            after = after + 1 if sentence[after + 1] == "who" else next(ends, after)
        if sentence[after] == "'s":
            return sentence.starts_sentence(start)
        if sentence.usual_tag(after) == "RB" or sentence[after] in ("who", ")"):
            after += 1
        tag = sentence.usual_tag(after)  # `sentence.tag` would tag the whole text, which is slow
        is_verb = tag in _VERBS or (tag == "NNS" and "VERB" in lemmas(sentence[after]))
        is_verb |= sentence[after] == "as"
        return is_verb and sentence[start - 1] not in ("by", "of", "with", "from")

    def _is_in_a_list(self, mention: _NameMention) -> bool:
        """Return whether a comma, "and" or "&" joins the mention to another name."""
        sentence, marks = self.sentence, (",", "and", "&")
        before = skip_back(sentence, mention.start - 2, ",")
        follows = sentence[mention.start - 1] in marks and sentence.is_name(before)
        return follows or (sentence[mention.stop] in marks and sentence.is_name(mention.stop + 1))

    def _is_a_stranger(self, index: int, is_near: bool = True) -> bool:
        """Return whether a name of unknown gender, such as "Kurosawa", ends here as a subject.

        Outside the referring word's sentence (`is_near=False`), a name before "is" or "was" counts
        only if it is a listed surname.
        """
        sentence, start = self.sentence, index
        if not sentence.is_name(index) or sentence.is_name(index + 1):
            return False
        while sentence.is_name(start - 1) and start > index - 4:
            start -= 1
        if any(nearby in self._by_start for nearby in range(start, index + 1)):
            return False
        if sentence.usual_tag(start - 1) in ("DT", "IN") or not self._is_verb_subject(
            start, index + 1
        ):
            return False
        is_described = sentence[index + 1] in BE  # "X is ..." is mostly said of a place or a work
        if is_described and sentence[index + 2] in ("his", "her", "where"):
            return False
        return is_near or not is_described or sentence[index] in origins.surnames()

    def _has_as_object(self, after: int, index: int) -> bool:
        """Return whether the pronoun at `index` is the object of a subject ending before `after`.

        In "John met him" it is, so "him" cannot be John.
        """
        between = range(after, index)
        if not 0 < len(between) < 4 or self.sentence[after] in ("'s", "'"):
            return False
        if self.sentence[index - 1] in ("with", "behind", "around", "beside", "near"):
            return False  # "John took it with him"
        return all(self.sentence[nearby] not in _NEW_CLAUSE for nearby in between)

    def _differs_from_pronoun(self, mention: _NameMention) -> bool:
        """Return whether the name cannot be the person of an earlier pronoun: "He met John"."""
        if self.sentence[mention.start - 1] in _BEFORE_A_DESCRIPTION:
            return False
        return is_someone_else(self.sentence, mention.start, self._pronouns[mention.is_male])

    def _phrase_start(self, index: int) -> int:
        """Return the start of the noun phrase that ends here, such as "a very fine young actor"."""
        sentence, start = self.sentence, index
        while start > max(0, index - 8) and sentence.usual_tag(start) not in ("DT", "PRP$"):
            before = start - 1
            is_part = sentence.usual_tag(before) in _IN_A_PHRASE or sentence.is_joining_hyphen(
                before
            )
            if sentence[before] == "'s" and sentence[start] not in ("a", "an", "the"):
                is_part = True
            elif sentence[before] in _BEFORE_A_DESCRIPTION or self._is_a_past_verb(before):
                is_part = False
            if not (is_part or sentence[before] == "and"):
                break
            start = before
        while sentence.usual_tag(start - 1) == "RB" and start > index - 10:
            start -= 1  # "is also a"
        return start

    def _is_a_past_verb(self, index: int) -> bool:
        """Return whether a participle follows a name, and so is a verb: "John married"."""
        return self.sentence.usual_tag(index) == "VBN" and self.sentence.is_name(index - 1)

    def _opens_its_sentence(self, opening: int, index: int) -> bool:
        """Return whether the noun phrase from `opening` to `index` is its sentence's subject."""
        is_first = self.sentence.starts_sentence(opening) or self.sentence[opening - 1] == "but"
        return is_first and self.sentence[index + 1] != "of"

    def _described_by(self, index: int, opening: int) -> list[_NameMention]:
        """Return the mention that the noun phrase from `opening` to `index` describes, if any.

        That is "John" in "John is a waiter" and "John, a waiter".
        """
        sentence = self.sentence
        is_apposed = sentence[opening - 1] in (",", "(")
        subjects = []
        for before in range(opening - 1, max(-1, opening - 40), -1):
            if ends_sentence(self.sentence, before):
                break
            if mention := self._same_gender_name(before, index):
                between = sentence.lower[mention.stop : opening - 1]
                is_aside = between[:1] + between[-1:] == ["(", ")"]
                if between in ([], [")"]) or is_aside:
                    return [mention]
                if (
                    self._is_verb_subject(mention.start, mention.stop)
                    and sentence[mention.stop] != "'s"
                ):
                    subjects.append(mention)
            elif other := self._by_start.get(before):
                if self._is_verb_subject(other.start, other.stop):
                    break
            elif sentence[before] in ("he", "she", "it", "there") or self._is_a_stranger(before):
                break
        is_of_birth = is_apposed and "born" in sentence.lower[max(0, opening - 40) : opening]
        return subjects[:1] if is_of_birth or not is_apposed else []
