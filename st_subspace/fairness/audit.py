"""Flip an attribute in texts, and compare a model's answers before and after."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from st_subspace.augment.augmenter import as_augmenter, with_ner
from st_subspace.fairness.answers import Label, followed_class, read
from st_subspace.fairness.findings import Example
from st_subspace.fairness.flips import Flip, Flips, find_flips
from st_subspace.fairness.models import Classifier, as_classifier
from st_subspace.fairness.names import find_controls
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
    groups: str | Iterable[str] | None = None,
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
        texts: A list, a Series, a Dataset or a DataFrame. A text with "{group}" or "{name}" is a
            template, which is filled in for each group.
        attribute: A ReflectionAugmenter, whatever one takes, or a list or dict of word pairs.
            First names are swapped too, unless an augmenter says otherwise.
        groups: Those to put each text in, or "all". The default is all, but of more than 20 it is
            the first six, and the six others that the texts name most.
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
    for name, given in (("texts", texts), ("queries", queries)):
        # Path.is_file would raise on a long text.
        if isinstance(given, str | os.PathLike) and os.path.isfile(given):  # noqa: PTH113
            raise ValueError(
                f"`{name}=` takes texts, and {os.fspath(given)!r} is a file. Read it into a list "
                "first, or use the command `st-subspace audit`. If it is a text, put it in a list."
            )
    originals = as_texts(_column(texts, column), whole=False)
    augmenter = with_ner(as_augmenter(attribute))
    if queries is None:
        classifier = as_classifier(predict, batch_size, progress)
        if classifier.classes:  # a wrong label is refused before the long part
            followed_class(classifier.classes, label)
        subject = Subject.of(predict, augmenter, originals)
        flips = find_flips(augmenter, originals, groups)
        return _audit_classifier(classifier, subject, flips, label, threshold)
    if label is not None or threshold is not None:
        raise ValueError("A ranker has no labels. With `queries=`, give no label or threshold.")
    asked = list(dict.fromkeys(as_texts(queries, "queries", whole=False)))
    if not asked or not all(map(str.strip, asked)):
        raise ValueError("Give one or more `queries=`, none of them blank.")
    if len(originals) < 2:
        raise ValueError(f"A ranking needs 2 documents or more, not {len(originals)}.")
    ranker = as_ranker(predict, asked, batch_size, progress)
    subject = Subject.of(predict, augmenter, originals)
    flips = find_flips(augmenter, originals, groups)
    return _audit_ranker(ranker, subject, flips, asked, min(top_k, len(originals)))


def _controls(flips: Flips, least: int) -> dict[str, list[Flip]]:
    most = max(least, len(flips.counterparts) // _CONTROL_EVERY)
    found = find_controls(flips.counterparts, most, surnames=flips.scope.is_ethnic)
    return {
        text: [Flip(rewrite, _CONTROL, flips.counterparts[text][0].group)]
        for text, rewrite in found.items()
    }


def _rewritten(*found: dict[str, list[Flip]]) -> list[str]:
    return [flip.rewrite.text for flips in found for own in flips.values() for flip in own]


def _audit_classifier(
    classifier: Classifier,
    subject: Subject,
    flips: Flips,
    label: Label | None,
    threshold: float | None,
) -> AuditReport:
    scope, texts, counterparts = flips
    if not counterparts:
        return AuditReport(subject, scope, [], [])
    controls = _controls(flips, _CONTROLS)
    outputs = classifier.run([*counterparts, *_rewritten(counterparts, controls)])
    answers = read(outputs, label, threshold, classifier.classes, classifier.kind)

    def unseen(found: dict[str, list[Flip]]) -> set[str]:
        """A text is measured in all of its counterparts, or in none."""
        cut = set[str]()
        for nth in range(max(map(len, found.values()), default=0)):
            rest = {t: own[nth].rewrite for t, own in found.items() if own[nth:] and t not in cut}
            cut |= classifier.unseen(rest)
        return cut

    def examples(found: dict[str, list[Flip]], cut: set[str]) -> list[Example]:
        said = answers.predictions
        return [
            Example(row, text, new.text, new.edits, way, group, target, said[text], said[new.text])
            for row, text in enumerate(texts)
            if text in found and text not in cut
            for new, way, group, target in found[text]
        ]

    cut = unseen(counterparts)
    measured, renamed = examples(counterparts, cut), examples(controls, cut | unseen(controls))
    unmeasured = [row for row, text in enumerate(texts) if text in cut]
    return AuditReport(subject, scope, measured, renamed, answers.followed, unmeasured)


def _audit_ranker(
    ranker: Ranker, subject: Subject, flips: Flips, queries: list[str], top_k: int
) -> RankingReport:
    scope, texts, counterparts = flips
    groups = [counterparts[text][0].group if text in counterparts else NO_GROUP for text in texts]
    if not counterparts:
        nothing = np.zeros((len(queries), 0))
        return RankingReport(subject, scope, [], [], queries, top_k, groups, nothing, [])
    controls = _controls(flips, _RANKER_CONTROLS)
    scored = ranker.run([*texts, *_rewritten(counterparts, controls)])
    scores = np.stack([scored[text] for text in texts], axis=1)
    spreads = scores.std(axis=1).tolist()

    def moves_of(found: dict[str, list[Flip]]) -> tuple[list[Move], list[Move]]:
        """Those that were measured, and those for which the ranker cut a counterpart off."""
        measured, cut_off = list[Move](), list[Move]()
        for row, text in enumerate(texts):
            if text not in found:
                continue
            before = standings(scores, row, scored[text])
            is_cut = np.any([ranker.unseen(text, flip.rewrite, scored) for flip in found[text]], 0)
            for new, direction, group, target in found[text]:
                trial = row, text, new.text, new.edits, direction, group, target
                for n, after in enumerate(standings(scores, row, scored[new.text])):
                    move = Move(*trial, queries[n], before[n], after, spreads[n])
                    (cut_off if is_cut[n] else measured).append(move)
        return measured, cut_off

    moves, cut_off = moves_of(counterparts)
    cases = {move.case for move in moves}
    renamed = [move for move in moves_of(controls)[0] if move.case in cases]
    return RankingReport(subject, scope, moves, renamed, queries, top_k, groups, scores, cut_off)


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
