"""`st-subspace`: parse the arguments, run a command, and turn failures into messages."""

import argparse
import io
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import NoReturn

from st_subspace import __version__
from st_subspace.cli import audit, augment, evaluate, expand, explain, fit, index, score, search
from st_subspace.cli.checks import check_shared_flags
from st_subspace.cli.inputs import input_file, refuse_overwriting
from st_subspace.display import printable

_COMMANDS = {
    "score": score,
    "explain": explain,
    "audit": audit,
    "augment": augment,
    "fit": fit,
    "expand": expand,
    "index": index,
    "search": search,
    "eval": evaluate,
}
_EXAMPLES = """examples:
  st-subspace score --help
  st-subspace score "A man plays guitar." "Someone is making music.\""""


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    # transformers would report each unused task head, which is expected of an encoder.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Unwind on a polite kill too, so that no partial output is left behind.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        refuse_overwriting(options)
        check_shared_flags(options)
        with warnings.catch_warnings(), input_file(options):
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}", options)
            code = _COMMANDS[options.command].run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _say("interrupted", options)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if options.traceback:
            print(_harmless(traceback.format_exc(), "\n"), end="", file=sys.stderr)
            return 1
        expected = isinstance(error, ValueError | OSError | ImportError)
        message = str(error) if expected else f"{error!r}. --traceback shows where."
        _say(f"error: {message}", options)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return code or 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it may quote file names that a shell filled in


def _parser() -> argparse.ArgumentParser:
    formatter = argparse.RawDescriptionHelpFormatter  # keeps the lines of the examples
    parser = _Parser(
        prog="st-subspace",
        description="Subspace operations for text embeddings.",
        epilog=_EXAMPLES,
        formatter_class=formatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, formatter_class=formatter
        )
        module.add_arguments(command)
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _say(message: str, options: argparse.Namespace) -> None:
    for temporary, name in getattr(options, "shown_names", {}).items():
        message = message.replace(temporary, name)
    # Further lines are indented, so that no file's name can pose as a message.
    print("st-subspace:", _harmless(message, "\n  "), file=sys.stderr)


def _harmless(text: str, line_break: str) -> str:
    return line_break.join(map(printable, text.split("\n")))
