"""A model for stock `mteb.evaluate`, and tasks whose main score is that model's."""

import copy
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from st_subspace.benchmark.data.search import document_text
from st_subspace.benchmark.methods.corpus import SpanCorpus
from st_subspace.benchmark.methods.sentences import METHODS, score_matrix
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.encoding.encoded import Encoded
from st_subspace.extras import require
from st_subspace.files.cache import digest
from st_subspace.files.staging import PathLike
from st_subspace.geometry.tokens import ArrayLike
from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.notices import warn_once
from st_subspace.words.vectors import WordVectors

mteb = require("mteb", "eval")

_MAIN_SCORES = {
    "STS": "spearman",
    "Summarization": "spearman",
    "PairClassification": "similarity_ap",
}
_SEARCHES = ("Retrieval", "Reranking", "InstructionRetrieval", "InstructionReranking")
_TYPES = (*_MAIN_SCORES, *_SEARCHES)
_ON_THE_MODEL = (
    "mteb's cache cannot tell prompts apart there. Set it on the model, as in "
    "SubspaceJohnson(name, prompts={'query': 'query: ', 'STS': 'query: '})."
)
_FOR_POOLED = "it is made for pooled vectors, and would distort the spans of tokens. Leave it out."
_REFUSED = {
    "prompt": _ON_THE_MODEL,
    "prompt_name": _ON_THE_MODEL,
    "precision": _FOR_POOLED,
    "truncate_dim": _FOR_POOLED,
}
_STEP = 2.0**-44  # a text's number times this is exact in float32, and too small to move a cosine


def with_main_score(tasks: Any) -> list[Any]:
    """Copies of the tasks that report the model's similarity. The stock ones report cosine.

    `tasks` is one task, several, or a benchmark. Those that `MtebModel` cannot run, such as
    classification and clustering, are left out and listed in a warning. If that is all of them,
    it is an error.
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
    task = copy.copy(task)
    changes = {"main_score": _MAIN_SCORES.get(task.metadata.type, task.metadata.main_score)}
    if hasattr(task.metadata, "tasks"):  # it reports the mean of their main scores
        task.tasks = changes["tasks"] = list(map(_with_main_score, task.metadata.tasks))
    task.metadata = task.metadata.model_copy(update=changes)
    return task


class MtebModel:
    """Scores by `method`. `model` is a name, a model, WordVectors, or another wrapper's `store`.

    Without a `method`, retrieval and reranking get "rank", and other tasks "subspace-johnson".
    "rank" searches spans that are kept on disk, and gives the scores of the model's `rank`. Other
    methods keep the tokens of the whole corpus in memory.

    Elsewhere mteb wants one vector for each text. It gets the pooled one, so its cosine figures
    are right, with one more column that says where the text's tokens are.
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
        """Worked out anew for each run, so that a changed model never gets a cached result."""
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
        """The first step of a retrieval or reranking task. It replaces the corpus before."""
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
        """The scores of each query's best documents, by their ids."""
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
        self._begin(task_metadata, encode_kwargs)
        if task_metadata.main_score != _MAIN_SCORES.get(
            task_metadata.type, task_metadata.main_score
        ):
            warnings.warn(
                f"The main score of {task_metadata.name} is {task_metadata.main_score}, not this "
                "model's. Pass with_main_score(tasks), and overwrite_strategy='always' once.",
                stacklevel=2,
            )
        self.store.enter((task_metadata.name, hf_split, hf_subset, self._identity))
        texts = [text for batch in inputs for text in batch["text"]]
        role: Any = prompt_type.value if prompt_type else ""
        numbers = self.store.add(texts, role, self._prompt(task_metadata, prompt_type))
        pooled = torch.stack([text.pooled for text in self.store[numbers]])
        return torch.cat([pooled, _STEP * torch.tensor(numbers)[:, None]], dim=1).numpy()

    def similarity(self, first: ArrayLike, second: ArrayLike) -> Tensor:
        return score_matrix(self._task_method, self.store, self._texts(first), self._texts(second))

    def similarity_pairwise(self, first: ArrayLike, second: ArrayLike) -> Tensor:
        return METHODS[self._task_method](self.store, self._texts(first), self._texts(second))

    def _begin(self, metadata: Any, encode_kwargs: Mapping[str, object]) -> None:
        if metadata.type not in _TYPES:
            raise ValueError(_cannot_run([metadata]))
        for name, reason in _REFUSED.items():
            if encode_kwargs.get(name) not in (None, "float32"):
                raise ValueError(f"MtebModel takes no {name} in encode_kwargs: {reason}")
        usual = "rank" if metadata.type in _SEARCHES else "subspace-johnson"
        self._task_method = self.method or usual

    def _prompt(self, metadata: Any, prompt_type: Any) -> str | None:
        """The model's prompt for this task, such as "STS" or "Retrieval-query", if it has one."""
        from mteb.models.abs_encoder import get_prompt

        prompts = getattr(self.store.model, "prompts", {})
        return get_prompt({n: text for n, text in prompts.items() if text}, metadata, prompt_type)

    def _with_task_prompts(self, metadata: Any) -> SubspaceJohnson | WordVectors:
        """`rank` reads the prompts of queries and of documents from the model."""
        model = self.store.model
        if isinstance(model, WordVectors):
            return model
        found = {role.value: self._prompt(metadata, role) for role in mteb.types.PromptType}
        prompts = model.prompts | {role: text for role, text in found.items() if text}
        return model if prompts == model.prompts else SubspaceJohnson.attach(model, prompts=prompts)

    def _texts(self, vectors: ArrayLike) -> list[Encoded]:
        column = torch.atleast_2d(torch.as_tensor(vectors))[:, -1]
        return self.store[(column / _STEP).round().long().tolist()]


class _SpanSearch:
    """mteb's search protocol, on stored spans. Of the corpus, only the ids stay in memory."""

    def __init__(self, model: SubspaceJohnson | WordVectors) -> None:
        self._model = model

    def index(self, corpus: Any, *, encode_kwargs: Mapping[str, Any], **_: object) -> None:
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
        """Each query's best documents: among its own in `top_ranked`, or else among all."""
        names, candidates = list(queries["id"]), None
        if top_ranked is not None:
            numbers = {name: n for n, name in enumerate(self._ids)}
            candidates = [[numbers[one] for one in top_ranked.get(name, ())] for name in names]
        with warn_once():
            rankings = self._corpus.rankings(list(map(_query_text, queries)), candidates, top_k)
        found = {}
        for name, (positions, scores) in zip(names, rankings, strict=True):
            ids = self._ids if top_ranked is None else top_ranked.get(name, ())
            found[name] = dict(zip((ids[n] for n in positions), scores.tolist(), strict=True))
        return found


def _query_text(row: Mapping[str, Any]) -> str:
    """As mteb gives it: an instruction follows a text, and goes before a conversation."""
    text, instruction = row["text"], row.get("instruction")
    if isinstance(text, str):
        return text if instruction is None else f"{text} {instruction}"
    turns = "; ".join(t if isinstance(t, str) else f"{t['role']}: {t['content']}" for t in text)
    return turns if instruction is None else f"{instruction} {turns}"


def _cannot_run(tasks: list[Any]) -> str:
    names: dict[str, list[str]] = {}
    for metadata in tasks:
        names.setdefault(metadata.type, []).append(metadata.name)
    listed = "; ".join(f"{', '.join(own)} ({kind})" for kind, own in names.items())
    message = f"MtebModel cannot run {listed}."
    if any(kind.endswith(("Classification", "Clustering")) for kind in names):
        message += (
            " A classification or clustering task never calls the model's similarity, so it would "
            "measure pooled vectors."
        )
    return f"{message} The types that run are {', '.join(_TYPES)}."
