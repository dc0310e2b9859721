"""Encode a folder's or a file's documents into an index for `search`, or update one."""

import re
import sys
import warnings
from argparse import BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.cli.parsing import Parser
from st_subspace.display import printable
from st_subspace.files.documents import TEXTS_FILE

if TYPE_CHECKING:
    from st_subspace.search.index import SubspaceIndex

_SYNC_FLAGS = "prune moved_from replace add prefix markup include exclude reset_patterns".split()
_EXAMPLES = """examples:
  st-subspace index --file notes/ --output my-index  # run it again to update the index
  st-subspace index --file faq.csv --column answer --output my-index
  st-subspace index --index my-index --delete 7 old/plan.md --vacuum"""


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s --index FOLDER (--file PATH | --delete ID ...) [options]"
    parser.epilog = _EXAMPLES
    add = parser.common.exclusive().add
    add("--file", type=Path, help=f"a folder of text and Markdown files, {TEXTS_FILE}")
    add("--delete", nargs="+", action="extend", metavar="ID", help="remove these documents")
    add = parser.common.add
    add("--output", "--index", type=Path, required=True, metavar="FOLDER", help="of the index")
    add("--column", "--columns", help="of the texts (text, or the only text column)")
    add = parser.section("the files of a folder").add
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
    section = parser.section("ids and markup")
    add = section.exclusive().add
    add("--id-column", help="of the ids (id or doc_id; else each document's position)")
    add("--no-ids", action="store_true", help="number the rows, and keep any ids as metadata")
    add = section.add
    add("--prefix", default="", help="put before each id, to keep two sources apart")
    add("--markup", help="of all texts: markdown, rst, code or text (by each file's name)")
    add = parser.section("updating an existing index").add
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
    add("--add", action="store_true", help="only append, even what the index has already")
    add = parser.section("maintenance (alone, or after an update)").add
    add("--vacuum", action="store_true", help="erase removed and replaced texts from the disk")
    add(
        "--compact",
        action="store_true",
        help="encode all texts again, to upgrade an old index",
    )
    flags.add_model_arguments(parser, similarity=False)
    flags.add_file_arguments(parser)


def run(options: Namespace) -> None:
    """Sync --file into the index or delete documents, and then compact or vacuum on request."""
    _check_flags(options)
    index = _sync(options) if options.file else flags.open_index(options.output, options)
    if options.delete:
        _delete(index, options)
    if options.compact:
        index.compact()
        _print_status("Encoded all texts again", index, options)
    if options.vacuum:
        index.vacuum()
        _print_status("Erased what was removed or replaced", index, options)


def _check_flags(options: Namespace) -> None:
    """Raise if there is nothing to do, or if a flag that needs --file comes without it."""
    if options.file:
        return
    if not (options.delete or options.compact or options.vacuum):
        raise ValueError("Say what to do, with --file, --delete, --compact or --vacuum.")
    for name in _SYNC_FLAGS:
        if getattr(options, name):
            raise ValueError(f"--{name.replace('_', '-')} goes with --file. Leave it out.")


def _sync(options: Namespace) -> "SubspaceIndex":
    """Create the index from --file or update it, print what changed, and return the index."""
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
        **flags.file_options(options),
    )

    from st_subspace.search.index import SubspaceIndex
    from st_subspace.search.store import database

    database()  # a missing extra is reported before a model is downloaded
    is_update = options.add or part(options.output, "json").exists()
    if is_update:
        index = flags.open_index(options.output, options)
        synced = index.sync(feed, batch_size=options.batch_size, show_progress_bar=True)
        summary = f"{synced.added:,} added"
    else:
        model = flags.load_model(options)
        index = SubspaceIndex.from_path(
            model, feed, options.output, batch_size=options.batch_size, show_progress_bar=True
        )
        summary = f"{len(index):,} added"
    note = ""
    if is_update and not options.add:
        summary += f", {synced.changed:,} changed, {synced.unchanged:,} unchanged"
        summary += f", {synced.deleted:,} removed"
    elif not feed.has_ids:
        note = " The file had no ids, so its texts are known by position."
    for title, patterns in zip(("Included", "Excluded"), feed.patterns, strict=True):
        if patterns:
            note += f" {title}: {', '.join(map(repr, patterns))}."
    _print_status(summary, index, options, note)
    return index


def _delete(index: "SubspaceIndex", options: Namespace) -> None:
    """Delete the documents that --delete names, and warn of each id that the index lacks."""
    stored_ids = set(index.ids())
    ids: list[str | int] = []
    for argument in dict.fromkeys(options.delete):
        # An argument is always a string, so "7" stands for both the id "7" and the id 7.
        candidates = [argument]
        if re.fullmatch(r"0|-?[1-9][0-9]*", argument):
            candidates.append(int(argument))
        matches = [candidate for candidate in candidates if candidate in stored_ids]
        if not matches:
            warnings.warn(f"{options.output} has no document {argument!r}.", stacklevel=2)
        ids += matches
    removed = index.delete(ids) if ids else 0
    _print_status(f"{removed:,} removed", index, options)


def _print_status(summary: str, index: "SubspaceIndex", options: Namespace, note: str = "") -> None:
    """Print what was done, and how many documents the index now holds, to standard error."""
    from st_subspace.search.sync import counted

    message = f"{summary}. {options.output} holds {counted(len(index))}.{note}"
    print(printable(message), file=sys.stderr)
