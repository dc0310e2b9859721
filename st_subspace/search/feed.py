"""Read and check the documents of a file or folder that is to be indexed.

The check comes before any model or database is loaded, so this module imports neither.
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

# These metadata fields record a document's origin, which is its source's path relative to the
# index, and its Excel sheet. As metadata, they are written in the same step as the document.
ORIGIN = "_indexed_from"
SHEET = "_indexed_sheet"
PIPE = Path("-")  # stands for standard input


class Feed:
    """The checked documents of a source: a file, an Excel sheet, a folder or standard input.

    The keywords are those of `SubspaceIndex.sync`. If `path` is a temporary copy, such as of
    standard input, `original` is the path to record and to name in messages.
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
        **table_options: Any,
    ) -> None:
        original = original or path
        old_paths = _as_tuple(moved_from)
        patterns = Patterns(_as_tuple(include), _as_tuple(exclude))
        self.is_piped = original == PIPE
        self.is_folder = path.is_dir()
        self.name = "standard input" if self.is_piped else str(original)
        if not path.exists():
            raise FileNotFoundError(f"{path} is not a file or a folder. Check the path.")
        if add and (prune or old_paths or replace):
            raise ValueError(
                "`prune=`, `moved_from=` and `replace=` are for an update, without `add=True`."
            )
        if prune and self.is_piped:
            raise ValueError("`prune=` cannot tell one pipe from another. Save the rows as a file.")

        self.index_folder = index_folder.resolve()
        self._prefix = prefix
        self.replace = replace
        self.add = add
        self.sheet = table_options.get("sheet")
        self.markup = as_markup(markup)
        self.prune = self.is_folder if prune is None else prune
        self.must_ask_to_prune = prune is None and not self.is_folder
        has_index = part(index_folder, "json").exists()
        manifest: Mapping[str, Any] = read_manifest(index_folder) if has_index else {}
        self.source = original if self.is_piped else original.resolve()
        self._recorded_paths: dict[str, str] = manifest.get("sources", {})
        # New documents get the first origin. The others are this source's earlier names.
        self.origins = self._origins_of(original)
        for old_path in old_paths:
            self.origins += self._origins_of(old_path)
        stored_patterns = manifest.get("patterns", {})
        if replace:
            self.recognize_moved(stored_patterns)
        self.origin_metadata = {ORIGIN: self.origins[0]}
        if self.sheet:
            self.origin_metadata[SHEET] = self.sheet
        self.patterns_before = self.patterns_in(stored_patterns)
        remembered = Patterns() if reset_patterns else self.patterns_before
        self.patterns = remembered.joined(patterns)

        if self.is_folder:
            _refuse_table_arguments(path, ids, table_options)
            self.documents = read_folder(path, encoding, patterns, remembered)
        elif any(patterns) or reset_patterns:
            name = "include" if patterns.include else "exclude"
            raise ValueError(f"`{name}=` is for the files of a folder, and {self.name} is none.")
        else:
            self.documents = read_file(
                path, ids=ids, metadata=True, encoding=encoding, **table_options
            )
        self.has_ids = self.documents.has_ids
        if prefix and not self.has_ids:
            raise ValueError(f"`prefix=` goes before ids, and {self.name} has none. Leave it out.")
        self.last_rows: dict[Any, int] = {}  # the number of each id's last row
        self.outdated: dict[int, Any] = {}  # the id, by row, of rows that a later row replaces
        self._row_count = 0
        self._check_rows(keep_repeats=add)
        # An empty source is usually a mistake, such as an unmounted drive, so it is refused.
        if not self._row_count and not (has_index and prune):
            remedy = "a folder with .txt or .md files" if self.is_folder else "a file with rows"
            if has_index and not add:
                remedy += ". To remove all that came from it, pass `prune=True`"
            raise ValueError(f"{self.name} has no texts. Give {remedy}.")

    def patterns_in(self, stored: Mapping[str, list[list[str]]]) -> Patterns:
        """Return this source's include and exclude patterns, among those of a manifest."""
        patterns = (Patterns(*map(tuple, stored.get(origin, ()))) for origin in self.origins)
        return reduce(Patterns.joined, patterns)

    def path_of(self, origin: str) -> str:
        """Return the last known absolute path of the source that has this origin."""
        return self._recorded_paths.get(origin) or self._relative_to_index(origin)

    def has_vanished(self, origin: str) -> bool:
        """Return whether `origin` names another source, which is no longer on the disk."""
        if self.is_piped or origin == str(PIPE) or origin in self.origins:
            return False
        return not any(map(os.path.exists, (self.path_of(origin), self._relative_to_index(origin))))

    def recognize_moved(self, origins: Iterable[str]) -> None:
        """Add to `self.origins` those of `origins` that named this source before the index moved.

        This is needed when the manifest has no current record of the source's absolute path. Moving
        an index breaks the leading `..` parts of an origin, but the source's path still ends with
        the other parts.
        """
        for origin in filter(self.has_vanished, origins):
            recorded_path = self._recorded_paths.get(origin)
            index_has_not_moved = recorded_path == self._relative_to_index(origin)
            ending = tuple(name for name in Path(origin).parts if name != os.pardir)
            if not index_has_not_moved and self.source.parts[-len(ending) :] == ending:
                self.origins.append(origin)

    def _relative_to_index(self, origin: str) -> str:
        """Resolve a path that is stored relative to the index's folder."""
        return os.path.normpath(self.index_folder / origin)

    def _check_rows(self, keep_repeats: bool) -> None:
        """Read all rows to count them and note repeated ids, and report problems with them.

        It raises if every text is blank, or if differing rows share an id and neither
        `keep_repeats` nor `self.replace` allows that.
        """
        has_text, misleading_cell = False, None
        digests: dict[Any, bytes] = {}
        clashing_ids = []
        for row, (document_id, text, metadata) in enumerate(self.read()):
            self._row_count += 1
            has_text = has_text or bool(text.strip())
            if not misleading_cell and not self.is_folder:
                misleading_cell = _misleading_cell(metadata)
            if self.has_ids and not keep_repeats:
                if document_id in self.last_rows:
                    self.outdated[self.last_rows[document_id]] = document_id
                self.last_rows[document_id] = row
                row_digest = digest(text, metadata)
                if digests.setdefault(document_id, row_digest) != row_digest:
                    clashing_ids.append(document_id)
        if self._row_count and not has_text:
            raise ValueError(f"Every text of {self.name} is blank. Name the texts' `column=`.")
        if misleading_cell:
            warnings.warn(
                f"{self.name} has {misleading_cell}, which a range of `where=` takes for text. "
                f"{RANGE_REMEDY} if you need ranges.",
                stacklevel=2,
            )
        if clashing_ids and not self.replace:
            raise ValueError(
                f"{self.name} repeats ids in rows that differ, such as {clashing_ids[0]!r}. To "
                "keep every row, pass `ids=False` or another `id_column=`. To keep the last row of "
                "each id, pass `replace=True`."
            )

    def __len__(self) -> int:
        """Return the number of rows, excluding those replaced by a later row with their id."""
        return self._row_count - len(self.outdated)

    def read(self) -> Iterator[FileText]:
        """Yield each row's id, text and metadata, with the prefix added to the id."""
        for document in self.documents.read():
            for name in (ORIGIN, SHEET):
                if name in document.metadata:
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


def _refuse_table_arguments(folder: Path, ids: bool, table_options: Mapping[str, Any]) -> None:
    """Raise if an argument that only applies to tables was given for a folder."""
    arguments = [f"{name}=" for name, value in table_options.items() if value and name != "header"]
    if not table_options.get("header", True):
        arguments.append("header=False")
    if not ids:
        arguments.append("ids=False")
    if arguments:
        raise ValueError(
            f"`{arguments[0]}` is for tables, and {folder} is a folder, whose files are known by "
            "their paths. Leave it out, or give the table's own path."
        )


def _as_tuple(values: Any) -> tuple[Any, ...]:
    """Convert a list of strings or paths, or a single string or path, to a tuple."""
    return (values,) if isinstance(values, str | os.PathLike) else tuple(values)


def _misleading_cell(metadata: dict[str, Any]) -> str | None:
    """Describe the first value, such as "1,250", that a range would wrongly compare as text."""
    for field, value in metadata.items():
        if isinstance(value, str) and misleads_a_range(value):
            return f"{value!r} in {field!r}"
    return None


def digest(*content: Any) -> bytes:
    """Return a 16-byte hash of JSON values, which ignores the order of keys."""
    return hashlib.blake2b(json.dumps(content, sort_keys=True).encode(), digest_size=16).digest()
