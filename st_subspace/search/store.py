"""Open an index's table for readers, who see the last committed write, and for the writer."""

import secrets
import shutil
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch

from st_subspace.encoding.options import Options
from st_subspace.extras import require
from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.model.symmetry import SymmetricEncoder, is_symmetric, open_symmetric
from st_subspace.passages.blob import Pooling
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.search import migration, writing
from st_subspace.search.folder import (
    FAILURES,
    FORMAT,
    Manifest,
    end_build,
    part,
    read_manifest,
    reporting_damage,
    write_lock,
)
from st_subspace.search.table import Record, Snapshot, schema
from st_subspace.search.writing import Write, commit

Result = TypeVar("Result")
_INDEX_OPTIONS = "directions", "passage_tokens"  # an index keeps the values that it was built with
_PROBE = "Capitals and an accent, as in Café"
_ARCHITECTURE = "hidden_act", "num_attention_heads"
_RULES = "rules_version"  # the manifest's key for the rewriting rules of a symmetric encoder


def database() -> Any:
    """Import and return LanceDB, or raise an error that names the extra to install."""
    return require("lancedb", "index")


class Store:
    """An index's documents on disk, which are read through snapshots and changed through writes."""

    def __init__(self, folder: Path, encoder: SpanEncoder) -> None:
        self._folder, self._encoder = folder, encoder
        self._description = _describe(encoder)
        self._latest: tuple[Manifest, Snapshot] | None = None
        self._opening = threading.Lock()
        self._session = database().Session.default()
        self._cleanups = 0  # the index's count of clean-ups when the session was created

    def __len__(self) -> int:
        manifest = read_manifest(self._folder)
        if manifest["format_version"] == 1:
            return len(migration.Format1(self._folder, manifest))
        return manifest["documents"]

    def check(self) -> None:
        """Raise if the index was built with another encoder, or a file is missing or truncated."""
        self._checked_manifest()
        self._retry_if_changed(lambda: (FORMAT.open(self._folder), len(self)))

    def renew_outdated_spans(self) -> None:
        """Encode the documents again in the index's folder, if their spans are outdated.

        If the folder is read-only or locked, this does nothing, and reading uses a temporary copy.
        """
        is_read_only = not self._folder.stat().st_mode & 0o222
        if self._is_outdated(self._checked_manifest()) and not is_read_only:
            with suppress(OSError), write_lock(self._folder, wait=False):
                self._open_for_writing()

    def read(self, job: Callable[[Snapshot], Result]) -> Result:
        """Call `job` with a snapshot of the last committed write, and return its result."""
        return self._retry_if_changed(lambda: job(self._snapshot()))

    @contextmanager
    def writing(self, is_new: bool = False) -> Iterator[Write]:
        """Yield a `Write` for changes, then commit it. The caller must hold the write lock."""
        folder = self._folder
        table, manifest = self._new_table(folder) if is_new else self._open_for_writing()
        with self._new_write(folder, table, manifest) as write:
            yield write
            with self._reporting_write_failure():
                manifest = write.apply(table)
        end_build(folder)  # before the commit, so a complete index is never marked as unfinished
        self._commit_and_clean_up(folder, table, manifest)

    def vacuum(self) -> None:
        """Erase deleted rows from the files. The caller must hold the write lock."""
        table, manifest = self._open_for_writing()
        with self._reporting_write_failure():
            writing.clean_up(self._folder, table, manifest, erase=True)

    def encode_again(self) -> None:
        """Encode all documents into a new table. The caller must hold the write lock."""
        self._encode_into_new_table(self._folder, self._open_for_writing()[1])
        migration.remove_old_files(self._folder, self._checked_manifest())

    @contextmanager
    def _new_write(self, folder: Path, table: Any, manifest: Manifest) -> Iterator[Write]:
        before = Snapshot(table, manifest, self._folder)
        with tempfile.TemporaryFile(dir=folder) as staging_file:
            yield Write(before, staging_file, self._encoder.model.readings)

    def _is_outdated(self, manifest: Manifest) -> bool:
        """Return whether the spans are of an old kind, or come from other rewriting rules."""
        has_other_rules = manifest["encoder"].get(_RULES) != self._description.get(_RULES)
        return has_other_rules or migration.has_soft_spans(manifest)

    @contextmanager
    def _reporting_write_failure(self) -> Iterator[None]:
        """Turn LanceDB's errors into an `OSError` which says that no document has changed."""
        try:
            yield
        except FAILURES as error:
            raise OSError(
                f"Could not write to {self._folder}, whose documents are unchanged: {error}"
            ) from error

    def _commit_and_clean_up(self, folder: Path, table: Any, manifest: Manifest) -> None:
        """Commit the table's latest version, and clean up if that is due."""
        manifest = commit(folder, table, manifest)
        try:
            if writing.needs_cleanup(table, manifest):
                writing.clean_up(folder, table, manifest)
        except FAILURES as error:  # raising would invite the caller to write the same again
            warnings.warn(f"The write is stored, but its clean-up failed: {error}", stacklevel=2)

    def _retry_if_changed(self, job: Callable[[], Result]) -> Result:
        """Return the result of `job`, and run it again if it fails while the index changes.

        Another process's clean-up may remove the files that `job` is reading.
        """
        while True:
            before = self._state()
            try:
                return job()
            except FAILURES:
                if self._state() == before:
                    raise

    def _state(self) -> object:
        """Return a value that changes whenever a writer changes what readers see."""
        manifest = read_manifest(self._folder)
        is_cleaning_up = manifest.get("version", 0) is None
        table_version = self._open(manifest).version if is_cleaning_up else None
        return manifest, table_version

    def _snapshot(self) -> Snapshot:
        """Return a snapshot of the last committed write, cached until the manifest changes."""
        with self._opening:
            manifest = self._checked_manifest()
            if self._latest and self._latest[0] == manifest:
                return self._latest[1]
            snapshot = self._open_for_reading(manifest)
            if manifest.get("version", 0) is not None:
                self._latest = manifest, snapshot
            elif read_manifest(self._folder) != manifest:
                raise OSError("The clean-up has ended, so this version may be half a write.")
            return snapshot

    def _open_for_reading(self, manifest: Manifest) -> Snapshot:
        """Open the snapshot that `manifest` describes, from a migrated copy if it is outdated."""
        is_outdated = self._is_outdated(manifest)
        if manifest["format_version"] >= 3 and not is_outdated:
            return self._stored_snapshot(manifest)
        # A reader must not change the folder, so it migrates a temporary copy.
        copy = Path(tempfile.mkdtemp(prefix="st-subspace-"))
        weakref.finalize(self, shutil.rmtree, copy, ignore_errors=True)
        if is_outdated:
            table = self._encode_into_new_table(copy, manifest)
            return Snapshot(table, read_manifest(copy), self._folder)
        with reporting_damage(self._folder):
            migration.copy_tables(self._folder, copy)
            # Use a new session: the copy's version numbers will clash with the folder's next ones.
            table = database().connect(part(copy, "tables")).open_table(manifest["table"])
            if manifest["version"] not in (None, table.version):
                table.restore(manifest["version"])
            migration.upgrade_format_2(table)
        return Snapshot(table, manifest, self._folder)

    def _stored_snapshot(self, manifest: Manifest) -> Snapshot:
        """Open the table at the version that `manifest` names, without migrating it."""
        table = self._open(manifest)
        with reporting_damage(self._folder):
            table.checkout(manifest["version"] or table.version)
        return Snapshot(table, manifest, self._folder)

    def _open_for_writing(self) -> tuple[Any, Manifest]:
        """Return the table and manifest, after any migration and rollback of a killed write."""
        manifest = self._checked_manifest()
        if self._is_outdated(manifest):
            self._encode_into_new_table(self._folder, manifest)
            manifest = self._checked_manifest()
        table = self._open(manifest)
        migration.remove_old_files(self._folder, manifest)
        with self._reporting_write_failure():
            if manifest["version"] not in (None, table.version):
                table.restore(manifest["version"])
                # Force a clean-up, which removes the files of the write that was rolled back.
                manifest["untidy_rows"] += table.count_rows() + 1
            if manifest["format_version"] == 2:
                migration.upgrade_format_2(table)
            if manifest["format_version"] == 2 or manifest["version"] is None:
                manifest = commit(self._folder, table, manifest)
        return table, manifest

    def _encode_into_new_table(self, target: Path, old: Manifest) -> Any:
        """Encode the documents of the `old` manifest into a new table in `target`, and return it.

        The old table stays valid until the new manifest is committed.
        """
        documents: Iterable[Record]
        if old["format_version"] == 1:
            documents = migration.Format1(self._folder, old)
            count = next_position = len(documents)
        else:
            documents = self._stored_snapshot(old).all_records()
            count, next_position = old["documents"], old["next_position"]
        table, manifest = self._new_table(target)
        with self._new_write(target, table, manifest) as write:
            migration.encode_again(write, documents, count, self._encoder)
            write.next_position, write.patterns = next_position, old.get("patterns", {})
            write.sources = old.get("sources", {})
            with self._reporting_write_failure():
                manifest = write.apply(table)
        if manifest["documents"] != count:
            raise ValueError(
                f"The index in {self._folder} is damaged: it has {manifest['documents']:,} of its "
                f"{count:,} documents. Restore it or build it again."
            )
        self._commit_and_clean_up(target, table, manifest)
        return table

    def _new_table(self, folder: Path) -> tuple[Any, Manifest]:
        """Create an empty table in `folder`, and return it with its uncommitted manifest."""
        pooling = self._pooling
        name = f"passages-{secrets.token_hex(4)}"  # a new name, so no cache mistakes it for the old
        with self._reporting_write_failure():
            table = self._connect(folder).create_table(name, schema=schema(pooling.dim))
            writing.create_indexes(table)
        return table, Manifest(
            format_version=FORMAT.version,
            dim=pooling.dim,
            pooling=list(pooling),
            encoder=self._description,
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

    @cached_property
    def _pooling(self) -> Pooling:
        """Return the encoder's pooling, cached because finding it visits every module."""
        return self._encoder.pooling()

    def _checked_manifest(self) -> Manifest:
        """Read the manifest, and raise if the index was built with a different encoder."""
        manifest = read_manifest(self._folder)
        saved = manifest["encoder"]
        # Two keys may differ: spans with any number of directions can be scored together, and
        # other rewriting rules only cause the texts to be encoded again.
        compared = (key for key in saved if key not in ("directions", _RULES))
        differences = [
            key for key in compared if self._description.get(key, saved[key]) != saved[key]
        ]
        if not differences and manifest["pooling"] not in (None, list(self._pooling)):
            differences = ["pooling"]
        if differences:
            raise ValueError(
                f"The index in {self._folder} was built with a different encoder: they differ in "
                f"{', '.join(differences)}. Use the one that it was built with, or build it anew."
            )
        return manifest

    def _open(self, manifest: Manifest) -> Any:
        """Open the latest version of the table that `manifest` names.

        A LanceDB session caches all that it has loaded. After a clean-up those files are gone, so a
        new session frees the memory.
        """
        if manifest["cleanups"] != self._cleanups:
            self._session, self._cleanups = database().Session.default(), manifest["cleanups"]
        with reporting_damage(self._folder):
            return self._connect(self._folder).open_table(manifest["table"])

    def _connect(self, folder: Path) -> Any:
        return database().connect(part(folder, "tables"), session=self._session)


def model_for_index(model: Any, **loading: Any) -> SubspaceJohnson:
    """Return a model for an index, from a name, a folder or a loaded model.

    A loaded model shares its weights but not its settings, so the caller's later changes to the
    settings do not affect the index.
    """
    if isinstance(model, torch.nn.Module):
        if loading.get("backend") or loading.get("model_kwargs"):
            raise ValueError("A loaded model has its backend and dtype already. Leave them out.")
        device = loading.get("device")
        return SubspaceJohnson.attach(model, **({"device": device} if device else {}))
    if Path(model).is_dir() and not loading.get("backend"):
        files = {path.name for path in Path(model).rglob("*model*")}
        if "openvino_model.xml" in files and not any(name.startswith("model") for name in files):
            loading["backend"] = "openvino"  # there are no weights for PyTorch
    loading = {name: value for name, value in loading.items() if value is not None}
    if is_symmetric(model):
        return SubspaceJohnson.attach(open_symmetric(model, **loading))
    return SubspaceJohnson(model, **loading)


def encoder_for(model: SubspaceJohnson, saved: Mapping[str, Any]) -> SpanEncoder:
    """Return an encoder whose spans match those of the index with the description `saved`.

    The model takes the index's `directions` and `passage_tokens`, unless the caller has changed
    them from their defaults.
    """
    defaults = Options()
    unset = (name for name in _INDEX_OPTIONS if getattr(model, name) == getattr(defaults, name))
    model.configure(**{name: saved[name] for name in unset if name in saved})
    encoder = SpanEncoder(model, model.settings)
    # New spans are marked with the first identity, which must match that of the stored rows.
    encoder.model_identities.sort(
        key=lambda identity: identity.parameters != saved.get("parameters")
    )
    return encoder


def _describe(encoder: SpanEncoder) -> dict[str, Any]:
    """Return the settings and hashes that identify an encoder in the manifest."""
    model = encoder.model
    description = model.settings.fingerprint(ranking=True) | asdict(encoder.model_identities[0])
    # These can change the vectors without changing a weight. Older indexes do not record them.
    description["tokenizer_output"] = list(
        map(int, next(model.reader("document", prompt="").uncut([_PROBE])).ids)
    )
    config = getattr(model.transformers_model, "config", None)
    description |= {name: getattr(config, name, None) for name in _ARCHITECTURE}
    if isinstance(model, SymmetricEncoder):
        description[_RULES] = model.rules_version
    return description
