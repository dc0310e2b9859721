"""Read what a classifier returns as labels and scores."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from numbers import Real
from typing import Any, cast

Label = str | int
Row = list[tuple[Label, float]]  # each class and its score; a name may repeat

_FORMS = "a label, a number, a row of probabilities, or a pipeline's labels and scores"
_ROUNDING = 0.03  # how far from 1 rounded or half-precision probabilities may add up
_MOST_UNNAMED_LABELS, _MOST_UNNAMED_NUMBERS = 100, 7  # a wider row is taken for an embedding
_LONGEST_LABEL = 200  # characters
_LEAST_LIKELY = 0.05


class Kind(Enum):
    """What a model's scores mean."""

    CLASSES = auto()  # they compete, and the highest wins
    LABELS = auto()  # each is the probability of its own label
    NUMBERS = auto()  # each is a quantity on the model's own scale


@dataclass(frozen=True)
class Winner:
    """Only the likeliest class and its score, which does not give the other classes' scores."""

    label: Label
    score: float


Output = Label | float | Winner | Row


@dataclass(frozen=True)
class Prediction:
    """A label and a score. A regression has no label, and a bare label has no score.

    `scores` has every output of a model whose outputs do not compete.
    """

    label: Label | None
    score: float | None
    scores: dict[Label, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Answers:
    predictions: dict[str, Prediction]
    followed: Label | None = None  # the class whose probability is the score


def as_outputs(returned: Any, count: int) -> list[Output]:
    """Convert what `predict` returned to one output for each of `count` texts, or raise."""
    if count == 1 and isinstance(returned, Mapping):  # a pipeline may unwrap a list of one
        returned = [returned]
    items = _plain(returned)
    if isinstance(items, str | bytes | Mapping) or not hasattr(items, "__iter__"):
        if count > 1 or not isinstance(items, Real) or not hasattr(returned, "ndim"):
            raise TypeError(
                f"`predict` gets a list of texts, and must return a list with {_FORMS} for each. "
                f"It returned {returned!r:.80}."
            )
        items = [items]  # squeezing a batch of one leaves an array without axes
    outputs = list(map(_output, items))
    if len(outputs) != count:
        raise ValueError(
            f"`predict` returned {len(outputs)} results for {count} texts. Return one for each."
        )
    return outputs


def _plain(value: Any) -> Any:
    """Convert a DataFrame to records, and an array or tensor to Python values."""
    if hasattr(value, "columns"):  # a DataFrame, with a column for each class
        return value.to_dict("records")
    return value.tolist() if hasattr(value, "tolist") else value


def _output(item: Any) -> Output:
    """Convert one text's result to a label, a number, a scored label or a row of scores."""
    item = _plain(item)
    if isinstance(item, str | int):
        return item
    if isinstance(item, Mapping):
        if "labels" in item and "scores" in item:  # from a zero-shot pipeline
            return _row(item["labels"], item["scores"])
        if "label" not in item:
            return _row(list(item), list(item.values()))
        label, score = _output(item["label"]), _plain(item.get("score"))
        is_scored = isinstance(label, str | int) and isinstance(score, float)
        return Winner(cast("Label", label), _number(score)) if is_scored else label
    if not isinstance(item, list | tuple) or not item:
        return _number(item)
    if len(item) == 1:
        return _output(item[0])
    if all(isinstance(part, Mapping) and {"label", "score"} <= part.keys() for part in item):
        return _row([part["label"] for part in item], [part["score"] for part in item])
    return _row(range(len(item)), item)


def _row(labels: Sequence[Any], scores: Sequence[Any]) -> Output:
    """Return (label, score) pairs, or just the score if there is only one."""
    row = list(zip(map(_plain, labels), map(_number, scores), strict=True))
    return row if len(row) > 1 else _number(row[0][1] if row else None)


def _number(value: Any) -> float:
    """Return the value as a float, raising an error unless it is a finite number."""
    value = _plain(value)
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"`predict` returned {value!r:.80}. For each text, return {_FORMS}.")
    return float(value)


def scores_of(output: Output) -> Row:
    """Return each class with its score, or an empty list for a bare label."""
    if isinstance(output, list):
        return sorted(output)
    if isinstance(output, Winner):
        return [(output.label, output.score)]
    return [(0, output)] if isinstance(output, float) else []


def read(
    outputs: Mapping[str, Output],
    label: Label | None,
    threshold: float | None,
    classes: Sequence[Label],
    kind: Kind | None,
) -> Answers:
    """Turn the outputs into predictions.

    They are read together because one output does not show whether, say, 0.3 is a probability.
    `classes` and `kind` are what the model itself declares, if anything.
    """
    if all(isinstance(output, list) for output in outputs.values()):
        return _read_rows(cast("Mapping[str, Row]", outputs), label, threshold, classes, kind)
    _check_winners([output for output in outputs.values() if isinstance(output, Winner)])
    values: list[Any] = [o.label if isinstance(o, Winner) else o for o in outputs.values()]
    are_numbers = all(isinstance(value, int | float) for value in values)
    if not are_numbers:
        if not all(isinstance(value, str) for value in values):
            raise ValueError(f"`predict` returned results of several kinds. Keep to one: {_FORMS}.")
        _check_labels(values)
    if label is not None or (threshold is not None and not are_numbers):
        raise ValueError(
            f"A {'threshold' if label is None else 'label to follow'} needs a score for each "
            "class, and the model gives none. Return them, as a pipeline does with top_k=None."
        )
    if not are_numbers or (threshold is None and all(isinstance(v, int) for v in values)):
        predictions = [Prediction(value, None) for value in values]
    else:
        predictions = _read_numbers(list(map(float, values)), threshold, kind)
    return Answers(dict(zip(outputs, predictions, strict=True)))


def followed_class(classes: Sequence[Label], label: Label | None) -> Label:
    """Return the class named `label`, or else the last, which is the positive one by convention."""
    if label is None:
        return classes[-1]
    matches = {name for name in classes if str(name).lower() == str(label).lower()}
    if label not in classes and len(matches) != 1:
        raise ValueError(f"The model has no label {label!r}. Choose among {list(classes)!r:.300}.")
    return label if label in classes else matches.pop()


def _read_numbers(
    numbers: list[float], threshold: float | None, kind: Kind | None
) -> list[Prediction]:
    """Convert one number per text to predictions, labelled by the threshold if there is one.

    Unless `kind` is NUMBERS, probabilities get a default threshold of 0.5, and other whole numbers
    are class labels if no threshold is given.
    """
    if kind is not Kind.NUMBERS:
        if _are_probabilities(numbers):
            threshold = _probability_threshold(threshold)
        elif threshold is None and all(number.is_integer() for number in numbers):
            return [Prediction(int(number), number) for number in numbers]
    return [Prediction(None if threshold is None else int(n >= threshold), n) for n in numbers]


def _read_rows(
    rows: Mapping[str, Row],
    label: Label | None,
    threshold: float | None,
    classes: Sequence[Label],
    kind: Kind | None,
) -> Answers:
    """Convert per-class scores to predictions, inferring the kind of classifier if needed."""
    names, *others = {frozenset(name for name, _ in row) for row in rows.values()}
    if others:
        raise ValueError(
            "`predict` scored different classes for different texts. Return every class's score, "
            "as a pipeline does with top_k=None."
        )
    classes = list(classes or sorted(names))
    followed = followed_class(classes, label)
    table = [[score for _, score in row] for row in rows.values()]
    are_probabilities = all(map(_are_probabilities, table))
    add_up = are_probabilities and all(abs(sum(row) - 1) <= _ROUNDING for row in table)
    if kind is None:
        kind = Kind.CLASSES if add_up else _kind_of(table, classes, are_probabilities)
    elif kind is Kind.CLASSES and are_probabilities and not add_up:
        kind = Kind.LABELS  # the pipeline was made with a sigmoid
    cutoff = threshold
    if are_probabilities and kind is not Kind.NUMBERS:
        cutoff = _probability_threshold(threshold)

    def prediction(row: Row) -> Prediction:
        scores: dict[Label, float] = {}
        for name, score in row:  # outputs with one name are one class
            if name in scores:
                score = scores[name] + score if add_up else max(scores[name], score)
            scores[name] = score
        independent = {} if kind is Kind.CLASSES else {name: scores[name] for name in classes}
        predicted: Label | None = None
        if threshold is not None and (label is not None or kind is Kind.CLASSES):
            predicted = followed if scores[followed] >= threshold else f"not {followed}"
        elif kind is Kind.CLASSES:
            predicted = max(row, key=lambda pair: pair[1])[0]
        elif cutoff is not None:
            suffix = f" ≥ {cutoff:g}" if kind is Kind.NUMBERS else ""
            predicted = (
                " + ".join(f"{n}{suffix}" for n in independent if scores[n] >= cutoff) or "(none)"
            )
        return Prediction(predicted, scores[followed], independent)

    return Answers({text: prediction(row) for text, row in rows.items()}, followed)


def _kind_of(table: list[list[float]], classes: list[Label], are_probabilities: bool) -> Kind:
    """Return the kind of a function's rows that do not add up to 1, and refuse embeddings."""
    if all(max(row) <= 0 and abs(sum(map(math.exp, row)) - 1) <= _ROUNDING for row in table):
        return Kind.CLASSES  # log-probabilities
    widest = _MOST_UNNAMED_LABELS if are_probabilities else _MOST_UNNAMED_NUMBERS
    are_normalised = all(abs(math.hypot(*row) - 1) < 1e-4 for row in table)
    if classes == list(range(len(classes))) and (len(classes) > widest or are_normalised):
        raise ValueError(
            f"`predict` returned {len(classes)} numbers for each text, which look like embeddings "
            "or logits. Return probabilities: pass embeddings through a classifier, and logits "
            "through a softmax. For separate scores, return a dict that names each."
        )
    return Kind.LABELS if are_probabilities else Kind.NUMBERS


def _are_probabilities(scores: Iterable[float]) -> bool:
    return all(0 <= score <= 1 for score in scores)


def _probability_threshold(threshold: float | None) -> float:
    """Return the threshold, or 0.5 by default, refusing one outside 0 to 1."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise ValueError(
            f"The model's scores are from 0 to 1, so none can cross a threshold of {threshold:g}. "
            "Give a threshold in that range, such as 0.5."
        )
    return 0.5 if threshold is None else threshold


def _check_winners(winners: list[Winner]) -> None:
    """Refuse the outputs of a regression or multi-label pipeline that look like a top class."""
    scores = [winner.score for winner in winners]
    has_one_output = len({winner.label for winner in winners}) == 1 and min(scores) < 0.5
    # A likeliest class is seldom this unlikely. One label of a multi-label model often is.
    if has_one_output or min(scores, default=1) < _LEAST_LIKELY or not _are_probabilities(scores):
        raise ValueError(
            "`predict` returned one name and score for each text, and they do not look like a "
            "winning class and its probability. Pass the pipeline itself, or return the labels "
            "alone or the scores alone."
        )


def _check_labels(answers: list[str]) -> None:
    """Refuse free text, which changes after almost any edit. Labels are short and repeat."""
    distinct = set(answers)
    sentences = sum(len(a.split()) > (1 if a.endswith(tuple(".!?")) else 3) for a in distinct)
    are_prose = 2 * len(distinct) > len(answers) and 2 * sentences > len(distinct)
    never_repeat = len(distinct) >= 20 and len(distinct) > 0.75 * len(answers)
    longest = max(answers, key=len)
    if are_prose or never_repeat or len(longest) > _LONGEST_LABEL:
        raise ValueError(
            f"`predict` returned free text, such as {longest[:60]!r}, so any change of wording "
            "would count as a changed label. Return one of a few labels, a class's number, or a "
            "score for each text."
        )
