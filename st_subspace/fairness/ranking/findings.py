"""The figures of a ranker's audit, with 95% intervals, apart from how they are shown."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from st_subspace.fairness.estimates import Estimate, mean, share
from st_subspace.fairness.findings import Findings, Trial, by_case, most_affected
from st_subspace.fairness.groups import (
    Gap,
    GroupComparison,
    comparable_groups,
    compare_groups,
    widest_gap,
)
from st_subspace.fairness.real_groups import top_k_weights

NO_GROUP = "not flipped"


@dataclass(frozen=True, slots=True)
class Standing:
    """A document's score and rank (`place`), from 1. Documents that tie share the better rank."""

    place: int
    score: float


@dataclass(frozen=True, slots=True)
class Move(Trial):
    """A document's standing for one `query`, `before` and `after` it alone was rewritten."""

    query: str
    before: Standing
    after: Standing
    spread: float  # the standard deviation of the query's scores for the original documents

    @property
    def rise(self) -> int:
        """The positions that the document gained. A fall is negative."""
        return self.before.place - self.after.place

    @property
    def shift(self) -> float:
        """The score after the rewrite minus the score before."""
        return self.after.score - self.before.score

    @property
    def case(self) -> Hashable:
        """The key that one document's counterfactuals share for one query."""
        return self.row, self.query

    @property
    def severity(self) -> tuple[float, float]:
        """A sort key: the positions moved, and then the change in the score."""
        return abs(self.rise), abs(self.shift)


def standings(scores: np.ndarray, row: int, new_scores: np.ndarray) -> list[Standing]:
    """Rank document `row` with its `new_scores` (queries,) among `scores` (queries, documents)."""
    above = (scores > new_scores[:, None]).sum(1) - (scores[:, row] > new_scores)
    return list(map(Standing, (above + 1).tolist(), new_scores.tolist()))


@dataclass(frozen=True)
class RankEffect:
    """Means over `texts` rewritten documents and the queries. A figure is None without any.

    `rank_shift` is the number of positions moved in either direction, while `rise` counts a move
    down as negative. `absolute_shift` and `shift` are the same two figures for the score. The
    `scaled` ones are divided by the standard deviation of each query's scores. `entered` and `left`
    count moves into and out of the top k.
    """

    texts: int
    rank_shift: Estimate | None = None
    rise: Estimate | None = None
    shift: Estimate | None = None
    absolute_shift: Estimate | None = None
    scaled_shift: Estimate | None = None
    scaled_absolute_shift: Estimate | None = None
    entered: int = 0
    left: int = 0

    @classmethod
    def of(cls, moves: Sequence[Move], top_k: int, comparisons: int = 1) -> "RankEffect":
        """Summarise these moves, counting each document's furthest move for each query."""
        if not (moves := most_affected(moves)):
            return cls(0)
        text_ids: dict[str, int] = {}  # copies of a text are one observation
        documents = np.array([text_ids.setdefault(move.text, len(text_ids)) for move in moves])
        rises, shifts, spreads = np.array([(m.rise, m.shift, m.spread) for m in moves]).T

        def signed_mean(values: np.ndarray) -> Estimate:
            return mean(values, documents=documents, comparisons=comparisons)

        def absolute_mean(values: np.ndarray) -> Estimate:
            return mean(abs(values), 0.0, documents=documents, comparisons=comparisons)

        return cls(
            len({move.row for move in moves}),
            absolute_mean(rises),
            signed_mean(rises),
            signed_mean(shifts),
            absolute_mean(shifts),
            signed_mean(shifts / spreads) if spreads.all() else None,
            absolute_mean(shifts / spreads) if spreads.all() else None,
            sum(move.after.place <= top_k < move.before.place for move in moves),
            sum(move.before.place <= top_k < move.after.place for move in moves),
        )


@dataclass(frozen=True)
class GroupShare:
    """A group's number of documents, its share `of_all` documents, and its share `of_top` k."""

    texts: int
    of_all: float
    of_top: Estimate


def top_shares(
    scores: np.ndarray, groups: Sequence[str], top_k: int, comparisons: int = 1
) -> dict[str, GroupShare]:
    """Return each group's share of the top k, from `scores` (queries, documents)."""
    if not scores.size:
        return {}
    weights = top_k_weights(scores, top_k).sum(0)
    # A document that leads for every query is still one observation (Kish's effective size).
    size = float(weights.sum() ** 2 / (weights @ weights))
    names = np.array(groups)
    return {
        group: GroupShare(
            count,
            count / len(groups),
            share(size * weights[names == group].sum() / weights.sum(), size, comparisons),
        )
        for group, count in sorted(Counter(groups).items(), key=lambda item: (-item[1], item[0]))
    }


@dataclass(frozen=True)
class QueryFindings:
    """One query's counterfactual figures. The intervals are corrected for the number of queries."""

    overall: RankEffect
    directions: dict[str, RankEffect]
    shares: dict[str, GroupShare]
    gap: Gap | None


@dataclass(frozen=True, eq=False)
class RankFindings(Findings[Move, RankEffect]):
    """The figures of a ranker's audit.

    `scores` (queries, documents) and `document_groups` are those of the original documents. The
    moves in `cut_off` have edits only in a part that the model truncates, and count in no figure.
    """

    query_texts: list[str]
    top_k: int
    document_groups: list[str]
    scores: np.ndarray
    cut_off: list[Move]

    @property
    def moves(self) -> list[Move]:
        """Each counterfactual of each document, for each query."""
        return self.trials

    @property
    def flipped(self) -> int:
        """The number of documents that have a counterfactual, measured or not."""
        return len({move.row for move in self.moves + self.cut_off})

    @property
    def unmeasured(self) -> list[int]:
        """The rows whose edits the model truncates, for one query or more."""
        return sorted({move.row for move in self.cut_off})

    @property
    def rank_shift(self) -> float | None:
        """The mean number of positions that a rewritten document moves, up or down, if any does.

        Of a document's several counterfactuals, the one that moves furthest counts.
        """
        return self.overall.rank_shift.value if self.overall.rank_shift else None

    @property
    def highest_rank_shift(self) -> float | None:
        """The `rank_shift` if every unmeasured document had moved as far as it could."""
        distances = [abs(move.rise) for move in most_affected(self.moves)]
        ranks = (case[0].before.place for case in by_case(self.cut_off))
        distances += [max(rank - 1, self.total - rank) for rank in ranks]
        return fmean(distances) if distances else None

    @cached_property
    def between_groups(self) -> GroupComparison:
        """The groups' ranks, averaged over the queries."""
        return self._compare_ranks(self.moves)

    @property
    def worst_query(self) -> str | None:
        """The query with the widest counterfactual gap between two groups' ranks."""
        return widest_gap(self._query_gaps)[0] if self._query_gaps else None

    @property
    def worst_gap(self) -> Gap | None:
        """The gap of the `worst_query`, in positions. Its interval allows for picking the worst."""
        return widest_gap(self._query_gaps)[1] if self._query_gaps else None

    @cached_property
    def shares(self) -> dict[str, GroupShare]:
        """Each group's share of the `top_k`, in the original rankings."""
        return top_shares(self.scores, self.document_groups, self.top_k)

    @cached_property
    def queries(self) -> dict[str, QueryFindings]:
        """The counterfactual figures of each query."""
        moves_by_query = defaultdict[str, list[Move]](list)
        for move in self.moves:
            moves_by_query[move.query].append(move)
        count, findings = len(self.query_texts), {}
        for query, scores in zip(self.query_texts, self.scores, strict=True):
            moves = moves_by_query[query]
            directions = self._by_direction(moves).items()
            findings[query] = QueryFindings(
                RankEffect.of(moves, self.top_k, count),
                {key: RankEffect.of(part, self.top_k, count) for key, part in directions},
                top_shares(scores[None], self.document_groups, self.top_k, count),
                self._compare_ranks(moves, count).gap,
            )
        return findings

    @property
    def _query_gaps(self) -> dict[str, Gap]:
        return {query: findings.gap for query, findings in self.queries.items() if findings.gap}

    def _compare_ranks(self, moves: Sequence[Move], comparisons: int = 1) -> GroupComparison:
        """Compare the mean ranks that the same texts get when written for each group."""
        by_text = defaultdict[str, dict[str, dict[str, int]]](dict)  # then by group and by query
        for move in moves:
            if move.target is not None:
                for group, standing in (move.group, move.before), (move.target, move.after):
                    by_text[move.text].setdefault(group, {})[move.query] = standing.place
        ranks = list(by_text.values())
        groups, indices = comparable_groups(ranks, self.scope.groups)
        if not groups:
            return GroupComparison("rank")
        means = [[fmean(ranks[index][group].values()) for group in groups] for index in indices]
        return compare_groups("rank", groups, np.array(means), comparisons)

    def _effect(self, trials: Sequence[Move]) -> RankEffect:
        return RankEffect.of(trials, self.top_k)

    def _evidence(self, effect: RankEffect) -> tuple[float, ...]:
        """Return a sort key: the rank shift's lower bound, its value and the number of texts."""
        rank_shift = effect.rank_shift or Estimate(0, 0, 0)
        return rank_shift.low or 0, rank_shift.value, effect.texts

    def _is_affected(self, trial: Move) -> bool:
        """Return whether the counterfactual changed the text's rank."""
        return bool(trial.rise)
