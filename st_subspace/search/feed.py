"""What a file or folder offers to an index, read and checked.

That happens before any model or database is loaded, so this module imports neither.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from st_subspace.files.documents import FileText, Patterns, read_file, read_folder
from st_subspace.passages.markup import as_markup
from st_subspace.saving.staging import PathLike
from st_subspace.search.filters import RANGE_REMEDY, misleads_a_range
from st_subspace.search.folder import part, read_manifest

ORIGIN = "_indexed_from"  # in the metadata, so that it is written in one step with its document
SHEET = "_indexed_sheet"  # beside it, if one was named
PIPE = Path("-")


class Feed:
    """The documents of a file, a sheet, a folder or a `PIPE`, which have all been checked.

    The keywords are those of `SubspaceIndex.sync`. If `path` is a copy, it stands for `original`.
    """

    def __init__(
        self,
        path: Path,
        index_folder: Path,
        *,
        original: Path | None = None,
        ids: bool = True,
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        reset_patterns: bool = False,
        prefix: str = "",
        markup: str | None = None,
        prune: bool | None = None,
        moved_from: PathLike | Iterable[PathLike] = (),
        replace: bool = False,
        add: bool = False,
        encoding: str | None = None,
        **table: Any,
    ) -> None:
        original = original or path
        places = [moved_from] if isinstance(moved_from, str | os.PathLike) else list(moved_from)
        patterns = Patterns(*((p,) if isinstance(p, str) else tuple(p) for p in (include, exclude)))
        self.is_piped, self.is_folder = original == PIPE, path.is_dir()
        self.name = "standard input" if self.is_piped else str(original)
        if not path.exists():
            raise FileNotFoundError(f"{path} is not a file or a folder. Check the path.")
        if add and (prune or places or replace):
            raise ValueError(
                "`prune=`, `moved_from=` and `replace=` are for an update, without `add=True`."
            )
        if prune and self.is_piped:
            raise ValueError("`prune=` cannot tell one pipe from another. Save the rows as a file.")

        self.index_folder, self._prefix = index_folder.resolve(), prefix
        self.replace, self.add, self.sheet = replace, add, table.get("sheet")
        self.markup = as_markup(markup)
        self.prune = self.is_folder if prune is None else prune
        self.must_ask_to_prune = prune is None and not self.is_folder
        has_index = part(index_folder, "json").exists()
        manifest: Mapping[str, Any] = read_manifest(index_folder) if has_index else {}
        self.source = original if self.is_piped else original.resolve()
        self._recorded_paths: dict[str, str] = manifest.get("sources", {})
        # New documents get the first origin. The others are this source's earlier names.
        self.origins = [name for path in (original, *places) for name in self._origins_of(path)]
        stored = manifest.get("patterns", {})
        if replace:
            self.recognize_moved(stored)
        self.stamp = {ORIGIN: self.origins[0]} | ({SHEET: self.sheet} if self.sheet else {})
        self.patterns_before = self.patterns_in(stored)
        remembered = Patterns() if reset_patterns else self.patterns_before
        self.patterns = remembered.joined(patterns)

        if self.is_folder:
            _refuse_table_arguments(path, ids, table)
            self.documents = read_folder(path, encoding, patterns, remembered)
        elif any(patterns) or reset_patterns:
            name = "include" if patterns.include else "exclude"
            raise ValueError(f"`{name}=` is for the files of a folder, and {self.name} is none.")
        else:
            self.documents = read_file(path, ids=ids, metadata=True, encoding=encoding, **table)
        self.has_ids = self.documents.has_ids
        if prefix and not self.has_ids:
            raise ValueError(f"`prefix=` goes before ids, and {self.name} has none. Leave it out.")
        self.last_rows: dict[Any, int] = {}
        self.outdated: dict[int, Any] = {}  # the ids of rows that a later row replaces
        self._rows = 0
        self._survey(keep_repeats=add)
        # An empty source is more often a mistake, such as a drive that is not mounted, than a wish.
        if not self._rows and not (has_index and prune):
            remedy = "a folder with .txt or .md files" if self.is_folder else "a file with rows"
            if has_index and not add:
                remedy += ". To remove all that came from it, pass `prune=True`"
            raise ValueError(f"{self.name} has no texts. Give {remedy}.")

    def patterns_in(self, stored: Mapping[str, list[list[str]]]) -> Patterns:
        patterns = (Patterns(*map(tuple, stored.get(origin, ()))) for origin in self.origins)
        return reduce(Patterns.joined, patterns)

    def path_of(self, origin: str) -> str:
        """Return the last known path of a source."""
        return self._recorded_paths.get(origin) or self._relative_to_index(origin)

    def has_vanished(self, origin: str) -> bool:
        """Tell whether another source of the index is no longer on the disk."""
        if self.is_piped or origin == str(PIPE) or origin in self.origins:
            return False
        return not any(map(os.path.exists, (self.path_of(origin), self._relative_to_index(origin))))

    def recognize_moved(self, origins: Iterable[str]) -> None:
        """Adopt the origins that named this source before the index was moved.

        This is for an index that has no current record of the source's absolute path. Moving an
        index breaks the leading `..` parts of an origin, but the rest still ends the source's path.
        """
        for origin in filter(self.has_vanished, origins):
            has_stayed = self._recorded_paths.get(origin) == self._relative_to_index(origin)
            ending = tuple(name for name in Path(origin).parts if name != os.pardir)
            if not has_stayed and self.source.parts[-len(ending) :] == ending:
                self.origins.append(origin)

    def _relative_to_index(self, origin: str) -> str:
        return os.path.normpath(self.index_folder / origin)

    def _survey(self, keep_repeats: bool) -> None:
        has_text, odd_cell = False, None
        contents: dict[Any, bytes] = {}
        clashes = []
        for row, (name, text, metadata) in enumerate(self.read()):
            self._rows += 1
            has_text = has_text or bool(text.strip())
            odd_cell = odd_cell or (None if self.is_folder else _odd_cell(metadata))
            if self.has_ids and not keep_repeats:
                if name in self.last_rows:
                    self.outdated[self.last_rows[name]] = name
                self.last_rows[name] = row
                if contents.setdefault(name, content := digest(text, metadata)) != content:
                    clashes.append(name)
        if self._rows and not has_text:
            raise ValueError(f"Every text of {self.name} is blank. Name the texts' `column=`.")
        if odd_cell:
            warnings.warn(
                f"{self.name} has {odd_cell}, which a range of `where=` takes for text. "
                f"{RANGE_REMEDY} if you need ranges.",
                stacklevel=2,
            )
        if clashes and not self.replace:
            raise ValueError(
                f"{self.name} repeats ids in rows that differ, such as {clashes[0]!r}. To keep "
                "every row, pass `ids=False` or another `id_column=`. To keep the last row of each "
                "id, pass `replace=True`."
            )

    def __len__(self) -> int:
        return self._rows - len(self.outdated)

    def read(self) -> Iterator[FileText]:
        for document in self.documents.read():
            for name in document.metadata.keys() & {ORIGIN, SHEET}:
                raise ValueError(f"The index needs the name {name!r}. Rename that column.")
            yield document._replace(id=f"{self._prefix}{document.id}") if self._prefix else document

    def _origins_of(self, path: PathLike) -> list[str]:
        """Return the values of `ORIGIN` that documents from `path` may have.

        An origin is relative to the index, so that the two can move together. The recorded
        absolute path finds the source when the index has moved alone.
        """
        if Path(path) == PIPE:
            return [str(PIPE)]
        absolute = str(Path(path).resolve())
        relative = Path(os.path.relpath(absolute, self.index_folder)).as_posix()
        earlier = [name for name, recorded in self._recorded_paths.items() if recorded == absolute]
        if earlier and relative in self._recorded_paths.keys() - earlier:
            return earlier  # the move has given this source the relative path of another
        return [relative, *earlier]


def _refuse_table_arguments(folder: Path, ids: bool, table: Mapping[str, Any]) -> None:
    given = [f"{name}=" for name, value in table.items() if value and name != "header"]
    if not table.get("header", True):
        given.append("header=False")
    if not ids:
        given.append("ids=False")
    if given:
        raise ValueError(
            f"`{given[0]}` is for tables, and {folder} is a folder, whose files are known by "
            "their paths. Leave it out, or give the table's own path."
        )


def _odd_cell(metadata: dict[str, Any]) -> str | None:
    texts = ((name, cell) for name, cell in metadata.items() if isinstance(cell, str))
    return next((f"{cell!r} in {name!r}" for name, cell in texts if misleads_a_range(cell)), None)


def digest(*content: Any) -> bytes:
    return hashlib.blake2b(json.dumps(content, sort_keys=True).encode(), digest_size=16).digest()
