"""Refuse a Parquet file's oversized cells, which pack into a few bytes, before Python sees them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from st_subspace.files.arrow import is_list, is_text
from st_subspace.files.lines import MAX_ROW_CHARACTERS

_TOO_LONG = f"longer than the limit of {MAX_ROW_CHARACTERS:,} characters or items. Split it up."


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
