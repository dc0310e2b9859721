"""Rewrite what `map` and `with_transform` hand to a function: a batch, or a single row."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from datasets.formatting.formatting import LazyDict, LazyRow

from st_subspace.augment.batch import Batch, is_sequence
from st_subspace.augment.nested import is_message
from st_subspace.augment.rows import RowRewriter
from st_subspace.augment.survey import are_entity_tags


def class_names(features: Mapping[str, Any] | None) -> dict[str, list[str]]:
    """The names of each column that is a ClassLabel, or a list of them."""
    inner = {name: getattr(kind, "feature", kind) for name, kind in (features or {}).items()}
    return {name: kind.names for name, kind in inner.items() if hasattr(kind, "names")}


def rewrite_in_place(rewriter: RowRewriter, given: Mapping[str, Any]) -> Mapping[str, Any]:
    rewriter = rewriter.within(given.keys())
    if isinstance(given, LazyDict):
        return _rewrite_lazy(rewriter, given)
    if len(given) == 1:  # a transform is given each column alone when that is all that is read
        if given.keys().isdisjoint(rewriter.columns):
            warnings.warn(
                f"Nothing was rewritten: the augmenter was given only {next(iter(given))!r}, "
                f"without {list(rewriter.columns)}. Read whole rows, or set columns=[...].",
                stacklevel=3,
            )
            return dict(given)
        rewriter = replace(rewriter, tags=rewriter.tags and ())
    rewriter.check(list(given))
    is_row = _is_row(rewriter, given)
    columns = {name: [cell] for name, cell in given.items()} if is_row else given
    changes = _changes(rewriter, Batch(columns, hides_features=True), is_row)
    return _Formatted(given, changes) if _has_arrays(given) else {**given, **changes}


def _rewrite_lazy(rewriter: RowRewriter, given: LazyDict) -> Mapping[str, Any]:
    """Reading a lazy column would decode it, and make `map` encode it again."""
    is_row, columns = isinstance(given, LazyRow), {}
    for name in given:
        if name in given.keys_to_format:
            columns[name] = given.pa_table[name]
        else:  # the caller has read or set it
            columns[name] = [given[name]] if is_row else given[name]
    return given | _changes(rewriter, Batch(columns, class_names(given.formatter.features)), is_row)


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


class _Formatted(LazyDict):
    """All the columns, of which `map` stores only the changed: a format may round the others."""

    def __init__(self, given: Mapping[str, Any], changes: dict[str, Any]) -> None:
        self.data = {**given, **changes}
        self.keys_to_format = given.keys() - changes.keys()

    def format(self, key: str) -> Any:
        return self.data[key]
