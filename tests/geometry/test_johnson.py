import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch.nn.utils.rnn import pad_sequence

from st_subspace import subspace_johnson, subspace_johnson_pairwise
from tests import definition

KERNELS = [subspace_johnson, subspace_johnson_pairwise]
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def random_texts(seed, count=5, dim=16, longest=9, nudge=None):
    """With a `nudge`, half of each text's tokens repeat others to within that distance."""
    generator = torch.Generator().manual_seed(seed)
    texts = []
    for length in torch.randint(1, longest + 1, (count,), generator=generator):
        tokens = torch.randn(length, dim, generator=generator) + 0.5
        if nudge is not None:
            tokens = torch.cat(
                [tokens, tokens + nudge * torch.randn(length, dim, generator=generator)]
            )
        texts.append(tokens)
    return texts


def assert_follows_definition(a, b, **options):
    expected = definition.matrix(a, b, **options)
    for form in (list, lambda texts: pad_sequence(texts, batch_first=True)):
        assert_allclose(subspace_johnson(form(a), form(b), **options), expected, atol=1e-4)
        pairs = subspace_johnson_pairwise(form(a), form(b), **options)
        assert_allclose(pairs, expected.diagonal(), atol=1e-4)


@given(
    seed=st.integers(0, 10**6),
    dim=st.sampled_from([3, 16, 96]),
    nudge=st.sampled_from([None, 0, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1]),
    softness=st.sampled_from([0, 0, 0.003]),
)
def test_equals_the_definition(seed, dim, nudge, softness):
    a, b = (random_texts(seed + side, dim=dim, nudge=nudge) for side in (0, 1))
    assert_follows_definition(a, b, softness=softness)


@given(seed=st.integers(0, 10**6), scale=st.sampled_from([1e-25, 1e-6, 1.0, 1e6, 1e25]))
def test_is_symmetric_bounded_and_blind_to_order_scale_and_rotation(seed, scale):
    a, b = random_texts(seed), random_texts(seed + 1)
    scores = subspace_johnson(a, b)
    rotation = torch.linalg.qr(torch.randn(16, 16, generator=torch.Generator().manual_seed(seed))).Q
    moved_a, moved_b = [scale * x.flip(0) @ rotation for x in a], [x @ rotation for x in b]
    assert_allclose(subspace_johnson(moved_b, moved_a).T, scores, atol=1e-4)
    assert_allclose(subspace_johnson_pairwise(moved_a, moved_b), scores.diagonal(), atol=1e-4)
    assert 0 <= scores.min() <= scores.max() <= 2
    for itself in (subspace_johnson(a, a).diagonal(), subspace_johnson_pairwise(a, a)):
        assert 2 - 1e-4 <= itself.min() <= itself.max() <= 2


def test_one_token_fifty_times_and_more_tokens_than_dimensions():
    a = [torch.ones(50, 16), *random_texts(0, count=3, longest=60)]
    assert_follows_definition(a, random_texts(1, count=4, longest=30))


def test_many_blocks():
    a, b = random_texts(0, count=700, longest=14), random_texts(1, count=700, longest=14)
    expected = definition.pairwise(a, b)
    assert_allclose(subspace_johnson_pairwise(a, b), expected, atol=1e-4)
    assert_allclose(subspace_johnson(a, b).diagonal(), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
def test_what_lies_under_a_mask_does_not_count(kernel):
    a, b = torch.stack(random_texts(0, longest=1, count=12)).view(2, 6, 16), random_texts(1, 2)
    mask = torch.tensor([[0, 0, 1, 1, 1, 1], [1, 0, 1, 0, 1, 0]]).bool()
    expected = kernel([a[0][mask[0]], a[1][mask[1]]], b)
    a[~mask] = torch.nan
    assert_allclose(kernel(a, b, a_mask=mask), expected, atol=1e-6)
    assert_allclose(kernel(a.numpy(), [x.tolist() for x in b], mask.long()), expected, atol=1e-6)


def test_uniform_and_own_weights():
    a, b = random_texts(0), random_texts(1)
    token_weights = [np.arange(1.0, len(x) + 1) for x in a]
    expected = [
        definition.johnson(x, y, w, np.ones(len(y)))
        for x, y, w in zip(a, b, token_weights, strict=True)
    ]
    options = {"weights": "uniform", "a_weights": token_weights}
    assert_allclose(subspace_johnson_pairwise(a, b, **options), expected, atol=1e-5)
    assert_allclose(subspace_johnson(a, b, **options).diagonal(), expected, atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
def test_empty_texts_score_zero(kernel):
    assert not kernel([torch.zeros(0, 16), torch.zeros(3, 16)], random_texts(0, 2)).any()
    assert kernel([], []).numel() == 0


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_and_autocast_are_scored_in_float32(kernel, dtype):
    a, b = ([x.to(dtype) for x in random_texts(seed)] for seed in (0, 1))
    with torch.autocast("cpu", dtype=torch.bfloat16):
        scores = kernel(a, b)
    assert scores.dtype == torch.float32
    assert_allclose(scores, kernel([x.double() for x in a], [x.double() for x in b]), atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("softness", [0, 0.01])
@pytest.mark.slow
def test_gradients_match_finite_differences(kernel, softness):
    a, b = (
        pad_sequence(random_texts(seed, 2, 6, 4), batch_first=True).double().requires_grad_()
        for seed in (0, 1)
    )
    masks = a.detach().any(2), b.detach().any(2)
    assert torch.autograd.gradcheck(lambda x, y: kernel(x, y, *masks, softness=softness), (a, b))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("nudge", [0, 1e-7, 1e-4])
def test_gradients_are_finite_on_repeats_and_padding(device, kernel, nudge):
    texts = [*random_texts(0, nudge=nudge, dim=32), torch.zeros(2, 32)]
    a = pad_sequence(texts, batch_first=True).to(device).requires_grad_()
    scores = kernel(a, a.roll(1, 0))
    scores.sum().backward()
    assert scores.device.type == device
    assert_allclose(scores.detach().cpu(), kernel(texts, texts[-1:] + texts[:-1]), atol=1e-4)
    assert a.grad.isfinite().all()
    assert a.grad.any()
    assert not a.grad[~a.detach().any(2)].any()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_broken_embedding_is_named(kernel, value):
    b = random_texts(1)
    b[3][0, 2] = value
    with pytest.raises(ValueError, match="Row 3 of `b`"):
        kernel(random_texts(0), b)


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        (random_texts(0, 4), {}, "got 4 and 5"),
        (random_texts(0, dim=8), {}, "8 and 16 dimensions"),
        (torch.ones(16), {}, "token vectors are needed"),
        (torch.ones(5, 2, 16), {"a_mask": torch.ones(5, 3)}, "one value for each token"),
        (torch.ones(5, 2, 16), {"a_weights": -torch.ones(5, 2)}, "not negative"),
        (random_texts(0), {"weights": "idf"}, "'norm' or 'uniform'"),
    ],
)
def test_bad_arguments(a, options, message):
    with pytest.raises(ValueError, match=message):
        subspace_johnson_pairwise(a, random_texts(1), **options)
