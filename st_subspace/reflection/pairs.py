"""Check a user's word pairs, and put each on the right sides of the mirror."""

import warnings

import torch
from torch.nn.functional import normalize

from st_subspace.files.pairs import GivenPairs, Pair, as_pairs
from st_subspace.geometry.regression import main_axis
from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

MIN_PAIRS, MAX_PAIRS = 5, 20_000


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
        signs = along * (along.sum() + along[0] / 2).sign()
    others = (signs @ steps) - signs[:, None] * steps
    agreement = signs * (normalize(others) * steps).sum(1)
    signs = signs.where(agreement > -0.1, -signs)
    return [(a, b) if sign >= 0 else (b, a) for (a, b), sign in zip(pairs, signs, strict=True)]
