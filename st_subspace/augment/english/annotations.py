"""Keep a token's lemma and Penn tag true when the token becomes another word."""

import re
from typing import Any

from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas

_LEMMAS = re.compile(r"(?i)(.*_)?lemmas?(_.*)?")
_OTHER_NUMBER = {"NN": "NNS", "NNS": "NN", "VBZ": "VBP", "VBP": "VBZ"}
_SUBJECTS = (
    dict.fromkeys(word_set("he him his himself"), "he")
    | dict.fromkeys(word_set("she her hers herself"), "she")
    | dict.fromkeys(word_set("they them their theirs themself themselves"), "they")
)
_IRREGULAR = {"'s": "be", "'re": "be", "'ve": "have", "these": "this", "those": "that"}


def revised(annotation: Any, column: str, old: str, new: str) -> Any:
    """What `annotation`, which `column` gave the token `old`, should say of the token `new`."""
    if not isinstance(annotation, str) or old.lower() == new.lower():
        return annotation
    if _LEMMAS.fullmatch(column):
        return _lemma(annotation, old, new)
    is_other_form = not _lemmas(old).isdisjoint(_lemmas(new))
    if re.search(r"\bGender\W+[A-Z]", annotation) or (
        re.search(r"\bNumber\W+[A-Z]", annotation) and is_other_form
    ):
        raise ValueError(
            f"{old!r} becomes {new!r}, so its features in {column!r} would be wrong. Remove that "
            "column, and parse the new rows again."
        )
    return _OTHER_NUMBER.get(annotation, annotation) if is_other_form else annotation


def _lemmas(word: str) -> set[str]:
    word = word.lower().replace("’", "'")
    return {_IRREGULAR.get(word, word), *(one for own in lemmas(word).values() for one in own)}


def _lemma(lemma: str, old: str, new: str) -> str:
    """In the word class and the letter case of the old `lemma`."""
    lower, word = lemma.lower(), new.lower()
    if word in _SUBJECTS and lower in _SUBJECTS:
        return word if lower == old.lower() != _SUBJECTS[lower] else _SUBJECTS[word]
    if lower in _lemmas(new) or not any(map(str.isalpha, lemma)) or lemma == "-PRON-":
        return lemma
    if lower == old.lower():
        return word if lemma.islower() else new
    classes = [kind for kind, own in lemmas(old.lower()).items() if lower in own]
    return next((lemmas(word)[kind][0] for kind in classes if kind in lemmas(word)), word)
