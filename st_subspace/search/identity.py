"""What makes two encoders the same, as far as an index is concerned."""

import hashlib
import json
from typing import Any

import torch
from torch import Tensor

from st_subspace.sentences.model import SubspaceJohnson

_SETTINGS = ("layers", "weights", "windows", "rank_softness", "calibration")


def settings(model: SubspaceJohnson) -> dict[str, Any]:
    """As JSON values, under names that a message can use. Indexes store them: keep them stable."""
    fingerprint = model.fingerprint
    return {name: fingerprint[name] for name in _SETTINGS} | {
        "prompts": {name: prompt for name, prompt in model.prompts.items() if prompt},
        "max_seq_length": model.max_seq_length if model.depth else None,
    }


def describe(model: SubspaceJohnson) -> dict[str, Any]:
    """The settings, and digests that do not depend on what a library calls the parameters."""
    flat = (tensor.detach().cpu().contiguous().view(-1) for tensor in _parameters(model))
    parts = sorted(hashlib.sha256(t.view(torch.uint8).numpy().data).hexdigest() for t in flat)
    vocabulary = sorted(model.tokenizer.get_vocab().items())
    return settings(model) | {"parameters": _digest(parts), "vocabulary": _digest(vocabulary)}


def sample(model: SubspaceJohnson) -> Tensor:
    """A few values of each parameter: a quick way to notice that the model has been trained."""
    return torch.cat([tensor.detach().flatten()[:16] for tensor in _parameters(model)]).cpu()


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _parameters(model: SubspaceJohnson) -> list[Tensor]:
    """Not the pooler's: no token depends on them, and they are random if a checkpoint has none."""
    return [tensor for name, tensor in model[0].named_parameters() if "pooler" not in name]
