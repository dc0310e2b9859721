"""Keep the table quick and small. A search also reads rows that no index has yet, but slowly."""

import math
from datetime import timedelta
from pathlib import Path
from typing import Any

from lancedb.index import FTS, BTree, IvfSq, LabelList

from st_subspace.search.folder import Manifest, part, write_manifest
from st_subspace.search.writing import commit

VECTOR_INDEX_FROM = 8000  # rows; fewer are compared one by one
_MOST_UNTIDY_ROWS, _MOST_UNTIDY_WRITES = 500, 20
# Erasing takes time in proportion to the table, so a larger one lets more clean-ups pass first.
_ROWS_FOR_EACH_DELAY = 10_000
# Larger fragments would be rewritten whole to take in a few new rows.
_COMPACTION = {"target_rows_per_fragment": 4096, "batch_size": 256, "io_buffer_size": 2**25}
_EVERY_DELETION = {"materialize_deletions_threshold": 0}  # by default, a tenth of a file's rows


def create_indexes(table: Any) -> None:
    """Make or remake those that an empty table can have, unlike that of the vectors."""
    words = FTS(
        # ICU finds words in scripts without spaces. Alone, it would keep "l'eau" or "a_b" whole.
        base_tokenizer="icu/split",
        max_token_length=None,
        stem=True,
        remove_stop_words=False,  # spans count every word, so a shortlist is better with them
        num_workers=1,
    )
    configs = {"passage": words, "position": BTree(), "key": BTree(), "labels": LabelList()}
    for column, config in configs.items():
        table.create_index(column, config=config, replace=True)


def is_due(table: Any, manifest: Manifest) -> bool:
    most = min(_MOST_UNTIDY_ROWS, table.count_rows() // 10)
    return manifest["untidy_rows"] > most or manifest["untidy_writes"] >= _MOST_UNTIDY_WRITES


def tidy(folder: Path, table: Any, manifest: Manifest, *, erase: bool = False) -> None:
    """Refresh the indexes, and drop old versions. No step changes the content.

    With `erase`, or once deletions have waited long enough, no file keeps anything of them.
    """
    manifest, size = manifest.copy(), table.count_rows()
    manifest["version"], manifest["files"] = None, {}
    write_manifest(folder, manifest)
    if (since := manifest["unerased_since"]) is not None:
        erase |= manifest["cleanups"] - since >= size // _ROWS_FOR_EACH_DELAY
    if erase:  # an index that is only refreshed may keep a deleted row's words, id or vector
        create_indexes(table)
        for index in table.list_indices():
            if index.columns == ["vector"]:
                table.drop_index(index.name)
        manifest["trained_rows"], manifest["unerased_since"] = 0, None
        for draft in part(folder, "tables").rglob(".tmp*"):  # of a writer that was killed
            draft.unlink()
    if size >= max(VECTOR_INDEX_FROM, 2 * manifest["trained_rows"]):
        config = IvfSq(distance_type="dot", num_partitions=math.isqrt(size), sample_rate=32)
        table.create_index("vector", config=config, replace=True)
        manifest["trained_rows"] = size
    # We are the only writer, and a reader whose version is removed starts again.
    for _ in range(2):  # the first pass makes versions that are too young to be removed
        table.optimize(
            cleanup_older_than=timedelta(milliseconds=1),
            delete_unverified=True,
            compaction_options=_COMPACTION | (_EVERY_DELETION if erase else {}),
        )
    manifest["untidy_rows"] = manifest["untidy_writes"] = 0
    manifest["cleanups"] += 1
    commit(folder, table, manifest)
