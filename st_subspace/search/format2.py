"""Upgrade a table of format 2, which has a simpler index of words, and holds times as texts."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import pyarrow as pa

from st_subspace.search import metadata, tidying
from st_subspace.search.folder import part


def upgrade(table: Any) -> None:
    """No document changes, and it may be repeated after a kill."""
    stored = table.search().where("key IS NOT NULL").select(["position", "metadata"]).limit(None)
    changed, columns = [], set[str]()
    for row in (row for batch in stored.to_batches() for row in batch.to_pylist()):
        own = json.loads(row["metadata"])
        if metadata.has_times(own):
            cells = metadata.range_cells(own)
            columns.update(cells)
            changed.append({"position": row["position"], "labels": metadata.labels(own), **cells})
    if changed:
        fields = [metadata.range_field(name) for name in sorted(columns)]
        if new := [field for field in fields if field.name not in table.schema.names]:
            table.add_columns(new)
        schema = pa.schema([*map(table.schema.field, ("position", "labels")), *fields])
        update = table.merge_insert("position").when_matched_update_all().use_index(False)
        update.execute(pa.Table.from_pylist(changed, schema))
    tidying.create_indexes(table)


def mirror(folder: Path, target: Path) -> None:
    """A table to change in place of `folder`'s. The large files never change, so links will do."""
    for path in filter(Path.is_file, part(folder, "tables").rglob("*")):
        twin = target / path.relative_to(folder)
        twin.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".lance" and os.name == "posix":  # Windows needs a privilege for links
            twin.symlink_to(path)
        else:
            shutil.copyfile(path, twin)
