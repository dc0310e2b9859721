"""An index's folder: the names of its parts, its manifest and its lock. This loads no database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict, cast

from filelock import FileLock, Timeout

from st_subspace.files.folders import FolderFormat
from st_subspace.files.staging import sync

NAME = "subspace_index"
FORMAT = FolderFormat(f"{NAME}.json", version=2)
_KEYS_OF_FORMAT_1 = frozenset({"dim", "encoder", "sizes"})


class Manifest(TypedDict):
    """Replacing this file is the one step that makes a write count."""

    format_version: int
    dim: int
    encoder: dict[str, Any]
    table: str
    version: int | None  # of the table; None during a clean-up, when its latest version counts
    documents: int
    next_position: int
    fields: list[str]  # of the metadata
    writes: int
    untidy_rows: int  # added or deleted since the last clean-up
    untidy_writes: int
    trained_rows: int  # that the table had when its vector index was made
    files: dict[str, int]  # their sizes


def part(folder: Path, name: str) -> Path:
    return folder / f"{NAME}.{name}"


def read_manifest(folder: Path) -> Manifest:
    """One of format 1 has only the first three keys, and `sizes`."""
    path = part(folder, "json")
    found = FORMAT.read(path)
    needed = _KEYS_OF_FORMAT_1 if found["format_version"] == 1 else Manifest.__required_keys__
    if missing := sorted(needed - found.keys()):
        raise ValueError(
            f"{path} is damaged: it lacks {', '.join(missing)}. Restore it or build it again."
        )
    return cast("Manifest", found)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    draft = part(folder, "json.partial")
    FORMAT.write(draft, manifest)
    sync(draft)
    draft.replace(part(folder, "json"))


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """The system frees the lock when its holder dies."""
    lock = FileLock(part(folder, "lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise BlockingIOError(
            f"Another writer is changing the index in {folder}. Try again when it has finished."
        ) from None
    try:
        yield
    finally:
        lock.release()
