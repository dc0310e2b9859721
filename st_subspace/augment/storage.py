"""An augmenter's attributes as JSON: to name them, to tell them apart, and to save them."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter
from st_subspace.augment.english import English
from st_subspace.augment.text.attribute import Attribute
from st_subspace.augment.text.listed import ListedTable
from st_subspace.augment.text.lookup import ContextTable, ReflectorTable


class Described(TypedDict):
    """One attribute. Its `source` is a built-in, "pairs", "groups", "reflector" or "learned"."""

    source: str
    pairs: list[list[str]]  # of a reflector, those that it was given
    groups: NotRequired[dict[str, list[str]]]  # each one's words, if the source is "groups"
    digest: NotRequired[str]  # of a learned attribute
    patterns: list[tuple[str, int]]  # that are protected, with their flags
    options: dict[str, Any]


def attribute_name(augmenter: ReflectionAugmenter) -> str:
    """Such as "gender", or "tea/coffee and 3 more pairs"."""

    def name(one: Described) -> str:
        if groups := list(one.get("groups", ())):
            return "/".join(groups[:4]) + (f" and {len(groups) - 4:,} more" * (len(groups) > 4))
        if not one["pairs"]:
            return one["source"]
        first, count = "/".join(one["pairs"][0]), len(one["pairs"]) - 1
        listed = f"{first} and {count:,} more" if count else first
        if one["source"] == "learned":
            return f"{first}, learned from examples"
        return f"a reflector fitted on {listed}" if one["source"] == "reflector" else listed

    return ", then ".join(map(name, described(augmenter)))


def described(augmenter: ReflectionAugmenter) -> list[Described]:
    return list(map(_described, text_rewriter(augmenter).attributes))


def save_augmenter(augmenter: ReflectionAugmenter, folder: Path) -> list[Described]:
    """The caller keeps the result. Only fitted attributes go into the `folder`."""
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
    def each() -> Iterator[ReflectionAugmenter]:
        for number, one in enumerate(attributes):
            patterns = [re.compile(*pattern) for pattern in one["patterns"]]
            options: dict[str, Any] = {"protected_patterns": patterns, **one["options"]}
            if one["source"] == "pairs":
                yield ReflectionAugmenter.from_pairs(one["pairs"], **options)
            elif one["source"] == "groups":
                yield ReflectionAugmenter.from_groups(one["groups"], **options)
            elif one["source"] in ("reflector", "learned"):
                yield ReflectionAugmenter(folder / str(number), **options)
            else:
                yield ReflectionAugmenter(one["source"], **options)

    return reduce(ReflectionAugmenter.then, each())


def _described(attribute: Attribute) -> Described:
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
    if grammar.ner not in (None, True):  # indexes hold a hash of this, so the default adds no key
        description["options"]["ner"] = grammar.ner
    if isinstance(source, ListedTable) and source.groups:
        columns = map(list, zip(*source.rows, strict=True))
        description["groups"] = dict(zip(source.groups, columns, strict=True))
    if isinstance(source, ContextTable):
        description["digest"] = source.digest()
    return description
