"""Find the passages for a query: among a shortlist by vectors and words, or among all."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from st_subspace.geometry.tokens import as_tensor
from st_subspace.passages.score import Query, Ranker, blended
from st_subspace.passages.spans import Spans
from st_subspace.search.table import SCORED, Conditions, Scorable, Snapshot, query_vector
from st_subspace.search.where import among

BEST_PASSAGE = np.dtype([("position", "i8"), ("score", "f4"), ("start", "i8"), ("end", "i8")])
WORD_SHARE = 0.6  # of a shortlist, at most
_POOLED = ["position", "spans"]


@dataclass(frozen=True)
class Finder:
    """With a `size` of None, or with no more passages than that, all of them are scored."""

    snapshot: Snapshot
    ranker: Ranker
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

        def pool(parts: Iterable[pa.Table]) -> tuple[list[int], Spans]:
            rows = [row for part in parts for row in part.to_pylist()]
            rows.sort(key=lambda row: row["position"])  # ties go to the older document
            with self.snapshot.reading():
                spans = Spans.from_bytes(row["spans"] for row in rows)
            return [row["position"] for row in rows], spans

        if self._is_exhaustive:
            whole = pool(self.snapshot.scan(self.conditions, _POOLED))
            return (whole for _ in queries)
        shortlists = (self._shortlist(query)[0] for query in queries)
        return (pool([self.snapshot.take(own, _POOLED)]) for own in shortlists)

    @cached_property
    def _count(self) -> int:
        return self.snapshot.count(self.conditions)

    @property
    def _is_exhaustive(self) -> bool:
        return self.size is None or self._count <= self.size

    def _scanned(self, queries: Sequence[Query], top_k: int, per_document: int) -> list[np.ndarray]:
        count = self._count if self.hybrid else 0
        words = [self._matching(query, count) if count else {} for query in queries]
        kept = [[np.zeros(0, BEST_PASSAGE)] for _ in queries]
        for part in self.snapshot.scan(self.conditions, SCORED):
            with self.snapshot.reading():
                rows = Scorable.of(part, self.snapshot.manifest["dim"])
            for parts, found in zip(kept, self._scored(queries, rows, words), strict=True):
                parts.append(found)
                if sum(map(len, parts)) > 4 * top_k:
                    parts[:] = [_top(parts, top_k, per_document)]
        return [_top(parts, top_k, per_document) for parts in kept]

    def _shortlisted(self, query: Query, top_k: int, per_document: int) -> np.ndarray:
        """A few long documents can fill a shortlist. Then another is made without them."""
        finder, parts = self, [np.zeros(0, BEST_PASSAGE)]
        done: set[int] = set()
        most = None  # the best BM25 of the first shortlist, which scales them all
        while True:
            row_ids, words = finder._shortlist(query)
            if not row_ids:
                return _top(parts, top_k, per_document)
            rows = self.snapshot.scorable(row_ids)
            most = most or max(words.values(), default=None)
            parts += self._scored([query], rows, [words], most)
            best = _top(parts, top_k, per_document)
            if len(best) == top_k:
                return best
            hits, seen = Counter(best["position"].tolist()), set(rows.positions.tolist())
            done |= {n for n in seen if hits[n] in (0, per_document)} or seen
            finder = replace(self, conditions=[*self.conditions, f"NOT {among(done)}"])

    def _shortlist(self, query: Query) -> tuple[list[int], dict[int, float]]:
        """Row ids, and BM25 by row id."""
        size = self.size or 0
        share = max(1, int(WORD_SHARE * size))
        vector = query_vector(query.mean_direction())
        with ThreadPoolExecutor(1) as pool:
            matching = pool.submit(self._matching, query, 2 * size if self.hybrid else share)
            near, words = self.snapshot.nearest(vector, self.conditions, size), matching.result()
        return list(dict.fromkeys(chain(islice(words, share), near)))[:size], words

    def _matching(self, query: Query, count: int) -> dict[int, float]:
        return self.snapshot.matching(query.encoded.text, self.conditions, count)

    def _scored(
        self,
        queries: Sequence[Query],
        rows: Scorable,
        words: Sequence[dict[int, float]],
        most: float | None = None,
    ) -> Iterator[np.ndarray]:
        """`words` has each query's BM25 by row id, best first. Blank passages are left out."""
        found = np.zeros(len(rows.positions), BEST_PASSAGE)
        found["position"] = rows.positions
        found["start"], found["end"] = rows.spans.places.T
        if self.hybrid:
            vectors, row_ids = as_tensor(rows.vectors).float().numpy(), rows.row_ids.tolist()
        all_scores = self.ranker.scores(queries, rows.spans).numpy()
        for query, scores, bm25 in zip(queries, all_scores, words, strict=True):
            if self.hybrid:
                matches = np.array([bm25.get(row, 0) for row in row_ids], np.float32)
                matches /= most or next(iter(bm25.values()), 1)
                scores = blended(query, scores, vectors @ query.mean_direction(), matches)
            found["score"] = scores
            # A query without a known word can match only through BM25.
            yield found[(found["end"] > found["start"]) & ((scores > 0) | (len(query.ids) > 0))]


def _top(parts: list[np.ndarray], top_k: int, per_document: int) -> np.ndarray:
    found = np.concatenate(parts)
    found = found[np.lexsort((found["start"], found["position"], -found["score"]))]
    firsts = np.unique(found[["position", "start"]], return_index=True)[1]  # of several shortlists
    found = found[np.sort(firsts)]
    by_document = np.argsort(found["position"], kind="stable")
    positions = found["position"][by_document]
    places = np.arange(len(found)) - positions.searchsorted(positions)  # within its document
    return found[np.sort(by_document[places < per_document])[:top_k]]
