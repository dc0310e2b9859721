"""Gender swaps against nlpaug and AugLy, memory on a million rows, and edits to label."""

import random
import re
import resource

from eval.common import parser, print_table, race, read_rows, sts
from st_subspace import ReflectionAugmenter
from st_subspace.augment.pairs import BUILTINS, builtin_table


def winobias_accuracy(augment, rows):
    """The share of sentences with every pronoun right, in each direction."""

    def pronouns(text):
        return re.findall(r"\b(?:s?he|him|his|hers?|himself|herself)\b", text.lower())

    for source, target in (("text", "flipped"), ("flipped", "text")):
        results = zip(augment([row[source] for row in rows]), rows, strict=True)
        yield (
            100 * sum(pronouns(text) == pronouns(row[target]) for text, row in results) / len(rows)
        )


def peers():
    import augly.text
    from nlpaug.augmenter.word import ReservedAug

    entries = builtin_table("gender").entries.values()
    pronouns = [["his", "her"], ["him", "her"]]  # "her" takes the last, which suits WinoBias best
    pairs = pronouns + [[e.word, e.partner] for e in entries if e.forward]
    reserved = ReservedAug(pairs, aug_p=1, aug_max=None, case_sensitive=False)
    return {
        "st-subspace": ReflectionAugmenter("gender").augment,
        "nlpaug `ReservedAug`, with our pairs": reserved.augment,
        "AugLy": lambda texts: augly.text.swap_gendered_words(texts, aug_word_p=1),
    }


def compare(data):
    rows, tools = read_rows(data / "rewrites/winobias_dev.jsonl"), peers()
    corpora = [row["text"] for row in rows] * 5, sts(data, "STSBenchmark", "train")[0]
    seconds = [
        race({n: lambda f=f, t=texts: f(t) for n, f in tools.items()}, 5) for texts in corpora
    ]
    for name, tool in tools.items():
        yield name, *winobias_accuracy(tool, rows), *(s[name] / s["st-subspace"] for s in seconds)


def stream(data):
    from datasets import IterableDataset

    texts = sts(data, "STSBenchmark", "train")[0]
    rows = IterableDataset.from_generator(
        lambda: ({"text": f"{texts[n % len(texts)]} x{n}"} for n in range(10**6))
    )
    for count, _ in enumerate(ReflectionAugmenter("gender").augment_dataset(rows), 1):
        if count in (10**5, 10**6):
            print(
                f"{count:,} rows: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB"
            )


def sample(data, attribute, split, count):
    """Random changed words, each in its rewritten sentence, with the sentence's edits marked."""
    texts, augmenter = (
        sorted({t for side in sts(data, "STSBenchmark", split)[:2] for t in side}),
        ReflectionAugmenter(attribute),
    )
    found = [(text, augmenter.rewrite(text).edits) for text in texts]
    own = [
        (t, edits, e)
        for t, edits in found
        for e in edits
        if e.source != "grammar" or attribute == "gender"
    ]
    for number, (text, edits, chosen) in enumerate(
        random.Random(0).sample(own, min(count, len(own))), 1
    ):
        for edit in reversed(edits):
            shown = f"[{edit.old}>{edit.new}]" if edit is chosen else edit.new
            text = text[: edit.start] + shown + text[edit.end :]
        print(number, text)


def marked(data, split, count):
    """Random sentences to search for missed words. A changed one has its built-in's initial."""
    texts = sorted({text for side in sts(data, "STSBenchmark", split)[:2] for text in side})
    augmenters = {name[0]: ReflectionAugmenter(name) for name in BUILTINS}
    for text in random.Random(1).sample(texts, count):
        marks = [
            (edit.end, initial)
            for initial, augmenter in augmenters.items()
            for edit in augmenter.rewrite(text).edits
            if edit.source != "grammar" or initial == "g"
        ]
        for end, initial in sorted(marks, reverse=True):
            text = f"{text[:end]}^{initial}{text[end:]}"
        print(text)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sample", choices=BUILTINS, help="print edits to label, and stop")
    arguments.add_argument(
        "--missed", action="store_true", help="print sentences to label, and stop"
    )
    arguments.add_argument("--split", default="validation")
    arguments.add_argument("--count", type=int, default=200)
    options = arguments.parse_args()
    if options.sample:
        sample(options.data, options.sample, options.split, options.count)
    elif options.missed:
        marked(options.data, options.split, options.count)
    else:
        stream(options.data)
        header = [
            "tool",
            "WinoBias",
            "reversed",
            "time ÷ ours, WinoBias",
            "time ÷ ours, STSBenchmark",
        ]
        print_table(header, compare(options.data))
