"""How many of the default's first-name swaps are right, and how many names still clash.

labels/names.jsonl is model-labelled. A swap `is_name` if the word is the first name of a person or
a character of the gender that it leaves, and not that of a work, a place or a family. It `is_meant`
if, besides, a flipped word does refer to the bearer. A sentence clashes if its rewrite keeps a
first name, and a flipped word that refers to the bearer now has the other gender.

The rules were made on the reviews' train split and XQuAD's even paragraphs, and mended after each
of two draws from the test split and the odd ones. The third draw leaves out the reviews of those
two. XQuAD has too few swaps for that, so its figure is not on unseen text.
"""

import random
import re
from pathlib import Path

from eval.augment.labelled_number import checksum, share
from eval.common import parser, print_table, read_rows
from st_subspace import ReflectionAugmenter
from st_subspace.augment.english.names import partners

LABELS = Path(__file__).with_name("labels") / "names.jsonl"


def sources(data, split):
    reviews = read_rows(data / f"reviews/{split}.jsonl")
    paragraphs = list(enumerate(read_rows(data / "retrieval/xquad/corpus.jsonl")))
    return {
        "reviews": {n: row["text"] for n, row in enumerate(reviews)},
        "xquad": {n: row["text"] for n, row in paragraphs[split == "test" :: 2]},
    }


def swaps(texts, count):
    """(row, edit, rewrite) of up to `count` swaps."""
    augmenter, found = ReflectionAugmenter(), []
    for row, text in texts.items():
        rewrite = augmenter.rewrite(text)
        found += [(row, e, rewrite) for e in rewrite.edits if e.old.lower() in partners()]
    return sorted(found, key=lambda one: checksum(f"{one[0]} {one[1].start}"))[:count]


def sentences(texts, count):
    """(row, offset, sentence) of sentences in which a word flips."""
    keeping = ReflectionAugmenter(names="keep")
    cut = re.compile(
        r"(?<![^\s>])(?!/>)[^\s<][^<]*?(?:(?<!\bMr)(?<!\bMrs)(?<!\bDr)(?<!\b[A-Z])[.!?]+(?=\s|<|$)|$)"
    )
    found = [
        (row, one.start(), one[0]) for row, text in texts.items() for one in cut.finditer(text)
    ]
    random.Random(0).shuffle(found)
    return [one for one in found[: 10 * count] if keeping.augment(one[2]) != one[2]][:count]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--split", default="test", help="train has no labels")
    arguments.add_argument("--show", action="store_true", help="print what is to be labelled")
    options = arguments.parse_args()
    texts, rows = sources(options.data, options.split), []
    known = read_rows(LABELS) if options.split == "test" and LABELS.exists() else []
    labels = {(one["source"], one["row"], one["start"], one.get("rewrite")): one for one in known}

    def add(name, keys, field):
        verdicts = [labels[key][field] for key in keys if key in labels]
        rows.append([name, share(sum(verdicts), len(verdicts)), len(keys) - len(verdicts)])

    for source, count in (("reviews", 100), ("xquad", 25)):
        seen = {
            one["row"] for one in known if one["source"] == "reviews" and one.get("draw", 3) < 3
        }
        unseen = {n: text for n, text in texts[source].items() if n not in seen}
        drawn = swaps(unseen if source == "reviews" else texts[source], count)
        for field in ("is_name", "is_meant"):
            add(f"{field}, {source}", [(source, n, e.start, None) for n, e, _ in drawn], field)
        for row, edit, _ in drawn if options.show else ():
            text = texts[source][row]
            before, after = text[max(0, edit.start - 70) : edit.start], text[edit.end :][:200]
            print(f"{source} {row} {edit.start}: {before}[{edit.old}>{edit.new}]{after}")
    drawn = sentences(texts["reviews"], 60)
    for names in ("keep", "follow"):
        rewritten = ReflectionAugmenter(names=names).augment([text for _, _, text in drawn])
        pairs = zip(drawn, rewritten, strict=True)
        keys = [("reviews", row, start, checksum(new)) for (row, start, _), new in pairs]
        add(f"sentences that clash, {names}", keys, "clashes")
        for key, new in zip(keys, rewritten, strict=True) if options.show else ():
            if key not in labels:
                print(names, *key[1:], new)
    print_table(["first names", "%", "unlabelled"], rows)


if __name__ == "__main__":
    main()
