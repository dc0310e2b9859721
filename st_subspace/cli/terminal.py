"""Show users' text in a terminal, where it must not act as control codes."""

import os
from collections.abc import Iterable
from typing import TextIO

from st_subspace.display import printable


def has_colour(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and (
        bool(os.environ.get("FORCE_COLOR")) or stream.isatty()
    )


def coloured(text: str, code: str) -> str:
    return f"\x1b[{code}m{printable(text)}\x1b[0m"


def marked(pieces: Iterable[tuple[str, bool]], stream: TextIO) -> str:
    """The marked pieces in bold blue, or in brackets where there is no colour."""

    def mark(text: str) -> str:
        return coloured(text, "1;34") if has_colour(stream) else f"[{printable(text)}]"

    return "".join(mark(text) if is_marked else printable(text) for text, is_marked in pieces)
