"""The files of a saved folder: a JSON description with its format version, and tensors."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


def write_manifest(path: Path, version: int, content: dict[str, Any]) -> None:
    text = json.dumps({"format_version": version, **content}, indent=1, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_manifest(path: Path, newest: int) -> dict[str, Any]:
    """The file's content, unless a later release wrote it."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        too_new = content["format_version"] > newest
    except FileNotFoundError:
        raise FileNotFoundError(
            f"{path.parent} has no {path.name}. Give the folder that st-subspace saved."
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Restore it or save it again.") from None
    if too_new:
        raise ValueError(
            f"{path} has format version {content['format_version']}, and this release reads up to "
            f"{newest}. Upgrade st-subspace."
        )
    return content


def read_tensors(path: Path) -> dict[str, "Tensor"]:
    """Memory-mapped. Writing to a tensor does not change the file."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return load_file(path)
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error}). Restore it or save it again.") from None
