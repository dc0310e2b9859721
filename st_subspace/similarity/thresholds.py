"""Which scores mean "similar". Unrelated texts score about 0.5 with MiniLM, and 1.4 with e5.

So a threshold is a share of the way from an encoder's unrelated sentences up to 2.
`eval/similarity/thresholds.py` chooses the constants, on MiniLM's scores of validation pairs.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from st_subspace.similarity.score import BoundSimilarity

USUAL_COSINE = 0.75
POWER = 1.17  # as many pairs reach a share of cosine ** POWER as reach that cosine
LEAST_SHARE = 0.35  # below it, unrelated sentences pass
_USUAL_UNRELATED = 0.52  # MiniLM's
_SAMPLE = 64


def unrelated_score(similarity: BoundSimilarity) -> float | None:
    """Its encoder's mean score for unrelated sentences, if that encoder is known."""
    texts = similarity.origin.unrelated()
    return float(_between(similarity, texts).mean()) if texts and len(texts) > 1 else None


def chosen(threshold: float | None, similarity: BoundSimilarity, tokens: Sequence[Tensor]) -> float:
    """The `threshold`, checked, or else what cosine's usual one corresponds to."""
    unrelated = unrelated_score(similarity)
    if unrelated is None:  # as for encodings that were saved
        unrelated, sample = _USUAL_UNRELATED, tokens[:: len(tokens) // _SAMPLE + 1]
        scores = _between(similarity, [text for text in sample if len(text)])
        if threshold is None and len(scores) and scores.quantile(0.1) > _USUAL_UNRELATED + 0.25:
            raise ValueError(
                "These encodings do not know their model, and all score high with each other, so "
                "no default threshold is safe. Pass score_function=model.similarity."
            )
    return checked(threshold, unrelated)


def _between(similarity: BoundSimilarity, texts: Sequence[Tensor]) -> Tensor:
    return similarity(texts, texts).cpu()[~torch.eye(len(texts), dtype=torch.bool)]


def corresponding(cosine: float, unrelated: float) -> float:
    return unrelated + (2 - unrelated) * max(cosine, 0) ** POWER


def checked(threshold: float | None, unrelated: float, name: str = "threshold") -> float:
    if threshold is None:
        return corresponding(USUAL_COSINE, unrelated)
    if not threshold <= 2:
        raise ValueError(f"No text can reach a {name} of {threshold}: scores run from 0 to 2.")
    if threshold < unrelated + LEAST_SHARE * (2 - unrelated):
        cosine = threshold if threshold <= 1 else USUAL_COSINE
        raise ValueError(
            f"Unrelated sentences would pass a {name} of {threshold:g}: scores run from 0 to 2, "
            f"and theirs are about {unrelated:.2f}. A cosine of {cosine:g} corresponds to "
            f"`{name}={corresponding(cosine, unrelated):.2f}`."
        )
    return threshold
