"""What counts as one text or a list of texts, wherever the package takes them."""

from collections.abc import Iterable, Mapping


def as_texts(values: str | Iterable[str], name: str = "texts") -> list[str]:
    """A string is one text. A Series, an array or a dataset column is read by position."""
    if isinstance(values, str):
        return [values]
    if hasattr(values, "to_pylist"):  # an Arrow array yields scalars, not strings
        values = values.to_pylist()
    is_table = isinstance(values, Mapping) or getattr(values, "ndim", 1) > 1
    if is_table or isinstance(values, bytes) or not isinstance(values, Iterable):
        raise TypeError(
            f"`{name}` must be a string or a list of strings, not {type(values).__name__}."
        )
    texts = list(values)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(
                f"Row {row} of `{name}` is {text!r:.60}, not a string. Drop it or replace it."
            )
    return texts


def copy_case(model: str, word: str) -> str:
    """`word` in capitals, or with a first capital, if `model` is. A name keeps its own."""
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if model[:1].isupper() else word


def word_set(text: str) -> frozenset[str]:
    """The words of `text`, in which `_` joins a phrase."""
    return frozenset(word.replace("_", " ") for word in text.split())
