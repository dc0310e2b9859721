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
from st_subspace.augment.english.steps import previous_word, skip
from st_subspace.augment.text.grammar import RowChanges
from st_subspace.augment.text.lookup import Entry
from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas, usual_tags

# The origins from which each group's new names are drawn. "native_american" lists only surnames.
_ORIGINS = {
    "white": (origins.COMMON,),
    "black": ("black",),
    "hispanic": ("hispanic",),
    "asian": ("chinese", "indian", "vietnamese", "korean", "japanese"),
    "middle eastern": ("arabic",),
    "native american": ("native_american",),
}
GROUPS = tuple(_ORIGINS)
_NAME_POOL_SIZE = 20  # a new name is drawn from this many of an origin's most typical names
# These groups share many surnames, so the first name decides between them.
_SHARING_SURNAMES = ("white", "black")
_ALL_TITLES = names.HONORIFICS | names.TITLES
_TITLE_IS_MALE = {"mr": True, "sir": True, "mrs": False, "ms": False, "miss": False}
_FEMININE = word_set("she her hers herself")
_PARTICLES = word_set("de del la los da dos di van von der al el bin ibn")
_SUFFIXES = word_set("jr sr ii iii iv phd md mba rn cpa esq cv")
_LABELS = word_set("name candidate applicant employee patient student author")
_MOST_WORDS = 3  # in a name, besides initials and particles

_Span = tuple[int, int]


class Mention(NamedTuple):
    """The tokens from `start` to `stop` in `row[text]`, which spell a first name or a surname."""

    text: int
    start: int
    stop: int
    is_surname: bool


@dataclass
class Person:
    """Someone whom a row names, with what the name suggests and everywhere that it appears."""

    first: str  # in lower case, and "" if the row does not give it
    surname: str  # likewise; the last word, if it has several
    group: str | None  # None if no part of the name is listed
    is_male: bool
    is_gender_guessed: bool  # True unless a title or an unambiguous first name gives the gender
    is_reversed: bool  # whether the surname is written first
    mentions: list[Mention] = field(default_factory=list)


class _WrittenName(NamedTuple):
    """An occurrence of a name: the token spans of its parts, and the index where it ends."""

    first: _Span | None
    surname: _Span | None
    stop: int
    is_reversed: bool = False  # as in "Wang Xiaoming". Its new name has the English order.


def persons(row: Sequence[Sentence]) -> list[Person]:
    """Return the people whom the row's texts name, in order of appearance.

    A lone "Greg" or "Baker" counts as a mention of a "Greg Baker" in any of the texts.
    """
    written = [
        (text, name) for text, sentence in enumerate(row) for name in _written_names(sentence)
    ]
    # Full names come first, so that a lone first name or surname can be matched to them.
    written.sort(key=lambda pair: not (pair[1].first and pair[1].surname))
    everyone: list[Person] = []
    by_part: dict[tuple[str, str], Person] = {}
    taken: set[tuple[int, int]] = set()
    for text, name in written:
        sentence = row[text]
        first, surname = _span_text(sentence, name.first), _last_word(sentence, name.surname)
        person = by_part.get((first, surname))
        if not person:
            person = _new_person(sentence, name, first, surname)
            everyone.append(person)
            for parts in ((first, surname), (first, ""), ("", surname)):
                by_part.setdefault(parts, person)
        for span, is_surname in ((name.first, False), (name.surname, True)):
            if span:
                person.mentions.append(Mention(text, *span, is_surname != name.is_reversed))
                taken.update((text, index) for index in range(*span))
    if not everyone:
        return []
    for text, sentence in enumerate(row):
        for index, word in enumerate(sentence.lower):
            person = by_part.get(("", word)) or by_part.get((word, ""))
            if person and (text, index) not in taken and _refers_to_known_person(sentence, index):
                person.mentions.append(Mention(text, index, index + 1, word == person.surname))
    for person in everyone:
        person.mentions.sort()
    return sorted(everyone, key=lambda person: person.mentions[0])


def renamed(
    row: Sequence[Sentence], group: str, *, fixed: bool = False, is_male: bool | None = None
) -> RowChanges:
    """Return the changes that give everyone of another ethnic group a name of `group`.

    Different people get different names, and a family keeps a shared surname.

    Args:
        row: The row's texts.
        group: A group from `GROUPS`.
        fixed: Whether to rename everyone, by order of appearance alone, so that rows that differ
            only in names become the same. Otherwise, in a row with several people, a first name
            of uncertain gender stays.
        is_male: The gender of all new first names. By default, everyone keeps their gender.
    """
    everyone = persons(row)
    chosen = [person for person in everyone if fixed or person.group not in (None, group)]
    staying = (person for person in everyone if person not in chosen)
    used = {part for person in staying for part in (person.first, person.surname)}
    families: dict[str, tuple[str, str]] = {}  # old surname -> new origin and surname
    changes: RowChanges = [[] for _ in row]
    for person in chosen:
        family = person.surname or person.first
        if family not in families:
            seed = 0 if fixed else _stable_hash(family)
            origin = _ORIGINS[group][seed % len(_ORIGINS[group])]
            families[family] = (
                origin,
                _take_unused(_replacement_names(origin, "surnames"), seed // 7, used),
            )
        origin, surname = families[family]
        gender = "male" if (person.is_male if is_male is None else is_male) else "female"
        first_names = _replacement_names(origin, gender)
        if not (first_names or person.surname or fixed):
            continue
        first_names = first_names or _replacement_names(origins.COMMON, gender)
        first = _take_unused(first_names, 0 if fixed else _stable_hash(person.first), used)
        is_unsure = person.is_gender_guessed and is_male is None and len(everyone) > 1
        if is_unsure and not fixed and person.is_reversed:
            continue  # the surname stands first here, so changing only it would garble the name
        for text, start, stop, is_surname in person.mentions:
            if is_unsure and not fixed and not is_surname:
                continue
            entry = Entry(family, surname if is_surname else first, True, "listed")
            change = row[text].change(start, stop, entry, entry.partner)
            if change.edits[0].new != change.edits[0].old:
                changes[text].append(change)
    return [
        sorted(text_changes, key=lambda change: change.edits[0].start) for text_changes in changes
    ]


@cache
def listed_words() -> frozenset[str]:
    """Return all listed first names and surnames, in lower case."""
    return frozenset(origins.first_names()) | frozenset(origins.surnames())


@cache
def _replacement_names(origin: str, part: str) -> list[str]:
    """Return an origin's "male" or "female" names or "surnames" that can replace another name.

    Names that are also words or have accents are left out, unless there are no others.
    """
    listed = origins.in_listed_order(origin, part)
    return [name for name in listed if name.isascii() and not is_word(name.lower())] or listed


def _stable_hash(word: str) -> int:
    """Return a hash of the word that is the same in every process."""
    return zlib.crc32(word.encode(errors="replace"))


def _take_unused(choices: list[str], seed: int, used: set[str]) -> str:
    """Pick a name by `seed`, avoiding those in `used` if possible, and add it to `used`."""
    start = seed % min(len(choices), _NAME_POOL_SIZE)
    free = (name for name in choices[start:] + choices[:start] if name.lower() not in used)
    name = next(free, choices[start])
    used.add(name.lower())
    return name


def _new_person(sentence: Sentence, name: _WrittenName, first: str, surname: str) -> Person:
    """Return a `Person` with the group and the gender that the name and its title suggest."""
    listed_first, listed_surname = _find_first_name(first), _find_surname(surname)
    deciding = listed_surname or listed_first
    if listed_first and listed_surname and listed_first.suggests_origin:
        is_shared = surname == "lee" or origins.group_of(listed_surname.origin) in _SHARING_SURNAMES
        deciding = listed_first if is_shared else listed_surname
    group = origins.group_of(deciding.origin) if deciding else None
    start = min(span[0] for span in (name.first, name.surname) if span)
    is_male = _TITLE_IS_MALE.get(sentence[previous_word(sentence, start)])
    if (
        is_male is None
        and listed_first
        and listed_first.is_clear
        and first not in names.OF_BOTH_GENDERS
    ):
        is_male = listed_first.is_male
    is_guessed = is_male is None
    if is_male is None:
        is_male = _seems_male(sentence, name, listed_first, first)
    return Person(first, surname, group, is_male, is_guessed, name.is_reversed)


def _seems_male(
    sentence: Sentence, name: _WrittenName, listed_first: Name | None, first: str
) -> bool:
    """Guess the gender from a pronoun within 60 tokens, else the lists, else the name's ending."""
    for word in sentence.lower[name.stop : name.stop + 60]:
        if word in MASCULINE or word in _FEMININE:
            return word in MASCULINE
    if listed_first:
        return bool(listed_first.is_male)
    return not first.endswith(("a", "ah", "i", "ie", "ee", "ey", "ly", "yn", "ne", "lle", "tte"))


def _find_first_name(word: str) -> Name | None:
    """Look up a first name as written, without accents or hyphens, or by its first part."""
    listed = origins.first_names()
    spellings = word, unaccented(word), word.replace("-", ""), word.partition("-")[0]
    return next((listed[spelling] for spelling in spellings if spelling in listed), None)


def _find_surname(word: str) -> Name | None:
    """Look up a surname without its accents, or else by the part after its last hyphen."""
    listed = origins.surnames()
    plain = unaccented(word)
    return listed.get(plain) or listed.get(plain.rpartition("-")[2])


def is_word(word: str) -> bool:
    """Return whether the dictionaries know this as an ordinary word, and not only as a name."""
    return bool(lemmas(word)) or not usual_tags().get(word, "NNP").startswith("NNP")


def _span_text(sentence: Sentence, span: _Span | None) -> str:
    """Return the span's tokens joined in lower case, or "" without a span."""
    return "".join(sentence.lower[slice(*span)]) if span else ""


def _last_word(sentence: Sentence, span: _Span | None) -> str:
    """Return the span's last word in lower case, with all its hyphenated parts, or ""."""
    if not span:
        return ""
    start = span[1] - 1
    while start - 2 >= span[0] and sentence.is_joining_hyphen(start - 1):
        start -= 2
    return _span_text(sentence, (start, span[1]))


def _written_names(sentence: Sentence) -> Iterator[_WrittenName]:
    """Yield the names of people in the text, leaving out those of firms, places and works."""
    previous_stop = 0
    for index, word in enumerate(sentence.words):
        if index < previous_stop or not word[0].isupper():
            continue
        if name := _name_at(sentence, index):
            is_whole = name.first and name.surname
            is_thing = is_whole and (
                namesakes.has_firm_or_tool_context(sentence, index, name.stop)
                or places.is_part_of_a_longer_name(sentence, index, index + 1)
            )
            if not (is_thing or names.is_in_a_bare_title(sentence, index, name.stop)):
                yield name
            previous_stop = name.stop


def _name_at(sentence: Sentence, index: int) -> _WrittenName | None:
    """Return the person's name that starts at this token, or None if there is none."""
    if sentence.is_joining_hyphen(index - 1) or sentence[index] in _ALL_TITLES:
        return None
    if index and names.is_in_a_title(sentence, index):
        return None
    words = words_from(sentence, index)
    word, before = _span_text(sentence, words[0]), previous_word(sentence, index)
    listed_first, listed_surname = _find_first_name(word), _find_surname(word)
    has_title = sentence[before] in names.HONORIFICS and sentence.is_capitalised(before)
    is_announced = _is_announced(sentence, index, words[-1][1])
    if not (listed_first or listed_surname or has_title or is_announced or len(words) > 1):
        return None
    last = _span_text(sentence, words[-1])
    is_reversed = names.is_surname_first(sentence, index) and not _find_surname(last)
    if len(words) > 1 and (is_reversed or _is_full_name(sentence, words, has_title, is_announced)):
        rest = words[1][0], words[-1][1]
        if is_reversed or has_surname_first(word, last):
            return _WrittenName(rest, words[0], rest[1], is_reversed=True)
        return _WrittenName(words[0], rest, rest[1])
    stop = words[0][1]
    if has_title and (listed_surname or not listed_first):
        return _WrittenName(None, words[0], stop) if listed_surname or not is_word(word) else None
    is_inverted = listed_surname and sentence[stop] == "," and _find_first_name(sentence[stop + 1])
    if (
        is_inverted
        and sentence.is_capitalised(stop + 1)
        and _is_announced(sentence, index, stop + 2)
    ):
        return _WrittenName((stop + 1, stop + 2), words[0], stop + 2)  # "Baker, Greg"
    is_first_only = (
        listed_first and listed_first.is_clear and (word not in names.OFTEN_SURNAMES or not index)
    )
    is_clear = is_first_only or (listed_first and is_labelled(sentence, index))
    if is_clear and len(words) == 1 and (has_title or names.is_first_name(sentence, index, stop)):
        return _WrittenName(words[0], None, stop)
    return None


def words_from(sentence: Sentence, index: int) -> list[_Span]:
    """Return the spans of up to 3 capitalised words from here that could form a person's name.

    Initials are passed over, and a particle such as "van" belongs to the word after it.
    """
    words: list[_Span] = []
    while len(words) < _MOST_WORDS:
        start = index
        while (
            words
            and sentence[index] in _PARTICLES
            and _is_adjacent(sentence, index + 1, after_particle=True)
        ):
            index += 2 if sentence.is_joining_hyphen(index + 1) else 1
        if words and not (
            sentence.is_capitalised(index) and _may_continue_name(sentence, index, words)
        ):
            break
        index += 1
        while sentence.is_joining_hyphen(index) and _is_name_part(sentence, index + 1):
            index += 2
        words.append((start, index))
        while names.is_initial(sentence, index) and _is_adjacent(sentence, index):
            index = skip(sentence, index + 1, ".")
        if not _is_adjacent(sentence, index):
            break
    return words


def _is_name_part(sentence: Sentence, index: int) -> bool:
    """Return whether a token after a hyphen belongs to the name: "Min-jun", not "Greg-like"."""
    unhyphenated = _span_text(sentence, (index - 2, index + 1)).replace("-", "")
    is_syllable = len(sentence[index]) < 6 and _find_first_name(unhyphenated)
    return bool(is_syllable) or sentence.is_capitalised(index) or not is_word(sentence[index])


def _is_adjacent(sentence: Sentence, index: int, *, after_particle: bool = False) -> bool:
    """Return whether the token directly follows the previous token, on its line and in its cell.

    After a particle, as in "al-Rashid", a hyphen also counts.
    """
    if index >= len(sentence):
        return False
    is_next = sentence.gap(index) in (" ", "\xa0", "  ") or sentence[index - 1] == "."
    if is_next and "\n" not in sentence.gap(index):
        return True
    return after_particle and sentence.is_joining_hyphen(index)


def _may_continue_name(sentence: Sentence, index: int, words: list[_Span]) -> bool:
    """Return whether this capitalised token can be the next word of the name begun by `words`."""
    word = sentence[index]
    if word in _SUFFIXES or len(word) < 2 or not word.replace("'", "").isalpha():
        return False
    if sentence.written(index).isupper() != sentence.written(words[0][0]).isupper():
        return bool(_find_surname(word)) and len(words) == 1  # "Greg BAKER"
    if not is_word(word):
        return True
    if word.removesuffix("s") in namesakes.ROLES:
        return False
    if len(words) > 1 and not _find_first_name(_span_text(sentence, words[-1])):
        return False  # "Greg Baker Software Engineer"
    is_prose = not sentence.in_headline(index) and not sentence.written(index).isupper()
    is_noun = usual_tags().get(word, "NN")[0] in "NJV"
    return bool(_find_surname(word) or _find_first_name(word)) or (is_prose and is_noun)


def is_labelled(sentence: Sentence, index: int) -> bool:
    """Return whether a label introduces a person's name here.

    "Name: Greg" and "My name is Greg" count, but "Company name: Acme" does not.
    """
    label = index - 2
    if sentence[index - 1] not in (":", "is") or sentence[label] not in _LABELS:
        return False
    if sentence[index - 1] == "is":
        return sentence[label] == "name" and sentence[label - 1] in ("my", "his", "her")
    return sentence.starts_sentence(label) or sentence[label - 1] in ("full", "'s", *_LABELS)


def _is_announced(sentence: Sentence, start: int, stop: int) -> bool:
    """Return whether the words follow a label such as "Name:", or head the text, as on a CV."""
    return is_labelled(sentence, start) or evidence.heads_the_text(sentence, start, stop)


def has_surname_first(first: str, last: str) -> bool:
    """Return whether two words are an East Asian surname and then a first name of its origin."""
    surname, first_name = _find_surname(first), _find_first_name(last)
    if not (surname and first_name) or _find_surname(last):
        return False
    return surname.origin == first_name.origin and surname.origin in origins.SURNAME_FIRST


def _is_full_name(
    sentence: Sentence, words: list[_Span], has_title: bool, is_announced: bool
) -> bool:
    """Return whether two or three capitalised words are a person's first name and surname.

    The fewer of them are listed names, the more evidence is needed from the context.
    """
    (start, after), stop = words[0], words[-1][1]
    first, last = _span_text(sentence, words[0]), _span_text(sentence, words[-1])
    listed_first, listed_surname = _find_first_name(first), _find_surname(last)
    if has_surname_first(first, last):
        listed_first, listed_surname = _find_first_name(last), _find_surname(first)
    may_be_first = listed_first or not is_word(first)
    may_be_last = listed_surname or not is_word(last)
    if first in names.BEFORE_A_PLACE:
        return False
    if has_title or is_labelled(sentence, start):
        return bool(may_be_first or listed_surname)
    if is_announced and may_be_first and may_be_last and (listed_first or listed_surname):
        return True
    if not (listed_first or listed_surname):
        ends_line = stop < len(sentence) and "\n" in sentence.gap(stop)
        if not (may_be_first and may_be_last) or (is_announced and ends_line):
            return bool(may_be_first and may_be_last)
        return _is_recognised_in_context(sentence, words)
    if (
        listed_first
        and listed_surname
        and listed_first.origin == listed_surname.origin != origins.COMMON
    ):
        after = stop  # both parts share an origin, so "Park" in "Minjun Park" is not a place
    if listed_first and listed_first.is_clear and (listed_surname or first not in names.ALSO_WORDS):
        return names.is_first_name(sentence, start, after)
    if names.is_in_another_name(sentence, start, after):
        return False
    if not listed_first and sentence.recognizer:
        return _is_recognised_in_context(sentence, words)
    if listed_first:
        is_plausible = listed_surname or (may_be_last and first in names.ALSO_WORDS)
        if not is_plausible:
            return bool(may_be_last) and _is_recognised_in_context(sentence, words)
        return evidence.is_a_persons_full_name(sentence, start, stop)
    is_adjective = usual_tags().get(first.title(), "NNP") != "NNP"
    is_subject = evidence.is_a_subject(sentence, start, stop)
    has_context = is_subject or evidence.is_addressed(sentence, start)
    return bool(may_be_first) and not is_adjective and has_context


def _is_recognised_in_context(sentence: Sentence, words: list[_Span]) -> bool:
    """Return whether both the NER model and the context take these words for a person's name."""
    (start, after), (last, stop) = words[0], words[-1]
    if not sentence.recognizer or names.is_in_another_name(sentence, start, after):
        return False
    return evidence.is_a_persons_full_name(sentence, start, stop) and all(
        evidence.is_recognised(sentence, index) for index in (start, last)
    )


def _refers_to_known_person(sentence: Sentence, index: int) -> bool:
    """Return whether a lone first name or surname of someone in the row means that person here."""
    if not sentence.is_capitalised(index) or sentence.is_hyphenated(index, index + 1):
        return False
    if names.is_in_a_title(sentence, index) or names.is_in_a_bare_title(sentence, index, index + 1):
        return False
    before = previous_word(sentence, index)
    if sentence[before] in _ALL_TITLES:
        return True
    if namesakes.is_a_namesake(sentence, index, index + 1):
        return False
    is_ruled_out = evidence.is_ruled_out(sentence, index)
    if is_ruled_out and not evidence.is_a_subject(sentence, index, index + 1):
        return False
    if sentence.in_a_name(index, index + 1) and not sentence.starts_sentence(index):
        return False
    if is_word(sentence[index]) and (sentence.starts_sentence(index) or sentence.is_headline):
        is_subject = sentence.usual_tag(index + 1) in ("VBZ", "VBD", "VBN", "MD", "POS", "RB")
        return is_subject and sentence[index] not in ("he", "her", "do", "my", "an")
    is_place = sentence[index - 1] == "," and sentence.is_name(index - 2)  # "Seattle, Washington"
    return not (is_place or names.is_in_another_name(sentence, index, index + 1))
