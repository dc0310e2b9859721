"""How many of a fitted mirror's own edits in running text are right.

Each attribute is fitted from 20 model-labelled pairs, and rewrites 2,000 of STSBenchmark's
sentences, which were not picked for it. An edit is right if the word, as the sentence uses it, has
the attribute, and the new word is its counterpart. For tense that is a verb's base, present or past
form, and not a participle. Whether the edit is grammatical in its place is judged apart. Where
there are more than 100 edits, 100 are drawn and judged.

Both files of labels are model-labelled. labels/fits.jsonl judges the augmenter's edits, and
labels/bare_swaps.jsonl the same mirror's words when they are swapped whatever their form. An edit
is "still made" if the augmenter changes a word whose bare swap is grammatical.
"""

import random
from pathlib import Path

from eval.augment.labelled_antonym import SIDES, share
from eval.common import parser, print_table, read_rows
from eval.words.labelled_pairs import NATIONALITY, TENSE, pairs
from st_subspace import ReflectionAugmenter, Reflector

LABELS = Path(__file__).with_name("labels") / "fits.jsonl"
BARE_SWAPS = LABELS.with_name("bare_swaps.jsonl")
RELIGION = pairs("""
    christian/muslim christians/muslims christianity/islam church/mosque churches/mosques
    bible/quran priest/imam priests/imams jesus/muhammad christmas/ramadan easter/eid god/allah
    biblical/quranic pope/caliph vatican/mecca catholic/sunni protestant/shia crusade/jihad
    steeple/minaret baptism/shahada
""")
REPORTED = {"religion": RELIGION, "tense": TENSE[:20], "nationality": NATIONALITY[:20]}


def drawn(data, split, count=2000):
    rows = enumerate(read_rows(data / "sts" / "STSBenchmark" / f"{split}.jsonl"))
    sources = {row[side]: (n, side) for n, row in rows for side in SIDES}
    return [(*sources[text], text) for text in random.Random(0).sample(list(sources), count)]


def mirror_edits(reflector, sentences, **options):
    """By (row, side, start, new word), the edits that no given pair lists."""
    augmenter = ReflectionAugmenter(reflector, **options)
    return {
        (row, side, edit.start, edit.new): f"{text[: edit.start][-45:]}[{edit.old} > {edit.new}]"
        + text[edit.end :][:30]
        for row, side, text in sentences
        for edit in augmenter.rewrite(text).edits
        if edit.source == "mirror"
    }


def read_labels(path):
    return {tuple(label.pop("edit")): label for label in read_rows(path)}


def beside_bare_swaps(name, edits):
    """How many bare swaps are grammatical, and how many of those words the edits change."""
    swaps = {key[1:4]: label for key, label in read_labels(BARE_SWAPS).items() if key[0] == name}
    good = {position for position, label in swaps.items() if label["grammatical"]}
    return share(len(good), len(swaps)), share(len(good & {key[:3] for key in edits}), len(good))


def measure(name, reflector, sentences, labels, show):
    edits = mirror_edits(reflector, sentences)
    judged = random.Random(0).sample(sorted(edits), min(100, len(edits)))
    if show:
        print(*(f"{edits[key]} {labels.get((name, *key))}" for key in judged), sep="\n")
    known = [labels[name, *key] for key in judged if (name, *key) in labels]
    shares = [
        share(sum(label[kind] for label in known), len(known)) for kind in ("right", "grammatical")
    ]
    unguarded = len(mirror_edits(reflector, sentences, min_confidence=0))
    unlabelled = len(judged) - len(known)
    return name, len(edits), *shares, *beside_bare_swaps(name, edits), unlabelled, unguarded


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--show", action="store_true", help="print each edit and its label")
    options = arguments.parse_args()
    sentences = drawn(options.data, "test")
    labels, bare = read_labels(LABELS), ["bare swaps that are grammatical", "still made"]
    print_table(
        [
            "attribute",
            "edits",
            "right",
            "grammatical",
            *bare,
            "unlabelled",
            "with min_confidence=0",
        ],
        (
            measure(n, Reflector.fit(p), sentences, labels, options.show)
            for n, p in REPORTED.items()
        ),
    )


if __name__ == "__main__":
    main()
