"""Precision, recall and F1: the two coverages of a candidate and its reference."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from st_subspace.encoding.calibration import look_up
from st_subspace.encoding.encoded import Encoded
from st_subspace.geometry.coverage import Measure
from st_subspace.geometry.pairs import pair_coverages
from st_subspace.geometry.sides import Side, on_sides
from st_subspace.geometry.tokens import TokenSets
from st_subspace.scoring.options import Options
from st_subspace.scoring.similarity import from_coverages, warn_if_saturated

_IDF_FLOOR = 0.05  # a token that every text has still counts a little


class Scores(NamedTuple):
    """Each is (n,). Precision is the candidate's coverage by the reference; recall the reverse."""

    similarity: Tensor
    precision: Tensor
    recall: Tensor
    f1: Tensor


def pair_scores(
    candidates: Sequence[Encoded],
    references: Sequence[Encoded],
    options: Options,
    idf: Tensor | None = None,
) -> Scores:
    """On the CPU. `idf` weighs tokens by their ids."""

    def kernel(a: TokenSets, b: TokenSets) -> Tensor:
        warn_if_saturated([*a.lengths, *b.lengths], max(a.dim, b.dim), options)
        precision, recall = pair_coverages(a, b, Measure(options.weights, options.softness)).T
        similarity = from_coverages(precision + recall, a, b, options)
        return torch.stack([similarity, precision, recall, f1(precision, recall)])

    sides = (_side(texts, options, idf) for texts in (candidates, references))
    return Scores(*on_sides(kernel, *sides).cpu())


def f1(precision: Tensor, recall: Tensor) -> Tensor:
    return (2 * precision * recall / (precision + recall)).nan_to_num()


def best_of(scores: Scores, sizes: Sequence[int]) -> Scores:
    """From each run of `sizes` pairs, the one with the best F1."""
    runs = torch.arange(len(scores.f1)).split(list(sizes))
    rows = [int(run[scores.f1[run].argmax()]) for run in runs]
    return Scores(*(column[rows] for column in scores))


def rescaled(scores: Scores, baseline: Scores | float) -> Scores:
    """Move the mean of the `baseline`, or that coverage, to 0. A perfect score stays."""
    tops = torch.tensor([[2.0], [1], [1], [1]])
    if isinstance(baseline, Scores):
        shares = torch.stack(baseline).mean(1, keepdim=True) / tops
    else:
        shares = torch.tensor(baseline)
    return Scores(*(torch.stack(scores) - shares * tops) / (1 - shares))


def inverse_frequencies(texts: Iterable[Sequence[int]]) -> Tensor:
    """IDF by token id: positive and finite, also for one text, and for a token that none has."""
    distinct = [torch.tensor(list(set(ids)), dtype=torch.long) for ids in texts]
    counts = torch.cat([torch.zeros(0).long(), *distinct]).bincount()
    counts = torch.nn.functional.pad(counts, (0, 1))  # for all higher ids
    return ((len(distinct) + 1) / (counts + 1)).log() + _IDF_FLOOR


def _side(texts: Sequence[Encoded], options: Options, idf: Tensor | None) -> Side:
    weights = None if idf is None else [_weights(text, options, idf) for text in texts]
    return Side([text.tokens for text in texts], weights=weights)


def _weights(text: Encoded, options: Options, idf: Tensor) -> Tensor:
    weights = look_up(idf, text.ids)
    if options.weights == "uniform":
        return weights
    if options.calibration:  # its own IDF is in the tokens' lengths, and gives way to this one
        weights = weights / look_up(options.calibration.weights, text.ids)
    return weights * text.tokens.norm(dim=1)
