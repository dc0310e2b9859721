"""Read a file of documents or queries, with their ids if it has any."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from st_subspace.cli import options as shared

if TYPE_CHECKING:
    from st_subspace.files.tables import Row

TEXTS_FILE = "a text file with a text on each line, or CSV, TSV, JSONL, Parquet or Excel"
_IDS = ("id", "query_id", "qid", "doc_id", "document_id")


def read_texts(options: Namespace, usual: str) -> tuple[bool, Iterator[tuple[Any, str]]]:
    """Whether there are ids, and each id with its text. The whole file is checked first."""
    from tqdm import tqdm

    from st_subspace.files.lines import is_plain_text, read_lines
    from st_subspace.files.tables import plain

    id_column = options.id_column
    if is_plain_text(options.file) and not options.column:
        if id_column:
            raise ValueError("A .txt file has no ids. If it is a table, name its --column too.")
        first = list(islice(filter(str.strip, read_lines(options.file, options.encoding)), 20))
        if len(first) > 1 and all("\t" in line.strip() for line in first):
            message = "looks like a table, but each line is one text. --column reads it as a table."
            warnings.warn(f"{options.file} {message}", stacklevel=2)
        key = None

        def records() -> Iterator[tuple[Any, str]]:
            lines = filter(str.strip, read_lines(options.file, options.encoding))
            return ((None, line.rstrip("\r\n")) for line in lines)
    else:
        expected = [
            options.column or usual,
            id_column or "id",
            *([] if options.column else ["text"]),
        ]
        table = shared.open_table(options.file, options, expected)
        key = table.require(id_column) if id_column else table.find_first(_IDS)
        usual = usual if table.find(usual) else "text"
        (column,) = table.text_columns(options.column and [options.column], [usual], besides=key)

        def id_of(row: "Row") -> Any:
            if key and not row.text(key).strip():
                raise ValueError(f"{row.place} has no id in {key!r}. Fill it or drop the row.")
            return key and (cell if type(cell := plain(row.cells[key])) is int else row.text(key))

        def records() -> Iterator[tuple[Any, str]]:
            return ((id_of(row), row.text(column)) for row in table)

    count = sum(1 for _ in records())
    if not count:
        raise ValueError(f"{options.file} has no texts. Give a file with rows.")

    def shown() -> Iterator[tuple[Any, str]]:
        yield from tqdm(records(), total=count, unit="text", delay=0.5)

    return bool(key), shown()
