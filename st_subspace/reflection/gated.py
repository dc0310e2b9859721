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

from st_subspace.files.word_pairs import Pair
from st_subspace.geometry.mirror import Mirror, ridge_weights
from st_subspace.reflection.features import FEATURES, SUPPORTING, Evidence, Proposed
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

_PENALTY = 0.3  # on the squares of the judge's weights
_LEAST_CONFIDENCE = 0.05  # of a flip, however well the invariant words stay
_FOLDS = 5
_RIDGE = 3.0
_WORDS_FOR_TYPICAL = 1500  # of each class; the cost of the ridge is cubic in this


class Judge(NamedTuple):
    """A logistic model that picks one of a word's candidates, or none."""

    weights: Tensor  # (features,)
    bias: Tensor

    def confidences(self, proposed: Proposed) -> Tensor:
        """(words, candidates). What a row lacks of 1 is the chance that no candidate is right."""
        logits = proposed.features.double() @ self.weights + self.bias
        return _with_none(logits, proposed).softmax(1)[:, :-1]

    @classmethod
    def fit(cls, proposed: Proposed, right: Tensor, importance: Tensor) -> "Judge":
        """`right` (words, candidates) marks the true counterparts; `importance` weighs words."""
        flat = proposed.features.flatten(0, 1).double()
        mean, spread = flat.mean(0), flat.std(0).clamp(min=0.03)
        features = ((flat - mean) / spread).view(proposed.features.shape)
        wanted = torch.cat([right, ~right.any(1, keepdim=True)], dim=1)

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            weights = torch.from_numpy(values[:-1])
            logits = _with_none(features @ weights + values[-1], proposed)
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


def _with_none(logits: Tensor, proposed: Proposed) -> Tensor:
    """Rule out the empty places, and add a last column of 0 for "no candidate is right"."""
    return torch.nn.functional.pad(logits.where(proposed.rows >= 0, -torch.inf), (0, 1))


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
        proposed = self.evidence.propose(vectors, words, self.prepare(vectors[words]))
        confidences, order = self.judge.confidences(proposed).sort(descending=True, stable=True)
        return proposed.rows.gather(1, order), confidences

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
    vectors: WordVectors, pairs: list[Pair], given: list[str], sampled: list[str], seed: int
) -> GatedDecoder:
    """The `given` words are invariant. The `sampled` ones were drawn at random, and may not be."""
    paired: dict[str, str] = {}  # each of the pairs' words, by its key
    partner_rows: dict[str, set[int]] = {}
    for pair in pairs:
        for word, partner in (pair, pair[::-1]):
            paired.setdefault(word_key(word), word)
            partner_rows.setdefault(word_key(word), set()).update(vectors.spellings(partner))
    words, count = [*paired.values(), *given, *sampled], len(paired)
    is_sampled = torch.arange(len(given) + len(sampled)) >= len(given)
    place = {key: number for number, key in enumerate(paired)}
    ends = torch.tensor([[place[word_key(word)] for word in pair] for pair in pairs])
    rows = normalize(vectors[words])
    generator = torch.Generator().manual_seed(seed)
    folds = _deal_folds(len(words), ends, generator)
    learner = _Learner(pairs, ends, rows, count, generator)

    proposed = _propose_held_out(vectors, words, rows, folds, learner)
    right = torch.zeros_like(proposed.rows, dtype=torch.bool)
    for number, key in enumerate(paired):
        candidates = proposed.rows[number].tolist()
        right[number] = torch.tensor([row in partner_rows[key] for row in candidates])
    importance = _importance(proposed, count, is_sampled)
    best, choice = _judge_held_out(proposed, right, importance, folds).max(1)
    is_right = right.gather(1, choice[:, None])[:count, 0]
    is_suspect = is_sampled & _seem_to_have_the_attribute(proposed, best, count)
    stays = (importance[count:] > 0) & ~is_suspect
    return GatedDecoder(
        learner.evidence(torch.ones(len(words), dtype=torch.bool)),
        Judge.fit(proposed, right, importance),
        HeldOut(best[:count].clone(), is_right, best[count:][stays]),
    )


def _deal_folds(words: int, ends: Tensor, generator: torch.Generator) -> Tensor:
    """(words,): each word's fold. The two `ends` of a pair are held out together."""
    folds = torch.randperm(words, generator=generator) % _FOLDS
    for number, pair in enumerate(torch.randperm(len(ends), generator=generator).tolist()):
        folds[ends[pair]] = number % _FOLDS
    return folds


def _propose_held_out(
    vectors: WordVectors, words: list[str], rows: Tensor, folds: Tensor, learner: "_Learner"
) -> Proposed:
    """Each word's candidates, from the mirror of the other folds."""
    parts, order = [], []
    for fold in range(_FOLDS):
        if held := (folds == fold).nonzero().flatten().tolist():
            evidence = learner.evidence(folds != fold)
            parts.append(evidence.propose(vectors, [words[n] for n in held], rows[held]))
            order += held
    joined, as_given = Proposed.join(parts), torch.tensor(order).argsort()
    return Proposed(joined.rows[as_given], joined.features[as_given])


def _judge_held_out(proposed: Proposed, right: Tensor, importance: Tensor, folds: Tensor) -> Tensor:
    """(words, candidates): each word's confidences, from the judge of the other folds."""
    confidences = torch.zeros_like(right, dtype=torch.float64)
    for fold in range(_FOLDS):
        held = folds == fold
        judge = Judge.fit(proposed, right, importance * ~held)
        confidences[held] = judge.confidences(proposed)[held]
    return confidences


def _seem_to_have_the_attribute(proposed: Proposed, best: Tensor, count: int) -> Tensor:
    """For the words after the pairs' `count`: whether one flips, or is as typical as those."""
    typical = proposed.feature("word_side")[:, 0]
    of_pairs, of_others = typical[:count], typical[count:]
    like_the_pairs = of_others > max(of_pairs.quantile(0.1), of_others.quantile(0.95))
    return (best[count:] > 0.5) | like_the_pairs


class _Learner:
    """Makes the evidence from a subset of the words. The first `count` are the pairs' words."""

    def __init__(
        self, pairs: list[Pair], ends: Tensor, rows: Tensor, count: int, generator: torch.Generator
    ) -> None:
        self._pairs, self._ends, self._rows = pairs, ends, rows
        order = torch.randperm(len(rows), generator=generator)
        paired = order[order < count][:_WORDS_FOR_TYPICAL]
        invariant = order[order >= count][:_WORDS_FOR_TYPICAL]
        self._chosen = torch.cat([paired, invariant])
        self._centred = rows[self._chosen] - rows[self._chosen].mean(0)
        self._gram = self._centred @ self._centred.T
        self._labels = torch.stack(
            [torch.isin(self._chosen, side) for side in ends.T], dim=1
        ).float()

    def evidence(self, known: Tensor) -> Evidence:
        """`known` (words,) marks the words that may be learned from."""
        kept = known[self._ends].all(1)
        kept = kept if kept.any() else ~kept  # every pair shares one word
        used = known[self._chosen]
        gram, labels = self._gram[used][:, used], self._labels[used]
        typical = ridge_weights(self._centred[used], gram, labels - labels.mean(0), _RIDGE)
        pairs = [pair for pair, keep in zip(self._pairs, kept.tolist(), strict=True) if keep]
        return Evidence(
            pairs, self._rows[self._ends[kept, 0]], self._rows[self._ends[kept, 1]], typical
        )


def _importance(proposed: Proposed, count: int, is_sampled: Tensor) -> Tensor:
    """1 for each word, but 0 for the sampled words that seem to have the attribute.

    Those are the words with a near candidate that is spelled as several pairs are. They may be half
    of the sample, as for number. Others are rare enough for the judge to overrule their label.
    """
    importance = torch.ones(len(proposed.rows), dtype=torch.float64)
    pairs_with_the_edit = proposed.feature("common_edit")[count:, :5].expm1().round()
    is_spelled_alike = (pairs_with_the_edit >= max(3, count / 40)).any(1)
    importance[count:][is_sampled & is_spelled_alike] = 0
    return importance
