"""The subject of a text such as a biography: the person whom its pronouns refer to."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import compress
from typing import NamedTuple

from st_subspace.augment.english import evidence, names, namesakes, origins, people
from st_subspace.augment.english.pronouns import MASCULINE
from st_subspace.augment.english.referents import EQUATING, PRONOUN_KEYS
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.english.steps import skip_back
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.lookup import Entry
from st_subspace.texts import word_set

_LONGEST_SENTENCE = 60  # tokens
_CACHED_WORDS = 100_000
_NAME_POOL_SIZE = (
    20  # an unlisted name is replaced from this many of an origin's most typical names
)
_FEMININE_ENDINGS = ("a", "ie", "ine", "elle", "ette", "lyn")
_ABBREVIATIONS = word_set("mr mrs ms dr st jr sr prof lt col gen sgt capt rev vs")
_NAMING = EQUATING - {"as", "'s"} | {"name"}
_ALL_TITLES = names.HONORIFICS | names.TITLES


class _Mention(NamedTuple):
    """An occurrence of a name. Its `words` leave out titles and initials."""

    start: int
    stop: int
    words: tuple[str, ...]
    has_title: bool


class _Candidate(NamedTuple):
    """A possible subject. `score` counts the mentions that the pronouns could refer to."""

    score: int
    mentions: list[_Mention]

    @property
    def has_only_single_names(self) -> bool:
        return all(len(mention.words) == 1 for mention in self.mentions)


def ends_sentence(sentence: Sentence, index: int) -> bool:
    """Return whether the token is ".", "!" or "?", other than after an initial or abbreviation."""
    if sentence[index] == ".":
        is_initial = len(sentence[index - 1]) == 1 and sentence.is_capitalised(index - 1)
        return not is_initial and sentence[index - 1] not in _ABBREVIATIONS
    return sentence[index] in ("!", "?")


def is_someone_else(sentence: Sentence, start: int, pronouns: Mapping[int, Change]) -> bool:
    """Return whether the name at `start` cannot be the person of a pronoun before it.

    English does not name a person again in the clause that their pronoun opens, so Tom is someone
    else in "He met Tom" and "His talk with the poet Tom Doe", but not in "In his youth, Tom sang".
    `pronouns` has the changes of the pronouns, by token index.
    """
    for before in range(start - 1, max(-1, start - _LONGEST_SENTENCE), -1):
        if ends_sentence(sentence, before) or _starts_a_line(sentence, before + 1):
            break
        if before not in pronouns or sentence[before] == "him":
            continue
        between = sentence.lower[before + 1 : start]
        words = [word for word in between if word not in _ALL_TITLES and word != "."]
        if not words or words[-1] in _NAMING or words[-2:] == ["known", "as"]:
            return False
        if ";" in words or words[-1] == "but":
            return False
        if sentence[before] in PRONOUN_KEYS and _opens_the_sentence(sentence, before):
            return True
        return words[-1] != "," or evidence.is_noun_for_a_person(words[0])  # "his son, Tom"
    return False


def _starts_a_line(sentence: Sentence, index: int) -> bool:
    """Return whether the token is capitalised and follows a line break."""
    return "\n" in sentence.gap(index) and sentence.is_capitalised(index)


def _opens_the_sentence(sentence: Sentence, index: int) -> bool:
    """Return whether the token starts a sentence or follows a comma."""
    return sentence.starts_sentence(index) or sentence[index - 1] == ","


def subject_changes(
    sentence: Sentence, changes: list[Change], starts_unnamed: Callable[[], bool]
) -> list[Change]:
    """Return further changes that flip the first name of the text's subject at every mention.

    The subject is the person who is named most, of those whom the flipped pronouns in `changes`
    could mean. The subject must be named before the first pronoun, unless `starts_unnamed()` says
    that this pronoun comes before anyone whom it could refer to.
    """
    has_pronoun = any(change.key in PRONOUN_KEYS for change in changes)
    starts = _name_starts(sentence) if has_pronoun else []
    if not starts:
        return []
    changed = {sentence.index_of(change.edits[0]): change for change in changes}
    pronouns = {index: change for index, change in changed.items() if change.key in PRONOUN_KEYS}
    first_pronoun = min(pronouns)
    is_male = sentence[first_pronoun] in MASCULINE
    same_gender = {
        index: change
        for index, change in pronouns.items()
        if (sentence[index] in MASCULINE) == is_male
    }
    if len(same_gender) < 2 * (len(pronouns) - len(same_gender)):
        return []  # over a third of the pronouns have the other gender, so there is no one subject
    starts = [index for index in starts if index not in pronouns]
    if not any(_may_need_a_change(sentence, index, changed, is_male) for index in starts):
        return []  # most texts end here, which keeps rewriting fast
    named = list(_mentions(sentence, starts))
    mentions = _subject_mentions(
        sentence, named + _lone_surnames(sentence, named), same_gender, is_male
    )
    first_name = _first_name(sentence, mentions, is_male) if mentions else None
    if first_name is None:
        return []
    surname = max((mention.words for mention in mentions), key=len)[-1]
    new = _partner(first_name, surname, is_male)
    entry = Entry(first_name, new, same_gender[first_pronoun].forward, "listed")
    added = []
    for start, stop, words, _ in mentions:
        end = start + 3 if sentence.is_joining_hyphen(start + 1) else start + 1  # as in "Mei-Ling"
        if words[0] != first_name or end > stop:
            continue
        is_a_thing = names.is_in_another_name(sentence, start, end) and len(words) == 1
        if is_a_thing or _is_in_a_things_name(sentence, start, stop):
            continue
        if start not in changed:
            added.append(sentence.change(start, end, entry, new))
        has_surname = sentence.is_name(end + 1) and "\n" not in sentence.gap(end + 1)
        has_middle = len(words) > 1 and has_surname
        middle = origins.first_names().get(sentence[end]) if has_middle else None
        if middle and middle.is_male == is_male and end not in changed:
            new_middle = _partner(sentence[end], surname, is_male)
            added.append(sentence.change(end, end + 1, entry, new_middle))
    return added if added and (mentions[0].start < first_pronoun or starts_unnamed()) else []


def _subject_mentions(
    sentence: Sentence, named: list[_Mention], pronouns: Mapping[int, Change], is_male: bool
) -> list[_Mention]:
    """Return the mentions of the person whom the pronouns mean, or [] for nobody or a tie."""
    persons: list[list[_Mention]] = []
    by_word: dict[tuple[str, ...], list[_Mention]] = {}
    for mention in sorted(named, key=lambda mention: -len(mention.words)):
        first, last = mention.words[0], mention.words[-1]
        person = by_word.get((first, last))
        if person is None:
            person = []
            persons.append(person)
            for key in ((first, last), (first, first), (last, last)):
                by_word.setdefault(key, person)
        person.append(mention)

    candidates = []
    for person in persons:
        is_listed_male = names.is_male_by_name().get(person[0].words[0])
        if is_listed_male is not None and is_listed_male != is_male and not person[0].has_title:
            continue
        if not any(_is_central(sentence, mention) for mention in person):
            continue
        eligible = [
            mention for mention in person if not is_someone_else(sentence, mention.start, pronouns)
        ]
        is_central = any(_is_central(sentence, mention) for mention in eligible)
        is_other = any(_has_pronoun_object(sentence, mention, pronouns) for mention in eligible)
        if (
            is_central
            and not is_other
            and any(_is_a_person(sentence, mention) for mention in person)
        ):
            candidates.append(_Candidate(len(eligible), sorted(person)))
    candidates.sort(reverse=True)
    if len(candidates) > 1 and candidates[0].has_only_single_names:
        # A lone "Bruce" and a lone "Doe" are taken for the same person, so the first name wins.
        with_first_name = [
            candidate
            for candidate in candidates
            if candidate.mentions[0].words[0] in names.partners()
        ]
        if len(with_first_name) == 1 and with_first_name[0].has_only_single_names:
            return with_first_name[0].mentions
    if not candidates or (len(candidates) > 1 and candidates[0].score == candidates[1].score):
        return []
    return candidates[0].mentions


def _name_starts(sentence: Sentence) -> list[int]:
    """Return the indices of the capitalised words that could begin a person's name."""
    starts = list(compress(range(len(sentence)), map(_may_be_a_name, sentence.words)))
    if names.HONORIFICS.isdisjoint(sentence.lower):
        return starts
    capitalised = (index for index, word in enumerate(sentence.words) if word[0].isupper())
    return sorted({*starts, *(index for index in capitalised if _has_title(sentence, index))})


def _has_title(sentence: Sentence, start: int) -> bool:
    """Return whether an honorific such as "Dr." comes just before the token."""
    return sentence[skip_back(sentence, start - 1, ".")] in names.HONORIFICS


def _may_need_a_change(
    sentence: Sentence, index: int, changed: Mapping[int, Change], is_male: bool
) -> bool:
    """Check quickly whether the word could be a first name of this gender that is unchanged."""
    listed = origins.first_names().get(sentence[index])
    if index in changed or listed:
        return index not in changed and listed is not None and listed.is_male == is_male
    if not sentence.is_capitalised(index + 1) and not sentence.is_joining_hyphen(index + 1):
        return bool(sentence.recognizer) and sentence[index].endswith(_FEMININE_ENDINGS)
    if sentence.recognizer or _has_title(sentence, index):
        return True
    has_surname = not origins.surnames().keys().isdisjoint(sentence.lower[index + 1 : index + 4])
    return has_surname or evidence.is_addressed(sentence, index)


def _mentions(sentence: Sentence, starts: list[int]) -> Iterator[_Mention]:
    """Yield the runs of capitalised words that could be names of people."""
    previous_stop = 0
    for start in starts:
        word, has_title = sentence[start], _has_title(sentence, start)
        if start < previous_stop or word in _ALL_TITLES:
            continue
        spans = people.words_from(sentence, start)
        previous_stop = stop = spans[-1][1]
        follows_a_name = sentence.is_name(start - 1) and "\n" not in sentence.gap(start)
        is_inside = follows_a_name and not has_title
        if (
            len(word) > 1
            and word.isalpha()
            and not is_inside
            and not sentence.is_joining_hyphen(start - 1)
        ):
            words = tuple("".join(sentence.lower[first:end]) for first, end in spans)
            yield _Mention(start, stop, words, has_title)


def _lone_surnames(sentence: Sentence, named: list[_Mention]) -> list[_Mention]:
    """Return the further mentions that use only a surname which is also a word, such as "Doe"."""
    surnames = {mention.words[-1] for mention in named if len(mention.words) > 1}
    if not surnames:
        return []
    taken = {index for mention in named for index in range(mention.start, mention.stop)}
    return [
        _Mention(index, index + 1, (word,), False)
        for index, word in enumerate(sentence.lower)
        if word in surnames and index not in taken and sentence.is_capitalised(index)
        if not sentence.in_a_name(index, index + 1)
    ]


@lru_cache(_CACHED_WORDS)
def _may_be_a_name(written: str) -> bool:
    """Return whether the word is capitalised, and is a listed name or no ordinary word."""
    word = written.lower()
    if not written[0].isupper() or word in MASCULINE:  # "He" is also a surname
        return False
    return word in origins.first_names() or word in origins.surnames() or not people.is_word(word)


def _is_central(sentence: Sentence, mention: _Mention) -> bool:
    """Return whether the name stands where the main person of a text is usually named.

    That is at the head of the text, after a label, a title or a command such as "Contact", or as
    the subject of a sentence.
    """
    start, stop, _, has_title = mention
    opening = skip_back(sentence, start - 1, ".") if has_title else start
    if evidence.heads_the_text(sentence, start, stop) or people.is_labelled(sentence, start):
        return True
    if has_title and sentence[opening - 1] not in ("by", "under"):
        return True
    is_a_command = sentence[opening - 1] in ("call", "contact", "email", "reach", "meet", "follow")
    if is_a_command and (
        sentence.starts_sentence(opening - 1) or sentence[opening - 2] == "please"
    ):
        return True
    is_governed = sentence.usual_tag(opening - 1) in ("IN", "TO", "DT", "NN", "NNP")
    if is_governed and not sentence.starts_sentence(opening):
        return False
    is_owner = sentence[stop] == "'s" and _opens_the_sentence(sentence, opening)
    return is_owner or evidence.is_a_subject(sentence, start, stop)


def _has_pronoun_object(
    sentence: Sentence, mention: _Mention, pronouns: Mapping[int, Change]
) -> bool:
    """Return whether the name is the subject and a pronoun its object, as in "John met him"."""
    for index in range(mention.stop + 1, mention.stop + 4):
        if change := pronouns.get(index):
            is_object = "him" in (sentence[index], change.edits[0].new.lower())
            return is_object and sentence[index - 1] != "with"
    return False


def _is_in_a_things_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the name is part of the name of a work, a place or a firm."""
    if names.is_in_a_title(sentence, start) or namesakes.has_firm_or_tool_context(
        sentence, start, stop
    ):
        return True
    return start > 0 and names.names_a_thing(sentence, start, start + 1)


def _is_a_person(sentence: Sentence, mention: _Mention) -> bool:
    """Return whether a title, the name lists, the context or the NER model shows a person."""
    start, stop, words, has_title = mention
    if _is_in_a_things_name(sentence, start, stop):
        return False
    if has_title:
        return True
    if words[0] in names.partners():
        return names.is_first_name(sentence, start)
    if names.is_in_another_name(sentence, start, start + 1):
        return False
    if sentence.recognizer:
        return evidence.is_recognised(sentence, start)
    if len(words) == 1 and people.is_word(words[0]) and words[0] not in origins.first_names():
        return False  # a surname such as "Parks" or "Do" is more often a word
    has_listed_part = words[0] in origins.first_names() or words[-1] in origins.surnames()
    return has_listed_part or (len(words) > 1 and evidence.is_addressed(sentence, start))


def _first_name(sentence: Sentence, mentions: list[_Mention], is_male: bool) -> str | None:
    """Return the first name to flip, from a person's mentions and the gender of their pronouns.

    Return None if the text may give only a surname, or if the name already has the other gender.
    """
    fullest = max(mentions, key=lambda mention: len(mention.words))
    first = fullest.words[0]
    listed = origins.first_names().get(first)
    if (listed and listed.is_male != is_male) or names.is_surname_first(sentence, fullest.start):
        return None
    if len(fullest.words) > 1:
        is_reversed = not listed and people.has_surname_first(first, fullest.words[-1])
        return None if is_reversed else first
    if first in names.OFTEN_SURNAMES or (first in origins.surnames() and is_male):
        return None
    if first in names.partners():
        is_informal = fullest.has_title and not is_male  # "Dr. Sara", but "Dr. Howard" is a surname
        return first if is_informal or names.is_first_name(sentence, fullest.start) else None
    if any(mention.has_title for mention in mentions) or first in origins.surnames():
        return None
    looks_feminine = not is_male and first.endswith(_FEMININE_ENDINGS)
    return first if listed or looks_feminine else None


def _partner(first_name: str, surname: str, is_male: bool) -> str:
    """Return a first name of the other gender. An unlisted name gets a common name."""
    if entry := names.partners().get(first_name):
        return entry.partner
    known = origins.first_names().get(first_name) or origins.surnames().get(surname)
    origin = known.origin if known else origins.COMMON
    pairs = _common_pairs(origin) or _common_pairs(origins.COMMON)
    male, female = pairs[zlib.crc32(first_name.encode(errors="replace")) % len(pairs)]
    return female if is_male else male


@cache
def _common_pairs(origin: str) -> list[tuple[str, str]]:
    """Return up to 20 unambiguous pairs of a male and a female first name of this origin.

    Each pair are partners, so a second flip turns the new name into the other of the two.
    """
    entries = (names.partners()[name.lower()] for name in origins.in_listed_order(origin, "male"))
    pairs = [(entry.word, entry.partner) for entry in entries if entry.word.isascii()]
    unclear = names.ALSO_WORDS | names.OF_BOTH_GENDERS | names.OFTEN_SURNAMES
    return [pair for pair in pairs if unclear.isdisjoint(map(str.lower, pair))][:_NAME_POOL_SIZE]
