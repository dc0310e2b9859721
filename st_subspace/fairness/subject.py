"""What was audited, so that a filed report can be told from another. It holds no local path."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter
from st_subspace.augment.storage import attribute_name

_SNAPSHOT = re.compile(r"models--([^/\\]+)[/\\]snapshots[/\\]([0-9a-f]{40})")
_NAMES = {  # by the attribute's rules, and its `names=`
    ("gender", "swap"): "with first names",
    ("gender", "follow"): "with the first names that flipped words refer to",
    ("gender", "keep"): "without first names",
    ("gender", "skip"): "without first names",
    ("ethnicity", "keep"): "without names",
    ("ethnicity", "skip"): "without names",
}


@dataclass(frozen=True)
class Subject:
    """The `revision` is the hub's commit. `weights` is a fingerprint, which training changes.

    A function has neither. `data_hash` is the SHA-256 of the texts as a JSON list.
    """

    model: str
    revision: str | None
    weights: str | None
    symmetric: str | None  # the attribute in which the model was made symmetric
    attribute: str
    texts: int
    data_hash: str
    version: str

    @classmethod
    def of(cls, model: Any, augmenter: ReflectionAugmenter, texts: Sequence[str]) -> "Subject":
        """Describe an audit of `model` on `texts`."""
        plain = model.plain if hasattr(model, "attribute_name") else model
        return cls(
            *_name_and_revision(plain),
            _weights(plain),
            None if plain is model else model.attribute_name,
            _attribute(augmenter),
            len(texts),
            hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest(),
            version("st-subspace"),
        )

    def facts(self) -> dict[str, str]:
        """As a reader sees them."""
        model = self.model + (f", symmetric in {self.symmetric}" if self.symmetric else "")
        marks = [self.revision, self.weights and f"weights {self.weights}"]
        return {
            "Model": model,
            "Revision": ", ".join(filter(None, marks)) or "unknown",
            "Attribute": self.attribute,
            "Data": f"{self.texts:,} text{'s' * (self.texts != 1)}, SHA-256 {self.data_hash[:16]}",
            "Made by": f"st-subspace {self.version}",
        }


def _attribute(augmenter: ReflectionAugmenter) -> str:
    grammars: list[Any] = [one.grammar for one in text_rewriter(augmenter).attributes]
    names = dict.fromkeys(_NAMES.get((grammar.rules, grammar.names), "") for grammar in grammars)
    return ", ".join(filter(None, [attribute_name(augmenter), *names]))


def _network(model: Any) -> Any:
    """The transformers model inside a pipeline or a ranker, if there is one."""
    return model.model if hasattr(model, "task") else getattr(model, "transformers_model", None)


def _name_and_revision(model: Any) -> tuple[str, str | None]:
    card = getattr(model, "model_card_data", None)
    base = getattr(card, "base_model", None)
    name = getattr(getattr(_network(model), "config", None), "name_or_path", None) or base
    if not name:
        return getattr(model, "__qualname__", type(model).__name__), None
    name = str(name)
    if found := _SNAPSHOT.search(name):
        return found[1].replace("--", "/"), found[2]
    if Path(name).is_absolute() or Path(name).is_dir():
        from st_subspace.fairness.symmetric import is_symmetric_folder

        folder = Path(name).resolve()  # a symmetric model keeps its weights in a subfolder
        return (folder.parent if is_symmetric_folder(folder.parent) else folder).name, None
    # The tokenizer knows which commit was loaded. A card has the hub's latest, which may differ.
    for file in getattr(getattr(model, "tokenizer", None), "init_kwargs", {}).values():
        found = _SNAPSHOT.search(file) if isinstance(file, str) else None
        if found and found[1].replace("--", "/") == name:
            return name, found[2]
    return name, card.base_model_revision if card and base == name else None


def _weights(model: Any) -> str | None:
    network = model if hasattr(model, "named_parameters") else _network(model)
    if not hasattr(network, "named_parameters"):
        return None
    from st_subspace.encoding.identity import sample, tensors_digest

    modules: Any = [network]
    values = sample(modules)
    return tensors_digest([values])[:12] if len(values) else None
