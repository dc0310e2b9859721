"""Keep an index in step with a file or folder: what that holds now, and what it put there before.

A source is checked before any model or database is loaded, so this module imports neither.
"""

import hashlib
import json
import os
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.files.documents import FileText, read_file, read_folder, with_progress
from st_subspace.files.staging import PathLike
from st_subspace.search.filters import RANGE_REMEDY, misleads_a_range, plain
from st_subspace.search.folder import part, read_manifest

if TYPE_CHECKING:
    from st_subspace.search.changes import Encode
    from st_subspace.search.table import Indexed, Snapshot
    from st_subspace.search.writing import Write

ORIGIN = "_indexed_from"  # in the metadata, so that it is written in one step with its document
SHEET = "_indexed_sheet"  # beside it, if one was named
PIPE = Path("-")
_AT_ONCE = 512


@dataclass(frozen=True)
class Synced:
    """How many documents a `sync` added, changed, left as they were, and deleted.

    Attributes:
        kept: The ids that have left the source, and were not pruned.
        skipped: The paths of a folder's links, and of its files of other kinds.
        excluded: The patterns in force for a folder, those of earlier calls among them.
    """

    added: int
    changed: int
    unchanged: int
    deleted: int
    kept: tuple[str | int, ...]
    skipped: tuple[str, ...]
    excluded: tuple[str, ...]


@dataclass
class Plan:
    """How a source's rows map onto an index."""

    ids: dict[int, str | int] = field(default_factory=dict)  # by row, for rows that have none
    held: set[int] = field(default_factory=set)  # rows that another source has put there already
    missing: list[str | int] = field(default_factory=list)  # indexed once, and now gone


class Source:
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
        exclude: str | Iterable[str] = (),
        reset_exclude: bool = False,
        prefix: str = "",
        prune: bool | None = None,
        moved_from: PathLike | Iterable[PathLike] = (),
        replace: bool = False,
        add: bool = False,
        encoding: str | None = None,
        **table: Any,
    ) -> None:
        original = original or path
        places = [moved_from] if isinstance(moved_from, str | os.PathLike) else list(moved_from)
        patterns = [exclude] if isinstance(exclude, str) else list(exclude)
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

        self._index_folder, self._prefix = index_folder.resolve(), prefix
        self._replace, self._add, self._sheet = replace, add, table.get("sheet")
        self._prune = self.is_folder if prune is None else prune
        self._origins = [self._origin_of(Path(place)) for place in (original, *places)]
        self._stamp = {ORIGIN: self._origins[0]} | ({SHEET: self._sheet} if self._sheet else {})
        has_index = part(index_folder, "json").exists()
        stored = read_manifest(index_folder).get("excluded", {}) if has_index else {}
        self._excluded_before = self._patterns_in(stored)
        remembered = [] if reset_exclude else self._excluded_before
        self._excluded = list(dict.fromkeys([*remembered, *patterns]))

        if self.is_folder:
            _refuse_table_arguments(path, ids, table)
            self._documents = read_folder(path, encoding, self._excluded, optional=remembered)
        elif patterns or reset_exclude:
            raise ValueError(f"`exclude=` is for the files of a folder, and {self.name} is none.")
        else:
            self._documents = read_file(path, ids=ids, metadata=True, encoding=encoding, **table)
        self.has_ids = self._documents.has_ids
        if prefix and not self.has_ids:
            raise ValueError(f"`prefix=` goes before ids, and {self.name} has none. Leave it out.")
        self._last_rows: dict[Any, int] = {}
        self._outdated: dict[int, Any] = {}  # the ids of rows that a later row replaces
        self._rows = 0
        self._survey(keep_repeats=add)
        # An empty source is more often a mistake, such as a drive that is not mounted, than a wish.
        if not self._rows and not (has_index and prune):
            remedy = "a folder with .txt or .md files" if self.is_folder else "a file with rows"
            if has_index and not add:
                remedy += ". To remove all that came from it, pass `prune=True`"
            raise ValueError(f"{self.name} has no texts. Give {remedy}.")

    def sync(self, write: "Write", encode: "Encode", show_progress_bar: bool) -> Synced:
        """The ids are checked against the very state that `write` changes."""
        from st_subspace.search import changes
        from st_subspace.search.entries import Entry

        self._remember_patterns(write)
        only_appends = self._add or not write.next_position
        plan = Plan() if only_appends else self._plan(write.before)
        documents = self._to_write(plan)
        if show_progress_bar:
            documents = with_progress(documents, len(self) - len(plan.held))
        entries = (Entry(name, text, plain(metadata), None) for name, text, metadata in documents)
        if only_appends:
            changes.add(write, entries, encode)
            done = changes.Changes(added=len(self), changed=0, unchanged=0, deleted=0)
        else:
            done = changes.upsert(write, entries, encode, plan.missing if self._prune else [])
        kept = () if self._prune else tuple(plan.missing)
        if kept:
            warnings.warn(
                f"The index keeps {counted(len(kept))} that {self.name} no longer has, such as "
                f"{kept[0]!r}. To remove them, pass `prune=True`.",
                stacklevel=2,
            )
        return Synced(
            added=done.added,
            changed=done.changed,
            unchanged=done.unchanged + len(plan.held),
            deleted=done.deleted,
            kept=kept,
            skipped=self._documents.skipped,
            excluded=tuple(self._excluded),
        )

    def _patterns_in(self, excluded: Mapping[str, list[str]]) -> list[str]:
        return [pattern for origin in self._origins for pattern in excluded.get(origin, [])]

    def _remember_patterns(self, write: "Write") -> None:
        if self._patterns_in(write.excluded) != self._excluded_before:
            raise BlockingIOError(f"Another writer changed what {self.name} excludes. Try again.")
        for origin in self._origins:
            write.excluded.pop(origin, None)
        if self._excluded:
            write.excluded[self._origins[0]] = self._excluded

    def _survey(self, keep_repeats: bool) -> None:
        has_text, odd_cell = False, None
        contents: dict[Any, bytes] = {}
        clashes = []
        for row, (name, text, metadata) in enumerate(self._read()):
            self._rows += 1
            has_text = has_text or bool(text.strip())
            odd_cell = odd_cell or (None if self.is_folder else _odd_cell(metadata))
            if self.has_ids and not keep_repeats:
                if name in self._last_rows:
                    self._outdated[self._last_rows[name]] = name
                self._last_rows[name] = row
                if contents.setdefault(name, content := _digest(text, metadata)) != content:
                    clashes.append(name)
        if self._rows and not has_text:
            raise ValueError(f"Every text of {self.name} is blank. Name the texts' `column=`.")
        if odd_cell:
            warnings.warn(
                f"{self.name} has {odd_cell}, which a range of `where=` takes for text. "
                f"{RANGE_REMEDY} if you need ranges.",
                stacklevel=2,
            )
        if clashes and not self._replace:
            raise ValueError(
                f"{self.name} repeats ids in rows that differ, such as {clashes[0]!r}. To keep "
                "every row, pass `ids=False` or another `id_column=`. To keep the last row of each "
                "id, pass `replace=True`."
            )

    def __len__(self) -> int:
        return self._rows - len(self._outdated)

    def _to_write(self, plan: Plan) -> Iterator[FileText]:
        for row, (name, text, metadata) in enumerate(self._read()):
            if row not in self._outdated and row not in plan.held:
                yield FileText(plan.ids.get(row, name), text, metadata | self._stamp)

    def _plan(self, index: "Snapshot") -> Plan:
        return self._match_ids(index) if self.has_ids else self._match_texts(index)

    def _read(self) -> Iterator[FileText]:
        for document in self._documents.read():
            for name in document.metadata.keys() & {ORIGIN, SHEET}:
                raise ValueError(f"The index needs the name {name!r}. Rename that column.")
            yield document._replace(id=f"{self._prefix}{document.id}") if self._prefix else document

    def _origin_of(self, path: Path) -> str:
        """As seen from the index, so that the two can move together."""
        if path == PIPE:
            return str(path)
        return Path(os.path.relpath(path.resolve(), self._index_folder)).as_posix()

    def _is_other_column(self, metadata: Mapping[str, Any]) -> bool:
        """A stored row that has our texts' column as metadata took its text from another."""
        column = self._documents.column
        return column is not None and metadata.get(column) is not None

    def _match_ids(self, index: "Snapshot") -> Plan:
        with warnings.catch_warnings(action="ignore"):  # an index may lack these fields
            where = {ORIGIN: self._origins, SHEET: self._sheet}
            if column := self._documents.column:
                where[column] = None  # see `_is_other_column`
            conditions = index.conditions(where)
        own = Counter([] if self.is_piped else index.ids(conditions))  # pipes all look alike
        # Counted, since an id may be stored twice, and a write to it reaches every copy.
        foreign = Counter(index.ids([])) - own
        if not self._replace:
            self._refuse_taken(index, [name for name in foreign if name in self._last_rows])
        gone = [name for name in own if name not in self._last_rows]
        if shared := [name for name in gone if name in foreign]:
            warnings.warn(
                f"{len(shared):,} of the ids that have left {self.name}, such as {shared[0]!r}, "
                "stay in the index, since other documents have them too. Deleting removes both.",
                stacklevel=2,
            )
        return Plan(missing=[name for name in gone if name not in foreign])

    def _refuse_taken(self, index: "Snapshot", ids: list[str | int]) -> None:
        """Another pipe, or another sheet of the same file, may repeat a document unchanged."""
        if not ids:
            return
        wanted = set(ids)
        rows = {name: _digest(*content) for name, *content in self._read() if name in wanted}
        taken: dict[str | int, tuple[Any, Any]] = {}
        for record in _records(index, ids):
            origin, sheet, metadata = _unstamped(record.metadata)
            is_same = rows[record.id] == _digest(record.text, metadata)
            if origin in self._origins and self._is_other_column(metadata):
                raise ValueError(
                    f"The index has the ids of {self.name}, such as {record.id!r}, with the texts "
                    f"of another column than {self._documents.column!r}. To keep both, pass "
                    "`prefix='new/'`. To write over those documents, pass `replace=True`."
                )
            is_own = sheet == self._sheet and not self.is_piped
            if origin not in self._origins or not (is_same or is_own):
                taken.setdefault(record.id, (origin, sheet))
        if not taken:
            return
        name, (origin, sheet) = next(iter(taken.items()))
        hint = ""
        if not isinstance(origin, str):
            other = "Python, or a source that was not recorded"
        elif origin == str(PIPE):
            other = "an earlier pipe"
        elif origin in self._origins:
            other = f"the sheet {sheet!r}" if sheet else "a run without `sheet=`"
        else:
            other = os.path.normpath(self._index_folder / origin)
            if not self.is_piped:
                hint = (
                    f" If it is the same source in a new place, pass `moved_from={other!r}` once."
                )
        raise ValueError(
            f"The index has {len(taken):,} of the ids of {self.name} already, such as {name!r}, "
            f"which came from {other}. To keep both, pass `prefix='new/'`. To write "
            f"over those documents, pass `replace=True`.{hint}"
        )

    def _match_texts(self, index: "Snapshot") -> Plan:
        """Positions shift when a line is inserted, so a row without an id is known by its text."""
        copies = Counter(index.ids([]))
        own: defaultdict[bytes, deque[str | int]] = defaultdict(deque)
        unclaimed: defaultdict[bytes, deque[str | int]] = defaultdict(deque)
        others: Counter[bytes] = Counter()
        for record in _records(index, list(copies)):
            name, text = record.id, record.text
            origin, sheet, metadata = _unstamped(record.metadata)
            is_alone = copies[name] == 1  # or a write to this id would reach the other copies
            is_ours = is_alone and origin in self._origins and not self._is_other_column(metadata)
            if is_ours and sheet == self._sheet and not self.is_piped:
                own[_digest(text)].append(name)
            elif is_ours and not sheet:  # perhaps from this sheet, when it was not named
                unclaimed[_digest(text, metadata)].append(name)
            else:
                others[_digest(text, metadata)] += 1
        plan = Plan()
        # Past every position so far, so that a deleted row's number does not go to another text.
        positions = index.manifest["next_position"]
        unused = count(max([positions, *(n + 1 for n in copies if isinstance(n, int))]))
        for row, (_, text, metadata) in enumerate(self._read()):
            by_text, whole = _digest(text), _digest(text, metadata)
            if names := own.get(by_text) or unclaimed.get(whole):
                plan.ids[row] = names.popleft()
            elif others[whole]:
                others[whole] -= 1
                plan.held.add(row)
            else:
                plan.ids[row] = next(unused)
        plan.missing = [name for names in own.values() for name in names]
        return plan


def counted(documents: int) -> str:
    return "1 document" if documents == 1 else f"{documents:,} documents"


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


def _unstamped(metadata: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """A stored document's origin, its sheet, and the rest of its metadata."""
    rest = dict(metadata)
    return rest.pop(ORIGIN, None), rest.pop(SHEET, None), rest


def _odd_cell(metadata: dict[str, Any]) -> str | None:
    texts = ((name, cell) for name, cell in metadata.items() if isinstance(cell, str))
    return next((f"{cell!r} in {name!r}" for name, cell in texts if misleads_a_range(cell)), None)


def _records(index: "Snapshot", ids: list[str | int]) -> Iterator["Indexed"]:
    for start in range(0, len(ids), _AT_ONCE):
        some = ids[start : start + _AT_ONCE]
        found = index.records(some)
        yield from (record for name in some for record in found[name])


def _digest(*content: Any) -> bytes:
    return hashlib.blake2b(json.dumps(content, sort_keys=True).encode(), digest_size=16).digest()
