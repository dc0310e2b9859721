"""Find the passages of an index that cover each query best, from 0 to 1."""

import re
import sys
from argparse import BooleanOptionalAction, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from st_subspace.cli import flags
from st_subspace.cli.parsing import Parser
from st_subspace.cli.terminal import highlighted
from st_subspace.display import printable
from st_subspace.files.documents import TEXTS_FILE, FileText, read_file, with_progress
from st_subspace.files.formats import OUTPUT_TITLES
from st_subspace.texts import as_texts, in_batches

if TYPE_CHECKING:
    from st_subspace.passages.selection import Selection
    from st_subspace.search.hits import Results
    from st_subspace.search.index import Found, SubspaceIndex

_QUERIES_PER_BATCH = 128  # few, because each query's hits hold whole documents
_TOP_K = 10
_EXAMPLES = """examples:
  st-subspace search --index my-index "days of leave" --where team=hr --where 'year>=2020'
  st-subspace search --index my-index "leave and sick pay" --max-tokens 300 --prompt
  st-subspace search --index my-index --file queries.csv --output hits.csv"""


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s --index FOLDER (QUERY ... | --file PATH) [options]"
    parser.epilog = _EXAMPLES
    add = parser.common.add
    add("queries", nargs="*", metavar="QUERY", help="one or more, each in quotes")
    add("--index", type=Path, required=True, metavar="FOLDER", help="that `index` wrote")
    add("--file", type=Path, help=f"of queries: {TEXTS_FILE}")
    add(
        "--where",
        action="append",
        default=[],
        metavar="CONDITION",
        help="on the metadata, such as team=hr,it, 'team!=hr', 'path^=docs/' (starts with) or "
        "'year>=2020 and team=it or team=hr'; a value may be in quotes; may be repeated",
    )
    add("--top-k", type=flags.positive, help=f"hits for each query ({_TOP_K}; 3 with --select)")
    add("--output", type=Path, help=f"a {OUTPUT_TITLES} file of hits to write")
    add = parser.section("hits").add
    add("--per-document", type=flags.positive, help="the most hits in one document (1)")
    add("--no-documents", action="store_true", help="leave each hit's whole text out of --output")
    add("--mark", action="store_true", help="mark the covering words in a pipe too")
    add("--hybrid", action=BooleanOptionalAction, help="blend in BM25 and the vectors' cosine (on)")
    add("--exhaustive", action="store_true", help="score every passage")
    add("--shortlist", type=flags.positive, help="passages to score for each query")
    add = parser.section("passages that together cover the query").add
    add("--select", action="store_true", help="choose each passage for what it adds")
    add("--max-tokens", type=flags.positive, help="select sentences, of so many tokens in all")
    add("--min-gain", type=float, help="stop when no passage adds more than this, from 0 to 1")
    add("--prompt", action="store_true", help="print them in reading order, with their sources")
    add = parser.section("a file of queries").add
    add("--column", "--columns", help="of the queries (query, text, or the only text column)")
    add("--id-column", help="of the queries (id or query_id, if there is one)")
    flags.add_file_arguments(parser)
    flags.add_runtime_arguments(parser, batch_size=False)


def run(options: Namespace) -> None:
    """Search the index for each query, and print the hits or write them to --output."""
    from st_subspace.cli.where import check_ambiguous_values, parse_where
    from st_subspace.notices import warn_once
    from st_subspace.search.folder import read_manifest

    if options.prompt or options.max_tokens or options.min_gain is not None:
        options.select = True
    _check_flags(options)
    fields = read_manifest(options.index).get("fields", [])  # format 1 had no metadata
    where = parse_where(options.where, fields)
    has_ids, queries = _read_queries(options)

    from st_subspace.search.hits import write_hits

    index = flags.open_index(options.index, options)
    check_ambiguous_values(options.where, fields, index)
    with warn_once():
        results = _search(index, queries, where, options)
        if options.output:
            write_hits(
                results,
                options.output,
                has_ids=has_ids,
                selected=options.select,
                has_documents=not options.no_documents,
            )
        else:
            _print_hits(results, index, options)


def _check_flags(options: Namespace) -> None:
    """Refuse flags that do not go together, and a --min-gain outside 0 to 1."""
    if bool(options.queries) == bool(options.file):
        raise ValueError("Give queries, each in quotes, or --file and no queries.")
    if options.select and (options.hybrid or options.per_document):
        flag = "--hybrid" if options.hybrid else "--per-document"
        raise ValueError(f"{flag} is for ranking, and does not go with --select or its limits.")
    if options.prompt and options.output:
        raise ValueError("--prompt prints its text. Leave out --output, and redirect it to a file.")
    if options.min_gain is not None and not 0 <= options.min_gain <= 1:
        raise ValueError(f"--min-gain must be from 0 to 1, not {options.min_gain}.")


def _read_queries(options: Namespace) -> tuple[bool, Iterator[FileText]]:
    """Return whether the queries have ids, and the queries. A file is first checked whole."""
    if not options.file:
        texts = as_texts(options.queries, "queries")
        return False, (FileText(None, text, {}) for text in texts)
    queries = read_file(
        options.file,
        "query",
        column=options.column,
        id_column=options.id_column,
        **flags.file_options(options),
    )
    count = sum(1 for _ in queries.read())
    if not count:
        raise ValueError(f"{options.file} has no texts. Give a file with rows.")
    return queries.has_ids, with_progress(queries.read(), count)


def _search(
    index: "SubspaceIndex", queries: Iterator[FileText], where: dict[str, Any], options: Namespace
) -> "Results":
    """Yield each query with its hits, which come from `select` with --select, or else `search`."""
    scope: dict[str, Any] = {
        "where": where or None,
        "exhaustive": options.exhaustive,
        "shortlist": options.shortlist,
    }
    for batch in in_batches(queries, _QUERIES_PER_BATCH, size=lambda query: len(query.text)):
        texts = [query.text for query in batch]
        hits: object
        if options.select:
            hits = index.select(
                texts,
                options.top_k,
                max_tokens=options.max_tokens,
                min_gain=options.min_gain,
                **scope,
            )
        else:
            hits = index.search(
                texts,
                options.top_k or _TOP_K,
                hybrid=options.hybrid is not False,
                per_document=options.per_document or 1,
                **scope,
            )
        yield from zip(batch, cast("list[list[Found]]", hits), strict=True)


def _print_hits(results: "Results", index: "SubspaceIndex", options: Namespace) -> None:
    """Print each hit's score, id and passage, separated by tabs, or else the --prompt text."""
    # Another program may read the passages from a pipe, so ranked ones are unmarked there.
    has_marks = options.mark or options.select or sys.stdout.isatty()
    for query, hits in results:
        if not hits:
            print(f"No hits for '{printable(query.text[:80])}'.", file=sys.stderr)
            continue
        if len(options.queries) != 1:
            print(f"# {printable(query.text)}")
        selection = cast("Selection", hits)
        if options.prompt:
            for line in selection.to_prompt().replace("\r\n", "\n").split("\n"):
                print(*map(printable, line.split("\t")), sep="\t")  # tabs stay, as in source code
        else:
            plain = (printable(hit["passage"]) for hit in hits)
            passages = _highlighted_passages(index, query.text, hits) if has_marks else plain
            for hit, passage in zip(hits, passages, strict=True):
                print(f"{hit['score']:.6f}", printable(str(hit["id"])), passage, sep="\t")
        if options.max_tokens:
            used = f"Used {selection.tokens:,} of {options.max_tokens:,} tokens"
            print(used + (", not counting citations." if options.prompt else "."), file=sys.stderr)
        if options.select and selection.uncovered:
            print(f"Not covered: {printable(', '.join(selection.uncovered))}", file=sys.stderr)


def _highlighted_passages(
    index: "SubspaceIndex", query: str, hits: Sequence["Found"]
) -> Iterator[str]:
    """Yield each hit's passage on one line, with the words that cover the query highlighted."""
    from st_subspace.passages.explanation import pieces

    for hit, marks in zip(hits, index.covering_words(query, hits), strict=True):
        parts = [(_one_line(text), is_marked) for text, is_marked in pieces(hit["passage"], marks)]
        yield highlighted(parts, sys.stdout).strip(" ")


def _one_line(text: str) -> str:
    """Collapse line breaks, tabs and plain spaces to single spaces. No-break spaces stay."""
    return re.sub(r"[ \t-\r\x85\u2028\u2029]+", " ", text)
