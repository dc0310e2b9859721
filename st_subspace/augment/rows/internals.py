"""The only uses of the `datasets` library's internals, where it has no public equivalent.

tests/augment/test_internals.py fails when the library changes any of them.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from datasets.formatting.formatting import LazyDict, LazyRow


class StreamMakeup(NamedTuple):
    """How an `IterableDataset` produces its rows, which decides how to rewrite it without loss."""

    is_arrow: bool  # its source yields Arrow tables, and not Python values
    is_decoded: bool  # an earlier step has applied its features, such as by decoding images
    format: str | None  # what `with_format` set


class LazyRows(NamedTuple):
    """The row or batch that `Dataset.map` passed to a function, with unread columns in Arrow."""

    columns: dict[str, Any]
    features: Any
    is_row: bool


def makeup_of(stream: Any) -> StreamMakeup:
    """Return a stream's kind of source and its format, without reading any of its rows."""
    source, formatting = stream._ex_iterable, stream._formatting
    format_type = formatting.format_type if formatting else None
    return StreamMakeup(bool(source.iter_arrow), source.is_typed, format_type)


def lazy_rows(rows: Mapping[str, Any]) -> LazyRows | None:
    """Unwrap a lazy row or batch from `Dataset.map`, or return None for any other mapping.

    Reading its columns in the normal way would decode them, and `map` would then encode them again,
    which can change their bytes.
    """
    if not isinstance(rows, LazyDict):
        return None
    is_row = isinstance(rows, LazyRow)
    columns = {}
    for name in rows:
        if name in rows.keys_to_format:
            columns[name] = rows.pa_table[name]
        else:  # the caller has read or set it
            columns[name] = [rows[name]] if is_row else rows[name]
    return LazyRows(columns, rows.formatter.features, is_row)


class StoredIfChanged(LazyDict):
    """A row or batch with all its columns, of which `map` stores only the changed ones.

    Storing the others again could round them, since the torch format gives float64 as float32.
    """

    def __init__(self, rows: Mapping[str, Any], changes: dict[str, Any]) -> None:
        self.data = {**rows, **changes}
        self.keys_to_format = rows.keys() - changes.keys()

    def format(self, key: str) -> Any:
        """Return the stored value without formatting it."""
        return self.data[key]
