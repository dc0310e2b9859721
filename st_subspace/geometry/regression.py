"""Directions that are learned from rows: the main axis, and ridge regression."""

import torch
from torch import Tensor


def main_axis(rows: Tensor) -> Tensor:
    """(dim,): the first right singular vector, by a seeded randomised SVD."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        _, _, axes = torch.svd_lowrank(rows, q=min(6, *rows.shape), niter=4)
    return axes[:, 0]


def ridge_weights(rows: Tensor, gram: Tensor, targets: Tensor, ridge: float) -> Tensor:
    """(targets, dim), solved in the dual form from `gram`, which is `rows @ rows.T`."""
    penalised = gram.clone()
    penalised.diagonal().add_(ridge)
    return torch.cholesky_solve(targets, torch.linalg.cholesky(penalised)).T @ rows
