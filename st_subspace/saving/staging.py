"""Write a draft and then rename it, so that a failure or a kill leaves the old version intact.

An existing folder cannot be replaced in a single step. So its draft is first renamed to
`.incoming` inside it, which commits the save, and the files then move into position. If the
process dies in between, the next use of the folder moves the rest.
"""

import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PathLike = str | os.PathLike[str]
_SCRATCH_PREFIX = ".partial-"
_INCOMING = ".incoming"
_OBSOLETE = ".obsolete"  # a JSON list, in a draft, of the old files to delete


@contextmanager
def staged(target: PathLike, *, folder: bool = False) -> Iterator[Path]:
    """Yield a draft path to write to, which becomes `target` if the block ends without an error.

    With `folder`, the draft is an empty folder, and an existing target keeps its other files.
    """
    target = Path(target).resolve()
    if target.exists() and not (target.is_dir() if folder else target.is_file()):
        kind = "folder" if folder else "file"
        raise ValueError(f"{target} exists and is not a {kind}. Choose another path.")
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(target.parent)
    _remove_abandoned_drafts(target)
    # The draft of an existing folder goes inside it, since the folder may be a mount point, or
    # have a read-only parent.
    with _scratch_folder(target if target.is_dir() else target.parent) as scratch:
        draft = scratch / target.name
        if folder:
            draft.mkdir()
        yield draft
        for file in filter(Path.is_file, draft.rglob("*") if folder else [draft]):
            if folder:
                # safetensors makes files that only their owner can read, so every file gets the
                # read and write permissions of its folder.
                file.chmod(draft.stat().st_mode & 0o666)
            sync(file)
        if target.is_dir():
            with _lock(target / _INCOMING):
                _apply_incoming(target)  # finishes an earlier save that was interrupted
                draft.rename(target / _INCOMING)  # commits this save
                _apply_incoming(target)
        else:
            _move(draft, target)


def mark_obsolete(draft: Path, names: Iterable[str]) -> None:
    """Record that the target's files `names` must be deleted when the `draft` is committed."""
    if listed := sorted(names):
        (draft / _OBSOLETE).write_text(json.dumps(listed))


def finish_staging(folder: Path) -> None:
    """Complete a save that was killed while its files were moving into `folder`."""
    if not (folder / _INCOMING).is_dir():
        return
    try:
        with _lock(folder / _INCOMING):
            _apply_incoming(folder)
    except OSError as error:
        raise OSError(
            f"The last save of {folder} was interrupted, and {folder / _INCOMING} holds the rest "
            f"of it ({error}). Open the folder once where it can be written."
        ) from None


def sync(path: Path) -> None:
    """Flush a file to the disk, so that it survives a power cut."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _apply_incoming(folder: Path) -> None:
    """Move a committed save's files into `folder`, and delete the files that it made obsolete.

    The caller must hold the lock. Every step is safe to repeat after an interruption.
    """
    incoming = folder / _INCOMING
    if not incoming.is_dir():
        return
    if (incoming / _OBSOLETE).exists():
        for name in json.loads((incoming / _OBSOLETE).read_text()):
            _remove_inside(folder, name)
        (incoming / _OBSOLETE).unlink()
    _move(incoming, folder)


def _remove_inside(folder: Path, name: str) -> None:
    """Delete the file `name` of `folder`, unless its path leads outside the folder."""
    path = folder / name
    if path.parent.resolve().is_relative_to(folder.resolve()) and path.is_file():
        path.unlink()
        with suppress(OSError):  # removes parent folders only while they are empty
            os.removedirs(path.parent)


def _move(source: Path, target: Path) -> None:
    """Move a file or folder onto `target`. Folders are merged, and permissions are kept."""
    if source.is_dir() and target.is_dir():
        for child in sorted(source.iterdir()):
            _move(child, target / child.name)
        source.rmdir()
        return
    if target.exists():
        shutil.copymode(target, source)
    source.replace(target)


@contextmanager
def _lock(path: Path, *, blocking: bool = True) -> Iterator[None]:
    """Hold a lock on `path` across processes. The system releases it if the holder dies."""
    file = path.with_name(f"{path.name}.lock")
    with FileLock(file, blocking=blocking):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file
                file.unlink()


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a temporary folder in `parent`, locked so that no other writer cleans it up."""
    path = parent / f"{_SCRATCH_PREFIX}{secrets.token_hex(4)}"
    with _lock(path):
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    """Delete the scratch folders that killed writers left. Those still locked are in use."""
    pattern = _SCRATCH_PREFIX + "[0-9a-f]" * 8
    locked = {path.with_suffix("") for path in folder.glob(f"{pattern}.lock")}
    for path in locked.union(folder.glob(pattern)):
        with suppress(OSError), _lock(path, blocking=False):
            shutil.rmtree(path)
