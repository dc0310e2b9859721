"""Write the hits of many queries to a file, as the rows of a table."""

import json
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from st_subspace.files.documents import FileText
from st_subspace.files.writing import output_format, write_rows
from st_subspace.search.index import Found
from st_subspace.texts import in_batches

Results = Iterable[tuple[FileText, Sequence[Found]]]  # each query with its hits


def write_hits(
    results: Results, target: Path, *, has_ids: bool, selected: bool, has_documents: bool
) -> None:
    """Write a row for each hit to `target`, in the format that its suffix names.

    Args:
        has_ids: The queries have ids, which go into a `query_id` column.
        selected: The hits come from `select`, and so have `gain` and `covers`.
        has_documents: The hits include their whole document, which goes into a `text` column.
    """
    text, integer, real = pa.string(), pa.int64(), pa.float64()
    columns = {"query_id": text} if has_ids else {}
    columns |= {"query": text, "rank": integer, "score": real, "id": text}
    if has_documents:
        columns["text"] = text
    columns |= {"start": integer, "end": integer, "passage": text, "metadata": text}
    if selected:
        columns |= {"gain": real, "covers": pa.list_(text)}
    columns |= {"first_line": integer, "last_line": integer, "headings": pa.list_(text)}
    is_parquet = output_format(None, target) == "parquet"

    def rows() -> Iterator[dict[str, Any]]:
        for query, hits in results:
            for rank, hit in enumerate(hits, 1):
                cells: dict[str, Any] = dict(hit)
                cells.update(query_id=str(query.id), query=query.text, rank=rank, id=str(hit["id"]))
                cells["first_line"], cells["last_line"] = hit["lines"]
                for name in cells.keys() & {"score", "gain"}:
                    cells[name] = Decimal(f"{cells[name]:.6f}")
                if is_parquet:  # a Parquet column has one type, but documents differ in fields
                    cells["metadata"] = json.dumps(hit["metadata"])
                yield {name: cells[name] for name in columns}

    longest_column = "text" if has_documents else "passage"
    batches = in_batches(rows(), 10_000, 10_000_000, lambda cells: len(cells[longest_column]))
    write_rows(batches, columns, target)
