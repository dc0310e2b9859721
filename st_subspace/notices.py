"""Warnings that carry a count, so that a streamed job can add them up and warn once."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class CountedWarning(UserWarning):
    """A warning about several texts. Its `args` are their count, and then any details."""


class BlankTextWarning(CountedWarning):
    def __str__(self) -> str:
        return f"{_texts(self.args[0])} empty, or without a known word: the score is 0."


class CutTextWarning(CountedWarning):
    def __str__(self) -> str:
        return (
            f"{_texts(self.args[0])} cut to the model's limit of {self.args[1]} tokens. "
            "To read texts whole, pass `windows=True`."
        )


class OtherLanguageWarning(CountedWarning):
    def __str__(self) -> str:
        rows = "1 row is" if self.args[0] == 1 else f"{self.args[0]:,} rows are"
        return (
            f"{rows} not in English, and the built-in attributes left that text as it was. To "
            "rewrite it all the same, pass `language_guard=False`."
        )


_TOTALS: ContextVar[dict[type[CountedWarning], tuple[int, ...]]] = ContextVar("totals")


def notify(warning: CountedWarning) -> None:
    """Give the warning now, or add it to the total if `warn_once` is collecting warnings."""
    if (totals := _TOTALS.get(None)) is None:
        warnings.warn(warning, stacklevel=5)
    else:
        count, *details = warning.args
        totals[type(warning)] = (totals.get(type(warning), (0,))[0] + count, *details)


@contextmanager
def warn_once(*, silent: bool = False) -> Iterator[None]:
    """Hold back this thread's counted warnings, and give each kind's total at the end."""
    totals: dict[type[CountedWarning], tuple[int, ...]] = {}
    token = _TOTALS.set(totals)
    try:
        yield
    finally:
        _TOTALS.reset(token)
    if not silent:
        for kind, args in totals.items():
            notify(kind(*args))


class FirstBatch:
    """Lets only the first batch with warnings give them, in a stream that may never end."""

    def __init__(self) -> None:
        self._has_warned = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Pickle as a fresh instance, without any state."""
        return FirstBatch, ()  # so that a warning changes no dataset's fingerprint

    @contextmanager
    def warns(self) -> Iterator[None]:
        """Collect one batch's warnings, and drop them if an earlier batch has warned."""
        with warn_once(silent=self._has_warned and _TOTALS.get(None) is None):
            yield
            self._has_warned |= bool(_TOTALS.get())


def _texts(count: int) -> str:
    """Return the subject of a warning, such as "3 texts are"."""
    return "1 text is" if count == 1 else f"{count:,} texts are"


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Let transformers log only errors, as while it loads a checkpoint with unused weights."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
