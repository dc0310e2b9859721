"""A model for stock `mteb.evaluate`, and tasks whose main score is that model's."""

import copy
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from st_subspace.benchmark.encoded import TokenStore
from st_subspace.benchmark.sentence_methods import METHODS, score_matrix
from st_subspace.encoding.encoded import Encoded
from st_subspace.extras import require
from st_subspace.files.digests import digest
from st_subspace.files.staging import PathLike
from st_subspace.geometry.tokens import ArrayLike
from st_subspace.sentences.model import SubspaceJohnson
from st_subspace.words.vectors import WordVectors

mteb = require("mteb", "eval")

_MAIN_SCORES = {
    "STS": "spearman",
    "Summarization": "spearman",
    "PairClassification": "similarity_ap",
}
_SEARCHES = ("Retrieval", "Reranking")
_STEP = 2.0**-44  # a text's number times this is exact in float32, and too small to move a cosine


def with_main_score(tasks: Any) -> list[Any]:
    """Copies of the tasks that report the model's similarity. The stock ones report cosine."""
    copies = []
    for task in [tasks] if isinstance(tasks, mteb.AbsTask) else tasks:
        _check_type(task.metadata)
        copies.append(copy.copy(task))
        main_score = _MAIN_SCORES.get(task.metadata.type, task.metadata.main_score)
        copies[-1].metadata = task.metadata.model_copy(update={"main_score": main_score})
    return copies


class MtebModel:
    """Scores by `method`. `model` is a name, a model, WordVectors, or another wrapper's `store`.

    mteb wants one vector for each text. It gets the pooled one, so its cosine figures are right,
    with one more column that says where the text's tokens are.
    """

    def __init__(
        self,
        model: PathLike | torch.nn.Module | WordVectors | TokenStore,
        method: str = "subspace-johnson",
    ) -> None:
        if method not in METHODS:
            raise ValueError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
        if not isinstance(model, torch.nn.Module | WordVectors | TokenStore):
            model = SubspaceJohnson(model)
        elif not isinstance(model, SubspaceJohnson | WordVectors | TokenStore):
            model = SubspaceJohnson.attach(model)
        self.store = model if isinstance(model, TokenStore) else TokenStore(model)
        self.method = method
        self._identity: dict[str, str] = {}

    @property
    def mteb_model_meta(self) -> Any:
        """Worked out anew for each run, so that a changed model never gets a cached result."""
        self._identity = self.store.identity()
        base = getattr(getattr(self.store.model, "model_card_data", None), "base_model", None)
        name = f"st-subspace/{self.method}-{(base or 'model').split('/')[-1]}"
        settings = {"settings": digest(self._identity)[:16]}
        return mteb.models.ModelMeta.create_empty(
            {
                "name": name,
                "revision": self._identity["weights"][:16],
                "experiment_kwargs": settings,
            }
        )

    def encode(
        self,
        inputs: Iterable[dict[str, list[str]]],
        *,
        task_metadata: Any,
        hf_split: str,
        hf_subset: str,
        prompt_type: Any = None,
        **_: object,
    ) -> np.ndarray:
        _check_type(task_metadata)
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
        numbers = self.store.add(texts, prompt_type.value if prompt_type else "")
        pooled = torch.stack([text.pooled for text in self.store[numbers]])
        return torch.cat([pooled, _STEP * torch.tensor(numbers)[:, None]], dim=1).numpy()

    def similarity(self, first: ArrayLike, second: ArrayLike) -> Tensor:
        return score_matrix(self.method, self.store, self._texts(first), self._texts(second))

    def similarity_pairwise(self, first: ArrayLike, second: ArrayLike) -> Tensor:
        return METHODS[self.method](self.store, self._texts(first), self._texts(second))

    def _texts(self, vectors: ArrayLike) -> list[Encoded]:
        column = torch.atleast_2d(torch.as_tensor(vectors))[:, -1]
        return self.store[(column / _STEP).round().long().tolist()]


def _check_type(metadata: Any) -> None:
    if metadata.type not in (*_MAIN_SCORES, *_SEARCHES):
        raise ValueError(
            f"{metadata.name} is a {metadata.type} task, which never calls the model's similarity, "
            f"so it would measure pooled vectors. Choose among {[*_MAIN_SCORES, *_SEARCHES]}."
        )
