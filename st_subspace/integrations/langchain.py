"""A vector store, a retriever and a document compressor for LangChain."""

import asyncio
import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, cast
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
from langchain_core.runnables import Runnable, RunnableSerializable
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever
from pydantic import AfterValidator, ConfigDict, Field, NonNegativeInt

from st_subspace.integrations.hits import (
    COUNT,
    SPANS_KEY,
    Chooser,
    Limited,
    passage_metadata,
    selects,
    spans_as_text,
)
from st_subspace.saving.staging import PathLike
from st_subspace.search.entries import Id, Ids, NumberAsText, as_ids, as_rows
from st_subspace.search.filters import plain
from st_subspace.search.index import Found, Stored, SubspaceIndex
from st_subspace.search.where import AllOf, Filter, copy_filter
from st_subspace.texts import as_texts

__all__ = ["SubspaceCompressor", "SubspaceRetriever", "SubspaceVectorStore", "with_spans"]
_USUAL_K = 4  # of LangChain's stores
_FILTER_KEYWORDS = "filter", "where"
_CopiedFilter = Annotated[dict[str, Any], AfterValidator(copy_filter)]


class SubspaceVectorStore(VectorStore):
    """A `SubspaceIndex` as a vector store. Its scores run from 0 to 1.

    A search takes `k`, a `filter` like the index's `where`, and the keywords of the index's
    `search`, or of its `select` if there is a `max_tokens` or a `min_gain`. It gives a long
    document's passage, whose place is then in the metadata. The `filter` and `ids` in the
    `search_kwargs` of `as_retriever` always hold, and a call can only narrow them.
    """

    def __init__(self, index: SubspaceIndex) -> None:
        if not isinstance(index, SubspaceIndex):
            raise TypeError("Give a SubspaceIndex, such as SubspaceIndex.build(model, [], folder).")
        self.index = index
        # A retriever has a copy of the store, which these two restrict.
        self._filter: Filter = None
        self._allowed_ids: list[Id] | None = None

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str],
        embedding: Any,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        folder: PathLike | None = None,
        **options: Any,
    ) -> Self:
        """Build an index in `folder`. The `embedding` is a model or its name."""
        if folder is None or (
            hasattr(embedding, "embed_query") and not hasattr(embedding, "encode")
        ):
            raise ValueError(
                "This store needs token vectors and a place to keep them. Give a model or its "
                "name in place of Embeddings, as in from_texts(texts, name, folder='index')."
            )
        texts = as_texts(texts, "texts")
        names = _ids(ids, len(texts))
        return cls(
            SubspaceIndex.build(embedding, texts, folder, names, metadata=metadatas, **options)
        )

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        **options: Any,
    ) -> list[str]:
        """An id that is there is replaced, and a missing one is random."""
        texts = as_texts(texts, "texts")
        names = _ids(ids, len(texts))
        self.index.upsert(texts, names, metadata=metadatas, **options)
        return names

    def delete(
        self, ids: list[str] | None = None, *, filter: Filter = None, **options: Any
    ) -> bool:
        """Delete the documents that have these ids and meet this filter. Give either, or both."""
        where = options.pop("where", None)
        if options or (ids is None and not filter and not where):
            raise ValueError(
                "Give the ids to delete or a filter, such as filter={'tenant': 'a'}, and nothing "
                "else. To delete every document, pass store.index.ids()."
            )
        self.index.delete(self._allowed(ids), where=AllOf((self._filter, filter, where)))
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        stored = self.index.get(self._allowed(ids) or [], where=self._filter)
        return list(map(_document, stored))

    def similarity_search(self, query: str, k: int | None = None, **options: Any) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score(query, k, **options)]

    def similarity_search_with_score(
        self, query: str, k: int | None = None, filter: Filter = None, **options: Any
    ) -> list[tuple[Document, float]]:
        threshold = options.pop("score_threshold", None) or 0
        options["where"] = AllOf((self._filter, filter, options.get("where")))
        options["ids"] = self._allowed(options.get("ids"))
        if not _selects(options):  # like other stores, return the best passages of any documents
            options.setdefault("per_document", k or _USUAL_K)
        return [
            (_document(hit) if _is_whole(hit) else _passage(_document(hit), hit), hit["score"])
            for hit in _hits(self.index, query, k, _USUAL_K, **options)
            if hit["score"] >= threshold
        ]

    # The inherited ones would end a budget at four hits.
    similarity_search_with_relevance_scores = similarity_search_with_score

    async def asimilarity_search(
        self, query: str, k: int | None = None, **options: Any
    ) -> list[Document]:
        return await asyncio.to_thread(self.similarity_search, query, k, **options)

    async def asimilarity_search_with_relevance_scores(
        self, query: str, k: int | None = None, **options: Any
    ) -> list[tuple[Document, float]]:
        return await asyncio.to_thread(self.similarity_search_with_score, query, k, **options)

    def max_marginal_relevance_search(self, *_: Any, **__: Any) -> list[Document]:
        raise NotImplementedError(
            "This store has no MMR. For passages that do not repeat each other, search with "
            "max_tokens=300 or mode='select'."
        )

    def similarity_search_by_vector(self, *_: Any, **__: Any) -> list[Document]:
        raise NotImplementedError("This store compares tokens. Search it with the query's text.")

    def as_retriever(self, **options: Any) -> VectorStoreRetriever:
        """Make a retriever that keeps its own copy of the filter in `search_kwargs`."""
        # LangChain would ignore these, and so search without a filter that was given here.
        if unknown := sorted(options.keys() - VectorStoreRetriever.model_fields.keys()):
            raise TypeError(
                f"as_retriever has no keyword {unknown[0]!r}. Put the options of a search in "
                "search_kwargs, as in as_retriever(search_kwargs={'filter': {'tenant': 'a'}})."
            )
        search_options = _copy_options(options.pop("search_kwargs", None) or {})
        filters = [search_options.get(name) for name in _FILTER_KEYWORDS]
        return SubspaceStoreRetriever(
            vectorstore=self._restricted(*filters, ids=search_options.get("ids")),
            search_kwargs=search_options,
            tags=options.pop("tags", None) or [type(self).__name__],
            **options,
        )

    def _restricted(self, *filters: Filter, ids: Ids | None = None) -> Self:
        """Copy the store with these limits. In `search_kwargs`, a call could replace them."""
        store = copy.copy(self)
        store._filter = AllOf((self._filter, *map(copy_filter, filters)))
        store._allowed_ids = self._allowed(ids)
        return store

    def _allowed(self, ids: Ids | None) -> list[Id] | None:
        """Return those of `ids` that this store may reach. None stands for all documents."""
        if ids is None:
            return self._allowed_ids
        if self._allowed_ids is None:
            return as_ids(ids)
        allowed = set(self._allowed_ids)
        return [name for name in as_ids(ids) if name in allowed]


class SubspaceStoreRetriever(VectorStoreRetriever):
    """The retriever that `SubspaceVectorStore.as_retriever` returns."""

    vectorstore: SubspaceVectorStore

    def bind(self, **options: Any) -> Runnable[str, list[Document]]:
        """Fix a filter, which a call can only narrow. Other options are defaults for a call."""
        filters = [options.pop(name, None) for name in _FILTER_KEYWORDS]
        retriever = self.model_copy(update={"vectorstore": self.vectorstore._restricted(*filters)})
        return Runnable.bind(retriever, **_copy_options(options)) if options else retriever


class SubspaceRetriever(Limited, BaseRetriever):
    """Passages from a `SubspaceIndex`.

    `invoke` also takes `k` and the keywords of the index's `search` or `select`, for that call.
    A `where` that is given to the constructor or to `bind` always holds, and a call's narrows it.

    Args:
        mode: "search" gives the best passage of each of the best documents, and "select" the
            parts that cover the query together. A limit of `select` means that mode.
        k: The most passages. It is 3 if there is no other limit.
        where: A filter on metadata, as for the index.
        hybrid, per_document: As for the index's `search`.
        max_tokens, count_tokens, min_gain: As for the index's `select`.
    """

    model_config = ConfigDict(extra="forbid", validate_assignment=True)

    index: SubspaceIndex
    mode: Literal["search", "select"] | None = None
    k: NonNegativeInt | None = None
    where: _CopiedFilter | None = None
    hybrid: bool | None = None
    per_document: int | None = Field(default=None, ge=1)
    # These hold besides `where`. `configurable_fields` would drop a private attribute.
    fixed_filters: tuple[_CopiedFilter, ...] = Field(default=(), repr=False)

    def model_post_init(self, context: Any) -> None:
        _selects(self._options())

    def _options(self) -> dict[str, Any]:
        options = {"mode": self.mode, "hybrid": self.hybrid, "per_document": self.per_document}
        return options | self.limits()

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
            ids=_ids([document.id for document in documents], len(documents)),
            **options,
        )

    def bind(self, **options: Any) -> Runnable[str, list[Document]]:
        """Fix a `where`, which a call can only narrow. Other options are defaults for a call."""
        retriever = self._restricted(options.pop("where", None))
        return Runnable.bind(retriever, **_copy_options(options)) if options else retriever

    def configurable_fields(self, **fields: Any) -> RunnableSerializable[str, list[Document]]:
        """Let a configuration set fields. A configured `where` only narrows the retriever's."""
        return BaseRetriever.configurable_fields(self._restricted(self.where), **fields)

    def _restricted(self, where: Filter) -> Self:
        added = () if where is None else (copy_filter(where),)
        return self.model_copy(update={"fixed_filters": self.fixed_filters + added})

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)  # LangChain's own, which it passes on
        k = options.pop("k", self.k)
        options["where"] = AllOf((*self.fixed_filters, self.where, options.get("where")))
        hits = _hits(self.index, query, k, COUNT, **self._options() | options)
        return [_passage(_document(hit), hit) for hit in hits]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        """The inherited one takes no options."""
        return await asyncio.to_thread(
            self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )


class SubspaceCompressor(Chooser, BaseDocumentCompressor):
    """Cut the documents of any retriever down to the passages that a query needs.

    Args:
        model: A hub name, a folder, a `SubspaceJohnson` or a `SentenceTransformer`.
        mode: "rank" gives the best passage of each of the best documents, and "select" the parts
            that cover the query together. A limit of `select` means that mode.
        top_n: The most passages. It is 3 if there is no other limit.
        max_tokens, count_tokens, min_gain: As for `SubspaceJohnson.select`.
    """

    model_config = ConfigDict(extra="forbid")

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        """New documents, with the ids and metadata of those that they come from."""
        texts = [document.page_content for document in documents]
        hits = self.choose(query, texts, [document.metadata for document in documents])
        return [_passage(documents[hit["corpus_id"]], hit) for hit in hits]


def with_spans(documents: Iterable[Document], model: Any, **options: Any) -> list[Document]:
    """Copies with their spans in the metadata, which spare a compressor encoding them.

    Call it after any splitter. The `options` are those of `encode_spans`.
    """
    documents = list(documents)
    texts = [document.page_content for document in documents]
    spans = spans_as_text(model, texts, [document.metadata for document in documents], **options)
    return [
        document.model_copy(update={"metadata": document.metadata | {SPANS_KEY: own}})
        for document, own in zip(documents, spans, strict=True)
    ]


def _selects(options: Mapping[str, Any]) -> bool:
    given = {name for name, value in options.items() if value is not None}
    if options.get("mode") not in (None, "search", "select"):
        raise ValueError(f"mode must be 'search' or 'select', not {options['mode']!r}.")
    is_select = selects(options.get("mode"), sorted(given & Limited.model_fields.keys()))
    if is_select and (wrong := [name for name in ("hybrid", "per_document") if options.get(name)]):
        raise ValueError(f'{wrong[0]} is an option of mode="search". Leave out one of the two.')
    return is_select


def _hits(
    index: SubspaceIndex, query: str, k: int | None, usual: int, **options: Any
) -> list[Found]:
    """There are `usual` hits if nothing limits them."""
    is_select = _selects(options)
    unused = {"mode", "return_documents"} | ({"hybrid"} if is_select else set())
    options = {name: v for name, v in options.items() if v is not None and name not in unused}
    if k is None and not options.keys() & Limited.model_fields.keys():
        k = usual
    find = index.select if is_select else index.search
    return cast("list[Found]", find([query], k, **options)[0])


def _copy_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Copy a search's options, so that the caller's later changes do not reach a retriever."""
    copies = {name: copy_filter(options[name]) for name in _FILTER_KEYWORDS if name in options}
    if options.get("ids") is not None:
        copies["ids"] = as_ids(options["ids"])
    return {**options, **copies}


def _ids(ids: Iterable[str | None] | None, count: int) -> list[str]:
    """Return the ids as LangChain's strings, with a random one for each that is missing."""
    given = [] if ids is None else list(as_rows(ids))
    names = [str(uuid4()) if _is_missing(name) else name for name in given or [None] * count]
    return list(map(_id_as_text, as_ids(names)))


def _is_missing(name: object) -> bool:
    try:
        return plain(name) is None  # also for NaN and pandas' NA
    except ValueError:
        return False  # `as_ids` explains what an id must be


def _id_as_text(name: Id) -> str:
    return name if isinstance(name, str) else NumberAsText(name)


def _is_whole(hit: Found) -> bool:
    return hit["passage"].strip() == hit["text"].strip()


def _document(stored: Stored | Found) -> Document:
    name = _id_as_text(stored["id"])
    # The constructor would make a plain string of it.
    return Document(stored["text"], metadata=stored["metadata"]).model_copy(update={"id": name})


def _passage(document: Document, hit: Mapping[str, Any]) -> Document:
    metadata = passage_metadata(document.page_content, document.metadata, hit, "relevance_score")
    return document.model_copy(update={"page_content": hit["passage"], "metadata": metadata})
