"""Stored spans and `select` beside cosine, BM25, MaxSim, MMR and a cross-encoder."""

import tempfile
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from eval.common import CROSS_ENCODER, E5, MINILM, parser, print_table
from eval.passages.peers import MaxSim, bm25_and_cosine
from eval.passages.tasks import RERANKING, RETRIEVAL, SELECTION, passage_task
from st_subspace import SubspaceJohnson
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.runner import Runner

SIZES = (8, 16, 32)


def peers(name, maxsim):
    """The names of the runner's own methods, and the plug-ins."""
    methods, plugins = ["bm25"], {"MaxSim": maxsim.scores}
    if name in RETRIEVAL:
        plugins["BM25 + cosine"] = bm25_and_cosine
        for size in SIZES:
            plugins[f"clusters, {size}"] = partial(maxsim.scores, clusters=size)
            plugins[f"clusters and ids, {size}"] = partial(maxsim.scores, clusters=size, exact=True)
    if name in SELECTION:
        methods.append("mmr")
        plugins["MaxSim's union"] = maxsim.union
    if name == "hotpotqa":
        methods.append(f"cross-encoder:{CROSS_ENCODER}")
    return methods, plugins


def compare(model, name, task, cache, *, with_peers):
    """The results by method, and with the peers also the kB of a passage. Ours is the baseline."""
    store, sizes = TokenStore(model), {}
    maxsim = MaxSim(store, task)
    others, plugins = peers(name, maxsim) if with_peers else ([], {})
    methods = ["select"] * (name in SELECTION) + ["rank", "cosine", *others, *plugins]
    runner = Runner(store, cache, methods[0], plugins=plugins)
    results = {result["method"]: result for result in runner.run(name, task, methods)}
    if with_peers and name in RETRIEVAL:
        for size in SIZES:
            smaller = TokenStore(SubspaceJohnson.attach(model, directions=size))
            (results[f"rank, {size}"],) = replace(runner, store=smaller).run(name, task, ["rank"])
        passages = np.mean(list(map(len, maxsim.documents)))
        for method in ("cosine", *(f"rank, {size}" for size in SIZES)):
            sizes[method] = results[method]["bytes_per_document"] / passages / 1000
        sizes["MaxSim"] = maxsim.kilobytes()
    return results, sizes


def report(name, results):
    rows = []
    for method, result in results.items():
        lead = ""
        if "gain" in result:
            high, low = (-100 * end for end in result["interval"])
            lead = f"{-100 * result['gain']:+.1f} ({low:+.1f} to {high:+.1f})"
        size = result.get("bytes_per_document")
        rows.append([method, 100 * result["main_score"], lead, size / 1000 if size else ""])
    print_table([name, "figure", "our lead (95%)", "kB a document"], rows)


def draw(results, sizes, path):
    """`sizes` has the mean kB of a passage for each method."""
    from matplotlib.figure import Figure

    def mean(method):
        return 100 * np.mean([results[name][method]["main_score"] for name in RETRIEVAL])

    axes = Figure(figsize=(6.4, 4), layout="constrained").subplots()
    lines = {
        "rank": "stored spans",
        "clusters and ids": "MaxSim on clusters, with our term for equal tokens",
        "clusters": "MaxSim on clusters",
    }
    for method, label in lines.items():
        points = [(sizes[f"rank, {size}"], mean(f"{method}, {size}")) for size in SIZES]
        axes.plot(*zip(*points, strict=True), "o-", label=label)
    for method in ("cosine", "MaxSim"):
        axes.plot(sizes[method], mean(method), "s", color="black")
        axes.annotate(method, (sizes[method], mean(method)), (-14, 7), textcoords="offset points")
    axes.axhline(mean("bm25"), color="grey", linestyle=":", label="BM25")
    axes.set(xscale="log", xlabel="kB a passage", ylabel="mean nDCG@10 of three sets")
    axes.margins(0.1)
    axes.legend(loc="lower right")
    axes.figure.savefig(path, dpi=110)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default=MINILM)
    arguments.add_argument("--dtype", default="float32")
    arguments.add_argument("--split", default="test")
    arguments.add_argument("--tasks", nargs="+", default=[*RETRIEVAL, *RERANKING, *SELECTION])
    arguments.add_argument("--cache", type=Path, help="a folder to keep finished results in")
    arguments.add_argument("--no-peers", action="store_true", help="only ours and cosine")
    arguments.add_argument("--picture", type=Path, help="of quality against bytes")
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", ".* empty")
    prompts = {"query": "query: ", "document": "passage: "} if options.model == E5 else None
    model = SubspaceJohnson(options.model, prompts=prompts, model_kwargs={"dtype": options.dtype})
    with_peers, results, sizes = options.model == MINILM and not options.no_peers, {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.tasks:
            task, cache = passage_task(options.data, name, options.split), options.cache or scratch
            results[name], sizes[name] = compare(model, name, task, cache, with_peers=with_peers)
            report(name, results[name])
    if all(sizes.get(name) for name in RETRIEVAL):
        means = {m: np.mean([sizes[name][m] for name in RETRIEVAL]) for m in sizes[RETRIEVAL[0]]}
        print_table(["method", "kB a passage"], means.items())
        if options.picture:
            draw(results, means, options.picture)
