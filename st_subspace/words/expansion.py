"""Ways to score a whole vocabulary by how well each word fits some seeds."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.subspace import Subspace

_COMMONNESS = 0.6  # standard deviations of cosine for a tenfold frequency; set on validation sets


class Vocabulary(Protocol):
    """What the methods need of `WordVectors`."""

    matrix: Tensor
    norms: Tensor

    @property
    def centre(self) -> Tensor: ...
    @property
    def commonness(self) -> Tensor: ...
    def cosines(self, vectors: Tensor) -> Tensor: ...


def _typical(vectors: Vocabulary, seeds: Tensor) -> Tensor:
    """Cosine to what sets the seeds apart from all words, with a nudge towards common words."""
    scores = vectors.cosines(normalize(seeds).mean(0, keepdim=True) - vectors.centre)[0]
    spread = float(scores[:: len(scores) // 4096 + 1].std(correction=0))
    return scores.add_(vectors.commonness, alpha=_COMMONNESS * spread)


METHODS: dict[str, Callable[[Vocabulary, Tensor], Tensor]] = {
    "typical": _typical,
    "mean": lambda vectors, seeds: vectors.cosines(seeds.mean(0, keepdim=True))[0],
    "soft-membership": lambda v, seeds: Subspace.span(seeds).membership(v.matrix, v.norms),
    "fuzzy-set": lambda vectors, seeds: vectors.cosines(seeds.amax(0, keepdim=True))[0],
    "nearest-word": lambda vectors, seeds: vectors.cosines(seeds).amax(0),
}


def score(vectors: Vocabulary, seeds: Tensor, method: str) -> Tensor:
    """(words,) from the vectors (n, dim) of the seeds."""
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[method](vectors, seeds)
