"""Bring an index of an earlier format up to date.

Soft spans, whose directions were weighted by `rank_softness`, can no longer be scored. Format 1
always has them, so its texts are encoded again into a new table. Format 2 without them only needs
new columns for dates and a new full-text index. Formats 2 and 3 keep their passages, and use the
mean token where format 4 has a pooled vector.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm.auto import tqdm

from st_subspace.notices import warn_once
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.search import filters, writing
from st_subspace.search.folder import Manifest, part, table_folder
from st_subspace.search.table import IS_FIRST, Record
from st_subspace.texts import in_batches

_FORMAT_1_DTYPES = {"bases": "<f2", "pooled": "i1", "records": "u1", "ends": "<i8"}  # by file


def has_soft_spans(manifest: Manifest) -> bool:
    """Return whether the index has the old weighted spans, which must be encoded again."""
    return manifest["format_version"] == 1 or manifest["encoder"].get("rank_softness") is not None


def encode_again(
    write: writing.Write, documents: Iterable[Record], count: int, encoder: SpanEncoder
) -> None:
    """Encode stored documents and stage them in `write`. `count` is the progress bar's total."""
    progress = tqdm(documents, "Encoding the index again", count, unit="document")
    # The bar counts documents as they are read, so larger batches would make it run far ahead.
    batches = in_batches(progress, max_items=256, size=lambda document: len(document.text))
    with warn_once(silent=True):  # blank texts were reported when they were added
        for batch in batches:
            texts, markups = zip(*(document.source() for document in batch), strict=True)
            spans = encoder.stream(texts, markup=markups)
            write.add(list(zip(batch, spans, strict=True)))


class Format1:
    """A reader for the documents of a format 1 index, which are in flat binary files."""

    def __init__(self, folder: Path, manifest: Mapping[str, Any]) -> None:
        try:
            sizes = manifest["sizes"]
            files = {
                name: _memory_mapped(part(folder, name), sizes[name], dtype)
                for name, dtype in _FORMAT_1_DTYPES.items()
            }
            self._records = files["records"]
            # Each pair has the end offsets of a document's spans and JSON. The first pair is 0, 0.
            self._ends = files["ends"].reshape(-1, 2)[:, 1]
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"The index in {folder} is damaged ({error}). Restore it or build it again."
            ) from None

    def __len__(self) -> int:
        """Return the number of documents."""
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[Record]:
        """Yield each document's record, using its position as the id if it has none."""
        for position, (start, end) in enumerate(pairwise(self._ends)):
            document_id, text = json.loads(self._records[start:end].tobytes())
            yield Record(position, position if document_id is None else document_id, text, {})


def remove_old_files(folder: Path, manifest: Manifest) -> None:
    """Delete old-format files, and every table except the one that the manifest names."""
    for name in _FORMAT_1_DTYPES:
        part(folder, name).unlink(missing_ok=True)
    for table in part(folder, "tables").glob("passages-*.lance"):
        if table != table_folder(folder, manifest):
            shutil.rmtree(table, ignore_errors=True)


def _memory_mapped(path: Path, size: int, dtype: str) -> np.ndarray:
    """Map the first `size` bytes of a file as an array, or raise if the file is shorter."""
    if path.stat().st_size < size:
        raise ValueError(f"{path.name} is cut short")
    # An empty file cannot be mapped.
    content = np.memmap(path, np.uint8, "r", shape=size) if size else np.zeros(0, np.uint8)
    return np.asarray(content).view(dtype)


def upgrade_format_2(table: Any) -> None:
    """Add the labels and columns for date filters to a format 2 table, and rebuild its indexes.

    No document changes, so it is safe to run again after an interruption.
    """
    stored = table.search().where(IS_FIRST).select(["position", "metadata"]).limit(None)
    changed, columns = [], set[str]()
    for row in chain.from_iterable(batch.to_pylist() for batch in stored.to_batches()):
        metadata = json.loads(row["metadata"])
        if filters.has_times(metadata):
            cells = filters.range_cells(metadata)
            columns.update(cells)
            changed.append(
                {"position": row["position"], "labels": filters.labels(metadata), **cells}
            )
    if changed:
        fields = [filters.range_field(name) for name in sorted(columns)]
        if new_fields := [field for field in fields if field.name not in table.schema.names]:
            table.add_columns(new_fields)
        schema = pa.schema([*map(table.schema.field, ("position", "labels")), *fields])
        update = table.merge_insert("position").when_matched_update_all().use_index(False)
        update.execute(pa.Table.from_pylist(changed, schema))
    writing.create_indexes(table)


def copy_tables(folder: Path, target: Path) -> None:
    """Copy an index's tables to `target`, where they can be upgraded without changing `folder`.

    LanceDB never modifies its large data files, so those are linked instead of copied.
    """
    for path in filter(Path.is_file, part(folder, "tables").rglob("*")):
        copy = target / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".lance" and os.name == "posix":  # Windows needs a privilege for links
            copy.symlink_to(path)
        else:
            shutil.copyfile(path, copy)
