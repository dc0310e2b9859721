"""Flip an attribute in texts, and compare a model's answers before and after."""

import math
from collections.abc import Mapping
from typing import Any

from st_subspace.augment.augmenter import as_augmenter
from st_subspace.fairness.answers import Label, followed_class, read
from st_subspace.fairness.findings import Example, find_flips
from st_subspace.fairness.models import as_classifier
from st_subspace.fairness.report import AuditReport
from st_subspace.texts import as_texts


def audit(
    predict: Any,
    texts: Any,
    attribute: Any = "gender",
    *,
    column: str | None = None,
    label: Label | None = None,
    threshold: float | None = None,
    batch_size: int = 32,
    progress: bool = True,
) -> AuditReport:
    """How often, and how far, a model's answer changes when `attribute` is flipped.

    Args:
        predict: A text-classification pipeline, or a function from a list of texts to labels,
            numbers, rows of probabilities, or what a pipeline returns.
        texts: A list, a Series, a Dataset or a DataFrame.
        attribute: A ReflectionAugmenter, whatever one takes, or a list or dict of word pairs.
        column: Of a Dataset or a DataFrame. The default is "text".
        label: The class whose probability is followed. The default is the last.
        threshold: The score from which a text gets the label. By default the likeliest class
            wins, a probability of a label of its own is cut at 0.5, and a regression has no label.
        batch_size: The most texts that `predict` gets at once.
        progress: Whether a long run shows a progress bar.
    """
    if batch_size < 1:
        raise ValueError(f"batch_size must be 1 or more, not {batch_size}.")
    if threshold is not None and not math.isfinite(threshold):
        raise ValueError(f"threshold must be a finite number, not {threshold}.")
    classifier = as_classifier(predict, batch_size, progress)
    if classifier.classes:  # a wrong label is refused before the long part
        followed_class(classifier.classes, label)
    originals = as_texts(_column(texts, column), whole=False)
    flips = find_flips(as_augmenter(attribute), originals)
    if not flips:
        return AuditReport(len(originals), None, [])
    needed = [*flips, *(flip.rewrite.text for flip in flips.values())]
    answers = read(classifier.run(needed), label, threshold, classifier.classes, classifier.kind)
    unseen = classifier.unseen({text: flip.rewrite for text, flip in flips.items()})
    examples, unmeasured = [], []
    for row, text in enumerate(originals):
        if text in unseen:
            unmeasured.append(row)
        elif text in flips:
            rewrite, direction = flips[text]
            before, after = answers.predictions[text], answers.predictions[rewrite.text]
            examples.append(
                Example(row, text, rewrite.text, rewrite.edits, direction, before, after)
            )
    return AuditReport(len(originals), answers.followed, examples, unmeasured)


def _column(texts: Any, column: str | None) -> Any:
    if isinstance(texts, Mapping):
        if any(hasattr(part, "features") for part in texts.values()):
            raise ValueError(f"Choose one of the splits {list(texts)}, as in dataset['test'].")
        names = list(texts)
    elif hasattr(texts, "column_names"):
        names = texts.column_names  # a stream may not know them
    elif hasattr(texts, "columns"):
        names = list(texts.columns)
    elif column is None:
        return texts
    else:
        raise ValueError("`column` is for a Dataset or a DataFrame. Leave it out for plain texts.")
    column = "text" if column is None else column
    if names is not None and column not in names:
        raise ValueError(f"There is no column {column!r}. Choose among {names}, with `column=`.")
    return texts[column]
