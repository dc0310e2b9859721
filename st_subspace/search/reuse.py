"""Find the stored documents whose passages an update may reuse."""

from collections.abc import Iterator
from functools import cached_property

from st_subspace.passages.blob import Document
from st_subspace.passages.spans import Spans
from st_subspace.search.entries import Id
from st_subspace.search.table import SCORED, Snapshot
from st_subspace.search.where import among
from st_subspace.texts import in_batches

_DOCUMENTS_AT_ONCE, _POSITIONS_AT_ONCE = 64, 20_000


class Leaving:
    """The documents that a write replaces, and those whose `missing` ids have left the source."""

    def __init__(self, snapshot: Snapshot, missing: list[Id]) -> None:
        self._snapshot, self._missing = snapshot, missing

    def documents(self, replaced: list[int], hashes: set[int]) -> Iterator[tuple[str, Document]]:
        """Yield the `replaced` documents' texts and spans, then missing ones with `hashes`."""
        yield from self._read(replaced)
        positions = self._positions_by_hash
        yield from self._read(sorted({positions[value] for value in hashes if value in positions}))

    def _read(self, positions: list[int]) -> Iterator[tuple[str, Document]]:
        for batch in in_batches(positions, _DOCUMENTS_AT_ONCE, 1, lambda _: 0):
            records, spans = self._snapshot.records_at(batch), self._snapshot.spans_at(batch)
            yield from ((records[position].text, spans[position]) for position in batch)

    @cached_property
    def _positions_by_hash(self) -> dict[int, int]:
        """Two numbers for each passage, since a renamed folder's spans may not fit in memory."""
        positions, snapshot = dict[int, int](), self._snapshot
        for batch in in_batches(
            snapshot.positions(self._missing), _POSITIONS_AT_ONCE, 1, lambda _: 0
        ):
            for rows in snapshot.scan([among(batch)], SCORED):
                with snapshot.reading():
                    documents = Spans.from_bytes(rows["spans"]).documents
                hashes = (document.passages[0].text_hash for document in documents)
                positions.update(zip(hashes, rows["position"].to_pylist(), strict=True))
        return positions
