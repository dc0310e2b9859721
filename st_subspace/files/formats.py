"""The formats of tables, by name. Help texts come from here, so this imports nothing slow.

Each format has a reader in `readers.READERS`, and if it can be written, a writer in
`writing.WRITERS`.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from st_subspace.files.lines import UnknownFormatError, suffix_of


class Format(NamedTuple):
    """A table format. Its files end in its key in `FORMATS`, or in any of `other_suffixes`."""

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


def _join_with_or(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}"


WRITTEN = [name for name, file_format in FORMATS.items() if file_format.is_written]
INPUT_TITLES = _join_with_or(file_format.title for file_format in FORMATS.values())
OUTPUT_TITLES = _join_with_or(FORMATS[name].title for name in WRITTEN)
OUTPUT_SUFFIXES = _join_with_or(f".{name}" for name in WRITTEN)


def format_of(path: Path) -> str:
    """Return the key in `FORMATS` that the file's suffix stands for, or raise if there is none."""
    for name, file_format in FORMATS.items():
        if suffix_of(path) in (f".{name}", *file_format.other_suffixes):
            return name
    input_only = [f".{name}" for name in FORMATS if name not in WRITTEN]
    raise UnknownFormatError(
        f"The name {path} must end in {OUTPUT_SUFFIXES}. An input may also be "
        f"{_join_with_or([*input_only, 'gzipped'])}."
    )
