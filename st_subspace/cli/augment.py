"""Flip an attribute, such as gender, in texts or in each row of a file."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.cli.documents import TEXTS_FILE
from st_subspace.cli.flags import add_attribute_arguments, make_augmenter, require_file
from st_subspace.cli.terminal import coloured, has_colour
from st_subspace.display import printable

if TYPE_CHECKING:
    from st_subspace.augment.augmenter import ReflectionAugmenter
    from st_subspace.augment.rows.rewriter import RowRewriter, Versions
    from st_subspace.augment.text.edits import Rewrite

_ROWS_AT_ONCE = 1024
_PREVIEW_CONTEXT = 60
_EXAMPLES = """examples:
  st-subspace augment "The king lost his crown."
  st-subspace augment --file chats.jsonl --columns messages.content --output flipped.jsonl"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument_group("what to rewrite").add_argument
    add("texts", nargs="*", metavar="TEXT", help="one or more, each in quotes")
    add("--file", type=Path, help=TEXTS_FILE)
    add(
        "--columns",
        nargs="+",
        action="extend",
        help="such as text or messages.content (the only text column)",
    )
    add(
        "--roles",
        nargs="+",
        action="extend",
        metavar="ROLE",
        help="whose messages to rewrite (all but tools')",
    )
    add(
        "--lists",
        choices=["tokens", "texts"],
        default="tokens",
        help="what a list of strings holds (tokens)",
    )
    add_attribute_arguments(parser)
    add = parser.add_argument_group("what comes out").add_argument
    add("--output", type=Path, help="a file to write (standard output)")
    add("--keep-original", action="store_true", help="put changed rows after their original")
    add("--drop-unchanged", action="store_true", help="leave out rows in which nothing changed")
    add("--variants", type=flags.positive, default=1, help="the most rewrites of each row (1)")
    add("--id-column", metavar="COLUMN", help="give each added row a new id in this column")
    add("--source-column", metavar="NAME", help="add a column with the source row's id or number")
    add("--edits-column", metavar="NAME", help="add a column that lists the edits")
    add("--preview", type=int, default=5, metavar="N", help="changed texts of a file to show (5)")
    add = parser.add_argument_group("labels that follow the edits").add_argument
    add(
        "--spans",
        nargs=2,
        action="append",
        default=[],
        metavar=("SPANS", "TEXT"),
        help="a column of character spans, and the one that they point into",
    )
    add("--tags", nargs="*", metavar="COLUMN", help="with an item for each token (inferred)")
    add(
        "--label-map",
        nargs="+",
        action="append",
        default=[],
        metavar=("COLUMN", "OLD=NEW"),
        help="what a column's labels become in a changed row",
    )
    flags.add_file_arguments(parser)


def run(options: Namespace) -> None:
    from st_subspace.augment.augmenter import for_label_maps
    from st_subspace.augment.rows.cells import Reach
    from st_subspace.augment.rows.rewriter import RowRewriter
    from st_subspace.cli.augment_table import table_job
    from st_subspace.files.lines import is_plain_text
    from st_subspace.notices import warn_once

    if bool(options.texts) == bool(options.file):
        raise ValueError("Give texts, each in quotes, or --file and no texts.")
    if len(options.texts) == 1 and " " not in options.texts[0] and os.path.isfile(options.texts[0]):  # noqa: PTH113
        raise ValueError(f"{options.texts[0]} is a file. Put --file before it.")
    summary = _Summary(lambda *rows: augmenter.rewrite_rows(*rows), options.preview)
    rewriter = RowRewriter(
        summary.rewrite,
        ["text"],
        keep_original=options.keep_original,
        drop_unchanged=options.drop_unchanged,
        variants=options.variants,
        reach=Reach(options.roles, options.lists),
    )
    if options.texts or (is_plain_text(options.file) and not options.columns):
        _check_lines(options)
        job: Callable[[], None] = partial(_rewrite_lines, rewriter, options)
    else:
        job = table_job(rewriter, options)
        _check_pandas_index(options)
    # Only now, since a fitted attribute takes seconds to open.
    augmenter: ReflectionAugmenter = make_augmenter(options)
    if options.label_map:
        augmenter = for_label_maps(augmenter)
    with warn_once():
        job()
    if options.file:
        print(summary, file=sys.stderr)


def _check_lines(options: Namespace) -> None:
    from st_subspace.files.lines import is_plain_text

    for_tables = "columns spans tags label_map id_column source_column edits_column".split()
    has_columns = any(getattr(options, name) for name in for_tables)
    if has_columns or (options.output and not is_plain_text(options.output)):
        raise ValueError("Plain texts have no columns, and are written to a .txt file.")
    if options.file and not options.file.is_fifo():
        require_file(options.file)


def _check_pandas_index(options: Namespace) -> None:
    """pandas saves an evenly spaced index as a note, which fits only the same rows in Parquet."""
    from st_subspace.files.tables import format_of

    keeps_rows = not (options.keep_original or options.drop_unchanged or options.variants > 1)
    keeps_format = options.output and format_of(options.output) == "parquet"
    if format_of(options.file) != "parquet" or (keeps_rows and keeps_format):
        return
    table = flags.open_table(options.file, options, ())
    notes = (table.schema and table.schema.pandas_metadata) or {}
    for index in (one for one in notes.get("index_columns", ()) if isinstance(one, dict)):
        # A note of another length is left over from other rows, and pandas ignores it too.
        labels = range(index["start"], index["stop"], index["step"])
        is_named = index["name"] is not None and str(index["name"]) not in table.titles
        if len(labels) == table.length and (is_named or labels != range(table.length)):
            raise ValueError(
                f"{options.file} has a pandas RangeIndex that is not stored as a column, and would "
                "be lost. Save the file with to_parquet(..., index=True)."
            )


def _rewrite_lines(rewriter: "RowRewriter", options: Namespace) -> None:
    from st_subspace.augment.rows.batch import Batch
    from st_subspace.files.lines import read_lines
    from st_subspace.files.writing import text_output

    lines = (
        read_lines(options.file, options.encoding)
        if options.file
        else (t + "\n" for t in options.texts)
    )
    with text_output(options.output) as file:
        first = 1
        while batch := list(islice(lines, _ROWS_AT_ONCE)):
            ended = True
            for source, cells in rewriter(Batch({"text": batch}, first=first)):
                line = cells.get("text", batch[source])
                file.write(("" if ended else "\n") + line)
                ended = line.endswith(("\n", "\r"))
            first += len(batch)


class _Summary:
    """Counts the edits that `rewrite_texts` makes, and keeps the first few texts to show."""

    def __init__(
        self, rewrite_texts: Callable[[list[list[str]], int], list["Versions"]], preview: int
    ) -> None:
        self._rewrite_texts = rewrite_texts
        self._room, self._preview = preview, list[str]()
        self._rows = self._changed = 0
        self._sources, self._pairs = Counter[str](), Counter[str]()

    def rewrite(self, rows: list[list[str]], variants: int) -> list["Versions"]:
        result = self._rewrite_texts(rows, variants)
        for versions in result:
            changed = [rewrite for version in versions for rewrite in version if rewrite.edits]
            self._rows += 1
            self._changed += bool(changed)
            for edit in (edit for rewrite in changed for edit in rewrite.edits):
                self._sources[edit.source] += 1
                self._pairs[f"{edit.old.lower()} → {edit.new.lower()}"] += bool(
                    edit.old and edit.new
                )
            self._preview += map(_shown, changed[: max(0, self._room - len(self._preview))])
        return result

    def __str__(self) -> str:
        sources = ", ".join(f"{count:,} {name}" for name, count in self._sources.most_common())
        common = ", ".join(f"{pair} ({count:,})" for pair, count in (+self._pairs).most_common(5))
        lines = [*self._preview, f"Changed {self._changed:,} of {self._rows:,} rows."]
        return "\n".join(
            [*lines, f"Edits: {sources}.", f"Most often: {printable(common)}."]
            if sources
            else lines
        )


def _shown(rewrite: "Rewrite") -> str:
    def plain(text: str) -> str:
        long = len(text) > 2 * _PREVIEW_CONTEXT
        return printable(
            f"{text[:_PREVIEW_CONTEXT]} … {text[-_PREVIEW_CONTEXT:]}" if long else text
        )

    line, done, shift = "", 0, 0
    for start, _, old, new, _ in rewrite.edits:
        marked = coloured(old, "9;31") + coloured(new, "1;32")
        line += plain(rewrite.text[done : start + shift])
        line += marked if has_colour(sys.stderr) else printable(f"[{old}→{new}]")
        done, shift = start + shift + len(new), shift + len(new) - len(old)
    return line + plain(rewrite.text[done:].rstrip())
