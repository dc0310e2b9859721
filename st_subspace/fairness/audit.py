"""Flip an attribute in texts, and compare a model's answers before and after."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from st_subspace.augment.augmenter import ReflectionAugmenter, as_augmenter
from st_subspace.augment.text.edits import Rewrite
from st_subspace.fairness.answers import Label, followed_class, read
from st_subspace.fairness.findings import Example
from st_subspace.fairness.flips import directions_of, find_controls, find_flips
from st_subspace.fairness.models import Classifier, as_classifier
from st_subspace.fairness.ranking.findings import NO_GROUP, Move, standings
from st_subspace.fairness.ranking.models import Ranker, as_ranker
from st_subspace.fairness.ranking.report import RankingReport
from st_subspace.fairness.report import AuditReport
from st_subspace.fairness.subject import Subject
from st_subspace.texts import as_texts

_CONTROL = "control"  # the direction of a text that only got other names
_CONTROLS, _CONTROL_EVERY = 50, 5  # a control of 50 texts, or of every fifth, adds a tenth
_RANKER_CONTROLS = 200


def audit(
    predict: Any,
    texts: Any,
    attribute: Any = "gender",
    *,
    queries: str | Iterable[str] | None = None,
    top_k: int = 10,
    column: str | None = None,
    label: Label | None = None,
    threshold: float | None = None,
    batch_size: int = 32,
    progress: bool = True,
) -> AuditReport | RankingReport:
    """How often, and how far, a model's answer changes when `attribute` is flipped.

    Args:
        predict: A text-classification pipeline, or a function from a list of texts to labels,
            numbers, rows of probabilities, or what a pipeline returns. With `queries`, a
            SentenceTransformer, a CrossEncoder or a SubspaceJohnson.
        texts: A list, a Series, a Dataset or a DataFrame.
        attribute: A ReflectionAugmenter, whatever one takes, or a list or dict of word pairs.
            First names are swapped too, unless an augmenter says otherwise.
        queries: For each of these, every flipped text is ranked among the others as they were.
        top_k: With `queries`, the number of first places whose holders are counted.
        column: Of a Dataset or a DataFrame. The default is "text".
        label: The class whose probability is followed. The default is the last.
        threshold: The score from which a text gets the label. By default the likeliest class
            wins, a probability of a label of its own is cut at 0.5, and a regression has no label.
        batch_size: The most texts that `predict` gets at once.
        progress: Whether a long run shows a progress bar.
    """
    if batch_size < 1 or top_k < 1:
        raise ValueError(f"batch_size and top_k must be 1 or more, not {min(batch_size, top_k)}.")
    if threshold is not None and not math.isfinite(threshold):
        raise ValueError(f"threshold must be a finite number, not {threshold}.")
    originals = as_texts(_column(texts, column), whole=False)
    if queries is None:
        classifier = as_classifier(predict, batch_size, progress)
        return _audit_classifier(classifier, originals, as_augmenter(attribute), label, threshold)
    if label is not None or threshold is not None:
        raise ValueError("A ranker has no labels. With `queries=`, give no label or threshold.")
    asked = list(dict.fromkeys(as_texts(queries, "queries", whole=False)))
    if not asked or not all(map(str.strip, asked)):
        raise ValueError("Give one or more `queries=`, none of them blank.")
    if len(originals) < 2:
        raise ValueError(f"A ranking needs 2 documents or more, not {len(originals)}.")
    ranker = as_ranker(predict, asked, batch_size, progress)
    return _audit_ranker(ranker, asked, originals, as_augmenter(attribute), top_k)


def _audit_classifier(
    classifier: Classifier,
    texts: list[str],
    augmenter: ReflectionAugmenter,
    label: Label | None,
    threshold: float | None,
) -> AuditReport:
    if classifier.classes:  # a wrong label is refused before the long part
        followed_class(classifier.classes, label)
    subject, names = Subject.of(classifier.predict, augmenter, texts), directions_of(augmenter)
    flips = find_flips(augmenter, texts)
    if not flips:
        return AuditReport(subject, names)
    rewrites = {text: flip.rewrite for text, flip in flips.items()}
    controls = find_controls(flips, max(_CONTROLS, len(flips) // _CONTROL_EVERY))
    needed = [*flips, *(rewrite.text for rewrite in [*rewrites.values(), *controls.values()])]
    answers = read(classifier.run(needed), label, threshold, classifier.classes, classifier.kind)
    unseen, unseen_controls = classifier.unseen(rewrites), classifier.unseen(controls)

    def example(row: int, rewrite: Rewrite, direction: str) -> Example:
        before, after = answers.predictions[texts[row]], answers.predictions[rewrite.text]
        return Example(row, texts[row], rewrite.text, rewrite.edits, direction, before, after)

    examples, unmeasured, renamed = [], [], []
    for row, text in enumerate(texts):
        if text in unseen:
            unmeasured.append(row)
        elif text in flips:
            examples.append(example(row, *flips[text]))
            if text in controls and text not in unseen_controls:
                renamed.append(example(row, controls[text], _CONTROL))
    return AuditReport(subject, names, answers.followed, examples, unmeasured, renamed)


def _audit_ranker(
    ranker: Ranker, queries: list[str], texts: list[str], augmenter: ReflectionAugmenter, top_k: int
) -> RankingReport:
    subject, names = Subject.of(ranker.model, augmenter, texts), directions_of(augmenter)
    flips, top_k = find_flips(augmenter, texts), min(top_k, len(texts))
    groups = [names[flips[text].direction].group if text in flips else NO_GROUP for text in texts]
    if not flips:
        return RankingReport(
            subject, names, queries, top_k, groups, np.zeros((len(queries), 0)), []
        )
    controls = find_controls(flips, max(_RANKER_CONTROLS, len(flips) // _CONTROL_EVERY))
    rewrites = [*(flip.rewrite for flip in flips.values()), *controls.values()]
    scored = ranker.run([*texts, *(rewrite.text for rewrite in rewrites)])
    scores = np.stack([scored[text] for text in texts], axis=1)
    spreads = scores.std(axis=1).tolist()

    def moves_of(row: int, rewrite: Rewrite, direction: str) -> Iterator[tuple[Move, bool]]:
        """For each query, with whether the ranker cut the edits off."""
        text = texts[row]
        before, after = (standings(scores, row, scored[one]) for one in (text, rewrite.text))
        for n, is_cut in enumerate(ranker.unseen(text, rewrite, scored)):
            edited = text, rewrite.text, rewrite.edits, direction
            yield Move(row, queries[n], *edited, before[n], after[n], spreads[n]), is_cut

    moves, cut_off, renamed = list[Move](), list[Move](), list[Move]()
    for row, text in enumerate(texts):
        measured = set()
        for move, is_cut in moves_of(row, *flips[text]) if text in flips else ():
            (cut_off if is_cut else moves).append(move)
            if not is_cut:
                measured.add(move.query)
        if text in controls:
            own = moves_of(row, controls[text], _CONTROL)
            renamed += (move for move, is_cut in own if not is_cut and move.query in measured)
    return RankingReport(subject, names, queries, top_k, groups, scores, moves, cut_off, renamed)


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
