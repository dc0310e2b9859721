"""The README's table. Without --data, each row downloads its own."""

import warnings

import numpy as np
from sentence_transformers import SentenceTransformer

from eval.augment.accuracy import gender, geneval_misses
from eval.augment.rewriting import nlpaug, one_way
from eval.common import MINILM, parser, print_table, read_rows
from st_subspace import SubspaceJohnson
from st_subspace.benchmark.data import downloads
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.runner import Runner
from st_subspace.benchmark.tasks import find_tasks

# A row's title, our method, and its peers. Cosine has a column of its own.
ROWS = {
    "BERT": (
        "sentence similarity on STS-7 with plain BERT, Spearman",
        "subspace-johnson",
        ["bertscore"],
    ),
    "STS-7": ("sentence similarity on STS-7, Spearman", "subspace-johnson", ["bertscore"]),
    "SciFact": ("`rank` on SciFact, nDCG@10", "rank", ["bm25", "blend", "maxsim"]),
    "NFCorpus": ("`rank` on NFCorpus, nDCG@10", "rank", ["bm25", "blend", "maxsim"]),
    "Chroma": (
        "% of the answer that `select` keeps in 300 tokens",
        "select",
        ["blend", "cross-encoder"],
    ),
}
NAMES = {
    "bertscore": "BERTScore",
    "bm25": "BM25",
    "blend": "BM25 + cosine",
    "maxsim": "MaxSim",
    "cross-encoder": "a cross-encoder",
}


def loaded(name, data):
    return [named.loaded(data, "test", steps=0).task for named in find_tasks([name], data, "test")]


def compared(runner, name, data):
    title, ours, peers = ROWS[name]
    methods = [ours, "cosine", *peers]
    if name == "BERT":  # the thesis's case: an encoder that was not tuned for similarity
        runner, name = Runner(TokenStore(SubspaceJohnson("google-bert/bert-base-uncased"))), "STS-7"
    results = [list(runner.run(name, task, methods)) for task in loaded(name, data)]
    means = np.mean(
        [[100 * result["main_score"] for result in task_results] for task_results in results],
        axis=0,
    )
    peer = means[2:].argmax()
    return row(title, *means[:2], means[2 + peer], NAMES[peers[peer]])


def rewrites(data):
    rows = read_rows((data / "rewrites" if data else downloads.geneval()) / "geneval_test.jsonl")
    tools = gender()[:2], [nlpaug(one_way(forward)) for forward in (True, False)]
    ours, peer = (100 - 50 * len(geneval_misses(*tool, rows)) / len(rows) for tool in tools)
    title = "% of gender swaps that equal people's on MT-GenEval"
    return row(title, ours, None, peer, "nlpaug with our words")


def bias_left(runner, data):
    (task,) = loaded("GenEvalShift", data)
    before, after = runner.run("", task, ["cosine", "symmetric"])
    model, flip = SentenceTransformer(MINILM), nlpaug(one_way(True) | one_way(False))
    sides = (
        model.encode(texts) + model.encode(flip(texts)) for texts in (list(task.rows), task.texts)
    )
    peer = task.shifts(model.similarity(*sides).numpy()).mean() / before["shift"]
    title = "% of a ranker's gender shift that `symmetric` leaves there"
    return row(title, 100 * after["left"], 100, 100 * peer, "the same with nlpaug's flips", min)


def row(title, ours, cosine, peer, name, best=max):
    figures = [figure and round(float(figure), 1) for figure in (ours, cosine, peer)]
    winner = best(figure for figure in figures if figure is not None)
    cells = [
        "" if figure is None else f"**{figure}**" if figure == winner else str(figure)
        for figure in figures
    ]
    return title, *cells[:2], f"{cells[2]}, {name}"


if __name__ == "__main__":
    every = [*ROWS, "rewrites", "symmetric"]
    arguments = parser(__doc__, needs_data=False)
    arguments.add_argument("--rows", nargs="+", choices=every, default=every)
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", ".* empty")
    runner, data = Runner(TokenStore(SubspaceJohnson(MINILM))), options.data
    others = {"rewrites": lambda: rewrites(data), "symmetric": lambda: bias_left(runner, data)}
    rows = (others[n]() if n in others else compared(runner, n, data) for n in options.rows)
    print_table(["job", "ours", "cosine", "strongest other peer"], rows)
