"""The subspace score and its baselines, for pairs of encoded texts."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from st_subspace.benchmark.encoded import Encoded, words_of
from st_subspace.extras import require
from st_subspace.geometry.johnson import (
    coverages,
    query_coverage,
    subspace_johnson,
    subspace_johnson_pairwise,
)
from st_subspace.sentences.ranking import as_documents
from st_subspace.sentences.settings import DEFAULTS

Texts = Sequence[Encoded]
Method = Callable[[Any, Texts, Texts], Tensor]


def _tokens(texts: Texts) -> list[Tensor]:
    return [text.tokens for text in texts]


def _each_pair(score: Callable[[Encoded, Encoded], Any], empty: float = 0.0) -> Method:
    def method(model: Any, first: Texts, second: Texts) -> Tensor:
        pairs = zip(first, second, strict=True)
        return torch.tensor(
            [float(score(a, b)) if len(a.tokens) and len(b.tokens) else empty for a, b in pairs]
        )

    return method


def _cosines(a: Encoded, b: Encoded) -> Tensor:
    return normalize(a.tokens) @ normalize(b.tokens).T


def _dynamax(a: Encoded, b: Encoded) -> Tensor:
    """DynaMax-Jaccard (Zhelezniak et al. 2019)."""
    universe = torch.cat([a.tokens, b.tokens])
    x, y = ((text.tokens @ universe.T).amax(0).relu() for text in (a, b))
    return x.minimum(y).sum() / x.maximum(y).sum().clamp(min=1e-30)


def _transport(masses: Sequence[Tensor], costs: Tensor) -> float:
    a, b = ((mass.double() / mass.double().sum()).numpy() for mass in masses)
    return float(require("ot", "eval").emd2(a, b, costs.double().numpy()))


def _wmd(a: Encoded, b: Encoded) -> float:
    """Word mover's distance (Kusner et al. 2015), negated."""
    masses = [torch.ones(len(text.tokens)) for text in (a, b)]
    return -_transport(masses, torch.cdist(a.tokens.double(), b.tokens.double()))


def _wrd(a: Encoded, b: Encoded) -> float:
    """1 less word rotator's distance (Yokoi et al. 2020)."""
    return 1 - _transport([text.tokens.norm(dim=1) for text in (a, b)], 1 - _cosines(a, b))


def _bertscore(a: Encoded, b: Encoded) -> Tensor:
    """F1 (Zhang et al. 2020). Special tokens can be matched, but are not counted."""
    cosines = _cosines(a, b)
    precision, recall = cosines.amax(1)[~a.special].mean(), cosines.amax(0)[~b.special].mean()
    return (2 * precision * recall / (precision + recall)).nan_to_num()


def _wmd_of_pairs(model: Any, first: Texts, second: Texts) -> Tensor:
    scores = _each_pair(_wmd, empty=torch.nan)(model, first, second)
    return scores.nan_to_num(float(scores.nan_to_num(0).min()))  # an empty text is farthest


def _symbolic(formula: Callable[[int, int, int], float]) -> Method:
    def method(model: Any, first: Texts, second: Texts) -> Tensor:
        sets = (
            [set(words_of(text.text)) for text in pair] for pair in zip(first, second, strict=True)
        )
        return torch.tensor(
            [formula(len(a & b), len(a), len(b)) if a and b else 0.0 for a, b in sets]
        )

    return method


def _subspace_form(formula: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Method:
    """Our own forms. A text's size is Σ‖a‖, and the overlap is the lesser of the two Σ‖P a‖."""

    def method(model: Any, first: Texts, second: Texts) -> Tensor:
        sizes = torch.tensor(
            [[t.tokens.norm(dim=1).sum() for t in side] for side in (first, second)]
        )
        shared = (coverages(_tokens(first), _tokens(second)).T * sizes).amin(0)
        return formula(shared, *sizes).nan_to_num()

    return method


def _cosine_of(vector: Callable[[Encoded], Tensor]) -> Method:
    return _each_pair(lambda a, b: torch.cosine_similarity(vector(a), vector(b), dim=0))


def _measure(model: Any, softness: str) -> dict[str, Any]:
    """The model's own options. Static vectors have none, and get the defaults."""
    options = getattr(model, "options", DEFAULTS)
    return {"weights": options["weights"], "softness": options[softness]}


def _coverages(model: Any, first: Texts, second: Texts) -> Tensor:
    return coverages(_tokens(first), _tokens(second), **_measure(model, "softness")).T


def _for_rank(first: Texts, second: Texts) -> tuple[list[Tensor], list[Tensor]]:
    return [text.tokens[~text.special] for text in first], as_documents(_tokens(second))


METHODS: dict[str, Method] = {
    "subspace-johnson": lambda model, a, b: getattr(
        model, "similarity_pairwise", subspace_johnson_pairwise
    )(_tokens(a), _tokens(b)),
    "cosine": lambda _, a, b: torch.linalg.vecdot(_pooled(a), _pooled(b)),
    "precision": lambda *arguments: _coverages(*arguments)[0],
    "recall": lambda *arguments: _coverages(*arguments)[1],
    "f1": lambda *arguments: 2 / _coverages(*arguments).reciprocal().sum(0),
    "rank": lambda model, a, b: coverages(*_for_rank(a, b), **_measure(model, "rank_softness"))[
        :, 0
    ],
    "mean-cosine": _cosine_of(lambda text: text.tokens.mean(0)),
    "cls-cosine": _cosine_of(lambda text: text.tokens[0]),
    "unweighted": lambda _, a, b: subspace_johnson_pairwise(
        _tokens(a), _tokens(b), weights="uniform"
    ),
    "dynamax": _each_pair(_dynamax),
    "wmd": _wmd_of_pairs,
    "wrd": _each_pair(_wrd),
    "bertscore": _each_pair(_bertscore),
    "maxsim": _each_pair(lambda a, b: _cosines(a, b).amax(1).mean()),
    "jaccard": _symbolic(lambda shared, a, b: shared / (a + b - shared)),
    "johnson": _symbolic(lambda shared, a, b: shared / a + shared / b),
    "subspace-jaccard": _subspace_form(lambda shared, a, b: shared / (a + b - shared)),
    "subspace-dice": _subspace_form(lambda shared, a, b: 2 * shared / (a + b)),
    "subspace-simpson": _subspace_form(lambda shared, a, b: shared / a.minimum(b)),
}


def _pooled(texts: Texts) -> Tensor:
    return normalize(torch.stack([text.pooled for text in texts]))


def score_matrix(method: str, model: Any, first: Texts, second: Texts) -> Tensor:
    """(n, m) scores. Methods with no kernel for this take a row at a time."""
    if method == "subspace-johnson":
        return getattr(model, "similarity", subspace_johnson)(_tokens(first), _tokens(second))
    if method == "rank":
        return query_coverage(*_for_rank(first, second), **_measure(model, "rank_softness"))
    if method == "cosine":
        return _pooled(first) @ _pooled(second).T
    return torch.stack([METHODS[method](model, [text] * len(second), second) for text in first])
