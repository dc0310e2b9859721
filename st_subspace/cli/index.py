"""Encode a folder's or a file's documents into an index for `search`, or update one."""

import re
import sys
import warnings
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli import flags
from st_subspace.cli.documents import TEXTS_FILE, Document, read_file, read_folder, with_progress
from st_subspace.cli.sources import PIPE, Plan, Source
from st_subspace.display import printable

if TYPE_CHECKING:
    from st_subspace.search.index import SubspaceIndex

_TABLE_FLAGS = ("column", "id_column", "header_line", "separator", "sheet", "no_header")
_EXAMPLES = """examples:
  st-subspace index --file notes/ --output my-index  # run it again to update the index
  st-subspace index --file faq.csv --column answer --output my-index
  st-subspace index --index my-index --delete 7 old/plan.md --vacuum"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    group = parser.add_argument_group("what to index, and where")
    add = group.add_mutually_exclusive_group().add_argument
    add("--file", type=Path, help=f"a folder of text and Markdown files, {TEXTS_FILE}")
    add("--delete", nargs="+", action="extend", metavar="ID", help="remove these documents")
    add = group.add_argument
    add("--output", "--index", type=Path, required=True, metavar="FOLDER", help="of the index")
    add("--column", "--columns", help="of the texts (text, or the only text column)")
    add(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave out these files or subfolders, such as drafts or '*.rst'; may be repeated",
    )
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
    add("--replace", action="store_true", help="let a row write over another document of its id")
    add("--vacuum", action="store_true", help="then erase removed and replaced texts from the disk")
    add("--add", action="store_true", help="only append, even what the index has already")
    flags.add_file_arguments(parser)
    flags.add_model_arguments(parser, similarity=False)


def run(options: Namespace) -> None:
    from st_subspace.search.folder import part, read_manifest

    _check(options)
    exists = options.add or not options.file or part(options.output, "json").exists()
    if exists:
        read_manifest(options.output)
    index = _write(_source(options), exists, options) if options.file else _load(options)
    if options.delete:
        _delete(index, options)
    if options.vacuum:
        index.vacuum()
        _report("Erased what was removed or replaced", index, options)


def _source(options: Namespace) -> Source:
    documents = (
        read_folder(options.file, options.encoding, options.exclude)
        if options.file.is_dir()
        else read_file(options, "text", ids=not options.no_ids, metadata=True)
    )
    return Source(
        getattr(options, "original_file", options.file),
        documents,
        options.output,
        sheet=options.sheet,
        prefix=options.prefix,
        moved_from=options.moved_from,
        keep_repeats=options.add,
        replace=options.replace,
    )


def _write(source: Source, exists: bool, options: Namespace) -> "SubspaceIndex":
    # An empty source is more often a mistake, such as a drive that is not mounted, than a wish.
    if not len(source) and not (exists and options.prune):
        remedy = "a folder with .txt or .md files" if source.is_folder else "a file with rows"
        hint = " To remove all that came from it, pass --prune." * (exists and not options.add)
        raise ValueError(f"{source.name} has no texts. Give {remedy}.{hint}")
    return _update(source, options) if exists and not options.add else _append(source, options)


def _check(options: Namespace) -> None:
    if not (options.file or options.delete or options.vacuum):
        raise ValueError("Say what to do, with --file, --delete or --vacuum.")
    if options.file and not options.file.exists():
        raise FileNotFoundError(f"{options.file} is not a file or a folder. Check the path.")
    is_update = options.file and not options.add
    if not is_update and (options.prune or options.moved_from or options.replace):
        raise ValueError(
            "--prune, --moved-from and --replace are for an update from --file, without --add."
        )
    if not options.file and (options.add or options.prefix):
        raise ValueError("--add and --prefix go with --file. --delete takes whole ids.")
    is_folder = options.file and options.file.is_dir()
    if options.exclude and not is_folder:
        raise ValueError("--exclude is for the files of a folder. Give one as --file.")
    if is_folder and (flag := next((n for n in _TABLE_FLAGS if getattr(options, n)), None)):
        raise ValueError(
            f"--{flag.replace('_', '-')} is for tables, and {options.file} is a folder. "
            "Leave it out, or name the table with --file."
        )
    if is_folder and options.no_ids:
        raise ValueError("--no-ids is for tables. The files of a folder are known by their paths.")
    if options.prune and getattr(options, "original_file", None) == PIPE:
        raise ValueError("--prune cannot tell one pipe from another. Save the rows as a file.")


def _append(source: Source, options: Namespace) -> "SubspaceIndex":
    from st_subspace.search.index import SubspaceIndex

    arguments = _arguments(source, Plan(), options, ids=source.has_ids)
    if options.add:
        index = _load(options)
        index.add(**arguments)
    else:
        index = SubspaceIndex.build(flags.load_model(options), folder=options.output, **arguments)
    note = "" if source.has_ids else " The file had no ids, so its texts are known by position."
    _report(f"{len(source):,} added", index, options, note)
    return index


def _update(source: Source, options: Namespace) -> "SubspaceIndex":
    index = _load(options)
    plan = source.plan(index)
    prunes = source.is_folder if options.prune is None else options.prune
    changes = index.upsert(
        **_arguments(source, plan, options, ids=True), delete=plan.missing if prunes else ()
    )
    if plan.missing and not prunes:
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
    return index


def _delete(index: "SubspaceIndex", options: Namespace) -> None:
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

    model = flags.load_model(options) if flags.names_a_model(options) else None
    return SubspaceIndex.load(options.output, model, device=flags.usable_device(options))


def _arguments(source: Source, plan: Plan, options: Namespace, *, ids: bool) -> dict[str, Any]:
    """One pass over the source, as the parallel streams that an index's writes take."""

    def column(documents: Iterator[Document], place: int) -> Iterator[Any]:
        return (document[place] for document in documents)

    places = {"documents": 1, "metadata": 2} | ({"ids": 0} if ids else {})
    copies = tee(with_progress(source.documents(plan), len(source) - len(plan.held)), len(places))
    streams = dict(zip(places, map(column, copies, places.values()), strict=True))
    return {**streams, "batch_size": options.batch_size}


def _report(summary: str, index: "SubspaceIndex", options: Namespace, note: str = "") -> None:
    message = f"{summary}. {options.output} holds {_documents(len(index))}.{note}"
    print(printable(message), file=sys.stderr)


def _documents(count: int) -> str:
    return f"{count:,} document{'s' * (count != 1)}"
