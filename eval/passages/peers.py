"""Peers that the `eval` command lacks. Each gives every query's scores, by position."""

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
        return [passage for document in self.documents for passage in document]

    @cached_property
    def _queries(self):
        return self.store.encode(self.task.queries, "query")

    def scorers(self):
        return {
            "MaxSim": self.maxsim,
            "MaxSim, 1 bit": partial(self.maxsim, signs=True),
            "MaxSim's union": self.union,
            "cosine, int8": self.int8_cosine,
        }

    def sizes(self):
        """Bytes of a passage. Plain MaxSim keeps float16."""
        values = np.mean([passage.tokens[~passage.special].numel() for passage in self._passages])
        dim = len(self._passages[0].pooled)
        return {"MaxSim": 2 * values, "MaxSim, 1 bit": values / 8, "cosine, int8": dim}

    def maxsim(self, signs=False):
        return self._by_document(torch.stack([cosines.mean(1) for cosines in self._matches(signs)]))

    def int8_cosine(self):
        """Each dimension has its own range, as in sentence-transformers."""
        sides = self._queries, self._passages
        queries, vectors = (
            normalize(torch.stack([text.pooled for text in texts])) for texts in sides
        )
        low, step = vectors.amin(0), (vectors.amax(0) - vectors.amin(0)) / 255
        return self._by_document(queries @ (low + step * ((vectors - low) / step).round()).T)

    def union(self):
        """The best passage first, and then the one that covers the query best together with it."""
        owners = np.repeat(np.arange(len(self.documents)), list(map(len, self.documents)))
        for cosines, candidates in zip(self._matches(), self.task.candidates, strict=True):
            rows = np.flatnonzero(np.isin(owners, candidates))
            first = rows[int(cosines[rows].mean(1).argmax())]
            second = rows[int(cosines[rows].maximum(cosines[first]).mean(1).argmax())]
            scores = np.zeros(len(candidates))
            scores[candidates.index(owners[second])] = 1
            scores[candidates.index(owners[first])] = 2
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
            vectors = passage.tokens[~passage.special] - centres[1]
            vectors = normalize(vectors.sign() if signs else vectors)
            best.append((vectors @ every).amax(0) if len(vectors) else every[0] * 0)
        return torch.stack(best).split(list(map(len, tokens)), dim=1)
