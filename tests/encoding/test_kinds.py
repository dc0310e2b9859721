"""One set of checks for every kind of encoder."""

import warnings

import pytest
import torch
from numpy.testing import assert_allclose
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoConfig, AutoModel

from st_subspace import SubspaceIndex, SubspaceJohnson
from st_subspace.encoding.vectors import hidden_states
from tests.encoding.kinds import KINDS, LIMIT, static_module, transformer
from tests.samples import LEFT, RIGHT

LONG = "  " + " ".join(LEFT + RIGHT)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def model(kind):
    return SubspaceJohnson.attach(KINDS[kind]())


def scores(model, **options):
    return model.score(LEFT, RIGHT, **options).similarity


@pytest.mark.slow
def test_the_batch_changes_nothing(model):
    assert_allclose(scores(model, batch_size=1), scores(model), atol=1e-4)


@pytest.mark.parametrize("role", ["query", "document"])
def test_tokens_are_what_the_plain_model_gives(model, kind, role):
    plain = getattr(KINDS[kind](), f"encode_{role}")
    (found,) = model.encode_tokens(LEFT[:1], role)
    if kind == "byte-level":  # its plain model has no padding token
        return assert_allclose(found.tokens.mean(0), found.pooled, atol=1e-4)
    assert_allclose(found.pooled, plain(LEFT[0]), atol=1e-5)
    if kind == "static":
        return assert_allclose(found.tokens.mean(0), found.pooled, atol=1e-5)
    stock = plain(LEFT[0], output_value="token_embeddings")
    kept = [0, *range(4, len(stock) - 2)] if kind == "template" else range(len(stock))
    return assert_allclose(found.tokens, stock[kept], atol=1e-5)


@pytest.mark.slow
def test_layers(model, kind):
    assert_allclose(scores(SubspaceJohnson.attach(model, layers=model.depth)), scores(model), 1e-4)
    if kind == "static":
        with pytest.raises(ValueError, match=r"embeddings\) to 0"):
            model.layers = 1
    else:
        first = SubspaceJohnson.attach(model, layers=0)
        assert (scores(first) - scores(model)).abs().max() > 0.01
        assert first.encode(LEFT).shape == model.encode(LEFT).shape


def test_a_long_text_is_cut_with_a_warning_or_read_in_windows(model, kind):
    words = LONG.replace(".", " .").split()
    with warnings.catch_warnings(record=True, action="always") as caught:
        read = model.explain(LONG, LEFT[0]).a
    cuts = [] if kind == "static" else [f"1 text is cut to the model's limit of {LIMIT} tokens"]
    assert [str(warning.message).split(".")[0] for warning in caught] == cuts
    assert [word.word for word in read] == words[: len(read)]
    model.windows = True
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [word.word for word in model.explain(LONG, LEFT[0]).a] == words
    assert not caught


@pytest.mark.parametrize("prompt", [None, "find: "])
def test_explain_puts_each_token_in_its_word(model, prompt):
    text = " The xylophonist sleeps."
    (encoded,) = model.encode_tokens([text], prompt=prompt, offsets=True)
    pieces = [text[start:end].strip() for start, end in encoded.offsets.tolist() if start >= 0]
    assert "".join(pieces) == text.replace(" ", "")
    found = model.explain(text, "A cat sleeps.", prompt)
    assert [word.word for word in found.a] == ["The", "xylophonist", "sleeps", "."]
    assert found.a[2].coverage > found.a[1].coverage


@pytest.mark.slow
def test_idf_and_calibration(model):
    before = scores(model)
    assert (scores(model, idf=True) - before).abs().max() > 1e-5
    after = scores(model.calibrate(LEFT + RIGHT))
    assert after.isfinite().all()
    assert (after - before).abs().max() > 0.01


@pytest.mark.slow
def test_an_index(model, tmp_path):
    SubspaceIndex.build(model, RIGHT, tmp_path)
    (hits,) = SubspaceIndex.load(tmp_path).search(LEFT[0], hybrid=False)
    expected = {hit["corpus_id"]: hit["score"] for hit in model.rank(LEFT[0], RIGHT)}
    assert {hit["corpus_id"]: hit["score"] for hit in hits} == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_a_router_keeps_its_own_tokenizers_and_may_mix_kinds():
    document = transformer(processor_kwargs={"padding_side": "left"})
    router = modules.Router.for_query_document([static_module()], [document, modules.Pooling(384)])
    model = SubspaceJohnson.attach(SentenceTransformer(modules=[router]))
    assert document.tokenizer.padding_side == "left"
    assert [len(model.encode_tokens(["a cat"], role)[0].ids) for role in ("query", "document")] == [
        2,
        4,
    ]


@pytest.mark.parametrize("name", ["bert", "mpnet", "gpt2", "albert", "llama", "modernbert"])
def test_hidden_states_are_those_of_transformers(name):
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = AutoConfig.for_model(name, intermediate_size=16, **sizes)
    encoder, inputs = AutoModel.from_config(config).eval(), {"input_ids": torch.arange(5, 9)[None]}
    found = hidden_states(encoder, inputs)
    torch.testing.assert_close(found, encoder(**inputs, output_hidden_states=True).hidden_states)
