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
_MAX_COMPRESSION_RATIO = 20  # a larger gzip file may still unpack to this many times its size
BOM = "\ufeff"


class UnknownFormatError(ValueError):
    """A file's name does not tell its format."""


class DamagedGzipError(ValueError):
    """A gzipped file is cut short or damaged."""


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """Return the file's suffix in lower case, ignoring `.gz`: ".csv" for `a.CSV.gz`."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


def is_plain_text(path: Path) -> bool:
    return suffix_of(path) == ".txt"


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for reading bytes, and decompress it if its name ends in `.gz`."""
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield cast("IO[bytes]", file)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DamagedGzipError(
            f"{path} is cut short or damaged ({error}). Download or pack it again."
        ) from None


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    """Open a file, gzipped or not, as text in `encoding` or UTF-8. Line endings are kept."""
    with open_bytes(path) as raw:
        try:
            file = io.TextIOWrapper(raw, encoding or "utf-8", newline="")
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from None
        with file:
            yield file


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary decompressed copy if it is gzipped, for readers that seek."""
    if not is_gzipped(path):
        yield path
        return
    limit = max(MAX_UNPACKED_BYTES, _MAX_COMPRESSION_RATIO * path.stat().st_size)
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
    """Yield a text file's lines with their endings, and without a byte order mark.

    Raises ValueError if a line is too long, or the file is not text in `encoding` (default UTF-8).
    """
    try:
        with open_text(path, encoding) as file:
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


def count_lines(paths: Sequence[Path], encoding: str | None) -> int:
    """Return the number of lines in each file. Raise if the counts differ or are 0.

    Blank lines count, since skipping them would pair every later line with the wrong text.
    """
    first_count, *other_counts = [sum(1 for _ in read_lines(path, encoding)) for path in paths]
    for path, count in zip(paths[1:], other_counts, strict=True):
        if count != first_count:
            noun = "line" if first_count == 1 else "lines"
            raise ValueError(
                f"{paths[0]} has {first_count:,} {noun}, and {path} has {count:,}. "
                "Give each file one line for each text. Blank lines count, also at the end."
            )
    if not first_count:
        raise ValueError(f"{paths[0]} is empty. Give files with a text on each line.")
    return first_count


def read_together(paths: Sequence[Path], encoding: str | None) -> Iterator[list[str]]:
    """Yield the first line of every file, then the second and so on, without line endings."""
    for lines in zip(*(read_lines(path, encoding) for path in paths), strict=True):
        yield [line.rstrip("\r\n") for line in lines]
