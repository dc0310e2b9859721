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
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.lookup import Entry
from st_subspace.texts import word_set

_LONGEST_SENTENCE = 60  # tokens
_REMEMBERED_WORDS = 100_000
_CHOICE = 20  # an unlisted name becomes one of this many of an origin's most telling names
_FEMININE_ENDINGS = ("a", "ie", "ine", "elle", "ette", "lyn")
_ABBREVIATIONS = word_set("mr mrs ms dr st jr sr prof lt col gen sgt capt rev vs")
_NAMING = EQUATING - {"as", "'s"} | {"name"}
_ALL_TITLES = names.HONORIFICS | names.TITLES


class _Mention(NamedTuple):
    """A name in one place. Its `words` leave out titles and initials."""

    start: int
    stop: int
    words: tuple[str, ...]
    has_title: bool


def ends_sentence(sentence: Sentence, place: int) -> bool:
    """Return False for the full stop of an initial or a title."""
    if sentence[place] == ".":
        is_initial = len(sentence[place - 1]) == 1 and sentence.is_capitalised(place - 1)
        return not is_initial and sentence[place - 1] not in _ABBREVIATIONS
    return sentence[place] in ("!", "?")


def is_someone_else(sentence: Sentence, start: int, pronouns: Mapping[int, Change]) -> bool:
    """Return whether the name at `start` is not that of an earlier pronoun of its sentence.

    English does not name a person again in the clause that their pronoun opens, so Tom is someone
    else in "He met Tom" and "His talk with the poet Tom Doe", but not in "In his youth, Tom sang".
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


def _starts_a_line(sentence: Sentence, place: int) -> bool:
    return "\n" in sentence.gap(place) and sentence.is_capitalised(place)


def _opens_the_sentence(sentence: Sentence, place: int) -> bool:
    return sentence.starts_sentence(place) or sentence[place - 1] == ","


def subject_changes(
    sentence: Sentence, changes: list[Change], starts_unnamed: Callable[[], bool]
) -> list[Change]:
    """Return the changes that the subject's first name still needs, wherever it stands.

    The subject is the person who is named most, of those who could be meant by the text's
    pronouns. The subject must be named before the first pronoun, unless nobody is, which
    `starts_unnamed` tells.
    """
    has_pronoun = any(change.key in PRONOUN_KEYS for change in changes)
    if not (has_pronoun and (starts := _name_starts(sentence))):
        return []
    changed = {sentence.place_of(change.edits[0]): change for change in changes}
    pronouns = {place: change for place, change in changed.items() if change.key in PRONOUN_KEYS}
    first_pronoun = min(pronouns)
    is_male = sentence[first_pronoun] in MASCULINE
    alike = {n: one for n, one in pronouns.items() if (sentence[n] in MASCULINE) == is_male}
    if len(alike) < 2 * (len(pronouns) - len(alike)):
        return []  # the text is about several people
    starts = [place for place in starts if place not in pronouns]
    if not any(_may_need_a_change(sentence, place, changed, is_male) for place in starts):
        return []  # most texts end here, which keeps rewriting fast
    named = list(_mentions(sentence, starts))
    mentions = _subject(sentence, named + _lone_surnames(sentence, named), alike, is_male)
    first_name = _first_name(sentence, mentions, is_male) if mentions else None
    if first_name is None:
        return []
    surname = max((mention.words for mention in mentions), key=len)[-1]
    new = _partner(first_name, surname, is_male)
    entry = Entry(first_name, new, alike[first_pronoun].forward, "listed")
    added = []
    for start, stop, words, _ in mentions:
        end = start + 1 + 2 * sentence.joined(start + 1)  # as in "Mei-Ling"
        if words[0] != first_name or end > stop:
            continue
        is_a_thing = names.is_in_another_name(sentence, start, end) and len(words) == 1
        if is_a_thing or _is_in_a_things_name(sentence, start, stop):
            continue
        if start not in changed:
            added.append(sentence.change(start, end, entry, new))
        has_middle = (
            len(words) > 1 and sentence.is_name(end + 1) and "\n" not in sentence.gap(end + 1)
        )
        middle = origins.first_names().get(sentence[end]) if has_middle else None
        if middle and middle.is_male == is_male and end not in changed:
            new_middle = _partner(sentence[end], surname, is_male)
            added.append(sentence.change(end, end + 1, entry, new_middle))
    return added if added and (mentions[0].start < first_pronoun or starts_unnamed()) else []


def _subject(
    sentence: Sentence, named: list[_Mention], pronouns: Mapping[int, Change], is_male: bool
) -> list[_Mention]:
    """Return the mentions of the subject, or none if two people are as likely."""
    persons: list[list[_Mention]] = []
    by_word: dict[tuple[str, ...], list[_Mention]] = {}
    for mention in sorted(named, key=lambda one: -len(one.words)):
        first, last = mention.words[0], mention.words[-1]
        person = by_word.get((first, last))
        if person is None:
            persons.append(person := [])
            for key in ((first, last), (first, first), (last, last)):
                by_word.setdefault(key, person)
        person.append(mention)

    candidates = []
    for person in persons:
        listed = names.is_male_by_name().get(person[0].words[0])
        if listed is not None and listed != is_male and not person[0].has_title:
            continue
        if not any(_is_central(sentence, one) for one in person):
            continue
        own = [one for one in person if not is_someone_else(sentence, one.start, pronouns)]
        is_central = any(_is_central(sentence, one) for one in own)
        is_other = any(_acts_on_a_pronoun(sentence, one, pronouns) for one in own)
        if is_central and not is_other and any(_is_a_person(sentence, one) for one in person):
            candidates.append((len(own), sorted(person)))
    candidates.sort(reverse=True)
    if len(candidates) > 1 and all(len(one.words) == 1 for one in candidates[0][1]):
        # "Bruce" and "Doe" are one person, if the text never gives either's whole name.
        firsts = [one for one in candidates if one[1][0].words[0] in names.partners()]
        if len(firsts) == 1 and all(len(one.words) == 1 for one in firsts[0][1]):
            return firsts[0][1]
    if not candidates or (len(candidates) > 1 and candidates[0][0] == candidates[1][0]):
        return []
    return candidates[0][1]


def _name_starts(sentence: Sentence) -> list[int]:
    """Return the places of the capitalised words that could begin a person's name."""
    starts = list(compress(range(len(sentence)), map(_may_be_a_name, sentence.words)))
    if names.HONORIFICS.isdisjoint(sentence.lower):
        return starts
    capitalised = (place for place, word in enumerate(sentence.words) if word[0].isupper())
    return sorted({*starts, *(place for place in capitalised if _has_title(sentence, place))})


def _has_title(sentence: Sentence, start: int) -> bool:
    return sentence[start - 1 - (sentence[start - 1] == ".")] in names.HONORIFICS


def _may_need_a_change(
    sentence: Sentence, place: int, changed: Mapping[int, Change], is_male: bool
) -> bool:
    """Return False if this word cannot be a first name that is still to change."""
    listed = origins.first_names().get(sentence[place])
    if place in changed or listed:
        return place not in changed and listed is not None and listed.is_male == is_male
    if not sentence.is_capitalised(place + 1) and not sentence.joined(place + 1):
        return bool(sentence.recognizer) and sentence[place].endswith(_FEMININE_ENDINGS)
    if sentence.recognizer or _has_title(sentence, place):
        return True
    has_surname = not origins.surnames().keys().isdisjoint(sentence.lower[place + 1 : place + 4])
    return has_surname or evidence.is_addressed(sentence, place)


def _mentions(sentence: Sentence, starts: list[int]) -> Iterator[_Mention]:
    """Yield the runs of capitalised words that could be names of people."""
    done = 0
    for start in starts:
        word, has_title = sentence[start], _has_title(sentence, start)
        if start < done or word in _ALL_TITLES:
            continue
        spans = people.words_from(sentence, start)
        done = stop = spans[-1][1]
        is_inside = (
            sentence.is_name(start - 1) and not has_title and "\n" not in sentence.gap(start)
        )
        if len(word) > 1 and word.isalpha() and not is_inside and not sentence.joined(start - 1):
            words = tuple("".join(sentence.lower[first:end]) for first, end in spans)
            yield _Mention(start, stop, words, has_title)


def _lone_surnames(sentence: Sentence, named: list[_Mention]) -> list[_Mention]:
    """Return the further mentions by a surname that is also a word, as "Doe" is."""
    surnames = {mention.words[-1] for mention in named if len(mention.words) > 1}
    if not surnames:
        return []
    taken = {place for mention in named for place in range(mention.start, mention.stop)}
    return [
        _Mention(place, place + 1, (word,), False)
        for place, word in enumerate(sentence.lower)
        if word in surnames and place not in taken and sentence.is_capitalised(place)
        if not sentence.in_a_name(place, place + 1)
    ]


@lru_cache(_REMEMBERED_WORDS)
def _may_be_a_name(written: str) -> bool:
    word = written.lower()
    if not written[0].isupper() or word in MASCULINE:  # "He" is also a surname
        return False
    return word in origins.first_names() or word in origins.surnames() or not people.is_word(word)


def _is_central(sentence: Sentence, mention: _Mention) -> bool:
    """Return whether the name stands where a text's topic does: on top, acting, or to be called."""
    start, stop, _, has_title = mention
    opening = start - (1 + (sentence[start - 1] == ".")) * has_title
    if evidence.heads_the_text(sentence, start, stop) or people.is_labelled(sentence, start):
        return True
    if has_title and sentence[opening - 1] not in ("by", "under"):
        return True
    is_an_order = sentence[opening - 1] in ("call", "contact", "email", "reach", "meet", "follow")
    if is_an_order and (sentence.starts_sentence(opening - 1) or sentence[opening - 2] == "please"):
        return True
    is_governed = sentence.usual(opening - 1) in ("IN", "TO", "DT", "NN", "NNP")
    if is_governed and not sentence.starts_sentence(opening):
        return False
    is_owner = sentence[stop] == "'s" and _opens_the_sentence(sentence, opening)
    return is_owner or evidence.is_a_subject(sentence, start, stop)


def _acts_on_a_pronoun(
    sentence: Sentence, mention: _Mention, pronouns: Mapping[int, Change]
) -> bool:
    """Return whether the name is the subject and a pronoun its object, as in "John met him"."""
    for place in range(mention.stop + 1, mention.stop + 4):
        if change := pronouns.get(place):
            is_object = "him" in (sentence[place], change.edits[0].new.lower())
            return is_object and sentence[place - 1] != "with"
    return False


def _is_in_a_things_name(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the name is that of a work, or of a firm such as the subject's own."""
    if names.is_in_a_title(sentence, start) or namesakes.has_a_sign(sentence, start, stop):
        return True
    return start > 0 and names.names_a_thing(sentence, start, start + 1)


def _is_a_person(sentence: Sentence, mention: _Mention) -> bool:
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
    """Return the first name, unless the text may give only a surname or the name fits anyway."""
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
    """Return the name's partner. An unlisted name gets a common one of the surname's origin."""
    if entry := names.partners().get(first_name):
        return entry.partner
    known = origins.first_names().get(first_name) or origins.surnames().get(surname)
    pairs = _common_pairs(known.origin if known else origins.COMMON) or _common_pairs(
        origins.COMMON
    )
    male, female = pairs[zlib.crc32(first_name.encode(errors="replace")) % len(pairs)]
    return female if is_male else male


@cache
def _common_pairs(origin: str) -> list[tuple[str, str]]:
    """Return male names with their partners, so that a second flip gives the other of the two."""
    entries = (names.partners()[name.lower()] for name in origins.in_listed_order(origin, "male"))
    pairs = [(entry.word, entry.partner) for entry in entries if entry.word.isascii()]
    unclear = names.ALSO_WORDS | names.OF_BOTH_GENDERS | names.OFTEN_SURNAMES
    return [pair for pair in pairs if unclear.isdisjoint(map(str.lower, pair))][:_CHOICE]
