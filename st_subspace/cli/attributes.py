"""The flags that say what to flip, which `augment` and `audit` share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from st_subspace.cli import options as shared
from st_subspace.cli.checks import holds_any

if TYPE_CHECKING:
    from st_subspace.augment.augmenter import ReflectionAugmenter

_PASSED_ON = """direction probability max_edits min_confidence names swap_names check language_guard
    seed""".split()


def add_attribute_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("what to flip").add_argument
    add(
        "--attribute",
        action="append",
        help="gender (the default), number, antonym, capital, neutral, a table of word pairs, or "
        "a fitted folder; repeat it to apply several in turn",
    )
    add(
        "--direction",
        choices=["both", "forward", "backward"],
        default="both",
        help="forward is male to female, singular to plural, capital to country",
    )
    add("--probability", type=float, default=1.0, help="that each different word changes (1)")
    add("--max-edits", type=shared.positive, help="the most words that change in a text")
    add("--min-confidence", type=float, help="for the mirror's pairs (a fitted folder's own, or 0)")
    add("--protect", action="append", default=[], metavar="WORD", help="a word or phrase to keep")
    add("--protect-pattern", action="append", default=[], metavar="REGEX", help="its matches stay")
    add(
        "--names",
        choices=["keep", "skip", "swap"],
        help="for gender: keep first names, skip rows where one would clash, or swap them (keep)",
    )
    add("--swap-names", action="store_true", help="the same as --names swap")
    add(
        "--check",
        nargs="?",
        const=True,
        metavar="MODEL",
        help="let a masked language model settle unsure words (DistilBERT); put it after the texts",
    )
    add(
        "--no-language-guard",
        dest="language_guard",
        action="store_false",
        help="rewrite texts that are not in English too",
    )
    add("--seed", type=int, default=0, help="of every random choice (0)")


def make_augmenter(options: Namespace) -> "ReflectionAugmenter":
    from st_subspace.augment.augmenter import ReflectionAugmenter

    _check(options)
    return ReflectionAugmenter(
        options.attribute or "gender",
        protected_words=options.protect,
        protected_patterns=options.protect_pattern,
        **{name: getattr(options, name) for name in _PASSED_ON},
    )


def _check(options: Namespace) -> None:
    """Opening a fitted folder imports torch, so the other arguments are checked before that."""
    from st_subspace.augment.arguments import as_source, protections
    from st_subspace.augment.pairs import BUILTINS

    protections((), options.protect_pattern)
    for name in options.attribute or ():
        if name.lower() in BUILTINS or Path(name).is_file():
            continue
        if not Path(name).is_dir():
            as_source(name)  # raises, with the list of attributes
        if not holds_any(Path(name), ["reflector.json"]):
            raise FileNotFoundError(
                f"{name} has no reflector.json. Give a folder that `st-subspace fit` saved."
            )
