"""All that we read of datasets' insides, for which it has no public call.

tests/augment/test_internals.py fails when the library changes any of it.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from datasets.formatting.formatting import LazyDict, LazyRow


class StreamMakeup(NamedTuple):
    is_arrow: bool  # its rows come as Arrow tables, and not as Python's values
    is_decoded: bool  # an earlier step has applied its features
    format: str | None
    shows_tables: bool  # as the Arrow and pandas formats do


class LazyRows(NamedTuple):
    """What `Dataset.map` gave a function. A column that nobody has read is still in Arrow."""

    columns: dict[str, Any]
    features: Any
    is_row: bool


def makeup_of(stream: Any) -> StreamMakeup:
    source, formatting = stream._ex_iterable, stream._formatting
    return StreamMakeup(
        bool(source.iter_arrow),
        source.is_typed,
        formatting and formatting.format_type,
        bool(formatting and formatting.is_table),
    )


def lazy_rows(given: Mapping[str, Any]) -> LazyRows | None:
    """Reading a lazy column would decode it, and make `map` encode it again."""
    if not isinstance(given, LazyDict):
        return None
    is_row, columns = isinstance(given, LazyRow), {}
    for name in given:
        if name in given.keys_to_format:
            columns[name] = given.pa_table[name]
        else:  # the caller has read or set it
            columns[name] = [given[name]] if is_row else given[name]
    return LazyRows(columns, given.formatter.features, is_row)


class StoredIfChanged(LazyDict):
    """All the columns, of which `map` stores only the changed: a format may round the others."""

    def __init__(self, given: Mapping[str, Any], changes: dict[str, Any]) -> None:
        self.data = {**given, **changes}
        self.keys_to_format = given.keys() - changes.keys()

    def format(self, key: str) -> Any:
        return self.data[key]
