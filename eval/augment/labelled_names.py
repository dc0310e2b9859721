"""How many of the default's first-name swaps are right, and how many names still clash.

labels/names.jsonl is model-labelled. A swap `is_name` if the word is the first name of a person or
a character of the gender that it leaves, and not that of a work, a place or a family. It `is_meant`
if, besides, a flipped word does refer to the bearer. A sentence clashes if its rewrite keeps a
first name, and a flipped word that refers to the bearer now has the other gender.

The swaps are drawn as eval.augment.groups draws its edits. The sentences are from the reviews' test
split, which earlier rules were fixed on.
"""

import random
import re
from pathlib import Path

from eval.augment import groups
from eval.augment.labelled_number import checksum
from eval.common import parser, print_table, read_rows
from st_subspace import ReflectionAugmenter
from st_subspace.augment.english.names import partners

LABELS = Path(__file__).with_name("labels") / "names.jsonl"


def swaps(by_place):
    """Return (source, rewrite, edit) for each first name that changes."""
    rewrites = zip(by_place, map(ReflectionAugmenter().rewrite, by_place.values()), strict=True)
    return [
        (source, rewrite, edit)
        for source, rewrite in rewrites
        for edit in rewrite.edits
        if edit.old.lower() in partners()
    ]


def sentences(texts, count):
    """(row, offset, sentence) of sentences in which a word flips."""
    keeping = ReflectionAugmenter(names="keep")
    cut = re.compile(
        r"(?<![^\s>])(?!/>)[^\s<][^<]*?(?:(?<!\bMr)(?<!\bMrs)(?<!\bDr)(?<!\b[A-Z])[.!?]+(?=\s|<|$)|$)"
    )
    candidates = [
        (row, match.start(), match[0])
        for row, text in texts.items()
        for match in cut.finditer(text)
    ]
    random.Random(0).shuffle(candidates)
    return [
        sentence
        for sentence in candidates[: 10 * count]
        if keeping.augment(sentence[2]) != sentence[2]
    ][:count]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--draw", type=int, help="print this many new swaps to label")
    options = arguments.parse_args()
    by_place, known = groups.texts(options.data, "test"), read_rows(LABELS)
    labels = [label for label in known if "is_name" in label]
    if options.draw:
        groups.show(groups.drawn(swaps(by_place), options.draw, labels))
    made = swaps(groups.labelled(by_place, labels))
    table = [(field, *groups.shares(labels, made, field)) for field in ("is_name", "is_meant")]
    print_table(["swaps", *groups.SHARES], table)

    clashes = {(x["row"], x["start"], x["rewrite"]): x["clashes"] for x in known if "clashes" in x}
    drawn = sentences({n: text for (data, n), text in by_place.items() if data == "reviews"}, 60)
    table = []
    for names in ("keep", "follow"):
        augmenter, verdicts = ReflectionAugmenter(names=names), []
        for row, start, text in drawn:
            new = augmenter.augment(text)
            if (key := (row, start, checksum(new))) in clashes:
                verdicts.append(clashes[key])
            else:
                print("unlabelled:", *key, new)
        table.append((names, groups.share(verdicts)))
    print_table(["names", "sentences that clash"], table)


if __name__ == "__main__":
    main()
