"""A model for stock `mteb.evaluate`, and tasks whose main score is that model's."""

import copy
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from datasets.fingerprint import Hasher
from torch import Tensor

from st_subspace.benchmark.data.search import document_text, query_text
from st_subspace.benchmark.methods.corpus import SpanCorpus
from st_subspace.benchmark.methods.sentences import METHODS, score_matrix
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.encoding.encoded import Encoded
from st_subspace.extras import require
from st_subspace.geometry.tokens import ArrayLike
from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.notices import warn_once
from st_subspace.saving.cache import digest
from st_subspace.saving.staging import PathLike
from st_subspace.words.vectors import WordVectors

mteb = require("mteb", "eval")

_MAIN_SCORES = {
    "STS": "spearman",
    "Summarization": "spearman",
    "PairClassification": "similarity_ap",
}
_SEARCHES = ("Retrieval", "Reranking", "InstructionRetrieval", "InstructionReranking")
_TYPES = (*_MAIN_SCORES, *_SEARCHES)
_WHY_NO_PROMPT = (
    "mteb's cache cannot tell prompts apart there. Set it on the model, as in "
    "SubspaceJohnson(name, prompts={'query': 'query: ', 'STS': 'query: '})."
)
_WHY_ONLY_POOLED = (
    "it is made for pooled vectors, and would distort the spans of tokens. Leave it out."
)
_REFUSED_OPTIONS = {
    "prompt": _WHY_NO_PROMPT,
    "prompt_name": _WHY_NO_PROMPT,
    "precision": _WHY_ONLY_POOLED,
    "truncate_dim": _WHY_ONLY_POOLED,
}
# Where a task keeps its rows. All but the first are mteb's older layout for retrieval.
_ROW_ATTRIBUTES = ("dataset", "queries", "corpus", "relevant_docs", "instructions", "top_ranked")
_ROWS_SUFFIX = re.compile(r" \(rows [0-9a-f]{12}\)$")
# A text's index in the store travels in the last column of its embedding, times this scale. A power
# of two keeps the index exact in float32, and it is too small to change a cosine.
_INDEX_SCALE = 2.0**-44


def with_main_score(tasks: Any) -> list[Any]:
    """Return copies of the tasks that report the model's similarity, and not cosine.

    `tasks` is one task, several, or a benchmark. Those that `MtebModel` cannot run, such as
    classification and clustering, are left out and listed in a warning. If that is all of them,
    it is an error.

    mteb's cache knows a task only by its name. So a task whose rows are already loaded, or whose
    class is your own, gets a hash of its rows in its name, as in "STS12 (rows 0123456789ab)".
    """
    tasks = [tasks] if isinstance(tasks, mteb.AbsTask) else list(tasks)
    copies = [_with_main_score(task) for task in tasks if task.metadata.type in _TYPES]
    if others := [task.metadata for task in tasks if task.metadata.type not in _TYPES]:
        if not copies:
            raise ValueError(_cannot_run(others))
        message = f"Left out {len(others)} of {len(tasks)} tasks. {_cannot_run(others)}"
        warnings.warn(message, stacklevel=2)
    return copies


def _with_main_score(task: Any) -> Any:
    """Copy a task with our main score, and add a hash of any local rows to its name."""
    task = copy.copy(task)
    name = _ROWS_SUFFIX.sub("", task.metadata.name)
    main_score = _MAIN_SCORES.get(task.metadata.type, task.metadata.main_score)
    metadata = task.metadata.model_copy(update={"name": name, "main_score": main_score})
    task.unload_data = partial(_unload, task, metadata)
    rows: object = None
    if hasattr(metadata, "tasks"):  # an aggregate, which reports the mean of its tasks' scores
        task.tasks = metadata.tasks = list(map(_with_main_score, metadata.tasks))
        task.taskname_to_task = {part.metadata.name: part for part in task.tasks}
        rows = list(filter(_ROWS_SUFFIX.search, task.taskname_to_task))
    elif task.data_loaded or not type(task).__module__.startswith("mteb."):
        if not task.data_loaded:
            task.load_data(num_proc=None)
        rows = {attribute: getattr(task, attribute, None) for attribute in _ROW_ATTRIBUTES}
    if rows:
        metadata = metadata.model_copy(update={"name": f"{name} (rows {_hash_rows(rows)[:12]})"})
    task.metadata = metadata
    return task


def _unload(task: Any, metadata: Any) -> None:
    """Unload a task's rows after a run. mteb alone would also restore the stock main score."""
    type(task).unload_data(task)
    task.metadata = metadata


def _hash_rows(rows: object) -> str:
    """Return a hash of the content of datasets, which may be nested in dicts."""
    if isinstance(rows, Dataset):
        return digest([Hasher.hash(batch) for batch in rows.iter(batch_size=1000)])
    if isinstance(rows, Mapping):
        return digest(sorted((str(key), _hash_rows(value)) for key, value in rows.items()))
    return digest(repr(rows))


class MtebModel:
    """Wraps a model for `mteb.evaluate`, so that texts are scored by `method`.

    `model` is a name, a model, WordVectors, or another wrapper's `store`.

    Without a `method`, retrieval and reranking get "rank", and other tasks "subspace-johnson".
    "rank" searches spans that are kept on disk, and gives the scores of the model's `rank`. Other
    methods keep the tokens of the whole corpus in memory.

    For other tasks, mteb needs a vector for each text. It gets the pooled vector, so that its
    cosine figures are right, with an extra column by which the text's tokens are looked up.
    """

    def __init__(
        self,
        model: PathLike | torch.nn.Module | WordVectors | TokenStore,
        method: str | None = None,
    ) -> None:
        if method is not None and method not in METHODS:
            raise ValueError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
        if not isinstance(model, torch.nn.Module | WordVectors | TokenStore):
            model = SubspaceJohnson(model)
        elif not isinstance(model, SubspaceJohnson | WordVectors | TokenStore):
            model = SubspaceJohnson.attach(model)
        self.store = model if isinstance(model, TokenStore) else TokenStore(model)
        self.method = method
        self._task_method = method or "subspace-johnson"
        self._identity: dict[str, str] = {}
        self._search: Any = None

    @property
    def mteb_model_meta(self) -> Any:
        """Return mteb's metadata, recomputed so that a changed model never gets a cached result."""
        self._identity = self.store.identity()
        base = getattr(getattr(self.store.model, "model_card_data", None), "base_model", None)
        name = f"st-subspace/{self.method or 'default'}-{(base or 'model').split('/')[-1]}"
        settings = {"settings": digest(self._identity)[:16]}
        return mteb.models.ModelMeta.create_empty(
            {
                "name": name,
                "revision": self._identity["weights"][:16],
                "experiment_kwargs": settings,
            }
        )

    def index(
        self, corpus: Any, *, task_metadata: Any, encode_kwargs: dict[str, Any], **options: Any
    ) -> None:
        """Encode the corpus of a retrieval or reranking task, replacing any earlier corpus."""
        self._begin(task_metadata, encode_kwargs)
        self._search = None
        if self._task_method == "rank":
            search = _SpanSearch(self._with_task_prompts(task_metadata))
        else:
            search = mteb.models.SearchEncoderWrapper(self)
        search.index(corpus, task_metadata=task_metadata, encode_kwargs=encode_kwargs, **options)
        self._search = search

    def search(
        self, queries: Any, *, encode_kwargs: dict[str, Any], **options: Any
    ) -> dict[str, dict[str, float]]:
        """Return the scores of each query's best documents, by query id and then document id."""
        if self._search is None:
            raise ValueError("There is no corpus to search. Call index first.")
        return self._search.search(queries, encode_kwargs=encode_kwargs, **options)

    def encode(
        self,
        inputs: Iterable[dict[str, list[str]]],
        *,
        task_metadata: Any,
        hf_split: str,
        hf_subset: str,
        prompt_type: Any = None,
        **encode_kwargs: object,
    ) -> np.ndarray:
        """Store the texts' tokens, and return pooled vectors with an index column appended."""
        self._begin(task_metadata, encode_kwargs)
        main_score = task_metadata.main_score
        uses_similarity = main_score == _MAIN_SCORES.get(task_metadata.type, main_score)
        if not uses_similarity and self.method != "cosine":
            raise ValueError(
                f"The main score of {task_metadata.name} is {main_score}, which does not use this "
                "model's similarity. Pass with_main_score(tasks) to mteb.evaluate."
            )
        self.store.enter((task_metadata.name, hf_split, hf_subset, self._identity))
        texts = [text for batch in inputs for text in batch["text"]]
        role: Any = prompt_type.value if prompt_type else ""
        numbers = self.store.add(texts, role, self._prompt(task_metadata, prompt_type))
        pooled = torch.stack([text.pooled for text in self.store[numbers]])
        return torch.cat([pooled, _INDEX_SCALE * torch.tensor(numbers)[:, None]], dim=1).numpy()

    def similarity(self, first: ArrayLike, second: ArrayLike) -> Tensor:
        """Score all pairs of rows from `encode`, using the stored tokens that they refer to."""
        return score_matrix(self._task_method, self.store, self._texts(first), self._texts(second))

    def similarity_pairwise(self, first: ArrayLike, second: ArrayLike) -> Tensor:
        """Score aligned rows from `encode`, using the stored tokens that they refer to."""
        return METHODS[self._task_method](self.store, self._texts(first), self._texts(second))

    def _begin(self, metadata: Any, encode_kwargs: Mapping[str, object]) -> None:
        """Choose the task's method, after refusing unsupported task types and encode options."""
        if metadata.type not in _TYPES:
            raise ValueError(_cannot_run([metadata]))
        for name, reason in _REFUSED_OPTIONS.items():
            if encode_kwargs.get(name) not in (None, "float32"):
                raise ValueError(f"MtebModel takes no {name} in encode_kwargs: {reason}")
        default = "rank" if metadata.type in _SEARCHES else "subspace-johnson"
        self._task_method = self.method or default

    def _prompt(self, metadata: Any, prompt_type: Any) -> str | None:
        """Return the model's prompt for this task, such as "STS" or "Retrieval-query", if any."""
        from mteb.models.abs_encoder import get_prompt

        prompts = getattr(self.store.model, "prompts", {})
        prompts = {name: text for name, text in prompts.items() if text}
        metadata = metadata.model_copy(update={"name": _ROWS_SUFFIX.sub("", metadata.name)})
        return get_prompt(prompts, metadata, prompt_type)

    def _with_task_prompts(self, metadata: Any) -> SubspaceJohnson | WordVectors:
        """Return the model with the task's query and document prompts set, for `rank`."""
        model = self.store.model
        if isinstance(model, WordVectors):
            return model
        task_prompts = {role.value: self._prompt(metadata, role) for role in mteb.types.PromptType}
        prompts = model.prompts | {role: text for role, text in task_prompts.items() if text}
        return model if prompts == model.prompts else SubspaceJohnson.attach(model, prompts=prompts)

    def _texts(self, vectors: ArrayLike) -> list[Encoded]:
        """Look up the encoded texts by the indices that `encode` put in the last column."""
        column = torch.atleast_2d(torch.as_tensor(vectors))[:, -1]
        return self.store[(column / _INDEX_SCALE).round().long().tolist()]


class _SpanSearch:
    """Implements mteb's search protocol on spans on disk. Only the ids stay in memory."""

    def __init__(self, model: SubspaceJohnson | WordVectors) -> None:
        self._model = model

    def index(self, corpus: Any, *, encode_kwargs: Mapping[str, Any], **_: object) -> None:
        """Encode the corpus as spans, and keep its document ids."""
        batch_size = encode_kwargs.get("batch_size", 32)
        store = TokenStore(self._model, batch_size, bool(encode_kwargs.get("show_progress_bar")))
        with warn_once():
            self._corpus = SpanCorpus(store, map(document_text, corpus))
        self._ids: list[str] = list(corpus["id"])

    def search(
        self,
        queries: Any,
        *,
        top_k: int,
        top_ranked: Mapping[str, Sequence[str]] | None = None,
        **_: object,
    ) -> dict[str, dict[str, float]]:
        """Score each query's best documents, among its `top_ranked` candidates if given."""
        query_ids, candidates = list(queries["id"]), None
        if top_ranked is not None:
            numbers = {name: position for position, name in enumerate(self._ids)}
            candidates = [
                [numbers[document_id] for document_id in top_ranked.get(name, ())]
                for name in query_ids
            ]
        with warn_once():
            rankings = self._corpus.rankings(list(map(query_text, queries)), candidates, top_k)
        results = {}
        for name, (positions, scores) in zip(query_ids, rankings, strict=True):
            ids = self._ids if top_ranked is None else top_ranked.get(name, ())
            results[name] = dict(
                zip((ids[position] for position in positions), scores.tolist(), strict=True)
            )
        return results


def _cannot_run(tasks: list[Any]) -> str:
    """Return the message that lists unsupported tasks by type, given their metadata."""
    names: dict[str, list[str]] = {}
    for metadata in tasks:
        names.setdefault(metadata.type, []).append(metadata.name)
    listed = "; ".join(f"{', '.join(task_names)} ({kind})" for kind, task_names in names.items())
    message = f"MtebModel cannot run {listed}."
    if any(kind.endswith(("Classification", "Clustering")) for kind in names):
        message += (
            " A classification or clustering task never calls the model's similarity, so it would "
            "measure pooled vectors."
        )
    return f"{message} The types that run are {', '.join(_TYPES)}."
