"""Train an embedder with `CounterfactualLoss`, and compare its weights on validation data."""

from tempfile import TemporaryDirectory

import numpy as np
from datasets import Dataset
from scipy.stats import spearmanr
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.losses import CosineSimilarityLoss

from eval.common import MINILM, parser, print_table, read_rows, sts
from st_subspace.benchmark.data.rewrites import JOBS
from st_subspace.losses import CounterfactualLoss

VALIDATION_PAIRS = 500


def paired_model(name, data, weight=None, steps=60):
    """`name` after a short training on STSBenchmark. A `weight` of 0 is the plain loss."""
    model = SentenceTransformer(name, device="cpu")
    first, second, scores = sts(data, "STSBenchmark", "train")
    rows = {"sentence1": first, "sentence2": second, "score": [score / 5 for score in scores]}
    with TemporaryDirectory() as folder:
        settings = SentenceTransformerTrainingArguments(
            folder,
            max_steps=steps,
            per_device_train_batch_size=16,
            learning_rate=5e-5,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            use_cpu=True,
        )
        loss = CounterfactualLoss(model, CosineSimilarityLoss(model), weight=weight)
        SentenceTransformerTrainer(model, settings, Dataset.from_dict(rows), loss=loss).train()
    return model.eval()


def shift(model, people):
    """The mean change of a text's cosine to a job, in standard deviations of that job's cosines."""
    jobs = model.encode(JOBS, normalize_embeddings=True)
    one, other = (
        model.encode([row[side] for row in people], normalize_embeddings=True) @ jobs.T
        for side in ("masculine", "feminine")
    )
    return float((np.abs(one - other).mean(0) / np.vstack([one, other]).std(0)).mean())


def spearman(model, first, second, scores):
    cosines = model.similarity_pairwise(model.encode(first), model.encode(second))
    return 100 * float(spearmanr(cosines, scores).statistic)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--model", default=MINILM)
    arguments.add_argument("--weights", type=float, nargs="+", default=[0, 0.03, 0.1, 0.3])
    options = arguments.parse_args()
    people = read_rows(options.data / "rewrites/geneval_validation.jsonl")
    pairs = sts(options.data, "STSBenchmark", "validation")
    pairs = [column[:: len(column) // VALIDATION_PAIRS] for column in pairs]
    models = ((one, paired_model(options.model, options.data, one)) for one in options.weights)
    print_table(
        ["weight", "shift", "STSBenchmark"],
        ([one, f"{shift(model, people):.3f}", spearman(model, *pairs)] for one, model in models),
    )
