"""What a hit carries, and the documents that an index caches for its hits."""

import pytest

from st_subspace import SubspaceIndex
from st_subspace.search import table

PAGE = "# Cat\n\na red cat.\n\n# Sky\n\na blue sky."


@pytest.fixture
def index(tiny, tmp_path):
    return SubspaceIndex.build(tiny, {"a.md": PAGE}, tmp_path, metadata=[{"tags": ["x"]}])


@pytest.mark.parametrize("call", ["search", "select"])
def test_a_hit_has_its_passage_with_or_without_its_document(index, call):
    (hit,) = getattr(index, call)("blue sky", 1)[0]
    assert hit["passage"] == hit.pop("text")[hit["start"] : hit["end"]] == "# Sky\n\na blue sky."
    assert getattr(index, call)("blue sky", 1, return_documents=False) == [[hit]]


def test_a_prompt_and_covering_words_need_no_documents(index):
    (hits,) = index.select("blue sky", 1, return_documents=False)
    assert hits.to_prompt() == "[a.md, line 7: Sky]\na blue sky."
    assert index.covering_words("blue sky", hits)[0]


@pytest.mark.parametrize("call", ["rank", "select"])
def test_a_models_hit_has_its_passage(tiny, call):
    (hit,) = getattr(tiny, call)("blue sky", [PAGE], top_k=1, return_documents=True)
    assert hit["passage"] == "# Sky\n\na blue sky."


def test_changing_a_hit_changes_no_later_hit(index):
    (hit,) = index.search("sky")[0]
    hit["metadata"]["tags"].append("y")
    hit["headings"].clear()
    (hit,) = index.search("sky")[0]
    assert (hit["metadata"], hit["headings"]) == ({"tags": ["x"]}, ["Sky"])


def test_cached_documents_are_bounded(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_MOST_CACHED_CHARACTERS", 3000)
    index = SubspaceIndex.build(tiny, [PAGE] * 9, tmp_path)
    assert [hit["headings"] for hit in index.search("sky")[0]] == [["Sky"]] * 9
    snapshot = index._store.read(lambda snapshot: snapshot)
    assert len(snapshot._layouts) <= len(snapshot._records) <= 2
