"""Attributes that a user lists, as rows with a word for each group. A pair is a row of two."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from st_subspace.augment.text.lookup import PairTable, row_entries
from st_subspace.augment.text.tokens import phrase_key
from st_subspace.files.tables import Table
from st_subspace.files.word_pairs import (
    GivenGroups,
    GivenPairs,
    as_groups,
    as_pairs,
    holds_groups,
    is_review,
    read_groups,
    read_pairs,
)

_MAX_PAIRS = 1_000_000
_MAX_GROUPS = 1000


class ListedTable(PairTable):
    """A user's rows of words, in which each word flips to the others of its row.

    For a word in several rows, the first row gives the default partner.
    """

    def __init__(self, rows: Sequence[tuple[str, ...]], groups: Sequence[str] = ()) -> None:
        self.rows = rows
        self.groups = tuple(groups)  # empty for pairs, whose two groups have no names
        super().__init__((entry for row in rows for entry in row_entries(row)), keeps_all=True)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return ListedTable, (self.rows, self.groups)


def table_of_file(path: str | os.PathLike[str]) -> ListedTable:
    """Read a file as groups if three or more of its columns hold words, and otherwise as pairs."""
    try:
        return table_of_groups(path) if holds_groups(Path(path)) else table_of_pairs(path)
    except ValueError as error:
        if _reopen(Path(path)) is not None:
            raise
        # The reader's errors suggest options such as `encoding=`, which cannot be passed here.
        raise ValueError(
            f"{error} For an attribute's file, only from_pairs and from_groups take options for "
            "reading it. Or save it as a UTF-8 CSV file that has only the table."
        ) from None


def table_of_pairs(pairs: GivenPairs | os.PathLike[str], **reading: Any) -> ListedTable:
    """Build an attribute from pairs of words, or from a file that `Table(**reading)` reads."""
    if isinstance(pairs, str | os.PathLike):
        pairs = _read_pair_file(Path(pairs), **reading)
    rows = _usable_rows(as_pairs(pairs), "pair")
    if not 0 < len(rows) <= _MAX_PAIRS:
        raise ValueError(
            f"Give from 1 to {_MAX_PAIRS:,} pairs of two different words, like ('tea', 'coffee')."
        )
    return ListedTable(rows)


def _read_pair_file(path: Path, **reading: Any) -> GivenPairs:
    """Return a file's pairs, with a warning if the row taken as its header might be a pair."""
    try:
        pairs, guess = read_pairs(path, **reading)
    except ValueError:
        table = _reopen(path, **reading)
        if table is None or _has_pair_columns(table):
            raise
        # The reader would suggest `columns=`, which for an augmenter means the columns to rewrite.
        raise ValueError(
            f"{path} needs two columns, or else two that are titled word and partner. For more "
            "than two groups, use from_groups."
        ) from None
    if guess and guess.is_header and not any("word" in title.lower() for title in guess.cells):
        message = f"{guess}. If it is a pair, put the row word,partner above it."
        warnings.warn(message, stacklevel=4)
    return pairs


def _reopen(path: Path, **reading: Any) -> Table | None:
    """Open a table again without repeating its warnings, or return None if it is unreadable."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return Table(path, **reading)
    except ValueError:
        return None


def _has_pair_columns(table: Table) -> bool:
    """Tell whether it is clear which two columns of a table hold the pairs."""
    if len(table.titles) == 2 or is_review(table):
        return True
    partner = "target" if table.find("target") else "partner"
    try:
        with warnings.catch_warnings(action="ignore"):
            table.text_columns(None, ["word", partner])
    except ValueError:
        return False
    return True


def table_of_groups(words: GivenGroups | str | os.PathLike[str], **reading: Any) -> ListedTable:
    """Build an attribute from each group's words, or from a file with a column per group."""
    if isinstance(words, str | os.PathLike):
        words = read_groups(Path(words), **reading)
    groups = as_groups(words)
    if not 2 <= len(groups) <= _MAX_GROUPS:
        raise ValueError(f"Give from 2 to {_MAX_GROUPS:,} groups, not {len(groups):,}.")
    rows = _usable_rows(list(zip(*groups.values(), strict=True)), "row")
    if not 0 < len(rows) * len(groups) <= 2 * _MAX_PAIRS:
        raise ValueError(
            f"Give from 2 to {2 * _MAX_PAIRS:,} words, with different ones for the groups, like "
            "{'tea': ['tea', 'teapot'], 'wine': ['wine', 'decanter']}."
        )
    return ListedTable(rows, list(groups))


def _usable_rows(rows: Sequence[tuple[str, ...]], noun: str) -> list[tuple[str, ...]]:
    """Return the rows with two different words, and warn of the rest, calling each a `noun`."""
    usable, faulty = [], []
    for row in rows:
        keys = set(map(phrase_key, row)) - {""}
        if len(keys) > 1:
            usable.append(row)
        elif keys:
            faulty.append(row)
    if usable and faulty:
        message = f"Skipped {len(faulty)} {noun}(s) without two different words: {faulty[:10]}."
        warnings.warn(message, stacklevel=4)
    return usable
