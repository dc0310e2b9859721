import pickle
from copy import deepcopy

import pytest
import torch
from llama_index.core import MockEmbedding, SummaryIndex, VectorStoreIndex
from llama_index.core.llms import MockLLM
from llama_index.core.schema import Document, MetadataMode, NodeWithScore, TextNode

from st_subspace import SubspaceJohnson
from st_subspace.encoding.encoded import Calibration
from st_subspace.integrations.llamaindex import SubspacePostprocessor, with_spans
from st_subspace.passages.encoder import SpanEncoder
from tests.integrations.texts import LONG, QUERY, TEXTS
from tests.samples import MINILM


@pytest.fixture
def nodes():
    return [
        NodeWithScore(node=TextNode(text=text, id_=name, metadata={"file": name}), score=7)
        for name, text in TEXTS.items()
    ]


@pytest.mark.parametrize(
    ("mode", "ids"), [("rank", ["opened", "crowds"]), ("select", ["opened", "utzon"])]
)
def test_it_gives_the_models_hits_and_leaves_its_input(model, nodes, mode, ids):
    before = deepcopy(nodes)
    postprocessor = SubspacePostprocessor(model=model, mode=mode, top_n=2)
    found = postprocessor.postprocess_nodes(nodes, query_str=QUERY)
    assert [node.node_id for node in found] == [node.metadata["file"] for node in found] == ids
    hits = getattr(model, mode)(QUERY, list(TEXTS.values()), 2)
    assert [node.score for node in found] == pytest.approx([hit["score"] for hit in hits], abs=1e-4)
    assert found[0].get_content(MetadataMode.EMBED) == nodes[0].get_content(MetadataMode.EMBED)
    assert nodes == before
    assert postprocessor.postprocess_nodes([], query_str=QUERY) == []


def test_a_long_node_gives_its_passage(model):
    source = "Preface. " + LONG
    text = TextNode(text=LONG, start_char_idx=9, end_char_idx=len(source), embedding=[1.0])
    nodes = [NodeWithScore(node=text), NodeWithScore(node=Document(text=LONG))]
    found = SubspacePostprocessor(model=model).postprocess_nodes(nodes, query_str="Who is Utzon?")
    by_id = {scored.node_id: scored.node for scored in found}
    for whole in nodes:
        node = by_id[whole.node_id]
        start, end = node.metadata["passage_start"], node.metadata["passage_end"]
        assert start > 0
        assert "Utzon" in node.get_content()
        assert (node.get_content(), node.embedding) == (LONG[start:end], None)
        assert whole.get_content() == LONG
    node = by_id[text.node_id]
    assert source[node.start_char_idx : node.end_char_idx] == node.text


@pytest.mark.slow
async def test_a_query_engines_prompt_has_only_the_chosen_passages(plain, nodes):
    engine = SummaryIndex([scored.node for scored in nodes]).as_query_engine(
        llm=MockLLM(),  # it answers with its prompt
        node_postprocessors=[SubspacePostprocessor(model=plain, mode="select", min_gain=0.1)],
    )
    for response in engine.query(QUERY), await engine.aquery(QUERY):
        assert [name for name, text in TEXTS.items() if text in str(response)] == [
            "opened",
            "utzon",
        ]
        assert "file: utzon" in str(response)
        assert "passage_" not in str(response)
        assert "opera" in response.source_nodes[1].metadata["passage_covers"]


@pytest.mark.slow
def test_one_with_a_models_name_survives_json(nodes):
    saved = SubspacePostprocessor(model=MINILM, mode="select", top_n=2).to_json()
    found = SubspacePostprocessor.from_json(saved).postprocess_nodes(nodes, query_str=QUERY)
    assert [node.node_id for node in found] == ["opened", "utzon"]


def test_wrong_use_is_refused(model, nodes):
    with pytest.raises(ValueError, match="needs a query"):
        SubspacePostprocessor(model=model).postprocess_nodes(nodes)
    with pytest.raises(ValueError, match='mode="select"'):
        SubspacePostprocessor(model=model, mode="rank", max_tokens=100)
    with pytest.raises(ValueError, match="top_k"):
        SubspacePostprocessor(model=model, top_k=1)


@pytest.mark.slow
def test_one_with_a_loaded_model_survives_json_and_pickle(plain, nodes):
    model = SubspaceJohnson.attach(plain, prompts={"query": "q: "}, passage_tokens=64)
    original = SubspacePostprocessor(model=model, max_tokens=30)
    expected = original.postprocess_nodes(nodes, query_str=QUERY)
    pickled = pickle.loads(pickle.dumps(original))
    for opened in SubspacePostprocessor.from_json(original.to_json()), pickled:
        found = opened.postprocess_nodes(nodes, query_str=QUERY)
        assert [n.score for n in found] == pytest.approx([n.score for n in expected], abs=1e-4)
    model.calibration = Calibration(torch.ones(384), torch.eye(384), torch.ones(1))
    with pytest.raises(ValueError, match="not the model that was serialised"):
        SubspacePostprocessor.from_json(original.to_json())


def test_spans_survive_a_store_and_stay_out_of_the_prompt(model, nodes, monkeypatch):
    stored = with_spans([scored.node for scored in nodes], model)
    assert stored[0].get_content(MetadataMode.EMBED) == nodes[0].get_content(MetadataMode.EMBED)
    engine = VectorStoreIndex(stored, embed_model=MockEmbedding(embed_dim=4)).as_query_engine(
        llm=MockLLM(),
        similarity_top_k=4,
        node_postprocessors=[SubspacePostprocessor(model=model, max_tokens=25)],
    )
    monkeypatch.setattr(SpanEncoder, "stream", lambda *_, **__: pytest.fail("encoded again"))
    answer = str(engine.query(QUERY))
    assert (TEXTS["utzon"] in answer, "subspace_spans" in answer) == (True, False)
