"""Import an optional package, or say how to install it."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or raise an error with the command that installs its `extra`."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs the '{extra}' extra ({error}). In your checkout of st-subspace, run: "
            f'pip install ".[{extra}]"'
        ) from None
