"""Compare the subspace methods with cosine and other baselines, on benchmarks or your own pairs."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from st_subspace.benchmark.records import Record
from st_subspace.cli import options as shared

_STS7 = ["STS12", "STS13", "STS14", "STS15", "STS16", "STSBenchmark", "SICK-R"]
_RANKINGS = ("TrecQA", "HiddenParaphrase")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--tasks",
        nargs="+",
        default=[],
        help="mteb's names, STS-7, or word tasks such as MaleFemale and ConceptSets",
    )
    add("--file", type=Path, help="your own scored pairs: two texts and a score")
    add("--columns", nargs=3, metavar=("A", "B", "SCORE"), help="of --file")
    add("--data", type=Path, help="a folder of tasks to use, and not the hub")
    add("--split", default="test")
    add("--methods", nargs="+", help="(subspace-johnson and cosine); a wrong name lists them all")
    add("--baseline", default="cosine", help="the method that others are compared with (cosine)")
    add("--vectors", type=Path, help="static word vectors to use, and not a model")
    add("--limit", type=shared.positive, help="read only the first rows of --vectors")
    add("--steps", type=shared.positive, default=21_000, help="for trained word methods (21000)")
    add("--calibrate", action="store_true", help="on each task's own texts, without their labels")
    add("--subsets", action="store_true", help="show each subset's figures too")
    add("--output", type=Path, help="a .json or .md file to write")
    add("--cache", type=Path, help="the folder that keeps finished results")
    shared.add_file_arguments(parser)
    shared.add_model_arguments(parser)


def run(options: Namespace) -> None:
    if not options.tasks and not options.file:
        raise ValueError(
            "Give --tasks, such as STSBenchmark, or --file with your own scored pairs."
        )
    if options.output and options.output.suffix.lower() not in (".json", ".md"):
        raise ValueError(f"The name {options.output} must end in .json or .md.")
    from st_subspace.benchmark.report import table
    from st_subspace.encoding.notices import warn_once
    from st_subspace.files.staging import staged

    with warn_once():
        records = list(_records(list(_tasks(options)), options))
    print(table(records, subsets=options.subsets))
    if options.output:
        as_json = options.output.suffix.lower() == ".json"
        text = (
            json.dumps(records, indent=1)
            if as_json
            else table(records, markdown=True, subsets=options.subsets)
        )
        with staged(options.output) as draft:
            draft.write_text(text + "\n", "utf-8")


def _tasks(options: Namespace) -> Iterator[tuple[str, Any]]:
    from st_subspace.benchmark import sentence_data
    from st_subspace.benchmark.word_tasks import WORD_TASKS, WordTask
    from st_subspace.files.header import fold
    from st_subspace.files.lines import is_gzipped
    from st_subspace.reflection.networks import Training

    if options.file:
        reading = shared.table_options(options) | {"header": not options.no_header}
        name = options.file.with_suffix("") if is_gzipped(options.file) else options.file
        yield name.stem, sentence_data.read_pairs(options.file, options.columns, **reading)
    data, split = options.data, options.split
    if data and not data.is_dir():
        raise FileNotFoundError(f"{data} is not a folder. For one file of pairs, use --file.")
    local = [path.name for path in sorted(data.glob("sts/*"))] + list(_RANKINGS) if data else _STS7
    known = {fold(name): name for name in (*local, *WORD_TASKS)}
    asked = (one for name in options.tasks for one in (_STS7 if fold(name) == "sts7" else [name]))
    for name in dict.fromkeys(known.get(fold(name), name) for name in asked):
        if name in WORD_TASKS:
            yield name, WordTask(name, data, split, Training(options.steps))
        elif not data:
            from st_subspace.benchmark.hub_tasks import hub_task

            yield name, hub_task(name, split)
        elif name in _RANKINGS:
            yield name, sentence_data.read_rankings(data / "reranking", name, split)
        elif name in local:
            yield name, sentence_data.read_pairs(data / "sts" / name / f"{split}.jsonl")
        else:
            raise ValueError(
                f"{data} has no task {name!r}. Choose from {', '.join(known.values())}."
            )


def _records(tasks: list[tuple[str, Any]], options: Namespace) -> Iterator[Record]:
    from st_subspace.benchmark.encoded import TokenStore
    from st_subspace.benchmark.runner import Runner
    from st_subspace.benchmark.sentence_methods import METHODS
    from st_subspace.benchmark.word_tasks import WordTask
    from st_subspace.words.vectors import WordVectors

    def offered(task: Any) -> Any:
        return task.methods if isinstance(task, WordTask) else METHODS

    every = dict.fromkeys(method for _, task in tasks for method in offered(task))
    unknown = [m for m in options.methods or () if m not in every] + [options.baseline] * (
        options.baseline not in METHODS
    )
    if unknown:
        raise ValueError(f"There is no method {unknown[0]!r} here. Choose from {', '.join(every)}.")

    @cache
    def runner(for_words: bool, words: tuple[str, ...] | None) -> Runner:
        model: Any
        if options.vectors:
            model = WordVectors.load(options.vectors, options.limit, encoding=options.encoding)
        elif for_words:
            model = WordVectors.from_model(options.model, words, device=options.device)
        else:
            model = shared.load_model(options)
        return Runner(
            TokenStore(model, options.batch_size, sys.stderr.isatty()),
            options.cache,
            options.baseline,
        )

    for name, task in tasks:
        print(f"Running {name}", file=sys.stderr)
        for_words = isinstance(task, WordTask)
        words = tuple(getattr(task.data, "vocabulary", ())) if for_words else ()
        defaults = task.default_methods if for_words else ("subspace-johnson", "cosine")
        methods = [method for method in options.methods or () if method in offered(task)]
        chosen = runner(False, None) if options.vectors else runner(for_words, words or None)
        if options.calibrate:
            chosen = chosen.calibrated(task)
        yield from chosen.run(name, task, list(dict.fromkeys(methods)) or defaults)
