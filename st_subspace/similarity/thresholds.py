"""Thresholds for "similar". Unrelated texts score about 0.5 with MiniLM, and 1.4 with e5.

So a threshold is a share of the way from an encoder's unrelated sentences up to 2.
The constants were chosen on MiniLM's scores of validation pairs.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from st_subspace.similarity.score import BoundSimilarity

USUAL_COSINE = 0.75
POWER = 1.17  # a cosine threshold c passes as many pairs as the share c ** POWER does
LEAST_SHARE = 0.35  # with a lower share, unrelated sentences would count as similar
_USUAL_UNRELATED = 0.52  # MiniLM's mean score for unrelated sentences
_SAMPLE = 64


def unrelated_score(similarity: BoundSimilarity) -> float | None:
    """Return the encoder's mean score for unrelated sentences, or None if it is unknown."""
    texts = similarity.origin.unrelated()
    return float(_between(similarity, texts).mean()) if texts and len(texts) > 1 else None


def chosen(threshold: float | None, similarity: BoundSimilarity, tokens: Sequence[Tensor]) -> float:
    """Check `threshold`, or for None return the equivalent of cosine's usual 0.75."""
    unrelated = unrelated_score(similarity)
    if unrelated is None:  # the encodings were saved, and have lost their model
        unrelated, sample = _USUAL_UNRELATED, tokens[:: len(tokens) // _SAMPLE + 1]
        scores = _between(similarity, [text for text in sample if len(text)])
        if threshold is None and len(scores) and scores.quantile(0.1) > _USUAL_UNRELATED + 0.25:
            raise ValueError(
                "These encodings do not know their model, and all score high with each other, so "
                "no default threshold is safe. Pass score_function=model.similarity."
            )
    return checked(threshold, unrelated)


def _between(similarity: BoundSimilarity, texts: Sequence[Tensor]) -> Tensor:
    """Return the scores of all pairs of different texts."""
    return similarity(texts, texts).cpu()[~torch.eye(len(texts), dtype=torch.bool)]


def corresponding(cosine: float, unrelated: float) -> float:
    """Return the threshold that matches a `cosine` one, given the score of `unrelated` texts."""
    return unrelated + (2 - unrelated) * max(cosine, 0) ** POWER


def checked(threshold: float | None, unrelated: float, name: str = "threshold") -> float:
    """Return the threshold or its default. Raise if no text or unrelated texts would reach it."""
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
