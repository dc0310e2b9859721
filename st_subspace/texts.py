"""What counts as one text or a list of texts, wherever the package takes them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

Item = TypeVar("Item")
_SURROGATE = re.compile("[\ud800-\udfff]")


def as_texts(values: str | Iterable[str], name: str = "texts", *, whole: bool = True) -> list[str]:
    """Return `values` as a list of strings, or raise an error that names the argument `name`.

    A string is one text, and a Series, an array or a dataset column is read by position.

    With `whole`, a text with half of a character is refused, since no tokenizer takes it.
    """
    return list(each_text(values, name, whole=whole))


def each_text(values: str | Iterable[str], name: str, *, whole: bool = True) -> Iterator[str]:
    """Yield the texts that `as_texts` would return, without holding them all in memory."""
    if hasattr(values, "to_pylist"):  # an Arrow array yields scalars, not strings
        values = values.to_pylist()
    is_table = isinstance(values, Mapping) or getattr(values, "ndim", 1) > 1
    if is_table or isinstance(values, bytes) or not isinstance(values, Iterable):
        raise TypeError(
            f"`{name}` must be a string or a list of strings, not {type(values).__name__}."
        )
    for row, text in enumerate([values] if isinstance(values, str) else values):
        if not isinstance(text, str):
            raise ValueError(
                f"Row {row} of `{name}` is {text!r:.60}, not a string. Drop it or replace it."
            )
        if whole and (fault := broken_character(text)):
            raise ValueError(f"Row {row} of `{name}` has {fault}")
        yield text


def without_broken_characters(text: str) -> str:
    """Replace each lone surrogate with U+FFFD, so that a tokenizer accepts the text."""
    return _SURROGATE.sub("\ufffd", text)


def broken_character(text: str) -> str | None:
    """Describe the first lone surrogate in `text` for an error message, or return None.

    No tokenizer or UTF-8 file can take such a half of a character.
    """
    if text.isascii() or not (match := _SURROGATE.search(text)):
        return None
    return (
        f"half of a character, the lone surrogate {match[0]!a}, at position {match.start()}. The "
        "text was cut inside an emoji, or read in the wrong encoding. Remove it or fix the text."
    )


def in_batches(
    items: Iterable[Item],
    max_items: int = 2048,
    max_size: int = 400_000,
    size: Callable[[Any], int] = len,
) -> Iterator[list[Item]]:
    """Yield lists of items, each ending once it has `max_items` or their sizes reach `max_size`.

    The defaults keep the memory for one batch of texts small, with sizes in characters.
    """
    batch, total = [], 0
    for item in items:
        batch.append(item)
        total += size(item)
        if len(batch) == max_items or total >= max_size:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def check_columns(present: list[str], needed: Iterable[str], added: str | None) -> None:
    """Raise if a `needed` column is missing, or if the column to be `added` exists already."""
    for name in needed:
        if name not in present:
            raise ValueError(
                f"There is no column {name!r}. Choose among {present}, as in columns=[...]."
            )
    if added in present:
        raise ValueError(f"There is a column {added!r} already. Choose another name.")


def copy_case(model: str, word: str) -> str:
    """Return `word` in capitals, or with a first capital, if `model` is written that way.

    A brand name such as "iPhone" keeps its small first letter.
    """
    if model.isupper() and len(model) > 1:
        return word.upper()
    is_brand = word[:1].islower() and word[1:2].isupper()  # such as "iPhone"
    return word[:1].upper() + word[1:] if model[:1].isupper() and not is_brand else word


def word_set(text: str) -> frozenset[str]:
    """Split `text` at spaces into a set of words. An underscore joins the words of a phrase."""
    return frozenset(word.replace("_", " ") for word in text.split())
