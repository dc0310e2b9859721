"""A node postprocessor for LlamaIndex."""

from collections.abc import Mapping
from typing import Any, Literal

from st_subspace.extras import require

require("llama_index.core", "llamaindex")

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import BaseNode, MetadataMode, NodeWithScore, QueryBundle, TextNode
from pydantic import ConfigDict, NonNegativeFloat, NonNegativeInt, PrivateAttr

from st_subspace.integrations.hits import (
    PASSAGE_KEYS,
    check_limits,
    choose,
    loaded,
    passage_metadata,
)
from st_subspace.model.johnson import SubspaceJohnson

__all__ = ["SubspacePostprocessor"]


class SubspacePostprocessor(BaseNodePostprocessor):
    """Cut the nodes of any retriever down to the passages that a query needs.

    Args:
        model: A hub name, a folder, a `SubspaceJohnson` or a `SentenceTransformer`.
        mode: "rank" gives the best passage of each of the best nodes, and "select" the passages
            that cover the query together.
        top_n: The most passages. It is 3 if there is no other limit.
        max_tokens, min_gain: As for `SubspaceJohnson.select`.
    """

    model_config = ConfigDict(extra="forbid")

    model: Any
    mode: Literal["rank", "select"] = "rank"
    top_n: NonNegativeInt | None = None
    max_tokens: NonNegativeInt | None = None
    min_gain: NonNegativeFloat | None = None
    _model: SubspaceJohnson = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        check_limits(self.mode, self.max_tokens, self.min_gain)
        self._model = loaded(self.model)

    @classmethod
    def class_name(cls) -> str:
        return "SubspacePostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if query_bundle is None:
            raise ValueError("Ranking needs a query. Pass query_str or query_bundle.")
        query, texts = query_bundle.query_str, [n.get_content(MetadataMode.NONE) for n in nodes]
        hits = choose(
            self._model, query, texts, self.mode, self.top_n, self.max_tokens, self.min_gain
        )
        return [
            NodeWithScore(node=_passage(nodes[hit["corpus_id"]].node, hit), score=hit["score"])
            for hit in hits
        ]


def _passage(whole: BaseNode, hit: Mapping[str, Any]) -> BaseNode:
    node, text = whole.model_copy(deep=True), whole.get_content(MetadataMode.NONE)
    node.metadata = passage_metadata(whole.metadata, hit)
    # LlamaIndex writes all other metadata into the prompt.
    for hidden in node.excluded_llm_metadata_keys, node.excluded_embed_metadata_keys:
        hidden.extend([key for key in PASSAGE_KEYS if key not in hidden])
    if (passage := text[hit["start"] : hit["end"]]) != text:
        node.set_content(passage)
        node.embedding = None  # it described the whole text
        if isinstance(node, TextNode) and node.start_char_idx is not None:
            node.start_char_idx += hit["start"]
            node.end_char_idx = node.start_char_idx + len(passage)
    return node
