"""A disk cache in which an interrupted build never leaves a partial entry."""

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
    """Return the SHA-256 hash of `content` as JSON, in hexadecimal."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def cached(
    root: PathLike | None,
    key: object,
    build: Callable[[Path], object],
    read: Callable[[Path], Entry],
) -> Entry:
    """Return `read(folder)` for the cache folder of `key`, after `build(folder)` if needed.

    An entry is built if `read` raises OSError or ValueError. Other processes wait for that build.
    `root` defaults to $ST_SUBSPACE_CACHE, or else to a folder in the Hugging Face cache.
    """
    root = Path(root or os.environ.get("ST_SUBSPACE_CACHE") or cached_assets_path("st-subspace"))
    folder = root / digest(key)[:32]
    try:
        return read(folder)
    except (OSError, ValueError):
        root.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        try:  # another process may have built it while this one waited for the lock
            return read(folder)
        except (OSError, ValueError):
            shutil.rmtree(folder, ignore_errors=True)  # in case it exists but is damaged
        with staged(folder, folder=True) as draft:
            build(draft)
    return read(folder)
