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
    """The names of each column that is a ClassLabel, or a list of them."""
    inner = {name: getattr(kind, "feature", kind) for name, kind in (features or {}).items()}
    return {name: kind.names for name, kind in inner.items() if hasattr(kind, "names")}


def rewrite_in_place(rewriter: RowRewriter, given: Mapping[str, Any]) -> Mapping[str, Any]:
    rewriter = rewriter.within(given.keys())
    if lazy := lazy_rows(given):
        batch = Batch(lazy.columns, class_names(lazy.features))
        return given | _changes(rewriter, batch, lazy.is_row)  # type: ignore[operator]
    if len(given) == 1:  # a transform is given each column alone when that is all that is read
        if given.keys().isdisjoint(rewriter.columns):
            _refuse_follower(rewriter, *next(iter(given.items())))
            warnings.warn(
                f"Nothing was rewritten: the augmenter was given only {next(iter(given))!r}, "
                f"without {list(rewriter.columns)}. Read whole rows, or set `columns=[...]`.",
                stacklevel=3,
            )
            return dict(given)
        rewriter = replace(rewriter, tags=rewriter.tags and ())
    rewriter.check(list(given))
    is_row = _is_row(rewriter, given)
    columns = {name: [cell] for name, cell in given.items()} if is_row else given
    changes = _changes(rewriter, Batch(columns, hides_features=True), is_row)
    return StoredIfChanged(given, changes) if _has_arrays(given) else {**given, **changes}


def _refuse_follower(rewriter: RowRewriter, name: str, cells: Any) -> None:
    """Refuse tags, spans or answers that are read alone, since they would fit the old text."""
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


def _changes(rewriter: RowRewriter, batch: Batch, is_row: bool) -> dict[str, Any]:
    changes: dict[str, list[Any]] = {}
    for row, cells in rewriter(batch):
        for name, value in cells.items():
            if name not in changes:
                changes[name] = batch.values(name)
            changes[name][row] = value
    return {name: values[0] for name, values in changes.items()} if is_row else changes


def _is_row(rewriter: RowRewriter, given: Mapping[str, Any]) -> bool:
    """A plain dict does not say, and a row's token list has the shape of a batch of texts."""
    columns = list(given.values())
    if not all(map(is_sequence, columns)) or len(set(map(len, columns))) > 1:
        return True
    items = [item for name in rewriter.columns for item in given[name]]
    if any(map(is_message, items)):
        return True
    if not all(isinstance(item, str) and len(item.split()) <= 1 for item in items):
        return False
    says_tokens = rewriter.tags is not None or "tokens" in rewriter.columns
    return says_tokens or any(map(are_entity_tags, columns))


def _has_arrays(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_has_arrays, value.values()))
    if isinstance(value, list):
        return any(map(_has_arrays, value[:1]))
    return hasattr(value, "dtype")
