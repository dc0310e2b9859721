import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from langchain_core.documents import Document
from llama_index.core.schema import MetadataMode, NodeWithScore, TextNode

from st_subspace.integrations.langchain import (
    SubspaceCompressor,
    SubspaceRetriever,
    SubspaceVectorStore,
)
from st_subspace.integrations.llamaindex import SubspacePostprocessor
from tests.search.small import TINY


@pytest.fixture
def store(tmp_path):
    metadata = [{"tenant": tenant, "year": year} for tenant in "ab" for year in (3, 4)]
    ids = pd.Series(["a3", "a4", "b3", "b4"], index=[9, 8, 7, 6])
    return SubspaceVectorStore.from_texts(["red cat"] * 4, TINY, metadata, ids=ids, folder=tmp_path)


def ids(documents):
    return sorted(document.id for document in documents)


def test_a_keyword_that_langchain_would_ignore_is_refused(store):
    for keyword in "filter", "where", "filters", "ids", "k":
        with pytest.raises(TypeError, match="search_kwargs"):
            store.as_retriever(**{keyword: {"tenant": "a"}})
    assert store.as_retriever(tags=["x"], name="y").tags == ["x"]


async def test_a_retriever_keeps_its_own_filter_and_a_call_only_narrows_it(store):
    where, names = {"$and": [{"tenant": ["a"]}]}, ["a3", "a4"]
    assigned = SubspaceRetriever(index=store.index)
    assigned.where = where
    retrievers = [
        store.as_retriever(search_kwargs={"filter": where}),
        store.as_retriever(search_kwargs={"where": where}),
        store.as_retriever(search_kwargs={"ids": names}),
        store.as_retriever().bind(filter=where),
        store.as_retriever().bind(k=9, where=where),
        SubspaceRetriever(index=store.index, where=where),
        SubspaceRetriever(index=store.index).bind(filter=where),
        SubspaceRetriever(index=store.index).bind(where=where).bind(where={}, k=9),
        assigned,
    ]
    where["$and"][0]["tenant"][0], names[0] = "b", "b3"
    for retriever in retrievers:
        assert ids(retriever.invoke("cat")) == ["a3", "a4"]
        assert ids(await retriever.ainvoke("cat", where={"year": 4}, ids=None)) == ["a4"]
        assert ids(retriever.invoke("cat", ids=["a3", "b3"])) == ["a3"]


async def test_delete_takes_a_filter(store):
    for options in {"filter": {}}, {"filters": {"tenant": "a"}}, {"filter": {"x": {"not": 1}}}:
        with pytest.raises(ValueError, match="filter"):
            store.delete(**options)
    store.delete(["a3", "b3"], filter={"tenant": "b"})
    assert store.index.ids() == ["a3", "a4", "b4"]
    await store.adelete(filter={"tenant": "a"})
    assert store.index.ids() == ["b4"]


def test_a_retrievers_store_reaches_only_its_tenant(store):
    restricted = store.as_retriever(search_kwargs={"filter": {"tenant": "a"}}).vectorstore
    assert ids(restricted.get_by_ids(["a3", "b3"])) == ["a3"]
    restricted.delete(filter={"year": 3})
    restricted.delete(["b4"])
    assert store.index.ids() == ["a4", "b3", "b4"]


def test_ids_may_be_any_column(store):
    for column in pd.Series, np.array, pa.array, iter:
        assert store.add_texts(["cat", "dog"], ids=column(["x", "y"])) == ["x", "y"]
    names = store.add_texts(pd.Series(["cat", "dog"]), ids=pd.Series([7, None], dtype="Int64"))
    assert ids(store.get_by_ids(names)) == sorted(names)
    assert store.add_texts("red dog", ids="one") == ["one"]


@pytest.mark.parametrize("value", ["page 3", 40, None, []])
def test_a_users_field_with_a_reserved_name_is_kept_and_shifts_nothing(store, value):
    text = "a blue sky runs. a blue sky runs. a blue sky runs. a red dog."
    names = "passage_start", "passage_end", "passage_lines", "passage_headings", "passage_gain"
    metadata = dict.fromkeys([*names, "relevance_score"], value)
    store.add_texts([text], [metadata], ids=["long"])
    (hit,) = store.similarity_search("red dog", 1, ids=["long"])
    compressor = SubspaceCompressor(model=store.index.folder / "subspace_index.encoder")
    (twice,) = compressor.compress_documents([hit], "red dog")
    (once,) = compressor.compress_documents([Document(text, metadata=metadata)], "red dog")
    for passage in hit, once, twice:
        start, end = passage.metadata["passage_start"], passage.metadata["passage_end"]
        assert text[start:end] == passage.page_content != text
        assert {name: passage.metadata[f"original_{name}"] for name in metadata} == metadata


def test_a_renamed_field_stays_in_or_out_of_a_llamaindex_prompt():
    metadata = {"passage_start": "shown", "passage_end": "hidden"}
    node = TextNode(text="red cat", metadata=metadata, excluded_llm_metadata_keys=["passage_end"])
    postprocessor = SubspacePostprocessor(model=TINY)
    (hit,) = postprocessor.postprocess_nodes([NodeWithScore(node=node)], query_str="cat")
    prompt = hit.get_content(MetadataMode.LLM)
    assert ("shown" in prompt, "hidden" in prompt) == (True, False)


def test_a_compressor_reads_prose_from_a_data_file_as_prose():
    document = Document("# red\n\na red cat runs.", metadata={"source": "pages.jsonl"})
    (passage,) = SubspaceCompressor(model=TINY).compress_documents([document], "red cat")
    assert passage.metadata["passage_headings"] == ["red"]
