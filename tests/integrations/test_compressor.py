from copy import deepcopy

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_qdrant import QdrantVectorStore

from st_subspace.integrations.langchain import SubspaceCompressor, with_spans
from st_subspace.passages.encoder import SpanEncoder
from tests.integrations.texts import LONG, QUERY, TEXTS
from tests.samples import MINILM


@pytest.fixture
def documents():
    return [
        Document(text, id=name, metadata={"start": name, "score": 5, "tags": [name]})
        for name, text in TEXTS.items()
    ]


@pytest.mark.parametrize(
    ("mode", "ids"), [("rank", ["opened", "crowds"]), ("select", ["opened", "utzon"])]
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
        ({"mode": "select", "max_tokens": 1000}, 3),
        ({"mode": "select", "max_tokens": 12}, 1),
        ({"mode": "select", "min_gain": 0.1}, 2),
    ],
)
@pytest.mark.slow
def test_limits(model, documents, options, count):
    compressor = SubspaceCompressor(model=model, **options)
    assert len(compressor.compress_documents(documents, QUERY)) == count
    assert compressor.compress_documents([], QUERY) == []


@pytest.mark.slow
async def test_a_name_or_a_plain_model_does_the_same(plain, documents):
    for model in MINILM, plain:
        compressor = SubspaceCompressor(model=model, mode="select", top_n=2)
        found = await compressor.acompress_documents(documents, QUERY)
        assert [document.id for document in found] == ["opened", "utzon"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "search"}, "'rank' or 'select'"),
        ({"top_k": 2}, "top_k"),
        ({"top_n": -1}, "top_n"),
        ({"min_gain": 0, "mode": "rank"}, 'mode="select"'),
    ],
)
def test_wrong_options_are_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        SubspaceCompressor(model=model, **options)


@pytest.mark.slow
def test_spans_that_another_store_keeps_spare_the_encoding(model, documents, monkeypatch):
    documents = [Document(document.page_content) for document in documents[:2]] + [Document(LONG)]
    store = QdrantVectorStore.from_documents(
        with_spans(documents, model), DeterministicFakeEmbedding(size=4), location=":memory:"
    )
    retrieved = store.similarity_search(QUERY, 3)
    plain = [Document(document.page_content) for document in retrieved]
    compressors = [SubspaceCompressor(model=model, **own) for own in ({}, {"max_tokens": 40})]
    expected = [one.compress_documents(plain, QUERY) for one in compressors]
    mixed = compressors[0].compress_documents([*retrieved[:2], plain[2]], QUERY)
    assert [one.page_content for one in mixed] == [one.page_content for one in expected[0]]
    monkeypatch.setattr(SpanEncoder, "stream", lambda *_, **__: pytest.fail("encoded again"))
    for compressor, own in zip(compressors, expected, strict=True):
        found = compressor.compress_documents(retrieved, QUERY)
        assert [one.page_content for one in found] == [one.page_content for one in own]
        assert not any("subspace_spans" in one.metadata for one in found)
    assert TEXTS["utzon"] in [one.page_content for one in found]
    retrieved[0].page_content += " Edited."
    with pytest.raises(ValueError, match="another text"):
        compressors[0].compress_documents(retrieved, QUERY)
    with pytest.raises(ValueError, match="damaged"):
        compressors[0].compress_documents([Document("a", metadata={"subspace_spans": "?"})], QUERY)
