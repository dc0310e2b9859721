"""What windows change on STS-7, where few texts are long enough for them."""

import numpy as np
from scipy.stats import spearmanr

from eval.common import BERT, MINILM, parser, print_table, sts
from st_subspace import SubspaceJohnson
from st_subspace.benchmark.names import STS7


def spearmans(model, data, task, sample):
    """Pairs without a long text score alike, so a `sample` of them can stand for them all."""
    first, second, gold = map(np.array, sts(data, task))
    lengths = [
        list(map(len, model.tokenizer(side.tolist())["input_ids"])) for side in (first, second)
    ]
    is_long = np.max(lengths, axis=0) > 48
    short = np.random.default_rng(0).permutation(np.flatnonzero(~is_long))
    rows = [*np.flatnonzero(is_long), *np.resize(short[:sample], len(short))]
    distinct, inverse = np.unique(rows, return_inverse=True)
    sides = [
        model.encode(side[distinct].tolist(), convert_to_numpy=False) for side in (first, second)
    ]
    scores = (model.similarity_pairwise(*sides, span_tokens=size)[inverse] for size in (48, None))
    return [100 * spearmanr(gold[rows], predicted).statistic for predicted in scores]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=[MINILM, BERT])
    arguments.add_argument("--sample", type=int, help="of each task's pairs of short texts")
    options = arguments.parse_args()
    models = ((name, SubspaceJohnson(name)) for name in options.models)
    rows = (
        [name, *np.mean([spearmans(model, options.data, t, options.sample) for t in STS7], axis=0)]
        for name, model in models
    )
    print_table(["STS-7", "default", "published"], rows)
