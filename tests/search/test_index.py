"""What a search and a selection find."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from st_subspace import SubspaceIndex, SubspaceJohnson
from st_subspace.search import table
from tests.samples import LEFT, RIGHT
from tests.search.small import TINY

ODD = ["word " * 50, "NA", "line\nbreak 🙂", " ".join(LEFT + RIGHT) * 2]
CORPUS = RIGHT + ODD + [f"{a} {b}" for a in RIGHT for b in RIGHT]
MODES = [{"exhaustive": True}, {"shortlist": 30}]


@pytest.fixture(scope="module")
def spans(model):
    return model.encode_spans(CORPUS)


@pytest.fixture(scope="module")
def built(model, tmp_path_factory):
    metadata = ({"odd": n % 2} for n in range(len(CORPUS)))
    folder = tmp_path_factory.mktemp("index")
    return SubspaceIndex.build(model, iter(CORPUS), folder, metadata=metadata)


def assert_same(hits, expected):
    scores = {hit["corpus_id"]: hit["score"] for hit in expected}
    assert [hit["score"] for hit in hits] == pytest.approx(
        list(scores.values())[: len(hits)], abs=1e-3
    )
    assert all(hit["score"] == pytest.approx(scores[hit["corpus_id"]], abs=1e-3) for hit in hits)


def passage(hit):
    return hit["text"][hit["start"] : hit["end"]]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("small_blocks", [False, True])
@pytest.mark.slow
def test_hits_are_ranks(built, model, spans, mode, small_blocks, monkeypatch):
    if small_blocks:
        monkeypatch.setattr(table, "_ROWS_AT_ONCE", 9)
    for query, hits in zip(LEFT, built.search(LEFT, 5, hybrid=False, **mode), strict=True):
        assert len(hits) == 5
        assert_same(hits, model.rank(query, spans))
        assert all(CORPUS[hit["id"]] == hit["text"] for hit in hits)
    assert_same(built.search(LEFT[0], 1, hybrid=False, **mode)[0], model.rank(LEFT[0], spans))


def test_how_many_hits(built):
    assert [len(built.search("rain", k)[0]) for k in (0, None, 1000)] == [0, *[len(CORPUS)] * 2]
    assert built.search([]) == []
    for limits in ({"top_k": -1}, {"top_k": 5, "shortlist": 4}):
        with pytest.raises(ValueError, match="top_k must be"):
            built.search("rain", **limits)


@pytest.mark.parametrize("mode", MODES)
def test_hybrid_scores_are_others_and_from_0_to_1(built, mode):
    queries = [RIGHT[1], "cat", "zzzz", "the", '"cat" AND (NOT sun*) OR passage:x \' --']
    found = built.search(queries, 20, **mode)
    for hits in found:
        scores = [hit["score"] for hit in hits]
        assert len(scores) == 20
        assert scores == sorted(scores, reverse=True)
        assert 0 <= scores[-1] < scores[0] <= 1
    assert found[0][0]["text"] == RIGHT[1]
    assert abs(found[1][0]["score"] - built.search("cat", hybrid=False)[0][0]["score"]) > 0.01


def test_words_count_more_in_a_script_without_spaces(tiny, tmp_path):
    index = SubspaceIndex.build(tiny, ["red 北京", "red Peking"], tmp_path)  # it knows neither
    (chinese,), (english,) = index.search(["北京", "Peking"], 1)
    assert (chinese["id"], english["id"]) == (0, 1)
    assert chinese["score"] - english["score"] == pytest.approx(0.3 - 0.1, abs=0.01)


@pytest.mark.parametrize("hybrid", [False, True])
def test_filters_apply_before_the_shortlist(built, hybrid):
    options = {"top_k": 3, "shortlist": 3, "hybrid": hybrid}
    (hits,) = built.search(RIGHT[1], where={"odd": 0}, **options)
    assert [hit["metadata"] for hit in hits] == [{"odd": 0}] * 3
    (hits,) = built.search(RIGHT[1], ids=[0, 2, 3, 4, "unknown"], **options)
    assert len({hit["id"] for hit in hits} & {0, 2, 3, 4}) == 3
    (hits,) = built.search(RIGHT[1], ids=[0, 1, 2], where={"odd": 0}, **options)
    assert {hit["id"] for hit in hits} == {0, 2}
    assert built.search("cat", ids=[], **options) == [[]]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("limits", [{"top_k": 2}, {"max_tokens": 30}, {"given": RIGHT[1]}])
@pytest.mark.slow
def test_select_is_the_models(built, model, mode, limits):
    query = "Where does the cat nap, and what did share prices do?"
    (hits,) = built.select(query, ids=range(6), **limits, **mode)
    expected = model.select(query, RIGHT, **limits)
    assert [(hit["id"], hit["text"], hit["covers"]) for hit in hits] == [
        (hit["corpus_id"], RIGHT[hit["corpus_id"]], hit["covers"]) for hit in expected
    ]
    assert [hit["gain"] for hit in hits] == pytest.approx([h["gain"] for h in expected], abs=1e-3)
    assert hits.uncovered == expected.uncovered


def test_select_from_a_shortlist(built):
    (hits,) = built.select("a cat, and share prices", 2, where={"odd": 1}, shortlist=8)
    assert [hit["metadata"] for hit in hits] == [{"odd": 1}] * 2
    assert {"cat", "prices"} <= {word for hit in hits for word in hit["covers"]}
    assert built.select("cat", where={"odd": 2}) == [[]]


@pytest.mark.slow
def test_a_long_document_is_found_by_its_best_passage(model, tmp_path):
    model = SubspaceJohnson.attach(model, passage_tokens=16)
    documents = ["\n\n".join(RIGHT), " ".join([RIGHT[1]] * 12), "It is cold."]
    SubspaceIndex.build(model, documents, tmp_path)
    index = SubspaceIndex.load(tmp_path)
    (hits,) = index.search("children on the beach", hybrid=False)
    expected = model.rank("children on the beach", documents, return_documents=True)
    assert list(map(passage, hits)) == list(map(passage, expected))
    assert_same(hits, expected)
    assert RIGHT[4] in passage(hits[0])
    assert RIGHT[0] not in passage(hits[0])
    (places,) = index.covering_words("children on the beach", hits[:1])
    assert "beach" in [passage(hits[0])[start:end] for start, end in places]
    (hits,) = index.search(RIGHT[1], 3, shortlist=3)  # which one document's passages would fill
    assert {hit["id"] for hit in hits} == {0, 1, 2}
    (hits,) = index.select("music on the beach", 2)
    assert [hit["id"] for hit in hits] == [0, 0]
    assert passage(hits[0]) != passage(hits[1])


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "uniform"},
        {"windows": True},
        {"directions": 2, "passage_tokens": 8, "prompts": {"query": "a ", "document": "sky "}},
    ],
)
@pytest.mark.slow
def test_the_models_options_are_kept(tiny, options, tmp_path):
    model, corpus = SubspaceJohnson.attach(tiny, **options), ["a red dog", "blue sky", "cat runs"]
    corpus += ["a red cat runs. a blue dog. " * 4]
    SubspaceIndex.build(model, corpus, tmp_path)
    (hits,) = SubspaceIndex.load(tmp_path).search("red cat", 100, hybrid=False)
    expected = {hit["corpus_id"]: hit["score"] for hit in model.rank("red cat", corpus)}
    assert {hit["id"]: hit["score"] for hit in hits} == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_ids_blanks_and_additions(model, tmp_path):
    index = SubspaceIndex.build(model, [], tmp_path / "new")
    assert (
        index.search("rain") == index.search("rain", hybrid=False) == index.select("rain") == [[]]
    )
    other = SubspaceIndex.load(tmp_path / "new", model)
    index.add({"007": RIGHT[0], np.int64(7): RIGHT[1]})
    with pytest.warns(UserWarning, match="1 text is empty"):
        other.add([RIGHT[2], ""])
    moved = SubspaceIndex.load(shutil.move(tmp_path / "new", tmp_path / "moved"))
    with pytest.warns(UserWarning, match="1 text is empty"):
        *found, blank = moved.search([*LEFT[:3], " "])
    assert [hits[0]["id"] for hits in found] == ["007", 7, 2]
    assert blank == []
    assert {hit["id"] for hit in found[0]} == {"007", 7, 2}
    assert moved.get(3) == [{"id": 3, "text": "", "metadata": {}}]


@pytest.mark.slow
def test_a_different_encoder_is_refused(built, model, plain, tiny, tmp_path):
    assert len(SubspaceIndex.load(built.folder, plain)) == len(CORPUS)
    with pytest.raises(ValueError, match="differ in layers"):
        SubspaceIndex.load(built.folder, SubspaceJohnson.attach(model, layers=2))
    SubspaceIndex.build(tiny, ["red cat"], tmp_path)
    trained = SubspaceJohnson(TINY, device="cpu")
    index = SubspaceIndex.load(tmp_path, trained)
    with torch.no_grad():
        next(trained.parameters()).add_(0.01)
    for call in (index.search, index.select, index.add, lambda text: index.upsert({1: text})):
        with pytest.raises(ValueError, match="weights have changed"):
            call("sky")
    with pytest.raises(ValueError, match="differ in parameters"):
        SubspaceIndex.load(tmp_path, trained)


@pytest.mark.slow
def test_threads_get_the_same_hits_and_leave_warnings_alone(built, model):
    queries = [*LEFT, "word " * 400] * 2
    with pytest.warns(UserWarning, match="cut"):
        expected = [hits[0]["id"] for hits in built.search(queries)]
    with ThreadPoolExecutor(4) as pool, pytest.warns(UserWarning, match="cut"):
        assert [hits[0][0]["id"] for hits in pool.map(built.search, queries)] == expected
    with pytest.warns(UserWarning, match="empty"):
        model.encode("")


def test_a_query_past_the_limit_is_refused(built):
    for call in (built.search, built.select, lambda query: built.covering_words(query, [])):
        with pytest.raises(ValueError, match="100,001 characters, and the limit is 100,000"):
            call("x" * 100_001)


@pytest.mark.parametrize("mode", [{"exhaustive": True}, {"shortlist": 7}])
@pytest.mark.slow
def test_several_passages_of_a_document(tiny, tmp_path, mode):
    texts = [
        "a red cat runs. a red cat runs. " * 12,
        "a red dog runs. a blue cat runs. " * 4,
        "sky",
    ]
    index = SubspaceIndex.build(tiny, texts, tmp_path)
    for most in 1, 3:
        (hits,) = index.search("red cat", 7, per_document=most, **mode)
        assert [hit["id"] for hit in hits] == [0] * most + [1] * most + [2]
        assert len({(hit["id"], hit["start"]) for hit in hits}) == len(hits)
    with pytest.raises(ValueError, match="per_document must be 1 or more"):
        index.search("red cat", per_document=0)


@pytest.mark.slow
def test_rows_that_are_held_in_memory_give_the_same_hits(built, monkeypatch):
    found = []
    for size in 0, 2**28:
        monkeypatch.setattr(table, "_MOST_HELD_BYTES", size)
        index = SubspaceIndex.load(built.folder)
        hits = [hit for own in index.search(LEFT, 5, shortlist=20) for hit in own]
        assert bool(index._store.read(lambda snapshot: snapshot._held)) == bool(size)
        found.append(np.array([(hit["id"], hit["start"], hit["score"]) for hit in hits]))
    assert found[0] == pytest.approx(found[1], abs=1e-5)
