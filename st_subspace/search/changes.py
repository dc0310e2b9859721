"""Turn entries into the additions and deletions of one write, and encode only what must be."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, cast

from st_subspace.passages.blob import Document
from st_subspace.passages.encoder import Earlier
from st_subspace.passages.markup import Markup
from st_subspace.search.entries import Entry, Id
from st_subspace.search.reuse import Leaving
from st_subspace.search.table import Indexed, WithSpans, key
from st_subspace.search.writing import Write
from st_subspace.texts import in_batches

Encode = Callable[[list[str], list[Markup | None], Earlier | None], Iterable[Document]]
_DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE = 2048, 400_000


class Changes(NamedTuple):
    """How many ids an `upsert` added, changed, left as they were, and deleted."""

    added: int
    changed: int
    unchanged: int
    deleted: int


def add(write: Write, entries: Iterable[Entry], encode: Encode) -> None:
    seen: set[Id] = set()
    repeated = []
    for batch in _batches(entries):
        documents = _encoded(write, batch, encode)
        write.add(documents)
        ids = [record.id for record, _ in documents]
        seen.update(write.before.records(ids))
        for name in ids:
            if name in seen:
                repeated.append(name)
            seen.add(name)
    if repeated:
        warnings.warn(
            f"{len(repeated):,} of these ids, such as {repeated[0]!r:.60}, will be in the index "
            "more than once. To replace a document, use upsert.",
            stacklevel=3,
        )


def upsert(
    write: Write, entries: Iterable[Entry], encode: Encode, missing: list[Id], prune: bool = True
) -> Changes:
    """Stage the entries, and with `prune` delete the `missing` ids, which may have been renamed."""
    leaving = Leaving(write.before, missing)
    first_new = write.next_position
    final: dict[Id, int] = {}  # each id's position after the write
    known: set[Id] = set()
    touched: set[int] = set()
    for batch in _batches(entries):
        latest = {cast("Id", entry.id): entry for entry in batch}
        stored = write.before.records(list(latest))
        known.update(stored)
        touched.update(record.position for copies in stored.values() for record in copies)
        fresh, reusable, replaced = [], {}, list[int]()
        for name, entry in latest.items():
            source = entry.text, entry.chosen_markup()
            same = next((old for old in stored.get(name, []) if old.source() == source), None)
            if same and _is_same_metadata(same, entry):
                final[name] = same.position
                continue
            fresh.append(entry)
            if same and not entry.spans:
                reusable[name] = same.position
            else:
                replaced += (old.position for old in stored.get(name, []))
        spans = write.before.spans_at(reusable.values()) if reusable else {}
        for row, entry in enumerate(fresh):
            if entry.id in reusable:  # only its metadata has changed
                fresh[row] = entry._replace(spans=spans[reusable[entry.id]])
        documents = _encoded(write, fresh, encode, partial(leaving.documents, replaced))
        write.add(documents)
        final.update((record.id, record.position) for record, _ in documents)
    touched.update(range(first_new, write.next_position))
    deleted = write.before.positions([name for name in missing if prune and name not in final])
    write.delete([*deleted, *touched.difference(final.values())])
    unchanged = sum(position < first_new for position in final.values())
    return Changes(len(final) - len(known), len(known) - unchanged, unchanged, len(deleted))


def _is_same_metadata(old: Indexed, new: Entry) -> bool:
    """To Python, True equals 1."""
    return old.metadata == new.metadata and all(
        key(value) == key(new.metadata[name]) for name, value in old.metadata.items()
    )


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    return in_batches(entries, _DOCUMENTS_AT_ONCE, _CHARACTERS_AT_ONCE, lambda e: len(e.text))


def _encoded(
    write: Write, entries: list[Entry], encode: Encode, earlier: Earlier | None = None
) -> list[WithSpans]:
    """Encode the entries that lack spans, or whose spans lack the index's pooled vectors."""
    has_pooled = write.before.manifest["pooling"] is not None
    records, new = [], []
    for entry in entries:
        position = write.new_position()
        name = position if entry.id is None else entry.id
        records.append(Indexed(position, name, entry.text, entry.metadata, entry.chosen_markup()))
        if not entry.spans or (has_pooled and not entry.spans.pooling.dim):
            new.append(records[-1])
    texts, markups = [record.text for record in new], [record.markup for record in new]
    new_spans = encode(texts, markups, earlier) if new else []
    encoded = dict(zip((record.position for record in new), new_spans, strict=True))
    documents = []
    for record, entry in zip(records, entries, strict=True):
        spans = encoded.get(record.position) or cast("Document", entry.spans)
        documents.append((record, spans if has_pooled else spans.without_pooled()))
    return documents
