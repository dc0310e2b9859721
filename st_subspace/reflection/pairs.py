"""Check a user's word pairs, and put each on the right sides of the mirror."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.nn.functional import normalize

from st_subspace.words.vectors import WordVectors
from st_subspace.words.vocabulary import word_key

Pair = tuple[str, str]
MIN_PAIRS, MAX_PAIRS = 5, 20_000


def as_pairs(values: Iterable[Any]) -> list[Pair]:
    """From (word, partner) or (word, partners), a mapping of those, or a two-column DataFrame."""
    if hasattr(values, "itertuples"):
        values = values.itertuples(index=False)
    pairs = []
    for row, value in enumerate(values.items() if isinstance(values, Mapping) else values):
        parts = (
            list(value)
            if isinstance(value, Iterable) and not isinstance(value, str | Mapping)
            else []
        )
        word, partners = parts if len(parts) == 2 else (None, None)
        partners = list(partners) if isinstance(partners, list | tuple | set) else [partners]
        if not all(isinstance(one, str) for one in (word, *partners)):
            raise ValueError(f"Row {row} is {value!r:.80}. Give two words, like ('king', 'queen').")
        pairs += [(str(word).strip(), partner.strip()) for partner in sorted(partners)]
    return pairs


def usable_pairs(values: Iterable[Any], vectors: WordVectors) -> list[Pair]:
    """Each pair once. Those that cannot be used are named in a warning."""
    if isinstance(values, str):
        raise TypeError("Give a list of pairs. For a file, use the command `st-subspace fit`.")
    usable: dict[frozenset[str], Pair] = {}
    faults = []
    for pair in as_pairs(values):
        keys = frozenset(map(word_key, pair))
        unknown = [word for word in pair if vectors.encoder is None and word not in vectors]
        if "" in keys or len(keys) == 1 or unknown:
            why = (
                "a word is missing"
                if "" in keys
                else "the same word twice"
                if len(keys) == 1
                else f"no vector for {unknown[0]!r}"
            )
            faults.append(f"{pair} ({why})")
        else:
            usable.setdefault(keys, pair)
    skipped = f"Skipped {len(faults)} unusable pair(s): {'; '.join(faults[:20])}." if faults else ""
    if not MIN_PAIRS <= len(usable) <= MAX_PAIRS:
        raise ValueError(
            f"Fitting needs {MIN_PAIRS} to {MAX_PAIRS:,} different pairs, and 20 is a good start. "
            f"There are {len(usable):,}: {list(usable.values())[:MIN_PAIRS]}. {skipped}".strip()
        )
    if faults:
        warnings.warn(skipped, stacklevel=3)
    return list(usable.values())


def oriented(pairs: list[Pair], vectors: WordVectors) -> list[Pair]:
    """Turn the pairs that point against the rest. Most, or on a tie the first, keep their order."""
    first, second = (normalize(vectors[list(side)]) for side in zip(*pairs, strict=True))
    steps = normalize(second - first)
    signs = torch.ones(len(pairs))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        axis = torch.svd_lowrank(steps, q=min(6, *steps.shape), niter=4)[2][:, 0]
    along = (steps @ axis).sign()
    # A list in one order is believed. Its mean step is then as good an axis as the best one.
    if (steps @ normalize(steps.mean(0), dim=0)).square().sum() < 0.5 * (
        steps @ axis
    ).square().sum():
        signs = along * (along.sum() + along[0] / 2).sign()
    others = (signs @ steps) - signs[:, None] * steps
    signs = signs.where(signs * (normalize(others) * steps).sum(1) > -0.1, -signs)
    return [(a, b) if sign >= 0 else (b, a) for (a, b), sign in zip(pairs, signs, strict=True)]
