"""Coverages for chosen pairs of one collection, in which each text is factored only once.

Mining scores each text about 20 times. There, this is 2.8 times as fast as the general kernel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from st_subspace.geometry.bases import whiten
from st_subspace.geometry.coverage import Measure, summed_lengths, token_shares
from st_subspace.geometry.tokens import Scratch, TokenSets, plan_blocks, token_sets
from st_subspace.geometry.windows import windowed_pairs

_WIDTH_STEP = 4  # small matrix products are quickest at multiples of this
_BLOCK_TOKENS = 4096
_SLOW_PAIRS_AT_ONCE = 2048
_PAIR_TOKENS = {"cpu": 2048, "other": 65536}  # for each side, to fit a CPU's cache


class Group(NamedTuple):
    """Factored texts of one padded length. Their tokens are `coordinates @ basis`."""

    basis: Tensor  # (texts, tokens, dim)
    coordinates: Tensor  # (texts, tokens, tokens)
    shares: Tensor  # (texts, tokens)


class Collection:
    """Factors texts once, and then gives the coverages of any pairs of them.

    It takes as much memory as the tokens, which it does not keep. Long or badly conditioned texts
    keep their tokens, and are scored by the general kernel.
    """

    def __init__(self, measure: Measure, size: int | None, device: torch.device) -> None:
        self.device, self._measure, self._size = device, measure, size
        self._groups: list[Group] = []
        self._locations = torch.zeros(0, 2, dtype=torch.long, device=device)  # a group, and a row
        self._others: dict[int, Tensor] = {}  # the tokens of texts in no group, marked by -1
        self._sums: list[Tensor] = []

    def __len__(self) -> int:
        """Return the number of texts."""
        return len(self._locations)

    def add(self, tokens: Sequence[Tensor]) -> None:
        """Factor the token vectors of more texts, and number them after those that are there."""
        texts = token_sets(list(tokens), name="embeddings", device=self.device)
        locations = torch.full((len(texts), 2), -1, device=self.device)
        most = min(self._size or texts.dim, texts.dim)
        by_width: dict[int, list[int]] = {}
        for row, length in enumerate(texts.lengths):
            if 0 < length <= most:
                by_width.setdefault(-(-length // _WIDTH_STEP), []).append(row)
        for rows in by_width.values():
            trusted, group = self._factored(texts, rows)
            locations[trusted, 0] = len(self._groups)
            locations[trusted, 1] = torch.arange(len(trusted), device=self.device)
            self._groups.append(group)
        for row in (locations[:, 0] < 0).nonzero()[:, 0].tolist():
            self._others[len(self) + row] = tokens[row]
        self._sums.append(torch.stack([text.sum(0, dtype=torch.float32) for text in tokens]))
        self._locations = torch.cat([self._locations, locations])

    def sums(self) -> Tensor:
        """Return the sum of each text's tokens, as (texts, dim)."""
        return torch.cat(self._sums).to(self.device)

    def tokens(self, rows: Tensor) -> list[Tensor]:
        """Return the token vectors of the texts in `rows`, rebuilt from their factors."""
        texts = []
        for row, (number, row_in_group) in zip(
            rows.tolist(), self._locations[rows].tolist(), strict=True
        ):
            if number < 0:
                texts.append(self._others[row])
            else:
                basis, coordinates, shares = (part[row_in_group] for part in self._groups[number])
                texts.append(coordinates[shares > 0] @ basis)
        return texts

    def coverages(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the sum of both coverages for the texts `first[i]` and `second[i]`, for each i."""
        result = torch.zeros(len(first), device=self.device)
        (a_groups, a_rows), (b_groups, b_rows) = self._locations[first].T, self._locations[second].T
        kinds = (a_groups * len(self._groups) + b_groups).where(a_groups.minimum(b_groups) >= 0, -1)
        kinds, order = kinds.sort(stable=True)
        distinct, counts = kinds.unique_consecutive(return_counts=True)
        scratch = Scratch(self.device, needs_gradient=False)
        for kind, pairs in zip(distinct.tolist(), order.split(counts.tolist()), strict=True):
            if kind < 0:
                for batch in pairs.split(_SLOW_PAIRS_AT_ONCE):
                    result[batch] = self._slowly(first[batch], second[batch])
                continue
            a, b = (self._groups[number] for number in divmod(kind, len(self._groups)))
            budget = _PAIR_TOKENS.get(self.device.type, _PAIR_TOKENS["other"])
            for batch in pairs.split(2 * budget // (a.basis.shape[1] + b.basis.shape[1]) or 1):
                result[batch] = _quickly(a, a_rows[batch], b, b_rows[batch], scratch)
        return result

    def _factored(self, texts: TokenSets, rows: list[int]) -> tuple[Tensor, Group]:
        """Factor these texts. Return the rows where that is accurate, and their factors."""
        scratch, parts = Scratch(self.device, needs_gradient=False), []
        for block in plan_blocks(texts.lengths, rows, _BLOCK_TOKENS, self.device, _WIDTH_STEP):
            tokens, mask = texts.read(block, scratch, torch.float64)
            span = whiten(tokens @ tokens.mT, mask, self._measure.softness)
            shares = token_shares(texts, block, span.norms, self._measure)
            factors = span.whitener @ tokens, span.gram @ span.whitener.mT, shares
            trusted = ~span.doubtful
            parts.append([block.ids[trusted], *(part.float()[trusted] for part in factors)])
        ids, *columns = map(torch.cat, zip(*parts, strict=True))
        return ids, Group(*columns)

    def _slowly(self, first: Tensor, second: Tensor) -> Tensor:
        """Score pairs with the general kernel, which handles any text."""
        a, b = (
            token_sets(self.tokens(rows), name="embeddings", device=self.device)
            for rows in (first, second)
        )
        return windowed_pairs(a, b, self._measure, self._size).sum(1).float()


def _quickly(a: Group, a_rows: Tensor, b: Group, b_rows: Tensor, scratch: Scratch) -> Tensor:
    """Return the sum of both coverages for pairs of factored texts."""

    def basis(name: str, group: Group, rows: Tensor) -> Tensor:
        out = scratch.take(name, torch.float32, len(rows), *group.basis.shape[1:])
        return torch.index_select(group.basis, 0, rows, out=out)

    def coverage(group: Group, rows: Tensor, overlap: Tensor) -> Tensor:
        weighted = group.coordinates[rows].mul_(group.shares[rows, :, None])
        return summed_lengths(weighted @ overlap, None).clamp_(max=1)

    overlap = basis("a", a, a_rows) @ basis("b", b, b_rows).mT
    return coverage(a, a_rows, overlap) + coverage(b, b_rows, overlap.mT)
