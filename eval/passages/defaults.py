"""Choose the constants of `rank` and `select` again, on the validation splits."""

import warnings
from itertools import product
from unittest.mock import patch

import numpy as np

from eval.common import MINILM, parser, print_table
from eval.passages.tasks import RERANKING, RETRIEVAL, SELECTION, passage_task
from st_subspace import SubspaceJohnson
from st_subspace.benchmark.methods.search import Searcher
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.metrics import of_orders
from st_subspace.passages import score, select

RIDGES = ((0.3, 0.005), (0.1, 0.005), (1.0, 0.005), (0.3, 0.02))
TERMS = tuple(product((0.0, 0.25, 0.4, 0.55), (0.0, 0.07, 0.15)))
LINKS = (0.0, 0.1, 0.15, 0.2, 0.3)
RELEVANCES = ((0.0, 0.01), (0.2, 0.4), (0.3, 0.5), (0.4, 0.6))
THRESHOLDS = (0.4, 0.45, 0.5, 0.55, 0.6, 0.65)


def figure(model, task, corpora):
    """The mean of ranking and, where it applies, of selecting. `corpora` keeps the spans."""
    searcher = Searcher(TokenStore(model), task, corpora=corpora)
    methods = ["rank", "select"] if task.needed else ["rank"]
    return 100 * np.mean([of_orders(task, searcher.search(method)[0]) for method in methods])


def settings(model, task):
    corpora = {}
    for exact, damping in TERMS:
        with patch.multiple(score, EXACT=exact, DAMPING=damping):
            yield f"exact {exact}, damping {damping}", figure(model, task, corpora)
    for link in LINKS:
        with patch.object(select, "LINK", link):
            yield f"link {link}", figure(model, task, corpora)
    for relevant in RELEVANCES:
        with patch.object(select, "RELEVANT", relevant):
            yield f"links count from {relevant}", figure(model, task, corpora)
    for ridge, per_token in RIDGES:
        with patch.multiple(score, RIDGE=ridge, RIDGE_PER_TOKEN=per_token):
            yield f"ridge {ridge} + {per_token} n", figure(model, task, {})  # it changes the spans


def word_memberships(model, task):
    """Of long query words: in a right passage that has them, and in a wrong one that does not."""
    encoder, packed = model.span_encoder(), model.encode_spans(task.documents).packed
    ranker = encoder.ranker()
    present, absent = [], []
    for query, right in zip(encoder.queries(task.queries, words=True), task.grades, strict=True):
        found = ranker.memberships(query.units, query.ids, packed)
        words = [word for word in select.query_words(query) if len(word.word) > 4]
        own = int(np.searchsorted(packed.owners, min(right)))
        for n, kept in ((own, present), ((own + len(found) // 2) % len(found), absent)):
            start, end = packed.places[n]
            text = task.documents[packed.owners[n]][start:end].lower()
            values = select.word_memberships(found[n], query, words)
            pairs = zip(words, values, strict=True)
            kept += [value for word, value in pairs if (word.word.lower() in text) == (n == own)]
    return np.array(present), np.array(absent)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", default=[*RETRIEVAL, *RERANKING, *SELECTION])
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", ".* empty")
    model, columns = SubspaceJohnson(MINILM), []
    for name in options.tasks:
        task = passage_task(options.data, name, "validation")
        if name == "xquad":
            present, absent = word_memberships(model, task)
            rows = (
                [t, 100 * np.mean(present >= t), 100 * np.mean(absent >= t)] for t in THRESHOLDS
            )
            print_table(["covered from", "% of present words", "% of absent words"], rows)
        columns.append(dict(settings(model, task)))
    rows = (
        [key, *(c[key] for c in columns), np.mean([c[key] for c in columns])] for key in columns[0]
    )
    print_table(["setting", *options.tasks, "mean"], rows)
