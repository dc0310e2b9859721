"""`st-subspace`: parse the arguments, run a command, and turn failures into messages."""

import argparse
import io
import os
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from st_subspace import __version__
from st_subspace.cli import audit, augment, evaluate, expand, explain, fit, index, score, search
from st_subspace.cli.flags import check_shared_flags
from st_subspace.cli.overwriting import refuse_overwriting
from st_subspace.cli.parsing import Parser
from st_subspace.display import printable
from st_subspace.files.lines import UnknownFormatError, is_gzipped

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
    """Run a command, and return its exit code. `arguments` default to those of the process."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    # transformers would report each unused task head, which is expected of an encoder.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # SIGTERM raises KeyboardInterrupt as Ctrl-C does, so that partial output is cleaned up.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        refuse_overwriting(options)
        check_shared_flags(options)
        with warnings.catch_warnings(), _input_with_format(options):
            warnings.showwarning = lambda message, *_, **__: _print_message(
                f"warning: {message}", options
            )
            exit_code = _COMMANDS[options.command].run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _print_message("interrupted", options)
        return 130  # a shell's code for SIGINT
    except BrokenPipeError:  # the program that reads our output, such as `head`, has exited
        # Python flushes standard output at exit, which would fail again on the closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # a shell's code for SIGPIPE
    except Exception as error:
        if options.traceback:
            print(_escaped_lines(traceback.format_exc(), "\n"), end="", file=sys.stderr)
            return 1
        _print_message(f"error: {_error_message(error, options)}", options)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return exit_code or 0


def _parser() -> Parser:
    """Build the parser of `st-subspace`, with a subparser for each command."""
    formatter = argparse.RawDescriptionHelpFormatter  # keeps the lines of the examples
    parser = Parser(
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
        command.set_defaults(parser=command)
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _error_message(error: Exception, options: Namespace) -> str:
    """Return what to tell the user about an error. An unexpected one points to --traceback."""
    if isinstance(error, UnknownFormatError) and "format" in options:
        return f"{error} --format names the format of an input with any other name."
    if isinstance(error, FileNotFoundError | IsADirectoryError) and error.filename:
        return f"{error.filename} is not a file. Check the path."
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"{error!r}. --traceback shows where."


def _print_message(message: str, options: Namespace) -> None:
    """Print a warning or an error to standard error, in the terms that the user typed."""
    message = options.parser.with_flag_hint(message)
    for temporary_path, name in getattr(options, "shown_names", {}).items():
        message = message.replace(temporary_path, name)
    # Later lines are indented, so that a file name with a line break cannot imitate a message.
    print("st-subspace:", _escaped_lines(message, "\n  "), file=sys.stderr)


def _escaped_lines(text: str, line_break: str) -> str:
    """Escape the control codes in each line, and join the lines with `line_break`."""
    return line_break.join(map(printable, text.split("\n")))


@contextmanager
def _input_with_format(options: Namespace) -> Iterator[None]:
    """Point the input argument at a temporary file whose extension is the given `--format`.

    The library chooses a reader by the extension. A stream is copied to the disk, because commands
    read their input twice: first to check it, and then for the long job.
    """
    argument = "pairs" if options.command == "fit" else "file"
    source = getattr(options, argument, None)
    extension = getattr(options, "format", None)
    is_piped = source == Path("-")
    if is_piped and not extension:
        raise ValueError("Say what standard input holds, as in --format csv, jsonl or txt.")
    if not source or not extension:
        yield
        return
    if not is_piped and source.is_dir():
        raise ValueError(f"{source} is a folder, and --format is for one file.")
    with tempfile.TemporaryDirectory(prefix="st-subspace-") as folder:
        stem = "stdin" if is_piped else source.stem
        copy = Path(
            folder, f"{stem}.{extension}.gz" if is_gzipped(source) else f"{stem}.{extension}"
        )
        if not is_piped and source.is_file():
            # With a link, a writer can tell that --output is the input file, and then keeps
            # the title lines above the table.
            with suppress(OSError):  # Windows may forbid links
                copy.symlink_to(source.absolute())
        if not copy.exists():
            opened = nullcontext(sys.stdin.buffer) if is_piped else source.open("rb")
            with opened as original, copy.open("wb") as file:
                shutil.copyfileobj(original, file)
        options.shown_names = {str(copy): "standard input" if is_piped else str(source)}
        options.original_file = source
        setattr(options, argument, copy)
        yield
