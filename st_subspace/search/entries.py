"""Check what a caller gives to be stored: texts, and beside them ids, metadata and spans."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from numbers import Integral
from typing import Any, NamedTuple

from st_subspace.passages import blob
from st_subspace.passages.blob import Document
from st_subspace.passages.markup import (
    Markup,
    Markups,
    markup_of_document,
    markup_of_file,
    with_markups,
)
from st_subspace.passages.spans import Spans
from st_subspace.search.feed import ORIGIN
from st_subspace.search.filters import Metadata, plain
from st_subspace.texts import each_text

Id = str | int
Ids = Id | Iterable[Id]
Texts = str | Iterable[str] | Mapping[Id, str]
Metadatas = Iterable[Metadata | None] | Mapping[Any, Any]
_END = object()


class NumberAsText(str):
    """A whole-number id, for a library whose ids are strings. The index takes it as the number."""

    __slots__ = ()


class Entry(NamedTuple):
    id: Id | None  # None stands for the document's position
    text: str
    metadata: Metadata
    spans: Document | None  # if it is encoded already
    markup: Markup | None = None  # if the caller has chosen one

    def chosen_markup(self) -> Markup | None:
        """Return the caller's markup, or else the one that the spans or a file's name imply."""
        stored = self.spans.markup if self.spans else None
        return self.markup or stored or markup_by_name(self.id, self.metadata)


def markup_by_name(name: Id | None, metadata: Metadata) -> Markup | None:
    """Return the markup that a file's name implies. A folder's other files have no headings."""
    path = metadata.get("path")
    if ORIGIN in metadata and isinstance(path, str) and str(name).endswith(path):
        return markup_of_file(path, unknown="text")
    return markup_of_document(metadata, name)


def entries(
    documents: Texts,
    ids: Ids | None,
    metadata: Metadatas | None,
    spans: Spans | Iterable[bytes] | None,
    markups: Markups = None,
) -> Iterator[Entry]:
    """Each argument may be a stream. They are read in step."""
    texts: Any = documents
    if isinstance(documents, Mapping) and ids is None:
        ids, texts = documents.keys(), documents.values()
    if isinstance(metadata, Mapping):
        ids = None if ids is None else as_ids(ids)
        metadata = _by_id(metadata, ids or [])
    columns = {"ids": ids, "metadata": metadata, "spans": spans}
    given = {name: as_rows(column) for name, column in columns.items() if column is not None}
    count = 0
    for row, (text, markup) in enumerate(with_markups(each_text(texts, "documents"), markups)):
        cells = {name: next(column, _END) for name, column in given.items()}
        for name in (name for name, cell in cells.items() if cell is _END):
            raise ValueError(
                f"Document {row} has no {'id' if name == 'ids' else name}. Give as many {name} as "
                "documents."
            )
        yield Entry(
            _id(cells["ids"], row) if "ids" in cells else None,
            text,
            _metadata(cells.get("metadata"), row),
            _spans(cells["spans"], row) if "spans" in cells else None,
            markup,
        )
        count += 1
    for name, column in given.items():
        if next(column, _END) is not _END:
            raise ValueError(
                f"There are more {name} than the {count} documents. Give one for each."
            )


def as_ids(ids: Ids) -> list[Id]:
    if isinstance(ids, Mapping):
        raise TypeError("Give a list of ids, not a dict. A filter goes in `where=`.")
    return [_id(name, row) for row, name in enumerate(as_rows(ids))]


def as_rows(column: Any) -> Iterator[Any]:
    """Iterate over a column of any library. A single value is a column with one row."""
    if isinstance(column, Spans):
        return iter(column.documents)
    if hasattr(column, "to_pylist"):  # Arrow
        return iter(column.to_pylist())
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        return repeat(column, 1)
    if hasattr(column, "iloc") and getattr(column, "ndim", 1) == 2:  # a DataFrame
        return iter(column.to_dict("records"))  # type: ignore[attr-defined]
    return iter(column)


def _by_id(metadata: Mapping[Any, Any], ids: list[Id]) -> list[Any]:
    """A dict is either by id, and may have other ids too, or that of the only document."""
    has_dicts = all(isinstance(cell, Mapping | None) for cell in metadata.values())
    by_id = {_unwrapped(name): cell for name, cell in metadata.items()}
    if has_dicts and any(name in by_id for name in ids):
        return [by_id.get(name) for name in ids]
    return [metadata]


def _unwrapped(name: object) -> object:
    return int(name) if isinstance(name, NumberAsText) else name


def _id(name: object, row: int) -> Id:
    name = _unwrapped(name)
    if isinstance(name, bool) or not isinstance(name, str | Integral):
        raise ValueError(f"Id {row} is {name!r:.60}. An id is a string or a whole number.")
    return str(name) if isinstance(name, str) else int(name)


def _metadata(cell: object, row: int) -> Metadata:
    if cell is not None and not isinstance(cell, Mapping):
        raise ValueError(f"The metadata of document {row} is {cell!r:.60}. Give each a dict.")
    try:
        return plain(cell or {})
    except ValueError as error:
        raise ValueError(f"The metadata of document {row} has {error}.") from None


def _spans(cell: object, row: int) -> Document:
    return cell if isinstance(cell, Document) else blob.read(cell, row)
