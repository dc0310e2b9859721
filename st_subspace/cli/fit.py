"""Learn an attribute from a file of word pairs, report on it, and save it."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from st_subspace.cli import options as shared
from st_subspace.texts import word_set

# A first row is data, unless both cells are among these, with or without a number.
_TITLES = word_set("""
    word target targets source partner counterpart from to first second left right a b singular
    plural capital country antonym opposite masculine feminine input output present past
    nationality
""")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pairs", type=Path, help="a CSV, TSV, JSONL, Parquet or Excel file")
    parser.add_argument("--output", type=Path, required=True, help="the folder to save in")
    parser.add_argument("--columns", nargs=2, metavar=("A", "B"), help="if there are more than two")
    parser.add_argument("--header", action=BooleanOptionalAction, help="is the first row a header?")
    parser.add_argument("--invariant", type=Path, help="words that must stay, one on each line")
    parser.add_argument(
        "--stability", type=float, default=0.995, help="share of other words to keep (%(default)s)"
    )
    parser.add_argument(
        "--method",
        choices=["gated", "single", "parameterized", "shared"],
        default="gated",
        help="the default, or a published model",
    )
    parser.add_argument("--steps", type=shared.positive, help="of a published model's training")
    for flag, text in (("--pin", "always flip these two"), ("--block", "never flip these two")):
        parser.add_argument(flag, nargs=2, action="append", default=[], metavar="WORD", help=text)
    parser.add_argument("--seed", type=int, default=0)
    shared.add_layout_arguments(parser)
    shared.add_vector_arguments(parser)


def run(options: Namespace) -> None:
    from st_subspace.files.lines import read_lines
    from st_subspace.reflection.networks import Training
    from st_subspace.reflection.reflector import Reflector

    pairs = _read_pairs(options)
    invariant = options.invariant and list(
        map(str.strip, read_lines(options.invariant, options.encoding))
    )
    reflector = Reflector.fit(
        pairs,
        shared.load_vectors(options),
        invariant,
        method=options.method,
        stability=options.stability,
        seed=options.seed,
        training=options.steps and Training(steps=options.steps),
    )
    for pair in options.pin:
        reflector.pin(*pair)
    for pair in options.block:
        reflector.block(*pair)
    reflector.save_pretrained(options.output)
    print(reflector.report())


def _read_pairs(options: Namespace) -> list[tuple[str, list[str]]]:
    from st_subspace.files.header import fold
    from st_subspace.files.tables import Table

    reading, expected = shared.table_options(options), options.columns or ()
    table = Table(options.pairs, expected, header=options.header is not False, **reading)
    if (first := table.first_row) and options.header is None and not options.header_line:
        titles = {fold(title).rstrip("0123456789") for title in first.cells}
        named = bool(options.columns) or len(table.titles) > 2 or titles <= _TITLES
        if not named:
            reading["header_line"] = first.line
            table = Table(options.pairs, header=False, **reading)
        kind, flag = ("a header", "--no-header") if named else ("a pair", "--header")
        shown = ", ".join(first.cells)
        print(f"Read the first row ({shown}) as {kind}; {flag} changes that.", file=sys.stderr)
    columns = list(table.titles)
    if options.columns or len(columns) != 2 or (table.find("word") and table.find("target")):
        columns = table.text_columns(options.columns, ("word", "target"))
    return [(row.text(columns[0]), row.texts(columns[1])) for row in table]
