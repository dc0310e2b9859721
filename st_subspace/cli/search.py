"""Find the documents of an index that cover each query best, from 0 to 1."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from st_subspace.cli import options as shared
from st_subspace.cli.documents import TEXTS_FILE, read_texts
from st_subspace.cli.terminal import printable

_QUERIES_AT_ONCE, _CHARACTERS_AT_ONCE = 128, 100_000


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("queries", nargs="*", metavar="QUERY")
    add("--index", type=Path, required=True, metavar="FOLDER", help="that `index` wrote")
    add("--file", type=Path, help=f"of queries: {TEXTS_FILE}")
    add("--column", "--columns", help="of the queries (query, text, or the only text column)")
    add("--id-column", help="of the queries (id or query_id, if there is one)")
    add("--output", type=Path, help="a CSV, TSV, JSONL or Parquet file of hits to write")
    add("--top-k", type=shared.positive, default=10, help="hits for each query (10)")
    add("--exhaustive", action="store_true", help="score every document")
    add("--shortlist", type=shared.positive, help="documents to score for each query (250)")
    shared.add_device_argument(parser)
    shared.add_file_arguments(parser)


def run(options: Namespace) -> None:
    import pyarrow as pa

    from st_subspace.encoding.notices import warn_once
    from st_subspace.files.writing import write_rows

    if bool(options.queries) == bool(options.file):
        raise ValueError("Give queries, each in quotes, or --file and no queries.")
    typed = False, ((None, query) for query in options.queries)
    has_ids, queries = read_texts(options, "query") if options.file else typed
    with warn_once():
        if options.output:
            names = ["query_id"] * has_ids + ["query", "rank", "score", "id", "text"]
            types = dict.fromkeys(names, pa.string()) | {"rank": pa.int64(), "score": pa.float64()}
            write_rows(_hits(queries, options), types, options.output)
        else:
            _show(_hits(queries, options), titled=len(options.queries) != 1)


def _show(batches: Iterator[list[dict[str, Any]]], titled: bool) -> None:
    for hit in (hit for batch in batches for hit in batch):
        if titled and hit["rank"] == 1:
            print(f"# {printable(hit['query'])}")
        print(hit["score"], printable(hit["id"]), printable(hit["text"]), sep="\t")


def _hits(queries: Iterator[tuple[Any, str]], options: Namespace) -> Iterator[list[dict[str, Any]]]:
    from st_subspace.search.index import SubspaceIndex
    from st_subspace.texts import in_batches

    index = SubspaceIndex.load(options.index, device=options.device)
    mode = {"exhaustive": options.exhaustive, "shortlist": options.shortlist}
    for batch in in_batches(queries, _QUERIES_AT_ONCE, _CHARACTERS_AT_ONCE, lambda q: len(q[1])):
        found = index.search([query for _, query in batch], options.top_k, **mode)
        yield [
            ({} if name is None else {"query_id": str(name)})
            | {"query": query, "rank": rank, "score": Decimal(f"{hit['score']:.6f}")}
            | {"id": str(hit["id"]), "text": hit["text"]}
            for (name, query), hits in zip(batch, found, strict=True)
            for rank, hit in enumerate(hits, 1)
        ]
