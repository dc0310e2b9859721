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

MIN_PAIRS, MAX_PAIRS = 5, 20_000

_ENOUGH_INVARIANTS, _MAX_INVARIANTS = 200, 5000  # of those that a user gives
_SAMPLED_INVARIANTS = 1500
_COMMON_WORDS = 30_000  # from which they are sampled


def usable_pairs(values: GivenPairs, vectors: WordVectors) -> list[Pair]:
    """Each pair once. Those that cannot be used are named in a warning."""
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
    """The word in the vocabulary's letter case, or as it is if the vocabulary lacks it."""
    row = vectors.row(word)
    return word if row is None else vectors.words[row]


def oriented(pairs: list[Pair], vectors: WordVectors) -> list[Pair]:
    """Turn the pairs that point against the rest. Most, or on a tie the first, keep their order."""
    first, second = (normalize(vectors[list(side)]) for side in zip(*pairs, strict=True))
    steps = normalize(second - first)
    signs = torch.ones(len(pairs))
    axis = main_axis(steps)
    along = (steps @ axis).sign()
    # A list in one order is believed. Its mean step is then as good an axis as the best one.
    along_mean = steps @ normalize(steps.mean(0), dim=0)
    if along_mean.square().sum() < 0.5 * (steps @ axis).square().sum():
        majority = (along.sum() + along[0] / 2).sign()  # the first pair breaks a tie
        signs = along * majority
    # Then turn each single pair that clearly points against the sum of the others.
    others = (signs @ steps) - signs[:, None] * steps
    agreement = signs * (normalize(others) * steps).sum(1)
    signs = signs.where(agreement > -0.1, -signs)
    return [(a, b) if sign >= 0 else (b, a) for (a, b), sign in zip(pairs, signs, strict=True)]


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
    if len(words) >= _ENOUGH_INVARIANTS:
        return words[:_MAX_INVARIANTS], []
    taken = paired | set(map(word_key, words))
    common = vectors.commonness.argsort(descending=True, stable=True)[:_COMMON_WORDS].tolist()
    pool = [vectors.words[row] for row in common if word_key(vectors.words[row]) not in taken]
    if not words and not pool:
        raise ValueError("The vocabulary has no words beside the pairs'. Use a larger one.")
    return words, generator.sample(pool, min(_SAMPLED_INVARIANTS, len(pool)))
