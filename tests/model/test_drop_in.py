"""Stock sentence-transformers code must produce the subspace score's numbers, not cosine's."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
import torch
from datasets import Dataset
from numpy.testing import assert_allclose
from sentence_transformers import SentenceTransformerModelCardData, util
from sentence_transformers.sentence_transformer import evaluation, losses, modules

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


def test_stock_functions_that_apply_cosine_name_the_import(model):
    tokens = model.encode(LEFT, convert_to_tensor=True)
    for call in (
        lambda: util.semantic_search(tokens[:2].cpu(), tokens),
        lambda: util.paraphrase_mining(model, LEFT),
        lambda: util.cos_sim(tokens, tokens),
        lambda: util.cos_sim(tokens[0], tokens[1]),
        lambda: util.pairwise_cos_sim(tokens[:3], tokens[3:]),
        lambda: util.community_detection(tokens, min_community_size=2),
        lambda: evaluation.TranslationEvaluator(LEFT, RIGHT)(model),
    ):
        with pytest.raises(RuntimeError, match=r"st_subspace\.util"):
            call()


@pytest.mark.parametrize("card", [None, SentenceTransformerModelCardData(language="en")])
def test_stock_evaluators_that_would_give_nothing_name_the_import(plain, card):
    model = SubspaceJohnson.attach(plain, model_card_data=card)
    for evaluator in (
        evaluation.EmbeddingSimilarityEvaluator(LEFT, RIGHT, list(range(6))),
        evaluation.TripletEvaluator(LEFT, RIGHT, RIGHT[::-1]),
        evaluation.TripletEvaluator(LEFT, LEFT[::-1], LEFT, main_similarity_function="cosine"),
    ):
        with pytest.raises(TypeError, match=f"evaluators import {type(evaluator).__name__}"):
            evaluator(model)


@pytest.mark.parametrize(
    "name", ["CosineSimilarity", "Triplet", "Contrastive", "CoSENT", "MultipleNegativesRanking"]
)
@pytest.mark.parametrize("other", [LEFT[::-1], RIGHT], ids=["one width", "two widths"])
@pytest.mark.slow
def test_stock_losses_name_the_import(model, name, other):
    columns = [LEFT, other, LEFT[1:] + LEFT[:1]][: 3 if name == "Triplet" else 2]
    with pytest.raises(RuntimeError, match=r"st_subspace\.losses"):
        getattr(losses, f"{name}Loss")(model)(list(map(model.preprocess, columns)), torch.ones(6))


def test_pooled_vectors_are_refused_and_one_text_is_not(model, plain):
    pooled, tokens = plain.encode(LEFT), np.array(model.encode(LEFT))
    for similarity in (model.similarity, model.similarity_pairwise):
        for vectors in (pooled, pooled[:1], pooled.tolist(), torch.tensor(pooled).half()):
            with pytest.raises(ValueError, match="pooled vectors"):
                similarity(vectors, vectors)
        assert similarity(tokens[0], tokens[0]).item() == pytest.approx(2, abs=1e-4)
    table = torch.nn.functional.normalize(plain[0].model.get_input_embeddings().weight.detach())
    static = SubspaceJohnson(modules=[modules.StaticEmbedding(plain.tokenizer, table)])
    units = np.array(static.encode(LEFT[0])[0])
    assert static.similarity(units, units).item() == pytest.approx(2, abs=1e-4)


def test_encodings_are_saved_and_computed_with_as_ordinary_ones(model, tmp_path):
    array, tensor = model.encode(LEFT), model.encode(LEFT, convert_to_tensor=True)
    torch.save(tensor, tmp_path / "tokens.pt")
    for copy in (
        torch.load(tmp_path / "tokens.pt"),
        tensor.mean(1),
        tensor - tensor,
        tensor.max(1)[0],
    ):
        assert type(copy) is torch.Tensor
    assert b"st_subspace" not in pickle.dumps([array, tensor, array[0]])
    assert (type(array.mean(1)), type(array * 2), type(array.max())) == (
        np.ndarray,
        np.ndarray,
        np.float32,
    )
    assert_allclose(deepcopy(tensor), array, atol=1e-6)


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


@pytest.mark.slow
def test_pools_follow_the_options_and_inner_layers_leave_no_trace(model, plain):
    layered = SubspaceJohnson.attach(model, layers=[1, -1])
    expected = layered.encode(LEFT + RIGHT)
    pickle.dumps(plain)  # as its own pool would
    pool = model.start_multi_process_pool(["cpu"])  # its worker's copy reads the last layer
    try:
        assert_allclose(layered.encode(LEFT + RIGHT, pool=pool, chunk_size=5), expected, atol=1e-4)
    finally:
        model.stop_multi_process_pool(pool)


@pytest.mark.slow
def test_a_list_of_devices_starts_a_pool(model):
    found = model.encode(LEFT + RIGHT, device=["cpu", "cpu"], chunk_size=2)
    assert_allclose(found, model.encode(LEFT + RIGHT), atol=1e-4)
