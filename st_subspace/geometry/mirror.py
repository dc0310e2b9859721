"""Reflection in a hyperplane (Ishibashi 2023, Eq. 3.12), and the fits that find its normal."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.seeding import seeded


class Mirror(NamedTuple):
    """The hyperplane through `point` that is orthogonal to `normal`; or one for each row."""

    normal: Tensor
    point: Tensor

    @classmethod
    def between(cls, first: Tensor, second: Tensor) -> "Mirror":
        """Halfway between paired rows, facing from `first` to `second`."""
        return cls(normalize(second - first).mean(0), (first + second).mean(0) / 2)

    def distance(self, rows: Tensor) -> Tensor:
        """Positive on the side that the normal points to."""
        return torch.linalg.vecdot(rows - self.point, normalize(self.normal, dim=-1))

    def reflect(self, rows: Tensor) -> Tensor:
        return rows - 2 * self.distance(rows)[..., None] * normalize(self.normal, dim=-1)


def main_axis(rows: Tensor) -> Tensor:
    """(dim,): the first right singular vector, by a seeded randomised SVD."""
    with seeded(0):
        _, _, axes = torch.svd_lowrank(rows, q=min(6, *rows.shape), niter=4)
    return axes[:, 0]


def ridge_weights(rows: Tensor, gram: Tensor, targets: Tensor, ridge: float) -> Tensor:
    """(targets, dim), solved in the dual form from `gram`, which is `rows @ rows.T`."""
    penalised = gram.clone()
    penalised.diagonal().add_(ridge)
    return torch.cholesky_solve(targets, torch.linalg.cholesky(penalised)).T @ rows
