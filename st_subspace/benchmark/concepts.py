"""Concept-set retrieval, with its union and intersection variants (Ishibashi 2023, 4.4.2)."""

import random
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from st_subspace.benchmark.word_data import ConceptSets
from st_subspace.words import expansion
from st_subspace.words.vectors import WordVectors

METHODS = (*expansion.METHODS, "random")
_QUERIES, _UNION_TARGETS, _LEAST_SHARED = 100, 50, 10


class Query(NamedTuple):
    seeds: list[list[str]]  # of one set, or of two
    targets: list[str]


def queries(data: ConceptSets, operation: str) -> list[Query]:
    """`operation` is "", "union" or "intersection". The same data always gives the same queries."""
    if not operation:
        return [Query([seeds], targets) for seeds, targets in data.sets]
    generator, pairs, found = random.Random(0), list(combinations(data.sets, 2)), []
    generator.shuffle(pairs)
    for (a_seeds, a), (b_seeds, b) in pairs:
        targets = sorted(getattr(set(a), operation)(b) - {*a_seeds, *b_seeds})
        if operation == "union":
            targets = generator.sample(targets, min(len(targets), _UNION_TARGETS))
        if len(targets) >= _LEAST_SHARED:
            found.append(Query([a_seeds, b_seeds], targets))
    return found[:_QUERIES]


def evaluate(
    vectors: WordVectors, data: ConceptSets, operation: str, method: str
) -> dict[str, float]:
    """Targets are ranked among the data's vocabulary. One with no vector is ranked last."""
    known = [word for word in data.vocabulary if vectors.encoder or word in vectors]
    if known != vectors.words:
        vectors = WordVectors(known, vectors[known], language=vectors.language)
    generator, ranks, asked = torch.Generator().manual_seed(0), [], queries(data, operation)
    if not asked:
        raise ValueError(f"No two of these sets have {_LEAST_SHARED} words for their {operation}.")
    for sets, targets in asked:
        sets = [[seed for seed in seeds if seed in vectors] for seeds in sets]
        if method == "random" or not all(sets):
            scores = torch.rand(len(vectors), generator=generator)
        else:
            scores = _scores(vectors, sets, operation, method)
        scores[[vectors.spellings(seed)[0] for seeds in sets for seed in seeds]] = -torch.inf
        rows = map(vectors.row, targets)
        ranks += [
            len(data.vocabulary) if r is None else int((scores >= scores[r]).sum()) for r in rows
        ]
    found = np.array(ranks)
    return {
        "recall_at_100": float(np.mean(found <= 100)),
        "recall_at_1000": float(np.mean(found <= 1000)),
        "mrr": float(np.mean(1 / found)),
        "median_rank": float(np.median(found)),
        "sets": len(asked),
        "missing_words": sum(word not in vectors for query in asked for word in query.targets),
    }


def _scores(vectors: WordVectors, sets: list[list[str]], operation: str, method: str) -> Tensor:
    if not operation or method == "mean":  # a mean cannot tell a union from an intersection
        return expansion.score(vectors, vectors[[seed for seeds in sets for seed in seeds]], method)
    if method == "soft-membership":
        first, second = map(vectors.span, sets)
        return getattr(first, operation)(second).membership(vectors.matrix, vectors.norms)
    combine = torch.maximum if operation == "union" else torch.minimum
    if method == "fuzzy-set":
        return vectors.cosines(combine(*(vectors[seeds].amax(0) for seeds in sets))[None])[0]
    return combine(*(expansion.score(vectors, vectors[seeds], method) for seeds in sets))
