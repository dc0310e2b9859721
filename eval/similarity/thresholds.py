"""Choose the constants of st_subspace/similarity/thresholds.py, on validation pairs."""

import numpy as np

from eval.common import E5, MINILM, parser, print_table, sts
from st_subspace import SubspaceJohnson
from st_subspace.similarity import thresholds

COSINES = np.array([0.5, 0.6, 0.7, 0.75, 0.8, 0.9, 0.95])

if __name__ == "__main__":
    first, second, gold = sts(parser(__doc__).parse_args().data, "STSBenchmark", "validation")
    gold, order = np.array(gold), np.random.default_rng(0).permutation(len(first))
    rows = []
    for name in (MINILM, E5):
        model = SubspaceJohnson(name)
        a, b = (model.encode(texts, output_value=None) for texts in (first, second))
        x, y = ([text["token_embeddings"] for text in side] for side in (a, b))
        unrelated = thresholds.unrelated_score(model.similarity)
        scores = model.similarity_pairwise(x, y).numpy()
        shuffled = model.similarity_pairwise(x, [y[n] for n in order]).numpy()
        if name == MINILM:
            pooled = zip(a, b, strict=True)
            cosines = [float(p["pooled_embedding"] @ q["pooled_embedding"]) for p, q in pooled]
            matched = np.quantile(scores, [np.mean(cosines < cut) for cut in COSINES])
            shares = (matched - unrelated) / (2 - unrelated)
            ours = [thresholds.corresponding(cosine, unrelated) for cosine in COSINES]
            table = zip(COSINES, matched, ours, strict=True)
            print_table(["cosine", "the score that as many pairs reach", "ours"], table)
            power = np.log(shares) @ np.log(COSINES) / (np.log(COSINES) @ np.log(COSINES))
            print(f"The best power is {power:.2f}.\n")
        default = thresholds.checked(None, unrelated)
        least = unrelated + thresholds.LEAST_SHARE * (2 - unrelated)
        passed = [scores[gold >= 4] >= default, scores[gold <= 2] >= default, shuffled >= least]
        rows.append([name, unrelated, default, least, *(100 * float(p.mean()) for p in passed)])
    header = ["encoder", "unrelated", "default", "least", "% of paraphrases at the default"]
    print_table([*header, "% of pairs rated up to 2", "% of shuffled pairs at the least"], rows)
