"""Turn what a user already has into sentence-transformers modules that are safe to adjust."""

import copy
import inspect
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel, PreTrainedModel

# A fast tokenizer keeps its padding and truncation as state, and calls here differ in both.
TOKENIZING = threading.RLock()
_CHARACTERS_COUNTED = 200_000
_CHARACTERS_PER_TOKEN = 32  # far more than usual, so that ordinary texts are tokenized once


def shared_modules(model: SentenceTransformer) -> OrderedDict[str, nn.Module]:
    """The model's modules with the same weights, but a tokenizer and settings of their own."""
    modules = OrderedDict((name, copy.copy(module)) for name, module in model.named_children())
    for module in modules.values():
        if isinstance(module, Transformer):
            module.processor = copy.deepcopy(module.processor)
            module.processing_kwargs = copy.deepcopy(module.processing_kwargs)
    return modules


def drop_capturing_hooks(model: nn.Module) -> None:
    """Reading inner layers leaves hooks that cannot go to a worker. transformers adds them anew."""
    for module in model.modules():
        vars(module).pop("_output_capturing_hooks_installed", None)
        for key, hook in list(module._forward_hooks.items()):
            if getattr(hook, "__name__", "") == "output_capturing_hook":
                del module._forward_hooks[key]


def register_capturing(model: nn.Module) -> None:
    """A process can read a class's inner layers only once it has made one. A worker has not."""
    for module in model.modules():
        if isinstance(module, PreTrainedModel):
            with torch.device("meta"):
                type(module)(copy.deepcopy(module.config))


def wrapped_modules(model: PreTrainedModel, tokenizer: Any) -> list[nn.Module]:
    """Stock modules around a loaded Hugging Face model, without its task head."""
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


def prepare_for_tokens(module: Transformer) -> None:
    """Make each text's token vectors independent of the batch that it is in."""
    tokenizer = module.tokenizer
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes one up, silently
        raise FileNotFoundError(
            f"The tokenizer of {tokenizer.name_or_path} has no words. Restore its tokenizer.json."
        )
    tokenizer.padding_side = "right"  # GPT-2 counts positions through left padding
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token
    module.unpad_inputs = False  # flash attention would return the batch as one long row
    limit = getattr(module.model.config, "max_position_embeddings", -1)
    if limit > 0:
        positions = getattr(getattr(module.model, "embeddings", None), "position_embeddings", None)
        padding = getattr(positions, "padding_idx", None)  # RoBERTa's positions start after it
        reserved = 0 if padding is None else padding + 1
        module.max_seq_length = min(module.max_seq_length, limit - reserved)


def readable_span(module: Transformer, text: str, limit: int) -> tuple[int, int]:
    """Enough of a long text to fill `limit` tokens, since a tokenizer reads all before it cuts."""
    size = _CHARACTERS_PER_TOKEN * limit
    while size < len(text):
        start = len(text) - size if module.tokenizer.truncation_side == "left" else 0
        # With tokens to spare, because those at the edge may differ from the whole text's.
        if count_tokens(module, [text[start : start + size]], "")[0] > 2 * limit:
            return start, start + size
        size *= 4
    return 0, len(text)


def token_ids(module: Any, texts: Sequence[str], prompt: str = "") -> Iterator[list[int]]:
    """Each text's tokens, before the model's cut. A huge text is known by its start."""
    options = {"verbose": False, "return_attention_mask": False, "return_token_type_ids": False}
    for start in range(0, len(texts), 256):
        chunk = [prompt + text[:_CHARACTERS_COUNTED] for text in texts[start : start + 256]]
        if isinstance(module, Transformer):
            with TOKENIZING:
                ids = module.tokenizer(chunk, **options)["input_ids"]
            yield from ids
        else:
            yield from (
                e.ids for e in module.tokenizer.encode_batch(chunk, add_special_tokens=False)
            )


def count_tokens(module: nn.Module, texts: Sequence[str], prompt: str) -> list[int]:
    """A model that is not a transformer is never padded or cut, so its texts count 0."""
    if not isinstance(module, Transformer):
        return [0] * len(texts)
    return list(map(len, token_ids(module, texts, prompt)))


def pooling_copy(model: SentenceTransformer) -> SentenceTransformer:
    """A plain SentenceTransformer with the same weights, whatever class `model` is."""
    if not isinstance(model, SentenceTransformer):
        raise TypeError(
            f"Expected a name, a folder or a SentenceTransformer, not {type(model).__name__}."
        )
    plain = SentenceTransformer(modules=shared_modules(model), device=str(model.device))
    if isinstance(plain[0], Transformer):
        prepare_for_tokens(plain[0])
    return plain


def input_embeddings(
    model: str | SentenceTransformer, options: dict[str, str]
) -> tuple[Tensor, Any]:
    """A model's table of token vectors, and its tokenizer."""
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
