"""Choose the constants of `rank` and `select` again, on the validation splits."""

from unittest.mock import patch

import numpy as np

from eval.common import MINILM, parser, print_table
from eval.passages.tasks import RETRIEVAL, load, passage_task
from st_subspace.benchmark.methods.search import Searcher
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.metrics import of_orders
from st_subspace.passages import score, select
from st_subspace.passages.words import QueryWords

TASKS = (*RETRIEVAL, "financebench", "cosqa", "hotpotqa")
OF_THE_SCORE = {"BONUS": (0.6, 0.75, 0.9, 1), "IDF_POWER": (0, 0.5), "DAMPING": (0, 0.14)}
OF_THE_SCORE["COSINE_WEIGHT"] = 0, 0.4, 1
OF_THE_SPANS = {"RIDGE": (0.1, 1.0), "RIDGE_PER_TOKEN": (0.02,), "FINE_SHARE": (0.1, 0.4)}
OF_SELECT = {"LINK_WEIGHT": (0, 0.1, 0.3), "LINK_RANGE": ((0.2, 0.4), (0.4, 0.6))}
THRESHOLDS = (0.4, 0.45, 0.5, 0.55, 0.6, 0.65)


def figure(model, task, corpora):
    """The mean of ranking and, where it applies, of selecting. `corpora` keeps the spans."""
    searcher = Searcher(TokenStore(model), task, corpora=corpora)
    methods = ["rank", "select"] if task.needed else ["rank"]
    return 100 * np.mean([of_orders(task, searcher.search(method)[0]) for method in methods])


def settings(model, task):
    """Each constant is changed on its own."""
    corpora = {}
    for module, tried in ((score, OF_THE_SCORE), (select, OF_SELECT), (score, OF_THE_SPANS)):
        for name, value in ((name, value) for name, own in tried.items() for value in own):
            with patch.object(module, name, value):
                yield (
                    f"{name} {value}",
                    figure(model, task, {} if name in OF_THE_SPANS else corpora),
                )


def present_and_absent(model, task):
    """Of long query words: in a right passage that has them, and in a wrong one that does not."""
    encoder, packed = model.span_encoder(), model.encode_spans(task.documents).packed
    ranker = encoder.ranker()
    present, absent = [], []
    for query, right in zip(encoder.queries(task.queries, words=True), task.grades, strict=True):
        found = ranker.memberships(query.units, query.ids, packed)
        words = QueryWords(query)
        own = int(np.searchsorted(packed.owners, min(right)))
        for n, kept in ((own, present), ((own + len(found) // 2) % len(found), absent)):
            start, end = packed.places[n]
            text = task.documents[packed.owners[n]][start:end].lower()
            pairs = zip(words.words, words.memberships(found[n]).tolist(), strict=True)
            pairs = [(word, value) for word, value in pairs if len(word.word) > 4]
            kept += [value for word, value in pairs if (word.word.lower() in text) == (n == own)]
    return np.array(present), np.array(absent)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", default=TASKS)
    arguments.add_argument("--model", default=MINILM)
    options = arguments.parse_args()
    model, columns = load(options.model), []
    for name in options.tasks:
        task = passage_task(options.data, name, "validation")
        if name == "xquad":
            present, absent = present_and_absent(model, task)
            rows = (
                [t, 100 * np.mean(present >= t), 100 * np.mean(absent >= t)] for t in THRESHOLDS
            )
            print_table(["covered from", "% of present words", "% of absent words"], rows)
        columns.append(dict(settings(model, task)))
    rows = (
        [key, *(c[key] for c in columns), np.mean([c[key] for c in columns])] for key in columns[0]
    )
    print_table(["setting", *options.tasks, "mean"], rows)
