"""What a model carries besides its weights is honoured, or refused."""

import pytest
import torch
from numpy.testing import assert_allclose
from peft import LoraConfig
from sentence_transformers import MultiVectorEncoder, SentenceTransformer
from transformers import AutoModel, AutoTokenizer

from st_subspace import SubspaceIndex, SubspaceJohnson
from tests.encoding.kinds import pooled, transformer
from tests.samples import LEFT, MINILM, RIGHT


def scores(hits):
    return [hit["score"] for hit in hits]


@pytest.mark.parametrize("name", ["passage", "corpus"])
@pytest.mark.slow
def test_other_names_of_the_document_prompt(plain, name):
    named = SubspaceJohnson.attach(plain, prompts={name: "passage: "})
    usual = SubspaceJohnson.attach(plain, prompts={"document": "passage: "})
    assert_allclose(
        named.encode_document(RIGHT), usual.encode(RIGHT, prompt="passage: "), atol=1e-5
    )
    assert scores(named.rank(LEFT[0], RIGHT)) == pytest.approx(scores(usual.rank(LEFT[0], RIGHT)))


def test_spans_know_the_prompt_of_their_call(model):
    spans = model.encode_spans(RIGHT, prompt="passage: ")
    for call in (model.rank, model.select):
        for options in ({}, {"prompt": "other: "}):
            with pytest.raises(ValueError, match="different encoder"):
                call(LEFT[0], spans, **options)
    expected = scores(model.rank(LEFT[0], RIGHT, prompt="passage: "))
    assert scores(model.rank(LEFT[0], spans, prompt="passage: ")) == pytest.approx(expected)


@pytest.mark.slow
def test_spans_and_indexes_know_the_active_adapter(tmp_path):
    plain = pooled(transformer(config_kwargs={}))
    for name in ("first", "second"):
        plain.add_adapter(LoraConfig(r=2, target_modules=["value"], init_lora_weights=False), name)
    model = SubspaceJohnson.attach(plain)
    spans, index = model.encode_spans(RIGHT), SubspaceIndex.build(model, RIGHT, tmp_path)
    expected = scores(model.rank(LEFT[0], spans))
    for change in (lambda: plain.set_adapter("first"), plain.disable_adapters):
        change()
        with pytest.raises(ValueError, match="different encoder"):
            model.rank(LEFT[0], spans)
        with pytest.raises(ValueError, match="changed"):
            index.search(LEFT[0])
    plain.enable_adapters()
    plain.set_adapter("second")
    assert scores(model.rank(LEFT[0], spans)) == pytest.approx(expected)


@pytest.mark.slow
def test_colbert_is_refused_on_every_route(tmp_path):
    late = MultiVectorEncoder(MINILM, device="cpu")
    late.save_pretrained(str(tmp_path))
    stanford = AutoModel.from_pretrained(MINILM)
    stanford.config.architectures = ["HF_ColBERT"]
    for load in (
        lambda: SubspaceJohnson(tmp_path),
        lambda: SubspaceJohnson.attach(late),
        lambda: SubspaceJohnson.attach(stanford, AutoTokenizer.from_pretrained(MINILM)),
        lambda: SubspaceJohnson(MINILM, config_kwargs={"architectures": ["HF_ColBERT"]}),
    ):
        with pytest.raises(ValueError, match=r"ColBERT model.*MultiVectorEncoder"):
            load()


@pytest.mark.slow
def test_attaching_on_another_device_leaves_the_model_where_it_is():
    plain = pooled(transformer())
    for given in ([plain], [plain.transformers_model, plain.tokenizer]):
        assert SubspaceJohnson.attach(*given, device="meta").device == torch.device("meta")
        assert plain.device == torch.device("cpu")
    shared = SubspaceJohnson.attach(plain, device="cpu")
    assert shared.transformers_model is plain.transformers_model


@pytest.mark.slow
def test_rank_with_offloaded_weights(model, tmp_path):
    places = {"embeddings": "cpu", "encoder": "disk", "pooler": "cpu"}
    options = {"device_map": places, "offload_folder": str(tmp_path)}
    plain = SentenceTransformer(MINILM, model_kwargs=options)
    assert any(weight.is_meta for weight in plain.parameters())
    spans, expected = model.encode_spans(RIGHT), scores(model.rank(LEFT[0], RIGHT))
    for spread in (SubspaceJohnson.attach(plain), SubspaceJohnson(MINILM, model_kwargs=options)):
        for documents in (RIGHT, spans):
            assert scores(spread.rank(LEFT[0], documents)) == pytest.approx(expected, abs=1e-3)
