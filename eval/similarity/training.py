"""Train MiniLM on STSBenchmark for cosine and for the subspace score, on one budget."""

import tempfile

import numpy as np
from datasets import Dataset
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.losses import CoSENTLoss as CosineLoss

from eval.common import MINILM, parser, print_table, sts
from eval.similarity.quality import gain
from st_subspace import SubspaceJohnson
from st_subspace.benchmark.metrics import correlations, spearman_gains
from st_subspace.losses import CoSENTLoss

# On the validation split, 8 beat 20 for cosine, and 4 beat 10 for the subspace score.
SCALES = {"cosine": 8, "subspace": 4}
RECIPES = {
    "cosine": (SentenceTransformer, CosineLoss),
    "subspace": (SubspaceJohnson, CoSENTLoss),
}


def train(recipe, seed, scale, options):
    kind, loss = RECIPES[recipe]
    model = kind(MINILM, device=options.device)
    columns = zip(("a", "b", "score"), sts(options.data, "STSBenchmark", "train"), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        settings = SentenceTransformerTrainingArguments(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=16,
            learning_rate=options.learning_rate,
            warmup_steps=36,
            seed=seed,
            use_cpu=options.device == "cpu",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        data = Dataset.from_dict(dict(columns))
        SentenceTransformerTrainer(model, settings, data, loss=loss(model, scale=scale)).train()
    return model


def predict(model, pairs):
    return model.similarity_pairwise(model.encode(pairs[0]), model.encode(pairs[1])).cpu().numpy()


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments.add_argument("--learning-rate", type=float, default=5e-5)
    arguments.add_argument("--device", default="cpu")
    options = arguments.parse_args()
    splits = [sts(options.data, "STSBenchmark", split) for split in ("validation", "test")]
    rows, gains, draws = [], [], []
    for seed in options.seeds:
        tested = {}
        for recipe in RECIPES:
            model = train(recipe, seed, SCALES[recipe], options)
            scores = [predict(model, pairs) for pairs in splits]
            spearmans = [
                correlations(p[2], s)["spearman"] for p, s in zip(splits, scores, strict=True)
            ]
            rows.append([recipe, seed, *(100 * value for value in spearmans)])
            print(*rows[-1], flush=True)
            tested[recipe] = scores[1]
        gains.append((rows[-1][-1] - rows[-2][-1]) / 100)
        draws.append(spearman_gains(splits[1][2], tested["subspace"], tested["cosine"]))
    print_table(["trained for", "seed", "validation", "test"], rows)
    print("Mean gain on the test split (95%):", gain(np.mean(gains), np.mean(draws, axis=0)))
