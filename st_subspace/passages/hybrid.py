"""The score of a search: coverage, cosine and BM25, and then feedback from the best passages.

Every part runs from 0 to 1 and has a fixed weight, so the scores of two queries can be compared.
"""

import numpy as np
from scipy.special import softmax

from st_subspace.encoding.encoded import UNSPACED
from st_subspace.passages.score import Query

# The weights were chosen on the validation splits. Coverage has the remaining weight.
COSINE_WEIGHT = 0.4
BM25_WEIGHT = 0.1
# In a script without spaces, most tokens are single characters, and only BM25 sees whole words.
# So BM25 weighs more if over 25% of a query's letters are in such a script.
UNSPACED_BM25_WEIGHT = 0.3
_UNSPACED_SHARE = 0.25

FEEDBACK_WEIGHT = 0.3
SOURCES = 3  # the number of top passages that others are compared with
RESCORED = 100  # the number of top passages whose scores feedback can raise
_ENOUGH_TO_CENTRE = 20  # the mean of fewer candidates is unreliable, so feedback then fades out
_TEMPERATURE = 0.03  # a source that scores this much lower gets 1/e of the weight


def blended(
    query: Query, coverages: np.ndarray, cosines: np.ndarray, bm25: np.ndarray
) -> np.ndarray:
    """Return the weighted sum of the three scores. `bm25` is relative to the query's best."""
    letters = "".join(filter(str.isalpha, query.encoded.text))
    is_unspaced = len(UNSPACED.findall(letters)) > _UNSPACED_SHARE * len(letters)
    weight = UNSPACED_BM25_WEIGHT if is_unspaced else BM25_WEIGHT
    return (
        (1 - COSINE_WEIGHT - weight) * coverages
        + COSINE_WEIGHT * cosines
        + weight * bm25.clip(0, 1)
    )


def with_feedback(scores: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return scores raised for passages that resemble the top 3 (pseudo-relevance feedback).

    Args:
        scores: All passages' scores, with the best first.
        vectors: The embeddings of the first `RESCORED` passages. Later passages gain nothing.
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
    # Rescale to keep the top score unchanged, since it tells how well the query is answered.
    return raised * (scores[0] / raised.max())
