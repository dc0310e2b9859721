"""Documents as the stored spans of their passages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from st_subspace.geometry.directions import Rows, mean_part, row_type
from st_subspace.passages import blob, rare
from st_subspace.passages.blob import BITS, Document, Passage
from st_subspace.texts import as_texts


class Packed:
    """All passages in flat arrays, for scoring."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.passages = [passage for document in documents for passage in document.passages]
        self.passage_ends = _ends(len(document.passages) for document in documents)
        numbers = [(one.start, one.end, one.tokens) for one in self.passages]
        table = np.array(numbers, np.int64).reshape(-1, 3)
        self.places, self.sizes = table[:, :2], table[:, 2]
        self.rows = []
        for n, bits in enumerate(BITS):
            parts = [passage.rows[n] for passage in self.passages]
            kind = row_type(bits, documents[0].dim if documents else 1)
            records = np.frombuffer(b"".join(parts), kind)
            self.rows.append(Rows(bits, records, _ends(map(len, parts)) // kind.itemsize))
        self._rare: Any = rare.table([passage.rare for passage in self.passages])

    @cached_property
    def owners(self) -> np.ndarray:
        """Each passage's document."""
        return np.arange(len(self.passage_ends) - 1).repeat(np.diff(self.passage_ends))

    def only(self, numbers: np.ndarray) -> "Packed":
        """The arrays of these passages, each as a document. It is only for scoring."""
        part = Packed([])
        part.passage_ends = np.arange(len(numbers) + 1)
        part.places, part.sizes = self.places[numbers], self.sizes[numbers]
        part.rows = [rows.only(numbers) for rows in self.rows]
        part._rare = self._rare.tocsr()[numbers]  # by rows, so that a part of it is quick to take
        return part

    def counts(self, ids: np.ndarray) -> np.ndarray:
        """(passages, ids): about how often each passage has each token, if that is rare."""

        def looked_up(ids: np.ndarray) -> np.ndarray:
            return self._rare[:, ids.clip(max=self._rare.shape[1] - 1)].toarray("C")

        if not len(self.rows[0].records):
            return looked_up(ids)
        is_of_format_1 = np.diff(self.rows[0].ends)[:, None] > 0
        return np.where(is_of_format_1, looked_up(ids % 2**16), looked_up(ids))


class Spans:
    """Encoded documents, which `rank` and `select` take in place of texts.

    Make them with `SubspaceJohnson.encode_spans` or `from_bytes`. They have a length, join with
    `+`, and give other `Spans` for a position, a slice or a list of positions.
    """

    def __init__(self, documents: Iterable[Document] = ()) -> None:
        self.documents = list(documents)
        if self.documents and not isinstance(self.documents[0], Document):
            raise TypeError("Make Spans with model.encode_spans(texts) or Spans.from_bytes(blobs).")
        encoders = [document.encoder for document in self.documents]
        if len(set(encoders)) > 1:
            row = next(n for n, encoder in enumerate(encoders) if encoder != encoders[0])
            raise ValueError(
                f"The spans of document {row} are from another encoder than those of document 0. "
                "Encode all documents with one model and the same options."
            )
        self.encoder = encoders[0] if encoders else None

    @classmethod
    def from_bytes(cls, stored: bytes | Iterable[bytes]) -> "Spans":
        """From the blobs that `to_bytes` gave, in any order and number."""
        if hasattr(stored, "to_pylist"):  # an Arrow column yields scalars, not bytes
            stored = stored.to_pylist()
        rows = [stored] if isinstance(stored, bytes | bytearray | memoryview | str) else stored
        return cls(blob.read(one, row) for row, one in enumerate(rows))

    def to_bytes(self) -> list[bytes]:
        """One blob for each document, to keep in any database."""
        return list(map(blob.write, self.documents))

    def __len__(self) -> int:
        return len(self.documents)

    def __getitem__(self, key: int | slice | Sequence[int] | np.ndarray) -> "Spans":
        if isinstance(key, slice):
            return Spans(self.documents[key])
        positions = np.atleast_1d(key)
        if positions.dtype == bool:
            positions = np.arange(len(self))[positions]
        if not all(isinstance(position, Integral) for position in positions):
            raise TypeError(f"Spans take a position, a slice or a list of positions, not {key!r}.")
        return Spans(self.documents[position] for position in positions)

    def __iter__(self) -> Iterator["Spans"]:
        return (Spans([document]) for document in self.documents)

    def __add__(self, other: "Spans") -> "Spans":
        if not isinstance(other, Spans):
            return NotImplemented
        return Spans(self.documents + other.documents)

    def __reduce__(self) -> tuple[object, ...]:
        return Spans.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        passages = sum(len(document.passages) for document in self.documents)
        return f"Spans({len(self):,} documents, {passages:,} passages)"

    @cached_property
    def packed(self) -> Packed:
        """All passages in the form that ranking reads."""
        return Packed(self.documents)


StoredSpans = Spans | Iterable[bytes]
Documents = Iterable[str] | StoredSpans
_STORED = Spans | bytes | bytearray | memoryview


def texts_or_spans(documents: Documents, name: str, needs_texts: bool = False) -> list[str] | Spans:
    rows: Any = documents.to_pylist() if hasattr(documents, "to_pylist") else documents
    is_column = isinstance(rows, Iterable) and getattr(rows, "ndim", 1) == 1
    if is_column and not isinstance(rows, str | Mapping | _STORED):
        rows = list(rows)
    first = rows[0] if isinstance(rows, list) and rows else rows
    if not isinstance(first, _STORED):
        return as_texts(rows, name)
    if needs_texts:
        raise ValueError("Spans do not hold their texts, which this needs. Pass the texts.")
    if not isinstance(first, Spans):
        return Spans.from_bytes(rows)
    if rows is first:
        return first
    if not all(isinstance(part, Spans) for part in rows):
        raise ValueError(f"`{name}` mixes Spans with other things. Give only Spans, or only texts.")
    return Spans(one for part in rows for one in part.documents)


def mean_direction(passage: Passage, dim: int) -> np.ndarray:
    """The passage's mean token, as far as its rows hold it, at unit length."""
    parts = (mean_part(own, bits, dim) for own, bits in zip(passage.rows, BITS, strict=True) if own)
    mean = sum(parts, np.zeros(dim, np.float32))
    return mean / (np.linalg.norm(mean) or 1)


def _ends(lengths: Iterable[int]) -> np.ndarray:
    return np.array([0, *lengths], dtype=np.int64).cumsum()
