"""What windows change on STS-7, where few texts are long enough for them."""

import numpy as np
from scipy.stats import spearmanr

from eval.common import BERT, MINILM, STS7, parser, print_table, sts
from st_subspace import SubspaceJohnson


def spearmans(model, data, task):
    first, second, gold = sts(data, task)
    tokens = model.encode(first + second, convert_to_numpy=False)
    sides = tokens[: len(first)], tokens[len(first) :]
    scores = (model.similarity_pairwise(*sides, span_tokens=size) for size in (48, None))
    return [100 * spearmanr(gold, own).statistic for own in scores]


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    models = ((name, SubspaceJohnson(name)) for name in (MINILM, BERT))
    rows = (
        [name, *np.mean([spearmans(model, data, task) for task in STS7], axis=0)]
        for name, model in models
    )
    print_table(["STS-7", "default", "published"], rows)
