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

# A passage is linked to the first hit if either mentions the other's title. A link is worth this
# share of the coverage that the first hit leaves open.
LINK_WEIGHT = 0.2
# A link starts to count when the passage has 30% of the first hit's coverage, and fully at 50%.
LINK_RANGE = (0.3, 0.5)
REREAD_TOKENS = 2500  # top passages with about this many tokens in all are encoded again
_COVERING = 3  # under a budget, this many greedily chosen passages are read before the top scorers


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
    """Choose passages that together cover a query. This implements `SubspaceJohnson.select`.

    `documents` are texts or spans. `stored` may hold the spans of the texts, to avoid encoding
    them. `given` documents count as already chosen.
    """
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
        pool = Pool(
            spans,
            range(len(texts)),
            lambda numbers: {number: sources[number] for number in numbers},
        )
    encoding.pop("show_progress_bar", None)
    already_chosen = Given.of(encoder, given, **encoding)
    (encoded,) = encoder.queries([query], words=True, **encoding)
    rereader = Rereader(encoder, encoding)
    hits = choose(encoder.ranker(**encoding), encoded, pool, already_chosen, limits, rereader)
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
    """Select passages from a pool for an encoded query, or sentences if there is a budget.

    The query must have token offsets. `rereader` is used only if the pool has its texts.
    """
    spans = given.spans + pool.spans if given.spans else pool.spans
    packed = spans.packed
    given_count = len(given.spans.packed.passages)
    memberships = ranker.memberships(query.units, query.ids, packed)
    coverages = (memberships * query.shares).sum(1)
    scores = ranker.with_cosines(coverages, [query], packed)[0].numpy()
    documents = np.array([-1] * len(given.spans) + list(pool.numbers), np.int64)[packed.owners]
    passages = Pieces(documents, packed.passages, memberships, scores)
    sentences: list[Excerpt] = []
    budget = None
    if limits.max_tokens is None:
        choices = _whole_passages(query, passages, spans, pool, given, limits, rereader)
    else:
        covering = islice(
            _greedy_cover(passages, query.shares, spans, given, limits.min_gain), _COVERING
        )
        rows = dict.fromkeys(
            [
                *(row for row, _ in covering),
                *_best_for_each_question(query, passages, given_count),
                *_by_score(passages, given_count),
            ]
        )
        covered = memberships[:given_count].amax(0) if given_count else torch.zeros(len(query.ids))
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
    covered_words = {word for row in memberships[:given_count] for word in words.covered(row)}
    covered_words.update(word for hit in hits for word in hit["covers"])
    return Selection(
        hits,
        uncovered=dict.fromkeys(
            word.word for word in words.words if word.word not in covered_words
        ),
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
    """Choose whole passages greedily by their stored spans.

    If their texts are available, the best candidates are then encoded again and the choice is
    repeated with the more exact memberships.
    """
    count = int(min(limits.most_hits(), len(passages.scores)))
    chosen = list(
        islice(_greedy_cover(passages, query.shares, spans, given, limits.min_gain), count)
    )
    # Given passages cannot be encoded again, and memberships from stored spans are not comparable
    # with those from tokens. So nothing is encoded again if any passage is given.
    if chosen and pool.sources and rereader and not given.spans:
        by_score = _by_score(passages, given_count=0)
        within = spans.packed.sizes[by_score].cumsum().searchsorted(REREAD_TOKENS)
        rows = list(dict.fromkeys([*(row for row, _ in chosen), *by_score[: within + 1]]))
        best = passages.only(rows)
        memberships = torch.zeros_like(passages.memberships)
        sources = pool.sources(set(best.documents.tolist()))
        memberships[rows] = rereader.memberships(query, best, sources)
        shares = distinctive_shares(query, memberships[rows], power=0.5)
        passages = replace(passages, memberships=memberships)
        chosen = list(islice(_greedy_cover(passages, shares, spans, given, limits.min_gain), count))
    return [passages.choice(row, gain) for row, gain in chosen]


def _best_for_each_question(query: Query, passages: Pieces, given_count: int) -> list[int]:
    """Return the rows of the 3 best passages for each question in a query, interleaved.

    The list is empty if the query has a single question.
    """
    questions = query.questions()
    if len(questions) == 1:
        return []
    rankings = []
    for question in questions:
        coverages = (passages.memberships @ question.shares).numpy()
        rankings.append(_by_score(replace(passages, scores=coverages), given_count)[:_COVERING])
    return [row for rows in zip(*rankings, strict=False) for row in rows]


def _by_score(passages: Pieces, given_count: int) -> list[int]:
    """Return the rows with a positive score, best first, skipping the first `given_count`."""
    rows = given_count + np.argsort(-passages.scores[given_count:], kind="stable")
    return rows[passages.scores[rows] > 0].tolist()


def _greedy_cover(
    passages: Pieces, shares: Tensor, pool: Spans, given: Given, min_gain: float | None
) -> Iterator[tuple[int, float]]:
    """Yield the row and gain of the passage that adds the most coverage, again and again.

    `shares` weighs the query's tokens. The `given` passages are the pool's first rows, and count as
    already chosen. Duplicates are skipped, and a gain of `min_gain` or less ends the search.
    """
    memberships = passages.memberships
    given_count = len(given.spans.packed.passages)
    coverages = (memberships * shares).sum(1).numpy()
    is_available = (pool.packed.sizes > 0) & (coverages > 0)
    is_available[:given_count] = False
    chosen = list(range(given_count))
    chosen_hashes: set[int] = set()
    has_links = False
    while True:
        if chosen and not has_links:
            # Treat a link to the first hit as an extra query token. Coverage then stays
            # submodular, which the greedy choice relies on.
            first = max(chosen, key=coverages.__getitem__)
            links = _title_links(pool, first, coverages)
            link_share = LINK_WEIGHT * (1 - float(coverages[first]))
            memberships = torch.cat([memberships, links[:, None]], dim=1)
            shares = torch.cat([shares, torch.tensor([link_share])])
            has_links = True
        added = gains(memberships, memberships[chosen].amax(0), shares) if chosen else coverages
        order = np.lexsort((-coverages, -added))
        for best in order[is_available[order]]:
            is_available[best] = False
            passage = passages.passages[best]
            if passage.token_hash not in chosen_hashes and not given.holds(passage):
                break
        else:
            return
        if min_gain is not None and added[best] <= min_gain:
            return
        chosen.append(int(best))
        chosen_hashes.add(passage.token_hash)
        yield int(best), float(added[best])


def _title_links(pool: Spans, first: int, scores: np.ndarray) -> Tensor:
    """Return how strongly each passage is linked to passage `first`, from 0 to 1.

    Two passages are linked if either mentions the title of the other's document. A two-hop question
    seldom names its second subject, but the passage that answers the first hop does.
    """
    packed = pool.packed
    titles = [document.title for document in pool.documents]
    first_title = titles[packed.owners[first]]
    title_tokens = rare.table(titles).astype(bool)
    mentioned = rare.unpacked(packed.passages[first].rare).clip(max=title_tokens.shape[1] - 1)
    share_mentioned = title_tokens[:, mentioned].sum(axis=1) / title_tokens.sum(axis=1).clip(1)
    links = torch.from_numpy(share_mentioned).float()[packed.owners]
    if first_title:
        links = links.maximum(
            torch.from_numpy(packed.counts(rare.unpacked(first_title)) > 0).float().mean(1)
        )
    is_other = np.array([title != first_title for title in titles])
    # A label such as "Note:" looks like a title, so a passage must also bear on the query.
    links *= torch.from_numpy(np.interp(scores / max(scores[first], 1e-6), LINK_RANGE, (0, 1)))
    # If under half of the documents have a title, the apparent titles are probably such labels.
    trust = min(1, 2 * sum(map(bool, titles)) / len(titles))
    return trust * links.square() * torch.from_numpy(is_other[packed.owners])
