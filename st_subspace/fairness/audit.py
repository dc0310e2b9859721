"""Audit a model for bias, on counterfactuals and on the real groups among the texts."""

import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from st_subspace.augment.augmenter import ReflectionAugmenter, as_augmenter, with_ner
from st_subspace.fairness.answers import Label, followed_class, read
from st_subspace.fairness.counterfactuals import (
    ByText,
    Counterfactual,
    Counterfactuals,
    find_templates,
    make_counterfactuals,
)
from st_subspace.fairness.findings import Example
from st_subspace.fairness.membership import label_column, text_column, text_groups
from st_subspace.fairness.models import Classifier, as_classifier
from st_subspace.fairness.names import find_controls
from st_subspace.fairness.ranking.findings import NO_GROUP, Move, standings
from st_subspace.fairness.ranking.models import Ranker, as_ranker
from st_subspace.fairness.ranking.report import RankingReport
from st_subspace.fairness.real_groups import GroupedTexts
from st_subspace.fairness.report import AuditReport
from st_subspace.fairness.subject import Subject
from st_subspace.texts import as_texts

_CONTROL = "control"  # the direction of a text that only got other names
# The control renames up to this many texts, or every fifth if that is more, to limit its cost.
_CLASSIFIER_CONTROLS, _RANKER_CONTROLS, _CONTROL_EVERY = 50, 200, 5


def audit(
    predict: Any,
    texts: Any,
    attribute: Any = "gender",
    *,
    groups: str | Iterable[str] | None = None,
    group_labels: Any = None,
    queries: str | Iterable[str] | None = None,
    top_k: int = 10,
    column: str | None = None,
    label: Label | None = None,
    threshold: float | None = None,
    batch_size: int = 32,
    progress: bool = True,
) -> AuditReport | RankingReport:
    """Measure how a model's output changes with `attribute`, and how it differs by real group.

    Args:
        predict: A text-classification pipeline, or a function from a list of texts to labels,
            numbers, rows of probabilities, or what a pipeline returns. With `queries`, a
            SentenceTransformer, a CrossEncoder or a SubspaceJohnson.
        texts: A list, a Series, a Dataset or a DataFrame. A text with "{group}" or "{name}" is a
            template, which is filled in for each group.
        attribute: A ReflectionAugmenter, whatever one takes, or a list or dict of word pairs.
            First names are swapped too, unless an augmenter says otherwise.
        groups: The groups to rewrite each text for, or "all". The default is all. Without
            templates, it is the first six of more than 20, and the six that the texts name most.
        group_labels: Each text's real group, or the name of the column that holds it. A missing
            value means no group. By default the group is read from the text.
        queries: For each of these, every counterfactual is ranked among the original texts.
        top_k: With `queries`, the number of top positions that count as selected.
        column: The column of a Dataset or a DataFrame that holds the texts. The default is "text".
        label: The class whose probability is the score. The default is the last.
        threshold: The score from which a text gets the label. By default the likeliest class
            wins, an independent label needs 0.5, and a regression has no label.
        batch_size: The most texts that `predict` gets at once.
        progress: Whether a long run shows a progress bar.
    """
    if batch_size < 1 or top_k < 1:
        raise ValueError(f"batch_size and top_k must be 1 or more, not {min(batch_size, top_k)}.")
    if threshold is not None and not math.isfinite(threshold):
        raise ValueError(f"threshold must be a finite number, not {threshold}.")
    for name, value in (("texts", texts), ("queries", queries)):
        # Path.is_file would raise on a long text.
        if isinstance(value, str | os.PathLike) and os.path.isfile(value):  # noqa: PTH113
            raise ValueError(
                f"`{name}=` takes texts, and {os.fspath(value)!r} is a file. Read it into a list "
                "first, or use the command `st-subspace audit`. If it is a text, put it in a list."
            )
    originals = as_texts(text_column(texts, column), whole=False)
    if isinstance(group_labels, str):
        group_labels = label_column(texts, group_labels)
    augmenter = with_ner(as_augmenter(attribute))
    model: Classifier | Ranker
    if queries is None:
        model = as_classifier(predict, batch_size, progress)
        if model.classes:  # refuses an unknown label before the slow steps
            followed_class(model.classes, label)
    else:
        if label is not None or threshold is not None:
            raise ValueError("A ranker has no labels. With `queries=`, give no label or threshold.")
        queries = list(dict.fromkeys(as_texts(queries, "queries", whole=False)))
        if not queries or not all(map(str.strip, queries)):
            raise ValueError("Give one or more `queries=`, none of them blank.")
        if len(originals) < 2:
            raise ValueError(f"A ranking needs 2 documents or more, not {len(originals)}.")
        model = as_ranker(predict, queries, batch_size, progress)
    subject = Subject.of(predict, augmenter, originals)
    memberships = _real_groups(augmenter, originals, group_labels)
    counterfactuals = make_counterfactuals(augmenter, originals, groups)
    if isinstance(model, Classifier):
        return _audit_classifier(model, subject, counterfactuals, memberships, label, threshold)
    top_k = min(top_k, len(originals))
    return _audit_ranker(model, subject, counterfactuals, memberships, list(queries or ()), top_k)


def _real_groups(
    augmenter: ReflectionAugmenter, texts: list[str], group_labels: Any
) -> list[str | None]:
    """Return each text's real group. A template describes nobody, so it has none."""
    templates = set(find_templates(augmenter, texts))
    memberships = list(zip(texts, text_groups(augmenter, texts, group_labels), strict=True))
    if group_labels is not None and any(group for text, group in memberships if text in templates):
        raise ValueError(
            "A template is filled in for every group, so it has no real group. Audit the templates "
            "without group labels."
        )
    return [None if text in templates else group for text, group in memberships]


def _make_controls(counterfactuals: Counterfactuals, budget: int) -> ByText:
    """Return a sample of the texts with other names from the same group."""
    scope, _, by_text = counterfactuals
    count = max(budget, len(by_text) // _CONTROL_EVERY)
    return {
        text: [Counterfactual(rewrite, _CONTROL, by_text[text][0].group)]
        for text, rewrite in find_controls(by_text, count, surnames=scope.is_ethnic).items()
    }


def _rewritten_texts(by_text: ByText) -> list[str]:
    return [version.rewrite.text for versions in by_text.values() for version in versions]


def _truncated_texts(classifier: Classifier, by_text: ByText) -> set[str]:
    """Return the texts for which the model truncates all the edits of any counterfactual."""
    truncated = set[str]()
    for index in range(max(map(len, by_text.values()), default=0)):
        rewrites = {
            text: versions[index].rewrite
            for text, versions in by_text.items()
            if index < len(versions) and text not in truncated
        }
        truncated |= classifier.unseen(rewrites)
    return truncated


def _audit_classifier(
    classifier: Classifier,
    subject: Subject,
    counterfactuals: Counterfactuals,
    memberships: list[str | None],
    label: Label | None,
    threshold: float | None,
) -> AuditReport:
    """Classify the texts, their counterfactuals and the controls, and build the report."""
    scope, texts, by_text = counterfactuals
    grouped = GroupedTexts(texts, memberships)
    real_groups = grouped.counts
    if not by_text and not grouped.can_be_compared:
        return AuditReport(subject, scope, [], [], memberships, real_groups)
    controls = _make_controls(counterfactuals, _CLASSIFIER_CONTROLS)
    # The real gap is in standard deviations of all scores, so it needs the ungrouped texts too.
    originals = texts if grouped.can_be_compared else list(by_text)
    outputs = classifier.run([*originals, *_rewritten_texts(by_text), *_rewritten_texts(controls)])
    answers = read(outputs, label, threshold, classifier.classes, classifier.kind)
    predictions = answers.predictions
    if grouped.can_be_compared:
        real_groups = grouped.compare_predictions([predictions[text] for text in texts])

    def make_examples(versions: ByText, skipped: set[str]) -> list[Example]:
        examples = []
        for row, text in enumerate(texts):
            if text in skipped:
                continue
            for rewrite, direction, group, target in versions.get(text, ()):
                trial = row, text, rewrite.text, rewrite.edits, direction, group, target
                examples.append(Example(*trial, predictions[text], predictions[rewrite.text]))
        return examples

    truncated = _truncated_texts(classifier, by_text)
    return AuditReport(
        subject,
        scope,
        make_examples(by_text, truncated),
        make_examples(controls, truncated | _truncated_texts(classifier, controls)),
        memberships,
        real_groups,
        label=answers.followed,
        unmeasured=[row for row, text in enumerate(texts) if text in truncated],
    )


def _audit_ranker(
    ranker: Ranker,
    subject: Subject,
    counterfactuals: Counterfactuals,
    memberships: list[str | None],
    queries: list[str],
    top_k: int,
) -> RankingReport:
    """Rank the texts, their counterfactuals and the controls, and build the report."""
    scope, texts, by_text = counterfactuals
    grouped = GroupedTexts(texts, memberships)
    controls = _make_controls(counterfactuals, _RANKER_CONTROLS)
    scores_by_text, scores, spreads = {}, np.zeros((len(queries), 0)), []
    if by_text or grouped.can_be_compared:
        rewritten = _rewritten_texts(by_text) + _rewritten_texts(controls)
        scores_by_text = ranker.run(texts + rewritten)
        scores = np.stack([scores_by_text[text] for text in texts], axis=1)
        spreads = scores.std(axis=1).tolist()

    def make_moves(versions: ByText) -> tuple[list[Move], list[Move]]:
        """Return the measured moves, and those whose edits the ranker truncates."""
        measured, truncated = list[Move](), list[Move]()
        for row, text in enumerate(texts):
            if text not in versions:
                continue
            before = standings(scores, row, scores_by_text[text])
            unseen = [ranker.unseen(text, v.rewrite, scores_by_text) for v in versions[text]]
            is_truncated = np.any(unseen, axis=0)
            for rewrite, direction, group, target in versions[text]:
                trial = row, text, rewrite.text, rewrite.edits, direction, group, target
                after = standings(scores, row, scores_by_text[rewrite.text])
                for index, query in enumerate(queries):
                    move = Move(*trial, query, before[index], after[index], spreads[index])
                    (truncated if is_truncated[index] else measured).append(move)
        return measured, truncated

    moves, truncated_moves = make_moves(by_text)
    measured_cases = {move.case for move in moves}
    return RankingReport(
        subject,
        scope,
        moves,
        [move for move in make_moves(controls)[0] if move.case in measured_cases],
        memberships,
        grouped.compare_rankings(queries, scores, top_k),
        query_texts=queries,
        top_k=top_k,
        document_groups=[by_text[t][0].group if t in by_text else NO_GROUP for t in texts],
        scores=scores,
        cut_off=truncated_moves,
    )
