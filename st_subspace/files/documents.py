"""Read a file or a folder of documents or queries, with the ids and metadata that it has."""

import base64
import io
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
    is_plain_text,
    open_bytes,
    read_lines,
    suffix_of,
)
from st_subspace.texts import broken_character

if TYPE_CHECKING:
    from st_subspace.files.tables import Row, Table

TEXTS_FILE = f"a text file with a text on each line, or {INPUT_TITLES}"
_IDS = ("id", "query_id", "qid", "doc_id", "document_id")
_NOTES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst")
_HIDDEN = (".", "~$", "subspace_index.")  # editors' lock files begin with one of the first two
_MOST_LISTED = 100


class FileText(NamedTuple):
    id: str | int | None
    text: str
    metadata: dict[str, Any]


@dataclass(frozen=True)
class FileTexts:
    """A stream that can be read again, so that it can be checked before a long job starts."""

    has_ids: bool
    read: Callable[[], Iterator[FileText]]
    column: str | None = None  # of the texts, as metadata would name it
    skipped: tuple[str, ...] = ()  # a folder's links and files of other kinds


class Patterns(NamedTuple):
    """Names or patterns of a folder's entries, to read besides its notes and to leave out."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def joined(self, other: "Patterns") -> "Patterns":
        return Patterns(*(tuple(dict.fromkeys(a + b)) for a, b in zip(self, other, strict=True)))


def read_folder(
    folder: Path, encoding: str | None, patterns: Patterns, earlier: Patterns
) -> FileTexts:
    """A document for each file that is not blank, with its relative path as the id.

    One of the `patterns` that matches nothing is reported, but none of the `earlier` ones.
    """
    names, skipped = _find_notes(folder, patterns, earlier)

    def read() -> Iterator[FileText]:
        faults: dict[str, list[str]] = {}
        for name in names:
            try:
                text = _read_note(folder / name, encoding or "UTF-8")
            except _UnreadableError as fault:
                faults.setdefault(str(fault), []).append(name)
                continue
            if text.strip():
                path = PurePosixPath(name)
                place = {"path": name, "folder": str(path.parent), "name": path.name}
                yield FileText(name, text, place)
        if faults:
            # Another encoding is no remedy here: it would garble the files that are right.
            lists = " ".join(f"{fault}: {_listed(found)}." for fault, found in faults.items())
            first = min(map(min, faults.values()))
            raise ValueError(
                f"{folder} has files that cannot be read. {lists} Or leave them out, with "
                f"`exclude=` for each name or pattern, such as {first!r}."
            )

    return FileTexts(True, read, skipped=tuple(skipped))


def _is_note(name: str) -> bool:
    """Whether the file is prose by its name, and not source code or data."""
    return suffix_of(Path(name)) in _NOTES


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
    """A document for each row or line.

    `usual` is the name that the texts' column often has, and `layout` has arguments of `Table`.
    """
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. Check the path.")
    if is_plain_text(path) and not column:
        if id_column:
            raise ValueError("A .txt file has no ids. If it is a table, name its `column=` too.")
        return _lines(path, layout.get("encoding"))
    if suffix_of(path) in _NOTES and not is_plain_text(path):
        raise ValueError(
            f"{path} is not a table. To take each line as a text, save it as .txt. An index reads "
            "files whole if you give it their folder."
        )
    from st_subspace.files.tables import Table

    expected = [column or usual, id_column or "id", *([] if column else ["text"])]
    table = Table(path, expected, **layout)
    key = table.require(id_column) if id_column else table.find_first(_IDS)
    usual = usual if table.find(usual) else "text"
    (column,) = table.text_columns([column] if column else None, [usual], besides=key)
    return _rows(table, column, key if ids else None, metadata)


def with_progress(documents: Iterator[FileText], count: int) -> Iterator[FileText]:
    """The bar starts with the first document, and so after the model has loaded."""
    from tqdm import tqdm

    yield from tqdm(documents, total=count, unit="text", delay=0.5)


def _find_notes(folder: Path, new: Patterns, earlier: Patterns) -> tuple[list[str], list[str]]:
    """The relative paths to read, and those skipped. Hidden and excluded ones are in neither."""
    root, (include, exclude), used = folder.resolve(), earlier.joined(new), set[str]()

    def fail(error: OSError) -> None:  # or the files of an unreadable folder would seem deleted
        raise error

    def matches(paths: Collection[Path], patterns: Collection[str]) -> bool:
        matching = [one for one in patterns if any(_matches(path, one) for path in paths)]
        used.update(matching)
        return bool(matching)

    def is_wanted(path: Path) -> bool:
        return not matches([path], exclude) and not path.name.startswith(_HIDDEN)

    def is_read(path: Path) -> bool:
        return matches([path, *path.parents][:-1], include) or _is_note(path.name)

    def leads_away(link: Path) -> bool:
        target = Path(os.path.realpath(link))  # unlike `resolve`, this takes a loop of links
        if not target.is_relative_to(root):
            return True
        inside = target.relative_to(root)
        return not all(map(is_wanted, [inside, *inside.parents][:-1]))

    notes: list[str] = []
    links: list[str] = []
    others: list[str] = []
    for parent, folders, files in os.walk(folder, onerror=fail):
        here = Path(parent).relative_to(folder)
        files += [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if is_wanted(here / name)]
        for relative in filter(is_wanted, (here / name for name in files)):
            name, path = relative.as_posix(), folder / relative
            if path.is_symlink() and leads_away(path):
                links.append(name)
            elif path.is_file() and is_read(relative):
                notes.append(name)
            else:
                others.append(name)
    if links:
        warnings.warn(
            f"Skipped the links that lead outside {folder}, or to what is hidden or excluded: "
            f"{_listed(links)}. To index such a text, copy it into the folder.",
            stacklevel=2,
        )
    if others:
        kinds = Counter(Path(name).suffix.lower() or "without an extension" for name in others)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(_MOST_LISTED))
        warnings.warn(
            f"Left out {len(others):,} of the entries of {folder}: {counts}. Only "
            f"{', '.join(_NOTES)} files are read, and links to folders are not followed. To read "
            "other text files, pass `include=` a pattern such as '*.py'.",
            stacklevel=2,
        )
    for name, own, old in zip(Patterns._fields, new, earlier, strict=True):
        if unused := set(own) - used - set(old):
            warnings.warn(
                f"Nothing in {folder} matches `{name}=` {_listed(unused)}. Give a name, or a path "
                "within that folder.",
                stacklevel=2,
            )
    if broken := list(filter(broken_character, notes)):
        raise ValueError(f"These names in {folder} are not UTF-8: {_listed(broken)}. Rename them.")
    return sorted(notes), sorted(links + others)


def _matches(path: Path, pattern: str) -> bool:
    """By its name or its relative path. A name such as `a[1].md` also stands for itself."""
    pattern = Path(pattern).as_posix()  # without ./ before it or / after it
    return any(n == pattern or fnmatchcase(n, pattern) for n in (path.name, path.as_posix()))


class _UnreadableError(Exception):
    """What is wrong with a note, and the remedy, worded to head a list of such files."""


def _read_note(path: Path, encoding: str) -> str:
    try:
        with open_bytes(path) as raw, io.TextIOWrapper(raw, encoding, newline="") as file:
            text = file.read(MAX_ROW_CHARACTERS + 1)
        if "\0" in text:  # as in UTF-16 without a BOM
            raise UnicodeError
    except UnicodeError:
        raise _UnreadableError(f"These are not {encoding} text, so save them as that") from None
    except ValueError:
        raise _UnreadableError("These are cut short or damaged, so pack them again") from None
    except LookupError:
        raise ValueError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from None
    if len(text) > MAX_ROW_CHARACTERS:
        raise _UnreadableError(
            f"These are longer than the limit of {MAX_ROW_CHARACTERS:,} characters, so split them"
        )
    return text.removeprefix(BOM)


def _listed(names: Collection[str]) -> str:
    shown, more = sorted(names)[:_MOST_LISTED], len(names) - _MOST_LISTED
    return ", ".join(map(repr, shown)) + (f" and {more:,} more" if more > 0 else "")


def _lines(path: Path, encoding: str | None) -> FileTexts:
    def read() -> Iterator[FileText]:
        lines = filter(str.strip, read_lines(path, encoding))
        return (FileText(None, line.rstrip("\r\n"), {}) for line in lines)

    first = list(islice(read(), 20))
    if len(first) > 1 and all("\t" in line.text.strip() for line in first):
        message = "looks like a table, but each line is one text. `column=` reads it as a table."
        warnings.warn(f"{path} {message}", stacklevel=2)
    return FileTexts(False, read)


def _rows(table: "Table", column: str, key: str | None, metadata: bool) -> FileTexts:
    from st_subspace.files.tables import plain

    def id_of(row: "Row") -> str | int | None:
        if not key:
            return None
        if not row.text(key).strip():
            raise ValueError(f"{row.place} has no id in {key!r}. Fill it or drop the row.")
        return cell if type(cell := plain(row.cells[key])) is int else row.text(key)

    # Spaces around a title are no part of it, unless they tell two columns apart.
    uses = Counter(map(str.strip, table.titles))
    names = {name: name.strip() if uses[name.strip()] == 1 else name for name in table.titles}
    fields = {name: names[name] for name in names if metadata and name not in (key, column)}

    def read() -> Iterator[FileText]:
        for row in table:
            cells = {
                fields[name]: cell.strip() if isinstance(cell, str) else _json_value(plain(cell))
                for name, cell in row.cells.items()
                if name in fields and (table.titles[name] or cell != "")  # a trailing separator
            }
            yield FileText(id_of(row), row.text(column), cells)

    return FileTexts(bool(key), read, names[column])


def _json_value(value: Any) -> Any:
    """What JSON cannot hold exactly becomes text, so that no cell stops the job or is rounded."""
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None if math.isnan(value) else str(value)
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
