"""What makes two loaded encoders the same. Indexes store these values, so keep them stable."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from operator import attrgetter
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
from torch import Tensor, nn

from st_subspace.encoding.backends import is_openvino
from st_subspace.encoding.checkpoint import Checkpoint, graph_constants, tensor_hash
from st_subspace.encoding.kinds import TransformerKind, input_modules, kind_of
from st_subspace.saving.cache import digest


@dataclass(frozen=True)
class Identity:
    """Hashes and settings that tell one encoder from another. Errors show the fields' names.

    No hash depends on what a library calls a part of the model.
    """

    parameters: str
    vocabulary: str
    later_parameters: str
    prompts: dict[str, str]
    max_seq_length: int | None
    tokenizing: str  # each route's limits and template

    def digest(self) -> str:
        return digest(asdict(self))


def identify(model: SentenceTransformer) -> Identity:
    """Return the identity of the weights in their present type and backend.

    This reads every weight. `sample` is the quick way to notice a change.
    """
    first, *later = model
    kinds = list(map(kind_of, input_modules(model)))
    correction = getattr(model, "correction", "")  # a symmetric model reads other words
    is_transformer = isinstance(kind_of(first), TransformerKind)
    return Identity(
        parameters=_digest_of([first], {}),
        vocabulary=digest(kinds[0].vocabulary()) + correction,
        later_parameters=_digest_of(later, {}),
        prompts={name: prompt for name, prompt in model.prompts.items() if prompt},
        max_seq_length=model.max_seq_length if is_transformer else None,
        tokenizing=digest(_tokenizing(model)),
    )


def identities(model: SentenceTransformer) -> list[Identity]:
    """Return the identity of the model's checkpoint, and then that of its weights if it differs.

    New spans carry the first, which is the same in every dtype and backend. Spans that were made
    where the checkpoint was unknown, or by release 0.3, carry the second.
    """
    exact, checkpoint, (first, *later) = identify(model), Checkpoint(model), model
    digests = [exact.parameters, exact.later_parameters]
    if dtypes := {tensor.dtype for *_, tensor in _named_parameters(model)} - {torch.float32}:
        float32_hashes = checkpoint.float32_hashes(dtypes)
        digests = [_digest_of(modules, float32_hashes) for modules in ([first], later)]
    if is_openvino(first) and (hashes := checkpoint.hashes_in_graph(graph_constants(first))):
        digests[0] = digest(sorted(hashes))
    originals = checkpoint.original_digests()
    parameters, later_parameters = (originals.get(value, value) for value in digests)
    shared = replace(exact, parameters=parameters, later_parameters=later_parameters)
    return [shared] if shared == exact else [shared, exact]


def conversion_record(model: SentenceTransformer, shared: Identity) -> dict[str, str]:
    """Map the digests that a saved copy of the model will have to those of its checkpoint."""
    first, *later = model
    record = {}
    for modules, original in ([first], shared.parameters), (later, shared.later_parameters):
        hashes = [tensor_hash(tensor.float()) for tensor in _parameters(modules)]
        record[digest(sorted(hashes + _graph_hashes(modules)))] = original
    return {saved: original for saved, original in record.items() if saved != original}


def sample(model: SentenceTransformer) -> Tensor:
    """Return the first row and the first column of each parameter, which any training changes.

    Every row counts, because training an embedding table changes only the rows of its tokens.
    """
    by_device: dict[torch.device, list[Tensor]] = {}  # a `device_map` spreads them
    with torch.no_grad():
        for _, _, tensor in _named_parameters(model):
            if tensor.is_meta or not tensor.numel():  # an offloaded weight cannot be trained
                continue
            parts = by_device.setdefault(tensor.device, [])
            if tensor.ndim < 2:
                parts.append(tensor if tensor.ndim else tensor[None])
            else:
                matrix = tensor if tensor.ndim == 2 else tensor.flatten(1)
                parts += matrix.select(0, 0), matrix.select(1, 0)
        samples = [torch.cat(parts).cpu() for parts in by_device.values()]
    return torch.cat([torch.zeros(0), *samples])


def pooling_digest(model: SentenceTransformer) -> str:
    """Return a hash of everything that decides the model's pooled vectors."""
    return digest([identify(model).digest(), list(map(repr, model)), model.default_prompt_name])


def pooling_modes(model: SentenceTransformer) -> list[object]:
    """Return the settings that decide the pooled vector, besides the weights."""
    poolings = (module for module in model.modules() if isinstance(module, Pooling))
    modes = {(str(pooling.pooling_mode), pooling.include_prompt) for pooling in poolings}
    return [*sorted(modes)]


def tensors_digest(tensors: Iterable[Tensor]) -> str:
    """Return one hash for several tensors, whatever their order."""
    return digest(sorted(map(tensor_hash, tensors)))


def _digest_of(modules: list[nn.Module], replacements: dict[str, str]) -> str:
    """Return one hash for the modules' weights, after replacing some tensors' hashes."""
    hashes = [replacements.get(value, value) for value in map(tensor_hash, _parameters(modules))]
    return digest(sorted(hashes + _graph_hashes(modules)))


def _graph_hashes(modules: list[nn.Module]) -> list[str]:
    """Return the hashes of OpenVINO graphs' constants, which stand in for torch parameters."""
    parts = (part for module in modules for part in module.modules())
    return [value for part in parts if is_openvino(part) for value in graph_constants(part)]


def _tokenizing(model: SentenceTransformer) -> list[object]:
    """Return each route's length limits and chat template."""
    return [
        [
            [kind.limit({"task": task}) for task in ("query", "document")],
            getattr(kind.module.tokenizer, "chat_template", None),
        ]
        for kind in map(kind_of, input_modules(model))
    ]


def _parameters(modules: Iterable[nn.Module]) -> Iterator[Tensor]:
    """Yield the modules' weights, and load any that a `device_map` has offloaded."""
    for module, name, tensor in _named_parameters(modules):
        if tensor.is_meta:
            from accelerate.utils import align_module_device  # which every `device_map` needs

            owner, _, parameter_name = name.rpartition(".")
            with align_module_device(module.get_submodule(owner), torch.device("cpu")):
                tensor = module.get_submodule(owner).get_parameter(parameter_name).detach().clone()
        yield tensor


def _named_parameters(modules: Iterable[nn.Module]) -> Iterator[tuple[nn.Module, str, Tensor]]:
    """Yield the weights that affect token vectors, each with its module and its name.

    A pooler layer is skipped, since its weights are random if the checkpoint has none.
    """
    for module in modules:
        # Looking for adapters would add a twentieth to the time of each search.
        is_without_adapters = isinstance(module, Transformer) and not hasattr(
            module.model, "peft_config"
        )
        idle = () if is_without_adapters else tuple(_idle_adapters(module))
        for name, tensor in module.named_parameters():
            if "pooler" not in name and not f"{name}.".startswith(idle):
                yield module, name, tensor


def _idle_adapters(module: nn.Module) -> Iterator[str]:
    """Yield the name prefixes of the PEFT adapters that are loaded but not in use."""
    layer: Any
    for path, layer in module.named_modules():
        for holder in getattr(type(layer), "adapter_layer_names", ()):
            active = () if layer.disable_adapters else layer.active_adapters
            adapters = attrgetter(holder)(layer)
            yield from (f"{path}.{holder}.{name}." for name in adapters if name not in active)
