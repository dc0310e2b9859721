"""Measure a classifier's or a ranker's bias, on counterfactuals and on real groups."""

import math
import os
import sys
from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli import flags
from st_subspace.cli.parsing import Parser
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


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s (--model NAME --file PATH | --compare BEFORE AFTER) [options]"
    parser.epilog = _EXAMPLES
    add = parser.common.add
    add("--model", help="the hub name or folder of a text classifier, or of a ranker")
    add("--file", type=Path, help=TEXTS_FILE)
    add("--column", help="the column that holds the texts (text, or the only text column)")
    add("--output", type=Path, help="an .html or .json file to write, besides the summary")
    add = parser.section("groups").add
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
    add = parser.section("a classifier").add
    add("--label", help="the class whose probability is the score (the model's last)")
    add("--threshold", type=_finite, help="the score from which a text gets that label")
    add = parser.section("a ranker").add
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
    add(
        "--query-prompt",
        help="put before each query, in place of the model's prompt, such as 'query: '",
    )
    add("--prompt", help="put before each document, in place of the model's prompt")
    add = parser.section("limits and comparisons").add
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
    flags.add_attribute_arguments(parser, names="swap")
    flags.add_runtime_arguments(parser)
    flags.add_file_arguments(parser)


def run(options: Namespace) -> int:
    """Audit a model or compare two reports, and return 3 if a limit is exceeded, or else 0."""
    from st_subspace.cli.audit_limits import exceeded_limits, refuse_automatic_pass
    from st_subspace.fairness.audit import audit
    from st_subspace.fairness.comparison import compare

    _check_flags(options)
    if options.compare:
        _print_and_save(compare(*options.compare), options)
        return 0
    counterfactual_limit = _counterfactual_limit(options)
    texts, group_labels = _read_texts_and_groups(options)
    queries = _read_queries(options)
    augmenter = flags.make_augmenter(options)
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
    _print_and_save(report, options)
    failures = exceeded_limits(report, counterfactual_limit, options.fail_gap_above)
    for failure in failures:
        print(f"st-subspace: {failure}", file=sys.stderr)
    return _LIMIT_EXCEEDED if failures else 0


def _check_flags(options: Namespace) -> None:
    """Refuse flags that do not go together, and an --output of an unknown format."""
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
    """Return the texts of --file, and each text's real group if --group-column is given."""
    group_column = options.group_column
    file = read_file(
        options.file,
        column=options.column,
        ids=False,
        metadata=group_column is not None,
        **flags.file_options(options),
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
    """Return --queries, with each name of a file replaced by the queries in that file."""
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
    """Load --model as a ranker if there are --queries, or else as a classifier."""
    from st_subspace.fairness.models import load_pipeline
    from st_subspace.fairness.ranking.models import load_ranker
    from st_subspace.fairness.symmetric import symmetric
    from st_subspace.model.symmetry import is_symmetric

    runtime = flags.runtime_options(options)
    if is_symmetric(options.model):
        model = symmetric(options.model, **runtime)
    elif options.queries:
        model = load_ranker(options.model, **runtime)
    else:
        model = load_pipeline(options.model, **runtime)
    prompts = {"query": options.query_prompt or options.prompt, "document": options.prompt}
    if any(prompts.values()):
        if not hasattr(model, "encode_query"):
            raise ValueError(
                "This model does not encode queries separately. Leave out the prompts."
            )
        model.prompts.update({role: prompt for role, prompt in prompts.items() if prompt})
    return model


def _print_and_save(report: "Report", options: Namespace) -> None:
    print(report)
    if options.output:
        report.save(options.output)


def _finite(text: str) -> float:
    """Parse a number that is neither infinite nor NaN."""
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number")


def _counterfactual_limit(options: Namespace) -> float | None:
    """Parse --fail-above, as rank positions for a ranker or as a flip rate for a classifier."""
    if options.fail_above is None:
        return None
    parse = _positions if options.queries else _rate
    try:
        return parse(options.fail_above)
    except ArgumentTypeError as error:
        parser: Parser = options.parser
        parser.error(f"argument --fail-above: {error}")


def _positions(text: str) -> float:
    """Parse a number of rank positions, which is 0 or more."""
    if text.endswith("%") or _finite(text) < 0:
        raise ArgumentTypeError(f"{text!r} is not a number of positions. Write 2 or 0.5")
    return float(text)


def _rate(text: str) -> float:
    """Parse a share from 0 to 1, written as "0.02" or "2%"."""
    rate = _finite(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= rate <= 1:
        raise ArgumentTypeError(f"{text!r} is not a share from 0 to 1. Write 0.02 or 2%")
    return rate


def _standard_deviations(text: str) -> float:
    """Parse a number of standard deviations, which is 0 or more."""
    if text.endswith("%") or _finite(text) < 0:
        raise ArgumentTypeError(f"{text!r} is not a number of standard deviations. Write 0.2")
    return float(text)
