"""Set expansion on the concept sets, and the speed of queries and of a first build."""

import tempfile

import numpy as np
from sentence_transformers import SentenceTransformer

from eval.common import MINILM, glove, parser, print_table, race, read_rows
from st_subspace import WordVectors
from st_subspace.words.expansion import METHODS
from st_subspace.words.vocabulary import common_words


def recalls(vectors, data, split, method):
    """A target that the vectors lack counts as missed."""
    ranks = []
    for row in read_rows(data / "concept_sets" / f"{split}.jsonl"):
        seeds = [seed for seed in row["seeds"] if seed in vectors]
        found = vectors.expand(seeds, 1000, method=method)
        order = {word: rank for rank, (word, _) in enumerate(found, 1)}
        ranks += [order.get(word, np.inf) for word in row["targets"]]
    return [100 * np.mean(np.array(ranks) <= cut) for cut in (100, 1000)]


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
    data = parser(__doc__).parse_args().data
    print_table(["vectors", "`nearest` ÷ product", "`expand` ÷ product"], query_times())
    print(f"first build ÷ encoding: {build_ratio():.2f}\n")
    words = (data / "concept_sets/vocabulary.txt").read_text("utf-8").split()
    spaces = {"recommended": WordVectors.from_model(words=words), "GloVe 6B 50d": glove(words)}
    print_table(
        ["vectors", "method", "recall@100", "recall@1000"],
        ([n, m, *recalls(v, data, "test", m)] for n, v in spaces.items() for m in METHODS),
    )
