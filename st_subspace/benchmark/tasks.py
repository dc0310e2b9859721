"""Find tasks, in a user's file or by name, and the methods that suit them.

Nothing here imports torch before `loaded`, so that a mistake is reported at once.
"""

import warnings
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from st_subspace.benchmark import names
from st_subspace.benchmark.data import search
from st_subspace.benchmark.data.search import Search
from st_subspace.benchmark.data.sentences import (
    PAIR_COLUMNS,
    ScoredPairs,
    pairs_of_table,
    pairs_of_task,
    read_pairs,
)
from st_subspace.extras import require
from st_subspace.files.header import fold
from st_subspace.files.lines import is_gzipped
from st_subspace.files.tables import Table

if TYPE_CHECKING:
    from mteb import AbsTask

    from st_subspace.benchmark.runner import Task

STS7 = ("STS12", "STS13", "STS14", "STS15", "STS16", "STSBenchmark", "SICK-R")
_RANKINGS = ("TrecQA", "HiddenParaphrase")


class NamedTask(NamedTuple):
    name: str
    task: "Task | None"  # None for a word task or one of the hub's, until it is `loaded`

    def loaded(self, folder: Path | None, split: str, steps: int) -> "NamedTask":
        """`steps` is for the word methods that are trained."""
        if self.task is not None:
            return self
        if self.name not in names.WORD_METHODS:
            return NamedTask(self.name, hub_task(self.name, split))
        from st_subspace.benchmark.word_tasks import WordTask
        from st_subspace.reflection.networks import Training

        return NamedTask(self.name, WordTask(self.name, folder, split, Training(steps)))

    def offered_methods(self) -> Sequence[str]:
        if isinstance(self.task, Search):
            return names.SEARCH_METHODS
        if self.name in names.WORD_METHODS and not isinstance(self.task, ScoredPairs):
            return names.WORD_METHODS[self.name]
        if self.task is None or isinstance(self.task, ScoredPairs):
            return names.PAIR_METHODS
        return names.ENCODER_METHODS

    def methods(self, asked: Sequence[str] = ()) -> Sequence[str]:
        """Those of the `asked` ones that the task offers, or else its defaults."""
        if own := [method for method in asked if names.is_among(method, self.offered_methods())]:
            return list(dict.fromkeys(own))
        if asked:
            warnings.warn(f"{self.name} has none of these methods, and runs its own.", stacklevel=2)
        task = self.task
        kind = getattr(getattr(task, "metadata", None), "type", "")  # of mteb's tasks
        if kind.endswith(("Retrieval", "Reranking")) or self.name in _RANKINGS:
            return "rank", "cosine"  # under `subspace-johnson`, the longest document wins
        if not isinstance(task, Search):
            return getattr(task, "default_methods", ("subspace-johnson", "cosine"))
        methods = ["select", "rank", "cosine", "mmr"] if task.needed else ["rank", "cosine"]
        if find_spec("bm25s") and find_spec("Stemmer"):
            return [*methods, "bm25"]
        warnings.warn("Leaving out bm25, which needs the 'eval' extra.", stacklevel=2)
        return methods


def check_methods(tasks: Sequence[NamedTask], methods: Sequence[str], baseline: str) -> None:
    """Some task must offer each method, and each task that compares must offer the baseline."""
    offers = [task.offered_methods() for task in tasks]
    every = list(dict.fromkeys(method for own in offers for method in own))
    comparing = [own for own in offers if "bm25" in own] or [names.ENCODER_METHODS]
    for method in methods:
        _check_method(method, every)
    for offered in comparing:
        _check_method(baseline, offered)


def _check_method(method: str, offered: Sequence[str]) -> None:
    if not names.is_among(method, offered):
        listed = ", ".join(offered).replace(names.CROSS_ENCODER, "cross-encoder:MODEL")
        raise ValueError(f"There is no method {method!r} here. Choose from {listed}.")
    if method == "bm25":
        require("bm25s", "eval")
        require("Stemmer", "eval")
    model = names.cross_encoder_of(method) or ""
    if (model.startswith(".") or Path(model).is_absolute()) and not Path(model).is_dir():
        raise FileNotFoundError(f"There is no folder {model}. Check the model's path.")


def find_tasks(asked: Sequence[str], folder: Path | None, split: str) -> Iterator[NamedTask]:
    """By name, however it is spelled: from the `folder` if there is one, or else for the hub."""
    local = [*sorted(path.name for path in folder.glob("sts/*")), *_RANKINGS] if folder else STS7
    known = {fold(name): name for name in (*local, *names.WORD_METHODS)}
    single = (one for name in asked for one in (STS7 if fold(name) == "sts7" else [name]))
    for name in dict.fromkeys(known.get(fold(name), name) for name in single):
        if name in names.WORD_METHODS or not folder:
            yield NamedTask(name, None)
        elif name in _RANKINGS:
            yield NamedTask(name, search.read_rankings(folder / "reranking", name, split))
        elif name in local:
            yield NamedTask(name, read_pairs(folder / "sts" / name / f"{split}.jsonl"))
        else:
            choices = ", ".join(known.values())
            raise ValueError(f"{folder} has no task {name!r}. Choose from {choices}.")


def task_name(path: Path) -> str:
    """For the task in a user's file or folder."""
    if path.is_dir():
        return path.resolve().name
    return (path.with_suffix("") if is_gzipped(path) else path).stem


def read_task(
    path: Path,
    columns: Sequence[str] | None = None,
    split: str = "test",
    top_k: int = 2,
    **options: Any,
) -> ScoredPairs | Search:
    """`columns` are those of pairs, and `options` are `Table`'s."""
    if path.is_dir():
        if columns:
            raise ValueError(f"{path} is a folder, and `columns=` is for a file of pairs.")
        return search.read_beir(path, split, options.get("encoding"), options.get("quoted"))
    if not path.exists():
        raise FileNotFoundError(f"{path} is not a file or a folder. Check the path.")
    table = Table(path, columns or (*PAIR_COLUMNS, "query", "positive", "negative"), **options)
    if not columns and table.find_first(("documents", "needed")) and not table.find("score"):
        return search.read_selections(table, top_k)
    if not columns and table.find("positive") and not table.find_first(("score", "label")):
        return search.read_triplets(table)
    return pairs_of_table(table, columns)


def hub_task(name: str, split: str) -> "ScoredPairs | AbsTask":
    """An STS task comes as its pairs, so that methods can be compared pair by pair."""
    from st_subspace.benchmark.wrapper import mteb, with_main_score

    try:
        (task,) = with_main_score(mteb.get_task(name))
    except KeyError as error:
        raise ValueError(f"mteb has no task {name!r}: {error}") from None
    try:
        if task.metadata.type == "STS":
            return pairs_of_task(task, split)
        return task.filter_eval_splits([split])
    except OSError as error:
        raise OSError(f"Could not download {name} ({error}). Retry, or use `folder=`.") from error
