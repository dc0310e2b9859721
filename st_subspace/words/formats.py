"""Read word2vec, GloVe and fastText files.

Nothing marks where a key with spaces ends, and gensim's reader stops at the first space.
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

_MAX_KEY_BYTES, _MAX_DIM = 10_000, 100_000
_ANOTHER_WORD = re.compile(rb"[^\x00-\x20\x7f]{0,200} ")
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_PICKLED = (".pkl", ".pickle", ".kv", ".model", ".pt")


def read_vectors(
    path: Path, limit: int | None, binary: bool | None, encoding: str | None
) -> tuple[list[str], np.ndarray]:
    """The first `limit` words and their rows."""
    if limit is not None and limit < 1:
        raise ValueError(f"`limit=` must be 1 or more, not {limit}.")
    if path.suffix.lower() in _PICKLED:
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
    """word2vec cuts long keys inside a character. Many broken keys mean another encoding."""
    broken = [row for row, word in enumerate(words) if broken_character(word)]
    if not broken:
        return words, matrix
    found = (
        f"{len(broken):,} of {len(words):,} keys cannot be decoded, first in row {broken[0] + 1}"
    )
    if len(broken) == len(words) or len(broken) > max(1, len(words) // 4):
        raise UnicodeError(found)
    warnings.warn(
        f"In {path}, {found}. They are left out. If the file has another encoding, "
        "pass `encoding=`.",
        stacklevel=4,
    )
    return [word for word in words if not broken_character(word)], np.delete(matrix, broken, axis=0)


def _read_binary(path: Path, limit: int | None, encoding: str) -> tuple[list[str], np.ndarray]:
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
    with unpacked(path) as whole:
        try:
            found = fasttext.load_facebook_vectors(str(whole.resolve()), encoding)
        except Exception as error:  # gensim raises several kinds, asserts among them
            raise ValueError(
                f"{path} is a fastText model that cannot be read ({error!r}). Use its .vec file."
            ) from None
    return found.index_to_key[:limit], found.vectors[:limit]


def _read_word2vec(
    read: Callable[[int], bytes], count: int, dim: int, limit: int | None, encoding: str
) -> tuple[list[str], np.ndarray]:
    """The rows that follow the header. Bytes of a key that do not decode become surrogates."""
    if not 0 < dim <= _MAX_DIM:
        raise EOFError(f"it declares {dim:,} dimensions, and the limit is {_MAX_DIM:,}")
    words, numbers, size = [], bytearray(), 4 * dim
    data, start = b"", 0
    for row in range(min(count, limit or count)):
        if len(data) - start < _MAX_KEY_BYTES + size:
            data, start = data[start:] + read(2**20), 0
        end = data.find(b" ", start, start + _MAX_KEY_BYTES) + 1
        if not end or end + size > len(data):
            raise EOFError(f"it declares {count} rows, and ends after {row}")
        end = _end_of_key(data, end, dim, encoding)
        words.append(data[start : end - 1].lstrip(b"\n").decode(encoding, "surrogateescape"))
        numbers += data[end : end + size]
        start = end + size
    if len(words) == count and (data[start:] + read(64)).strip():
        raise EOFError(f"more follows the {count} rows that it declares")
    return words, np.frombuffer(numbers, "<f4").reshape(-1, dim)


def _end_of_key(data: bytes, first: int, dim: int, encoding: str) -> int:
    """Of the spaces that could end the key, the one that the likeliest numbers follow."""
    ends, last = [first], min(first + _MAX_KEY_BYTES, len(data) - 4 * dim)
    while word := _ANOTHER_WORD.match(data, ends[-1], last):
        if "\ufffd" in word[0].decode(encoding, "replace"):
            break
        ends.append(word.end())
    if len(ends) == 1:
        return first
    return min(ends, key=lambda end: _oddness(np.frombuffer(data, "<u4", dim, end)))


def _oddness(bits: np.ndarray) -> int:
    """Text, or numbers read from the wrong byte, give exponents far from those of real vectors."""
    exponents = (bits[bits != 0] >> 23 & 0xFF).astype(int) - 127
    return int(np.maximum(np.abs(exponents + 3) - 6, 0).sum())


def _read_text(path: Path, limit: int | None, encoding: str) -> tuple[list[str], np.ndarray]:
    """gensim's reader fails on keys with spaces, which GloVe 840B has, so NumPy parses the rows."""
    opener = gzip.open if is_gzipped(path) else open
    with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline="\n") as file:
        start = file.read(2**17)
    if "\0" in start and broken_character(start):
        raise UnicodeError("it has NUL bytes")
    # A key may hold a carriage return, so that ends a line only where nothing else does.
    end = "\r" if "\r" in start and "\n" not in start.rstrip() else "\n"
    with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline=end) as file:
        file.read(start.startswith(BOM))
        lines = enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS), ""), 1)
        rows = ((n, line.rstrip().replace("\t", " ")) for n, line in lines if line.strip())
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
        place = 0

        def values() -> Iterator[str]:
            nonlocal place
            for place, line in islice(chain(head, rows), limit):  # noqa: B007
                *key, numbers = line.split(" ", max(1, line.count(" ") + 1 - dim))
                words.append(" ".join(key))
                yield numbers

        try:
            matrix = np.loadtxt(values(), dtype=np.float32, comments=None, ndmin=2)
        except UnicodeError:
            raise
        except ValueError:
            raise EOFError(f"line {place} is not a word and {dim} numbers") from None
    if len(words) < min(count, limit or count):
        raise EOFError(f"it declares {count} rows, and ends after {len(words)}")
    return words, matrix


def _is_header(line: str) -> bool:
    return len(line.split()) == 2 and all(map(str.isdecimal, line.split()))


def _count_numbers(line: str) -> int:
    """How many numbers end the line, after a key of at least one field."""
    _, *fields = line.split(" ")
    for count, value in enumerate(reversed(fields)):
        try:
            float(value)
        except ValueError:
            return count
    return len(fields)
