"""From a cell to the text that is rewritten, and back."""

from typing import Any, NamedTuple

from st_subspace.augment.edits import Rewrite
from st_subspace.augment.following import follow_tokens


class NewCell(NamedTuple):
    """`origins` are `follow_tokens`'s, and None unless tokens came or went."""

    value: Any
    origins: list[tuple[int, bool]] | None = None


def is_nan(cell: Any) -> bool:
    return isinstance(cell, float) and cell != cell


def text_of(cell: Any) -> str:
    """A null or a NaN is an empty text, which nothing changes."""
    if cell is None or is_nan(cell):
        return ""
    is_tokens = isinstance(cell, list) and all(isinstance(token, str) for token in cell)
    text = " ".join(cell) if is_tokens else cell
    if not isinstance(text, str):
        raise ValueError(f"it holds {cell!r:.60}. Choose a column of texts or of token lists.")
    return text


def rewritten(cell: str | list[str], rewrite: Rewrite) -> NewCell:
    if isinstance(cell, str):
        return NewCell(rewrite.text)
    tokens, origins = follow_tokens(cell, rewrite)
    in_place = origins == [(place, False) for place in range(len(cell))]
    return NewCell(tokens, None if in_place else origins)
