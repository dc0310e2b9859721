"""The score of a search: coverage, cosine and BM25, and then feedback from the best passages.

Every part runs from 0 to 1 and has a fixed weight, so the scores of two queries can be compared.
"""

import numpy as np
from scipy.special import softmax

from st_subspace.encoding.encoded import UNSPACED
from st_subspace.passages.score import Query

COSINE_WEIGHT, BM25_WEIGHT = 0.4, 0.1  # coverage has the rest
# In a script without spaces, most tokens are single characters, and only BM25 sees the words.
UNSPACED_BM25_WEIGHT = 0.3
_UNSPACED_SHARE = 0.25  # that weight is for a query with over this share of such letters
FEEDBACK_WEIGHT = 0.3
SOURCES, RESCORED = 3, 100  # how many of the best passages give feedback, and how many get it
_ENOUGH_TO_CENTRE = 20  # with fewer candidates, their mean says little, and feedback fades out
_TEMPERATURE = 0.03  # a passage that scores this much less gives 1/e as much feedback


def blended(
    query: Query, coverages: np.ndarray, cosines: np.ndarray, bm25: np.ndarray
) -> np.ndarray:
    """Return the scores before feedback. `bm25` is a share of the query's best."""
    letters = "".join(filter(str.isalpha, query.encoded.text))
    is_unspaced = len(UNSPACED.findall(letters)) > _UNSPACED_SHARE * len(letters)
    weight = UNSPACED_BM25_WEIGHT if is_unspaced else BM25_WEIGHT
    return (
        (1 - COSINE_WEIGHT - weight) * coverages
        + COSINE_WEIGHT * cosines
        + weight * bm25.clip(0, 1)
    )


def with_feedback(scores: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Raise the passages that resemble the very best ones, which is pseudo-relevance feedback.

    Args:
        scores: All passages' scores, with the best first.
        vectors: Those of the first `RESCORED` passages. The others gain nothing.
    """
    if not scores.any():
        return scores
    # Centring removes what all candidates share, which is the query's subject.
    centred = vectors - vectors.mean(0)
    units = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-4)
    weights = softmax(scores[:SOURCES] / _TEMPERATURE)
    likeness = (units @ (weights @ units[:SOURCES])).clip(0, 1)
    share = FEEDBACK_WEIGHT * min(1, len(vectors) / _ENOUGH_TO_CENTRE) ** 2
    raised = (1 - share) * scores
    raised[: len(vectors)] += share * (weights @ scores[:SOURCES]) * likeness
    # The best score stays what it was, so that it still tells how well the query is answered.
    return raised * (scores[0] / raised.max())
