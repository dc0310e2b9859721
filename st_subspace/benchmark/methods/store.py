"""Encode each text once, in a form that every method can score."""

import copy
import re
from collections.abc import Iterable, Sequence
from time import perf_counter
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.encoder import Role
from st_subspace.encoding.identity import pooling_digest, tensors_digest
from st_subspace.encoding.options import Options
from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.passages.blob import Document, Pooling
from st_subspace.passages.rank import Hit
from st_subspace.passages.rare import Rarity
from st_subspace.passages.score import Centre, Query, Ranker
from st_subspace.passages.select import choose
from st_subspace.passages.selection import Given, Limits, Pool, Selection
from st_subspace.passages.spans import Spans
from st_subspace.saving.cache import digest
from st_subspace.texts import in_batches
from st_subspace.words.vectors import WordVectors

_ALGORITHM = 9  # raise it when a method or a metric changes, since results are cached
_TEXTS_AT_ONCE = 4096  # large, since a call sorts its texts by length to save padding


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


class TokenStore:
    """Caches encoded texts by index. `model` is a SubspaceJohnson, or static WordVectors."""

    def __init__(
        self, model: SubspaceJohnson | WordVectors, batch_size: int = 32, progress: bool = False
    ) -> None:
        self.model, self.batch_size, self.progress = model, batch_size, progress
        self.seconds = 0.0  # the time spent on encoding since the scope last changed
        self.prompt: str | None = None  # the last prompt given without a role, which "rank" reuses
        self._numbers: dict[tuple[str, str], int] = {}
        self._encoded: list[Encoded] = []
        self._scope: object = None

    def __getitem__(self, numbers: Sequence[int]) -> list[Encoded]:
        """Return the encoded texts for the numbers that `add` returned."""
        return [self._encoded[number] for number in numbers]

    @property
    def options(self) -> Options:
        """Return the model's scoring options, or the defaults for word vectors."""
        return Options() if isinstance(self.model, WordVectors) else self.model.settings

    def calibrated(self, texts: Sequence[str]) -> "TokenStore":
        """Return a store for a copy of the model that is calibrated on the texts.

        The encoded texts are reused if calibration does not change token vectors.
        """
        store = copy.copy(self)
        store.model = SubspaceJohnson.attach(self.model).calibrate(texts)
        if store.options.calibration is not self.options.calibration:
            store._scope, store._numbers, store._encoded = None, {}, []
        return store

    def span_model(self) -> "SubspaceJohnson | StaticSpanModel":
        """Return a model with the calls `encode_spans`, `rank`, `select` and `predict`."""
        return StaticSpanModel(self.model) if isinstance(self.model, WordVectors) else self.model

    def with_progress(self, texts: Iterable[str], unit: str) -> Iterable[str]:
        return tqdm(texts, unit=unit, disable=not self.progress)

    def identity(self) -> dict[str, str]:
        """Return hashes of the model's weights and settings, as a key for cached results."""
        model = self.model
        if isinstance(model, WordVectors):
            return {
                "weights": tensors_digest([model.matrix]),
                "settings": digest([_ALGORITHM, model.words]),
            }
        return {
            "weights": pooling_digest(model),
            "settings": digest([_ALGORITHM, model.settings.fingerprint()]),
        }

    def enter(self, scope: object) -> None:
        """Clear the stored texts if `scope`, which identifies a task, has changed."""
        if scope != self._scope:
            self._scope, self._numbers, self._encoded, self.seconds = scope, {}, [], 0.0

    def add(self, texts: Sequence[str], role: Role = "", prompt: str | None = None) -> list[int]:
        """Encode and store the texts that are new, and return all the texts' indices.

        Without a `prompt`, the `role` selects the model's query or document prompt.
        """
        new = [text for text in dict.fromkeys(texts) if (role, text) not in self._numbers]
        began, self.prompt = perf_counter(), None if role else prompt
        for batch in in_batches(new, _TEXTS_AT_ONCE):
            for encoded in self.encode(batch, role, self.progress, prompt):
                self._numbers[role, encoded.text] = len(self._encoded)
                self._encoded.append(encoded)
        self.seconds += perf_counter() - began
        return [self._numbers[role, text] for text in texts]

    def encode(
        self, texts: list[str], role: Role, progress: bool = False, prompt: str | None = None
    ) -> list[Encoded]:
        """Encode the texts without storing them."""
        if isinstance(self.model, WordVectors):
            return [_look_up(self.model, text) for text in texts]
        options: dict[str, Any] = {"batch_size": self.batch_size, "show_progress_bar": progress}
        return self.model.encode_tokens(texts, role, prompt=prompt, to_cpu=True, **options)


class StaticSpanModel:
    """Gives word vectors a model's span calls. Each text is a single passage, with no centring."""

    def __init__(self, vectors: WordVectors) -> None:
        self._vectors = vectors
        centre = Centre(*torch.zeros(2, vectors.matrix.shape[1]))
        self._ranker = Ranker(Options(), centre, centre, Rarity())

    def encode_spans(self, documents: Iterable[str], **_: object) -> Spans:
        """Encode each document as a single passage of static word vectors."""
        passages = (self._ranker.passage(_look_up(self._vectors, text)) for text in documents)
        dim = self._vectors.matrix.shape[1]
        return Spans(
            Document(b"", dim, b"", [passage], None, Pooling(0, dim)) for passage in passages
        )

    def rank(self, query: str, documents: Spans) -> list[Hit]:
        """Return a hit for every document, best first."""
        (row,) = self._ranker.scores([self._query(query)], documents.packed)
        hits = [
            Hit(corpus_id=index, score=score, start=0, end=documents.packed.passages[index].end)
            for index, score in enumerate(row.tolist())
        ]
        return sorted(hits, key=lambda hit: -hit["score"])

    def select(self, query: str, documents: list[str], top_k: int, *, spans: Spans) -> Selection:
        """Choose up to `top_k` documents that together cover the query."""
        pool = Pool(spans, range(len(documents)))
        return choose(self._ranker, self._query(query), pool, Given(), Limits(top_k))

    def predict(self, pairs: Iterable[tuple[str, str]], **_: object) -> np.ndarray:
        """Return the ranking score of each (query, document) pair."""
        hits = [hit for query, text in pairs for hit in self.rank(query, self.encode_spans([text]))]
        return np.array([hit["score"] for hit in hits], np.float32)

    def _query(self, text: str) -> Query:
        return self._ranker.query(_look_up(self._vectors, text))


def _look_up(vectors: WordVectors, text: str) -> Encoded:
    """Encode a text as the vectors of its known words, with their mean as the pooled vector."""
    rows = [row for row in map(vectors.row, words_of(text)) if row is not None]
    ids = torch.tensor(rows, dtype=torch.long)
    tokens = vectors.matrix[ids]
    return Encoded(text, tokens, ids, ids < 0, tokens.sum(0) / max(1, len(tokens)))
