"""List more words of a kind, or the words that several kinds share."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from st_subspace.cli import flags
from st_subspace.display import printable

_OPERATIONS = {
    "--union": "add another kind",
    "--intersection": "keep what is shared with another kind",
    "--without": "remove a meaning, such as the company from 'apple'",
}
_EXAMPLES = """examples:
  st-subspace expand red green blue --top-k 5
  st-subspace expand apple pear plum --without google microsoft"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    add = parser.add_argument_group(
        "the words (unions come first, then intersections, then --without)"
    ).add_argument
    add("words", nargs="+", metavar="WORD", help="a few words of one kind")
    for flag, text in _OPERATIONS.items():
        add(flag, nargs="+", action="append", default=[], metavar="WORD", help=text)
    add = parser.add_argument_group("the list").add_argument
    add(
        "--exclude", nargs="+", action="extend", default=[], metavar="WORD", help="never list these"
    )
    add("--top-k", type=flags.positive, default=10, help="how many (%(default)s)")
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
    combines = options.union or options.intersection or options.without
    if combines and options.method not in ("typical", "soft-membership"):
        raise ValueError(f"--method {options.method} cannot express set operations. Leave it out.")
    flags.check_vector_flags(options)
    found = flags.load_vectors(options).expand(
        _split(options.words),
        options.top_k,
        method=options.method,
        exclude=_split(options.exclude),
        union=[_split(words) for words in options.union],
        intersection=[_split(words) for words in options.intersection],
        without=[_split(words) for words in options.without],
        keep_inflections=options.keep_inflections,
    )
    for word, score in found:
        print(f"{printable(word)}\t{score:.3f}")


def _split(arguments: list[str]) -> list[str]:
    return [word.strip() for argument in arguments for word in argument.split(",") if word.strip()]
