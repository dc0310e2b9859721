from copy import deepcopy

import pytest
from langchain_core.documents import Document

from st_subspace.integrations.langchain import SubspaceCompressor
from tests.integrations.texts import LONG, QUERY, TEXTS
from tests.samples import MINILM


@pytest.fixture
def documents():
    return [
        Document(text, id=name, metadata={"start": name, "score": 5, "tags": [name]})
        for name, text in TEXTS.items()
    ]


@pytest.mark.parametrize(
    ("mode", "ids"), [("rank", ["crowds", "opened"]), ("select", ["crowds", "utzon"])]
)
def test_it_gives_the_models_hits_and_leaves_its_input(model, documents, mode, ids):
    before = deepcopy(documents)
    found = SubspaceCompressor(model=model, mode=mode, top_n=2).compress_documents(documents, QUERY)
    assert [document.id for document in found] == ids
    hits = getattr(model, mode)(QUERY, list(TEXTS.values()), 2)
    for document, hit in zip(found, hits, strict=True):
        assert document.page_content == TEXTS[document.id]
        assert document.metadata["relevance_score"] == pytest.approx(hit["score"], abs=1e-4)
        assert document.metadata.get("passage_covers") == hit.get("covers")
        assert (document.metadata["start"], document.metadata["score"]) == (document.id, 5)
        document.metadata["tags"].append("changed")
    assert documents == before


def test_a_passage_keeps_its_place_in_the_whole_through_two_steps(model):
    found = [Document(LONG, id="long")]
    for mode in "select", "rank":
        compressor = SubspaceCompressor(model=model, mode=mode, top_n=1)
        (passage,) = found = compressor.compress_documents(found, "Who designed the opera house?")
        start, end = passage.metadata["passage_start"], passage.metadata["passage_end"]
        assert start > 0
        assert "Utzon" in passage.page_content
        assert (passage.id, passage.page_content) == ("long", LONG[start:end])
        assert ("passage_gain" in passage.metadata) == (mode == "select")


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 3),
        ({"top_n": 0}, 0),
        ({"top_n": 9}, 4),
        ({"mode": "select"}, 3),
        ({"mode": "select", "max_tokens": 1000}, 4),
        ({"mode": "select", "max_tokens": 12}, 1),
        ({"mode": "select", "min_gain": 0.1}, 2),
    ],
)
def test_limits(model, documents, options, count):
    compressor = SubspaceCompressor(model=model, **options)
    assert len(compressor.compress_documents(documents, QUERY)) == count
    assert compressor.compress_documents([], QUERY) == []


async def test_a_name_or_a_plain_model_does_the_same(plain, documents):
    for model in MINILM, plain:
        compressor = SubspaceCompressor(model=model, mode="select", top_n=2)
        found = await compressor.acompress_documents(documents, QUERY)
        assert [document.id for document in found] == ["crowds", "utzon"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "search"}, "'rank' or 'select'"),
        ({"top_k": 2}, "top_k"),
        ({"top_n": -1}, "top_n"),
        ({"min_gain": 0}, 'mode="select"'),
    ],
)
def test_wrong_options_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        SubspaceCompressor(model=model, **options)
