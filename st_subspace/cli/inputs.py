"""What happens to a command's inputs before it runs: they are guarded, and a pipe is stored."""

import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from st_subspace.files.lines import is_gzipped, suffix_of

_INPUTS = "file lines pairs invariant vocabulary vectors index data model attribute check".split()
_RESULTS = (b'[\n {\n  "task"', b"| task |")  # how the files that `eval` writes begin


def refuse_overwriting(options: Namespace) -> None:
    """An output may replace an input only as a new version of it, whatever the path's spelling."""
    if not getattr(options, "output", None):
        return
    output = options.output.resolve()
    if not output.exists():
        return
    for name in _INPUTS:
        given = getattr(options, name, None) or []
        if given is True:  # --check, with its default model
            continue
        for source in filter(Path.exists, map(Path, given if isinstance(given, list) else [given])):
            if source.samefile(output):
                replaces = not _is_new_version(options, name, source)
            else:
                replaces = any(map(source.samefile, output.parents)) and _is_saved_part(output)
            if replaces:
                raise ValueError(
                    f"The output {options.output} would replace {source}, or a part of it, which "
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
    is_result = output.suffix.lower() in (".csv", ".tsv", ".jsonl", ".parquet", ".gz", ".html")
    return not is_result or output.name.startswith("subspace_index.")


@contextmanager
def input_file(options: Namespace) -> Iterator[None]:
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
