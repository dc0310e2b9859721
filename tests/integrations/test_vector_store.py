import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_tests.integration_tests.vectorstores import VectorStoreIntegrationTests

from st_subspace import SubspaceIndex
from st_subspace.integrations.langchain import SubspaceRetriever, SubspaceVectorStore
from tests.integrations.texts import LONG, QUERY, TEXTS


@pytest.fixture(scope="module")
def empty(model, tmp_path_factory):
    return SubspaceIndex.build(model, [], tmp_path_factory.mktemp("empty"))


@pytest.fixture(scope="module")
def store(model, tmp_path_factory):
    documents = [
        Document(text, id=name, metadata={"tenant": "ab"[n % 2]})
        for n, (name, text) in enumerate((TEXTS | {"long": LONG}).items())
    ]
    return SubspaceVectorStore.from_documents(documents, model, folder=tmp_path_factory.mktemp("s"))


class TestLangChainsStandard(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, empty):
        yield SubspaceVectorStore(empty)
        empty.delete(empty.ids())


def ids(documents):
    return [document.id for document in documents]


async def test_a_call_only_narrows_a_retrievers_filter(store):
    retriever = store.as_retriever(search_kwargs={"filter": {"tenant": "b"}, "k": 9})
    for call in ({}, {"filter": None}, {"filter": {"tenant": {"$in": ["a", "b"]}}}):
        assert ids(retriever.invoke(QUERY, **call)) == ["crowds", "ferries"]
    assert await retriever.ainvoke(QUERY, filter={"tenant": "a"}) == []
    assert len(set(ids(store.similarity_search(QUERY, 9)))) == 5


def test_one_long_document_gives_several_passages(empty):
    store = SubspaceVectorStore(empty)
    store.add_texts(["".join(f"# Ferry {n}\n\nIt leaves at {n}.\n\n" for n in range(6))])
    for passages in store.similarity_search("ferry"), store.as_retriever().invoke("ferry"):
        assert len({passage.page_content for passage in passages}) == 4
    assert len(store.similarity_search("ferry", per_document=1)) == 1
    store.delete(empty.ids())


async def test_a_threshold_is_on_the_indexs_scores(store):
    (hits,) = store.index.search(QUERY)
    least = (hits[1]["score"] + hits[2]["score"]) / 2
    retriever = store.as_retriever(
        search_type="similarity_score_threshold", search_kwargs={"score_threshold": least}
    )
    for found in retriever.invoke(QUERY), await retriever.ainvoke(QUERY):
        assert ids(found) == [hit["id"] for hit in hits[:2]]


def test_a_threshold_does_not_cap_a_budget(empty):
    store = SubspaceVectorStore(empty)
    names = store.add_texts([f"Ferry {n} leaves at noon." for n in range(7)])
    options = {"max_tokens": 900, "score_threshold": 0.1}
    retriever = store.as_retriever(search_type="similarity_score_threshold", search_kwargs=options)
    assert len(retriever.invoke("When does a ferry leave?")) == 7
    store.delete(names)


def test_a_long_document_gives_passages_or_sentences(store):
    options = {"ids": ["long"], "max_tokens": 30}
    (found,) = store.as_retriever(search_kwargs=options).invoke("Who designed the opera house?")
    assert (found.page_content, found.metadata["passage_lines"]) == (TEXTS["utzon"], [5, 5])
    several = store.similarity_search("tomatoes", 2, per_document=2)
    assert ids(several) == ["long", "long"]
    retriever = SubspaceRetriever(index=store.index, k=2, per_document=2)
    assert retriever.invoke("tomatoes") == several
    assert store.get_by_ids(["long"])[0].page_content == LONG


def test_langchains_indexing_adds_skips_and_deletes(empty):
    store, records = SubspaceVectorStore(empty), InMemoryRecordManager("test")
    documents = [Document(text, metadata={"source": name}) for name, text in TEXTS.items()]
    options = {"cleanup": "full", "source_id_key": "source", "key_encoder": "sha256"}
    assert index(documents, records, store, **options)["num_added"] == len(empty) == 4
    done = index(documents[:3], records, store, **options)
    assert (done["num_skipped"], done["num_deleted"], len(empty)) == (3, 1, 3)
    store.delete(empty.ids())


def test_wrong_use_is_refused(store, tmp_path):
    with pytest.raises(ValueError, match="token vectors"):
        SubspaceVectorStore.from_texts(["a"], DeterministicFakeEmbedding(size=3), folder=tmp_path)
    with pytest.raises(ValueError, match="the ids to delete"):
        store.delete()
    with pytest.raises(NotImplementedError, match="no MMR"):
        store.as_retriever(search_type="mmr").invoke("a")
