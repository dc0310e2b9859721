"""An index's table, with a row for each passage, and how one version of it is read."""

import json
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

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
from st_subspace.search.entries import Id, markup_by_name
from st_subspace.search.filters import Metadata
from st_subspace.search.folder import FAILURES, Manifest, naming_damage
from st_subspace.search.where import Filter, FilterCompiler, among

Read = Callable[[Sequence[str]], list[Reading]]  # a model's `readings`
Conditions = Sequence[str]  # SQL that must all hold
_KEYS_AT_ONCE, _ROWS_AT_ONCE = 2048, 1024
_RECORD = ["position", "key", "text", "metadata", "spans"]
IS_FIRST = "key IS NOT NULL"  # only the row of its first passage holds a document
PROBES = 32
_MOST_DECODED_ROWS = 20_000
SCORED = ["position", "spans"]
_SCAN_GAIN, _MOST_HELD_BYTES = 4, 2**28  # a scan reads a row in a quarter of the time of a fetch
_MOST_HELD_VALUES = 2**23  # of vectors. With more, LanceDB's index is about as quick as a product
_MOST_CACHED_CHARACTERS, _RECORD_OVERHEAD = 2**22, 1000


class Indexed(NamedTuple):
    """A document with its position in the index."""

    position: int
    id: Id
    text: str
    metadata: Metadata
    markup: Markup | None = None

    def source(self) -> Source:
        return Source(self.text, self.markup)


WithSpans = tuple[Indexed, Document]
# A longer passage covers more of a query than its vector shows. So a vector has one more
# dimension, which adds LENGTH_BONUS · log(tokens) to its cosine with the query.
LENGTH_BONUS = 0.03
_LENGTH_SCALE, _USUAL_TOKENS = 0.08, 30  # keep it as small as the others, which share 8 bits' range


def key(name: Id) -> str:
    """As JSON, which keeps 7 and "7" apart."""
    return json.dumps(name)


def schema(dim: int) -> pa.Schema:
    """Without the columns for ranges, which come with the metadata's fields."""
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
    rows, ranges = [], set[str]()
    vectors = iter(_vectors(Packed([spans for _, spans in documents])))
    readings = read([record.text for record, _ in documents])
    for (record, spans), reading in zip(documents, readings, strict=True):
        position, name, text, metadata, markup = record
        cells = filters.range_cells(metadata)
        ranges.update(cells)
        shared = {"position": position, "labels": filters.labels(metadata), **cells}
        first = {"key": key(name), "text": text, "metadata": json.dumps(metadata)}
        for number, passage in enumerate(spans.passages):
            row = {
                "passage": reading.part(passage.start, passage.end).keywords,
                "vector": next(vectors),
                "spans": blob.write(spans._replace(passages=[passage], markup=markup)),
            }
            rows.append(shared | row | ({} if number else first))
    fields = [*schema(dim), *map(filters.range_field, sorted(ranges))]
    return pa.RecordBatch.from_pylist(rows, pa.schema(fields))


def query_vector(direction: np.ndarray) -> np.ndarray:
    return np.append(direction, LENGTH_BONUS / _LENGTH_SCALE)


class Scorable(NamedTuple):
    """What a search needs of some rows."""

    row_ids: np.ndarray
    positions: np.ndarray
    spans: Packed

    @classmethod
    def of(cls, rows: pa.Table) -> "Scorable":
        """Decode the columns of `SCORED`."""
        spans = Spans.from_bytes(rows["spans"]).packed
        return cls(rows["_rowid"].to_numpy(), rows["position"].to_numpy(), spans)

    def only(self, rows: np.ndarray) -> "Scorable":
        return Scorable(self.row_ids[rows], self.positions[rows], self.spans.only(rows))


def _vectors(spans: Packed) -> np.ndarray:
    lengths = _LENGTH_SCALE * np.log((spans.sizes + 1) / _USUAL_TOKENS)
    return np.column_stack([spans.dense_vectors(), lengths]).astype(np.float16)


def to_records(rows: pa.Table) -> list[Indexed]:
    records = []
    for row in rows.sort_by("position").to_pylist():
        name, metadata = json.loads(row["key"]), json.loads(row["metadata"])
        markup = blob.stored_markup(row["spans"]) or markup_by_name(name, metadata)
        records.append(Indexed(row["position"], name, row["text"], metadata, markup))
    return records


class Snapshot:
    def __init__(self, table: Any, manifest: Manifest, folder: Path) -> None:
        self.table, self.manifest, self._folder = table, manifest, folder
        self._decoded: dict[int, tuple[int, Document]] = {}  # by row id, with its position
        self._fetched = 0  # rows, so far
        self._lists: dict[str, dict[int, Any]] = {}
        self._records: dict[int, Indexed] = {}
        self._layouts: dict[int, Layout] = {}  # of some of those records
        self._cached_characters, self._caching = 0, threading.Lock()

    @contextmanager
    def reading(self, conditions: Conditions = ()) -> Iterator[None]:
        """Report a failure to fetch or decode rows as damage, unless `conditions` caused it."""
        try:
            yield
        except FAILURES:
            if conditions:
                self._check_sql(conditions)
            with naming_damage(self._folder):
                raise

    def conditions(self, where: Filter, ids: list[Id] | None = None) -> list[str]:
        """Return the SQL that keeps the documents that meet `where` and are among `ids`."""
        compiler = self._compiler()
        conditions = compiler.compile(where)
        for field in compiler.unknown_fields:
            warnings.warn(self._unknown(field), stacklevel=2)
        return conditions if ids is None else [*conditions, among(self.positions(ids))]

    def positions_to_delete(self, where: Filter, ids: list[Id] | None) -> list[int]:
        """Find the documents to delete. Refuse a filter that would take them by mistake."""
        if ids is not None:
            conditions, positions = self.conditions(where), self.positions(ids)
            return (
                self._positions_where([*conditions, among(positions)]) if conditions else positions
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
                raise ValueError(f"{self._unknown(field)} Correct the filter. Nothing was deleted.")
            warnings.warn(self._unknown(field), stacklevel=2)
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
        """Count passages."""
        with self.reading(conditions):
            return self.table.count_rows(" AND ".join(conditions)) if conditions else self._size

    def ids(self, conditions: Conditions) -> list[Id]:
        with self.reading(conditions):
            rows = self._select([*conditions, IS_FIRST], ["position", "key"]).to_arrow()
            return list(map(json.loads, rows.sort_by("position")["key"].to_pylist()))

    def positions(self, ids: Sequence[Id]) -> list[int]:
        with self.reading():
            parts = self._with_ids(ids, ["position"])
            return [position for part in parts for position in part["position"].to_pylist()]

    def records(self, ids: Sequence[Id], where: Filter = None) -> dict[Id, list[Indexed]]:
        """Return each id's copies that meet `where`, oldest first."""
        with self.reading():
            records = [
                record for rows in self._with_ids(ids, _RECORD) for record in to_records(rows)
            ]
        if conditions := self.conditions(where):
            conditions.append(among([record.position for record in records]))
            allowed = set(self._positions_where(conditions))
            records = [record for record in records if record.position in allowed]
        copies: dict[Id, list[Indexed]] = {}
        for record in records:
            copies.setdefault(record.id, []).append(record)
        return copies

    def records_at(self, positions: Collection[int]) -> dict[int, Indexed]:
        """Return the documents by position. Recent ones are cached, so do not change them."""
        records = {n: record for n in positions if (record := self._records.get(n))}
        if uncached := set(positions) - records.keys():
            with self.reading():
                rows = self._select([among(uncached), IS_FIRST], _RECORD).to_arrow()
                for record in to_records(rows):
                    records[record.position] = record
                    self._cache(record)
        return records

    def layout(self, record: Indexed) -> Layout:
        """Return a document's layout. Parsing it again can take longer than a whole search."""
        layout = self._layouts.get(record.position) or record.source().layout()
        with self._caching:
            if record.position in self._records:
                self._layouts[record.position] = layout
        return layout

    def all_records(self) -> Iterator[Indexed]:
        for rows in self.scan([IS_FIRST], _RECORD):
            yield from to_records(rows)

    def fields(self) -> list[str]:
        """Those of the manifest that a document still has."""
        present: set[str] = set()
        for rows in self.scan([IS_FIRST], ["metadata"]):
            for metadata in set(rows["metadata"].to_pylist()):
                present.update(json.loads(metadata))
        return [name for name in self.manifest["fields"] if name in present]

    def spans_at(self, positions: Collection[int]) -> dict[int, Document]:
        with self.reading():
            found = self._select([among(positions)], ["position", "spans"]).to_arrow()
            spans = Spans.from_bytes(found["spans"])
        pairs = zip(found["position"].to_pylist(), spans.documents, strict=True)
        documents: dict[int, Document] = {}
        for position, one in sorted(pairs, key=lambda pair: pair[1].passages[0].start):
            documents.setdefault(position, one._replace(passages=[])).passages.extend(one.passages)
        return documents

    def scan(self, conditions: Conditions, columns: list[str]) -> Iterator[pa.Table]:
        """All passages, a few at a time, with their `_rowid`."""
        with self.reading(conditions):
            query = self._select(conditions, columns).with_row_id(True)
            for batch in query.to_batches(_ROWS_AT_ONCE):
                yield pa.Table.from_batches([batch])

    def take(self, row_ids: list[int], columns: list[str]) -> pa.Table:
        self._fetched += len(row_ids)
        with self.reading():
            return self.table.take_row_ids(row_ids, with_row_id=True).select(columns).to_arrow()

    def scorable(self, row_ids: list[int]) -> Scorable:
        """Fetching and decoding a shortlist takes a third of a search's time.

        So once that has cost as much as reading all rows, a table of modest size is held in memory.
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
        """Return the row ids of the nearest vectors, best first."""
        if not conditions and self._is_worth_holding(count) and self._held_vectors:
            row_ids, vectors = self._held_vectors
            # NumPy's own threads would compete with those of torch, which has just encoded.
            products = (vectors @ torch.from_numpy(vector).float()).numpy()
            rows = np.flatnonzero(products >= np.sort(products)[-count:][0])
            return row_ids[rows[np.argsort(-products[rows], kind="stable")[:count]]].tolist()
        query = self.table.search(vector, "vector").distance_type("dot").nprobes(PROBES)
        found = self._best(query, conditions, count, "_distance")
        if len(found) < count:  # probing until there are enough is several times slower
            found = self._best(query.maximum_nprobes(0), conditions, count, "_distance")
        return found["_rowid"].to_pylist()

    def matching(self, text: str, conditions: Conditions, count: int) -> dict[int, float]:
        """BM25 by row id, best first. A `MatchQuery` has no syntax, so all of `text` is words."""
        from lancedb.query import MatchQuery

        words = MatchQuery(text, "passage")  # type: ignore[call-arg]
        query = self.table.search(words, query_type="fts")
        found = self._best(query, conditions, count, "_score")
        return dict(zip(found["_rowid"].to_pylist(), found["_score"].to_pylist(), strict=True))

    def _cache(self, record: Indexed) -> None:
        size = len(record.text) + len(str(record.metadata)) + _RECORD_OVERHEAD
        with self._caching:
            if self._cached_characters + size > _MOST_CACHED_CHARACTERS:
                self._records, self._layouts, self._cached_characters = {}, {}, 0
            self._records[record.position] = record
            self._cached_characters += size

    def _is_worth_holding(self, wanted_rows: int) -> bool:
        return self._fetched + wanted_rows >= self._size / _SCAN_GAIN

    @cached_property
    def _held_vectors(self) -> tuple[np.ndarray, torch.Tensor] | None:
        """The row ids and the vectors, which the spans give without reading the vector column."""
        if self._size * self.manifest["dim"] > _MOST_HELD_VALUES or not (held := self._held):
            return None
        return held.row_ids, torch.from_numpy(_vectors(held.spans)).float()

    @cached_property
    def _held(self) -> Scorable | None:
        parts: list[pa.Table] = []
        for rows in self.scan([], SCORED):
            if not parts and rows.nbytes * self._size > _MOST_HELD_BYTES * len(rows):
                return None
            parts.append(rows)
        with self.reading():
            whole = Scorable.of(pa.concat_tables(parts))
        return whole.only(whole.row_ids.argsort())

    @cached_property
    def _size(self) -> int:
        return self.table.count_rows()

    @cached_property
    def _columns(self) -> list[str]:
        return self.table.schema.names

    def _compiler(self) -> FilterCompiler:
        fields = self.manifest["fields"]
        return FilterCompiler(fields, self._columns, self.field_values, self._lists)

    def _unknown(self, field: str) -> str:
        known = sorted(self.manifest["fields"])
        return f"No document has the metadata {field!r}. The index has {known!s:.300}."

    def _positions_where(self, conditions: Conditions) -> list[int]:
        parts = self.scan([*conditions, IS_FIRST], ["position"])
        return [position for rows in parts for position in rows["position"].to_pylist()]

    def _check_sql(self, conditions: Conditions) -> None:
        """Raise if the conditions also fail on an empty table, which cannot be damaged."""
        import lancedb

        with naming_damage(self._folder):
            columns = self.table.schema
        empty = lancedb.connect("memory://").create_table("empty", schema=columns, mode="overwrite")
        try:
            empty.count_rows(" AND ".join(conditions))
        except FAILURES as error:
            raise ValueError(
                "LanceDB cannot run this filter. Use fewer conditions, or nest them less deeply."
            ) from error

    def _with_ids(self, ids: Sequence[Id], columns: list[str]) -> Iterator[pa.Table]:
        from lancedb.expr import col

        keys = list(map(key, dict.fromkeys(ids)))
        for start in range(0, len(keys) if self._size else 0, _KEYS_AT_ONCE):
            wanted = col("key").isin(keys[start : start + _KEYS_AT_ONCE])
            yield self._select([], columns).where(wanted).to_arrow()

    def _select(self, conditions: Conditions, columns: list[str]) -> Any:
        return _filtered(self.table.search(), conditions).select(columns).limit(None)

    def _best(self, query: Any, conditions: Conditions, count: int, column: str) -> pa.Table:
        with self.reading(conditions):
            query = _filtered(query, conditions).select([column])
            return query.with_row_id(True).limit(count).to_arrow()


def _filtered(query: Any, conditions: Conditions) -> Any:
    return query.where(" AND ".join(conditions), prefilter=True) if conditions else query
