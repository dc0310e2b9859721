"""Score two texts, or each row of a file, from 0 to 2 (the same text)."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli import options as shared

if TYPE_CHECKING:
    from st_subspace.files.tables import Row
    from st_subspace.sentences.model import SubspaceJohnson

_USUAL_COLUMNS = ("sentence1", "sentence2")
_NAMES = ("subspace_johnson", "precision", "recall", "f1")
_ROWS_AT_ONCE, _ROWS_TO_FIT = 1024, 50_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "texts", nargs="*", metavar="TEXT", help="a text, and one or more references"
    )
    parser.add_argument("--file", type=Path, help="a CSV, TSV, JSONL or Parquet file of pairs")
    parser.add_argument(
        "--columns",
        nargs="+",
        help="a text and its references (sentence1 and sentence2, or the only two text columns)",
    )
    parser.add_argument("--output", type=Path, help="a file to write (standard output)")
    parser.add_argument("--prf", action="store_true", help="add precision, recall and F1")
    parser.add_argument("--idf", action="store_true", help="weigh by rarity among the references")
    parser.add_argument("--rescale", action="store_true", help="move unrelated sentences to 0")
    parser.add_argument("--calibrate", action="store_true", help="on the file's texts, first")
    shared.add_file_arguments(parser)
    shared.add_model_arguments(parser)


def run(options: Namespace) -> None:
    if bool(options.file) == bool(options.texts) or 1 in map(
        len, (options.texts, options.columns or ())
    ):
        raise ValueError("Give two texts, each in quotes; or --file, with two --columns or none.")
    if options.file:
        _score_file(options)
    elif options.output or options.columns or options.calibrate:
        raise ValueError("--output, --columns and --calibrate need --file.")
    elif len(options.texts) > 2 and not any(" " in text for text in options.texts):
        raise ValueError(f"Got {len(options.texts)} single words. Put each text in quotes.")
    else:
        (scores,) = _scores(shared.load_model(options), [options.texts], options.idf, options)
        labels = [f"{name}\t" for name in _NAMES] if options.prf else [""]
        print(*(f"{label}{score}" for label, score in zip(labels, scores, strict=True)), sep="\n")


def _score_file(options: Namespace) -> None:
    import pyarrow as pa

    from st_subspace.encoding.notices import warn_once
    from st_subspace.files.writing import output_format, write_arrow, write_table

    table = shared.open_table(options.file, options, options.columns or _USUAL_COLUMNS)
    kind = output_format(table, options.output)
    first, *others = table.text_columns(options.columns, _USUAL_COLUMNS)
    names = [table.unused(name) for name in _NAMES[: 4 if options.prf else 1]]

    def texts(row: "Row") -> list[str]:
        return [row.text(first), *(text for column in others for text in row.texts(column))]

    # Reading every row now also makes a missing text stop the job before it starts.
    step = table.length // _ROWS_TO_FIT + 1
    fits = options.idf or options.calibrate
    sample = [found for n, found in enumerate(map(texts, table)) if fits and n % step == 0]

    def scored() -> Iterator[tuple[list["Row"], list[list[Decimal]]]]:
        model = shared.load_model(options)
        if options.calibrate:
            model.calibrate(text for found in sample for text in found)
        idf = options.idf and model.idf(text for found in sample for text in found[1:])
        for rows in shared.with_progress(table, _ROWS_AT_ONCE):
            yield rows, _scores(model, list(map(texts, rows)), idf, options)

    def as_rows() -> Iterator[list[dict[str, Any]]]:
        for rows, scores in scored():
            added = (dict(zip(names, found, strict=True)) for found in scores)
            yield [row.cells | cells for row, cells in zip(rows, added, strict=True)]

    def as_tables() -> Iterator[pa.Table]:
        results = (found for _, scores in scored() for found in scores)
        for batch in table.record_batches(_ROWS_AT_ONCE):
            scores = list(islice(results, len(batch)))
            for n, name in enumerate(names):
                column = pa.array([float(found[n]) for found in scores], pa.float64())
                batch = batch.append_column(name, column)
            yield pa.Table.from_batches([batch])

    added = dict.fromkeys(names, pa.float64())
    with warn_once():
        if table.format == kind == "parquet":
            write_arrow(as_tables(), table, added, options.output)
        else:
            write_table(as_rows(), table, added, options.output)


def _scores(
    model: "SubspaceJohnson", rows: list[list[str]], idf: Any, options: Namespace
) -> list[list[Decimal]]:
    candidates, references = [row[0] for row in rows], [row[1:] for row in rows]
    found = model.score(
        candidates, references, idf=idf, rescale=options.rescale, batch_size=options.batch_size
    )
    columns = (column.tolist() for column in found[: 4 if options.prf else 1])
    return [[Decimal(f"{score:.6f}") for score in row] for row in zip(*columns, strict=True)]
