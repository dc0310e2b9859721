from hashlib import sha256

import pytest
import torch
from sentence_transformers import SentenceTransformer

from st_subspace import SubspaceJohnson
from st_subspace.encoding.identity import tensors_digest
from st_subspace.saving.cache import digest
from tests.encoding.kinds import static_module


def test_a_digest_follows_every_change_of_the_weights():
    weights = torch.arange(10_000.0)
    for last in (1, 2, 1):
        weights.numpy()[-1] = last  # torch itself does not notice this write
        assert tensors_digest([weights]) == digest([sha256(weights.numpy().tobytes()).hexdigest()])


@pytest.mark.slow
def test_spans_are_refused_after_training_changes_a_few_rows_of_an_embedding_table():
    model = SubspaceJohnson.attach(SentenceTransformer(modules=[static_module()], device="cpu"))
    spans = model.encode_spans(["A violin was tuned."])
    assert model.rank("violin", spans)[0]["score"] > 0.5
    model(model.preprocess(["violin"]))["sentence_embedding"].square().sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    with pytest.raises(ValueError, match="different encoder"):
        model.rank("violin", spans)
