"""Encode each text once, in a form that every method can score."""

import copy
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from st_subspace.sentences.ranking import special_ids
from st_subspace.words.cache import digest
from st_subspace.words.sources import identify
from st_subspace.words.vectors import WordVectors


class Encoded(NamedTuple):
    text: str
    tokens: Tensor  # (tokens, dim)
    pooled: Tensor  # (dim,): the model's own sentence vector
    special: Tensor  # (tokens,)


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


class TokenStore:
    """Texts by number. `model` is a SubspaceJohnson, or WordVectors for static vectors."""

    def __init__(self, model: Any, batch_size: int = 32, progress: bool = False) -> None:
        self.model = model
        self._options = {"batch_size": batch_size, "show_progress_bar": progress}
        self._numbers: dict[tuple[str, str], int] = {}
        self._encoded: list[Encoded] = []
        self._scope: object = None

    def __getitem__(self, numbers: Sequence[int]) -> list[Encoded]:
        return [self._encoded[number] for number in numbers]

    def calibrated(self, texts: Sequence[str]) -> "TokenStore":
        """A store for a calibrated copy of the model. It keeps the encodings that still hold."""
        store = copy.copy(self)
        store.model = type(self.model).attach(self.model).calibrate(texts)
        if store.model.calibration is not self.model.calibration:
            store._scope, store._numbers, store._encoded = None, {}, []
        return store

    def identity(self) -> dict[str, Any]:
        """All that decides the vectors and the score, as a key for cached results."""
        model = self.model
        if isinstance(model, WordVectors):
            table = torch.nn.Embedding.from_pretrained(model.matrix)
            return {"weights": identify(table)[1], "words": digest(model.words)}
        settings = [model.prompts, model.default_prompt_name, model.max_seq_length]
        return {"weights": identify(model)[1], "reading": digest(settings)} | model.fingerprint

    def enter(self, scope: object) -> None:
        """Forget the texts of another `scope`, such as the task before."""
        if scope != self._scope:
            self._scope, self._numbers, self._encoded = scope, {}, []

    def add(self, texts: Sequence[str], role: str = "") -> list[int]:
        """The texts' numbers. The `role`, "query" or "document", selects the model's prompt."""
        new = [text for text in dict.fromkeys(texts) if (role, text) not in self._numbers]
        for start in range(0, len(new), 4096):
            for encoded in self._encode(new[start : start + 4096], role):
                self._numbers[role, encoded.text] = len(self._encoded)
                self._encoded.append(encoded)
        return [self._numbers[role, text] for text in texts]

    def _encode(self, texts: list[str], role: str) -> list[Encoded]:
        if isinstance(self.model, WordVectors):
            tables = (self.model[[w for w in words_of(t) if w in self.model]] for t in texts)
            return [
                Encoded(text, rows, rows.sum(0) / max(1, len(rows)), torch.zeros(len(rows)) > 0)
                for text, rows in zip(texts, tables, strict=True)
            ]
        special = special_ids(self.model)
        return [
            Encoded(text, tokens.cpu(), pooled.cpu(), torch.isin(ids.cpu(), special))
            for text, (tokens, ids, pooled) in zip(
                texts, self.model.read(texts, role, **self._options), strict=True
            )
        ]
