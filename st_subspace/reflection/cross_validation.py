"""Fit the default decoder.

The judge learns from proposals for words that the mirror was not fitted on, so that its
confidences mean for new words what they meant for those.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.geometry.regression import ridge_weights
from st_subspace.reflection.evidence import FEATURES, Evidence, Proposals
from st_subspace.reflection.gated import GatedDecoder, HeldOut
from st_subspace.reflection.judge import Judge
from st_subspace.reflection.pairs import Pair
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

_FOLDS = 5
_RIDGE = 3.0
_WORDS_FOR_TYPICAL = 1500  # of each class; the cost of the ridge is cubic in this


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
