"""What all symmetric models share: their attributes, and their saved folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sentence_transformers.util import load_dir_path

from st_subspace.augment.storage import attribute_name, load_augmenter, save_augmenter
from st_subspace.fairness.symmetric.variants import Variants
from st_subspace.model.storage import hub_options
from st_subspace.model.symmetry import MODEL_TYPE, is_symmetric
from st_subspace.saving.folders import FolderFormat
from st_subspace.saving.staging import PathLike

_FORMAT = FolderFormat("config.json", version=3)
_FORMAT_2 = FolderFormat("symmetric.json", version=2)
_PLAIN_FOLDER, _ATTRIBUTES_FOLDER = "uncorrected", "attributes"
_CARD = """# A symmetric model

This model gives a text and its counterfactual the same answer. It needs the st-subspace package.

```python
from st_subspace import symmetric

model = symmetric("the name or folder of this model")
```
"""


class Symmetric:
    """A model that averages its answers over the `variants` of each text."""

    kind: str  # names the class in a saved folder
    variants: Variants
    plain: Any  # the uncorrected model, with the same weights

    @property
    def attribute_name(self) -> str:
        """The attributes that the model is symmetric in, such as "gender and religion"."""
        return " and ".join(map(attribute_name, self.variants.augmenters))

    def save(self, path: PathLike, *arguments: Any, **options: Any) -> None:
        """Write a folder that only `symmetric(path)` opens. The options are the plain model's."""
        folder = Path(path)
        is_taken = any((folder / name).exists() for name in ("config.json", "modules.json"))
        if is_taken and not is_symmetric(folder):
            raise FileExistsError(f"{path} holds another model. Choose a new folder.")
        manifest: dict[str, Any] = {"model_type": MODEL_TYPE, "kind": self.kind, "augmenters": []}
        with _FORMAT.saving(folder, manifest) as draft:
            self.plain.save_pretrained(str(draft / _PLAIN_FOLDER), *arguments, **options)
            for number, augmenter in enumerate(self.variants.augmenters):
                attribute_folder = draft / _ATTRIBUTES_FOLDER / str(number)
                manifest["augmenters"].append(save_augmenter(augmenter, attribute_folder))
            (draft / "README.md").write_text(_CARD, "utf-8")
        (folder / _FORMAT_2.manifest).unlink(missing_ok=True)

    save_pretrained = save


class Saved(NamedTuple):
    """The parts of a saved symmetric model."""

    kind: str
    plain_folder: str
    variants: Variants


def read_saved(name: PathLike, loading: Mapping[str, Any]) -> Saved:
    """Read a folder, or download a model from the hub. `loading` may have a token or a revision."""
    hub = hub_options(loading)
    location = is_symmetric(name, **hub) and load_dir_path(str(name), "", **hub)
    if not location:
        raise FileNotFoundError(
            f"{name} is not the folder or hub name of a symmetric model. Load your model first, "
            "as in symmetric(SentenceTransformer(name), 'gender')."
        )
    folder = Path(location)
    manifest = (_FORMAT_2 if (folder / _FORMAT_2.manifest).exists() else _FORMAT).open(folder)
    augmenters = tuple(
        load_augmenter(attributes, folder / _ATTRIBUTES_FOLDER / str(number))
        for number, attributes in enumerate(manifest["augmenters"])
    )
    return Saved(manifest["kind"], str(folder / _PLAIN_FOLDER), Variants(augmenters))
