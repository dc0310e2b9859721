import pickle

import pytest
from langchain_core.documents import Document
from langchain_core.language_models import ParrotFakeChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField, RunnablePassthrough
from langchain_core.tools import create_retriever_tool
from langchain_tests.integration_tests.retrievers import RetrieversIntegrationTests

from st_subspace import SubspaceIndex
from st_subspace.integrations.langchain import SubspaceRetriever
from tests.integrations.texts import LONG, QUERY, TEXTS
from tests.samples import MINILM
from tests.search.small import TINY


@pytest.fixture(scope="module")
def index(model, tmp_path_factory):
    documents = [
        Document(text, id=name, metadata={"bridge": "Bridge" in text, "page": page})
        for page, (name, text) in enumerate(TEXTS.items())
    ]
    folder = tmp_path_factory.mktemp("index")
    return SubspaceRetriever.from_documents(iter(documents), model, folder).index


def ids(documents):
    return [document.id for document in documents]


class TestLangChainsStandard(RetrieversIntegrationTests):
    retriever_constructor = SubspaceRetriever
    retriever_query_example = QUERY

    @pytest.fixture(autouse=True, params=["search", "select"])
    def options(self, index, request):
        self.params = {"index": index, "mode": request.param}

    @property
    def retriever_constructor_params(self):
        return self.params


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("search", {}),
        ("search", {"hybrid": False}),
        ("search", {"where": {"page": {"gte": 1}}}),
        ("select", {"where": {"bridge": False}}),
        ("select", {"min_gain": 0.1}),
        ("select", {"max_tokens": 25}),
    ],
)
@pytest.mark.slow
async def test_options_give_the_indexs_hits_also_for_one_call(index, mode, options):
    (hits,) = getattr(index, mode)(QUERY, 3, **options)
    assert hits
    plain = SubspaceRetriever(index=index, mode=mode, k=1)
    for found in (
        SubspaceRetriever(index=index, mode=mode, k=3, **options).invoke(QUERY),
        plain.invoke(QUERY, k=3, verbose=False, **options),
        await plain.ainvoke(QUERY, k=3, **options),
    ):
        for document, hit in zip(found, hits, strict=True):
            assert (document.id, document.page_content) == (hit["id"], TEXTS[hit["id"]])
            assert document.metadata["page"] == list(TEXTS).index(document.id)
            assert document.metadata["relevance_score"] == pytest.approx(hit["score"], abs=1e-4)
            assert document.metadata.get("passage_covers") == hit.get("covers")
    assert ids(plain.invoke(QUERY)) == [getattr(index, mode)(QUERY, 1)[0][0]["id"]]


def test_a_chains_prompt_has_only_the_chosen_passages(index):
    retriever = SubspaceRetriever(index=index, mode="select", min_gain=0.1)
    context = retriever | (lambda found: " ".join(document.page_content for document in found))
    chain = (
        {"context": context, "question": RunnablePassthrough()}
        | ChatPromptTemplate.from_template("{context} {question}")
        | ParrotFakeChatModel()
        | StrOutputParser()
    )
    assert chain.invoke(QUERY) == f"{TEXTS['opened']} {TEXTS['utzon']} {QUERY}"
    tool = create_retriever_tool(retriever, "sydney", "Facts about Sydney.")
    assert tool.invoke({"query": QUERY}) == f"{TEXTS['opened']}\n\n{TEXTS['utzon']}"


def test_a_batch_runs_in_threads(index):
    found = SubspaceRetriever(index=index, k=1).batch(list(TEXTS.values()) * 2)
    assert list(map(ids, found)) == [[name] for name in TEXTS] * 2


@pytest.mark.slow
def test_a_long_text_gives_its_passage_until_it_is_replaced(tmp_path):
    retriever = SubspaceRetriever.from_texts([TEXTS["ferries"], LONG], MINILM, tmp_path, k=1)
    (found,) = retriever.invoke("Who is Utzon?")
    start, end = found.metadata["passage_start"], found.metadata["passage_end"]
    assert start > 0
    assert "Utzon" in found.page_content
    assert (found.id, found.page_content) == ("1", LONG[start:end])
    retriever.index.upsert({found.id: "Utzon was Danish."})
    assert retriever.invoke("Who is Utzon?")[0].page_content == "Utzon was Danish."


@pytest.mark.slow
def test_documents_without_ids_get_distinct_ones(model, tmp_path):
    documents = [Document("A bridge."), Document("A ferry."), Document("A house.", id="0")]
    SubspaceRetriever.from_documents(documents, model, tmp_path)
    found = ids(SubspaceRetriever(index=SubspaceIndex.load(tmp_path, model)).invoke("house"))
    assert (found[0], len(set(found))) == ("0", 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "rank"}, "'search' or 'select'"),
        ({"top_k": 2}, "top_k"),
        ({"max_tokens": 100, "mode": "search"}, 'mode="select"'),
        ({"mode": "select", "hybrid": True}, 'mode="search"'),
    ],
)
def test_wrong_options_are_refused_before_an_index_is_built(model, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        SubspaceRetriever.from_texts(["A bridge."], model, tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def tenants(tmp_path_factory):
    metadata = [{"tenant": tenant, "year": year} for tenant in "ab" for year in (2023, 2024)]
    folder, names = tmp_path_factory.mktemp("tenants"), ["a3", "a4", "b3", "b4"]
    return SubspaceIndex.build(TINY, ["red cat", "blue cat"] * 2, folder, names, metadata=metadata)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (None, ["a3", "a4"]),
        ({}, ["a3", "a4"]),
        ({"year": 2024}, ["a4"]),
        ({"tenant": "b"}, []),
        ({"tenant": ["a", "b"]}, ["a3", "a4"]),
    ],
)
@pytest.mark.slow
async def test_a_call_can_only_narrow(tenants, where, expected):
    own = {"tenant": "a"}
    narrow = SubspaceRetriever(index=tenants, k=9, where=own)
    for retriever in (
        narrow,
        narrow.bind(where=None),
        narrow.with_config(tags=["x"]),
        narrow.with_retry().bind(where={}),
        narrow.with_types(input_type=str).bind(where={}),
        narrow.with_listeners().bind(where={}),
        narrow.with_fallbacks([narrow]).bind(where={}),
    ):
        for found in (
            retriever.invoke("cat", where=where),
            await retriever.ainvoke("cat", where=where),
            *retriever.batch(["cat"], where=where),
            *await retriever.abatch(["cat"], where=where),
        ):
            assert sorted(ids(found)) == expected
    configurable = narrow.configurable_fields(where=ConfigurableField("where"))
    found = configurable.with_config(configurable={"where": where}).invoke("cat")
    assert sorted(ids(found)) == expected
    selecting = SubspaceRetriever(index=tenants, mode="select", k=9, where=own)
    assert sorted(ids(selecting.invoke("red blue cat", where=where))) == expected


def test_bind_gives_defaults_for_a_call(tenants):
    retriever = SubspaceRetriever(index=tenants, where={"tenant": "a"}).bind(ids=["a3"])
    assert ids(retriever.invoke("cat")) == ["a3"]
    assert ids(retriever.invoke("cat", ids=["a4", "b4"])) == ["a4"]


def test_a_pickled_retriever_keeps_its_filters(tenants):
    retriever = SubspaceRetriever(index=tenants, where={"tenant": "b"}).bind(where={"year": 2023})
    assert ids(pickle.loads(pickle.dumps(retriever)).invoke("cat")) == ["b3"]


def test_ids_round_trip(tmp_path):
    retriever = SubspaceRetriever.from_texts(iter(["red cat", "blue sky"]), TINY, tmp_path, k=1)
    index = retriever.index
    assert index.ids() == [0, 1]
    assert index.delete(ids(retriever.invoke("red cat"))) == 1
    index.upsert({1: "dog runs"})
    (name,) = ids(retriever.invoke("dog runs"))
    assert name == "1"
    assert index.upsert({name: "a dog"}, metadata={name: {"n": 1}}).changed == 1
    assert index.get(name) == [{"id": 1, "text": "a dog", "metadata": {"n": 1}}]
    assert (index.delete([name]), index.delete([name]), index.ids()) == (1, 0, [])
