"""Choose the passages that together cover a query, each for what it adds.

A token's membership in a union of passages is its largest membership in any of them. The query's
coverage is then submodular, so adding the best passage each time is within 1 − 1/e of the best set.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

import numpy as np
import torch
from torch import Tensor

from st_subspace.encoding.encoded import Encoded, words_of
from st_subspace.passages import rare
from st_subspace.passages.blob import Document, Passage, wording
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.score import Query, Ranker
from st_subspace.passages.spans import Documents, Spans, texts_or_spans

LINK = 0.15  # of what the first passage leaves uncovered
RELEVANT = 0.3, 0.5  # of the first passage's score: from where a link counts, and counts fully
COVERED = 0.5  # the membership from which a word counts as covered
_ROUNDING = 0.005  # of a membership: a copy that was encoded elsewhere differs by less


class Selected(TypedDict):
    """`score` is the passage's own, as in `rank`, and `gain` what it adds to those before it."""

    corpus_id: int
    score: float
    gain: float
    covers: list[str]
    start: int
    end: int
    text: NotRequired[str]


class Selection(list[Selected]):
    """The hits in the order in which they were chosen. No hit covers the `uncovered` words."""

    def __init__(self, hits: Iterable[Selected] = (), uncovered: Iterable[str] = ()) -> None:
        super().__init__(hits)
        self.uncovered = list(uncovered)


@dataclass(frozen=True)
class Limits:
    """When to stop. With none of them given, that is after three passages."""

    top_k: int | None = None
    max_tokens: int | None = None
    min_gain: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not value >= 0:
                raise ValueError(f"{name} must be 0 or more, not {value!r}.")

    def count(self) -> float:
        if self.top_k is not None:
            return self.top_k
        return 3 if self == Limits() else np.inf


@dataclass(frozen=True)
class Given:
    """What counts as chosen already: its spans, and each text's tokens if texts were given."""

    spans: Spans = field(default_factory=Spans)
    ids: Sequence[np.ndarray] = ()

    @classmethod
    def of(cls, encoder: SpanEncoder, documents: Documents, **encoding: Any) -> Self:
        given = texts_or_spans(documents, "given")
        if not given:
            return cls()
        ids = encoder.token_ids(given, **encoding) if isinstance(given, list) else ()
        return cls(encoder.spans(given, **encoding), ids)

    def holds(self, passage: Passage) -> bool:
        """Whether a run of a text's tokens has the passage's hash."""
        own, size = rare.unpacked(passage.rare) % 2**16, passage.tokens
        for ids in (ids for ids in self.ids if np.isin(own, ids % 2**16).all()):
            runs = (ids[start : start + size] for start in range(len(ids) - size + 1))
            if passage.wording in map(wording, runs):
                return True
        return False


class QueryWord(NamedTuple):
    word: str
    start: int
    end: int
    tokens: list[int]  # rows of `Query.units`


def select(
    encoder: SpanEncoder,
    query: str,
    documents: Documents,
    given: Documents,
    limits: Limits,
    return_documents: bool,
    **encoding: Any,
) -> Selection:
    if not isinstance(query, str):
        raise ValueError("select takes one query, as a string.")
    documents = texts_or_spans(documents, "documents", return_documents)
    spans = encoder.spans(documents, **encoding)
    encoding.pop("show_progress_bar", None)
    known = Given.of(encoder, given, **encoding)
    (encoded,) = encoder.queries([query], words=True, **encoding)
    hits = choose(encoder.ranker(**encoding), encoded, spans, known, limits)
    if return_documents and isinstance(documents, list):
        for hit in hits:
            hit["text"] = documents[hit["corpus_id"]]
    return hits


def choose(ranker: Ranker, query: Query, spans: Spans, given: Given, limits: Limits) -> Selection:
    """The query must have its offsets."""
    pool = given.spans + spans if given.spans else spans
    packed, known = pool.packed, len(given.spans.packed.passages)
    found = ranker.memberships(query.units, query.ids, packed)
    scores, words = (found * query.shares).sum(1), query_words(query)
    hits, covered = [], {word for row in found[:known] for word in _covers(row, query, words)}
    # Within a budget, neither the largest gains nor the most for each token is always better.
    costs = [np.ones(1), packed.sizes.clip(1)][: 1 if limits.max_tokens is None else 2]
    plans = (list(_choices(query, found, pool, given, limits, cost)) for cost in costs)
    for n, gain in max(plans, key=lambda plan: sum(gain for _, gain in plan)):
        covers = _covers(found[n], query, words)
        covered.update(covers)
        passage, position = packed.passages[n], int(packed.owners[n]) - len(given.spans)
        hit = Selected(
            corpus_id=position,
            score=float(scores[n]),
            gain=gain,
            covers=covers,
            start=passage.start,
            end=passage.end,
        )
        hits.append(hit)
    sizes = packed.sizes[known:][packed.sizes[known:] > 0]
    if len(sizes) and limits.max_tokens and limits.max_tokens < sizes.min():
        warnings.warn(
            f"No passage fits into max_tokens={limits.max_tokens}: the shortest has {sizes.min()} "
            "tokens. Raise it, or lower the model's passage_tokens.",
            stacklevel=4,
        )
    return Selection(hits, dict.fromkeys(w.word for w in words if w.word not in covered))


def covered_by(ranker: Ranker, query: Query, passage: Encoded) -> list[str]:
    """The query's words that one passage covers."""
    spans = Spans([Document(b"", passage.tokens.shape[1], b"", [ranker.passage(passage)])])
    found = ranker.memberships(query.units, query.ids, spans.packed)
    return _covers(found[0], query, query_words(query))


def query_words(query: Query) -> list[QueryWord]:
    """Without punctuation."""
    encoded = query.encoded
    if encoded.offsets is None:  # the tokenizer cannot tell
        return []
    rows = (~encoded.special).cumsum(0).sub(1).tolist()
    special = encoded.special.tolist()
    words = [
        QueryWord(encoded.text[start:end], start, end, [rows[n] for n in own if not special[n]])
        for start, end, own in words_of(encoded)
    ]
    return [word for word in words if word.tokens and any(map(str.isalnum, word.word))]


def word_memberships(memberships: Tensor, query: Query, words: list[QueryWord]) -> list[float]:
    values, shares = memberships.numpy(), query.shares.numpy() + 1e-30
    return [float(values[w.tokens] @ shares[w.tokens] / shares[w.tokens].sum()) for w in words]


def _covers(memberships: Tensor, query: Query, words: list[QueryWord]) -> list[str]:
    found = zip(words, word_memberships(memberships, query, words), strict=True)
    return list(dict.fromkeys(word.word for word, value in found if value >= COVERED))


def _choices(
    query: Query, found: Tensor, pool: Spans, given: Given, limits: Limits, cost: np.ndarray
) -> Iterator[tuple[int, float]]:
    """Passages and their gains. The pool starts with the `given` ones, which are chosen already."""
    packed, shares, known = pool.packed, query.shares, len(given.spans.packed.passages)
    scores = (found * shares).sum(1).numpy()
    is_open = (packed.sizes > 0) & (scores > 0)
    is_open[:known] = False
    chosen = list(range(known))
    said = {passage.wording for passage in packed.passages[:known]}
    room = np.inf if limits.max_tokens is None else limits.max_tokens
    while len(chosen) - known < limits.count():
        if chosen and len(shares) == len(query.shares):
            # The link is one more token of the query, so later gains still only fall.
            first = max(chosen, key=scores.__getitem__)
            found = torch.cat([found, _links(pool, first, scores)[:, None]], dim=1)
            shares = torch.cat([shares, torch.tensor([LINK * (1 - float(scores[first]))])])
        gains = _gains(found, shares, chosen)
        is_open &= packed.sizes <= room
        order = np.lexsort((-scores, -gains / cost))
        for best in order[is_open[order]]:
            is_open[best], passage = False, packed.passages[best]
            if passage.wording not in said and not given.holds(passage):
                break
        else:
            return
        if limits.min_gain is not None and gains[best] <= limits.min_gain:
            return
        chosen.append(int(best))
        said.add(passage.wording)
        room -= packed.sizes[best]
        yield int(best), float(gains[best])


def _gains(found: Tensor, shares: Tensor, chosen: list[int]) -> np.ndarray:
    if chosen:
        found = found - found[chosen].amax(0)
        found = found.where(found > _ROUNDING, 0)
    return (found * shares).sum(1).numpy()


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
