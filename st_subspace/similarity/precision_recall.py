"""Precision, recall and F1: the two coverages of a candidate and its best reference."""

from collections.abc import Callable, Iterable, Sequence
from itertools import permutations
from typing import NamedTuple

import torch
from torch import Tensor

from st_subspace.encoding.encoded import Encoded, look_up
from st_subspace.encoding.options import Options
from st_subspace.encoding.unrelated import UNRELATED
from st_subspace.geometry.coverage import Measure
from st_subspace.geometry.tokens import Side, TokenSets, on_sides
from st_subspace.geometry.windows import windowed_pairs
from st_subspace.notices import warn_once
from st_subspace.similarity.score import from_coverages
from st_subspace.texts import as_texts

_IDF_FLOOR = 0.05  # a token that every text has still counts a little

References = str | Iterable[str | Iterable[str]]
_PAIRS_AT_ONCE = 4096


class Scores(NamedTuple):
    """The scores of n candidates, each as an (n,) tensor.

    Precision is the candidate's coverage by the reference, and recall is the reverse.
    """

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
    """Score each candidate against its reference, and return the scores on the CPU.

    `idf` holds a weight for each token id.
    """

    def kernel(a: TokenSets, b: TokenSets) -> Tensor:
        measure = Measure(options.weights, options.softness)
        precision, recall = windowed_pairs(a, b, measure, options.span_tokens).T
        similarity = from_coverages(precision + recall, a, b, options)
        return torch.stack([similarity, precision, recall, f1(precision, recall)])

    sides = (_side(texts, options, idf) for texts in (candidates, references))
    return Scores(*on_sides(kernel, *sides).cpu())


def f1(precision: Tensor, recall: Tensor) -> Tensor:
    return (2 * precision * recall / (precision + recall)).nan_to_num()


def best_of(scores: Scores, sizes: Sequence[int]) -> Scores:
    """Keep the pair with the best F1 from each group of pairs. `sizes` are the groups' lengths."""
    runs = torch.arange(len(scores.f1)).split(list(sizes))
    rows = [int(run[scores.f1[run].argmax()]) for run in runs]
    return Scores(*(column[rows] for column in scores))


def rescaled(scores: Scores, baseline: Scores | float) -> Scores:
    """Rescale scores so that the `baseline` becomes 0, and a perfect score stays the same.

    The baseline is a coverage, or the scores of unrelated texts, whose mean is taken.
    """
    perfect_scores = torch.tensor([[2.0], [1], [1], [1]])
    if isinstance(baseline, Scores):
        shares = torch.stack(baseline).mean(1, keepdim=True) / perfect_scores
    else:
        shares = torch.tensor(baseline)
    return Scores(*(torch.stack(scores) - shares * perfect_scores) / (1 - shares))


def inverse_frequencies(texts: Iterable[Sequence[int]]) -> Tensor:
    """Return the IDF of each token id. It is positive and finite, also for an unseen token."""
    distinct = [torch.tensor(list(set(ids)), dtype=torch.long) for ids in texts]
    counts = torch.cat([torch.zeros(0).long(), *distinct]).bincount()
    counts = torch.nn.functional.pad(counts, (0, 1))  # for all higher ids
    return ((len(distinct) + 1) / (counts + 1)).log() + _IDF_FLOOR


def _side(texts: Sequence[Encoded], options: Options, idf: Tensor | None) -> Side:
    """Collect the texts' tokens, with IDF weights if there are any."""
    weights = None if idf is None else [_weights(text, options, idf) for text in texts]
    return Side([text.tokens for text in texts], weights=weights)


def _weights(text: Encoded, options: Options, idf: Tensor) -> Tensor:
    """Return the weight of each token: its IDF, times its norm unless weights are uniform."""
    weights = look_up(idf, text.ids)
    if options.weights == "uniform":
        return weights
    if options.calibration:  # undo the IDF that calibration put into the tokens' lengths
        weights = weights / look_up(options.calibration.weights, text.ids)
    return weights * text.tokens.norm(dim=1)


def grouped(
    candidates: str | Iterable[str], references: References
) -> tuple[list[str], list[list[str]]]:
    """Check the input of `score`, and return the candidates and each one's list of references."""
    rows = references.to_pylist() if hasattr(references, "to_pylist") else references
    texts, groups = as_texts(candidates, "candidates"), []
    for number, row in enumerate([rows] if isinstance(rows, str) else rows):
        group = as_texts(row, f"references[{number}]") if isinstance(row, Iterable) else []
        if not group:
            raise ValueError(
                f"Row {number} of `references` is {row!r}. Give a text or a list of them."
            )
        groups.append(group)
    if isinstance(candidates, str) and len(groups) > 1:
        groups = [[text for group in groups for text in group]]
    if len(texts) != len(groups):
        raise ValueError(
            f"There are {len(texts)} candidates and {len(groups)} references. Give one "
            "reference, or one list of them, for each candidate."
        )
    return texts, groups


def score_groups(
    encode: Callable[[list[str]], list[Encoded]],
    texts: list[str],
    groups: list[list[str]],
    options: Options,
    idf: Tensor | None,
    rescale: bool | float,
) -> Scores:
    """Score each text against its group of references, keep the best, and rescale if asked."""
    if rescale is not True and not 0 <= rescale < 1:
        raise ValueError(f"rescale must be True, or a baseline from 0 to below 1, not {rescale}.")

    def score(pairs: list[tuple[str, str]]) -> Scores:
        parts = [torch.zeros(len(Scores._fields), 0)]
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            encoded = encode(
                [text for pair in pairs[start : start + _PAIRS_AT_ONCE] for text in pair]
            )
            parts.append(torch.stack(pair_scores(encoded[::2], encoded[1::2], options, idf)))
        return Scores(*torch.cat(parts, dim=1))

    with warn_once():
        scores = score([(a, b) for a, group in zip(texts, groups, strict=True) for b in group])
    if len(scores.f1) > len(texts):
        scores = best_of(scores, list(map(len, groups)))
    if rescale is True:
        with warn_once(silent=True):
            return rescaled(scores, score(list(permutations(UNRELATED, 2))))
    return rescaled(scores, rescale) if rescale else scores
