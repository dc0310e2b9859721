"""Compare the subspace methods with cosine, BM25 and others, on benchmarks or your own data."""

import sys
import warnings
from argparse import Action, Namespace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli import flags
from st_subspace.cli.parsing import Parser, refuse_repeat
from st_subspace.display import printable

if TYPE_CHECKING:
    from st_subspace.benchmark.comparison import Comparison
    from st_subspace.benchmark.runner import Runner
    from st_subspace.benchmark.tasks import NamedTask

_EXAMPLES = """--model may be repeated. A prompt is for the --model before it, or else for all.

examples:
  st-subspace eval --file pairs.csv
  st-subspace eval --file my-beir-folder --methods rank cosine bm25 --output results.md
  st-subspace eval --model A --model B --tasks STS-7 --output results.tex"""


class _PerModel(Action):
    """Store each --model together with the prompts that follow it."""

    def __call__(self, _: object, options: Namespace, value: Any, flag: str | None = None) -> None:
        if self.dest == "model":
            options.encoders = [*options.encoders, {"model": value}]
            options.model = [*(options.model or ()), value]  # `check_shared_flags` reads this
            return
        refuse_repeat(self, options, scope=len(options.encoders))
        if options.encoders:
            options.encoders[-1][self.dest] = value
        else:
            setattr(options, self.dest, value)


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s (--file PATH | --tasks TASK ...) [--model NAME] [options]"
    parser.epilog = _EXAMPLES
    add = parser.common.add
    add(
        "--file",
        type=Path,
        help="your data: a BEIR folder, or rows of: two texts and a score or a label of 0 or 1; "
        "query, positive and negative; query, documents and needed; or query, document and "
        "rewritten. Or a folder of excerpts",
    )
    add(
        "--tasks",
        nargs="+",
        action="extend",
        default=[],
        metavar="TASK",
        help="benchmarks: mteb's names, STS-7, Chroma, GenEvalShift, or word tasks such as "
        "MaleFemale",
    )
    add(
        "--methods",
        nargs="+",
        action="extend",
        default=[],
        metavar="METHOD",
        help="such as rank, select, cosine, bm25 or cross-encoder:MODEL (those that suit the "
        "data); a wrong name lists them all",
    )
    add(
        "--output",
        type=Path,
        action="append",
        default=[],
        help="a .json, .csv, .md or .tex file; may be repeated",
    )
    add = parser.section("the data").add
    add("--columns", nargs=3, metavar=("A", "B", "SCORE"), help="of a file of pairs")
    add("--split", default="test", help="of a BEIR folder or a benchmark (test)")
    add("--data", dest="folder", type=Path, help="a folder of tasks to use, and not the hub")
    add = parser.section("the comparison").add
    add("--baseline", default="cosine", help="the method that others are compared with (cosine)")
    add("--calibrate", action="store_true", help="on each task's texts, without their labels")
    add("--subsets", action="store_true", help="show each subset's figures too")
    add("--cache", type=Path, help="the folder that keeps finished results")
    add = parser.section("retrieval tasks").add
    add(
        "--shortlist",
        type=flags.positive,
        default=100,
        help="documents of a corpus that mmr, select and cross-encoders reorder (100)",
    )
    add("--top-k", type=flags.positive, help="documents to choose, for rows with `needed` (2)")
    add("--max-tokens", type=flags.positive, help="the budget for excerpts (300)")
    add("--attribute", help="that `symmetric` flips, for rewritten documents (gender)")
    add = parser.section("word tasks").add
    add("--vectors", type=Path, help="static word vectors to use, and not a model")
    add("--limit", type=flags.positive, help="read only the first rows of --vectors")
    add("--steps", type=flags.positive, default=21_000, help="for trained word methods (21000)")
    flags.add_model_arguments(parser, action=_PerModel)
    flags.add_file_arguments(parser)
    parser.set_defaults(encoders=[])


def run(options: Namespace) -> None:
    """Evaluate each model on all tasks, and print and save the table of results."""
    from st_subspace.benchmark import report
    from st_subspace.benchmark.tasks import check_methods
    from st_subspace.notices import warn_once

    _check_flags(options)
    tasks = _tasks(options)
    check_methods(tasks, options.methods, options.baseline)
    with warn_once():
        tasks = [task.loaded(options.folder, options.split, options.steps) for task in tasks]
        # The kind of a task from the hub, and so its methods, are known only after its download.
        check_methods(tasks, options.methods, options.baseline)
        tasks = _with_settings(tasks, options)

        from st_subspace.benchmark.comparison import Comparison

        comparison = Comparison()
        for model_number, model_flags in enumerate(options.encoders or [{}]):
            _measure(comparison, model_number, tasks, Namespace(**vars(options) | model_flags))
    results = comparison.results()
    print(report.text(results, subsets=options.subsets))
    for path in options.output:
        report.save(results, path, subsets=options.subsets)


def _check_flags(options: Namespace) -> None:
    """Refuse flags that conflict or name unusable paths, and warn of those that do nothing."""
    from st_subspace.benchmark.report import OUTPUTS

    if not options.tasks and not options.file:
        raise ValueError("Give --tasks, such as STSBenchmark, or --file with your own data.")
    for path in options.output:
        if path.suffix.lower() not in OUTPUTS:
            raise ValueError(f"The name {path} must end in one of {', '.join(OUTPUTS)}.")
    if options.vectors and options.encoders:
        raise ValueError("--vectors takes the place of --model. Give one of the two.")
    if options.cache and options.cache.is_file():
        raise ValueError(f"{options.cache} is a file. Give --cache a folder.")
    for flag, needed in (("limit", "vectors"), ("columns", "file")):
        if getattr(options, flag) and not getattr(options, needed):
            warnings.warn(f"--{flag} does nothing without --{needed}.", stacklevel=2)
    if options.vectors and options.calibrate:
        raise ValueError("Calibration is for an encoder. Leave out --calibrate or --vectors.")
    if options.folder and not options.folder.is_dir():
        raise FileNotFoundError(f"{options.folder} is not a folder. For one file, use --file.")


def _tasks(options: Namespace) -> "list[NamedTask]":
    """Return the task of --file, if there is one, followed by the benchmarks of --tasks."""
    from st_subspace.benchmark.tasks import NamedTask, find_tasks, read_task, task_name

    file_task = None
    if options.file:
        reading = flags.file_options(options)
        top_k = options.top_k or 2
        file_task = read_task(options.file, options.columns, options.split, top_k, **reading)
    if options.top_k and not getattr(file_task, "needed", None):
        raise ValueError("--top-k is for a --file with rows of query, documents and needed.")
    benchmarks = list(find_tasks(options.tasks, options.folder, options.split))
    if file_task is None:
        return benchmarks
    name = task_name(options.file)
    if name in dict(benchmarks):
        name = f"{options.file.name} (yours)"
    return [NamedTask(name, file_task), *benchmarks]


def _with_settings(tasks: "list[NamedTask]", options: Namespace) -> "list[NamedTask]":
    """Apply --max-tokens and --attribute to the tasks that take them. Raise if no task does."""
    for name, flag in (("max_tokens", "--max-tokens"), ("attribute", "--attribute")):
        value = getattr(options, name)
        if value is None:
            continue
        if not any(hasattr(task, name) for _, task in tasks):
            raise ValueError(f"{flag} does nothing for these tasks. Leave it out.")
        tasks = [named_task.with_setting(name, value) for named_task in tasks]
    return tasks


def _measure(
    comparison: "Comparison", model_number: int, tasks: "list[NamedTask]", options: Namespace
) -> None:
    """Run all tasks with the model that `options` name, and add the results to `comparison`."""
    from st_subspace.benchmark.word_tasks import WordTask

    def with_model(model: str | None) -> Namespace:
        return Namespace(**vars(options) | {"model": model})

    @cache  # tasks share a model and its embeddings
    def runner_for(model: str | None, vocabulary: tuple[str, ...] | None) -> "Runner":
        return _make_runner(with_model(model), vocabulary)

    for named_task in tasks:
        name, task = named_task
        if options.vectors and named_task.default_encoder():
            raise ValueError(f"{name} needs an encoder. Leave out --vectors.")
        model = options.model or named_task.default_encoder()
        model_name = options.vectors or model or flags.DEFAULT_MODEL
        print(printable(f"Running {name} with {model_name}"), file=sys.stderr)
        if isinstance(task, WordTask) and not options.vectors:
            runner = runner_for(model, tuple(getattr(task.data, "vocabulary", ())))
        else:
            runner = runner_for(model, None)
        if options.calibrate:
            runner = runner.calibrated(task)
        source = options.file.name if options.file and named_task is tasks[0] else name
        has_split = source == name or options.file.is_dir()
        data = f"{source}, {options.split} split" if has_split else source
        subject = _model_description(runner, with_model(model)) | {"data": data}
        methods = named_task.methods(options.methods)
        comparison.add(
            model_number, runner, named_task.with_setting("encoder", model), methods, subject
        )


def _make_runner(options: Namespace, vocabulary: tuple[str, ...] | None) -> "Runner":
    """Load the model or the word vectors, and return a runner of tasks for them.

    `vocabulary` is None for a task on texts. For a word task it holds the words to encode, and is
    empty if the default vocabulary will do.
    """
    from st_subspace.benchmark.methods.store import TokenStore
    from st_subspace.benchmark.runner import Runner
    from st_subspace.model.johnson import SubspaceJohnson
    from st_subspace.words.vectors import WordVectors

    model: SubspaceJohnson | WordVectors
    if options.vectors:
        model = WordVectors.load(options.vectors, options.limit, encoding=options.encoding)
    elif vocabulary is not None:
        name = options.model or flags.DEFAULT_MODEL
        model = WordVectors.from_model(
            name, vocabulary or None, device=flags.usable_device(options)
        )
    else:
        model = flags.load_model(options)
    store = TokenStore(model, options.batch_size, sys.stderr.isatty())
    return Runner(store, options.cache, options.baseline, options.shortlist)


def _model_description(runner: "Runner", options: Namespace) -> dict[str, object]:
    """Return the model's name, its revision and the options that the user set, for the results."""
    from st_subspace.encoding.revisions import revision_of

    if options.vectors:
        name, revision = str(options.vectors), runner.store.identity()["weights"]
    else:
        name, revision = revision_of(options.model or flags.DEFAULT_MODEL)
    settings = flags.scoring_options(options)
    for flag in ("prompt", "query_prompt", "dtype", "backend"):
        if getattr(options, flag) is not None:
            settings[flag] = getattr(options, flag)
    if options.calibrate:
        settings["calibrate"] = True
    return {"model": name, "revision": revision, "options": settings}
