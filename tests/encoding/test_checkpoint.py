"""Spans belong to a checkpoint, whatever the dtype of the model that made or reads them."""

import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense

from st_subspace import Spans, SubspaceIndex, SubspaceJohnson
from st_subspace.encoding import checkpoint

TINY = "google/bert_uncased_L-2_H-128_A-2"
PAGES = ["Entry to the park is free.", "Parking is free.", "It rained."]


def load(name=TINY, dtype="float32"):
    return SubspaceJohnson(name, device="cpu", model_kwargs={"dtype": dtype})


def best(model, documents):
    return model.rank("free parking", documents)[0]["corpus_id"]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.slow
def test_spans_and_saved_copies_work_across_dtypes(dtype, tmp_path):
    full, half = load(), load(dtype=dtype)
    half.save(tmp_path)
    spans = full.encode_spans(PAGES[:1]) + half.encode_spans(PAGES[1:])
    converted = load().to(getattr(torch, dtype))
    for model in full, half, converted, SubspaceJohnson(tmp_path), load(tmp_path):
        assert best(model, spans) == 1


def test_later_modules_are_traced_too(tmp_path):
    plain = SentenceTransformer(TINY, device="cpu")
    plain.append(Dense(128, 16)).save(str(tmp_path))
    assert best(load(tmp_path, "bfloat16"), load(tmp_path).encode_spans(PAGES)) == 1


def test_a_changed_weight_is_refused_and_its_saved_copy_is_not(tmp_path):
    spans, half = load().encode_spans(PAGES), load(dtype="bfloat16")
    assert best(half, spans) == 1
    with torch.no_grad():
        half.transformers_model.encoder.layer[0].output.dense.weight[0, 0] += 0.1
    with pytest.raises(ValueError, match="different encoder"):
        best(half, spans)
    half.save(tmp_path)
    assert best(SubspaceJohnson(tmp_path), half.encode_spans(PAGES)) == 1


@pytest.mark.slow
def test_what_an_earlier_release_stored_in_half_precision_still_works(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # it knew only the identity of the converted weights
        patch.setattr(checkpoint, "_folder_of", lambda model: None)
        earlier = load(dtype="bfloat16")
        old = Spans(document.without_pooled() for document in earlier.encode_spans(PAGES).documents)
        SubspaceIndex.build(earlier, PAGES[:1], tmp_path)
    half = load(dtype="bfloat16")
    new = half.encode_spans(PAGES)
    assert old.encoders != new.encoders
    assert best(half, old[:2] + new[2:]) == 1
    with pytest.raises(ValueError, match="different encoder"):
        best(load(), old[:2] + new[2:])
    SubspaceIndex.load(tmp_path, half).add(PAGES[1:2], spans=new[1:2])
    index = SubspaceIndex.load(tmp_path)
    index.add(PAGES[2:])
    assert [hit["corpus_id"] for hit in index.search("free parking")[0]] == [1, 0, 2]


@pytest.mark.slow
def test_an_index_built_in_half_precision_opens_in_full(tmp_path):
    SubspaceIndex.build(load(dtype="bfloat16"), PAGES, tmp_path)
    for index in (
        SubspaceIndex.load(tmp_path, load()),
        SubspaceIndex.load(tmp_path, dtype="float32"),
    ):
        assert index.search("free parking")[0][0]["corpus_id"] == 1


@pytest.mark.filterwarnings("ignore:.*(deprecated|quantiz)")
def test_what_cannot_work_is_refused(tmp_path, command):
    with pytest.raises(ValueError, match="backend='openvino'"):
        SubspaceJohnson(TINY, backend="onnx")
    code, _, err = command("score", "a cat", "a dog", "--backend", "onnx")
    assert (code, "openvino" in err and "--backend" in err) == (1, True)
    quantised = torch.ao.quantization.quantize_dynamic(load(), {torch.nn.Linear})
    with pytest.raises(ValueError, match="before quantisation"):
        SubspaceIndex.build(quantised, PAGES, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"processor_kwargs": {"do_lower_case": False}}, {"config_kwargs": {"hidden_act": "relu"}}],
)
def test_an_index_refuses_the_same_weights_with_other_settings(settings, tmp_path):
    SubspaceIndex.build(load(), PAGES, tmp_path)
    with pytest.raises(ValueError, match="different encoder"):
        SubspaceIndex.load(tmp_path, SubspaceJohnson(TINY, **settings))
