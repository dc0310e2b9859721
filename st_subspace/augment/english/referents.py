"""Which of a row's gendered words may stand for one person, and so must change together."""

from collections.abc import Collection, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from st_subspace.augment.english import names
from st_subspace.augment.english.pronouns import MASCULINE
from st_subspace.augment.english.sentence import BE, Sentence, is_plural
from st_subspace.augment.english.steps import skip
from st_subspace.augment.text.edits import Change
from st_subspace.augment.text.grammar import RowChanges
from st_subspace.texts import word_set

# Words that say that two phrases are the same person, as in "she became queen".
EQUATING = BE | word_set("'s as become became becomes remained remains made named called crowned")
PRONOUN_KEYS = ("he", "she")  # the `Change.key` of all masculine and of all feminine pronouns


class _Mention(NamedTuple):
    """A changed word: the number of its text in the row, its token's index, and its change."""

    text: int
    position: int
    change: Change


def tied(
    row: Sequence[Sentence], changes: RowChanges, referring: Collection[str], skips_names: bool
) -> RowChanges:
    """Return the changes, with a shared key for words that may mean the same person.

    Changes with the same key are made together or not at all, and get their lowest confidence.

    Args:
        row: The row's texts.
        changes: The changes of each text.
        referring: The keys of the words that refer to someone who is named.
        skips_names: Whether to drop all changes if a first name would be left with the old gender.
    """
    if not skips_names and all(change.key in PRONOUN_KEYS for change in chain(*changes)):
        return changes
    mentions = [
        _Mention(text, row[text].index_of(change.edits[0]), change)
        for text, text_changes in enumerate(changes)
        for change in text_changes
        if change.key in PRONOUN_KEYS or not is_several(change.key)
    ]
    shared_keys: dict[str, str] = {}
    for forward in (True, False):
        side = [mention for mention in mentions if mention.change.forward == forward]
        pronouns = [mention for mention in side if mention.change.key in PRONOUN_KEYS]
        key = pronouns[0].change.key if pronouns else f"{forward}"
        is_equated = any(_is_equated(row[mention.text], mention.position) for mention in side)
        for text, index, change in side:
            is_referred_to = pronouns and not _is_another_person(row, text, index, pronouns)
            is_referred_to = is_referred_to or change.key in referring
            if is_referred_to or is_equated or _is_name_or_title(row[text], index):
                shared_keys[change.key] = key
        if skips_names and side and _has_clashing_name(row, side):
            return [[] for _ in changes]
    for sentence, text_changes in zip(row, changes, strict=True):
        _tie_coordinated_words(sentence, text_changes, shared_keys)
    return _with_shared_keys(changes, shared_keys)


def _tie_coordinated_words(
    sentence: Sentence, changes: list[Change], shared_keys: dict[str, str]
) -> None:
    """Update `shared_keys` so that "boys and girls" cannot become "girls and girls"."""
    for left, right in pairwise(changes):
        gap = sentence.text[left.edits[0].end : right.edits[0].start].strip(" .").lower()
        if left.forward != right.forward and gap in ("and", "or", "&", "/"):
            old = shared_keys.get(right.key, right.key)
            new = shared_keys.get(left.key, left.key)
            for key, shared in shared_keys.items():
                if shared == old:
                    shared_keys[key] = new
            shared_keys[old] = new


def _with_shared_keys(changes: RowChanges, shared_keys: dict[str, str]) -> RowChanges:
    """Return the changes under their shared keys, each with the lowest confidence of its key."""
    lowest: dict[str, float] = {}
    for change in chain(*changes):
        key = shared_keys.get(change.key, change.key)
        lowest[key] = min(lowest.get(key, 1), change.confidence)

    def rekeyed(change: Change) -> Change:
        key = shared_keys.get(change.key, change.key)
        return change._replace(key=key, confidence=lowest[key])

    return [list(map(rekeyed, text_changes)) for text_changes in changes]


def is_several(word: str) -> bool:
    """Return whether the word is a plural noun, such as "kings", and not a name or a title."""
    is_noun = word not in names.partners() and word not in names.HONORIFICS
    return is_noun and (word.endswith("men") or (word.endswith("s") and is_plural(word)))


def _is_name_or_title(sentence: Sentence, index: int) -> bool:
    """Return whether the token is a capitalised first name, or a title before a name."""
    has_name = sentence.is_name(skip(sentence, index + 1, "."))
    is_name = sentence[index] in names.partners()
    return sentence.is_capitalised(index) and (has_name or is_name)


def _is_equated(sentence: Sentence, index: int) -> bool:
    """Return whether the noun describes someone just mentioned: "the king was a wise man"."""
    before = index - 1
    while before > index - 5 and sentence.usual_tag(before) in ("DT", "JJ", "RB", "JJS", "PRP$"):
        before -= 1
    is_apposed = sentence[before] == "," and sentence[before + 1] in ("a", "an")
    return (is_apposed or sentence[before] in EQUATING) and sentence.usual_tag(index)[0] != "P"


def _is_another_person(
    row: Sequence[Sentence], text: int, index: int, pronouns: list[_Mention]
) -> bool:
    """Return whether the word at `index` of `row[text]` is not the person of the `pronouns`.

    It must come after all of them, and follow "his" or "her" or be in a clause whose subject is
    "he" or "she", as "king" is in "He met the king".
    """
    if pronouns[0].text != text or pronouns[-1].text != text or pronouns[-1].position > index:
        return False
    sentence = row[text]
    if sentence[index - 1] in ("his", "her"):
        return True
    for before in range(index - 1, max(-1, index - 40), -1):
        if sentence[before] in PRONOUN_KEYS:
            return not _is_equated(sentence, index)
        if sentence[before] in (".", "!", "?", ",", ";", ":"):
            break
    return False


def _has_clashing_name(row: Sequence[Sentence], side: list[_Mention]) -> bool:
    """Return whether a first name in the row has the gender that the words in `side` will lose."""
    first = side[0]
    is_pronoun = first.change.key in PRONOUN_KEYS
    is_male = row[first.text][first.position] in MASCULINE if is_pronoun else first.change.forward
    partners = names.partners()
    for text, sentence in enumerate(row):
        for index, word in enumerate(sentence.lower):
            if word not in partners or partners[word].forward != is_male:
                continue
            is_called = sentence[index - 1] in names.TITLES or (
                sentence[index - 1] in EQUATING or sentence.usual_tag(index - 1)[0] not in "VIT"
            )
            if names.is_first_name(sentence, index) and (
                is_called or not _is_another_person(row, text, index, side)
            ):
                return True
    return False
