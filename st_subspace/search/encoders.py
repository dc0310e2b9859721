"""The encoder that an index belongs to."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from st_subspace.encoding import identity
from st_subspace.encoding.options import Options
from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.search.folder import Manifest

_OF_THE_INDEX = "directions", "passage_tokens"


def own_copy(
    model: Any, device: str | None = None, trust_remote_code: bool = False
) -> SubspaceJohnson:
    """With settings of its own, so that calibrating the caller's model does not reach it."""
    if isinstance(model, torch.nn.Module):
        return SubspaceJohnson.attach(model, **({"device": device} if device else {}))
    return SubspaceJohnson(model, device=device, trust_remote_code=trust_remote_code)


def adopt_options(model: SubspaceJohnson, saved: Mapping[str, Any]) -> None:
    """How passages are stored is the index's choice, unless the caller has made another."""
    unset = (name for name in _OF_THE_INDEX if getattr(model, name) == getattr(Options(), name))
    model.configure(**{name: saved[name] for name in unset if name in saved})


def describe(model: Any) -> dict[str, Any]:
    return model.settings.fingerprint(ranking=True) | asdict(identity.identify(model))


def require_same(ours: Mapping[str, Any], manifest: Manifest, folder: Path) -> None:
    saved = manifest["encoder"]
    if differences := [key for key in saved if ours.get(key, saved[key]) != saved[key]]:
        raise ValueError(
            f"The index in {folder} was built with a different encoder: they differ in "
            f"{', '.join(differences)}. Use the one that it was built with, or build it anew."
        )
