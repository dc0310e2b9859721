"""The hits of many queries, as the rows of a table."""

import json
from collections.abc import Iterable, Sequence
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
    """`has_ids` is said of the queries. Hits that were `selected` have `gain` and `covers` too."""
    text, whole, real = pa.string(), pa.int64(), pa.float64()
    columns = {"query_id": text} if has_ids else {}
    columns |= {"query": text, "rank": whole, "score": real, "id": text}
    columns |= {"text": text} if has_documents else {}
    columns |= {"start": whole, "end": whole, "passage": text, "metadata": text}
    columns |= {"gain": real, "covers": pa.list_(text)} if selected else {}
    columns |= {"first_line": whole, "last_line": whole, "headings": pa.list_(text)}
    is_parquet = output_format(None, target) == "parquet"

    def row(query: FileText, rank: int, hit: Found) -> dict[str, Any]:
        cells: dict[str, Any] = {
            **hit,
            "query_id": str(query.id),
            "query": query.text,
            "rank": rank,
        }
        cells["id"] = str(hit["id"])
        cells["first_line"], cells["last_line"] = hit["lines"]
        cells |= {name: Decimal(f"{cells[name]:.6f}") for name in ("score", "gain") if name in hit}
        if is_parquet:  # whose columns have one type, unlike the documents' fields
            cells["metadata"] = json.dumps(hit["metadata"])
        return {name: cells[name] for name in columns}

    rows = (row(query, rank, hit) for query, hits in results for rank, hit in enumerate(hits, 1))
    longest_column = "text" if has_documents else "passage"
    batches = in_batches(rows, 10_000, 10_000_000, lambda cells: len(cells[longest_column]))
    write_rows(batches, columns, target)
