"""What code below `fairness/` needs to know about symmetric models, which are built there."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from sentence_transformers.util import load_file_path

from st_subspace.saving.staging import PathLike, finish_staging

# The `model_type` in a saved model's config.json is the name of the function that opens it.
# Stock loaders refuse this type, and print it.
MODEL_TYPE = "st_subspace.symmetric"
_MODEL_TYPE_BEFORE_FORMAT_3 = "symmetric: open this folder with st_subspace.symmetric(folder)"


class SymmetricEncoder(ABC):
    """A SentenceTransformer or a SubspaceJohnson that also encodes each text's counterfactuals."""

    @property
    @abstractmethod
    def plain(self) -> Any:
        """The uncorrected model, with the same weights."""

    @property
    @abstractmethod
    def rules_version(self) -> str:
        """The version of the rewriting rules. Spans that another version made are outdated."""

    @abstractmethod
    def correct(self, model: Any) -> Any:
        """Return `model` made symmetric in the same attributes."""


def is_symmetric(name: PathLike, **hub_options: Any) -> bool:
    """Tell whether a folder or a hub name holds a symmetric model."""
    if Path(name).is_dir():
        finish_staging(Path(name))
    try:
        config = load_file_path(str(name), "config.json", **hub_options)
        model_type = config and json.loads(Path(config).read_bytes()).get("model_type")
    except (OSError, ValueError):  # the loader that is tried next reports the cause
        return False
    return model_type in (MODEL_TYPE, _MODEL_TYPE_BEFORE_FORMAT_3)


def open_symmetric(name: PathLike, **loading: Any) -> Any:
    """Open a saved symmetric model. Its loader is found by name, as it is in a higher layer."""
    return resolve_name(MODEL_TYPE)(name, **loading)
