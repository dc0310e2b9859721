"""Find a table's words and phrases in a text."""

from collections.abc import Iterator
from typing import NamedTuple

from st_subspace.augment.pairs import Entry, PairTable
from st_subspace.augment.tokens import Tokens


class Candidate(NamedTuple):
    """The tokens from `start` to `stop` spell the entry's word."""

    start: int
    stop: int
    entry: Entry


def candidates(tokens: Tokens, table: PairTable) -> Iterator[Candidate]:
    """From left to right, the longest phrase first, and never overlapping."""
    done, words = 0, tokens.lower
    for start in [place for place, word in enumerate(words) if word in table.longest]:
        if start < done:
            continue
        for stop in range(min(start + table.longest[words[start]], len(words)), start, -1):
            entry = table.entries.get(" ".join(words[start:stop]))
            if entry and not any(tokens.gap(n).strip(" \xa0") for n in range(start + 1, stop)):
                yield Candidate(start, stop, entry)
                done = stop
                break
