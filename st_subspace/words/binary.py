"""Read word2vec's binary rows: a key, a space, float32 numbers, and perhaps a line end.

Nothing marks where a key with spaces ends, and gensim's reader stops at the first space.
"""

import re
from collections.abc import Callable

import numpy as np

_MAX_KEY_BYTES, _MAX_DIM = 10_000, 100_000
_ANOTHER_WORD = re.compile(rb"[^\x00-\x20\x7f]{0,200} ")


def read_word2vec(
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
