"""A node postprocessor for LlamaIndex."""

from collections.abc import Iterable, Mapping
from typing import Any

from st_subspace.extras import require

require("llama_index.core", "llamaindex")

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import BaseNode, MetadataMode, NodeWithScore, QueryBundle, TextNode
from pydantic import ConfigDict

from st_subspace.integrations.hits import (
    PASSAGE_KEYS,
    SPANS_KEY,
    PassageChooser,
    passage_metadata,
    renamed_fields,
    spans_as_text,
)

__all__ = ["SubspacePostprocessor", "with_spans"]


class SubspacePostprocessor(PassageChooser, BaseNodePostprocessor):
    """Cut the nodes of any retriever down to the passages that a query needs.

    It takes the arguments of LangChain's `SubspaceCompressor`.
    """

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def class_name(cls) -> str:
        return "SubspacePostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        """Rank or select passages of the nodes for the query, and return them as new nodes."""
        if query_bundle is None:
            raise ValueError("Ranking needs a query. Pass query_str or query_bundle.")
        texts = [node.get_content(MetadataMode.NONE) for node in nodes]
        hits = self.choose(query_bundle.query_str, texts, [node.metadata for node in nodes])
        return [
            NodeWithScore(node=_passage(nodes[hit["corpus_id"]].node, hit), score=hit["score"])
            for hit in hits
        ]


def with_spans(nodes: Iterable[BaseNode], model: Any, **options: Any) -> list[BaseNode]:
    """Return copies of the nodes with their spans in the metadata, for a postprocessor to reuse.

    Call it after any splitter. The `options` are those of `encode_spans`.
    """
    copies = [node.model_copy(deep=True) for node in nodes]
    texts = [node.get_content(MetadataMode.NONE) for node in copies]
    encoded = spans_as_text(model, texts, [node.metadata for node in copies], **options)
    for node, spans in zip(copies, encoded, strict=True):
        node.metadata[SPANS_KEY] = spans
        _hide(node, [SPANS_KEY])
    return copies


def _hide(node: BaseNode, keys: Iterable[str]) -> None:
    """Exclude metadata keys from the node's prompt and embedding, which include all others."""
    for hidden in node.excluded_llm_metadata_keys, node.excluded_embed_metadata_keys:
        hidden.extend([key for key in keys if key not in hidden])


def _passage(original: BaseNode, hit: Mapping[str, Any]) -> BaseNode:
    """Return a copy of a node that is cut down to the hit's passage, with its location added."""
    node, text = original.model_copy(deep=True), original.get_content(MetadataMode.NONE)
    node.metadata = passage_metadata(text, original.metadata, hit)
    renamed = renamed_fields(original.metadata, PASSAGE_KEYS)
    for hidden in node.excluded_llm_metadata_keys, node.excluded_embed_metadata_keys:
        # A field that the user hid must stay hidden under its new name.
        hidden += [new for old, new in renamed.items() if old in hidden and new in node.metadata]
    _hide(node, PASSAGE_KEYS)
    passage = text[hit["start"] : hit["end"]]
    if passage != text:
        node.set_content(passage)
        node.embedding = None  # the embedding was of the whole text
        if isinstance(node, TextNode) and node.start_char_idx is not None:
            node.start_char_idx += hit["start"]
            node.end_char_idx = node.start_char_idx + len(passage)
    return node
