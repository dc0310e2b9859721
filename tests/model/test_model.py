import inspect
import json
import re
import shutil
import warnings
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub import snapshot_download
from numpy.testing import assert_allclose
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from st_subspace import SubspaceJohnson
from st_subspace.encoding.options import FLAGS
from tests import definition
from tests.encoding.kinds import KINDS
from tests.samples import LEFT, MINILM, RIGHT


def scores(model, first=LEFT, second=RIGHT, **options):
    return model.similarity_pairwise(
        model.encode(first, **options), model.encode(second, **options)
    )


def expected_scores(name, layers=(-1,), prompt="", skip=()):
    """From transformers alone, one text at a time."""
    encoder, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)

    @torch.no_grad()
    def tokens(text):
        inputs = tokenizer(prompt + text, return_tensors="pt")
        states = encoder(**inputs, output_hidden_states=True).hidden_states
        return np.delete(
            np.mean([states[n][0].numpy() for n in layers], axis=0), list(skip), axis=0
        )

    return definition.pairwise(list(map(tokens, LEFT)), list(map(tokens, RIGHT)))


@pytest.mark.parametrize(
    "name", [MINILM, "google-bert/bert-base-uncased", "FacebookAI/roberta-base"]
)
@pytest.mark.slow
def test_encoders_follow_the_definition(name):
    model = SubspaceJohnson(name)
    assert_allclose(scores(model), expected_scores(name), atol=1e-4)
    with pytest.warns(UserWarning, match="1 text is cut"):
        assert model.encode(["word " * 600]).shape[1] == model.max_seq_length <= 512


@pytest.mark.slow
def test_prompt_tokens_are_not_scored():
    name = "intfloat/e5-small-v2"
    expected = expected_scores(name, prompt="query: ", skip=(1, 2))
    found = scores(SubspaceJohnson(name), prompt="query: ")
    assert_allclose(found, expected, atol=5e-3)  # the reference keeps e5's rounding noise
    named = SubspaceJohnson(name, prompts={"query": "query: "})
    alone = (named.encode_query(texts, batch_size=1) for texts in (LEFT, RIGHT))
    assert_allclose(named.similarity_pairwise(*alone), found, atol=1e-4)


@pytest.mark.slow
def test_gpt2_with_left_padding_and_a_task_head():
    name = "openai-community/gpt2"
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    model = SubspaceJohnson.attach(AutoModelForCausalLM.from_pretrained(name), tokenizer)
    assert_allclose(scores(model), expected_scores(name), atol=1e-4)
    assert (tokenizer.padding_side, tokenizer.pad_token) == ("left", None)
    with pytest.warns(UserWarning, match="empty"):
        assert not scores(model, [""], [""]).any()


def test_static_vectors_and_unknown_words(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"[UNK]": 0, "a": 1, "b": 2, "c": 3}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    table = np.random.default_rng(0).normal(size=(4, 8)).astype("float32")
    static = SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_weights=table)])
    SubspaceJohnson.attach(static).save_pretrained(str(tmp_path))
    with pytest.warns(UserWarning, match="1 text is empty, or without a known word"):
        found = scores(SubspaceJohnson(tmp_path), ["a a b x", "x y"], ["b c", "a"])
    assert_allclose(found, [definition.johnson(table[[1, 1, 2]], table[[2, 3]]), 0], atol=1e-5)


@pytest.mark.slow
def test_a_simcse_folder_offline_with_no_declared_limit(tmp_path, monkeypatch):
    """SimCSE is a plain BERT with a pooler, saved by transformers."""
    AutoModel.from_pretrained(MINILM).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(MINILM, model_max_length=int(1e30)).save_pretrained(tmp_path)
    expected = expected_scores(MINILM)
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("used the network"))
    model = SubspaceJohnson(tmp_path)
    assert_allclose(scores(model), expected, atol=1e-4)
    assert model.max_seq_length == 512


def test_attach_shares_weights_and_changes_nothing(plain, model):
    assert next(model.parameters()) is next(plain.parameters())
    assert plain.similarity_fn_name == "cosine"
    assert plain.encode(LEFT).shape == (6, 384)


@pytest.mark.slow
def test_options_survive_saving(plain, tmp_path):
    model = SubspaceJohnson.attach(plain, layers=[1, -1])
    assert_allclose(scores(model), expected_scores(MINILM, layers=(1, -1)), atol=1e-4)
    model = SubspaceJohnson.attach(model, weights="uniform")
    model.save_pretrained(str(tmp_path))
    loaded = SubspaceJohnson(tmp_path)
    assert (loaded.layers, loaded.weights) == ((1, -1), "uniform")
    assert_allclose(scores(loaded), scores(model), atol=1e-6)
    assert_allclose(scores(SentenceTransformer(str(tmp_path))), scores(plain), atol=1e-6)
    (tmp_path / "subspace_johnson.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade st-subspace"):
        SubspaceJohnson(tmp_path)


def test_the_pooled_vector_is_the_plain_models(plain):
    model, texts = SubspaceJohnson.attach(plain, layers=2), [*LEFT, ""]
    with pytest.warns(UserWarning, match="empty"):
        found = model.encode(texts, output_value="pooled_embedding")
    assert_allclose(found, plain.encode(texts), atol=1e-5)
    assert model.encode(LEFT[0], output_value="pooled_embedding").shape == (384,)
    model.windows = True
    long = model.encode("word " * 300, output_value="pooled_embedding")
    assert np.linalg.norm(long) == pytest.approx(1, abs=1e-5)
    assert model.encode(LEFT, output_value="pooled_embedding", truncate_dim=8).shape == (6, 8)


def test_a_saved_folder_suits_older_libraries_and_its_card_runs(model, tmp_path):
    SubspaceJohnson.attach(model, layers=2).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config_sentence_transformers.json").read_text())
    assert config["similarity_fn_name"] == "cosine"
    types = [module["type"] for module in json.loads((tmp_path / "modules.json").read_text())]
    assert {name.rpartition(".")[0] for name in types} == {"sentence_transformers.models"}
    (code,) = re.findall(r"```python\n(.*?)```", (tmp_path / "README.md").read_text(), re.S)
    exec(code, names := {})
    assert names["model"].layers == (2,)


@pytest.mark.parametrize("kind", ["peft", "static"])
@pytest.mark.slow
def test_options_are_found_under_a_short_name_in_another_cache(kind, tmp_path, monkeypatch):
    home = tmp_path / "models--sentence-transformers--ours"
    folder, commit = home / "snapshots" / ("a" * 40), "a" * 40
    SubspaceJohnson.attach(KINDS[kind](), blend=0.3).save(folder, create_model_card=False)
    (home / "refs").mkdir()
    (home / "refs/main").write_text(commit)
    if kind == "peft":  # its base is looked for in the same cache
        base = Path(snapshot_download(MINILM, local_files_only=True, allow_patterns="config.json"))
        (tmp_path / base.parents[1].name).symlink_to(base.parents[1])
        shutil.copy(base / "config.json", folder)  # offline, transformers cannot do without it
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path))
    assert SubspaceJohnson("ours", local_files_only=True).blend == 0.3
    (folder / "subspace_johnson.json").unlink()
    with pytest.raises(FileNotFoundError, match=r"subspace_johnson\.json"):
        SubspaceJohnson("ours", local_files_only=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.slow
def test_only_e5s_ends_are_merged_in_half_precision(dtype):
    for name, are_merged in (("intfloat/e5-small-v2", True), (MINILM, False)):
        model = SubspaceJohnson(name, model_kwargs={"dtype": dtype})
        rows = model.encode(LEFT + RIGHT, convert_to_numpy=False)
        assert {tokens[0].equal(tokens[-1]) for tokens in rows} == {are_merged}


def test_options_are_plain_values_and_apply_or_are_refused(model, plain):
    changed = SubspaceJohnson.attach(model, layers=torch.tensor([2, 3]), softness=np.float32(0.5))
    assert json.dumps([changed.layers, changed.softness]) == "[[2, 3], 0.5]"
    assert set(FLAGS) < set(inspect.signature(SubspaceJohnson).parameters) & set(dir(model))
    with pytest.raises(TypeError, match="Set it on the model"):
        model.similarity([], [], layers=2)
    uncut = {"text": {"max_length": 4, "truncation": False}}
    with warnings.catch_warnings(record=True, action="always") as stock:
        plain.encode(LEFT[0], processing_kwargs=uncut)
    with warnings.catch_warnings(record=True, action="always") as ours:
        assert model.encode(LEFT[0], processing_kwargs=uncut).shape[1] == 7
    assert {str(one.message) for one in ours} == {str(one.message) for one in stock}


def test_a_score_does_not_depend_on_its_batch(model):
    alone = scores(model, LEFT[0], RIGHT[0])
    assert_allclose(scores(model, ["long " * 200, LEFT[0]], ["x", RIGHT[0]])[1:], alone, atol=1e-4)
    assert_allclose(scores(model, RIGHT[0], LEFT[0]), alone, atol=1e-4)
    assert_allclose(scores(model, normalize_embeddings=True)[:1], alone, atol=1e-4)
    assert_allclose(scores(model, convert_to_numpy=False)[:1], alone, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.* cut")
@pytest.mark.parametrize("start", ["", " " * 20_000])
@pytest.mark.slow
def test_only_the_start_of_a_huge_text_is_tokenized(model, start, monkeypatch):
    text, lengths = start + " ".join(LEFT) * 50_000, []
    call = type(model.tokenizer).__call__

    def noted(tokenizer, texts, **options):
        lengths.extend(map(len, texts))
        return call(tokenizer, texts, **options)

    monkeypatch.setattr(type(model.tokenizer), "__call__", noted)
    with pytest.warns(UserWarning, match="1 text is cut"):
        found = model.encode(text)
    model.score(RIGHT[0], text, idf=True)
    assert model.explain(text, RIGHT[0]).a[0].start == len(start)
    assert max(lengths) < len(text) / 40
    assert_allclose(found, model.encode(" ".join(LEFT) * 10), atol=1e-4)


def test_a_repeated_word(model):
    a, b = model.encode(["word " * 50, LEFT[0]], convert_to_numpy=False)
    found = model.similarity(a, b, span_tokens=None)
    assert_allclose(found, [[definition.johnson(a, b)]], atol=1e-4)


def test_blank_texts_score_zero_with_one_warning(model):
    with warnings.catch_warnings(record=True, action="always") as caught:
        tokens = model.encode(["", " \n", "\u200b", LEFT[0]], batch_size=1)
    assert [str(w.message)[:17] for w in caught] == ["3 texts are empty"]
    assert model.similarity(tokens, tokens).nonzero().tolist() == [[3, 3]]


def test_containers_are_read_by_position(model):
    series = pd.Series(LEFT)
    for texts in (series[series.index > 2], datasets.Dataset.from_dict({"t": LEFT[3:]})["t"]):
        assert_allclose(model.encode(texts), model.encode(LEFT[3:]), atol=1e-5)
    assert model.encode(LEFT[0]).shape == (1, 7, 384)


@pytest.mark.slow
def test_a_bfloat16_model_is_scored_in_float32(model):
    half = scores(SubspaceJohnson(MINILM, model_kwargs={"dtype": torch.bfloat16}))
    assert half.dtype == torch.float32
    assert_allclose(half, scores(model), atol=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: SubspaceJohnson.attach(model, windows="no"), "True or False"),
        (
            lambda model: model.encode("a", processing_kwargs={"text": {"padding_side": "left"}}),
            "Left padding",
        ),
        (lambda model: model.encode(["a", None]), "Row 1"),
        (lambda model: model.encode(["a"], precision="int8"), "precision"),
        (lambda model: model.encode(["a"], truncate_dim=8), "truncate_dim"),
        (lambda model: SubspaceJohnson.attach(model, layers=7), "from 0 .* to 6"),
        (lambda model: setattr(model, "similarity_fn_name", "cosine"), "one similarity"),
    ],
)
def test_refusals(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)
