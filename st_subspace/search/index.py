"""`SubspaceIndex` keeps documents on disk, and searches them by `SubspaceJohnson.rank`'s score."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import chain
from numbers import Integral
from pathlib import Path
from typing import Any, NotRequired, Self, TypedDict, TypeVar, cast

from tqdm.auto import tqdm

from st_subspace.model.johnson import SubspaceJohnson
from st_subspace.notices import warn_once
from st_subspace.passages.explanation import Offsets, covering_words
from st_subspace.passages.layout import Source
from st_subspace.passages.markup import Markups
from st_subspace.passages.reread import Rereader
from st_subspace.passages.score import Query
from st_subspace.passages.select import choose, covered_by
from st_subspace.passages.selection import Given, Limits, Pool, Selection, TokenCounter
from st_subspace.passages.spans import Spans, StoredSpans
from st_subspace.saving.staging import PathLike
from st_subspace.search import changes
from st_subspace.search.changes import Changes
from st_subspace.search.entries import Entry, Id, Ids, Metadatas, Texts, as_ids, entries
from st_subspace.search.feed import Feed
from st_subspace.search.filters import Metadata
from st_subspace.search.folder import part, read_manifest, start_build, write_lock
from st_subspace.search.query import PassageFinder
from st_subspace.search.store import Store, database, encoder_for, model_for_index
from st_subspace.search.sync import Synced, synchronise
from st_subspace.search.table import Record, Snapshot
from st_subspace.search.where import Filter
from st_subspace.search.writing import Write
from st_subspace.texts import as_texts, in_batches

# Each query of a batch is scored against many passages, so these batches are smaller than usual.
_QUERIES_AT_ONCE = 128
_QUERY_CHARACTERS_AT_ONCE = 8000
SHORTLIST = 480  # the smallest default shortlist
_SHORTLIST_PER_HIT = 20
_Answer = TypeVar("_Answer")


class Stored(TypedDict):
    """A document as the index holds it."""

    id: Id
    text: str
    metadata: Metadata


class Found(TypedDict):
    """A search hit. `corpus_id` is the document's position, and `passage` is `text[start:end]`."""

    corpus_id: int
    score: float
    start: int
    end: int
    passage: str
    id: Id
    text: NotRequired[str]  # unless `return_documents=False`
    metadata: Metadata
    headings: list[str]
    lines: list[int]


class SubspaceIndex:
    """A searchable collection of documents in a folder. Create it with `build`, or `load` it.

    Each write is atomic, and each call sees the latest write of any process. Threads that write
    through the same object take turns.
    """

    def __init__(self, folder: PathLike, model: SubspaceJohnson) -> None:
        self.folder = Path(folder).resolve()
        saved = read_manifest(self.folder)["encoder"] if part(self.folder, "json").exists() else {}
        self._encoder = encoder_for(model_for_index(model), saved)
        self._store = Store(self.folder, self._encoder)
        self._loading: dict[str, Any] = {}  # the keywords of `load`, for unpickling
        # Reentrant, so that a nested write gets the file lock's error instead of a deadlock.
        self._thread_lock = threading.RLock()

    @classmethod
    def build(
        cls,
        model: Any,
        documents: Texts,
        folder: PathLike,
        ids: Ids | None = None,
        *,
        metadata: Metadatas | None = None,
        spans: StoredSpans | None = None,
        markup: Markups = None,
        batch_size: int = 32,
        show_progress_bar: bool = False,
    ) -> Self:
        """Create and return an index of `documents` in `folder`, with a saved copy of the model.

        `model` is a name, a folder or a loaded model. The other arguments are those of `add`.
        """
        with cls._building(model, folder) as (index, write):
            checked = index._entries(documents, ids, metadata, spans, markup, show_progress_bar)
            changes.add(write, checked, index._encode_function(batch_size))
        return index

    @classmethod
    def from_path(
        cls,
        model: Any,
        path: PathLike | Feed,
        folder: PathLike,
        *,
        batch_size: int = 32,
        show_progress_bar: bool = False,
        **options: Any,
    ) -> Self:
        """Create and return an index in `folder`, from the file or folder at `path`.

        The `options` are those of `sync`. The input is checked before the model is loaded, and a
        failure leaves no index.
        """
        feed = _as_feed(path, Path(folder), options)
        with cls._building(model, folder) as (index, write):
            synchronise(feed, write, index._encode_function(batch_size), show_progress_bar)
        return index

    @classmethod
    @contextmanager
    def _building(cls, model: Any, folder: PathLike) -> Iterator[tuple[Self, Write]]:
        """Save the model in `folder`, and yield the new index with its first write."""
        database()  # raises at once if LanceDB is not installed
        model, path = model_for_index(model), Path(folder)
        path.mkdir(parents=True, exist_ok=True)
        with write_lock(path), warn_once():
            start_build(path)
            model.save(part(path, "encoder"), create_model_card=False)
            index = cls(path, model)
            with index._store.writing(is_new=True) as write:
                yield index, write

    @classmethod
    def load(
        cls,
        folder: PathLike,
        model: Any = None,
        *,
        device: str | None = None,
        backend: str | None = None,
        dtype: str | None = None,
        trust_remote_code: bool = False,
    ) -> Self:
        """Open the index in `folder`, with its saved encoder or with an equal loaded `model`.

        Args:
            model: It must have the same checkpoint, but may have another dtype or backend.
            backend, dtype: Such as "openvino" or "bfloat16", for a model that is not loaded yet.
            trust_remote_code: Allow an encoder that comes with custom code to run it.
        """
        database()  # raises at once if LanceDB is not installed
        encoder_folder = part(Path(folder), "encoder")
        read_manifest(Path(folder))  # raises for a wrong folder, before the model is loaded
        if model is None and not encoder_folder.is_dir():
            raise FileNotFoundError(
                f"{encoder_folder} is missing. Restore it, or pass the index's model."
            )
        loading = {"device": device, "backend": backend, "trust_remote_code": trust_remote_code}
        model_kwargs = {"dtype": dtype} if dtype else None
        source = encoder_folder if model is None else model
        index = cls(folder, model_for_index(source, model_kwargs=model_kwargs, **loading))
        index._loading = loading | {"dtype": dtype}
        index._store.check()
        index._store.renew_outdated_spans()
        return index

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the folder's path, so that unpickling loads the index again."""
        return partial(type(self).load, **self._loading), (self.folder,)

    def __len__(self) -> int:
        """Return the number of documents, not of passages."""
        return len(self._store)

    def add(
        self,
        documents: Texts,
        ids: Ids | None = None,
        *,
        metadata: Metadatas | None = None,
        spans: StoredSpans | None = None,
        markup: Markups = None,
        batch_size: int = 32,
        show_progress_bar: bool = False,
    ) -> None:
        """Append documents. A repeated id is stored again, with a warning: `upsert` replaces.

        Args:
            documents: Texts, which may be a stream, or a dict from ids to texts.
            ids: A string or a whole number for each. The default is its position in the index.
            metadata: A dict for each, of texts, numbers, dates and lists, to filter by.
            spans: Their `Spans` or blobs, if they are encoded already.
            markup: As for `encode_spans`. By default a file's name decides, from the id or from
                the metadata's `path` or `source`. A JSON or XML name in the metadata counts only
                if the text looks like that format.
        """
        self._require_same_weights()
        with self._writing() as write:
            checked = self._entries(documents, ids, metadata, spans, markup, show_progress_bar)
            changes.add(write, checked, self._encode_function(batch_size))

    def upsert(
        self,
        documents: Texts,
        ids: Ids | None = None,
        *,
        metadata: Metadatas | None = None,
        spans: StoredSpans | None = None,
        markup: Markups = None,
        delete: Ids = (),
        batch_size: int = 32,
        show_progress_bar: bool = False,
    ) -> Changes:
        """Add documents, replace those whose ids exist, and return the counts of the changes.

        The arguments are those of `add`, and the ids in `delete` are removed in the same write.
        Only new passages are encoded. If an id is repeated, its last document counts.
        """
        if ids is None and not hasattr(documents, "items"):
            raise ValueError("upsert needs ids. Give a dict from ids to texts, or ids=[...].")
        self._require_same_weights()
        if ids is None and hasattr(documents, "iloc"):  # the index of a pandas Series has the ids
            ids = documents.keys()  # type: ignore[union-attr]
        with self._writing() as write:
            checked = self._entries(documents, ids, metadata, spans, markup, show_progress_bar)
            return changes.upsert(write, checked, self._encode_function(batch_size), as_ids(delete))

    def sync(
        self,
        path: PathLike | Feed,
        *,
        column: str | None = None,
        id_column: str | None = None,
        ids: bool = True,
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        reset_patterns: bool = False,
        prefix: str = "",
        markup: str | None = None,
        prune: bool | None = None,
        moved_from: PathLike | Iterable[PathLike] = (),
        replace: bool = False,
        add: bool = False,
        encoding: str | None = None,
        header: bool = True,
        header_line: int | None = None,
        separator: str | None = None,
        quoted: bool | None = None,
        sheet: str | None = None,
        batch_size: int = 32,
        show_progress_bar: bool = False,
    ) -> Synced:
        """Update the index from a folder's files, a table's rows or a text file's lines.

        This is a single write. Only what has changed is encoded, and the documents of other sources
        are left alone. It returns the counts of added, changed, unchanged and deleted documents.

        Args:
            column, id_column: A table's columns of texts and ids. The others become metadata.
            ids: False numbers the rows, and keeps any ids as metadata.
            include, exclude: Names or patterns of a folder's files or subfolders, to read besides
                its notes or to leave out. They are remembered.
            reset_patterns: Forget the patterns of earlier calls.
            prefix: Put before each id, to keep two sources apart.
            markup: "markdown", "rst", "code" or "text", if not what each file's name implies.
            prune: Delete what has left the source. It is on for a folder, and off for a file.
                If rows without ids have left a file, you must choose True or False.
            moved_from: Where the source was at the last call.
            replace: Let a row write over another document that has its id.
            add: Only append, even what the index has already.
            encoding, header, header_line, separator, quoted, sheet: How the file is written.
        """
        options = {
            "column": column,
            "id_column": id_column,
            "ids": ids,
            "include": include,
            "exclude": exclude,
            "reset_patterns": reset_patterns,
            "prefix": prefix,
            "markup": markup,
            "prune": prune,
            "moved_from": moved_from,
            "replace": replace,
            "add": add,
            "encoding": encoding,
            "header": header,
            "header_line": header_line,
            "separator": separator,
            "quoted": quoted,
            "sheet": sheet,
        }
        # A feed reads the stored patterns, which another thread's write may be changing.
        with self._thread_lock:
            feed = _as_feed(path, self.folder, options)
            self._require_same_weights()
            with self._writing() as write:
                return synchronise(
                    feed, write, self._encode_function(batch_size), show_progress_bar
                )

    def delete(self, ids: Ids | None = None, *, where: Filter = None) -> int:
        """Remove the documents that have these ids and meet this filter, and return their number.

        Give `ids`, `where` or both. Unknown ids are ignored.
        """
        with self._writing() as write:
            allowed_ids = None if ids is None else as_ids(ids)
            positions = write.before.positions_to_delete(where, allowed_ids)
            write.delete(positions)
        return len(positions)

    def vacuum(self) -> None:
        """Erase deleted and replaced documents from the files now, and free their space."""
        with self._thread_lock, write_lock(self.folder):
            self._store.vacuum()

    def compact(self) -> None:
        """Split and encode all texts again, which updates an index from an older release."""
        self._require_same_weights()
        with self._thread_lock, write_lock(self.folder):
            self._store.encode_again()

    def get(self, ids: Ids, *, where: Filter = None) -> list[Stored]:
        """Return the `id`, `text` and `metadata` of these documents, in the order of `ids`.

        Unknown ids are left out, and so are documents that do not meet `where`.
        """
        wanted = as_ids(ids)
        records = self._store.read(lambda snapshot: snapshot.records(wanted, where))
        return [
            Stored(id=record.id, text=record.text, metadata=dict(record.metadata))
            for document_id in wanted
            for record in records.get(document_id, [])
        ]

    def ids(self, where: Filter = None) -> list[Id]:
        """Return the ids of all documents, or of those that meet `where`, oldest first."""
        return self._store.read(lambda snapshot: snapshot.ids(snapshot.conditions(where)))

    def search(
        self,
        queries: str | Iterable[str],
        top_k: int | None = 10,
        *,
        per_document: int = 1,
        where: Filter = None,
        ids: Ids | None = None,
        hybrid: bool = True,
        exhaustive: bool = False,
        shortlist: int | None = None,
        return_documents: bool = True,
    ) -> list[list[Found]]:
        """Return a list of hits for each query: its `top_k` best passages, with their documents.

        Args:
            per_document: The most passages to return from the same document.
            where: Metadata that a document must have, such as `{"team": "hr", "language": ["en",
                "de"], "year": {"gte": 2020, "lt": 2024}}`.
            ids: Search only these documents.
            hybrid: Blend the vector's cosine and BM25 into the score, which stays from 0 to 1.
                False gives the scores of `rank`.
            exhaustive: Score every passage, and not only a shortlist.
            shortlist: How many passages to score. The default is 20 for each hit, and at least 480.
            return_documents: False leaves out `text`, the whole document. `passage` stays.
        """
        if not isinstance(per_document, Integral) or per_document < 1:
            raise ValueError(f"per_document must be 1 or more, not {per_document!r}.")
        count = len(self) * per_document if top_k is None else top_k
        size = _shortlist_size(count, shortlist)
        allowed_ids = None if ids is None else as_ids(ids)

        def answer(batch: list[Query], snapshot: Snapshot) -> list[list[Found]]:
            finder = self._finder(
                snapshot, where, allowed_ids, None if exhaustive else size, hybrid
            )
            best = [passages.tolist() for passages in finder.best(batch, count, per_document)]
            records = snapshot.records_at({position for position, *_ in chain.from_iterable(best)})
            hits_by_query = []
            for passages in best:
                hits = [
                    _hit(snapshot, return_documents, records[position], score, start, end)
                    for position, score, start, end in passages
                ]
                hits_by_query.append(hits)
            return hits_by_query

        return self._answers(queries, answer, list)

    def select(
        self,
        queries: str | Iterable[str],
        top_k: int | None = None,
        *,
        max_tokens: int | None = None,
        count_tokens: TokenCounter | None = None,
        min_gain: float | None = None,
        given: str | Iterable[str] | Spans | None = None,
        where: Filter = None,
        ids: Ids | None = None,
        exhaustive: bool = False,
        shortlist: int | None = None,
        return_documents: bool = True,
    ) -> list[Selection]:
        """Return for each query the parts that cover it together, like `SubspaceJohnson.select`.

        The limits and `given` are that method's, and the other arguments are those of `search`. A
        hit has the keys of a search's hit, and also `gain` and `covers`.
        """
        limits = Limits(top_k, max_tokens, min_gain, count_tokens)
        allowed_ids = None if ids is None else as_ids(ids)
        reader = Rereader(self._encoder, {})
        size = _shortlist_size(top_k or 0, shortlist)
        known = Given.of(self._encoder, [] if given is None else given)

        def answer(batch: list[Query], snapshot: Snapshot) -> list[Selection]:
            finder = self._finder(snapshot, where, allowed_ids, None if exhaustive else size)
            records: dict[int, Record] = {}

            def sources(positions: set[int]) -> dict[int, Source]:
                if unread := positions - records.keys():
                    records.update(snapshot.records_at(unread))
                return {position: records[position].source() for position in positions}

            selections = [
                choose(finder.ranker, query, Pool(spans, positions, sources), known, limits, reader)
                for query, (positions, spans) in zip(batch, finder.pools(batch), strict=True)
            ]
            for hit in chain.from_iterable(selections):
                passage = records[hit["corpus_id"]], hit["score"], hit["start"], hit["end"]
                cast("Found", hit).update(_hit(snapshot, return_documents, *passage))
            return selections

        return self._answers(queries, answer, Selection, words=True)

    def covering_words(self, query: str, hits: Sequence[Found]) -> list[list[Offsets]]:
        """Return for each hit the offsets, in its passage, of the words that cover the query."""
        encoder, texts = self._encoder, [hit["passage"] for hit in hits]
        with warn_once(silent=True):
            (encoded,) = encoder.queries([query], words=True)
            if not encoder.model.reader("document").kind.has_offsets():
                return [[] for _ in hits]
            passages = encoder.model.encode_tokens(texts, "document", offsets=True)
        covers = (covered_by(encoder.ranker(), encoded, passage) for passage in passages)
        return list(map(partial(covering_words, encoded), covers, passages))

    @contextmanager
    def _writing(self) -> Iterator[Write]:
        """Take the write locks, yield a `Write`, and commit it unless the block raises."""
        with (
            self._thread_lock,
            write_lock(self.folder),
            warn_once(),
            self._store.writing() as write,
        ):
            yield write

    def _finder(
        self,
        snapshot: Snapshot,
        where: Filter,
        ids: list[Id] | None,
        shortlist_size: int | None,
        hybrid: bool = False,
    ) -> PassageFinder:
        """Prepare a search among the snapshot's documents that meet `where` and have these ids."""
        conditions = snapshot.conditions(where, ids)
        ranker, read = self._encoder.ranker(), self._encoder.model.readings
        return PassageFinder(snapshot, ranker, read, conditions, shortlist_size, hybrid)

    def _answers(
        self,
        queries: str | Iterable[str],
        answer: Callable[[list[Query], Snapshot], list[_Answer]],
        empty: Callable[[], _Answer],
        words: bool = False,
    ) -> list[_Answer]:
        """Encode the queries in batches, and return the result of `answer` for each query.

        `answer` takes a batch and a snapshot. A blank query gets `empty()` instead. With `words`,
        the encoded queries also record which tokens make up each word.
        """
        texts, answers = as_texts(queries, "queries"), []
        self._require_same_weights()
        with warn_once():
            for batch in in_batches(texts, _QUERIES_AT_ONCE, _QUERY_CHARACTERS_AT_ONCE, len):
                encoded = self._encoder.queries(batch, words=words)
                not_blank = [query for query in encoded if query.encoded.text.strip()]
                replies = iter(self._store.read(partial(answer, not_blank)))
                answers += [next(replies) if text.strip() else empty() for text in batch]
        return answers

    def _encode_function(self, batch_size: int) -> changes.Encode:
        """Return the function with which a write encodes its texts."""
        return lambda texts, markups, earlier: self._encoder.stream(
            texts, markup=markups, earlier=earlier, batch_size=batch_size
        )

    def _entries(
        self,
        documents: Texts,
        ids: Ids | None,
        metadata: Metadatas | None,
        spans: StoredSpans | None,
        markup: Markups,
        show_progress_bar: bool,
    ) -> Iterator[Entry]:
        """Yield the checked documents of a write, and raise if given spans do not match them."""
        is_sized = isinstance(documents, Sized) and not isinstance(documents, str)
        total = len(cast("Sized", documents)) if is_sized else None
        checked = entries(documents, ids, metadata, spans, markup)
        progress = tqdm(checked, total=total, unit="document", disable=not show_progress_bar)
        for row, entry in enumerate(progress):
            if entry.spans:
                self._encoder.check(entry.spans, entry.text, row)
                entry = entry._replace(spans=entry.spans._replace(encoder=self._encoder.identity))
            yield entry

    def _require_same_weights(self) -> None:
        """Raise if the model has been trained since the index was opened."""
        if not self._encoder.is_current(self._encoder.options):
            raise ValueError(
                "The encoder's weights have changed since this index was opened. Open it with "
                "SubspaceIndex.load(folder), which uses the index's saved copy."
            )


def _as_feed(path: PathLike | Feed, folder: Path, options: dict[str, Any]) -> Feed:
    """Read and check `path` with the options of `sync`, and return its `Feed`.

    The command passes a ready `Feed`, since it checks its input before it imports torch. That feed
    must be for the same index, and no further options may be set.
    """
    defaults = SubspaceIndex.sync.__kwdefaults__ or {}
    if unknown := sorted(options.keys() - defaults.keys()):
        raise TypeError(f"There is no option {unknown[0]!r}. Choose from {', '.join(defaults)}.")
    if not isinstance(path, Feed):
        return Feed(Path(path), folder, **options)
    if path.index_folder != folder.resolve() or defaults | options != defaults:
        raise ValueError(
            f"{path.name} was checked for other options or another index. Give a path."
        )
    return path


def _hit(
    snapshot: Snapshot, with_text: bool, record: Record, score: float, start: int, end: int
) -> Found:
    """Build the hit for `record.text[start:end]`, with its line numbers and headings."""
    hit = Found(
        corpus_id=record.position,
        score=score,
        start=start,
        end=end,
        passage=record.text[start:end],
        id=record.id,
        metadata=deepcopy(record.metadata),  # a copy, since the snapshot caches the record
        **snapshot.layout(record).locate(start, end),
    )
    if with_text:
        hit["text"] = record.text
    return hit


def _shortlist_size(top_k: int, shortlist: int | None) -> int:
    """Return how many passages to score for `top_k` hits, or raise if `shortlist` is too small."""
    size = max(SHORTLIST, _SHORTLIST_PER_HIT * top_k) if shortlist is None else shortlist
    if not 0 <= top_k <= size:
        raise ValueError(
            f"top_k must be from 0 to the shortlist's {size}, not {top_k}. Pass a smaller top_k, "
            "or a larger shortlist."
        )
    return max(1, size)
