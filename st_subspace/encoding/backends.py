"""What differs between running an encoder in PyTorch and in OpenVINO."""

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import nn

from st_subspace.extras import require

_OPENVINO_REQUEST = threading.RLock()


def check_backend(backend: str, dtype: object = None) -> None:
    """Raise if the backend cannot be used, before any model is downloaded."""
    if backend == "onnx":
        raise ValueError(
            "The onnx backend needs transformers older than 4.58, and st-subspace needs version 5. "
            "Use `backend='openvino'` or `backend='torch'`."
        )
    if backend == "openvino":
        if dtype not in (None, "auto"):
            raise ValueError("OpenVINO chooses its own precision. Leave out `dtype=`.")
        require("optimum.intel", "openvino")


def is_openvino(module: Any) -> bool:
    """Tell whether a model or one of its modules runs in OpenVINO."""
    return getattr(module, "backend", None) == "openvino"


def openvino_classifier(name: str) -> Any:
    """Load a text classifier in OpenVINO, for a pipeline."""
    return require("optimum.intel", "openvino").OVModelForSequenceClassification.from_pretrained(
        name
    )


def taking_turns(model: nn.Module) -> AbstractContextManager[object]:
    """Return a lock for an OpenVINO model, which fails if two threads run it at once."""
    return _OPENVINO_REQUEST if is_openvino(model) else nullcontext()


def precision(module: nn.Module, device: torch.device) -> torch.dtype:
    """Return the least exact type that the module may compute in."""
    if is_openvino(module):
        return torch.bfloat16  # its default on processors that support it
    if torch.is_autocast_enabled(device.type):
        return torch.get_autocast_dtype(device.type)
    return next(module.parameters()).dtype


def refuse_saving_quantised(model: nn.Module) -> None:
    """Raise for a dynamically quantised model, whose packed weights safetensors cannot hold."""
    if not all(isinstance(value, torch.Tensor) for value in model.state_dict().values()):
        raise ValueError(
            "A dynamically quantised model cannot be saved, which an index needs too. Use the "
            "model as it was before quantisation. For speed, load it in bfloat16 or with "
            "`backend='openvino'`."
        )
