"""An index's folder: the names of its parts, its manifest and its lock. This loads no database."""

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
_WITH_DOCUMENTS = "tables", "records", "bases"  # the last two are of format 1
WRITER_WAIT, _READER_WAIT, _PAUSE = 5.0, 0.5, 0.01  # seconds
_Result = TypeVar("_Result")


class Manifest(TypedDict):
    """Replacing this file is the one step that makes a write count."""

    format_version: int
    dim: int  # of the vectors
    pooling: list[int] | None  # a `Pooling`, or None if mean tokens stand in for pooled vectors
    encoder: dict[str, Any]
    table: str
    version: int | None  # of the table; None during a clean-up, when its latest version counts
    documents: int
    next_position: int
    fields: list[str]  # of the metadata
    writes: int
    untidy_rows: int  # added or deleted since the last clean-up
    untidy_writes: int
    cleanups: int
    unerased_since: int | None  # `cleanups` at the oldest deletion whose bytes may still be there
    trained_rows: int  # that the table had when its vector index was made
    files: dict[str, int]  # their sizes
    patterns: NotRequired[dict[str, list[list[str]]]]  # by folder: to include, and to exclude
    sources: NotRequired[dict[str, str]]  # by `_indexed_from`: the absolute path at the last sync


def part(folder: Path, name: str) -> Path:
    return folder / f"{NAME}.{name}"


def table_folder(folder: Path, manifest: Manifest) -> Path:
    return part(folder, "tables") / f"{manifest['table']}.lance"


def read_manifest(folder: Path) -> Manifest:
    """One of format 1 has only the first three keys, and `sizes`."""
    path = part(folder, "json")
    found = _when_free(lambda: FORMAT.read(path), _READER_WAIT)
    needed = _KEYS_OF_FORMAT_1 if found["format_version"] == 1 else Manifest.__required_keys__
    if found["format_version"] == 2:
        found |= {"cleanups": 0, "unerased_since": 0}
    if found["format_version"] < 4:
        found["pooling"] = None
    if missing := sorted(needed - found.keys()):
        raise ValueError(
            f"{path} is damaged: it lacks {', '.join(missing)}. Restore it or build it again."
        )
    if found["format_version"] < 3:
        found["encoder"] = without_old_defaults(found["encoder"] or {})
    return cast("Manifest", found)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    draft = part(folder, "json.partial")
    FORMAT.write(draft, manifest)
    sync(draft)
    _when_free(lambda: draft.replace(part(folder, "json")), WRITER_WAIT)


def _when_free(access: Callable[[], _Result], seconds: float) -> _Result:
    """Retry, because Windows refuses to replace an open file, or to open one during that."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return access()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_PAUSE)


def start_build(folder: Path) -> None:
    """Only what an unfinished build left may be overwritten, and a mark tells that apart."""
    if part(folder, "json").exists():
        raise FileExistsError(
            f"{folder} holds an index already. Add to it, or choose another folder."
        )
    mark = part(folder, "unfinished")
    if not mark.exists() and any(part(folder, name).exists() for name in _WITH_DOCUMENTS):
        raise FileExistsError(
            f"{folder} holds an index's documents, but its manifest {FORMAT.manifest} is missing. "
            f"Restore that file, choose another folder, or delete {NAME}.* to start again."
        )
    mark.touch()
    shutil.rmtree(part(folder, "tables"), ignore_errors=True)


def end_build(folder: Path) -> None:
    part(folder, "unfinished").unlink(missing_ok=True)


@contextmanager
def naming_damage(folder: Path) -> Iterator[None]:
    """LanceDB's own errors name neither the index nor a remedy."""
    try:
        yield
    except FAILURES as error:
        raise ValueError(
            f"The table of the index in {folder} is damaged or cannot be read ({error}). Restore "
            "it or build it again."
        ) from error


@contextmanager
def sole_writer(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold the write lock, which the system frees when its holder dies."""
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
    """LanceDB commits with one. It would fail only after the encoding, and not say why."""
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
