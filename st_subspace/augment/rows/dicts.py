"""Rewrite what `map` and `with_transform` hand to a function: a batch, or a single row."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from st_subspace.augment.rows.annotations import find_spans
from st_subspace.augment.rows.batch import Batch, as_python, is_sequence
from st_subspace.augment.rows.cells import is_message
from st_subspace.augment.rows.internals import StoredIfChanged, lazy_rows
from st_subspace.augment.rows.rewriter import RowRewriter
from st_subspace.augment.rows.survey import are_entity_tags, is_name_of_tags


def class_names(features: Mapping[str, Any] | None) -> dict[str, list[str]]:
    """Return the class names of each column that is a ClassLabel or a list of them."""
    inner = {name: getattr(kind, "feature", kind) for name, kind in (features or {}).items()}
    return {name: kind.names for name, kind in inner.items() if hasattr(kind, "names")}


def rewrite_in_place(rewriter: RowRewriter, rows: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the rewritten form of a row or batch that `map` or `with_transform` passed in.

    The number of rows stays the same, and `rows` itself is not modified.
    """
    rewriter = rewriter.within(rows.keys())
    if lazy := lazy_rows(rows):
        batch = Batch(lazy.columns, class_names(lazy.features))
        return rows | _changed_columns(rewriter, batch, lazy.is_row)  # type: ignore[operator]
    if len(rows) == 1:  # for `dataset["name"]`, a transform receives only that column
        if rows.keys().isdisjoint(rewriter.columns):
            _refuse_lone_annotations(rewriter, *next(iter(rows.items())))
            warnings.warn(
                f"Nothing was rewritten: the augmenter was given only {next(iter(rows))!r}, "
                f"without {list(rewriter.columns)}. Read whole rows, or set `columns=[...]`.",
                stacklevel=3,
            )
            return dict(rows)
        rewriter = replace(rewriter, tags=rewriter.tags and ())
    rewriter.check(list(rows))
    is_row = _is_row(rewriter, rows)
    columns = {name: [cell] for name, cell in rows.items()} if is_row else rows
    changes = _changed_columns(rewriter, Batch(columns, hides_features=True), is_row)
    return StoredIfChanged(rows, changes) if _has_arrays(rows) else {**rows, **changes}


def _refuse_lone_annotations(rewriter: RowRewriter, name: str, cells: Any) -> None:
    """Raise if a column that was read without its text holds tags, spans or answers.

    They could not be updated, and so would not match the rewritten text.
    """
    follows = name in (rewriter.tags or ()) or name in rewriter.answers([name])
    if isinstance(cells, dict | list):
        follows |= any(any(span.quotations) for span in find_spans(cells))
    if rewriter.tags is None and is_sequence(cells):
        lists = [as_python(cell) for cell in cells if is_sequence(cell)]
        follows |= any(is_name_of_tags(name) or are_entity_tags(tags) for tags in lists)
    if follows:
        raise ValueError(
            f"{name!r} follows the edits to {list(rewriter.columns)}, so it cannot be read alone. "
            "Read whole rows, or use augment_dataset."
        )


def _changed_columns(rewriter: RowRewriter, batch: Batch, is_row: bool) -> dict[str, Any]:
    """Rewrite a batch and return only its changed columns, as single cells if it `is_row`."""
    changes: dict[str, list[Any]] = {}
    for row, cells in rewriter(batch):
        for name, value in cells.items():
            if name not in changes:
                changes[name] = batch.values(name)
            changes[name][row] = value
    return {name: values[0] for name, values in changes.items()} if is_row else changes


def _is_row(rewriter: RowRewriter, rows: Mapping[str, Any]) -> bool:
    """Guess whether a plain dict is a single row, as opposed to a batch.

    The hard case is a row with a list of tokens, which has the shape of a batch of one-word texts.
    """
    columns = list(rows.values())
    if not all(map(is_sequence, columns)) or len(set(map(len, columns))) > 1:
        return True
    items = [item for name in rewriter.columns for item in rows[name]]
    if any(map(is_message, items)):
        return True
    if not all(isinstance(item, str) and len(item.split()) <= 1 for item in items):
        return False
    says_tokens = rewriter.tags is not None or "tokens" in rewriter.columns
    return says_tokens or any(map(are_entity_tags, columns))


def _has_arrays(value: Any) -> bool:
    """Tell whether a nested value holds tensors or arrays. Lists are judged by their first item."""
    if isinstance(value, Mapping):
        return any(map(_has_arrays, value.values()))
    if isinstance(value, list):
        return any(map(_has_arrays, value[:1]))
    return hasattr(value, "dtype")
