"""Precision, recall and F1 of candidate texts against references."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from st_subspace.encoders import token_ids
from st_subspace.geometry.johnson import coverages, mean_cosines
from st_subspace.sentences.calibration import inverse_frequencies, look_up
from st_subspace.sentences.notices import warn_once
from st_subspace.sentences.tokenizing import Reading
from st_subspace.texts import as_texts

if TYPE_CHECKING:
    from st_subspace.sentences.model import SubspaceJohnson

_PAIRS_AT_ONCE = 4096
UNRELATED = [
    "The ferry leaves the harbour shortly after dawn.",
    "Investors sold bank shares for a third day.",
    "She whisked the eggs and folded in the flour.",
    "A software update broke the office printer.",
    "Volcanic ash can stay in the air for months.",
    "Our goalkeeper saved two penalties on Saturday.",
    "The judge postponed the hearing until spring.",
    "Have you ever tried learning the cello?",
    "Bees visit thousands of flowers to make honey.",
    "He painted the fence a dull shade of green.",
    "Doctors recommend rest and plenty of fluids.",
    "The empire collapsed within a single generation.",
]


class Scores(NamedTuple):
    """Each is (n,). Precision is the candidate's coverage by the reference; recall the reverse."""

    similarity: Tensor
    precision: Tensor
    recall: Tensor
    f1: Tensor


def idf_of(model: "SubspaceJohnson", texts: Iterable[str]) -> Tensor:
    return inverse_frequencies(token_ids(model[0], as_texts(texts, "idf")))


def score(
    model: "SubspaceJohnson",
    candidates: str | Iterable[str],
    references: Any,
    idf: bool | Iterable[str] | Tensor,
    rescale: bool | float,
    **options: Any,
) -> Scores:
    texts, groups = as_texts(candidates, "candidates"), _groups(references)
    if isinstance(candidates, str) and len(groups) > 1:
        groups = [[text for group in groups for text in group]]
    if len(texts) != len(groups):
        raise ValueError(
            f"There are {len(texts)} candidates and {len(groups)} references. Give one "
            "reference, or one list of them, for each candidate."
        )
    pairs = [(text, other) for text, group in zip(texts, groups, strict=True) for other in group]
    if idf is False or model.calibration:  # calibrated tokens carry their IDF already
        weights = None
    elif isinstance(idf, Tensor):
        weights = idf
    else:
        weights = idf_of(model, [other for _, other in pairs] if idf is True else idf)
    with warn_once():
        found = _score_pairs(model, pairs, weights, options)
    if len(pairs) > len(texts):
        found = torch.stack(
            [part[part[:, 3].argmax()] for part in found.split(list(map(len, groups)))]
        )
    if rescale is not False:
        scale = torch.tensor([2.0, 1, 1, 1])
        if rescale is True:
            unrelated = [(a, b) for a in UNRELATED for b in UNRELATED if a != b]
            baseline = _score_pairs(model, unrelated, weights, options).mean(0) / scale
        elif 0 <= rescale < 1:
            baseline = torch.tensor(rescale)
        else:
            raise ValueError(
                f"rescale must be True, or a baseline from 0 to below 1, not {rescale}."
            )
        found = (found - baseline * scale) / (1 - baseline)
    return Scores(*found.T)


def _groups(references: Any) -> list[list[str]]:
    rows = references.to_pylist() if hasattr(references, "to_pylist") else references
    groups = []
    for number, row in enumerate([rows] if isinstance(rows, str) else rows):
        groups.append(as_texts(row, f"references[{number}]") if isinstance(row, Iterable) else [])
        if not groups[-1]:
            raise ValueError(
                f"Row {number} of `references` is {row!r}. Give a text or a list of them."
            )
    return groups


def _score_pairs(
    model: "SubspaceJohnson",
    pairs: list[tuple[str, str]],
    idf: Tensor | None,
    options: dict[str, Any],
) -> Tensor:
    parts = [torch.zeros(0, 4)]
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        read = model.read(
            [text for pair in pairs[start : start + _PAIRS_AT_ONCE] for text in pair], **options
        )
        parts.append(score_readings(model, read[::2], read[1::2], idf))
    return torch.cat(parts)


def score_readings(
    model: Any, first: list[Reading], second: list[Reading], idf: Tensor | None
) -> Tensor:
    """(n, 4): the fields of `Scores`."""

    def weights(side: list[Reading]) -> list[Tensor] | None:
        if idf is None:
            return None
        return [
            look_up(idf, t.ids) * (t.tokens.norm(dim=1) if model.weights == "norm" else 1)
            for t in side
        ]

    a, b = ([text.tokens for text in side] for side in (first, second))
    own = {"a_weights": weights(first), "b_weights": weights(second)}
    precision, recall = coverages(a, b, weights=model.weights, softness=model.softness, **own).T
    similarity = precision + recall
    f1 = (2 * precision * recall / similarity).nan_to_num()
    if model.blend:
        similarity = similarity.lerp(2 * mean_cosines(a, b), model.blend)
    return torch.stack([similarity, precision, recall, f1], dim=1).cpu()
