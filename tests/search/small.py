"""A real encoder of seven words, for the tests that are about storing and not about meaning."""

import json
from pathlib import Path

import pytest

SAVED = Path(__file__).parents[1] / "saved"
TINY = SAVED / "model-2"  # its passages have at most 12 tokens
WORDS = ["a", "red", "blue", "cat", "dog", "sky", "runs"]


def text(chance, sentences=1):
    return " ".join(" ".join(chance.choices(WORDS, k=6)) + "." for _ in range(sentences))


def contents(index):
    return [(found["id"], found["text"], found["metadata"]) for found in index.get(index.ids())]


def listed(documents):
    return [(name, *document) for name, document in documents.items()]


def assert_holds(index, model, documents):
    """`documents` has each id's text and metadata. Every way of reading must agree with it."""
    assert len(index) == len(documents)
    assert sorted(contents(index), key=repr) == sorted(listed(documents), key=repr)
    names, texts = list(documents), [text for text, _ in documents.values()]
    expected = {names[hit["corpus_id"]]: hit["score"] for hit in model.rank("red cat", texts)}
    (hits,) = index.search("red cat", len(documents) + 5, exhaustive=True)
    assert len(hits) == len(documents)
    assert {hit["id"]: hit["score"] for hit in hits} == pytest.approx(expected, abs=1e-3)
    (hits,) = index.search("red cat", 3, shortlist=4)
    assert len(hits) == min(3, len(documents))
    assert all((hit["text"], hit["metadata"]) == documents[hit["id"]] for hit in hits)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_as_released(index):
    """The fixture of format 1 gives what the release that wrote it gave."""
    expected = json.loads((SAVED / "expected.json").read_text())["index-1"]
    (hits,) = index.search("red cat", 2, ids=[7, "007"])
    assert [{name: hit[name] for name in expected[0]} for hit in hits] == [
        hit | {"score": pytest.approx(hit["score"], abs=0.01)} for hit in expected
    ]
    assert contents(index)[:3] == [
        ("a", "a red dog", {}),
        (7, "cat runs", {}),
        ("007", "red cat runs", {}),
    ]
