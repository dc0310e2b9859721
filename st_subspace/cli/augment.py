"""Flip an attribute, such as gender, in texts or in each row of a file."""

import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.cli.parsing import Parser
from st_subspace.cli.terminal import coloured, has_colour
from st_subspace.display import printable
from st_subspace.files.documents import TEXTS_FILE

if TYPE_CHECKING:
    from st_subspace.augment.rows.files import FileSummary
    from st_subspace.augment.text.edits import Rewrite

_ROW_FLAGS = """keep_original drop_unchanged variants id_column source_column edits_column tags
    roles lists""".split()
_PREVIEW_CONTEXT = 60  # characters shown at each end of a long stretch without edits
_STRUCK_RED = "9;31"
_BOLD_GREEN = "1;32"
_EXAMPLES = """examples:
  st-subspace augment "The king lost his crown."
  st-subspace augment --file chats.jsonl --columns messages.content --output flipped.jsonl"""


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s (TEXT ... | --file PATH) [options]"
    parser.epilog = _EXAMPLES
    add = parser.common.add
    add("texts", nargs="*", metavar="TEXT", help="one or more, each in quotes")
    add("--file", type=Path, help=TEXTS_FILE)
    add(
        "--columns",
        nargs="+",
        action="extend",
        help="such as text or messages.content (the only text column)",
    )
    add("--output", type=Path, help="a file to write (standard output)")
    add = parser.section("chats and lists").add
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
    flags.add_attribute_arguments(parser)
    add = parser.section("what comes out").add
    add("--keep-original", action="store_true", help="put changed rows after their original")
    add("--drop-unchanged", action="store_true", help="leave out rows in which nothing changed")
    add("--variants", type=flags.positive, default=1, help="the most rewrites of each row (1)")
    add("--id-column", metavar="COLUMN", help="give each added row a new id in this column")
    add("--source-column", metavar="NAME", help="add a column with the source row's id or number")
    add("--edits-column", metavar="NAME", help="add a column that lists the edits")
    add("--preview", type=int, default=5, metavar="N", help="changed texts of a file to show (5)")
    add = parser.section("labels that follow the edits").add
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
    """Write the counterfactuals of the texts or of --file, and summarise a file's edits."""
    from st_subspace.augment.augmenter import row_rewriter
    from st_subspace.augment.rows.files import rewrite_lines

    if bool(options.texts) == bool(options.file):
        raise ValueError("Give texts, each in quotes, or --file and no texts.")
    if len(options.texts) == 1 and " " not in options.texts[0]:
        (word,) = options.texts
        if os.path.isfile(word):  # noqa: PTH113 (Path fails on a long text)
            raise ValueError(f"{word} is a file. Put --file before it.")
    row_options = {name: getattr(options, name) for name in _ROW_FLAGS}
    row_options |= {"spans": _spans(options.spans), "label_map": _label_map(options.label_map)}
    augmenter = flags.make_augmenter(options)

    if options.texts:
        rewriter = row_rewriter(augmenter, options.columns or [], **row_options)
        rewrite_lines(rewriter, (text + "\n" for text in options.texts), options.output)
        return
    summary = augmenter.augment_file(
        options.file,
        options.output,
        options.columns,
        preview=options.preview,
        **flags.file_options(options),
        **row_options,
    )
    _print_summary(summary)


def _spans(arguments: list[list[str]]) -> dict[str, str]:
    """Return the text column that each column of spans points into."""
    text_columns: dict[str, str] = {}
    for span_column, text_column in arguments:
        if text_columns.setdefault(span_column, text_column) != text_column:
            raise ValueError(f"--spans gives {span_column!r} two text columns. Keep one.")
    return text_columns


def _label_map(arguments: list[list[str]]) -> dict[str, dict[str, str]]:
    """Return the new label for each old label, by column."""
    label_map: dict[str, dict[str, str]] = {}
    for column, *pairs in arguments:
        if not pairs or not all("=" in pair for pair in pairs):
            raise ValueError("Write --label-map COLUMN OLD=NEW, as in: label pos=neg neg=pos.")
        for pair in pairs:
            old, _, new = pair.partition("=")
            if label_map.setdefault(column, {}).setdefault(old, new) != new:
                raise ValueError(f"--label-map gives {old!r} two new labels. Keep one.")
    return label_map


def _print_summary(summary: "FileSummary") -> None:
    """Print example rewrites and the counts of edits to standard error."""
    lines = [_preview_line(rewrite) for rewrite in summary.examples]
    lines.append(f"Changed {summary.changed:,} of {summary.rows:,} rows.")
    if summary.sources:
        sources = (f"{count:,} {name}" for name, count in summary.sources.most_common())
        pairs = (f"{old} → {new} ({count:,})" for (old, new), count in summary.pairs.most_common(5))
        lines += [f"Edits: {', '.join(sources)}.", f"Most often: {printable(', '.join(pairs))}."]
    if summary.apostrophes:
        lines.append(
            f"Put an apostrophe before {summary.apostrophes:,} cell(s) that a spreadsheet would "
            "run as formulas. JSONL and Parquet output keep them as they are."
        )
    print(*lines, sep="\n", file=sys.stderr)


def _preview_line(rewrite: "Rewrite") -> str:
    """Return the counterfactual with each edit shown as the old and the new word."""
    line = ""
    shown_until = 0  # an offset in the counterfactual
    growth = 0  # characters that earlier edits added, since `start` is an offset in the original
    for start, _, old, new, _ in rewrite.edits:
        line += _shortened(rewrite.text[shown_until : start + growth])
        if has_colour(sys.stderr):
            line += coloured(old, _STRUCK_RED) + coloured(new, _BOLD_GREEN)
        else:
            line += printable(f"[{old}→{new}]")
        shown_until = start + growth + len(new)
        growth += len(new) - len(old)
    return line + _shortened(rewrite.text[shown_until:].rstrip())


def _shortened(text: str) -> str:
    """Return the text ready for printing, with an ellipsis for the middle of a long one."""
    if len(text) > 2 * _PREVIEW_CONTEXT:
        text = f"{text[:_PREVIEW_CONTEXT]} … {text[-_PREVIEW_CONTEXT:]}"
    return printable(text)
