"""What several parts need to know of a neural network. This module does not import torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# These architectures number their positions from the padding token's id plus one. The list is
# for exported models, whose embedding layer cannot be inspected.
_ROBERTA_TYPES = frozenset({"roberta", "xlm-roberta", "camembert", "mpnet", "ibert", "esm"})


def position_limit(network: Any) -> int | None:
    """Return the most tokens that a transformers model takes, whatever its tokenizer says."""
    config = network.config.get_text_config()
    positions: int = getattr(config, "max_position_embeddings", None) or 0
    if positions <= 0:
        return None
    if not hasattr(network, "named_modules"):
        is_roberta = config.model_type in _ROBERTA_TYPES
        return positions - config.pad_token_id - 1 if is_roberta else positions
    for name, module in network.named_modules():
        padding = getattr(module, "padding_idx", None)
        if name.endswith("position_embeddings") and padding is not None:
            return positions - int(padding) - 1  # RoBERTa's positions start after the padding's
    return positions


@contextmanager
def without_dropout(network: Any) -> Iterator[None]:
    """Leave training mode for a while, and then restore the mode of each module."""
    modules = network.modules() if hasattr(network, "modules") else ()  # OpenVINO has none
    training = [module for module in modules if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
