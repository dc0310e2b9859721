"""What the adapters share: choosing passages, and describing them in metadata."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal

import torch

from st_subspace.model.johnson import SubspaceJohnson

COUNT = 3  # the same as in `select`
# With a prefix, since a user's own metadata often has a `start`, an `end` or a `score`.
PASSAGE_KEYS = {f"passage_{name}": name for name in ("start", "end", "gain", "covers")}


def loaded(model: Any) -> SubspaceJohnson:
    if isinstance(model, SubspaceJohnson):
        return model
    if isinstance(model, torch.nn.Module):
        return SubspaceJohnson.attach(model)
    return SubspaceJohnson(model)


def check_limits(mode: str, max_tokens: int | None, min_gain: float | None) -> None:
    if mode != "select" and (max_tokens, min_gain) != (None, None):
        raise ValueError('max_tokens and min_gain are limits of mode="select". Set that mode.')


def choose(
    model: SubspaceJohnson,
    query: str,
    texts: list[str],
    mode: Literal["rank", "select"],
    top_n: int | None,
    max_tokens: int | None,
    min_gain: float | None,
) -> Sequence[Mapping[str, Any]]:
    if mode == "rank":
        return model.rank(query, texts, COUNT if top_n is None else top_n)
    return model.select(query, texts, top_n, max_tokens=max_tokens, min_gain=min_gain)


def passage_metadata(metadata: Mapping[str, Any], hit: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a text's metadata, with its hit. A passage of a passage is placed in the whole."""
    offset = metadata.get("passage_start", 0)
    placed = {**hit, "start": offset + hit["start"], "end": offset + hit["end"]}
    own = {key: value for key, value in metadata.items() if key not in PASSAGE_KEYS}
    return deepcopy(own) | {key: placed[name] for key, name in PASSAGE_KEYS.items() if name in hit}
