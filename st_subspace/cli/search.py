"""Find the passages of an index that cover each query best, from 0 to 1."""

import re
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from st_subspace.cli import flags
from st_subspace.cli.terminal import marked
from st_subspace.display import printable
from st_subspace.files.documents import TEXTS_FILE, FileText, read_file, with_progress
from st_subspace.files.formats import OUTPUT_TITLES
from st_subspace.texts import as_texts, in_batches

if TYPE_CHECKING:
    from st_subspace.passages.selection import Selection
    from st_subspace.search.hits import Results
    from st_subspace.search.index import Found, SubspaceIndex

_QUERIES_AT_ONCE, _CHARACTERS_AT_ONCE = 128, 100_000
_TOP_K = 10
_EXAMPLES = """examples:
  st-subspace search --index my-index "days of leave" --where team=hr --where 'year>=2020'
  st-subspace search --index my-index "leave and sick pay" --max-tokens 300 --prompt
  st-subspace search --index my-index --file queries.csv --output hits.csv"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument_group("what to look for, and where").add_argument
    add("queries", nargs="*", metavar="QUERY", help="one or more, each in quotes")
    add("--index", type=Path, required=True, metavar="FOLDER", help="that `index` wrote")
    add("--file", type=Path, help=f"of queries: {TEXTS_FILE}")
    add("--column", "--columns", help="of the queries (query, text, or the only text column)")
    add("--id-column", help="of the queries (id or query_id, if there is one)")
    add(
        "--where",
        action="append",
        default=[],
        metavar="CONDITION",
        help="on the metadata, such as team=hr,it, 'team!=hr', 'path^=docs/' (starts with) or "
        "'year>=2020 and team=it or team=hr'; a value may be in quotes; may be repeated",
    )
    group = parser.add_argument_group("hits")
    add = group.add_argument
    add("--top-k", type=flags.positive, help=f"hits for each query ({_TOP_K}; 3 with --select)")
    add("--per-document", type=flags.positive, help="the most hits in one document (1)")
    add("--output", type=Path, help=f"a {OUTPUT_TITLES} file of hits to write")
    add("--no-documents", action="store_true", help="leave each hit's whole text out of --output")
    add("--mark", action="store_true", help="mark the covering words in a pipe too")
    add("--hybrid", action=BooleanOptionalAction, help="blend in BM25 and the vectors' cosine (on)")
    add("--exhaustive", action="store_true", help="score every passage")
    add("--shortlist", type=flags.positive, help="passages to score for each query")
    flags.add_runtime_arguments(group)
    add = parser.add_argument_group("passages that together cover the query").add_argument
    add("--select", action="store_true", help="choose each passage for what it adds")
    add("--max-tokens", type=flags.positive, help="select sentences, of so many tokens in all")
    add("--min-gain", type=float, help="stop when no passage adds more than this, from 0 to 1")
    add("--prompt", action="store_true", help="print them in reading order, with their sources")
    flags.add_file_arguments(parser)


def run(options: Namespace) -> None:
    from st_subspace.cli.where import check_ambiguous_values, parse_where
    from st_subspace.notices import warn_once
    from st_subspace.search.folder import read_manifest

    options.select |= options.prompt or bool(options.max_tokens) or options.min_gain is not None
    _check(options)
    fields = read_manifest(options.index).get("fields", [])  # format 1 has none
    where = parse_where(options.where, fields)
    has_ids, queries = _queries(options)

    from st_subspace.search.hits import write_hits

    index = flags.open_index(options.index, options)
    check_ambiguous_values(options.where, fields, index)
    with warn_once():
        results = _results(index, queries, where, options)
        if options.output:
            write_hits(
                results,
                options.output,
                has_ids=has_ids,
                selected=options.select,
                has_documents=not options.no_documents,
            )
        else:
            _show(results, index, options)


def _check(options: Namespace) -> None:
    if bool(options.queries) == bool(options.file):
        raise ValueError("Give queries, each in quotes, or --file and no queries.")
    if options.select and (options.hybrid or options.per_document):
        flag = "--hybrid" if options.hybrid else "--per-document"
        raise ValueError(f"{flag} is for ranking, and does not go with --select or its limits.")
    if options.prompt and options.output:
        raise ValueError("--prompt prints its text. Leave out --output, and redirect it to a file.")
    if options.min_gain is not None and not 0 <= options.min_gain <= 1:
        raise ValueError(f"--min-gain must be from 0 to 1, not {options.min_gain}.")
    top_k = options.top_k or (0 if options.select else _TOP_K)
    if options.shortlist and options.shortlist < top_k:
        raise ValueError(f"--shortlist must be at least the {top_k} of --top-k.")
    if options.output:
        from st_subspace.files.writing import output_format

        output_format(None, options.output)


def _queries(options: Namespace) -> tuple[bool, Iterator[FileText]]:
    """Whether they have ids, and the queries. The whole file is checked first."""
    if not options.file:
        return False, iter([FileText(None, q, {}) for q in as_texts(options.queries, "queries")])
    queries = read_file(
        options.file,
        "query",
        column=options.column,
        id_column=options.id_column,
        header=not options.no_header,
        **flags.table_options(options),
    )
    if not (count := sum(1 for _ in queries.read())):
        raise ValueError(f"{options.file} has no texts. Give a file with rows.")
    return queries.has_ids, with_progress(queries.read(), count)


def _results(
    index: "SubspaceIndex", queries: Iterator[FileText], where: dict[str, Any], options: Namespace
) -> "Results":
    scope = {"where": where or None, "exhaustive": options.exhaustive}
    limits = {"max_tokens": options.max_tokens, "min_gain": options.min_gain}
    mode: dict[str, Any] = scope | {"shortlist": options.shortlist}
    ranking: dict[str, Any] = mode | {
        "hybrid": options.hybrid is not False,
        "per_document": options.per_document or 1,
    }
    for batch in in_batches(queries, _QUERIES_AT_ONCE, _CHARACTERS_AT_ONCE, lambda q: len(q.text)):
        texts = [query.text for query in batch]
        found = (
            index.select(texts, options.top_k, **limits, **mode)
            if options.select
            else index.search(texts, options.top_k or _TOP_K, **ranking)
        )
        yield from zip(batch, cast("list[list[Found]]", found), strict=True)


def _show(results: "Results", index: "SubspaceIndex", options: Namespace) -> None:
    """Programs read a pipe's third field as text, so there it has marks only on request."""
    has_marks = options.mark or options.select or sys.stdout.isatty()
    for query, hits in results:
        if not hits:
            print(f"No hits for '{printable(query.text[:80])}'.", file=sys.stderr)
            continue
        if len(options.queries) != 1:
            print(f"# {printable(query.text)}")
        selection = cast("Selection", hits)
        if options.prompt:
            lines = selection.to_prompt().replace("\r\n", "\n").split("\n")
            print(*("\t".join(map(printable, line.split("\t"))) for line in lines), sep="\n")
        else:
            plain = (printable(hit["passage"]) for hit in hits)
            passages = _marked(index, query.text, hits) if has_marks else plain
            for hit, passage in zip(hits, passages, strict=True):
                print(f"{hit['score']:.6f}", printable(str(hit["id"])), passage, sep="\t")
        if options.max_tokens:
            print(f"Used {selection.tokens:,} of {options.max_tokens:,} tokens.", file=sys.stderr)
        if options.select and selection.uncovered:
            print(f"Not covered: {printable(', '.join(selection.uncovered))}", file=sys.stderr)


def _marked(index: "SubspaceIndex", query: str, hits: Sequence["Found"]) -> Iterator[str]:
    from st_subspace.passages.explanation import pieces

    for hit, marks in zip(hits, index.covering_words(query, hits), strict=True):
        parts = pieces(hit["passage"], marks)
        yield marked(((_one_line(text), mark) for text, mark in parts), sys.stdout).strip(" ")


def _one_line(text: str) -> str:
    """A no-break space, or one of another width, belongs to the text."""
    return re.sub(r"[ \t-\r\x85\u2028\u2029]+", " ", text)
