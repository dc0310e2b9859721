import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.stats import spearmanr

from st_subspace import SubspaceJohnson
from st_subspace.encoding.encoded import Calibration
from st_subspace.geometry.whitening import whitening
from tests import definition
from tests.samples import LEFT, RIGHT


@pytest.fixture(scope="module")
def untuned():
    """Two of the six layers. `eval.similarity.quality` measures the gain for a whole BERT."""
    shallow = {"num_hidden_layers": 2}
    return SubspaceJohnson(
        "distilbert/distilbert-base-uncased", device="cpu", config_kwargs=shallow
    )


@pytest.fixture(scope="module")
def scored(shared_rows):
    rows = shared_rows("data/sts/STSBenchmark/validation.jsonl")[::8]
    return [[row[key] for row in rows] for key in ("sentence1", "sentence2", "score")]


def spearman(model, first, second, gold):
    return spearmanr(model.score(first, second).similarity, gold).statistic


def test_whitening_evens_out_the_variances():
    rows = torch.randn(20_000, 4, generator=torch.Generator().manual_seed(0))
    rows = rows * torch.tensor([4.0, 2, 1, 1]) + 7
    found = Calibration(*whitening(rows.split(20)), torch.ones(1))(
        rows, torch.zeros(len(rows)).long()
    )
    variances = np.linalg.eigvalsh(np.cov(rows.double().T))
    expected = variances / (variances + 0.3 * variances.mean())
    assert_allclose(np.cov(found.T), np.diag(expected), atol=2e-3)
    assert_allclose(found.mean(0), 0, atol=0.05)


@pytest.mark.slow
def test_it_helps_a_plain_encoder_without_labels(untuned, scored):
    calibrated = SubspaceJohnson.attach(untuned).calibrate(scored[0] + scored[1])
    assert spearman(calibrated, *scored) > spearman(untuned, *scored) + 0.03
    assert untuned.calibration is None


def test_idf_takes_the_place_of_the_calibrations_own(untuned):
    calibrated = SubspaceJohnson.attach(untuned).calibrate(LEFT + RIGHT)
    a, b = calibrated.encode_tokens([LEFT[0], RIGHT[0]])
    rarity = calibrated.idf(LEFT[1:]).take(a.ids.clamp(max=len(calibrated.idf(LEFT[1:])) - 1))
    whitened = a.tokens / calibrated.calibration.weights[a.ids, None]
    expected = definition.coverage(a.tokens, b.tokens, rarity * whitened.norm(dim=1))
    found = calibrated.score(LEFT[0], RIGHT[0], idf=LEFT[1:]).precision.item()
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_tuned_encoder_keeps_its_vectors(model):
    calibrated = SubspaceJohnson.attach(model).calibrate(LEFT + RIGHT)
    assert_allclose(calibrated.encode(LEFT), model.encode(LEFT), atol=1e-6)
    assert (calibrated.blend, model.blend) == (0.5, 0)


@pytest.mark.slow
def test_labels_choose_the_settings(model, scored):
    first, second, _ = (column[:60] for column in scored)
    labels = (
        SubspaceJohnson.attach(model, softness=0.05, blend=0.25).score(first, second).similarity
    )
    chosen = SubspaceJohnson.attach(model).calibrate(zip(first, second, strict=True), labels)
    assert (chosen.softness, chosen.blend, chosen.calibration) == (0.05, 0.25, None)


@pytest.mark.slow
def test_a_calibration_is_saved_and_locks_the_layers(untuned, tmp_path):
    calibrated = SubspaceJohnson.attach(untuned).calibrate(LEFT[:1])
    expected = calibrated.score(LEFT, RIGHT).similarity
    assert (expected - untuned.score(LEFT, RIGHT).similarity).abs().min() > 0.01
    calibrated.save_pretrained(tmp_path)
    loaded = SubspaceJohnson(tmp_path, device="cpu")
    assert_allclose(
        loaded.similarity_pairwise(*map(loaded.encode, (LEFT, RIGHT))), expected, atol=1e-5
    )
    with pytest.raises(ValueError, match="other layers"):
        loaded.layers = 2
    assert_allclose(loaded.calibrate(LEFT[:1]).score(LEFT, RIGHT).similarity, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ([" "], None, "needs texts"),
        (LEFT, range(6), "pairs of two"),
        ([LEFT[:2]], [1], "30 or more"),
    ],
)
def test_unusable_data_is_refused(model, texts, labels, message):
    with pytest.raises(ValueError, match=message):
        SubspaceJohnson.attach(model).calibrate(texts, labels)
