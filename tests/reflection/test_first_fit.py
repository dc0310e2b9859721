"""The space that a fit builds when it is given none."""

import huggingface_hub.constants
import pytest
from numpy.testing import assert_array_equal

from eval.words.labelled_pairs import NEITHER
from st_subspace.encoding.modules import input_embeddings
from st_subspace.encoding.revisions import revision_of
from st_subspace.words import sources
from st_subspace.words.encoder import QUICK, announce
from st_subspace.words.storage import default_words
from tests.attributes import accuracy
from tests.samples import MINILM


def test_the_default_fit_as_shipped(default_fit):
    vectors = default_fit.vectors
    assert [(s.model, s.kind, s.weight) for s in vectors.encoder.sources] == list(QUICK)
    assert vectors.words == default_words("en", None)
    assert len(vectors) > 40_000
    assert default_fit.transfer(["actor", "table"]) == ["actress", "table"]
    report = default_fit.report()
    assert report.accuracy > 0.7
    assert report.stability >= 0.99
    assert accuracy(default_fit, [(word, [word]) for word in NEITHER]) >= 95


@pytest.mark.slow
def test_embeddings_are_read_without_loading_the_model(monkeypatch):
    monkeypatch.delattr(sources, "input_embeddings")
    for name in {name for name, *_ in QUICK}:
        assert_array_equal(sources.read_embeddings(name, {})[0], input_embeddings(name, {})[0])


def test_only_weights_that_are_not_cached_are_announced(plain, caplog, monkeypatch, tmp_path):
    models = [revision_of(name) for name, *_ in QUICK]
    announce([revision_of(MINILM)])
    assert not caplog.messages
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    announce(models)
    (message,) = caplog.messages
    assert f"{MINILM} (91 MB)" in message
    assert 91 < int(message.split()[1]) <= 600
