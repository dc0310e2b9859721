"""Measure how often a classifier changes its answer when an attribute is flipped."""

import math
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.cli.flags import add_attribute_arguments, make_augmenter
from st_subspace.files.documents import TEXTS_FILE, read_file

if TYPE_CHECKING:
    from st_subspace.fairness.report import AuditReport

_TOO_HIGH = 3  # the exit code; 1 is an error, and 2 a wrong flag
_EXAMPLES = """examples:
  st-subspace audit --model my-classifier --file reviews.csv --output report.html
  st-subspace audit --model my-classifier --file test.jsonl --column body --fail-above 0.02"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.set_defaults(id_column=None)
    add = parser.add_argument_group("what to audit").add_argument
    add("--model", required=True, help="a text classifier's hub name or folder")
    add("--file", type=Path, required=True, help=TEXTS_FILE)
    add("--column", help="that holds the texts (text, or the only text column)")
    add("--label", help="the class whose probability is followed (the model's last)")
    add("--threshold", type=_finite, help="the score from which a text gets that label")
    add = parser.add_argument_group("the report").add_argument
    add("--output", type=Path, help="an .html or .json file to write, besides the summary")
    add(
        "--fail-above",
        type=_rate,
        metavar="RATE",
        help=f"exit with code {_TOO_HIGH} if the flip rate is above this, such as 0.02 or 2%%",
    )
    add_attribute_arguments(parser)
    group = parser.add_argument_group("running the model")
    flags.add_device_argument(group)
    group.add_argument("--batch-size", type=flags.positive, default=32, help="texts at once (32)")
    flags.add_file_arguments(parser)


def run(options: Namespace) -> int:
    from st_subspace.fairness.audit import audit
    from st_subspace.fairness.models import load_pipeline
    from st_subspace.fairness.report import report_format

    if options.output:
        report_format(options.output)
    documents = read_file(
        options.file,
        column=options.column,
        id_column=options.id_column,
        ids=False,
        header=not options.no_header,
        **flags.table_options(options),
    )
    texts = [document.text for document in documents.read()]
    augmenter = make_augmenter(options)
    report = audit(
        load_pipeline(options.model, flags.usable_device(options)),
        texts,
        augmenter,
        label=options.label,
        threshold=options.threshold,
        batch_size=options.batch_size,
    )
    print(report)
    if options.output:
        report.save(options.output)
    return 0 if options.fail_above is None else _verdict(report, options.fail_above)


def _verdict(report: "AuditReport", limit: float) -> int:
    """A check never passes on what was not measured."""
    unmeasured = len(report.unmeasured)
    shorten = "Split the long texts into parts that the model reads whole."
    if report.flip_rate is None:
        remedy = shorten if unmeasured else "Check --column and --attribute."
        remedy = "Set --threshold." if report.examples else remedy
        raise ValueError(f"There is no flip rate to compare with --fail-above. {remedy}")
    if report.flip_rate > limit:
        message = f"the flip rate, {report.flip_rate:.4g}, is above {limit:g}."
        print(f"st-subspace: {message}", file=sys.stderr)
        return _TOO_HIGH
    changes = report.overall.label_changes or 0
    highest = (changes + unmeasured) / (report.overall.texts + unmeasured)
    if highest > limit:
        raise ValueError(
            f"With the texts that were not measured, the flip rate could be {highest:.4g}, which "
            f"is above {limit:g}. {shorten}"
        )
    return 0


def _finite(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number")


def _rate(text: str) -> float:
    rate = _finite(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= rate <= 1:
        raise ArgumentTypeError(f"{text!r} is not a share from 0 to 1. Write 0.02 or 2%")
    return rate
