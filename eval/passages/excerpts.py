"""`select` under a budget, beside passages, sentences, a blend and a cross-encoder."""

import tempfile
from unittest.mock import patch

import numpy as np

from eval.common import CROSS_ENCODER, MINILM, parser, print_table, race
from eval.passages.tasks import load
from st_subspace import SubspaceIndex
from st_subspace.benchmark.data.excerpts import read_excerpts
from st_subspace.benchmark.methods.excerpts import Source, kept_shares
from st_subspace.benchmark.methods.peers import PairReader
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.metrics import interval, mean_gains
from st_subspace.passages import excerpts

SETS = ("chroma", "contractnli")
PEERS = ["passages", "cosine", "blend"]
TRIED = {
    "PASSAGE_WEIGHT": (0, 1),
    "COSINE_WEIGHT": (0, 1),
    "GAIN_WEIGHT": (0, 2),
    "INHERITED_SHARE": (0, 0.5),
    "WEAK_PASSAGE_PENALTY": (0, 1),
    "SPREAD_POWER": (0, 1),
    "LEAST_RELEVANCE": (0, 0.85),
    "SUBSTITUTE_SHARE": (0, 0.8),
    "LEAST_SHARE": (0, 0.8),
}


def shares(store, tasks, method, reader=None):
    return [100 * np.array(kept_shares(store, task, method, lambda _: reader)) for task in tasks]


def compared(store, tasks, methods):
    reader = PairReader(CROSS_ENCODER) if "cross-encoder" in methods else None
    found = {method: shares(store, tasks, method, reader) for method in methods}
    for method, own in found.items():
        gains = np.mean(list(map(mean_gains, found["select"], own)), axis=0)
        figures = [values.mean() for values in own]
        yield method, *figures, np.mean(figures), "{:+.1f} to {:+.1f}".format(*interval(gains))


def constants(store, tasks):
    yield "the defaults", "", *map(np.mean, shares(store, tasks, "select"))
    for name, values in TRIED.items():
        for value in values:
            with patch.object(excerpts, name, value):
                yield name, value, *map(np.mean, shares(store, tasks, "select"))


def speed(model, task):
    """The cross-encoder is given its sentences, and the index has to find them."""
    text, reader = task.documents[task.owners[-1]], PairReader(CROSS_ENCODER)
    queries = [q for q, n in zip(task.queries, task.owners, strict=True) if n == task.owners[-1]][
        :15
    ]
    source = Source(TokenStore(model), text, task.max_tokens)
    texts = {query: [text[a:b] for a, b in source.best_sentences(query)] for query in queries}
    with tempfile.TemporaryDirectory() as folder:
        index = SubspaceIndex.build(model, [text], folder)
        jobs = {
            "ours": lambda: [index.select(query, max_tokens=task.max_tokens) for query in queries],
            "peer": lambda: [
                reader.scores([query] * len(own), own) for query, own in texts.items()
            ],
        }
        seconds = race(jobs, 3)
    print(f"The cross-encoder takes {seconds['peer'] / seconds['ours']:.2f} times as long.")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default=MINILM)
    arguments.add_argument("--dtype", default="float32")
    arguments.add_argument("--budgets", type=int, nargs="+", default=[100, 300])
    job = arguments.add_mutually_exclusive_group().add_argument
    job("--cross-encoder", action="store_true", help="add it to the peers")
    job("--choose", action="store_true", help="compare the constants on the validation splits")
    job("--speed", action="store_true", help="time index.select beside the cross-encoder")
    options = arguments.parse_args()
    folders = [options.data / "excerpts" / name for name in SETS]
    model, split = load(options.model, options.dtype), "validation" if options.choose else "test"
    for budget in options.budgets:
        tasks = [read_excerpts(folder, split, budget) for folder in folders]
        if options.speed:
            speed(model, tasks[0])
        elif options.choose:
            print_table([f"{budget} tokens", "value", *SETS], constants(TokenStore(model), tasks))
        else:
            methods = ["select", *PEERS, *["cross-encoder"] * options.cross_encoder]
            header = [f"{budget} tokens", *SETS, "mean", "our lead"]
            print_table(header, compared(TokenStore(model), tasks, methods))
