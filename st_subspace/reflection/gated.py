"""The default decoder: one mirror proposes, a judge chooses, and a threshold gates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.mirror import Mirror
from st_subspace.reflection.evidence import FEATURES, Evidence
from st_subspace.reflection.judge import Judge
from st_subspace.reflection.pairs import Pair
from st_subspace.words.vectors import WordVectors

_LEAST_CONFIDENCE = 0.05


class HeldOut(NamedTuple):
    """The best candidate of each word in cross-validation."""

    confidence: Tensor  # for the pairs' words
    right: Tensor
    invariant_confidence: Tensor


class GatedState(TypedDict):
    """What is saved beside the tensors."""

    features: Sequence[str]
    pairs: list[Pair]


@dataclass(frozen=True)
class GatedDecoder:
    evidence: Evidence
    judge: Judge
    held_out: HeldOut

    def mirror(self, rows: Tensor) -> Mirror:
        return self.evidence.mirror

    def prepare(self, rows: Tensor) -> Tensor:
        return normalize(rows, dim=-1)

    def decode(self, vectors: WordVectors, words: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Candidates (words, candidates) and their confidences, best first."""
        proposals = self.evidence.propose(vectors, words, self.prepare(vectors[words]))
        confidences, order = self.judge.confidences(proposals).sort(descending=True, stable=True)
        return proposals.rows.gather(1, order), confidences

    def threshold(self, stability: float) -> float:
        """The confidence that this share of held-out invariant words did not pass."""
        if not stability:
            return 0.0
        known = self.held_out.invariant_confidence
        return max(_LEAST_CONFIDENCE, float(known.quantile(stability, interpolation="higher")))

    def quality(self, stability: float) -> tuple[float, float]:
        """Cross-validated accuracy and stability."""
        confidence, right, invariant = self.held_out
        threshold = self.threshold(stability)
        flipped = right & (confidence > threshold)
        stayed = invariant <= threshold
        return float(flipped.double().mean()), float(stayed.double().mean())

    def promise(self, vectors: WordVectors) -> Tensor:
        """A quick guess at which words of the vocabulary have the attribute."""
        normal = normalize(self.evidence.mirror.normal, dim=0)
        side, typical = vectors.cosines(torch.stack([normal, self.evidence.typical.sum(0)]))
        side = (side - self.evidence.mirror.point @ normal).abs()
        return side / side.std() + typical / typical.std()

    def state(self) -> tuple[GatedState, dict[str, Tensor]]:
        evidence = {name: getattr(self.evidence, name) for name in ("first", "second", "typical")}
        tensors = evidence | self.judge._asdict() | self.held_out._asdict()
        return {"features": FEATURES, "pairs": self.evidence.pairs}, tensors

    @classmethod
    def from_state(cls, saved: GatedState, tensors: dict[str, Tensor]) -> "GatedDecoder":
        pairs = [(first, second) for first, second in saved["pairs"]]
        weights = dict(zip(saved["features"], tensors["weights"].tolist(), strict=True))
        ordered = torch.tensor([weights.get(name, 0) for name in FEATURES], dtype=torch.float64)
        return cls(
            Evidence(pairs, tensors["first"], tensors["second"], tensors["typical"]),
            Judge(ordered, tensors["bias"]),
            HeldOut(*(tensors[name] for name in HeldOut._fields)),
        )
