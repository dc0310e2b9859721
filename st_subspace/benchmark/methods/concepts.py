"""Concept-set retrieval, with its union and intersection variants (Ishibashi 2023, 4.4.2)."""

import random
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from st_subspace.benchmark.data.words import ConceptSets
from st_subspace.words import expansion
from st_subspace.words.vectors import WordVectors

METHODS = (*expansion.METHODS, "random")
_MAX_QUERIES = 100
_MAX_UNION_TARGETS = 50
_MIN_TARGETS = 10


class Query(NamedTuple):
    seeds: list[list[str]]  # of one set, or of two
    targets: list[str]


def queries(data: ConceptSets, operation: str) -> list[Query]:
    """Return a query for each set, or for up to 100 pairs of sets, drawn with a fixed seed.

    `operation` is "" for single sets, and "union" or "intersection" for pairs.
    """
    if not operation:
        return [Query([seeds], targets) for seeds, targets in data.sets]
    generator = random.Random(0)
    pairs = list(combinations(data.sets, 2))
    generator.shuffle(pairs)
    combined = []
    for (first_seeds, first_targets), (second_seeds, second_targets) in pairs:
        seeds = {*first_seeds, *second_seeds}
        if operation == "union":
            targets = sorted({*first_targets, *second_targets} - seeds)
            targets = generator.sample(targets, min(len(targets), _MAX_UNION_TARGETS))
        else:
            targets = sorted(set(first_targets).intersection(second_targets) - seeds)
        if len(targets) >= _MIN_TARGETS:
            combined.append(Query([first_seeds, second_seeds], targets))
    return combined[:_MAX_QUERIES]


def evaluate(
    vectors: WordVectors, data: ConceptSets, operation: str, method: str
) -> dict[str, float]:
    """Return how highly the method ranks each query's targets within the data's vocabulary.

    A target with no vector is ranked last. As in the published task, the seeds' inflections count
    as targets.
    """
    vectors, asked = on_vocabulary(vectors, data), queries(data, operation)
    if not asked:
        raise ValueError(f"No two of these sets have {_MIN_TARGETS} words for their {operation}.")
    scored = zip(asked, query_scores(vectors, asked, operation, method), strict=True)
    last = len(data.vocabulary)
    ranks = np.concatenate(
        [target_ranks(vectors, scores, query.targets, last) for query, scores in scored]
    )
    return {
        "recall_at_100": float(np.mean(ranks <= 100)),
        "recall_at_1000": float(np.mean(ranks <= 1000)),
        "mrr": float(np.mean(1 / ranks)),
        "median_rank": float(np.median(ranks)),
        "sets": len(asked),
        "missing_words": sum(word not in vectors for query in asked for word in query.targets),
    }


def query_scores(
    vectors: WordVectors, asked: list[Query], operation: str, method: str
) -> Iterator[Tensor]:
    """Yield each query's scores of all words, with minus infinity for its seeds."""
    generator = torch.Generator().manual_seed(0)
    for query in asked:
        sets = [[seed for seed in seeds if seed in vectors] for seeds in query.seeds]
        if method == "random" or not all(sets):
            scores = torch.rand(len(vectors), generator=generator)
        else:
            scores = _scores(vectors, sets, operation, method)
        scores[[vectors.spellings(seed)[0] for seeds in sets for seed in seeds]] = -torch.inf
        yield scores


def target_ranks(vectors: WordVectors, scores: Tensor, targets: list[str], last: int) -> np.ndarray:
    """Return each target's rank by score, counting from 1. A target with no vector gets `last`."""
    rows = map(vectors.row, targets)
    return np.array([last if row is None else int((scores >= scores[row]).sum()) for row in rows])


def on_vocabulary(vectors: WordVectors, data: ConceptSets) -> WordVectors:
    """Return vectors for just the data's vocabulary, leaving out words that cannot be embedded."""
    known = [word for word in data.vocabulary if vectors.encoder or word in vectors]
    if known == vectors.words:
        return vectors
    return WordVectors(known, vectors[known], language=vectors.language)


def _scores(vectors: WordVectors, sets: list[list[str]], operation: str, method: str) -> Tensor:
    """Score every word against a set of seeds, or the union or intersection of two sets."""
    if not operation or method == "mean":  # a mean cannot tell a union from an intersection
        return expansion.score(vectors, vectors[[seed for seeds in sets for seed in seeds]], method)
    if method in ("typical", "soft-membership"):  # as `expand` does it
        first, second = (vectors[seeds] for seeds in sets)
        return expansion.score(vectors, first, method, **{operation: [second]})
    combine = torch.maximum if operation == "union" else torch.minimum
    if method == "fuzzy-set":
        return vectors.cosines(combine(*(vectors[seeds].amax(0) for seeds in sets))[None])[0]
    return combine(*(expansion.score(vectors, vectors[seeds], method) for seeds in sets))
