"""Set expansion on the concept sets, and the speed of queries and of a first build."""

import tempfile
from itertools import product

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from eval.common import MINILM, glove, parser, print_table, race
from st_subspace import WordVectors
from st_subspace.benchmark import metrics
from st_subspace.benchmark.data.words import concept_sets
from st_subspace.benchmark.methods import concepts
from st_subspace.words import expansion
from st_subspace.words.vocabulary import common_words

OPERATIONS = {"sets": "", "unions": "union", "intersections": "intersection"}


def target_ranks(vectors, data, operation, method, keep_inflections):
    """Return each query's ranks of its targets.

    Without `keep_inflections`, the seeds' inflections are neither targets nor answers.
    """
    vectors, queries = concepts.on_vocabulary(vectors, data), concepts.queries(data, operation)
    all_scores = concepts.query_scores(vectors, queries, operation, method)
    ranks = []
    for (seed_sets, targets), scores in zip(queries, all_scores, strict=True):
        if not keep_inflections:
            seeds = [seed for seed_set in seed_sets for seed in seed_set if seed in vectors]
            forms = {form for seed in seeds for form in expansion.inflections(seed)}
            scores[[row for form in forms for row in vectors.spellings(form)]] = -torch.inf
            targets = [word for word in targets if word not in forms]
        ranks.append(concepts.target_ranks(vectors, scores, targets, len(data.vocabulary)))
    return ranks


def recall_cell(ranks):
    all_ranks = np.concatenate(ranks)
    return f"{100 * np.mean(all_ranks <= 100):.1f} / {100 * np.mean(all_ranks <= 1000):.1f}"


def gain_cell(ours, theirs):
    """The gain in recall@100, with its interval over resampled queries."""
    more = np.array(
        [(a <= 100).sum() - (b <= 100).sum() for a, b in zip(ours, theirs, strict=True)]
    )
    sizes = np.array([len(ranks) for ranks in ours])
    drawn = np.random.default_rng(0).integers(len(sizes), size=(2000, len(sizes)))
    low, high = metrics.interval(100 * more[drawn].sum(1) / sizes[drawn].sum(1))
    return f"{100 * more.sum() / sizes.sum():+.1f} [{low:.1f}, {high:.1f}]"


def report(spaces, data):
    print(
        "queries:",
        {title: len(concepts.queries(data, operation)) for title, operation in OPERATIONS.items()},
        "\n",
    )
    gains = []
    for (name, vectors), keep in product(spaces.items(), (True, False)):
        ranks = {
            method: [
                target_ranks(vectors, data, operation, method, keep)
                for operation in OPERATIONS.values()
            ]
            for method in (expansion.METHODS if keep else ("typical", "mean"))
        }
        if keep:
            rows = (
                [method, *map(recall_cell, by_operation)] for method, by_operation in ranks.items()
            )
            print_table([f"{name}: recall@100 / recall@1000", *OPERATIONS], rows)
        cells = map(gain_cell, ranks["typical"], ranks["mean"])
        gains.append([name, "counted" if keep else "left out", *cells])
    print_table(["`typical` less `mean`", "inflections", *OPERATIONS], gains)


def query_times():
    small = glove()
    wide = WordVectors(small.words, np.random.default_rng(0).random((len(small), 300), "float32"))
    seeds = ["red", "blue", "green", "yellow", "pink"]
    for vectors in (small, wide):
        space, rows = vectors.span(seeds), vectors[seeds]
        jobs = {
            "nearest": lambda v=vectors, space=space: v.nearest(space),
            "its product": lambda v=vectors, rows=rows: v.matrix @ rows.T,
            "expand": lambda v=vectors: v.expand(seeds),
            "one row's product": lambda v=vectors, rows=rows: v.matrix @ rows[0],
        }
        nearest, product, expand, single = race(jobs, 30).values()
        yield f"{len(vectors)} × {rows.shape[1]}", nearest / product, expand / single


def build_ratio():
    words = common_words()[::3]

    def build():
        with tempfile.TemporaryDirectory() as folder:
            WordVectors.from_model(MINILM, words, cache_folder=folder, show_progress_bar=False)

    seconds = race(
        {
            "build": build,
            "encode": lambda: SentenceTransformer(MINILM).encode(words, batch_size=256),
        },
        1,
    )
    return seconds["build"] / seconds["encode"]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--no-speed", action="store_true", help="only measure recall")
    options = arguments.parse_args()
    words = (options.data / "concept_sets/vocabulary.txt").read_text("utf-8").split()
    spaces = {"recommended": WordVectors.from_model(words=words), "GloVe 6B 50d": glove(words)}
    report(spaces, concept_sets("test", options.data))
    if not options.no_speed:
        print_table(["vectors", "`nearest` ÷ product", "`expand` ÷ product"], query_times())
        print(f"first build ÷ encoding: {build_ratio():.2f}")
