"""Show how much of each word the other text covers."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from st_subspace.cli import options as shared
from st_subspace.cli.terminal import coloured, has_colour, printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("texts", nargs=2, metavar="TEXT")
    parser.add_argument("--output", "--html", type=Path, help="an HTML page to write")
    shared.add_model_arguments(parser)


def run(options: Namespace) -> None:
    from st_subspace.files.staging import staged
    from st_subspace.scoring.explanation import colour

    def shown(text: str, coverage: float | None) -> str:
        if coverage is None:
            return printable(text)
        if has_colour(sys.stdout):
            return coloured(text, "30;48;2;{};{};{}".format(*colour(coverage))) + coloured(
                f"({coverage:.2f})", "2"
            )
        return f"{printable(text)}({coverage:.2f})"

    explanation = shared.load_model(options).explain(*options.texts)
    print(f"{explanation.score:.6f}")
    for pieces in explanation.pieces():
        print("".join(shown(*piece) for piece in pieces))
    if options.output:
        with staged(options.output) as draft:
            draft.write_text(explanation.to_html(), "utf-8", errors="replace")
