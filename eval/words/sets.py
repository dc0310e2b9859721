"""Set expansion on the concept sets, and the speed of queries and of a first build.

`--choose` finds the default method's settings again, on the train and validation sets.
"""

import tempfile
from itertools import product

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from eval.common import MINILM, glove, parser, print_table, race, read_rows
from st_subspace import WordVectors
from st_subspace.benchmark import metrics
from st_subspace.benchmark.data.words import ConceptSets, concept_sets
from st_subspace.benchmark.methods import concepts
from st_subspace.geometry.top import top
from st_subspace.words import expansion
from st_subspace.words.vocabulary import common_words

OPERATIONS = {"sets": "", "unions": "union", "intersections": "intersection"}
CENTRINGS, NUDGES = (0, 0.5, 1), (0, 0.3, 0.6, 0.9, 1.2)


def gains_by_setting(vectors, asked, operation):
    """Recall@100 less the plain mean's. Queries share one product, which makes the grid quick."""
    asked = [([[s for s in kind if s in vectors] for kind in q.seeds], q.targets) for q in asked]
    asked = [(kinds, targets) for kinds, targets in asked if all(kinds)]
    seeds = [[seed for kind in kinds for seed in kind] for kinds, _ in asked]
    seed_rows = [[vectors.row(seed) for seed in words] for words in seeds]
    targets = [set(map(vectors.row, words)) for _, words in asked]
    total = sum(len(words) for _, words in asked)

    def recall(all_scores):
        hits = 0
        for scores, own, wanted in zip(all_scores, seed_rows, targets, strict=True):
            scores[own] = -torch.inf
            hits += len(wanted.intersection(top(scores, 100)[1].tolist()))
        return 100 * hits / total

    plain = recall(vectors.cosines(torch.stack([vectors[words].mean(0) for words in seeds])))
    kinds, gains = [vectors[kind] for kinds, _ in asked for kind in kinds], {}
    for centring in CENTRINGS:
        cosines = vectors.cosines(expansion.directions(vectors, kinds, centring))
        joined = 2 if operation == "union" else 1
        blended = [expansion.blend(own, joined) for own in cosines.chunk(len(asked))]
        for nudge in NUDGES:
            found = recall(s + nudge * spread * vectors.commonness for s, spread in blended)
            gains[expansion.Settings(centring, nudge)] = found - plain
    return gains


def choose(spaces, folder):
    """For each operation, the setting with the best recall@100, averaged over the spaces."""
    train, validation = (concept_sets(split, folder) for split in ("train", "validation"))
    sets = train.sets + validation.sets
    parts = [ConceptSets(train.vocabulary, sets[n : n + 100]) for n in range(0, len(sets), 100)]
    for name, operation in OPERATIONS.items():
        asked = [query for part in parts for query in concepts.queries(part, operation)]
        gains = [gains_by_setting(vectors, asked, operation) for vectors in spaces.values()]
        best = max(gains[0], key=lambda setting: sum(own[setting] for own in gains))
        in_use = best == expansion.SETTINGS[operation]
        yield name, len(asked), *best, *(own[best] for own in gains), in_use


def recall_cell(ranks):
    found = np.concatenate(ranks)
    return f"{100 * np.mean(found <= 100):.1f} / {100 * np.mean(found <= 1000):.1f}"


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
    print("queries:", {n: len(concepts.queries(data, o)) for n, o in OPERATIONS.items()}, "\n")
    gains = []
    for (name, vectors), keep in product(spaces.items(), (True, False)):
        ranks = {
            method: [concepts.ranks(vectors, data, o, method, keep) for o in OPERATIONS.values()]
            for method in (expansion.METHODS if keep else ("typical", "mean"))
        }
        if keep:
            rows = ([method, *map(recall_cell, found)] for method, found in ranks.items())
            print_table([f"{name}: recall@100 / recall@1000", *OPERATIONS], rows)
        cells = map(gain_cell, ranks["typical"], ranks["mean"])
        gains.append([name, "counted" if keep else "left out", *cells])
    print_table(["`typical` less `mean`", "inflections", *OPERATIONS], gains)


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
    arguments = parser(__doc__)
    arguments.add_argument("--choose", action="store_true", help="only choose the settings")
    arguments.add_argument("--no-speed", action="store_true", help="only measure recall")
    options = arguments.parse_args()
    words = (options.data / "concept_sets/vocabulary.txt").read_text("utf-8").split()
    spaces = {"recommended": WordVectors.from_model(words=words), "GloVe 6B 50d": glove(words)}
    if options.choose:
        header = ["task", "queries", *expansion.Settings._fields, *spaces, "in use"]
        print_table(header, choose(spaces, options.data))
    else:
        report(spaces, concept_sets("test", options.data))
    if not options.choose and not options.no_speed:
        print_table(["vectors", "`nearest` ÷ product", "`expand` ÷ product"], query_times())
        print(f"first build ÷ encoding: {build_ratio():.2f}")
