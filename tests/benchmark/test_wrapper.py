import csv
import json

import mteb
import numpy as np
import pytest
from datasets import Dataset, DatasetDict
from mteb.cache import ResultCache
from mteb.mocks import MockInstructionReranking, MockInstructionRetrieval
from mteb.models import SearchEncoderWrapper
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score, ndcg_score

from st_subspace import SubspaceJohnson
from st_subspace.benchmark.data.search import search_of_task
from st_subspace.benchmark.data.sentences import pairs_of_task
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


def figures(model, task, cache=None, **encode_kwargs):
    tasks = with_main_score(task) if isinstance(model, MtebModel) else task
    encode_kwargs["show_progress_bar"] = False
    results = mteb.evaluate(
        model, tasks, cache=cache, show_progress_bar=False, encode_kwargs=encode_kwargs
    )
    return results[0].scores["test"][0]


def search_task(queries, corpus, relevant, top_ranked=None):
    task = mteb.get_task("AskUbuntuDupQuestions" if top_ranked else "SciFact")
    split = {"queries": queries, "corpus": corpus, "relevant_docs": relevant}
    task.dataset = {"default": {"test": split | {"top_ranked": top_ranked}}}
    task.data_loaded = True
    return task


def numbered(texts, **columns):
    return Dataset.from_dict({"id": list(map(str, range(len(texts)))), "text": texts, **columns})


def searched(wrapped, queries, corpus, columns=None, **options):
    task = {"task_metadata": mteb.get_task("SciFact").metadata, "num_proc": None}
    task |= {"hf_split": "test", "hf_subset": "default", "encode_kwargs": {}}
    wrapped.index(corpus, **task)
    return wrapped.search(numbered(queries, **columns or {}), **task, **options)


def by_id(hits):
    return pytest.approx({str(hit["corpus_id"]): hit["score"] for hit in hits}, abs=1e-3)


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_pair_classification(model, expected):
    labels = [int(score > 2) for score in GOLD]
    task = local("TwitterURLCorpus", sentence1=FIRST, sentence2=SECOND, labels=labels)
    wanted = average_precision_score(labels, expected.ravel())
    assert figures(MtebModel(model), task)["main_score"] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.slow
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
@pytest.mark.slow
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
    assert figures(MtebModel(model, "subspace-johnson"), task)["mrr_at_10"] == pytest.approx(
        np.mean(1 / ranks), abs=1e-5
    )


@pytest.mark.slow
def test_tasks_that_would_measure_cosine(model):
    with pytest.raises(ValueError, match="never calls the model's similarity"):
        with_main_score(mteb.get_task("Banking77Classification"))
    with pytest.raises(ValueError, match="with_main_score"):
        mteb.evaluate(
            MtebModel(model),
            local("STSBenchmark", sentence1=LEFT, sentence2=RIGHT, score=GOLD[:6]),
            cache=None,
        )


@pytest.mark.slow
def test_limit_has_the_figures_of_rank(model, shared, shared_rows):
    folder = "data/retrieval/limit"
    corpus, relevant = shared_rows(f"{folder}/corpus.jsonl"), {}
    lines = (shared / folder / "qrels/validation.tsv").read_text().splitlines()
    for query, document, score in csv.reader(lines[1:121], delimiter="\t"):
        relevant.setdefault(query, {})[document] = int(score)
    queries = [row for row in shared_rows(f"{folder}/queries.jsonl") if row["_id"] in relevant]
    tables = (Dataset.from_list(rows).rename_column("_id", "id") for rows in (queries, corpus))
    found = figures(MtebModel(model, "rank"), search_task(*tables, relevant))
    spans = model.encode_spans(row["text"] for row in corpus)
    scores = np.zeros((len(queries), len(corpus)))
    for row, query in zip(scores, queries, strict=True):
        for hit in model.rank(query["text"], spans):
            row[hit["corpus_id"]] = hit["score"]
    gold = [[relevant[query["_id"]].get(row["_id"], 0) for row in corpus] for query in queries]
    assert found["ndcg_at_10"] == pytest.approx(ndcg_score(gold, scores, k=10), abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*empty")
@pytest.mark.slow
def test_search_in_parts_gives_the_scores_of_rank(plain, monkeypatch):
    monkeypatch.setattr("st_subspace.benchmark.methods.corpus._DOCUMENTS_AT_ONCE", 3)
    prompts = {"query": "query: ", "document": "passage: "}
    model = SubspaceJohnson.attach(plain, prompts=prompts, passage_tokens=24)
    texts, queries = [*RIGHT, "", " ".join(LEFT + RIGHT)], LEFT[:3]
    corpus = numbered(texts, title=["Guitars"] + [""] * 7)
    texts[0] = f"Guitars {texts[0]}"
    wrapped, hits = MtebModel(model, "rank"), [model.rank(query, texts) for query in queries]
    found = searched(wrapped, queries, corpus, top_k=4)
    assert list(found.values()) == [by_id(own[:4]) for own in hits]
    found = searched(wrapped, queries, corpus, top_k=9, top_ranked={"0": list("7612"), "1": []})
    own = [hit for hit in hits[0] if hit["corpus_id"] in (7, 6, 1, 2)]
    assert found == {"0": by_id(own), "1": {}, "2": {}}


def test_search_on_spans_holds_no_tokens(model):
    wrapped = MtebModel(model, "rank")
    with pytest.raises(ValueError, match="Call index first"):
        wrapped.search(numbered(LEFT), encode_kwargs={})
    searched(wrapped, LEFT, numbered(RIGHT), top_k=1)
    with pytest.raises(IndexError):
        wrapped.store[[0]]


@pytest.mark.parametrize("method", ["cosine", "maxsim"])
@pytest.mark.slow
def test_other_methods_search_as_plain_encoders(plain, method):
    wrapped = MtebModel(SubspaceJohnson.attach(plain, passage_tokens=24), method)
    corpus = numbered([*RIGHT, " ".join(LEFT + RIGHT)])
    wanted = searched(SearchEncoderWrapper(wrapped), LEFT, corpus, top_k=7)
    assert searched(wrapped, LEFT, corpus, top_k=7) == wanted


@pytest.mark.parametrize("task", [MockInstructionRetrieval, MockInstructionReranking])
@pytest.mark.slow
def test_queries_keep_their_instructions(model, task):
    wrapped = MtebModel(model, "rank")
    on_spans, on_tokens = figures(wrapped, task()), figures(SearchEncoderWrapper(wrapped), task())
    assert on_spans["main_score"] == pytest.approx(on_tokens["main_score"], abs=1e-5)


@pytest.mark.filterwarnings("ignore:Conversations are")
@pytest.mark.parametrize("columns", [{}, {"instruction": ["Find music."]}])
@pytest.mark.parametrize(
    "query", ["Who plays?", ["Hello.", "Who plays?"], [{"role": "user", "content": "Who plays?"}]]
)
@pytest.mark.slow
def test_texts_are_put_together_as_mteb_does_it(model, query, columns):
    wrapped, corpus = MtebModel(model, "rank"), numbered(RIGHT[:2], title=["Guitars", ""])
    theirs = searched(SearchEncoderWrapper(wrapped), [query], corpus, columns, top_k=2)
    ours = searched(wrapped, [query], corpus, columns, top_k=2)
    assert ours["0"] == pytest.approx(theirs["0"], abs=1e-3)


@pytest.mark.parametrize(
    "given", [{"prompt": "Beach: "}, {"precision": "int8"}, {"truncate_dim": 2}]
)
@pytest.mark.slow
def test_encode_kwargs_that_would_be_ignored_are_refused(model, given):
    task = search_task(numbered(LEFT), numbered(RIGHT), {str(n): {"4": 1} for n in range(6)})
    with pytest.raises(ValueError, match=f"takes no {next(iter(given))}"):
        figures(MtebModel(model), task, **given)


@pytest.mark.slow
def test_a_search_gets_rank_and_the_tasks_prompts_by_default(plain):
    prompts = {"query": "unused: ", "Retrieval-query": "query: ", "passage": "passage: "}
    wrapped = MtebModel(SubspaceJohnson.attach(plain, prompts=prompts))
    model = SubspaceJohnson.attach(plain, prompts={"query": "query: ", "document": "passage: "})
    found = searched(wrapped, LEFT[:2], numbered(RIGHT), top_k=6)
    assert list(found.values()) == [by_id(model.rank(query, RIGHT)) for query in LEFT[:2]]


@pytest.mark.slow
def test_sts_gets_the_tasks_prompt(plain, model):
    wrapped = MtebModel(SubspaceJohnson.attach(plain, prompts={"STS": "On the beach: "}))
    found = figures(wrapped, local("STSBenchmark", sentence1=FIRST, sentence2=SECOND, score=GOLD))
    scores = model.score(FIRST, SECOND, prompt="On the beach: ").similarity
    assert found["pearson"] == pytest.approx(np.corrcoef(GOLD, scores)[0, 1], abs=1e-5)


def test_all_that_decides_spans_is_in_the_key_of_the_cache(plain):
    changes = [{}, {"prompts": {"query": "query: "}}, {"directions": 4}, {"passage_tokens": 24}]
    models = [MtebModel(SubspaceJohnson.attach(plain, **o), "rank") for o in changes]
    assert len({model.mteb_model_meta.experiment_kwargs["settings"] for model in models}) == 4


@pytest.mark.slow
def test_a_mixed_benchmark_runs_what_it_can(model):
    others = mteb.get_tasks(["Banking77Classification", "TwentyNewsgroupsClustering"])
    task = local("STSBenchmark", sentence1=LEFT, sentence2=RIGHT, score=GOLD[:6])
    with pytest.warns(UserWarning, match="Left out 2 of 3.*Banking77Class.*TwentyNewsgroups"):
        tasks = with_main_score(mteb.Benchmark(name="Mixed", tasks=[*others, task]))
    (result,) = mteb.evaluate(MtebModel(model), tasks, cache=None, show_progress_bar=False)
    assert result.get_score() == pytest.approx(result.scores["test"][0]["spearman"])


def test_a_bare_model_is_refused_with_the_name_of_the_wrapper(model):
    task = local("STSBenchmark", sentence1=LEFT, sentence2=RIGHT, score=GOLD[:6])
    with pytest.raises(TypeError, match="MtebModel"):
        mteb.evaluate(model, task, cache=None)
    with pytest.warns(FutureWarning):
        assert model.get_sentence_embedding_dimension() == model.get_embedding_dimension()


@pytest.mark.slow
def test_the_cache_notices_changed_pairs(model, tmp_path):
    wrapped, cache = MtebModel(model), ResultCache(tmp_path)

    def spearman(gold):
        task = local("STSBenchmark", sentence1=LEFT, sentence2=RIGHT, score=gold)
        return figures(wrapped, task, cache)["main_score"]

    first = spearman(GOLD[:6])
    assert spearman([5 - score for score in GOLD[:6]]) == pytest.approx(-first, abs=1e-5)
    assert spearman(GOLD[:6]) == pytest.approx(first, abs=1e-5)
    assert len(list(tmp_path.rglob("STSBenchmark*.json"))) == 2


@pytest.mark.slow
def test_the_cache_notices_changed_judgements(model, tmp_path):
    wrapped, cache = MtebModel(model), ResultCache(tmp_path)
    tasks = [search_task(numbered(RIGHT[:1]), numbered(RIGHT), {"0": {n: 1}}) for n in "03"]
    right, wrong = (figures(wrapped, task, cache)["main_score"] for task in tasks)
    assert right == 1 > wrong


@pytest.mark.slow
def test_a_task_that_loads_its_own_rows_is_cached_by_them(model, tmp_path):
    gold = GOLD[:6]

    class OwnTask(type(mteb.get_task("STSBenchmark"))):
        def load_data(self, **_):
            self.dataset = local("STS12", sentence1=LEFT, sentence2=RIGHT, score=gold).dataset
            self.data_loaded = True

    wrapped, cache = MtebModel(model), ResultCache(tmp_path)
    first = figures(wrapped, OwnTask(), cache)["main_score"]
    gold = [5 - score for score in gold]
    assert figures(wrapped, OwnTask(), cache)["main_score"] == pytest.approx(-first, abs=1e-5)


def test_a_published_task_keeps_its_name_and_the_main_score_after_a_run():
    (task,) = with_main_score(mteb.get_task("STSBenchmark"))
    task.data_loaded = True
    task.unload_data()  # as mteb does after it has run a task that it downloaded
    assert (task.metadata.name, task.metadata.main_score) == ("STSBenchmark", "spearman")


def test_an_aggregate_follows_its_tasks_local_rows():
    aggregate = mteb.get_task("CQADupstackRetrieval")
    assert with_main_score(aggregate)[0].metadata.name == "CQADupstackRetrieval"
    part = search_task(numbered(LEFT), numbered(RIGHT), {"0": {"0": 1}})
    aggregate.metadata = aggregate.metadata.model_copy(update={"tasks": [part]})
    (renamed,) = with_main_score(aggregate)
    assert renamed.metadata.name != aggregate.metadata.name
    assert list(renamed.taskname_to_task) == [with_main_score(part)[0].metadata.name]


@pytest.mark.slow
def test_local_rows_get_the_prompt_that_is_named_for_their_task(plain):
    task = local("STSBenchmark", sentence1=LEFT, sentence2=RIGHT, score=GOLD[:6])
    by_name, by_type = (
        figures(MtebModel(SubspaceJohnson.attach(plain, prompts={name: "On the beach: "})), task)
        for name in ("STSBenchmark", "STS")
    )
    assert by_name["pearson"] == pytest.approx(by_type["pearson"])


def test_eval_keeps_the_instructions_of_an_mteb_task():
    queries = numbered(["Who?", "Where?"], instruction=["Find music.", None])
    task = search_task(queries, numbered(RIGHT), {"0": {"1": 1}, "1": {"2": 1}})
    assert search_of_task(task, "test").queries == ["Who? Find music.", "Where?"]
