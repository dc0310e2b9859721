"""Find similar texts in one collection: shortlist by mean token, and then score exactly."""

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
_COSINES_AT_ONCE = 2**23
_PAIRS_AT_ONCE = 2**22
_TEXTS_AT_ONCE = 1024


class Neighbours(NamedTuple):
    """For the texts in `rows` (n,), the rows of `others` (n, k) and their `scores` (n, k)."""

    rows: Tensor
    others: Tensor
    scores: Tensor


class Shortlists:
    """Finds neighbours by scoring each text only against those with the nearest mean tokens."""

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
        """Return the number of texts."""
        return len(self._texts)

    def __call__(self, rows: Tensor, count: int) -> Iterator[Neighbours]:
        """Yield `count` neighbours for each of `rows`, ordered by the cosine of mean tokens."""
        count, size = min(count, len(self) - 1), len(self)
        for batch in rows.to(self._texts.device).split(max(1, _PAIRS_AT_ONCE // count)):
            parts = batch.split(max(1, _COSINES_AT_ONCE // size))
            others = torch.cat([self._nearest(part, count) for part in parts])
            # Two texts are often in each other's shortlists, and the score is symmetric.
            keys = others.minimum(batch[:, None]) * size + others.maximum(batch[:, None])
            pairs, pair_numbers = keys.unique(return_inverse=True)
            scores = self._scores(pairs // size, pairs % size)[pair_numbers]
            yield Neighbours(batch.cpu(), others.cpu(), scores.cpu())

    def _nearest(self, rows: Tensor, count: int) -> Tensor:
        """Return the `count` other texts whose mean tokens are nearest to each of `rows`."""
        cosines = self._means[rows] @ self._means.T
        return top(cosines.scatter_(1, rows[:, None], -torch.inf), count)[1]

    def _scores(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the similarity of the texts `first[i]` and `second[i]`, for each i."""
        sums = self._texts.coverages(first, second)
        if not self._blend:
            return sums
        parts = zip(first.split(_TEXTS_AT_ONCE), second.split(_TEXTS_AT_ONCE), strict=True)
        cosines = torch.cat([torch.linalg.vecdot(self._units[a], self._units[b]) for a, b in parts])
        return sums.lerp(2 * cosines.clamp(max=1), self._blend)


class Exhaustive:
    """Finds neighbours by scoring each text against all others."""

    def __init__(self, tokens: Sequence[Tensor], similarity: Similarity) -> None:
        self._tokens, self._similarity = tokens, similarity

    def __len__(self) -> int:
        """Return the number of texts."""
        return len(self._tokens)

    def __call__(self, rows: Tensor, count: int) -> Iterator[Neighbours]:
        """Yield the `count` best neighbours for each of `rows`."""
        for batch in rows.split(max(1, min(_TEXTS_AT_ONCE, 4 * _COSINES_AT_ONCE // len(self)))):
            tokens = [self._tokens[row] for row in batch.tolist()]
            scores = self._similarity(tokens, self._tokens).float().cpu()
            best = scores.scatter(1, batch[:, None], -torch.inf).topk(min(count, len(self) - 1))
            yield Neighbours(batch, best.indices, best.values)


Finder = Shortlists | Exhaustive


def best_pairs(finder: Finder, top_k: int, max_pairs: int) -> list[list[float | int]]:
    """Return the best pairs as [score, i, j] with i < j, from each text's `top_k` neighbours."""
    size = len(finder)
    keys, scores = torch.zeros(0, dtype=torch.long), torch.zeros(0)
    for rows, others, neighbour_scores in finder(torch.arange(size), top_k + SPARE):
        neighbour_scores, indices = neighbour_scores.topk(min(top_k, neighbour_scores.shape[1]))
        others = others.gather(1, indices)
        new_keys = others.minimum(rows[:, None]) * size + others.maximum(rows[:, None])
        keys, indices = torch.cat([keys, new_keys.flatten()]).unique(return_inverse=True)
        all_scores = torch.cat([scores, neighbour_scores.flatten()])
        scores = torch.zeros(len(keys)).scatter_reduce(
            0, indices, all_scores, "amax", include_self=False
        )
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
    """Return, for each text, the others that reach `threshold` with it, the best first.

    It starts with `count` candidates for each text, and asks for four times as many while that may
    be too few.
    """
    neighbours: dict[int, Tensor] = {}
    rows = torch.arange(len(finder))
    with tqdm(total=len(finder), unit="text", disable=not progress) as bar:
        while len(rows):
            unfinished = []
            for batch, others, scores in finder(rows, count):
                # A list with matches near its end may have more beyond it.
                is_full = (scores[:, -max(1, count // 3) :] >= threshold).any(1)
                is_full &= count < len(finder) - 1
                unfinished.append(batch[is_full])
                scores, order = scores.sort(dim=1, descending=True, stable=True)
                others, matches = others.gather(1, order), (scores >= threshold).sum(1).tolist()
                for index in (~is_full).nonzero()[:, 0].tolist():
                    neighbours[int(batch[index])] = others[index, : matches[index]].int()
                bar.update(int((~is_full).sum()))
            rows, count = torch.cat(unfinished), 4 * count
    return neighbours
