"""The options of a SubspaceJohnson, and the files that keep them beside the stock ones."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from sentence_transformers.util import load_file_path

from st_subspace.files.folders import FolderFormat, check_file, read_tensors
from st_subspace.files.staging import PathLike, finish_staging
from st_subspace.sentences.calibration import Calibration

DEFAULTS: dict[str, Any] = {
    "layers": -1,
    "weights": "norm",
    "softness": 0.0,
    "blend": 0.0,
    "windows": False,
    "rank_softness": 0.002,
}
_FORMAT = FolderFormat("subspace_johnson.json", version=1)
_TENSORS = "subspace_johnson.safetensors"
_STOCK_CONFIG = "config_sentence_transformers.json"
_HUB_OPTIONS = ("token", "cache_folder", "revision", "local_files_only")
# What a module cannot do without, for a folder whose manifest does not list its files.
_MODULE_FILES = {
    "Transformer": ("sentence_bert_config.json", "tokenizer_config.json"),
    "StaticEmbedding": ("tokenizer.json",),
    "Router": ("router_config.json",),
    "Pooling": ("config.json",),
    "Dense": ("config.json",),
}


@contextmanager
def saving(
    folder: PathLike, options: dict[str, Any], calibration: Calibration | None
) -> Iterator[Path]:
    """Yield the folder in which to save the stock files."""
    with _FORMAT.saving(folder, options | {"calibrated": bool(calibration)}) as draft:
        yield draft
        if calibration:
            save_file(calibration._asdict(), draft / _TENSORS)


def check_folder(folder: Path) -> None:
    """Refuse a saved model that has lost a file: the stock loader would put defaults in."""
    finish_staging(folder)
    if (folder / _FORMAT.manifest).exists() or _was_saved_here(folder):
        _FORMAT.open(folder, _needed_files(folder))


def _was_saved_here(folder: Path) -> bool:
    config = folder / _STOCK_CONFIG
    if not config.exists():
        return (folder / _TENSORS).exists()
    check_file(config)
    return json.loads(config.read_bytes()).get("similarity_fn_name") == "subspace_johnson"


def _needed_files(folder: Path) -> list[str]:
    check_file(folder / "modules.json")
    needed = [_STOCK_CONFIG]
    for module in json.loads((folder / "modules.json").read_bytes()):
        home = folder / module["path"]
        present = [path.name for path in (*home.glob("*.json"), *home.glob("*.safetensors"))]
        kind = module["type"].rpartition(".")[2]
        names = [*_MODULE_FILES.get(kind, ()), *present]
        if kind == "Transformer" and "adapter_config.json" not in present:
            names.append("config.json")
        if kind == "Transformer" and not any([*home.glob("vocab.*"), *home.glob("*.model")]):
            names.append("tokenizer.json")
        needed += [str(Path(module["path"], name)) for name in names]
    return needed


def read_settings(name: str, loading: dict[str, Any]) -> tuple[dict[str, Any], Calibration | None]:
    """Of a folder or a hub model. A plain encoder has none."""
    find = partial(load_file_path, name, **{k: loading[k] for k in _HUB_OPTIONS if k in loading})
    saved = _FORMAT.read(Path(path)) if (path := find(_FORMAT.manifest)) else {}
    if not saved.get("calibrated"):
        return saved, None
    return saved, Calibration(**read_tensors(Path(find(_TENSORS) or Path(name, _TENSORS))))
