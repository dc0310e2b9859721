"""Trace a model's weights back to the checkpoint that it was loaded from.

A model in half precision or in OpenVINO holds converted copies of a checkpoint's tensors. A tensor
counts as unchanged only if converting the checkpoint's tensor again gives the same bytes. So
training is always noticed, and a wrong guess at the checkpoint's folder does no harm.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub.errors import HfHubHTTPError
from safetensors import SafetensorError, safe_open
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import load_file_path
from torch import Tensor

from st_subspace.encoding.backends import is_openvino
from st_subspace.encoding.kinds import input_modules

MODEL_MANIFEST = "subspace_johnson.json"
_FLOAT_TYPES = torch.float32, torch.bfloat16, torch.float16
# An exported graph also has small constants that are not weights, such as shapes and positions.
_LEAST_SHARE_OF_GRAPH = 0.99


def tensor_hash(tensor: Tensor) -> str:
    """Return the SHA-256 of a tensor's bytes."""
    values = tensor.detach().cpu().contiguous().view(-1).view(torch.uint8)
    return hashlib.sha256(values.numpy().data).hexdigest()


def graph_constants(module: Any) -> dict[str, int]:
    """Return the size in bytes of each constant in an OpenVINO module, by its hash."""
    operations = module.model.model.get_ops()
    arrays = (
        np.ascontiguousarray(op.data) for op in operations if op.get_type_name() == "Constant"
    )
    return {hashlib.sha256(array.data).hexdigest(): array.nbytes for array in arrays}


class Checkpoint:
    """The safetensors files that a model was loaded from. There may be none."""

    def __init__(self, model: SentenceTransformer) -> None:
        self._folder = _folder_of(model)

    def weight_files(self) -> list[Path]:
        """Return the transformer's weights, and their index if they are in several files."""
        return self._files("model*.safetensors*")

    def float32_hashes(self, dtypes: Iterable[torch.dtype]) -> dict[str, str]:
        """Map the hash of each tensor in each of `dtypes` to its hash in float32."""
        hashes: dict[str, str] = {}
        for tensor in self._tensors("*_*/*.safetensors", "*.safetensors"):  # the later ones win
            original = tensor_hash(tensor.float())
            hashes |= {tensor_hash(tensor.to(dtype)): original for dtype in dtypes}
        return hashes

    def hashes_in_graph(self, constants: dict[str, int]) -> list[str] | None:
        """Return the float32 hashes of the tensors that a graph was exported from.

        The result is None if the graph has other weights, as after quantisation.
        """
        hashes, matched = [], set()
        for tensor in self._tensors("model*.safetensors"):
            converted = (tensor_hash(tensor.to(dtype)) for dtype in _FLOAT_TYPES)
            if constant := next(filter(constants.__contains__, converted), None):
                hashes.append(tensor_hash(tensor.float()))
                matched.add(constant)
        share = sum(constants[constant] for constant in matched) / sum(constants.values())
        return hashes if share >= _LEAST_SHARE_OF_GRAPH else None

    def original_digests(self) -> dict[str, str]:
        """For a model that was saved after a conversion, map its digests to the original's."""
        for path in self._files(MODEL_MANIFEST):
            with suppress(OSError, ValueError):
                return json.loads(path.read_bytes()).get("converted_from", {})
        return {}

    def _files(self, pattern: str) -> list[Path]:
        return sorted(self._folder.glob(pattern)) if self._folder else []

    def _tensors(self, *patterns: str) -> Iterator[Tensor]:
        """Yield the matching files' float tensors, skipping the pooler and unreadable files."""
        for path in (path for pattern in patterns for path in self._files(pattern)):
            with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:
                tensors = (file.get_tensor(name) for name in file.keys() if "pooler" not in name)  # noqa: SIM118
                yield from filter(Tensor.is_floating_point, tensors)


def _folder_of(model: SentenceTransformer) -> Path | None:
    """Return the local folder or the hub snapshot that the model's transformer came from."""
    module = input_modules(model)[0]
    name = getattr(getattr(module, "config", None), "name_or_path", None)
    if not name or Path(name).is_dir():
        return Path(name) if name else None
    # The tokenizer's files tell which cache and which commit were used.
    arguments = getattr(module.tokenizer, "init_kwargs", {})
    files = (Path(value) for key, value in arguments.items() if key.endswith("_file") and value)
    snapshot = next((file.parent for file in files if file.parents[1:2] and file.is_file()), None)
    cache_folder = revision = None
    if snapshot and snapshot.parent.name == "snapshots":
        cache_folder, revision = str(snapshot.parents[2]), snapshot.name
    # OpenVINO may have loaded an export from the hub, without downloading the weights behind it.
    may_download = is_openvino(model) and not arguments.get("local_files_only")
    with suppress(OSError, ValueError, HfHubHTTPError):
        for file in "model.safetensors", "config.json":
            path = load_file_path(
                name,
                file,
                cache_folder=cache_folder,
                revision=revision,
                local_files_only=not may_download,
            )
            if path:
                return Path(path).parent
    return None
