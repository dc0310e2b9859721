import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import mteb
import numpy as np
import pytest

from st_subspace import WordVectors
from st_subspace.benchmark.data import downloads
from st_subspace.benchmark.data import words as word_data
from st_subspace.benchmark.data.words import AttributeData, ConceptSets
from st_subspace.benchmark.methods import concepts, transfer
from st_subspace.benchmark.tasks import NamedTask, find_tasks
from st_subspace.benchmark.word_tasks import WordTask
from st_subspace.benchmark.wrapper import MtebModel
from st_subspace.reflection.networks import Training

RANGES = {"train": range(25), "validation": range(25, 30), "test": range(30, 40)}
TOY = AttributeData(
    {s: [(f"{a}{n}", [f"{b}{n}"]) for n in r for a, b in ("lr", "rl")] for s, r in RANGES.items()},
    {split: [f"n{n}" for n in range(k, 300, 3)] for k, split in enumerate(RANGES)},
)


@pytest.mark.parametrize(
    ("method", "accuracy"),
    [
        ("gated", 1),
        ("single", 1),
        ("diff", 1),
        ("mean-diff", 1),
        ("diff+", 0.5),
        ("mean-diff-", 0.5),
    ],
)
@pytest.mark.slow
def test_transfer_on_a_true_mirror(toy, method, accuracy):
    fitted = transfer.fit(toy, TOY, method, "test", Training(400, hidden=32, learning_rate=0.003))
    assert transfer.evaluate(toy, TOY, fitted, "test")["accuracy"] == accuracy


@pytest.mark.parametrize("method", ["mlp", "transe"])
@pytest.mark.slow
def test_learned_baselines_fit_their_training_pairs(toy, method):
    fitted = transfer.fit(toy, TOY, method, "test", Training(600, hidden=64, learning_rate=0.003))
    assert transfer.evaluate(toy, TOY, fitted, "train")["accuracy"] > 0.7


def test_missing_words_count_as_wrong(toy):
    data = AttributeData({"test": [("l1", ["L1"]), ("zebra", ["zebra"])]}, {"test": ["n1", "yak"]})
    assert transfer.evaluate(toy, data, list, "test") == {
        "accuracy": 0.5,
        "stability": 0.5,
        "words": 2,
        "missing_words": 2,
    }
    vectors = WordVectors(list("sabc"), [[1, 0], [1, 0.1], [1, 0.5], [0, 1]])
    found = concepts.evaluate(
        vectors,
        ConceptSets([*"sabc", *map(str, range(2000))], [(["s"], ["a", "c", "7"])]),
        "",
        "mean",
    )
    assert found == pytest.approx(
        {
            "recall_at_100": 2 / 3,
            "recall_at_1000": 2 / 3,
            "mrr": np.mean([1, 1 / 3, 1 / 2004]),
            "median_rank": 3,
            "sets": 1,
            "missing_words": 1,
        }
    )


def test_variants_are_fixed_and_follow_their_sets(shared):
    data = word_data.concept_sets("test", shared / "data")
    targets = {tuple(seeds): set(words) for seeds, words in data.sets}
    for operation in ("union", "intersection"):
        found = concepts.queries(data, operation)
        assert found == concepts.queries(data, operation) != []
        for (first, second), words in found:
            assert getattr(targets[tuple(first)], operation)(targets[tuple(second)]) >= set(words)


@pytest.mark.slow
def test_a_word_task_runs_in_mteb(shared, concept_glove):
    task = WordTask("ConceptSetsUnion", shared / "data")
    vectors = concept_glove
    result = mteb.evaluate(MtebModel(vectors), task.for_mteb("soft-membership"), cache=None)[0]
    assert (
        result.scores["test"][0]["main_score"]
        == task.evaluate(vectors, "soft-membership")["recall_at_100"]
        > 0.1
    )


@pytest.fixture
def host(shared, tmp_path, monkeypatch):
    class Upstream(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            name = "male-female_53_word2vec.json" if "wrong" in path else path.split("/")[-1]
            return str(next((shared / "data/upstream").rglob(name)))

    monkeypatch.setenv("ST_SUBSPACE_CACHE", str(tmp_path))
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_downloads_give_the_same_data_and_are_checked(shared, host):
    with pytest.raises(ValueError, match="checksum"):
        word_data.fetch("capital-country", f"{host}/wrong")
    assert word_data.concept_sets("test", None, host) == word_data.concept_sets(
        "test", shared / "data"
    )
    for name in word_data.ATTRIBUTES:
        fetched, known = (
            word_data.attribute_data(name, None, host),
            word_data.attribute_data(name, shared / "data"),
        )
        for split in ("train", "test"):
            assert [w for w, _ in fetched.examples[split]] == [w for w, _ in known.examples[split]]
        assert all(
            set(a[1]) <= set(b[1])
            for a, b in zip(known.examples["test"], fetched.examples["test"], strict=True)
        )
        assert len(fetched.invariant["test"]) == 1000


@pytest.mark.parametrize(
    ("name", "fetch"), [("Chroma", downloads.chroma), ("GenEvalShift", downloads.geneval)]
)
def test_downloaded_excerpts_and_rewrites_are_the_known_ones(shared, host, name, fetch):
    with pytest.raises(ValueError, match="checksum"):
        fetch(f"{host}/wrong")
    for split in ("validation", "test"):
        (known,) = find_tasks([name], shared / "data", split)
        assert NamedTask(name, None).loaded(None, split, 1, host) == known


@pytest.mark.parametrize("name", ["GenEvalSpanish", "GenEvalGerman", "GenEvalFrench"])
def test_downloaded_sentence_pairs_are_the_known_ones(shared, host, name):
    def pairs(tasks):
        return sorted([*tasks[0].train, *tasks[0].test, *tasks[1].test])

    splits = "validation", "test"
    known = [next(find_tasks([name], shared / "data", split)).task for split in splits]
    downloaded = [NamedTask(name, None).loaded(None, split, 1, host).task for split in splits]
    assert (len(downloaded[0].train), len(downloaded[1].test)) == (800, 200)
    assert pairs(downloaded) == pairs(known)
