"""The methods that read texts and need no encoder: BM25 and cross-encoders."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from sentence_transformers import CrossEncoder

from st_subspace.encoding.identity import tensors_digest
from st_subspace.extras import require
from st_subspace.saving.cache import digest


def text_bytes(texts: Sequence[str]) -> float:
    """Return the texts' mean size in UTF-8 bytes."""
    return float(np.mean([len(text.encode()) for text in texts]))


def z_scores(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean()) / (scores.std() or 1)


class Bm25:
    """A BM25 index from `bm25s`, with its defaults, English stop words and the English stemmer."""

    def __init__(self, documents: Sequence[str]) -> None:
        self._library = require("bm25s", "eval")
        self._stemmer = require("Stemmer", "eval").Stemmer("english")
        self._count, words = len(documents), self._words(documents)
        self._index, self.bytes = None, 0.0
        if any(words):  # bm25s cannot index a corpus that has no words
            self._index = self._library.BM25()
            self._index.index(words, show_progress=False)
            arrays = (self._index.scores[name] for name in ("data", "indices", "indptr"))
            self.bytes = sum(array.nbytes for array in arrays) / self._count

    def scores(self, query: str) -> np.ndarray:
        """Return every document's score for the query."""
        (words,) = self._words([query])
        if not words or self._index is None:
            return np.zeros(self._count, np.float32)
        return self._index.get_scores(words)

    def _words(self, texts: Sequence[str]) -> list[list[str]]:
        """Tokenize and stem each text."""
        return self._library.tokenize(
            list(texts), stemmer=self._stemmer, return_ids=False, show_progress=False
        )


class PairReader:
    """A cross-encoder that gives one score for each pair."""

    def __init__(self, name: str, device: str | None = None, batch_size: int = 32) -> None:
        try:
            self._model = CrossEncoder(name, device=device)
        except OSError as error:
            raise OSError(
                f"Could not load the cross-encoder {name!r}. Check the name and the connection, or "
                f"give a folder. ({str(error).strip().splitlines()[0]})"
            ) from error
        if self._model.num_labels != 1:
            raise ValueError(
                f"{name} gives {self._model.num_labels} scores for a pair. Choose a cross-encoder "
                "that gives one, such as a reranker."
            )
        self._batch_size = batch_size

    @cached_property
    def identity(self) -> str:
        """Return a hash of the weights and settings, for caching results."""
        model = self._model
        settings = [model.max_seq_length, model.prompts, repr(model.activation_fn)]
        return digest([tensors_digest(model.parameters()), settings])

    def scores(self, first: Sequence[str], second: Sequence[str]) -> np.ndarray:
        """Return the cross-encoder's score for each pair `(first[i], second[i])`."""
        pairs = list(zip(first, second, strict=True))
        return self._model.predict(pairs, batch_size=self._batch_size, show_progress_bar=False)
