"""Colour and highlight text for a terminal. Control codes in the text itself are escaped."""

import os
from collections.abc import Iterable
from typing import TextIO

from st_subspace.display import printable

_BOLD_BLUE = "1;34"


def has_colour(stream: TextIO) -> bool:
    """Return whether to use colours: on a terminal or with FORCE_COLOR, but not with NO_COLOR."""
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or stream.isatty()


def coloured(text: str, style: str) -> str:
    """Return the text in an ANSI style, such as "1;34" for bold blue."""
    return f"\x1b[{style}m{printable(text)}\x1b[0m"


def highlighted(pieces: Iterable[tuple[str, bool]], stream: TextIO) -> str:
    """Join (text, is_marked) pieces, with the marked ones in blue, or else in brackets."""
    line = ""
    for text, is_marked in pieces:
        if not is_marked:
            line += printable(text)
        elif has_colour(stream):
            line += coloured(text, _BOLD_BLUE)
        else:
            line += f"[{printable(text)}]"
    return line
