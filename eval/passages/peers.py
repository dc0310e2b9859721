"""Peers that the runner lacks, as its plug-ins: each gives every query's scores, by position."""

from functools import cached_property

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch.nn.functional import normalize

from st_subspace.benchmark.methods.corpus import best_of_passages, encoded_passages
from st_subspace.benchmark.methods.peers import Bm25
from st_subspace.geometry.directions import dequantised, quantised
from st_subspace.passages.blob import short_ids
from st_subspace.passages.score import with_exact_matches


def bm25_and_cosine(searcher):
    """The sum of their z-scores."""

    def z(scores):
        return (scores - scores.mean()) / (scores.std() or 1)

    task = searcher.task
    lexical = task.of_candidates(map(Bm25(task.documents).scores, task.queries))
    dense = searcher.corpus("cosine").rankings(task.queries, task.candidates, None)
    for bm25, (positions, cosines) in zip(lexical, dense, strict=True):
        yield z(bm25) + z(cosines[positions.argsort()])


class MaxSim:
    """ColBERT's score on one task, without special tokens. Its variants share the encoding."""

    def __init__(self, store, task):
        self.store, self.task = store, task

    @cached_property
    def documents(self):
        return encoded_passages(self.store, self.task.documents)

    @cached_property
    def queries(self):
        return self.store.encode(self.task.queries, "query")

    @cached_property
    def _units(self):
        return [normalize(p.tokens[~p.special]) for own in self.documents for p in own]

    @cached_property
    def _trees(self):
        return [linkage(units.numpy(), "ward") if len(units) > 1 else None for units in self._units]

    @cached_property
    def _spans(self):
        return self.store.model.encode_spans(self.task.documents)

    def scores(self, _searcher, clusters=None, *, exact=False):
        """On all tokens, or on Ward's `clusters` in 8 bits. `exact` adds our term for equal ids."""
        matches = self._matches(self._clusters(clusters) if clusters else self._units)
        if exact:
            ids = (short_ids(query.ids[~query.special]) for query in self.queries)
            pairs = zip(matches, ids, strict=True)
            matches = [with_exact_matches(found, own, self._spans.packed) for found, own in pairs]
        by_passage = torch.stack([found.mean(1) for found in matches]).numpy()
        sizes = list(map(len, self.documents))
        return self.task.of_candidates(best_of_passages(by_passage, sizes))

    def union(self, _searcher):
        """The best passage first, and then the one that covers the query best together with it."""
        owners = np.repeat(np.arange(len(self.documents)), list(map(len, self.documents)))
        for found, own in zip(self._matches(self._units), self.task.candidates, strict=True):
            rows = np.flatnonzero(np.isin(owners, own))
            first = rows[int(found[rows].mean(1).argmax())]
            second = rows[int(found[rows].maximum(found[first]).mean(1).argmax())]
            scores = np.zeros(len(own))
            scores[own.index(owners[second])] = 1
            scores[own.index(owners[first])] = 2
            yield scores

    def kilobytes(self):
        """Of a passage's tokens, in float16."""
        return np.mean([2 * p.tokens.numel() for own in self.documents for p in own]) / 1000

    def _matches(self, passages):
        """For each query, (passages, tokens): the cosine of each token's nearest vector."""
        tokens = [normalize(query.tokens[~query.special]) for query in self.queries]
        every = torch.cat(tokens).T
        best = [(own @ every).amax(0) if len(own) else every[0] * 0 for own in passages]
        return torch.stack(best).split(list(map(len, tokens)), dim=1)

    def _clusters(self, count):
        for units, tree in zip(self._units, self._trees, strict=True):
            if tree is not None:
                labels = torch.from_numpy(fcluster(tree, count, "maxclust")).long() - 1
                sums = torch.zeros(int(labels.max()) + 1, units.shape[1])
                units = normalize(sums.index_add_(0, labels, units))
            yield torch.from_numpy(dequantised(*quantised(units)))
