"""Scored pairs, from a folder, a user's file or an mteb task."""

import math
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from st_subspace.files.header import fold, is_number
from st_subspace.files.tables import Table, read_numbers

PAIR_COLUMNS = ("sentence1", "sentence2")
_SCORE_COLUMNS = ("score", "label", "similarity", "gold")
_ID_NAMES = re.compile(r"(id|idx|index|key|row)$|^unnamed|^$")
_SCORE_WORDS = re.compile(r"score|label|gold|rating|grade|relatedness|similar|^sim$|^human$")


class ScoredPairs(NamedTuple):
    """Pairs of texts with their gold scores and subset names, as parallel lists."""

    first: list[str]
    second: list[str]
    gold: list[float]
    subsets: list[str]


def read_pairs(path: Path, columns: Sequence[str] | None = None, **options: Any) -> ScoredPairs:
    """Read a file of scored pairs. `columns` names the two texts and the score."""
    return pairs_of_table(Table(path, columns or PAIR_COLUMNS, **options), columns)


def pairs_of_table(table: Table, columns: Sequence[str] | None) -> ScoredPairs:
    """Read scored pairs from the `columns` of two texts and a score, or guess those columns."""
    score = table.require(columns[2]) if columns else table.find_first(_SCORE_COLUMNS)
    first, second = table.text_columns(columns and columns[:2], PAIR_COLUMNS, besides=score)
    if score is None:
        score = _score_column(table, [key for key in table.titles if key not in (first, second)])
    subset = table.find("subset")
    gold = read_numbers(table, score, from_sheet=table.format == "xlsx")
    rows = [
        (row.text(first), row.text(second), number, row.text(subset) if subset else "")
        for row, number in zip(table, gold, strict=True)
    ]
    if len(rows) < 3:
        raise ValueError(f"{table.path} has {len(rows)} pairs. A correlation needs at least 3.")
    last_lacks_text = not all(rows[-1][:2])
    if last_lacks_text and gold[-1] > max(gold[:-1]) and math.isclose(gold[-1], sum(gold[:-1])):
        raise ValueError(f"The last row of {table.path} is a total, and not a pair. Delete it.")
    return ScoredPairs(*map(list, zip(*rows, strict=True)))


def _score_column(table: Table, others: list[str]) -> str:
    """Return the column among `others` whose name suggests scores, or else the only column left."""
    usable = [key for key in others if not _ID_NAMES.search(fold(key))]
    matches = [key for key in usable if _SCORE_WORDS.search(fold(key))]
    if not matches and len(others) == 1:
        matches = [key for key in usable if not _holds_ids([row.text(key) for row in table])]
        if matches:
            warnings.warn(f"Took the column {matches[0]!r} for the scores.", stacklevel=2)
    if len(matches) != 1:
        raise ValueError(
            f"{table.path} has no score column, such as 'score'. Name the two texts and the score, "
            f'as in `columns=["A", "B", "SCORE"]`. Beside the texts it has {others[:20]}.'
        )
    return matches[0]


def _holds_ids(cells: list[str]) -> bool:
    """Return whether the cells look like ids and not scores.

    They do if any is not a number, or if they are distinct integers that ascend or exceed 10.
    """
    if not all(map(is_number, cells)):
        return True
    numbers = [int(cell) for cell in cells if cell.strip().isdecimal()]
    is_unique = len(set(numbers)) == len(cells)
    return is_unique and (numbers == sorted(numbers) or max(numbers) > 10)


def pairs_of_task(task: Any, split: str) -> ScoredPairs:
    """Load an mteb STS task, and return the split's pairs from all of its subsets."""
    task.load_data()
    if split in task.dataset:
        subsets = {"": task.dataset}
    else:
        subsets = {name: task.dataset[name] for name in task.hf_subsets if name in task.dataset}
    if not subsets or any(split not in splits for splits in subsets.values()):
        raise ValueError(f"{task.metadata.name} has no split {split!r}. Try {task.eval_splits}.")
    rows = []
    for name, splits in subsets.items():
        for row in splits[split]:
            texts = [row[column] for column in task.column_names]
            rows.append((*texts, float(row["score"]), row.get("subset", name)))
    return ScoredPairs(*map(list, zip(*rows, strict=True)))
