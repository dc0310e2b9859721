"""On a GPU, the results are the CPU's, and more blocks mean no more waits for the device."""

import warnings

import pytest
import torch
from torch.testing import assert_close

from st_subspace import SubspaceIndex, SubspaceJohnson, subspace_johnson, subspace_johnson_pairwise
from st_subspace.geometry import coverage
from st_subspace.geometry.seeding import seeded
from tests.samples import LEFT, MINILM, RIGHT

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
KERNELS = [subspace_johnson, subspace_johnson_pairwise]


def waits(job):
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            job()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing" in str(warning.message) for warning in caught)


def tokens(count):
    return torch.randn(2, count, 12, 64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("kernel", KERNELS)
def test_scores_and_gradients(kernel):
    values = tokens(40)
    values[0, 0, 1], values[0, 1, 5:] = values[0, 0, 0], 0
    results = []
    for device in ("cpu", "cuda"):
        inputs = values.to(device, copy=True).requires_grad_()
        with torch.autocast("cuda"):
            scores = kernel(*inputs)
        assert scores.device == inputs.device
        scores.sum().backward()
        results.append((scores.cpu(), inputs.grad.cpu()))
    assert_close(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_kernel_does_not_wait_for_each_block(kernel, monkeypatch):
    values = tokens(200).cuda()
    kernel(*values)
    in_one_block = waits(lambda: kernel(*values))
    monkeypatch.setitem(coverage._PAIR_TOKENS, "other", 120)
    monkeypatch.setattr(coverage, "_GPU_TILE", (120, 120))
    assert 0 < waits(lambda: kernel(*values)) <= in_one_block


def test_rank_runs_on_the_device_that_it_is_given(model):
    expected = [hit["score"] for hit in model.rank(LEFT[0], RIGHT)]
    hits = SubspaceJohnson(MINILM, device="cpu").rank(LEFT[0], RIGHT, device="cuda")
    assert [hit["score"] for hit in hits] == pytest.approx(expected, abs=1e-3)


def test_training_lowers_the_loss():
    from sentence_transformers.util import batch_to_device

    from st_subspace.losses import CoSENTLoss

    model = SubspaceJohnson(MINILM, device="cuda").eval()
    loss, optimizer = CoSENTLoss(model), torch.optim.AdamW(model.parameters(), 5e-5)
    features = [batch_to_device(model.preprocess(texts), "cuda") for texts in (LEFT, RIGHT)]
    values = []
    for _ in range(5):
        with torch.autocast("cuda", torch.bfloat16):
            values.append(loss(features, torch.arange(6.0, device="cuda")))
        optimizer.zero_grad()
        values[-1].backward()
        optimizer.step()
    assert values[-1] < values[0]


@pytest.mark.parametrize("mode", [{"exhaustive": True}, {"shortlist": 30}])
def test_the_index(model, mode, tmp_path):
    corpus = [f"{a} {b}" for a in RIGHT for b in RIGHT]
    index = SubspaceIndex.build(SubspaceJohnson(MINILM, device="cuda"), corpus, tmp_path)
    expected = [hit["score"] for hit in model.rank(LEFT[0], corpus, 3)]
    assert [h["score"] for h in index.search(LEFT[0], 3, **mode)[0]] == pytest.approx(
        expected, abs=1e-2
    )
    on_the_cpu = SubspaceIndex.load(tmp_path, model).search(LEFT[0], 3, **mode)[0]
    assert [hit["score"] for hit in on_the_cpu] == pytest.approx(expected, abs=1e-2)


def test_encode_leaves_no_corpus_on_the_gpu():
    model, peaks = SubspaceJohnson(MINILM, device="cuda"), []
    for count in (200, 4000):
        torch.cuda.reset_peak_memory_stats()
        model.encode([f"{n} {LEFT[0]}" for n in range(10_000, 10_000 + count)])
        peaks.append(torch.cuda.max_memory_allocated())
    assert peaks[1] < 1.05 * peaks[0]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_seeding_leaves_the_gpu_generator_alone(device):
    torch.rand(1, device="cuda")
    before = torch.cuda.get_rng_state()
    with seeded(7, device):
        torch.rand(1, device=device)
    assert torch.equal(torch.cuda.get_rng_state(), before)
