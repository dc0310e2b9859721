"""Score two texts, or each row of a file, from 0 to 2 (the same text)."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli import options as shared

if TYPE_CHECKING:
    from st_subspace.sentences.model import SubspaceJohnson

_USUAL_COLUMNS = ("sentence1", "sentence2")
_ROWS_AT_ONCE = 1024


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="two texts")
    parser.add_argument("--file", type=Path, help="a CSV, TSV, JSONL or Parquet file of pairs")
    parser.add_argument(
        "--columns",
        nargs=2,
        metavar=("A", "B"),
        help="(sentence1 and sentence2, or the only two text columns)",
    )
    parser.add_argument("--output", type=Path, help="a file to write (standard output)")
    shared.add_file_arguments(parser)
    shared.add_model_arguments(parser)


def run(options: Namespace) -> None:
    if len(options.texts) != (0 if options.file else 2):
        raise ValueError("Give two texts, each in quotes, or --file and no texts.")
    if options.file:
        _score_file(options)
    elif options.output or options.columns:
        raise ValueError("--output and --columns need --file.")
    else:
        first, second = options.texts
        print(*_scores(shared.load_model(options), [first], [second], options))


def _score_file(options: Namespace) -> None:
    import pyarrow as pa

    from st_subspace.files.writing import write_table
    from st_subspace.sentences.notices import warn_once

    table = shared.open_table(options.file, options, options.columns or _USUAL_COLUMNS)
    columns = table.text_columns(options.columns, _USUAL_COLUMNS)
    for row in table:  # a missing text stops the job now, not hours in
        for column in columns:
            row.text(column)
    name = table.unused("subspace_johnson")

    def scored() -> Iterator[list[dict[str, Any]]]:
        model = shared.load_model(options)
        for rows in shared.with_progress(table, _ROWS_AT_ONCE):
            first, second = ([row.text(column) for row in rows] for column in columns)
            scores = _scores(model, first, second, options)
            yield [row.cells | {name: score} for row, score in zip(rows, scores, strict=True)]

    with warn_once():
        write_table(scored(), table, {name: pa.float64()}, options.output)


def _scores(
    model: "SubspaceJohnson", first: list[str], second: list[str], options: Namespace
) -> list[Decimal]:
    tokens = model.encode(first + second, batch_size=options.batch_size, convert_to_numpy=False)
    scores = model.similarity_pairwise(tokens[: len(first)], tokens[len(first) :])
    return [Decimal(f"{score:.6f}") for score in scores.tolist()]
