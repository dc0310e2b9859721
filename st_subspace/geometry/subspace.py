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
_NEGLIGIBLE = 1e-5  # a unit vector's component that is at most this long counts as zero


@dataclass(frozen=True, eq=False, repr=False)
class Subspace:
    """An immutable subspace. Make one with `span`, `empty` or `full`; combine with `|`, `&`, `~`.

    `words` are the words that it was made from, which a search leaves out of its results.
    """

    # `_rows` is an orthonormal basis. If `_is_complement` is set, the subspace is everything
    # orthogonal to those rows, which saves storing the large basis of a complement.
    _rows: Tensor
    _is_complement: bool = False
    words: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def span(cls, matrix: ArrayLike, words: Iterable[str] = ()) -> "Subspace":
        """Return the span of the rows of `matrix` (n, dim). Repeated and zero rows add nothing.

        `words` are the words that the rows stand for, if any.
        """
        rows = torch.atleast_2d(_finite(matrix))
        if rows.ndim != 2 or not rows.shape[1]:
            raise ValueError(f"A span needs rows of shape (n, dim), not {tuple(rows.shape)}.")
        _, singular, directions = torch.linalg.svd(rows, full_matrices=False)
        return cls(directions[singular > RANK_TOLERANCE * singular[:1]], False, frozenset(words))

    @classmethod
    def empty(cls, dim: int) -> "Subspace":
        """Return the subspace that holds only the zero vector of `dim` dimensions."""
        return cls(torch.zeros(0, dim, dtype=torch.float64))

    @classmethod
    def full(cls, dim: int) -> "Subspace":
        """Return the whole space of `dim` dimensions."""
        return ~cls.empty(dim)

    @property
    def dim(self) -> int:
        """The length of the vectors."""
        return self._rows.shape[1]

    @property
    def rank(self) -> int:
        """The number of independent directions in the subspace."""
        return self.dim - len(self._rows) if self._is_complement else len(self._rows)

    @property
    def basis(self) -> Tensor:
        """A copy of an orthonormal basis, as rows (rank, dim)."""
        return self._basis.clone()

    @cached_property
    def _basis(self) -> Tensor:
        """The orthonormal basis as rows, which a complement computes only on first use."""
        if not self._is_complement:
            return self._rows
        return torch.linalg.qr(self._rows.T, mode="complete").Q.T[len(self._rows) :]

    def project(self, rows: ArrayLike) -> Tensor:
        """Return the nearest point of the subspace to each row."""
        rows = self._checked_vectors(rows)
        along = rows @ self._rows.T.to(rows) @ self._rows.to(rows)
        return rows - along if self._is_complement else along

    def membership(self, rows: ArrayLike, norms: Tensor | None = None) -> Tensor:
        """Return the soft membership ‖P v‖ / ‖v‖ of each row, from 0 to 1. A zero row gets 0.

        For a large float32 matrix, pass the rows' `norms`. The rows are then neither checked nor
        converted to float64, which is faster.
        """
        if norms is None:
            rows = self._checked_vectors(rows)
            lengths, norms = vector_norm(self.project(rows), dim=-1), vector_norm(rows, dim=-1)
        else:
            parts = as_tensor(rows) @ self._rows.T.to(norms)
            squares = parts.square_() @ norms.new_ones(len(self._rows))
            lengths = (norms.square() - squares if self._is_complement else squares).relu_().sqrt_()
        return lengths.div_(norms).nan_to_num_(0, 0, 0).clamp_(max=1)

    def contains(self, rows: ArrayLike) -> Tensor:
        """Return whether each row lies in the subspace. The zero vector lies in every subspace."""
        return (~self).membership(rows) <= _NEGLIGIBLE

    def __contains__(self, vector: ArrayLike) -> bool:
        """Return whether the vector, or every vector of a batch, lies in the subspace."""
        return bool(self.contains(vector).all())

    def canonical_angles(self, other: "Subspace") -> Tensor:
        """Return the canonical angles with `other` in radians, smallest first.

        There are as many as the smaller of the two ranks.
        """
        return self._canonical_pairs(other)[0].arccos()

    def sample(self, count: int = 1, seed: int | None = None) -> Tensor:
        """Return `count` standard normal vectors of the subspace, as (count, dim)."""
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        return self.project(torch.randn(count, self.dim, dtype=torch.float64, generator=generator))

    def union(self, other: "Subspace") -> "Subspace":
        """Return the smallest subspace that holds both this and `other`."""
        self._check_compatible(other)
        return Subspace.span(torch.cat([self._basis, other._basis]), self.words | other.words)

    def intersection(
        self, other: "Subspace", alpha: float | None = None, directions: int | None = None
    ) -> "Subspace":
        """Return the subspace that this and `other` share, exactly or approximately.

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
        cosines, ours, theirs = self._canonical_pairs(other)
        words = self.words | other.words
        exact = cosines > 1 - _SAME
        if alpha is not None:
            return Subspace(ours[exact | (cosines > 1 - alpha)], False, words)
        if directions is not None:
            kept = torch.arange(len(cosines)) < directions
        else:
            kept = exact if exact.any() else cosines >= _NEAR_THE_CLOSEST * cosines[:1]
        midpoints = (ours + theirs)[kept & (cosines > _NEGLIGIBLE)]
        return Subspace(midpoints / vector_norm(midpoints, dim=1, keepdim=True), False, words)

    def complement(self) -> "Subspace":
        """Return the subspace of all vectors that are orthogonal to this subspace."""
        return Subspace(self._rows, not self._is_complement, self.words)

    def difference(self, other: "Subspace") -> "Subspace":
        """Return what remains of this subspace when `other` is projected out: (A | B) & ~B."""
        self._check_compatible(other)
        _, lengths, rest = torch.linalg.svd((~other).project(self._basis), full_matrices=False)
        return Subspace(rest[lengths > _NEGLIGIBLE], False, self.words | other.words)

    __sub__ = difference
    __or__ = union
    __and__ = intersection
    __invert__ = complement

    def __eq__(self, other: object) -> bool:
        """Return whether both span the same space within a tolerance, whatever their bases."""
        if not isinstance(other, Subspace) or (self.dim, self.rank) != (other.dim, other.rank):
            return False
        return bool((self._canonical_pairs(other)[0] > 1 - _SAME).all())

    def __hash__(self) -> int:
        """Hash only the dimension and the rank, since equality is approximate."""
        return hash((self.dim, self.rank))

    def __repr__(self) -> str:
        return f"Subspace(rank={self.rank}, dim={self.dim})"

    def _canonical_pairs(self, other: "Subspace") -> tuple[Tensor, Tensor, Tensor]:
        """Return the canonical angles' cosines, and their directions here and in `other`."""
        self._check_compatible(other)
        left, cosines, right = torch.linalg.svd(self._basis @ other._basis.T, full_matrices=False)
        return cosines.clamp(max=1), left.T @ self._basis, right @ other._basis

    def _check_compatible(self, other: "Subspace") -> None:
        """Raise unless `other` is a subspace with vectors of the same length."""
        if not isinstance(other, Subspace):
            raise TypeError(f"Expected a Subspace, not {type(other).__name__}. Span it first.")
        if other.dim != self.dim:
            raise ValueError(
                f"The subspaces have {self.dim} and {other.dim} dimensions. Use the same vectors."
            )

    def _checked_vectors(self, rows: ArrayLike) -> Tensor:
        """Return the rows in float64 on the CPU. Raise unless they are finite and `dim` long."""
        rows = _finite(rows)
        if rows.shape[-1:] != (self.dim,):
            raise ValueError(f"Expected vectors of {self.dim} dimensions, not {tuple(rows.shape)}.")
        return rows


def _finite(rows: ArrayLike) -> Tensor:
    """Return the rows as a detached float64 tensor on the CPU. Raise on NaN or infinity."""
    # Apple's MPS has no float64, so a tensor must leave its device before it is converted.
    tensor = as_tensor(rows).detach().cpu().double()
    broken = (~torch.atleast_2d(tensor).isfinite()).nonzero()
    if len(broken):
        raise ValueError(f"Row {int(broken[0, 0])} contains NaN or infinity. Drop it.")
    return tensor
