"""Flip an attribute, such as gender, in texts or in each row of a file."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli import options as shared
from st_subspace.cli.documents import TEXTS_FILE
from st_subspace.cli.terminal import coloured, has_colour, printable

if TYPE_CHECKING:
    from st_subspace.augment.edits import Rewrite
    from st_subspace.augment.rows import RowRewriter

_ROWS_AT_ONCE = 1024
_PREVIEW_CONTEXT = 60


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("texts", nargs="*", metavar="TEXT")
    add(
        "--attribute",
        action="append",
        help="gender, number, antonym, capital, or a fitted folder; repeat it to chain (gender)",
    )
    add("--file", type=Path, help=TEXTS_FILE)
    add("--columns", nargs="+", help="(text, or the only text column)")
    add("--output", type=Path, help="a file to write (standard output)")
    add("--keep-original", action="store_true", help="put changed rows after their original")
    add("--drop-unchanged", action="store_true")
    add("--variants", type=shared.positive, default=1, help="the most rewrites of each row (1)")
    add(
        "--spans",
        nargs=2,
        action="append",
        default=[],
        metavar=("SPANS", "TEXT"),
        help="a column of character spans, and the one that they point into",
    )
    add("--edits-column", metavar="NAME", help="add a column that lists the edits")
    add(
        "--direction",
        choices=["both", "forward", "backward"],
        default="both",
        help="forward is male to female, singular to plural, capital to country",
    )
    add("--probability", type=float, default=1.0, help="that each different word changes (1)")
    add("--max-edits", type=shared.positive, help="the most words that change in a text")
    add("--min-confidence", type=float, default=0.0, help="for the mirror's pairs (0)")
    add(
        "--protect", action="append", default=[], metavar="WORD", help="a word or phrase that stays"
    )
    add("--protect-pattern", action="append", default=[], metavar="REGEX")
    add("--swap-names", action="store_true", help="for gender, swap first names too")
    add("--check", metavar="MODEL", help="a masked language model that vetoes edits")
    add("--seed", type=int, default=0)
    add("--preview", type=int, default=5, metavar="N", help="changed texts of a file to show (5)")
    shared.add_file_arguments(parser)


def run(options: Namespace) -> None:
    from st_subspace.augment.augmenter import ReflectionAugmenter
    from st_subspace.augment.rows import RowRewriter

    if bool(options.texts) == bool(options.file):
        raise ValueError("Give texts, each in quotes, or --file and no texts.")
    if len(options.texts) == 1 and " " not in options.texts[0] and os.path.isfile(options.texts[0]):  # noqa: PTH113
        raise ValueError(f"{options.texts[0]} is a file. Put --file before it.")
    names = "direction", "probability", "max_edits", "min_confidence", "swap_names", "check", "seed"
    augmenter = ReflectionAugmenter(
        options.attribute or "gender",
        protected_words=options.protect,
        protected_patterns=options.protect_pattern,
        **{name: getattr(options, name) for name in names},
    )
    settings = options.keep_original, options.drop_unchanged, options.variants, options.edits_column
    rewriter, summary = RowRewriter(augmenter, ["text"], *settings), _Summary(options.preview)
    if options.texts or (options.file.suffix.lower() == ".txt" and not options.columns):
        _rewrite_lines(rewriter, summary if options.file else _Summary(0), options)
    else:
        _rewrite_table(rewriter, summary, options)
    if options.file:
        print(summary, file=sys.stderr)


def _rewrite_lines(rewriter: "RowRewriter", summary: "_Summary", options: Namespace) -> None:
    from st_subspace.files.lines import read_lines
    from st_subspace.files.writing import text_output

    if (
        options.edits_column
        or options.spans
        or options.columns
        or (options.output and options.output.suffix.lower() != ".txt")
    ):
        raise ValueError("Plain texts have no columns, and are written to a .txt file.")
    lines = (
        read_lines(options.file, options.encoding)
        if options.file
        else (t + "\n" for t in options.texts)
    )
    with text_output(options.output) as file:
        while batch := [{"text": line} for line in islice(lines, _ROWS_AT_ONCE)]:
            ended = True
            for row in summary.rewrite(rewriter, batch):
                file.write(("" if ended else "\n") + row["text"])
                ended = row["text"].endswith(("\n", "\r"))


def _rewrite_table(rewriter: "RowRewriter", summary: "_Summary", options: Namespace) -> None:
    from dataclasses import replace

    import pyarrow as pa

    from st_subspace.augment.rows import EDIT_FIELDS
    from st_subspace.files.tables import plain
    from st_subspace.files.writing import write_table

    table = shared.open_table(options.file, options, options.columns or ["text"])
    rewriter = replace(rewriter, columns=table.text_columns(options.columns, ["text"]))
    spans = {table.require(name): table.require(text) for name, text in options.spans}
    rewriter = replace(rewriter, spans=spans)
    if options.edits_column and table.find(options.edits_column):
        raise ValueError(
            f"There is a column {options.edits_column!r} already. Choose another name."
        )
    added = {options.edits_column: pa.list_(pa.struct(EDIT_FIELDS))} if options.edits_column else {}

    def opened(cells: dict[str, Any]) -> dict[str, Any]:
        """Parquet's token lists, tags and answers as Python values, so that they can follow."""
        has_tokens = any(isinstance(cells.get(name), pa.ListScalar) for name in rewriter.columns)
        nested = (
            k
            for k, v in cells.items()
            if k == "answers" or k in spans or (has_tokens and isinstance(v, pa.ListScalar))
        )
        return cells | {name: plain(cells[name]) for name in nested}

    def batches() -> Iterator[list[dict[str, Any]]]:
        for rows in shared.with_progress(table, _ROWS_AT_ONCE):
            yield summary.rewrite(rewriter, [opened(row.cells) for row in rows])

    write_table(batches(), table, added, options.output)


class _Summary:
    """Counts the edits, and keeps the first few changed texts to show."""

    def __init__(self, preview: int) -> None:
        self._room, self._preview = preview, list[str]()
        self._rows = self._changed = 0
        self._sources, self._pairs = Counter[str](), Counter[str]()

    def rewrite(self, rewriter: "RowRewriter", rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        result = []
        for row, versions in zip(rows, rewriter.versions(rows), strict=True):
            result += rewriter.output(row, versions)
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
            [*lines, f"Edits: {sources}.", f"Most often: {common}."] if sources else lines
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
