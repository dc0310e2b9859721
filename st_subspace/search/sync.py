"""Update an index to match a file or folder, by comparing it with what was indexed from it."""

import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

from st_subspace.files.documents import FileText, with_progress
from st_subspace.search import changes
from st_subspace.search.changes import Encode
from st_subspace.search.entries import Entry
from st_subspace.search.feed import ORIGIN, PIPE, SHEET, Feed, digest
from st_subspace.search.filters import plain
from st_subspace.search.table import Record, Snapshot, in_slices
from st_subspace.search.writing import Write

_DOCUMENTS_AT_ONCE = 512  # whole texts are fetched, so this bounds the memory


@dataclass(frozen=True)
class Synced:
    """How many documents a `sync` added, changed, left as they were, and deleted.

    Attributes:
        kept: The ids that have left the source, and were not pruned.
        skipped: The paths of a folder's links, and of its files of other kinds.
        included, excluded: The patterns in force for a folder, those of earlier calls among them.
    """

    added: int
    changed: int
    unchanged: int
    deleted: int
    kept: tuple[str | int, ...]
    skipped: tuple[str, ...]
    included: tuple[str, ...]
    excluded: tuple[str, ...]


@dataclass
class Plan:
    """How a source's rows map onto an index."""

    ids: dict[int, str | int] = field(default_factory=dict)  # chosen for rows without ids
    duplicates: set[int] = field(default_factory=set)  # rows that another source has indexed
    missing: list[str | int] = field(default_factory=list)  # ids that have left the source


def synchronise(feed: Feed, write: Write, encode: Encode, show_progress_bar: bool) -> Synced:
    """Stage the changes that make the index match `feed`, after checking them against it."""
    _remember_patterns(feed, write)
    if not feed.is_piped:
        write.sources[feed.origins[0]] = str(feed.source)
    only_appends = feed.add or not write.next_position
    plan = Plan() if only_appends else _plan(feed, write.before)
    documents = _to_write(feed, plan)
    if show_progress_bar:
        documents = with_progress(documents, len(feed) - len(plan.duplicates))
    entries = (
        Entry(document_id, text, plain(metadata), None, feed.markup)
        for document_id, text, metadata in documents
    )
    if only_appends:
        changes.add(write, entries, encode)
        counts = changes.Changes(added=len(feed), changed=0, unchanged=0, deleted=0)
    else:
        counts = changes.upsert(write, entries, encode, plan.missing, feed.prune)
    kept = () if feed.prune else tuple(plan.missing)
    if kept:
        warnings.warn(
            f"The index keeps {counted(len(kept))} that {feed.name} no longer has, such as "
            f"{kept[0]!r}. To remove them, pass `prune=True`.",
            stacklevel=2,
        )
    return Synced(
        added=counts.added,
        changed=counts.changed,
        unchanged=counts.unchanged + len(plan.duplicates),
        deleted=counts.deleted,
        kept=kept,
        skipped=feed.documents.skipped,
        included=feed.patterns.include,
        excluded=feed.patterns.exclude,
    )


def _remember_patterns(feed: Feed, write: Write) -> None:
    """Stage the feed's file patterns, or raise if another writer changed them meanwhile."""
    if feed.patterns_in(write.patterns) != feed.patterns_before:
        raise BlockingIOError(f"Another writer changed the patterns of {feed.name}. Try again.")
    for origin in feed.origins:
        write.patterns.pop(origin, None)
    if any(feed.patterns):
        write.patterns[feed.origins[0]] = list(map(list, feed.patterns))


def _to_write(feed: Feed, plan: Plan) -> Iterator[FileText]:
    """Yield the feed's rows that go into the index, with their final ids and their origin."""
    for row, (document_id, text, metadata) in enumerate(feed.read()):
        if row not in feed.outdated and row not in plan.duplicates:
            yield FileText(plan.ids.get(row, document_id), text, metadata | feed.origin_metadata)


def _plan(feed: Feed, index: Snapshot) -> Plan:
    """Match the feed's rows with the stored documents, or raise if the user must decide first."""
    if feed.replace or not feed.has_ids:  # otherwise `_refuse_taken` asks the user about a move
        origins = {
            origin for origin in index.field_values(ORIGIN).values() if isinstance(origin, str)
        }
        feed.recognize_moved(sorted(origins))
        if feed.has_ids and feed.prune:
            _refuse_leftovers(feed, index, sorted(filter(feed.has_vanished, origins)))
    if feed.has_ids:
        return _match_ids(feed, index)
    plan = _match_texts(feed, index)
    if plan.missing and feed.must_ask_to_prune:
        example = next(_records(index, plan.missing[:1])).text
        raise ValueError(
            f"The index has {counted(len(plan.missing))} that {feed.name} no longer has, such as "
            f"{example[:60]!r}. Its rows have no ids, so an edited row counts as a new one. To "
            "remove the old rows, pass `prune=True`. To keep them, pass `prune=False`."
        )
    return plan


def _refuse_leftovers(feed: Feed, index: Snapshot, vanished_origins: list[str]) -> None:
    """Raise if the feed has some, but not all, of the ids of a source that has vanished.

    The feed may be that source under a new name, and its deleted files would stay in the index.
    """
    for origin in vanished_origins:
        ids = index.ids(index.conditions({ORIGIN: origin}))
        leftovers = [document_id for document_id in ids if document_id not in feed.last_rows]
        if 0 < len(leftovers) < len(ids):
            path = feed.path_of(origin)
            raise ValueError(
                f"{feed.name} replaces documents of {path}, which is gone, but not "
                f"{len(leftovers):,} others, such as {leftovers[0]!r}. If it is the same source, "
                f"pass `moved_from={path!r}` to remove them. To keep them, pass `prune=False`."
            )


def _is_other_column(feed: Feed, metadata: Mapping[str, Any]) -> bool:
    """Return whether a stored row took its text from another column than the feed does.

    That is so if its metadata has a value for the feed's text column.
    """
    column = feed.documents.column
    return column is not None and metadata.get(column) is not None


def _match_ids(feed: Feed, index: Snapshot) -> Plan:
    """Plan the sync of rows with ids: list the ids that have left, and refuse taken ids."""
    with warnings.catch_warnings(action="ignore"):  # an index may lack these fields
        where = {ORIGIN: feed.origins, SHEET: feed.sheet}
        if feed.documents.column in index.manifest["fields"]:
            where[feed.documents.column] = None  # excludes rows indexed from another text column
        conditions = index.conditions(where)
    # All pipes share an origin, so no stored document can be attributed to this pipe.
    source_ids = Counter([] if feed.is_piped else index.ids(conditions))
    # An id may be stored twice, and a write reaches every copy. So an id is foreign if any of its
    # copies came from another source.
    foreign_ids = Counter(index.ids([])) - source_ids
    if not feed.replace:
        _refuse_taken(
            feed,
            index,
            [document_id for document_id in foreign_ids if document_id in feed.last_rows],
        )
    gone = [document_id for document_id in source_ids if document_id not in feed.last_rows]
    if shared := [document_id for document_id in gone if document_id in foreign_ids]:
        warnings.warn(
            f"{len(shared):,} of the ids that have left {feed.name}, such as {shared[0]!r}, "
            "stay in the index, since other documents have them too. Deleting removes both.",
            stacklevel=2,
        )
    return Plan(missing=[document_id for document_id in gone if document_id not in foreign_ids])


def _refuse_taken(feed: Feed, index: Snapshot, ids: list[str | int]) -> None:
    """Raise if writing these ids would overwrite documents that came from another source.

    Another pipe, or another sheet of the same file, may repeat a document if it is unchanged.
    """
    if not ids:
        return
    wanted = set(ids)
    digests = {row.id: digest(row.text, row.metadata) for row in feed.read() if row.id in wanted}
    taken: dict[str | int, tuple[Any, Any]] = {}
    for record in _records(index, ids):
        origin, sheet, metadata = _split_origin(record.metadata)
        is_same = digests[record.id] == digest(record.text, metadata)
        if origin in feed.origins and _is_other_column(feed, metadata):
            raise ValueError(
                f"The index has the ids of {feed.name}, such as {record.id!r}, with the texts "
                f"of another column than {feed.documents.column!r}. To keep both, pass "
                "`prefix='new/'`. To write over those documents, pass `replace=True`."
            )
        is_same_sheet = sheet == feed.sheet and not feed.is_piped
        if origin not in feed.origins or not (is_same or is_same_sheet):
            taken.setdefault(record.id, (origin, sheet))
    if not taken:
        return
    taken_id, (origin, sheet) = next(iter(taken.items()))
    hint = ""
    if not isinstance(origin, str):
        other_source = "Python, or a source that was not recorded"
    elif origin == str(PIPE):
        other_source = "an earlier pipe"
    elif origin in feed.origins:
        other_source = f"the sheet {sheet!r}" if sheet else "a run without `sheet=`"
    else:
        other_source = feed.path_of(origin)
        if not feed.is_piped:
            hint = (
                f" If it is the same source in a new place, pass `moved_from={other_source!r}` "
                "once."
            )
    raise ValueError(
        f"The index has {len(taken):,} of the ids of {feed.name} already, such as {taken_id!r}, "
        f"which came from {other_source}. To keep both, pass `prefix='new/'`. To write "
        f"over those documents, pass `replace=True`.{hint}"
    )


def _match_texts(feed: Feed, index: Snapshot) -> Plan:
    """Plan the sync of rows without ids, by matching their texts with the stored documents.

    Row numbers cannot serve as ids, because they shift when a line is inserted.
    """
    copy_counts = Counter(index.ids([]))
    source_ids: defaultdict[bytes, deque[str | int]] = defaultdict(deque)  # by the text's digest
    # These two are by the digest of text and metadata.
    unclaimed_ids: defaultdict[bytes, deque[str | int]] = defaultdict(deque)
    foreign_counts: Counter[bytes] = Counter()
    for record in _records(index, list(copy_counts)):
        origin, sheet, metadata = _split_origin(record.metadata)
        is_unique = copy_counts[record.id] == 1  # a write to an id would reach its other copies too
        is_ours = is_unique and origin in feed.origins and not _is_other_column(feed, metadata)
        if is_ours and sheet == feed.sheet and not feed.is_piped:
            source_ids[digest(record.text)].append(record.id)
        elif is_ours and not sheet:  # it may come from this sheet, in a call without `sheet=`
            unclaimed_ids[digest(record.text, metadata)].append(record.id)
        else:
            foreign_counts[digest(record.text, metadata)] += 1

    # New ids start after every position so far, so that no deleted row's id is used again.
    after_ids = [stored_id + 1 for stored_id in copy_counts if isinstance(stored_id, int)]
    unused_ids = count(max([index.manifest["next_position"], *after_ids]))
    plan = Plan()
    for row, (_, text, metadata) in enumerate(feed.read()):
        row_digest = digest(text, metadata)
        if matching_ids := source_ids.get(digest(text)) or unclaimed_ids.get(row_digest):
            plan.ids[row] = matching_ids.popleft()
        elif foreign_counts[row_digest]:
            foreign_counts[row_digest] -= 1
            plan.duplicates.add(row)
        else:
            plan.ids[row] = next(unused_ids)
    plan.missing = list(chain.from_iterable(source_ids.values()))
    return plan


def counted(documents: int) -> str:
    """Return a count for a message, such as "1 document" or "1,200 documents"."""
    return "1 document" if documents == 1 else f"{documents:,} documents"


def _split_origin(metadata: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """Split a stored document's metadata into its origin, its sheet and the user's fields."""
    rest = dict(metadata)
    return rest.pop(ORIGIN, None), rest.pop(SHEET, None), rest


def _records(index: Snapshot, ids: list[str | int]) -> Iterator[Record]:
    """Yield every stored copy of these ids, reading a batch at a time."""
    for batch in in_slices(ids, _DOCUMENTS_AT_ONCE):
        copies = index.records(batch)
        for document_id in batch:
            yield from copies[document_id]
