"""Keep an index in step with a `Feed`: what that holds now, and what it put there before."""

import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from st_subspace.files.documents import FileText, with_progress
from st_subspace.search import changes
from st_subspace.search.changes import Encode
from st_subspace.search.entries import Entry
from st_subspace.search.feed import ORIGIN, PIPE, SHEET, Feed, digest
from st_subspace.search.filters import plain
from st_subspace.search.table import Indexed, Snapshot
from st_subspace.search.writing import Write

_AT_ONCE = 512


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

    ids: dict[int, str | int] = field(default_factory=dict)  # by row, for rows that have none
    held: set[int] = field(default_factory=set)  # rows that another source has put there already
    missing: list[str | int] = field(default_factory=list)  # indexed once, and now gone


def synchronise(feed: Feed, write: Write, encode: Encode, show_progress_bar: bool) -> Synced:
    """Stage the changes that make the index match `feed`, after checking them against it."""
    _remember_patterns(feed, write)
    if not feed.is_piped:
        write.sources[feed.origins[0]] = str(feed.source)
    only_appends = feed.add or not write.next_position
    plan = Plan() if only_appends else _plan(feed, write.before)
    documents = _to_write(feed, plan)
    if show_progress_bar:
        documents = with_progress(documents, len(feed) - len(plan.held))
    entries = (
        Entry(name, text, plain(metadata), None, feed.markup) for name, text, metadata in documents
    )
    if only_appends:
        changes.add(write, entries, encode)
        done = changes.Changes(added=len(feed), changed=0, unchanged=0, deleted=0)
    else:
        done = changes.upsert(write, entries, encode, plan.missing, feed.prune)
    kept = () if feed.prune else tuple(plan.missing)
    if kept:
        warnings.warn(
            f"The index keeps {counted(len(kept))} that {feed.name} no longer has, such as "
            f"{kept[0]!r}. To remove them, pass `prune=True`.",
            stacklevel=2,
        )
    return Synced(
        added=done.added,
        changed=done.changed,
        unchanged=done.unchanged + len(plan.held),
        deleted=done.deleted,
        kept=kept,
        skipped=feed.documents.skipped,
        included=feed.patterns.include,
        excluded=feed.patterns.exclude,
    )


def _remember_patterns(feed: Feed, write: Write) -> None:
    if feed.patterns_in(write.patterns) != feed.patterns_before:
        raise BlockingIOError(f"Another writer changed the patterns of {feed.name}. Try again.")
    for origin in feed.origins:
        write.patterns.pop(origin, None)
    if any(feed.patterns):
        write.patterns[feed.origins[0]] = list(map(list, feed.patterns))


def _to_write(feed: Feed, plan: Plan) -> Iterator[FileText]:
    for row, (name, text, metadata) in enumerate(feed.read()):
        if row not in feed.outdated and row not in plan.held:
            yield FileText(plan.ids.get(row, name), text, metadata | feed.stamp)


def _plan(feed: Feed, index: Snapshot) -> Plan:
    if feed.replace or not feed.has_ids:  # otherwise a clash of ids reports the move
        origins = {name for name in index.field_values(ORIGIN).values() if isinstance(name, str)}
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
    """Stop if `feed` may be a renamed source, whose deleted files would stay in the index."""
    for origin in vanished_origins:
        ids = index.ids(index.conditions({ORIGIN: origin}))
        leftovers = [name for name in ids if name not in feed.last_rows]
        if 0 < len(leftovers) < len(ids):
            path = feed.path_of(origin)
            raise ValueError(
                f"{feed.name} replaces documents of {path}, which is gone, but not "
                f"{len(leftovers):,} others, such as {leftovers[0]!r}. If it is the same source, "
                f"pass `moved_from={path!r}` to remove them. To keep them, pass `prune=False`."
            )


def _is_other_column(feed: Feed, metadata: Mapping[str, Any]) -> bool:
    """A stored row that has our texts' column as metadata took its text from another."""
    column = feed.documents.column
    return column is not None and metadata.get(column) is not None


def _match_ids(feed: Feed, index: Snapshot) -> Plan:
    with warnings.catch_warnings(action="ignore"):  # an index may lack these fields
        where = {ORIGIN: feed.origins, SHEET: feed.sheet}
        if feed.documents.column in index.manifest["fields"]:
            where[feed.documents.column] = None  # see `_is_other_column`
        conditions = index.conditions(where)
    source_ids = Counter([] if feed.is_piped else index.ids(conditions))  # pipes all look alike
    # Counted, since an id may be stored twice, and a write to it reaches every copy.
    foreign = Counter(index.ids([])) - source_ids
    if not feed.replace:
        _refuse_taken(feed, index, [name for name in foreign if name in feed.last_rows])
    gone = [name for name in source_ids if name not in feed.last_rows]
    if shared := [name for name in gone if name in foreign]:
        warnings.warn(
            f"{len(shared):,} of the ids that have left {feed.name}, such as {shared[0]!r}, "
            "stay in the index, since other documents have them too. Deleting removes both.",
            stacklevel=2,
        )
    return Plan(missing=[name for name in gone if name not in foreign])


def _refuse_taken(feed: Feed, index: Snapshot, ids: list[str | int]) -> None:
    """Another pipe, or another sheet of the same file, may repeat a document unchanged."""
    if not ids:
        return
    wanted = set(ids)
    rows = {name: digest(*content) for name, *content in feed.read() if name in wanted}
    taken: dict[str | int, tuple[Any, Any]] = {}
    for record in _records(index, ids):
        origin, sheet, metadata = _unstamped(record.metadata)
        is_same = rows[record.id] == digest(record.text, metadata)
        if origin in feed.origins and _is_other_column(feed, metadata):
            raise ValueError(
                f"The index has the ids of {feed.name}, such as {record.id!r}, with the texts "
                f"of another column than {feed.documents.column!r}. To keep both, pass "
                "`prefix='new/'`. To write over those documents, pass `replace=True`."
            )
        is_own = sheet == feed.sheet and not feed.is_piped
        if origin not in feed.origins or not (is_same or is_own):
            taken.setdefault(record.id, (origin, sheet))
    if not taken:
        return
    name, (origin, sheet) = next(iter(taken.items()))
    hint = ""
    if not isinstance(origin, str):
        other = "Python, or a source that was not recorded"
    elif origin == str(PIPE):
        other = "an earlier pipe"
    elif origin in feed.origins:
        other = f"the sheet {sheet!r}" if sheet else "a run without `sheet=`"
    else:
        other = feed.path_of(origin)
        if not feed.is_piped:
            hint = f" If it is the same source in a new place, pass `moved_from={other!r}` once."
    raise ValueError(
        f"The index has {len(taken):,} of the ids of {feed.name} already, such as {name!r}, "
        f"which came from {other}. To keep both, pass `prefix='new/'`. To write "
        f"over those documents, pass `replace=True`.{hint}"
    )


def _match_texts(feed: Feed, index: Snapshot) -> Plan:
    """Positions shift when a line is inserted, so a row without an id is known by its text."""
    copies = Counter(index.ids([]))
    own: defaultdict[bytes, deque[str | int]] = defaultdict(deque)
    unclaimed: defaultdict[bytes, deque[str | int]] = defaultdict(deque)
    others: Counter[bytes] = Counter()
    for record in _records(index, list(copies)):
        name, text = record.id, record.text
        origin, sheet, metadata = _unstamped(record.metadata)
        is_alone = copies[name] == 1  # or a write to this id would reach the other copies
        is_ours = is_alone and origin in feed.origins and not _is_other_column(feed, metadata)
        if is_ours and sheet == feed.sheet and not feed.is_piped:
            own[digest(text)].append(name)
        elif is_ours and not sheet:  # perhaps from this sheet, when it was not named
            unclaimed[digest(text, metadata)].append(name)
        else:
            others[digest(text, metadata)] += 1
    plan = Plan()
    # Past every position so far, so that a deleted row's number does not go to another text.
    positions = index.manifest["next_position"]
    unused = count(max([positions, *(n + 1 for n in copies if isinstance(n, int))]))
    for row, (_, text, metadata) in enumerate(feed.read()):
        by_text, whole = digest(text), digest(text, metadata)
        if names := own.get(by_text) or unclaimed.get(whole):
            plan.ids[row] = names.popleft()
        elif others[whole]:
            others[whole] -= 1
            plan.held.add(row)
        else:
            plan.ids[row] = next(unused)
    plan.missing = [name for names in own.values() for name in names]
    return plan


def counted(documents: int) -> str:
    return "1 document" if documents == 1 else f"{documents:,} documents"


def _unstamped(metadata: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """A stored document's origin, its sheet, and the rest of its metadata."""
    rest = dict(metadata)
    return rest.pop(ORIGIN, None), rest.pop(SHEET, None), rest


def _records(index: Snapshot, ids: list[str | int]) -> Iterator[Indexed]:
    for start in range(0, len(ids), _AT_ONCE):
        some = ids[start : start + _AT_ONCE]
        found = index.records(some)
        yield from (record for name in some for record in found[name])
