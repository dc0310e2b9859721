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


def is_list(kind: pa.DataType) -> bool:
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(kind, lists | pa.ListViewType | pa.LargeListViewType)


def item_type(kind: pa.DataType) -> pa.DataType:
    """The type of the values inside any lists and categories."""
    while is_list(kind) or pa.types.is_dictionary(kind):
        kind = kind.value_type
    return kind


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def take(column: pa.ChunkedArray, rows: Sequence[int]) -> pa.ChunkedArray:
    indices = pa.array(rows, pa.int64())
    kind = _replaced(column.type, _without_views)  # Arrow cannot take rows from a view
    if kind == column.type:
        return column.take(indices)
    return column.cast(kind).take(indices).cast(column.type)


def values_of(column: pa.ChunkedArray) -> list[Any]:
    """The cells as Python values, with JSON parsed."""
    return _through_json(column.to_pylist(), column.type, json.loads)


def parse_json(values: list[Any], kind: pa.DataType) -> list[Any]:
    """Values of that type as a JSONL file would give them: JSON is parsed, and keeps its digits."""

    def parse(text: str) -> Any:
        try:
            return json.loads(text, parse_float=Decimal)
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"A JSON column holds {text!r:.60}, which is not JSON ({error}). Mend the cell, or "
                "cast the column to strings."
            ) from None

    return _through_json(values, kind, parse)


def with_cells(column: pa.ChunkedArray, cells: dict[int, Any], growth: int = 1) -> pa.Array:
    """`column` with the `cells` put in by row.

    A category's index is widened if it could not count `growth` values for each that it has.
    """
    kind, values = column.type, column.to_pylist()
    stored = _through_json(list(cells.values()), kind, json.dumps)
    is_whole = pa.types.is_integer(item_type(kind))
    for row, value in zip(cells, stored, strict=True):
        if is_whole and isinstance(value, float) and not value.is_integer():
            raise pa.ArrowInvalid(f"{value} is not a whole number")  # `pa.array` would cut it
        values[row] = value
    if pa.types.is_dictionary(kind):
        return _categories(column, pa.array(values, kind.value_type), growth)
    return pa.array(values, _replaced(kind, _without_json)).cast(kind)


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names of each ClassLabel, which datasets records in a table's metadata."""
    stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    found = {}
    for column, feature in stored.get("info", {}).get("features", {}).items():
        while isinstance(feature, list) or "feature" in feature:
            feature = feature[0] if isinstance(feature, list) else feature["feature"]
        if feature.get("_type") == "ClassLabel":
            found[column] = feature["names"]
    return found


def _categories(old: pa.ChunkedArray, values: pa.Array, growth: int) -> pa.DictionaryArray:
    """New categories come after the old, whose order is kept."""
    kind = old.type
    known = pa.chunked_array([chunk.dictionary for chunk in old.chunks], kind.value_type).unique()
    room = 2 ** (kind.index_type.bit_width - 1)
    if kind.ordered:
        growth += 1
    needed = len(known) * growth
    if not kind.ordered and 2 * len(known) > room:
        known = known[:0]  # unused categories give way before the type does
    categories = pa.concat_arrays([known, values.drop_null()]).unique()
    index_type = kind.index_type if max(needed, len(categories)) <= room else pa.int32()
    indices = pc.index_in(values, categories).cast(index_type)
    return pa.DictionaryArray.from_arrays(indices, categories, ordered=kind.ordered)


def _replaced(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """`kind`, with the `change` made to each innermost type."""
    if not kind.num_fields:
        return change(kind)
    fields = [kind.field(n) for n in range(kind.num_fields)]
    changed = [field.with_type(_replaced(field.type, change)) for field in fields]
    if changed == fields:
        return kind
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(changed[0], kind.list_size)
    if pa.types.is_map(kind):
        return pa.map_(*changed[0].type)
    return pa.large_list(changed[0]) if is_list(kind) else pa.struct(changed)


def _without_views(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        storage = _replaced(kind.storage_type, _without_views)
        return kind if storage == kind.storage_type else storage
    return _WITHOUT_VIEWS.get(kind, kind)


def _without_json(kind: pa.DataType) -> pa.DataType:
    """`pa.array` cannot build the JSON extension inside another type."""
    return kind.storage_type if isinstance(kind, pa.JsonType) else kind


def _through_json(values: list[Any], kind: pa.DataType, convert: Callable[[Any], Any]) -> list[Any]:
    def walk(value: Any, kind: pa.DataType) -> Any:
        if value is None:
            return None
        if isinstance(kind, pa.JsonType):
            return convert(value)
        if pa.types.is_map(kind):
            return [(key, walk(item, kind.item_type)) for key, item in value]
        if pa.types.is_struct(kind):
            return {field.name: walk(value[field.name], field.type) for field in kind}
        return [walk(item, kind.value_type) for item in value] if is_list(kind) else value

    has_json = _replaced(kind, _without_json) != kind
    return [walk(value, kind) for value in values] if has_json else values


def check_cells(file: pq.ParquetFile, path: Path) -> None:
    """A list counts its items and their characters. Bytes, such as a picture's, have no limit."""
    first = 1
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        chunks = [group.column(n) for n in range(group.num_columns)]
        room = MAX_ROW_CHARACTERS * max(group.num_rows, 1)
        for chunk, column in zip(chunks, file.schema, strict=True):
            holds_text = column.logical_type.type in ("STRING", "JSON")
            # The footer may tell already. An item takes 4 bytes, and a character at most 4.
            if chunk.num_values > room or holds_text * chunk.total_uncompressed_size > 5 * room:
                raise ValueError(f"A cell in {column.path!r} of {path} is {_TOO_LONG}")
        is_large = any(chunk.total_uncompressed_size > MAX_ROW_CHARACTERS for chunk in chunks)
        has_many = any(chunk.num_values > MAX_ROW_CHARACTERS for chunk in chunks)
        # A text that is stored once may fill every row, so long ones are read a few at a time.
        for batch in file.iter_batches(16 if is_large else 1024, [number], use_threads=False):
            if has_many or batch.get_total_buffer_size() > MAX_ROW_CHARACTERS:
                for name, cells in zip(batch.schema.names, batch.columns, strict=True):
                    if (sizes := _sizes(cells)).max(initial=0) > MAX_ROW_CHARACTERS:
                        row = first + sizes.argmax()
                        raise ValueError(f"In row {row} of {path}, {name!r} is {_TOO_LONG}")
            first += len(batch)


def _sizes(cells: pa.Array) -> np.ndarray:
    kind, sizes = cells.type, np.zeros(len(cells), np.int64)
    if isinstance(kind, pa.BaseExtensionType):
        return _sizes(cells.storage)
    if pa.types.is_dictionary(kind):
        return _counts(pa.array(_sizes(cells.dictionary)).take(cells.indices))
    if is_text(kind):
        return _counts(pc.utf8_length(cells.cast(pa.large_string())))
    if pa.types.is_struct(kind):
        return sum(map(_sizes, cells.flatten()), sizes)
    if pa.types.is_map(kind):
        return _sizes(cells.cast(pa.list_(kind.field(0))))
    if is_list(kind):
        sizes = _counts(pc.list_value_length(cells))
        if sizes.max(initial=0) <= MAX_ROW_CHARACTERS:
            totals, ends = np.append(0, _sizes(cells.flatten()).cumsum()), sizes.cumsum()
            return sizes + totals[ends] - totals[ends - sizes]
    return sizes


def _counts(numbers: pa.Array) -> np.ndarray:
    return np.asarray(numbers.fill_null(0), np.int64)
