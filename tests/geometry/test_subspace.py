import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

from st_subspace import Subspace
from st_subspace.geometry.top import top

DIM = 7
POOL = np.random.default_rng(0).normal(size=(10, DIM))
# Spans drawn from one pool overlap exactly in many ways.
spaces = st.lists(st.integers(0, 9), max_size=8).map(lambda rows: Subspace.span(POOL[rows]))
EMPTY, FULL = Subspace.empty(DIM), Subspace.full(DIM)


def exact(a, b):
    return a.intersection(b, alpha=0)


@given(spaces, spaces)
def test_the_laws_of_the_exact_form(a, b):
    assert ~(a | b) == exact(~a, ~b)
    assert ~exact(a, b) == ~a | ~b
    assert a | a == exact(a, a) == a & a == ~~a == a
    assert a | EMPTY == exact(a, FULL) == a
    assert exact(a, ~a) == a & ~a == a & EMPTY == ~FULL == EMPTY
    assert a | ~a == FULL
    assert (a | b).rank + exact(a, b).rank == a.rank + b.rank
    assert a & b == b & a
    assert a - b == exact(a | b, ~b)


@given(st.integers(1, 6), st.integers(1, 1000))
def test_projection_and_membership_follow_least_squares(rank, seed):
    space, rows = Subspace.span(POOL[:rank]), np.random.default_rng(seed).normal(size=(4, DIM))
    projected = np.linalg.lstsq(POOL[:rank].T, rows.T)[0].T @ POOL[:rank]
    assert_allclose(space.project(rows), projected, atol=1e-9)
    norms = np.linalg.norm(rows, axis=1)
    for part, expected in ((space, projected), (~space, rows - projected)):
        soft = np.linalg.norm(expected, axis=1) / norms
        assert_allclose(part.membership(rows), soft, atol=1e-9)
        assert_allclose(part.membership(rows, torch.tensor(norms)), soft, atol=1e-6)
        assert part.contains(part.sample(3, seed)).all()
        assert expected[0].astype("float32") in part
        assert rows[0] not in part


def test_angles_and_approximate_intersections():
    a, b = Subspace.span(POOL[:3]), Subspace.span(POOL[3:5])
    angles = subspace_angles(POOL[:3].T, POOL[3:5].T)[::-1]
    assert_allclose(a.canonical_angles(b), angles, atol=1e-9)
    assert exact(a, b) == EMPTY != a & b
    published = a.intersection(b, alpha=1 - np.cos(angles.mean()))
    assert (published.rank, published | a) == (1, a)
    for side in (a, b):
        assert_allclose(side.canonical_angles(a.intersection(b, directions=2)), angles / 2)


def test_is_immutable_and_checks_its_input():
    space = Subspace.span(POOL[[0, 0, 1]])
    space.basis.zero_()
    assert (space.rank, POOL[1] in space) == (2, True)
    with pytest.raises(AttributeError):
        space.words = frozenset()
    with pytest.raises(ValueError, match="7 and 3 dimensions"):
        space | Subspace.full(3)
    with pytest.raises(ValueError, match="Row 1"):
        Subspace.span([[1, 0], [np.nan, 0]])


@given(st.integers(1, 9000), st.integers(0, 30))
def test_top_equals_topk(size, count):
    scores = torch.randn(2, size, generator=torch.Generator().manual_seed(size))
    assert top(scores, count)[1].equal(scores.topk(min(count, size)).indices)
