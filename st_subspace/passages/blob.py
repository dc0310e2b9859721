"""One document's spans, and the bytes that users store them as.

All numbers are little-endian. After the header come the title's tokens, then each passage's header,
its rare tokens, its rows and its pooled vector, and last a CRC-32 of all that.
"""

import struct
import zlib
from functools import cache
from typing import NamedTuple

import numpy as np

from st_subspace.geometry.directions import row_type
from st_subspace.passages import rare
from st_subspace.passages.markup import MARKUPS, Markup

ENCODER_BYTES = 12
BITS = (8, 4, 2)  # of a value in each group of a passage's rows. Only format 1 made rows of 8
POOLED_BITS = 4
_MAGIC, _VERSION = b"STSP", 3
_START = struct.Struct("<4sH")  # the magic and the version, which every later format keeps
_HEADER = struct.Struct(f"<4sH{ENCODER_BYTES}sHIB")  # then the encoder, dim, passages, title's size
_ADDED_IN_3 = struct.Struct("<BHH")  # the markup, and the `Pooling`
_MARKUP_CODES = None, *MARKUPS
_PASSAGE = struct.Struct("<6I3H")  # the numbers of `Passage`, its rare tokens' size, and its rows
_PASSAGE_1 = struct.Struct("<IIHI")  # start, end, rows, tokens
_CHECKSUM = struct.Struct("<I")
_WHOLE = 0x2144DF1C  # the CRC-32 of any bytes that end in their own
_READABLE = {(_MAGIC, version) for version in range(1, _VERSION + 1)}


class Passage(NamedTuple):
    start: int  # in its document's characters
    end: int
    tokens: int  # how many it has
    wording: int  # a hash of its tokens, which its copies share
    text_hash: int
    rare: bytes  # a set of tokens
    rows: tuple[bytes, ...]  # for each of `BITS`, the strongest first
    pooled: bytes = b""  # the model's sentence embedding, as one row. Formats 1 and 2 have none

    @property
    def is_of_format_1(self) -> bool:
        """It has no `text_hash`, and its tokens are the low 16 bits of all of its ids."""
        return bool(self.rows[0])


class Pooling(NamedTuple):
    """How the pooled vectors were made. It is all zeros for a document that has none."""

    mode: int = 0  # a hash of the model's pooling settings
    dim: int = 0


class Document(NamedTuple):
    encoder: bytes
    dim: int
    title: bytes  # a set of tokens
    passages: list[Passage]  # at least one, which has no rows if the document is blank
    markup: Markup | None = None  # None leaves the choice to the text
    pooling: Pooling = Pooling()

    def without_pooled(self) -> "Document":
        passages = [passage._replace(pooled=b"") for passage in self.passages]
        return self._replace(passages=passages, pooling=Pooling())

    def is_of(self, text: str) -> bool:
        """Passages of format 1 can only tell by their places."""
        last = self.passages[-1]
        if not last.end:  # the encoder found no token
            return not text.strip() or last.text_hash == text_hash(text)
        if last.end > len(text) or text[last.end :].strip():
            return False
        hashed = (one for one in self.passages if one.end > one.start and not one.is_of_format_1)
        return all(one.text_hash == text_hash(text[one.start : one.end]) for one in hashed)


def wording(ids: np.ndarray) -> int:
    """By the low 16 bits, so that a passage of format 1 has the same."""
    return zlib.crc32(ids.astype("<u2").tobytes())


def text_hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def write(document: Document) -> bytes:
    encoder, dim, title, passages, markup, pooling = document
    parts = [
        _HEADER.pack(_MAGIC, _VERSION, encoder, dim, len(passages), len(title) // 2),
        _ADDED_IN_3.pack(_MARKUP_CODES.index(markup), *pooling),
        title,
    ]
    for *numbers, tokens, rows, pooled in passages:
        counts = (len(group) // size for group, size in zip(rows, _row_sizes(dim), strict=True))
        parts += _PASSAGE.pack(*numbers, len(tokens) // 2, *counts), tokens, *rows, pooled
    content = b"".join(parts)
    return content + _CHECKSUM.pack(zlib.crc32(content))


def read(stored: object, row: int) -> Document:
    """Decode a blob of any format. `row` is for error messages."""
    blob = bytes(stored) if isinstance(stored, (bytes, bytearray, memoryview)) else b""
    is_whole = len(blob) >= _HEADER.size + _CHECKSUM.size and zlib.crc32(blob) == _WHOLE
    if not is_whole or _START.unpack_from(blob) not in _READABLE:
        raise ValueError(f"Blob {row} {_fault(stored)}")
    _, version, encoder, dim, count, title_size = _HEADER.unpack_from(blob)
    offset, pooling, passages = _HEADER.size, Pooling(), []
    if version >= 3:
        pooling = Pooling(*_ADDED_IN_3.unpack_from(blob, offset)[1:])
        offset += _ADDED_IN_3.size
    title = blob[offset : (offset := offset + 2 * title_size)]
    if version == 1:
        title = rare.packed(np.frombuffer(title, "<u2"))
    pooled_size = row_type(POOLED_BITS, pooling.dim).itemsize if pooling.dim else 0
    for _ in range(count):
        if version == 1:
            passage, offset = _passage_1(blob, offset, dim)
        else:
            passage, offset = _passage(blob, offset, dim, pooled_size)
        passages.append(passage)
    return Document(encoder, dim, title, passages, stored_markup(blob), pooling)


def stored_markup(blob: bytes) -> Markup | None:
    """Read only the markup, which needs neither a checksum nor the passages."""
    if len(blob) <= _HEADER.size or _START.unpack_from(blob)[1] < 3:
        return None
    return dict(enumerate(_MARKUP_CODES)).get(blob[_HEADER.size])


def _fault(stored: object) -> str:
    if not isinstance(stored, (bytes, bytearray, memoryview)):
        return f"is {stored!r:.60}, not bytes. Give what to_bytes returned."
    blob = bytes(stored)
    if blob[: len(_MAGIC)] != _MAGIC[: len(blob)]:
        return "does not hold spans. Give what Spans.to_bytes returned."
    if len(blob) >= _START.size and (version := _START.unpack_from(blob)[1]) > _VERSION:
        return (
            f"has format version {version}, and this release reads up to {_VERSION}. "
            "Upgrade st-subspace."
        )
    return (
        "is cut short or damaged. Check that its column holds bytes of any length, and encode the "
        "document again."
    )


@cache
def _row_sizes(dim: int) -> tuple[int, ...]:
    return tuple(row_type(bits, dim).itemsize for bits in BITS)


def _passage(content: bytes, offset: int, dim: int, pooled_size: int) -> tuple[Passage, int]:
    """Return the passage at `offset`, and the offset after it."""
    start, end, tokens, words, text, entries, *counts = _PASSAGE.unpack_from(content, offset)
    offset += _PASSAGE.size
    stored, rows = content[offset : (offset := offset + 2 * entries)], []
    for count, size in zip(counts, _row_sizes(dim), strict=True):
        rows.append(content[offset : (offset := offset + count * size)])
    pooled = content[offset : (offset := offset + pooled_size)]
    return Passage(start, end, tokens, words, text, stored, tuple(rows), pooled), offset


def _passage_1(content: bytes, place: int, dim: int) -> tuple[Passage, int]:
    """It has every id in 16 bits, each row's largest value and mean, and signed bytes."""
    start, end, count, tokens = _PASSAGE_1.unpack_from(content, place)
    ids = np.frombuffer(content, "<u2", tokens, place + _PASSAGE_1.size)
    place += _PASSAGE_1.size + ids.nbytes
    halves = np.frombuffer(content, "<f2", 2 * count, place)
    values = np.ndarray((count, dim), "u1", content, place + halves.nbytes)
    rows = np.zeros(count, row_type(8, dim))
    rows["step"], rows["mean"], rows["codes"] = halves[:count] / 127, halves[count:], values ^ 128
    passage = Passage(
        start, end, tokens, wording(ids), 0, rare.packed(ids), (rows.tobytes(), b"", b"")
    )
    return passage, place + halves.nbytes + values.nbytes
