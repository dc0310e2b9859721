import json

import bm25s
import numpy as np
import pytest
import Stemmer
import torch
from mteb._evaluators.retrieval_metrics import calculate_retrieval_scores
from sentence_transformers import CrossEncoder
from sklearn.metrics import average_precision_score, f1_score

from st_subspace import SubspaceJohnson
from st_subspace.benchmark import metrics, names, report
from st_subspace.benchmark.data.search import Search
from st_subspace.benchmark.data.sentences import ScoredPairs
from st_subspace.benchmark.methods import corpus
from st_subspace.benchmark.methods.search import Searcher
from st_subspace.benchmark.methods.sentences import METHODS
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.runner import Runner
from st_subspace.benchmark.tasks import read_task
from st_subspace.benchmark.word_tasks import WORD_TASKS, WordTask
from tests.samples import LEFT, RIGHT

pytestmark = pytest.mark.filterwarnings("ignore:.* empty")
DOCUMENTS = [*RIGHT, " ".join(LEFT), ""]
CORPUS = Search("ndcg_at_10", LEFT, DOCUMENTS, None, [{n: 1} for n in range(len(LEFT))], top_k=3)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def mtebs_ndcg(queries, documents, scores, qrels):
    rows = zip(queries, scores, strict=True)
    results = {query: dict(zip(documents, map(float, row), strict=True)) for query, row in rows}
    found = calculate_retrieval_scores(results, qrels, [10]).all_scores
    return np.mean([own["ndcg_cut_10"] for own in found.values()])


def bm25s_scores(queries, documents):
    index, options = bm25s.BM25(), {"stopwords": "en", "stemmer": Stemmer.Stemmer("english")}
    index.index(bm25s.tokenize(documents, **options))
    numbers, scores = index.retrieve(bm25s.tokenize(queries, **options), k=len(documents))
    return np.take_along_axis(scores, numbers.argsort(1), 1)


def orders(model, task, method, shortlist=100, baseline="cosine"):
    return Searcher(TokenStore(model), task, baseline, shortlist).search(method)


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    """A small BERT with a seeded head."""
    torch.manual_seed(0)
    folder = str(tmp_path_factory.mktemp("reranker"))
    CrossEncoder("google/bert_uncased_L-2_H-128_A-2", num_labels=1).save_pretrained(folder)
    return folder


def test_the_names_that_need_no_torch_are_the_real_ones():
    assert tuple(METHODS) == names.ENCODER_METHODS
    assert {name: WordTask(name).methods for name in WORD_TASKS} == names.WORD_METHODS


@pytest.mark.slow
def test_limit_gets_mtebs_ndcg_for_bm25s_and_for_rank(shared, shared_rows, command, tmp_path):
    folder, qrels, small = "data/retrieval/limit", {}, "google/bert_uncased_L-2_H-128_A-2"
    for line in (shared / folder / "qrels/validation.tsv").read_text().splitlines()[1:]:
        query, document, grade = line.split("\t")
        qrels.setdefault(query, {})[document] = int(grade)
    documents = {row["_id"]: row["text"] for row in shared_rows(f"{folder}/corpus.jsonl")}
    texts = {row["_id"]: row["text"] for row in shared_rows(f"{folder}/queries.jsonl")}
    queries, corpus = [texts[query] for query in qrels], list(documents.values())
    pairs = [(query, text) for query in queries for text in corpus]
    ranked = SubspaceJohnson(small).predict(pairs).reshape(len(queries), -1)
    flags = "--split", "validation", "--model", small, "--baseline", "bm25", "--methods"
    output = tmp_path / "r.json"
    command("eval", "--file", shared / folder, "--output", output, *flags, "rank", "bm25")
    expected = [
        mtebs_ndcg(qrels, documents, s, qrels) for s in (ranked, bm25s_scores(queries, corpus))
    ]
    found = [record["ndcg_at_10"] for record in json.loads(output.read_text())]
    assert found == pytest.approx(expected, abs=1e-6)


def test_grades_ties_titles_and_absent_documents_count_as_in_mteb(model, tmp_path):
    generator, words = np.random.default_rng(0), "cat dog fish bird horse".split()
    corpus = [
        {"_id": f"d{n}", "title": generator.choice(["", *words]), "text": generator.choice(words)}
        for n in range(30)
    ]
    queries = {f"q{n}": " ".join(generator.choice(words, 2)) for n in range(20)}
    qrels = {
        query: {f"d{n}": int(generator.integers(-1, 4)) for n in generator.choice(33, 16)}
        for query in queries
    } | {"q0": {"d0": 0}}
    write_rows(tmp_path / "corpus.jsonl", corpus)
    write_rows(tmp_path / "queries.jsonl", [{"_id": q, "text": t} for q, t in queries.items()])
    (tmp_path / "qrels").mkdir()
    lines = [f"{q}\t{d}\t{grade}\n" for q, own in qrels.items() for d, grade in own.items()]
    (tmp_path / "qrels/test.tsv").write_text("".join(lines))
    with pytest.warns(UserWarning, match="lacks 3 documents"):
        task = read_task(tmp_path)
    (record,) = Runner(TokenStore(model), tmp_path, "bm25", 5).run("", task, ["bm25"])
    texts = [f"{row['title']} {row['text']}" for row in corpus]
    scores = bm25s_scores(list(queries.values()), texts)
    expected = mtebs_ndcg(queries, [row["_id"] for row in corpus], scores, qrels)
    assert record["ndcg_at_10"] == pytest.approx(expected)


@pytest.mark.slow
def test_a_corpus_in_parts_is_ordered_as_the_model_orders_it(model, plain, monkeypatch):
    monkeypatch.setattr(corpus, "_DOCUMENTS_AT_ONCE", 3)
    monkeypatch.setattr(corpus, "_QUERIES_AT_ONCE", 4)
    model = SubspaceJohnson.attach(model, passage_tokens=24)
    spans = model.encode_spans(DOCUMENTS)
    ranked, cost = orders(model, CORPUS, "rank", 4)
    assert ranked == [[hit["corpus_id"] for hit in model.rank(query, spans, 4)] for query in LEFT]
    assert cost["bytes_per_document"] == np.mean(list(map(len, spans.to_bytes())))
    for query, order in zip(LEFT, orders(model, CORPUS, "select")[0], strict=True):
        chosen = list(dict.fromkeys(hit["corpus_id"] for hit in model.select(query, spans, 3)))
        assert order[: len(chosen)] == chosen
    pairs = zip(DOCUMENTS, spans.documents, strict=True)
    parts = [[text[p.start : p.end] for p in own.passages] for text, own in pairs]
    assert max(map(len, parts)) > 1
    queries = plain.encode(LEFT)
    cosines = np.stack([(queries @ plain.encode(own).T).max(1) for own in parts], 1)
    assert orders(model, CORPUS, "cosine", 4)[0] == np.argsort(-cosines)[:, :4].tolist()


@pytest.mark.parametrize("method", ["rank", "cosine", "maxsim"])
@pytest.mark.slow
def test_candidates_are_ordered_as_in_the_whole_corpus(model, monkeypatch, method):
    whole, _ = orders(model, CORPUS, method)
    monkeypatch.setattr(corpus, "_DOCUMENTS_AT_ONCE", 3)
    lists = [[6, 0, 4, 0], [4, 6, 0], [1], [5, 3, 2, 1], [0, 4, 6], [2, 5]]
    found, _ = orders(model, Search("map", LEFT, DOCUMENTS, lists), method)
    for own, order, expected in zip(lists, found, whole, strict=True):
        assert [own[position] for position in order] == sorted(own, key=expected.index)


def test_blobs_come_back_a_bounded_part_at_a_time(monkeypatch):
    monkeypatch.setattr(corpus, "_BYTES_AT_ONCE", 10)
    blobs = [bytes([n]) * 5 for n in range(5)]
    file = corpus.BlobFile(blobs)
    assert [[file[n] for n in part] for part in file.parts()] == [blobs[:2], blobs[2:4], blobs[4:]]


def table(records):
    named = dict.fromkeys(["kind", "model", "revision", "data", "data_digest", "version"], "x")
    return report.text([named | {"options": {}, "subsets": {}} | record for record in records])


def test_mmr_passes_over_a_copy(model):
    documents = ["Cats purr.", "Cats purr.", "Dogs bark."]
    task = Search("complete", ["Cats purr and dogs bark."], documents, [[0, 1, 2]], top_k=2)
    assert 2 in orders(model, task, "mmr")[0][0][:2]


@pytest.mark.slow
def test_a_cross_encoder_reorders_the_baselines_shortlist(model, reranker, tmp_path):
    method, reader = f"cross-encoder:{reranker}", CrossEncoder(reranker)
    first, ours = (orders(model, CORPUS, name, 4, "rank")[0] for name in ("rank", method))
    for query, shortlist, order in zip(LEFT, first, ours, strict=True):
        hits = reader.rank(query, [DOCUMENTS[n] for n in shortlist])
        assert order == [shortlist[hit["corpus_id"]] for hit in hits]
    for size in (4, 5):  # the second is not served from the first one's cache
        records = list(Runner(TokenStore(model), tmp_path, "rank", size).run("", CORPUS, [method]))
        assert f"It reorders the {size} best documents of rank." in table(records)
    assert len(list(tmp_path.glob("*/result.json"))) == 3


def test_rows_of_one_query_are_joined_and_a_tie_is_no_help(model, tmp_path):
    rows = [
        {"query": "cats", "positive": "cats purr", "negative": "dogs bark"},
        {"query": "cats", "positive": ["a kitten"], "negative": ["fish swim", "dogs bark"]},
        {"query": "birds", "positive": [], "negative": ["fish swim"]},
    ]
    with pytest.warns(UserWarning, match="Left out 1 queries"):
        task = read_task(write_rows(tmp_path / "a.jsonl", rows))
    (record,) = Runner(TokenStore(model), tmp_path, "bm25").run("", task, ["bm25"])
    assert (record["queries"], record["map"]) == (1, (1 / 1 + 2 / 4) / 2)


def test_a_choice_must_hold_one_whole_set():
    task = Search("complete", ["q"] * 3, [], None, needed=[[[0, 1], [3]]] * 3, top_k=2)
    assert metrics.of_orders(task, [[1, 0, 2], [0, 2, 1], [2, 3, 0]]) == [1, 0, 1]


@pytest.mark.slow
def test_each_kind_of_method_runs_on_each_kind_of_task(model, toy, reranker, tmp_path):
    methods = ["rank", "maxsim", "jaccard", "bm25", f"cross-encoder:{reranker}", "mmr", "select"]
    corpus = Search("ndcg_at_10", LEFT[:2], [*RIGHT[:2], ""], None, [{0: 1}, {1: 1}])
    rankings = Search("map", LEFT[:2], RIGHT[:2], [[1, 0], [0, 1]], [{1: 1}, {1: 1}])
    pairs = ScoredPairs(LEFT[:3], RIGHT[:3], [0, 1, 1], [""] * 3)
    words = Search("ndcg_at_10", ["l1", "n5"], ["l1 r2", "n5", "?"], None, [{0: 1}, {1: 1}])
    dense, static = (Runner(TokenStore(encoder), tmp_path) for encoder in (model, toy))
    jobs = (dense, corpus, methods), (dense, rankings, methods), (dense, pairs, methods[:-2])
    for runner, task, own in (*jobs, (static, words, ["rank", "cosine", "select", "mmr"])):
        records = list(runner.run("", task, own))
        assert [record["method"] for record in records] == own
        for record in records:
            assert 0 < record["main_score"] <= 1
            assert min(record["seconds"], record["bytes_per_document"]) > 0


def test_labelled_pairs_get_average_precision_and_the_best_threshold():
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=60)
    ours, theirs = (labels + generator.normal(size=(2, 60))).round(1)
    found = metrics.of_pairs(labels, ours, labelled=True)
    assert found["main_score"] == pytest.approx(average_precision_score(labels, ours))
    best = max(f1_score(labels, ours >= threshold) for threshold in set(ours))
    assert found["f1"] == pytest.approx(best) == f1_score(labels, ours >= found["threshold"])
    drawn = np.random.default_rng(0).integers(60, size=60)
    a, b = (average_precision_score(labels[drawn], own[drawn]) for own in (ours, theirs))
    assert metrics.precision_gains(labels, ours, theirs)[0] == pytest.approx(a - b)


def test_the_table_is_followed_by_what_the_data_can_tell():
    def closing(count):
        shared = {"task": "t", "main_score": 0.5, "queries": count, "baseline": "cosine", "gain": 0}
        intervals = {"a": [0.1, 0.2], "b": [-0.2, -0.1], "c": [-0.1, 0.1], "d": [0, 0]}
        records = [shared | {"method": name, "interval": own} for name, own in intervals.items()]
        return table(records).split("\n\n")[1].splitlines()[0]

    assert closing(50) == (
        "On the 50 queries in 't', a is better than cosine; b is worse than cosine; "
        "the data cannot tell c or d from cosine."
    )
    assert closing(3) == "The 3 queries in 't' are too few to tell the methods apart."


def beir(folder, documents, queries, qrels):
    write_rows(folder / "corpus.jsonl", [{"_id": n, "text": t} for n, t in documents.items()])
    write_rows(folder / "queries.jsonl", [{"_id": n, "text": t} for n, t in queries.items()])
    (folder / "qrels").mkdir(exist_ok=True)
    (folder / "qrels/test.tsv").write_text(qrels)
    return read_task(folder)


def test_a_query_does_not_retrieve_itself(model, reranker, tmp_path):
    documents = {"a": "Pets. Cats purr.", "b": "No cats purr.", "c": "Markets fell.", "d": "Rain."}
    task = beir(tmp_path, documents, {"a": "Cats  purr."}, "a\tb\t1\n")
    for method in ("rank", "cosine", "bm25", "mmr", "select", f"cross-encoder:{reranker}"):
        for shortlist in (2, 100):
            (order,), _ = orders(model, task, method, shortlist)
            assert {task.documents[n] for n in order} == {documents[name] for name in "bcd"}
    assert metrics.of_orders(task, orders(model, task, "bm25")[0]) == [1]


def test_a_document_stays_if_it_only_shares_an_id_or_is_judged_relevant(model, tmp_path):
    documents = {"1": "Cats purr.", "2": "Dogs bark."}
    for query, qrels in (("Who barks?", "1\t2\t1\n"), ("Cats purr.", "1\t1\t1\n")):
        task = beir(tmp_path, documents, {"1": query}, qrels)
        assert sorted(orders(model, task, "bm25")[0][0]) == [0, 1]


def test_qrels_may_be_quoted(tmp_path):
    qrels = '"query-id"\t"corpus-id"\t"score"\r\n"q"\t"""Heroes""_(album)"\t"2"\t\r\n'
    assert beir(tmp_path, {'"Heroes"_(album)': "a"}, {"q": "b"}, qrels).grades == [{0: 2}]
