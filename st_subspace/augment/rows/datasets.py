"""Rewrite a Hugging Face dataset or stream, keeping its features and its format."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import datasets
import pyarrow as pa
from datasets.formatting import TableFormatter, get_formatter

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
    """Rewrite a Dataset, an IterableDataset or a dict of them, and return the same type."""
    with warn_once(silent=True):
        result = _rewrite(rewriter, dataset, num_proc, batch_size)
    # Rows in other languages are counted in a separate pass, because `map` may have run in worker
    # processes or returned a cached result.
    rewriter.text_rewriter.warn_of_foreign(_stored_texts(rewriter, dataset))
    return result


def _stored_texts(rewriter: RowRewriter, dataset: Any) -> Iterator[list[str]]:
    """Yield the texts of each row of a dataset or of its splits. Streams are skipped."""
    for split in dataset.values() if isinstance(dataset, dict) else [dataset]:
        if isinstance(split, datasets.Dataset):
            for table in split.with_format("arrow").iter(_ROWS_TO_SURVEY):
                yield from rewriter.texts(Batch.of_table(table))


def _rewrite(rewriter: RowRewriter, dataset: Any, num_proc: int | None, batch_size: int) -> Any:
    """Do the work of `rewrite_dataset`, except for its warning about other languages."""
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
            _MapFunction(rewriter.surveyed(_survey_batches(rewriter, tables, names)), names),
            batched=True,
            batch_size=batch_size,
            with_indices=True,
            features=features,
            num_proc=num_proc,
            desc="Rewriting",
        )
    else:
        result = datasets.Dataset.from_dict({name: [] for name in features}, features)
    old_format = dataset.format
    shown = [
        name for name in features if name in old_format["columns"] or name not in dataset.features
    ]
    columns = None if len(shown) == len(features) else shown
    return result.with_format(
        old_format["type"], columns, old_format["output_all_columns"], **old_format["format_kwargs"]
    )


def _rewrite_splits(
    rewriter: RowRewriter, splits: dict[str, Any], num_proc: int | None, batch_size: int
) -> Iterator[tuple[str, Any]]:
    """Yield each split's name and its rewrite, keeping new ids unique across all splits."""
    stored = {name: split for name, split in splits.items() if isinstance(split, datasets.Dataset)}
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
class _MapFunction:
    """The function for a batched `map` with indices, on Arrow tables or on dicts of lists."""

    rewriter: RowRewriter
    class_names: dict[str, list[str]]
    unparsed: dict[str, Any] = field(default_factory=dict)  # features whose JSON comes as text

    def __call__(self, rows: Any, numbers: list[int]) -> Any:
        """Rewrite one batch for `Dataset.map`, given the indices of its rows in `numbers`."""
        first = numbers[0] if numbers else 0
        if isinstance(rows, pa.Table):
            batch = Batch.of_table(rows, first=first)
            batch = replace(batch, class_names=self.class_names or batch.class_names)
            return self.rewriter.rewrite_table(rows, batch)
        parsed = {
            name: [_convert_json_fields(cell, feature, json.loads) for cell in rows[name]]
            for name, feature in self.unparsed.items()
        }
        output = self.rewriter(Batch(rows | parsed, self.class_names, first))
        for _, cells in output:
            for name in cells.keys() & parsed.keys():
                cells[name] = _convert_json_fields(cells[name], self.unparsed[name], json.dumps)
        result = {
            name: [cells.get(name, column[source]) for source, cells in output]
            for name, column in rows.items()
        }
        for name in filter(None, [self.rewriter.edits_column, self.rewriter.source_column]):
            result[name] = [cells[name] for _, cells in output]
        return result


def _unparsed_json_columns(features: Any) -> dict[str, Any]:
    """Return the features of the columns in which JSON arrives as undecoded text."""
    return {name: kind for name, kind in (features or {}).items() if _has_unparsed_json(kind)}


def _has_unparsed_json(feature: Any) -> bool:
    """Tell whether a feature is `Json(decode=False)`, or contains it."""
    if isinstance(feature, dict):
        return any(map(_has_unparsed_json, feature.values()))
    if hasattr(feature, "feature"):
        return _has_unparsed_json(feature.feature)
    return isinstance(feature, datasets.Json) and not feature.decode


def _convert_json_fields(cell: Any, feature: Any, convert: Callable[[Any], Any]) -> Any:
    """Apply `convert` to the parts of a cell that its feature declares as undecoded JSON."""
    if cell is None or not _has_unparsed_json(feature):
        return cell
    if isinstance(feature, dict):
        return {
            key: _convert_json_fields(item, feature[key], convert) for key, item in cell.items()
        }
    if hasattr(feature, "feature"):
        return [_convert_json_fields(item, feature.feature, convert) for item in cell]
    return convert(cell)


def _rewrite_stream(rewriter: RowRewriter, stream: Any, batch_size: int) -> Any:
    """Return a stream that lazily rewrites another, with the same features and format."""
    if rewriter.source_column and not rewriter.id_column and stream.num_shards > 1:
        raise ValueError(
            f"This stream's {stream.num_shards} shards may be read apart, as by workers, so its "
            "rows have no fixed numbers for `source_column=`. "
            "Pass `id_column=` too, or use a Dataset."
        )
    # A stream may be readable only once. So columns of tags cannot be inferred in a first pass, and
    # are inferred on the way, from batches of at least 1,000 rows.
    rewriter = replace(rewriter, survey=Survey(), trusts_one_row=True)
    if batch_size and rewriter.tags is None and _may_have_tokens(rewriter, stream.features):
        batch_size = max(batch_size, _ROWS_TO_SURVEY)
    features = _new_features(rewriter, stream) if stream.features else None
    step = _MapFunction(rewriter, class_names(stream.features))
    options = {"batched": True, "batch_size": batch_size, "with_indices": True}
    makeup = makeup_of(stream)
    if makeup.is_arrow:
        result = stream.with_format("arrow").map(step, features=features, **options)
    elif features and not makeup.is_decoded:  # postpone decoding, so that images keep their bytes
        encoded = stream.with_format(None).decode(False)
        step = replace(step, unparsed=_unparsed_json_columns(encoded.features))
        result = encoded.map(step, **options).cast(features)
    else:
        step = replace(step, unparsed=_unparsed_json_columns(stream.features))
        result = stream.with_format(None).map(step, features=features, **options)
    yields_tables = isinstance(get_formatter(makeup.format), TableFormatter)  # as for pandas
    if not makeup.is_arrow and yields_tables and rewriter.edits_column:
        declare = partial(_declare_edits, name=rewriter.edits_column)
        result = result.with_format("arrow").map(declare, features=features)
    return result.with_format(makeup.format)


def _declare_edits(row: pa.Table, name: str) -> pa.Table:
    """Give the column of edits its full Arrow type in a table of a single row.

    Otherwise an empty list would have the null type, and its table could not be joined to others.
    """
    edits = pa.array(row[name].to_pylist(), EDITS_TYPE)
    return row.set_column(row.column_names.index(name), name, edits)


def _survey_batches(
    rewriter: RowRewriter, tables: Any, names: dict[str, list[str]]
) -> Iterator[Batch]:
    """Yield a dataset's batches for a first pass, or none if it has neither ids nor tokens."""
    if rewriter.id_column or _may_have_tokens(rewriter, tables.features):
        for table in tables.iter(_ROWS_TO_SURVEY):
            yield replace(Batch.of_table(table), class_names=names)


def _may_have_tokens(rewriter: RowRewriter, features: Any) -> bool:
    """Tell whether any column to rewrite is a list, or the features are unknown."""
    return not features or any(hasattr(features.get(name), "feature") for name in rewriter.columns)


def _new_features(rewriter: RowRewriter, dataset: Any) -> Any:
    """Check the rewriter's columns against a dataset, and return the features of its output."""
    features = dataset.features.copy()
    rewriter.within(features).check(list(features))
    if rewriter.edits_column:
        fields = {name: datasets.Value(kind) for name, kind in EDIT_FIELDS.items()}
        features[rewriter.edits_column] = datasets.List(fields)
    if rewriter.source_column:
        features[rewriter.source_column] = features.get(rewriter.id_column, datasets.Value("int64"))
    return features
