"""Read a file or a folder of documents or queries, with the ids and metadata that it has."""

import base64
import math
import os
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

from st_subspace.files.formats import INPUT_TITLES
from st_subspace.files.lines import (
    BOM,
    MAX_ROW_CHARACTERS,
    DamagedGzipError,
    is_plain_text,
    open_text,
    read_lines,
    suffix_of,
)
from st_subspace.texts import broken_character

if TYPE_CHECKING:
    from st_subspace.files.tables import Row, Table

TEXTS_FILE = f"a text file with a text on each line, or {INPUT_TITLES}"
_ID_COLUMNS = ("id", "query_id", "qid", "doc_id", "document_id")
_PROSE_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst")
# Hidden files, editors' lock files, and the files of an index that is saved in the folder.
_HIDDEN_PREFIXES = (".", "~$", "subspace_index.")
_MAX_NAMES_IN_MESSAGE = 100


class FileText(NamedTuple):
    """A document or query as read from a file. `id` is None if the file has no ids."""

    id: str | int | None
    text: str
    metadata: dict[str, Any]


@dataclass(frozen=True)
class FileTexts:
    """The texts of a file or folder. Each call of `read` streams them from the start."""

    has_ids: bool
    read: Callable[[], Iterator[FileText]]
    column: str | None = None  # the title of the texts' column, if they come from a table
    skipped: tuple[str, ...] = ()  # the paths of a folder's links and files that are not read


class Patterns(NamedTuple):
    """Glob patterns for a folder: files to `include` besides prose, and entries to `exclude`."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def joined(self, other: "Patterns") -> "Patterns":
        """Return these patterns followed by those of `other`, without repeats."""
        return Patterns(
            include=tuple(dict.fromkeys(self.include + other.include)),
            exclude=tuple(dict.fromkeys(self.exclude + other.exclude)),
        )


def read_folder(
    folder: Path, encoding: str | None, patterns: Patterns, earlier: Patterns
) -> FileTexts:
    """Return a document for each non-blank text file in `folder`, with its relative path as id.

    Both `patterns` and the `earlier` ones, which an index remembers, select the files. A new
    pattern that matches nothing gives a warning. Unreadable files are reported together, after the
    others.
    """
    names, skipped = _find_files(folder, patterns, earlier)

    def read() -> Iterator[FileText]:
        paths_by_fault: dict[str, list[str]] = {}
        for name in names:
            try:
                text = _read_document(folder / name, encoding)
            except _UnreadableError as fault:
                paths_by_fault.setdefault(str(fault), []).append(name)
                continue
            if text.strip():
                path = PurePosixPath(name)
                metadata = {"path": name, "folder": str(path.parent), "name": path.name}
                yield FileText(name, text, metadata)
        if paths_by_fault:
            # The message does not suggest `encoding=`, which would garble the readable files.
            details = " ".join(
                f"{fault}: {_list_names(paths)}." for fault, paths in paths_by_fault.items()
            )
            first = min(map(min, paths_by_fault.values()))
            raise ValueError(
                f"{folder} has files that cannot be read. {details} Or leave them out, with "
                f"`exclude=` for each name or pattern, such as {first!r}."
            )

    return FileTexts(True, read, skipped=tuple(skipped))


def read_file(
    path: Path,
    usual: str = "text",
    *,
    column: str | None = None,
    id_column: str | None = None,
    ids: bool = True,
    metadata: bool = False,
    **layout: Any,
) -> FileTexts:
    """Return a text for each row of a table, or for each non-blank line of a .txt file.

    The texts come from `column`, or else from the column named `usual` or "text", or else from the
    only column with text. With `ids`, they get ids from `id_column` or a column such as "id". With
    `metadata`, the other columns are kept. `layout` holds keyword arguments for `Table`.
    """
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. Check the path.")
    if is_plain_text(path) and not column:
        if id_column:
            raise ValueError("A .txt file has no ids. If it is a table, name its `column=` too.")
        return _texts_from_lines(path, layout.get("encoding"))
    if suffix_of(path) in _PROSE_SUFFIXES and not is_plain_text(path):
        raise ValueError(
            f"{path} is not a table. To take each line as a text, save it as .txt. An index reads "
            "files whole if you give it their folder."
        )
    from st_subspace.files.tables import Table

    expected = [column] if column else [usual, "text"]
    expected.append(id_column or "id")
    table = Table(path, expected, **layout)
    id_key = table.require(id_column) if id_column else table.find_first(_ID_COLUMNS)
    usual = usual if table.find(usual) else "text"
    (column,) = table.text_columns([column] if column else None, [usual], besides=id_key)
    return _texts_from_rows(table, column, id_key if ids else None, metadata)


def with_progress(documents: Iterator[FileText], count: int) -> Iterator[FileText]:
    """Yield the `count` documents with a progress bar, which starts when the first is requested."""
    from tqdm import tqdm

    yield from tqdm(documents, total=count, unit="text", delay=0.5)


def _find_files(folder: Path, new: Patterns, earlier: Patterns) -> tuple[list[str], list[str]]:
    """Return the relative paths of the files to read, and of those skipped with a warning.

    Hidden and excluded entries are in neither list. Both the `new` and the `earlier` patterns
    apply, but only a new pattern gives a warning if it matches nothing.
    """
    root = folder.resolve()
    include, exclude = earlier.joined(new)
    used_patterns: set[str] = set()

    def fail(error: OSError) -> None:
        """Stop at an unreadable folder. If it were skipped, a sync would delete its documents."""
        raise error

    def matches(paths: Collection[Path], patterns: Collection[str]) -> bool:
        """Return whether any pattern matches any path, and record those patterns as used."""
        matching = [
            pattern for pattern in patterns if any(_matches(path, pattern) for path in paths)
        ]
        used_patterns.update(matching)
        return bool(matching)

    def is_wanted(path: Path) -> bool:
        return not matches([path], exclude) and not path.name.startswith(_HIDDEN_PREFIXES)

    def is_read(path: Path) -> bool:
        return matches(_with_parents(path), include) or suffix_of(path) in _PROSE_SUFFIXES

    def leads_away(link: Path) -> bool:
        """Return whether the link points outside the folder, or to a hidden or excluded entry."""
        target = Path(os.path.realpath(link))  # `Path.resolve` would raise on a loop of links
        if not target.is_relative_to(root):
            return True
        inside = target.relative_to(root)
        return not all(map(is_wanted, _with_parents(inside)))

    documents: list[str] = []
    links: list[str] = []
    ignored: list[str] = []
    for parent, folders, files in os.walk(folder, onerror=fail):
        relative_parent = Path(parent).relative_to(folder)
        files += [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if is_wanted(relative_parent / name)]
        for relative in filter(is_wanted, (relative_parent / name for name in files)):
            name, path = relative.as_posix(), folder / relative
            if path.is_symlink() and leads_away(path):
                links.append(name)
            elif path.is_file() and is_read(relative):
                documents.append(name)
            else:
                ignored.append(name)
    if links:
        warnings.warn(
            f"Skipped the links that lead outside {folder}, or to what is hidden or excluded: "
            f"{_list_names(links)}. To index such a text, copy it into the folder.",
            stacklevel=2,
        )
    if ignored:
        suffixes = Counter(Path(name).suffix.lower() or "without an extension" for name in ignored)
        counts = ", ".join(
            f"{count:,} {suffix}" for suffix, count in suffixes.most_common(_MAX_NAMES_IN_MESSAGE)
        )
        warnings.warn(
            f"Left out {len(ignored):,} of the entries of {folder}: {counts}. Only "
            f"{', '.join(_PROSE_SUFFIXES)} files are read, and links to folders are not "
            "followed. To read other text files, pass `include=` a pattern such as '*.py'.",
            stacklevel=2,
        )
    for name, new_patterns, earlier_patterns in zip(Patterns._fields, new, earlier, strict=True):
        if unused := set(new_patterns) - used_patterns - set(earlier_patterns):
            warnings.warn(
                f"Nothing in {folder} matches `{name}=` {_list_names(unused)}. Give a name, "
                "or a path within that folder.",
                stacklevel=2,
            )
    if broken := list(filter(broken_character, documents)):
        raise ValueError(
            f"These names in {folder} are not UTF-8: {_list_names(broken)}. Rename them."
        )
    return sorted(documents), sorted(links + ignored)


def _with_parents(relative: Path) -> list[Path]:
    """Return a relative path and the folders above it, without the current folder."""
    return [relative, *relative.parents][:-1]


def _matches(path: Path, pattern: str) -> bool:
    """Return whether the path's name or its whole relative path matches the glob `pattern`."""
    pattern = Path(pattern).as_posix()  # drops a leading ./ and a trailing /
    # Equality is tested too, so that a name with glob characters, such as a[1].md, matches itself.
    spellings = (path.name, path.as_posix())
    return any(spelling == pattern or fnmatchcase(spelling, pattern) for spelling in spellings)


class _UnreadableError(Exception):
    """A document cannot be read. The message is worded to head a list of such files."""


def _read_document(path: Path, encoding: str | None) -> str:
    """Return a file's whole text. Raise `_UnreadableError` if it is damaged, binary or too long."""
    not_text = f"These are not {encoding or 'UTF-8'} text, so save them as that"
    try:
        with open_text(path, encoding) as file:
            text = file.read(MAX_ROW_CHARACTERS + 1)
    except UnicodeError:
        raise _UnreadableError(not_text) from None
    except DamagedGzipError:
        raise _UnreadableError("These are cut short or damaged, so pack them again") from None
    if "\0" in text:
        raise _UnreadableError(not_text)
    if len(text) > MAX_ROW_CHARACTERS:
        raise _UnreadableError(
            f"These are longer than the limit of {MAX_ROW_CHARACTERS:,} characters, so split them"
        )
    return text.removeprefix(BOM)


def _list_names(names: Collection[str]) -> str:
    """Return the first 100 names in sorted order and a count of the rest, for a message."""
    shown = ", ".join(map(repr, sorted(names)[:_MAX_NAMES_IN_MESSAGE]))
    remaining = len(names) - _MAX_NAMES_IN_MESSAGE
    return f"{shown} and {remaining:,} more" if remaining > 0 else shown


def _texts_from_lines(path: Path, encoding: str | None) -> FileTexts:
    """Return a text for each non-blank line. Warn if the file looks like a TSV table."""

    def read() -> Iterator[FileText]:
        lines = filter(str.strip, read_lines(path, encoding))
        return (FileText(None, line.rstrip("\r\n"), {}) for line in lines)

    first = list(islice(read(), 20))
    if len(first) > 1 and all("\t" in line.text.strip() for line in first):
        message = "looks like a table, but each line is one text. `column=` reads it as a table."
        warnings.warn(f"{path} {message}", stacklevel=2)
    return FileTexts(False, read)


def _texts_from_rows(table: "Table", column: str, id_key: str | None, metadata: bool) -> FileTexts:
    """Return a text from `column` for each row, with the other columns if `metadata` is set."""
    from st_subspace.files.tables import plain

    def id_of(row: "Row") -> str | int | None:
        if not id_key:
            return None
        if not row.text(id_key).strip():
            raise ValueError(f"{row.place} has no id in {id_key!r}. Fill it or drop the row.")
        cell = plain(row.cells[id_key])
        return cell if isinstance(cell, int) else row.text(id_key)

    # Spaces around a title are no part of it, unless they tell two columns apart.
    title_counts = Counter(map(str.strip, table.titles))
    names = {
        name: name.strip() if title_counts[name.strip()] == 1 else name for name in table.titles
    }
    fields = {name: names[name] for name in names if metadata and name not in (id_key, column)}

    def read() -> Iterator[FileText]:
        for row in table:
            cells = {}
            for name, cell in row.cells.items():
                # A separator at the end of each line makes an empty column without a title.
                if name in fields and (table.titles[name] or cell != ""):
                    value = cell.strip() if isinstance(cell, str) else _json_value(plain(cell))
                    cells[fields[name]] = value
            yield FileText(id_of(row), row.text(column), cells)

    return FileTexts(bool(id_key), read, names[column])


def _json_value(value: Any) -> Any:
    """Return `value` in a form that JSON can hold. What it cannot hold exactly becomes text."""
    match value:
        case None | str() | int():
            return value
        case float():
            if math.isnan(value):
                return None
            return value if math.isfinite(value) else str(value)
        case Decimal():
            return float(value) if Decimal(repr(float(value))) == value else str(value)
        case dict():
            return {name: _json_value(item) for name, item in value.items()}
        case list() | tuple():
            return list(map(_json_value, value))
        case date() | time():
            return value.isoformat()
        case bytes():
            return base64.b64encode(value).decode()
    return str(value)
