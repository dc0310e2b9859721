"""What makes two loaded encoders the same. Indexes store these values, so keep them stable."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling
from torch import Tensor, nn

from st_subspace.encoding.kinds import TransformerKind, input_modules, kind_of
from st_subspace.files.cache import digest


@dataclass(frozen=True)
class Identity:
    """Under names that a message can use. No digest depends on what a library calls a part."""

    parameters: str
    vocabulary: str
    later_parameters: str
    prompts: dict[str, str]
    max_seq_length: int | None
    tokenizing: str  # each route's limits and template

    def digest(self) -> str:
        return digest(asdict(self))


def identify(model: SentenceTransformer) -> Identity:
    """This reads every weight. `sample` is the quick way to notice a change."""
    first, *later = model
    kinds = list(map(kind_of, input_modules(model)))
    correction = getattr(model, "correction", "")  # a symmetric model reads other words
    return Identity(
        parameters=tensors_digest(_parameters([first])),
        vocabulary=digest(kinds[0].vocabulary()) + correction,
        later_parameters=tensors_digest(_parameters(later)),
        prompts={name: prompt for name, prompt in model.prompts.items() if prompt},
        max_seq_length=model.max_seq_length
        if isinstance(kind_of(first), TransformerKind)
        else None,
        tokenizing=digest(_tokenizing(model)),
    )


def sample(model: SentenceTransformer) -> Tensor:
    """Return the first row and the first column of each parameter, which any training changes.

    Every row counts, because training an embedding table changes only the rows of its tokens.
    """
    by_device: dict[torch.device, list[Tensor]] = {}  # a `device_map` spreads them
    for _, _, tensor in _named_parameters(model):
        if not tensor.is_meta and tensor.numel():  # an offloaded weight cannot be trained
            values = tensor.detach()
            if values.ndim > 1:
                parts = [values[0].flatten(), values.flatten(1)[:, 0]]
            else:
                parts = [values.flatten()]
            by_device.setdefault(tensor.device, []).extend(parts)
    return torch.cat([torch.zeros(0), *(torch.cat(parts).cpu() for parts in by_device.values())])


def pooling_digest(model: SentenceTransformer) -> str:
    """With the `Identity`, this decides the pooled vector."""
    return digest([identify(model).digest(), list(map(repr, model)), model.default_prompt_name])


def pooling_modes(model: SentenceTransformer) -> list[object]:
    """Return the settings that decide the pooled vector, besides the weights."""
    poolings = (module for module in model.modules() if isinstance(module, Pooling))
    modes = {(str(pooling.pooling_mode), pooling.include_prompt) for pooling in poolings}
    return [*sorted(modes)]


def tensors_digest(tensors: Iterable[Tensor]) -> str:
    flat = (tensor.detach().cpu().contiguous().view(-1).view(torch.uint8) for tensor in tensors)
    return digest(sorted(hashlib.sha256(values.numpy().data).hexdigest() for values in flat))


def _tokenizing(model: SentenceTransformer) -> list[object]:
    return [
        [
            [kind.limit({"task": task}) for task in ("query", "document")],
            getattr(kind.module.tokenizer, "chat_template", None),
        ]
        for kind in map(kind_of, input_modules(model))
    ]


def _parameters(modules: Iterable[nn.Module]) -> Iterator[Tensor]:
    """With their values, also where a `device_map` has offloaded them."""
    for module, name, tensor in _named_parameters(modules):
        if tensor.is_meta:
            from accelerate.utils import align_module_device  # which every `device_map` needs

            owner, _, own_name = name.rpartition(".")
            with align_module_device(module.get_submodule(owner), torch.device("cpu")):
                tensor = module.get_submodule(owner).get_parameter(own_name).detach().clone()
        yield tensor


def _named_parameters(modules: Iterable[nn.Module]) -> Iterator[tuple[nn.Module, str, Tensor]]:
    """Those that tokens depend on. A pooler's are random if the checkpoint has none."""
    for module in modules:
        idle = tuple(_idle_adapters(module))
        for name, tensor in module.named_parameters():
            if "pooler" not in name and not f"{name}.".startswith(idle):
                yield module, name, tensor


def _idle_adapters(module: nn.Module) -> Iterator[str]:
    """How the parameters' names start, for the PEFT adapters that are loaded but not in use."""
    layer: Any
    for path, layer in module.named_modules():
        for holder in getattr(type(layer), "adapter_layer_names", ()):
            active = () if layer.disable_adapters else layer.active_adapters
            adapters = attrgetter(holder)(layer)
            yield from (f"{path}.{holder}.{name}." for name in adapters if name not in active)
