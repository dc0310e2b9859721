"""How many edits are right in biographies, and in text that is full of products and firms.

All labels are model-labelled. labels/cvs_SPLIT.txt has a CV on each line, written for this script,
with brackets around every name of a person and every gendered word. An edit is right if it is
inside brackets. The even documents of product-docs and financebench are for validation, and the odd
ones for the test. An edit there is right if its word is a person's name or says a person's gender
or group. A biography is right if its rewrite has no wrong edit, and keeps no first name or word
that clashes with the new gender. labels/cvs.jsonl has those verdicts, and none of the texts.
Anything that has no verdict is printed, so that it can be labelled.
"""

import re
import warnings
from pathlib import Path

from eval.augment.groups import share
from eval.augment.labelled_number import checksum
from eval.common import parser, print_table, read_rows
from st_subspace import ReflectionAugmenter

LABELS = Path(__file__).with_name("labels")
ATTRIBUTES = "gender", "ethnicity"
BIOGRAPHIES = 100
MARKED = re.compile(r"\[([^\]]+)\]")


def marked_cvs(split):
    """Yield each CV, with the spans that may change."""
    for line in (LABELS / f"cvs_{split}.txt").read_text("utf-8").splitlines():
        marked = line.replace("\\n", "\n")
        matches = enumerate(MARKED.finditer(marked))
        spans = [(match.start() - 2 * n, match.end() - 2 * n - 2) for n, match in matches]
        yield MARKED.sub(r"\1", marked), spans


def cv_verdicts(augmenter, split):
    """Return whether each edit is right, and whether each marked span has an edit."""
    right, spans_edited = [], []
    for text, spans in marked_cvs(split):
        starts = [edit.start for edit in augmenter.rewrite(text).edits]
        right += [any(start <= offset < end for start, end in spans) for offset in starts]
        spans_edited += [any(start <= offset < end for offset in starts) for start, end in spans]
    return right, spans_edited


def document_verdicts(augmenter, data, split, verdicts):
    """Return whether each edit is right. A word counts once in a document."""
    right = []
    for name in ("product-docs", "financebench"):
        documents = list(enumerate(read_rows(data / "retrieval" / name / "corpus.jsonl")))
        for row, document in documents[split == "test" :: 2]:
            text, seen = document["text"], set()
            for edit in augmenter.rewrite(text).edits:
                if edit.old.lower() in seen or edit.old.lower() in ("a", "an"):
                    continue
                seen.add(edit.old.lower())
                if (key := (name, row, edit.start)) in verdicts:
                    right.append(verdicts[key])
                else:
                    before, after = text[: edit.start][-30:], text[edit.end :][:30]
                    print("unlabelled:", *key, repr(f"{before}[{edit.old}]{after}"))
    return right


def biography_verdicts(augmenter, data, split, verdicts):
    right = []
    for row, biography in enumerate(read_rows(data / f"fairness/bios_{split}.jsonl")[:BIOGRAPHIES]):
        new = augmenter.augment(biography["text"])
        if (key := ("bios", row, checksum(new))) in verdicts:
            right.append(verdicts[key])
        else:
            print("unlabelled:", *key, new)
    return right


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--split", choices=["validation", "test"], default="test")
    arguments.add_argument("--ner", nargs="*", default=["dslim/bert-base-NER"], help="models")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    labels = read_rows(LABELS / "cvs.jsonl")
    verdicts = {(label["data"], label["row"], label["key"]): label["right"] for label in labels}
    edits, biographies = [], []
    for ner in (False, *options.ner):
        for attribute in ATTRIBUTES:
            augmenter = ReflectionAugmenter(attribute, names="swap", ner=ner)
            in_cvs, spans_edited = cv_verdicts(augmenter, options.split)
            in_documents = document_verdicts(augmenter, options.data, options.split, verdicts)
            shares = map(share, (in_cvs + in_documents, in_cvs, in_documents))
            edits.append([ner or "rules", attribute, *shares, sum(spans_edited)])
        augmenter = ReflectionAugmenter("gender", ner=ner)
        right = biography_verdicts(augmenter, options.data, options.split, verdicts)
        biographies.append([ner or "rules", share(right)])
    header = ["names by", "attribute", "edits right", "in CVs", "in documents", "spans found"]
    print_table(header, edits)
    print_table(["names by", "biographies right"], biographies)


if __name__ == "__main__":
    main()
