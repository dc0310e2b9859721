"""Arrow columns: pick rows, replace cells with their types kept, and refuse oversized ones."""

import json
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from st_subspace.files.lines import MAX_ROW_CHARACTERS

_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_TOO_LONG = f"longer than the limit of {MAX_ROW_CHARACTERS:,} characters or items. Split it up."


def is_list(data_type: pa.DataType) -> bool:
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(data_type, lists | pa.ListViewType | pa.LargeListViewType)


def item_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type of the values inside any lists and dictionaries (categories)."""
    while is_list(data_type) or pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    return data_type


def is_text(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


def take(column: pa.ChunkedArray, rows: Sequence[int]) -> pa.ChunkedArray:
    """Return the cells at the indices `rows`, in the column's exact type."""
    indices = pa.array(rows, pa.int64())
    # Arrow's `take` does not support string or binary views, so those are cast there and back.
    data_type = _map_leaf_types(column.type, _without_views)
    if data_type == column.type:
        return column.take(indices)
    return column.cast(data_type).take(indices).cast(column.type)


def values_of(column: pa.ChunkedArray) -> list[Any]:
    """Return the cells as Python values. Values of Arrow's JSON type are parsed."""
    return _convert_json_values(column.to_pylist(), column.type, json.loads)


def parse_json(values: list[Any], data_type: pa.DataType) -> list[Any]:
    """Parse the parts of `values` that `data_type` marks as JSON. Their floats become Decimals."""

    def parse(text: str) -> Any:
        try:
            return json.loads(text, parse_float=Decimal)
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"A JSON column holds {text!r:.60}, which is not JSON ({error}). Fix the cell, or "
                "cast the column to strings."
            ) from None

    return _convert_json_values(values, data_type, parse)


def with_cells(column: pa.ChunkedArray, cells: dict[int, Any], growth: int = 1) -> pa.Array:
    """Return a copy of `column` with new values from `cells`, which maps row indices to values.

    The type is kept, except that a dictionary's index is widened if it could not hold `growth`
    times as many categories.
    """
    data_type, values = column.type, column.to_pylist()
    stored = _convert_json_values(list(cells.values()), data_type, json.dumps)
    holds_integers = pa.types.is_integer(item_type(data_type))
    for row, value in zip(cells, stored, strict=True):
        if holds_integers and isinstance(value, float) and not value.is_integer():
            # `pa.array` would silently truncate it.
            raise pa.ArrowInvalid(f"{value} is not a whole number")
        values[row] = value
    if pa.types.is_dictionary(data_type):
        return _encode_categories(column, pa.array(values, data_type.value_type), growth)
    return pa.array(values, _map_leaf_types(data_type, _without_json)).cast(data_type)


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the class names of each ClassLabel column, from the metadata that datasets saves."""
    stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    names_by_column = {}
    for column, feature in stored.get("info", {}).get("features", {}).items():
        while isinstance(feature, list) or "feature" in feature:
            feature = feature[0] if isinstance(feature, list) else feature["feature"]
        if feature.get("_type") == "ClassLabel":
            names_by_column[column] = feature["names"]
    return names_by_column


def _encode_categories(
    original: pa.ChunkedArray, values: pa.Array, growth: int
) -> pa.DictionaryArray:
    """Dictionary-encode `values` with the `original` column's categories, followed by new ones.

    The index type becomes int32 if it is too small for all the categories, or for `growth` times
    the original number (`growth` + 1 times, if they are ordered).
    """
    data_type = original.type
    dictionaries = [chunk.dictionary for chunk in original.chunks]
    known = pa.chunked_array(dictionaries, data_type.value_type).unique()
    capacity = 2 ** (data_type.index_type.bit_width - 1)
    if data_type.ordered:
        growth += 1
    needed = len(known) * growth
    if not data_type.ordered and 2 * len(known) > capacity:
        # The index is over half full, so unused categories are dropped to avoid widening it.
        known = known[:0]
    categories = pa.concat_arrays([known, values.drop_null()]).unique()
    index_type = data_type.index_type if max(needed, len(categories)) <= capacity else pa.int32()
    indices = pc.index_in(values, categories).cast(index_type)
    return pa.DictionaryArray.from_arrays(indices, categories, ordered=data_type.ordered)


def _map_leaf_types(
    data_type: pa.DataType, change: Callable[[pa.DataType], pa.DataType]
) -> pa.DataType:
    """Return `data_type` with `change` applied to each type inside its lists, maps and structs."""
    if not data_type.num_fields:
        return change(data_type)
    fields = [data_type.field(index) for index in range(data_type.num_fields)]
    changed = [field.with_type(_map_leaf_types(field.type, change)) for field in fields]
    if changed == fields:
        return data_type
    if pa.types.is_fixed_size_list(data_type):
        return pa.list_(changed[0], data_type.list_size)
    if pa.types.is_map(data_type):
        return pa.map_(*changed[0].type)
    return pa.large_list(changed[0]) if is_list(data_type) else pa.struct(changed)


def _without_views(data_type: pa.DataType) -> pa.DataType:
    """Return the ordinary type for a string or binary view, and any other type unchanged."""
    if isinstance(data_type, pa.BaseExtensionType):
        storage = _map_leaf_types(data_type.storage_type, _without_views)
        return data_type if storage == data_type.storage_type else storage
    return _WITHOUT_VIEWS.get(data_type, data_type)


def _without_json(data_type: pa.DataType) -> pa.DataType:
    """Return the string type that stores a JSON type, and any other type unchanged.

    `pa.array` cannot build the JSON type inside a list or a struct, but can cast to it.
    """
    return data_type.storage_type if isinstance(data_type, pa.JsonType) else data_type


def _convert_json_values(
    values: list[Any], data_type: pa.DataType, convert: Callable[[Any], Any]
) -> list[Any]:
    """Return `values` with `convert` applied to every nested part that has Arrow's JSON type."""

    def walk(value: Any, data_type: pa.DataType) -> Any:
        if value is None:
            return None
        if isinstance(data_type, pa.JsonType):
            return convert(value)
        if pa.types.is_map(data_type):
            return [(key, walk(item, data_type.item_type)) for key, item in value]
        if pa.types.is_struct(data_type):
            return {field.name: walk(value[field.name], field.type) for field in data_type}
        return [walk(item, data_type.value_type) for item in value] if is_list(data_type) else value

    has_json = _map_leaf_types(data_type, _without_json) != data_type
    return [walk(value, data_type) for value in values] if has_json else values


def check_cells(file: pq.ParquetFile, path: Path) -> None:
    """Raise ValueError if a cell of the Parquet file is longer than `MAX_ROW_CHARACTERS`.

    A list counts its items and their characters. Bytes, such as a picture's, have no limit.
    """
    first_row = 1
    for group_index in range(file.num_row_groups):
        group = file.metadata.row_group(group_index)
        chunks = [group.column(index) for index in range(group.num_columns)]
        group_limit = MAX_ROW_CHARACTERS * max(group.num_rows, 1)
        for chunk, column in zip(chunks, file.schema, strict=True):
            # The file's metadata can prove a cell too long before it is loaded. A character or a
            # list item takes at most 4 bytes, so 5 bytes for each allowed character is too many.
            holds_text = column.logical_type.type in ("STRING", "JSON")
            has_too_many_bytes = holds_text and chunk.total_uncompressed_size > 5 * group_limit
            if chunk.num_values > group_limit or has_too_many_bytes:
                raise ValueError(f"A cell in {column.path!r} of {path} is {_TOO_LONG}")
        is_large = any(chunk.total_uncompressed_size > MAX_ROW_CHARACTERS for chunk in chunks)
        has_many_items = any(chunk.num_values > MAX_ROW_CHARACTERS for chunk in chunks)
        # Parquet stores a repeated text once, but loading copies it into every row. To bound
        # memory, a group that may hold a very long text is read 16 rows at a time.
        for batch in file.iter_batches(16 if is_large else 1024, [group_index], use_threads=False):
            if has_many_items or batch.get_total_buffer_size() > MAX_ROW_CHARACTERS:
                for name, cells in zip(batch.schema.names, batch.columns, strict=True):
                    sizes = _cell_sizes(cells)
                    if sizes.max(initial=0) > MAX_ROW_CHARACTERS:
                        row = first_row + sizes.argmax()
                        raise ValueError(f"In row {row} of {path}, {name!r} is {_TOO_LONG}")
            first_row += len(batch)


def _cell_sizes(cells: pa.Array) -> np.ndarray:
    """Return each cell's number of characters plus its number of list items, at any depth."""
    data_type, sizes = cells.type, np.zeros(len(cells), np.int64)
    if isinstance(data_type, pa.BaseExtensionType):
        return _cell_sizes(cells.storage)
    if pa.types.is_dictionary(data_type):
        return _nulls_as_zero(pa.array(_cell_sizes(cells.dictionary)).take(cells.indices))
    if is_text(data_type):
        return _nulls_as_zero(pc.utf8_length(cells.cast(pa.large_string())))
    if pa.types.is_struct(data_type):
        return sum(map(_cell_sizes, cells.flatten()), sizes)
    if pa.types.is_map(data_type):
        return _cell_sizes(cells.cast(pa.list_(data_type.field(0))))
    if is_list(data_type):
        sizes = _nulls_as_zero(pc.list_value_length(cells))
        if sizes.max(initial=0) <= MAX_ROW_CHARACTERS:
            # Each list's items are a slice of the flattened array, summed through running totals.
            running_totals = np.append(0, _cell_sizes(cells.flatten()).cumsum())
            ends = sizes.cumsum()
            starts = ends - sizes
            return sizes + running_totals[ends] - running_totals[starts]
    return sizes


def _nulls_as_zero(numbers: pa.Array) -> np.ndarray:
    return np.asarray(numbers.fill_null(0), np.int64)
