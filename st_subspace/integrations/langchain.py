"""A vector store, a retriever and a document compressor for LangChain."""

import asyncio
import copy
from abc import abstractmethod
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
    DEFAULT_HITS,
    SPANS_KEY,
    PassageChooser,
    SelectionLimits,
    is_select_mode,
    passage_metadata,
    spans_as_text,
)
from st_subspace.saving.staging import PathLike
from st_subspace.search.entries import Id, Ids, NumberAsText, as_ids, as_rows
from st_subspace.search.filters import plain
from st_subspace.search.index import Found, Stored, SubspaceIndex
from st_subspace.search.where import AllOf, Filter, copy_filter
from st_subspace.texts import as_texts

__all__ = ["SubspaceCompressor", "SubspaceRetriever", "SubspaceVectorStore", "with_spans"]
_STORE_DEFAULT_HITS = 4  # as in LangChain's other stores
_FILTER_KEYWORDS = "filter", "where"
_CopiedFilter = Annotated[dict[str, Any], AfterValidator(copy_filter)]


class SubspaceVectorStore(VectorStore):
    """A `SubspaceIndex` as a vector store. Its scores run from 0 to 1.

    A search takes `k`, a `filter` like the index's `where`, and the keywords of the index's
    `search`, or of its `select` if there is a `max_tokens` or a `min_gain`. For a long document it
    returns a passage, with its offsets in the metadata. The `filter` and `ids` in the
    `search_kwargs` of `as_retriever` always hold, and a call can only narrow them.
    """

    def __init__(self, index: SubspaceIndex) -> None:
        if not isinstance(index, SubspaceIndex):
            raise TypeError("Give a SubspaceIndex, such as SubspaceIndex.build(model, [], folder).")
        self.index = index
        # `as_retriever` sets these on its copy of the store, to limit which documents it reaches.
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
        """Build an index of the texts in `folder`, and return its store.

        `embedding` is a model or its name. The `options` are those of `SubspaceIndex.build`.
        """
        has_only_pooled_vectors = hasattr(embedding, "embed_query") and not hasattr(
            embedding, "encode"
        )
        if folder is None or has_only_pooled_vectors:
            raise ValueError(
                "This store needs token vectors and a place to keep them. Give a model or its "
                "name in place of Embeddings, as in from_texts(texts, name, folder='index')."
            )
        texts = as_texts(texts, "texts")
        document_ids = _ids(ids, len(texts))
        return cls(
            SubspaceIndex.build(
                embedding, texts, folder, document_ids, metadata=metadatas, **options
            )
        )

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        **options: Any,
    ) -> list[str]:
        """Store the texts and return their ids. An existing id's document is replaced.

        A text without an id gets a random id. The `options` are those of `SubspaceIndex.upsert`.
        """
        texts = as_texts(texts, "texts")
        document_ids = _ids(ids, len(texts))
        self.index.upsert(texts, document_ids, metadata=metadatas, **options)
        return document_ids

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
        """Return the stored documents with these ids that the store's filter allows."""
        stored = self.index.get(self._allowed(ids) or [], where=self._filter)
        return list(map(_document, stored))

    def similarity_search(self, query: str, k: int | None = None, **options: Any) -> list[Document]:
        """Return the results of `similarity_search_with_score` without their scores."""
        return [document for document, _ in self.similarity_search_with_score(query, k, **options)]

    def similarity_search_with_score(
        self, query: str, k: int | None = None, filter: Filter = None, **options: Any
    ) -> list[tuple[Document, float]]:
        """Return the best passages as (document, score) pairs; a higher score is better.

        A document may give several passages. One that is a single passage is returned whole.
        """
        if not _check_mode(options):  # like other stores, allow all hits from the same document
            options.setdefault("per_document", k or _STORE_DEFAULT_HITS)
        scored = []
        for hit in self._search(query, k, _STORE_DEFAULT_HITS, filter=filter, **options):
            document = _document(hit)
            if hit["passage"].strip() != hit["text"].strip():
                document = _passage(document, hit)
            scored.append((document, hit["score"]))
        return scored

    # LangChain's versions of these three default to k=4, which would cut a token budget short.
    similarity_search_with_relevance_scores = similarity_search_with_score

    async def asimilarity_search(
        self, query: str, k: int | None = None, **options: Any
    ) -> list[Document]:
        """Run `similarity_search` in a thread."""
        return await asyncio.to_thread(self.similarity_search, query, k, **options)

    async def asimilarity_search_with_relevance_scores(
        self, query: str, k: int | None = None, **options: Any
    ) -> list[tuple[Document, float]]:
        """Run `similarity_search_with_score` in a thread, without rescaling its scores."""
        return await asyncio.to_thread(self.similarity_search_with_score, query, k, **options)

    def max_marginal_relevance_search(self, *_: Any, **__: Any) -> list[Document]:
        """Raise NotImplementedError; `mode="select"` gives passages without repetition."""
        raise NotImplementedError(
            "This store has no MMR. For passages that do not repeat each other, search with "
            "max_tokens=300 or mode='select'."
        )

    def similarity_search_by_vector(self, *_: Any, **__: Any) -> list[Document]:
        """Raise NotImplementedError, since this store needs the query's text."""
        raise NotImplementedError("This store compares tokens. Search it with the query's text.")

    def as_retriever(self, **options: Any) -> VectorStoreRetriever:
        """Return a retriever, which keeps a copy of the `filter` and `ids` in `search_kwargs`."""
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

    def _search(self, query: str, k: int | None, default_k: int, **options: Any) -> list[Found]:
        """Return the index's hits for a query. Every store and retriever searches through this.

        A `filter`, `where` or `ids` in `options` narrows the store's restrictions. `default_k`
        applies if neither `k` nor a limit of `select` is set.
        """
        is_select = _check_mode(options)
        threshold = options.pop("score_threshold", None) or 0
        options["where"] = AllOf((self._filter, *_pop_filters(options)))
        options["ids"] = self._allowed(options.get("ids"))
        ignored = {"mode", "return_documents"}
        if is_select:
            ignored.add("hybrid")
        options = {
            name: value
            for name, value in options.items()
            if value is not None and name not in ignored
        }
        if k is None and not options.keys() & SelectionLimits.model_fields.keys():
            k = default_k
        find = self.index.select if is_select else self.index.search
        hits = cast("list[Found]", find([query], k, **options)[0])
        return [hit for hit in hits if not threshold or hit["score"] >= threshold]

    def _restricted(self, *filters: Filter, ids: Ids | None = None) -> Self:
        """Return a copy of the store that reaches only documents with these filters and ids.

        The limits are kept here because a call could replace a retriever's `search_kwargs`.
        """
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
        return [document_id for document_id in as_ids(ids) if document_id in allowed]


class _FilteredRetriever(BaseRetriever):
    """The base of both retrievers, which keeps a call from replacing a bound filter."""

    def bind(self, **options: Any) -> Runnable[str, list[Document]]:
        """Return a retriever with a fixed `filter` or `where`, which a call can only narrow.

        Other options become defaults, which a call replaces.
        """
        retriever = self._restricted(*_pop_filters(options))
        return Runnable.bind(retriever, **_copy_options(options)) if options else retriever

    @abstractmethod
    def _restricted(self, *filters: Filter) -> Self:
        """Return a copy that reaches only the documents that also meet these filters."""


class SubspaceStoreRetriever(_FilteredRetriever, VectorStoreRetriever):
    """The retriever that `SubspaceVectorStore.as_retriever` returns."""

    vectorstore: SubspaceVectorStore

    def _restricted(self, *filters: Filter) -> Self:
        """Return a copy whose searches must also match these filters."""
        return self.model_copy(update={"vectorstore": self.vectorstore._restricted(*filters)})


class SubspaceRetriever(SelectionLimits, _FilteredRetriever):
    """A retriever that returns passages from a `SubspaceIndex`.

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
    # Filters from `bind`. This is a field because `configurable_fields` drops private attributes.
    fixed_filters: tuple[_CopiedFilter, ...] = Field(default=(), repr=False)

    def model_post_init(self, context: Any) -> None:
        """Validate the search mode and its options."""
        _check_mode(self._options())

    def _options(self) -> dict[str, Any]:
        """Return the fields that are keywords of a search, except `k` and the filters."""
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
        """Build an index of the texts in `folder`, and return a retriever for it.

        `model` is a model or its name. The `options` are the constructor's.
        """
        # Validate the options with a placeholder index, so that a mistake fails before encoding.
        cls(index=SubspaceIndex.__new__(SubspaceIndex), **options)
        index = SubspaceIndex.build(model, texts, folder, ids, metadata=metadatas)
        return cls(index=index, **options)

    @classmethod
    def from_documents(
        cls, documents: Iterable[Document], model: Any, folder: PathLike, **options: Any
    ) -> Self:
        """Build an index of LangChain documents in `folder`, and return a retriever for it.

        The arguments are those of `from_texts`. A document without an id gets a random id.
        """
        documents = list(documents)
        return cls.from_texts(
            [document.page_content for document in documents],
            model,
            folder,
            metadatas=[document.metadata for document in documents],
            ids=_ids([document.id for document in documents], len(documents)),
            **options,
        )

    def configurable_fields(self, **fields: Any) -> RunnableSerializable[str, list[Document]]:
        """Let a configuration set fields. A configured `where` only narrows the retriever's."""
        return BaseRetriever.configurable_fields(self._restricted(self.where), **fields)

    def _restricted(self, *filters: Filter) -> Self:
        """Return a copy whose searches must also match these filters."""
        added = tuple(copy_filter(where) for where in filters if where is not None)
        return self.model_copy(update={"fixed_filters": self.fixed_filters + added})

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        """Return the best passages that match both the retriever's and the call's filters."""
        options.pop("verbose", None)  # LangChain passes on this keyword of its callbacks
        k = options.pop("k", self.k)
        options["where"] = AllOf((*self.fixed_filters, self.where, options.get("where")))
        store = SubspaceVectorStore(self.index)
        hits = store._search(query, k, DEFAULT_HITS, **(self._options() | options))
        return [_passage(_document(hit), hit) for hit in hits]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        """Search in a thread. Unlike LangChain's default, this passes on the call's options."""
        return await asyncio.to_thread(
            self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **options
        )


class SubspaceCompressor(PassageChooser, BaseDocumentCompressor):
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
        """Return the query's passages as new documents, with their sources' ids and metadata."""
        texts = [document.page_content for document in documents]
        hits = self.choose(query, texts, [document.metadata for document in documents])
        return [_passage(documents[hit["corpus_id"]], hit) for hit in hits]


def with_spans(documents: Iterable[Document], model: Any, **options: Any) -> list[Document]:
    """Return copies of the documents with spans in their metadata, for a compressor to reuse.

    Call it after any splitter. The `options` are those of `encode_spans`.
    """
    documents = list(documents)
    texts = [document.page_content for document in documents]
    spans = spans_as_text(model, texts, [document.metadata for document in documents], **options)
    return [
        document.model_copy(update={"metadata": document.metadata | {SPANS_KEY: document_spans}})
        for document, document_spans in zip(documents, spans, strict=True)
    ]


def _check_mode(options: Mapping[str, Any]) -> bool:
    """Return True if the options ask for `select`, False for `search`. Raise if they mix both."""
    mode = options.get("mode")
    if mode not in (None, "search", "select"):
        raise ValueError(f"mode must be 'search' or 'select', not {mode!r}.")
    limits = sorted(name for name in SelectionLimits.model_fields if options.get(name) is not None)
    if not is_select_mode(mode, limits):
        return False
    for name in ("hybrid", "per_document"):
        if options.get(name):
            raise ValueError(f'{name} is an option of mode="search". Leave out one of the two.')
    return True


def _pop_filters(options: dict[str, Any]) -> list[Filter]:
    """Remove `filter` and `where` from the options, and return both values, which may be None."""
    return [options.pop(name, None) for name in _FILTER_KEYWORDS]


def _copy_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Copy a search's options, so that the caller's later changes do not reach a retriever."""
    copies = {name: copy_filter(options[name]) for name in _FILTER_KEYWORDS if name in options}
    if options.get("ids") is not None:
        copies["ids"] = as_ids(options["ids"])
    return {**options, **copies}


def _ids(ids: Iterable[str | None] | None, count: int) -> list[str]:
    """Return the ids as strings, with a random id for each that is missing.

    If there are no ids at all, it returns `count` random ids.
    """
    values = [] if ids is None else list(as_rows(ids))
    if not values:
        return [str(uuid4()) for _ in range(count)]
    completed = [str(uuid4()) if _is_missing(value) else value for value in values]
    return list(map(_id_as_text, as_ids(completed)))


def _is_missing(value: object) -> bool:
    try:
        return plain(value) is None  # also for NaN and pandas' NA
    except ValueError:
        return False  # `as_ids` explains what an id must be


def _id_as_text(document_id: Id) -> str:
    """Return an id as a string. An integer becomes a string that the index reads as that number."""
    return document_id if isinstance(document_id, str) else NumberAsText(document_id)


def _document(stored: Stored | Found) -> Document:
    """Convert a stored document or a hit to a LangChain document with the whole text."""
    document_id = _id_as_text(stored["id"])
    # The id is set afterwards, since the constructor would turn a `NumberAsText` into a `str`.
    return Document(stored["text"], metadata=stored["metadata"]).model_copy(
        update={"id": document_id}
    )


def _passage(document: Document, hit: Mapping[str, Any]) -> Document:
    """Return a copy of a document that is cut down to the hit, with its location and score."""
    metadata = passage_metadata(document.page_content, document.metadata, hit, "relevance_score")
    return document.model_copy(update={"page_content": hit["passage"], "metadata": metadata})
