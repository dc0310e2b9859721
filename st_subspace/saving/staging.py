"""Write beside the target, then rename, so that a failure or a kill leaves what was there."""

import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PathLike = str | os.PathLike[str]
_SCRATCH = ".partial-"
_INCOMING = ".incoming"
_OBSOLETE = ".obsolete"


@contextmanager
def staged(target: PathLike, *, folder: bool = False) -> Iterator[Path]:
    """Yield a path to write to, which becomes `target` when the block ends without an error.

    A `folder` is created for the caller. If the target exists, its other files are kept.
    """
    target = Path(target).resolve()
    if target.exists() and not (target.is_dir() if folder else target.is_file()):
        kind = "folder" if folder else "file"
        raise ValueError(f"{target} exists and is not a {kind}. Choose another path.")
    target.parent.mkdir(parents=True, exist_ok=True)
    _sweep(target.parent)
    _sweep(target)
    # Inside an existing folder, since that may be a mount point or have a read-only parent.
    with _scratch(target if target.is_dir() else target.parent) as scratch:
        draft = scratch / target.name
        if folder:
            draft.mkdir()
        yield draft
        for file in filter(Path.is_file, draft.rglob("*") if folder else [draft]):
            if folder:
                file.chmod(draft.stat().st_mode & 0o666)  # safetensors lets only the owner read
            sync(file)
        if target.is_dir():
            with _lock(target / _INCOMING):
                _move_in(target)
                draft.rename(target / _INCOMING)  # from here on, the new files count
                _move_in(target)
        else:
            _move(draft, target)


def mark_obsolete(draft: Path, names: Iterable[str]) -> None:
    """Have these files of the target removed when the `draft` folder takes its place."""
    if listed := sorted(names):
        (draft / _OBSOLETE).write_text(json.dumps(listed))


def finish_staging(folder: Path) -> None:
    """Complete a save that was killed while its files were moving into `folder`."""
    if not (folder / _INCOMING).is_dir():
        return
    try:
        with _lock(folder / _INCOMING):
            _move_in(folder)
    except OSError as error:
        raise OSError(
            f"The last save of {folder} was interrupted, and {folder / _INCOMING} holds the rest "
            f"of it ({error}). Open the folder once where it can be written."
        ) from None


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _move_in(folder: Path) -> None:
    """Every step can be repeated, so whoever comes next can finish the job."""
    incoming = folder / _INCOMING
    if not incoming.is_dir():
        return
    if (incoming / _OBSOLETE).exists():
        for name in json.loads((incoming / _OBSOLETE).read_text()):
            _remove_inside(folder, name)
        (incoming / _OBSOLETE).unlink()
    _move(incoming, folder)


def _remove_inside(folder: Path, name: str) -> None:
    path = folder / name
    if path.parent.resolve().is_relative_to(folder.resolve()) and path.is_file():
        path.unlink()
        with suppress(OSError):  # the folders that this leaves empty
            os.removedirs(path.parent)


def _move(source: Path, target: Path) -> None:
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
    """The system frees the lock when its holder dies."""
    file = path.with_name(f"{path.name}.lock")
    with FileLock(file, blocking=blocking):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file
                file.unlink()


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    path = parent / f"{_SCRATCH}{secrets.token_hex(4)}"
    with _lock(path):
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def _sweep(folder: Path) -> None:
    """Remove what killed writers left. A writer that is alive holds its lock."""
    pattern = _SCRATCH + "[0-9a-f]" * 8
    locked = {path.with_suffix("") for path in folder.glob(f"{pattern}.lock")}
    for path in locked.union(folder.glob(pattern)):
        with suppress(OSError), _lock(path, blocking=False):
            shutil.rmtree(path)
