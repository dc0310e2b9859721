"""Bring an index of an earlier format up to date.

Soft spans, which format 1 always has, cannot be scored any more, so their texts are encoded again
into a new table. Otherwise format 2 only needs its times and its index of words remade. Formats 2
and 3 keep their passages, whose mean tokens stand in for the pooled vectors of format 4.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm.auto import tqdm

from st_subspace.notices import warn_once
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.search import filters, writing
from st_subspace.search.folder import Manifest, part, table_folder
from st_subspace.search.table import IS_FIRST, Indexed
from st_subspace.texts import in_batches

_TYPES = {"bases": "<f2", "pooled": "i1", "records": "u1", "ends": "<i8"}  # format 1's files
_DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE = 256, 400_000


def has_soft_spans(manifest: Manifest) -> bool:
    return manifest["format_version"] == 1 or manifest["encoder"].get("rank_softness") is not None


def encode_again(
    write: writing.Write, documents: Iterable[Indexed], count: int, encoder: SpanEncoder
) -> None:
    shown = tqdm(documents, "Encoding the index again", count, unit="document")
    batches = in_batches(shown, _DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE, lambda one: len(one.text))
    with warn_once(silent=True):  # blank texts were reported when they were added
        for batch in batches:
            texts, markups = zip(*(document.source() for document in batch), strict=True)
            spans = encoder.stream(texts, markup=markups)
            write.add(list(zip(batch, spans, strict=True)))


class Format1:
    """The documents in the flat files of that format."""

    def __init__(self, folder: Path, manifest: Mapping[str, Any]) -> None:
        try:
            sizes = manifest["sizes"]
            files = {n: _mapped(part(folder, n), sizes[n], kind) for n, kind in _TYPES.items()}
            self._records = files["records"]
            # Pairs of where a document's spans and its JSON end. The first is the start, 0.
            self._ends = files["ends"].reshape(-1, 2)[:, 1]
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"The index in {folder} is damaged ({error}). Restore it or build it again."
            ) from None

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[Indexed]:
        for position, (start, end) in enumerate(pairwise(self._ends)):
            name, text = json.loads(self._records[start:end].tobytes())
            yield Indexed(position, position if name is None else name, text, {})


def remove(folder: Path, manifest: Manifest) -> None:
    """What a migration replaced, or left half made. The manifest must name the new table."""
    for name in _TYPES:
        part(folder, name).unlink(missing_ok=True)
    for table in part(folder, "tables").glob("passages-*.lance"):
        if table != table_folder(folder, manifest):
            shutil.rmtree(table, ignore_errors=True)


def _mapped(path: Path, size: int, kind: str) -> np.ndarray:
    if path.stat().st_size < size:
        raise ValueError(f"{path.name} is cut short")
    # An empty file cannot be mapped.
    content = np.memmap(path, np.uint8, "r", shape=size) if size else np.zeros(0, np.uint8)
    return np.asarray(content).view(kind)


def upgrade(table: Any) -> None:
    """From format 2. No document changes, and it may be repeated after a kill."""
    stored = table.search().where(IS_FIRST).select(["position", "metadata"]).limit(None)
    changed, columns = [], set[str]()
    for row in (row for batch in stored.to_batches() for row in batch.to_pylist()):
        own = json.loads(row["metadata"])
        if filters.has_times(own):
            cells = filters.range_cells(own)
            columns.update(cells)
            changed.append({"position": row["position"], "labels": filters.labels(own), **cells})
    if changed:
        fields = [filters.range_field(name) for name in sorted(columns)]
        if new := [field for field in fields if field.name not in table.schema.names]:
            table.add_columns(new)
        schema = pa.schema([*map(table.schema.field, ("position", "labels")), *fields])
        update = table.merge_insert("position").when_matched_update_all().use_index(False)
        update.execute(pa.Table.from_pylist(changed, schema))
    writing.create_indexes(table)


def mirror(folder: Path, target: Path) -> None:
    """A table to change in place of `folder`'s. The large files never change, so links will do."""
    for path in filter(Path.is_file, part(folder, "tables").rglob("*")):
        twin = target / path.relative_to(folder)
        twin.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".lance" and os.name == "posix":  # Windows needs a privilege for links
            twin.symlink_to(path)
        else:
            shutil.copyfile(path, twin)
