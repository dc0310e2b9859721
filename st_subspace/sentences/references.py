"""Score candidate texts against their references: check them, encode them, and keep the best."""

from collections.abc import Callable, Iterable
from itertools import permutations

import torch
from torch import Tensor

from st_subspace.encoding.encoded import Encoded
from st_subspace.encoding.notices import warn_once
from st_subspace.scoring.options import Options
from st_subspace.scoring.precision_recall import Scores, best_of, pair_scores, rescaled
from st_subspace.scoring.unrelated import UNRELATED
from st_subspace.texts import as_texts

References = str | Iterable[str | Iterable[str]]
_PAIRS_AT_ONCE = 4096


def grouped(
    candidates: str | Iterable[str], references: References
) -> tuple[list[str], list[list[str]]]:
    """The candidates, and a list of references for each."""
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
    if rescale is not True and not 0 <= rescale < 1:
        raise ValueError(f"rescale must be True, or a baseline from 0 to below 1, not {rescale}.")

    def score(pairs: list[tuple[str, str]]) -> Scores:
        parts = [torch.zeros(len(Scores._fields), 0)]
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            found = encode(
                [text for pair in pairs[start : start + _PAIRS_AT_ONCE] for text in pair]
            )
            parts.append(torch.stack(pair_scores(found[::2], found[1::2], options, idf)))
        return Scores(*torch.cat(parts, dim=1))

    with warn_once():
        scores = score([(a, b) for a, group in zip(texts, groups, strict=True) for b in group])
    if len(scores.f1) > len(texts):
        scores = best_of(scores, list(map(len, groups)))
    if rescale is True:
        with warn_once(silent=True):
            return rescaled(scores, score(list(permutations(UNRELATED, 2))))
    return rescaled(scores, rescale) if rescale else scores
