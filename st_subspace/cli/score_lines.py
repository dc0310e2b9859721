"""The `score` command on text files whose lines belong together: reading them, and the results."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from st_subspace.cli.checks import require_file
from st_subspace.files.lines import is_plain_text, read_lines
from st_subspace.files.writing import output_format, text_output, write_rows

Scored = list[tuple[list[str], list[Decimal]]]  # for each line, its texts and its scores


def count_lines(paths: Sequence[Path], encoding: str | None) -> int:
    """Blank lines count, since skipping one would pair every later line with the wrong text."""
    for path in paths:
        require_file(path)
    first, *others = [sum(1 for _ in read_lines(path, encoding)) for path in paths]
    for path, count in zip(paths[1:], others, strict=True):
        if count != first:
            raise ValueError(
                f"{paths[0]} has {first:,} line{'s' * (first != 1)}, and {path} has {count:,}. "
                "Give each file one line for each text. Blank lines count, also at the end."
            )
    if not first:
        raise ValueError(f"{paths[0]} is empty. Give files with a text on each line.")
    return first


def read_together(paths: Sequence[Path], encoding: str | None) -> Iterator[list[str]]:
    for lines in zip(*(read_lines(path, encoding) for path in paths), strict=True):
        yield [line.rstrip("\r\n") for line in lines]


def write_scores(
    batches: Iterable[Scored], files: int, names: Sequence[str], target: Path | None
) -> None:
    """Plain text gets the scores alone, line for line. A table gets the texts too."""
    if target is None or is_plain_text(target):
        with text_output(target) as file:
            for batch in batches:
                file.writelines("\t".join(map(str, scores)) + "\n" for _, scores in batch)
        return
    output_format(None, target)
    titles = ["candidate", "reference", *(f"reference_{n}" for n in range(2, files))]
    columns = dict.fromkeys(titles, pa.string()) | dict.fromkeys(names, pa.float64())
    rows = (
        [dict(zip(columns, [*texts, *scores], strict=True)) for texts, scores in batch]
        for batch in batches
    )
    write_rows(rows, columns, target)
