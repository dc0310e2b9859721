"""Attributes that are learned from sentence pairs, beside a word list from the same pairs."""

from functools import partial

import numpy as np
from sentence_transformers import SentenceTransformer

from eval.augment.accuracy import misses
from eval.common import parser, print_table, race, read_rows
from st_subspace import ReflectionAugmenter, symmetric
from st_subspace.augment.learned.table import DEFAULT_ENCODER
from st_subspace.benchmark.data.examples import read_examples
from st_subspace.benchmark.data.rewrites import Rewrites
from st_subspace.benchmark.methods.examples import figures, one_way, word_list

RANKER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FIELDS = "medicine engineering education law science sport music politics".split()


def shifts_left(ranker, learned, listed, pairs):
    """Return the percentage of the ranker's shift that is left, with our flips and the list's."""
    texts = [text for side in zip(*pairs, strict=True) for text in side]
    task = Rewrites({field: list(range(len(pairs))) for field in FIELDS}, texts)
    queries, plain = ranker.encode(FIELDS), ranker.encode(texts)
    counterfactuals = listed(texts[: len(pairs)], True) + listed(texts[len(pairs) :], False)
    vectors = (
        plain,
        symmetric(ranker, learned).encode(texts),
        plain + ranker.encode(counterfactuals),
    )
    before, *after = (task.shifts(ranker.similarity(queries, v).numpy()).mean() for v in vectors)
    return 100 * np.array(after) / before


def rows(task, language, sizes, encoder):
    for size in sizes:
        learned = ReflectionAugmenter.from_examples(task.train[:size], encoder)
        listed, left = word_list(task.train[:size]), ["", ""]
        if size == max(sizes):
            left = shifts_left(SentenceTransformer(RANKER), learned, listed, task.test).tolist()
        for name, rewriter, shift in zip(
            ("ours", "word list"), (one_way(learned), listed), left, strict=True
        ):
            result = figures(rewriter, task.test)
            yield (
                language,
                size,
                name,
                *(100 * result[key] for key in ("accuracy", "precision", "recall")),
                shift,
            )


def english(data, encoder):
    """Learn from the validation pairs, and score the test split as our rules are scored."""
    for name, directions in (("geneval", (True, False)), ("neutral", (True,))):
        train, test = (
            [tuple(row.values()) for row in read_rows(data / f"rewrites/{name}_{split}.jsonl")]
            for split in ("validation", "test")
        )
        sides = list(map(list, zip(*test, strict=True)))
        learned = one_way(ReflectionAugmenter.from_examples(train, encoder))
        for method, rewriter in (("ours", learned), ("word list", word_list(train))):
            wrong = [
                len(misses(partial(rewriter, forward=way), sides[not way], sides[way]))
                for way in directions
            ]
            yield name, method, 100 - 100 * np.mean(wrong) / len(test)


def speed(task, encoder):
    """Time fitting and rewriting, each beside the whole encoder's pass over the same texts."""
    plain, fitted = SentenceTransformer(encoder), []
    train, test = ([text for pair in pairs for text in pair] for pairs in (task.train, task.test))
    jobs = {
        "fit": lambda: fitted.append(ReflectionAugmenter.from_examples(task.train, encoder)),
        "its texts": lambda: plain.encode(train),
        "rewrite": lambda: fitted[-1].augment(test),
        "those texts": lambda: plain.encode(test),
    }
    seconds = race(jobs, 1, warm_up=False)
    ratios = seconds["fit"] / seconds["its texts"], seconds["rewrite"] / seconds["those texts"]
    print_table(["a fit ÷ the encoder", "rewriting ÷ the encoder"], [ratios])


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--encoder", default=DEFAULT_ENCODER)
    arguments.add_argument("--split", default="test")
    arguments.add_argument("--languages", nargs="+", default=["en", "es", "de", "fr"])
    arguments.add_argument("--sizes", type=int, nargs="+", default=[800, 200])
    arguments.add_argument("--speed", action="store_true")
    options = arguments.parse_args()
    if "en" in options.languages and not options.speed:
        print_table(["English", "method", "sentences"], english(options.data, options.encoder))
    for language in (language for language in options.languages if language != "en"):
        task = read_examples(options.data / "rewrites", language, options.split)
        if options.speed:
            speed(task, options.encoder)
        else:
            header = [
                "language",
                "pairs",
                "method",
                "sentences",
                "precision",
                "recall",
                "% shift left",
            ]
            print_table(header, rows(task, language, options.sizes, options.encoder))
