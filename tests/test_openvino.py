"""OpenVINO needs an older transformers, so `make test-all` runs this in a second environment."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from numpy.testing import assert_allclose
from sentence_transformers import CrossEncoder, SentenceTransformer

from st_subspace import (
    ReflectionAugmenter,
    SubspaceIndex,
    SubspaceJohnson,
    audit,
    erase,
    symmetric,
)
from tests.samples import MINILM

os.environ["CI"] = "true"  # turns off the usage statistics that OpenVINO sends
pytest.importorskip("optimum.intel")
pytestmark = pytest.mark.slow

TINY = "google/bert_uncased_L-2_H-128_A-2"
GENDER = ReflectionAugmenter(names="swap", ner=False)
QUERY = "Is parking free?"
PAGES = ["Entry to the park is free.", "Rooms have a view. Parking is free.", "He is a nurse."]


@pytest.fixture(scope="module")
def fast():
    return SubspaceJohnson(MINILM, backend="openvino")


def scores(hits):
    return {hit["corpus_id"]: hit["score"] for hit in hits}


def close_to(hits):
    return pytest.approx(scores(hits), abs=0.02)


def test_scores_agree_with_pytorch(fast, model):
    ours, theirs = (
        each.similarity(each.encode(QUERY), each.encode(PAGES)) for each in (fast, model)
    )
    assert_allclose(ours, theirs, atol=0.03)
    assert scores(fast.rank(QUERY, PAGES)) == close_to(model.rank(QUERY, PAGES))
    assert "Parking is free." in fast.select(QUERY, PAGES, max_tokens=30).to_prompt()


def test_spans_belong_to_the_checkpoint(fast, model):
    expected = close_to(model.rank(QUERY, PAGES))
    assert scores(fast.rank(QUERY, model.encode_spans(PAGES))) == expected
    assert scores(model.rank(QUERY, fast.encode_spans(PAGES))) == expected


def test_an_index_opens_in_either_backend(fast, tmp_path):
    half = SubspaceJohnson(MINILM, model_kwargs={"dtype": "bfloat16"})
    (expected,) = SubspaceIndex.build(half, PAGES, tmp_path / "half").search(QUERY)
    SubspaceIndex.build(fast, PAGES, tmp_path / "fast")
    for index in (
        SubspaceIndex.load(tmp_path / "half", fast),
        SubspaceIndex.load(tmp_path / "half", backend="openvino"),
        SubspaceIndex.load(tmp_path / "fast"),
        SubspaceIndex.load(tmp_path / "fast", backend="openvino"),
    ):
        assert scores(index.search(QUERY)[0]) == close_to(expected)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(index.search, [QUERY] * 40))
    assert all(scores(hits) == close_to(expected) for (hits,) in results)


def test_an_export_of_other_weights_is_refused_and_keeps_its_own_index(tmp_path):
    original = SubspaceJohnson(TINY)
    spans = original.encode_spans(PAGES)
    original.save(tmp_path / "original")
    with torch.no_grad():
        original.transformers_model.encoder.layer[1].output.dense.weight.mul_(1.01)
    original.save(tmp_path / "trained")
    trained = SubspaceJohnson(tmp_path / "trained", backend="openvino")
    trained.save(tmp_path / "export")
    # The export now lies beside weights that it was not made from, and then beside none.
    shutil.copy(tmp_path / "original/model.safetensors", tmp_path / "export")
    stale = SubspaceJohnson(tmp_path / "export", backend="openvino")
    for other in trained, stale:
        with pytest.raises(ValueError, match="different encoder"):
            other.rank(QUERY, spans)
    SentenceTransformer(TINY, backend="openvino").save(str(tmp_path / "bare"))
    bare = SubspaceJohnson(tmp_path / "bare", backend="openvino")
    (expected,) = SubspaceIndex.build(bare, PAGES, tmp_path / "index").search(QUERY)
    assert scores(SubspaceIndex.load(tmp_path / "index").search(QUERY)[0]) == close_to(expected)


def test_inner_layers_are_refused_and_calibration_avoids_them(fast):
    with pytest.raises(ValueError, match="only its last layer"):
        fast.layers = (1, -1)
    untuned = SubspaceJohnson(TINY, backend="openvino").calibrate(PAGES * 3)
    assert untuned.layers == (-1,)


def test_audits_and_debiasing(fast):
    cvs = [f"{person} was a nurse for {n} years." for person in ("He", "She") for n in range(10)]
    embedder = SentenceTransformer(MINILM, backend="openvino")
    reranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", backend="openvino")
    for ranker in fast, embedder, reranker:
        before, after = (
            audit(each, cvs, GENDER, queries="female nurse").overall.scaled_absolute_shift.value
            for each in (ranker, symmetric(ranker, GENDER))
        )
        assert before > 0.3 > 0.1 > after
    assert audit(erase(embedder, GENDER, cvs), cvs, GENDER, queries="nurse").group_gap < 0.2


def test_the_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pages.txt").write_text("\n".join([*PAGES, "She is hiking in the woods."]))
    backend = "--backend", "openvino"
    assert (
        command("index", "--file", "pages.txt", "--output", "index", "--dtype", "bfloat16")[0] == 0
    )
    code, out, err = command("search", "--index", "index", QUERY, "--top-k", 1, *backend)
    assert (code, "Parking is free" in out) == (0, True), err
    code, _, err = command("score", "a cat", "a dog", "--layers=1", *backend)
    assert (code, "--layers" in err) == (1, True)
    classifier = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    arguments = "--model", classifier, "--file", "pages.txt", "--no-ner", "--output", "audit.json"
    code, _, err = command("audit", *arguments, *backend)
    assert code == 0, err
    assert json.loads((tmp_path / "audit.json").read_text())["flipped"] == 2
