"""Read a file or a folder of documents or queries, with the ids and metadata that it has."""

import base64
import math
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

from st_subspace.cli import options as shared
from st_subspace.files.lines import is_plain_text, read_lines, suffix_of
from st_subspace.files.notes import SUFFIXES, find_notes

if TYPE_CHECKING:
    from st_subspace.files.tables import Row

TEXTS_FILE = "a text file with a text on each line, or CSV, TSV, JSONL, Parquet or Excel"
_IDS = ("id", "query_id", "qid", "doc_id", "document_id")
_TABLE_FLAGS = ("column", "id_column", "header_line", "separator", "sheet", "no_header")


class Document(NamedTuple):
    id: str | int | None
    text: str
    metadata: dict[str, Any]


@dataclass(frozen=True)
class Documents:
    """A stream that can be read again, so that it can be checked before a long job starts."""

    has_ids: bool
    read: Callable[[], Iterator[Document]]


def read_folder(options: Namespace) -> Documents:
    """A document for each file that is not blank, with its relative path as the id."""
    if flag := next((name for name in _TABLE_FLAGS if getattr(options, name)), None):
        raise ValueError(
            f"--{flag.replace('_', '-')} is for tables, and {options.file} is a folder. "
            "Leave it out, or name the table with --file."
        )
    paths = list(map(PurePosixPath, find_notes(options.file, skipped_prefix="subspace_index.")))

    def read() -> Iterator[Document]:
        for path in paths:
            if (text := "".join(read_lines(options.file / path, options.encoding))).strip():
                place = {"path": str(path), "folder": str(path.parent), "name": path.name}
                yield Document(str(path), text, place)

    return Documents(True, read)


def read_file(
    options: Namespace, usual: str, *, ids: bool = True, metadata: bool = False
) -> Documents:
    """A document for each row or line. `usual` is the name that the texts' column often has."""
    if not options.file.is_file():
        raise FileNotFoundError(f"{options.file} is not a file. Check the path.")
    if is_plain_text(options.file) and not options.column:
        return _lines(options)
    if suffix_of(options.file) in SUFFIXES and not is_plain_text(options.file):
        raise ValueError(
            f"{options.file} is not a table. Pass --format txt to take each line as a text. "
            "`index` reads files whole if you give it their folder."
        )
    return _rows(options, usual, ids, metadata)


def with_progress(documents: Iterator[Document], count: int) -> Iterator[Document]:
    """The bar starts with the first document, and so after the model has loaded."""
    from tqdm import tqdm

    yield from tqdm(documents, total=count, unit="text", delay=0.5)


def _lines(options: Namespace) -> Documents:
    def read() -> Iterator[Document]:
        lines = filter(str.strip, read_lines(options.file, options.encoding))
        return (Document(None, line.rstrip("\r\n"), {}) for line in lines)

    if options.id_column:
        raise ValueError("A .txt file has no ids. If it is a table, name its --column too.")
    first = list(islice(read(), 20))
    if len(first) > 1 and all("\t" in line.text.strip() for line in first):
        message = "looks like a table, but each line is one text. --column reads it as a table."
        warnings.warn(f"{options.file} {message}", stacklevel=2)
    return Documents(False, read)


def _rows(options: Namespace, usual: str, ids: bool, metadata: bool) -> Documents:
    from st_subspace.files.tables import plain

    named, id_column = options.column, options.id_column
    expected = [named or usual, id_column or "id", *([] if named else ["text"])]
    table = shared.open_table(options.file, options, expected)
    key = table.require(id_column) if id_column else table.find_first(_IDS)
    usual = usual if table.find(usual) else "text"
    (column,) = table.text_columns(named and [named], [usual], besides=key)
    key = key if ids else None

    def id_of(row: "Row") -> str | int | None:
        if not key:
            return None
        if not row.text(key).strip():
            raise ValueError(f"{row.place} has no id in {key!r}. Fill it or drop the row.")
        return cell if type(cell := plain(row.cells[key])) is int else row.text(key)

    # Spaces around a title are no part of it, unless they tell two columns apart.
    uses = Counter(map(str.strip, table.titles))
    others = (name for name in table.titles if metadata and name not in (key, column))
    fields = {name: name.strip() if uses[name.strip()] == 1 else name for name in others}

    def read() -> Iterator[Document]:
        for row in table:
            cells = {
                fields[name]: cell.strip() if isinstance(cell, str) else _json_value(plain(cell))
                for name, cell in row.cells.items()
                if name in fields and (table.titles[name] or cell != "")  # a trailing separator
            }
            yield Document(id_of(row), row.text(column), cells)

    return Documents(bool(key), read)


def _json_value(value: Any) -> Any:
    """What JSON cannot hold exactly becomes text, so that no cell stops the job or is rounded."""
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None if math.isnan(value) else str(value)
        case Decimal():
            return float(value) if Decimal(repr(float(value))) == value else str(value)
        case dict():
            return {name: _json_value(item) for name, item in value.items()}
        case list() | tuple():
            return list(map(_json_value, value))
        case date() | time():
            return value.isoformat()
        case bytes():
            return base64.b64encode(value).decode()
    return str(value)
