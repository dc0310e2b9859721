"""Which version of a model a hub name or a folder stands for, found without loading it."""

import hashlib
from pathlib import Path

from huggingface_hub import hf_hub_download

_MODEL_FILES = (".json", ".txt", ".model", ".safetensors", ".bin")


def revision_of(name: str) -> tuple[str, str]:
    """Return the model's full name, and its hub commit or a hash of its folder's files."""
    if not Path(name).is_dir():
        return _hub_revision(name)
    digest = hashlib.sha256()
    for path in sorted(Path(name).rglob("*")):
        if path.suffix in _MODEL_FILES:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return name, digest.hexdigest()


def _hub_revision(name: str) -> tuple[str, str]:
    """Return a hub model's full name and latest commit, by fetching one small file."""
    names = [name] if "/" in name else [f"sentence-transformers/{name}", name]
    failure: Exception | None = None
    for full_name in names:
        for file in ("config.json", "modules.json"):  # a static model has only the second
            try:
                return full_name, Path(hf_hub_download(full_name, file)).parent.name
            except (OSError, ValueError) as error:
                failure = failure or error
    raise OSError(
        f"Could not find the model {name!r}. Check the name and the connection, or give a folder."
    ) from failure
