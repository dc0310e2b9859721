"""Learn an attribute from a file of word pairs or sentence pairs, report on it, and save it."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.cli.flags import check_output, require_file
from st_subspace.display import printable

if TYPE_CHECKING:
    from st_subspace.files.word_pairs import Verdicts

_EXAMPLES = """examples:
  st-subspace fit pairs.csv --output my-attribute --proposals review.csv
  st-subspace fit review.csv --output my-attribute  # after you have edited the proposals
  st-subspace fit sentences.csv --output spanish  # sentences and their rewrites"""
_LEAST_WORDS = 4  # of a typical sentence. Shorter cells are words or phrases
_FOR_WORD_PAIRS = "invariant pin block proposals steps recommended vectors vocabulary".split()


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument_group("what to learn from").add_argument
    add("pairs", type=Path, help="a CSV, TSV, JSONL, Parquet or Excel file")
    add("--columns", nargs=2, metavar=("A", "B"), help="if there are more than two")
    add("--header", action=BooleanOptionalAction, help="is the first row a header?")
    add("--invariant", type=Path, help="words that must stay, one on each line")
    for flag, text in (("--pin", "always flip these two"), ("--block", "never flip these two")):
        add(flag, nargs=2, action="append", default=[], metavar="WORD", help=text)
    add = parser.add_argument_group("what comes out").add_argument
    add("--output", type=Path, required=True, help="the folder to save in")
    add("--proposals", type=Path, help="write a table to edit and pass to `fit`")
    add("--overwrite", action="store_true", help="replace the --proposals table if it exists")
    add("--top-k", type=flags.positive, default=200, help="most proposals in it (%(default)s)")
    add = parser.add_argument_group("fitting").add_argument
    add("--stability", type=float, default=0.995, help="share of other words to keep (%(default)s)")
    add(
        "--method",
        choices=["gated", "single", "parameterized", "shared"],
        default="gated",
        help="gated (the default), or a published model",
    )
    add("--steps", type=flags.positive, help="of a published model's training")
    add("--recommended", action="store_true", help="fit on the larger, recommended word vectors")
    add("--seed", type=int, default=0, help="of every random choice (0)")
    flags.add_layout_arguments(parser)
    flags.add_vector_arguments(parser, "a small English space")


def run(options: Namespace) -> None:
    from st_subspace.files.lines import read_lines

    _check(options)
    verdicts = _read_review(options)
    pairs = verdicts.kept if verdicts else _read_pairs(options)
    if pairs and median(len(first.split()) for first, _ in pairs) >= _LEAST_WORDS:
        _fit_sentences(pairs, options)
        return
    invariant = None
    if options.invariant:
        invariant = [line.strip() for line in read_lines(options.invariant, options.encoding)]

    from st_subspace.reflection.fitting import default_models
    from st_subspace.reflection.networks import Training
    from st_subspace.reflection.reflector import Reflector

    if not (options.model or options.recommended) and options.language == "en":
        options.model = default_models(options.method)
    reflector = Reflector.fit(
        pairs,
        flags.load_vectors(options),
        invariant,
        method=options.method,
        stability=options.stability,
        seed=options.seed,
        training=Training(steps=options.steps) if options.steps else None,
    )
    if verdicts:
        reflector.review(verdicts.kept)
    for pair in options.pin:
        reflector.pin(*pair)
    for pair in options.block + (verdicts.rejected if verdicts else []):
        reflector.block(*pair)
    reflector.save_pretrained(options.output)
    for line in str(reflector.report()).split("\n"):
        print(printable(line))
    if options.proposals:
        count = len(
            reflector.proposals(options.proposals, options.top_k, overwrite=options.overwrite)
        )
        message = f"Wrote {count} pairs to {options.proposals}. Edit it, and pass it to `fit`."
        print(printable(message), file=sys.stderr)


def _fit_sentences(pairs: Iterable[object], options: Namespace) -> None:
    from st_subspace.augment.augmenter import ReflectionAugmenter

    unused = [name for name in _FOR_WORD_PAIRS if getattr(options, name)]
    unused += ["method"] * (options.method != "gated")
    if unused:
        raise ValueError(f"--{unused[0]} is for word pairs, and these are sentences. Leave it out.")
    augmenter = ReflectionAugmenter.from_examples(
        pairs, options.model, show_progress_bar=True, seed=options.seed
    )
    augmenter.save_pretrained(options.output)
    print(augmenter.report())


def _check(options: Namespace) -> None:
    if options.recommended and (options.model or options.vectors):
        raise ValueError("Give only one of --recommended, --model and --vectors.")
    flags.check_vector_flags(options)
    if not 0 <= options.stability <= 1:
        raise ValueError(f"--stability must be from 0 to 1, not {options.stability}.")
    if options.steps and options.method == "gated":
        raise ValueError("--steps is for a published model. Choose one with --method.")
    if options.invariant and not options.invariant.is_fifo():
        require_file(options.invariant)
    if options.proposals:
        _check_proposals(options.proposals, options)
    elif options.overwrite:
        raise ValueError("--overwrite goes with --proposals.")


def _check_proposals(table: Path, options: Namespace) -> None:
    """Before the fit, which may take minutes and replaces the --output."""
    from st_subspace.files.writing import output_format

    output_format(None, table)
    if table.is_dir() or table.resolve() == options.output.resolve():
        raise ValueError(f"{table} is a folder, or the --output. Name a file for --proposals.")
    if table.suffix.lower() == ".json" and table.resolve().is_relative_to(options.output.resolve()):
        raise ValueError(f"{table} could replace a file of --output. End --proposals in .csv.")
    check_output(table, "--proposals")
    if table.exists() and not options.overwrite:
        raise FileExistsError(
            f"{table} exists, and may hold your review. Give --proposals another name, or replace "
            "it with --overwrite."
        )


def _read_review(options: Namespace) -> "Verdicts | None":
    """None for a plain file of pairs."""
    from st_subspace.files.tables import Table
    from st_subspace.files.word_pairs import is_review, read_verdicts

    reading = flags.table_options(options)
    table = Table(
        options.pairs, options.columns or (), header=options.header is not False, **reading
    )
    if not is_review(table):
        return None
    print("Read a reviewed table: only the pairs that it keeps will flip.", file=sys.stderr)
    return read_verdicts(table)


def _read_pairs(options: Namespace) -> list[tuple[str, list[str]]]:
    from st_subspace.files.word_pairs import read_pairs

    reading = flags.table_options(options)
    pairs, guess = read_pairs(options.pairs, options.columns, options.header, **reading)
    if guess:
        flag = "--no-header" if guess.endswith("header") else "--header"
        print(printable(f"{guess}; {flag} changes that."), file=sys.stderr)
    return pairs
