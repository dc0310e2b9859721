"""A retriever and a document compressor for LangChain."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, cast
from uuid import uuid4

from st_subspace.extras import require

require("langchain_core", "langchain")

from langchain_core.callbacks import (
    AsyncCallbackManagerForRetrieverRun,
    CallbackManagerForRetrieverRun,
    Callbacks,
)
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableSerializable
from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PrivateAttr

from st_subspace.files.staging import PathLike
from st_subspace.integrations.hits import COUNT, check_limits, choose, loaded, passage_metadata
from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.search.entries import NumberAsText
from st_subspace.search.filters import AllOf
from st_subspace.search.index import Found, SubspaceIndex

__all__ = ["SubspaceCompressor", "SubspaceRetriever"]


class SubspaceRetriever(BaseRetriever):
    """Passages from a `SubspaceIndex`.

    `invoke` also takes `k` and the keywords of the index's `search` or `select`, for that call.
    The constructor's `where` always holds, and a call's narrows it. `bind` only gives defaults
    for a call, which the call may replace.

    Args:
        mode: "search" gives the best passage of each of the best documents, and "select" the
            passages that cover the query together.
        k: The most passages. It is 3 if there is no other limit.
        where: A filter on metadata, as for the index.
        hybrid: As for the index's `search`.
        max_tokens, min_gain: As for the index's `select`.
    """

    model_config = ConfigDict(extra="forbid")

    index: SubspaceIndex
    mode: Literal["search", "select"] = "search"
    k: NonNegativeInt | None = None
    where: dict[str, Any] | None = None
    hybrid: bool | None = None
    max_tokens: NonNegativeInt | None = None
    min_gain: NonNegativeFloat | None = None
    # Keeps `where` when `configurable_fields` replaces it. That would drop a private attribute.
    fixed_where: dict[str, Any] | None = Field(default=None, repr=False)

    def model_post_init(self, context: Any) -> None:
        check_limits(self.mode, self.max_tokens, self.min_gain)
        if self.hybrid and self.mode != "search":
            raise ValueError('hybrid is an option of mode="search". Leave out one of the two.')

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        model: Any,
        folder: PathLike,
        *,
        metadatas: Iterable[dict[str, Any]] | None = None,
        ids: Iterable[str | int] | None = None,
        **options: Any,
    ) -> Self:
        """Build an index in `folder`, with a model or its name. `options` are the constructor's."""
        cls(index=SubspaceIndex.__new__(SubspaceIndex), **options)  # fail before the long encoding
        index = SubspaceIndex.build(model, texts, folder, ids, metadata=metadatas)
        return cls(index=index, **options)

    @classmethod
    def from_documents(
        cls, documents: Iterable[Document], model: Any, folder: PathLike, **options: Any
    ) -> Self:
        """Like `from_texts`. A document without an id gets a random one."""
        documents = list(documents)
        return cls.from_texts(
            [document.page_content for document in documents],
            model,
            folder,
            metadatas=[document.metadata for document in documents],
            ids=[str(uuid4()) if document.id is None else document.id for document in documents],
            **options,
        )

    def configurable_fields(self, **fields: Any) -> RunnableSerializable[str, list[Document]]:
        fixed = self.model_copy(update={"fixed_where": self.fixed_where or self.where})
        return BaseRetriever.configurable_fields(fixed, **fields)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)  # LangChain's own, which it passes on
        k = options.pop("k", self.k)
        options["where"] = AllOf((self.fixed_where, self.where, options.get("where")))
        if self.mode == "search":
            options = {"hybrid": self.hybrid is not False} | options
            (hits,) = self.index.search([query], COUNT if k is None else k, **options)
        else:
            options = {"max_tokens": self.max_tokens, "min_gain": self.min_gain} | options
            (selection,) = self.index.select([query], k, **options)
            hits = cast("list[Found]", selection)
        return [_passage(_document(hit), hit) for hit in hits]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        """The inherited one takes no options."""
        return await asyncio.to_thread(
            self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )


class SubspaceCompressor(BaseDocumentCompressor):
    """Cut the documents of any retriever down to the passages that a query needs.

    Args:
        model: A hub name, a folder, a `SubspaceJohnson` or a `SentenceTransformer`.
        mode: "rank" gives the best passage of each of the best documents, and "select" the
            passages that cover the query together.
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

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        """New documents, with the ids and metadata of those that they come from."""
        texts = [document.page_content for document in documents]
        hits = choose(
            self._model, query, texts, self.mode, self.top_n, self.max_tokens, self.min_gain
        )
        return [_passage(documents[hit["corpus_id"]], hit) for hit in hits]


def _document(hit: Found) -> Document:
    name = hit["id"] if isinstance(hit["id"], str) else NumberAsText(hit["id"])
    # The constructor would make a plain string of it.
    return Document(hit["text"], metadata=hit["metadata"]).model_copy(update={"id": name})


def _passage(document: Document, hit: Mapping[str, Any]) -> Document:
    text = document.page_content[hit["start"] : hit["end"]]
    metadata = passage_metadata(document.metadata, hit) | {"relevance_score": hit["score"]}
    return document.model_copy(update={"page_content": text, "metadata": metadata})
