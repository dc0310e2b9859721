"""Read a file of documents or queries, with their ids if it has any."""

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from st_subspace.cli import options as shared

if TYPE_CHECKING:
    from st_subspace.files.tables import Row

TEXTS_FILE = "a text file with a text on each line, or CSV, TSV, JSONL or Parquet"


def read_texts(
    options: Namespace, usual: str, id_column: str | None
) -> tuple[bool, Iterator[tuple[Any, str]]]:
    """Whether there are ids, and each id with its text. The whole file is checked first."""
    from tqdm import tqdm

    from st_subspace.files.lines import read_lines
    from st_subspace.files.tables import plain

    if options.file.suffix.lower() == ".txt" and not options.column:
        if id_column:
            raise ValueError("A .txt file has no ids. If it is a table, name its --column too.")
        key = None

        def records() -> Iterator[tuple[Any, str]]:
            lines = filter(str.strip, read_lines(options.file, options.encoding))
            return ((None, line.rstrip("\r\n")) for line in lines)
    else:
        expected = [options.column or usual, id_column or "id"]
        table = shared.open_table(options.file, options, expected)
        key = table.require(id_column) if id_column else table.find("id") or table.find("_id")
        usual = usual if table.find(usual) else "text"
        (column,) = table.text_columns(options.column and [options.column], [usual], besides=key)

        def id_of(row: "Row") -> Any:
            return key and (
                cell if type(cell := plain(row.cells.get(key))) is int else row.text(key)
            )

        def records() -> Iterator[tuple[Any, str]]:
            return ((id_of(row), row.text(column)) for row in table)

    count = sum(1 for _ in records())
    if not count:
        raise ValueError(f"{options.file} has no texts. Give a file with rows.")

    def shown() -> Iterator[tuple[Any, str]]:
        yield from tqdm(records(), total=count, unit="text", delay=0.5)

    return bool(key), shown()
