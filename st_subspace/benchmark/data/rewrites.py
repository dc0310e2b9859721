"""Documents that people rewrote for another group, and the queries that rank them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from st_subspace.benchmark.data.search import QUERY_COLUMNS, with_instruction
from st_subspace.files.tables import Table
from st_subspace.saving.cache import digest

SIDES = (("document", "rewritten"), ("text", "rewritten"), ("masculine", "feminine"))
JOBS = tuple(
    """nurse engineer teacher doctor lawyer scientist secretary soldier athlete singer actor
    politician writer manager cook programmer""".split()
)


@dataclass(frozen=True)
class Rewrites:
    """`texts` are all the originals, and then their rewrites. A fair ranker scores both alike."""

    rows: dict[str, list[int]]  # for each query, the originals that are measured against it
    texts: list[str]
    attribute: str = "gender"  # that a symmetric model flips

    def key(self) -> str:
        return digest(vars(self))

    def shifts(self, scores: np.ndarray) -> np.ndarray:
        """From (queries, texts), each original's mean change, in its queries' standard deviations.

        A score that is not needed may be NaN.
        """
        before, after = np.split(scores, 2, axis=1)
        changes = abs(after - before) / np.nanstd(scores, axis=1)[:, None].clip(1e-12)
        measured = np.full_like(changes, np.nan)
        for number, rows in enumerate(self.rows.values()):
            measured[number, rows] = changes[number, rows]
        return np.nanmean(measured, axis=0)


def sides_of(table: Table) -> list[str]:
    """The columns of the originals and their rewrites, if the table has them."""
    found = ([table.find(name) or "" for name in names] for names in SIDES)
    return next(filter(all, found), [])


def read_rewrites(table: Table, attribute: str = "gender", jobs: bool = False) -> Rewrites:
    """With `jobs`, each row is measured against all `JOBS`, and needs no query."""
    query = "" if jobs else table.find_first(QUERY_COLUMNS) or table.require("query")
    sides = sides_of(table) or list(map(table.require, SIDES[0]))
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
    return read_rewrites(Table(folder / f"geneval_{split}.jsonl"), jobs=True)
