"""Subspace similarity, word-set algebra and attribute reflection for text embeddings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from st_subspace.augment.augmenter import ReflectionAugmenter as ReflectionAugmenter
    from st_subspace.fairness.audit import audit as audit
    from st_subspace.fairness.erasure import erase as erase
    from st_subspace.fairness.symmetric import symmetric as symmetric
    from st_subspace.geometry.subspace import Subspace as Subspace
    from st_subspace.model.johnson import SubspaceJohnson as SubspaceJohnson
    from st_subspace.passages.spans import Spans as Spans
    from st_subspace.reflection.reflector import Reflector as Reflector
    from st_subspace.search.index import SubspaceIndex as SubspaceIndex
    from st_subspace.similarity.score import subspace_johnson as subspace_johnson
    from st_subspace.similarity.score import subspace_johnson_pairwise as subspace_johnson_pairwise
    from st_subspace.words.vectors import WordVectors as WordVectors

__version__ = "0.4.0"

# Names load on first use, so that importing the package does not load torch.
_MODULES = {
    "ReflectionAugmenter": "augment.augmenter",
    "Reflector": "reflection.reflector",
    "Spans": "passages.spans",
    "Subspace": "geometry.subspace",
    "SubspaceIndex": "search.index",
    "SubspaceJohnson": "model.johnson",
    "WordVectors": "words.vectors",
    "audit": "fairness.audit",
    "erase": "fairness.erasure",
    "subspace_johnson": "similarity.score",
    "subspace_johnson_pairwise": "similarity.score",
    "symmetric": "fairness.symmetric",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import a public name from its module on first use."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
