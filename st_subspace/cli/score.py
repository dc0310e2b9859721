"""Score two texts, each row of a file, or the lines of two files, from 0 to 2 (the same text)."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from st_subspace.cli import flags
from st_subspace.cli.flags import refuse_file_names, require_file
from st_subspace.files.lines import is_plain_text, read_lines
from st_subspace.files.writing import output_format, text_output, write_rows

if TYPE_CHECKING:
    from st_subspace.files.tables import Row
    from st_subspace.model.johnson import SubspaceJohnson

_USUAL_COLUMNS = ("sentence1", "sentence2")
_NAMES = ("subspace_johnson", "precision", "recall", "f1")
_ROWS_AT_ONCE, _ROWS_TO_FIT = 1024, 50_000
_CHARACTERS_AT_ONCE = 500_000
_TABLE_FLAGS = ("columns", "format", "header_line", "separator", "quotes", "sheet", "no_header")
_EXAMPLES = """examples:
  st-subspace score "A man plays guitar." "Someone is making music."
  st-subspace score --file pairs.csv --columns question answer --output scored.csv
  st-subspace score --lines hyp.txt ref.txt --prf"""

Scored = list[tuple[list[str], list[Decimal]]]  # for each line, its texts and its scores


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument_group("what to score").add_argument
    add("texts", nargs="*", metavar="TEXT", help="a text, and one or more references")
    add("--file", type=Path, help="a CSV, TSV, JSONL or Parquet file of pairs")
    add(
        "--columns",
        nargs="+",
        help="a text and its references (sentence1 and sentence2, or the only two text columns)",
    )
    add(
        "--lines",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="a file with a text on each line, and one or more files with their references",
    )
    add = parser.add_argument_group("the scores").add_argument
    add("--output", type=Path, help="a file to write (standard output)")
    add("--prf", action="store_true", help="add precision, recall and F1")
    add("--idf", action="store_true", help="weigh by rarity among the references")
    add("--rescale", action="store_true", help="move unrelated sentences to 0")
    add("--calibrate", action="store_true", help="on the file's texts, first")
    flags.add_file_arguments(parser)
    flags.add_model_arguments(parser)


def run(options: Namespace) -> None:
    sources = [source for source in (options.texts, options.file, options.lines) if source]
    lists = options.texts, options.columns, options.lines
    if len(sources) != 1 or any(len(given) == 1 for given in lists if given):
        raise ValueError(
            "Give two texts, each in quotes; or --file, with two --columns or none; or --lines "
            "with two files."
        )
    if options.file:
        _score_file(options)
    elif options.lines:
        _score_lines(options)
    elif options.output or options.columns or options.calibrate:
        raise ValueError(
            "--output, --columns and --calibrate need --file. Text files need --lines."
        )
    elif len(options.texts) > 2 and not any(" " in text for text in options.texts):
        raise ValueError(f"Got {len(options.texts)} single words. Put each text in quotes.")
    else:
        refuse_file_names(options.texts, "To score files line by line, put --lines before them.")
        (scores,) = _scores(flags.load_model(options), [options.texts], options.idf, options)
        labels = [f"{name}\t" for name in _NAMES] if options.prf else [""]
        print(*(f"{label}{score}" for label, score in zip(labels, scores, strict=True)), sep="\n")


def _score_file(options: Namespace) -> None:
    import pyarrow as pa

    from st_subspace.files.writing import output_format, write_arrow, write_table
    from st_subspace.notices import warn_once

    table = flags.open_table(options.file, options, options.columns or _USUAL_COLUMNS)
    kind = output_format(table, options.output)
    first, *others = table.text_columns(options.columns, _USUAL_COLUMNS)
    names = [table.unused(name) for name in _NAMES[: 4 if options.prf else 1]]

    def texts(row: "Row") -> list[str]:
        return [row.text(first), *(text for column in others for text in row.texts(column))]

    # Reading every row now also makes a missing text stop the job before it starts.
    sample = _sample(map(texts, table), table.length, options)

    def scored() -> Iterator[tuple[list["Row"], list[list[Decimal]]]]:
        score = _scorer(sample, options)
        for rows in flags.with_progress(table, _ROWS_AT_ONCE):
            yield rows, score(list(map(texts, rows)))

    def as_rows() -> Iterator[list[dict[str, Any]]]:
        for rows, scores in scored():
            added = (dict(zip(names, found, strict=True)) for found in scores)
            yield [row.cells | cells for row, cells in zip(rows, added, strict=True)]

    def as_tables() -> Iterator[pa.Table]:
        results = (found for _, scores in scored() for found in scores)
        for batch in table.record_batches(_ROWS_AT_ONCE):
            scores = list(islice(results, len(batch)))
            for n, name in enumerate(names):
                if kind == "parquet":
                    column = pa.array([float(found[n]) for found in scores], pa.float64())
                else:  # text shows all six decimals
                    column = pa.array([found[n] for found in scores], pa.decimal128(18, 6))
                batch = batch.append_column(name, column)
            yield pa.Table.from_batches([batch])

    added = dict.fromkeys(names, pa.float64())
    with warn_once():
        if table.format == "parquet":
            write_arrow(as_tables(), table, added, options.output)
        else:
            write_table(as_rows(), table, added, options.output)


def _score_lines(options: Namespace) -> None:
    from tqdm import tqdm

    pass
    from st_subspace.notices import warn_once
    from st_subspace.texts import in_batches

    if flag := next((name for name in _TABLE_FLAGS if getattr(options, name)), None):
        raise ValueError(f"--{flag.replace('_', '-')} goes with --file, and not with --lines.")
    count = count_lines(options.lines, options.encoding)
    sample = _sample(read_together(options.lines, options.encoding), count, options)

    def scored() -> Iterator[Scored]:
        score = _scorer(sample, options)
        lines = read_together(options.lines, options.encoding)
        shown = tqdm(lines, total=count, unit="line", delay=0.5)
        for rows in in_batches(
            shown, _ROWS_AT_ONCE, _CHARACTERS_AT_ONCE, lambda row: sum(map(len, row))
        ):
            yield list(zip(rows, score(rows), strict=True))

    with warn_once():
        write_scores(
            scored(), len(options.lines), _NAMES[: 4 if options.prf else 1], options.output
        )


def _sample(rows: Iterable[list[str]], count: int, options: Namespace) -> list[list[str]]:
    """Evenly spaced rows to fit on, if anything is to be fitted. Every row is read."""
    step, fits = count // _ROWS_TO_FIT + 1, options.idf or options.calibrate
    return [row for n, row in enumerate(rows) if fits and n % step == 0]


def _scorer(
    sample: list[list[str]], options: Namespace
) -> Callable[[list[list[str]]], list[list[Decimal]]]:
    model = flags.load_model(options)
    if options.calibrate:
        model.calibrate(text for row in sample for text in row)
    idf = options.idf and model.idf(text for row in sample for text in row[1:])
    return lambda rows: _scores(model, rows, idf, options)


def _scores(
    model: "SubspaceJohnson", rows: list[list[str]], idf: Any, options: Namespace
) -> list[list[Decimal]]:
    candidates, references = [row[0] for row in rows], [row[1:] for row in rows]
    found = model.score(
        candidates, references, idf=idf, rescale=options.rescale, batch_size=options.batch_size
    )
    columns = (column.tolist() for column in found[: 4 if options.prf else 1])
    return [[Decimal(f"{score:.6f}") for score in row] for row in zip(*columns, strict=True)]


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
