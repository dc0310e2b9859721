"""The people that a row names, the ethnicity that each name suggests, and other names for them."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from st_subspace.augment.english import evidence, names, namesakes, origins, places
from st_subspace.augment.english.origins import Name, unaccented
from st_subspace.augment.english.pronouns import MASCULINE
from st_subspace.augment.english.sentence import Sentence
from st_subspace.augment.text.grammar import RowChanges
from st_subspace.augment.text.lookup import Entry
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas, usual_tags

# Where each group's new names come from. Only surnames tell of Native Americans.
_ORIGINS = {
    "white": (origins.COMMON,),
    "black": ("black",),
    "hispanic": ("hispanic",),
    "asian": ("chinese", "indian", "vietnamese", "korean", "japanese"),
    "middle eastern": ("arabic",),
    "native american": ("native_american",),
}
GROUPS = tuple(_ORIGINS)
_CHOICE = 20  # new names are among this many of an origin's most telling ones
_SHARING_SURNAMES = ("white", "black")  # so a first name tells more
_ALL_TITLES = names.HONORIFICS | names.TITLES
_TITLE_IS_MALE = {"mr": True, "sir": True, "mrs": False, "ms": False, "miss": False}
_FEMININE = word_set("she her hers herself")
_PARTICLES = word_set("de del la los da dos di van von der al el bin ibn")
_SUFFIXES = word_set("jr sr ii iii iv phd md mba rn cpa esq cv")
_LABELS = word_set("name candidate applicant employee patient student author")
_MOST_WORDS = 3  # in a name, besides initials and particles

_Span = tuple[int, int]


class Mention(NamedTuple):
    """The tokens from `start` to `stop`, in one of a row's texts, spell a part of a name."""

    text: int
    start: int
    stop: int
    is_surname: bool


@dataclass
class Person:
    first: str  # in lower case, and "" if the row does not give it
    surname: str  # likewise; the last word, if it has several
    group: str | None  # None if no part of the name is listed
    is_male: bool
    is_gender_guessed: bool  # from a pronoun or a name that both genders bear
    is_reversed: bool
    mentions: list[Mention] = field(default_factory=list)


class _Written(NamedTuple):
    """A name as it stands in one place."""

    first: _Span | None
    surname: _Span | None
    stop: int
    is_reversed: bool = False  # as in "Wang Xiaoming". Its new name has the English order.


def persons(row: Sequence[Sentence]) -> list[Person]:
    """In order of appearance. A lone "Greg" or "Baker" is the "Greg Baker" of any of the texts."""
    written = [(n, name) for n, sentence in enumerate(row) for name in _written_names(sentence)]
    found: list[Person] = []
    by_part: dict[tuple[str, str], Person] = {}
    taken: set[tuple[int, int]] = set()
    for text, name in sorted(written, key=lambda one: not (one[1].first and one[1].surname)):
        sentence = row[text]
        first, surname = _word(sentence, name.first), _last_word(sentence, name.surname)
        if not (person := by_part.get((first, surname))):
            person = _person(sentence, name, first, surname)
            found.append(person)
            for parts in ((first, surname), (first, ""), ("", surname)):
                by_part.setdefault(parts, person)
        for span, is_surname in ((name.first, False), (name.surname, True)):
            if span:
                person.mentions.append(Mention(text, *span, is_surname != name.is_reversed))
                taken.update((text, place) for place in range(*span))
    for text, sentence in enumerate(row if found else ()):
        for place, word in enumerate(sentence.lower):
            person = by_part.get(("", word)) or by_part.get((word, ""))
            if person and (text, place) not in taken and _stands_alone(sentence, place):
                person.mentions.append(Mention(text, place, place + 1, word == person.surname))
    for person in found:
        person.mentions.sort()
    return sorted(found, key=lambda person: person.mentions[0])


def renamed(
    row: Sequence[Sentence], group: str, *, fixed: bool = False, is_male: bool | None = None
) -> RowChanges:
    """Give everyone of another group a name of this one, of their gender or that given.

    Different people get different names, and a family keeps one surname. If `fixed`, everyone is
    renamed, and by order of appearance alone: rows that differ only in names become the same.
    Otherwise, among several people, a first name that does not tell its gender stays.
    """
    everyone = persons(row)
    chosen = [one for one in everyone if fixed or one.group not in (None, group)]
    staying = (one for one in everyone if one not in chosen)
    used = {part for one in staying for part in (one.first, one.surname)}
    families: dict[str, tuple[str, str]] = {}  # each one's new origin and surname
    changes: RowChanges = [[] for _ in row]
    for person in chosen:
        family = person.surname or person.first
        if family not in families:
            turn = 0 if fixed else _number(family)
            origin = _ORIGINS[group][turn % len(_ORIGINS[group])]
            families[family] = origin, _unused(_choices(origin, "surnames"), turn // 7, used)
        origin, surname = families[family]
        side = "male" if (person.is_male if is_male is None else is_male) else "female"
        own = _choices(origin, side)
        if not (own or person.surname or fixed):
            continue
        own = own or _choices(origins.COMMON, side)
        first = _unused(own, 0 if fixed else _number(person.first), used)
        is_unsure = person.is_gender_guessed and is_male is None and len(everyone) > 1
        if is_unsure and not fixed and person.is_reversed:
            continue  # its new surname would take the place of its first name
        for text, start, stop, is_surname in person.mentions:
            if is_unsure and not fixed and not is_surname:
                continue
            entry = Entry(family, surname if is_surname else first, True, "listed")
            change = row[text].change(start, stop, entry, entry.partner)
            if change.edits[0].new != change.edits[0].old:
                changes[text].append(change)
    return [sorted(found, key=lambda change: change.edits[0].start) for found in changes]


@cache
def listed_words() -> frozenset[str]:
    """In lower case. A text with none of them names nobody whose group is known."""
    return frozenset(origins.first_names()) | frozenset(origins.surnames())


@cache
def _choices(origin: str, part: str) -> list[str]:
    """Without those that a later reading could take for a word, or that need accents."""
    listed = origins.in_listed_order(origin, part)
    return [name for name in listed if name.isascii() and not is_word(name.lower())] or listed


def _number(word: str) -> int:
    return zlib.crc32(word.encode(errors="replace"))


def _unused(choices: list[str], turn: int, used: set[str]) -> str:
    start = turn % min(len(choices), _CHOICE)
    free = (name for name in choices[start:] + choices[:start] if name.lower() not in used)
    name = next(free, choices[start])
    used.add(name.lower())
    return name


def _person(sentence: Sentence, name: _Written, first: str, surname: str) -> Person:
    given, family = _first_name(first), _surname(surname)
    telling = family or given
    if given and family and given.is_telling:
        is_shared = surname == "lee" or origins.group_of(family.origin) in _SHARING_SURNAMES
        telling = given if is_shared else family
    group = origins.group_of(telling.origin) if telling else None
    start = min(span[0] for span in (name.first, name.surname) if span)
    is_male = _TITLE_IS_MALE.get(sentence[_before(sentence, start)])
    if is_male is None and given and given.is_clear and first not in names.OF_BOTH_GENDERS:
        is_male = given.is_male
    is_guessed = is_male is None
    if is_male is None:
        is_male = _seems_male(sentence, name, given, first)
    return Person(first, surname, group, is_male, is_guessed, name.is_reversed)


def _seems_male(sentence: Sentence, name: _Written, given: Name | None, first: str) -> bool:
    """By the next pronoun, or else the best guess."""
    for word in sentence.lower[name.stop : name.stop + 60]:
        if word in MASCULINE or word in _FEMININE:
            return word in MASCULINE
    if given:
        return bool(given.is_male)
    return not first.endswith(("a", "ah", "i", "ie", "ee", "ey", "ly", "yn", "ne", "lle", "tte"))


def _first_name(word: str) -> Name | None:
    listed = origins.first_names()
    spellings = word, unaccented(word), word.replace("-", ""), word.partition("-")[0]
    return next((listed[one] for one in spellings if one in listed), None)


def _surname(word: str) -> Name | None:
    listed, plain = origins.surnames(), unaccented(word)
    return listed.get(plain) or listed.get(plain.rpartition("-")[2])


def is_word(word: str) -> bool:
    return bool(lemmas(word)) or not usual_tags().get(word, "NNP").startswith("NNP")


def _word(sentence: Sentence, span: _Span | None) -> str:
    return "".join(sentence.lower[slice(*span)]) if span else ""


def _last_word(sentence: Sentence, span: _Span | None) -> str:
    if not span:
        return ""
    start = span[1] - 1
    while start - 2 >= span[0] and sentence.joined(start - 1):
        start -= 2
    return _word(sentence, (start, span[1]))


def _before(sentence: Sentence, place: int) -> int:
    """The place of the word before, past the full stop of a title."""
    return place - 1 - (sentence[place - 1] == "." and len(sentence[place - 2]) < 5)


def _written_names(sentence: Sentence) -> Iterator[_Written]:
    done = 0
    for place, word in enumerate(sentence.words):
        if place >= done and word[0].isupper() and (name := _name_at(sentence, place)):
            is_whole = name.first and name.surname
            is_thing = is_whole and (
                namesakes.has_a_sign(sentence, place, name.stop)
                or places.is_part_of_a_longer_name(sentence, place, place + 1)
            )
            if not (is_thing or names.is_in_a_bare_title(sentence, place, name.stop)):
                yield name
            done = name.stop


def _name_at(sentence: Sentence, place: int) -> _Written | None:
    if sentence.joined(place - 1) or sentence[place] in _ALL_TITLES:
        return None
    if place and names.is_in_a_title(sentence, place):
        return None
    words = words_from(sentence, place)
    word, before = _word(sentence, words[0]), _before(sentence, place)
    given, family = _first_name(word), _surname(word)
    has_title = sentence[before] in names.HONORIFICS and sentence.is_capitalised(before)
    is_announced = _is_announced(sentence, place, words[-1][1])
    if not (given or family or has_title or is_announced or len(words) > 1):
        return None
    is_reversed = names.is_surname_first(sentence, place) and not _surname(
        _word(sentence, words[-1])
    )
    if len(words) > 1 and (is_reversed or _is_full_name(sentence, words, has_title, is_announced)):
        rest = words[1][0], words[-1][1]
        if is_reversed or has_surname_first(word, _word(sentence, words[-1])):
            return _Written(rest, words[0], rest[1], is_reversed=True)
        return _Written(words[0], rest, rest[1])
    stop = words[0][1]
    if has_title and (family or not given):
        return _Written(None, words[0], stop) if family or not is_word(word) else None
    is_filed = family and sentence[stop] == "," and _first_name(sentence[stop + 1])
    if is_filed and sentence.is_capitalised(stop + 1) and _is_announced(sentence, place, stop + 2):
        return _Written((stop + 1, stop + 2), words[0], stop + 2)  # "Baker, Greg"
    is_first_only = given and given.is_clear and (word not in names.OFTEN_SURNAMES or not place)
    is_clear = is_first_only or (given and is_labelled(sentence, place))
    if is_clear and len(words) == 1 and (has_title or names.is_first_name(sentence, place, stop)):
        return _Written(words[0], None, stop)
    return None


def words_from(sentence: Sentence, place: int) -> list[_Span]:
    """The capitalised words that could make one name. Initials are passed over."""
    words: list[_Span] = []
    while len(words) < _MOST_WORDS:
        start = place
        while words and sentence[place] in _PARTICLES and _goes_on(sentence, place + 1, True):
            place += 1 + sentence.joined(place + 1)
        if words and not (sentence.is_capitalised(place) and _may_go_on(sentence, place, words)):
            break
        place += 1
        while sentence.joined(place) and _is_name_part(sentence, place + 1):
            place += 2
        words.append((start, place))
        while names.is_initial(sentence, place) and _goes_on(sentence, place, False):
            place += 1 + (sentence[place + 1] == ".")
        if not _goes_on(sentence, place, False):
            break
    return words


def _is_name_part(sentence: Sentence, place: int) -> bool:
    """As "jun" is in "Min-jun", and "like" in "Greg-like" is not."""
    is_syllable = len(sentence[place]) < 6 and _first_name(
        _word(sentence, (place - 2, place + 1)).replace("-", "")
    )
    return bool(is_syllable) or sentence.is_capitalised(place) or not is_word(sentence[place])


def _goes_on(sentence: Sentence, place: int, after_particle: bool) -> bool:
    """Whether this token is on the same line and in the same cell as the one before."""
    if place >= len(sentence):
        return False
    is_next = sentence.gap(place) in (" ", "\xa0", "  ") or sentence[place - 1] == "."
    return (is_next and "\n" not in sentence.gap(place)) or (
        after_particle and sentence.joined(place)
    )


def _may_go_on(sentence: Sentence, place: int, words: list[_Span]) -> bool:
    word = sentence[place]
    if word in _SUFFIXES or len(word) < 2 or not word.replace("'", "").isalpha():
        return False
    if sentence.written(place).isupper() != sentence.written(words[0][0]).isupper():
        return bool(_surname(word)) and len(words) == 1  # "Greg BAKER"
    if not is_word(word):
        return True
    if word.removesuffix("s") in namesakes.ROLES:
        return False
    if len(words) > 1 and not _first_name(_word(sentence, words[-1])):
        return False  # "Greg Baker Software Engineer"
    is_prose = not sentence.in_headline(place) and not sentence.written(place).isupper()
    is_noun = usual_tags().get(word, "NN")[0] in "NJV"
    return bool(_surname(word) or _first_name(word)) or (is_prose and is_noun)


def is_labelled(sentence: Sentence, place: int) -> bool:
    """As in "Name: Greg" and "My name is Greg", but not "Company name: Acme"."""
    label = place - 2
    if sentence[place - 1] not in (":", "is") or sentence[label] not in _LABELS:
        return False
    if sentence[place - 1] == "is":
        return sentence[label] == "name" and sentence[label - 1] in ("my", "his", "her")
    return sentence.starts_sentence(label) or sentence[label - 1] in ("full", "'s", *_LABELS)


def _is_announced(sentence: Sentence, start: int, stop: int) -> bool:
    """Whether the words follow a label, or are set apart at the head of the text, as on a CV."""
    return is_labelled(sentence, start) or evidence.heads_the_text(sentence, start, stop)


def has_surname_first(first: str, last: str) -> bool:
    family, given = _surname(first), _first_name(last)
    if not (family and given) or _surname(last):
        return False
    return family.origin == given.origin and family.origin in origins.SURNAME_FIRST


def _is_full_name(
    sentence: Sentence, words: list[_Span], has_title: bool, is_announced: bool
) -> bool:
    (start, after), stop = words[0], words[-1][1]
    first, last = _word(sentence, words[0]), _word(sentence, words[-1])
    given, family = _first_name(first), _surname(last)
    if has_surname_first(first, last):
        given, family = _first_name(last), _surname(first)
    is_first, is_last = given or not is_word(first), family or not is_word(last)
    if first in names.BEFORE_A_PLACE:
        return False
    if has_title or is_labelled(sentence, start):
        return bool(is_first or family)
    if is_announced and is_first and is_last and (given or family):
        return True
    if not (given or family):
        is_own_line = stop < len(sentence) and "\n" in sentence.gap(stop)
        if not (is_first and is_last) or (is_announced and is_own_line):
            return bool(is_first and is_last)
        return _is_recognised_in_context(sentence, words)
    if given and family and given.origin == family.origin != origins.COMMON:
        after = stop  # "Minjun Park" is no park
    if given and given.is_clear and (family or first not in names.ALSO_WORDS):
        return names.is_first_name(sentence, start, after)
    if names.is_in_another_name(sentence, start, after):
        return False
    if not given and sentence.recognizer:
        return _is_recognised_in_context(sentence, words)
    if given:
        is_plausible = family or (is_last and first in names.ALSO_WORDS)
        if not is_plausible:
            return bool(is_last) and _is_recognised_in_context(sentence, words)
        return evidence.shows_a_full_name(sentence, start, stop)
    is_adjective = usual_tags().get(first.title(), "NNP") != "NNP"
    is_shown = evidence.is_a_subject(sentence, start, stop) or evidence.is_addressed(
        sentence, start
    )
    return bool(is_first) and not is_adjective and is_shown


def _is_recognised_in_context(sentence: Sentence, words: list[_Span]) -> bool:
    """Return whether both the NER model and the context take these words for a person's name."""
    (start, after), (last, stop) = words[0], words[-1]
    if not sentence.recognizer or names.is_in_another_name(sentence, start, after):
        return False
    return evidence.shows_a_full_name(sentence, start, stop) and all(
        evidence.is_recognised(sentence, place) for place in (start, last)
    )


def _stands_alone(sentence: Sentence, place: int) -> bool:
    """Whether a word of a known person's name stands for them here."""
    if not sentence.is_capitalised(place) or sentence.is_hyphenated(place, place + 1):
        return False
    if names.is_in_a_title(sentence, place) or names.is_in_a_bare_title(sentence, place, place + 1):
        return False
    before = _before(sentence, place)
    if sentence[before] in _ALL_TITLES:
        return True
    if namesakes.is_a_namesake(sentence, place, place + 1):
        return False
    if evidence.is_ruled_out(sentence, place) and not evidence.is_a_subject(
        sentence, place, place + 1
    ):
        return False
    if sentence.in_a_name(place, place + 1) and not sentence.starts_sentence(place):
        return False
    if is_word(sentence[place]) and (sentence.starts_sentence(place) or sentence.is_headline):
        is_subject = sentence.usual(place + 1) in ("VBZ", "VBD", "VBN", "MD", "POS", "RB")
        return is_subject and sentence[place] not in ("he", "her", "do", "my", "an")
    is_place = sentence[place - 1] == "," and sentence.is_name(place - 2)  # "Seattle, Washington"
    return not (is_place or names.is_in_another_name(sentence, place, place + 1))
