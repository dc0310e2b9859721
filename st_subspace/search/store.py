"""The files of an index. They only grow, and the manifest says how much of each one counts.

A writer appends, syncs, and then replaces the manifest. Until then readers see the earlier state,
and the next writer cuts off whatever an interrupted one left.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from st_subspace.files.folders import FolderFormat
from st_subspace.files.staging import sync

NAME = "subspace_index"
_FORMAT = FolderFormat(f"{NAME}.json", version=1)
_TYPES = {"bases": "<f2", "pooled": "i1", "records": "u1", "ends": "<i8"}

Id = str | int


class Chunk(NamedTuple):
    """Documents to append."""

    ids: list[Id | None]  # None stands for the document's position
    texts: list[str]
    bases: np.ndarray  # (rows, dim)
    lengths: list[int]  # each document's rows
    pooled: np.ndarray  # (documents, dim + 1)


class Store:
    """One complete state of an index, memory-mapped."""

    def __init__(self, folder: Path) -> None:
        self.manifest = _FORMAT.open(folder)
        try:
            sizes, dim = self.manifest["sizes"], self.manifest["dim"]
            files = {
                name: _mapped(part(folder, name), sizes[name], _TYPES[name]) for name in _TYPES
            }
            self.bases = files["bases"].reshape(-1, dim)
            self.pooled = files["pooled"].reshape(-1, dim + 1)
            # Where each document's rows and record end. The first entry is the start, 0.
            self.row_ends, self._record_ends = files["ends"].reshape(-1, 2).T
            self._records = files["records"]
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"The index in {folder} is damaged ({error}). Restore it or build it again."
            ) from None

    def __len__(self) -> int:
        return len(self.pooled)

    def record(self, position: int) -> dict[str, Any]:
        start, end = self._record_ends[position : position + 2]
        identifier, text = json.loads(self._records[start:end].tobytes())
        return {"id": position if identifier is None else identifier, "text": text}


def part(folder: Path, name: str) -> Path:
    return folder / f"{NAME}.{name}"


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


def append(folder: Path, manifest: Mapping[str, Any], chunks: Iterable[Chunk]) -> None:
    """Add all the chunks or none. A `manifest` without sizes starts an index. Hold the lock."""
    before = manifest.get("sizes") or dict.fromkeys(_TYPES, 0)
    draft = part(folder, "json.partial")
    try:
        _cut(folder, before)
        sizes = _write(folder, manifest["dim"], chunks)
        _FORMAT.write(draft, {**manifest, "sizes": sizes})
        sync(draft)
    except BaseException:
        _cut(folder, before)  # gives a full disk its room back
        draft.unlink(missing_ok=True)
        raise
    draft.replace(part(folder, "json"))


def _write(folder: Path, dim: int, chunks: Iterable[Chunk]) -> dict[str, int]:
    with ExitStack() as stack:
        files = {name: stack.enter_context(part(folder, name).open("ab")) for name in _TYPES}

        def write(name: str, values: Any) -> None:
            files[name].write(np.ascontiguousarray(values, _TYPES[name]).reshape(-1).data)

        if not files["ends"].tell():
            write("ends", [0, 0])
        for chunk in chunks:
            records = [
                json.dumps(record, ensure_ascii=False).encode("utf-8", "surrogatepass") + b"\n"
                for record in zip(chunk.ids, chunk.texts, strict=True)
            ]
            start = [files["bases"].tell() // (2 * dim), files["records"].tell()]
            write("ends", start + np.cumsum([chunk.lengths, list(map(len, records))], axis=1).T)
            write("bases", chunk.bases)
            write("pooled", chunk.pooled)
            files["records"].writelines(records)
        for file in files.values():
            file.flush()
            os.fsync(file.fileno())
        return {name: file.tell() for name, file in files.items()}


def _cut(folder: Path, sizes: Mapping[str, int]) -> None:
    for name in _TYPES:
        if (path := part(folder, name)).exists() and path.stat().st_size > sizes[name]:
            os.truncate(path, sizes[name])


def _mapped(path: Path, size: int, kind: str) -> np.ndarray:
    if path.stat().st_size < size:
        raise ValueError(f"{path.name} is cut short")
    # An empty file cannot be mapped.
    content = np.memmap(path, np.uint8, "r", shape=size) if size else np.zeros(0, np.uint8)
    return np.asarray(content).view(kind)
