"""Stock sentence-transformers code must produce the subspace score's numbers, not cosine's."""

import pickle

import numpy as np
import pytest
from datasets import Dataset
from numpy.testing import assert_allclose
from sentence_transformers import util
from sentence_transformers.sentence_transformer import evaluation

from st_subspace import SubspaceJohnson
from tests import definition
from tests.samples import LEFT, RIGHT


@pytest.fixture(scope="module")
def expected(model):
    return definition.matrix(model.encode(LEFT), model.encode(RIGHT))


@pytest.fixture(scope="module")
def telling(plain, expected):
    """For each query, a document that cosine ranks elsewhere; and its rank by our score."""
    cosine = plain.similarity(plain.encode(LEFT), plain.encode(RIGHT)).numpy()
    ours, theirs = ((-scores).argsort(1).argsort(1) + 1 for scores in (expected, cosine))
    documents = (theirs - ours).argmax(1)
    ranks = ours[range(6), documents]
    assert (ranks < theirs[range(6), documents]).any()
    return documents, ranks


def test_similarity(model, expected):
    assert_allclose(model.similarity(model.encode(LEFT), model.encode(RIGHT)), expected, atol=1e-4)


def test_semantic_search(model, expected):
    queries, corpus = (model.encode(texts, convert_to_tensor=True) for texts in (LEFT, RIGHT))
    found = util.semantic_search(
        queries, corpus, corpus_chunk_size=4, score_function=model.similarity
    )
    assert [[hit["corpus_id"] for hit in hits] for hits in found] == (-expected).argsort(1).tolist()
    assert_allclose([hits[0]["score"] for hits in found], expected.max(1), atol=1e-4)


def test_stock_cosine_fails_loudly_on_token_vectors(model):
    tokens = model.encode(LEFT, convert_to_tensor=True)
    with pytest.raises(RuntimeError):
        util.semantic_search(tokens, tokens)


def test_paraphrase_mining(model, expected):
    found = util.paraphrase_mining(model, LEFT + RIGHT, score_function=model.similarity)
    across = {(i, j - 6): score for score, i, j in found if i < 6 <= j}
    assert_allclose([across[key] for key in np.ndindex(6, 6)], expected.ravel(), atol=1e-4)


def test_mine_hard_negatives(model, expected):
    pairs = Dataset.from_dict({"query": LEFT, "answer": RIGHT})
    mined = util.mine_hard_negatives(
        pairs, model, num_negatives=1, output_scores=True, verbose=False
    )
    others = expected - 9 * np.eye(6)
    assert list(mined["negative"]) == [RIGHT[j] for j in others.argmax(1)]
    assert_allclose(mined["scores"], np.c_[expected.diagonal(), others.max(1)], atol=1e-4)


def test_retrieval_evaluator(model, telling):
    documents, ranks = telling
    queries, corpus = ({str(n): text for n, text in enumerate(side)} for side in (LEFT, RIGHT))
    relevant = {str(n): {str(document)} for n, document in enumerate(documents)}
    metrics = evaluation.InformationRetrievalEvaluator(queries, corpus, relevant)(model)
    assert metrics["subspace_johnson_mrr@10"] == pytest.approx(np.mean(1 / ranks))


@pytest.mark.parametrize("batched", [True, False])
def test_reranking_evaluator(model, telling, batched):
    documents, ranks = telling
    samples = [
        {"query": query, "positive": [RIGHT[n]], "negative": RIGHT[:n] + RIGHT[n + 1 :]}
        for query, n in zip(LEFT, documents, strict=True)
    ]
    evaluator = evaluation.RerankingEvaluator(
        samples, similarity_fct=model.similarity, use_batched_encoding=batched
    )
    assert evaluator(model)["mrr@10"] == pytest.approx(np.mean(1 / ranks))


def test_pools_follow_the_options_and_inner_layers_leave_no_trace(model, plain):
    layered = SubspaceJohnson.attach(model, layers=[1, -1])
    expected = layered.encode(LEFT + RIGHT)
    pickle.dumps(plain)  # as its own pool would
    pool = model.start_multi_process_pool(["cpu"])  # its worker's copy reads the last layer
    try:
        assert_allclose(layered.encode(LEFT + RIGHT, pool=pool, chunk_size=5), expected, atol=1e-4)
    finally:
        model.stop_multi_process_pool(pool)


def test_a_list_of_devices_starts_a_pool(model):
    found = model.encode(LEFT + RIGHT, device=["cpu", "cpu"], chunk_size=2)
    assert_allclose(found, model.encode(LEFT + RIGHT), atol=1e-4)
