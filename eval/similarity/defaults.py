"""Choose the constants of `calibrate` again, on validation pairs that are in no test set."""

import numpy as np
from scipy.stats import spearmanr

from eval.common import BERT, MINILM, parser, print_table, sts
from st_subspace import SubspaceJohnson, subspace_johnson_pairwise
from st_subspace.benchmark.names import STS7
from st_subspace.encoding.encoded import Calibration
from st_subspace.geometry.whitening import whitening

TASKS = ("STSBenchmark", "SICK-R")
BLENDS, IDF_POWERS, LAYERS = (0, 0.25, 0.5, 0.75, 1), (0, 0.5, 0.75, 1), ((-1,), (1, -1))


def unseen(data, task):
    """Most of STSBenchmark's validation pairs are also in the test sets of STS12 to STS16."""

    def key(a, b):
        return frozenset("".join(filter(str.isalnum, text.lower())) for text in (a, b))

    tested = {key(a, b) for name in STS7 for a, b, _ in zip(*sts(data, name), strict=True)}
    rows = zip(*sts(data, task, "validation"), strict=True)
    return list(zip(*(row for row in rows if key(*row[:2]) not in tested), strict=True))


def by_blend(sides, gold):
    scores = (subspace_johnson_pairwise(*sides, blend=blend) for blend in BLENDS)
    return [100 * spearmanr(gold, found).statistic for found in scores]


def tuned(name, pairs):
    """Calibration leaves a tuned encoder's tokens alone, so only the blend is chosen."""
    model = SubspaceJohnson(name)
    sides = [model.encode(list(side), convert_to_numpy=False) for side in pairs[:2]]
    return {"tuned": by_blend(sides, pairs[2])}


def plain(name, pairs):
    found, texts = {}, sorted({*pairs[0], *pairs[1]})
    model = SubspaceJohnson(name)
    idf = model.idf(texts)
    for layers in LAYERS:
        model.layers = layers
        encoded = dict(zip(texts, model.encode_tokens(texts), strict=True))
        mean, whitener = whitening([text.tokens for text in encoded.values()][:1000])
        for power in IDF_POWERS:
            calibration = Calibration(mean, whitener, idf**power)
            tokens = {text: calibration(one.tokens, one.ids) for text, one in encoded.items()}
            sides = [[tokens[text] for text in side] for side in pairs[:2]]
            found[f"layers {layers}, IDF to the power {power}"] = by_blend(sides, pairs[2])
    return found


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    sets = [unseen(data, task) for task in TASKS]
    print({task: len(pairs[2]) for task, pairs in zip(TASKS, sets, strict=True)}, "\n")
    for name, measure in ((MINILM, tuned), (BERT, plain)):
        results = [measure(name, pairs) for pairs in sets]
        rows = ([key, *np.mean([one[key] for one in results], axis=0)] for key in results[0])
        print_table([name, *(f"blend {blend}" for blend in BLENDS)], rows)
