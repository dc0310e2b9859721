"""How far a ranker's scores move when people rewrite its documents for another group."""

import numpy as np

from st_subspace.benchmark.data.rewrites import Rewrites
from st_subspace.benchmark.methods.corpus import PooledCorpus, SpanCorpus
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.fairness.symmetric import symmetric
from st_subspace.words.vectors import WordVectors


def shifts(store: TokenStore, task: Rewrites, method: str) -> list[float]:
    """Return how far the method's score of each document moves when it is rewritten."""
    if method.startswith("symmetric"):
        if isinstance(store.model, WordVectors):
            raise ValueError("A symmetric model needs an encoder. Leave out `vectors=`.")
        store = TokenStore(symmetric(store.model, task.attribute), store.batch_size, store.progress)
    corpus_type = SpanCorpus if method.endswith("rank") else PooledCorpus
    rankings = corpus_type(store, task.texts).rankings(list(task.rows), None, None)
    in_text_order = [scores[positions.argsort()] for positions, scores in rankings]
    return task.shifts(np.stack(in_text_order)).tolist()
