"""What makes two loaded encoders the same. Indexes store these values, so keep them stable."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import torch
import xxhash
from sentence_transformers import SentenceTransformer
from torch import Tensor, nn

from st_subspace.encoding.kinds import TransformerKind, kind_of
from st_subspace.encoding.routes import input_modules
from st_subspace.files.digests import digest

_SAMPLED = 16
_sha256_by_checksum: dict[bytes, str] = {}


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
    return Identity(
        parameters=tensors_digest(_parameters([first])),
        vocabulary=digest(kinds[0].vocabulary()),
        later_parameters=tensors_digest(_parameters(later)),
        prompts={name: prompt for name, prompt in model.prompts.items() if prompt},
        max_seq_length=model.max_seq_length
        if isinstance(kind_of(first), TransformerKind)
        else None,
        tokenizing=digest(_tokenizing(model)),
    )


def sample(model: SentenceTransformer) -> Tensor:
    """A few values of each parameter, which any training changes."""
    return torch.cat([tensor.detach().flatten()[:_SAMPLED] for tensor in _parameters(model)]).cpu()


def pooling_digest(model: SentenceTransformer) -> str:
    """With the `Identity`, this decides the pooled vector."""
    return digest([identify(model).digest(), list(map(repr, model)), model.default_prompt_name])


def tensors_digest(tensors: Iterable[Tensor]) -> str:
    flat = (tensor.detach().cpu().contiguous().view(-1).view(torch.uint8) for tensor in tensors)
    return digest(sorted(_sha256(values.numpy().data) for values in flat))


def _sha256(content: memoryview) -> str:
    """The same weights are asked about often, and a checksum knows them again far sooner."""
    checksum = xxhash.xxh3_128_digest(content)
    if checksum not in _sha256_by_checksum:
        _sha256_by_checksum[checksum] = hashlib.sha256(content).hexdigest()
    return _sha256_by_checksum[checksum]


def _tokenizing(model: SentenceTransformer) -> list[object]:
    return [
        [
            [kind.limit({"task": task}) for task in ("query", "document")],
            getattr(kind.module.tokenizer, "chat_template", None),
        ]
        for kind in map(kind_of, input_modules(model))
    ]


def _parameters(modules: Iterable[nn.Module]) -> list[Tensor]:
    """Not the pooler's: no token depends on them, and they are random if a checkpoint has none."""
    named = (parameter for module in modules for parameter in module.named_parameters())
    return [tensor for name, tensor in named if "pooler" not in name]
