"""Choose the passages that together cover a query, each for what it adds.

A token's membership in a union of passages is its largest membership in any of them. The query's
coverage is then submodular, so adding the best passage each time is within 1 − 1/e of the best set.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from st_subspace.encoding.encoded import Encoded
from st_subspace.passages import excerpts, rare
from st_subspace.passages.blob import Document
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.rank import locate
from st_subspace.passages.score import Query, Ranker
from st_subspace.passages.selection import Given, Limits, Pool, Selected, Selection, gains
from st_subspace.passages.spans import Documents, Spans, StoredSpans, texts_or_spans
from st_subspace.passages.words import covered, query_words

LINK = 0.15  # of what the first passage leaves uncovered
RELEVANT = 0.3, 0.5  # of the first passage's score: from where a link counts, and counts fully
_COVERING = 3  # passages that are read for a budget because they cover the query together


def select(
    encoder: SpanEncoder,
    query: str,
    documents: Documents,
    stored: StoredSpans | None,
    given: Documents,
    limits: Limits,
    return_documents: bool,
    **encoding: Any,
) -> Selection:
    if not isinstance(query, str):
        raise ValueError("select takes one query, as a string.")
    needs_texts = return_documents or stored is not None or limits.count_tokens is not None
    texts = texts_or_spans(documents, "documents", needs_texts)
    if isinstance(texts, Spans):
        pool = Pool(encoder.spans(texts, **encoding), range(len(texts)))
    else:
        spans = encoder.spans_of(texts, stored, **encoding)
        pool = Pool(spans, range(len(texts)), lambda numbers: {n: texts[n] for n in numbers})
    encoding.pop("show_progress_bar", None)
    known = Given.of(encoder, given, **encoding)
    (encoded,) = encoder.queries([query], words=True, **encoding)
    reader = excerpts.SentenceReader(encoder, encoding)
    hits = choose(encoder.ranker(**encoding), encoded, pool, known, limits, reader)
    if return_documents and isinstance(texts, list):
        for hit in hits:
            locate(hit, texts[hit["corpus_id"]])
    return hits


def choose(
    ranker: Ranker,
    query: Query,
    pool: Pool,
    given: Given,
    limits: Limits,
    reader: excerpts.SentenceReader | None = None,
) -> Selection:
    """The query must have its offsets. The `reader` is for a budget, if the pool has texts."""
    spans = given.spans + pool.spans if given.spans else pool.spans
    packed, known = spans.packed, len(given.spans.packed.passages)
    found = ranker.memberships(query.units, query.ids, packed)
    scores = (found * query.shares).sum(1).numpy()
    have = found[:known].amax(0) if known else torch.zeros(len(query.ids))
    numbers = np.array([-1] * len(given.spans) + list(pool.numbers), np.int64)[packed.owners]
    candidates = excerpts.Pieces(numbers, packed.passages, found, query.shares, scores, scores)
    union = _union(query, found, scores, spans, given, limits.min_gain)
    if limits.max_tokens is None:
        count = min(limits.most_hits(), len(scores))
        choices = [candidates.choice(n, gain) for n, gain in islice(union, int(count))]
    else:
        by_score = known + np.argsort(-scores[known:], kind="stable")
        best = dict.fromkeys([*(n for n, _ in islice(union, _COVERING)), *by_score.tolist()])
        candidates = candidates.only([n for n in best if scores[n] > 0])
        choices = excerpts.within_budget(query, candidates, have, pool, given, limits, reader)

    words = query_words(query)
    hits = [
        Selected(
            corpus_id=choice.number,
            score=choice.score,
            gain=choice.gain,
            covers=covered(choice.memberships, query, words),
            start=choice.start,
            end=choice.end,
        )
        for choice in choices
    ]
    met = {word for row in found[:known] for word in covered(row, query, words)}
    met.update(word for hit in hits for word in hit["covers"])
    return Selection(
        hits,
        uncovered=dict.fromkeys(word.word for word in words if word.word not in met),
        tokens=sum(choice.tokens for choice in choices),
        texts=pool.texts({choice.number for choice in choices}) if pool.texts else None,
    )


def covered_by(ranker: Ranker, query: Query, passage: Encoded) -> list[str]:
    """The query's words that one passage covers."""
    spans = Spans([Document(b"", passage.tokens.shape[1], b"", [ranker.passage(passage)])])
    found = ranker.memberships(query.units, query.ids, spans.packed)
    return covered(found[0], query, query_words(query))


def _union(
    query: Query,
    found: Tensor,
    scores: np.ndarray,
    pool: Spans,
    given: Given,
    min_gain: float | None,
) -> Iterator[tuple[int, float]]:
    """Passages and their gains. The pool starts with the `given` ones, which are chosen already."""
    packed, shares, known = pool.packed, query.shares, len(given.spans.packed.passages)
    is_open = (packed.sizes > 0) & (scores > 0)
    is_open[:known] = False
    chosen, said = list(range(known)), set[int]()
    while True:
        if chosen and len(shares) == len(query.shares):
            # The link is one more token of the query, so later gains still only fall.
            first = max(chosen, key=scores.__getitem__)
            found = torch.cat([found, _links(pool, first, scores)[:, None]], dim=1)
            shares = torch.cat([shares, torch.tensor([LINK * (1 - float(scores[first]))])])
        added = gains(found, found[chosen].amax(0), shares) if chosen else scores
        order = np.lexsort((-scores, -added))
        for best in order[is_open[order]]:
            is_open[best], passage = False, packed.passages[best]
            if passage.wording not in said and not given.holds(passage):
                break
        else:
            return
        if min_gain is not None and added[best] <= min_gain:
            return
        chosen.append(int(best))
        said.add(passage.wording)
        yield int(best), float(added[best])


def _links(pool: Spans, first: int, scores: np.ndarray) -> Tensor:
    """(passages,): how fully each mentions the `first` one's title, or is mentioned by it.

    A question that takes two steps seldom names the second subject. The first passage does.
    """
    packed = pool.packed
    titles = [document.title for document in pool.documents]
    own, words = titles[packed.owners[first]], rare.table(titles).astype(bool)
    mentioned = rare.unpacked(packed.passages[first].rare).clip(max=words.shape[1] - 1)
    named = words[:, mentioned].sum(axis=1) / words.sum(axis=1).clip(1)
    links = torch.from_numpy(named).float()[packed.owners]
    if own:
        links = links.maximum(
            torch.from_numpy(packed.counts(rare.unpacked(own)) > 0).float().mean(1)
        )
    is_other = np.array([title != own for title in titles])
    # A label such as "Note:" looks like a title, so a passage must also bear on the query.
    links *= torch.from_numpy(np.interp(scores / max(scores[first], 1e-6), RELEVANT, (0, 1)))
    return links.square() * torch.from_numpy(is_other[packed.owners])
