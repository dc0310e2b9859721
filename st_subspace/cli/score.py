"""Score two texts, each row of a file, or the lines of two files, from 0 to 2 (the same text)."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.cli.parsing import Parser
from st_subspace.files.lines import count_lines, read_together
from st_subspace.notices import warn_once

if TYPE_CHECKING:
    from st_subspace.files.scores import ScoredLines, ScoredRows
    from st_subspace.files.tables import Row

_USUAL_COLUMNS = ("sentence1", "sentence2")
_SCORE_NAMES = ("subspace_johnson", "precision", "recall", "f1")
_ROWS_PER_BATCH = 1024
_MAX_SAMPLE_ROWS = 50_000  # for fitting IDF weights or a calibration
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


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s (TEXT TEXT ... | --file PATH | --lines FILE FILE ...) [options]"
    parser.epilog = _EXAMPLES
    add = parser.common.add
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
    add("--output", type=Path, help="a file to write (standard output)")
    add = parser.section("the scores").add
    add("--prf", action="store_true", help="add precision, recall and F1")
    add("--idf", action="store_true", help="weigh by rarity among the references")
    add("--rescale", action="store_true", help="move unrelated sentences to 0")
    add("--calibrate", action="store_true", help="on the file's texts, first")
    flags.add_file_arguments(parser)
    flags.add_model_arguments(parser)


def run(options: Namespace) -> None:
    """Score the texts, the rows of --file or the lines of --lines, whichever was given."""
    sources = [source for source in (options.texts, options.file, options.lines) if source]
    lacks_reference = any(
        len(values or ()) == 1 for values in (options.texts, options.columns, options.lines)
    )
    if len(sources) != 1 or lacks_reference:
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
    """Print the scores of the first text on the command line against the others."""
    if options.output or options.columns or options.calibrate:
        raise ValueError(
            "--output, --columns and --calibrate need --file. Text files need --lines."
        )
    if len(options.texts) > 2 and not any(" " in text for text in options.texts):
        raise ValueError(f"Got {len(options.texts)} single words. Put each text in quotes.")
    flags.refuse_file_names(options.texts, "To score files line by line, put --lines before them.")
    score = _load_scorer([options.texts], options)
    (scores,) = score([options.texts])
    for name, value in zip(_score_names(options), scores, strict=True):
        print(f"{name}\t{value:.6f}" if options.prf else f"{value:.6f}")


def _score_file(options: Namespace) -> None:
    """Write the rows of --file with their scores as added columns."""
    from tqdm import tqdm

    from st_subspace.files.scores import write_scored_rows
    from st_subspace.files.tables import Table

    table = Table(options.file, options.columns or _USUAL_COLUMNS, **flags.file_options(options))
    candidate_column, *reference_columns = table.text_columns(options.columns, _USUAL_COLUMNS)

    def texts(row: "Row") -> Texts:
        row_texts = [row.text(candidate_column)]
        for column in reference_columns:
            row_texts += row.texts(column)
        return row_texts

    # Reading every row now also makes a missing text stop the job before it starts.
    sample = _sample_for_fitting(map(texts, table), table.length, options)

    def scored_batches() -> Iterator["ScoredRows"]:
        score = _load_scorer(sample, options)
        with tqdm(total=table.length, unit="row", delay=0.5) as progress:
            for rows in table.batches(_ROWS_PER_BATCH):
                scores = score([texts(row) for row in rows])
                yield list(zip(rows, scores, strict=True))
                progress.update(len(rows))

    with warn_once():
        write_scored_rows(scored_batches(), table, _score_names(options), options.output)


def _score_lines(options: Namespace) -> None:
    """Write the scores of each line of the first file against the same line of the others."""
    from tqdm import tqdm

    from st_subspace.files.scores import write_scored_lines
    from st_subspace.texts import in_batches

    for name, flag in _TABLE_FLAGS.items():
        if getattr(options, name):
            raise ValueError(f"{flag} goes with --file, and not with --lines.")
    for path in options.lines:
        if not path.is_file():  # a pipe will not do, since each file is read three times
            raise FileNotFoundError(f"{path} is not a file. Check the path.")
    count = count_lines(options.lines, options.encoding)
    sample = _sample_for_fitting(read_together(options.lines, options.encoding), count, options)

    def characters(texts: Texts) -> int:
        return sum(map(len, texts))

    def scored_batches() -> Iterator["ScoredLines"]:
        score = _load_scorer(sample, options)
        lines = read_together(options.lines, options.encoding)
        progress = tqdm(lines, total=count, unit="line", delay=0.5)
        for rows in in_batches(progress, _ROWS_PER_BATCH, size=characters):
            yield list(zip(rows, score(rows), strict=True))

    with warn_once():
        write_scored_lines(
            scored_batches(), len(options.lines), _score_names(options), options.output
        )


def _score_names(options: Namespace) -> tuple[str, ...]:
    """Return the names of the scores to show: the similarity, and with --prf three more."""
    return _SCORE_NAMES if options.prf else _SCORE_NAMES[:1]


def _sample_for_fitting(rows: Iterable[Texts], count: int, options: Namespace) -> list[Texts]:
    """Return up to 50,000 evenly spaced rows for --idf or --calibrate, and none without them.

    All `count` rows are read either way.
    """
    step = count // _MAX_SAMPLE_ROWS + 1
    needs_sample = options.idf or options.calibrate
    return [row for position, row in enumerate(rows) if needs_sample and position % step == 0]


def _load_scorer(
    sample: list[Texts], options: Namespace
) -> Callable[[list[Texts]], list[list[float]]]:
    """Load the model, fit it on `sample`, and return a function from rows to their scores."""
    model = flags.load_model(options)
    if options.calibrate:
        model.calibrate(text for row in sample for text in row)
    idf = options.idf and model.idf(text for row in sample for text in row[1:])

    def score(rows: list[Texts]) -> list[list[float]]:
        candidates = [row[0] for row in rows]
        references = [row[1:] for row in rows]
        all_scores = model.score(
            candidates, references, idf=idf, rescale=options.rescale, batch_size=options.batch_size
        )
        columns = [column.tolist() for column in all_scores[: len(_score_names(options))]]
        return [list(scores) for scores in zip(*columns, strict=True)]

    return score
