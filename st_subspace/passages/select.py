"""Choose the passages that together cover a query, each for what it adds.

A token's membership in a union of passages is its largest membership in any of them. The query's
coverage is then submodular, so adding the best passage each time is within 1 − 1/e of the best set.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from st_subspace.encoding.encoded import Encoded
from st_subspace.passages import excerpts, rare
from st_subspace.passages.blob import Document
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.layout import Source
from st_subspace.passages.markup import Markups
from st_subspace.passages.prompt import Excerpt
from st_subspace.passages.rank import locate, markups_of
from st_subspace.passages.reread import Pieces, Rereader, distinctive_shares
from st_subspace.passages.score import Query, Ranker
from st_subspace.passages.selection import Choice, Given, Limits, Pool, Selected, Selection, gains
from st_subspace.passages.spans import Documents, Spans, StoredSpans, texts_or_spans
from st_subspace.passages.words import QueryWords

LINK_WEIGHT = 0.2  # of what the first passage leaves uncovered
LINK_RANGE = 0.3, 0.5  # of the first passage's score: from where a link counts, and counts fully
REREAD_TOKENS = 2500  # of the best passages are encoded again, besides those that the spans chose
_COVERING = 3  # passages that are read for a budget because they cover the query together


def select(
    encoder: SpanEncoder,
    query: str,
    documents: Documents,
    stored: StoredSpans | None,
    given: Documents,
    limits: Limits,
    return_documents: bool,
    markup: Markups,
    **encoding: Any,
) -> Selection:
    if not isinstance(query, str):
        raise ValueError("select takes one query, as a string.")
    needs_texts = return_documents or stored is not None or limits.count_tokens is not None
    texts = texts_or_spans(documents, "documents", needs_texts)
    if isinstance(texts, Spans):
        pool = Pool(encoder.spans(texts, **encoding), range(len(texts)))
    else:
        if stored is None:
            spans, markup = encoder.spans(texts, markup, **encoding), None
        else:
            spans = encoder.spans_of(texts, stored, **encoding)
        sources = list(map(Source, texts, markups_of(spans, markup)))
        pool = Pool(spans, range(len(texts)), lambda numbers: {n: sources[n] for n in numbers})
    encoding.pop("show_progress_bar", None)
    known = Given.of(encoder, given, **encoding)
    (encoded,) = encoder.queries([query], words=True, **encoding)
    rereader = Rereader(encoder, encoding)
    hits = choose(encoder.ranker(**encoding), encoded, pool, known, limits, rereader)
    if return_documents:
        for hit in hits:
            locate(hit, sources[hit["corpus_id"]])
    return hits


def choose(
    ranker: Ranker,
    query: Query,
    pool: Pool,
    given: Given,
    limits: Limits,
    rereader: Rereader | None = None,
) -> Selection:
    """Select from a pool. The query must have its offsets, and a `rereader` needs the texts."""
    spans = given.spans + pool.spans if given.spans else pool.spans
    packed, known = spans.packed, len(given.spans.packed.passages)
    memberships = ranker.memberships(query.units, query.ids, packed)
    coverages = (memberships * query.shares).sum(1)
    scores = ranker.with_cosines(coverages, [query], packed)[0].numpy()
    documents = np.array([-1] * len(given.spans) + list(pool.numbers), np.int64)[packed.owners]
    passages = Pieces(documents, packed.passages, memberships, scores)
    sentences, budget = list[Excerpt](), None
    if limits.max_tokens is None:
        choices = _whole_passages(query, passages, spans, pool, given, limits, rereader)
    else:
        covering = islice(_union(passages, query.shares, spans, given, limits.min_gain), _COVERING)
        rows = dict.fromkeys(
            [
                *(row for row, _ in covering),
                *_best_for_each_question(query, passages, known),
                *_by_score(passages, known),
            ]
        )
        covered = memberships[:known].amax(0) if known else torch.zeros(len(query.ids))
        choices, sentences, budget = excerpts.within_budget(
            query, passages.only(list(rows)), covered, pool, given, limits, rereader
        )

    words = QueryWords(query)
    hits = [
        Selected(
            corpus_id=choice.number,
            score=choice.score,
            gain=choice.gain,
            covers=words.covered(choice.memberships),
            start=choice.start,
            end=choice.end,
        )
        for choice in choices
    ]
    met = {word for row in memberships[:known] for word in words.covered(row)}
    met.update(word for hit in hits for word in hit["covers"])
    return Selection(
        hits,
        uncovered=dict.fromkeys(word.word for word in words.words if word.word not in met),
        tokens=sum(choice.tokens for choice in choices),
        sources=pool.sources({choice.number for choice in choices}) if pool.sources else None,
        sentences=sentences,
        budget=budget,
    )


def covered_by(ranker: Ranker, query: Query, passage: Encoded) -> list[str]:
    """Return the query's words that one passage covers."""
    spans = Spans([Document(b"", passage.tokens.shape[1], b"", [ranker.passage(passage)])])
    return QueryWords(query).covered(ranker.memberships(query.units, query.ids, spans.packed)[0])


def _whole_passages(
    query: Query,
    passages: Pieces,
    spans: Spans,
    pool: Pool,
    given: Given,
    limits: Limits,
    rereader: Rereader | None,
) -> list[Choice]:
    """Choose by the spans. If there are texts, encode the best again, and choose among those."""
    count = int(min(limits.most_hits(), len(passages.scores)))
    chosen = list(islice(_union(passages, query.shares, spans, given, limits.min_gain), count))
    # What is given has only spans, and all memberships must be on one scale.
    if chosen and pool.sources and rereader and not given.spans:
        by_score = _by_score(passages, known=0)
        within = spans.packed.sizes[by_score].cumsum().searchsorted(REREAD_TOKENS)
        rows = list(dict.fromkeys([*(row for row, _ in chosen), *by_score[: within + 1]]))
        best, memberships = passages.only(rows), torch.zeros_like(passages.memberships)
        sources = pool.sources(set(best.documents.tolist()))
        memberships[rows] = rereader.memberships(query, best, sources)
        shares = distinctive_shares(query, memberships[rows], power=0.5)
        passages = replace(passages, memberships=memberships)
        chosen = list(islice(_union(passages, shares, spans, given, limits.min_gain), count))
    return [passages.choice(row, gain) for row, gain in chosen]


def _best_for_each_question(query: Query, passages: Pieces, known: int) -> list[int]:
    """Return the rows that cover each of several questions best, with the questions in turn."""
    if len(questions := query.questions()) == 1:
        return []
    coverages = (
        replace(passages, scores=(passages.memberships @ q.shares).numpy()) for q in questions
    )
    rankings = (_by_score(rescored, known)[:_COVERING] for rescored in coverages)
    return [row for rows in zip(*rankings, strict=False) for row in rows]


def _by_score(passages: Pieces, known: int) -> list[int]:
    """Return the rows after the `known` ones that match at all, the best first."""
    rows = known + np.argsort(-passages.scores[known:], kind="stable")
    return rows[passages.scores[rows] > 0].tolist()


def _union(
    passages: Pieces, shares: Tensor, pool: Spans, given: Given, min_gain: float | None
) -> Iterator[tuple[int, float]]:
    """Yield rows and their gains. The pool starts with the `given` passages, chosen already."""
    memberships, known = passages.memberships, len(given.spans.packed.passages)
    coverages = (memberships * shares).sum(1).numpy()
    is_open = (pool.packed.sizes > 0) & (coverages > 0)
    is_open[:known] = False
    chosen, said, has_link = list(range(known)), set[int](), False
    while True:
        if chosen and not has_link:
            # The link is one more token of the query, so later gains still only fall.
            first, has_link = max(chosen, key=coverages.__getitem__), True
            memberships = torch.cat([memberships, _links(pool, first, coverages)[:, None]], dim=1)
            shares = torch.cat(
                [shares, torch.tensor([LINK_WEIGHT * (1 - float(coverages[first]))])]
            )
        added = gains(memberships, memberships[chosen].amax(0), shares) if chosen else coverages
        order = np.lexsort((-coverages, -added))
        for best in order[is_open[order]]:
            is_open[best], passage = False, passages.passages[best]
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
    links *= torch.from_numpy(np.interp(scores / max(scores[first], 1e-6), LINK_RANGE, (0, 1)))
    # Where few documents have a title, those that seem to have one mostly start with a label too.
    trust = min(1, 2 * sum(map(bool, titles)) / len(titles))
    return trust * links.square() * torch.from_numpy(is_other[packed.owners])
