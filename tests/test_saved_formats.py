"""Folders that a release wrote must open in every later one. Add fixtures; never remake one."""

import json
import re
import shutil
from pathlib import Path

import pytest

from st_subspace import (
    ReflectionAugmenter,
    Reflector,
    Spans,
    SubspaceIndex,
    SubspaceJohnson,
    WordVectors,
    symmetric,
)
from st_subspace.fairness import compare
from tests.search.small import SOFT, assert_renewed

SAVED = Path(__file__).with_name("saved")
EXPECTED = json.loads((SAVED / "expected.json").read_text())


def test_model_1():
    model = SubspaceJohnson(SAVED / "index-1/subspace_index.encoder", device="cpu")
    assert (model.layers, model.blend, model.softness) == ((1, -1), 0.5, 0.01)
    score = model.score("red cat", "a red dog").similarity.item()
    assert score == pytest.approx(EXPECTED["model-1"], abs=1e-4)


def test_model_1_gets_todays_ranking():
    model = SubspaceJohnson(SAVED / "index-1/subspace_index.encoder", device="cpu")
    text = "a red cat runs. a blue dog runs. a blue sky. a red sky."
    (hit,) = model.rank("blue dog", [text])
    assert hit["end"] - hit["start"] < len(text)


def test_model_2():
    model = SubspaceJohnson(SAVED / "model-2")
    assert (model.directions, model.span_tokens) == (4, 48)


def test_model_3():
    model = SubspaceJohnson(SAVED / "model-3")
    score = model.score("a red cat runs", "a blue dog runs").similarity.item()
    assert (model.span_tokens, score) == (3, pytest.approx(1.71922, abs=1e-4))


def test_symmetric_1():
    model = symmetric(SAVED / "symmetric-1")
    assert model.attribute_name == "red/blue and cat/dog/sky"
    texts = "a red cat runs", "a blue dog runs"
    assert model.plain.score(*texts).similarity.item() == pytest.approx(1.71922, abs=1e-4)
    assert model.score(*texts).similarity.item() == pytest.approx(1.97339, abs=1e-4)


def test_symmetric_2():
    model = symmetric(SAVED / "symmetric-2")
    assert model.attribute_name == "le/la, learned from examples"
    versions = model.variants(["Le roi est content."])[0]
    assert [version.text for version in versions] == [
        "La reine est contente.",
        "Le roi est content.",
    ]


def blobs(name):
    return [path.read_bytes() for path in sorted(SAVED.glob(f"{name}/*.bin"))]


def rescored(hits, scores):
    """Return the release's hits, with today's scores."""
    pairs = zip(hits, scores, strict=True)
    return [with_passage(hit) | {"score": pytest.approx(score, abs=1e-3)} for hit, score in pairs]


def with_passage(hit):
    return hit | {"passage": hit["text"][hit["start"] : hit["end"]]} if "text" in hit else hit


def test_spans_1():
    spans, model = Spans.from_bytes(blobs("spans-1")), SubspaceJohnson(SAVED / "model-2")
    expected = rescored(
        json.loads((SAVED / "spans-1/expected.json").read_text()), [0.9202, 0.7957, 0.0]
    )
    assert model.rank("red cat", spans) == model.rank("red cat", spans.to_bytes()) == expected


def test_spans_2():
    expected = json.loads((SAVED / "spans-2/expected.json").read_text())
    hits = SubspaceJohnson(SAVED / "model-2").rank("red cat", blobs("spans-2"))
    assert hits == rescored(expected, [0.9377, 0.785, 0.0])


def test_spans_3():
    expected = json.loads((SAVED / "spans-3/expected.json").read_text())
    spans = Spans.from_bytes(blobs("spans-3"))
    hits = SubspaceJohnson(SAVED / "model-2").rank("red cat", spans)
    assert hits == rescored(expected, [hit["score"] for hit in expected])
    assert [document.markup for document in spans.documents] == ["rst", None, "code"]


def test_spans_1_of_a_real_encoder_mix_with_new_ones(model):
    texts = json.loads((SAVED / "spans-1-minilm/texts.json").read_text())
    old, new = Spans.from_bytes(blobs("spans-1-minilm")), model.encode_spans(texts)
    for query in ("Who tuned a violin?", "a train that was late"):
        scores = {hit["corpus_id"]: hit["score"] for hit in model.rank(query, old + new)}
        assert [scores[0], scores[1]] == pytest.approx([scores[2], scores[3]], abs=0.02)
        assert sorted(hit["corpus_id"] % 2 for hit in model.select(query, old + new, 4)) == [0, 1]
    assert model.select("a violin", old, given=f"Read this. {texts[0]}")[0]["corpus_id"] == 1


def test_the_old_default_of_directions_becomes_the_new_one(tmp_path):
    folder = shutil.copytree(SAVED / "model-2", tmp_path / "old")
    manifest = folder / "subspace_johnson.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"directions": 32}))
    assert SubspaceJohnson(folder).directions == 10
    SubspaceJohnson(folder, directions=32).save(tmp_path / "new", create_model_card=False)
    assert SubspaceJohnson(tmp_path / "new").directions == 32


@pytest.mark.parametrize("name", SOFT)
def test_indexes_with_soft_spans(tmp_path, name):
    folder = shutil.copytree(SAVED / name, tmp_path / "index")
    index = SubspaceIndex.load(folder, SubspaceJohnson(folder / "subspace_index.encoder"))
    assert_renewed(index, name)


def test_index_2(tmp_path):
    index = SubspaceIndex.load(shutil.copytree(SAVED / "index-2", tmp_path / "index"))
    expected = json.loads((SAVED / "index-2.json").read_text())
    hits = index.search("red cat", 2, where={"year": {"gte": 2021}}, shortlist=2, hybrid=True)
    located = [hit | {"headings": [], "lines": [1, 1]} for hit in expected]
    assert hits == [rescored(located, [0.9085, 0.8443])]
    index.add("blue sky")
    assert index.ids() == [7, "007", "c", 4]


def test_index_3(tmp_path):
    index = SubspaceIndex.load(shutil.copytree(SAVED / "index-3", tmp_path / "index"))
    assert index.get(7) == [
        {"id": 7, "text": "a red dog", "metadata": {"at": "2024-01-03T09:00:00+09:00"}}
    ]
    assert index.ids({"at": "2024-01-03"}) == index.ids({"at": {"lte": "2024-01-03T01:00Z"}}) == [7]
    assert index.search("北京", 1, hybrid=True)[0][0]["id"] == "zh"
    index.add("blue sky")
    assert index.ids() == [7, "zh", 2]


def test_index_3_keeps_one_scale_until_it_is_encoded_again(tmp_path):
    index = SubspaceIndex.load(shutil.copytree(SAVED / "index-3", tmp_path / "index"))
    model = SubspaceJohnson(index.folder / "subspace_index.encoder")
    index.add({"copy": "a red dog"})
    scores = {hit["id"]: hit["score"] for hit in index.search("red cat")[0]}
    assert scores["copy"] == pytest.approx(scores[7], abs=0.02)
    index.compact()
    (hit,) = index.search("red cat", ids=[7], hybrid=False)[0]
    assert hit["score"] == pytest.approx(model.rank("red cat", ["a red dog"])[0]["score"], abs=1e-3)


def test_index_4(tmp_path):
    index = SubspaceIndex.load(shutil.copytree(SAVED / "index-4", tmp_path / "index"))
    expected = json.loads((SAVED / "index-4.json").read_text())
    assert index.search("red cat") == [rescored(expected, [hit["score"] for hit in expected])]
    assert {hit["id"]: hit["headings"] for hit in expected} == {"a.md": ["red"], "b": [], 7: []}
    index.add("blue sky")
    assert index.ids() == ["a.md", "b", 7, 3]


def test_learned_attribute_1():
    french = ReflectionAugmenter(SAVED / "learned-1")
    assert (
        french.augment("Le roi est content sur la route.") == "La reine est contente sur la route."
    )
    assert french.report().pairs == 80


def test_vectors_1():
    vectors = WordVectors.load(SAVED / "vectors-1")
    assert (vectors.words, vectors.matrix.tolist()) == (["hot", "New York"], [[1, 0], [0.5, 2]])


@pytest.mark.slow
def test_vectors_1_that_are_saved_as_their_recipe():
    found = dict(WordVectors.load(SAVED / "recipe-1").nearest("kitten"))
    assert found == pytest.approx(EXPECTED["recipe-1"], abs=1e-4)


def test_vectors_2_that_hold_their_encoder():
    found = dict(WordVectors.load(SAVED / "vectors-2").nearest("red cat"))
    expected = json.loads((SAVED / "vectors-2.json").read_text())
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["gated-1", "parameterized-1"])
def test_reflectors_1(name):
    reflector = Reflector.from_pretrained(SAVED / name)
    assert reflector.transfer(["l0", "r11", "l12", "l13", "n0", "n1"]) == EXPECTED[name]["words"]
    assert reflector.distance(["l11"]).item() == pytest.approx(EXPECTED[name]["distance"], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("ranker", r"Positions moved +0\.2 \(0\.0 to 1\.0\)"),
        ("classifier", r"Counterfactual gap in the score +0\.700"),
        ("labels", r"Counterfactual gap in a label's share +100\.0%"),
    ],
)
def test_audits_1(name, row):
    path = SAVED / f"audit-1/{name}.json"
    assert re.search(row, str(compare(path, path)))


def test_audit_2_beside_audit_1():
    comparison = compare(SAVED / "audit-1/ranker.json", SAVED / "audit-2.json")
    gap = comparison.after["group_gap"]
    assert re.search(rf"Gap between real groups in s\.d\. +- +{gap:.2f} \(", str(comparison))
    assert "female over male" in comparison.to_html()
