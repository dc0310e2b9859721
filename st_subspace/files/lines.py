"""Read a text file line by line, within a limit, with errors that say what to do."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

MAX_ROW_CHARACTERS = 10_000_000


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Lines with their endings. The default encoding is UTF-8, with or without a BOM."""
    try:
        with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
            lines = iter(partial(file.readline, MAX_ROW_CHARACTERS + 1), "")
            for number, line in enumerate(lines, 1):
                if len(line) > MAX_ROW_CHARACTERS:
                    raise ValueError(
                        f"Line {number} of {path} is longer than the limit of "
                        f"{MAX_ROW_CHARACTERS:,} characters. Split it into rows."
                    )
                if "\0" in line:
                    raise UnicodeError(f"line {number} has a NUL byte")
                yield line
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} text ({error}). Save it as UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise ValueError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from None
