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

_DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE = 2048, 1_000_000


class Hit(TypedDict):
    """The document's best passage runs from `start` to `end`, under `headings` and on `lines`."""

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
    if not isinstance(query, str) or (top_k or 0) < 0:
        raise ValueError("rank takes one query, as a string, and a top_k of 0 or more.")
    documents = texts_or_spans(documents, "documents", return_documents or stored is not None)
    scored = documents
    if stored is not None and isinstance(documents, list):
        scored = encoder.spans_of(documents, stored, **encoding)
    markups = markups_of(scored, markup)
    scores, places = _scored(
        encoder, query, _in_parts(encoder, scored, markups, encoding), encoding
    )
    order = np.lexsort((places[:, 0] == places[:, 1], -scores))[:top_k]  # blank documents last
    columns = order.tolist(), scores[order].tolist(), *places[order].T.tolist()
    hits: list[Hit] = [
        {"corpus_id": n, "score": score, "start": start, "end": end}
        for n, score, start, end in zip(*columns, strict=True)
    ]
    if return_documents and isinstance(documents, list):
        for hit in hits:
            locate(hit, Source(documents[hit["corpus_id"]], markups[hit["corpus_id"]]))
    return hits


def markups_of(documents: list[str] | Spans, markup: Markups) -> list[Markup | None]:
    """Return each document's markup: the one that is given, or else the one that its spans have."""
    if markup is None and isinstance(documents, Spans):
        return [document.markup for document in documents.documents]
    return [given for _, given in with_markups(range(len(documents)), markup)]


def locate(hit: Any, source: Source) -> None:
    """Give a hit its document's `text`, and its `passage`, `headings` and `lines` there."""
    start, end = hit["start"], hit["end"]
    hit.update(
        text=source.text, passage=source.text[start:end], **source.layout().locate(start, end)
    )


def predict(encoder: SpanEncoder, pairs: Sequence[Sequence[str]], **encoding: Any) -> np.ndarray:
    """Each query and each document is encoded once for each run of pairs."""
    for row, pair in enumerate(pairs):
        if isinstance(pair, str) or len(as_texts(pair, f"pair {row}")) != 2:
            raise ValueError(f"Row {row} is {pair!r:.60}. Give pairs of a query and a document.")
    scores = np.zeros(len(pairs), np.float32)
    by_document = sorted(range(len(pairs)), key=lambda row: pairs[row][1])
    runs = in_batches(by_document, 2**16, 8 * _CHARACTERS_AT_ONCE, lambda row: len(pairs[row][1]))
    for run in runs:
        rows: dict[str, list[int]] = {}
        for row in run:
            rows.setdefault(pairs[row][0], []).append(row)
        places = {text: n for n, text in enumerate(dict.fromkeys(pairs[row][1] for row in run))}
        spans, ranker = encoder.spans(list(places), **encoding), encoder.ranker(**encoding)
        for batch in in_batches(rows, _DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE, len):
            for encoded in encoder.queries(batch, **encoding):
                own = rows[encoded.encoded.text]
                packed = spans[[places[pairs[row][1]] for row in own]].packed
                scores[own] = best_passages(ranker.scores([encoded], packed)[0], packed)[0]
    return scores


def _scored(
    encoder: SpanEncoder, query: str, batches: Iterable[Spans], encoding: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Each document's score (n,), and the place of its best passage (n, 2)."""
    quiet = encoding | {"show_progress_bar": False}
    parts = [(np.zeros(0, np.float32), np.zeros((0, 2), np.int64))]
    queries, ranker = encoder.queries([query], **quiet), encoder.ranker(**quiet)
    for spans in batches:
        scores, best = best_passages(ranker.scores(queries, spans.packed)[0], spans.packed)
        parts.append((scores, spans.packed.places[best]))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _in_parts(
    encoder: SpanEncoder, documents: list[str] | Spans, markup: Markups, encoding: dict[str, Any]
) -> Iterable[Spans]:
    if isinstance(documents, Spans):
        return [encoder.spans(documents, **encoding)]
    stream, size = encoder.stream(documents, markup=markup, **encoding), _DOCUMENTS_AT_ONCE
    return map(Spans, in_batches(stream, size, size, lambda document: len(document.passages)))
