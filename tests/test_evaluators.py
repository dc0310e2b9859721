import numpy as np
import pytest
from scipy.stats import spearmanr
from sentence_transformers import util
from sentence_transformers.sentence_transformer import evaluation as stock
from sklearn.metrics import average_precision_score

from st_subspace import evaluators
from tests import definition
from tests.samples import LEFT, RIGHT

GOLD, LABELS = [3, 4, 5, 2, 1, 0], [1, 0, 1, 0, 1, 0]
DATA = {
    "EmbeddingSimilarityEvaluator": (LEFT, RIGHT, GOLD),
    "TripletEvaluator": (LEFT, RIGHT[::-1], RIGHT[1:] + RIGHT[:1]),
    "BinaryClassificationEvaluator": (LEFT, RIGHT, LABELS),
}


def test_metrics_come_from_the_subspace_score(model, tmp_path):
    scores = definition.matrix(model.encode(LEFT), model.encode(RIGHT))
    wins = scores[:, ::-1].diagonal() > np.roll(scores, -1, axis=1).diagonal()
    expected = {
        "spearman_subspace_johnson": spearmanr(GOLD, scores.diagonal()).statistic,
        "subspace_johnson_accuracy": wins.mean(),
        "subspace_johnson_ap": average_precision_score(LABELS, scores.diagonal()),
    }
    for (name, data), (metric, value) in zip(DATA.items(), expected.items(), strict=True):
        evaluator = getattr(evaluators, name)(*data)
        assert evaluator(model, str(tmp_path))[metric] == pytest.approx(value)
        assert evaluator.primary_metric == metric
    assert len(list(tmp_path.glob("*.csv"))) == 3


@pytest.mark.parametrize("name", DATA)
def test_a_plain_model_gets_the_stock_figures(plain, name):
    ours, theirs = (getattr(module, name)(*DATA[name])(plain) for module in (evaluators, stock))
    assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("name", DATA)
def test_stock_similarities_are_those_of_the_pooled_vectors(model, plain, name):
    options = {"similarity_fn_names": ["cosine", "euclidean"]}
    ours = getattr(evaluators, name)(*DATA[name], **options)(model)
    theirs = getattr(stock, name)(*DATA[name], **options)(plain)
    theirs = {key: value for key, value in theirs.items() if "max" not in key}
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-4)


def test_one_evaluator_serves_both_kinds_of_model(model, plain, tmp_path):
    evaluator = evaluators.EmbeddingSimilarityEvaluator(LEFT, RIGHT, GOLD)
    results = [evaluator(one, str(tmp_path)) for one in (plain, model, model)]
    assert list(results[2]) == ["pearson_subspace_johnson", "spearman_subspace_johnson"]
    lines = next(tmp_path.iterdir()).read_text().splitlines()
    assert [n for n, line in enumerate(lines) if line.startswith("epoch")] == [0, 2]
    assert lines[2].endswith("spearman_subspace_johnson")


def test_retrieval_takes_cosine_for_the_models_score(model, plain):
    queries, corpus = ({str(n): text for n, text in enumerate(side)} for side in (LEFT, RIGHT))
    options = {"score_functions": {"cosine": util.cos_sim}, "main_score_function": "cosine"}
    evaluator = evaluators.InformationRetrievalEvaluator(queries, corpus, {"0": {"0"}}, **options)
    for one, name in ((model, "subspace_johnson_ndcg@10"), (plain, "cosine_ndcg@10")):
        assert name in evaluator(one)
        assert evaluator.primary_metric == name


def test_translation(model):
    scores = definition.matrix(model.encode(LEFT), model.encode(RIGHT[1::-1] + RIGHT[2:]))
    forward, backward = (np.mean(scores.argmax(axis) == range(6)) for axis in (1, 0))
    assert evaluators.TranslationEvaluator(LEFT, RIGHT[1::-1] + RIGHT[2:])(model) == pytest.approx(
        {
            "src2trg_accuracy": forward,
            "trg2src_accuracy": backward,
            "mean_accuracy": (forward + backward) / 2,
        }
    )


@pytest.mark.parametrize("top_k", [1, 100])
def test_mining_has_the_figures_of_the_exhaustive_stock_evaluator(model, top_k):
    texts = {str(n): text for n, text in enumerate(LEFT + RIGHT)}
    data = texts, [(str(n), str(n + 6)) for n in range(6)]
    ours, theirs = (m.ParaphraseMiningEvaluator(*data, top_k=top_k) for m in (evaluators, stock))
    assert ours(model) == pytest.approx(theirs(model), abs=1e-4)


def test_reranking_takes_cosine_for_the_models_score(model):
    samples = [{"query": query, "positive": RIGHT[:1], "negative": RIGHT[1:]} for query in LEFT]
    scores = definition.matrix(model.encode(LEFT), model.encode(RIGHT))
    found = evaluators.RerankingEvaluator(samples, similarity_fct=util.cos_sim)(model)
    assert found["mrr@10"] == pytest.approx(np.mean(1 / (scores >= scores[:, :1]).sum(1)))


@pytest.mark.slow
def test_the_published_figure_on_stsbenchmark(model, shared_rows):
    rows = shared_rows("data/sts/STSBenchmark/test.jsonl")
    columns = ([row[key] for row in rows] for key in ("sentence1", "sentence2", "score"))
    metrics = evaluators.EmbeddingSimilarityEvaluator(*columns)(model)
    assert metrics["spearman_subspace_johnson"] == pytest.approx(0.8264, abs=0.001)


@pytest.mark.parametrize("batched", [True, False])
def test_reranking_gives_no_credit_for_ties(model, batched):
    def metrics(query, positive, negative):
        samples = [{"query": query, "positive": positive, "negative": negative}]
        return evaluators.RerankingEvaluator(samples, use_batched_encoding=batched)(model)

    assert metrics("", RIGHT[:1], RIGHT[1:4]) == pytest.approx(
        {"map": 1 / 4, "mrr@10": 1 / 4, "ndcg@10": np.mean(1 / np.log2([2, 3, 4, 5]))}
    )
    assert metrics("", RIGHT[:1], RIGHT * 2)["mrr@10"] == 0
    assert metrics(LEFT[0], [LEFT[0]], [LEFT[0].upper(), RIGHT[3]])["mrr@10"] == 1 / 2
    assert metrics(LEFT[0], [LEFT[0]] * 2, [RIGHT[3]])["mrr@10"] == 1


def test_reranking_without_ties_has_the_stock_figures(model):
    samples = [{"query": query, "positive": RIGHT[:2], "negative": RIGHT[2:]} for query in LEFT]
    ours, theirs = (module.RerankingEvaluator(samples, at_k=3) for module in (evaluators, stock))
    assert ours(model) == pytest.approx(theirs(model))


@pytest.mark.parametrize("relevant", ["0", "5"])
def test_retrieval_and_translation_give_no_credit_for_ties(model, relevant):
    corpus = {str(n): text for n, text in enumerate(RIGHT)}
    evaluator = evaluators.InformationRetrievalEvaluator(
        {"q": ""}, corpus, {"q": {relevant}}, corpus_chunk_size=4
    )
    assert evaluator(model)["subspace_johnson_mrr@10"] == pytest.approx(1 / 6)
    assert evaluators.TranslationEvaluator(["", " "], RIGHT[:2])(model)["mean_accuracy"] == 0
    assert evaluators.TranslationEvaluator(LEFT * 2, LEFT * 2)(model)["mean_accuracy"] == 1


def test_retrieval_does_not_pad_to_the_longest_text(model):
    texts, sizes = [*RIGHT, " ".join(LEFT * 3)], []

    def recording(queries, documents):
        sizes.extend(tokens.untyped_storage().nbytes() for tokens in documents)
        return model.similarity(queries, documents)

    data = dict(enumerate(LEFT)), dict(enumerate(texts)), {n: {5 - n} for n in range(6)}
    functions = {"subspace_johnson": recording}
    metrics = evaluators.InformationRetrievalEvaluator(*data, score_functions=functions)(model)
    assert sizes == [len(model.tokenizer.encode(text)) * 384 * 4 for text in texts]
    assert metrics == pytest.approx(stock.InformationRetrievalEvaluator(*data)(model))
