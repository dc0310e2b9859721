"""Find the passages for a query: among a shortlist by vectors and words, or among all."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np

from st_subspace.geometry.directions import dequantised, row_type
from st_subspace.passages import hybrid
from st_subspace.passages.blob import POOLED_BITS
from st_subspace.passages.score import Query, Ranker
from st_subspace.passages.spans import Spans
from st_subspace.search.table import SCORED, Conditions, Read, Scorable, Snapshot, query_vector
from st_subspace.search.where import among

BEST_PASSAGE = np.dtype([("position", "i8"), ("score", "f4"), ("start", "i8"), ("end", "i8")])
WORD_SHARE = 0.6  # of a shortlist, at most


@dataclass(frozen=True)
class Finder:
    """With a `size` of None, or with no more passages than that, all of them are scored."""

    snapshot: Snapshot
    ranker: Ranker
    read: Read
    conditions: Conditions
    size: int | None
    hybrid: bool = False

    def best(self, queries: Sequence[Query], top_k: int, per_document: int) -> list[np.ndarray]:
        """For each query, its best passages, as `BEST_PASSAGE`."""
        if self._is_exhaustive:
            return self._scanned(queries, top_k, per_document)
        return [self._shortlisted(query, top_k, per_document) for query in queries]

    def pools(self, queries: Sequence[Query]) -> Iterator[tuple[list[int], Spans]]:
        """For each query, passages to select from: their documents' positions, and their spans."""
        if self._is_exhaustive:
            parts = self.snapshot.scan(self.conditions, ["position"])
            row_ids = [row_id for rows in parts for row_id in rows["_rowid"].to_pylist()]
            whole = self.snapshot.spans_of_rows(row_ids)
            return (whole for _ in queries)
        return (self.snapshot.spans_of_rows(self._shortlist(query)[0]) for query in queries)

    @cached_property
    def _count(self) -> int:
        return self.snapshot.count(self.conditions)

    @property
    def _is_exhaustive(self) -> bool:
        return self.size is None or self._count <= self.size

    def _scanned(self, queries: Sequence[Query], top_k: int, per_document: int) -> list[np.ndarray]:
        count = self._count if self.hybrid else 0
        words = [self._matching(query, count) if count else {} for query in queries]
        kept = [self._no_passages() for _ in queries]
        for part in self.snapshot.scan(self.conditions, SCORED):
            with self.snapshot.reading():
                rows = Scorable.of(part)
            pairs = zip(kept, self._scored(queries, rows, words), strict=True)
            kept = [_contenders(np.concatenate(pair), top_k, per_document) for pair in pairs]
        return [self._final(passages, top_k, per_document) for passages in kept]

    def _shortlisted(self, query: Query, top_k: int, per_document: int) -> np.ndarray:
        """A few long documents can fill a shortlist. Then another is made without them."""
        finder, kept = self, self._no_passages()
        done: set[int] = set()
        most = None  # the best BM25 of the first shortlist, which scales them all
        while True:
            row_ids, words = finder._shortlist(query)
            if not row_ids:
                break
            rows = self.snapshot.scorable(row_ids)
            most = most or max(words.values(), default=None)
            (scored,) = self._scored([query], rows, [words], most)
            kept = _contenders(np.concatenate([kept, scored]), top_k, per_document)
            best = kept[_top(kept, top_k, per_document)]
            if len(best) == top_k:
                break
            hits, seen = Counter(best["position"].tolist()), set(rows.positions.tolist())
            done |= {n for n in seen if hits[n] in (0, per_document)} or seen
            finder = replace(self, conditions=[*self.conditions, f"NOT {among(done)}"])
        return self._final(kept, top_k, per_document)

    def _no_passages(self) -> np.ndarray:
        """Return an empty array of `BEST_PASSAGE` with a stored vector, which feedback needs."""
        vector = row_type(POOLED_BITS, self.snapshot.manifest["dim"])
        return np.zeros(0, [*BEST_PASSAGE.descr, ("vector", vector)])

    def _final(self, passages: np.ndarray, top_k: int, per_document: int) -> np.ndarray:
        """Apply feedback to `_contenders`, and return the hits."""
        if self.hybrid:
            records = passages["vector"][: hybrid.RESCORED]
            vectors = dequantised(records, POOLED_BITS, self.snapshot.manifest["dim"])
            passages["score"] = hybrid.with_feedback(passages["score"], vectors)
            passages = _best_first(passages)
        return passages[_top(passages, top_k, per_document)][list(BEST_PASSAGE.names or ())]

    def _shortlist(self, query: Query) -> tuple[list[int], dict[int, float]]:
        """Row ids, and BM25 by row id."""
        size = self.size or 0
        share = max(1, int(WORD_SHARE * size))
        vector = query_vector(
            self.ranker.vector(query, self.snapshot.manifest["pooling"] is not None).numpy()
        )
        with ThreadPoolExecutor(1) as pool:
            matching = pool.submit(self._matching, query, 2 * size if self.hybrid else share)
            near, words = self.snapshot.nearest(vector, self.conditions, size), matching.result()
        return list(dict.fromkeys(chain(islice(words, share), near)))[:size], words

    def _matching(self, query: Query, count: int) -> dict[int, float]:
        (reading,) = self.read([query.encoded.text])
        return self.snapshot.matching(reading.keywords, self.conditions, count)

    def _scored(
        self,
        queries: Sequence[Query],
        rows: Scorable,
        words: Sequence[dict[int, float]],
        most: float | None = None,
    ) -> Iterator[np.ndarray]:
        """`words` has each query's BM25 by row id, best first. Blank passages are left out."""
        passages = np.zeros(len(rows.positions), self._no_passages().dtype)
        passages["position"], passages["vector"] = rows.positions, rows.spans.vectors.records
        passages["start"], passages["end"] = rows.spans.places.T
        if self.hybrid:
            coverages = self.ranker.coverages(queries, rows.spans).numpy()
            cosines, row_ids = (
                self.ranker.cosines(queries, rows.spans).numpy(),
                rows.row_ids.tolist(),
            )
        else:
            ranks = self.ranker.scores(queries, rows.spans).numpy()
        for number, (query, bm25) in enumerate(zip(queries, words, strict=True)):
            if self.hybrid:
                matches = np.array([bm25.get(row, 0) for row in row_ids], np.float32)
                matches /= most or next(iter(bm25.values()), 1)
                passages["score"] = hybrid.blended(
                    query, coverages[number], cosines[number], matches
                )
            else:
                passages["score"] = ranks[number]
            # A query without a known word can match only through BM25.
            is_match = (passages["score"] > 0) | (len(query.ids) > 0)
            yield passages[is_match & (passages["end"] > passages["start"])]


def _contenders(passages: np.ndarray, top_k: int, per_document: int) -> np.ndarray:
    """Sort passages, and keep those that can be hits, with or without feedback."""
    passages = _best_first(passages)
    # Two shortlists may overlap. A start has at most 32 bits, so this key is a passage's alone.
    _, firsts = np.unique(passages["position"] << 32 | passages["start"], return_index=True)
    passages = passages.take(np.sort(firsts))
    may_rise = np.arange(min(len(passages), hybrid.RESCORED))
    return passages[np.union1d(may_rise, _top(passages, top_k, per_document))]


def _best_first(passages: np.ndarray) -> np.ndarray:
    return passages.take(np.lexsort((passages["start"], passages["position"], -passages["score"])))


def _top(passages: np.ndarray, top_k: int, per_document: int) -> np.ndarray:
    """Return the rows of the first `top_k` sorted passages, with `per_document` from a document."""
    by_document = np.argsort(passages["position"], kind="stable")
    positions = passages["position"][by_document]
    ranks = np.arange(len(passages)) - positions.searchsorted(positions)  # within each document
    return np.sort(by_document[ranks < per_document])[:top_k]
