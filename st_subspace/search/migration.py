"""Bring an index of an earlier format up to date."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from st_subspace.geometry.directions import quantised
from st_subspace.passages.blob import Document, Passage, short_ids
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.search import filters, writing
from st_subspace.search.folder import part
from st_subspace.search.table import Encoded, Record

_TYPES = {"bases": "<f2", "pooled": "i1", "records": "u1", "ends": "<i8"}
_DOCUMENTS_AT_ONCE = 128


class Files:
    def __init__(self, folder: Path, manifest: Mapping[str, Any]) -> None:
        try:
            sizes, dim = manifest["sizes"], manifest["dim"]
            files = {n: _mapped(part(folder, n), sizes[n], kind) for n, kind in _TYPES.items()}
            self._bases = files["bases"].reshape(-1, dim)
            self._pooled = files["pooled"].reshape(-1, dim + 1)[:, :dim]
            # Where each document's rows and record end. The first entry is the start, 0.
            self._row_ends, self._record_ends = files["ends"].reshape(-1, 2).T
            self._records = files["records"]
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"The index in {folder} is damaged ({error}). Restore it or build it again."
            ) from None

    def __len__(self) -> int:
        return len(self._pooled)

    def batches(self, encoder: SpanEncoder) -> Iterator[list[Encoded]]:
        """Texts are tokenized, for `select`, and not encoded again."""
        reader = encoder.model.reader("document")
        for start in range(0, len(self), _DOCUMENTS_AT_ONCE):
            records = list(map(self._record, range(len(self))[start : start + _DOCUMENTS_AT_ONCE]))
            tokens = reader.uncut([record.text[:100_000] for record in records])
            batch = []
            for record, found in zip(records, tokens, strict=True):
                passage = self._passage(record, [n for n in found.ids if n not in reader.frame])
                batch.append((record, Document(encoder.identity, short_ids([]), [passage])))
            yield batch

    def _record(self, position: int) -> Record:
        start, end = self._record_ends[position : position + 2]
        name, text = json.loads(self._records[start:end].tobytes())
        return Record(position, position if name is None else name, text, {})

    def _passage(self, record: Record, ids: list[int]) -> Passage:
        start, end = self._row_ends[record.position : record.position + 2]
        rows = torch.from_numpy(self._bases[start:end].astype(np.float32))
        pooled = torch.from_numpy(self._pooled[record.position] / np.float32(127))
        # The mean token as a sum of the rows, which need not be orthogonal here.
        mean = torch.linalg.solve(rows @ rows.T + 0.01 * torch.eye(len(rows)), rows @ pooled)
        values, scales = quantised(rows)
        length = len(record.text) if len(rows) else 0
        return Passage(0, length, short_ids(ids), scales, mean.half().numpy(), values)


def remove(folder: Path) -> None:
    for name in _TYPES:
        part(folder, name).unlink(missing_ok=True)


def _mapped(path: Path, size: int, kind: str) -> np.ndarray:
    if path.stat().st_size < size:
        raise ValueError(f"{path.name} is cut short")
    # An empty file cannot be mapped.
    content = np.memmap(path, np.uint8, "r", shape=size) if size else np.zeros(0, np.uint8)
    return np.asarray(content).view(kind)


def upgrade(table: Any) -> None:
    """No document changes, and it may be repeated after a kill."""
    stored = table.search().where("key IS NOT NULL").select(["position", "metadata"]).limit(None)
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
