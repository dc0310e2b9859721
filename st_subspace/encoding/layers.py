"""A transformer's inner layers, read without leaving anything behind on it."""

import threading
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel


def hidden_states(model: PreTrainedModel, inputs: Mapping[str, Tensor]) -> list[Tensor]:
    """The embeddings and each layer's output, as `output_hidden_states=True` gives them.

    For most models, that argument installs hooks for good. They cannot be pickled, so a model that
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
    """The modules whose outputs the model declares to be its hidden states, if it declares any."""
    for part in model.modules():
        if isinstance(part, PreTrainedModel) and "hidden_states" in part.can_record_outputs:
            declared = part.can_record_outputs["hidden_states"]
            recorders = declared if isinstance(declared, list) else [declared]
            targets = (getattr(recorder, "target_class", recorder) for recorder in recorders)
            classes = tuple(target for target in targets if isinstance(target, type))
            return [module for module in part.modules() if issubclass(type(module), classes)]
    return []
