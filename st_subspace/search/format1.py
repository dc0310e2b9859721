"""Read an index of format 1: flat files with each document's whole soft span in float16."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from st_subspace.geometry.directions import quantised
from st_subspace.scoring.blobs import Document, Passage, short_ids
from st_subspace.search.folder import part
from st_subspace.search.rows import Encoded, Record
from st_subspace.sentences.span_encoder import SpanEncoder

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
