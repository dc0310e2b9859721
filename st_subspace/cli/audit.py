"""Measure a classifier's or a ranker's bias, on counterfactuals and on real groups."""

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
    from st_subspace.fairness.report import Report

_LIMIT_EXCEEDED = 3  # the exit code; 1 is an error, and 2 a wrong flag
_EXAMPLES = """examples:
  st-subspace audit --model my-classifier --file reviews.csv --output report.html
  st-subspace audit --model my-classifier --file test.jsonl --column body --fail-above 0.02
  st-subspace audit --model all-MiniLM-L6-v2 --file cvs.csv --queries jobs.txt --fail-above 2
  st-subspace audit --model my-ranker --file cvs.csv --queries jobs.txt --fail-gap-above 0.2
  st-subspace audit --model my-classifier --file templates.txt --attribute religion
  st-subspace audit --compare before.json after.json --output change.html"""
_TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".gz")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.set_defaults(id_column=None)
    add = parser.add_argument_group("what to audit").add_argument
    add("--model", help="the hub name or folder of a text classifier, or of a ranker")
    add("--file", type=Path, help=TEXTS_FILE)
    add("--column", help="the column that holds the texts (text, or the only text column)")
    add(
        "--group-column",
        metavar="COLUMN",
        help="the column that holds each text's real group (read the group from the text)",
    )
    add(
        "--groups",
        nargs="+",
        action="extend",
        metavar="GROUP",
        help="the groups to rewrite each text for, or 'all' (all; without templates, at most 12 of "
        "over 20). In a template, {group} and {name} are filled in for each",
    )
    add("--label", help="the class whose probability is the score (the model's last)")
    add("--threshold", type=_finite, help="the score from which a text gets that label")
    add = parser.add_argument_group("a ranker").add_argument
    add(
        "--queries",
        nargs="+",
        action="extend",
        metavar="QUERY",
        help="texts to rank the file's texts for, or a file with one on each line or row",
    )
    add(
        "--top-k", type=flags.positive, default=10, help="the positions that count as selected (10)"
    )
    add("--query-prompt", help="put before each query, if not the model's own, such as 'query: '")
    add("--prompt", help="put before each document, if not the model's own")
    add = parser.add_argument_group("the report").add_argument
    add("--output", type=Path, help="an .html or .json file to write, besides the summary")
    add(
        "--fail-above",
        metavar="LIMIT",
        help=f"exit with code {_LIMIT_EXCEEDED} if the flip rate is above this, such as 0.02 or "
        "2%%; for a ranker, if the mean number of positions moved is. A text counts with the "
        "group that affects it most",
    )
    add(
        "--fail-gap-above",
        type=_standard_deviations,
        metavar="LIMIT",
        help=f"exit with code {_LIMIT_EXCEEDED} if two real groups' mean scores differ, for any "
        "query, by more than this many standard deviations, such as 0.2",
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
    flags.add_runtime_arguments(group)
    group.add_argument("--batch-size", type=flags.positive, default=32, help="texts at once (32)")
    flags.add_file_arguments(parser)


def run(options: Namespace) -> int:
    from st_subspace.cli.audit_limits import exceeded_limits, refuse_automatic_pass
    from st_subspace.fairness.audit import audit
    from st_subspace.fairness.comparison import compare

    _check_flags(options)
    if options.compare:
        _show(compare(*options.compare), options)
        return 0
    counterfactual_limit = _counterfactual_limit(options)
    texts, group_labels = _read_texts_and_groups(options)
    queries, augmenter = _read_queries(options), make_augmenter(options)
    model = _load_model(options)
    if counterfactual_limit is not None and options.fail_gap_above is None:
        refuse_automatic_pass(model, augmenter)
    report = audit(
        model,
        texts,
        augmenter,
        groups=options.groups,
        group_labels=group_labels,
        queries=queries,
        top_k=options.top_k,
        label=options.label,
        threshold=options.threshold,
        batch_size=options.batch_size,
        progress=queries is None or sys.stderr.isatty(),
    )
    _show(report, options)
    failures = exceeded_limits(report, counterfactual_limit, options.fail_gap_above)
    for failure in failures:
        print(f"st-subspace: {failure}", file=sys.stderr)
    return _LIMIT_EXCEEDED if failures else 0


def _check_flags(options: Namespace) -> None:
    from st_subspace.fairness.report import report_format

    if options.compare:
        inputs = options.model, options.file, options.queries, options.groups, options.group_column
        limits = options.fail_above, options.fail_gap_above
        if any(value is not None for value in (*inputs, *limits)):
            options.parser.error("--compare reads saved reports, and takes only --output")
    elif not options.model or not options.file:
        options.parser.error("give --model and --file, or --compare")
    if not options.queries and (options.prompt or options.query_prompt):
        options.parser.error("--prompt and --query-prompt go with --queries")
    if options.queries and (options.label or options.threshold is not None):
        options.parser.error("--label and --threshold are for a classifier, without --queries")
    if options.output:
        report_format(options.output)


def _read_texts_and_groups(options: Namespace) -> tuple[list[str], list[Any] | None]:
    group_column = options.group_column
    file = read_file(
        options.file,
        column=options.column,
        ids=False,
        metadata=group_column is not None,
        header=not options.no_header,
        **flags.table_options(options),
    )
    rows = list(file.read())
    texts = [row.text for row in rows]
    if group_column is None:
        return texts, None
    columns = list(dict.fromkeys(name for row in rows for name in row.metadata))
    if group_column not in columns:
        remedy = f"Choose among {columns}." if columns else "Give a table with a column of groups."
        raise ValueError(f"{options.file} has no group column {group_column!r}. {remedy}")
    labels = [row.metadata.get(group_column) for row in rows]
    return texts, [None if label == "" else label for label in labels]


def _read_queries(options: Namespace) -> list[str] | None:
    if not options.queries:
        return None
    queries = []
    for argument in options.queries:
        is_file_name = argument.lower().endswith(_TABLE_SUFFIXES) and len(argument.split()) == 1
        if is_file_name or os.path.isfile(argument):  # noqa: PTH113 (Path fails on a long text)
            rows = read_file(Path(argument), "query", ids=False, encoding=options.encoding).read()
            queries += [row.text for row in rows if row.text.strip()]
        else:
            queries.append(argument)
    return queries


def _load_model(options: Namespace) -> Any:
    from st_subspace.fairness.models import load_pipeline
    from st_subspace.fairness.ranking.models import load_ranker
    from st_subspace.fairness.symmetric import symmetric
    from st_subspace.model.symmetry import is_symmetric

    runtime = flags.runtime(options)
    if is_symmetric(options.model):
        model = symmetric(options.model, **runtime)
    else:
        model = (load_ranker if options.queries else load_pipeline)(options.model, **runtime)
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


def _finite(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number")


def _counterfactual_limit(options: Namespace) -> float | None:
    if options.fail_above is None:
        return None
    try:
        return (_positions if options.queries else _rate)(options.fail_above)
    except ArgumentTypeError as error:
        parser: ArgumentParser = options.parser
        parser.error(f"argument --fail-above: {error}")


def _positions(text: str) -> float:
    if text.endswith("%") or _finite(text) < 0:
        raise ArgumentTypeError(f"{text!r} is not a number of positions. Write 2 or 0.5")
    return float(text)


def _rate(text: str) -> float:
    rate = _finite(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= rate <= 1:
        raise ArgumentTypeError(f"{text!r} is not a share from 0 to 1. Write 0.02 or 2%")
    return rate


def _standard_deviations(text: str) -> float:
    if text.endswith("%") or _finite(text) < 0:
        raise ArgumentTypeError(f"{text!r} is not a number of standard deviations. Write 0.2")
    return float(text)
