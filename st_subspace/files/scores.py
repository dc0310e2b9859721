"""Write scores as new columns of a table, or as a line for each line of the input."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from st_subspace.files.lines import is_plain_text
from st_subspace.files.tables import Row, Table
from st_subspace.files.writing import (
    output_format,
    text_output,
    write_arrow,
    write_rows,
    write_table,
)

ScoredRows = list[tuple[Row, list[float]]]
ScoredLines = list[tuple[list[str], list[float]]]  # a line of each file, and their scores


def write_scored_rows(
    batches: Iterable[ScoredRows], source: Table, names: Sequence[str], target: Path | None
) -> None:
    """Write the `source` table with a new column for each score in `names`.

    `batches` hold the source's rows in order, with their scores. A `target` of None is standard
    output.
    """
    to_parquet = output_format(source, target) == "parquet"
    added = {source.unused(name): pa.float64() for name in names}

    def as_rows() -> Iterator[list[dict[str, Any]]]:
        for batch in batches:
            yield [
                row.cells | dict(zip(added, _rounded(scores), strict=True)) for row, scores in batch
            ]

    def as_tables() -> Iterator[pa.Table]:
        all_scores = (_rounded(scores) for batch in batches for _, scores in batch)
        for rows in source.record_batches(1024):
            batch_scores = list(islice(all_scores, len(rows)))
            for index, name in enumerate(added):
                if to_parquet:
                    column = pa.array(
                        [float(scores[index]) for scores in batch_scores], pa.float64()
                    )
                else:  # unlike a float, a decimal prints its trailing zeros, as in 0.500000
                    column = pa.array(
                        [scores[index] for scores in batch_scores], pa.decimal128(18, 6)
                    )
                rows = rows.append_column(name, column)
            yield pa.Table.from_batches([rows])

    if source.format == "parquet":
        write_arrow(as_tables(), source, added, target)
    else:
        write_table(as_rows(), source, added, target)


def write_scored_lines(
    batches: Iterable[ScoredLines], files: int, names: Sequence[str], target: Path | None
) -> None:
    """Write the scores of texts that were read line by line from a number of `files`.

    Standard output (a `target` of None) and .txt files get only the scores, separated by tabs. A
    table gets the texts too, and a column for each score in `names`.
    """
    if target is None or is_plain_text(target):
        with text_output(target) as file:
            for batch in batches:
                file.writelines("\t".join(map(str, _rounded(scores))) + "\n" for _, scores in batch)
        return
    titles = ["candidate", "reference", *(f"reference_{number}" for number in range(2, files))]
    columns = dict.fromkeys(titles, pa.string()) | dict.fromkeys(names, pa.float64())
    rows = (
        [dict(zip(columns, [*texts, *_rounded(scores)], strict=True)) for texts, scores in batch]
        for batch in batches
    )
    write_rows(rows, columns, target)


def _rounded(scores: list[float]) -> list[Decimal]:
    """Return the scores with exactly six decimals."""
    return [Decimal(f"{score:.6f}") for score in scores]
