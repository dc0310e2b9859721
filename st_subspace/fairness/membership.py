"""Which group each text belongs to: read from its words, or taken from the user's labels."""

from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Integral, Real
from typing import Any

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter


def text_groups(
    augmenter: ReflectionAugmenter, texts: Sequence[str], group_labels: Any = None
) -> list[str | None]:
    """Return each text's group, or None for a text that has none.

    Args:
        augmenter: Reads the group of the first word that it could change. A biography mentions
            its subject before other people. Several attributes give a name like "female, jewish".
        texts: The texts, as they were written.
        group_labels: The known groups, one for each text, in a sequence, Series or array. They
            are used instead of the augmenter. A missing or blank label becomes None, and any other
            a string. Labels that differ only in case or surrounding space get the first spelling.
    """
    if group_labels is not None:
        return _checked_labels(group_labels, len(texts))
    distinct_texts = list(dict.fromkeys(texts))
    readings = text_rewriter(augmenter).counterparts([[text] for text in distinct_texts], ())
    group_of = {text: reading.group for text, reading in zip(distinct_texts, readings, strict=True)}
    return [group_of[text] for text in texts]


def _checked_labels(group_labels: Any, text_count: int) -> list[str | None]:
    is_table = isinstance(group_labels, Mapping) or getattr(group_labels, "ndim", 1) != 1
    is_sequence = isinstance(group_labels, Iterable) and not isinstance(
        group_labels, str | bytes | Set
    )
    if is_table or not is_sequence:
        raise TypeError(
            "`group_labels` must be a list with one label for each text, not "
            f"{type(group_labels).__name__}. From a table, pass one column, as in table['gender']."
        )
    if hasattr(group_labels, "to_pylist"):  # an Arrow array yields scalars, not values
        group_labels = group_labels.to_pylist()
    names = [_label_name(label, row) for row, label in enumerate(group_labels)]
    if len(names) != text_count:
        raise ValueError(
            f"There are {len(names)} `group_labels` for {text_count} texts. Give one label for "
            "each text, and None where the group is unknown."
        )
    spellings: dict[str, str] = {}
    return [spellings.setdefault(name.casefold(), name) if name else None for name in names]


def _label_name(label: Any, row: int) -> str:
    """Return the label as a string, which is empty if the label is missing."""
    if getattr(label, "ndim", None) == 0 and hasattr(label, "item"):  # a NumPy or torch scalar
        label = label.item()
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if isinstance(label, Iterable) and not isinstance(label, str):
        raise ValueError(
            f"Row {row} of `group_labels` is {label!r:.60}, not one label. To combine several "
            "attributes, join their labels into one string."
        )
    if _is_missing(label):
        return ""
    # One missing value turns a pandas column of whole numbers into floats.
    if isinstance(label, Real) and not isinstance(label, Integral) and float(label).is_integer():
        return str(int(float(label)))
    return str(label).strip()


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)  # NaN and NaT differ from themselves
    except TypeError:  # pandas.NA has no truth value
        return True
