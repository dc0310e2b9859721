"""Describe an augmenter's attributes as JSON, in order to name, compare and save them."""

import re
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter
from st_subspace.augment.english import English
from st_subspace.augment.text.attribute import Attribute
from st_subspace.augment.text.listed import ListedTable
from st_subspace.augment.text.lookup import ContextTable, ReflectorTable


class Described(TypedDict):
    """An attribute as JSON.

    Its `source` is a built-in's name, "pairs", "groups", "reflector" or "learned".
    """

    source: str
    pairs: list[list[str]]  # for a reflector, the pairs that it was fitted on
    groups: NotRequired[dict[str, list[str]]]  # each group's words, if the source is "groups"
    digest: NotRequired[str]  # of a learned attribute
    patterns: list[tuple[str, int]]  # the protected regular expressions, with their flags
    options: dict[str, Any]


def attribute_name(augmenter: ReflectionAugmenter) -> str:
    """Return a name for reports and messages, such as "gender" or "tea/coffee and 3 more"."""
    return ", then ".join(map(_name, described(augmenter)))


def _name(attribute: Described) -> str:
    """Return a single attribute's name, made from its first groups or its first pair."""
    groups, pairs = list(attribute.get("groups", ())), attribute["pairs"]
    if groups:
        shown = "/".join(groups[:4])
        return f"{shown} and {len(groups) - 4:,} more" if len(groups) > 4 else shown
    if not pairs:
        return attribute["source"]
    first = "/".join(pairs[0])
    if attribute["source"] == "learned":
        return f"{first}, learned from examples"
    listed = f"{first} and {len(pairs) - 1:,} more" if len(pairs) > 1 else first
    return f"a reflector fitted on {listed}" if attribute["source"] == "reflector" else listed


def described(augmenter: ReflectionAugmenter) -> list[Described]:
    """Return a JSON description of each of the augmenter's attributes, with its options."""
    return list(map(_described, text_rewriter(augmenter).attributes))


def save_augmenter(augmenter: ReflectionAugmenter, folder: Path) -> list[Described]:
    """Save an augmenter's fitted attributes in `folder`, and return the descriptions of all.

    The caller must store the descriptions, since `load_augmenter` needs them too.
    """
    for number, attribute in enumerate(text_rewriter(augmenter).attributes):
        if attribute.check and attribute.check.tokenizer:
            raise ValueError(
                "A loaded model for `check=` cannot be saved. Pass its name or folder."
            )
        if isinstance(attribute.source, ReflectorTable):
            attribute.source.reflector.save_pretrained(folder / str(number))
        elif isinstance(attribute.source, ContextTable):
            attribute.source.save(folder / str(number))
    return described(augmenter)


def load_augmenter(attributes: list[Described], folder: Path) -> ReflectionAugmenter:
    """Rebuild an augmenter from the descriptions and the folder of `save_augmenter`."""
    augmenters = []
    for number, attribute in enumerate(attributes):
        source = attribute["source"]
        patterns = [re.compile(*pattern) for pattern in attribute["patterns"]]
        options: dict[str, Any] = {"protected_patterns": patterns, **attribute["options"]}
        if source == "pairs":
            augmenters.append(ReflectionAugmenter.from_pairs(attribute["pairs"], **options))
        elif source == "groups":
            augmenters.append(ReflectionAugmenter.from_groups(attribute["groups"], **options))
        elif source in ("reflector", "learned"):
            augmenters.append(ReflectionAugmenter(folder / str(number), **options))
        else:
            augmenters.append(ReflectionAugmenter(source, **options))
    return reduce(ReflectionAugmenter.then, augmenters)


def _described(attribute: Attribute) -> Described:
    """Return the JSON description of an attribute and its options."""
    source, grammar = attribute.source, cast("English", attribute.grammar)
    pairs: Sequence[tuple[str, ...]]
    if isinstance(source, ReflectorTable):
        kind, pairs = "reflector", list(source.reflector.pairs)
    elif isinstance(source, ContextTable):
        kind, pairs = "learned", [source.sides]
    elif isinstance(source, ListedTable):
        kind, pairs = ("groups", []) if source.groups else ("pairs", source.rows)
    else:
        kind, pairs = str(source), []
    check = attribute.check and attribute.check.model
    description = Described(
        source=kind,
        pairs=list(map(list, pairs)),
        patterns=[(pattern.pattern, pattern.flags) for pattern in attribute.protected],
        options={
            "direction": attribute.direction,
            "probability": attribute.probability,
            "max_edits": attribute.max_edits,
            "min_confidence": attribute.min_confidence,
            "names": grammar.names,
            "grammar": grammar.rules,
            "check": getattr(check, "name_or_path", check),
            "language_guard": attribute.language_guard,
        },
    )
    # Indexes store a hash of the description. The default adds no key, so that the hashes of
    # indexes that were saved without this option stay valid.
    if grammar.ner not in (None, True):
        description["options"]["ner"] = grammar.ner
    if isinstance(source, ListedTable) and source.groups:
        columns = map(list, zip(*source.rows, strict=True))
        description["groups"] = dict(zip(source.groups, columns, strict=True))
    if isinstance(source, ContextTable):
        description["digest"] = source.digest()
    return description
