"""Find the stored documents whose passages an update may reuse."""

from collections.abc import Iterator
from functools import cached_property

from st_subspace.passages.blob import Document
from st_subspace.passages.spans import Spans
from st_subspace.search.entries import Id
from st_subspace.search.table import POSITIONS_PER_STATEMENT, SCORED, Snapshot, in_slices
from st_subspace.search.where import position_in

_DOCUMENTS_AT_ONCE = 64  # their sizes are unknown until they are read, and each may be a book


class ReusableDocuments:
    """The stored documents whose encoded passages a write can reuse.

    They are the documents that it replaces, and those whose ids are `missing` from the source,
    which may only have been renamed.
    """

    def __init__(self, snapshot: Snapshot, missing: list[Id]) -> None:
        self._snapshot, self._missing = snapshot, missing

    def documents(self, replaced: list[int], hashes: set[int]) -> Iterator[tuple[str, Document]]:
        """Yield the text and spans of each document that may have a passage to reuse.

        First come the documents at the `replaced` positions, and then the missing documents that
        have a passage whose text hash is in `hashes`.
        """
        yield from self._read(replaced)
        positions = self._positions_by_hash
        yield from self._read(sorted({positions[value] for value in hashes if value in positions}))

    def _read(self, positions: list[int]) -> Iterator[tuple[str, Document]]:
        """Yield the text and spans of the documents at these positions."""
        for batch in in_slices(positions, _DOCUMENTS_AT_ONCE):
            records, spans = self._snapshot.records_at(batch), self._snapshot.spans_at(batch)
            yield from ((records[position].text, spans[position]) for position in batch)

    @cached_property
    def _positions_by_hash(self) -> dict[int, int]:
        """Map the text hash of each passage of a missing document to that document's position.

        The spans themselves are not kept, since those of a renamed folder may not fit in memory.
        """
        snapshot = self._snapshot
        positions: dict[int, int] = {}
        for batch in in_slices(snapshot.positions(self._missing), POSITIONS_PER_STATEMENT):
            for rows in snapshot.scan([position_in(batch)], SCORED):
                with snapshot.reading():
                    documents = Spans.from_bytes(rows["spans"]).documents
                hashes = (document.passages[0].text_hash for document in documents)
                positions.update(zip(hashes, rows["position"].to_pylist(), strict=True))
        return positions
