import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from st_subspace.geometry.mirror import Mirror


@given(st.integers(0, 10**6), st.integers(1, 12), st.booleans())
def test_a_mirror_is_a_householder_reflection(seed, dim, one_for_each_row):
    rows, normals, points = np.random.default_rng(seed).normal(size=(3, 4, dim))
    chosen = slice(None) if one_for_each_row else 0
    mirror = Mirror(torch.tensor(normals[chosen]), torch.tensor(points[chosen]))
    image = mirror.reflect(torch.tensor(rows))
    householder = np.eye(dim) - 2 * np.outer(normals[0], normals[0]) / (normals[0] @ normals[0])
    assert_allclose(image[0], points[0] + householder @ (rows[0] - points[0]), atol=1e-9)
    assert_allclose(mirror.reflect(image), rows, atol=1e-9)
    on_the_mirror = (image + torch.tensor(rows)) / 2
    assert_allclose(mirror.reflect(on_the_mirror), on_the_mirror, atol=1e-9)
    assert_allclose(mirror.distance(image), -mirror.distance(torch.tensor(rows)), atol=1e-9)
