import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from datasets import Dataset
from scipy.special import log_softmax, logsumexp, softmax
from sentence_transformers import (
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
    util,
)

from st_subspace import SubspaceJohnson, losses
from st_subspace.losses import CoSENTLoss, MultipleNegativesRankingLoss
from tests import definition
from tests.encoding.kinds import pooled, transformer
from tests.samples import LEFT, RIGHT

TINY = Path(__file__).parent / "saved/index-1/subspace_index.encoder"
LABELS = [0.9, 0.1, 0.5, 0.3, 0.7, 0.2]
NEGATIVES = [f"{text} Or so they say." for text in reversed(LEFT)]


BINARY = [1, 0, 1, 0, 0, 1]
TEACHER = [[label, 0.2] for label in LABELS]
PAIRS, TRIPLES = [LEFT, RIGHT], [LEFT, RIGHT, NEGATIVES]
DATA = {
    "CoSENTLoss": (PAIRS, LABELS),
    "CosineSimilarityLoss": (PAIRS, LABELS),
    "ContrastiveLoss": (PAIRS, BINARY),
    "OnlineContrastiveLoss": (PAIRS, BINARY),
    "TripletLoss": (TRIPLES, None),
    "MultipleNegativesRankingLoss": (TRIPLES, None),
    "CachedMultipleNegativesRankingLoss": (TRIPLES, None),
    "MarginMSELoss": (TRIPLES, LABELS),
    "DistillKLDivLoss": (TRIPLES, TEACHER),
}


def value(loss, *columns, labels=LABELS):
    features = [loss.model.eval().preprocess(texts) for texts in columns]
    return loss(features, labels and torch.tensor(labels)).item()


@pytest.mark.slow
def test_labels_and_margins_are_on_half_the_score(model):
    a, b, c = (list(model.encode(texts)) for texts in TRIPLES)
    near, far = definition.pairwise(a, b) / 2, definition.pairwise(a, c) / 2
    match, distance = np.array(BINARY), 1 - near
    hard = (match == 1) & (distance > distance[match == 0].min())
    hard |= (match == 0) & (distance < distance[match == 1].max())
    squares = np.where(match, distance, np.maximum(0.5 - distance, 0)) ** 2
    teacher, student = softmax(TEACHER, axis=1), log_softmax(np.c_[near, far], axis=1)
    expected = {
        "CosineSimilarityLoss": np.mean((near - LABELS) ** 2),
        "ContrastiveLoss": squares.mean() / 2,
        "OnlineContrastiveLoss": squares[hard].sum(),
        "TripletLoss": np.maximum(far - near + 0.5, 0).mean(),
        "MarginMSELoss": np.mean((near - far - LABELS) ** 2),
        "DistillKLDivLoss": (teacher * (np.log(teacher) - student)).sum(1).mean(),
    }
    for name, wanted in expected.items():
        columns, labels = DATA[name]
        found = value(getattr(losses, name)(model), *columns, labels=labels)
        assert found == pytest.approx(wanted, abs=1e-4), name
    same = value(losses.CosineSimilarityLoss(model), LEFT, LEFT, labels=[1] * 6)
    assert same == pytest.approx(0, abs=1e-6)
    euclidean = losses.TripletLoss(model, losses.TripletDistanceMetric.EUCLIDEAN, 5)
    wanted = np.mean(np.sqrt(2 - 2 * near) - np.sqrt(2 - 2 * far) + 5)
    assert value(euclidean, *TRIPLES) == pytest.approx(wanted, abs=1e-4)


def test_a_stock_function_stands_for_ours(model):
    given = MultipleNegativesRankingLoss(model, similarity_fct=util.cos_sim)
    assert value(given, *PAIRS) == pytest.approx(value(MultipleNegativesRankingLoss(model), *PAIRS))
    with pytest.raises(ValueError, match="no Manhattan"):
        losses.ContrastiveLoss(model, losses.SiameseDistanceMetric.MANHATTAN)


@pytest.mark.slow
def test_the_cached_loss_has_the_gradients_of_the_plain_one():
    model = SubspaceJohnson.attach(pooled(transformer()), span_tokens=10).eval()
    cached, found = losses.CachedMultipleNegativesRankingLoss(model, mini_batch_size=2), []
    for loss in (MultipleNegativesRankingLoss(model), cached):
        model.zero_grad()
        loss(list(map(model.preprocess, TRIPLES)), None).backward()
        found.append([weight.grad for weight in model.parameters() if weight.grad is not None])
    assert max(gradient.abs().max() for gradient in found[0]) > 0.01
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


def test_the_losses_follow_their_definitions(model):
    a, b, c = (list(model.encode(texts)) for texts in (LEFT, RIGHT, NEGATIVES))
    scores = 10 * definition.matrix(a, b + c)
    own = scores.diagonal()
    expected = np.mean(logsumexp(scores, axis=1) - own)
    found = value(MultipleNegativesRankingLoss(model), LEFT, RIGHT, NEGATIVES)
    assert found == pytest.approx(expected, abs=1e-3)
    wrong_way = 0.4 * np.subtract.outer(own, own)[np.less.outer(LABELS, LABELS)]
    assert value(CoSENTLoss(model), LEFT, RIGHT) == pytest.approx(
        logsumexp([0, *wrong_way]), abs=1e-3
    )


@pytest.mark.parametrize("name", DATA)
@pytest.mark.slow
def test_the_stock_trainer_lowers_them(name, tmp_path):
    model, (columns, labels) = SubspaceJohnson.attach(pooled(transformer())), DATA[name]
    loss = getattr(losses, name)(model)
    before = value(loss, *columns, labels=labels)
    settings = SentenceTransformerTrainingArguments(
        tmp_path,
        max_steps=4,
        learning_rate=3e-4,
        use_cpu=True,
        report_to="none",
        save_strategy="no",
    )
    data = dict(zip("abc", columns, strict=False)) | ({"label": labels} if labels else {})
    SentenceTransformerTrainer(model, settings, Dataset.from_dict(data), loss=loss).train()
    assert value(loss, *columns, labels=labels) < 0.9 * before


def gather(rank, folder, sides):
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/meeting", rank=rank, world_size=2
    )
    loss = MultipleNegativesRankingLoss(
        SubspaceJohnson(TINY, softness=0, blend=0), gather_across_devices=True
    )
    found = loss.compute_loss_from_embeddings(sides[rank], None)
    (folder / str(rank)).write_text(str(found.item()))


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and names the loopback device")
def test_devices_with_texts_of_other_lengths_are_gathered(tmp_path):
    generator = torch.Generator().manual_seed(0)
    sides = [list(torch.randn(2, 2, width, 16, generator=generator)) for width in (3, 5)]
    torch.multiprocessing.start_processes(gather, (tmp_path, sides), 2, start_method="fork")
    scores = 10 * definition.matrix(*([*sides[0][n], *sides[1][n]] for n in (0, 1)))
    expected = (logsumexp(scores, axis=1) - scores.diagonal()).reshape(2, 2).mean(1)
    found = [float((tmp_path / str(rank)).read_text()) for rank in (0, 1)]
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_cosine_model_is_refused(plain):
    with pytest.raises(TypeError, match="attach"):
        CoSENTLoss(plain)


IN_BATCH = ["MultipleNegativesRankingLoss", "CachedMultipleNegativesRankingLoss"]


@pytest.mark.parametrize("name", IN_BATCH)
def test_hardness_multiplies_half_the_score(model, name):
    scores = definition.matrix(model.encode(LEFT), model.encode(RIGHT))
    logits = 10 * scores + 9 * scores / 2 * (1 - np.eye(6))
    loss = getattr(losses, name)(model, hardness_mode="in_batch_negatives", hardness_strength=9)
    with torch.no_grad():
        actual = value(loss, LEFT, RIGHT)
    assert actual == pytest.approx(np.mean(logsumexp(logits, axis=1) - logits.diagonal()), abs=1e-3)
    assert loss.get_config_dict()["hardness_strength"] == 9


@pytest.mark.parametrize("name", IN_BATCH)
@pytest.mark.parametrize("is_training", [True, False])
def test_matryoshka_trains_the_score_of_truncated_tokens(model, name, is_training):
    a, b, expected = np.array(model.encode(LEFT)), np.array(model.encode(RIGHT)), 0
    for dim, weight in (384, 1), (64, 2):
        logits = 10 * definition.matrix(a[..., :dim], b[..., :dim])
        expected += weight * np.mean(logsumexp(logits, axis=1) - logits.diagonal())
    loss = losses.MatryoshkaLoss(model, getattr(losses, name)(model), [384, 64], [1, 2])
    with torch.set_grad_enabled(is_training):
        assert value(loss, LEFT, RIGHT) == pytest.approx(expected, abs=1e-3)


def test_encodings_can_still_be_normalised(model):
    tokens = torch.nn.functional.normalize(model.encode(LEFT[0], convert_to_tensor=True), dim=-1)
    np.testing.assert_allclose(tokens.norm(dim=-1), 1, atol=1e-5)
