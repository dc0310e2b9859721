"""Compare the subspace methods with cosine, BM25 and others, on benchmarks or your own data."""

import sys
import warnings
from argparse import Action, ArgumentParser, Namespace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli import flags
from st_subspace.cli.parsing import refuse_repeat
from st_subspace.display import printable
from st_subspace.encoding.options import FLAGS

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
            options.model = [*(options.model or ()), value]  # for the shared checks
            return
        refuse_repeat(self, options, scope=len(options.encoders))
        if options.encoders:
            options.encoders[-1][self.dest] = value
        else:
            setattr(options, self.dest, value)


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument_group("your own data").add_argument
    add(
        "--file",
        type=Path,
        help="a BEIR folder, or rows of: two texts and a score or a label of 0 or 1; query, "
        "positive and negative; query, documents and needed; or query, document and "
        "rewritten. Or a folder of excerpts",
    )
    add("--columns", nargs=3, metavar=("A", "B", "SCORE"), help="of a file of pairs")
    add("--split", default="test", help="of a BEIR folder or a benchmark (test)")
    add("--top-k", type=flags.positive, help="documents to choose, for rows with `needed` (2)")
    add("--max-tokens", type=flags.positive, help="the budget for excerpts (300)")
    add("--attribute", help="that `symmetric` flips, for rewritten documents (gender)")
    add = parser.add_argument_group("benchmarks").add_argument
    add(
        "--tasks",
        nargs="+",
        action="extend",
        default=[],
        help="mteb's names, STS-7, Chroma, GenEvalShift, or word tasks such as MaleFemale",
    )
    add("--data", dest="folder", type=Path, help="a folder of tasks to use, and not the hub")
    add = parser.add_argument_group("methods").add_argument
    add(
        "--methods",
        nargs="+",
        action="extend",
        default=[],
        help="such as rank, select, cosine, bm25 or cross-encoder:MODEL (those that suit the "
        "data); a wrong name lists them all",
    )
    add("--baseline", default="cosine", help="the method that others are compared with (cosine)")
    add(
        "--shortlist",
        type=flags.positive,
        default=100,
        help="documents of a corpus that mmr, select and cross-encoders reorder (100)",
    )
    add("--calibrate", action="store_true", help="on each task's own texts, without their labels")
    add("--vectors", type=Path, help="static word vectors to use, and not a model")
    add("--limit", type=flags.positive, help="read only the first rows of --vectors")
    add("--steps", type=flags.positive, default=21_000, help="for trained word methods (21000)")
    add = parser.add_argument_group("results").add_argument
    add("--subsets", action="store_true", help="show each subset's figures too")
    add(
        "--output",
        type=Path,
        action="append",
        default=[],
        help="a .json, .csv, .md or .tex file; may be repeated",
    )
    add("--cache", type=Path, help="the folder that keeps finished results")
    flags.add_file_arguments(parser)
    flags.add_model_arguments(parser, action=_PerModel)
    parser.set_defaults(encoders=[])


def run(options: Namespace) -> None:
    from st_subspace.benchmark import report
    from st_subspace.benchmark.tasks import check_methods
    from st_subspace.notices import warn_once

    _check_flags(options)
    tasks = _tasks(options)
    check_methods(tasks, options.methods, options.baseline)
    with warn_once():
        tasks = [task.loaded(options.folder, options.split, options.steps) for task in tasks]
        check_methods(tasks, options.methods, options.baseline)  # the hub's kinds are known now
        tasks = _with_settings(tasks, options)

        from st_subspace.benchmark.comparison import Comparison

        comparison = Comparison()
        for number, own in enumerate(options.encoders or [{}]):
            _measure(comparison, number, tasks, Namespace(**vars(options) | own))
    results = comparison.results()
    print(report.text(results, subsets=options.subsets))
    for path in options.output:
        report.save(results, path, subsets=options.subsets)


def _check_flags(options: Namespace) -> None:
    from st_subspace.benchmark.report import OUTPUTS

    if not options.tasks and not options.file:
        raise ValueError("Give --tasks, such as STSBenchmark, or --file with your own data.")
    for path in (path for path in options.output if path.suffix.lower() not in OUTPUTS):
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
    from st_subspace.benchmark.tasks import NamedTask, find_tasks, read_task, task_name

    own = []
    if path := options.file:
        reading = flags.table_options(options) | {"header": not options.no_header}
        task = read_task(path, options.columns, options.split, options.top_k or 2, **reading)
        own.append(NamedTask(task_name(path), task))
    if options.top_k and not any(getattr(task, "needed", None) for _, task in own):
        raise ValueError("--top-k is for a --file with rows of query, documents and needed.")
    public = list(find_tasks(options.tasks, options.folder, options.split))
    if own and own[0].name in dict(public):
        own = [own[0]._replace(name=options.file.name + " (yours)")]
    return [*own, *public]


def _with_settings(tasks: "list[NamedTask]", options: Namespace) -> "list[NamedTask]":
    for name in ("max_tokens", "attribute"):
        if (value := getattr(options, name)) is None:
            continue
        if not any(hasattr(task, name) for _, task in tasks):
            raise ValueError(f"`{name}=` does nothing for these tasks. Leave it out.")
        tasks = [one.with_setting(name, value) for one in tasks]
    return tasks


def _measure(
    comparison: "Comparison", number: int, tasks: "list[NamedTask]", options: Namespace
) -> None:
    """All tasks with one encoder."""
    from st_subspace.benchmark.data.examples import Examples
    from st_subspace.benchmark.methods.store import TokenStore
    from st_subspace.benchmark.runner import Runner
    from st_subspace.benchmark.word_tasks import WordTask
    from st_subspace.model.johnson import SubspaceJohnson
    from st_subspace.words.vectors import WordVectors

    @cache
    def runner_for(words: tuple[str, ...] | None) -> Runner:
        """A word task gives its `words`, which are empty if any vocabulary will do."""
        model: SubspaceJohnson | WordVectors
        if options.vectors:
            model = WordVectors.load(options.vectors, options.limit, encoding=options.encoding)
        elif words is not None:
            name, device = options.model or flags.DEFAULT_MODEL, flags.usable_device(options)
            model = WordVectors.from_model(name, words or None, device=device)
        else:
            model = flags.load_model(options)
        store = TokenStore(model, options.batch_size, sys.stderr.isatty())
        return Runner(store, options.cache, options.baseline, options.shortlist)

    for named in tasks:
        name, task = named
        if isinstance(task, Examples):
            if options.vectors:
                raise ValueError(f"{name} needs an encoder. Leave out --vectors.")
            if not options.model:  # the usual default knows only English
                from st_subspace.augment.learned.table import DEFAULT_ENCODER

                with_default = Namespace(**vars(options) | {"model": DEFAULT_ENCODER})
                _measure(comparison, number, [named], with_default)
                continue
            named = named.with_setting("encoder", options.model)
        print(
            printable(
                f"Running {name} with {options.vectors or options.model or flags.DEFAULT_MODEL}"
            ),
            file=sys.stderr,
        )
        if isinstance(task, WordTask) and not options.vectors:
            runner = runner_for(tuple(getattr(task.data, "vocabulary", ())))
        else:
            runner = runner_for(None)
        if options.calibrate:
            runner = runner.calibrated(task)
        source = (
            options.file.name
            if options.file and named is tasks[0] and not isinstance(task, Examples)
            else name
        )
        has_split = source == name or options.file.is_dir()
        data = f"{source}, {options.split} split" if has_split else source
        subject = _encoder(runner, options) | {"data": data}
        comparison.add(number, runner, named, named.methods(options.methods), subject)


def _encoder(runner: "Runner", options: Namespace) -> dict[str, object]:
    from st_subspace.encoding.revisions import revision_of

    if options.vectors:
        name, revision = str(options.vectors), runner.store.identity()["weights"]
    else:
        name, revision = revision_of(options.model or flags.DEFAULT_MODEL)
    given = {
        key: getattr(options, key) for key in (*FLAGS, "prompt", "query_prompt", "dtype", "backend")
    }
    given["calibrate"] = options.calibrate or None
    changed = {key: value for key, value in given.items() if value is not None}
    return {"model": name, "revision": revision, "options": changed}
