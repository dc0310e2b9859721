"""Which group each text belongs to: read from its words, or taken from the user's labels."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from st_subspace.augment.augmenter import ReflectionAugmenter, text_rewriter
from st_subspace.augment.text.versions import TextRewriter
from st_subspace.notices import warn_once

_PRONOUN_GROUPS = {"he": "male", "she": "female"}
_SUBJECT_PRONOUN = re.compile(r"\b(?:[Hh]e|[Ss]he)\b")
# What may stand before a word that names the subject: "The young woman", "Dr. Mary Stone".
_OPENING = re.compile(r"\W*(?:(?:an?|the|this|my|our|dr|prof)\W+(?:\S+\s+)?)?", re.IGNORECASE)


def text_groups(
    augmenter: ReflectionAugmenter, texts: Sequence[str], group_labels: Any = None
) -> list[str | None]:
    """Return each text's group, or None for a text that has none.

    Args:
        augmenter: Reads the group of the first word that it could change. For gender, "he" or
            "she" decides instead if the text has only one of them, and does not open with a
            gendered word or name. Several attributes give a name such as "female, jewish".
        texts: The texts, as they were written.
        group_labels: The known groups, one for each text, in a sequence, Series or array. They
            are used instead of the augmenter. A missing or blank label becomes None, and any other
            a string. Labels that differ only in case or surrounding space get the first spelling.
    """
    if group_labels is not None:
        return checked_labels(group_labels, len(texts))
    groups_of_texts = zip(*groups_by_attribute(augmenter, texts), strict=True)
    return [", ".join(filter(None, groups)) or None for groups in groups_of_texts]


def groups_by_attribute(
    augmenter: ReflectionAugmenter, texts: Sequence[str]
) -> list[list[str | None]]:
    """Return, for each of the augmenter's attributes, each text's group or None."""
    rewriter, distinct_texts = text_rewriter(augmenter), list(dict.fromkeys(texts))
    memberships = []
    rewriter.warn_of_foreign([text] for text in distinct_texts)
    with warn_once(silent=True):  # each attribute would repeat that warning
        for attribute in rewriter.attributes:
            # An augmenter that only turns men into women would not see the women.
            two_way = replace(attribute, direction="both", probability=1.0, max_edits=None)
            group_of = _read_groups(replace(rewriter, attributes=[two_way]), distinct_texts)
            memberships.append([group_of[text] for text in texts])
    return memberships


def _read_groups(reader: TextRewriter, texts: Sequence[str]) -> dict[str, str | None]:
    """Infer each text's group from its words.

    For gender, pronouns win a disagreement, unless the first gendered word opens the text.
    """
    readings = reader.counterparts([[text] for text in texts], ())
    group_of = {text: reading.group for text, reading in zip(texts, readings, strict=True)}
    if reader.attributes[0].source != "gender":
        return group_of
    # In "Raised by a single mother, he became a nurse", the first gendered word is someone else.
    disputed = [text for text in texts if group_of[text] and _pronoun_group(text)]
    disputed = [text for text in disputed if _pronoun_group(text) != group_of[text]]
    for text, rewrite in zip(disputed, reader.rewrites(disputed), strict=True):
        if not (rewrite.edits and _OPENING.fullmatch(text, 0, rewrite.edits[0].start)):
            group_of[text] = _pronoun_group(text)
    return group_of


def _pronoun_group(text: str) -> str | None:
    """Return the gender of "he" or "she", if the text has only one of the two."""
    pronouns = {pronoun.lower() for pronoun in _SUBJECT_PRONOUN.findall(text)}
    return _PRONOUN_GROUPS[pronouns.pop()] if len(pronouns) == 1 else None


def checked_labels(group_labels: Any, text_count: int) -> list[str | None]:
    """Return one string or None for each text, as `text_groups` describes."""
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
    """Return whether the label is None, NaN or pandas' NA."""
    try:
        return label is None or bool(label != label)  # NaN and NaT differ from themselves
    except TypeError:  # pandas.NA has no truth value
        return True


def _is_table(texts: Any) -> bool:
    return isinstance(texts, Mapping) or hasattr(texts, "column_names") or hasattr(texts, "columns")


def text_column(texts: Any, column: str | None) -> Any:
    """Return the column of a table, by default "text". Plain texts are returned as they are."""
    if _is_table(texts):
        return _column(texts, "text" if column is None else column, "column")
    if column is not None:
        raise ValueError("`column` is for a Dataset or a DataFrame. Leave it out for plain texts.")
    return texts


def label_column(table: Any, column: str) -> list[Any]:
    """Return a column's values, with a ClassLabel's numbers replaced by its names."""
    if not _is_table(table):
        raise ValueError(
            f"`group_labels=` is {column!r}, but only a Dataset or a DataFrame has columns. For "
            "plain texts, give a list with one label for each text."
        )
    labels = list(_column(table, column, "group_labels"))
    features = getattr(table, "features", None)
    names = getattr(features.get(column), "names", None) if isinstance(features, Mapping) else None
    if names is None:
        return labels
    # Datasets marks an unlabelled row with -1.
    return [None if number is None or number < 0 else names[number] for number in labels]


def _column(table: Any, column: str, argument: str) -> Any:
    """Return a column of a dict, Dataset or DataFrame, naming `argument` if it is missing."""
    if isinstance(table, Mapping):
        if any(hasattr(split, "features") for split in table.values()):
            raise ValueError(f"Choose one of the splits {list(table)}, as in dataset['test'].")
        names = list(table)
    elif hasattr(table, "column_names"):
        names = table.column_names  # None for a stream that does not know its columns
    else:
        names = list(table.columns)
    if names is not None and column not in names:
        raise ValueError(
            f"There is no column {column!r}. Choose among {names}, with `{argument}=`."
        )
    return table[column]
