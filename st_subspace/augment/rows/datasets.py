"""Rewrite a Hugging Face dataset or stream, keeping its features and its format."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import datasets
import pyarrow as pa

from st_subspace.augment.rows.batch import Batch
from st_subspace.augment.rows.dicts import class_names
from st_subspace.augment.rows.internals import makeup_of
from st_subspace.augment.rows.rewriter import EDIT_FIELDS, EDITS_TYPE, RowRewriter
from st_subspace.augment.rows.survey import Survey
from st_subspace.notices import warn_once

_ROWS_TO_SURVEY = 1000


def rewrite_dataset(
    rewriter: RowRewriter, dataset: Any, num_proc: int | None, batch_size: int
) -> Any:
    """Rows in other languages are counted here, since a worker or a cached result cannot tell."""
    with warn_once(silent=True):
        result = _rewrite(rewriter, dataset, num_proc, batch_size)
    splits = dataset.values() if isinstance(dataset, dict) else [dataset]
    stored = (split.with_format("arrow") for split in splits if isinstance(split, datasets.Dataset))
    tables = (table for split in stored for table in split.iter(_ROWS_TO_SURVEY))
    rows = (row for table in tables for row in rewriter.texts(Batch.of_table(table)))
    rewriter.text_rewriter.warn_of_foreign(rows)
    return result


def _rewrite(rewriter: RowRewriter, dataset: Any, num_proc: int | None, batch_size: int) -> Any:
    if isinstance(dataset, dict):
        return type(dataset)(_rewrite_splits(rewriter, dataset, num_proc, batch_size))
    if isinstance(dataset, datasets.IterableDataset):
        return _rewrite_stream(rewriter, dataset, batch_size)
    if not isinstance(dataset, datasets.Dataset):
        raise TypeError(
            f"Expected a Hugging Face dataset, not {type(dataset).__name__}. For a DataFrame, "
            "use Dataset.from_pandas."
        )
    features, names = _new_features(rewriter, dataset), class_names(dataset.features)
    tables = dataset.with_format("arrow")
    if len(dataset):
        result = tables.map(
            _Step(rewriter.surveyed(_to_survey(rewriter, tables, names)), names),
            batched=True,
            batch_size=batch_size,
            with_indices=True,
            features=features,
            num_proc=num_proc,
            desc="Rewriting",
        )
    else:
        result = datasets.Dataset.from_dict({name: [] for name in features}, features)
    old = dataset.format
    shown = [name for name in features if name in old["columns"] or name not in dataset.features]
    columns = None if len(shown) == len(features) else shown
    return result.with_format(
        old["type"], columns, old["output_all_columns"], **old["format_kwargs"]
    )


def _rewrite_splits(
    rewriter: RowRewriter, splits: dict[str, Any], num_proc: int | None, batch_size: int
) -> Iterator[tuple[str, Any]]:
    """A new id is free in every split, and each split has its own range of new numbers."""
    stored = {name: one for name, one in splits.items() if isinstance(one, datasets.Dataset)}
    ids, column = Survey(), rewriter.id_column
    for split in stored.values():
        if column and column in split.features:
            for table in split.with_format("arrow", [column]).iter(_ROWS_TO_SURVEY):
                ids.add_ids(Batch.of_table(table).values(column))
    for name, split in splits.items():
        yield name, _rewrite(replace(rewriter, survey=ids), split, num_proc, batch_size)
        if column and name in stored:
            ids = replace(ids, highest_id=ids.highest_id + len(split) * rewriter.variants)


@dataclass(frozen=True)
class _Step:
    """For `map`, with indices, on Arrow tables or on dicts of lists."""

    rewriter: RowRewriter
    class_names: dict[str, list[str]]
    unparsed: dict[str, Any] = field(default_factory=dict)  # features whose JSON comes as text

    def __call__(self, rows: Any, numbers: list[int]) -> Any:
        first = numbers[0] if numbers else 0
        if isinstance(rows, pa.Table):
            batch = Batch.of_table(rows, first=first)
            batch = replace(batch, class_names=self.class_names or batch.class_names)
            return self.rewriter.rewrite_table(rows, batch)
        parsed = {
            name: [_through_json(cell, feature, json.loads) for cell in rows[name]]
            for name, feature in self.unparsed.items()
        }
        output = self.rewriter(Batch(rows | parsed, self.class_names, first))
        for _, cells in output:
            for name in cells.keys() & parsed.keys():
                cells[name] = _through_json(cells[name], self.unparsed[name], json.dumps)
        result = {
            name: [cells.get(name, column[source]) for source, cells in output]
            for name, column in rows.items()
        }
        for name in filter(None, [self.rewriter.edits_column, self.rewriter.source_column]):
            result[name] = [cells[name] for _, cells in output]
        return result


def _unparsed(features: Any) -> dict[str, Any]:
    return {name: kind for name, kind in (features or {}).items() if _has_unparsed_json(kind)}


def _has_unparsed_json(feature: Any) -> bool:
    if isinstance(feature, dict):
        return any(map(_has_unparsed_json, feature.values()))
    if hasattr(feature, "feature"):
        return _has_unparsed_json(feature.feature)
    return isinstance(feature, datasets.Json) and not feature.decode


def _through_json(cell: Any, feature: Any, convert: Callable[[Any], Any]) -> Any:
    if cell is None or not _has_unparsed_json(feature):
        return cell
    if isinstance(feature, dict):
        return {key: _through_json(item, feature[key], convert) for key, item in cell.items()}
    if hasattr(feature, "feature"):
        return [_through_json(item, feature.feature, convert) for item in cell]
    return convert(cell)


def _rewrite_stream(rewriter: RowRewriter, stream: Any, batch_size: int) -> Any:
    if rewriter.source_column and not rewriter.id_column and stream.num_shards > 1:
        raise ValueError(
            f"This stream's {stream.num_shards} shards may be read apart, as by workers, so its "
            "rows have no fixed numbers for `source_column=`. "
            "Pass `id_column=` too, or use a Dataset."
        )
    # A stream may not bear a second reading, so it is surveyed as it goes, in large batches.
    rewriter = replace(rewriter, survey=Survey(), trusts_one_row=True)
    if batch_size and rewriter.tags is None and _may_have_tokens(rewriter, stream.features):
        batch_size = max(batch_size, _ROWS_TO_SURVEY)
    features = _new_features(rewriter, stream) if stream.features else None
    step = _Step(rewriter, class_names(stream.features))
    options = {"batched": True, "batch_size": batch_size, "with_indices": True}
    makeup = makeup_of(stream)
    if makeup.is_arrow:
        result = stream.with_format("arrow").map(step, features=features, **options)
    elif features and not makeup.is_decoded:  # decoding waits until the new rows are read
        encoded = stream.with_format(None).decode(False)
        step = replace(step, unparsed=_unparsed(encoded.features))
        result = encoded.map(step, **options).cast(features)
    else:
        step = replace(step, unparsed=_unparsed(stream.features))
        result = stream.with_format(None).map(step, features=features, **options)
    if not makeup.is_arrow and makeup.shows_tables and rewriter.edits_column:
        declare = partial(_declare_edits, name=rewriter.edits_column)
        result = result.with_format("arrow").map(declare, features=features)
    return result.with_format(makeup.format)


def _declare_edits(row: pa.Table, name: str) -> pa.Table:
    """Tables made of single rows can be joined only if an empty list has the type of a full one."""
    edits = pa.array(row[name].to_pylist(), EDITS_TYPE)
    return row.set_column(row.column_names.index(name), name, edits)


def _to_survey(rewriter: RowRewriter, tables: Any, names: dict[str, list[str]]) -> Iterator[Batch]:
    if rewriter.id_column or _may_have_tokens(rewriter, tables.features):
        for table in tables.iter(_ROWS_TO_SURVEY):
            yield replace(Batch.of_table(table), class_names=names)


def _may_have_tokens(rewriter: RowRewriter, features: Any) -> bool:
    return not features or any(hasattr(features.get(name), "feature") for name in rewriter.columns)


def _new_features(rewriter: RowRewriter, dataset: Any) -> Any:
    features = dataset.features.copy()
    rewriter.within(features).check(list(features))
    if rewriter.edits_column:
        fields = {name: datasets.Value(kind) for name, kind in EDIT_FIELDS.items()}
        features[rewriter.edits_column] = datasets.List(fields)
    if rewriter.source_column:
        features[rewriter.source_column] = features.get(rewriter.id_column, datasets.Value("int64"))
    return features
