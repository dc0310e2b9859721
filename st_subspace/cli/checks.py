"""Mistakes in the flags that commands share. Importing torch takes seconds, so these come first."""

import os
import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from st_subspace.scoring.options import FLAGS, Options

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_MODEL_FILES = (
    "config.json",
    "modules.json",
    "adapter_config.json",
    "config_sentence_transformers.json",
)


def check_shared_flags(options: Namespace) -> None:
    given = vars(options)
    Options(**{name: given[name] for name in FLAGS if given.get(name) is not None})
    for name in (given.get("model"), given.get("check")):
        if name and isinstance(name, str):
            _check_model(name)
    if vectors := given.get("vectors"):
        _check_vectors(vectors)
    if output := given.get("output"):
        check_output(output, "--output", folder=options.command in ("fit", "index"))


def check_output(path: Path, flag: str, *, folder: bool = False) -> None:
    if not folder and path.is_dir():
        raise ValueError(f"{path} is a folder. Give {flag} the name of a file.")
    places = [path, *path.parents] if folder else path.parents
    nearest = next(place for place in places if place.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, and not a folder. Choose another {flag}.")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"You may not write in {nearest.resolve()}. Choose another {flag}.")


def require_file(path: Path) -> None:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. Check the path.")


def holds_any(folder: Path, names: Iterable[str]) -> bool:
    """A save that was interrupted may have left the file in a subfolder, until it is opened."""
    return any((folder / name).is_file() or any(folder.glob(f".*/{name}")) for name in names)


def refuse_file_names(texts: list[str], remedy: str) -> None:
    # Unlike Path.is_file, this takes a text that is too long to be a name.
    if all(map(os.path.isfile, texts)):
        names = " and ".join(map(repr, texts))
        raise ValueError(f"{names} are the names of files, and not texts. {remedy}")


def _check_model(name: str) -> None:
    """Only the hub can tell whether it has a name, but anything else must be a model's folder."""
    folder = Path(name).expanduser()
    if (folder.exists() or not _HUB_NAME.fullmatch(name)) and not holds_any(folder, _MODEL_FILES):
        raise FileNotFoundError(
            f"{name} is not a model's folder. Give one that save_pretrained wrote, or a hub name."
        )


def _check_vectors(path: Path) -> None:
    if not path.is_dir():
        require_file(path)
    elif not holds_any(path, ["word_vectors.json"]):
        raise FileNotFoundError(
            f"{path} has no word_vectors.json. Give a file of vectors, or a folder that "
            "WordVectors saved. For an encoder's folder, use --model."
        )
