"""Read whatever a classifier returns as a label and a score for each text."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, cast

Label = str | int
Output = str | int | float | dict[Label, float]  # a label, a number, or each class's score
_KINDS = "a label, a number, a row of probabilities, or a pipeline's labels and scores"


@dataclass(frozen=True)
class Prediction:
    """Either may be missing: a regression has no label, and a bare label has no score."""

    label: Label | None
    score: float | None


@dataclass(frozen=True)
class Reading:
    predictions: list[Prediction]
    followed: Label | None = None  # the class whose probability is the score


def outputs_of(returned: Any, count: int) -> list[Output]:
    """What a function `returned` for `count` texts, as plain Python values."""
    if count == 1 and isinstance(returned, Mapping):  # a pipeline may unwrap a list of one
        returned = [returned]
    items = _plain(returned)
    if isinstance(items, str | bytes | Mapping) or not hasattr(items, "__iter__"):
        if count > 1 or not isinstance(items, Real) or not hasattr(returned, "ndim"):
            raise TypeError(
                f"`predict` gets a list of texts, and must return a list with {_KINDS} for each. "
                f"It returned {returned!r:.80}."
            )
        items = [items]  # squeezing a batch of one leaves an array without axes
    outputs = list(map(_output, items))
    if len(outputs) != count:
        raise ValueError(
            f"`predict` returned {len(outputs)} results for {count} texts. Return one for each."
        )
    return outputs


def read(
    outputs: Sequence[Output],
    label: Label | None,
    threshold: float | None,
    classes: Sequence[Label] = (),
    is_regression: bool = False,
) -> Reading:
    """All outputs are read at once, since only together do they show what kind they are."""
    if all(isinstance(output, dict) for output in outputs):
        return _read_rows(cast("list[dict[Label, float]]", outputs), label, threshold, classes)
    are_numbers = all(isinstance(output, int | float) for output in outputs)
    if not are_numbers and not all(isinstance(output, str) for output in outputs):
        raise ValueError(f"`predict` returned results of several kinds. Keep to one: {_KINDS}.")
    if label is not None or (threshold is not None and not are_numbers):
        raise ValueError(
            f"A {'threshold' if label is None else 'label to follow'} needs a score for each "
            "class, and the model gives none. Return them, as a pipeline does with top_k=None."
        )
    if not are_numbers or (threshold is None and all(isinstance(o, int) for o in outputs)):
        return Reading([Prediction(output, None) for output in cast("list[Label]", outputs)])
    return _read_numbers(list(map(float, cast("list[float]", outputs))), threshold, is_regression)


def _read_numbers(numbers: list[float], threshold: float | None, is_regression: bool) -> Reading:
    if threshold is None and not is_regression:
        if all(0 <= number <= 1 for number in numbers):
            threshold = 0.5
        elif all(number.is_integer() for number in numbers):
            return Reading([Prediction(int(number), number) for number in numbers])
    if threshold is None:
        return Reading([Prediction(None, number) for number in numbers])
    return Reading([Prediction(int(number >= threshold), number) for number in numbers])


def _read_rows(
    rows: list[dict[Label, float]],
    label: Label | None,
    threshold: float | None,
    classes: Sequence[Label],
) -> Reading:
    if any(row.keys() != rows[0].keys() for row in rows):
        raise ValueError(
            "`predict` scored different classes for different texts. Return every class's score, "
            "as a pipeline does with top_k=None."
        )
    followed = followed_class(classes or sorted(rows[0]), label)

    def label_of(row: dict[Label, float]) -> Label:
        if threshold is None:
            return max(row, key=row.__getitem__)
        return followed if row[followed] >= threshold else f"not {followed}"

    return Reading([Prediction(label_of(row), row[followed]) for row in rows], followed)


def followed_class(classes: Sequence[Label], label: Label | None) -> Label:
    """The last class is the positive one by custom. It does not depend on the audited texts."""
    if label is None:
        return classes[-1]
    alike = [name for name in classes if str(name).lower() == str(label).lower()]
    if label not in classes and len(alike) != 1:
        raise ValueError(f"The model has no label {label!r}. Choose among {list(classes)!r:.300}.")
    return label if label in classes else alike[0]


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):  # a DataFrame, with a column for each class
        return value.to_dict("records")
    return value.tolist() if hasattr(value, "tolist") else value


def _output(item: Any) -> Output:
    item = _plain(item)
    if isinstance(item, str | int):
        return item
    if isinstance(item, Mapping):
        if "labels" in item and "scores" in item:  # from a zero-shot pipeline
            return _row(item["labels"], item["scores"])
        if "label" in item:  # the winner's score says nothing sure about another class
            return _output(item["label"])
        return _row(list(item), list(item.values()))
    if not isinstance(item, list | tuple) or not item:
        return _number(item)
    if len(item) == 1:
        return _output(item[0])
    if all(isinstance(part, Mapping) and {"label", "score"} <= part.keys() for part in item):
        return _row([part["label"] for part in item], [part["score"] for part in item])
    return _row(range(len(item)), item)


def _row(labels: Sequence[Any], scores: Sequence[Any]) -> Output:
    row = dict(zip(map(_plain, labels), map(_number, scores), strict=True))
    return row if len(row) > 1 else _number(next(iter(row.values()), None))


def _number(value: Any) -> float:
    value = _plain(value)
    if not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"`predict` returned {value!r:.80}. For each text, return {_KINDS}.")
    return float(value)
