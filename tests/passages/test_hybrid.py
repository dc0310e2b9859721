import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from st_subspace.passages.hybrid import with_feedback


@given(seed=st.integers(0, 999), count=st.integers(2, 130))
def test_feedback_follows_its_definition_and_stays_from_0_to_1(seed, count):
    generator = np.random.default_rng(seed)
    scores, vectors = (
        np.sort(generator.random(count))[::-1],
        generator.normal(size=(count, 8))[:100],
    )
    units = [row / np.linalg.norm(row) for row in vectors - vectors.mean(0)]
    weights = np.exp(scores[:3] / 0.03) / np.exp(scores[:3] / 0.03).sum()
    average = sum(weight * unit for weight, unit in zip(weights, units, strict=False))
    likeness = [max(0, unit @ average) for unit in units] + [0] * (count - len(units))
    share = 0.3 * min(1, count / 20) ** 2
    expected = (1 - share) * scores + share * (weights @ scores[:3]) * np.array(likeness)
    expected *= scores[0] / expected.max()
    raised = with_feedback(scores.astype(np.float32), vectors.astype(np.float32))
    assert_allclose(raised, expected, atol=1e-4)
    assert 0 <= raised.min() <= raised.max() <= scores[0] + 1e-6


def test_a_lone_passage_keeps_its_score():
    assert_allclose(with_feedback(np.array([0.6]), np.ones((1, 8))), [0.6])
