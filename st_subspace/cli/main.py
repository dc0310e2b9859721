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
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NoReturn

from st_subspace import __version__
from st_subspace.cli import audit, augment, evaluate, expand, explain, fit, index, score, search
from st_subspace.cli.flags import check_shared_flags, values_of
from st_subspace.cli.terminal import with_flags
from st_subspace.display import printable
from st_subspace.files.formats import WRITTEN
from st_subspace.files.lines import UnknownFormatError, is_gzipped, suffix_of

# The `dest` of each flag that may name something to read.
_INPUTS = "file lines pairs invariant vocabulary vectors index data model attribute check".split()
_RESULTS = (b'[\n {\n  "task"', b"| task |")  # how the files that `eval` writes begin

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
        for target in values_of(options, "output"):
            _refuse_overwriting(options, target)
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


def _refuse_overwriting(options: Namespace, target: Path) -> None:
    """An output may replace an input only as a new version of it, whatever the path's spelling."""
    output = target.resolve()
    if not output.exists():
        return
    for name in _INPUTS:
        given = (one for one in values_of(options, name) if one is not True)  # as --check may be
        for source in filter(Path.exists, map(Path, given)):
            if source.samefile(output):
                replaces = not _is_new_version(options, name, source)
            else:
                replaces = any(map(source.samefile, output.parents)) and _is_saved_part(output)
            if replaces:
                raise ValueError(
                    f"The output {target} would replace {source}, or a part of it, which "
                    "this command reads. Choose another --output."
                )


def _is_new_version(options: Namespace, name: str, source: Path) -> bool:
    if options.command in ("score", "augment"):
        return name == "file" and suffix_of(source) == suffix_of(options.output)
    if options.command != "index":
        return False
    return source.is_dir() if name == "file" else options.add and name == "model"


def _is_saved_part(output: Path) -> bool:
    """Whether a file in an input's folder may belong to it, unlike the results of earlier runs."""
    if not output.is_file():
        return False
    with output.open("rb") as file:
        if file.read(32).replace(b"\r", b"").startswith(_RESULTS):
            return False
    is_result = output.suffix.lower() in [f".{name}" for name in (*WRITTEN, "gz", "html")]
    return not is_result or output.name.startswith("subspace_index.")


@contextmanager
def _input_file(options: Namespace) -> Iterator[None]:
    """Copy standard input, or a file of a stated `--format`, to a file whose name tells its format.

    Commands read a file more than once, to check it before a long job starts.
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
        opened = nullcontext(sys.stdin.buffer) if is_piped else source.open("rb")
        with opened as original, copy.open("wb") as file:
            shutil.copyfileobj(original, file)
        options.shown_names = {str(copy): "standard input" if is_piped else str(source)}
        options.original_file = source
        setattr(options, name, copy)
        yield
