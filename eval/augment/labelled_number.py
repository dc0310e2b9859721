"""How many number edits are right, and how many of the nouns that could change are found.

The sentences are drawn from STSBenchmark's test split, and labels/number.jsonl is model-labelled.
Its `nouns` are those that can take the other number in a grammatical sentence of the same build,
once articles, verbs and pronouns follow. An edit is right if the word is such a noun, its new form
is correct, and all that agrees with it does so in the rewrite. The rewrite need not be true.
A verdict holds for one rewrite of the sentence, which it names by a checksum.
"""

import random
import time
import zlib
from pathlib import Path

from eval.common import parser, print_table, read_rows
from st_subspace import ReflectionAugmenter

LABELS = Path(__file__).with_name("labels") / "number.jsonl"
SIDES = ("sentence1", "sentence2")


def drawn(data, count=100, seed=1):
    """(row, side, text) of different sentences that neither validation nor an earlier seed has."""
    folder = data / "sts" / "STSBenchmark"
    seen = {row[side] for row in read_rows(folder / "validation.jsonl") for side in SIDES}
    rows = enumerate(read_rows(folder / "test.jsonl"))
    sources = {row[side]: (n, side) for n, row in rows for side in SIDES if row[side] not in seen}
    sample = []
    for turn in range(seed + 1):
        sources = {text: source for text, source in sources.items() if text not in sample}
        sample = random.Random(turn).sample(list(sources), count)
    return [(*sources[text], text) for text in sample]


def checksum(text):
    return f"{zlib.crc32(text.encode()):08x}"


def noun_edits(rewrite):
    return [edit for edit in rewrite.edits if edit.source != "grammar"]


def share(part, whole):
    return f"{100 * part / max(whole, 1):.1f} ({part} of {whole})"


def measure(sentences, labels, check, show):
    augmenter = ReflectionAugmenter("number", check=check)
    augmenter.augment("A dog barks.")  # loads the tables and the model
    began = time.perf_counter()
    augmenter.augment([text for _, _, text in sentences])
    seconds = time.perf_counter() - began
    verdicts, nouns = [], 0
    for row, side, text in sentences:
        label, rewrite = labels[row, side], augmenter.rewrite(text)
        judged = label["rewrites"].get(checksum(rewrite.text), [])
        known = {(start, end): right for start, end, right in judged}
        judged_edits = [
            (edit.old, known.get((edit.start, edit.end))) for edit in noun_edits(rewrite)
        ]
        verdicts += [right for _, right in judged_edits]
        nouns += len(label["nouns"])
        if show:
            could = [text[start:end] for start, end in label["nouns"]]
            print(f"{row} {side}: {text}\n  {rewrite.text}\n  nouns {could}, edits {judged_edits}")
    right, unlabelled = verdicts.count(True), verdicts.count(None)
    figures = share(right, len(verdicts) - unlabelled), share(right, nouns)
    return *figures, unlabelled, 1000 * seconds / len(sentences)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--show", action="store_true", help="print each sentence and its labels")
    options = arguments.parse_args()
    sentences = drawn(options.data)
    labels = {(label["row"], label["side"]): label for label in read_rows(LABELS)}
    modes = {"without check": False, "with check": True}
    rows = [(name, *measure(sentences, labels, on, options.show)) for name, on in modes.items()]
    print_table(["number", "edits right", "words found", "unlabelled edits", "ms a sentence"], rows)


if __name__ == "__main__":
    main()
