"""Fill a budget of tokens with the sentences that answer a query.

The best passages are encoded again. A query token's membership in one of their sentences is its
cosine with the nearest token there, with `rank`'s bonus for an exact match. It weighs less the more
sentences hold it. The next sentence is the one that fits, and is worth most:

    worth = its score + 0.5 · its passage's score + 0.5 · its mean token's cosine + its gain

`eval/passages/excerpts.py` compares the constants.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.encoding.encoded import Encoded
from st_subspace.passages.blob import Passage, wording
from st_subspace.passages.encoder import SpanEncoder
from st_subspace.passages.layout import layout_of
from st_subspace.passages.score import Query
from st_subspace.passages.selection import Choice, Given, Limits, Pool, gains
from st_subspace.passages.splitter import sentences
from st_subspace.passages.words import COVERED, query_words, word_memberships

PASSAGES, BUDGETS_READ = 10, 4  # read at least so many passages, with so many times the budget
CONTEXT, COSINE, GAIN, DAMPING, SPREAD_POWER = 0.5, 0.5, 1.0, 0.3, 2
# A piece is unrelated below this relevance, or this share of the best, unless it covers a new word.
LEAST_RELEVANCE, LEAST_SHARE = 0.7, 0.7
_PASSAGE_SCALE = 1.75  # from a whole passage's score to the relevance of a sentence
_LONGEST_TOKEN = 16  # characters, on a text's average
_LONGEST_GAP = 200  # characters of space between two neighbours
STAND_IN = 0.9  # of the worth of a piece that does not fit: anything less would be a scrap


@dataclass(frozen=True)
class Pieces:
    """Passages or sentences to choose from."""

    numbers: np.ndarray  # of each one's document
    passages: Sequence[Passage]  # a sentence has no rows
    found: Tensor  # (pieces, tokens): the memberships of the query's tokens
    shares: Tensor  # (tokens,)
    scores: np.ndarray
    relevance: np.ndarray  # its worth without its gain

    def only(self, rows: list[int]) -> Self:
        return replace(
            self,
            numbers=self.numbers[rows],
            passages=[self.passages[n] for n in rows],
            found=self.found[rows],
            scores=self.scores[rows],
            relevance=self.relevance[rows],
        )

    def choice(self, n: int, gain: float) -> Choice:
        one, number, score = self.passages[n], int(self.numbers[n]), float(self.scores[n])
        return Choice(number, one.start, one.end, one.tokens, score, gain, self.found[n])


@dataclass(frozen=True)
class SentenceReader:
    """`encoding` has `encode`'s options."""

    encoder: SpanEncoder
    encoding: Mapping[str, Any]

    def can_cut(self) -> bool:
        return self.encoder.model.reader("document", **self.encoding).kind.has_offsets()

    def counter(self) -> Callable[[str], int]:
        reader = self.encoder.model.reader("document", **self.encoding)

        def count(text: str) -> int:
            """A word that the tokenizer does not know is one token, however long it is."""
            least = len("".join(text.split())) // _LONGEST_TOKEN
            return max(least, reader.count([text])[0] - len(reader.frame))

        return count

    def read(self, query: Query, passages: Pieces, texts: Mapping[int, str], room: int) -> Pieces:
        """The sentences of the `passages`, which have up to `room` tokens each."""
        encoder, ranker = self.encoder, self.encoder.ranker(**self.encoding)
        sources = [texts[number] for number in passages.numbers.tolist()]
        parts = [text[p.start : p.end] for text, p in zip(sources, passages.passages, strict=True)]
        encoded = encoder.model.encode_tokens(
            parts, "document", extraction=encoder.options, offsets=True, **self.encoding
        )
        owners, pieces, nearest, counts, cosines = [], [], [], [], []
        with torch.autocast("cpu", enabled=False):
            for n, own in enumerate(encoded):
                own = own.cpu()
                units = normalize(own.tokens - ranker.centres[1])
                products = units @ query.units.T
                for start, end, rows in _cut(sources[n], passages.passages[n], own, room):
                    ids = own.ids[rows].numpy()
                    rare = ranker.rarity.stored(ids)
                    owners.append(n)
                    pieces.append(Passage(start, end, len(ids), wording(ids), 0, rare, ()))
                    nearest.append(products[rows].amax(0).clamp(0, 1))
                    counts.append((ids[:, None] == query.ids).sum(0))
                    cosines.append(normalize(units[rows].sum(0), dim=0).numpy())
        if not pieces:
            return passages.only([])
        sizes = np.array([piece.tokens for piece in pieces])
        found = ranker.with_matches(
            torch.stack(nearest), query.ids, np.stack(counts), sizes, DAMPING
        )
        spread = torch.log1p(len(found) / (1 + (found > COVERED).sum(0)))
        shares = normalize(query.shares * spread**SPREAD_POWER, p=1, dim=0)
        scores = (found * shares).sum(1).numpy()
        relevance = scores + CONTEXT * passages.scores[owners]
        relevance += COSINE * np.stack(cosines) @ query.mean_direction()
        return Pieces(passages.numbers[owners], pieces, found, shares, scores, relevance)


def within_budget(
    query: Query,
    passages: Pieces,
    have: Tensor,
    pool: Pool,
    given: Given,
    limits: Limits,
    reader: SentenceReader | None,
) -> list[Choice]:
    """`passages` has the best first, and `have` is what the `given` ones cover."""
    budget = limits.max_tokens or 0
    passages = passages.only(_worth_reading(passages, given, budget))
    if not budget or not passages.passages:
        return []
    whole = replace(passages, relevance=_PASSAGE_SCALE * passages.scores)
    if not pool.texts or not reader:
        return _filled(query, whole, have, given, limits, _Budget(budget))
    texts = pool.texts(set(passages.numbers.tolist()))
    count = reader.counter() if limits.count_tokens is None else limits.counted
    if not reader.can_cut():
        return _filled(query, whole, have, given, limits, _Budget(budget, texts, count))
    first = passages.choice(0, 0)  # tells how many of the model's tokens the budget holds
    room = budget * first.tokens / max(1, count(texts[first.number][first.start : first.end]))
    pieces = reader.read(query, passages, texts, max(1, int(room)))
    return _filled(query, pieces, have, given, limits, _Budget(budget, texts, count))


@dataclass(frozen=True)
class _Budget:
    """With `texts`, neighbours join into one hit, which is counted as it then stands."""

    size: int
    texts: Mapping[int, str] | None = None
    count: Callable[[str], int] = len

    def added(self, hits: list[Choice], new: Choice) -> list[Choice]:
        """The `hits` with one more piece. A joined hit keeps the place of its first part."""
        if self.texts is None:
            return [*hits, new]
        text = self.texts[new.number]
        near = [n for n, hit in enumerate(hits) if _touch(hit, new, text)]
        parts = [new, *(hits[n] for n in near)]
        start, end = min(part.start for part in parts), max(part.end for part in parts)
        joined = new._replace(
            start=start,
            end=end,
            tokens=self.count(text[start:end]),
            score=max(part.score for part in parts),
            gain=sum(part.gain for part in parts),
            memberships=torch.stack([part.memberships for part in parts]).amax(0),
        )
        others = [hit for n, hit in enumerate(hits) if n not in near]
        others.insert(min(near, default=len(others)), joined)
        return others


def _filled(
    query: Query, pieces: Pieces, have: Tensor, given: Given, limits: Limits, budget: _Budget
) -> list[Choice]:
    hits, said, have = list[Choice](), set[int](), have.clone()
    least_worth = too_long = 0.0  # set by the best piece that does not fit
    for n, gain, worth in _best_first(query, pieces, have, limits.min_gain):
        if worth < least_worth:
            break
        if pieces.passages[n].wording in said or given.holds(pieces.passages[n]):
            continue
        more = budget.added(hits, pieces.choice(n, gain))
        if (tokens := sum(hit.tokens for hit in more)) > budget.size:
            least_worth, too_long = least_worth or STAND_IN * worth, too_long or tokens
        elif len(more) <= limits.most_hits():
            hits = more
            said.add(pieces.passages[n].wording)
            torch.maximum(have, pieces.found[n], out=have)
    if too_long and not hits:
        remedy = "" if budget.texts else ", or pass the texts, from which sentences can be taken"
        warnings.warn(
            f"The best passage has {too_long} tokens, and does not fit into "
            f"`max_tokens={budget.size}`. Raise that{remedy}.",
            stacklevel=2,
        )
    return hits


def _best_first(
    query: Query, pieces: Pieces, have: Tensor, min_gain: float | None
) -> Iterator[tuple[int, float, float]]:
    """Each related piece, with its gain and its worth. The caller raises `have` between them."""
    words = query_words(query)
    covers = word_memberships(pieces.found, query, words) >= COVERED
    least = max(LEAST_RELEVANCE, LEAST_SHARE * pieces.relevance.max(initial=0))
    is_open = np.ones(len(pieces.passages), bool)
    while True:
        added = gains(pieces.found, have, pieces.shares)
        worth = pieces.relevance + GAIN * added
        is_new = (covers & (word_memberships(have, query, words) < COVERED)).any(1).numpy()
        is_open &= np.where(is_new, worth, pieces.relevance) >= least
        if min_gain is not None:
            is_open &= added > min_gain
        if not is_open.any():
            return
        best = int(np.where(is_open, worth, -np.inf).argmax())
        is_open[best] = False
        yield best, float(added[best]), float(worth[best])


def _worth_reading(passages: Pieces, given: Given, budget: int) -> list[int]:
    rows: dict[int, int] = {}  # by wording, which leaves out copies
    tokens = 0
    for n, passage in enumerate(passages.passages):
        if len(rows) >= PASSAGES and tokens >= BUDGETS_READ * budget:
            break
        if passage.wording not in rows and not given.holds(passage):
            rows[passage.wording] = n
            tokens += passage.tokens
    return list(rows.values())


def _cut(
    text: str, passage: Passage, encoded: Encoded, room: int
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each sentence's start and end, and its rows of `encoded`."""
    assert encoded.offsets is not None
    rows = np.flatnonzero(~encoded.special & (encoded.offsets[:, 0] >= 0))
    starts, ends = passage.start + encoded.offsets.numpy()[rows].T
    place = passage.start, passage.end
    for start, end in sentences(layout_of(text), place, sorted(starts.tolist()), room):
        if len(own := rows[(start < ends) & (ends <= end)]):
            yield start, end, own


def _touch(one: Choice, other: Choice, text: str) -> bool:
    """Whether only spaces lie between them."""
    if one.number != other.number:
        return False
    start, end = min(one.end, other.end), max(one.start, other.start)
    return end - start <= _LONGEST_GAP and not text[start:end].strip()
