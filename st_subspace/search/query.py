"""Find the best passages for a query, among all or among a shortlist from vectors and BM25."""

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
from st_subspace.search.where import position_in

BEST_PASSAGE = np.dtype([("position", "i8"), ("score", "f4"), ("start", "i8"), ("end", "i8")])
WORD_SHARE = 0.6  # up to 60% of a shortlist comes from BM25, and the rest from the vectors


@dataclass(frozen=True)
class PassageFinder:
    """A search over the passages of a snapshot that meet some SQL conditions.

    If `shortlist_size` is None, or no more passages than that meet the conditions, all are scored.
    `hybrid` blends the cosine and BM25 into the score.
    """

    snapshot: Snapshot
    ranker: Ranker
    read: Read
    conditions: Conditions
    shortlist_size: int | None
    hybrid: bool = False

    def best(self, queries: Sequence[Query], top_k: int, per_document: int) -> list[np.ndarray]:
        """Return each query's `top_k` best passages, as an array of the dtype `BEST_PASSAGE`."""
        if self._is_exhaustive:
            return self._best_of_all(queries, top_k, per_document)
        return [self._best_of_shortlist(query, top_k, per_document) for query in queries]

    def pools(self, queries: Sequence[Query]) -> Iterator[tuple[list[int], Spans]]:
        """Yield each query's candidates for `select`, as document positions and spans."""
        if self._is_exhaustive:
            batches = self.snapshot.scan(self.conditions, ["position"])
            row_ids = [row_id for rows in batches for row_id in rows["_rowid"].to_pylist()]
            all_passages = self.snapshot.spans_of_rows(row_ids)
            return (all_passages for _ in queries)
        return (self.snapshot.spans_of_rows(self._shortlist(query)[0]) for query in queries)

    @cached_property
    def _passage_count(self) -> int:
        return self.snapshot.count(self.conditions)

    @property
    def _is_exhaustive(self) -> bool:
        """Whether all passages that match the filters are scored, without a shortlist."""
        return self.shortlist_size is None or self._passage_count <= self.shortlist_size

    def _best_of_all(
        self, queries: Sequence[Query], top_k: int, per_document: int
    ) -> list[np.ndarray]:
        """Return each query's best passages, by scoring every passage in batches."""
        count = self._passage_count if self.hybrid else 0
        bm25_scores = [self._bm25(query, count) if count else {} for query in queries]
        kept = [self._no_passages() for _ in queries]
        for batch in self.snapshot.scan(self.conditions, SCORED):
            with self.snapshot.reading():
                rows = Scorable.of(batch)
            pairs = zip(kept, self._scored(queries, rows, bm25_scores), strict=True)
            kept = [_contenders(np.concatenate(pair), top_k, per_document) for pair in pairs]
        return [self._final_hits(passages, top_k, per_document) for passages in kept]

    def _best_of_shortlist(self, query: Query, top_k: int, per_document: int) -> np.ndarray:
        """Return a query's best passages, by scoring only a shortlist.

        A few long documents can fill a shortlist and leave fewer than `top_k` hits. More shortlists
        are then made without those documents.
        """
        finder, kept = self, self._no_passages()
        excluded: set[int] = set()
        best_bm25 = None  # taken from the first shortlist, so that all scores share a scale
        while True:
            row_ids, bm25 = finder._shortlist(query)
            if not row_ids:
                break
            rows = self.snapshot.scorable(row_ids)
            best_bm25 = best_bm25 or max(bm25.values(), default=None)
            (scored,) = self._scored([query], rows, [bm25], best_bm25)
            kept = _contenders(np.concatenate([kept, scored]), top_k, per_document)
            best = kept[_top_rows(kept, top_k, per_document)]
            if len(best) == top_k:
                break
            hit_counts = Counter(best["position"].tolist())
            seen = set(rows.positions.tolist())
            # A document is finished if it gave no hit or all that it may. If none is finished,
            # all are excluded, so that the loop ends.
            finished = {position for position in seen if hit_counts[position] in (0, per_document)}
            excluded |= finished or seen
            finder = replace(self, conditions=[*self.conditions, f"NOT {position_in(excluded)}"])
        return self._final_hits(kept, top_k, per_document)

    def _no_passages(self) -> np.ndarray:
        """Return an empty `BEST_PASSAGE` array with an extra field for the stored vector."""
        vector = row_type(POOLED_BITS, self.snapshot.manifest["dim"])
        return np.zeros(0, [*BEST_PASSAGE.descr, ("vector", vector)])

    def _final_hits(self, passages: np.ndarray, top_k: int, per_document: int) -> np.ndarray:
        """Return the hits among sorted `passages`, after pseudo-relevance feedback if hybrid."""
        if self.hybrid:
            records = passages["vector"][: hybrid.RESCORED]
            vectors = dequantised(records, POOLED_BITS, self.snapshot.manifest["dim"])
            passages["score"] = hybrid.with_feedback(passages["score"], vectors)
            passages = _best_first(passages)
        return passages[_top_rows(passages, top_k, per_document)][list(BEST_PASSAGE.names or ())]

    def _shortlist(self, query: Query) -> tuple[list[int], dict[int, float]]:
        """Return the row ids of a query's candidate passages, and BM25 scores by row id.

        The best BM25 matches come first, and the nearest vectors fill the rest of the list.
        """
        size = self.shortlist_size or 0
        from_bm25 = max(1, int(WORD_SHARE * size))
        has_pooled = self.snapshot.manifest["pooling"] is not None
        vector = query_vector(self.ranker.vector(query, has_pooled).numpy())
        # A hybrid score also needs BM25 for the passages that the vectors bring in.
        bm25_count = 2 * size if self.hybrid else from_bm25
        with ThreadPoolExecutor(1) as pool:
            bm25_search = pool.submit(self._bm25, query, bm25_count)
            nearest = self.snapshot.nearest(vector, self.conditions, size)
            bm25 = bm25_search.result()
        row_ids = dict.fromkeys(chain(islice(bm25, from_bm25), nearest))
        return list(row_ids)[:size], bm25

    def _bm25(self, query: Query, count: int) -> dict[int, float]:
        """Return the BM25 scores of the query's `count` best matches by row id, best first."""
        (reading,) = self.read([query.encoded.text])
        return self.snapshot.bm25(reading.keywords, self.conditions, count)

    def _scored(
        self,
        queries: Sequence[Query],
        rows: Scorable,
        bm25_scores: Sequence[dict[int, float]],
        best_bm25: float | None = None,
    ) -> Iterator[np.ndarray]:
        """Score `rows` for each query, and yield its array of scored passages without blank ones.

        `bm25_scores` has each query's scores by row id, best first. They are divided by
        `best_bm25`, or by the query's best score if that is None.
        """
        passages = np.zeros(len(rows.positions), self._no_passages().dtype)
        passages["position"], passages["vector"] = rows.positions, rows.spans.vectors.records
        passages["start"], passages["end"] = rows.spans.offsets.T
        if self.hybrid:
            coverages = self.ranker.coverages(queries, rows.spans).numpy()
            cosines = self.ranker.cosines(queries, rows.spans).numpy()
            row_ids = rows.row_ids.tolist()
        else:
            rank_scores = self.ranker.scores(queries, rows.spans).numpy()
        for number, (query, bm25) in enumerate(zip(queries, bm25_scores, strict=True)):
            if self.hybrid:
                matches = np.array([bm25.get(row, 0) for row in row_ids], np.float32)
                matches /= best_bm25 or next(iter(bm25.values()), 1)
                passages["score"] = hybrid.blended(
                    query, coverages[number], cosines[number], matches
                )
            else:
                passages["score"] = rank_scores[number]
            # A query without a known word can match only through BM25.
            is_match = (passages["score"] > 0) | (len(query.ids) > 0)
            yield passages[is_match & (passages["end"] > passages["start"])]


def _contenders(passages: np.ndarray, top_k: int, per_document: int) -> np.ndarray:
    """Sort and deduplicate passages, and keep only those that can still become hits."""
    passages = _best_first(passages)
    # Two shortlists may overlap. A start offset fits 32 bits, so this key identifies a passage.
    _, firsts = np.unique(passages["position"] << 32 | passages["start"], return_index=True)
    passages = passages.take(np.sort(firsts))
    # Feedback changes the scores of the leading passages, so any of them may become a hit.
    rescored = np.arange(min(len(passages), hybrid.RESCORED))
    return passages[np.union1d(rescored, _top_rows(passages, top_k, per_document))]


def _best_first(passages: np.ndarray) -> np.ndarray:
    """Sort passages by falling score. Ties go to the older document, then the earlier passage."""
    return passages.take(np.lexsort((passages["start"], passages["position"], -passages["score"])))


def _top_rows(passages: np.ndarray, top_k: int, per_document: int) -> np.ndarray:
    """Return the indices of the first `top_k` sorted passages, `per_document` from a document."""
    by_document = np.argsort(passages["position"], kind="stable")
    positions = passages["position"][by_document]
    ranks = np.arange(len(passages)) - positions.searchsorted(positions)  # within each document
    return np.sort(by_document[ranks < per_document])[:top_k]
