"""Manage an index's folder: its file names, manifest and write lock. This loads no database."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NotRequired, TypedDict, TypeVar, cast

from filelock import FileLock, Timeout

from st_subspace.encoding.options import without_old_defaults
from st_subspace.saving.folders import FolderFormat
from st_subspace.saving.staging import sync

NAME = "subspace_index"
FORMAT = FolderFormat(f"{NAME}.json", version=4)
FAILURES = (OSError, RuntimeError, ValueError)  # LanceDB raises each of them for a missing file
_KEYS_OF_FORMAT_1 = frozenset({"dim", "encoder", "sizes"})
_PARTS_WITH_DOCUMENTS = "tables", "records", "bases"  # only format 1 has the last two
WRITER_WAIT = 5.0  # seconds that a writer waits for the lock, or to replace the manifest
_READER_WAIT = 0.5  # seconds that a reader waits to open the manifest
_RETRY_SECONDS = 0.01
_Result = TypeVar("_Result")


class Manifest(TypedDict):
    """The JSON file that describes an index. Replacing it is the step that commits a write."""

    format_version: int
    dim: int  # the size of a passage's vector
    pooling: list[int] | None  # a `Pooling`, or None if a passage's vector is its mean token
    encoder: dict[str, Any]  # the settings and hashes that identify the encoder
    table: str  # the name of the LanceDB table
    version: int | None  # the table's committed version, or None for its latest, during a clean-up
    documents: int
    next_position: int  # each new document gets the next number, and none is used twice
    fields: list[str]  # the names of the metadata fields
    writes: int
    untidy_rows: int  # rows added or deleted since the last clean-up
    untidy_writes: int  # writes since the last clean-up
    cleanups: int
    unerased_since: int | None  # `cleanups` at the oldest deletion whose bytes may still be on disk
    trained_rows: int  # the table's size when its vector index was built
    files: dict[str, int]  # the size of each of the table's files, to detect damage
    patterns: NotRequired[dict[str, list[list[str]]]]  # include and exclude patterns, by origin
    sources: NotRequired[dict[str, str]]  # each source's absolute path at its last sync, by origin


def part(folder: Path, name: str) -> Path:
    """Return the path of an index's file or subfolder, such as "json", "encoder" or "tables"."""
    return folder / f"{NAME}.{name}"


def table_folder(folder: Path, manifest: Manifest) -> Path:
    return part(folder, "tables") / f"{manifest['table']}.lance"


def read_manifest(folder: Path) -> Manifest:
    """Read and check an index's manifest, and fill in the keys that formats 2 and 3 lack.

    A manifest of format 1 has only `format_version`, `dim`, `encoder` and `sizes`.
    """
    path = part(folder, "json")
    manifest = _retry_while_busy(lambda: FORMAT.read(path), _READER_WAIT)
    needed = _KEYS_OF_FORMAT_1 if manifest["format_version"] == 1 else Manifest.__required_keys__
    if manifest["format_version"] == 2:
        manifest |= {"cleanups": 0, "unerased_since": 0}
    if manifest["format_version"] < 4:
        manifest["pooling"] = None
    if missing := sorted(needed - manifest.keys()):
        raise ValueError(
            f"{path} is damaged: it lacks {', '.join(missing)}. Restore it or build it again."
        )
    if manifest["format_version"] < 3:
        manifest["encoder"] = without_old_defaults(manifest["encoder"] or {})
    return cast("Manifest", manifest)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Replace the manifest atomically, after flushing the new content to the disk."""
    draft = part(folder, "json.partial")
    FORMAT.write(draft, manifest)
    sync(draft)
    _retry_while_busy(lambda: draft.replace(part(folder, "json")), WRITER_WAIT)


def _retry_while_busy(access: Callable[[], _Result], seconds: float) -> _Result:
    """Call `access`, and retry for up to `seconds` while it raises a `PermissionError`.

    Windows refuses to replace a file that is open, or to open a file that is being replaced.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            return access()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_RETRY_SECONDS)


def start_build(folder: Path) -> None:
    """Prepare a folder for a new index, or raise if that would overwrite an existing index.

    It leaves a marker file until `end_build`, which allows a later build to overwrite an unfinished
    one.
    """
    if part(folder, "json").exists():
        raise FileExistsError(
            f"{folder} holds an index already. Add to it, or choose another folder."
        )
    marker = part(folder, "unfinished")
    if not marker.exists() and any(part(folder, name).exists() for name in _PARTS_WITH_DOCUMENTS):
        raise FileExistsError(
            f"{folder} holds an index's documents, but its manifest {FORMAT.manifest} is missing. "
            f"Restore that file, choose another folder, or delete {NAME}.* to start again."
        )
    marker.touch()
    shutil.rmtree(part(folder, "tables"), ignore_errors=True)


def end_build(folder: Path) -> None:
    """Remove the marker file which says that the folder holds an unfinished build."""
    part(folder, "unfinished").unlink(missing_ok=True)


@contextmanager
def reporting_damage(folder: Path) -> Iterator[None]:
    """Turn LanceDB's errors into an error that names the damaged index and a remedy."""
    try:
        yield
    except FAILURES as error:
        raise ValueError(
            f"The table of the index in {folder} is damaged or cannot be read ({error}). Restore "
            "it or build it again."
        ) from error


@contextmanager
def write_lock(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold the index's write lock, or raise `BlockingIOError` if another writer has it.

    With `wait`, it tries for 5 seconds. The operating system frees the lock if its holder dies.
    """
    lock = FileLock(part(folder, "lock"), timeout=WRITER_WAIT if wait else 0)
    try:
        lock.acquire()
    except Timeout:
        raise BlockingIOError(
            f"Another writer is changing the index in {folder}. Try again when it has finished."
        ) from None
    try:
        _require_hard_links(folder)
        yield
    finally:
        lock.release()


def _require_hard_links(folder: Path) -> None:
    """Raise if the folder's file system has no hard links, which LanceDB needs to commit.

    Without this check, a write would fail only after the encoding, and not say why.
    """
    probe, link = part(folder, "probe"), part(folder, "probe.link")
    link.unlink(missing_ok=True)
    probe.touch()
    try:
        os.link(probe, link)
    except OSError as error:
        raise OSError(
            f"Could not make a hard link in {folder} ({error.strerror}), which a write needs. "
            "FAT, exFAT and some network drives have no hard links. Use a folder on another disk."
        ) from None
    finally:
        link.unlink(missing_ok=True)
        probe.unlink()
