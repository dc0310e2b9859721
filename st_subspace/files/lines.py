"""Read a file, gzipped or not, within a limit, with errors that say what to do."""

import gzip
import io
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

MAX_ROW_CHARACTERS = 10_000_000
MAX_COLUMNS = 20_000
MAX_UNPACKED_BYTES = 1_000_000_000  # of a file that cannot be streamed
_MAX_PACKING = 20  # larger files may still unpack to this many times their size
BOM = "\ufeff"


class UnknownFormatError(ValueError):
    """A file's name does not tell its format."""


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """In lower case, and before any `.gz`."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


def is_plain_text(path: Path) -> bool:
    return suffix_of(path) == ".txt"


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield cast("IO[bytes]", file)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is cut short or damaged ({error}). Download or pack it again."
        ) from None


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file, or a temporary copy without gzip, for readers that jump about in it."""
    if not is_gzipped(path):
        yield path
        return
    limit = max(MAX_UNPACKED_BYTES, _MAX_PACKING * path.stat().st_size)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "unpacked")
        with open_bytes(path) as source, copy.open("wb") as target:
            while block := source.read(2**20):
                target.write(block)
                if target.tell() > limit:
                    raise ValueError(
                        f"{path} unpacks to more than the limit of {limit:,} bytes. "
                        "Unpack it with gunzip first."
                    )
        yield copy


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Lines with their endings, and without a BOM. The default encoding is UTF-8."""
    try:
        with (
            open_bytes(path) as raw,
            io.TextIOWrapper(raw, encoding or "utf-8", newline="") as file,
        ):
            lines = iter(partial(file.readline, MAX_ROW_CHARACTERS + 1), "")
            for number, line in enumerate(lines, 1):
                if len(line) > MAX_ROW_CHARACTERS:
                    raise ValueError(
                        f"Line {number} of {path} is longer than the limit of "
                        f"{MAX_ROW_CHARACTERS:,} characters. Split it into rows."
                    )
                if "\0" in line:
                    raise UnicodeError(f"line {number} has a NUL byte")
                yield line.removeprefix(BOM) if number == 1 else line
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} text ({error}). Save it as UTF-8, or name its "
            "encoding, such as `encoding='cp1252'` or `encoding='utf-16'`."
        ) from None
    except LookupError:
        raise ValueError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from None


def count_lines(paths: Sequence[Path], encoding: str | None) -> int:
    """Blank lines count, since skipping one would pair every later line with the wrong text."""
    first, *others = [sum(1 for _ in read_lines(path, encoding)) for path in paths]
    for path, count in zip(paths[1:], others, strict=True):
        if count != first:
            raise ValueError(
                f"{paths[0]} has {first:,} line{'s' * (first != 1)}, and {path} has {count:,}. "
                "Give each file one line for each text. Blank lines count, also at the end."
            )
    if not first:
        raise ValueError(f"{paths[0]} is empty. Give files with a text on each line.")
    return first


def read_together(paths: Sequence[Path], encoding: str | None) -> Iterator[list[str]]:
    for lines in zip(*(read_lines(path, encoding) for path in paths), strict=True):
        yield [line.rstrip("\r\n") for line in lines]
