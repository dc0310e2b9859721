"""Learn an attribute from a file of word pairs or sentence pairs, report on it, and save it."""

import sys
from argparse import BooleanOptionalAction, Namespace
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.cli.parsing import Parser
from st_subspace.display import printable

if TYPE_CHECKING:
    from st_subspace.files.word_pairs import Verdicts

_EXAMPLES = """examples:
  st-subspace fit pairs.csv --output my-attribute --proposals review.csv
  st-subspace fit review.csv --output my-attribute  # after you have edited the proposals
  st-subspace fit sentences.csv --output spanish  # sentences and their rewrites"""
_MIN_SENTENCE_WORDS = 4  # the pairs are sentences if the median cell has this many words
_WORD_PAIR_FLAGS = "invariant pin block proposals steps recommended vectors vocabulary".split()


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s PAIRS --output FOLDER [options]"
    parser.epilog = _EXAMPLES
    add = parser.common.add
    add("pairs", type=Path, metavar="PAIRS", help="a CSV, TSV, JSONL, Parquet or Excel file")
    add("--output", type=Path, required=True, metavar="FOLDER", help="the folder to save in")
    add("--columns", nargs=2, metavar=("A", "B"), help="if there are more than two")
    add("--header", action=BooleanOptionalAction, help="is the first row a header?")
    add = parser.section("correcting the result").add
    add("--invariant", type=Path, help="words that must stay, one on each line")
    add("--pin", nargs=2, action="append", default=[], metavar="WORD", help="always flip these two")
    add(
        "--block", nargs=2, action="append", default=[], metavar="WORD", help="never flip these two"
    )
    add("--proposals", type=Path, help="write a table to edit and pass to `fit`")
    add("--overwrite", action="store_true", help="replace the --proposals table if it exists")
    add("--top-k", type=flags.positive, default=200, help="most proposals in it (%(default)s)")
    add = parser.section("fitting").add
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
    """Fit an attribute on word or sentence pairs, save it, and print its report."""
    _check_flags(options)
    verdicts = _read_review(options)
    pairs = verdicts.kept if verdicts else _read_pairs(options)
    if pairs and median(len(first.split()) for first, _ in pairs) >= _MIN_SENTENCE_WORDS:
        _fit_sentences(pairs, options)
        return
    invariant = flags.read_words(options.invariant, options.encoding)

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
        proposals = reflector.proposals(
            options.proposals, options.top_k, overwrite=options.overwrite
        )
        message = (
            f"Wrote {len(proposals)} pairs to {options.proposals}. Edit it, and pass it to `fit`."
        )
        print(printable(message), file=sys.stderr)


def _fit_sentences(pairs: Iterable[object], options: Namespace) -> None:
    """Learn an attribute from sentences and their rewrites, save it, and print its report."""
    from st_subspace.augment.augmenter import ReflectionAugmenter

    unused = [name for name in _WORD_PAIR_FLAGS if getattr(options, name)]
    if options.method != "gated":
        unused.append("method")
    if unused:
        raise ValueError(f"--{unused[0]} is for word pairs, and these are sentences. Leave it out.")
    augmenter = ReflectionAugmenter.from_examples(
        pairs, options.model, show_progress_bar=True, seed=options.seed
    )
    augmenter.save_pretrained(options.output)
    print(augmenter.report())


def _check_flags(options: Namespace) -> None:
    """Refuse wrong flags before the word vectors are built, which may take minutes."""
    if options.recommended and (options.model or options.vectors):
        raise ValueError("Give only one of --recommended, --model and --vectors.")
    flags.check_vector_flags(options)
    if not 0 <= options.stability <= 1:
        raise ValueError(f"--stability must be from 0 to 1, not {options.stability}.")
    if options.steps and options.method == "gated":
        raise ValueError("--steps is for a published model. Choose one with --method.")
    if options.proposals:
        _check_proposals(options.proposals, options)
    elif options.overwrite:
        raise ValueError("--overwrite goes with --proposals.")


def _check_proposals(table: Path, options: Namespace) -> None:
    """Raise if the --proposals table cannot be written, or would replace a review or the model."""
    from st_subspace.files.writing import output_format

    output_format(None, table)
    if table.is_dir() or table.resolve() == options.output.resolve():
        raise ValueError(f"{table} is a folder, or the --output. Name a file for --proposals.")
    if table.suffix.lower() == ".json" and table.resolve().is_relative_to(options.output.resolve()):
        raise ValueError(f"{table} could replace a file of --output. End --proposals in .csv.")
    flags.check_output(table, "--proposals")
    if table.exists() and not options.overwrite:
        raise FileExistsError(
            f"{table} exists, and may hold your review. Give --proposals another name, or replace "
            "it with --overwrite."
        )


def _read_review(options: Namespace) -> "Verdicts | None":
    """Read the user's verdicts from an edited --proposals table. Return None for plain pairs."""
    from st_subspace.files.tables import Table
    from st_subspace.files.word_pairs import is_review, read_verdicts

    reading = flags.layout_options(options)
    table = Table(
        options.pairs, options.columns or (), header=options.header is not False, **reading
    )
    if not is_review(table):
        return None
    print("Read a reviewed table: only the pairs that it keeps will flip.", file=sys.stderr)
    return read_verdicts(table)


def _read_pairs(options: Namespace) -> list[tuple[str, list[str]]]:
    """Read the file's pairs, and say whether its first row was guessed to be a header."""
    from st_subspace.files.word_pairs import read_pairs

    reading = flags.layout_options(options)
    pairs, guess = read_pairs(options.pairs, options.columns, options.header, **reading)
    if guess:
        print(printable(f"{guess}; --header or --no-header decides that."), file=sys.stderr)
    return pairs
