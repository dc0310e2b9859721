"""Save and open every kind of folder: a JSON manifest, and the files that it lists."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from st_subspace.saving.staging import PathLike, finish_staging, mark_obsolete, staged

if TYPE_CHECKING:
    from torch import Tensor

Manifest = dict[str, Any]
_CARD = "README.md"
_REMEDY = "Restore it, or save the folder again."


@dataclass(frozen=True)
class FolderFormat:
    """The name of a kind's manifest, and the version that this release writes."""

    manifest: str
    version: int

    @contextmanager
    def saving(self, folder: PathLike, content: Mapping[str, Any]) -> Iterator[Path]:
        """Yield an empty folder to fill. Its files and `content` replace an earlier save's."""
        finish_staging(Path(folder))
        earlier = self._earlier(Path(folder))
        with staged(folder, folder=True) as draft:
            yield draft
            card = _keep_users_card(draft, Path(folder), earlier.get("card"))
            files = {
                path.relative_to(draft).as_posix(): path.stat().st_size
                for path in sorted(draft.rglob("*"))
                if path.is_file() and path.name != _CARD
            }
            mark_obsolete(draft, set(earlier.get("files", ())) - set(files))
            self.write(draft / self.manifest, {**content, "files": files, "card": card})

    def open(self, folder: PathLike, needed: Iterable[str] = ()) -> Manifest:
        """The manifest, once all files are found whole. `needed` is for one that lists none."""
        finish_staging(Path(folder))
        manifest = self.read(Path(folder, self.manifest))
        for name, size in manifest.get("files", dict.fromkeys(needed)).items():
            check_file(Path(folder, name), size)
        return manifest

    def write(self, path: Path, content: Mapping[str, Any]) -> None:
        manifest = {**content, "format_version": self.version}
        path.write_text(json.dumps(manifest, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")

    def read(self, path: Path) -> Manifest:
        """A manifest alone, unless a later release wrote it."""
        try:
            content = json.loads(path.read_text(encoding="utf-8"))
            too_new = content["format_version"] > self.version
        except (FileNotFoundError, NotADirectoryError):
            raise FileNotFoundError(
                f"{path.parent} has no {path.name}. Restore it, or give a folder that st-subspace "
                "saved."
            ) from None
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged ({error!r}). {_REMEDY}") from None
        if too_new:
            raise ValueError(
                f"{path} has format version {content['format_version']}, and this release reads up "
                f"to {self.version}. Upgrade st-subspace."
            )
        return content

    def _earlier(self, folder: Path) -> Manifest:
        try:
            return self.read(folder / self.manifest)
        except (OSError, ValueError):
            return {}


def check_file(path: Path, saved_size: int | None = None) -> None:
    """Raise if the file is missing or cut short. People edit JSON, so that only has to parse."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing. {_REMEDY}")
    size = path.stat().st_size
    try:
        if size == saved_size:
            return
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".safetensors":
            safe_open(path, "numpy")
        elif size < (saved_size or 0):
            raise ValueError(f"it has {size:,} of {saved_size:,} bytes")
    except (ValueError, SafetensorError) as error:
        raise ValueError(f"{path} is cut short or damaged ({error}). {_REMEDY}") from None


def read_tensors(path: Path, *, mapped: bool = False) -> dict[str, "Tensor"]:
    """Large tensors can stay `mapped` to the file, which writing to them does not change.

    A mapped tensor is not aligned as a new one is, so products of it may round differently.
    """
    from safetensors.torch import load_file

    check_file(path)
    return {name: tensor if mapped else tensor.clone() for name, tensor in load_file(path).items()}


def _keep_users_card(draft: Path, target: Path, written: str | None) -> str | None:
    """Only a card that a save wrote is replaced. Returns the digest of the last such card."""
    if (target / _CARD).exists() and _digest(target / _CARD) != written:
        (draft / _CARD).unlink(missing_ok=True)
    return _digest(draft / _CARD) if (draft / _CARD).exists() else written


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
