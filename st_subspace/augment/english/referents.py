"""Which of a row's gendered words may stand for one person, and so must change together."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from st_subspace.augment.english import names
from st_subspace.augment.english.pronouns import MASCULINE
from st_subspace.augment.english.sentence import BE, Sentence, is_plural
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import RowChanges
from st_subspace.texts import word_set

EQUATING = BE | word_set("'s as become became becomes remained remains made named called crowned")
PRONOUN_KEYS = ("he", "she")


class _Mention(NamedTuple):
    text: int
    place: int
    change: Change


def tied(
    row: Sequence[Sentence], changes: RowChanges, referring: Collection[str], skips_names: bool
) -> RowChanges:
    """A noun or a name gets the key of the pronouns that could refer to it.

    So do the words with `referring` keys, which stand for someone who is named.
    """
    if not skips_names and all(one.key in PRONOUN_KEYS for found in changes for one in found):
        return changes
    mentions = [
        _Mention(n, row[n].place_of(change.edits[0]), change)
        for n, found in enumerate(changes)
        for change in found
        if change.key in PRONOUN_KEYS or not is_several(change.key)
    ]
    keys: dict[str, str] = {}
    for forward in (True, False):
        side = [mention for mention in mentions if mention.change.forward == forward]
        pronouns = [mention for mention in side if mention.change.key in PRONOUN_KEYS]
        key = pronouns[0].change.key if pronouns else f"{forward}"
        is_equated = any(_is_equated(row[one.text], one.place) for one in side)
        for text, place, change in side:
            is_referred_to = pronouns and not _is_another(row, text, place, pronouns)
            is_referred_to = is_referred_to or change.key in referring
            if is_referred_to or is_equated or _is_name_or_title(row[text], place):
                keys[change.key] = key
        if skips_names and side and _has_clashing_name(row, side):
            return [[] for _ in changes]
    for sentence, found in zip(row, changes, strict=True):
        for one, other in pairwise(found):  # or "boys and girls" could become "girls and girls"
            gap = sentence.text[one.edits[0].end : other.edits[0].start].strip(" .").lower()
            if one.forward != other.forward and gap in ("and", "or", "&", "/"):
                old, new = keys.get(other.key, other.key), keys.get(one.key, one.key)
                keys = {k: new if v == old else v for k, v in keys.items()} | {old: new}
    least: dict[str, float] = {}
    for change in (change for found in changes for change in found):
        key = keys.get(change.key, change.key)
        least[key] = min(least.get(key, 1), change.confidence)
    changes = [[c._replace(key=keys.get(c.key, c.key)) for c in found] for found in changes]
    return [[c._replace(confidence=least[c.key]) for c in found] for found in changes]


def is_several(word: str) -> bool:
    is_noun = word not in names.partners() and word not in names.HONORIFICS
    return is_noun and (word.endswith("men") or (word.endswith("s") and is_plural(word)))


def _is_name_or_title(sentence: Sentence, place: int) -> bool:
    has_name = sentence.is_name(place + 1 + (sentence[place + 1] == "."))
    is_name = sentence[place] in names.partners()
    return sentence.is_capitalised(place) and (has_name or is_name)


def _is_equated(sentence: Sentence, place: int) -> bool:
    """As "man" is in "the king was a wise man"."""
    before = place - 1
    while before > place - 5 and sentence.usual(before) in ("DT", "JJ", "RB", "JJS", "PRP$"):
        before -= 1
    is_apposed = sentence[before] == "," and sentence[before + 1] in ("a", "an")
    return (is_apposed or sentence[before] in EQUATING) and sentence.usual(place)[0] != "P"


def _is_another(row: Sequence[Sentence], text: int, place: int, pronouns: list[_Mention]) -> bool:
    """As "king" is in "He met the king": after all the pronouns, and one of them acts."""
    if pronouns[0].text != text or pronouns[-1].text != text or pronouns[-1].place > place:
        return False
    sentence = row[text]
    if sentence[place - 1] in ("his", "her"):
        return True
    for before in range(place - 1, max(-1, place - 40), -1):
        if sentence[before] in PRONOUN_KEYS:
            return not _is_equated(sentence, place)
        if sentence[before] in (".", "!", "?", ",", ";", ":"):
            break
    return False


def _has_clashing_name(row: Sequence[Sentence], side: list[_Mention]) -> bool:
    """Whether a first name has the gender that these words are about to lose."""
    first = side[0]
    is_pronoun = first.change.key in PRONOUN_KEYS
    is_male = row[first.text][first.place] in MASCULINE if is_pronoun else first.change.forward
    genders = names.partners()
    for text, sentence in enumerate(row):
        listed = ((n, genders.get(word)) for n, word in enumerate(sentence.lower))
        for place in (n for n, entry in listed if entry and entry.forward == is_male):
            is_called = sentence[place - 1] in names.TITLES or (
                sentence[place - 1] in EQUATING or sentence.usual(place - 1)[0] not in "VIT"
            )
            if names.is_first_name(sentence, place) and (
                is_called or not _is_another(row, text, place, side)
            ):
                return True
    return False
