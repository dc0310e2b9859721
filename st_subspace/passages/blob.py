"""One document's spans, and the bytes that users store them as.

All numbers are little-endian. After the header come the title's ids, then each passage's header and
its arrays in the order of `Passage`, and last a CRC-32 of all that.
"""

import struct
import zlib
from typing import NamedTuple

import numpy as np

ENCODER_BYTES = 12
_MAGIC, _VERSION = b"STSP", 1
_START = struct.Struct("<4sH")  # the magic and the version, which every later format keeps
_HEADER = struct.Struct(f"<4sH{ENCODER_BYTES}sHIB")  # then the encoder, dim, passages, title's ids
_PASSAGE = struct.Struct("<IIHI")  # start, end, rows, ids
_CHECKSUM = struct.Struct("<I")


class Passage(NamedTuple):
    start: int  # in its document's characters
    end: int
    ids: np.ndarray  # (tokens,) uint16: the low 16 bits of each token's id
    scales: np.ndarray  # (rows,) float16: the value that 127 stands for
    mean: np.ndarray  # (rows,) float16: the mean token, as a sum of the rows
    rows: np.ndarray  # (rows, dim) int8


class Document(NamedTuple):
    encoder: bytes
    title: np.ndarray  # (tokens,) uint16
    passages: list[Passage]  # at least one, which has no rows if the document is blank


NO_PASSAGE = Passage(
    0, 0, np.zeros(0, "<u2"), np.zeros(0, "<f2"), np.zeros(0, "<f2"), np.zeros((0, 0), "i1")
)


def short_ids(ids: object) -> np.ndarray:
    """Two of a large vocabulary's tokens may then look alike, but seldom in one passage."""
    return np.asarray(ids, dtype=np.int64).astype("<u2")


def write(document: Document) -> bytes:
    encoder, title, passages = document
    dim = passages[0].rows.shape[1]
    parts = [_HEADER.pack(_MAGIC, _VERSION, encoder, dim, len(passages), len(title))]
    parts.append(title.tobytes())
    for start, end, ids, scales, mean, rows in passages:
        parts.append(_PASSAGE.pack(start, end, len(rows), len(ids)))
        parts += [array.tobytes() for array in (ids, scales, mean, rows)]
    content = b"".join(parts)
    return content + _CHECKSUM.pack(zlib.crc32(content))


def read(stored: object, row: int) -> Document:
    """`row` is for messages. The arrays are views of the blob."""
    if not isinstance(stored, bytes | bytearray | memoryview):
        raise ValueError(f"Blob {row} is {stored!r:.60}, not bytes. Give what to_bytes returned.")
    blob = bytes(stored)
    if blob[: len(_MAGIC)] != _MAGIC[: len(blob)]:
        raise ValueError(f"Blob {row} does not hold spans. Give what Spans.to_bytes returned.")
    if len(blob) >= _START.size and (version := _START.unpack_from(blob)[1]) > _VERSION:
        raise ValueError(
            f"Blob {row} has format version {version}, and this release reads up to {_VERSION}. "
            "Upgrade st-subspace."
        )
    content, checksum = memoryview(blob)[: -_CHECKSUM.size], blob[-_CHECKSUM.size :]
    if len(content) < _HEADER.size or checksum != _CHECKSUM.pack(zlib.crc32(content)):
        raise ValueError(
            f"Blob {row} is cut short or damaged. Check that its column holds bytes of any length, "
            "and encode the document again."
        )
    return _document(content)


def _document(content: memoryview) -> Document:
    *_, encoder, dim, count, title_size = _HEADER.unpack_from(content)
    title = np.frombuffer(content, "<u2", title_size, _HEADER.size)
    place, passages = _HEADER.size + title.nbytes, []
    for _ in range(count):
        start, end, rows, tokens = _PASSAGE.unpack_from(content, place)
        ids = np.frombuffer(content, "<u2", tokens, place + _PASSAGE.size)
        place += _PASSAGE.size + ids.nbytes
        halves = np.frombuffer(content, "<f2", 2 * rows, place)
        values = np.ndarray((rows, dim), "i1", content, place + halves.nbytes)
        place += halves.nbytes + values.nbytes
        passages.append(Passage(start, end, ids, halves[:rows], halves[rows:], values))
    return Document(encoder, title, passages)
