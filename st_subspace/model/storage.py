"""A model's folder: its options beside the stock files, and its model card."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.model_card import generate_model_card
from sentence_transformers.util import ORIGINAL_TRANSFORMER_MODELS, load_file_path

from st_subspace.encoding.backends import is_openvino, refuse_saving_quantised
from st_subspace.encoding.checkpoint import MODEL_MANIFEST, Checkpoint
from st_subspace.encoding.encoded import Calibration
from st_subspace.encoding.encoder import TokenTransformer
from st_subspace.encoding.identity import conversion_record, identities
from st_subspace.encoding.modules import module_files, refuse_late_interaction, use_lasting_names
from st_subspace.encoding.options import FLAGS, Options, without_old_defaults
from st_subspace.notices import warn_once
from st_subspace.saving.folders import FolderFormat, check_file, read_tensors
from st_subspace.saving.staging import PathLike, finish_staging

_FORMAT = FolderFormat(MODEL_MANIFEST, version=3)
_TENSORS = "subspace_johnson.safetensors"
_STOCK_CONFIG = "config_sentence_transformers.json"
_HUB_OPTIONS = ("token", "cache_folder", "revision", "local_files_only")

_USAGE = """## Usage

This model compares texts by the spans of their token vectors, from 0 to 2. It needs the
st-subspace package. As a plain `SentenceTransformer` it gives pooled vectors, for cosine.

```python
from st_subspace import SubspaceJohnson

model = SubspaceJohnson({name!r})
tokens = model.encode(["A man plays guitar.", "Someone is making music."])
print(model.similarity(tokens, tokens))
```

"""


@contextmanager
def saving(folder: PathLike, model: TokenTransformer) -> Iterator[Path]:
    """Yield the folder in which to save the stock files, and then add our own."""
    refuse_saving_quantised(model)
    options = model.settings
    content = options.values() | {"calibrated": bool(options.calibration)}
    shared, *converted = identities(model)
    if converted:  # so that the saved copy still accepts the spans of its checkpoint
        content["converted_from"] = conversion_record(model, shared)
    with _FORMAT.saving(folder, content) as draft:
        yield draft
        if converted and is_openvino(model):  # with these, the folder also opens in PyTorch
            for file in Checkpoint(model).weight_files():
                shutil.copyfile(file, draft / file.name)
        if options.calibration:
            save_file(options.calibration._asdict(), draft / _TENSORS)
        use_lasting_names(draft)
        # Older sentence-transformers reject a similarity that they do not know.
        config = json.loads((draft / _STOCK_CONFIG).read_bytes())
        config |= {"similarity_fn_name": "cosine", "options_file": _FORMAT.manifest}
        (draft / _STOCK_CONFIG).write_text(json.dumps(config, indent=2))


def check_folder(folder: Path) -> None:
    """Refuse a saved model that has lost a file: the stock loader would put defaults in."""
    finish_staging(folder)
    config = folder / _STOCK_CONFIG
    has_our_files = (folder / _FORMAT.manifest).exists() or (folder / _TENSORS).exists()
    if has_our_files or (config.exists() and _expects_options(config)):
        _FORMAT.open(folder, [_STOCK_CONFIG, *module_files(folder)])


def hub_options(loading: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a loader's arguments that say where and how to download."""
    options = {key: loading[key] for key in _HUB_OPTIONS if loading.get(key) is not None}
    return {"cache_folder": os.environ.get("SENTENCE_TRANSFORMERS_HOME")} | options


def read_options(name: str, loading: Mapping[str, Any]) -> Options:
    """Read the options that a folder or a hub model was saved with, or return the defaults."""
    is_short = "/" not in name and name.lower() not in ORIGINAL_TRANSFORMER_MODELS
    if is_short and not Path(name).is_dir():
        name = f"{SentenceTransformer.default_huggingface_organization}/{name}"
    find = partial(load_file_path, name, **hub_options(loading))

    def require(file: str) -> Path:
        if path := find(file):
            return Path(path)
        raise FileNotFoundError(
            f"{name} has no {file} here, and would score without its saved options. Restore it, "
            "or load the model once with a connection."
        )

    if not find(_FORMAT.manifest):
        config = find(_STOCK_CONFIG)
        if config and _read(Path(config)).get("model_type") in ("ColBERT", "MultiVectorEncoder"):
            refuse_late_interaction(name)
        if not config or not _expects_options(Path(config)):
            return Options()
    saved = _FORMAT.read(require(_FORMAT.manifest))
    if saved["format_version"] < 3:
        saved = without_old_defaults(saved)
    calibration = Calibration(**read_tensors(require(_TENSORS))) if saved["calibrated"] else None
    return Options(**{key: saved[key] for key in FLAGS if key in saved}, calibration=calibration)


def _expects_options(config: Path) -> bool:
    """Tell whether the stock config says that the model was saved with our options."""
    saved = _read(config)
    return "options_file" in saved or saved.get("similarity_fn_name") == "subspace_johnson"


def _read(config: Path) -> dict[str, Any]:
    check_file(config)
    return json.loads(config.read_bytes())


def model_card(model: SentenceTransformer, name: str) -> str:
    """Return the stock model card, with its usage section replaced by ours."""
    usage = _USAGE.format(name=model.model_card_data.model_id or name)
    stock_usage = re.compile(r"^## Usage\n.*?(?=^<!--|^## )", re.M | re.S)
    with warn_once(silent=True):  # the stock card encodes examples of its own
        card, count = stock_usage.subn(lambda _: usage, generate_model_card(model), count=1)
    return card if count else f"{card}\n{usage}"
