"""Ways to score a whole vocabulary by how well each word fits some seeds."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.subspace import Subspace

if TYPE_CHECKING:
    from st_subspace.words.vectors import WordVectors

_COMMONNESS = 0.6  # standard deviations of cosine for a tenfold frequency; set on validation sets


def _typical(vectors: "WordVectors", seeds: Tensor) -> Tensor:
    """Cosine to what sets the seeds apart from all words, with a nudge towards common words."""
    scores = vectors.cosines(normalize(seeds).mean(0, keepdim=True) - vectors.centre)[0]
    spread = float(scores[:: len(scores) // 4096 + 1].std(correction=0))
    return scores.add_(vectors.commonness, alpha=_COMMONNESS * spread)


METHODS: dict[str, Callable[["WordVectors", Tensor], Tensor]] = {
    "typical": _typical,
    "mean": lambda vectors, seeds: vectors.cosines(seeds.mean(0, keepdim=True))[0],
    "soft-membership": lambda v, seeds: Subspace.span(seeds).membership(v.matrix, v.norms),
    "fuzzy-set": lambda vectors, seeds: vectors.cosines(seeds.amax(0, keepdim=True))[0],
    "nearest-word": lambda vectors, seeds: vectors.cosines(seeds).amax(0),
}


def score(vectors: "WordVectors", seeds: Tensor, method: str) -> Tensor:
    """(words,) from the vectors (n, dim) of the seeds."""
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[method](vectors, seeds)
