"""A user's own list of pairs, used as it is."""

import os
import warnings
from pathlib import Path

from st_subspace.augment.pairs import Entry, PairTable
from st_subspace.augment.tokens import phrase_key
from st_subspace.files.pairs import GivenPairs, Pair, as_pairs, read_pairs

MAX_PAIRS = 1_000_000


class ListedTable(PairTable):
    """Each pair flips both ways. A word in several pairs takes its partner from the first."""

    def __init__(self, pairs: list[Pair]) -> None:
        self.pairs = pairs
        super().__init__(
            Entry(word, partner, forward, "listed")
            for first, second in pairs
            for word, partner, forward in ((first, second, True), (second, first, False))
        )

    def __reduce__(self) -> tuple[type, tuple[list[Pair]]]:
        return ListedTable, (self.pairs,)


def listed_table(given: GivenPairs | os.PathLike[str]) -> ListedTable:
    """From pairs, or from the path of a table of them."""
    if isinstance(given, str | os.PathLike):
        given, guess = read_pairs(Path(given))
        if guess and guess.endswith("header") and "word" not in guess.lower():
            message = f"{guess}. If it is a pair, put the row word,partner above it."
            warnings.warn(message, stacklevel=3)
    pairs, faulty = [], []
    for pair in as_pairs(given):
        keys = set(map(phrase_key, pair))
        if len(keys) == 2 and all(keys):
            pairs.append(pair)
        elif any(keys):
            faulty.append(pair)
    if not 0 < len(pairs) <= MAX_PAIRS:
        raise ValueError(
            f"Give from 1 to {MAX_PAIRS:,} pairs of two different words, like ('tea', 'coffee')."
        )
    if faulty:
        message = f"Skipped {len(faulty)} pair(s) without two different words: {faulty[:10]}."
        warnings.warn(message, stacklevel=3)
    return ListedTable(pairs)
