"""Find tasks, in a user's file or by name, and the methods that suit them.

Nothing here imports torch before `loaded`, so that a mistake is reported at once.
"""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from st_subspace.benchmark import names
from st_subspace.benchmark.data import downloads, search
from st_subspace.benchmark.data.examples import Examples, read_examples
from st_subspace.benchmark.data.excerpts import Excerpts, read_excerpts
from st_subspace.benchmark.data.rewrites import (
    Rewrites,
    read_geneval,
    read_rewrites,
    rewrite_columns,
)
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
from st_subspace.saving.cache import digest

if TYPE_CHECKING:
    from mteb import AbsTask

    from st_subspace.benchmark.runner import Task

_RANKINGS = ("TrecQA", "HiddenParaphrase")
_DOWNLOADED = ("Chroma", "GenEvalShift", *names.EXAMPLE_LANGUAGES)


class NamedTask(NamedTuple):
    """A task's data with its name, which knows the methods that can run on it."""

    name: str
    task: "Task | None"  # None for a word task or one to download, until it is `loaded`

    def loaded(
        self, folder: Path | None, split: str, steps: int, host: str = downloads.HOST
    ) -> "NamedTask":
        """Return the task with its data, downloading that from `host` or the hub if needed.

        Word tasks read from `folder` if it is given, and train their methods for `steps` steps.
        """
        if self.task is not None:
            return self
        if self.name == "Chroma":
            return NamedTask(self.name, read_excerpts(downloads.chroma(host), split))
        if self.name == "GenEvalShift":
            return NamedTask(self.name, read_geneval(downloads.geneval(host), split))
        if language := names.EXAMPLE_LANGUAGES.get(self.name):
            downloaded = downloads.geneval_translations(language, host)
            return NamedTask(self.name, read_examples(downloaded, language, split))
        if self.name not in names.WORD_METHODS:
            return NamedTask(self.name, hub_task(self.name, split))
        from st_subspace.benchmark.word_tasks import WordTask
        from st_subspace.reflection.networks import Training

        return NamedTask(self.name, WordTask(self.name, folder, split, Training(steps), host))

    def with_setting(self, name: str, value: object) -> "NamedTask":
        """Return a copy with a field such as `max_tokens` changed, if the task has that field."""
        task: Any = self.task
        return NamedTask(self.name, replace(task, **{name: value})) if hasattr(task, name) else self

    def default_encoder(self) -> str | None:
        """Return the encoder that the task needs in place of the usual English default, if any."""
        if not isinstance(self.task, Examples):
            return None
        from st_subspace.augment.learned.table import DEFAULT_ENCODER

        return DEFAULT_ENCODER

    def kind(self) -> str:
        """Return the kind of task, such as "search". The report has a table for each kind."""
        if self.offered_methods() in names.WORD_METHODS.values():
            return "word sets" if self.name.startswith("ConceptSets") else "word attributes"
        if isinstance(self.task, Search) or self._is_mteb_search():
            return "search"
        if isinstance(self.task, Excerpts):
            return "excerpts"
        if isinstance(self.task, Examples):
            return "rewriting"
        return "shift" if isinstance(self.task, Rewrites) else "sentences"

    def _is_mteb_search(self) -> bool:
        """Return whether this is a retrieval or reranking task that mteb itself runs."""
        task_type: str = getattr(getattr(self.task, "metadata", None), "type", "")
        return task_type.endswith(("Retrieval", "Reranking"))

    def data_digest(self) -> str:
        """Return a short hash of the task's rows, or for an mteb task its dataset's revision."""
        task: Any = self.task
        if isinstance(task, ScoredPairs):
            return digest(task)[:12]
        return (task.key() if hasattr(task, "key") else task.metadata.revision)[:12]

    def offered_methods(self) -> Sequence[str]:
        """Return the methods that can run on the task, judging by its name if it is not loaded."""
        if isinstance(self.task, Excerpts) or self == ("Chroma", None):
            return names.EXCERPT_METHODS
        if isinstance(self.task, Rewrites) or self == ("GenEvalShift", None):
            return names.SHIFT_METHODS
        is_to_download = self.task is None and self.name in names.EXAMPLE_LANGUAGES
        if isinstance(self.task, Examples) or is_to_download:
            return names.EXAMPLE_METHODS
        if isinstance(self.task, Search):
            return names.SEARCH_METHODS
        if self.name in names.WORD_METHODS and not isinstance(self.task, ScoredPairs):
            return names.WORD_METHODS[self.name]
        if self.task is None:  # its kind is not known yet
            return names.PAIR_METHODS if self.name in names.STS7 else names.SEARCH_METHODS
        if isinstance(self.task, ScoredPairs):
            return names.PAIR_METHODS
        return names.ENCODER_METHODS

    def methods(self, asked: Sequence[str] = ()) -> Sequence[str]:
        """Return the `asked` methods that the task offers, or its defaults if there are none."""
        if offered := [
            method for method in asked if names.is_among(method, self.offered_methods())
        ]:
            return list(dict.fromkeys(offered))
        if asked:
            warnings.warn(f"{self.name} has none of these methods, and runs its own.", stacklevel=2)
        task = self.task
        if isinstance(task, Excerpts):
            return "select", "passages", "cosine"
        if isinstance(task, Rewrites):
            return "cosine", "symmetric"
        if isinstance(task, Examples):
            return names.EXAMPLE_METHODS
        if self.name in _RANKINGS or self._is_mteb_search():
            return "rank", "cosine"  # not "subspace-johnson", which favours long documents
        if not isinstance(task, Search):
            return getattr(task, "default_methods", ("subspace-johnson", "cosine"))
        methods = ["select", "rank", "cosine", "mmr"] if task.needed else ["rank", "cosine"]
        if find_spec("bm25s") and find_spec("Stemmer"):
            return [*methods, "bm25"]
        warnings.warn("Leaving out bm25, which needs the 'eval' extra.", stacklevel=2)
        return methods


def check_methods(tasks: Sequence[NamedTask], methods: Sequence[str], baseline: str) -> None:
    """Raise an error if no task offers a method, or if a task cannot run the baseline."""
    offers = [task.offered_methods() for task in tasks]
    all_offered = list(dict.fromkeys(method for offered in offers for method in offered))
    for method in methods:
        _check_method(method, all_offered)
    # Only these four kinds of task compare their methods with a baseline.
    compared = (
        names.PAIR_METHODS,
        names.SEARCH_METHODS,
        names.EXCERPT_METHODS,
        names.SHIFT_METHODS,
    )
    with_baseline = [offered for offered in offers if offered in compared]
    for offered in with_baseline or [names.ENCODER_METHODS]:
        _check_method(baseline, offered)


def _check_method(method: str, offered: Sequence[str]) -> None:
    """Raise an error if the method is not offered, or lacks its extra or its model's folder."""
    if not names.is_among(method, offered):
        listed = ", ".join(offered).replace(names.CROSS_ENCODER, "cross-encoder:MODEL")
        raise ValueError(f"There is no method {method!r} here. Choose from {listed}.")
    if method in ("bm25", "blend"):
        require("bm25s", "eval")
        require("Stemmer", "eval")
    model = names.cross_encoder_of(method) or ""
    if (model.startswith(".") or Path(model).is_absolute()) and not Path(model).is_dir():
        raise FileNotFoundError(f"There is no folder {model}. Check the model's path.")


def find_tasks(asked: Sequence[str], folder: Path | None, split: str) -> Iterator[NamedTask]:
    """Yield the tasks of these names, ignoring case and punctuation. "STS-7" gives seven tasks.

    With a `folder`, they are read from it. Otherwise, and for word tasks, `NamedTask.loaded` gets
    the data later.
    """
    local = _local_tasks(folder, split) if folder else {}
    known = {fold(name): name for name in (*local, *names.STS7, *_DOWNLOADED, *names.WORD_METHODS)}
    readers = {fold(name): read for name, read in local.items()}
    expanded: list[str] = []
    for name in asked:
        expanded += names.STS7 if fold(name) == "sts7" else [name]
    for name in dict.fromkeys(known.get(fold(name), name) for name in expanded):
        if name in names.WORD_METHODS or not folder:
            yield NamedTask(name, None)
        elif fold(name) in readers:
            yield NamedTask(name, readers[fold(name)]())
        else:
            raise FileNotFoundError(
                f"{folder} has no task {name!r}. Choose from {', '.join(local)} or a word task. "
                "'The data' in docs/benchmarks.md says where each one's files come from."
            )


def _local_tasks(folder: Path, split: str) -> dict[str, Callable[[], "Task"]]:
    """Return a function that reads each task of a data folder, by the task's name.

    If a name is under both `excerpts/` and `retrieval/`, the excerpts are used.
    """
    readers: dict[str, Callable[[], Task]] = {}
    for path in sorted(folder.glob("sts/*")):
        readers[path.name] = partial(read_pairs, path / f"{split}.jsonl")
    for path in sorted(folder.glob("retrieval/*")):
        readers[path.name] = partial(search.read_beir, path, split)
    for path in sorted(folder.glob("excerpts/*")):
        readers[path.name] = partial(read_excerpts, path, split)
    for name in _RANKINGS:
        readers[name] = partial(search.read_rankings, folder / "reranking", name, split)
    for name, language in names.EXAMPLE_LANGUAGES.items():
        readers[name] = partial(read_examples, folder / "rewrites", language, split)
    return readers | {"GenEvalShift": partial(read_geneval, folder / "rewrites", split)}


def task_name(path: Path) -> str:
    """Name a user's task after its folder, or its file without the suffixes."""
    if path.is_dir():
        return path.resolve().name
    return (path.with_suffix("") if is_gzipped(path) else path).stem


def read_task(
    path: Path,
    columns: Sequence[str] | None = None,
    split: str = "test",
    top_k: int = 2,
    **options: Any,
) -> ScoredPairs | Search | Excerpts | Rewrites:
    """Read a user's file or folder as a task, whose kind follows from its columns or files.

    `columns` names the two texts and the score in a file of pairs. `top_k` is how many documents a
    selection task may choose. `options` are passed to `Table`.
    """
    if path.is_dir():
        if columns:
            raise ValueError(f"{path} is a folder, and `columns=` is for a file of pairs.")
        if (path / "documents.jsonl").exists():
            return read_excerpts(path, split, encoding=options.get("encoding"))
        return search.read_beir(path, split, options.get("encoding"), options.get("quoted"))
    if not path.exists():
        raise FileNotFoundError(f"{path} is not a file or a folder. Check the path.")
    table = Table(path, columns or (*PAIR_COLUMNS, "query", "positive", "negative"), **options)
    if not columns and rewrite_columns(table) and not table.find_first(("score", "label")):
        return read_rewrites(table)
    if not columns and table.find_first(("documents", "needed")) and not table.find("score"):
        return search.read_selections(table, top_k)
    if not columns and table.find("positive") and not table.find_first(("score", "label")):
        return search.read_triplets(table)
    return pairs_of_table(table, columns)


def hub_task(name: str, split: str) -> "ScoredPairs | Search | AbsTask":
    """Get a task from mteb by its name.

    STS and plain retrieval tasks are returned as their rows, so that methods can be compared row by
    row. Others are returned as mteb's objects.
    """
    from st_subspace.benchmark.wrapper import mteb, with_main_score

    try:
        (task,) = with_main_score(mteb.get_task(name))
    except KeyError as error:
        raise ValueError(f"mteb has no task {name!r}: {error}") from None
    try:
        return _download(task, split)
    except Exception as error:
        # The hub's HTTP client depends on its version, so the client's errors are known by name.
        is_transport = any(base.__name__ == "TransportError" for base in type(error).__mro__)
        if not is_transport and not isinstance(error, OSError):
            raise
        raise OSError(
            f"Could not download {name} from the Hugging Face hub ({_failure_reason(error)}). "
            "Check your access to the hub, or give a folder with the task's data as `folder=`."
        ) from error


def _failure_reason(error: BaseException) -> str:
    """Return the HTTP status behind a failed download, which `datasets` hides, or the message."""
    cause: BaseException | None = error
    while cause is not None:
        if status := getattr(getattr(cause, "response", None), "status_code", None):
            return f"it answered with HTTP status {status}"
        cause = cause.__cause__ or cause.__context__
    return " ".join(str(error).split()).rstrip(".")


def _download(task: Any, split: str) -> "ScoredPairs | Search | AbsTask":
    """Download an mteb task's data now, so that a failure is reported before any model runs."""
    parts = getattr(task.metadata, "tasks", None)  # an aggregate has no dataset of its own
    if task.metadata.type == "STS" and not parts:
        return pairs_of_task(task, split)
    task = task.filter_eval_splits([split])
    if not parts and (rows := search.search_of_task(task, split)):
        return _with_sorted_queries(rows)
    for part in parts or [task]:
        # Loading a copy fills the download cache. The task itself stays unloaded, because
        # `with_main_score` would treat loaded rows as the user's own, and hash all of them.
        copy.copy(part).load_data()
    return cast("AbsTask", task)


def _with_sorted_queries(task: Search) -> Search:
    """Sort a task's queries, which mteb returns in a different order in each run.

    The order affects the hash under which results are cached, and the bootstrap's intervals.
    """
    order = sorted(
        range(len(task.queries)),
        key=lambda index: (task.queries[index], sorted(task.grades[index].items())),
    )
    return replace(
        task,
        queries=[task.queries[index] for index in order],
        grades=[task.grades[index] for index in order],
        itself={new: task.itself[old] for new, old in enumerate(order) if old in task.itself},
    )
