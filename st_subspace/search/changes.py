"""Turn documents into the additions and deletions of a write, and encode only what is new."""

import json
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, cast

from st_subspace.passages.blob import Document
from st_subspace.passages.encoder import Earlier
from st_subspace.passages.markup import Markup
from st_subspace.search.entries import Entry, Id
from st_subspace.search.reuse import ReusableDocuments
from st_subspace.search.table import Record, WithSpans
from st_subspace.search.writing import Write
from st_subspace.texts import in_batches

# Encodes texts, given their markups and a source of stored passages that it may reuse.
Encode = Callable[[list[str], list[Markup | None], Earlier | None], Iterable[Document]]


class Changes(NamedTuple):
    """How many ids an `upsert` added, changed, left as they were, and deleted."""

    added: int
    changed: int
    unchanged: int
    deleted: int


def add(write: Write, entries: Iterable[Entry], encode: Encode) -> None:
    """Stage the entries as new documents, and warn if an id will then be stored twice."""
    seen_ids: set[Id] = set()
    repeated_ids = []
    for batch in in_batches(entries, size=lambda entry: len(entry.text)):
        documents = _encoded(write, batch, encode)
        write.add(documents)
        ids = [record.id for record, _ in documents]
        seen_ids.update(write.before.records(ids))
        for document_id in ids:
            if document_id in seen_ids:
                repeated_ids.append(document_id)
            seen_ids.add(document_id)
    if repeated_ids:
        warnings.warn(
            f"{len(repeated_ids):,} of these ids, such as {repeated_ids[0]!r:.60}, will be in the "
            "index more than once. To replace a document, use upsert.",
            stacklevel=3,
        )


def upsert(
    write: Write, entries: Iterable[Entry], encode: Encode, missing: list[Id], prune: bool = True
) -> Changes:
    """Stage the entries to replace the documents with the same ids, and count the changes.

    `missing` lists ids that have left the source, and `prune` deletes them. Their passages are
    reused either way, since such a document may only have been renamed.
    """
    reusable = ReusableDocuments(write.before, missing)
    first_new_position = write.next_position
    final_positions: dict[Id, int] = {}
    existing_ids: set[Id] = set()
    # The positions of every copy of the entries' ids. All but the final copies are deleted.
    copy_positions: set[int] = set()
    for batch in in_batches(entries, size=lambda entry: len(entry.text)):
        last_entries = {cast("Id", entry.id): entry for entry in batch}
        stored = write.before.records(list(last_entries))
        existing_ids.update(stored)
        to_write: list[Entry] = []
        same_text_positions: dict[Id | None, int] = {}  # of documents with only new metadata
        replaced_positions: list[int] = []
        for document_id, entry in last_entries.items():
            copies = stored.get(document_id, [])
            copy_positions.update(record.position for record in copies)
            source = entry.text, entry.chosen_markup()
            same_text = next((record for record in copies if record.source() == source), None)
            if same_text and _is_same_metadata(same_text, entry):
                final_positions[document_id] = same_text.position
                continue
            to_write.append(entry)
            if same_text and not entry.spans:
                same_text_positions[document_id] = same_text.position
            else:
                replaced_positions.extend(record.position for record in copies)
        if same_text_positions:
            spans = write.before.spans_at(same_text_positions.values())
            for row, entry in enumerate(to_write):
                if entry.id in same_text_positions:
                    to_write[row] = entry._replace(spans=spans[same_text_positions[entry.id]])
        earlier = partial(reusable.documents, replaced_positions)
        documents = _encoded(write, to_write, encode, earlier)
        write.add(documents)
        final_positions.update((record.id, record.position) for record, _ in documents)

    copy_positions.update(range(first_new_position, write.next_position))
    write.delete(copy_positions.difference(final_positions.values()))
    gone_ids = [document_id for document_id in missing if document_id not in final_positions]
    pruned_positions = write.before.positions(gone_ids) if prune else []
    write.delete(pruned_positions)
    unchanged = sum(position < first_new_position for position in final_positions.values())
    return Changes(
        added=len(final_positions) - len(existing_ids),
        changed=len(existing_ids) - unchanged,
        unchanged=unchanged,
        deleted=len(pruned_positions),
    )


def _is_same_metadata(old: Record, new: Entry) -> bool:
    """Return whether the metadata is equal, also as JSON, where True differs from 1."""
    return old.metadata == new.metadata and all(
        json.dumps(value) == json.dumps(new.metadata[name]) for name, value in old.metadata.items()
    )


def _encoded(
    write: Write, entries: list[Entry], encode: Encode, earlier: Earlier | None = None
) -> list[WithSpans]:
    """Give each entry a new position, and return its record together with its spans.

    An entry is encoded if it has no spans, or if they lack the pooled vectors that the index
    stores.
    """
    has_pooled = write.before.manifest["pooling"] is not None
    records, unencoded = [], []
    for entry in entries:
        position = write.new_position()
        document_id = position if entry.id is None else entry.id
        records.append(
            Record(position, document_id, entry.text, entry.metadata, entry.chosen_markup())
        )
        if not entry.spans or (has_pooled and not entry.spans.pooling.dim):
            unencoded.append(records[-1])
    texts, markups = [record.text for record in unencoded], [record.markup for record in unencoded]
    new_spans = encode(texts, markups, earlier) if unencoded else []
    encoded = dict(zip((record.position for record in unencoded), new_spans, strict=True))
    documents = []
    for record, entry in zip(records, entries, strict=True):
        spans = encoded.get(record.position) or cast("Document", entry.spans)
        documents.append((record, spans if has_pooled else spans.without_pooled()))
    return documents
