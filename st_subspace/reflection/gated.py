"""The default decoder and its fit: one mirror proposes, a judge chooses, a threshold gates.

The judge learns from proposals for words that the mirror was not fitted on, so that its
confidences mean for new words what they meant for those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.mirror import Mirror, ridge_weights
from st_subspace.reflection.examples import Pair
from st_subspace.reflection.features import FEATURES, SUPPORTING, Evidence, Proposals
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

_PENALTY = 0.3

_LEAST_CONFIDENCE = 0.05

_FOLDS = 5
_RIDGE = 3.0
_WORDS_FOR_TYPICAL = 1500  # of each class; the cost of the ridge is cubic in this


class Judge(NamedTuple):
    weights: Tensor  # (features,)
    bias: Tensor

    def confidences(self, proposals: Proposals) -> Tensor:
        """(words, candidates). What a row lacks of 1 is the chance that no candidate is right."""
        logits = proposals.features.double() @ self.weights + self.bias
        return _with_none(logits, proposals).softmax(1)[:, :-1]

    @classmethod
    def fit(cls, proposals: Proposals, right: Tensor, importance: Tensor) -> "Judge":
        """`right` (words, candidates) marks the true counterparts; `importance` weighs words."""
        flat = proposals.features.flatten(0, 1).double()
        mean, spread = flat.mean(0), flat.std(0).clamp(min=0.03)
        features = ((flat - mean) / spread).view(proposals.features.shape)
        wanted = torch.cat([right, ~right.any(1, keepdim=True)], dim=1)

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.from_numpy(values[:-1])
            logits = _with_none(features @ weights + values[-1], proposals)
            chosen = logits.where(wanted, -torch.inf)
            total = importance @ (logits.logsumexp(1) - chosen.logsumexp(1))
            excess = logits.softmax(1) - chosen.softmax(1)
            slope = (importance[:, None] * excess)[:, :-1].flatten()
            gradient = slope @ features.flatten(0, 1) + 2 * _PENALTY * weights
            return float(total + _PENALTY * weights @ weights), np.append(gradient, slope.sum())

        bounds = [(0 if name in SUPPORTING else None, None) for name in FEATURES] + [(-50, 50)]
        found = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-6).x
        weights = torch.from_numpy(found[:-1]) / spread
        return cls(weights, found[-1] - weights @ mean)


def _with_none(logits: Tensor, proposals: Proposals) -> Tensor:
    """Rule out the empty places, and add a last column of 0 for "no candidate is right"."""
    return torch.nn.functional.pad(logits.where(proposals.rows >= 0, -torch.inf), (0, 1))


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


def fit_decoder(
    vectors: WordVectors, pairs: list[Pair], invariant: list[str], sampled: Tensor, seed: int
) -> GatedDecoder:
    """`sampled` marks the `invariant` words that were drawn at random, and may not be invariant."""
    partners: dict[str, set[int]] = {}
    spelled: dict[str, str] = {}
    for pair in pairs:
        for word, partner in (pair, pair[::-1]):
            partners.setdefault(word_key(word), set()).update(vectors.spellings(partner))
            spelled.setdefault(word_key(word), word)
    words = [*spelled.values(), *invariant]
    count = len(spelled)  # the pairs' words come first
    place = {key: number for number, key in enumerate(spelled)}
    ends = torch.tensor([[place[word_key(word)] for word in pair] for pair in pairs])
    rows = normalize(vectors[words])
    generator = torch.Generator().manual_seed(seed)
    folds = torch.randperm(len(words), generator=generator) % _FOLDS
    for number, pair in enumerate(torch.randperm(len(pairs), generator=generator).tolist()):
        folds[ends[pair]] = number % _FOLDS
    learn = _Learner(pairs, ends, rows, count, generator)

    parts, order = [], []
    for fold in range(_FOLDS):
        if held := (folds == fold).nonzero()[:, 0].tolist():
            evidence = learn(folds != fold)
            parts.append(evidence.propose(vectors, [words[n] for n in held], rows[held]))
            order += held
    back = torch.tensor(order).argsort()
    proposals = Proposals(*(torch.cat(part)[back] for part in zip(*parts, strict=True)))
    right = torch.zeros_like(proposals.rows, dtype=torch.bool)
    for number, key in enumerate(spelled):
        proposed = proposals.rows[number].tolist()
        right[number] = torch.tensor([row in partners[key] for row in proposed])

    importance = _importance(proposals, right, count, sampled)
    confidences = torch.zeros_like(right, dtype=torch.float64)
    for fold in range(_FOLDS):
        judge = Judge.fit(proposals, right, importance * (folds != fold))
        confidences[folds == fold] = judge.confidences(proposals)[folds == fold]
    best, choice = confidences.max(1)
    correct = right.gather(1, choice[:, None])[:count, 0]
    typical = proposals.features[:, 0, FEATURES.index("word_side")]
    like_the_pairs = typical > max(typical[:count].quantile(0.1), typical[count:].quantile(0.95))
    suspect = (best > 0.5) | like_the_pairs
    stay = (importance[count:] > 0) & ~(sampled & suspect[count:])
    held_out = HeldOut(best[:count].clone(), correct, best[count:][stay])
    return GatedDecoder(learn(folds >= 0), Judge.fit(proposals, right, importance), held_out)


class _Learner:
    """Makes the evidence from a subset of the words. The first `count` are the pairs' words."""

    def __init__(
        self, pairs: list[Pair], ends: Tensor, rows: Tensor, count: int, generator: torch.Generator
    ) -> None:
        self._pairs, self._ends, self._rows = pairs, ends, rows
        order = torch.randperm(len(rows), generator=generator)
        paired = order[order < count][:_WORDS_FOR_TYPICAL]
        invariant = order[order >= count][:_WORDS_FOR_TYPICAL]
        self._some = torch.cat([paired, invariant])
        self._centred = rows[self._some] - rows[self._some].mean(0)
        self._gram = self._centred @ self._centred.T
        self._labels = torch.stack([torch.isin(self._some, side) for side in ends.T], dim=1).float()

    def __call__(self, known: Tensor) -> Evidence:
        kept = known[self._ends].all(1)
        kept = kept if kept.any() else ~kept  # every pair shares one word
        used = known[self._some]
        gram, labels = self._gram[used][:, used], self._labels[used]
        typical = ridge_weights(self._centred[used], gram, labels - labels.mean(0), _RIDGE)
        pairs = [pair for pair, keep in zip(self._pairs, kept.tolist(), strict=True) if keep]
        return Evidence(
            pairs, self._rows[self._ends[kept, 0]], self._rows[self._ends[kept, 1]], typical
        )


def _importance(proposals: Proposals, right: Tensor, count: int, sampled: Tensor) -> Tensor:
    """1 for each word, but 0 for the sampled words that seem to have the attribute.

    Those are the words with a near candidate that is spelled as several pairs are. They may be half
    of the sample, as for number. Others are rare enough for the judge to overrule their label.
    """
    importance = torch.ones(len(right), dtype=torch.float64)
    edits = proposals.features[count:, :5, FEATURES.index("common_edit")].expm1().round()
    importance[count:][sampled & (edits >= max(3, count / 40)).any(1)] = 0
    return importance
