"""The formats of tables, by name. Help texts come from here, so this imports nothing slow.

Each format has a reader in `readers.READERS`, and each that is written one in `writing.WRITERS`.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from st_subspace.files.lines import UnknownFormatError, suffix_of


class Format(NamedTuple):
    """A file of a format ends in the format's name, or in one of its `other_suffixes`."""

    title: str
    is_written: bool
    other_suffixes: tuple[str, ...] = ()


FORMATS = {
    "csv": Format("CSV", is_written=True),
    "tsv": Format("TSV", is_written=True, other_suffixes=(".tab", ".txt")),
    "jsonl": Format("JSONL", is_written=True, other_suffixes=(".ndjson", ".json")),
    "parquet": Format("Parquet", is_written=True),
    "xlsx": Format("Excel", is_written=False),
}


def _either(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}"


WRITTEN = [name for name, one in FORMATS.items() if one.is_written]
INPUT_TITLES = _either(one.title for one in FORMATS.values())
OUTPUT_TITLES = _either(FORMATS[name].title for name in WRITTEN)
OUTPUT_SUFFIXES = _either(f".{name}" for name in WRITTEN)


def format_of(path: Path) -> str:
    for name, one in FORMATS.items():
        if suffix_of(path) in (f".{name}", *one.other_suffixes):
            return name
    others = [f".{name}" for name in FORMATS if name not in WRITTEN]
    raise UnknownFormatError(
        f"The name {path} must end in {OUTPUT_SUFFIXES}. An input may also be "
        f"{_either([*others, 'gzipped'])}."
    )
