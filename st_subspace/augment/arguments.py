"""From the augmenter's arguments to a source of pairs, and to the patterns that protect text."""

import os
import re
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from st_subspace.augment.listed import listed_table
from st_subspace.augment.pairs import BUILTINS, PairTable, ReflectorTable
from st_subspace.texts import as_texts


def least_confidence(source: str | PairTable, given: float | None) -> float:
    if given is not None:
        return given
    return 0 if isinstance(source, str) else source.least_confidence


def as_source(attribute: Any) -> str | PairTable:
    if isinstance(attribute, PairTable):
        return attribute
    if isinstance(attribute, str) and attribute.lower() in BUILTINS:
        if Path(attribute, "reflector.json").exists():
            message = f"{attribute!r} is the built-in. For the folder, write './{attribute}'."
            warnings.warn(message, stacklevel=3)
        return attribute.lower()
    if isinstance(attribute, str | os.PathLike) and Path(attribute).is_file():
        return listed_table(attribute)
    if isinstance(attribute, str | os.PathLike) and Path(attribute).is_dir():
        from st_subspace.reflection.reflector import Reflector

        attribute = Reflector.from_pretrained(attribute)
    if not hasattr(attribute, "counterparts"):
        raise ValueError(
            f"There is no attribute {attribute!r}. Give one of {', '.join(BUILTINS)}, a Reflector, "
            "the folder that `st-subspace fit` saved, or a file of pairs. For a list of pairs, use "
            "ReflectionAugmenter.from_pairs."
        )
    return ReflectorTable(attribute)


def _whole(word: str) -> str:
    """Only an edge that is a letter can be inside another word."""
    before = r"(?<!\w)" if re.match(r"\w", word) else ""
    after = r"(?!\w)" if re.match(r"\w", word[-1]) else ""
    spellings = sorted({word, *(unicodedata.normalize(form, word) for form in ("NFC", "NFD"))})
    return f"{before}(?:{'|'.join(map(re.escape, spellings))}){after}"


def protections(words: Iterable[str], patterns: Any) -> tuple[re.Pattern[str], ...]:
    listed = sorted(
        filter(str.strip, as_texts(words, "protected_words")), key=lambda w: (-len(w), w)
    )
    whole = ["(?i)" + "|".join(map(_whole, listed))] if listed else []
    given = [patterns] if isinstance(patterns, str | re.Pattern) else list(patterns)
    try:
        return tuple(re.compile(pattern) for pattern in given + whole)
    except re.error as error:
        raise ValueError(f"{error.pattern!r} is not a regular expression: {error}.") from None
