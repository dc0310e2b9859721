"""Show how much of each word the other text covers, or which passages cover a query."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from st_subspace.cli import flags
from st_subspace.cli.terminal import coloured, has_colour, marked
from st_subspace.display import printable

if TYPE_CHECKING:
    from st_subspace.passages.explanation import SelectionExplanation
    from st_subspace.similarity.explanation import Explanation

_EXAMPLES = """examples:
  st-subspace explain "A man plays guitar." "Someone is making music." --output page.html
  st-subspace explain "leave and pay" "You get 25 days of leave." "Pay comes monthly." --top-k 2"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument_group("what to explain").add_argument
    add("texts", nargs="+", metavar="TEXT", help="two texts, or a query and its documents")
    add("--select", action="store_true", help="the first is a query, also with one document")
    add("--top-k", type=flags.positive, help="passages to select (one for each document)")
    add = parser.add_argument_group("what comes out").add_argument
    add("--output", type=Path, help="an HTML page to write")
    flags.add_model_arguments(parser)


def run(options: Namespace) -> None:
    from st_subspace.saving.staging import staged

    first, *others = options.texts
    if not others or (len(others) > 1 and not any(" " in text for text in options.texts)):
        raise ValueError("Give two texts, or a query and its documents, each in quotes.")
    flags.refuse_file_names(options.texts, "Give the text itself, in quotes.")
    model = flags.load_model(options)
    if options.select or options.top_k or len(others) > 1:
        explanation = model.explain(first, others, top_k=options.top_k or len(others))
        _show_selection(explanation)
    else:
        explanation = model.explain(first, others[0])
        _show_pair(explanation)
    if options.output:
        with staged(options.output) as draft:
            draft.write_text(explanation.to_html(), "utf-8", errors="replace")


def _show_pair(explanation: "Explanation") -> None:
    from st_subspace.similarity.explanation import colour

    def shown(text: str, coverage: float | None) -> str:
        if coverage is None:
            return printable(text)
        if has_colour(sys.stdout):
            word = coloured(text, "30;48;2;{};{};{}".format(*colour(coverage)))
            return word + coloured(f"({coverage:.2f})", "2")
        return f"{printable(text)}({coverage:.2f})"

    print(f"{explanation.score:.6f}")
    for pieces in explanation.pieces():
        print("".join(shown(*piece) for piece in pieces))


def _show_selection(explanation: "SelectionExplanation") -> None:
    from st_subspace.passages.explanation import heading, pieces

    print(printable(explanation.query))
    for number, (hit, text, marks) in enumerate(explanation.passages, 1):
        print(printable(heading(number, hit)))
        print("  ", marked(pieces(text, marks), sys.stdout))
    print(printable(explanation.ending()))
