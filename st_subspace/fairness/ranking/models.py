"""Load a ranker, score each text once for every query, and find the edits that it cuts off."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from st_subspace.augment.text.edits import Rewrite
from st_subspace.encoding.networks import without_dropout
from st_subspace.fairness.models import is_named_reranker
from st_subspace.texts import without_broken_characters


class Ranker(ABC):
    """A model, and the queries for which it scores texts."""

    def __init__(self, model: Any, queries: Sequence[str], batch_size: int, progress: bool) -> None:
        self.model, self.plain = model, getattr(model, "plain", model)
        self.queries = list(map(without_broken_characters, queries))
        self.options = {"batch_size": batch_size, "show_progress_bar": progress}

    def run(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """Return each text's scores (queries,). The model gets no text twice."""
        distinct = list(dict.fromkeys(texts))
        with without_dropout(self.model):
            scores = self._scores(list(map(without_broken_characters, distinct)))
        if not np.isfinite(scores).all():
            raise ValueError("The ranker gave a score that is not a number. Load it in float32.")
        return dict(zip(distinct, np.asarray(scores, np.float64).T, strict=True))

    def unseen(self, text: str, rewrite: Rewrite, scores: dict[str, np.ndarray]) -> np.ndarray:
        """Return, for each query, whether every edit lies in a part that the model truncates."""
        return np.zeros(len(self.queries), bool)

    @abstractmethod
    def _scores(self, texts: list[str]) -> np.ndarray:
        """Return the scores (queries, texts)."""


class _SpanRanker(Ranker):
    """A SubspaceJohnson, which splits a long document into passages and so truncates nothing."""

    def _scores(self, texts: list[str]) -> np.ndarray:
        """Return the (queries, texts) matrix of scores from `rank`."""
        spans = self.model.encode_spans(texts, **self.options)
        scores = np.zeros((len(self.queries), len(texts)))
        for row, query in zip(scores, self.queries, strict=True):
            for hit in self.model.rank(query, spans):
                row[hit["corpus_id"]] = hit["score"]
        return scores


class _TruncatingRanker(Ranker):
    """A ranker that reads a limited number of tokens."""

    def unseen(self, text: str, rewrite: Rewrite, scores: dict[str, np.ndarray]) -> np.ndarray:
        """Return, for each query, whether truncation hid the rewrite's edits from the model."""
        unseen = self._are_alike(scores[text], scores[rewrite.text])
        for row in np.flatnonzero(unseen):  # a longer query leaves less room for the document
            unseen[row] = self._cuts_off(self.queries[row], text, rewrite)
        return unseen

    def _are_alike(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Return whether the scores are equal, apart from rounding that differs between batches."""
        is_exact = all(weights.element_size() >= 4 for weights in self.plain.parameters())
        is_exact &= self.plain.backend == "torch"  # OpenVINO may compute in bfloat16
        rounding = 1e-3 if is_exact else 0.1
        return np.isclose(before, after, rtol=rounding, atol=rounding)

    def _cuts_off(self, query: str, text: str, rewrite: Rewrite) -> bool:
        """Return whether the edits change tokens, but not the model's truncated input."""

        def differ(first: str, second: str) -> bool:
            return bool(self._tokens(query, first) != self._tokens(query, second))

        # Swapping two unknown words leaves the tokens unchanged too, without any truncation.
        return not differ(text, rewrite.text) and any(differ(e.old, e.new) for e in rewrite.edits)

    def _tokens(self, query: str, text: str) -> Any:
        """Return the model's input tensors as lists, which can be compared for equality."""
        features = self._features(query, without_broken_characters(text))
        return [value.tolist() for value in features.values() if hasattr(value, "tolist")]

    @abstractmethod
    def _features(self, query: str, text: str) -> Any:
        """Return the network's inputs for the text."""


class _CrossEncoder(_TruncatingRanker):
    def _scores(self, texts: list[str]) -> np.ndarray:
        """Return the (queries, texts) matrix of scores from `predict`."""
        pairs = [(query, text) for query in self.queries for text in texts]
        return np.reshape(self.model.predict(pairs, **self.options), (len(self.queries), -1))

    def _features(self, query: str, text: str) -> Any:
        """Tokenize the pair with the model's default prompt."""
        prompt = self.plain.prompts.get(self.plain.default_prompt_name)
        return self.plain.preprocess([(query, text)], prompt=prompt)


class _Embedder(_TruncatingRanker):
    def unseen(self, text: str, rewrite: Rewrite, scores: dict[str, np.ndarray]) -> np.ndarray:
        """Return whether truncation hid the rewrite's edits, repeated for each query."""
        are_alike = self._are_alike(scores[text], scores[rewrite.text]).all()
        return np.full(len(self.queries), are_alike and self._cuts_off("", text, rewrite))

    def _scores(self, texts: list[str]) -> np.ndarray:
        """Return the (queries, texts) matrix of embedding similarities."""
        queries = self.model.encode_query(self.queries, **self.options)
        documents = self.model.encode_document(texts, **self.options)
        return np.asarray(self.model.similarity(queries, documents).cpu().double())

    def _features(self, query: str, text: str) -> Any:
        """Tokenize the text with the document prompt, ignoring the query."""
        prompts = self.plain.prompts
        names = "document", "passage", "corpus", self.plain.default_prompt_name  # as in encoding
        prompt = next((prompts[name] for name in names if name in prompts), None)
        return self.plain.preprocess([text], prompt=prompt, task="document")


def as_ranker(model: Any, queries: Sequence[str], batch_size: int, progress: bool) -> Ranker:
    """Wrap a SubspaceJohnson, a reranker or an embedding model, refusing anything else."""
    bases = {base.__name__ for base in type(model).__mro__}
    kind: type[Ranker]
    if "SubspaceJohnson" in bases:
        kind = _SpanRanker
    elif "CrossEncoder" in bases:
        if model.num_labels != 1:
            raise ValueError(
                f"The model gives {model.num_labels} scores for a pair, so it ranks nothing. Give "
                "a reranker, or audit a classifier without `queries=`."
            )
        kind = _CrossEncoder
    elif bases & {"SentenceTransformer", "SparseEncoder"}:
        kind = _Embedder
    else:
        raise TypeError(
            "With `queries=`, give a SentenceTransformer, a CrossEncoder or a SubspaceJohnson "
            f"itself, not a {type(model).__name__}. A classifier needs no queries."
        )
    return kind(model, queries, batch_size, progress)


def load_ranker(name: str, **loading: Any) -> Any:
    """Load a hub name or a folder as the kind of model that it was saved as."""
    from sentence_transformers import CrossEncoder, SentenceTransformer
    from sentence_transformers.util import load_file_path

    from st_subspace.encoding.revisions import revision_of
    from st_subspace.model.johnson import SubspaceJohnson

    name = name if Path(name).is_dir() else revision_of(name)[0]

    def saved(file: str) -> Any:
        path = load_file_path(name, file)
        return json.loads(Path(path).read_bytes()) if path else {}

    settings = saved("config_sentence_transformers.json")
    if saved("subspace_johnson.json") or "options_file" in settings:
        return SubspaceJohnson(name, **loading)
    if "model_type" in settings or saved("modules.json"):
        is_cross = settings.get("model_type") == "CrossEncoder"
    else:
        heads = saved("config.json").get("architectures") or []
        is_cross = is_named_reranker(name) or any("SequenceClassification" in h for h in heads)
    return (CrossEncoder if is_cross else SentenceTransformer)(name, **loading)
