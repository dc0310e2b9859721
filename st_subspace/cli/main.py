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
from st_subspace.cli.terminal import with_flags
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
        with warnings.catch_warnings(), _input_file(options):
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
        _say(f"error: {_described(error, options)}", options)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return code or 0


def _parser() -> argparse.ArgumentParser:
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


def _described(error: Exception, options: Namespace) -> str:
    if isinstance(error, UnknownFormatError) and "format" in options:
        return f"{error} --format names the format of an input with any other name."
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"{error!r}. --traceback shows where."


def _say(message: str, options: Namespace) -> None:
    message = with_flags(message, options.parser)
    for temporary, name in getattr(options, "shown_names", {}).items():
        message = message.replace(temporary, name)
    # Further lines are indented, so that no file's name can pose as a message.
    print("st-subspace:", _harmless(message, "\n  "), file=sys.stderr)


def _harmless(text: str, line_break: str) -> str:
    return line_break.join(map(printable, text.split("\n")))


@contextmanager
def _input_file(options: Namespace) -> Iterator[None]:
    """Give standard input, or a file of a stated `--format`, a name that tells its format.

    A stream is copied, because commands read a file once to check it before a long job starts.
    """
    name = "pairs" if options.command == "fit" else "file"
    source, kind = getattr(options, name, None), getattr(options, "format", None)
    is_piped = source == Path("-")
    if is_piped and not kind:
        raise ValueError("Say what standard input holds, as in --format csv, jsonl or txt.")
    if not source or not kind:
        yield
        return
    if not is_piped and source.is_dir():
        raise ValueError(f"{source} is a folder, and --format is for one file.")
    with tempfile.TemporaryDirectory(prefix="st-subspace-") as folder:
        stem = "stdin" if is_piped else source.stem
        copy = Path(folder, f"{stem}.{kind}.gz" if is_gzipped(source) else f"{stem}.{kind}")
        if not is_piped and source.is_file():
            # Through a link, a writer sees that it rewrites its input, and keeps the file's titles.
            with suppress(OSError):  # Windows may forbid links
                copy.symlink_to(source.absolute())
        if not copy.exists():
            opened = nullcontext(sys.stdin.buffer) if is_piped else source.open("rb")
            with opened as original, copy.open("wb") as file:
                shutil.copyfileobj(original, file)
        options.shown_names = {str(copy): "standard input" if is_piped else str(source)}
        options.original_file = source
        setattr(options, name, copy)
        yield
