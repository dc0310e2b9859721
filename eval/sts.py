"""STS-7 for the published score and for cosine, through the evaluator that users get."""

from statistics import mean

from sentence_transformers import SentenceTransformer

from eval.common import BERT, MINILM, STS7, parser, print_table, sts
from st_subspace import SubspaceJohnson
from st_subspace.evaluators import EmbeddingSimilarityEvaluator


def rows(data, names):
    for name in names:
        plain = SentenceTransformer(name)
        for model in (SubspaceJohnson.attach(plain), plain):
            evaluators = [EmbeddingSimilarityEvaluator(*sts(data, task)) for task in STS7]
            scores = [100 * run(model)[run.primary_metric] for run in evaluators]
            yield [name, model.similarity_fn_name, *scores, mean(scores)]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=[MINILM, BERT])
    options = arguments.parse_args()
    print_table(["encoder", "score", *STS7, "STS-7"], rows(options.data, options.models))
