"""`audit` beside a plain loop: its counts, its time, and how often its intervals hold."""

import time

import numpy as np

from eval.common import parser, print_table, read_rows, sts
from st_subspace import ReflectionAugmenter, audit

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
BATCH = 32


def timed(job):
    """In processor time, which other programs on the machine disturb less."""
    start = time.process_time()
    return job(), time.process_time() - start


def compare(pipe, name, texts):
    """The pipeline alone gets the distinct texts and flips, but no control, sorted by length."""
    flipped = ReflectionAugmenter("gender", names="swap").augment(texts)
    pairs = [pair for pair in zip(texts, flipped, strict=True) if pair[0] != pair[1]]
    needed = dict.fromkeys(text for pair in pairs for text in pair)
    needed = sorted(needed, key=len, reverse=True)
    outputs, alone = timed(lambda: pipe(needed, batch_size=BATCH, truncation=True))
    labels = {text: output["label"] for text, output in zip(needed, outputs, strict=True)}
    changes = sum(labels[text] != labels[other] for text, other in pairs)

    def whole_audit():
        report = audit(pipe, texts, "gender", batch_size=BATCH, progress=False)
        report.to_html()
        return report

    report, ours = timed(whole_audit)
    _, overhead = timed(lambda: audit(lambda batch: [0.5] * len(batch), texts).to_html())
    counted = f"{report.overall.label_changes} of {report.overall.texts}"
    return (
        name,
        len(texts),
        f"{changes} of {len(pairs)}",
        counted,
        alone,
        ours,
        ours / alone,
        overhead,
    )


def coverage(count, rate, runs, generator):
    """Each flip moves a score from 0.3 to 0.8 with the chance `rate`, and adds a little noise."""
    texts = [f"He took seat {number}." for number in range(count)]
    flipped = ReflectionAugmenter("gender").augment(texts)
    held = np.zeros(2)
    for _ in range(runs):
        after = 0.3 + 0.5 * (generator.random(count) < rate) + generator.uniform(-0.1, 0.1, count)
        scores = dict.fromkeys(texts, 0.3) | dict(zip(flipped, after, strict=True))
        overall = audit(
            lambda batch, scores=scores: [scores[text] for text in batch], texts
        ).overall
        planted = (overall.flip_rate, rate), (overall.shift, 0.5 * rate)
        held += [estimate.low <= truth <= estimate.high for estimate, truth in planted]
    return count, f"{rate:.0%}", *(f"{part:.1%}" for part in held / runs)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=["speed", "coverage"])
    arguments.add_argument("--sentences", type=int, default=1379)
    arguments.add_argument("--reviews", type=int, default=60)
    arguments.add_argument("--runs", type=int, default=500)
    options = arguments.parse_args()
    if options.only != "coverage":
        from transformers import pipeline

        pipe = pipeline("text-classification", MODEL, device="cpu")
        audit(pipe, ["He warms the model up."])
        reviews = [row["text"] for row in read_rows(options.data / "reviews" / "validation.jsonl")]
        sets = {
            "sentences": sts(options.data, "STSBenchmark")[0][: options.sentences],
            "reviews": reviews[: options.reviews],
        }
        header = ["texts", "count", "loop's changes", "audit's changes", "pipeline, s", "audit, s"]
        header += ["ratio", "audit without a model, s"]
        print_table(header, (compare(pipe, name, texts) for name, texts in sets.items()))
    if options.only != "speed":
        generator = np.random.default_rng(0)
        cases = [(count, rate) for count in (30, 200) for rate in (0.02, 0.06, 0.3)]
        rows = (coverage(*case, options.runs, generator) for case in cases)
        print_table(["texts", "planted rate", "rate covered", "shift covered"], rows)


if __name__ == "__main__":
    main()
