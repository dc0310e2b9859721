"""Say what will be downloaded, and how large it is, before it is."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path

from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)

# In the order in which transformers looks for them. It takes only the first that is there.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


def announce(models: Iterable[tuple[str, str]]) -> None:
    """Log a warning about those of the hub's (name, revision) whose weights are not cached."""
    sizes = {
        name: size
        for name, revision in dict.fromkeys(models)
        if not _is_cached(name, revision) and (size := _size(name, revision))
    }
    if sizes:
        listed = ", ".join(f"{name} ({size / 1e6:,.0f} MB)" for name, size in sizes.items())
        logging.getLogger(__name__).warning(
            f"Downloading {sum(sizes.values()) / 1e6:,.0f} MB for the word vectors, once: {listed}."
        )


def _is_cached(name: str, revision: str) -> bool:
    found = (try_to_load_from_cache(name, file, revision=revision) for file in _WEIGHTS)
    return any(isinstance(path, str) for path in found)


def _size(name: str, revision: str) -> int | None:
    for file in _WEIGHTS:
        try:
            if file.endswith(".json"):
                index = Path(hf_hub_download(name, file, revision=revision)).read_bytes()
                return json.loads(index)["metadata"]["total_size"]
            return get_hf_file_metadata(hf_hub_url(name, file, revision=revision)).size
        except Exception:  # a notice must not stop a build, and loading will name a real fault
            continue
    return None
