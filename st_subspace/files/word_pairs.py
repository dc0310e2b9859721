"""Read users' pairs and groups of words, and the table in which they review proposed pairs."""

from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from st_subspace.files.header import fold
from st_subspace.files.tables import Row, Table, plain
from st_subspace.files.writing import FORMULA_START, write_rows
from st_subspace.saving.staging import PathLike
from st_subspace.texts import word_set

_YES = word_set("yes y true 1 1.0")
_NO = word_set("no n false 0 0.0")

Pair = tuple[str, str]
GivenPairs = Iterable[object]  # in any form that `as_pairs` reads
GivenGroups = Mapping[str, Iterable[str | None]]

# The first row of a two-column file is a header only if both cells are among these words.
# A number may follow them, as in word1.
_PAIR_TITLES = word_set("""
    word target targets source partner counterpart from to first second left right a b singular
    plural capital country antonym opposite masculine feminine input output present past
    nationality original replacement
""")
_NOTE_TITLES = word_set("note remark comment description")


class Proposal(NamedTuple):
    """A row of the review table: a pair of words, and whether it should be kept."""

    first: str
    second: str
    confidence: float
    proposed_by: str  # "user" or "mirror"
    keep: bool


class Verdicts(NamedTuple):
    """The pairs that a user kept and rejected in a review table."""

    kept: list[Pair]
    rejected: list[Pair]


def write_proposals(proposals: Iterable[Proposal], path: PathLike) -> None:
    """Write a review table, in which a user marks each pair with yes or no under `keep`."""
    rows = [
        proposal._asdict()
        | {"confidence": round(proposal.confidence, 2), "keep": "yes" if proposal.keep else "no"}
        for proposal in proposals
    ]
    columns = dict.fromkeys(Proposal._fields, pa.string()) | {"confidence": pa.float64()}
    write_rows([rows], columns, Path(path))


def is_review(table: Table) -> bool:
    """Return whether the table has the essential columns of one that `write_proposals` wrote."""
    has_pairs = all(map(table.find, ("first", "second")))
    return has_pairs and table.find_first(("keep", "proposed_by")) is not None


def read_verdicts(table: Table) -> Verdicts:
    """Return a review table's kept and rejected pairs. Without a `keep` column, all are kept."""
    first, second = table.require("first"), table.require("second")
    keep = table.find("keep")
    verdicts = Verdicts([], [])
    for row in table:
        pair = _word(row, first), _word(row, second)
        if keep is None or _is_kept(row, keep):
            verdicts.kept.append(pair)
        else:
            verdicts.rejected.append(pair)
    return verdicts


def _is_kept(row: Row, column: str) -> bool:
    """Return whether the cell says yes. So does an empty cell, so a new row needs only words."""
    value = plain(row.cells.get(column))
    answer = "" if value is None else str(value).strip().lower()
    if answer and answer not in _YES | _NO:
        raise ValueError(f"{row.place} has {value!r:.60} in {column!r}. Write yes or no there.")
    return answer not in _NO


def _word(row: Row, column: str) -> str:
    """Return the word in a cell, without the apostrophe that escaped a formula. Raise if blank."""
    word = row.text(column).strip()
    if not word:
        raise ValueError(f"{row.place} has no word in {column!r}. Fill it or drop the row.")
    return word[1:] if word[0] == "'" and FORMULA_START.match(word, 1) else word


class FirstRowGuess(NamedTuple):
    """Whether a file's first row was taken for a header or for a pair. It prints as a sentence."""

    cells: list[str]
    is_header: bool

    def __str__(self) -> str:
        role = "header" if self.is_header else "pair"
        return f"Read the first row ({', '.join(self.cells)}) as a {role}"


class PairFile(NamedTuple):
    """Each word of a file with its partners, and any guess that was made about the first row."""

    pairs: list[tuple[str, list[str]]]
    guess: FirstRowGuess | None


def read_pairs(
    path: Path, columns: Sequence[str] | None = None, header: bool | None = None, **reading: Any
) -> PairFile:
    """Read pairs from two `columns` of a table, or the kept pairs of a review table.

    If `header` is None, the first row is a header when `columns` are named, when the file has over
    two columns, or when its cells are usual titles such as "word" and "partner". `reading` holds
    keyword arguments for `Table`.
    """
    table = Table(path, columns or (), header=header is not False, **reading)
    first_row = table.first_row
    guess = None
    if first_row and header is None and not reading.get("header_line"):
        titles = {fold(title).rstrip("0123456789") for title in first_row.cells}
        is_header = bool(columns) or len(table.titles) > 2 or titles <= _PAIR_TITLES
        if not is_header:
            reading["header_line"] = first_row.line
            table = Table(path, header=False, **reading)
        guess = FirstRowGuess(first_row.cells, is_header)
    if is_review(table):
        return PairFile([(first, [second]) for first, second in read_verdicts(table).kept], None)
    names = list(table.titles)
    usual = _usual_columns(table)
    if columns or len(names) != 2 or all(map(table.find, usual)):
        names = table.text_columns(columns, usual)
    return PairFile([(row.text(names[0]), row.texts(names[1])) for row in table], guess)


def _usual_columns(table: Table) -> Pair:
    """Return the titles to look for in a file of pairs: word, and target or partner."""
    return "word", "partner" if table.find("partner") and not table.find("target") else "target"


def holds_groups(path: Path) -> bool:
    """Return whether the table holds three or more groups of words, as opposed to pairs."""
    table = Table(path)
    if len(table.titles) <= 2 or is_review(table) or all(map(table.find, _usual_columns(table))):
        return False
    return len(_word_columns(table)) > 2


def _word_columns(table: Table) -> dict[str, list[str]]:
    """Return the cells of each column that has letters, with "" for a missing cell."""
    columns: dict[str, list[str]] = {key: [] for key in table.titles}
    for row in table:
        for key, words in columns.items():
            value = plain(row.cells.get(key))
            words.append("" if _is_missing(value) else str(value))
    return {key: words for key, words in columns.items() if any(map(str.isalpha, "".join(words)))}


def _is_missing(value: object) -> bool:
    """Return whether the value is None or NaN, which pandas puts in empty cells."""
    return value is None or value != value


def read_groups(path: Path, **reading: Any) -> dict[str, list[str]]:
    """Return each group's words from a table whose header names the groups.

    Raises ValueError if a column seems to hold notes. `reading` holds keyword arguments for
    `Table`.
    """
    table = Table(path, **reading)
    columns = _word_columns(table)
    names = [table.titles[key].strip() for key in columns]
    if len(names) < 2 or not all(names) or len(set(names)) < len(names):
        raise ValueError(
            f"{path} needs a header with a different name for each of two or more groups, and "
            f"their words below it. Its first row has {list(table.titles.values())!r:.200}."
        )
    groups = dict(zip(names, columns.values(), strict=True))
    # A column is taken for notes if its title says so. Among three or more columns, so is any with
    # under half as many distinct words as the fullest.
    counts = {name: len(set(map(str.strip, words)) - {""}) for name, words in groups.items()}
    largest_count = max(counts.values())
    for name, count in counts.items():
        is_sparse = len(groups) > 2 and 2 * count < largest_count
        if is_sparse or fold(name).removesuffix("s") in _NOTE_TITLES:
            cause = "its cells repeat or are mostly empty" if is_sparse else "its title says so"
            raise ValueError(
                f"The column {name!r} of {path} seems to hold notes, and not a group's words: "
                f"{cause}. Remove it, or if it is a group, give from_groups a dict of the lists."
            )
    return groups


def as_groups(given: GivenGroups) -> dict[str, list[str]]:
    """Check a mapping or a DataFrame of groups, and return each group's list of words.

    The lists must be of equal length. A missing word becomes "".
    """
    if not hasattr(given, "items"):
        raise TypeError(
            "Give a dict from each group's name to its words, like {'tea': ['tea'], 'wine': "
            f"['wine']}}, or the path of a table, not {type(given).__name__}."
        )
    groups = {}
    for name, group_words in given.items():
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"A group's name must be a word, not {name!r}.")
        if isinstance(group_words, str | Set | Mapping) or not isinstance(group_words, Iterable):
            raise ValueError(f"Give the words of {name!r} as a list, not as {group_words!r:.60}.")
        words = ["" if _is_missing(word) else word for word in group_words]
        if non_words := [word for word in words if not isinstance(word, str)]:
            raise ValueError(f"{name!r} has {non_words[0]!r:.60}, which is not a word.")
        groups[name] = [str(word).strip() for word in words]
    if len(set(map(len, groups.values()))) > 1:
        lengths = ", ".join(f"{name!r} has {len(words)}" for name, words in groups.items())
        raise ValueError(
            f"The groups' lists must be of equal length, but {lengths:.300}. Put None where a "
            "group has no word."
        )
    return groups


def as_pairs(values: GivenPairs) -> list[Pair]:
    """Return a flat list of (word, partner) pairs, or raise if an item is not a pair of words.

    `values` may hold (word, partner) or (word, partners), be a mapping of those, or be a DataFrame
    with two columns.
    """
    if hasattr(values, "itertuples"):
        values = values.itertuples(index=False)
    pairs = []
    for row, value in enumerate(values.items() if isinstance(values, Mapping) else values):
        parts = []
        if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
            parts = list(value)
        word, partners = parts if len(parts) == 2 else (None, None)
        partners = list(partners) if isinstance(partners, list | tuple | set) else [partners]
        if not all(isinstance(item, str) for item in (word, *partners)):
            raise ValueError(f"Row {row} is {value!r:.80}. Give two words, like ('king', 'queen').")
        pairs += [(str(word).strip(), partner.strip()) for partner in sorted(partners)]
    return pairs
