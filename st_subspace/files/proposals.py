"""The table in which a user reviews a mirror's pairs."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from st_subspace.files.staging import PathLike
from st_subspace.files.tables import Row, Table, plain
from st_subspace.files.writing import FORMULA_START, write_rows
from st_subspace.texts import word_set

_YES, _NO = word_set("yes y true 1 1.0"), word_set("no n false 0 0.0")


class Proposal(NamedTuple):
    first: str
    second: str
    confidence: float
    proposed_by: str  # "user" or "mirror"
    keep: bool


class Verdicts(NamedTuple):
    kept: list[tuple[str, str]]
    rejected: list[tuple[str, str]]


def write_proposals(proposals: Iterable[Proposal], path: PathLike) -> None:
    rows = [
        one._asdict()
        | {"confidence": round(one.confidence, 2), "keep": "yes" if one.keep else "no"}
        for one in proposals
    ]
    columns = dict.fromkeys(Proposal._fields, pa.string()) | {"confidence": pa.float64()}
    write_rows([rows], columns, Path(path))


def is_review(table: Table) -> bool:
    """Whether the columns are those of `write_proposals`, of which the user may have cut some."""
    has_pairs = all(map(table.find, ("first", "second")))
    return has_pairs and table.find_first(("keep", "proposed_by")) is not None


def read_verdicts(table: Table) -> Verdicts:
    first, second, keep = table.require("first"), table.require("second"), table.find("keep")
    verdicts = Verdicts([], [])
    for row in table:
        pair = _word(row, first), _word(row, second)
        (verdicts.kept if keep is None or _is_kept(row, keep) else verdicts.rejected).append(pair)
    return verdicts


def _is_kept(row: Row, column: str) -> bool:
    """An empty cell keeps its row, so that a new row needs only its two words."""
    value = plain(row.cells.get(column))
    answer = "" if value is None else str(value).strip().lower()
    if answer and answer not in _YES | _NO:
        raise ValueError(f"{row.place} has {value!r:.60} in {column!r}. Write yes or no there.")
    return answer not in _NO


def _word(row: Row, column: str) -> str:
    word = row.text(column).strip()
    if not word:
        raise ValueError(f"{row.place} has no word in {column!r}. Fill it or drop the row.")
    return word[1:] if word[0] == "'" and FORMULA_START.match(word, 1) else word
