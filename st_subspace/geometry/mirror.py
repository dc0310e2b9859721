"""Reflection in a hyperplane (Ishibashi 2023, Eq. 3.12)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize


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
