"""How often a rewrite equals the one that people made, and whether other languages stay."""

import re
import warnings

from eval.common import parser, print_table, read_rows
from st_subspace import ReflectionAugmenter

_SAME = {"mrs": "ms", "miss": "ms", "dame": "madam", "themself": "themselves"}


def words(text):
    return [_SAME.get(word, word) for word in re.findall(r"\w+", text.lower())]


def misses(augment, texts, wanted):
    compared = zip(augment(texts), wanted, strict=True)
    return [(text, right) for text, right in compared if words(text) != words(right)]


def geneval_misses(forward, backward, rows):
    """Each side is flipped in one direction only."""
    masculine, feminine = ([row[side] for row in rows] for side in ("masculine", "feminine"))
    return misses(forward, masculine, feminine) + misses(backward, feminine, masculine)


def winobias_accuracy(augment, rows):
    """The share of sentences with every pronoun right, in each direction."""

    def pronouns(text):
        return re.findall(r"\b(?:s?he|him|his|hers?|himself|herself)\b", text.lower())

    for source, target in (("text", "flipped"), ("flipped", "text")):
        results = zip(augment([row[source] for row in rows]), rows, strict=True)
        right = sum(pronouns(text) == pronouns(row[target]) for text, row in results)
        yield 100 * right / len(rows)


def gender(**options):
    """With the names kept, as they are in people's rewrites."""
    return [
        ReflectionAugmenter("gender", direction=direction, names="keep", **options).augment
        for direction in ("forward", "backward", "both")
    ]


def figures(data, split, forward, backward, both, neutral=None):
    geneval, they = (
        read_rows(data / f"rewrites/{name}_{split}.jsonl") for name in ("geneval", "neutral")
    )
    yield 100 - 50 * len(geneval_misses(forward, backward, geneval)) / len(geneval)
    yield sum(winobias_accuracy(both, read_rows(data / "rewrites/winobias_dev.jsonl"))) / 2
    others = [row["text"] for row in read_rows(data / "rewrites/other_languages.jsonl")]
    with warnings.catch_warnings(action="ignore"):
        yield sum(words(new) != words(old) for new, old in zip(both(others), others, strict=True))
    texts, wanted = ([row[side] for row in they] for side in ("text", "neutral"))
    yield 100 - 100 * len(misses(neutral, texts, wanted)) / len(they) if neutral else ""


def report(data, split, peers=()):
    tools = {
        f"check={check}": [
            *gender(check=check),
            ReflectionAugmenter("neutral", check=check).augment,
        ]
        for check in (False, True)
    }
    rows = ([name, *figures(data, split, *jobs)] for name, jobs in (tools | dict(peers)).items())
    print_table([split, "MT-GenEval", "WinoBias", "other languages changed", "they"], rows)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--split", default="test")
    options = arguments.parse_args()
    report(options.data, options.split)
