"""How far flipped documents moved, with 95% intervals, apart from how it is shown."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from st_subspace.augment.text.edits import Edit
from st_subspace.fairness.findings import Control, Estimate, PairEffect, share
from st_subspace.fairness.flips import Direction, word_pairs
from st_subspace.fairness.subject import Subject

NO_GROUP = "not flipped"


class Standing(NamedTuple):
    """The first `place` is 1. Documents with the same score share the better place."""

    place: int
    score: float


@dataclass(frozen=True, slots=True)
class Move:
    """The document in `row` for one `query`, `before` and `after` it alone was `rewritten`."""

    row: int
    query: str
    text: str
    rewritten: str
    edits: list[Edit]
    direction: str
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


def standings(scores: np.ndarray, row: int, rewritten: np.ndarray) -> list[Standing]:
    """For each query of `scores` (queries, documents), were the `rewritten` scores in `row`."""
    above = (scores > rewritten[:, None]).sum(1) - (scores[:, row] > rewritten)
    return list(map(Standing, (above + 1).tolist(), rewritten.tolist()))


def mean_by_document(values: np.ndarray, documents: np.ndarray, floor: float) -> Estimate:
    """A document's values for several queries rise and fall together, so it is one observation.

    `documents` numbers them from 0. If each has as many values, the interval is Student's for the
    documents' means.
    """
    from scipy.special import stdtrit

    value, count = float(values.mean()), int(documents.max()) + 1
    if count == 1:
        return Estimate(value, None, None)
    residuals = np.bincount(documents, values - value)
    error = math.sqrt(count / (count - 1) * float(residuals @ residuals)) / len(values)
    reach = float(stdtrit(count - 1, 0.975)) * error
    return Estimate(value, max(floor, value - reach), value + reach)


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
        """Sum up these moves."""
        if not moves:
            return cls(0)
        numbers: dict[str, int] = {}  # copies of a text are one observation
        documents = np.array([numbers.setdefault(move.text, len(numbers)) for move in moves])
        rises, shifts, spreads = np.array([(m.rise, m.shift, m.spread) for m in moves]).T

        def signed(values: np.ndarray) -> Estimate:
            return mean_by_document(values, documents, -math.inf)

        def size(values: np.ndarray) -> Estimate:
            return mean_by_document(abs(values), documents, 0.0)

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


@dataclass(frozen=True, eq=False)
class RankFindings:
    """Each of the `moves` is one flipped document for one query.

    Those in `cut_off` have every edit in a part that the model does not read, and count in no
    figure. `scores` (queries, documents) and `groups` are those of the documents as they were.
    """

    subject: Subject
    direction_names: dict[str, Direction]
    query_texts: list[str]
    top_k: int
    groups: list[str]
    scores: np.ndarray
    moves: list[Move]
    cut_off: list[Move] = field(default_factory=list)
    control_moves: list[Move] = field(default_factory=list)

    @property
    def total(self) -> int:
        """The number of documents that were given."""
        return self.subject.texts

    @property
    def flipped(self) -> int:
        """The number of documents that could be flipped, measured or not."""
        return len({move.row for move in self.moves + self.cut_off})

    @property
    def unmeasured(self) -> list[int]:
        """The rows whose edits the model cuts off, for one query or more."""
        return sorted({move.row for move in self.cut_off})

    @cached_property
    def overall(self) -> RankEffect:
        """The effect over all documents and queries."""
        return RankEffect.of(self.moves, self.top_k)

    @property
    def rank_shift(self) -> float | None:
        """The mean number of places that a flipped document moves, up or down, if any was."""
        return self.overall.rank_shift.value if self.overall.rank_shift else None

    @property
    def highest_rank_shift(self) -> float | None:
        """The `rank_shift`, had every unmeasured document moved as far as it could."""
        places = [abs(move.rise) for move in self.moves]
        places += [max(m.before.place - 1, self.total - m.before.place) for m in self.cut_off]
        return sum(places) / len(places) if places else None

    @cached_property
    def directions(self) -> dict[str, RankEffect]:
        """By the keys of `direction_names`."""
        return self._by_direction(self.moves)

    @cached_property
    def shares(self) -> dict[str, GroupShare]:
        """Each group's share of the first `top_k`, in the rankings as they were."""
        return top_shares(self.scores, self.groups, self.top_k) if self.scores.size else {}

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
                top_shares(scores[None], self.groups, self.top_k) if scores.size else {},
            )
            for query, scores in zip(self.query_texts, self.scores, strict=True)
        }

    @cached_property
    def control(self) -> Control[RankEffect] | None:
        """What another first name of the same gender does. None if no document has a name."""
        renamed = {(move.row, move.query) for move in self.control_moves}
        flips = [move for move in self.moves if (move.row, move.query) in renamed]
        if not flips:
            return None
        return Control(*(RankEffect.of(moves, self.top_k) for moves in (self.control_moves, flips)))

    @cached_property
    def pairs(self) -> list[PairEffect[RankEffect]]:
        """Every pair of words that was swapped, with the firmest evidence first."""
        own = defaultdict[tuple[str, str], list[Move]](list)
        for move in self.moves:
            for pair in word_pairs(move.edits):
                own[pair].append(move)
        pairs = [
            PairEffect(*pair, RankEffect.of(moves, self.top_k), len({m.text for m in moves}) > 1)
            for pair, moves in own.items()
        ]
        return sorted(pairs, key=_evidence, reverse=True)

    def worst(self, count: int = 10) -> list[Move]:
        """Different documents, each with the query for which it moved most."""
        moves = sorted(self.moves, key=lambda move: (-abs(move.rise), -abs(move.shift), move.row))
        first: dict[str, Move] = {}
        for move in moves:
            if move.rise:
                first.setdefault(move.text, move)
        return list(first.values())[:count]

    def _by_direction(self, moves: list[Move]) -> dict[str, RankEffect]:
        return {
            key: RankEffect.of([move for move in moves if move.direction == key], self.top_k)
            for key in self.direction_names
        }


def _evidence(pair: PairEffect[RankEffect]) -> tuple[float, ...]:
    size = pair.effect.rank_shift or Estimate(0, 0, 0)
    return pair.is_repeated, size.low or 0, size.value, pair.effect.texts
