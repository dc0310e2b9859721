"""Peers that the runner lacks, as its plug-ins: each gives every query's scores, by position."""

from functools import cached_property, partial

import numpy as np
import torch
from torch.nn.functional import normalize

from st_subspace.benchmark.methods.corpus import best_of_passages, encoded_passages


class Tokens:
    """Peers that share one encoding of a task. MaxSim leaves out special tokens."""

    def __init__(self, store, task):
        self.store, self.task = store, task

    @cached_property
    def documents(self):
        return encoded_passages(self.store, self.task.documents)

    @cached_property
    def _passages(self):
        return [passage for own in self.documents for passage in own]

    @cached_property
    def _queries(self):
        return self.store.encode(self.task.queries, "query")

    def plugins(self):
        return {
            "MaxSim": self.maxsim,
            "MaxSim, 1 bit": partial(self.maxsim, signs=True),
            "MaxSim's union": self.union,
            "cosine, int8": self.int8_cosine,
        }

    def sizes(self):
        """Bytes of a passage. Plain MaxSim keeps float16."""
        values = np.mean([one.tokens[~one.special].numel() for one in self._passages])
        dim = len(self._passages[0].pooled)
        return {"MaxSim": 2 * values, "MaxSim, 1 bit": values / 8, "cosine, int8": dim}

    def maxsim(self, _searcher, signs=False):
        return self._by_document(torch.stack([found.mean(1) for found in self._matches(signs)]))

    def int8_cosine(self, _searcher):
        """Each dimension has its own range, as in sentence-transformers."""
        sides = self._queries, self._passages
        queries, vectors = (normalize(torch.stack([one.pooled for one in own])) for own in sides)
        low, step = vectors.amin(0), (vectors.amax(0) - vectors.amin(0)) / 255
        return self._by_document(queries @ (low + step * ((vectors - low) / step).round()).T)

    def union(self, _searcher):
        """The best passage first, and then the one that covers the query best together with it."""
        owners = np.repeat(np.arange(len(self.documents)), list(map(len, self.documents)))
        for found, own in zip(self._matches(), self.task.candidates, strict=True):
            rows = np.flatnonzero(np.isin(owners, own))
            first = rows[int(found[rows].mean(1).argmax())]
            second = rows[int(found[rows].maximum(found[first]).mean(1).argmax())]
            scores = np.zeros(len(own))
            scores[own.index(owners[second])] = 1
            scores[own.index(owners[first])] = 2
            yield scores

    def _by_document(self, scores):
        sizes = list(map(len, self.documents))
        return self.task.of_candidates(best_of_passages(scores.float().numpy(), sizes))

    def _matches(self, signs=False):
        """For each query, (passages, tokens): the cosine of each token's nearest vector.

        Tokens are centred like ours before their `signs` are taken, which would else be alike.
        """
        ranker = self.store.model.span_encoder().ranker()
        centres = (ranker.query_centre.token, ranker.document_centre.token) if signs else (0, 0)
        tokens = [normalize(query.tokens[~query.special] - centres[0]) for query in self._queries]
        every, best = torch.cat(tokens).T, []
        for passage in self._passages:
            own = passage.tokens[~passage.special] - centres[1]
            own = normalize(own.sign() if signs else own)
            best.append((own @ every).amax(0) if len(own) else every[0] * 0)
        return torch.stack(best).split(list(map(len, tokens)), dim=1)
