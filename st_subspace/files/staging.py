"""Write beside the target, then rename, so that a failure leaves what was there."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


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
    # Inside an existing folder, since that may be a mount point or have a read-only parent.
    beside = target if target.is_dir() else target.parent
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=beside) as scratch:
        draft = Path(scratch, target.name)
        if folder:
            draft.mkdir()
        yield draft
        for file in filter(Path.is_file, draft.rglob("*")) if folder else ():
            file.chmod(draft.stat().st_mode & 0o666)  # safetensors lets only the owner read
        _move(draft, target)


def _move(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir():
        for child in sorted(source.iterdir()):
            _move(child, target / child.name)
        return
    if target.exists():
        shutil.copymode(target, source)
    source.replace(target)
