"""Train an embedder with `CounterfactualLoss`, for the comparison of debiasing methods."""

from tempfile import TemporaryDirectory

from datasets import Dataset
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
)
from sentence_transformers.sentence_transformer.losses import CosineSimilarityLoss

from eval.common import sts
from st_subspace.losses import CounterfactualLoss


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
