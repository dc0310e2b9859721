"""STS-7: the published score and its options against cosine and BERTScore."""

from collections import defaultdict

import numpy as np

from eval.common import BERT, MINILM, MPNET, parser, print_table
from st_subspace import SubspaceJohnson
from st_subspace.benchmark.data.sentences import read_pairs
from st_subspace.benchmark.methods.store import TokenStore
from st_subspace.benchmark.metrics import correlations, interval, spearman_gains
from st_subspace.benchmark.names import STS7
from st_subspace.benchmark.runner import Runner


def gain(value, draws):
    low, high = interval(draws)
    return f"{100 * value:+.2f} ({100 * low:+.2f} to {100 * high:+.2f})"


def similarity(name, data):
    model = SubspaceJohnson(name)
    runner = Runner(TokenStore(model, 64))
    tasks = [read_pairs(data / "sts" / task / "test.jsonl") for task in STS7]
    scores = defaultdict(list)
    for pairs in tasks:
        for method in ("cosine", "bertscore", "subspace-johnson"):
            scores[method].append(runner.values(pairs, method))
        scores["f1"].append(np.asarray(model.score(pairs.first, pairs.second, batch_size=64).f1))
        calibrated = runner.calibrated(pairs)
        for method in ("mean-cosine", "subspace-johnson"):
            scores[f"calibrated {method}"].append(calibrated.values(pairs, method))
    spearmans = {
        method: np.array(
            [correlations(t.gold, s)["spearman"] for t, s in zip(tasks, by_task, strict=True)]
        )
        for method, by_task in scores.items()
    }
    print_table(
        [name, *STS7, "STS-7"], ([m, *100 * s, 100 * s.mean()] for m, s in spearmans.items())
    )

    def compared(ours, theirs):
        """Each task is resampled on its own."""
        rows = enumerate(zip(tasks, scores[ours], scores[theirs], strict=True))
        draws = np.mean([spearman_gains(t.gold, a, b, seed) for seed, (t, a, b) in rows], axis=0)
        return ours, theirs, gain(np.mean(spearmans[ours] - spearmans[theirs]), draws)

    comparisons = [
        ("subspace-johnson", "cosine"),
        ("subspace-johnson", "bertscore"),
        ("f1", "bertscore"),
        ("calibrated subspace-johnson", "cosine"),
        ("calibrated subspace-johnson", "calibrated mean-cosine"),
    ]
    print_table(["method", "over", "gain in STS-7 (95%)"], (compared(*c) for c in comparisons))


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=[MINILM, MPNET, BERT])
    options = arguments.parse_args()
    for name in options.models:
        similarity(name, options.data)
