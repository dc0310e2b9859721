"""Show users' text in a terminal, where it must not act as control codes."""

import os
from typing import TextIO


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\u200d" else ascii(c)[1:-1] for c in text)


def has_colour(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and (
        bool(os.environ.get("FORCE_COLOR")) or stream.isatty()
    )


def coloured(text: str, code: str) -> str:
    return f"\x1b[{code}m{printable(text)}\x1b[0m"
