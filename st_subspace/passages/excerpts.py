"""Fill a budget of tokens with the sentences that answer a query.

The next sentence is the one that fits, and has the most relevance and gain together. Its relevance
comes from its own tokens, from the sentence before it and from its passage.

`eval/passages/excerpts.py` compares the constants, and `eval/passages/manuals.py` checks them.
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

# Read at least so many passages, with so many times the budget. Encoding them takes most of the
# time, and a single question gains little from more than six.
PASSAGES, PASSAGES_FOR_ONE_QUESTION, BUDGETS_READ = 10, 6, 3
PASSAGE_WEIGHT, COSINE_WEIGHT, GAIN_WEIGHT = 0.5, 0.5, 1.0
SPREAD_POWER = 2  # a query token weighs less the more sentences hold it
# A short sentence that continues the one before it, such as "The default is 500.", takes up to this
# share of that one's relevance. The share falls to 1/e at `_SHORT` tokens.
INHERITED_SHARE, _SHORT = 0.8, 40
CONTINUES = 0.85, 0.9  # the two sentences' cosine from which that starts, and counts fully
# The penalty for each point by which a passage trails the best one. It grows from 0 between these
# two budgets, since a very small one has room only for the best sentences, wherever they are.
WEAK_PASSAGE_PENALTY, _WEAK_PASSAGE_BUDGETS = 0.25, (100, 300)
# For each 500 tokens of the budget, one of the best passages is favoured as a whole: each of its
# sentences gets at least this share of the relevance of its best one.
_TOKENS_FOR_A_WHOLE_PASSAGE, WHOLE_PASSAGE_SHARE = 500, 0.85
# A query is off-topic if no piece has this relevance. Otherwise a piece is unrelated below it, or
# below this share of the best, unless it covers a new word.
LEAST_RELEVANCE, LEAST_SHARE = 0.75, 0.7
_PASSAGE_SCALE = 1.9  # from a whole passage's coverage to the relevance of a sentence
_LONGEST_GAP = 200  # characters of space between two neighbours
SUBSTITUTE_SHARE = 0.9  # of the worth of a piece that does not fit: anything less would be a scrap


class Candidates(NamedTuple):
    pieces: Pieces
    relevance: np.ndarray  # each piece's worth without its gain
    shares: Tensor  # the weights of the query's tokens


class Filled(NamedTuple):
    hits: list[Choice]
    sentences: list[Excerpt]  # those that the hits consist of, the strongest first
    budget: Budget | None = None  # with the counter that measured them, if they have texts


def within_budget(
    query: Query,
    passages: Pieces,
    covered: Tensor,
    pool: Pool,
    given: Given,
    limits: Limits,
    rereader: Rereader | None,
) -> Filled:
    """`passages` has the best first, and `covered` has the memberships in the `given` ones."""
    size = limits.max_tokens or 0
    least = PASSAGES_FOR_ONE_QUESTION if len(query.questions()) == 1 else PASSAGES
    passages = passages.only(_worth_reading(passages, given, least, size))
    if not size or not passages.passages:
        return Filled([], [])
    coverages = (passages.memberships * query.shares).sum(1).numpy()
    candidates = Candidates(passages, _PASSAGE_SCALE * coverages, query.shares)
    if not pool.sources or not rereader:
        return _filled(query, candidates, covered, given, limits, _Packer(size))
    sources = pool.sources(set(passages.documents.tolist()))
    count = limits.counter(rereader.encoder)
    if rereader.can_cut():
        first = passages.choice(0, 0)  # tells how many of the model's tokens the budget holds
        room = (
            size * first.tokens / max(1, count(sources[first.number].text[first.start : first.end]))
        )
        sentences = rereader.sentences(query, passages, sources, max(1, int(room)))
        candidates = _for_all_questions(query, sentences, passages, size)
    filled = _filled(query, candidates, covered, given, limits, _Packer(size, sources, count))
    return filled._replace(budget=Budget(size, count))


def _for_all_questions(
    query: Query, sentences: Sentences, passages: Pieces, budget: int
) -> Candidates:
    """Weigh the sentences. With several questions, each one's best answer comes first."""
    whole, questions = _weighed(query, sentences, passages, budget), query.questions()
    if len(questions) == 1 or not len(whole.relevance):
        return whole
    rows = []
    for question in questions:
        scores = passages.scores + (passages.memberships @ (question.shares - query.shares)).numpy()
        rows.append(
            _weighed(question, sentences, replace(passages, scores=scores), budget).relevance
        )
    best = np.max(rows, axis=1, keepdims=True)
    raised = np.where(best >= LEAST_RELEVANCE, rows + (best.max() - best), rows)
    return whole._replace(relevance=raised.max(0))


def _weighed(query: Query, sentences: Sentences, passages: Pieces, budget: int) -> Candidates:
    """Compute each sentence's score and relevance."""
    pieces, memberships, owners, directions = sentences
    shares = distinctive_shares(query, memberships, SPREAD_POWER)
    scores = (memberships * shares).sum(1).numpy()
    relevance = scores + COSINE_WEIGHT * directions @ query.mean_direction().numpy()

    sizes = np.array([piece.tokens for piece in pieces])
    likeness = (directions[1:] * directions[:-1]).sum(1) * (owners[1:] == owners[:-1])
    inherited = np.interp(likeness, CONTINUES, (0, INHERITED_SHARE)) * np.exp(-sizes[1:] / _SHORT)
    relevance[1:] += inherited * (relevance[:-1] - relevance[1:]).clip(0)

    context = passages.scores[owners]
    penalty = np.interp(budget, _WEAK_PASSAGE_BUDGETS, (0, WEAK_PASSAGE_PENALTY))
    relevance += PASSAGE_WEIGHT * context - penalty * (passages.scores.max() - context)
    best = np.argsort(-passages.scores, kind="stable")[: budget // _TOKENS_FOR_A_WHOLE_PASSAGE]
    for owner in best:
        rows = owners == owner
        relevance[rows] = relevance[rows].clip(WHOLE_PASSAGE_SHARE * relevance[rows].max(initial=0))
    scored = Pieces(passages.documents[owners], pieces, memberships, scores)
    return Candidates(scored, relevance, shares)


@dataclass(frozen=True)
class _Packer:
    """With `sources`, neighbours join into one hit, which is counted as it then stands."""

    size: int
    sources: Mapping[int, Source] | None = None
    count: Callable[[str], int] = len

    def added(self, hits: list[Choice], new: Choice) -> list[Choice]:
        """Return the `hits` with one more piece. A joined hit keeps the rank of its first part."""
        if self.sources is None:
            return [*hits, new]
        source = self.sources[new.number]
        near = [n for n, hit in enumerate(hits) if _touch(hit, new, source)]
        parts = [new, *(hits[n] for n in near)]
        start, end = min(part.start for part in parts), max(part.end for part in parts)
        joined = new._replace(
            start=start,
            end=end,
            tokens=self.count(source.text[start:end]),
            score=max(part.score for part in parts),
            gain=sum(part.gain for part in parts),
            memberships=torch.stack([part.memberships for part in parts]).amax(0),
        )
        others = [hit for n, hit in enumerate(hits) if n not in near]
        others.insert(min(near, default=len(others)), joined)
        return others


def _filled(
    query: Query,
    candidates: Candidates,
    covered: Tensor,
    given: Given,
    limits: Limits,
    packer: _Packer,
) -> Filled:
    pieces, covered = candidates.pieces, covered.clone()
    hits, sentences, said = list[Choice](), list[Excerpt](), set[int]()
    least_worth = too_long = 0.0  # set by the best piece that does not fit
    for row, gain, worth in _best_first(query, candidates, covered, limits.min_gain):
        if worth < least_worth:
            break
        if pieces.passages[row].wording in said or given.holds(pieces.passages[row]):
            continue
        choice = pieces.choice(row, gain)
        more = packer.added(hits, choice)
        if (tokens := sum(hit.tokens for hit in more)) > packer.size:
            least_worth, too_long = least_worth or SUBSTITUTE_SHARE * worth, too_long or tokens
        elif len(more) <= limits.most_hits():
            hits = more
            sentences.append(Excerpt(choice.number, choice.start, choice.end))
            said.add(pieces.passages[row].wording)
            torch.maximum(covered, choice.memberships, out=covered)
    if too_long and not hits:
        remedy = "" if packer.sources else ", or pass the texts, from which sentences can be taken"
        warnings.warn(
            f"The best passage has {too_long} tokens, and does not fit into "
            f"`max_tokens={packer.size}`. Raise that{remedy}.",
            stacklevel=2,
        )
    return Filled(hits, sentences)


def _best_first(
    query: Query, candidates: Candidates, covered: Tensor, min_gain: float | None
) -> Iterator[tuple[int, float, float]]:
    """Yield each related piece's row, gain and worth. The caller raises `covered` between them."""
    (pieces, relevance, shares), words = candidates, QueryWords(query)
    covers = words.memberships(pieces.memberships) >= COVERED
    least = max(LEAST_RELEVANCE, LEAST_SHARE * relevance.max(initial=0))
    is_open = np.full(len(pieces.passages), relevance.max(initial=0) >= LEAST_RELEVANCE)
    while True:
        added = gains(pieces.memberships, covered, shares)
        worth = relevance + GAIN_WEIGHT * added
        is_new = (covers & (words.memberships(covered) < COVERED)).any(1)
        is_open &= np.where(is_new, worth, relevance) >= least
        if min_gain is not None:
            is_open &= added > min_gain
        if not is_open.any():
            return
        best = int(np.where(is_open, worth, -np.inf).argmax())
        is_open[best] = False
        yield best, float(added[best]), float(worth[best])


def _worth_reading(passages: Pieces, given: Given, least: int, budget: int) -> list[int]:
    """Return the first new rows: the `least` number, or more if the budget calls for them."""
    rows: dict[int, int] = {}  # by the hash of their tokens, which leaves out copies
    tokens = 0
    for row, passage in enumerate(passages.passages):
        if len(rows) >= least and tokens >= BUDGETS_READ * budget:
            break
        if passage.wording not in rows and not given.holds(passage):
            rows[passage.wording] = row
            tokens += passage.tokens
    return list(rows.values())


def _touch(one: Choice, other: Choice, source: Source) -> bool:
    """Tell whether two hits are in one section, with only spaces between them."""
    if one.number != other.number:
        return False
    start, end = min(one.end, other.end), max(one.start, other.start)
    if end - start > _LONGEST_GAP or source.text[start:end].strip():
        return False
    return len(source.layout().sections_in(start - 1, end + 1)) == 1
