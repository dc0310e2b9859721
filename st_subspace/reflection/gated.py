"""The default method: a mirror proposes candidates, a judge scores them, and a threshold gates.

The judge is a logistic model. It is trained on proposals for words that the mirror was not fitted
on, so that its confidences are calibrated for new words.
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

_PENALTY = 0.3  # the L2 penalty on the judge's weights
_LEAST_CONFIDENCE = 0.05  # the lowest threshold for a flip, unless `stability` is 0
_FOLDS = 5
_RIDGE = 3.0
_WORDS_FOR_TYPICAL = 1500  # per class, since the ridge regression takes cubic time


class Judge(NamedTuple):
    """A logistic model that picks one of a word's candidates, or none."""

    weights: Tensor  # (features,)
    bias: Tensor

    def confidences(self, proposed: Proposed) -> Tensor:
        """Return the probability that each candidate is right, as (words, candidates).

        A row sums to less than 1. The remainder is the probability that no candidate is right.
        """
        logits = proposed.features.double() @ self.weights + self.bias
        return _with_none(logits, proposed).softmax(1)[:, :-1]

    @classmethod
    def fit(cls, proposed: Proposed, right: Tensor, importance: Tensor) -> "Judge":
        """Fit the judge by penalised maximum likelihood.

        `right` (words, candidates) marks the true counterparts, and `importance` weighs each word.
        """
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
        solution = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-6).x
        weights = torch.from_numpy(solution[:-1]) / spread
        return cls(weights, solution[-1] - weights @ mean)


def _with_none(logits: Tensor, proposed: Proposed) -> Tensor:
    """Mask missing candidates, and add a last logit of 0 for "no candidate is right"."""
    return torch.nn.functional.pad(logits.where(proposed.rows >= 0, -torch.inf), (0, 1))


class HeldOut(NamedTuple):
    """The best candidate of each word in cross-validation."""

    confidence: Tensor  # for each word of the pairs
    right: Tensor  # whether that word's best candidate is its partner
    invariant_confidence: Tensor  # for each word that should not flip


class GatedState(TypedDict):
    """What is saved beside the tensors."""

    features: Sequence[str]
    pairs: list[Pair]


@dataclass(frozen=True)
class GatedDecoder:
    """Decodes with the default method. It has the same methods as `PublishedDecoder`."""

    evidence: Evidence
    judge: Judge
    held_out: HeldOut

    def mirror(self, rows: Tensor) -> Mirror:
        """Return the mirror, which is the same for all `rows`."""
        return self.evidence.mirror

    def prepare(self, rows: Tensor) -> Tensor:
        """Scale word vectors to unit length, as the mirror expects."""
        return normalize(rows, dim=-1)

    def decode(self, vectors: WordVectors, words: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Return the vocabulary rows of each word's candidates and their confidences, sorted."""
        proposed = self.evidence.propose(vectors, words, self.prepare(vectors[words]))
        confidences, order = self.judge.confidences(proposed).sort(descending=True, stable=True)
        return proposed.rows.gather(1, order), confidences

    def threshold(self, stability: float) -> float:
        """Return the confidence above which a word flips.

        It is set so that the share `stability` of the held-out invariant words would stay.
        """
        if not stability:
            return 0.0
        known = self.held_out.invariant_confidence
        return max(_LEAST_CONFIDENCE, float(known.quantile(stability, interpolation="higher")))

    def quality(self, stability: float) -> tuple[float, float]:
        """Return the cross-validated accuracy and stability at this `stability` setting."""
        confidence, right, invariant = self.held_out
        threshold = self.threshold(stability)
        flipped = right & (confidence > threshold)
        stayed = invariant <= threshold
        return float(flipped.double().mean()), float(stayed.double().mean())

    def promise(self, vectors: WordVectors) -> Tensor:
        """Return a cheap score for how likely each vocabulary word is to have the attribute."""
        normal = normalize(self.evidence.mirror.normal, dim=0)
        side, typical = vectors.cosines(torch.stack([normal, self.evidence.typical.sum(0)]))
        side = (side - self.evidence.mirror.point @ normal).abs()
        return side / side.std() + typical / typical.std()

    def state(self) -> tuple[GatedState, dict[str, Tensor]]:
        """Return what must be saved: the JSON content, and the tensors."""
        evidence = {name: getattr(self.evidence, name) for name in ("first", "second", "typical")}
        tensors = evidence | self.judge._asdict() | self.held_out._asdict()
        return {"features": FEATURES, "pairs": self.evidence.pairs}, tensors

    @classmethod
    def from_state(cls, saved: GatedState, tensors: dict[str, Tensor]) -> "GatedDecoder":
        """Rebuild a decoder from `state`. A feature that was not saved gets a weight of 0."""
        pairs = [(first, second) for first, second in saved["pairs"]]
        weights = dict(zip(saved["features"], tensors["weights"].tolist(), strict=True))
        ordered = torch.tensor([weights.get(name, 0) for name in FEATURES], dtype=torch.float64)
        return cls(
            Evidence(pairs, tensors["first"], tensors["second"], tensors["typical"]),
            Judge(ordered, tensors["bias"]),
            HeldOut(*(tensors[name] for name in HeldOut._fields)),
        )


def fit_decoder(
    vectors: WordVectors, pairs: list[Pair], invariant: list[str], sampled: list[str], seed: int
) -> GatedDecoder:
    """Fit the mirror and the judge, and cross-validate them to calibrate the threshold.

    The `invariant` words are known not to flip. The `sampled` words were drawn at random, so some
    of them may have the attribute.
    """
    paired: dict[str, str] = {}  # each of the pairs' words, by its key
    partner_rows: dict[str, set[int]] = {}
    for pair in pairs:
        for word, partner in (pair, pair[::-1]):
            paired.setdefault(word_key(word), word)
            partner_rows.setdefault(word_key(word), set()).update(vectors.spellings(partner))
    words = [*paired.values(), *invariant, *sampled]
    paired_count = len(paired)
    is_sampled = torch.arange(len(invariant) + len(sampled)) >= len(invariant)
    positions = {key: number for number, key in enumerate(paired)}
    pair_indices = torch.tensor([[positions[word_key(word)] for word in pair] for pair in pairs])
    rows = normalize(vectors[words])
    generator = torch.Generator().manual_seed(seed)
    folds = _deal_folds(len(words), pair_indices, generator)
    learner = _Learner(pairs, pair_indices, rows, paired_count, generator)

    proposed = _propose_held_out(vectors, words, rows, folds, learner)
    right = torch.zeros_like(proposed.rows, dtype=torch.bool)
    for number, key in enumerate(paired):
        candidates = proposed.rows[number].tolist()
        right[number] = torch.tensor([row in partner_rows[key] for row in candidates])
    importance = _importance(proposed, paired_count, is_sampled)
    best, choice = _judge_held_out(proposed, right, importance, folds).max(1)
    is_right = right.gather(1, choice[:, None])[:paired_count, 0]
    is_suspect = is_sampled & _seem_to_have_attribute(proposed, best, paired_count)
    stays = (importance[paired_count:] > 0) & ~is_suspect
    return GatedDecoder(
        learner.evidence(torch.ones(len(words), dtype=torch.bool)),
        Judge.fit(proposed, right, importance),
        HeldOut(best[:paired_count].clone(), is_right, best[paired_count:][stays]),
    )


def _deal_folds(word_count: int, pair_indices: Tensor, generator: torch.Generator) -> Tensor:
    """Assign each word a random fold, with both words of a pair in the same fold."""
    folds = torch.randperm(word_count, generator=generator) % _FOLDS
    for number, pair in enumerate(torch.randperm(len(pair_indices), generator=generator).tolist()):
        folds[pair_indices[pair]] = number % _FOLDS
    return folds


def _propose_held_out(
    vectors: WordVectors, words: list[str], rows: Tensor, folds: Tensor, learner: "_Learner"
) -> Proposed:
    """Return each word's candidates, from a mirror fitted on the other folds."""
    parts, order = [], []
    for fold in range(_FOLDS):
        if held := (folds == fold).nonzero().flatten().tolist():
            evidence = learner.evidence(folds != fold)
            parts.append(evidence.propose(vectors, [words[index] for index in held], rows[held]))
            order += held
    joined, original_order = Proposed.join(parts), torch.tensor(order).argsort()
    return Proposed(joined.rows[original_order], joined.features[original_order])


def _judge_held_out(proposed: Proposed, right: Tensor, importance: Tensor, folds: Tensor) -> Tensor:
    """Return the confidences (words, candidates), from a judge fitted on the other folds."""
    confidences = torch.zeros_like(right, dtype=torch.float64)
    for fold in range(_FOLDS):
        held = folds == fold
        judge = Judge.fit(proposed, right, importance * ~held)
        confidences[held] = judge.confidences(proposed)[held]
    return confidences


def _seem_to_have_attribute(proposed: Proposed, confidence: Tensor, paired_count: int) -> Tensor:
    """Mark the supposedly invariant words that probably have the attribute after all.

    They are the words after the first `paired_count`. A word is marked if its `confidence` exceeds
    0.5, or if it is more typical than 10% of the paired words and 95% of the others.
    """
    typical = proposed.feature("word_side")[:, 0]
    of_pairs, of_others = typical[:paired_count], typical[paired_count:]
    like_the_pairs = of_others > max(of_pairs.quantile(0.1), of_others.quantile(0.95))
    return (confidence[paired_count:] > 0.5) | like_the_pairs


class _Learner:
    """Fits `Evidence` on subsets of the words, reusing a Gram matrix across the folds.

    `rows` has the words' unit vectors, of which the first `paired_count` belong to the pairs.
    `pair_indices` (pairs, 2) has the rows of each pair's words.
    """

    def __init__(
        self,
        pairs: list[Pair],
        pair_indices: Tensor,
        rows: Tensor,
        paired_count: int,
        generator: torch.Generator,
    ) -> None:
        self._pairs, self._pair_indices, self._rows = pairs, pair_indices, rows
        order = torch.randperm(len(rows), generator=generator)
        paired = order[order < paired_count][:_WORDS_FOR_TYPICAL]
        invariant = order[order >= paired_count][:_WORDS_FOR_TYPICAL]
        self._chosen = torch.cat([paired, invariant])
        self._centred = rows[self._chosen] - rows[self._chosen].mean(0)
        self._gram = self._centred @ self._centred.T
        self._labels = torch.stack(
            [torch.isin(self._chosen, side) for side in pair_indices.T], dim=1
        ).float()

    def evidence(self, known: Tensor) -> Evidence:
        """Fit the mirror and the typical directions on the words that `known` marks."""
        kept = known[self._pair_indices].all(1)
        if not kept.any():  # all pairs share a held-out word, so use them all rather than none
            kept = ~kept
        used = known[self._chosen]
        gram, labels = self._gram[used][:, used], self._labels[used]
        typical = ridge_weights(self._centred[used], gram, labels - labels.mean(0), _RIDGE)
        pairs = [pair for pair, keep in zip(self._pairs, kept.tolist(), strict=True) if keep]
        return Evidence(
            pairs,
            self._rows[self._pair_indices[kept, 0]],
            self._rows[self._pair_indices[kept, 1]],
            typical,
        )


def _importance(proposed: Proposed, paired_count: int, is_sampled: Tensor) -> Tensor:
    """Return each word's training weight: 1, or 0 for a sampled word that may have the attribute.

    Such a word differs from one of its top 5 candidates by the same affix as at least 3 pairs, and
    at least 1 for every 40 paired words. For singular and plural, that can be half of the sample.
    Other mislabelled words are too rare to mislead the judge.
    """
    importance = torch.ones(len(proposed.rows), dtype=torch.float64)
    pairs_with_the_edit = proposed.feature("common_edit")[paired_count:, :5].expm1().round()
    is_spelled_alike = (pairs_with_the_edit >= max(3, paired_count / 40)).any(1)
    importance[paired_count:][is_sampled & is_spelled_alike] = 0
    return importance
