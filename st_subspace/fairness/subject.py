"""Identify the model, attribute and texts of an audit, without any local path."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter
from st_subspace.augment.storage import attribute_name, described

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
    is_symmetric_in_attribute: bool = False  # if so, the counterfactual test passes automatically

    @classmethod
    def of(cls, model: Any, augmenter: ReflectionAugmenter, texts: Sequence[str]) -> "Subject":
        """Describe an audit of `model` on `texts`."""
        plain = model.plain if hasattr(model, "attribute_name") else model
        return cls(
            *_name_and_revision(plain),
            _weights_fingerprint(plain),
            None if plain is model else model.attribute_name,
            _describe_attribute(augmenter),
            len(texts),
            hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest(),
            version("st-subspace"),
            is_symmetric_in(model, augmenter),
        )


def is_symmetric_in(model: Any, augmenter: ReflectionAugmenter) -> bool:
    """Return whether `symmetric` made the model symmetric in every attribute of the augmenter."""
    if not hasattr(model, "attribute_name"):
        return False
    symmetric_in = [words for other in model.variants.augmenters for words in _word_lists(other)]
    return all(words in symmetric_in for words in _word_lists(augmenter))


def _word_lists(augmenter: ReflectionAugmenter) -> list[tuple[object, ...]]:
    """Return what identifies each attribute, whatever its options are."""
    return [
        (
            attribute["source"],
            sorted(map(sorted, attribute["pairs"])),
            attribute.get("groups"),
            attribute.get("digest"),
        )
        for attribute in described(augmenter)
    ]


def _describe_attribute(augmenter: ReflectionAugmenter) -> str:
    grammars: list[Any] = [attribute.grammar for attribute in text_rewriter(augmenter).attributes]
    names = dict.fromkeys(_NAMES.get((grammar.rules, grammar.names), "") for grammar in grammars)
    return ", ".join(filter(None, [attribute_name(augmenter), *names]))


def _network(model: Any) -> Any:
    """Return the transformers model inside a pipeline or a ranker, if there is one."""
    return model.model if hasattr(model, "task") else getattr(model, "transformers_model", None)


def _name_and_revision(model: Any) -> tuple[str, str | None]:
    """Return the model's hub, folder or function name, and its hub revision if known."""
    card = getattr(model, "model_card_data", None)
    base = getattr(card, "base_model", None)
    name = getattr(getattr(_network(model), "config", None), "name_or_path", None) or base
    if not name:
        return getattr(model, "__qualname__", type(model).__name__), None
    name = str(name)
    if snapshot := _SNAPSHOT.search(name):
        return snapshot[1].replace("--", "/"), snapshot[2]
    if Path(name).is_absolute() or Path(name).is_dir():
        from st_subspace.model.symmetry import is_symmetric

        folder = Path(name).resolve()  # a symmetric model keeps its weights in a subfolder
        return (folder.parent if is_symmetric(folder.parent) else folder).name, None
    # The tokenizer knows which commit was loaded. A card has the hub's latest, which may differ.
    for file in getattr(getattr(model, "tokenizer", None), "init_kwargs", {}).values():
        snapshot = _SNAPSHOT.search(file) if isinstance(file, str) else None
        if snapshot and snapshot[1].replace("--", "/") == name:
            return name, snapshot[2]
    return name, card.base_model_revision if card and base == name else None


def _weights_fingerprint(model: Any) -> str | None:
    """Return a short hash of a sample of the model's weights, or None if it has none."""
    network = model if hasattr(model, "named_parameters") else _network(model)
    if not hasattr(network, "named_parameters"):
        return None
    from st_subspace.encoding.identity import sample, tensors_digest

    modules: Any = [network]
    values = sample(modules)
    return tensors_digest([values])[:12] if len(values) else None
