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
_MODEL_CARD = "README.md"
_REMEDY = "Restore it, or save the folder again."


@dataclass(frozen=True)
class FolderFormat:
    """A kind of saved folder: its manifest's file name, and the current format version."""

    manifest: str
    version: int

    @contextmanager
    def saving(self, folder: PathLike, content: Mapping[str, Any]) -> Iterator[Path]:
        """Yield an empty draft folder to fill, which replaces the last save in `folder`.

        The manifest gets `content` and the sizes of the draft's files. Files that the user put in
        `folder` stay. If the block raises, nothing changes.
        """
        finish_staging(Path(folder))
        previous = self._read_previous(Path(folder))
        with staged(folder, folder=True) as draft:
            yield draft
            card_digest = _keep_users_card(draft, Path(folder), previous.get("card"))
            files = {
                path.relative_to(draft).as_posix(): path.stat().st_size
                for path in sorted(draft.rglob("*"))
                if path.is_file() and path.name != _MODEL_CARD
            }
            mark_obsolete(draft, set(previous.get("files", ())) - set(files))
            self.write(draft / self.manifest, {**content, "files": files, "card": card_digest})

    def open(self, folder: PathLike, needed: Iterable[str] = ()) -> Manifest:
        """Return the folder's manifest, after checking that none of its files is missing or cut.

        Manifests of old formats list no files, so for those the `needed` files are checked.
        """
        finish_staging(Path(folder))
        manifest = self.read(Path(folder, self.manifest))
        for name, size in manifest.get("files", dict.fromkeys(needed)).items():
            check_file(Path(folder, name), size)
        return manifest

    def write(self, path: Path, content: Mapping[str, Any]) -> None:
        """Write `content` and the current format version to the manifest file at `path`."""
        manifest = {**content, "format_version": self.version}
        path.write_text(json.dumps(manifest, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")

    def read(self, path: Path) -> Manifest:
        """Return the manifest at `path`. Raise if it is missing, damaged or of a newer format."""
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

    def _read_previous(self, folder: Path) -> Manifest:
        """Return the manifest of the last save in `folder`, or {} if none can be read."""
        try:
            return self.read(folder / self.manifest)
        except (OSError, ValueError):
            return {}


def check_file(path: Path, saved_size: int | None = None) -> None:
    """Raise if the file is missing or cut short, judging by its `saved_size` if that is known.

    People edit JSON files, so a JSON or safetensors file of another size passes if it parses.
    """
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
    """Return the tensors in a safetensors file, copied into memory unless `mapped` is set.

    Writing to a memory-mapped tensor does not change the file. Its memory alignment differs from a
    new tensor's, so matrix products with it may round differently.
    """
    from safetensors.torch import load_file

    check_file(path)
    return {name: tensor if mapped else tensor.clone() for name, tensor in load_file(path).items()}


def _keep_users_card(draft: Path, target: Path, saved_digest: str | None) -> str | None:
    """Delete the draft's README.md if the user wrote or edited the README.md in `target`.

    `saved_digest` is the hash of the last generated README.md. Returns the hash for the new
    manifest: that of the draft's README.md if it has one, or else `saved_digest`.
    """
    if (target / _MODEL_CARD).exists() and _file_digest(target / _MODEL_CARD) != saved_digest:
        (draft / _MODEL_CARD).unlink(missing_ok=True)
    return _file_digest(draft / _MODEL_CARD) if (draft / _MODEL_CARD).exists() else saved_digest


def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
