"""`rank` and `predict`: encode what is not encoded yet, score it, and make the hits."""

from collections.abc import Iterable, Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np

from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.layout import Source
from st_subspace.passages.markup import Markup, Markups, with_markups
from st_subspace.passages.score import best_passages
from st_subspace.passages.spans import Documents, Spans, StoredSpans, texts_or_spans
from st_subspace.texts import as_texts, in_batches

_PASSAGES_AT_ONCE = 2048
# `predict` encodes a repeated text once per batch of pairs, so its batches are large.
_PAIRS_AT_ONCE = 2**16
_CHARACTERS_AT_ONCE = 8_000_000


class Hit(TypedDict):
    """A ranked document, with the offsets of its best passage in `start` and `end`.

    `return_documents=True` adds the document's `text`, and the `passage` with its `headings` and
    its first and last line in `lines`.
    """

    corpus_id: int
    score: float
    start: int
    end: int
    text: NotRequired[str]
    passage: NotRequired[str]
    headings: NotRequired[list[str]]
    lines: NotRequired[list[int]]


def rank(
    encoder: SpanEncoder,
    query: str,
    documents: Documents,
    stored: StoredSpans | None,
    top_k: int | None,
    return_documents: bool,
    markup: Markups,
    **encoding: Any,
) -> list[Hit]:
    """Return the `top_k` best documents for a query. This implements `SubspaceJohnson.rank`.

    `documents` are texts or spans. `stored` may hold the spans of the texts, to avoid encoding
    them.
    """
    if not isinstance(query, str) or (top_k or 0) < 0:
        raise ValueError("rank takes one query, as a string, and a top_k of 0 or more.")
    documents = texts_or_spans(documents, "documents", return_documents or stored is not None)
    scored = documents
    if stored is not None and isinstance(documents, list):
        scored = encoder.spans_of(documents, stored, **encoding)
    markups = markups_of(scored, markup)
    batches = _span_batches(encoder, scored, markups, encoding)
    scores, offsets = _score_documents(encoder, query, batches, encoding)
    is_blank = offsets[:, 0] == offsets[:, 1]
    order = np.lexsort((is_blank, -scores))[:top_k]  # among equal scores, blank documents go last
    starts, ends = offsets[order].T.tolist()
    columns = order.tolist(), scores[order].tolist(), starts, ends
    hits: list[Hit] = [
        {"corpus_id": corpus_id, "score": score, "start": start, "end": end}
        for corpus_id, score, start, end in zip(*columns, strict=True)
    ]
    if return_documents and isinstance(documents, list):
        for hit in hits:
            locate(hit, Source(documents[hit["corpus_id"]], markups[hit["corpus_id"]]))
    return hits


def markups_of(documents: list[str] | Spans, markup: Markups) -> list[Markup | None]:
    """Return each document's markup, from `markup` or else from its stored spans."""
    if markup is None and isinstance(documents, Spans):
        return [document.markup for document in documents.documents]
    return [name for _, name in with_markups(range(len(documents)), markup)]


def locate(hit: Any, source: Source) -> None:
    """Add the keys `text`, `passage`, `headings` and `lines` to a hit, in place."""
    start, end = hit["start"], hit["end"]
    hit.update(
        text=source.text, passage=source.text[start:end], **source.layout().locate(start, end)
    )


def predict(encoder: SpanEncoder, pairs: Sequence[Sequence[str]], **encoding: Any) -> np.ndarray:
    """Return the score of each (query, document) pair, encoding repeated texts only once."""
    for row, pair in enumerate(pairs):
        if isinstance(pair, str) or len(as_texts(pair, f"pair {row}")) != 2:
            raise ValueError(f"Row {row} is {pair!r:.60}. Give pairs of a query and a document.")
    scores = np.zeros(len(pairs), np.float32)
    by_document = sorted(range(len(pairs)), key=lambda row: pairs[row][1])
    batches = in_batches(
        by_document, _PAIRS_AT_ONCE, _CHARACTERS_AT_ONCE, lambda row: len(pairs[row][1])
    )
    for batch in batches:
        rows_by_query: dict[str, list[int]] = {}
        positions: dict[str, int] = {}  # of each distinct document in `spans`
        for row in batch:
            rows_by_query.setdefault(pairs[row][0], []).append(row)
            positions.setdefault(pairs[row][1], len(positions))
        spans = encoder.spans(list(positions), **encoding)
        ranker = encoder.ranker(**encoding)
        for texts in in_batches(rows_by_query):
            for query in encoder.queries(texts, **encoding):
                rows = rows_by_query[query.encoded.text]
                packed = spans[[positions[pairs[row][1]] for row in rows]].packed
                scores[rows] = best_passages(ranker.scores([query], packed)[0], packed)[0]
    return scores


def _score_documents(
    encoder: SpanEncoder, query: str, batches: Iterable[Spans], encoding: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each document's score (documents,) and its best passage's offsets (documents, 2)."""
    quiet = encoding | {"show_progress_bar": False}
    parts = [(np.zeros(0, np.float32), np.zeros((0, 2), np.int64))]
    queries, ranker = encoder.queries([query], **quiet), encoder.ranker(**quiet)
    for spans in batches:
        scores, best = best_passages(ranker.scores(queries, spans.packed)[0], spans.packed)
        parts.append((scores, spans.packed.offsets[best]))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _span_batches(
    encoder: SpanEncoder, documents: list[str] | Spans, markup: Markups, encoding: dict[str, Any]
) -> Iterable[Spans]:
    """Return the documents' spans in batches, encoding texts lazily to bound memory."""
    if isinstance(documents, Spans):
        return [encoder.spans(documents, **encoding)]
    stream = encoder.stream(documents, markup=markup, **encoding)
    batches = in_batches(
        stream, max_size=_PASSAGES_AT_ONCE, size=lambda document: len(document.passages)
    )
    return map(Spans, batches)
