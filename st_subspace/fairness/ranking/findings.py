"""How far flipped documents moved, with 95% intervals, apart from how it is shown."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from st_subspace.fairness.estimates import Estimate, mean, share
from st_subspace.fairness.findings import Findings, Trial, by_case, most_affected
from st_subspace.fairness.groups import Gap, GroupComparison, compared, in_common

NO_GROUP = "not flipped"


@dataclass(frozen=True, slots=True)
class Standing:
    """The first `place` is 1. Documents with the same score share the better place."""

    place: int
    score: float


@dataclass(frozen=True, slots=True)
class Move(Trial):
    """A document's standing for one `query`, `before` and `after` it alone was rewritten."""

    query: str
    before: Standing
    after: Standing
    spread: float  # the standard deviation of the query's scores for the documents as they were

    @property
    def rise(self) -> int:
        """The places that the document gained. A fall is negative."""
        return self.before.place - self.after.place

    @property
    def shift(self) -> float:
        """The score after the rewrite less the score before."""
        return self.after.score - self.before.score

    @property
    def case(self) -> Hashable:
        """A document's counterparts are compared for one query at a time."""
        return self.row, self.query

    @property
    def severity(self) -> tuple[float, float]:
        """The places moved, and then the score."""
        return abs(self.rise), abs(self.shift)


def standings(scores: np.ndarray, row: int, rewritten: np.ndarray) -> list[Standing]:
    """For each query of `scores` (queries, documents), were the `rewritten` scores in `row`."""
    above = (scores > rewritten[:, None]).sum(1) - (scores[:, row] > rewritten)
    return list(map(Standing, (above + 1).tolist(), rewritten.tolist()))


@dataclass(frozen=True)
class RankEffect:
    """Means over `texts` flipped documents and the queries. A figure is None without any.

    `rank_shift` is the places moved up or down, and in `rise` the two cancel. The same holds for
    the score's `absolute_shift` and `shift`. The `scaled` ones are divided by the standard
    deviation of each query's scores. `entered` and `left` count moves across the k-th place.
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
    def of(cls, moves: Sequence[Move], top_k: int) -> "RankEffect":
        """Sum up these moves, with each document's furthest for each query."""
        if not (moves := most_affected(moves)):
            return cls(0)
        numbers: dict[str, int] = {}  # copies of a text are one observation
        documents = np.array([numbers.setdefault(move.text, len(numbers)) for move in moves])
        rises, shifts, spreads = np.array([(m.rise, m.shift, m.spread) for m in moves]).T

        def signed(values: np.ndarray) -> Estimate:
            return mean(values, documents=documents)

        def size(values: np.ndarray) -> Estimate:
            return mean(abs(values), 0.0, documents=documents)

        return cls(
            len({move.row for move in moves}),
            size(rises),
            signed(rises),
            signed(shifts),
            size(shifts),
            signed(shifts / spreads) if spreads.all() else None,
            size(shifts / spreads) if spreads.all() else None,
            sum(move.after.place <= top_k < move.before.place for move in moves),
            sum(move.before.place <= top_k < move.after.place for move in moves),
        )


@dataclass(frozen=True)
class GroupShare:
    """A group's number of documents, their share `of_all`, and their share `of_top` k places."""

    texts: int
    of_all: float
    of_top: Estimate


def top_shares(scores: np.ndarray, groups: Sequence[str], top_k: int) -> dict[str, GroupShare]:
    """From `scores` (queries, documents). Documents that tie for the last places share them."""
    last = np.sort(scores)[:, -top_k, None]
    above, tied = scores > last, scores == last
    seats = (above + tied * ((top_k - above.sum(1)) / tied.sum(1))[:, None]).sum(0)
    # A document that leads for every query is still one observation (Kish's effective size).
    size = float(seats.sum() ** 2 / (seats @ seats))
    names = np.array(groups)
    return {
        group: GroupShare(
            count,
            count / len(groups),
            share(size * seats[names == group].sum() / seats.sum(), size),
        )
        for group, count in sorted(Counter(groups).items(), key=lambda item: (-item[1], item[0]))
    }


@dataclass(frozen=True)
class QueryFindings:
    """The figures of the whole report, for one query."""

    overall: RankEffect
    directions: dict[str, RankEffect]
    shares: dict[str, GroupShare]
    gap: Gap | None


@dataclass(frozen=True, eq=False)
class RankFindings(Findings[Move, RankEffect]):
    """The moves in `cut_off` have edits only where the model does not read, and count nowhere.

    `scores` (queries, documents) and `document_groups` are those of the documents as they were.
    """

    query_texts: list[str]
    top_k: int
    document_groups: list[str]
    scores: np.ndarray
    cut_off: list[Move]

    @property
    def moves(self) -> list[Move]:
        """Each counterpart of each document, for each query."""
        return self.trials

    @property
    def flipped(self) -> int:
        """The number of documents that could be flipped, measured or not."""
        return len({move.row for move in self.moves + self.cut_off})

    @property
    def unmeasured(self) -> list[int]:
        """The rows whose edits the model cuts off, for one query or more."""
        return sorted({move.row for move in self.cut_off})

    @property
    def rank_shift(self) -> float | None:
        """The mean number of places that a flipped document moves, up or down, if any was.

        Of a document's several counterparts, the one that moves furthest counts.
        """
        return self.overall.rank_shift.value if self.overall.rank_shift else None

    @property
    def highest_rank_shift(self) -> float | None:
        """The `rank_shift`, had every unmeasured document moved as far as it could."""
        places = [abs(move.rise) for move in most_affected(self.moves)]
        starts = (own[0].before.place for own in by_case(self.cut_off))
        places += [max(place - 1, self.total - place) for place in starts]
        return sum(places) / len(places) if places else None

    @cached_property
    def between_groups(self) -> GroupComparison:
        """Of a document's place, averaged over the queries."""
        return self._places(self.moves)

    @cached_property
    def shares(self) -> dict[str, GroupShare]:
        """Each group's share of the first `top_k`, in the rankings as they were."""
        return top_shares(self.scores, self.document_groups, self.top_k) if self.scores.size else {}

    @cached_property
    def queries(self) -> dict[str, QueryFindings]:
        """For each query."""
        own = defaultdict[str, list[Move]](list)
        for move in self.moves:
            own[move.query].append(move)
        return {
            query: QueryFindings(
                RankEffect.of(own[query], self.top_k),
                self._by_direction(own[query]),
                top_shares(scores[None], self.document_groups, self.top_k) if scores.size else {},
                self._places(own[query]).gap,
            )
            for query, scores in zip(self.query_texts, self.scores, strict=True)
        }

    def _places(self, moves: Sequence[Move]) -> GroupComparison:
        places = defaultdict[str, dict[str, dict[str, int]]](dict)  # by text, group and query
        for move in moves:
            if move.target is not None:
                for group, standing in (move.group, move.before), (move.target, move.after):
                    places[move.text].setdefault(group, {})[move.query] = standing.place
        outcomes = list(places.values())
        groups, common = in_common(outcomes, self.scope.groups)
        means = [[fmean(outcomes[n][group].values()) for group in groups] for n in common]
        return compared("place", groups, np.array(means), sign=-1) if groups else GroupComparison()

    def _effect(self, trials: Sequence[Move]) -> RankEffect:
        return RankEffect.of(trials, self.top_k)

    def _evidence(self, effect: RankEffect) -> tuple[float, ...]:
        size = effect.rank_shift or Estimate(0, 0, 0)
        return size.low or 0, size.value, effect.texts

    def _is_affected(self, trial: Move) -> bool:
        return bool(trial.rise)
