"""Run a batch through the model, and take the vectors of its scored tokens from any layers."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import PreTrainedModel

from st_subspace.encoding import backends
from st_subspace.encoding.kinds import Features, kind_of, route
from st_subspace.encoding.options import Options

_OURS = ("token_ids", "token_mask", "token_special", "token_hashes", "token_offsets")
_ROUNDING = 1e-4  # of a float32 token, relative to its length
_HALF_ROUNDING = 8  # of a half-precision token, in its type's epsilons


def token_vectors(
    model: SentenceTransformer, inputs: Features, extraction: Options, **settings: Any
) -> Features:
    """Run a batch, and return its zero-padded token vectors as `sentence_embedding`.

    The stock model's sentence embedding is returned as `pooled_embedding`.
    """
    features = {name: value for name, value in inputs.items() if name not in _OURS}
    first, *later = route(model, settings.get("task") or inputs.get("task"))
    kind = kind_of(first)
    if "token_ids" in inputs:
        ids, mask, special = inputs["token_ids"], inputs["token_mask"], inputs["token_special"]
    else:  # the caller has tokenized
        ids, mask = kind.padded_ids(inputs)
        special = torch.isin(ids, ids.new_tensor(kind.special_ids()))
    if kind.depth() and extraction.layers != (-1,):
        output, tokens = _from_layers(first, later, features, extraction.layers)
    else:
        with backends.taking_turns(first):
            output = SentenceTransformer.forward(model, features, **settings)
        tokens = kind.tokens(output, ids)
    tokens = _merge_ends(tokens.float(), mask, special, backends.precision(first, tokens.device))
    if extraction.calibration:
        tokens = extraction.calibration(tokens, ids)
    if "token_hashes" in inputs:
        tokens = _separate_unknown_words(tokens, inputs["token_hashes"])
    tokens = tokens.where(mask[:, :, None], 0)
    return {
        "sentence_embedding": tokens,
        "token_embeddings": tokens,
        "attention_mask": mask,
        "input_ids": ids,
        "pooled_embedding": output.get("sentence_embedding"),
        "token_special": special,
        "token_offsets": inputs.get("token_offsets"),
    }


def _from_layers(
    first: Any, later: list[nn.Module], features: Features, layers: tuple[int, ...]
) -> tuple[Features, Tensor]:
    """Return the stock output, and the token vectors averaged over `layers`.

    If a `later` module projects the tokens, it is applied to that average too.
    """

    def finished(tokens: Tensor, **others: Any) -> Features:
        return nn.Sequential(*later)(features | {"token_embeddings": tokens} | others)

    names = [name for name in first.tokenizer.model_input_names if name in features]
    states = hidden_states(first.model, {name: features[name] for name in names})
    mean = torch.stack([states[layer].float() for layer in layers]).mean(0)
    # The stock module passes all layers on only if its configuration asks for them.
    everything = {"all_layer_embeddings": states} if first.config.output_hidden_states else {}
    output = finished(states[-1], **everything)
    if output["token_embeddings"] is states[-1]:
        return output, mean
    return output, finished(mean.to(states[-1].dtype))["token_embeddings"]


def _separate_unknown_words(tokens: Tensor, hashes: Tensor) -> Tensor:
    """Turn each unknown token in a random direction that its hash decides, keeping its length.

    An encoder gives all unknown words about the same vector, so they would match each other.
    Leaving them out would make texts that differ only in such words exact duplicates.
    """
    is_unknown = hashes != 0
    if not is_unknown.any():
        return tokens
    seeds, rows = hashes[is_unknown].unique(return_inverse=True)
    draws = [np.random.default_rng(seed).normal(size=tokens.shape[2]) for seed in seeds.tolist()]
    directions = normalize(tokens.new_tensor(np.stack(draws, dtype=np.float32)))[rows]
    lengths = tokens[is_unknown].detach().norm(dim=1, keepdim=True)
    return tokens.index_put((is_unknown,), directions * lengths)


def _merge_ends(tokens: Tensor, mask: Tensor, special: Tensor, precision: torch.dtype) -> Tensor:
    """Make each text's last token a copy of its first, where they differ by rounding alone.

    e5 gives [CLS] and [SEP] one vector. The noise between them would add a random direction to the
    span: always in half precision, and in float32 from one batch to the next.
    """
    rows, ends = torch.arange(len(tokens), device=tokens.device), mask.cumsum(1).argmax(1)
    first, last = tokens[:, 0], tokens[rows, ends]
    # Two words can be as close as half precision rounds, so only special tokens get that margin.
    margin = max(_ROUNDING, _HALF_ROUNDING * torch.finfo(precision).eps)
    tolerance = torch.where(special[:, 0] & special[rows, ends], margin, _ROUNDING)
    same = (first - last).norm(dim=1) < tolerance * first.norm(dim=1)
    return tokens.index_put((rows, ends), first.where(same[:, None], last))


def hidden_states(model: PreTrainedModel, inputs: Mapping[str, Tensor]) -> list[Tensor]:
    """Return the embeddings and each layer's output, as `output_hidden_states=True` does.

    For most models, that argument installs lasting hooks. They cannot be pickled, so a model that
    shares the encoder could no longer start its workers. The hooks here last for one call.
    """
    blocks = _blocks(model)
    if not blocks:
        return list(model(**inputs, output_hidden_states=True).hidden_states)
    states: list[Tensor] = []
    caller = threading.get_ident()

    def keep(_: nn.Module, arguments: tuple[Tensor, ...], output: Any) -> None:
        if threading.get_ident() == caller:
            if not states:
                states.append(arguments[0])
            states.append(output[0] if isinstance(output, tuple) else output)

    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(keep))
        last = model(**inputs).last_hidden_state
    return [*states[:-1], last]  # the last one comes after the final normalisation, if any


def _blocks(model: PreTrainedModel) -> list[nn.Module]:
    """Return the modules whose outputs the model declares to be its hidden states."""
    for part in model.modules():
        if isinstance(part, PreTrainedModel) and "hidden_states" in part.can_record_outputs:
            declared = part.can_record_outputs["hidden_states"]
            recorders = declared if isinstance(declared, list) else [declared]
            targets = (getattr(recorder, "target_class", recorder) for recorder in recorders)
            classes = tuple(target for target in targets if isinstance(target, type))
            return [module for module in part.modules() if issubclass(type(module), classes)]
    return []
