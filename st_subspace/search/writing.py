"""One write to an index, which happens whole or not at all.

The table takes several steps to change, and each makes a version of it. Readers open the version
that the manifest names, so they see none of the steps until the manifest is replaced. The next
writer rolls back those of a writer that was killed.
"""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from st_subspace.files.staging import sync
from st_subspace.search import rows
from st_subspace.search.folder import Manifest, part, write_manifest
from st_subspace.search.metadata import MAX_FIELDS
from st_subspace.search.snapshot import Snapshot, among
from st_subspace.texts import in_batches

_ROWS_AT_ONCE, _POSITIONS_AT_ONCE = 256, 20_000


class Write:
    """New rows wait in a file, because the table's columns must be known before the first."""

    def __init__(self, before: Snapshot, waiting: IO[bytes]) -> None:
        self.before, self._waiting = before, waiting
        self.next_position = before.manifest["next_position"]
        self._fields = dict.fromkeys(before.manifest["fields"])
        self._columns: dict[str, pa.Field] = {}
        self._batches = self._rows = self._documents = 0
        self._deleted: set[int] = set()

    def new_position(self) -> int:
        self.next_position += 1
        return self.next_position - 1

    def add(self, documents: Sequence[rows.Encoded]) -> None:
        for record, _ in documents:
            self._fields.update(dict.fromkeys(record.metadata))
        if len(self._fields) > MAX_FIELDS:
            raise ValueError(
                f"The metadata has more than the limit of {MAX_FIELDS:,} fields. Put names that "
                "vary into a list or a nested dict."
            )
        size = _ROWS_AT_ONCE
        for some in in_batches(documents, size, size, lambda pair: len(pair[1].passages)):
            batch = rows.to_rows(some, self.before.manifest["dim"])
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
        if new := [
            field for name, field in self._columns.items() if name not in table.schema.names
        ]:
            table.add_columns(new)
        if self._rows:
            batches = pa.RecordBatchReader.from_batches(table.schema, self._replay(table.schema))
            table.add(batches, write_parallelism=1)
        for some in in_batches(sorted(self._deleted), _POSITIONS_AT_ONCE, 1, lambda _: 0):
            deleted += table.delete(among(some)).num_deleted_rows
        manifest["next_position"], manifest["fields"] = self.next_position, list(self._fields)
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


@contextmanager
def new_write(folder: Path, before: Snapshot) -> Iterator[Write]:
    with tempfile.TemporaryFile(dir=folder) as waiting:
        yield Write(before, waiting)


def commit(folder: Path, table: Any, manifest: Manifest) -> Manifest:
    """Make the table's latest version count, once all its files are safe on the disk."""
    manifest, files = manifest.copy(), {}
    for path in sorted(part(folder, "tables").rglob("*")):
        if path.suffix in (".lance", ".manifest", ".idx", ".arrow", ".bin") and path.is_file():
            name = path.relative_to(folder).as_posix()
            if name not in manifest["files"]:
                sync(path)
            files[name] = path.stat().st_size
    manifest["version"], manifest["files"] = table.version, files
    manifest["writes"] += 1
    write_manifest(folder, manifest)
    return manifest
