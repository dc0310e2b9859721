"""Check the documents that a caller wants to store: their texts, ids, metadata and spans."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from numbers import Integral
from typing import Any, NamedTuple

from st_subspace.passages import blob
from st_subspace.passages.blob import Document
from st_subspace.passages.markup import Markup, Markups, with_markups
from st_subspace.passages.spans import Spans
from st_subspace.search.file_names import markup_by_name
from st_subspace.search.filters import Metadata, plain
from st_subspace.texts import each_text

Id = str | int
Ids = Id | Iterable[Id]
Texts = str | Iterable[str] | Mapping[Id, str]
Metadatas = Iterable[Metadata | None] | Mapping[Any, Any]
_END = object()  # marks an exhausted column, since None is a valid cell


class NumberAsText(str):
    """An integer id as a string, for a library that needs strings. The index reads the integer."""

    __slots__ = ()


class Entry(NamedTuple):
    """A checked document that is about to be written to the index."""

    id: Id | None  # None stands for the document's position
    text: str
    metadata: Metadata
    spans: Document | None  # if it is encoded already
    markup: Markup | None = None  # if the caller has chosen one

    def chosen_markup(self) -> Markup | None:
        """Return the caller's markup, or else the one that the spans or a file's name imply."""
        stored = self.spans.markup if self.spans else None
        return self.markup or stored or markup_by_name(self.text, self.metadata, self.id)


def entries(
    documents: Texts,
    ids: Ids | None,
    metadata: Metadatas | None,
    spans: Spans | Iterable[bytes] | None,
    markups: Markups = None,
) -> Iterator[Entry]:
    """Check the arguments of `SubspaceIndex.add`, and yield an `Entry` for each document.

    Any argument may be a stream, so they are read in step and their lengths are checked on the way.
    """
    texts: Any = documents
    if isinstance(documents, Mapping) and ids is None:
        ids, texts = documents.keys(), documents.values()
    if isinstance(metadata, Mapping):
        ids = None if ids is None else as_ids(ids)
        metadata = _metadata_rows(metadata, ids or [])
    columns = {"ids": ids, "metadata": metadata, "spans": spans}
    streams = {name: as_rows(values) for name, values in columns.items() if values is not None}
    count = 0
    for row, (text, markup) in enumerate(with_markups(each_text(texts, "documents"), markups)):
        cells = {name: next(values, _END) for name, values in streams.items()}
        for name, cell in cells.items():
            if cell is _END:
                singular = "id" if name == "ids" else name
                raise ValueError(
                    f"Document {row} has no {singular}. Give as many {name} as documents."
                )
        yield Entry(
            _checked_id(cells["ids"], row) if "ids" in cells else None,
            text,
            _checked_metadata(cells.get("metadata"), row),
            _decoded_spans(cells["spans"], row) if "spans" in cells else None,
            markup,
        )
        count += 1
    for name, values in streams.items():
        if next(values, _END) is not _END:
            raise ValueError(
                f"There are more {name} than the {count} documents. Give one for each."
            )


def as_ids(ids: Ids) -> list[Id]:
    """Return a single id or a column of ids as a list of strings and integers, or raise."""
    if isinstance(ids, Mapping):
        raise TypeError("Give a list of ids, not a dict. A filter goes in `where=`.")
    return [_checked_id(value, row) for row, value in enumerate(as_rows(ids))]


def as_rows(column: Any) -> Iterator[Any]:
    """Iterate over a list, array, Arrow column or DataFrame. A single value counts as one row."""
    if isinstance(column, Spans):
        return iter(column.documents)
    if hasattr(column, "to_pylist"):  # Arrow
        return iter(column.to_pylist())
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        return repeat(column, 1)
    if hasattr(column, "iloc") and getattr(column, "ndim", 1) == 2:  # a DataFrame
        return iter(column.to_dict("records"))  # type: ignore[attr-defined]
    return iter(column)


def _metadata_rows(metadata: Mapping[Any, Any], ids: list[Id]) -> list[Any]:
    """Return each document's metadata, when the caller gave a dict instead of a list.

    The dict either maps ids to metadata, perhaps with extra ids, or is the metadata of the only
    document.
    """
    has_dicts = all(isinstance(cell, Mapping | None) for cell in metadata.values())
    by_id = {_unwrapped(document_id): cell for document_id, cell in metadata.items()}
    if has_dicts and any(document_id in by_id for document_id in ids):
        return [by_id.get(document_id) for document_id in ids]
    return [metadata]


def _unwrapped(value: object) -> object:
    """Convert a `NumberAsText` back to its integer, and leave other values unchanged."""
    return int(value) if isinstance(value, NumberAsText) else value


def _checked_id(value: object, row: int) -> Id:
    """Return an id as a built-in string or integer. An error names its `row`."""
    value = _unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise ValueError(f"Id {row} is {value!r:.60}. An id is a string or a whole number.")
    return str(value) if isinstance(value, str) else int(value)


def _checked_metadata(cell: object, row: int) -> Metadata:
    """Return a document's metadata with JSON types only. An error names its `row`."""
    if cell is not None and not isinstance(cell, Mapping):
        raise ValueError(f"The metadata of document {row} is {cell!r:.60}. Give each a dict.")
    try:
        return plain(cell or {})
    except ValueError as error:
        raise ValueError(f"The metadata of document {row} has {error}.") from None


def _decoded_spans(cell: object, row: int) -> Document:
    return cell if isinstance(cell, Document) else blob.read(cell, row)
