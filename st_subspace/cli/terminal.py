"""Text for a terminal: colours, users' text that must not act as control codes, and messages."""

import os
import re
from argparse import ArgumentParser
from collections.abc import Iterable
from typing import TextIO

from st_subspace.display import printable

_QUOTED_OR_ARGUMENT = re.compile(
    r"""(?<!\w)(?P<mark>['"])(\\.|(?!(?P=mark))[^\\\n])*(?P=mark)(?!\w)"""
    r"|`(?P<name>[a-z_]+)=(?P<value>[^`]*)`"
)


def with_flags(message: str, command: ArgumentParser) -> str:
    """A library's message, with each `name=value` that the command has a flag for as that flag.

    What is in quotes is the user's own text, and stays as it is.
    """

    def reworded(found: re.Match[str]) -> str:
        flag = found["name"] and _as_flag(found["name"], found["value"], command)
        return flag or found[0]

    return _QUOTED_OR_ARGUMENT.sub(reworded, message)


def _as_flag(name: str, value: str, command: ArgumentParser) -> str | None:
    """The flag that is spelled like the argument, or else that has it for its `dest`."""
    # argparse has no public list of a parser's flags.
    dests = {flag: action.dest for action in command._actions for flag in action.option_strings}
    dashed = name.replace("_", "-")
    flags = [flag for flag in dests if flag in (f"--{dashed}", f"--no-{dashed}")]
    flags = flags or [flag for flag, dest in dests.items() if dest == name]
    if value:
        flags = [flag for flag in flags if flag.startswith("--no-") == (value == "False")]
    if not flags:
        return None
    if value in ("", "True", "False"):
        return flags[0]
    if value.startswith("-"):  # which would pass for another flag
        return f"{flags[0]}={value}"
    items = value[1:-1].split(", ") if value.startswith("[") else [value]
    return " ".join([flags[0], *(item.strip("'\"") for item in items if item not in ("", "..."))])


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
