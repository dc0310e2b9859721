"""Concept-set retrieval, with its union and intersection variants (Ishibashi 2023, 4.4.2)."""

import random
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from st_subspace.benchmark.data.words import ConceptSets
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
    vectors, asked = _on_vocabulary(vectors, data), queries(data, operation)
    found = np.concatenate(ranks(vectors, data, operation, method))
    return {
        "recall_at_100": float(np.mean(found <= 100)),
        "recall_at_1000": float(np.mean(found <= 1000)),
        "mrr": float(np.mean(1 / found)),
        "median_rank": float(np.median(found)),
        "sets": len(asked),
        "missing_words": sum(word not in vectors for query in asked for word in query.targets),
    }


def ranks(
    vectors: WordVectors,
    data: ConceptSets,
    operation: str,
    method: str,
    keep_inflections: bool = True,
) -> list[np.ndarray]:
    """Each query's ranks of its targets.

    The published task counts the seeds' inflections as targets. Without `keep_inflections` they
    are neither targets nor answers, whatever the method.
    """
    vectors, asked = _on_vocabulary(vectors, data), queries(data, operation)
    if not asked:
        raise ValueError(f"No two of these sets have {_LEAST_SHARED} words for their {operation}.")
    generator, found, last = torch.Generator().manual_seed(0), [], len(data.vocabulary)
    for sets, targets in asked:
        sets = [[seed for seed in seeds if seed in vectors] for seeds in sets]
        if method == "random" or not all(sets):
            scores = torch.rand(len(vectors), generator=generator)
        else:
            scores = _scores(vectors, sets, operation, method)
        given = [seed for seeds in sets for seed in seeds]
        scores[[vectors.spellings(seed)[0] for seed in given]] = -torch.inf
        if not keep_inflections:
            forms = {form for seed in given for form in expansion.inflections(seed)}
            scores[[row for form in forms for row in vectors.spellings(form)]] = -torch.inf
            targets = [word for word in targets if word not in forms]
        rows = map(vectors.row, targets)
        found.append(
            np.array([last if r is None else int((scores >= scores[r]).sum()) for r in rows])
        )
    return found


def _on_vocabulary(vectors: WordVectors, data: ConceptSets) -> WordVectors:
    known = [word for word in data.vocabulary if vectors.encoder or word in vectors]
    if known == vectors.words:
        return vectors
    return WordVectors(known, vectors[known], language=vectors.language)


def _scores(vectors: WordVectors, sets: list[list[str]], operation: str, method: str) -> Tensor:
    if not operation or method == "mean":  # a mean cannot tell a union from an intersection
        return expansion.score(vectors, vectors[[seed for seeds in sets for seed in seeds]], method)
    if method in ("typical", "soft-membership"):  # as `expand` does it
        first, second = (vectors[seeds] for seeds in sets)
        return expansion.score(vectors, first, method, **{operation: [second]})
    combine = torch.maximum if operation == "union" else torch.minimum
    if method == "fuzzy-set":
        return vectors.cosines(combine(*(vectors[seeds].amax(0) for seeds in sets))[None])[0]
    return combine(*(expansion.score(vectors, vectors[seeds], method) for seeds in sets))
