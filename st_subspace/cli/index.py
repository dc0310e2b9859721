"""Encode a folder's or a file's documents into an index for `search`, or update one."""

import re
import sys
import warnings
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.display import printable
from st_subspace.files.documents import TEXTS_FILE

if TYPE_CHECKING:
    from st_subspace.search.index import SubspaceIndex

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
        "--include",
        action="append",
        default=[],
        metavar="PATTERN",
        help="read these files or subfolders too from now on, such as '*.py'; may be repeated",
    )
    add(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave out these files or subfolders from now on, such as drafts or '*.rst'; may be "
        "repeated",
    )
    add("--reset-patterns", action="store_true", help="forget the patterns of earlier runs")
    add("--prefix", default="", help="put before each id, to keep two sources apart")
    add("--markup", help="of all texts: markdown, rst, code or text (by each file's name)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--id-column", help="(id or doc_id; else each document's position)")
    add("--no-ids", action="store_true", help="number the rows, and keep any ids as metadata")
    add = parser.add_argument_group("an index that is there already is updated").add_argument
    add(
        "--prune",
        action=BooleanOptionalAction,
        help="remove what has left --file since it was indexed (on for a folder, off for a file "
        "with ids; a file without ids makes you choose)",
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
    add(
        "--compact",
        action="store_true",
        help="then encode all texts again, to upgrade an old index",
    )
    add("--add", action="store_true", help="only append, even what the index has already")
    flags.add_file_arguments(parser)
    flags.add_model_arguments(parser, similarity=False)


def run(options: Namespace) -> None:
    _check(options)
    index = _sync(options) if options.file else _load(options)
    if options.delete:
        _delete(index, options)
    if options.compact:
        index.compact()
        _report("Encoded all texts again", index, options)
    if options.vacuum:
        index.vacuum()
        _report("Erased what was removed or replaced", index, options)


def _check(options: Namespace) -> None:
    if options.file:
        return
    if not (options.delete or options.compact or options.vacuum):
        raise ValueError("Say what to do, with --file, --delete, --compact or --vacuum.")
    for name in "prune moved_from replace add prefix markup include exclude reset_patterns".split():
        if getattr(options, name):
            raise ValueError(f"--{name.replace('_', '-')} goes with --file. Leave it out.")


def _sync(options: Namespace) -> "SubspaceIndex":
    from st_subspace.search.feed import Feed
    from st_subspace.search.folder import part

    feed = Feed(
        options.file,
        options.output,
        original=getattr(options, "original_file", None),
        column=options.column,
        id_column=options.id_column,
        ids=not options.no_ids,
        include=options.include,
        exclude=options.exclude,
        reset_patterns=options.reset_patterns,
        prefix=options.prefix,
        markup=options.markup,
        prune=options.prune,
        moved_from=options.moved_from,
        replace=options.replace,
        add=options.add,
        header=not options.no_header,
        **flags.table_options(options),
    )

    from st_subspace.search.index import SubspaceIndex
    from st_subspace.search.store import database

    database()  # before a model is downloaded
    exists = options.add or part(options.output, "json").exists()
    if exists:
        index = _load(options)
        synced = index.sync(feed, batch_size=options.batch_size, show_progress_bar=True)
        summary = f"{synced.added:,} added"
    else:
        model = flags.load_model(options)
        index = SubspaceIndex.from_path(
            model, feed, options.output, batch_size=options.batch_size, show_progress_bar=True
        )
        summary = f"{len(index):,} added"
    note = ""
    if exists and not options.add:
        summary += f", {synced.changed:,} changed, {synced.unchanged:,} unchanged"
        summary += f", {synced.deleted:,} removed"
    elif not feed.has_ids:
        note = " The file had no ids, so its texts are known by position."
    for title, patterns in zip(("Included", "Excluded"), feed.patterns, strict=True):
        note += f" {title}: {', '.join(map(repr, patterns))}." if patterns else ""
    _report(summary, index, options, note)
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
    from st_subspace.search.folder import read_manifest

    read_manifest(options.output)  # a wrong folder is reported before the slow import

    return flags.open_index(options.output, options)


def _report(summary: str, index: "SubspaceIndex", options: Namespace, note: str = "") -> None:
    from st_subspace.search.sync import counted

    message = f"{summary}. {options.output} holds {counted(len(index))}.{note}"
    print(printable(message), file=sys.stderr)
