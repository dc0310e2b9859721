"""mteb's retrieval and reranking by the score of `rank`, on spans that are kept on disk."""

import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from mteb._create_dataloaders import create_dataloader
from mteb.types import PromptType

from st_subspace.notices import warn_once
from st_subspace.passages import blob
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.score import Query, Ranker
from st_subspace.passages.spans import Spans
from st_subspace.texts import in_batches

_DOCUMENTS_AT_ONCE, _BYTES_AT_ONCE = 2048, 2**24
_QUERIES_AT_ONCE, _CHARACTERS_AT_ONCE = 1024, 200_000


class SpanFile:
    """Documents by position, in a temporary file that lasts as long as this object."""

    def __init__(self, documents: Iterable[blob.Document]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("q", [0])
        for document in documents:
            self._ends.append(self._ends[-1] + self._file.write(blob.write(document)))

    def parts(self, positions: Iterable[int]) -> Iterator[tuple[list[int], Spans]]:
        """The positions and their spans, a bounded number at a time."""
        for part in in_batches(positions, _DOCUMENTS_AT_ONCE, _BYTES_AT_ONCE, self._size):
            yield part, Spans.from_bytes(map(self._read, part))

    def _size(self, position: int) -> int:
        return self._ends[position + 1] - self._ends[position]

    def _read(self, position: int) -> bytes:
        self._file.seek(self._ends[position])
        return self._file.read(self._size(position))


class SpanSearch:
    """The two steps of mteb's search protocol. Only the documents' ids stay in memory."""

    def __init__(self, encoder: SpanEncoder, prompt: Callable[[PromptType], str | None]) -> None:
        self._encoder, self._prompt = encoder, prompt

    def index(
        self, corpus: Any, *, task_metadata: Any, encode_kwargs: Mapping[str, Any], **_: object
    ) -> None:
        texts = _texts(corpus, task_metadata, PromptType.document)
        options = _encoding(encode_kwargs, self._prompt(PromptType.document))
        progress = encode_kwargs.get("show_progress_bar")
        with warn_once():
            self._spans = SpanFile(
                self._encoder.stream(texts, show_progress_bar=progress, **options)
            )
        self._ids: list[str] = list(corpus["id"])

    def search(
        self,
        queries: Any,
        *,
        task_metadata: Any,
        top_k: int,
        encode_kwargs: Mapping[str, Any],
        top_ranked: Mapping[str, Sequence[str]] | None = None,
        **_: object,
    ) -> dict[str, dict[str, float]]:
        """Each query's best documents: among its own in `top_ranked`, or else among all."""
        rows = zip(queries["id"], _texts(queries, task_metadata, PromptType.query), strict=True)
        positions = {} if top_ranked is None else {name: n for n, name in enumerate(self._ids)}
        options = _encoding(encode_kwargs, self._prompt(PromptType.query))
        ranker = self._encoder.ranker()
        found: dict[str, dict[str, float]] = {}
        with warn_once():
            for batch in in_batches(rows, _QUERIES_AT_ONCE, _CHARACTERS_AT_ONCE, _length):
                names, texts = zip(*batch, strict=True)
                encoded = self._encoder.queries(texts, show_progress_bar=False, **options)
                if top_ranked is None:
                    hits = self._best(ranker, encoded, range(len(self._ids)), top_k)
                    found.update(zip(names, hits, strict=True))
                    continue
                for name, query in zip(names, encoded, strict=True):
                    own = [positions[document] for document in top_ranked.get(name, ())]
                    (found[name],) = self._best(ranker, [query], own, top_k)
        return found

    def _best(
        self, ranker: Ranker, queries: list[Query], among: Iterable[int], top_k: int
    ) -> list[dict[str, float]]:
        scores, positions = (np.zeros((len(queries), 0), kind) for kind in (np.float32, np.int64))
        for part, spans in self._spans.parts(among):
            of_passages = ranker.scores(queries, spans.packed).numpy()
            new = np.maximum.reduceat(of_passages, spans.packed.passage_ends[:-1], axis=1)
            scores = np.hstack([scores, new])
            positions = np.hstack([positions, np.broadcast_to(part, new.shape)])
            kept = np.argsort(-scores, axis=1, kind="stable")[:, :top_k]
            scores, positions = (np.take_along_axis(a, kept, 1) for a in (scores, positions))
        return [
            {self._ids[n]: score for n, score in zip(own.tolist(), row.tolist(), strict=True)}
            for own, row in zip(positions, scores, strict=True)
        ]


def _texts(rows: Any, metadata: Any, role: PromptType) -> Iterator[str]:
    """As mteb gives them to any encoder: with a document's title, and a query's instruction."""
    for batch in create_dataloader(rows, task_metadata=metadata, prompt_type=role):
        yield from batch["text"]


def _encoding(encode_kwargs: Mapping[str, Any], prompt: str | None) -> dict[str, Any]:
    return {"batch_size": encode_kwargs.get("batch_size", 32), "prompt": prompt}


def _length(query: tuple[str, str]) -> int:
    return len(query[1])
