"""Score two texts, each row of a file, or the lines of two files, from 0 to 2 (the same text)."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.files.lines import count_lines, read_together
from st_subspace.notices import warn_once

if TYPE_CHECKING:
    from st_subspace.files.scores import ScoredLines, ScoredRows
    from st_subspace.files.tables import Row

_USUAL_COLUMNS = ("sentence1", "sentence2")
_NAMES = ("subspace_johnson", "precision", "recall", "f1")
_ROWS_AT_ONCE, _ROWS_TO_FIT = 1024, 50_000
_CHARACTERS_AT_ONCE = 500_000
_TABLE_FLAGS = {  # by their `dest`
    "columns": "--columns",
    "format": "--format",
    "header_line": "--header-line",
    "separator": "--separator",
    "quoted": "--quotes",
    "sheet": "--sheet",
    "no_header": "--no-header",
}
_EXAMPLES = """examples:
  st-subspace score "A man plays guitar." "Someone is making music."
  st-subspace score --file pairs.csv --columns question answer --output scored.csv
  st-subspace score --lines hyp.txt ref.txt --prf"""

Texts = list[str]  # a candidate, and then its references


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
    else:
        _score_texts(options)


def _score_texts(options: Namespace) -> None:
    if options.output or options.columns or options.calibrate:
        raise ValueError(
            "--output, --columns and --calibrate need --file. Text files need --lines."
        )
    if len(options.texts) > 2 and not any(" " in text for text in options.texts):
        raise ValueError(f"Got {len(options.texts)} single words. Put each text in quotes.")
    flags.refuse_file_names(options.texts, "To score files line by line, put --lines before them.")
    score = _scorer([options.texts], options)
    (scores,) = score([options.texts])
    for name, value in zip(_names(options), scores, strict=True):
        print(f"{name}\t{value:.6f}" if options.prf else f"{value:.6f}")


def _score_file(options: Namespace) -> None:
    from st_subspace.files.scores import write_scored_rows
    from st_subspace.files.writing import output_format

    table = flags.open_table(options.file, options, options.columns or _USUAL_COLUMNS)
    output_format(table, options.output)  # refuses a bad name before the rows are read
    first, *others = table.text_columns(options.columns, _USUAL_COLUMNS)

    def texts(row: "Row") -> Texts:
        return [row.text(first), *(text for column in others for text in row.texts(column))]

    # Reading every row now also makes a missing text stop the job before it starts.
    sample = _sample(map(texts, table), table.length, options)

    def scored() -> Iterator["ScoredRows"]:
        score = _scorer(sample, options)
        for rows in flags.with_progress(table, _ROWS_AT_ONCE):
            yield list(zip(rows, score(list(map(texts, rows))), strict=True))

    with warn_once():
        write_scored_rows(scored(), table, _names(options), options.output)


def _score_lines(options: Namespace) -> None:
    from tqdm import tqdm

    from st_subspace.files.scores import write_scored_lines
    from st_subspace.texts import in_batches

    for name, flag in _TABLE_FLAGS.items():
        if getattr(options, name):
            raise ValueError(f"{flag} goes with --file, and not with --lines.")
    for path in options.lines:
        flags.require_file(path)
    count = count_lines(options.lines, options.encoding)
    sample = _sample(read_together(options.lines, options.encoding), count, options)

    def characters(texts: Texts) -> int:
        return sum(map(len, texts))

    def scored() -> Iterator["ScoredLines"]:
        score = _scorer(sample, options)
        lines = read_together(options.lines, options.encoding)
        shown = tqdm(lines, total=count, unit="line", delay=0.5)
        for rows in in_batches(shown, _ROWS_AT_ONCE, _CHARACTERS_AT_ONCE, characters):
            yield list(zip(rows, score(rows), strict=True))

    with warn_once():
        write_scored_lines(scored(), len(options.lines), _names(options), options.output)


def _names(options: Namespace) -> tuple[str, ...]:
    return _NAMES if options.prf else _NAMES[:1]


def _sample(rows: Iterable[Texts], count: int, options: Namespace) -> list[Texts]:
    """Evenly spaced rows to fit on, if anything is to be fitted. Every row is read."""
    step, fits = count // _ROWS_TO_FIT + 1, options.idf or options.calibrate
    return [row for n, row in enumerate(rows) if fits and n % step == 0]


def _scorer(sample: list[Texts], options: Namespace) -> Callable[[list[Texts]], list[list[float]]]:
    """Load the model and fit it on the `sample`. The result gives each row the scores asked for."""
    model = flags.load_model(options)
    if options.calibrate:
        model.calibrate(text for row in sample for text in row)
    idf = options.idf and model.idf(text for row in sample for text in row[1:])

    def score(rows: list[Texts]) -> list[list[float]]:
        candidates, references = [row[0] for row in rows], [row[1:] for row in rows]
        found = model.score(
            candidates, references, idf=idf, rescale=options.rescale, batch_size=options.batch_size
        )
        columns = [column.tolist() for column in found[: len(_names(options))]]
        return [list(scores) for scores in zip(*columns, strict=True)]

    return score
