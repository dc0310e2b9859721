"""Read word2vec, GloVe and fastText files.

A key is the word or phrase that starts a row. gensim ends a key at its first space, and so fails
on files with phrases, such as GloVe 840B. It is therefore used only for fastText's binary models.
"""

import gzip
import re
import warnings
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from st_subspace.extras import require
from st_subspace.files.lines import BOM, MAX_ROW_CHARACTERS, is_gzipped, unpacked
from st_subspace.texts import broken_character

_MAX_KEY_BYTES = 10_000
_MAX_DIM = 100_000
# Up to 200 printable bytes and a space, which may be the next word of a key.
_ANOTHER_WORD = re.compile(rb"[^\x00-\x20\x7f]{0,200} ")
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".kv", ".model", ".pt")


def read_vectors(
    path: Path, limit: int | None, binary: bool | None, encoding: str | None
) -> tuple[list[str], np.ndarray]:
    """Return the first `limit` words of a vector file, and their vectors (words, dim).

    `binary` defaults to whether the name contains `.bin`, and `encoding` to UTF-8.
    """
    if limit is not None and limit < 1:
        raise ValueError(f"`limit=` must be 1 or more, not {limit}.")
    if path.suffix.lower() in _PICKLE_SUFFIXES:
        raise ValueError(
            f"{path} is a pickle, which can run code when opened. If you trust it, load it "
            "yourself and call WordVectors(words, matrix)."
        )
    is_binary = ".bin" in map(str.lower, path.suffixes) if binary is None else binary
    read = _read_binary if is_binary else _read_text
    try:
        words, matrix = read(path, limit, encoding or "utf-8")
        return _without_broken_keys(words, matrix, path)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} ({error}). Pass its encoding, such as "
            '`encoding="latin-1"`. A binary word2vec file needs .bin in its name, or `binary=True`.'
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is cut short or damaged ({error}). Download it again, or pass `limit=` to "
            "read its first rows."
        ) from None


def _without_broken_keys(
    words: list[str], matrix: np.ndarray, path: Path
) -> tuple[list[str], np.ndarray]:
    """Drop the rows whose keys could not be decoded, with a warning.

    word2vec truncates long keys, sometimes inside a character, so a few broken keys are normal. If
    all are broken, or more than one and over a quarter, the encoding is wrong: UnicodeError.
    """
    broken = [row for row, word in enumerate(words) if broken_character(word)]
    if not broken:
        return words, matrix
    problem = (
        f"{len(broken):,} of {len(words):,} keys cannot be decoded, first in row {broken[0] + 1}"
    )
    if len(broken) == len(words) or len(broken) > max(1, len(words) // 4):
        raise UnicodeError(problem)
    warnings.warn(
        f"In {path}, {problem}. They are left out. If the file has another encoding, "
        "pass `encoding=`.",
        stacklevel=4,
    )
    return [word for word in words if not broken_character(word)], np.delete(matrix, broken, axis=0)


def _read_binary(path: Path, limit: int | None, encoding: str) -> tuple[list[str], np.ndarray]:
    """Return the words and vectors of a binary word2vec file or a fastText model."""
    with (gzip.open if is_gzipped(path) else open)(path, "rb") as file:
        start = file.readline(64)
        if _is_header(start.decode("latin-1")):
            count, dim = map(int, start.split())
            return _read_word2vec(file.read, count, dim, limit, encoding)
    if not start.startswith(_FASTTEXT_MAGIC):
        raise ValueError(f"{path} is neither word2vec nor fastText. For text, pass `binary=False`.")
    return _read_fasttext(path, limit, encoding)


def _read_fasttext(path: Path, limit: int | None, encoding: str) -> tuple[list[str], np.ndarray]:
    fasttext = require("gensim.models.fasttext", "fasttext")
    with unpacked(path) as unpacked_path:
        try:
            vectors = fasttext.load_facebook_vectors(str(unpacked_path.resolve()), encoding)
        except Exception as error:  # gensim raises many types, including AssertionError
            raise ValueError(
                f"{path} is a fastText model that cannot be read ({error!r}). Use its .vec file."
            ) from None
    return vectors.index_to_key[:limit], vectors.vectors[:limit]


def _read_word2vec(
    read: Callable[[int], bytes], count: int, dim: int, limit: int | None, encoding: str
) -> tuple[list[str], np.ndarray]:
    """Return the words and vectors that `read` gives after a binary word2vec file's header.

    The header declared `count` rows of `dim` numbers. Undecodable bytes in keys become surrogates.
    """
    if not 0 < dim <= _MAX_DIM:
        raise EOFError(f"it declares {dim:,} dimensions, and the limit is {_MAX_DIM:,}")
    words = []
    numbers = bytearray()
    vector_bytes = 4 * dim  # float32
    buffer, key_start = b"", 0
    for row in range(min(count, limit or count)):
        if len(buffer) - key_start < _MAX_KEY_BYTES + vector_bytes:
            buffer, key_start = buffer[key_start:] + read(2**20), 0
        vector_start = buffer.find(b" ", key_start, key_start + _MAX_KEY_BYTES) + 1
        if not vector_start or vector_start + vector_bytes > len(buffer):
            raise EOFError(f"it declares {count} rows, and ends after {row}")
        vector_start = _start_of_vector(buffer, vector_start, dim, encoding)
        words.append(
            buffer[key_start : vector_start - 1].lstrip(b"\n").decode(encoding, "surrogateescape")
        )
        numbers += buffer[vector_start : vector_start + vector_bytes]
        key_start = vector_start + vector_bytes
    if len(words) == count and (buffer[key_start:] + read(64)).strip():
        raise EOFError(f"more follows the {count} rows that it declares")
    return words, np.frombuffer(numbers, "<f4").reshape(-1, dim)


def _start_of_vector(buffer: bytes, after_first_space: int, dim: int, encoding: str) -> int:
    """Return the offset in `buffer` at which a row's key ends and its numbers start.

    A key may contain spaces, so each space that follows readable text is a candidate. The winner
    is the candidate after which the bytes make the most plausible vector.
    """
    offsets = [after_first_space]
    last_offset = min(after_first_space + _MAX_KEY_BYTES, len(buffer) - 4 * dim)
    while word := _ANOTHER_WORD.match(buffer, offsets[-1], last_offset):
        if "\ufffd" in word[0].decode(encoding, "replace"):
            break
        offsets.append(word.end())
    if len(offsets) == 1:
        return after_first_space
    return min(offsets, key=lambda start: _implausibility(np.frombuffer(buffer, "<u4", dim, start)))


def _implausibility(bits: np.ndarray) -> int:
    """Return how unlike a word vector these float32 bit patterns are. 0 is fully plausible.

    Text, or floats read from the wrong offset, have exponents far from those of real vectors.
    """
    exponents = (bits[bits != 0] >> 23 & 0xFF).astype(int) - 127
    # Real vectors have binary exponents from -9 to 3, which is within 6 of -3.
    return int(np.maximum(np.abs(exponents + 3) - 6, 0).sum())


def _read_text(path: Path, limit: int | None, encoding: str) -> tuple[list[str], np.ndarray]:
    """Return the words and vectors of a text file with a key and its numbers on each line."""
    opener = gzip.open if is_gzipped(path) else open
    with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline="\n") as file:
        sample = file.read(2**17)
    if "\0" in sample and broken_character(sample):
        raise UnicodeError("it has NUL bytes")
    # A key may contain a carriage return, so it ends lines only in a file without line feeds.
    newline = "\r" if "\r" in sample and "\n" not in sample.rstrip() else "\n"
    with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline=newline) as file:
        if sample.startswith(BOM):
            file.read(1)
        lines = enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS), ""), 1)
        rows = (
            (number, line.rstrip().replace("\t", " ")) for number, line in lines if line.strip()
        )
        head = list(islice(rows, 2))
        count = dim = 0  # a file without a header declares no count
        _, first_line = head[0] if head else (0, "")
        if _is_header(first_line):
            count, dim = map(int, first_line.split())
            del head[0]
        else:
            dim = _count_numbers(first_line)
        if not head or not dim:
            raise ValueError(f"{path} must have a word and then its numbers on each line.")
        words: list[str] = []
        line_number = 0

        def values() -> Iterator[str]:
            nonlocal line_number
            for line_number, line in islice(chain(head, rows), limit):  # noqa: B007
                # The last `dim` fields are the numbers, and all fields before them are the key.
                *key, numbers = line.split(" ", max(1, line.count(" ") + 1 - dim))
                words.append(" ".join(key))
                yield numbers

        try:
            matrix = np.loadtxt(values(), dtype=np.float32, comments=None, ndmin=2)
        except UnicodeError:
            raise
        except ValueError:
            raise EOFError(f"line {line_number} is not a word and {dim} numbers") from None
    if len(words) < min(count, limit or count):
        raise EOFError(f"it declares {count} rows, and ends after {len(words)}")
    return words, matrix


def _is_header(line: str) -> bool:
    """Return whether the line is a word2vec header: the numbers of rows and of dimensions."""
    return len(line.split()) == 2 and all(map(str.isdecimal, line.split()))


def _count_numbers(line: str) -> int:
    """Return how many numbers end the line. Its first field always belongs to the key."""
    _, *fields = line.split(" ")
    for count, value in enumerate(reversed(fields)):
        try:
            float(value)
        except ValueError:
            return count
    return len(fields)
