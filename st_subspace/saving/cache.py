"""A disk cache whose entries are whole or absent, however a build ends."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from huggingface_hub import cached_assets_path

from st_subspace.saving.staging import PathLike, staged

Entry = TypeVar("Entry")


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def cached(
    root: PathLike | None,
    key: object,
    build: Callable[[Path], object],
    read: Callable[[Path], Entry],
) -> Entry:
    """Read the folder for `key`, after building it if need be. A second builder waits."""
    root = Path(root or os.environ.get("ST_SUBSPACE_CACHE") or cached_assets_path("st-subspace"))
    folder = root / digest(key)[:32]
    try:
        return read(folder)
    except (OSError, ValueError):
        root.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        try:
            return read(folder)
        except (OSError, ValueError):
            shutil.rmtree(folder, ignore_errors=True)  # absent, or damaged from outside
        with staged(folder, folder=True) as draft:
            build(draft)
    return read(folder)
