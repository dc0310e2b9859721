"""Stored spans and `select` beside cosine, BM25, MaxSim, MMR and a cross-encoder."""

from pathlib import Path
from unittest.mock import patch

import numpy as np

from eval.common import CROSS_ENCODER, MINILM, parser, print_table
from eval.passages.peers import Tokens
from eval.passages.tasks import SELECTION, TEST_ONLY, load, passage_task
from st_subspace import SubspaceJohnson
from st_subspace.benchmark.methods.search import Searcher
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.metrics import of_orders
from st_subspace.passages import score

SIZES = {"rank, 1 direction": 1, "rank, 32 directions": 32}
NO_BONUS, RERANKER = "rank, without exact matches", f"cross-encoder:{CROSS_ENCODER}"
CHEAP = ["cosine", "bm25", "blend"]
RANKING = [*SIZES, NO_BONUS, *CHEAP, "cosine, int8", "MaxSim", "MaxSim, 1 bit"]
SELECTING = ["rank", "cosine", "bm25", "mmr", "MaxSim", "MaxSim's union"]


def measure(model, task, methods):
    """For each method, each query's figure, and the bytes of a passage if it stores any."""
    tokens = Tokens(TokenStore(model), task)
    scorers = tokens.scorers()
    searcher = Searcher(tokens.store, task, "rank", 100 if task.needed else 20)
    passages = sum(map(len, tokens.documents)) / len(task.documents)
    for method in methods:
        if method in SIZES:
            store = TokenStore(SubspaceJohnson.attach(model, directions=SIZES[method]))
            orders, cost = Searcher(store, task).search("rank")
        elif method in scorers:
            orders, cost = [], {}
            for query, scores in enumerate(scorers[method]()):
                order = np.argsort(-scores, kind="stable").tolist()
                orders.append(task.without_itself(query, order))
        elif method == NO_BONUS:
            with patch.object(score, "BONUS", 0):
                orders, cost = Searcher(tokens.store, task, corpora=searcher.corpora).search("rank")
        else:
            orders, cost = searcher.search(method)
        size = tokens.sizes().get(method) or cost.get("bytes_per_document", 0) / passages
        yield method, (100 * np.array(of_orders(task, orders)), size)


def report(results):
    """The first method's lead is over the mean of the sets, with queries drawn within each."""
    generator, rows = np.random.default_rng(0), []
    (ours, *_) = methods = list(next(iter(results.values())))
    for method in methods:
        figures = [by_method[method][0].mean() for by_method in results.values()]
        leads = [by_method[ours][0] - by_method[method][0] for by_method in results.values()]
        drawn = np.mean(
            [generator.choice(gaps, (2000, len(gaps))).mean(1) for gaps in leads], axis=0
        )
        low, high = np.percentile(drawn, [2.5, 97.5])
        lead = f"{np.mean([gaps.mean() for gaps in leads]):+.1f} ({low:+.1f} to {high:+.1f})"
        sizes = [by_method[method][1] for by_method in results.values()]
        stored = [round(size) or "" for size in (np.mean(sizes), max(sizes))]
        rows.append([method, *stored, *figures, np.mean(figures), lead])
    print_table(
        ["method", "bytes a passage", "on the worst set", *results, "mean", "our lead"], rows
    )


def draw(results, path):
    from matplotlib.figure import Figure

    def point(method):
        sets = [
            (by_method[method][1], by_method[method][0].mean()) for by_method in results.values()
        ]
        return tuple(np.mean(sets, axis=0))

    axes = Figure(figsize=(6.4, 4), layout="constrained").subplots()
    ours = sorted(map(point, ["rank", *SIZES]))
    axes.plot(*zip(*ours, strict=True), "o-", label="rank, with 1, 10 and 32 directions")
    for method in ("cosine", "cosine, int8", "MaxSim", "MaxSim, 1 bit"):
        axes.plot(*point(method), "s", color="black")
        axes.annotate(method, point(method), (0, 7), textcoords="offset points", ha="center")
    axes.axhline(point("blend")[1], color="grey", linestyle=":", label="BM25 + cosine")
    axes.set(xscale="log", xlabel="bytes a passage", ylabel=f"mean nDCG@10 of {len(results)} sets")
    axes.margins(0.12)
    axes.legend(loc="lower right")
    axes.figure.savefig(path, dpi=110)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default=MINILM)
    arguments.add_argument("--dtype", default="float32")
    arguments.add_argument("--split", default="test")
    arguments.add_argument("--tasks", nargs="+", default=TEST_ONLY, help="all of one kind")
    arguments.add_argument("--few-peers", action="store_true", help="only cosine and BM25")
    arguments.add_argument("--cross-encoder", action="store_true", help="add it, on the top 20")
    arguments.add_argument("--picture", type=Path, help="of quality against bytes")
    options = arguments.parse_args()
    ours, peers = ("select", SELECTING) if options.tasks[0] in SELECTION else ("rank", RANKING)
    methods = [ours, *(CHEAP if options.few_peers else peers), *[RERANKER] * options.cross_encoder]
    model = load(options.model, options.dtype)
    tasks = ((name, passage_task(options.data, name, options.split)) for name in options.tasks)
    results = {name: dict(measure(model, task, methods)) for name, task in tasks}
    report(results)
    if options.picture:
        draw(results, options.picture)
