"""Subspace similarity, word-set algebra and attribute reflection for text embeddings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from st_subspace.auditing.run import audit as audit
    from st_subspace.augment.augmenter import ReflectionAugmenter as ReflectionAugmenter
    from st_subspace.geometry.subspace import Subspace as Subspace
    from st_subspace.reflection.reflector import Reflector as Reflector
    from st_subspace.scoring.similarity import subspace_johnson as subspace_johnson
    from st_subspace.scoring.similarity import (
        subspace_johnson_pairwise as subspace_johnson_pairwise,
    )
    from st_subspace.scoring.spans import Spans as Spans
    from st_subspace.search.index import SubspaceIndex as SubspaceIndex
    from st_subspace.sentences.model import SubspaceJohnson as SubspaceJohnson
    from st_subspace.words.vectors import WordVectors as WordVectors

__version__ = "0.2.0"

# Names load on first use, so that importing the package does not load torch.
_MODULES = {
    "ReflectionAugmenter": "augment.augmenter",
    "Reflector": "reflection.reflector",
    "Spans": "scoring.spans",
    "Subspace": "geometry.subspace",
    "SubspaceIndex": "search.index",
    "SubspaceJohnson": "sentences.model",
    "WordVectors": "words.vectors",
    "audit": "auditing.run",
    "subspace_johnson": "scoring.similarity",
    "subspace_johnson_pairwise": "scoring.similarity",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
