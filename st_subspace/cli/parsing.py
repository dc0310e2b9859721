"""An argument parser that refuses a second value for a flag that takes only one."""

from argparse import Action, ArgumentError, ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any, NoReturn

from st_subspace.display import printable


class Parser(ArgumentParser):
    """A flag may be repeated only if its action collects values, as "append" and "extend" do."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)  # for flags that name no action
        self.register("action", "store", _StoreOnce)
        self.register("action", BooleanOptionalAction, _SwitchOnce)

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it may quote file names that a shell filled in


def refuse_repeat(action: Action, options: Namespace, scope: int = 0) -> None:
    """Record that a flag was given, and raise if it was already given in the same `scope`."""
    # The stored value cannot tell, because the first value may have been equal to the default.
    given_flags = vars(options).setdefault("given_flags", set())
    if (action.dest, scope) in given_flags:
        remedy = "Put all its values after one flag" if action.nargs in ("+", "*") else "Keep one"
        raise ArgumentError(action, f"was given more than once. {remedy}.")
    given_flags.add((action.dest, scope))


class _StoreOnce(Action):
    def __call__(
        self, parser: ArgumentParser, options: Namespace, value: Any, flag: str | None = None
    ) -> None:
        refuse_repeat(self, options)
        setattr(options, self.dest, value)


class _SwitchOnce(BooleanOptionalAction):
    def __call__(
        self, parser: ArgumentParser, options: Namespace, value: Any, flag: str | None = None
    ) -> None:
        refuse_repeat(self, options)
        super().__call__(parser, options, value, flag)
