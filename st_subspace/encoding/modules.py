"""A model's modules: taken from what a user has, made safe to adjust, and named when saved."""

import copy
import inspect
import json
import re
import tempfile
from collections import OrderedDict
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Router, Transformer
from torch import Tensor, nn
from transformers import (
    AutoModel,
    AutoTokenizer,
    BertConfig,
    BertModel,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from st_subspace.encoding.networks import position_limit
from st_subspace.saving.folders import check_file

Placed = TypeVar("Placed", SentenceTransformer, PreTrainedModel)

_STOCK_CLASS = re.compile(
    r'"sentence_transformers\.(?:base|sentence_transformer)\.modules\.\w+\.'
    r'(Transformer|Pooling|Normalize|Dense|Router|StaticEmbedding)"'
)
_NEEDED = {
    "Transformer": ("sentence_bert_config.json", "tokenizer_config.json"),
    "StaticEmbedding": ("tokenizer.json",),
    "Router": ("router_config.json",),
    "Pooling": ("config.json",),
    "Dense": ("config.json",),
}


def shared_modules(model: nn.Sequential) -> OrderedDict[str, nn.Module]:
    """Return copies of the model's modules that share its weights, but not its tokenizer."""
    return OrderedDict((name, _shared(module)) for name, module in model.named_children())


def shared_arguments(model: Any) -> dict[str, Any]:
    """Return the constructor's arguments with which another model behaves like this one."""
    names = "backend", "prompts", "default_prompt_name", "trust_remote_code"
    return {"device": str(model.device)} | {name: getattr(model, name) for name in names}


def copy_card(card: Any, card_class: type | None = None) -> Any:
    """Copy a model card's base model and what a user put on it, but not its training logs."""
    details = {field.name: getattr(card, field.name) for field in fields(card) if field.init}
    duplicate = (card_class or type(card))(**copy.deepcopy(details))
    duplicate.base_model, duplicate.base_model_revision = card.base_model, card.base_model_revision
    return duplicate


def rename_card(card: Any, suffix: str) -> None:
    """Add `suffix` to a card's names, so that caches do not reuse the original model's results.

    mteb caches by the model's name, and `mine_hard_negatives` by that of the base model.
    """
    base_model = card.base_model or "local/model"
    card.model_name = (card.model_name or base_model) + suffix
    card.base_model = base_model + suffix


def _shared(module: nn.Module) -> nn.Module:
    """Copy one module, so that its settings can change while its weights stay shared."""
    if isinstance(module, Router):
        branches = module.sub_modules.items()
        routes = {name: list(map(_shared, branch)) for name, branch in branches}
        return Router(routes, module.default_route, module.allow_empty_key, module.route_mappings)
    module = copy.copy(module)
    if isinstance(module, Transformer):
        module.processor = copy.deepcopy(module.processor)
        module.processing_kwargs = copy.deepcopy(module.processing_kwargs)
    return module


def wrapped_modules(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> list[nn.Module]:
    """Return stock modules around a loaded Hugging Face model, without its task head."""
    encoder = model.base_model
    if "decoder_input_ids" in inspect.signature(encoder.forward).parameters:
        raise ValueError(
            f"{type(model).__name__} is an encoder with a decoder. Pass the model's name, or its "
            "encoder-only class, such as T5EncoderModel."
        )
    # `Transformer` only loads from a path. It gets a tiny stand-in, and then the real model, so
    # that the real weights are never written or copied.
    with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng(devices=[]):
        sizes = ("vocab_size", "hidden_size", "intermediate_size", "num_attention_heads")
        BertModel(BertConfig(num_hidden_layers=1, **dict.fromkeys(sizes, 1))).save_pretrained(
            folder
        )
        tokenizer.save_pretrained(folder)
        module = Transformer(folder, processor_kwargs={"trust_remote_code": False})
    module.model = encoder
    module.processor = copy.deepcopy(tokenizer)
    module.model_forward_params = set(inspect.signature(encoder.forward).parameters)
    return [module, Pooling(module.get_embedding_dimension(), "mean")]


def prepare_for_tokens(model: SentenceTransformer) -> None:
    """Make each text's token vectors independent of the batch that it is in."""
    for module in model.modules():
        if isinstance(module, Transformer) and module.tokenizer is not None:
            _prepare(module)


def refuse_late_interaction(name: str) -> NoReturn:
    """Raise the error for a ColBERT model called `name`."""
    raise ValueError(
        f"{name} is a ColBERT model, whose tokens mean little without its head and its markers for "
        "queries and documents. Use it with sentence-transformers' MultiVectorEncoder, and give "
        "SubspaceJohnson a sentence encoder, such as 'all-MiniLM-L6-v2'."
    )


def placed(model: Placed, device: str | torch.device | None) -> Placed:
    """Return the model, or a copy if it is wanted on another device, so that it never moves."""
    is_there = device is None or torch.empty(0, device=device).device == model.device
    return model if is_there else copy.deepcopy(model)


def _prepare(module: Transformer) -> None:
    """Set right padding and a safe length limit, and refuse a model that cannot be used."""
    config = module.model.config
    if "HF_ColBERT" in (config.architectures or ()):
        refuse_late_interaction(config.name_or_path)
    tokenizer = module.tokenizer
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes one up, silently
        raise FileNotFoundError(
            f"The tokenizer of {tokenizer.name_or_path} has no words. Restore its tokenizer.json."
        )
    tokenizer.padding_side = "right"  # GPT-2 counts positions through left padding
    for section in module.processing_kwargs.values():
        section.pop("padding_side", None)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token
    module.unpad_inputs = False  # flash attention would return the batch as one long row
    if limit := position_limit(module.model):
        module.max_seq_length = min(module.max_seq_length, limit)


def pooling_copy(model: SentenceTransformer) -> SentenceTransformer:
    """Return a plain SentenceTransformer that shares the weights of `model`."""
    if not isinstance(model, SentenceTransformer):
        raise TypeError(
            f"Expected a name, a folder or a SentenceTransformer, not {type(model).__name__}."
        )
    plain = SentenceTransformer(modules=shared_modules(model), device=str(model.device))
    prepare_for_tokens(plain)
    return plain


def input_embeddings(
    model: str | SentenceTransformer, options: dict[str, str]
) -> tuple[Tensor, PreTrainedTokenizerBase]:
    """Return a model's input embedding matrix and its tokenizer."""
    if isinstance(model, str):
        encoder = AutoModel.from_pretrained(model, trust_remote_code=False, **options)
        tokenizer = AutoTokenizer.from_pretrained(model, trust_remote_code=False, **options)
    else:
        encoder, tokenizer = model.transformers_model, model.tokenizer
    if encoder is None:
        raise ValueError(
            "This model has no transformer to take input embeddings from. Use kind='pooled'."
        )
    return encoder.get_input_embeddings().weight.detach().float().cpu(), tokenizer


def use_lasting_names(folder: Path) -> None:
    """Rewrite a saved folder to name stock modules as hub models do.

    The modules' real import paths change from one release of sentence-transformers to the next.
    """
    for path in [folder / "modules.json", *folder.rglob("router_config.json")]:
        path.write_text(_STOCK_CLASS.sub(r'"sentence_transformers.models.\1"', path.read_text()))


def module_files(folder: Path) -> list[str]:
    """List the files that a saved model's modules need, for a folder that has no such list."""
    check_file(folder / "modules.json")
    files = []
    for module in json.loads((folder / "modules.json").read_bytes()):
        module_folder, kind = folder / module["path"], module["type"].rpartition(".")[2]
        present = [
            path.name
            for path in (*module_folder.glob("*.json"), *module_folder.glob("*.safetensors"))
        ]
        names = [*_NEEDED.get(kind, ()), *present]
        if kind == "Transformer" and "adapter_config.json" not in present:
            names.append("config.json")
        if kind == "Transformer" and not any(
            [*module_folder.glob("vocab.*"), *module_folder.glob("*.model")]
        ):
            names.append("tokenizer.json")
        files += [str(Path(module["path"], name)) for name in names]
    return files
