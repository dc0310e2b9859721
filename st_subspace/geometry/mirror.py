"""Reflection in a hyperplane (Ishibashi 2023, Eq. 3.12), and the fits that find its normal."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.seeding import seeded

_ROUNDING = 1e-7  # of float32 embeddings, relative to their length
_MOST_STEPS = 2000


class Mirror(NamedTuple):
    """The hyperplane through `point` that is orthogonal to `normal`, or a batch of hyperplanes."""

    normal: Tensor
    point: Tensor

    @classmethod
    def between(cls, first: Tensor, second: Tensor) -> "Mirror":
        """Return the mirror halfway between paired rows, whose normal points towards `second`."""
        return cls(normalize(second - first).mean(0), (first + second).mean(0) / 2)

    def distance(self, rows: Tensor) -> Tensor:
        """Return each row's signed distance, positive on the side that the normal points to."""
        return torch.linalg.vecdot(rows - self.point, normalize(self.normal, dim=-1))

    def reflect(self, rows: Tensor) -> Tensor:
        """Return the mirror image of each row."""
        return rows - 2 * self.distance(rows)[..., None] * normalize(self.normal, dim=-1)


def main_axis(rows: Tensor) -> Tensor:
    """Return the rows' first right singular vector (dim,), by a seeded randomised SVD."""
    with seeded(0):
        _, _, axes = torch.svd_lowrank(rows, q=min(6, *rows.shape), niter=4)
    return axes[:, 0]


def ridge_weights(rows: Tensor, gram: Tensor, targets: Tensor, ridge: float) -> Tensor:
    """Return the weights (targets, dim) of a ridge regression from `rows` to `targets`.

    It is solved in the dual form from `gram`, which must be `rows @ rows.T`.
    """
    penalised = gram.clone()
    penalised.diagonal().add_(ridge)
    return torch.cholesky_solve(targets, torch.linalg.cholesky(penalised)).T @ rows


def equalizing_normals(rows: Tensor, contrasts: Tensor, *, normalized: bool) -> Tensor:
    """Return orthonormal directions, (normals, dim), whose removal makes the groups' means equal.

    For two groups this is the normal of the mirror between them. The mirrors pass through the
    origin, so the projection onto them is linear, and the same for a row of any length.

    Args:
        rows: (rows, dim), in float64.
        contrasts: (differences, rows). Each row's product with `rows` is the difference between
            two groups' means.
        normalized: Whether the means must be equal after each projected row is scaled to length 1,
            as a cosine does. Removing the plain difference is then not enough, since it shortens
            one group's rows more than the other's.
    """
    if normalized:
        rows = normalize(rows)
    squared_lengths = rows.square().sum(1)
    noise = _ROUNDING * float(squared_lengths.mean().sqrt())
    normals = _row_space(contrasts @ rows, noise)
    if not normalized:
        return normals

    # Iterate: normalise each row as it would be after the current projection, and recompute the
    # differences between groups. Each step multiplies the remaining difference by about the mean
    # cosine between rows, which is 0.85 for e5 models.
    best_normals, least_residual = normals, math.inf
    for _ in range(_MOST_STEPS):
        lengths = (squared_lengths - (rows @ normals.T).square().sum(1)).clamp(min=noise**2).sqrt()
        differences = (contrasts / lengths) @ rows
        residual = float((differences - differences @ normals.T @ normals).norm())
        if residual < least_residual:
            best_normals, least_residual = normals, residual
        if residual <= noise:
            break
        normals = _row_space(differences, noise)
    return best_normals


def _row_space(rows: Tensor, noise: float) -> Tensor:
    """Return an orthonormal basis of the directions in which `rows` exceed the `noise`."""
    _, strengths, axes = torch.linalg.svd(rows, full_matrices=False)
    return axes[strengths > noise]
