"""Tell which kind of task a user's file or folder holds, and read it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from st_subspace.benchmark import search_data
from st_subspace.benchmark.search_data import Search
from st_subspace.benchmark.sentence_data import PAIR_COLUMNS, ScoredPairs, pairs_of_table
from st_subspace.files.tables import Table


def read_task(
    path: Path,
    columns: Sequence[str] | None = None,
    split: str = "test",
    top_k: int = 2,
    **options: Any,
) -> ScoredPairs | Search:
    """`columns` are those of pairs, and `options` are `Table`'s."""
    if path.is_dir():
        if columns:
            raise ValueError(f"{path} is a folder, and --columns is for a file of pairs.")
        return search_data.read_beir(path, split, options.get("encoding"), options.get("quoted"))
    if not path.exists():
        raise FileNotFoundError(f"{path} is not a file or a folder. Check the path.")
    table = Table(path, columns or (*PAIR_COLUMNS, "query", "positive", "negative"), **options)
    if not columns and table.find_first(("documents", "needed")) and not table.find("score"):
        return search_data.read_selections(table, top_k)
    if not columns and table.find("positive") and not table.find_first(("score", "label")):
        return search_data.read_triplets(table)
    return pairs_of_table(table, columns)
