"""Documents as the stored spans of their passages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from st_subspace.geometry.directions import Rows, dequantised, mean_parts, quantised, row_type
from st_subspace.passages import blob, rare
from st_subspace.passages.blob import BITS, POOLED_BITS, Document
from st_subspace.texts import as_texts

_PASSAGES_AT_ONCE = 1024


class Packed:
    """The passages of many documents in flat arrays, for fast scoring.

    If any passage lacks a pooled vector, all use their mean token instead, so that passages in old
    and new formats get comparable scores.
    """

    def __init__(self, documents: Sequence[Document]) -> None:
        self.passages = [passage for document in documents for passage in document.passages]
        self.passage_ends = _ends(len(document.passages) for document in documents)
        numbers = [(passage.start, passage.end, passage.tokens) for passage in self.passages]
        table = np.array(numbers, np.int64).reshape(-1, 3)
        self.offsets = table[:, :2]  # start and end offsets
        self.sizes = table[:, 2]  # token counts
        dim = documents[0].dim if documents else 1
        self.rows = [
            _rows([passage.rows[group] for passage in self.passages], bits, dim)
            for group, bits in enumerate(BITS)
        ]
        self.has_pooled = bool(documents) and all(document.pooling.dim for document in documents)
        self.vector_dim = documents[0].pooling.dim if self.has_pooled else dim
        if self.has_pooled:
            vectors = [passage.pooled for passage in self.passages]
        else:
            vectors = list(self._mean_tokens(dim))
        records = np.frombuffer(b"".join(vectors), row_type(POOLED_BITS, self.vector_dim))
        self.vectors = Rows(POOLED_BITS, records, np.arange(len(records) + 1))
        self._rare: Any = rare.table([passage.rare for passage in self.passages])

    @cached_property
    def owners(self) -> np.ndarray:
        """The index of each passage's document."""
        return np.arange(len(self.passage_ends) - 1).repeat(np.diff(self.passage_ends))

    def only(self, numbers: np.ndarray) -> "Packed":
        """Return these passages for scoring, each as a document. `passages` is left empty."""
        part = Packed([])
        part.passage_ends = np.arange(len(numbers) + 1)
        part.offsets, part.sizes = self.offsets[numbers], self.sizes[numbers]
        part.rows = [rows.only(numbers) for rows in self.rows]
        part.has_pooled, part.vector_dim = self.has_pooled, self.vector_dim
        part.vectors = self.vectors.only(numbers)
        part._rare = self._rare.tocsr()[numbers]  # CSR makes a further `only` fast
        return part

    def dense_vectors(self) -> np.ndarray:
        """Return the passages' centred pooled vectors or mean tokens, as (passages, dim)."""
        return dequantised(self.vectors.records, POOLED_BITS, self.vector_dim)

    def _mean_tokens(self, dim: int) -> Iterator[bytes]:
        """Yield the passages' mean tokens in batches, stored like pooled vectors."""
        for first in range(0, len(self.sizes), _PASSAGES_AT_ONCE):
            batch = np.arange(first, min(first + _PASSAGES_AT_ONCE, len(self.sizes)))
            means = np.sum([mean_parts(rows.only(batch), dim) for rows in self.rows], axis=0)
            norms = np.linalg.norm(means, axis=1, keepdims=True)
            yield quantised(means / np.where(norms > 0, norms, 1), POOLED_BITS)

    def counts(self, ids: np.ndarray) -> np.ndarray:
        """Return rough counts of these tokens, as (passages, ids). Common tokens count as 0."""

        def looked_up(ids: np.ndarray) -> np.ndarray:
            return self._rare[:, ids.clip(max=self._rare.shape[1] - 1)].toarray("C")

        if not len(self.rows[0].records):
            return looked_up(ids)
        # Format 1 kept only the low 16 bits of each id.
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
        # A half-precision model has different encoder hashes in older blobs, which lack pooled
        # vectors, and in new blobs. So hashes are compared only within each of the two kinds, and
        # `SpanEncoder.spans` later checks both against the model.
        first_rows: dict[bool, int] = {}
        for row, document in enumerate(self.documents):
            first = first_rows.setdefault(bool(document.pooling.dim), row)
            if document.encoder != self.documents[first].encoder:
                self._refuse_mixing(row, first)
            if document.dim != self.documents[0].dim:
                self._refuse_mixing(row, 0)
        self.encoders = {self.documents[row].encoder for row in first_rows.values()}
        self.poolings = {document.pooling for document in self.documents if document.pooling.dim}

    @staticmethod
    def _refuse_mixing(row: int, first: int) -> NoReturn:
        """Raise the error for documents `row` and `first` having different encoders."""
        raise ValueError(
            f"The spans of document {row} are from another encoder than those of document {first}. "
            "Encode all documents with one model and the same options."
        )

    @classmethod
    def from_bytes(cls, stored: bytes | Iterable[bytes]) -> "Spans":
        """Load `Spans` from one or more blobs that `to_bytes` returned, in any order."""
        if hasattr(stored, "to_pylist"):  # an Arrow column yields scalars, not bytes
            stored = stored.to_pylist()
        rows = [stored] if isinstance(stored, bytes | bytearray | memoryview | str) else stored
        return cls(blob.read(content, row) for row, content in enumerate(rows))

    def to_bytes(self) -> list[bytes]:
        """Return a blob for each document, which can be stored in any database."""
        return list(map(blob.write, self.documents))

    def __len__(self) -> int:
        """Return the number of documents, not of passages."""
        return len(self.documents)

    def __getitem__(self, key: int | slice | Sequence[int] | np.ndarray) -> "Spans":
        """Return the documents at a position, a slice, a list of positions or a boolean mask."""
        if isinstance(key, slice):
            return Spans(self.documents[key])
        positions = np.atleast_1d(key)
        if positions.dtype == bool:
            positions = np.arange(len(self))[positions]
        if not all(isinstance(position, Integral) for position in positions):
            raise TypeError(f"Spans take a position, a slice or a list of positions, not {key!r}.")
        return Spans(self.documents[position] for position in positions)

    def __iter__(self) -> Iterator["Spans"]:
        """Yield a `Spans` for each document."""
        return (Spans([document]) for document in self.documents)

    def __add__(self, other: "Spans") -> "Spans":
        """Concatenate the documents of both."""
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
    """Convert a user's documents to a list of texts, or to `Spans` if they are spans or blobs.

    `name` is the argument's name in errors. With `needs_texts`, spans are refused.
    """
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
    return Spans(document for part in rows for document in part.documents)


def _rows(parts: list[bytes], bits: int, dim: int) -> Rows:
    """Join each passage's stored rows of one precision into a single array."""
    record = row_type(bits, dim)
    ends = _ends(map(len, parts)) // record.itemsize
    return Rows(bits, np.frombuffer(b"".join(parts), record), ends)


def _ends(lengths: Iterable[int]) -> np.ndarray:
    """Return the running totals of `lengths`, starting with 0."""
    return np.array([0, *lengths], dtype=np.int64).cumsum()
