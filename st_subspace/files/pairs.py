"""Word pairs as users give them: in a list or a dict, or in a table with or without a header."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from st_subspace.texts import word_set

Pair = tuple[str, str]
GivenPairs = Iterable[object]  # in any form that `as_pairs` reads

# A first row is data, unless both cells are among these, with or without a number.
_TITLES = word_set("""
    word target targets source partner counterpart from to first second left right a b singular
    plural capital country antonym opposite masculine feminine input output present past
    nationality original replacement
""")


class PairFile(NamedTuple):
    pairs: list[tuple[str, list[str]]]
    guess: str | None  # what its first row was taken for, if the caller did not say


def read_pairs(
    path: Path, columns: Sequence[str] | None = None, header: bool | None = None, **reading: Any
) -> PairFile:
    """`reading` has more arguments for `Table`."""
    from st_subspace.files.header import fold
    from st_subspace.files.proposals import is_review, read_verdicts
    from st_subspace.files.tables import Table

    table, guess = Table(path, columns or (), header=header is not False, **reading), None
    if (first := table.first_row) and header is None and not reading.get("header_line"):
        titles = {fold(title).rstrip("0123456789") for title in first.cells}
        named = bool(columns) or len(table.titles) > 2 or titles <= _TITLES
        if not named:
            reading["header_line"] = first.line
            table = Table(path, header=False, **reading)
        guess = (
            f"Read the first row ({', '.join(first.cells)}) as a {'header' if named else 'pair'}"
        )
    if is_review(table):
        return PairFile([(first, [second]) for first, second in read_verdicts(table).kept], None)
    names = list(table.titles)
    usual = "word", "partner" if table.find("partner") and not table.find("target") else "target"
    if columns or len(names) != 2 or all(map(table.find, usual)):
        names = table.text_columns(columns, usual)
    return PairFile([(row.text(names[0]), row.texts(names[1])) for row in table], guess)


def as_pairs(values: GivenPairs) -> list[Pair]:
    """From (word, partner) or (word, partners), a mapping of those, or a two-column DataFrame."""
    if hasattr(values, "itertuples"):
        values = values.itertuples(index=False)
    pairs = []
    for row, value in enumerate(values.items() if isinstance(values, Mapping) else values):
        parts = []
        if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
            parts = list(value)
        word, partners = parts if len(parts) == 2 else (None, None)
        partners = list(partners) if isinstance(partners, list | tuple | set) else [partners]
        if not all(isinstance(one, str) for one in (word, *partners)):
            raise ValueError(f"Row {row} is {value!r:.80}. Give two words, like ('king', 'queen').")
        pairs += [(str(word).strip(), partner.strip()) for partner in sorted(partners)]
    return pairs
