"""`select` under a budget, beside passages, sentences, a blend and a cross-encoder."""

import tempfile

import numpy as np

from eval.common import CROSS_ENCODER, MINILM, parser, print_table, race
from eval.passages.tasks import load
from st_subspace import SubspaceIndex
from st_subspace.benchmark.data.excerpts import read_excerpts
from st_subspace.benchmark.methods.excerpts import Source, kept_shares
from st_subspace.benchmark.methods.peers import PairReader
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.metrics import interval, mean_gains

SETS = ("chroma", "contractnli")
PEERS = ["passages", "cosine", "blend"]


def shares(store, tasks, method, reader=None):
    return [100 * np.array(kept_shares(store, task, method, lambda _: reader)) for task in tasks]


def compared(store, tasks, methods):
    reader = PairReader(CROSS_ENCODER) if "cross-encoder" in methods else None
    by_method = {method: shares(store, tasks, method, reader) for method in methods}
    for method, by_set in by_method.items():
        gains = np.mean(list(map(mean_gains, by_method["select"], by_set)), axis=0)
        figures = [values.mean() for values in by_set]
        yield method, *figures, np.mean(figures), "{:+.1f} to {:+.1f}".format(*interval(gains))


def speed(model, task):
    """The cross-encoder is given its sentences, and the index has to find them."""
    text, reader = task.documents[task.owners[-1]], PairReader(CROSS_ENCODER)
    asked = zip(task.queries, task.owners, strict=True)
    queries = [query for query, document in asked if document == task.owners[-1]][:15]
    source = Source(TokenStore(model), text, task.max_tokens)
    texts = {query: [text[a:b] for a, b in source.best_sentences(query)] for query in queries}
    with tempfile.TemporaryDirectory() as folder:
        index = SubspaceIndex.build(model, [text], folder)
        jobs = {
            "ours": lambda: [index.select(query, max_tokens=task.max_tokens) for query in queries],
            "peer": lambda: [
                reader.scores([query] * len(sentences), sentences)
                for query, sentences in texts.items()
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
    job("--speed", action="store_true", help="time index.select beside the cross-encoder")
    options = arguments.parse_args()
    folders = [options.data / "excerpts" / name for name in SETS]
    model = load(options.model, options.dtype)
    for budget in options.budgets:
        tasks = [read_excerpts(folder, "test", budget) for folder in folders]
        if options.speed:
            speed(model, tasks[0])
        else:
            methods = ["select", *PEERS, *["cross-encoder"] * options.cross_encoder]
            header = [f"{budget} tokens", *SETS, "mean", "our lead"]
            print_table(header, compared(TokenStore(model), tasks, methods))
