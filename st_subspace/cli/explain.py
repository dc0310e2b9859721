"""Show how much of each word the other text covers, or which passages cover a query."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.cli.parsing import Parser
from st_subspace.cli.terminal import coloured, has_colour, highlighted
from st_subspace.display import printable

if TYPE_CHECKING:
    from st_subspace.passages.explanation import SelectionExplanation
    from st_subspace.similarity.explanation import Explanation

_BLACK_ON_RGB = "30;48;2;{};{};{}"
_FAINT = "2"
_EXAMPLES = """examples:
  st-subspace explain "A man plays guitar." "Someone is making music." --output page.html
  st-subspace explain "leave and pay" "You get 25 days of leave." "Pay comes monthly." --top-k 2"""


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s TEXT TEXT ... [options]"
    parser.epilog = _EXAMPLES
    add = parser.common.add
    add("texts", nargs="+", metavar="TEXT", help="two texts, or a query and its documents")
    add("--select", action="store_true", help="the first is a query, also with one document")
    add("--top-k", type=flags.positive, help="passages to select (one for each document)")
    add("--output", type=Path, help="an HTML page to write")
    flags.add_model_arguments(parser)


def run(options: Namespace) -> None:
    """Print the explanation of a pair or of a selection, and save it as HTML on request."""
    from st_subspace.saving.staging import staged

    first, *others = options.texts
    looks_unquoted = len(others) > 1 and not any(" " in text for text in options.texts)
    if not others or looks_unquoted:
        raise ValueError("Give two texts, or a query and its documents, each in quotes.")
    flags.refuse_file_names(options.texts, "Give the text itself, in quotes.")
    model = flags.load_model(options)
    if options.select or options.top_k or len(others) > 1:
        explanation = model.explain(first, others, top_k=options.top_k or len(others))
        _print_selection(explanation)
    else:
        explanation = model.explain(first, others[0])
        _print_pair(explanation)
    if options.output:
        with staged(options.output) as draft:
            draft.write_text(explanation.to_html(), "utf-8", errors="replace")


def _print_pair(explanation: "Explanation") -> None:
    """Print the score, and then both texts with each word's coverage in parentheses."""
    from st_subspace.similarity.explanation import colour

    def with_coverage(text: str, coverage: float | None) -> str:
        if coverage is None:
            return printable(text)
        if has_colour(sys.stdout):
            word = coloured(text, _BLACK_ON_RGB.format(*colour(coverage)))
            return word + coloured(f"({coverage:.2f})", _FAINT)
        return f"{printable(text)}({coverage:.2f})"

    print(f"{explanation.score:.6f}")
    for pieces in explanation.pieces():
        print("".join(with_coverage(*piece) for piece in pieces))


def _print_selection(explanation: "SelectionExplanation") -> None:
    """Print the query, and each selected passage with its covering words highlighted."""
    from st_subspace.passages.explanation import heading, pieces

    print(printable(explanation.query))
    for number, (hit, text, marks) in enumerate(explanation.passages, 1):
        print(printable(heading(number, hit)))
        print("  ", highlighted(pieces(text, marks), sys.stdout))
    print(printable(explanation.ending()))
