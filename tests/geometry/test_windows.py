import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from st_subspace.encoding.options import Options
from st_subspace.geometry import windows
from st_subspace.geometry.tokens import Side
from st_subspace.similarity.score import similarity
from tests import definition

LENGTHS = st.lists(st.integers(0, 30), min_size=3, max_size=3)


def texts(lengths, dim, seed):
    """With repeated tokens, as static vectors have."""
    generator = np.random.default_rng(seed)
    vocabulary = generator.normal(size=(40, dim)).astype(np.float32)
    return [torch.from_numpy(vocabulary[generator.integers(40, size=n)]) for n in lengths]


@settings(max_examples=20)
@given(LENGTHS, LENGTHS, st.sampled_from([4, 24]), st.integers(1, 12), st.sampled_from([0, 0.01]))
@pytest.mark.slow
def test_both_kernels_follow_the_definition(first, second, dim, size, softness):
    a, b = texts(first, dim, 0), texts(second, dim, 1)
    expected = definition.windowed_matrix(a, b, size=size, softness=softness)
    options = Options(span_tokens=size, softness=softness)
    assert_allclose(similarity(Side(a), Side(b), options, False), expected, atol=1e-4)
    assert_allclose(similarity(Side(a), Side(b), options, True), expected.diagonal(), atol=1e-4)


def test_small_blocks_and_padding_change_nothing(monkeypatch):
    monkeypatch.setattr(windows, "_BLOCK_TOKENS", 8)
    monkeypatch.setattr(windows, "_BLOCKS_AT_ONCE", 2)
    a = texts([3, 20, 9, 31, 5, 14], 16, 0)
    padded = Side(torch.nn.utils.rnn.pad_sequence(a, batch_first=True))
    scores = similarity(padded, Side(a), Options(span_tokens=6), False)
    assert_allclose(scores, definition.windowed_matrix(a, a, size=6), atol=1e-4)


@pytest.mark.parametrize("pairwise", [True, False])
@pytest.mark.slow
def test_gradients(pairwise):
    generator = torch.Generator().manual_seed(0)
    sides = [torch.randn(2, n, 6, generator=generator).double().requires_grad_() for n in (3, 7)]
    assert torch.autograd.gradcheck(
        lambda a, b: similarity(Side(a), Side(b), Options(span_tokens=4), pairwise), sides
    )
