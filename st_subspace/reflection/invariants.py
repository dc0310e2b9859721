"""The words that a mirror must leave alone: the user's, or a sample of the vocabulary."""

import random
import warnings
from collections.abc import Iterable

from st_subspace.reflection.pairs import Pair
from st_subspace.texts import as_texts
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

_SAMPLE, _ENOUGH, _MOST = 1500, 200, 5000
_COMMON_WORDS = 30_000


def choose_invariants(
    given: Iterable[str] | None, pairs: list[Pair], vectors: WordVectors, seed: int
) -> tuple[list[str], list[str]]:
    """The usable `given` words, and a sample of common words if those are too few to measure on."""
    generator = random.Random(seed)
    paired = {word_key(word) for pair in pairs for word in pair}
    texts = [] if given is None else as_texts(given, "invariant")
    words = [word for word in dict.fromkeys(texts) if word_key(word)]
    unusable = [word for word in words if word_key(word) in paired or not vectors.covers(word)]
    if unusable:
        message = f"Skipped {len(unusable)} invariant word(s) that are in a pair or have no vector"
        warnings.warn(f"{message}: {unusable[:20]}.", stacklevel=4)
    words = sorted(set(words).difference(unusable))
    generator.shuffle(words)
    if len(words) >= _ENOUGH:
        return words[:_MOST], []
    taken = paired | set(map(word_key, words))
    common = vectors.commonness.argsort(descending=True, stable=True)[:_COMMON_WORDS].tolist()
    pool = [vectors.words[row] for row in common if word_key(vectors.words[row]) not in taken]
    if not words and not pool:
        raise ValueError("The vocabulary has no words beside the pairs'. Use a larger one.")
    return words, generator.sample(pool, min(_SAMPLE, len(pool)))
