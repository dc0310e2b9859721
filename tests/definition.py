"""The published score in NumPy float64, written from its definition and sharing no code."""

from functools import partial

import numpy as np


def coverage(a, b, weights=None, softness=0.0):
    a, b = (np.asarray(x, dtype=np.float64) for x in (a, b))
    norms = np.linalg.norm(a, axis=1)
    if not norms.any() or not b.any():
        return 0.0
    weights = (norms if weights is None else np.asarray(weights, dtype=np.float64))[norms > 0]
    _, singular, directions = np.linalg.svd(b, full_matrices=False)
    kept = singular > 1e-6 * singular[0]
    squares = singular[kept] ** 2
    strength = squares / (squares + softness * np.sum(singular**2))
    lengths = np.sqrt((a[norms > 0] @ directions[kept].T) ** 2 @ strength)
    return float(weights @ (lengths / norms[norms > 0]) / weights.sum())


def johnson(a, b, a_weights=None, b_weights=None, softness=0.0):
    return coverage(a, b, a_weights, softness) + coverage(b, a, b_weights, softness)


def matrix(first, second, **options):
    return np.array([[johnson(a, b, **options) for b in second] for a in first])


def pairwise(first, second, **options):
    return np.array([johnson(a, b, **options) for a, b in zip(first, second, strict=True)])


def windowed_coverage(a, b, size=48, softness=0.0):
    """Each token counts by its best window, among the fewest even ones of up to `size` tokens."""
    a, b = (np.asarray(x, dtype=np.float64) for x in (a, b))
    a, b = a[a.any(1)], b[b.any(1)]
    if not len(a) or not len(b):
        return 0.0
    windows = np.array_split(b, -(-len(b) // size))
    best = [max(coverage([token], part, softness=softness) for part in windows) for token in a]
    return float(np.average(best, weights=np.linalg.norm(a, axis=1)))


def windowed_matrix(first, second, **options):
    cover = partial(windowed_coverage, **options)
    return np.array([[cover(a, b) + cover(b, a) for b in second] for a in first])
