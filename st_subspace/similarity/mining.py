"""Similar texts within one collection. Their mean tokens shortlist them, and the score decides."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize
from tqdm.auto import tqdm

from st_subspace.encoding.options import Options
from st_subspace.geometry.chosen import Collection
from st_subspace.geometry.coverage import Measure
from st_subspace.geometry.top import top

Similarity = Callable[[Sequence[Tensor], Sequence[Tensor]], Tensor]
SPARE = 20  # texts in a shortlist, beyond those that are asked for
_ROUNDING = 1e-5  # in float32, two copies of a text can score this much less than 2
_COSINES_AT_ONCE, _PAIRS_AT_ONCE, _TEXTS_AT_ONCE = 2**23, 2**22, 1024


class Neighbours(NamedTuple):
    """Some `rows` (n,) of a collection, each with other texts (n, k) and their scores (n, k)."""

    rows: Tensor
    others: Tensor
    scores: Tensor


class Shortlists:
    """Scores each text against those whose mean tokens are nearest, in the order of these."""

    def __init__(
        self, parts: Iterable[Sequence[Tensor]], options: Options, device: torch.device
    ) -> None:
        measure = Measure(options.weights, options.softness)
        self._texts, self._blend = Collection(measure, options.span_tokens, device), options.blend
        for part in parts:
            self._texts.add(part)
        self._units = normalize(self._texts.sums())
        # With e5 or BERT, most of a mean token is what all texts share.
        self._means = normalize(self._units - self._units.mean(0))

    def __len__(self) -> int:
        return len(self._texts)

    def __call__(self, rows: Tensor, count: int) -> Iterator[Neighbours]:
        count, size = min(count, len(self) - 1), len(self)
        for some in rows.to(self._texts.device).split(max(1, _PAIRS_AT_ONCE // count)):
            parts = some.split(max(1, _COSINES_AT_ONCE // size))
            others = torch.cat([self._nearest(part, count) for part in parts])
            # Two texts are often in each other's shortlists, and the score is symmetric.
            keys = others.minimum(some[:, None]) * size + others.maximum(some[:, None])
            pairs, places = keys.unique(return_inverse=True)
            scores = self._scores(pairs // size, pairs % size)[places]
            yield Neighbours(some.cpu(), others.cpu(), scores.cpu())

    def _nearest(self, rows: Tensor, count: int) -> Tensor:
        cosines = self._means[rows] @ self._means.T
        return top(cosines.scatter_(1, rows[:, None], -torch.inf), count)[1]

    def _scores(self, first: Tensor, second: Tensor) -> Tensor:
        sums = self._texts.coverages(first, second)
        if not self._blend:
            return sums
        parts = zip(first.split(_TEXTS_AT_ONCE), second.split(_TEXTS_AT_ONCE), strict=True)
        cosines = torch.cat([torch.linalg.vecdot(self._units[a], self._units[b]) for a, b in parts])
        return sums.lerp(2 * cosines.clamp(max=1), self._blend)


class Exhaustive:
    """Scores each text against all, and gives its best."""

    def __init__(self, tokens: Sequence[Tensor], similarity: Similarity) -> None:
        self._tokens, self._similarity = tokens, similarity

    def __len__(self) -> int:
        return len(self._tokens)

    def __call__(self, rows: Tensor, count: int) -> Iterator[Neighbours]:
        for some in rows.split(max(1, min(_TEXTS_AT_ONCE, 4 * _COSINES_AT_ONCE // len(self)))):
            own = [self._tokens[row] for row in some.tolist()]
            scores = self._similarity(own, self._tokens).float().cpu()
            best = scores.scatter(1, some[:, None], -torch.inf).topk(min(count, len(self) - 1))
            yield Neighbours(some, best.indices, best.values)


Finder = Shortlists | Exhaustive


def best_pairs(finder: Finder, top_k: int, max_pairs: int) -> list[list[float | int]]:
    """[score, i, j] with i < j, the best first, from each text's `top_k` best."""
    size = len(finder)
    keys, scores = torch.zeros(0, dtype=torch.long), torch.zeros(0)
    for rows, others, found in finder(torch.arange(size), top_k + SPARE):
        found, places = found.topk(min(top_k, found.shape[1]))
        others = others.gather(1, places)
        new = others.minimum(rows[:, None]) * size + others.maximum(rows[:, None])
        keys, places = torch.cat([keys, new.flatten()]).unique(return_inverse=True)
        every = torch.cat([scores, found.flatten()])
        scores = torch.zeros(len(keys)).scatter_reduce(0, places, every, "amax", include_self=False)
        kept = scores.argsort(descending=True, stable=True)[:max_pairs]
        keys, scores = keys[kept], scores[kept]
    pairs = zip(scores.tolist(), keys.tolist(), strict=True)
    return [[score, *divmod(key, size)] for score, key in pairs]


def communities(finder: Finder, threshold: float, min_size: int, progress: bool) -> list[list[int]]:
    """Group the texts that reach `threshold` with a centre, which comes first. None is in two."""
    neighbours = _within(finder, threshold - _ROUNDING, min_size + SPARE, progress)
    taken, groups = torch.zeros(len(finder), dtype=torch.bool), []
    for centre in sorted(neighbours, key=lambda row: (-len(neighbours[row]), row)):
        members = neighbours[centre][~taken[neighbours[centre]]]
        if not taken[centre] and 1 + len(members) >= min_size:
            groups.append([centre, *members.tolist()])
            taken[groups[-1]] = True
    return sorted(groups, key=len, reverse=True)


def _within(finder: Finder, threshold: float, count: int, progress: bool) -> dict[int, Tensor]:
    """The others that reach the `threshold` with each text, the best first."""
    around: dict[int, Tensor] = {}
    rows = torch.arange(len(finder))
    with tqdm(total=len(finder), unit="text", disable=not progress) as bar:
        while len(rows):
            again = []
            for some, others, scores in finder(rows, count):
                # A list with matches near its end may have more beyond it.
                is_full = (scores[:, -max(1, count // 3) :] >= threshold).any(1)
                is_full &= count < len(finder) - 1
                again.append(some[is_full])
                scores, order = scores.sort(dim=1, descending=True, stable=True)
                others, matches = others.gather(1, order), (scores >= threshold).sum(1).tolist()
                for n in (~is_full).nonzero()[:, 0].tolist():
                    around[int(some[n])] = others[n, : matches[n]].int()
                bar.update(int((~is_full).sum()))
            rows, count = torch.cat(again), 4 * count
    return around
