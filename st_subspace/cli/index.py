"""Encode a folder's or a file's documents into an index for `search`, or update one."""

import re
import sys
import warnings
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli import options as shared
from st_subspace.cli.documents import TEXTS_FILE, Document, with_progress
from st_subspace.cli.sources import Plan, Source

if TYPE_CHECKING:
    from st_subspace.search.index import SubspaceIndex

_EXAMPLES = """examples:
  st-subspace index --file notes/ --output my-index  # run it again to update the index
  st-subspace index --file faq.csv --column answer --output my-index
  st-subspace index --index my-index --delete 7 old/plan.md"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    group = parser.add_argument_group("what to index, and where")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--file", type=Path, help=f"a folder of text and Markdown files, {TEXTS_FILE}")
    add("--delete", nargs="+", action="extend", metavar="ID", help="remove these documents")
    add = group.add_argument
    add("--output", "--index", type=Path, required=True, metavar="FOLDER", help="of the index")
    add("--column", "--columns", help="of the texts (text, or the only text column)")
    add("--prefix", default="", help="put before each id, to keep two sources apart")
    add = group.add_mutually_exclusive_group().add_argument
    add("--id-column", help="(id or doc_id; else each document's position)")
    add("--no-ids", action="store_true", help="number the rows, and keep any ids as metadata")
    add = parser.add_argument_group("an index that is there already is updated").add_argument
    add(
        "--prune",
        action=BooleanOptionalAction,
        help="remove what has left --file since it was indexed (on for a folder, off for a file)",
    )
    add(
        "--moved-from",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="where --file was when it was indexed",
    )
    add("--add", action="store_true", help="only append, even what the index has already")
    shared.add_file_arguments(parser)
    shared.add_model_arguments(parser, similarity=False)


def run(options: Namespace) -> None:
    from st_subspace.search.folder import part, read_manifest

    _check(options)
    exists = bool(options.add or options.delete) or part(options.output, "json").exists()
    if exists:
        read_manifest(options.output)
    if options.delete:
        _delete(options)
        return
    source = Source(options)
    # An empty source is more often a mistake, such as a drive that is not mounted, than a wish.
    if not len(source) and not (exists and options.prune):
        remedy = "a folder with .txt or .md files" if source.is_folder else "a file with rows"
        hint = " To remove all that came from it, pass --prune." * (exists and not options.add)
        raise ValueError(f"{source.name} has no texts. Give {remedy}.{hint}")
    if exists and not options.add:
        _update(source, options)
    else:
        _append(source, options)


def _check(options: Namespace) -> None:
    if options.file and not options.file.exists():
        raise FileNotFoundError(f"{options.file} is not a file or a folder. Check the path.")
    if (options.add or options.delete) and (options.prune or options.moved_from):
        raise ValueError("--prune and --moved-from are for an update, without --add or --delete.")
    if options.delete and (options.add or options.prefix):
        raise ValueError("--delete takes whole ids, and goes without --add and --prefix.")
    if options.no_ids and options.file and options.file.is_dir():
        raise ValueError("--no-ids is for tables. The files of a folder are known by their paths.")
    if options.prune and getattr(options, "original_file", None) == Path("-"):
        raise ValueError("--prune cannot tell one pipe from another. Save the rows as a file.")


def _append(source: Source, options: Namespace) -> None:
    from st_subspace.search.index import SubspaceIndex

    arguments = _arguments(source, Plan(), options, ids=source.has_ids)
    if options.add:
        index = _load(options)
        index.add(**arguments)
    else:
        index = SubspaceIndex.build(shared.load_model(options), folder=options.output, **arguments)
    note = "" if source.has_ids else " The file had no ids, so its texts are known by position."
    _report(f"{len(source):,} added", index, options, note)


def _update(source: Source, options: Namespace) -> None:
    index = _load(options)
    plan = source.plan(index)
    prunes = source.is_folder if options.prune is None else options.prune
    changes = index.upsert(
        **_arguments(source, plan, options, ids=True), delete=plan.missing if prunes else ()
    )
    if plan.missing and not prunes and not source.is_piped:
        warnings.warn(
            f"The index keeps {_documents(len(plan.missing))} that {source.name} no longer has, "
            f"such as {plan.missing[0]!r}. To remove them, pass --prune.",
            stacklevel=2,
        )
    summary = (
        f"{changes.added:,} added, {changes.changed:,} changed, "
        f"{changes.unchanged + len(plan.held):,} unchanged, {changes.deleted:,} removed"
    )
    _report(summary, index, options)


def _delete(options: Namespace) -> None:
    index = _load(options)
    known = set(index.ids())
    ids: list[str | int] = []
    for typed in dict.fromkeys(options.delete):
        readings = [typed, int(typed)] if re.fullmatch(r"0|-?[1-9][0-9]*", typed) else [typed]
        if not (found := [name for name in readings if name in known]):
            warnings.warn(f"{options.output} has no document {typed!r}.", stacklevel=2)
        ids += found
    _report(f"{index.delete(ids) if ids else 0:,} removed", index, options)


def _load(options: Namespace) -> "SubspaceIndex":
    from st_subspace.search.index import SubspaceIndex

    model = shared.load_model(options) if shared.names_a_model(options) else None
    return SubspaceIndex.load(options.output, model, device=shared.usable_device(options))


def _arguments(source: Source, plan: Plan, options: Namespace, *, ids: bool) -> dict[str, Any]:
    """One pass over the source, as the parallel streams that an index's writes take."""

    def column(documents: Iterator[Document], place: int) -> Iterator[Any]:
        return (document[place] for document in documents)

    places = {"documents": 1, "metadata": 2} | ({"ids": 0} if ids else {})
    copies = tee(with_progress(source.documents(plan), len(source) - len(plan.held)), len(places))
    streams = dict(zip(places, map(column, copies, places.values()), strict=True))
    return {**streams, "batch_size": options.batch_size}


def _report(summary: str, index: "SubspaceIndex", options: Namespace, note: str = "") -> None:
    print(f"{summary}. {options.output} holds {_documents(len(index))}.{note}", file=sys.stderr)


def _documents(count: int) -> str:
    return f"{count:,} document{'s' * (count != 1)}"
