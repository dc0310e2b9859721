"""The commands' argument parser, which groups flags in --help and refuses repeated ones."""

from argparse import Action, ArgumentError, ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import dataclass
from typing import Any, NoReturn

from st_subspace.display import printable


@dataclass(frozen=True)
class Section:
    """A titled group of arguments in --help, which records each in its parser's `arguments`."""

    group: Any  # argparse has no public name for this class
    arguments: list[Action]

    def add(self, *names: str, **settings: Any) -> None:
        """Add an argument, as `ArgumentParser.add_argument` does."""
        self.arguments.append(self.group.add_argument(*names, **settings))

    def exclusive(self) -> "Section":
        """Return a part of this section whose flags cannot be given together."""
        return Section(self.group.add_mutually_exclusive_group(), self.arguments)


class Parser(ArgumentParser):
    """A parser on which a flag may be repeated only if it collects values, as "append" does.

    Attributes:
        arguments: All arguments that were added through a `Section`.
        common: The first section of --help, for the arguments that most runs need.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _StoreOnce)  # for flags that name no action
        self.register("action", "store", _StoreOnce)
        self.register("action", BooleanOptionalAction, _SwitchOnce)
        self.arguments: list[Action] = []
        self.common = self.section("common arguments")

    def section(self, title: str) -> Section:
        """Start a group of arguments, which --help shows after the earlier ones."""
        return Section(self.add_argument_group(title), self.arguments)

    def error(self, message: str) -> NoReturn:
        """Print the usage and exit with code 2. Control codes in a file's name are escaped."""
        super().error(printable(message))

    def with_flag_hint(self, message: str) -> str:
        """Append the flags for the Python keywords, such as `top_k=`, that a message names."""
        hints = []
        unexplained = message
        # In reverse order, `prune=False` is taken out before the shorter `prune=` can match it.
        for keyword, flag in sorted(self._flags_by_keyword().items(), reverse=True):
            if f"`{keyword}" in unexplained:
                hints.append(f"`{keyword}` is {flag}")
                unexplained = unexplained.replace(f"`{keyword}", "")
        if not hints:
            return message
        return f"{message} On the command line, {', '.join(reversed(hints))}."

    def _flags_by_keyword(self) -> dict[str, str]:
        """Map "top_k=" to "--top-k" and "header=False" to "--no-header", by name and by `dest`."""
        flags: dict[str, str] = {}
        for argument in self.arguments:
            for flag in argument.option_strings:
                name = flag.removeprefix("--").removeprefix("no-").replace("-", "_")
                # A switch stands for the value True or False, and any other flag for any value.
                values = ["", "True"] if argument.nargs == 0 else [""]
                if flag.startswith("--no-"):
                    values = ["False"]
                for value in values:
                    flags[f"{name}={value}"] = flag
                    flags.setdefault(f"{argument.dest}={value}", flag)
        return flags


def refuse_repeat(action: Action, options: Namespace, scope: int = 0) -> None:
    """Record that a flag was given, and raise if it was already given in the same `scope`."""
    # The stored value cannot tell, because the first value may have been equal to the default.
    given_flags = vars(options).setdefault("given_flags", set())
    if (action.dest, scope) in given_flags:
        remedy = "Put all its values after one flag" if action.nargs in ("+", "*") else "Keep one"
        raise ArgumentError(action, f"was given more than once. {remedy}.")
    given_flags.add((action.dest, scope))


class _StoreOnce(Action):
    """Store a flag's value, and refuse a second use of the flag."""

    def __call__(
        self, parser: ArgumentParser, options: Namespace, value: Any, flag: str | None = None
    ) -> None:
        """Store the flag's value, refusing a flag that was already given."""
        refuse_repeat(self, options)
        setattr(options, self.dest, value)


class _SwitchOnce(BooleanOptionalAction):
    """Store True for --name or False for --no-name, and refuse a second use of either."""

    def __call__(
        self, parser: ArgumentParser, options: Namespace, value: Any, flag: str | None = None
    ) -> None:
        """Set the switch, refusing one that was already given."""
        refuse_repeat(self, options)
        super().__call__(parser, options, value, flag)
