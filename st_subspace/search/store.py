"""An index's documents on disk: give readers the latest whole state, and a writer its turn."""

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
    naming_damage,
    part,
    read_manifest,
    sole_writer,
)
from st_subspace.search.table import Indexed, Snapshot, schema
from st_subspace.search.writing import Write, commit

Result = TypeVar("Result")
_OF_THE_INDEX = "directions", "passage_tokens"
_RULES = "rules_version"  # in the description of a symmetric encoder


def database() -> Any:
    """LanceDB is an extra, so no module imports it before an index is used."""
    return require("lancedb", "index")


class Store:
    def __init__(self, folder: Path, encoder: SpanEncoder) -> None:
        self._folder, self._encoder = folder, encoder
        self._description = _describe(encoder)
        self._latest: tuple[Manifest, Snapshot] | None = None
        self._opening = threading.Lock()
        self._session, self._cleanups = database().Session.default(), 0

    def __len__(self) -> int:
        manifest = read_manifest(self._folder)
        if manifest["format_version"] == 1:
            return len(migration.Format1(self._folder, manifest))
        return manifest["documents"]

    def check(self) -> None:
        """Raise if the index is another encoder's, or a file is missing or cut short."""
        self._manifest()
        self._patiently(lambda: (FORMAT.open(self._folder), len(self)))

    def renew_outdated_spans(self) -> None:
        """In the folder, so that it happens once. Where that cannot be, reading makes a copy."""
        is_read_only = not self._folder.stat().st_mode & 0o222
        if self._is_outdated(self._manifest()) and not is_read_only:
            with suppress(OSError), sole_writer(self._folder, wait=False):
                self._resumed()

    def read(self, job: Callable[[Snapshot], Result]) -> Result:
        return self._patiently(lambda: job(self._snapshot()))

    @contextmanager
    def writing(self, is_new: bool = False) -> Iterator[Write]:
        """Collect changes, and store them as one write. The caller must hold the write lock."""
        folder = self._folder
        table, manifest = self._new_table(folder) if is_new else self._resumed()
        with self._new_write(folder, table, manifest) as write:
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

    def encode_again(self) -> None:
        """Hold the lock."""
        self._encoded_again(self._folder, self._resumed()[1])
        migration.remove(self._folder, self._manifest())

    @contextmanager
    def _new_write(self, folder: Path, table: Any, manifest: Manifest) -> Iterator[Write]:
        before = Snapshot(table, manifest, self._folder)
        with tempfile.TemporaryFile(dir=folder) as waiting:
            yield Write(before, waiting, self._encoder.model.readings)

    def _is_outdated(self, manifest: Manifest) -> bool:
        """Return whether the spans are soft, or hold the rewrites of other rules than today's."""
        has_other_rules = manifest["encoder"].get(_RULES) != self._description.get(_RULES)
        return has_other_rules or migration.has_soft_spans(manifest)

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
        is_tidying = manifest.get("version", 0) is None
        return manifest, self._open(manifest).version if is_tidying else None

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
        is_outdated = self._is_outdated(manifest)
        if manifest["format_version"] >= 3 and not is_outdated:
            return self._as_stored(manifest)
        # Reading must leave the folder as it is, so it gets a migrated copy.
        copy = Path(tempfile.mkdtemp(prefix="st-subspace-"))
        weakref.finalize(self, shutil.rmtree, copy, ignore_errors=True)
        if is_outdated:
            table = self._encoded_again(copy, manifest)
            return Snapshot(table, read_manifest(copy), self._folder)
        with naming_damage(self._folder):
            migration.mirror(self._folder, copy)
            # In a session of its own, since its versions have the numbers of the folder's next.
            table = database().connect(part(copy, "tables")).open_table(manifest["table"])
            if manifest["version"] not in (None, table.version):
                table.restore(manifest["version"])
            migration.upgrade(table)
        return Snapshot(table, manifest, self._folder)

    def _as_stored(self, manifest: Manifest) -> Snapshot:
        table = self._open(manifest)
        with naming_damage(self._folder):
            table.checkout(manifest["version"] or table.version)
        return Snapshot(table, manifest, self._folder)

    def _resumed(self) -> tuple[Any, Manifest]:
        """The table as the manifest describes it, without what a killed writer left."""
        manifest = self._manifest()
        if self._is_outdated(manifest):
            self._encoded_again(self._folder, manifest)
            manifest = self._manifest()
        table = self._open(manifest)
        migration.remove(self._folder, manifest)
        with self._naming_failure():
            if manifest["version"] not in (None, table.version):
                table.restore(manifest["version"])
                manifest["untidy_rows"] += table.count_rows() + 1  # so that its files are removed
            if manifest["format_version"] == 2:
                migration.upgrade(table)
            if manifest["format_version"] == 2 or manifest["version"] is None:
                manifest = commit(self._folder, table, manifest)
        return table, manifest

    def _encoded_again(self, target: Path, old: Manifest) -> Any:
        """A new table in `target`. The old documents stay until the manifest names it."""
        documents: Iterable[Indexed]
        if old["format_version"] == 1:
            documents = migration.Format1(self._folder, old)
            count = next_position = len(documents)
        else:
            documents = self._as_stored(old).all_records()
            count, next_position = old["documents"], old["next_position"]
        table, manifest = self._new_table(target)
        with self._new_write(target, table, manifest) as write:
            migration.encode_again(write, documents, count, self._encoder)
            write.next_position, write.patterns = next_position, old.get("patterns", {})
            write.sources = old.get("sources", {})
            with self._naming_failure():
                manifest = write.apply(table)
        if manifest["documents"] != count:
            raise ValueError(
                f"The index in {self._folder} is damaged: it has {manifest['documents']:,} of its "
                f"{count:,} documents. Restore it or build it again."
            )
        self._finish(target, table, manifest)
        return table

    def _new_table(self, folder: Path) -> tuple[Any, Manifest]:
        pooling = self._pooling
        name = f"passages-{secrets.token_hex(4)}"  # so that no cache takes it for an earlier one
        with self._naming_failure():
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
        """The encoder's pooling, which takes a walk over all its modules to find."""
        return self._encoder.pooling()

    def _manifest(self) -> Manifest:
        manifest = read_manifest(self._folder)
        saved = manifest["encoder"]
        # Spans of any size go together, and those of other rules are encoded again.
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
        """A session keeps all that it ever loaded, and a clean-up makes that useless."""
        if manifest["cleanups"] != self._cleanups:
            self._session, self._cleanups = database().Session.default(), manifest["cleanups"]
        with naming_damage(self._folder):
            return self._connect(self._folder).open_table(manifest["table"])

    def _connect(self, folder: Path) -> Any:
        return database().connect(part(folder, "tables"), session=self._session)


def own_copy(model: Any, **loading: Any) -> SubspaceJohnson:
    """Load a model, or share a loaded one's weights, so that later changes to its settings do not
    reach the index."""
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
    """Return an encoder whose new spans match those of the index that `saved` describes."""
    _adopt_options(model, saved)
    encoder = SpanEncoder(model, model.settings)
    # All rows of a table must carry one mark, so the identity that the index has comes first.
    encoder.model_identities.sort(key=lambda known: known.parameters != saved.get("parameters"))
    return encoder


def _adopt_options(model: SubspaceJohnson, saved: Mapping[str, Any]) -> None:
    """How passages are stored is the index's choice, unless the caller has made another."""
    unset = (name for name in _OF_THE_INDEX if getattr(model, name) == getattr(Options(), name))
    model.configure(**{name: saved[name] for name in unset if name in saved})


def _describe(encoder: SpanEncoder) -> dict[str, Any]:
    model = encoder.model
    description = model.settings.fingerprint(ranking=True) | asdict(encoder.model_identities[0])
    if isinstance(model, SymmetricEncoder):
        description[_RULES] = model.rules_version
    return description
