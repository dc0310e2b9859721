"""An index's documents on disk: give readers the latest whole state, and a writer its turn."""

import secrets
import shutil
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import lancedb

from st_subspace.passages.encoder import SpanEncoder
from st_subspace.search import encoders, migration, writing
from st_subspace.search import table as rows
from st_subspace.search.folder import (
    FAILURES,
    FORMAT,
    Manifest,
    end_build,
    naming_damage,
    part,
    read_manifest,
)
from st_subspace.search.table import Snapshot
from st_subspace.search.writing import Write, commit, new_write

Result = TypeVar("Result")


class Store:
    def __init__(self, folder: Path, encoder: SpanEncoder) -> None:
        self._folder, self._encoder = folder, encoder
        self._description = encoders.describe(encoder.model)
        self._latest: tuple[Manifest, Snapshot] | None = None
        self._opening = threading.Lock()
        self._session, self._cleanups = lancedb.Session.default(), 0

    def __len__(self) -> int:
        manifest = read_manifest(self._folder)
        if manifest["format_version"] == 1:
            return len(migration.Files(self._folder, manifest))
        return manifest["documents"]

    def check(self) -> None:
        """Raise if the index is another encoder's, or a file is missing or cut short."""
        self._manifest()
        self._patiently(lambda: (FORMAT.open(self._folder), len(self)))

    def read(self, job: Callable[[Snapshot], Result]) -> Result:
        return self._patiently(lambda: job(self._snapshot()))

    @contextmanager
    def writing(self, dim: int | None = None) -> Iterator[Write]:
        """Hold the lock. With `dim`, this is the first write to a new index."""
        folder = self._folder
        if dim:
            table, manifest = self._new_table(folder, dim, self._description)
        else:
            table, manifest = self._resumed()
        with new_write(folder, Snapshot(table, manifest, self._folder)) as write:
            yield write
            with self._naming_failure():
                manifest = write.apply(table)
        end_build(folder)  # first, so that the mark never lies beside a whole index
        self._finish(folder, table, manifest)

    def vacuum(self) -> None:
        """Hold the lock."""
        table, manifest = self._resumed()
        with self._naming_failure():
            writing.tidy(self._folder, table, manifest, erase=True)

    @contextmanager
    def _naming_failure(self) -> Iterator[None]:
        try:
            yield
        except FAILURES as error:
            raise OSError(
                f"Could not write to {self._folder}, whose documents are unchanged: {error}"
            ) from error

    def _finish(self, folder: Path, table: Any, manifest: Manifest) -> None:
        manifest = commit(folder, table, manifest)
        try:
            if writing.is_due(table, manifest):
                writing.tidy(folder, table, manifest)
        except FAILURES as error:  # raising would invite the caller to write the same again
            warnings.warn(f"The write is stored, but its clean-up failed: {error}", stacklevel=2)

    def _patiently(self, job: Callable[[], Result]) -> Result:
        """A writer's clean-up may remove the files that `job` is reading. Then it starts again."""
        while True:
            before = self._state()
            try:
                return job()
            except FAILURES:
                if self._state() == before:
                    raise

    def _state(self) -> object:
        manifest = read_manifest(self._folder)
        return manifest, manifest.get("version", 0) is None and self._open(manifest).version

    def _snapshot(self) -> Snapshot:
        with self._opening:
            manifest = self._manifest()
            if self._latest and self._latest[0] == manifest:
                return self._latest[1]
            snapshot = self._opened(manifest)
            if manifest.get("version", 0) is not None:
                self._latest = manifest, snapshot
            elif read_manifest(self._folder) != manifest:
                raise OSError("The clean-up has ended, so this version may be half a write.")
            return snapshot

    def _opened(self, manifest: Manifest) -> Snapshot:
        if manifest["format_version"] == FORMAT.version:
            table = self._open(manifest)
            with naming_damage(self._folder):
                table.checkout(manifest["version"] or table.version)
            return Snapshot(table, manifest, self._folder)
        # Reading must leave the folder as it is, so it gets a migrated copy.
        copy = Path(tempfile.mkdtemp(prefix="st-subspace-"))
        weakref.finalize(self, shutil.rmtree, copy, ignore_errors=True)
        if manifest["format_version"] == 1:
            return Snapshot(self._migrated(copy, manifest), read_manifest(copy), self._folder)
        with naming_damage(self._folder):
            migration.mirror(self._folder, copy)
            # In a session of its own, since its versions have the numbers of the folder's next.
            table = lancedb.connect(part(copy, "tables")).open_table(manifest["table"])
            if manifest["version"] not in (None, table.version):
                table.restore(manifest["version"])
            migration.upgrade(table)
        return Snapshot(table, manifest, self._folder)

    def _resumed(self) -> tuple[Any, Manifest]:
        """The table as the manifest describes it, without what a killed writer left."""
        if (manifest := self._manifest())["format_version"] == 1:
            self._migrated(self._folder, manifest)
            manifest = self._manifest()
        migration.remove(self._folder)
        table = self._open(manifest)
        with self._naming_failure():
            if manifest["version"] not in (None, table.version):
                table.restore(manifest["version"])
                manifest["untidy_rows"] += table.count_rows() + 1  # so that its files are removed
            if manifest["format_version"] == 2:
                migration.upgrade(table)
            if manifest["format_version"] == 2 or manifest["version"] is None:
                manifest = commit(self._folder, table, manifest)
        return table, manifest

    def _migrated(self, target: Path, old: Manifest) -> Any:
        files = migration.Files(self._folder, old)
        table, manifest = self._new_table(target, old["dim"], old["encoder"])
        with new_write(target, Snapshot(table, manifest, self._folder)) as write:
            for batch in files.batches(self._encoder):
                write.add(batch)
            write.next_position = len(files)
            manifest = write.apply(table)
        self._finish(target, table, manifest)
        return table

    def _new_table(self, folder: Path, dim: int, encoder: dict[str, Any]) -> tuple[Any, Manifest]:
        shutil.rmtree(part(folder, "tables"), ignore_errors=True)  # of a start that was killed
        name = f"passages-{secrets.token_hex(4)}"  # so that no cache takes it for an earlier one
        with self._naming_failure():
            table = self._connect(folder).create_table(name, schema=rows.schema(dim))
            writing.create_indexes(table)
        return table, Manifest(
            format_version=FORMAT.version,
            dim=dim,
            encoder=encoder,
            table=name,
            version=None,
            documents=0,
            next_position=0,
            fields=[],
            writes=0,
            untidy_rows=0,
            untidy_writes=0,
            cleanups=0,
            unerased_since=None,
            trained_rows=0,
            files={},
        )

    def _manifest(self) -> Manifest:
        manifest = read_manifest(self._folder)
        encoders.require_same(self._description, manifest, self._folder)
        return manifest

    def _open(self, manifest: Manifest) -> Any:
        """A session keeps all that it ever loaded, and a clean-up makes that useless."""
        if manifest["cleanups"] != self._cleanups:
            self._session, self._cleanups = lancedb.Session.default(), manifest["cleanups"]
        with naming_damage(self._folder):
            return self._connect(self._folder).open_table(manifest["table"])

    def _connect(self, folder: Path) -> Any:
        return lancedb.connect(part(folder, "tables"), session=self._session)
