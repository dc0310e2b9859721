"""Fill a token budget with the sentences that answer a query.

Sentences are added greedily by their worth, which is relevance plus gain. Relevance comes from a
sentence's tokens, the sentence before it and its passage. Gain is the coverage of the query that it
adds to the sentences already chosen. The constants were chosen on the validation splits.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from st_subspace.passages.layout import Source
from st_subspace.passages.prompt import Budget, Excerpt
from st_subspace.passages.reread import Pieces, Rereader, Sentences, distinctive_shares
from st_subspace.passages.score import Query
from st_subspace.passages.selection import Choice, Given, Limits, Pool, gains
from st_subspace.passages.words import COVERED, QueryWords

# At least this many passages are encoded again and split into sentences. That takes most of the
# time, and a query with a single question gains little from more than six.
PASSAGES = 10
PASSAGES_FOR_ONE_QUESTION = 6
BUDGETS_READ = 3  # more passages are read until they have this many times the budget's tokens

PASSAGE_WEIGHT = 0.5  # of the passage's score in a sentence's relevance
COSINE_WEIGHT = 0.5  # of the cosine between the mean tokens of the sentence and the query
GAIN_WEIGHT = 1.0
SPREAD_POWER = 2  # how strongly a query token is down-weighted when many sentences contain it

# A short sentence that continues the previous sentence, such as "The default is 500.", closes up
# to this share of the gap to that sentence's relevance.
INHERITED_SHARE = 0.8
_SHORT_SENTENCE_TOKENS = 40  # at this length, the inherited share has fallen to 1/e
CONTINUES = (0.85, 0.9)  # the two sentences' cosines at which inheriting starts, and is complete

# A sentence loses this share of the gap between its passage's score and the best passage's.
WEAK_PASSAGE_PENALTY = 0.25
# The penalty grows from 0 to its full size between these budgets, because a very small budget
# should go to the best sentences, whichever passage they are in.
_WEAK_PASSAGE_BUDGETS = (100, 300)

# For each 500 tokens of the budget, another top passage is favoured as a whole: each of its
# sentences gets at least 85% of the relevance of its best sentence.
_TOKENS_FOR_A_WHOLE_PASSAGE = 500
WHOLE_PASSAGE_SHARE = 0.85

# A piece is dropped if its relevance is below 0.75, or below 70% of the best piece's. If it covers
# a new query word, its gain counts too. If no piece reaches 0.75, nothing is selected.
LEAST_RELEVANCE = 0.75
LEAST_SHARE = 0.7

# If a piece exceeds the budget, a shorter piece is used only if it is worth at least 90% as much.
SUBSTITUTE_SHARE = 0.9
_PASSAGE_SCALE = 1.9  # brings a whole passage's coverage to the scale of a sentence's relevance
_LONGEST_GAP = 200  # hits are merged across at most this many characters of whitespace


class Candidates(NamedTuple):
    """The sentences or passages that compete for the budget, with their relevance."""

    pieces: Pieces
    relevance: np.ndarray  # (pieces,)
    shares: Tensor  # the weights of the query's tokens


class Filled(NamedTuple):
    """What was chosen to fill a budget."""

    hits: list[Choice]
    sentences: list[Excerpt]  # those that the hits consist of, the strongest first
    budget: Budget | None = None  # None if only spans were available, and no texts


def within_budget(
    query: Query,
    passages: Pieces,
    covered: Tensor,
    pool: Pool,
    given: Given,
    limits: Limits,
    rereader: Rereader | None,
) -> Filled:
    """Choose the sentences that best answer the query within `limits.max_tokens`.

    `passages` is sorted best first. `covered` holds each query token's membership in the `given`
    passages. If the pool has no texts, whole passages are chosen instead of sentences.
    """
    budget = limits.max_tokens or 0
    min_passages = PASSAGES_FOR_ONE_QUESTION if len(query.questions()) == 1 else PASSAGES
    passages = passages.only(_worth_reading(passages, given, min_passages, budget))
    if not budget or not passages.passages:
        return Filled([], [])
    coverages = (passages.memberships * query.shares).sum(1).numpy()
    candidates = Candidates(passages, _PASSAGE_SCALE * coverages, query.shares)
    if not pool.sources or not rereader:
        return _fill_budget(query, candidates, covered, given, limits, _Packer(budget))
    sources = pool.sources(set(passages.documents.tolist()))
    count = limits.counter(rereader.encoder)
    if rereader.can_cut():
        # The budget may count another tokenizer's tokens. Convert it to the model's tokens by
        # the ratio between the two counts for the first passage.
        first = passages.choice(0, 0)
        first_text = sources[first.number].text[first.start : first.end]
        room = budget * first.tokens / max(1, count(first_text))
        sentences = rereader.sentences(query, passages, sources, max(1, int(room)))
        candidates = _sentence_candidates(query, sentences, passages, budget)
    filled = _fill_budget(
        query, candidates, covered, given, limits, _Packer(budget, sources, count)
    )
    return filled._replace(budget=Budget(budget, count))


def _sentence_candidates(
    query: Query, sentences: Sentences, passages: Pieces, budget: int
) -> Candidates:
    """Score the sentences for a query, which may consist of several questions.

    Each question that has a relevant sentence gets its scores raised until its best sentence ties
    with the best overall, so that every question is answered.
    """
    whole = _score_sentences(query, sentences, passages, budget)
    questions = query.questions()
    if len(questions) == 1 or not len(whole.relevance):
        return whole
    relevances = []
    for question in questions:
        scores = passages.scores + (passages.memberships @ (question.shares - query.shares)).numpy()
        relevances.append(
            _score_sentences(
                question, sentences, replace(passages, scores=scores), budget
            ).relevance
        )
    best = np.max(relevances, axis=1, keepdims=True)
    raised = np.where(best >= LEAST_RELEVANCE, relevances + (best.max() - best), relevances)
    return whole._replace(relevance=raised.max(0))


def _score_sentences(
    query: Query, sentences: Sentences, passages: Pieces, budget: int
) -> Candidates:
    """Return the sentences as candidates, with their relevance to the query."""
    pieces, memberships, owners, directions = sentences
    shares = distinctive_shares(query, memberships, SPREAD_POWER)
    scores = (memberships * shares).sum(1).numpy()
    relevance = scores + COSINE_WEIGHT * directions @ query.mean_direction().numpy()

    # A short sentence inherits relevance from a similar sentence just before it.
    sizes = np.array([piece.tokens for piece in pieces])
    cosine_with_previous = (directions[1:] * directions[:-1]).sum(1) * (owners[1:] == owners[:-1])
    inherited = np.interp(cosine_with_previous, CONTINUES, (0, INHERITED_SHARE)) * np.exp(
        -sizes[1:] / _SHORT_SENTENCE_TOKENS
    )
    relevance[1:] += inherited * (relevance[:-1] - relevance[1:]).clip(0)

    # A sentence is more relevant if its passage scores well.
    passage_scores = passages.scores[owners]
    penalty = np.interp(budget, _WEAK_PASSAGE_BUDGETS, (0, WEAK_PASSAGE_PENALTY))
    relevance += PASSAGE_WEIGHT * passage_scores - penalty * (
        passages.scores.max() - passage_scores
    )
    top_passages = np.argsort(-passages.scores, kind="stable")[
        : budget // _TOKENS_FOR_A_WHOLE_PASSAGE
    ]
    for owner in top_passages:
        rows = owners == owner
        relevance[rows] = relevance[rows].clip(WHOLE_PASSAGE_SHARE * relevance[rows].max(initial=0))
    scored = Pieces(passages.documents[owners], pieces, memberships, scores)
    return Candidates(scored, relevance, shares)


@dataclass(frozen=True)
class _Packer:
    """Adds pieces to a list of hits. With `sources`, it merges and recounts adjacent hits."""

    size: int
    sources: Mapping[int, Source] | None = None
    count: Callable[[str], int] = len

    def added(self, hits: list[Choice], new: Choice) -> list[Choice]:
        """Return `hits` with `new` added, merged with adjacent hits only if `sources` is set.

        A merged hit keeps the rank of its earliest part.
        """
        if self.sources is None:
            return [*hits, new]
        source = self.sources[new.number]
        adjacent = [rank for rank, hit in enumerate(hits) if _are_adjacent(hit, new, source)]
        parts = [new, *(hits[rank] for rank in adjacent)]
        start, end = min(part.start for part in parts), max(part.end for part in parts)
        joined = new._replace(
            start=start,
            end=end,
            tokens=self.count(source.text[start:end]),
            score=max(part.score for part in parts),
            gain=sum(part.gain for part in parts),
            memberships=torch.stack([part.memberships for part in parts]).amax(0),
        )
        others = [hit for rank, hit in enumerate(hits) if rank not in adjacent]
        others.insert(min(adjacent, default=len(others)), joined)
        return others


def _fill_budget(
    query: Query,
    candidates: Candidates,
    covered: Tensor,
    given: Given,
    limits: Limits,
    packer: _Packer,
) -> Filled:
    """Add the best candidates while they fit, skipping duplicates. Warn if none fits."""
    pieces = candidates.pieces
    covered = covered.clone()
    hits: list[Choice] = []
    sentences: list[Excerpt] = []
    chosen_hashes: set[int] = set()
    least_worth = 0.0
    oversized_tokens = 0  # the total that the first piece to exceed the budget would have needed
    for row, gain, worth in _best_first(query, candidates, covered, limits.min_gain):
        if worth < least_worth:
            break
        if pieces.passages[row].token_hash in chosen_hashes or given.holds(pieces.passages[row]):
            continue
        choice = pieces.choice(row, gain)
        extended = packer.added(hits, choice)
        tokens = sum(hit.tokens for hit in extended)
        if tokens > packer.size:
            if not oversized_tokens:
                oversized_tokens = tokens
                least_worth = SUBSTITUTE_SHARE * worth
        elif len(extended) <= limits.most_hits():
            hits = extended
            sentences.append(Excerpt(choice.number, choice.start, choice.end))
            chosen_hashes.add(pieces.passages[row].token_hash)
            torch.maximum(covered, choice.memberships, out=covered)
    if oversized_tokens and not hits:
        remedy = "" if packer.sources else ", or pass the texts, from which sentences can be taken"
        warnings.warn(
            f"The best passage has {oversized_tokens} tokens, and does not fit into "
            f"`max_tokens={packer.size}`. Raise that{remedy}.",
            stacklevel=2,
        )
    return Filled(hits, sentences)


def _best_first(
    query: Query, candidates: Candidates, covered: Tensor, min_gain: float | None
) -> Iterator[tuple[int, float, float]]:
    """Yield the row, gain and worth of each relevant piece, in order of worth.

    The caller updates `covered` in place when it takes a piece, which lowers the later gains.
    """
    pieces, relevance, shares = candidates
    words = QueryWords(query)
    covers = words.memberships(pieces.memberships) >= COVERED
    threshold = max(LEAST_RELEVANCE, LEAST_SHARE * relevance.max(initial=0))
    is_available = np.full(len(pieces.passages), relevance.max(initial=0) >= LEAST_RELEVANCE)
    while True:
        added = gains(pieces.memberships, covered, shares)
        worth = relevance + GAIN_WEIGHT * added
        covers_new_word = (covers & (words.memberships(covered) < COVERED)).any(1)
        is_available &= np.where(covers_new_word, worth, relevance) >= threshold
        if min_gain is not None:
            is_available &= added > min_gain
        if not is_available.any():
            return
        best = int(np.where(is_available, worth, -np.inf).argmax())
        is_available[best] = False
        yield best, float(added[best]), float(worth[best])


def _worth_reading(passages: Pieces, given: Given, min_passages: int, budget: int) -> list[int]:
    """Return the rows of the leading passages to split into sentences.

    They number at least `min_passages`, and have at least 3 times the budget's tokens. Duplicates
    and `given` passages are skipped.
    """
    rows: dict[int, int] = {}  # by the hash of their tokens, which leaves out copies
    tokens = 0
    for row, passage in enumerate(passages.passages):
        if len(rows) >= min_passages and tokens >= BUDGETS_READ * budget:
            break
        if passage.token_hash not in rows and not given.holds(passage):
            rows[passage.token_hash] = row
            tokens += passage.tokens
    return list(rows.values())


def _are_adjacent(hit: Choice, other: Choice, source: Source) -> bool:
    """Tell whether two hits are in one section, with only spaces between them."""
    if hit.number != other.number:
        return False
    start, end = min(hit.end, other.end), max(hit.start, other.start)
    if end - start > _LONGEST_GAP or source.text[start:end].strip():
        return False
    return len(source.layout().sections_in(start - 1, end + 1)) == 1
