"""Compare the subspace methods with cosine, BM25 and others, on benchmarks or your own data."""

import json
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from st_subspace.benchmark import names
from st_subspace.benchmark.report import Record
from st_subspace.cli import flags
from st_subspace.display import printable
from st_subspace.extras import require

_STS7 = ["STS12", "STS13", "STS14", "STS15", "STS16", "STSBenchmark", "SICK-R"]
_RANKINGS = ("TrecQA", "HiddenParaphrase")
_EXAMPLES = """examples:
  st-subspace eval --file pairs.csv
  st-subspace eval --file my-beir-folder --methods rank cosine bm25 --output results.md"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument_group("your own data").add_argument
    add(
        "--file",
        type=Path,
        help="a BEIR folder, or rows of: two texts and a score or a label of 0 or 1; query, "
        "positive and negative; or query, documents and needed",
    )
    add("--columns", nargs=3, metavar=("A", "B", "SCORE"), help="of a file of pairs")
    add("--split", default="test", help="of a BEIR folder or a benchmark (test)")
    add("--top-k", type=flags.positive, help="documents to choose, for rows with `needed` (2)")
    add = parser.add_argument_group("benchmarks").add_argument
    add(
        "--tasks",
        nargs="+",
        default=[],
        help="mteb's names, STS-7, or word tasks such as MaleFemale and ConceptSets",
    )
    add("--data", type=Path, help="a folder of tasks to use, and not the hub")
    add = parser.add_argument_group("methods").add_argument
    add(
        "--methods",
        nargs="+",
        help="such as rank, select, cosine, bm25, mmr or cross-encoder:MODEL (those that suit the "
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
    add("--output", type=Path, help="a .json or .md file to write")
    add("--cache", type=Path, help="the folder that keeps finished results")
    flags.add_file_arguments(parser)
    flags.add_model_arguments(parser)


def run(options: Namespace) -> None:
    _check_flags(options)
    tasks = list(_tasks(options))
    _check_methods(tasks, options)
    from st_subspace.benchmark.report import table
    from st_subspace.files.staging import staged
    from st_subspace.notices import warn_once

    with warn_once():
        records = list(_records(tasks, options))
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


def _check_flags(options: Namespace) -> None:
    if not options.tasks and not options.file:
        raise ValueError("Give --tasks, such as STSBenchmark, or --file with your own data.")
    if options.output and options.output.suffix.lower() not in (".json", ".md"):
        raise ValueError(f"The name {options.output} must end in .json or .md.")
    if options.cache and options.cache.is_file():
        raise ValueError(f"{options.cache} is a file. Give --cache a folder.")
    for flag, needed in (("limit", "vectors"), ("columns", "file")):
        if getattr(options, flag) and not getattr(options, needed):
            warnings.warn(f"--{flag} does nothing without --{needed}.", stacklevel=2)
    if options.vectors and options.calibrate:
        raise ValueError("Calibration is for an encoder. Leave out --calibrate or --vectors.")
    if options.data and not options.data.is_dir():
        raise FileNotFoundError(f"{options.data} is not a folder. For one file, use --file.")
    models = map(names.cross_encoder_of, [*(options.methods or ()), options.baseline])
    for model in filter(None, models):
        if (model.startswith(".") or Path(model).is_absolute()) and not Path(model).is_dir():
            raise FileNotFoundError(f"There is no folder {model}. Check the model's path.")


def _tasks(options: Namespace) -> Iterator[tuple[str, Any]]:
    """Word tasks and the hub's come as None, since they need torch."""
    from st_subspace.benchmark.data import sentences
    from st_subspace.benchmark.tasks import read_task
    from st_subspace.files.header import fold
    from st_subspace.files.lines import is_gzipped

    data, split, own = options.data, options.split, None
    if path := options.file:
        reading = flags.table_options(options) | {"header": not options.no_header}
        own = read_task(path, options.columns, split, options.top_k or 2, **reading)
        stem = (path.with_suffix("") if is_gzipped(path) else path).stem
        yield path.resolve().name if path.is_dir() else stem, own
    if options.top_k and not getattr(own, "needed", None):
        raise ValueError("--top-k is for a --file with rows of query, documents and needed.")
    local = [path.name for path in sorted(data.glob("sts/*"))] + list(_RANKINGS) if data else _STS7
    known = {fold(name): name for name in (*local, *names.WORD_METHODS)}
    asked = (one for name in options.tasks for one in (_STS7 if fold(name) == "sts7" else [name]))
    for name in dict.fromkeys(known.get(fold(name), name) for name in asked):
        if name in names.WORD_METHODS or not data:
            yield name, None
        elif name in _RANKINGS:
            yield name, sentences.read_rankings(data / "reranking", name, split)
        elif name in local:
            yield name, sentences.read_pairs(data / "sts" / name / f"{split}.jsonl")
        else:
            raise ValueError(
                f"{data} has no task {name!r}. Choose from {', '.join(known.values())}."
            )


def _offered(name: str, task: Any) -> Sequence[str]:
    from st_subspace.benchmark.data.search import Search
    from st_subspace.benchmark.data.sentences import Rankings, ScoredPairs

    if isinstance(task, Search | Rankings):
        return names.SEARCH_METHODS
    if isinstance(task, ScoredPairs):
        return names.PAIR_METHODS
    return names.WORD_METHODS.get(name, names.ENCODER_METHODS if task else names.PAIR_METHODS)


def _check_methods(tasks: list[tuple[str, Any]], options: Namespace) -> None:
    offers = [_offered(*task) for task in tasks]
    every = list(dict.fromkeys(method for own in offers for method in own))
    checks: list[tuple[str, Sequence[str]]] = [(method, every) for method in options.methods or ()]
    compared = [own for own in offers if "bm25" in own] or [names.ENCODER_METHODS]
    for method, offered in checks + [(options.baseline, own) for own in compared]:
        if not names.is_among(method, offered):
            listed = ", ".join(offered).replace(names.CROSS_ENCODER, "cross-encoder:MODEL")
            raise ValueError(f"There is no method {method!r} here. Choose from {listed}.")
        for module in ("bm25s", "Stemmer") if method == "bm25" else ():
            require(module, "eval")


def _default_methods(task: Any) -> Sequence[str]:
    from st_subspace.benchmark.data.search import Search
    from st_subspace.benchmark.data.sentences import Rankings

    kind = getattr(getattr(task, "metadata", None), "type", "")  # of mteb's tasks
    if isinstance(task, Rankings) or kind.endswith(("Retrieval", "Reranking")):
        return "rank", "cosine"  # under `subspace-johnson`, the longest document wins
    if not isinstance(task, Search):
        return getattr(task, "default_methods", ("subspace-johnson", "cosine"))
    methods = ["select", "rank", "cosine", "mmr"] if task.needed else ["rank", "cosine"]
    if find_spec("bm25s") and find_spec("Stemmer"):
        return [*methods, "bm25"]
    print("Leaving out bm25, which needs the 'eval' extra.", file=sys.stderr)
    return methods


def _loaded(name: str, options: Namespace) -> Any:
    if name in names.WORD_METHODS:
        from st_subspace.benchmark.word_tasks import WordTask
        from st_subspace.reflection.networks import Training

        return WordTask(name, options.data, options.split, Training(options.steps))
    from st_subspace.benchmark.tasks import hub_task

    return hub_task(name, options.split)


def _records(tasks: list[tuple[str, Any]], options: Namespace) -> Iterator[Record]:
    from st_subspace.benchmark.methods.store import TokenStore
    from st_subspace.benchmark.runner import Runner
    from st_subspace.benchmark.word_tasks import WordTask
    from st_subspace.words.vectors import WordVectors

    tasks = [(name, task or _loaded(name, options)) for name, task in tasks]
    _check_methods(tasks, options)  # now that the kinds of the hub's tasks are known

    @cache
    def runner(for_words: bool, words: tuple[str, ...] | None) -> Runner:
        model: Any
        if options.vectors:
            model = WordVectors.load(options.vectors, options.limit, encoding=options.encoding)
        elif for_words:
            model = WordVectors.from_model(
                options.model or flags.DEFAULT_MODEL, words, device=flags.usable_device(options)
            )
        else:
            model = flags.load_model(options)
        return Runner(
            TokenStore(model, options.batch_size, sys.stderr.isatty()),
            options.cache,
            options.baseline,
            options.shortlist,
        )

    for name, task in tasks:
        print(f"Running {printable(name)}", file=sys.stderr)
        for_words = isinstance(task, WordTask)
        words = tuple(getattr(task.data, "vocabulary", ())) if for_words else ()
        methods = [m for m in options.methods or () if names.is_among(m, _offered(name, task))]
        if options.methods and not methods:
            warnings.warn(f"{name} has none of these methods, and runs its own.", stacklevel=2)
        chosen = runner(False, None) if options.vectors else runner(for_words, words or None)
        if options.calibrate:
            chosen = chosen.calibrated(task)
        yield from chosen.run(name, task, list(dict.fromkeys(methods)) or _default_methods(task))
