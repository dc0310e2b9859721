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
_SAMPLE, _LEAST_ALIKE = 64, 0.1


def unrelated_score(similarity: BoundSimilarity, tokens: Sequence[Tensor]) -> float:
    """From the encoder itself. Where that is unknown, from the least alike of these texts."""
    unrelated = similarity.origin.unrelated()
    texts = unrelated or [text for text in tokens[:: len(tokens) // _SAMPLE + 1] if len(text)]
    if len(texts) < 2:
        return 0.0
    scores = similarity(texts, texts).cpu()[~torch.eye(len(texts), dtype=torch.bool)]
    return float(scores.mean() if unrelated else scores.quantile(_LEAST_ALIKE))


def corresponding(cosine: float, unrelated: float) -> float:
    return unrelated + (2 - unrelated) * max(cosine, 0) ** POWER


def checked(threshold: float | None, unrelated: float) -> float:
    """The default is what cosine's usual threshold corresponds to."""
    if threshold is None:
        return corresponding(USUAL_COSINE, unrelated)
    if not threshold <= 2:
        raise ValueError(f"No text can reach a threshold of {threshold}: scores run from 0 to 2.")
    if threshold < unrelated + LEAST_SHARE * (2 - unrelated):
        cosine = threshold if threshold <= 1 else USUAL_COSINE
        raise ValueError(
            f"Unrelated sentences would pass a threshold of {threshold:g}: scores run from 0 to 2, "
            f"and theirs are about {unrelated:.2f}. A cosine of {cosine:g} corresponds to "
            f"`threshold={corresponding(cosine, unrelated):.2f}`."
        )
    return threshold
