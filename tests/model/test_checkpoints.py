"""An attached model keeps what the trainer needs to reload a checkpoint and to write a card."""

import json

import pytest
import torch
from datasets import Dataset
from safetensors.torch import load_file
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerModelCardData,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from transformers import AutoModel, AutoTokenizer, BertConfig, BertForMaskedLM, BertModel

from st_subspace import SubspaceJohnson, losses
from tests.samples import LEFT, MINILM, RIGHT

SIZES = {"hidden_size": 32, "intermediate_size": 32}
SIZES |= {"num_hidden_layers": 1, "num_attention_heads": 2}
CODE = """
from transformers import BertConfig, BertModel

class CustomConfig(BertConfig):
    model_type = "custom-bert"

class CustomModel(BertModel):
    config_class = CustomConfig
"""


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MINILM)


@pytest.fixture(scope="module")
def with_code(tmp_path_factory, tokenizer):
    """The folder of an encoder that loads only with trust_remote_code."""
    folder = tmp_path_factory.mktemp("custom")
    BertModel(BertConfig(**SIZES)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "custom.py").write_text(CODE)
    config = json.loads((folder / "config.json").read_text())
    classes = {"AutoConfig": "custom.CustomConfig", "AutoModel": "custom.CustomModel"}
    config |= {"model_type": "custom-bert", "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def check_best_checkpoint_is_loaded(model, folder):
    settings = SentenceTransformerTrainingArguments(
        folder,
        max_steps=2,
        learning_rate=1e-3,
        eval_strategy="steps",
        eval_steps=1,
        save_steps=1,
        save_only_model=True,
        load_best_model_at_end=True,
        metric_for_best_model="loss",
        greater_is_better=True,  # so that the first checkpoint is the best
        use_cpu=True,
        report_to="none",
    )
    pairs = Dataset.from_dict({"a": LEFT, "b": RIGHT, "label": [0.0] * 6})
    loss = losses.CosineSimilarityLoss(model)
    SentenceTransformerTrainer(model, settings, pairs, pairs, loss=loss).train()
    name = "embeddings.word_embeddings.weight"
    first, last = (load_file(folder / f"checkpoint-{n}/model.safetensors")[name] for n in (1, 2))
    assert not torch.equal(first, last)
    assert torch.equal(model.transformers_model.state_dict()[name], first)


@pytest.mark.slow
def test_trust_in_remote_code_is_inherited(with_code, tmp_path):
    plain = SentenceTransformer(with_code, trust_remote_code=True, device="cpu")
    check_best_checkpoint_is_loaded(SubspaceJohnson.attach(plain), tmp_path)


@pytest.mark.slow
def test_trust_is_asked_for_and_never_assumed(with_code, tokenizer, model, tmp_path):
    assert not model.trust_remote_code
    encoder = AutoModel.from_pretrained(with_code, trust_remote_code=True)
    with pytest.raises(ValueError, match="pass trust_remote_code=True"):
        check_best_checkpoint_is_loaded(SubspaceJohnson.attach(encoder, tokenizer), tmp_path)
    trusted = SubspaceJohnson.attach(encoder, tokenizer, trust_remote_code=True)
    check_best_checkpoint_is_loaded(trusted, tmp_path)


@pytest.mark.slow
def test_an_encoder_without_a_pooler_is_reloaded(tokenizer, tmp_path):
    model = SubspaceJohnson.attach(BertForMaskedLM(BertConfig(**SIZES)), tokenizer)
    check_best_checkpoint_is_loaded(model, tmp_path)


def test_the_card_and_the_mode_are_inherited(plain):
    card = SentenceTransformerModelCardData(language="en", license="mit", local_files_only=True)
    source = SubspaceJohnson.attach(plain, model_card_data=card).eval()
    attached = SubspaceJohnson.attach(source)
    copied = attached.model_card_data
    assert (copied.language, copied.license, copied.local_files_only) == (["en"], "mit", True)
    assert copied.model is attached
    assert copied.tags is not card.tags
    assert not attached.training
