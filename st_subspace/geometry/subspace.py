"""Sets as linear subspaces, with the operations of quantum logic (Ishibashi 2023, section 4.3)."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor
from torch.linalg import vector_norm

from st_subspace.geometry.bases import RANK_TOLERANCE
from st_subspace.geometry.tokens import ArrayLike, as_tensor

_SAME = 1e-9  # a cosine this close to 1 is a shared direction, to within float32's rounding
_NEAR_THE_CLOSEST = 0.8  # `&` keeps the directions whose cosine is this share of the largest
_INSIDE = 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class Subspace:
    """An immutable subspace. Make one with `span`, `empty` or `full`; combine with `|`, `&`, `~`.

    `words` are the words that it was made from, which a search leaves out of its results.
    """

    # A complement keeps the rows that it is orthogonal to, since its own basis would be large.
    _rows: Tensor
    _outside: bool = False
    words: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def span(cls, matrix: ArrayLike, words: Iterable[str] = ()) -> "Subspace":
        """The span of the rows of `matrix` (n, dim). Repeated and zero rows add nothing."""
        rows = torch.atleast_2d(_finite(matrix))
        if rows.ndim != 2 or not rows.shape[1]:
            raise ValueError(f"A span needs rows of shape (n, dim), not {tuple(rows.shape)}.")
        _, singular, directions = torch.linalg.svd(rows, full_matrices=False)
        return cls(directions[singular > RANK_TOLERANCE * singular[:1]], False, frozenset(words))

    @classmethod
    def empty(cls, dim: int) -> "Subspace":
        return cls(torch.zeros(0, dim, dtype=torch.float64))

    @classmethod
    def full(cls, dim: int) -> "Subspace":
        return ~cls.empty(dim)

    @property
    def dim(self) -> int:
        """The length of the vectors."""
        return self._rows.shape[1]

    @property
    def rank(self) -> int:
        return self.dim - len(self._rows) if self._outside else len(self._rows)

    @property
    def basis(self) -> Tensor:
        """Orthonormal rows (rank, dim), as a copy."""
        return self._basis.clone()

    @cached_property
    def _basis(self) -> Tensor:
        if not self._outside:
            return self._rows
        return torch.linalg.qr(self._rows.T, mode="complete").Q.T[len(self._rows) :]

    def project(self, rows: ArrayLike) -> Tensor:
        """The nearest point of the subspace to each row."""
        rows = self._conform(rows)
        along = rows @ self._rows.T.to(rows) @ self._rows.to(rows)
        return rows - along if self._outside else along

    def membership(self, rows: ArrayLike, norms: Tensor | None = None) -> Tensor:
        """Soft membership ‖P v‖ / ‖v‖ of each row, from 0 to 1; 0 for a zero row.

        Giving the `norms` of a large float32 matrix skips its checks and keeps its precision.
        """
        if norms is None:
            rows = self._conform(rows)
            lengths, norms = vector_norm(self.project(rows), dim=-1), vector_norm(rows, dim=-1)
        else:
            parts = as_tensor(rows) @ self._rows.T.to(norms)
            squares = parts.square_() @ norms.new_ones(len(self._rows))
            lengths = (norms.square() - squares if self._outside else squares).relu_().sqrt_()
        return lengths.div_(norms).nan_to_num_(0, 0, 0).clamp_(max=1)

    def contains(self, rows: ArrayLike) -> Tensor:
        """Hard membership of each row. The zero vector lies in every subspace."""
        return (~self).membership(rows) <= _INSIDE

    def __contains__(self, vector: ArrayLike) -> bool:
        return bool(self.contains(vector).all())

    def canonical_angles(self, other: "Subspace") -> Tensor:
        """In radians, smallest first: as many as the smaller rank."""
        return self._closest(other)[0].arccos()

    def sample(self, count: int = 1, seed: int | None = None) -> Tensor:
        """Standard normal vectors (count, dim) of the subspace."""
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        return self.project(torch.randn(count, self.dim, dtype=torch.float64, generator=generator))

    def union(self, other: "Subspace") -> "Subspace":
        """The smallest subspace that holds both: the sum of the spans."""
        self._check(other)
        return Subspace.span(torch.cat([self._basis, other._basis]), self.words | other.words)

    def intersection(
        self, other: "Subspace", alpha: float | None = None, directions: int | None = None
    ) -> "Subspace":
        """What two subspaces share.

        With `alpha`, the published form: this subspace's directions whose canonical angle has a
        cosine within `alpha` of 1. It is exact, and symmetric, as `alpha` nears 0.

        Spans of real words share no direction exactly. So with `directions`, that many of the
        closest pairs of directions are each replaced by their midpoint. With neither, as for `&`,
        the result is the exact intersection, or if that is empty, the midpoints of the pairs that
        are nearly as close as the closest. Orthogonal directions are never kept.
        """
        if alpha is not None and (directions is not None or not 0 <= alpha < 1):
            raise ValueError("Give either alpha, from 0 to below 1, or a number of directions.")
        if directions is not None and directions < 0:
            raise ValueError(f"directions must be 0 or more, not {directions}.")
        cosines, ours, theirs = self._closest(other)
        words, exact = self.words | other.words, cosines > 1 - _SAME
        if alpha is not None:
            return Subspace(ours[exact | (cosines > 1 - alpha)], False, words)
        if directions is not None:
            kept = torch.arange(len(cosines)) < directions
        else:
            kept = exact if exact.any() else cosines >= _NEAR_THE_CLOSEST * cosines[:1]
        midpoints = (ours + theirs)[kept & (cosines > _INSIDE)]
        return Subspace(midpoints / vector_norm(midpoints, dim=1, keepdim=True), False, words)

    def complement(self) -> "Subspace":
        """Everything orthogonal to this subspace."""
        return Subspace(self._rows, not self._outside, self.words)

    def difference(self, other: "Subspace") -> "Subspace":
        """What remains of this subspace when `other` is projected out of it: (A | B) & ~B."""
        self._check(other)
        _, lengths, rest = torch.linalg.svd((~other).project(self._basis), full_matrices=False)
        return Subspace(rest[lengths > _INSIDE], False, self.words | other.words)

    __sub__ = difference
    __or__ = union
    __and__ = intersection
    __invert__ = complement

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Subspace) or (self.dim, self.rank) != (other.dim, other.rank):
            return False
        return bool((self._closest(other)[0] > 1 - _SAME).all())

    def __hash__(self) -> int:
        return hash((self.dim, self.rank))

    def __repr__(self) -> str:
        return f"Subspace(rank={self.rank}, dim={self.dim})"

    def _closest(self, other: "Subspace") -> tuple[Tensor, Tensor, Tensor]:
        """The cosines of the canonical angles, and the direction of each in both subspaces."""
        self._check(other)
        left, cosines, right = torch.linalg.svd(self._basis @ other._basis.T, full_matrices=False)
        return cosines.clamp(max=1), left.T @ self._basis, right @ other._basis

    def _check(self, other: "Subspace") -> None:
        if not isinstance(other, Subspace):
            raise TypeError(f"Expected a Subspace, not {type(other).__name__}. Span it first.")
        if other.dim != self.dim:
            raise ValueError(
                f"The subspaces have {self.dim} and {other.dim} dimensions. Use the same vectors."
            )

    def _conform(self, rows: ArrayLike) -> Tensor:
        rows = _finite(rows)
        if rows.shape[-1:] != (self.dim,):
            raise ValueError(f"Expected vectors of {self.dim} dimensions, not {tuple(rows.shape)}.")
        return rows


def _finite(rows: ArrayLike) -> Tensor:
    # Apple's MPS has no float64, so a tensor must leave its device before it is converted.
    tensor = as_tensor(rows).detach().cpu().double()
    if len(broken := (~torch.atleast_2d(tensor).isfinite()).nonzero()):
        raise ValueError(f"Row {int(broken[0, 0])} contains NaN or infinity. Drop it.")
    return tensor
