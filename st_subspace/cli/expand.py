"""List more words of a kind, or the words that several kinds share."""

from argparse import ArgumentParser, Namespace

from st_subspace.cli import options as shared

_OPERATIONS = {
    "--union": "add another kind",
    "--intersection": "keep what is shared with another kind",
    "--without": "remove a meaning, such as the company from 'apple'",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("words", nargs="+", metavar="WORD", help="a few words of one kind")
    for flag, text in _OPERATIONS.items():
        parser.add_argument(flag, nargs="+", action="append", default=[], metavar="WORD", help=text)
    parser.add_argument(
        "--exclude", nargs="+", action="extend", default=[], metavar="WORD", help="never list these"
    )
    parser.add_argument("--top-k", type=shared.positive, default=10, help="how many (%(default)s)")
    parser.add_argument(
        "--method",
        choices=["typical", "mean", "soft-membership", "fuzzy-set", "nearest-word"],
        help="for one kind (typical); set operations use soft membership",
    )
    parser.epilog = "Unions are taken first, then intersections, then --without."
    shared.add_vector_arguments(parser)


def run(options: Namespace) -> None:
    combines = options.union or options.intersection or options.without
    if combines and options.method not in (None, "soft-membership"):
        raise ValueError(f"--method {options.method} cannot express set operations. Leave it out.")
    vectors = shared.load_vectors(options)
    seeds, limits = _split(options.words), {"exclude": _split(options.exclude)}
    if not combines:
        found = vectors.expand(seeds, options.top_k, method=options.method or "typical", **limits)
    else:
        space = vectors.span(seeds)
        for words in options.union:
            space |= vectors.span(_split(words))
        for words in options.intersection:
            space &= vectors.span(_split(words))
        for words in options.without:
            space -= vectors.span(_split(words))
        if not space.rank:
            raise ValueError("Nothing is left of the set. Give more words, or fewer operations.")
        found = vectors.nearest(space, options.top_k, **limits)
    for word, score in found:
        print(f"{word}\t{score:.3f}")


def _split(arguments: list[str]) -> list[str]:
    return [word.strip() for argument in arguments for word in argument.split(",") if word.strip()]
