"""Define an index's table, which has a row for each passage, and read a version of it."""

import json
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import torch

from st_subspace.encoding.readings import Reading
from st_subspace.passages import blob
from st_subspace.passages.blob import Document
from st_subspace.passages.layout import Layout, Source
from st_subspace.passages.markup import Markup
from st_subspace.passages.spans import Packed, Spans
from st_subspace.search import filters
from st_subspace.search.entries import Id
from st_subspace.search.file_names import markup_by_name
from st_subspace.search.filters import Metadata
from st_subspace.search.folder import FAILURES, Manifest, reporting_damage
from st_subspace.search.where import Filter, FilterCompiler, position_in

Item = TypeVar("Item")
Read = Callable[[Sequence[str]], list[Reading]]  # a model's `readings`, which give BM25's words
Conditions = Sequence[str]  # SQL conditions that must all hold
IS_FIRST = "key IS NOT NULL"  # only a document's first row has its id, text and metadata
SCORED = ["position", "spans"]  # the columns that scoring needs
_RECORD = ["position", "key", "text", "metadata", "spans"]  # the columns of a whole document
PROBES = 32  # the partitions of the vector index that a search visits
POSITIONS_PER_STATEMENT = 20_000
_KEYS_PER_STATEMENT = 2048
_ROWS_AT_ONCE = 1024

# A scan reads a row 4 times as fast as a fetch by row id.
_SCAN_SPEEDUP = 4
_MOST_HELD_BYTES = 2**28  # the spans of a larger table are never held in memory
# With more than 2**23 vector components, LanceDB's index is about as fast as a matrix product.
_MOST_HELD_VALUES = 2**23
_MOST_DECODED_ROWS = 20_000
_MOST_CACHED_CHARACTERS = 2**22
_RECORD_OVERHEAD = 1000  # characters that each cached document counts for, besides its content


class Record(NamedTuple):
    """A stored document. Its `position` is a number that no other document ever gets."""

    position: int
    id: Id
    text: str
    metadata: Metadata
    markup: Markup | None = None

    def source(self) -> Source:
        """Return the text and markup, which together determine how the document is split."""
        return Source(self.text, self.markup)


WithSpans = tuple[Record, Document]
# A longer passage covers more of a query than its vector shows. So a vector has one more
# dimension, which adds LENGTH_BONUS · log(tokens) to its cosine with the query.
LENGTH_BONUS = 0.03
# The dimension is stored as 0.08 · log(tokens / 30). That keeps it as small as the other
# components, with which it shares an 8-bit range in the vector index.
_LENGTH_SCALE = 0.08
_USUAL_TOKENS = 30


def in_slices(items: Sequence[Item], length: int) -> Iterator[Sequence[Item]]:
    """Yield consecutive slices of at most `length` items."""
    for start in range(0, len(items), length):
        yield items[start : start + length]


def _as_key(document_id: Id) -> str:
    """Return an id's value in the `key` column. It is JSON, which keeps 7 and "7" apart."""
    return json.dumps(document_id)


def schema(dim: int) -> pa.Schema:
    """Return the table's fixed columns. Range columns are added as metadata fields appear."""
    columns = {
        "position": pa.int64(),
        "passage": pa.large_string(),
        "vector": pa.list_(pa.float16(), dim + 1),
        "spans": pa.large_binary(),
        "labels": pa.list_(pa.string()),
        "key": pa.string(),
        "text": pa.large_string(),
        "metadata": pa.large_string(),
    }
    schema = pa.schema(columns)
    # Compression saves a tenth of the spans' bytes, and makes a shortlist a third slower to read.
    spans = schema.field("spans").with_metadata({"lance-encoding:compression": "none"})
    return schema.set(schema.get_field_index("spans"), spans)


def to_rows(documents: Sequence[WithSpans], dim: int, read: Read) -> pa.RecordBatch:
    """Convert documents and their spans to table rows, with a row for each passage."""
    rows, range_columns = [], set[str]()
    vectors = iter(_vectors(Packed([spans for _, spans in documents])))
    readings = read([record.text for record, _ in documents])
    for (record, spans), reading in zip(documents, readings, strict=True):
        position, document_id, text, metadata, markup = record
        cells = filters.range_cells(metadata)
        range_columns.update(cells)
        shared = {"position": position, "labels": filters.labels(metadata), **cells}
        first_row_cells = {
            "key": _as_key(document_id),
            "text": text,
            "metadata": json.dumps(metadata),
        }
        for number, passage in enumerate(spans.passages):
            row = {
                "passage": reading.part(passage.start, passage.end).keywords,
                "vector": next(vectors),
                "spans": blob.write(spans._replace(passages=[passage], markup=markup)),
            }
            if number == 0:
                row |= first_row_cells
            rows.append(shared | row)
    fields = [*schema(dim), *map(filters.range_field, sorted(range_columns))]
    return pa.RecordBatch.from_pylist(rows, pa.schema(fields))


def query_vector(direction: np.ndarray) -> np.ndarray:
    """Append to a query's vector the component that gives longer passages their bonus."""
    return np.append(direction, LENGTH_BONUS / _LENGTH_SCALE)


class Scorable(NamedTuple):
    """The row ids, document positions and decoded spans of the rows that a search scores."""

    row_ids: np.ndarray
    positions: np.ndarray
    spans: Packed

    @classmethod
    def of(cls, rows: pa.Table) -> "Scorable":
        """Decode rows that were read with the `SCORED` columns and their `_rowid`."""
        spans = Spans.from_bytes(rows["spans"]).packed
        return cls(rows["_rowid"].to_numpy(), rows["position"].to_numpy(), spans)

    def only(self, rows: np.ndarray) -> "Scorable":
        """Return the subset at the indices `rows`, in that order."""
        return Scorable(self.row_ids[rows], self.positions[rows], self.spans.only(rows))


def _vectors(spans: Packed) -> np.ndarray:
    """Return the passages' vectors as the table stores them, with the length component last."""
    lengths = _LENGTH_SCALE * np.log((spans.sizes + 1) / _USUAL_TOKENS)
    return np.column_stack([spans.dense_vectors(), lengths]).astype(np.float16)


def to_records(rows: pa.Table) -> list[Record]:
    """Convert documents' first rows to records, oldest first."""
    records = []
    for row in rows.sort_by("position").to_pylist():
        document_id, metadata = json.loads(row["key"]), json.loads(row["metadata"])
        markup = blob.stored_markup(row["spans"]) or markup_by_name(
            row["text"], metadata, document_id
        )
        records.append(Record(row["position"], document_id, row["text"], metadata, markup))
    return records


class Snapshot:
    """A fixed version of the table, with the queries that read it and caches of their results."""

    def __init__(self, table: Any, manifest: Manifest, folder: Path) -> None:
        self.table, self.manifest, self._folder = table, manifest, folder
        self._decoded: dict[int, tuple[int, Document]] = {}  # position and spans, by row id
        self._fetched_rows = 0
        self._lists: dict[str, dict[int, Any]] = {}  # the cache of `FilterCompiler`
        self._records: dict[int, Record] = {}  # recently read documents, by position
        self._layouts: dict[int, Layout] = {}  # only for documents in `_records`
        self._cached_characters = 0
        self._caching = threading.Lock()

    @contextmanager
    def reading(self, conditions: Conditions = ()) -> Iterator[None]:
        """Report a failure to fetch or decode rows as damage, unless `conditions` caused it."""
        try:
            yield
        except FAILURES:
            if conditions:
                self._check_sql(conditions)
            with reporting_damage(self._folder):
                raise

    def conditions(self, where: Filter, ids: list[Id] | None = None) -> list[str]:
        """Return the SQL that keeps the documents that meet `where` and are among `ids`."""
        compiler = self._compiler()
        conditions = compiler.compile(where)
        for field in compiler.unknown_fields:
            warnings.warn(self._unknown_field_message(field), stacklevel=2)
        return conditions if ids is None else [*conditions, position_in(self.positions(ids))]

    def positions_to_delete(self, where: Filter, ids: list[Id] | None) -> list[int]:
        """Return the positions of the documents that meet `where` and are among `ids`.

        Without ids, it raises if the filter names no field, or matches through an unknown field,
        since either could delete every document by mistake.
        """
        if ids is not None:
            conditions, positions = self.conditions(where), self.positions(ids)
            return (
                self._positions_where([*conditions, position_in(positions)])
                if conditions
                else positions
            )
        compiler = self._compiler()
        conditions = compiler.compile(where)
        if not compiler.named_fields:
            raise ValueError(
                "Give the ids to delete, or a filter that names a field. To delete every "
                "document, pass index.ids()."
            )
        positions = self._positions_where(conditions)
        for field in compiler.unknown_fields:
            if positions:  # a misspelt field under "not" matches every document
                message = self._unknown_field_message(field)
                raise ValueError(f"{message} Correct the filter. Nothing was deleted.")
            warnings.warn(self._unknown_field_message(field), stacklevel=2)
        return positions

    def field_values(self, field: str, conditions: Conditions = ()) -> dict[int, Any]:
        """Return a metadata field's value by position, for the documents that have the field."""
        values = {}
        for rows in self.scan([*conditions, IS_FIRST], ["position", "metadata"]):
            for row in rows.to_pylist():
                if field in (metadata := json.loads(row["metadata"])):
                    values[row["position"]] = metadata[field]
        return values

    def count(self, conditions: Conditions = ()) -> int:
        """Count the passages that meet the conditions."""
        with self.reading(conditions):
            return self.table.count_rows(" AND ".join(conditions)) if conditions else self._size

    def ids(self, conditions: Conditions) -> list[Id]:
        """Return the ids of the documents that meet the conditions, oldest first."""
        with self.reading(conditions):
            rows = self._select([*conditions, IS_FIRST], ["position", "key"]).to_arrow()
            return list(map(json.loads, rows.sort_by("position")["key"].to_pylist()))

    def positions(self, ids: Sequence[Id]) -> list[int]:
        """Return the positions of all documents that have these ids."""
        with self.reading():
            return _positions_in(self._rows_with_ids(ids, ["position"]))

    def records(self, ids: Sequence[Id], where: Filter = None) -> dict[Id, list[Record]]:
        """Return each id's copies that meet `where`, oldest first."""
        with self.reading():
            records = [
                record for rows in self._rows_with_ids(ids, _RECORD) for record in to_records(rows)
            ]
        if conditions := self.conditions(where):
            conditions.append(position_in([record.position for record in records]))
            allowed = set(self._positions_where(conditions))
            records = [record for record in records if record.position in allowed]
        copies: dict[Id, list[Record]] = {}
        for record in records:
            copies.setdefault(record.id, []).append(record)
        return copies

    def records_at(self, positions: Collection[int]) -> dict[int, Record]:
        """Return the documents by position. Recent ones are cached, so do not change them."""
        cached = self._records  # another thread may replace the attribute with an empty dict
        records = {position: cached[position] for position in positions if position in cached}
        if uncached := set(positions) - records.keys():
            with self.reading():
                rows = self._select([position_in(uncached), IS_FIRST], _RECORD).to_arrow()
                for record in to_records(rows):
                    records[record.position] = record
                    self._cache(record)
        return records

    def layout(self, record: Record) -> Layout:
        """Return a document's parsed layout, cached because parsing can outlast a whole search."""
        layout = self._layouts.get(record.position) or record.source().layout()
        with self._caching:
            if record.position in self._records:
                self._layouts[record.position] = layout
        return layout

    def all_records(self) -> Iterator[Record]:
        for rows in self.scan([IS_FIRST], _RECORD):
            yield from to_records(rows)

    def fields(self) -> list[str]:
        """Return the manifest's metadata fields that at least one document still has."""
        present: set[str] = set()
        for rows in self.scan([IS_FIRST], ["metadata"]):
            for metadata in set(rows["metadata"].to_pylist()):
                present.update(json.loads(metadata))
        return [name for name in self.manifest["fields"] if name in present]

    def spans_at(self, positions: Collection[int]) -> dict[int, Document]:
        """Return the spans of whole documents by position, with their passages in text order."""
        with self.reading():
            rows = self._select([position_in(positions)], ["position", "spans"]).to_arrow()
            spans = Spans.from_bytes(rows["spans"])
        pairs = zip(rows["position"].to_pylist(), spans.documents, strict=True)
        documents: dict[int, Document] = {}
        for position, row_spans in sorted(pairs, key=lambda pair: pair[1].passages[0].start):
            document = documents.setdefault(position, row_spans._replace(passages=[]))
            document.passages.extend(row_spans.passages)
        return documents

    def scan(self, conditions: Conditions, columns: list[str]) -> Iterator[pa.Table]:
        """Yield batches of the rows that meet the conditions, with `columns` and `_rowid`."""
        with self.reading(conditions):
            query = self._select(conditions, columns).with_row_id(True)
            for batch in query.to_batches(_ROWS_AT_ONCE):
                yield pa.Table.from_batches([batch])

    def take(self, row_ids: list[int], columns: list[str]) -> pa.Table:
        """Fetch `columns` and `_rowid` for these rows, and add to the count of fetched rows."""
        self._fetched_rows += len(row_ids)
        with self.reading():
            return self.table.take_row_ids(row_ids, with_row_id=True).select(columns).to_arrow()

    def scorable(self, row_ids: list[int]) -> Scorable:
        """Return the decoded spans and the document positions of these rows.

        Fetching and decoding a shortlist takes a third of a search's time. So once fetches have
        cost as much as a full scan, a table of up to 256 MiB is held in memory.
        """
        if self._is_worth_holding(len(row_ids)) and (held := self._held):
            return held.only(held.row_ids.searchsorted(np.array(row_ids, np.uint64)))
        with self.reading():
            return Scorable.of(self.take(row_ids, SCORED))

    def spans_of_rows(self, row_ids: list[int]) -> tuple[list[int], Spans]:
        """Return the rows' document positions and their spans, with the oldest document first.

        Decoded rows are kept for later calls, since decoding takes a sixth of a selection's time.
        """
        if len(self._decoded) > _MOST_DECODED_ROWS:
            self._decoded = {}
        decoded = self._decoded
        if missing := [row_id for row_id in row_ids if row_id not in decoded]:
            rows = self.take(missing, SCORED)
            with self.reading():
                documents = Spans.from_bytes(rows["spans"]).documents
            pairs = zip(rows["position"].to_pylist(), documents, strict=True)
            decoded.update(zip(rows["_rowid"].to_pylist(), pairs, strict=True))
        ordered = [decoded[row_id] for row_id in row_ids]
        ordered.sort(key=lambda row: (row[0], row[1].passages[0].start))
        return [position for position, _ in ordered], Spans(document for _, document in ordered)

    def nearest(self, vector: np.ndarray, conditions: Conditions, count: int) -> list[int]:
        """Return the row ids of the `count` vectors nearest to `vector`, best first."""
        if not conditions and self._is_worth_holding(count) and self._held_vectors:
            row_ids, vectors = self._held_vectors
            # Multiply in torch: NumPy's threads would compete with torch's, which are still active.
            products = (vectors @ torch.from_numpy(vector).float()).numpy()
            threshold = np.sort(products)[-count:][0]
            rows = np.flatnonzero(products >= threshold)
            best_first = rows[np.argsort(-products[rows], kind="stable")]
            return row_ids[best_first[:count]].tolist()
        query = self.table.search(vector, "vector").distance_type("dot").nprobes(PROBES)
        matches = self._best(query, conditions, count, "_distance")
        # Probing any number of partitions is several times slower, so it is only the fallback.
        if len(matches) < count:
            matches = self._best(query.maximum_nprobes(0), conditions, count, "_distance")
        return matches["_rowid"].to_pylist()

    def bm25(self, text: str, conditions: Conditions, count: int) -> dict[int, float]:
        """Return the BM25 scores of the `count` best passages for `text` by row id, best first.

        No character of `text` is read as query syntax.
        """
        from lancedb.query import MatchQuery

        words = MatchQuery(text, "passage")  # type: ignore[call-arg]
        query = self.table.search(words, query_type="fts")
        matches = self._best(query, conditions, count, "_score")
        return dict(zip(matches["_rowid"].to_pylist(), matches["_score"].to_pylist(), strict=True))

    def _cache(self, record: Record) -> None:
        """Keep a document for later searches. A full cache is emptied first."""
        size = len(record.text) + len(str(record.metadata)) + _RECORD_OVERHEAD
        with self._caching:
            if self._cached_characters + size > _MOST_CACHED_CHARACTERS:
                self._records, self._layouts, self._cached_characters = {}, {}, 0
            self._records[record.position] = record
            self._cached_characters += size

    def _is_worth_holding(self, wanted_rows: int) -> bool:
        """Return whether the fetches so far, with `wanted_rows` more, cost as much as a scan."""
        return self._fetched_rows + wanted_rows >= self._size / _SCAN_SPEEDUP

    @cached_property
    def _held_vectors(self) -> tuple[np.ndarray, torch.Tensor] | None:
        """Return all row ids and their vectors, or None if the table is too large for that.

        The vectors are computed from the spans in memory, which saves reading the vector column.
        """
        if self._size * self.manifest["dim"] > _MOST_HELD_VALUES or not (held := self._held):
            return None
        return held.row_ids, torch.from_numpy(_vectors(held.spans)).float()

    @cached_property
    def _held(self) -> Scorable | None:
        """Return all rows, decoded and sorted by row id, or None if they would exceed 256 MiB."""
        batches: list[pa.Table] = []
        for rows in self.scan([], SCORED):
            # The first batch gives an estimate of the whole table's size.
            if not batches and rows.nbytes * self._size > _MOST_HELD_BYTES * len(rows):
                return None
            batches.append(rows)
        with self.reading():
            all_rows = Scorable.of(pa.concat_tables(batches))
        return all_rows.only(all_rows.row_ids.argsort())

    @cached_property
    def _size(self) -> int:
        """Return the number of passages in the table."""
        return self.table.count_rows()

    @cached_property
    def _columns(self) -> list[str]:
        return self.table.schema.names

    def _compiler(self) -> FilterCompiler:
        fields = self.manifest["fields"]
        return FilterCompiler(fields, self._columns, self.field_values, self._lists)

    def _unknown_field_message(self, field: str) -> str:
        known = sorted(self.manifest["fields"])
        return f"No document has the metadata {field!r}. The index has {known!s:.300}."

    def _positions_where(self, conditions: Conditions) -> list[int]:
        """Return the positions of the documents that meet the conditions."""
        return _positions_in(self.scan([*conditions, IS_FIRST], ["position"]))

    def _check_sql(self, conditions: Conditions) -> None:
        """Raise if the conditions also fail on an empty table, where damage cannot be the cause."""
        import lancedb

        with reporting_damage(self._folder):
            columns = self.table.schema
        empty = lancedb.connect("memory://").create_table("empty", schema=columns, mode="overwrite")
        try:
            empty.count_rows(" AND ".join(conditions))
        except FAILURES as error:
            raise ValueError(
                "LanceDB cannot run this filter. Use fewer conditions, or nest them less deeply."
            ) from error

    def _rows_with_ids(self, ids: Sequence[Id], columns: list[str]) -> Iterator[pa.Table]:
        """Yield batches of the first rows of the documents that have these ids."""
        from lancedb.expr import col

        keys = list(map(_as_key, dict.fromkeys(ids)))
        if not self._size:
            return
        for batch in in_slices(keys, _KEYS_PER_STATEMENT):
            yield self._select([], columns).where(col("key").isin(list(batch))).to_arrow()

    def _select(self, conditions: Conditions, columns: list[str]) -> Any:
        """Build a LanceDB query for `columns` of all rows that meet the conditions."""
        return _filtered(self.table.search(), conditions).select(columns).limit(None)

    def _best(self, query: Any, conditions: Conditions, count: int, column: str) -> pa.Table:
        """Run a vector or text search, and return the best `count` rows' `_rowid` and `column`."""
        with self.reading(conditions):
            query = _filtered(query, conditions).select([column])
            return query.with_row_id(True).limit(count).to_arrow()


def _positions_in(batches: Iterable[pa.Table]) -> list[int]:
    """Return the `position` column of several batches of rows as a single list."""
    return [position for rows in batches for position in rows["position"].to_pylist()]


def _filtered(query: Any, conditions: Conditions) -> Any:
    """Restrict a LanceDB query to the rows that meet the conditions, before it ranks them."""
    return query.where(" AND ".join(conditions), prefilter=True) if conditions else query
