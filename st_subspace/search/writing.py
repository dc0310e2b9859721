"""One write to an index, which happens whole or not at all, and the clean-up after it.

The table takes several steps to change, and each makes a version of it. Readers open the version
that the manifest names, so they see none of the steps until the manifest is replaced. The next
writer rolls back those of a writer that was killed.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from st_subspace.saving.staging import sync
from st_subspace.search.feed import ORIGIN
from st_subspace.search.filters import MAX_FIELDS
from st_subspace.search.folder import Manifest, part, table_folder, write_manifest
from st_subspace.search.table import (
    POSITIONS_PER_STATEMENT,
    Read,
    Snapshot,
    WithSpans,
    in_slices,
    to_rows,
)
from st_subspace.search.where import position_in
from st_subspace.texts import in_batches

_ROWS_PER_BATCH = 256
VECTOR_INDEX_FROM = 8000  # a table with fewer rows has no vector index, and is searched exactly
_MOST_UNTIDY_ROWS = 500
_MOST_UNTIDY_WRITES = 20
# Erasing deleted rows takes time in proportion to the table. So for every 10,000 rows in the table,
# it is put off by another clean-up.
_ROWS_FOR_EACH_DELAY = 10_000
# Fragments of more than 4096 rows would be slow to rewrite, just to take in a few new rows.
_COMPACTION = {"target_rows_per_fragment": 4096, "batch_size": 256, "io_buffer_size": 2**25}
# Rewrite every file with a deleted row. By default, LanceDB waits until a tenth of them are.
_EVERY_DELETION = {"materialize_deletions_threshold": 0}


class Write:
    """The staged changes of a write to the snapshot `before`, which `apply` makes to the table.

    New rows wait in `staging_file`, because all of the table's new columns must be known before the
    first row is added.
    """

    def __init__(self, before: Snapshot, staging_file: IO[bytes], read: Read) -> None:
        self.before = before
        self._staging_file = staging_file
        self._read = read
        self.next_position = before.manifest["next_position"]
        self.patterns = dict(before.manifest.get("patterns", {}))
        self.sources = dict(before.manifest.get("sources", {}))
        self._fields = dict.fromkeys(before.manifest["fields"])
        self._columns: dict[str, pa.Field] = {}
        self._batches = self._rows = self._documents = 0
        self._deleted: set[int] = set()

    def new_position(self) -> int:
        """Reserve and return the position for a new document."""
        self.next_position += 1
        return self.next_position - 1

    def add(self, documents: Sequence[WithSpans]) -> None:
        """Stage documents with their spans, or raise if the index would have too many fields."""
        for record, _ in documents:
            self._fields.update(dict.fromkeys(record.metadata))
        if len(self._fields) > MAX_FIELDS:
            raise ValueError(
                f"The metadata has more than the limit of {MAX_FIELDS:,} fields. Put names that "
                "vary into a list or a nested dict."
            )
        groups = in_batches(
            documents, max_size=_ROWS_PER_BATCH, size=lambda pair: len(pair[1].passages)
        )
        for group in groups:
            batch = to_rows(group, self.before.manifest["dim"], self._read)
            with pa.ipc.new_stream(self._staging_file, batch.schema) as stream:
                stream.write_batch(batch)
            self._columns.update((field.name, field) for field in batch.schema)
            self._batches += 1
            self._rows += len(batch)
        self._documents += len(documents)

    def delete(self, positions: Collection[int]) -> None:
        """Stage the deletion of documents, which may be stored or added by this write."""
        self._deleted.update(positions)

    def apply(self, table: Any) -> Manifest:
        """Make the staged changes to the table, and return the manifest that would commit them."""
        columns = table.schema.names
        if new_fields := [field for name, field in self._columns.items() if name not in columns]:
            table.add_columns(new_fields)
        if self._rows:
            batches = pa.RecordBatchReader.from_batches(
                table.schema, self._staged_batches(table.schema)
            )
            table.add(batches, write_parallelism=1)
        deleted_rows = 0
        for positions in in_slices(sorted(self._deleted), POSITIONS_PER_STATEMENT):
            deleted_rows += table.delete(position_in(positions)).num_deleted_rows
        manifest = self.before.manifest.copy()
        manifest["next_position"] = self.next_position
        manifest["fields"] = list(self._fields)
        manifest["patterns"] = self.patterns
        manifest["sources"] = self.sources
        manifest["documents"] += self._documents - len(self._deleted)
        manifest["untidy_rows"] += self._rows + deleted_rows
        if self._rows or deleted_rows:
            manifest["untidy_writes"] += 1
        if deleted_rows and manifest["unerased_since"] is None:
            manifest["unerased_since"] = manifest["cleanups"]
        return manifest

    def _staged_batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Read the staged rows back, with nulls in the columns of `schema` that they lack."""
        self._staging_file.seek(0)
        for _ in range(self._batches):
            (batch,) = pa.ipc.open_stream(self._staging_file)
            staged = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns = [staged.get(field.name, pa.nulls(len(batch), field.type)) for field in schema]
            yield pa.RecordBatch.from_arrays(columns, schema=schema)


def commit(folder: Path, table: Any, manifest: Manifest) -> Manifest:
    """Flush the table's new files to disk, then write and return its latest version's manifest."""
    manifest, files = manifest.copy(), {}
    for path in sorted(table_folder(folder, manifest).rglob("*")):
        if path.suffix in (".lance", ".manifest", ".idx", ".arrow", ".bin") and path.is_file():
            name = path.relative_to(folder).as_posix()
            if name not in manifest["files"]:
                sync(path)
            files[name] = path.stat().st_size
    manifest["version"], manifest["files"] = table.version, files
    manifest["writes"] += 1
    write_manifest(folder, manifest)
    return manifest


def create_indexes(table: Any) -> None:
    """Create or rebuild the full-text and scalar indexes. The vector index needs rows first."""
    from lancedb.index import FTS, BTree, LabelList

    words = FTS(
        # ICU finds words in scripts without spaces. Alone, it would keep "l'eau" or "a_b" whole.
        base_tokenizer="icu/split",
        max_token_length=None,
        stem=True,
        remove_stop_words=False,  # the span score counts them, so the shortlist should too
        num_workers=1,
    )
    configs = {"passage": words, "position": BTree(), "key": BTree(), "labels": LabelList()}
    for column, config in configs.items():
        table.create_index(column, config=config, replace=True)


def needs_cleanup(table: Any, manifest: Manifest) -> bool:
    """Return whether a clean-up is due: after 20 writes, or over 500 or 10% of rows changed."""
    row_limit = min(_MOST_UNTIDY_ROWS, table.count_rows() // 10)
    return manifest["untidy_rows"] > row_limit or manifest["untidy_writes"] >= _MOST_UNTIDY_WRITES


def clean_up(folder: Path, table: Any, manifest: Manifest, *, erase: bool = False) -> None:
    """Refresh the table's indexes, compact its files and drop old versions. No content changes.

    With `erase`, or once deletions have waited long enough, every trace of deleted documents is
    removed from the files. The caller must hold the write lock.
    """
    from lancedb.index import IvfSq

    manifest, size = manifest.copy(), table.count_rows()
    # The committed version is about to be removed, so readers must use the latest meanwhile.
    manifest["version"], manifest["files"] = None, {}
    write_manifest(folder, manifest)
    if (since := manifest["unerased_since"]) is not None:
        erase |= manifest["cleanups"] - since >= size // _ROWS_FOR_EACH_DELAY
    if erase:  # an index that is only refreshed may keep a deleted row's words, id or vector
        create_indexes(table)
        for index in table.list_indices():
            if index.columns == ["vector"]:
                table.drop_index(index.name)
        manifest["trained_rows"], manifest["unerased_since"] = 0, None
        _forget_unused_names(Snapshot(table, manifest, folder), manifest)
        for draft in part(folder, "tables").rglob(".tmp*"):  # left by a writer that was killed
            draft.unlink()
    if size >= max(VECTOR_INDEX_FROM, 2 * manifest["trained_rows"]):
        config = IvfSq(distance_type="dot", num_partitions=math.isqrt(size), sample_rate=32)
        table.create_index("vector", config=config, replace=True)
        manifest["trained_rows"] = size
    # Removing all old versions is safe: no other writer exists, and an affected reader retries.
    for _ in range(2):  # the first pass makes versions that are too young to be removed
        table.optimize(
            cleanup_older_than=timedelta(milliseconds=1),
            delete_unverified=True,
            compaction_options=_COMPACTION | (_EVERY_DELETION if erase else {}),
        )
    manifest["untidy_rows"] = manifest["untidy_writes"] = 0
    manifest["cleanups"] += 1
    commit(folder, table, manifest)


def _forget_unused_names(snapshot: Snapshot, manifest: Manifest) -> None:
    """Remove the fields and source paths that only deleted documents had from the manifest."""
    manifest["fields"] = snapshot.fields()
    if sources := manifest.get("sources"):
        origins = set(map(str, snapshot.field_values(ORIGIN).values()))
        manifest["sources"] = {
            origin: path for origin, path in sources.items() if origin in origins
        }
