"""The options of a SubspaceJohnson, and the files that keep them beside the stock ones."""

from functools import partial
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from sentence_transformers.util import load_file_path

from st_subspace.files.manifest import read_manifest, read_tensors, write_manifest
from st_subspace.sentences.calibration import Calibration

DEFAULTS: dict[str, Any] = {
    "layers": -1,
    "weights": "norm",
    "softness": 0.0,
    "blend": 0.0,
    "windows": False,
    "rank_softness": 0.002,
}
_MANIFEST = "subspace_johnson.json"
_TENSORS = "subspace_johnson.safetensors"
_FORMAT_VERSION = 1
_HUB_OPTIONS = ("token", "cache_folder", "revision", "local_files_only")


def write_settings(folder: Path, options: dict[str, Any], calibration: Calibration | None) -> None:
    if calibration:
        save_file(calibration._asdict(), folder / _TENSORS)
    write_manifest(folder / _MANIFEST, _FORMAT_VERSION, options | {"calibrated": bool(calibration)})


def read_settings(name: str, loading: dict[str, Any]) -> tuple[dict[str, Any], Calibration | None]:
    """Of a folder or a hub model. A plain encoder has none."""
    find = partial(load_file_path, name, **{k: loading[k] for k in _HUB_OPTIONS if k in loading})
    saved = read_manifest(Path(path), _FORMAT_VERSION) if (path := find(_MANIFEST)) else {}
    if not saved.get("calibrated"):
        return saved, None
    tensors = read_tensors(Path(find(_TENSORS) or Path(name, _TENSORS)))
    return saved, Calibration(**{key: tensor.clone() for key, tensor in tensors.items()})
