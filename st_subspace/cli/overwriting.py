"""Refuse an output that would replace something that the command reads."""

import json
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from st_subspace.benchmark.names import cross_encoder_of
from st_subspace.cli.flags import values_of
from st_subspace.files.formats import WRITTEN
from st_subspace.files.lines import suffix_of

# Flags are named by their `dest`. Any flag of type Path that is not listed here is an input.
_OUTPUT_FLAGS = ("output", "proposals")
_UNREAD_FLAGS = (*_OUTPUT_FLAGS, "cache", "moved_from")
_NAME_OR_PATH_FLAGS = ("model", "attribute", "check")
_RESULT_SUFFIXES = [f".{name}" for name in (*WRITTEN, "html")]


def refuse_overwriting(options: Namespace) -> None:
    """Raise if an output is an input or a part of one, however either path is spelled or linked."""
    for flag in _OUTPUT_FLAGS:
        for target in values_of(options, flag):
            if not target.resolve().exists():
                continue
            for input_flag, source in _inputs(options):
                if source.exists() and _replaces(target, source, input_flag, options):
                    raise ValueError(
                        f"The output {target} would replace {source}, or a part of it, which "
                        f"this command reads. Choose another --{flag}."
                    )


def _inputs(options: Namespace) -> Iterator[tuple[str, Path]]:
    """Yield each path that the command may read, with the flag that names it."""
    for flag in vars(options).keys() - _UNREAD_FLAGS:
        # These flags hold strings, each of which is either a name or a path.
        may_be_path = flag in _NAME_OR_PATH_FLAGS or (options.command, flag) == ("audit", "queries")
        for value in values_of(options, flag):
            if isinstance(value, Path):
                yield flag, Path("/dev/stdin") if value == Path("-") else value
            elif isinstance(value, str):
                reranker = cross_encoder_of(value) if flag in ("methods", "baseline") else None
                # Unlike Path's methods, these accept a text that cannot be a file's name.
                path = os.path.expanduser(reranker or value)  # noqa: PTH111
                if (reranker or may_be_path) and os.path.exists(path):  # noqa: PTH110
                    yield flag, Path(path)


def _replaces(target: Path, source: Path, input_flag: str, options: Namespace) -> bool:
    """Return whether writing the existing `target` would destroy some of `source`."""
    output = target.resolve()
    if source.samefile(output):
        return not _is_update(target, source, input_flag, options)
    if output.is_dir():
        return any(path.is_relative_to(source.resolve()) for path in _saved_files(output, source))
    return source.is_dir() and any(
        not _is_earlier_output(source / name, name, options.command)
        for name in _names_inside(source, target)
    )


def _is_update(target: Path, source: Path, input_flag: str, options: Namespace) -> bool:
    """Return whether the command is meant to write a new version of this input in its place."""
    if options.command in ("score", "augment"):
        return input_flag == "file" and suffix_of(source) == suffix_of(target)
    if options.command == "index":
        if input_flag == "file":  # an index may be kept in the folder of its documents
            return source.is_dir()
        return options.add and input_flag == "model"
    return False


def _saved_files(folder: Path, source: Path) -> list[Path]:
    """Return the files of an earlier `fit` into `folder`, which the next one replaces."""
    if folder.is_relative_to(source.resolve()):  # as in --model my-model --output my-model/gender
        return []
    manifest = folder / "reflector.json"
    names = _read_json_object(manifest).get("files", ())
    return [manifest, *(folder / name for name in names)] if manifest.exists() else []


def _names_inside(folder: Path, file: Path) -> Iterator[Path]:
    """Yield the relative paths by which `folder` holds `file`, including links to it."""
    spelled = Path(os.path.abspath(file))  # noqa: PTH100 (resolving would follow linked folders)
    for parent in spelled.parents:
        if parent.exists() and parent.samefile(folder):
            yield spelled.relative_to(parent)
    for path in folder.rglob("*"):
        if os.path.isfile(path) and path.samefile(file.resolve()):  # noqa: PTH113 (never raises)
            yield path.relative_to(folder)


def _is_earlier_output(path: Path, name: Path, command: str) -> bool:
    """Return whether a file in an input folder is a result, and not a part of that input."""
    if command == "eval":  # its input folders hold tables too, so the content must decide
        from st_subspace.benchmark.report import is_saved_report

        return is_saved_report(path)
    if command == "audit" and suffix_of(path) == ".json":
        return _read_json_object(path).get("format") is not None
    # Models, word vectors, attributes and indexes are never saved as such tables or pages.
    return suffix_of(path) in _RESULT_SUFFIXES and not name.parts[0].startswith("subspace_index.")


def _read_json_object(path: Path) -> dict[str, Any]:
    """Return the file's JSON object, or an empty one if it holds anything else."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
