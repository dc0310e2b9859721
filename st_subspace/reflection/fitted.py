"""What fitting learns. It never changes; the user's settings and corrections are kept apart."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from st_subspace.reflection.gated import GatedDecoder
from st_subspace.reflection.pairs import Pair
from st_subspace.reflection.published import PublishedDecoder
from st_subspace.words.vectors import WordVectors

Decoder = GatedDecoder | PublishedDecoder


@dataclass(frozen=True, eq=False)
class Fitted:
    vectors: WordVectors
    decoder: Decoder
    pairs: list[Pair]

    @property
    def method(self) -> str:
        return "gated" if isinstance(self.decoder, GatedDecoder) else self.decoder.network.method

    @property
    def listed_pairs(self) -> list[Pair]:
        """The published models answer from the mirror alone, also for their training words."""
        return self.pairs if self.method == "gated" else []

    @cached_property
    def axis(self) -> Tensor:
        """(dim,): the direction from the pairs' first words to their second."""
        if isinstance(self.decoder, GatedDecoder):
            return self.decoder.evidence.mirror.normal
        first, second = (self.vectors[side] for side in zip(*self.pairs, strict=True))
        return (second - first).mean(0)

    @cached_property
    def joins_with_underscores(self) -> bool:
        return any("_" in word for pair in self.pairs for word in pair)

    @cached_property
    def keeps_case(self) -> bool:
        """Whether the two words of every pair begin in the same letter case."""
        return all(first[0].isupper() == second[0].isupper() for first, second in self.pairs)

    def rows(self, words: Iterable[str]) -> Tensor:
        """(words, dim): the vectors among which the mirror lies."""
        return self.decoder.prepare(self.vectors[words])
