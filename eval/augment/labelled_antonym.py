"""How many antonym edits are right, and how many of the words with an opposite are found.

The sentences are drawn from STSBenchmark's test split, and labels/antonym.jsonl is model-labelled.
Its `words`, marked before any rewrite was read, have a common opposite that could stand in their
place. Male and female words, in/out, on/off, to/from and with/without do not count. An edit is
right if it gives an opposite in a grammatical sentence, which need not be true. A word is found
if it is marked and has a right edit.
"""

import random
from pathlib import Path

from eval.common import parser, print_table, read_rows
from st_subspace import ReflectionAugmenter

LABELS = Path(__file__).with_name("labels") / "antonym.jsonl"
SIDES = ("sentence1", "sentence2")


def drawn(data, count=250, seed=0):
    """(row, side, text) of different sentences that the validation split does not have."""
    folder = data / "sts" / "STSBenchmark"
    seen = {row[side] for row in read_rows(folder / "validation.jsonl") for side in SIDES}
    rows = enumerate(read_rows(folder / "test.jsonl"))
    sources = {row[side]: (n, side) for n, row in rows for side in SIDES if row[side] not in seen}
    return [(*sources[text], text) for text in random.Random(seed).sample(list(sources), count)]


def word_edits(sentences, check):
    augmenter = ReflectionAugmenter("antonym", check=check)
    rewrites = (augmenter.rewrite(text) for _, _, text in sentences)
    return [[edit for edit in rewrite.edits if edit.source != "grammar"] for rewrite in rewrites]


def share(part, whole):
    return f"{100 * part / max(whole, 1):.1f} ({part} of {whole})"


def measure(sentences, labels, check, show):
    verdicts, words_changed, words = [], 0, 0
    for (row, side, text), edits in zip(sentences, word_edits(sentences, check), strict=True):
        label = labels[row, side]
        known = {(start, end, new): right for start, end, new, right in label["edits"]}
        verdict_of = {edit: known.get((edit.start, edit.end, edit.new)) for edit in edits}
        verdicts += verdict_of.values()
        words_changed += sum(
            bool(right) and [e.start, e.end] in label["words"] for e, right in verdict_of.items()
        )
        words += len(label["words"])
        if show:
            marked = [text[start:end] for start, end in label["words"]]
            judged = [(edit.old, edit.new, right) for edit, right in verdict_of.items()]
            print(f"{row} {side}: {text}\n  words {marked}, edits {judged}")
    right, unlabelled = verdicts.count(True), verdicts.count(None)
    return share(right, len(verdicts) - unlabelled), share(words_changed, words), unlabelled


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--show", action="store_true", help="print each sentence and its labels")
    options = arguments.parse_args()
    sentences = drawn(options.data)
    labels = {(label["row"], label["side"]): label for label in read_rows(LABELS)}
    modes = {"without check": False, "with check": True}
    rows = [(name, *measure(sentences, labels, on, options.show)) for name, on in modes.items()]
    print_table(["antonym", "edits right", "words found", "unlabelled edits"], rows)


if __name__ == "__main__":
    main()
