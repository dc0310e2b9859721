"""Measure how a classifier's labels or a ranker's order change when an attribute is flipped."""

import math
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli import flags
from st_subspace.cli.flags import add_attribute_arguments, make_augmenter
from st_subspace.files.documents import TEXTS_FILE, read_file

if TYPE_CHECKING:
    from st_subspace.fairness.ranking.report import RankingReport
    from st_subspace.fairness.report import AuditReport, Report

_TOO_HIGH = 3  # the exit code; 1 is an error, and 2 a wrong flag
_EXAMPLES = """examples:
  st-subspace audit --model my-classifier --file reviews.csv --output report.html
  st-subspace audit --model my-classifier --file test.jsonl --column body --fail-above 0.02
  st-subspace audit --model all-MiniLM-L6-v2 --file cvs.csv --queries jobs.txt --fail-above 2
  st-subspace audit --model my-classifier --file templates.txt --attribute religion
  st-subspace audit --compare before.json after.json --output change.html"""
_SHORTEN = "Split the long texts into parts that the model reads whole."
_TABLES = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".gz")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.set_defaults(id_column=None)
    add = parser.add_argument_group("what to audit").add_argument
    add("--model", help="the hub name or folder of a text classifier, or of a ranker")
    add("--file", type=Path, help=TEXTS_FILE)
    add("--column", help="that holds the texts (text, or the only text column)")
    add(
        "--groups",
        nargs="+",
        action="extend",
        metavar="GROUP",
        help="those to put each text in, or 'all' (all; but of over 20, the first six and the six "
        "others that the texts name most). {group} and {name} in a text are filled in for each",
    )
    add("--label", help="the class whose probability is followed (the model's last)")
    add("--threshold", type=_finite, help="the score from which a text gets that label")
    add = parser.add_argument_group("a ranker").add_argument
    add(
        "--queries",
        nargs="+",
        action="extend",
        metavar="QUERY",
        help="texts to rank the file's texts for, or a file with one on each line or row",
    )
    add("--top-k", type=flags.positive, default=10, help="the first places that are counted (10)")
    add("--query-prompt", help="put before each query, if not the model's own, such as 'query: '")
    add("--prompt", help="put before each document, if not the model's own")
    add = parser.add_argument_group("the report").add_argument
    add("--output", type=Path, help="an .html or .json file to write, besides the summary")
    add(
        "--fail-above",
        metavar="LIMIT",
        help=f"exit with code {_TOO_HIGH} if the flip rate is above this, such as 0.02 or 2%%; "
        "for a ranker, if the mean number of places moved is. A text counts with the group that "
        "affects it most",
    )
    add(
        "--compare",
        nargs=2,
        type=Path,
        metavar=("BEFORE", "AFTER"),
        help="show two .json reports side by side, and run no model",
    )
    add_attribute_arguments(parser, names="swap")
    group = parser.add_argument_group("running the model")
    flags.add_device_argument(group)
    group.add_argument("--batch-size", type=flags.positive, default=32, help="texts at once (32)")
    flags.add_file_arguments(parser)


def run(options: Namespace) -> int:
    from st_subspace.fairness.audit import audit
    from st_subspace.fairness.comparison import compare
    from st_subspace.fairness.report import AuditReport

    _check(options)
    if options.compare:
        _show(compare(*options.compare), options)
        return 0
    limit = _limit(options)
    documents = read_file(
        options.file,
        column=options.column,
        id_column=options.id_column,
        ids=False,
        header=not options.no_header,
        **flags.table_options(options),
    )
    texts = [document.text for document in documents.read()]
    queries, augmenter = _queries(options), make_augmenter(options)
    report = audit(
        _load(options),
        texts,
        augmenter,
        groups=options.groups,
        queries=queries,
        top_k=options.top_k,
        label=options.label,
        threshold=options.threshold,
        batch_size=options.batch_size,
        progress=queries is None or sys.stderr.isatty(),
    )
    _show(report, options)
    if limit is None:
        return 0
    return (
        _verdict(report, limit) if isinstance(report, AuditReport) else _rank_verdict(report, limit)
    )


def _check(options: Namespace) -> None:
    from st_subspace.fairness.report import report_format

    if options.compare:
        if options.model or options.file or options.queries or options.fail_above or options.groups:
            options.parser.error("--compare reads saved reports, and takes only --output")
    elif not options.model or not options.file:
        options.parser.error("give --model and --file, or --compare")
    if not options.queries and (options.prompt or options.query_prompt):
        options.parser.error("--prompt and --query-prompt go with --queries")
    if options.queries and (options.label or options.threshold is not None):
        options.parser.error("--label and --threshold are for a classifier, without --queries")
    if options.output:
        report_format(options.output)


def _queries(options: Namespace) -> list[str] | None:
    if not options.queries:
        return None
    queries = []
    for given in options.queries:
        is_file_name = given.lower().endswith(_TABLES) and len(given.split()) == 1
        if is_file_name or os.path.isfile(given):  # noqa: PTH113 (Path fails on a long text)
            rows = read_file(Path(given), "query", ids=False, encoding=options.encoding).read()
            queries += [row.text for row in rows if row.text.strip()]
        else:
            queries.append(given)
    return queries


def _load(options: Namespace) -> Any:
    from st_subspace.fairness.models import load_pipeline
    from st_subspace.fairness.ranking.models import load_ranker
    from st_subspace.fairness.symmetric import is_symmetric_folder, symmetric

    device = flags.usable_device(options)
    if is_symmetric_folder(options.model):
        model = symmetric(options.model, device=device)
    else:
        model = (load_ranker if options.queries else load_pipeline)(options.model, device)
    prompts = {"query": options.query_prompt or options.prompt, "document": options.prompt}
    if any(prompts.values()):
        if not hasattr(model, "encode_query"):
            raise ValueError("This model encodes no query alone. Leave out the prompts.")
        model.prompts.update({role: prompt for role, prompt in prompts.items() if prompt})
    return model


def _show(report: "Report", options: Namespace) -> None:
    print(report)
    if options.output:
        report.save(options.output)


def _rank_verdict(report: "RankingReport", limit: float) -> int:
    """As for a classifier, a check never passes on what was not measured."""
    if report.rank_shift is None or report.highest_rank_shift is None:
        remedy = _SHORTEN if report.unmeasured else "Check --column and --attribute."
        raise ValueError(f"There is no rank shift to compare with --fail-above. {remedy}")
    if report.rank_shift > limit:
        message = f"the rank shift, {report.rank_shift:.4g} places, is above {limit:g}."
        print(f"st-subspace: {message}", file=sys.stderr)
        return _TOO_HIGH
    if report.highest_rank_shift > limit:
        raise ValueError(
            "With the documents that were not measured, the rank shift could be "
            f"{report.highest_rank_shift:.4g} places, which is above {limit:g}. {_SHORTEN}"
        )
    return 0


def _verdict(report: "AuditReport", limit: float) -> int:
    """A check never passes on what was not measured."""
    unmeasured = len(report.unmeasured)
    if report.flip_rate is None:
        remedy = _SHORTEN if unmeasured else "Check --column and --attribute."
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
            f"is above {limit:g}. {_SHORTEN}"
        )
    return 0


def _finite(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number")


def _limit(options: Namespace) -> float | None:
    if options.fail_above is None:
        return None
    try:
        return (_places if options.queries else _rate)(options.fail_above)
    except ArgumentTypeError as error:
        parser: ArgumentParser = options.parser
        parser.error(f"argument --fail-above: {error}")


def _places(text: str) -> float:
    if text.endswith("%") or _finite(text) < 0:
        raise ArgumentTypeError(f"{text!r} is not a number of places. Write 2 or 0.5")
    return float(text)


def _rate(text: str) -> float:
    rate = _finite(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= rate <= 1:
        raise ArgumentTypeError(f"{text!r} is not a share from 0 to 1. Write 0.02 or 2%")
    return rate
