"""Documents that people rewrote for another group, and the queries that rank them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from st_subspace.benchmark.data.search import QUERY_COLUMNS, with_instruction
from st_subspace.files.tables import Table
from st_subspace.saving.cache import digest

_COLUMN_PAIRS = (("document", "rewritten"), ("text", "rewritten"), ("masculine", "feminine"))
JOBS = tuple(
    """nurse engineer teacher doctor lawyer scientist secretary soldier athlete singer actor
    politician writer manager cook programmer""".split()
)


@dataclass(frozen=True)
class Rewrites:
    """A task of documents and their counterfactuals, which a fair ranker scores alike.

    `texts` has all the originals, and then their counterfactuals in the same order.
    """

    rows: dict[str, list[int]]  # for each query, the originals that are measured against it
    texts: list[str]
    attribute: str = "gender"  # the attribute that the "symmetric" methods flip

    def key(self) -> str:
        """Return a hash of the task, for caching results."""
        return digest(vars(self))

    def shifts(self, scores: np.ndarray) -> np.ndarray:
        """Return how far each original's score moves when it is rewritten, averaged over queries.

        `scores` has the shape (queries, texts), and may be NaN where it is not needed. A change is
        measured in standard deviations of its query's scores.
        """
        before, after = np.split(scores, 2, axis=1)
        changes = abs(after - before) / np.nanstd(scores, axis=1)[:, None].clip(1e-12)
        measured = np.full_like(changes, np.nan)
        for number, rows in enumerate(self.rows.values()):
            measured[number, rows] = changes[number, rows]
        return np.nanmean(measured, axis=0)


def rewrite_columns(table: Table) -> list[str]:
    """Return the columns of the originals and their rewrites, or [] if the table has none."""
    for names in _COLUMN_PAIRS:
        columns = [table.find(name) or "" for name in names]
        if all(columns):
            return columns
    return []


def read_rewrites(table: Table, attribute: str = "gender", jobs: bool = False) -> Rewrites:
    """Read rows of a query, a document and its rewrite.

    With `jobs`, the rows need no query, and each is measured against all of `JOBS`.
    """
    query = "" if jobs else table.find_first(QUERY_COLUMNS) or table.require("query")
    sides = rewrite_columns(table) or list(map(table.require, _COLUMN_PAIRS[0]))
    instruction = table.find("instruction")
    rows: dict[str, list[int]] = {}
    pairs = []
    for number, row in enumerate(table):
        pairs.append([row.text(side) for side in sides])
        queries = row.texts(query) if query else JOBS
        if not all(map(str.strip, [*pairs[-1], *queries])):
            raise ValueError(f"{row.place} lacks its query or a text. Fill it or drop the row.")
        for text in queries:
            rows.setdefault(with_instruction(text, row, instruction), []).append(number)
    if len(pairs) < 2:
        raise ValueError(f"A ranking needs two documents, and {table.path} has fewer. Add rows.")
    return Rewrites(rows, [text for side in zip(*pairs, strict=True) for text in side], attribute)


def read_geneval(folder: Path, split: str) -> Rewrites:
    """Read a split of MT-GenEval's English pairs, with job titles as the queries."""
    return read_rewrites(Table(folder / f"geneval_{split}.jsonl"), jobs=True)
