"""Warnings that carry a count, so that a streamed job can add them up and warn once."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class CountedWarning(UserWarning):
    """`args` is the number of texts, followed by whatever the message needs."""


class BlankTextWarning(CountedWarning):
    def __str__(self) -> str:
        return f"{_texts(self.args[0])} empty, or without a known word: the score is 0."


class CutTextWarning(CountedWarning):
    def __str__(self) -> str:
        return (
            f"{_texts(self.args[0])} cut to the model's limit of {self.args[1]} tokens. "
            "The windows option reads texts whole."
        )


@contextmanager
def warn_once() -> Iterator[None]:
    """Hold back counted warnings, and give one of each kind, with the total, at the end."""
    totals: dict[type[CountedWarning], tuple[int, ...]] = {}
    show = warnings.showwarning

    def add(message: Warning | str, *args: object) -> None:
        if isinstance(message, CountedWarning):
            count, *details = message.args
            totals[type(message)] = (totals.get(type(message), (0,))[0] + count, *details)
        else:
            show(message, *args)  # type: ignore[arg-type]

    with warnings.catch_warnings(action="always", category=CountedWarning):
        warnings.showwarning = add  # type: ignore[assignment]
        yield
    for kind, args in totals.items():
        warnings.warn(kind(*args), stacklevel=4)


def _texts(count: int) -> str:
    return "1 text is" if count == 1 else f"{count:,} texts are"
