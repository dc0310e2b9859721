"""Find a task: by the kind of data in a user's file or folder, or by its name in mteb."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.benchmark.data import search
from st_subspace.benchmark.data.search import Search
from st_subspace.benchmark.data.sentences import (
    PAIR_COLUMNS,
    ScoredPairs,
    pairs_of_table,
    pairs_of_task,
)
from st_subspace.benchmark.wrapper import mteb, with_main_score
from st_subspace.files.tables import Table

if TYPE_CHECKING:
    from mteb import AbsTask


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
        return search.read_beir(path, split, options.get("encoding"), options.get("quoted"))
    if not path.exists():
        raise FileNotFoundError(f"{path} is not a file or a folder. Check the path.")
    table = Table(path, columns or (*PAIR_COLUMNS, "query", "positive", "negative"), **options)
    if not columns and table.find_first(("documents", "needed")) and not table.find("score"):
        return search.read_selections(table, top_k)
    if not columns and table.find("positive") and not table.find_first(("score", "label")):
        return search.read_triplets(table)
    return pairs_of_table(table, columns)


def hub_task(name: str, split: str) -> "ScoredPairs | AbsTask":
    """An STS task comes as its pairs, so that methods can be compared pair by pair."""
    try:
        (task,) = with_main_score(mteb.get_task(name))
    except KeyError as error:
        raise ValueError(f"mteb has no task {name!r}: {error}") from None
    try:
        if task.metadata.type == "STS":
            return pairs_of_task(task, split)
        return task.filter_eval_splits([split])
    except OSError as error:
        raise OSError(f"Could not download {name} ({error}). Retry, or use --data.") from error
