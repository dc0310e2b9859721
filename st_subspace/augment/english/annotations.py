"""Keep a token's lemma and Penn tag true when the token becomes another word."""

import re
from itertools import chain
from typing import Any

from st_subspace.texts import word_set
from st_subspace.words.vocabulary import lemmas

_LEMMA_COLUMN = re.compile(r"(?i)(.*_)?lemmas?(_.*)?")
_OTHER_NUMBER = {"NN": "NNS", "NNS": "NN", "VBZ": "VBP", "VBP": "VBZ"}
_SUBJECT_FORMS = (
    dict.fromkeys(word_set("he him his himself"), "he")
    | dict.fromkeys(word_set("she her hers herself"), "she")
    | dict.fromkeys(word_set("they them their theirs themself themselves"), "they")
)
_IRREGULAR_LEMMAS = {"'s": "be", "'re": "be", "'ve": "have", "these": "this", "those": "that"}


def revised(annotation: Any, column: str, old: str, new: str) -> Any:
    """Return a token's lemma or tag, updated for the token's change from `old` to `new`.

    The name of the `column` tells whether `annotation` is a lemma. Morphological features, such as
    "Gender=Masc", cannot be updated, and raise a ValueError if they would become wrong.
    """
    if not isinstance(annotation, str) or old.lower() == new.lower():
        return annotation
    if _LEMMA_COLUMN.fullmatch(column):
        return _revised_lemma(annotation, old, new)
    is_other_form = not _possible_lemmas(old).isdisjoint(_possible_lemmas(new))
    if re.search(r"\bGender\W+[A-Z]", annotation) or (
        re.search(r"\bNumber\W+[A-Z]", annotation) and is_other_form
    ):
        raise ValueError(
            f"{old!r} becomes {new!r}, so its features in {column!r} would be wrong. Remove that "
            "column, and parse the new rows again."
        )
    return _OTHER_NUMBER.get(annotation, annotation) if is_other_form else annotation


def _possible_lemmas(word: str) -> set[str]:
    word = word.lower().replace("’", "'")
    return {_IRREGULAR_LEMMAS.get(word, word), *chain.from_iterable(lemmas(word).values())}


def _revised_lemma(lemma: str, old: str, new: str) -> str:
    """Return the lemma of `new`, in the word class and letter case that `lemma` had for `old`."""
    lower, word = lemma.lower(), new.lower()
    if word in _SUBJECT_FORMS and lower in _SUBJECT_FORMS:
        # Some datasets give "him" the lemma "him", and others "he". Keep their convention.
        keeps_case_form = lower == old.lower() and lower != _SUBJECT_FORMS[lower]
        return word if keeps_case_form else _SUBJECT_FORMS[word]
    if lower in _possible_lemmas(new) or not any(map(str.isalpha, lemma)) or lemma == "-PRON-":
        return lemma
    if lower == old.lower():
        return word if lemma.islower() else new
    classes = [kind for kind, candidates in lemmas(old.lower()).items() if lower in candidates]
    return next((lemmas(word)[kind][0] for kind in classes if kind in lemmas(word)), word)
