"""Each loss on validation rows, before and after 50 steps on STSBenchmark or triples of it."""

import tempfile

from datasets import Dataset
from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments

from eval.common import MINILM, parser, print_table, sts
from st_subspace import SubspaceJohnson, losses


def tables(data, split):
    """A triple is a paraphrase, with the next one's second sentence as its negative."""
    first, second, gold = sts(data, "STSBenchmark", split)
    pairs, scores = {"a": first, "b": second}, [score / 5 for score in gold]
    alike = sorted((n for n, score in enumerate(scores) if score >= 0.8), key=first.__getitem__)
    triples = {"a": [first[n] for n in alike], "b": [second[n] for n in alike]}
    triples["c"] = triples["b"][1:] + triples["b"][:1]
    scored = pairs | {"label": scores}
    binary = pairs | {"label": [int(score >= 0.7) for score in scores]}
    return {
        "CoSENTLoss": scored,
        "CosineSimilarityLoss": scored,
        "ContrastiveLoss": binary,
        "OnlineContrastiveLoss": binary,
        "TripletLoss": triples,
        "MultipleNegativesRankingLoss": triples,
        "CachedMultipleNegativesRankingLoss": triples,
        "MarginMSELoss": triples | {"label": [scores[n] for n in alike]},
        "DistillKLDivLoss": triples | {"label": [[scores[n], 0.0] for n in alike]},
    }


def before_and_after(name, train, validation):
    model = SubspaceJohnson(MINILM)
    train, validation = map(Dataset.from_dict, (train, validation))
    with tempfile.TemporaryDirectory() as folder:
        options = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
        settings = SentenceTransformerTrainingArguments(
            folder, max_steps=50, learning_rate=2e-5, **options
        )
        rows, loss = validation.shuffle(0).select(range(200)), getattr(losses, name)(model)
        trainer = SentenceTransformerTrainer(model, settings, train, rows, loss=loss)
        before = trainer.evaluate()["eval_loss"]
        trainer.train()
        return name, f"{before:.4f}", f"{trainer.evaluate()['eval_loss']:.4f}"


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    train, validation = tables(data, "train"), tables(data, "validation")
    rows = [before_and_after(name, train[name], validation[name]) for name in train]
    print_table(["loss", "before", "after"], rows)
