"""Read word2vec, GloVe and fastText files."""

import gzip
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from st_subspace.files.lines import MAX_ROW_CHARACTERS

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_PICKLED = (".pkl", ".pickle", ".kv", ".model", ".pt")


def read_vectors(
    path: Path, limit: int | None, binary: bool | None, encoding: str | None
) -> tuple[list[str], np.ndarray]:
    """The first `limit` words and their rows."""
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be 1 or more, not {limit}.")
    if path.suffix.lower() in _PICKLED:
        raise ValueError(
            f"{path} is a pickle, which can run code when opened. If you trust it, load it "
            "yourself and call WordVectors(words, matrix)."
        )
    is_binary = ".bin" in map(str.lower, path.suffixes) if binary is None else binary
    try:
        return (_read_binary if is_binary else _read_text)(path, limit, encoding)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} ({error}). Pass its encoding, such as "
            "encoding='latin-1', or binary=True if it is a binary word2vec file."
        ) from None
    except (EOFError, zlib.error) as error:
        raise ValueError(
            f"{path} is cut short or damaged ({error}). Download it again, or pass limit= to read "
            "its first rows."
        ) from None


def _read_binary(
    path: Path, limit: int | None, encoding: str | None
) -> tuple[list[str], np.ndarray]:
    from gensim.models import KeyedVectors, fasttext

    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        start = file.readline(64)
    name, encoding = str(path.resolve()), encoding or "utf-8"
    if start.startswith(_FASTTEXT_MAGIC):
        try:
            found = fasttext.load_facebook_vectors(name, encoding)
        except Exception as error:  # gensim raises several kinds, asserts among them
            raise ValueError(
                f"{path} is a fastText model that cannot be read ({error!r}). Use its .vec file."
            ) from None
    elif _is_header(start.decode("latin-1")):
        found = KeyedVectors.load_word2vec_format(name, binary=True, encoding=encoding, limit=limit)
    else:
        raise ValueError(f"{path} is neither word2vec nor fastText. For text, pass binary=False.")
    # gensim leaves an empty slot at the end for each repeated key.
    words = [word for word in found.index_to_key[:limit] if word is not None]
    return words, found.vectors[: len(words)]


def _read_text(path: Path, limit: int | None, encoding: str | None) -> tuple[list[str], np.ndarray]:
    """gensim's reader fails on keys with spaces, which GloVe 840B has, so NumPy parses the rows."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding or "utf-8-sig", newline="\n") as file:
        lines = enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS), ""), 1)
        rows = ((n, line.rstrip().replace("\t", " ")) for n, line in lines if line.strip())
        head = list(islice(rows, 2))
        declared = list(map(int, head.pop(0)[1].split())) if head and _is_header(head[0][1]) else []
        dim = declared[1] if declared else _numbers(head[0][1]) if head else 0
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
    if declared and len(words) < min(declared[0], limit or declared[0]):
        raise EOFError(f"it declares {declared[0]} rows, and ends after {len(words)}")
    return words, matrix


def _is_header(line: str) -> bool:
    return len(line.split()) == 2 and all(map(str.isdecimal, line.split()))


def _numbers(line: str) -> int:
    """How many numbers end the line, after a key of at least one field."""
    fields = line.split(" ")[:0:-1]
    for count, value in enumerate(fields):
        try:
            float(value)
        except ValueError:
            return count
    return len(fields)
