"""What a mirror is fitted on: a user's word pairs, and the words that it must leave alone."""

import random
import warnings
from collections.abc import Iterable

import torch
from torch.nn.functional import normalize

from st_subspace.files.word_pairs import GivenPairs, Pair, as_pairs
from st_subspace.geometry.mirror import main_axis
from st_subspace.texts import as_texts
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

MIN_PAIRS = 5
MAX_PAIRS = 20_000

_MAX_INVARIANTS = 5000
# If a user gives under 200 invariant words, 1,500 are sampled from the 30,000 commonest words.
_ENOUGH_INVARIANTS = 200
_SAMPLED_INVARIANTS = 1500
_COMMON_WORDS = 30_000


def usable_pairs(values: GivenPairs, vectors: WordVectors) -> list[Pair]:
    """Return the distinct pairs whose words have vectors, and warn about the others."""
    if isinstance(values, str):
        raise TypeError("Give a list of pairs. For a file, use the command `st-subspace fit`.")
    usable: dict[frozenset[str], Pair] = {}
    faults = []
    for pair in as_pairs(values):
        keys = frozenset(map(word_key, pair))
        unknown = [word for word in pair if not vectors.covers(word)]
        if "" in keys:
            faults.append(f"{pair} (a word is missing)")
        elif len(keys) == 1:
            faults.append(f"{pair} (the same word twice)")
        elif unknown:
            faults.append(f"{pair} (no vector for {unknown[0]!r})")
        else:
            usable.setdefault(keys, pair)
    skipped = f"Skipped {len(faults)} unusable pair(s): {'; '.join(faults[:20])}." if faults else ""
    if not MIN_PAIRS <= len(usable) <= MAX_PAIRS:
        raise ValueError(
            f"Fitting needs {MIN_PAIRS} to {MAX_PAIRS:,} different pairs, and 20 is a good start. "
            f"There are {len(usable):,}: {list(usable.values())[:MIN_PAIRS]}. {skipped}".strip()
        )
    if faults:
        warnings.warn(skipped, stacklevel=4)
    return list(usable.values())


def as_in_vocabulary(word: str, vectors: WordVectors) -> str:
    """Return the word in the vocabulary's letter case, or unchanged if it is not there."""
    row = vectors.row(word)
    return word if row is None else vectors.words[row]


def oriented(pairs: list[Pair], vectors: WordVectors) -> list[Pair]:
    """Swap the words of any pair that points the opposite way from the rest.

    The majority keeps its order. On a tie, the first pair does.
    """
    first, second = (normalize(vectors[list(side)]) for side in zip(*pairs, strict=True))
    steps = normalize(second - first)
    signs = torch.ones(len(pairs))
    axis = main_axis(steps)
    along = (steps @ axis).sign()
    # If the pairs are in a consistent order, their mean step is nearly as good an axis as the main
    # axis. Reorder them by the main axis only if the mean explains under half as much.
    along_mean = steps @ normalize(steps.mean(0), dim=0)
    if along_mean.square().sum() < 0.5 * (steps @ axis).square().sum():
        majority = (along.sum() + along[0] / 2).sign()  # the first pair breaks a tie
        signs = along * majority
    # Then swap each pair whose cosine with the sum of the others is -0.1 or less.
    others = (signs @ steps) - signs[:, None] * steps
    agreement = signs * (normalize(others) * steps).sum(1)
    signs = signs.where(agreement > -0.1, -signs)
    return [
        pair if sign >= 0 else (pair[1], pair[0]) for pair, sign in zip(pairs, signs, strict=True)
    ]


def choose_invariants(
    given: Iterable[str] | None, pairs: list[Pair], vectors: WordVectors, seed: int
) -> tuple[list[str], list[str]]:
    """Return two lists of words that should not flip: the user's, and a random sample.

    The sample of common words is empty if the user gave at least 200 usable words.
    """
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
    if len(words) >= _ENOUGH_INVARIANTS:
        return words[:_MAX_INVARIANTS], []
    taken = paired | set(map(word_key, words))
    common = vectors.commonness.argsort(descending=True, stable=True)[:_COMMON_WORDS].tolist()
    pool = [vectors.words[row] for row in common if word_key(vectors.words[row]) not in taken]
    if not words and not pool:
        raise ValueError("The vocabulary has no words beside the pairs'. Use a larger one.")
    return words, generator.sample(pool, min(_SAMPLED_INVARIANTS, len(pool)))
