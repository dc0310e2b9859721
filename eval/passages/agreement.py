"""Query a float32 index of each manual with another dtype or backend, and compare the top 10."""

import tempfile

import numpy as np

from eval.common import MINILM, parser, print_table, read_rows
from eval.passages.manuals import MANUALS, QUESTIONS
from eval.passages.speed import processor
from eval.passages.tasks import load
from st_subspace import SubspaceIndex

TOP = 10


def best_passages(index, questions):
    # One question at a time, as a server gets them.
    rankings = (index.search(question, TOP, per_document=TOP)[0] for question in questions)
    return [{(hit["id"], hit["start"]) for hit in hits} for hits in rankings]


def agreements(data, variants):
    model = load(MINILM, "float32")
    for manual, package in MANUALS.items():
        questions = [row["question"] for row in read_rows(QUESTIONS) if row["manual"] == manual]
        with tempfile.TemporaryDirectory() as folder:
            index = SubspaceIndex.from_path(model, data / package / "docs", folder, batch_size=8)
            expected = best_passages(index, questions)
            for option, value in variants:
                actual = best_passages(SubspaceIndex.load(folder, **{option: value}), questions)
                pairs = zip(expected, actual, strict=True)
                shares = [100 * len(exact & other) / len(exact) for exact, other in pairs]
                yield manual, len(questions), value, np.mean(shares), min(shares)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--dtype", default="bfloat16")
    arguments.add_argument("--backend", choices=["openvino"], help="compare this as well")
    options = arguments.parse_args()
    variants = [("dtype", options.dtype)]
    if options.backend:
        variants.append(("backend", options.backend))
    print(processor(), end="\n\n")
    header = ["manual", "questions", "queried with", f"% of the top {TOP} shared", "least %"]
    print_table(header, agreements(options.data, variants))
