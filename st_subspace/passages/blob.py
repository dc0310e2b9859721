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
# A passage has three groups of rows, with this many bits per value. Only format 1 wrote 8-bit rows.
BITS = (8, 4, 2)
POOLED_BITS = 4

_MAGIC = b"STSP"
_VERSION = 3
_START = struct.Struct("<4sH")  # magic and version, which must stay first in every later format
# Magic, version, encoder hash, dim, number of passages, and number of title entries.
_HEADER = struct.Struct(f"<4sH{ENCODER_BYTES}sHIB")
_ADDED_IN_3 = struct.Struct("<BHH")  # format 3 extends the header with the markup and `Pooling`
_MARKUP_CODES = (None, *MARKUPS)
# The five integers of `Passage`, its number of rare-token entries, and the rows in each group.
_PASSAGE = struct.Struct("<6I3H")
_PASSAGE_1 = struct.Struct("<IIHI")  # format 1: start, end, number of rows, number of tokens
_CHECKSUM = struct.Struct("<I")
_INTACT_CRC = 0x2144DF1C  # any bytes that end with their correct CRC-32 have this CRC-32
_READABLE = {(_MAGIC, version) for version in range(1, _VERSION + 1)}


class Passage(NamedTuple):
    """What is stored about one passage: its position, its hashes and its quantised vectors."""

    start: int  # character offsets in the document
    end: int
    tokens: int  # the number of tokens
    token_hash: int  # identifies duplicate passages
    text_hash: int
    rare: bytes  # its rare tokens, encoded by `rare.packed`
    rows: tuple[bytes, ...]  # the directions of its span, strongest first, grouped as in `BITS`
    pooled: bytes = b""  # the model's sentence embedding, which formats 1 and 2 lack

    @property
    def is_of_format_1(self) -> bool:
        """Whether it was stored in format 1, with no `text_hash` and only 16-bit token ids."""
        return bool(self.rows[0])


class Pooling(NamedTuple):
    """How the pooled vectors were made. It is all zeros for a document that has none."""

    mode: int = 0  # a hash of the model's pooling settings
    dim: int = 0


class Document(NamedTuple):
    """The content of a blob: a document's passages, and a hash of the encoder that made them."""

    encoder: bytes
    dim: int
    title: bytes  # the rare tokens of its title, encoded by `rare.packed`
    passages: list[Passage]  # never empty: a blank document has a passage without rows
    markup: Markup | None = None  # None means that the markup is guessed from the text
    pooling: Pooling = Pooling()

    def without_pooled(self) -> "Document":
        """Return a copy without the passages' pooled vectors, as formats 1 and 2 stored it."""
        passages = [passage._replace(pooled=b"") for passage in self.passages]
        return self._replace(passages=passages, pooling=Pooling())

    def is_of(self, text: str) -> bool:
        """Tell whether this document was encoded from `text`, by comparing hashes.

        Format 1 stored no text hashes, so for it only the end offset is compared.
        """
        last = self.passages[-1]
        if not last.end:  # the document had no tokens when it was encoded
            return not text.strip() or last.text_hash == text_hash(text)
        if last.end > len(text) or text[last.end :].strip():
            return False
        return all(
            passage.text_hash == text_hash(text[passage.start : passage.end])
            for passage in self.passages
            if passage.end > passage.start and not passage.is_of_format_1
        )


def token_hash(ids: np.ndarray) -> int:
    """Hash token ids. Only their low 16 bits are used, because format 1 stored no more."""
    return zlib.crc32(ids.astype("<u2").tobytes())


def text_hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def write(document: Document) -> bytes:
    """Serialise a document as a blob of the current format."""
    encoder, dim, title, passages, markup, pooling = document
    parts = [
        _HEADER.pack(_MAGIC, _VERSION, encoder, dim, len(passages), len(title) // 2),
        _ADDED_IN_3.pack(_MARKUP_CODES.index(markup), *pooling),
        title,
    ]
    for *numbers, rare_tokens, rows, pooled in passages:
        counts = (len(group) // size for group, size in zip(rows, _row_sizes(dim), strict=True))
        parts += _PASSAGE.pack(*numbers, len(rare_tokens) // 2, *counts), rare_tokens, *rows, pooled
    content = b"".join(parts)
    return content + _CHECKSUM.pack(zlib.crc32(content))


def read(stored: object, row: int) -> Document:
    """Parse a blob of any format, or raise a ValueError that calls it blob number `row`."""
    blob = bytes(stored) if isinstance(stored, (bytes, bytearray, memoryview)) else b""
    is_intact = len(blob) >= _HEADER.size + _CHECKSUM.size and zlib.crc32(blob) == _INTACT_CRC
    if not is_intact or _START.unpack_from(blob) not in _READABLE:
        raise ValueError(f"Blob {row} {_why_unreadable(stored)}")
    _, version, encoder, dim, passage_count, title_entries = _HEADER.unpack_from(blob)
    offset = _HEADER.size
    pooling = Pooling()
    if version >= 3:
        pooling = Pooling(*_ADDED_IN_3.unpack_from(blob, offset)[1:])
        offset += _ADDED_IN_3.size
    title = blob[offset : offset + 2 * title_entries]
    offset += len(title)
    if version == 1:
        title = rare.packed(np.frombuffer(title, "<u2"))
    pooled_size = row_type(POOLED_BITS, pooling.dim).itemsize if pooling.dim else 0
    passages = []
    for _ in range(passage_count):
        if version == 1:
            passage, offset = _read_format_1_passage(blob, offset, dim)
        else:
            passage, offset = _read_passage(blob, offset, dim, pooled_size)
        passages.append(passage)
    return Document(encoder, dim, title, passages, stored_markup(blob), pooling)


def stored_markup(blob: bytes) -> Markup | None:
    """Read a blob's markup from its header, without checking or parsing the rest."""
    if len(blob) <= _HEADER.size or _START.unpack_from(blob)[1] < 3:
        return None
    return dict(enumerate(_MARKUP_CODES)).get(blob[_HEADER.size])


def _why_unreadable(stored: object) -> str:
    """Return the end of an error message that says what is wrong with a blob."""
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
    """Return the size in bytes of a stored row, for each precision in `BITS`."""
    return tuple(row_type(bits, dim).itemsize for bits in BITS)


def _read_passage(blob: bytes, offset: int, dim: int, pooled_size: int) -> tuple[Passage, int]:
    """Parse the passage at `offset`, and return it with the offset that follows it."""
    fields = _PASSAGE.unpack_from(blob, offset)
    start, end, tokens, hash_of_tokens, hash_of_text, rare_entries, *row_counts = fields
    offset += _PASSAGE.size
    rare_tokens = blob[offset : offset + 2 * rare_entries]
    offset += 2 * rare_entries
    rows = []
    for count, size in zip(row_counts, _row_sizes(dim), strict=True):
        rows.append(blob[offset : offset + count * size])
        offset += count * size
    pooled = blob[offset : offset + pooled_size]
    passage = Passage(
        start, end, tokens, hash_of_tokens, hash_of_text, rare_tokens, tuple(rows), pooled
    )
    return passage, offset + pooled_size


def _read_format_1_passage(blob: bytes, offset: int, dim: int) -> tuple[Passage, int]:
    """Parse the format 1 passage at `offset`, and return it with the offset that follows it.

    That format holds every token id in 16 bits, then each row's largest value and mean as float16,
    and then the rows as signed bytes.
    """
    start, end, row_count, tokens = _PASSAGE_1.unpack_from(blob, offset)
    ids = np.frombuffer(blob, "<u2", tokens, offset + _PASSAGE_1.size)
    offset += _PASSAGE_1.size + ids.nbytes
    halves = np.frombuffer(blob, "<f2", 2 * row_count, offset)
    values = np.ndarray((row_count, dim), "u1", blob, offset + halves.nbytes)
    rows = np.zeros(row_count, row_type(8, dim))
    rows["step"] = halves[:row_count] / 127
    rows["mean"] = halves[row_count:]
    rows["codes"] = values ^ 128  # from signed bytes to unsigned codes
    passage = Passage(
        start, end, tokens, token_hash(ids), 0, rare.packed(ids), (rows.tobytes(), b"", b"")
    )
    return passage, offset + halves.nbytes + values.nbytes
