"""A user's own words: rows with a word for each group. Pairs are rows of two."""

import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from st_subspace.augment.text.lookup import PairTable, row_entries
from st_subspace.augment.text.tokens import phrase_key
from st_subspace.files.word_pairs import (
    GivenGroups,
    GivenPairs,
    as_groups,
    as_pairs,
    holds_groups,
    read_groups,
    read_pairs,
)

MAX_PAIRS = 1_000_000
MAX_GROUPS = 1000


class ListedTable(PairTable):
    """Each word flips to the others of its row. Of several rows, the first gives the default."""

    def __init__(self, rows: Sequence[tuple[str, ...]], groups: Sequence[str] = ()) -> None:
        self.rows, self.groups = rows, tuple(groups)  # pairs need not name their groups
        super().__init__((entry for row in rows for entry in row_entries(row)), keeps_all=True)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return ListedTable, (self.rows, self.groups)


def table_of_file(path: str | os.PathLike[str]) -> ListedTable:
    """A table of pairs, or one of three or more groups."""
    try:
        return table_of_groups(path) if holds_groups(Path(path)) else table_of_pairs(path)
    except ValueError as error:
        if not re.search(r"`\w+=", str(error)):
            raise
        raise ValueError(
            f"{error} For an attribute's file, only from_pairs and from_groups take such options. "
            "Or save it as a UTF-8 CSV file that has only the table."
        ) from None


def table_of_pairs(given: GivenPairs | os.PathLike[str], **reading: Any) -> ListedTable:
    """From pairs, or from the path of a table of them. `reading` has arguments for `Table`."""
    if isinstance(given, str | os.PathLike):
        try:
            given, guess = read_pairs(Path(given), **reading)
        except ValueError as error:
            if "`columns=`" not in str(
                error
            ):  # an augmenter's `columns` are those that it rewrites
                raise
            raise ValueError(
                f"{given} needs two columns, or else two that are titled word and partner. For "
                "more than two groups, use from_groups."
            ) from None
        if guess and guess.endswith("header") and "word" not in guess.lower():
            message = f"{guess}. If it is a pair, put the row word,partner above it."
            warnings.warn(message, stacklevel=3)
    pairs = _usable(as_pairs(given), "pair")
    if not 0 < len(pairs) <= MAX_PAIRS:
        raise ValueError(
            f"Give from 1 to {MAX_PAIRS:,} pairs of two different words, like ('tea', 'coffee')."
        )
    return ListedTable(pairs)


def table_of_groups(given: GivenGroups | str | os.PathLike[str], **reading: Any) -> ListedTable:
    """From each group's words, or from the path of a table with a column for each group."""
    if isinstance(given, str | os.PathLike):
        given = read_groups(Path(given), **reading)
    groups = as_groups(given)
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise ValueError(f"Give from 2 to {MAX_GROUPS:,} groups, not {len(groups):,}.")
    rows = _usable(list(zip(*groups.values(), strict=True)), "row")
    if not 0 < len(rows) * len(groups) <= 2 * MAX_PAIRS:
        raise ValueError(
            f"Give from 2 to {2 * MAX_PAIRS:,} words, with different ones for the groups, like "
            "{'tea': ['tea', 'teapot'], 'wine': ['wine', 'decanter']}."
        )
    return ListedTable(rows, list(groups))


def _usable(rows: Sequence[tuple[str, ...]], noun: str) -> list[tuple[str, ...]]:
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
