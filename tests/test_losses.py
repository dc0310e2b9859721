import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from datasets import Dataset
from scipy.special import logsumexp
from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments

from st_subspace import SubspaceJohnson
from st_subspace.losses import CoSENTLoss, MultipleNegativesRankingLoss
from tests import definition
from tests.samples import LEFT, MINILM, RIGHT

TINY = Path(__file__).parent / "saved/index-1/subspace_index.encoder"
LABELS = [0.9, 0.1, 0.5, 0.3, 0.7, 0.2]
NEGATIVES = [f"{text} Or so they say." for text in reversed(LEFT)]


def value(loss, *columns):
    features = [loss.model.eval().preprocess(texts) for texts in columns]
    return loss(features, torch.tensor(LABELS)).item()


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


@pytest.mark.parametrize(
    ("kind", "third"),
    [(CoSENTLoss, {"score": LABELS}), (MultipleNegativesRankingLoss, {"negative": NEGATIVES})],
)
def test_the_stock_trainer_lowers_them(kind, third, tmp_path):
    model = SubspaceJohnson(MINILM, device="cpu")
    loss, columns = kind(model), [LEFT, RIGHT, NEGATIVES][: 3 if "negative" in third else 2]
    before = value(loss, *columns)
    settings = SentenceTransformerTrainingArguments(
        tmp_path, max_steps=4, learning_rate=1e-4, use_cpu=True, report_to="none", save_steps=4
    )
    data = Dataset.from_dict({"a": LEFT, "b": RIGHT} | third)
    SentenceTransformerTrainer(model, settings, data, loss=loss).train()
    saved = SubspaceJohnson(tmp_path / "checkpoint-4", device="cpu")
    assert value(kind(saved), *columns) < 0.7 * before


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
