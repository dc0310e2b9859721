"""Learn an attribute from a file of word pairs, report on it, and save it."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from st_subspace.cli import options as shared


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
    from st_subspace.files.pairs import read_pairs

    reading = shared.table_options(options)
    pairs, guess = read_pairs(options.pairs, options.columns, options.header, **reading)
    if guess:
        flag = "--no-header" if guess.endswith("header") else "--header"
        print(f"{guess}; {flag} changes that.", file=sys.stderr)
    return pairs
