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
from st_subspace.search.table import Read, Snapshot, WithSpans, to_rows
from st_subspace.search.where import among
from st_subspace.texts import in_batches

_ROWS_AT_ONCE, _POSITIONS_AT_ONCE = 256, 20_000
VECTOR_INDEX_FROM = 8000  # rows; fewer are compared one by one
_MOST_UNTIDY_ROWS, _MOST_UNTIDY_WRITES = 500, 20
# Erasing takes time in proportion to the table, so a larger one lets more clean-ups pass first.
_ROWS_FOR_EACH_DELAY = 10_000
# Larger fragments would be rewritten whole to take in a few new rows.
_COMPACTION = {"target_rows_per_fragment": 4096, "batch_size": 256, "io_buffer_size": 2**25}
_EVERY_DELETION = {"materialize_deletions_threshold": 0}  # by default, a tenth of a file's rows


class Write:
    """New rows wait in a file, because the table's columns must be known before the first."""

    def __init__(self, before: Snapshot, waiting: IO[bytes], read: Read) -> None:
        self.before, self._waiting, self._read = before, waiting, read
        self.next_position = before.manifest["next_position"]
        self.patterns = dict(before.manifest.get("patterns", {}))
        self.sources = dict(before.manifest.get("sources", {}))
        self._fields = dict.fromkeys(before.manifest["fields"])
        self._columns: dict[str, pa.Field] = {}
        self._batches = self._rows = self._documents = 0
        self._deleted: set[int] = set()

    def new_position(self) -> int:
        self.next_position += 1
        return self.next_position - 1

    def add(self, documents: Sequence[WithSpans]) -> None:
        for record, _ in documents:
            self._fields.update(dict.fromkeys(record.metadata))
        if len(self._fields) > MAX_FIELDS:
            raise ValueError(
                f"The metadata has more than the limit of {MAX_FIELDS:,} fields. Put names that "
                "vary into a list or a nested dict."
            )
        size = _ROWS_AT_ONCE
        for some in in_batches(documents, size, size, lambda pair: len(pair[1].passages)):
            batch = to_rows(some, self.before.manifest["dim"], self._read)
            with pa.ipc.new_stream(self._waiting, batch.schema) as stream:
                stream.write_batch(batch)
            self._columns.update((field.name, field) for field in batch.schema)
            self._batches, self._rows = self._batches + 1, self._rows + len(batch)
        self._documents += len(documents)

    def delete(self, positions: Collection[int]) -> None:
        """Of documents that are stored, or were added by this write."""
        self._deleted.update(positions)

    def apply(self, table: Any) -> Manifest:
        """Change the table, and give the manifest that would make it count."""
        manifest, deleted = self.before.manifest.copy(), 0
        present = table.schema.names
        if new := [field for name, field in self._columns.items() if name not in present]:
            table.add_columns(new)
        if self._rows:
            batches = pa.RecordBatchReader.from_batches(table.schema, self._replay(table.schema))
            table.add(batches, write_parallelism=1)
        for some in in_batches(sorted(self._deleted), _POSITIONS_AT_ONCE, 1, lambda _: 0):
            deleted += table.delete(among(some)).num_deleted_rows
        manifest["next_position"], manifest["fields"] = self.next_position, list(self._fields)
        manifest["patterns"], manifest["sources"] = self.patterns, self.sources
        manifest["documents"] += self._documents - len(self._deleted)
        manifest["untidy_rows"] += self._rows + deleted
        manifest["untidy_writes"] += bool(self._rows + deleted)
        if deleted and manifest["unerased_since"] is None:
            manifest["unerased_since"] = manifest["cleanups"]
        return manifest

    def _replay(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        self._waiting.seek(0)
        for _ in range(self._batches):
            (batch,) = pa.ipc.open_stream(self._waiting)
            own = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns = [own.get(field.name, pa.nulls(len(batch), field.type)) for field in schema]
            yield pa.RecordBatch.from_arrays(columns, schema=schema)


def commit(folder: Path, table: Any, manifest: Manifest) -> Manifest:
    """Make the table's latest version count, once all its files are safe on the disk."""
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
    """Make or remake those that an empty table can have, unlike that of the vectors."""
    from lancedb.index import FTS, BTree, LabelList

    words = FTS(
        # ICU finds words in scripts without spaces. Alone, it would keep "l'eau" or "a_b" whole.
        base_tokenizer="icu/split",
        max_token_length=None,
        stem=True,
        remove_stop_words=False,  # spans count every word, so a shortlist is better with them
        num_workers=1,
    )
    configs = {"passage": words, "position": BTree(), "key": BTree(), "labels": LabelList()}
    for column, config in configs.items():
        table.create_index(column, config=config, replace=True)


def is_due(table: Any, manifest: Manifest) -> bool:
    most = min(_MOST_UNTIDY_ROWS, table.count_rows() // 10)
    return manifest["untidy_rows"] > most or manifest["untidy_writes"] >= _MOST_UNTIDY_WRITES


def tidy(folder: Path, table: Any, manifest: Manifest, *, erase: bool = False) -> None:
    """Refresh the indexes, and drop old versions. No step changes the content.

    With `erase`, or once deletions have waited long enough, no file keeps anything of them.
    """
    from lancedb.index import IvfSq

    manifest, size = manifest.copy(), table.count_rows()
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
        for draft in part(folder, "tables").rglob(".tmp*"):  # of a writer that was killed
            draft.unlink()
    if size >= max(VECTOR_INDEX_FROM, 2 * manifest["trained_rows"]):
        config = IvfSq(distance_type="dot", num_partitions=math.isqrt(size), sample_rate=32)
        table.create_index("vector", config=config, replace=True)
        manifest["trained_rows"] = size
    # We are the only writer, and a reader whose version is removed starts again.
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
        manifest["sources"] = {name: path for name, path in sources.items() if name in origins}
