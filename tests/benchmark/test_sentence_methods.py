import bert_score
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sentence_transformers import util

from st_subspace import WordVectors
from st_subspace.benchmark import metrics
from st_subspace.benchmark.methods.sentences import METHODS, score_matrix
from st_subspace.benchmark.methods.store import TokenStore
from tests import definition
from tests.samples import LEFT, MINILM, RIGHT


def norms(x):
    return np.linalg.norm(x, axis=1)


def cheapest_transport(a, b, costs):
    sums = np.vstack([np.kron(np.eye(len(a)), np.ones(len(b))), np.tile(np.eye(len(b)), len(a))])
    return linprog(costs.ravel(), A_eq=sums, b_eq=np.r_[a / a.sum(), b / b.sum()]).fun


def dynamax(a, b):
    x, y = (np.maximum(0, (side @ np.vstack([a, b]).T).max(0)) for side in (a, b))
    return np.minimum(x, y).sum() / np.maximum(x, y).sum()


def overlap(a, b):
    return min(definition.coverage(x, y) * norms(x).sum() for x, y in ((a, b), (b, a)))


DEFINITIONS = {
    "subspace-johnson": definition.johnson,
    "unweighted": lambda a, b: definition.johnson(a, b, np.ones(len(a)), np.ones(len(b))),
    "mean-cosine": lambda a, b: 1 - cdist([a.mean(0)], [b.mean(0)], "cosine").item(),
    "cls-cosine": lambda a, b: 1 - cdist(a[:1], b[:1], "cosine").item(),
    "dynamax": dynamax,
    "wmd": lambda a, b: -cheapest_transport(np.ones(len(a)), np.ones(len(b)), cdist(a, b)),
    "wrd": lambda a, b: 1 - cheapest_transport(norms(a), norms(b), cdist(a, b, "cosine")),
    "maxsim": lambda a, b: (
        util.maxsim([a / norms(a)[:, None]], [b / norms(b)[:, None]]).item() / len(a)
    ),
    "subspace-dice": lambda a, b: 2 * overlap(a, b) / (norms(a).sum() + norms(b).sum()),
}


def scores(model, method, first=LEFT, second=RIGHT):
    store = TokenStore(model)
    sides = store[store.add(first)], store[store.add(second)]
    found = METHODS[method](store, *sides)
    assert_allclose(score_matrix(method, store, *sides).diagonal(), found, atol=1e-4)
    return found


@pytest.mark.parametrize("method", DEFINITIONS)
@pytest.mark.slow
def test_definitions(model, method):
    a, b = (
        [x.double().numpy() for x in model.encode(t, convert_to_numpy=False)] for t in (LEFT, RIGHT)
    )
    assert_allclose(scores(model, method), list(map(DEFINITIONS[method], a, b)), atol=1e-4)


@pytest.mark.slow
def test_reference_implementations(model, plain):
    f1 = bert_score.score(LEFT, RIGHT, model_type=MINILM, num_layers=6)[2]
    assert_allclose(scores(model, "bertscore"), f1, atol=1e-4)
    assert_allclose(
        scores(model, "cosine"),
        plain.similarity_pairwise(plain.encode(LEFT), plain.encode(RIGHT)),
        atol=1e-4,
    )


@pytest.mark.parametrize(
    ("methods", "expected"),
    [
        (("jaccard", "subspace-jaccard"), 2 / 5),
        (("johnson", "subspace-johnson"), 2 / 3 + 2 / 4),
        (("subspace-dice",), 4 / 7),
        (("subspace-simpson",), 2 / 3),
    ],
)
def test_orthogonal_static_vectors_give_the_symbolic_scores(methods, expected):
    vectors = WordVectors(list("abcde"), np.eye(5))
    for method in methods:
        assert_allclose(
            scores(vectors, method, ["A b c.", "x"], ["b c d e", "a"]), [expected, 0], atol=1e-6
        )


def test_the_bootstrap_is_paired_spearman():
    gold, ours, theirs = np.random.default_rng(1).integers(5, size=(3, 40))
    drawn = np.random.default_rng(0).integers(40, size=40)
    expected = spearmanr(gold[drawn], ours[drawn])[0] - spearmanr(gold[drawn], theirs[drawn])[0]
    assert metrics.spearman_gains(gold, ours, theirs)[0] == pytest.approx(expected)
    assert metrics.interval(metrics.spearman_gains(gold, ours, ours)) == [0, 0]
