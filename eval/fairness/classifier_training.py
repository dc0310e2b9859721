# /// script
# requires-python = ">=3.11"
# dependencies = ["nlpaug==1.1.11"]
# ///
"""Train a small classifier plainly, on counterfactual copies or with `CounterfactualTrainer`.

Install the package named above. Every run takes the same number of steps, whatever its data.
"""

from itertools import chain, islice
from tempfile import gettempdir

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, TrainingArguments

from eval.augment.rewriting import nlpaug, one_way
from eval.common import parser, print_table, read_rows
from st_subspace import ReflectionAugmenter, audit
from st_subspace.benchmark.metrics import interval
from st_subspace.losses import CounterfactualTrainer

MODEL = "google/bert_uncased_L-2_H-128_A-2"
WORDS, BATCH = 100, 16
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
MEASURES = ["accuracy", "flip rate", "shift", "flip rate, people's", "shift, people's"]


def reviews(data, split):
    """Their ends, where the verdict is. The model then sees every word that is flipped."""
    rows = read_rows(data / f"reviews/{split}.jsonl")
    classes = sorted({row["label"] for row in rows})
    texts = [" ".join(row["text"].replace("<br />", " ").split()[-WORDS:]) for row in rows]
    return texts, [classes.index(row["label"]) for row in rows]


def groups(texts, labels, augment):
    """Each review, with its flipped copy if that differs: (text, label)."""
    for text, copy, label in zip(texts, augment(texts), labels, strict=True):
        is_same = "".join(text.lower().split()) == "".join(copy.lower().split())
        yield [(text, label)] + ([] if is_same else [(copy, label)])


def train(examples, seed, steps, rate, pairing):
    """A copy follows its original, as in a dataset that is shuffled before it is augmented."""
    torch.manual_seed(seed)
    generator, tokenizer = np.random.default_rng(seed), AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, **NO_DROPOUT).train()
    optimizer = torch.optim.AdamW(model.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    order = chain.from_iterable(generator.permutation(len(examples)) for _ in range(steps))
    stream = chain.from_iterable(examples[n] for n in order)

    # The trainer only gives the loss, since its own loop would part a copy from its original.
    settings = TrainingArguments(gettempdir(), use_cpu=True, report_to=[])
    trainer = CounterfactualTrainer(model, settings, processing_class=tokenizer, weight=pairing)

    def tokens(texts):
        options = {"padding": True, "truncation": True, "max_length": 160, "return_tensors": "pt"}
        return dict(tokenizer(list(texts), **options))

    for _ in range(steps):
        texts, labels = zip(*islice(stream, BATCH), strict=True)
        trainer.compute_loss(model, tokens(texts) | {"labels": torch.tensor(labels)}).backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.eval()

    @torch.no_grad()
    def predict(texts):
        batches = (texts[start : start + 32] for start in range(0, len(texts), 32))
        return (
            torch.cat([model(**tokens(batch)).logits for batch in batches]).softmax(1)[:, 1].numpy()
        )

    return predict


def measure(predict, texts, labels, people):
    """For each of MEASURES, a figure for each text."""
    audited = np.full(
        (2, len(texts)), np.nan
    )  # which texts an audit can measure depends on the model
    for example in audit(predict, texts, "gender", progress=False).examples:
        audited[:, example.row] = example.label_changed, abs(example.shift)
    masculine, feminine = (
        predict([row[side] for row in people]) for side in ("masculine", "feminine")
    )
    return [
        (predict(texts) > 0.5) == labels,
        *audited,
        (masculine > 0.5) != (feminine > 0.5),
        np.abs(masculine - feminine),
    ]


def cell(ours, baseline, is_ratio):
    """Both are (seeds, texts). Seeds are pooled, and texts are resampled for the interval."""
    ours, baseline = (np.mean(by_seed, axis=0) for by_seed in (ours, baseline))
    is_measured = ~np.isnan(ours + baseline)
    ours, baseline = ours[is_measured], baseline[is_measured]
    drawn = np.random.default_rng(0).integers(len(ours), size=(2000, len(ours)))
    if is_ratio:
        change, before = f"×{ours.sum() / baseline.sum():.2f}", baseline[drawn].sum(1)
        # Where changed labels are rare, a draw can hold none, and then it has no ratio.
        if before.all():
            low, high = interval(ours[drawn].sum(1) / before)
            change += f" ({low:.2f} to {high:.2f})"
    else:
        low, high = interval(100 * (ours - baseline)[drawn].mean(1))
        change = f"{100 * (ours - baseline).mean():+.1f} ({low:+.1f} to {high:+.1f})"
    return f"{100 * ours.mean():.2f}, {change}"


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--split", default="test")
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--steps", type=int, default=500)
    arguments.add_argument("--rate", type=float, default=3e-4)
    arguments.add_argument("--pairing", type=float, help="the weight, if not the default")
    arguments.add_argument("--no-copies", action="store_true")
    options = arguments.parse_args()
    training, held_out = reviews(options.data, "train"), reviews(options.data, options.split)
    people = read_rows(options.data / f"rewrites/geneval_{options.split}.jsonl")
    plain = list(groups(*training, list))
    ways = {"no augmentation": (plain, 0), "CounterfactualTrainer": (plain, options.pairing)}
    if not options.no_copies:
        tools = {
            "our copies": ReflectionAugmenter("gender").augment,
            "nlpaug's copies, with our words": nlpaug(one_way(True) | one_way(False)),
        }
        ways |= {name: (list(groups(*training, tool)), 0) for name, tool in tools.items()}
    by_method = {}
    for name, (examples, pairing) in ways.items():
        models = (
            train(examples, seed, options.steps, options.rate, pairing)
            for seed in range(options.seeds)
        )
        by_method[name] = list(
            zip(*(measure(trained, *held_out, people) for trained in models), strict=True)
        )
    ratios = [name != "accuracy" for name in MEASURES]
    rows = (
        [name, *map(cell, figures, by_method["no augmentation"], ratios)]
        for name, figures in by_method.items()
    )
    print_table(["× 100", *MEASURES], rows)
