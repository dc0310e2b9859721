import json

import mteb
import numpy as np
import pytest
from datasets import Dataset, DatasetDict
from mteb.cache import ResultCache
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score

from st_subspace import SubspaceJohnson
from st_subspace.benchmark.sentence_data import pairs_of_task
from st_subspace.benchmark.wrapper import MtebModel, with_main_score
from st_subspace.evaluators import EmbeddingSimilarityEvaluator
from tests import definition
from tests.samples import LEFT, RIGHT

FIRST, SECOND = [a for a in LEFT for _ in RIGHT], RIGHT * 6
GOLD = [float(n * 7 % 5) for n in range(36)]


def local(name, **columns):
    task = mteb.get_task(name)
    task.dataset, task.data_loaded = DatasetDict(test=Dataset.from_dict(columns)), True
    return task


def figures(model, task, cache=None):
    tasks = with_main_score(task) if isinstance(model, MtebModel) else task
    return mteb.evaluate(model, tasks, cache=cache, show_progress_bar=False)[0].scores["test"][0]


@pytest.fixture(scope="module")
def expected(model):
    return definition.matrix(model.encode(LEFT), model.encode(RIGHT))


def test_one_figure_from_mteb_the_command_and_the_evaluator(
    model, plain, expected, command, tmp_path
):
    task = local("STSBenchmark", sentence1=FIRST, sentence2=SECOND, score=GOLD)
    ours, stock = figures(MtebModel(model), task), figures(plain, task)
    for name in ("cosine_spearman", "cosine_pearson", "euclidean_pearson", "manhattan_pearson"):
        assert ours[name] == pytest.approx(stock[name], abs=1e-5)
    assert task.metadata.main_score == "cosine_spearman"
    assert pairs_of_task(task, "test")[:3] == (FIRST, SECOND, GOLD)
    task.dataset["test"].to_json(tmp_path / "sts/Mine/test.jsonl")
    command(
        "eval",
        "--tasks",
        "mine",
        "--data",
        tmp_path,
        "--cache",
        tmp_path,
        "--output",
        tmp_path / "r.json",
    )
    found = [
        ours["main_score"],
        json.loads((tmp_path / "r.json").read_text())[0]["main_score"],
        EmbeddingSimilarityEvaluator(FIRST, SECOND, GOLD)(model)["spearman_subspace_johnson"],
    ]
    assert found == pytest.approx([spearmanr(GOLD, expected.ravel())[0]] * 3)


def test_one_cache_never_mixes_settings(plain, tmp_path):
    task, cache = (
        local("STSBenchmark", sentence1=FIRST, sentence2=SECOND, score=GOLD),
        ResultCache(tmp_path),
    )
    models = [MtebModel(plain, "cosine")]
    models += [
        MtebModel(SubspaceJohnson.attach(plain, **o))
        for o in ({}, {"layers": 2}, {"weights": "uniform"})
    ]
    cached = [figures(model, task, cache)["pearson"] for model in models]
    assert cached == pytest.approx([figures(model, task)["pearson"] for model in models], abs=1e-5)
    assert len(set(cached)) == 4


def test_pair_classification(model, expected):
    labels = [int(score > 2) for score in GOLD]
    task = local("TwitterURLCorpus", sentence1=FIRST, sentence2=SECOND, labels=labels)
    wanted = average_precision_score(labels, expected.ravel())
    assert figures(MtebModel(model), task)["main_score"] == pytest.approx(wanted, abs=1e-5)


def test_summarisation(model, expected):
    columns = {
        "text": ["x"],
        "machine_summaries": [LEFT],
        "human_summaries": [RIGHT],
        "relevance": [GOLD[:6]],
    }
    found = figures(MtebModel(model), local("SummEvalSummarization.v2", **columns))
    assert found["main_score"] == pytest.approx(spearmanr(GOLD[:6], expected.max(1))[0], abs=1e-5)


@pytest.mark.parametrize("name", ["SciFact", "AskUbuntuDupQuestions"])
def test_retrieval_and_reranking(model, expected, name):
    task, ids = mteb.get_task(name), list("012345")
    split = {
        "queries": Dataset.from_dict({"id": [f"q{n}" for n in ids], "text": LEFT}),
        "corpus": Dataset.from_dict({"id": ids, "text": RIGHT}),
        "relevant_docs": {f"q{n}": {"4": 1} for n in ids},
        "top_ranked": {f"q{n}": ids for n in ids} if task.metadata.type == "Reranking" else None,
    }
    task.dataset, task.data_loaded = {"default": {"test": split}}, True
    ranks = (expected >= expected[:, 4:5]).sum(1)
    assert figures(MtebModel(model), task)["mrr_at_10"] == pytest.approx(
        np.mean(1 / ranks), abs=1e-5
    )


def test_tasks_that_would_measure_cosine(model):
    with pytest.raises(ValueError, match="never calls the model's similarity"):
        with_main_score(mteb.get_task("Banking77Classification"))
    with pytest.warns(UserWarning, match="with_main_score"):
        mteb.evaluate(
            MtebModel(model),
            local("STSBenchmark", sentence1=LEFT, sentence2=RIGHT, score=GOLD[:6]),
            cache=None,
        )
