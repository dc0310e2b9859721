"""A real encoder of seven words, for the tests that are about storing and not about meaning."""

from pathlib import Path

import pytest

SAVED = Path(__file__).parents[1] / "saved"
TINY = SAVED / "model-2"  # its passages have at most 12 tokens
WORDS = ["a", "red", "blue", "cat", "dog", "sky", "runs"]
SOFT = {  # by position
    "index-1": {0: ("a", "a red dog", {}), 1: (7, "cat runs", {}), 2: ("007", "red cat runs", {})},
    "index-2-soft": {
        0: ("a", "a red dog", {"year": 2021}),
        2: (7, "cat runs", {"at": "2024-01-03T09:00:00"}),
        3: (
            "long",
            "a red cat runs. a blue dog runs. a blue sky. a red sky.",
            {"tags": ["x", "y"]},
        ),
    },
}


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
    (hits,) = index.search("red cat", len(documents) + 5, exhaustive=True, hybrid=False)
    assert len(hits) == len(documents)
    assert {hit["id"]: hit["score"] for hit in hits} == pytest.approx(expected, abs=1e-3)
    (hits,) = index.search("red cat", 3, shortlist=4)
    assert len(hits) == min(3, len(documents))
    assert all((hit["text"], hit["metadata"]) == documents[hit["id"]] for hit in hits)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_renewed(index, name):
    """A fixture with soft spans has its documents at their positions, and scores as `rank` does."""
    from st_subspace import SubspaceJohnson

    expected = SOFT[name]
    assert contents(index) == list(expected.values())
    model = SubspaceJohnson(SAVED / name / "subspace_index.encoder", device="cpu")
    ranked = model.rank("red cat", [text for _, text, _ in expected.values()])
    scores = {list(expected)[hit["corpus_id"]]: hit["score"] for hit in ranked}
    (hits,) = index.search("red cat", hybrid=False)
    assert {hit["corpus_id"]: hit["score"] for hit in hits} == pytest.approx(scores, abs=1e-3)
