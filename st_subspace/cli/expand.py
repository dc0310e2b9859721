"""List more words of a kind, or the words that several kinds share."""

from argparse import BooleanOptionalAction, Namespace

from st_subspace.cli import flags
from st_subspace.cli.parsing import Parser
from st_subspace.display import printable

_OPERATIONS = {
    "--union": "add another kind",
    "--intersection": "keep what is shared with another kind",
    "--without": "remove a meaning, such as the company from 'apple'",
}
_EXAMPLES = """examples:
  st-subspace expand red green blue --top-k 5
  st-subspace expand apple pear plum --without google microsoft"""


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s WORD ... [options]"
    parser.epilog = _EXAMPLES
    add = parser.common.add
    add("words", nargs="+", metavar="WORD", help="a few words of one kind")
    add("--top-k", type=flags.positive, default=10, help="how many to list (%(default)s)")
    add = parser.section("set operations (unions first, then intersections, then --without)").add
    for flag, description in _OPERATIONS.items():
        add(flag, nargs="+", action="append", default=[], metavar="WORD", help=description)
    add = parser.section("the list").add
    add(
        "--exclude", nargs="+", action="extend", default=[], metavar="WORD", help="never list these"
    )
    add(
        "--method",
        choices=["typical", "mean", "soft-membership", "fuzzy-set", "nearest-word"],
        default="typical",
        help="only typical (the default) and soft-membership can express set operations",
    )
    add(
        "--keep-inflections",
        action=BooleanOptionalAction,
        help="list plurals and verb forms of the given words (only typical leaves them out)",
    )
    flags.add_vector_arguments(parser)


def run(options: Namespace) -> None:
    """Print the words that best fit the given ones, each with its score."""
    has_set_operation = options.union or options.intersection or options.without
    # The library refuses this too, but only after the word vectors have taken minutes to build.
    if has_set_operation and options.method not in ("typical", "soft-membership"):
        raise ValueError(f"--method {options.method} cannot express set operations. Leave it out.")
    flags.check_vector_flags(options)
    neighbours = flags.load_vectors(options).expand(
        _split_at_commas(options.words),
        options.top_k,
        method=options.method,
        exclude=_split_at_commas(options.exclude),
        union=[_split_at_commas(words) for words in options.union],
        intersection=[_split_at_commas(words) for words in options.intersection],
        without=[_split_at_commas(words) for words in options.without],
        keep_inflections=options.keep_inflections,
    )
    for word, score in neighbours:
        print(f"{printable(word)}\t{score:.3f}")


def _split_at_commas(arguments: list[str]) -> list[str]:
    """Return the words of all arguments, each of which may hold several, as in "red,blue"."""
    return [word.strip() for argument in arguments for word in argument.split(",") if word.strip()]
