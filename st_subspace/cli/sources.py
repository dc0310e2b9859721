"""A file or folder as a source of an index: what it holds now, and what it put there before."""

import hashlib
import json
import os
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli.conditions import RANGE_REMEDY, misleads_a_range
from st_subspace.cli.documents import Document, Documents

if TYPE_CHECKING:
    from st_subspace.search.index import SubspaceIndex

ORIGIN = "_indexed_from"  # in the metadata, so that it is written in one step with its document
SHEET = "_indexed_sheet"  # beside it, if one was named
PIPE = Path("-")
_AT_ONCE = 512


@dataclass
class Plan:
    """How a source's rows map onto an index."""

    ids: dict[int, str | int] = field(default_factory=dict)  # by row, for rows that have none
    held: set[int] = field(default_factory=set)  # rows that another source has put there already
    missing: list[str | int] = field(default_factory=list)  # indexed once, and now gone


class Source:
    """The documents of a file, a sheet, a folder or a `PIPE`, which have all been checked."""

    def __init__(
        self,
        path: Path,
        documents: Documents,
        index_folder: Path,
        *,
        sheet: str | None = None,
        prefix: str = "",
        moved_from: Iterable[Path] = (),
        keep_repeats: bool = False,
        replace: bool = False,
    ) -> None:
        """Only with `replace` may a row write over another document that has its id."""
        self.is_piped = path == PIPE
        self.is_folder = not self.is_piped and path.is_dir()
        self.name = "standard input" if self.is_piped else str(path)
        self._index_folder, self._prefix, self._sheet = index_folder.resolve(), prefix, sheet
        self._origins = [self._origin_of(place) for place in (path, *moved_from)]
        self._stamp = {ORIGIN: self._origins[0]} | ({SHEET: sheet} if sheet else {})
        self._documents, self._replace = documents, replace
        self.has_ids = self._documents.has_ids
        if self._prefix and not self.has_ids:
            raise ValueError(f"--prefix goes before ids, and {self.name} has none. Leave it out.")
        self._last_rows: dict[Any, int] = {}
        self._outdated: dict[int, Any] = {}  # the ids of rows that a later row replaces
        self._rows = 0
        self._survey(keep_repeats)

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
            raise ValueError(f"Every text of {self.name} is blank. Name the texts' --column.")
        if odd_cell:
            warnings.warn(
                f"{self.name} has {odd_cell}, which a range of --where takes for text. "
                f"{RANGE_REMEDY} if you need ranges.",
                stacklevel=2,
            )
        if clashes and not self._replace:
            raise ValueError(
                f"{self.name} repeats ids in rows that differ, such as {clashes[0]!r}. To keep "
                "every row, pass --no-ids or another --id-column. To keep the last row of each "
                "id, pass --replace."
            )

    def __len__(self) -> int:
        return self._rows - len(self._outdated)

    def documents(self, plan: Plan) -> Iterator[Document]:
        for row, (name, text, metadata) in enumerate(self._read()):
            if row not in self._outdated and row not in plan.held:
                yield Document(plan.ids.get(row, name), text, metadata | self._stamp)

    def plan(self, index: "SubspaceIndex") -> Plan:
        return self._match_ids(index) if self.has_ids else self._match_texts(index)

    def _read(self) -> Iterator[Document]:
        for document in self._documents.read():
            for name in document.metadata.keys() & {ORIGIN, SHEET}:
                raise ValueError(f"The index needs the name {name!r}. Rename that column.")
            yield document._replace(id=f"{self._prefix}{document.id}") if self._prefix else document

    def _origin_of(self, path: Path) -> str:
        """As seen from the index, so that the two can move together."""
        if path == PIPE:
            return str(path)
        return Path(os.path.relpath(path.resolve(), self._index_folder)).as_posix()

    def _match_ids(self, index: "SubspaceIndex") -> Plan:
        with warnings.catch_warnings(action="ignore"):  # an index may lack these fields
            where = {ORIGIN: self._origins, SHEET: self._sheet}
            own = Counter([] if self.is_piped else index.ids(where=where))  # pipes all look alike
        # Counted, since an id may be stored twice, and a write to it reaches every copy.
        foreign = Counter(index.ids()) - own
        if not self._replace:
            self._refuse_taken(index, [name for name in foreign if name in self._last_rows])
        gone = [name for name in own if name not in self._last_rows]
        if shared := [name for name in gone if name in foreign]:
            warnings.warn(
                f"{len(shared):,} of the ids that have left {self.name}, such as {shared[0]!r}, "
                "stay in the index, since other documents have them too. --delete removes both.",
                stacklevel=2,
            )
        return Plan(missing=[name for name in gone if name not in foreign])

    def _refuse_taken(self, index: "SubspaceIndex", ids: list[str | int]) -> None:
        """Another pipe, or another sheet of the same file, may repeat a document unchanged."""
        if not ids:
            return
        wanted = set(ids)
        rows = {name: _digest(*content) for name, *content in self._read() if name in wanted}
        taken: dict[str | int, tuple[Any, Any]] = {}
        for record in _records(index, ids):
            origin, sheet, metadata = _unstamped(record["metadata"])
            is_same = rows[record["id"]] == _digest(record["text"], metadata)
            is_own = sheet == self._sheet and not self.is_piped
            if origin not in self._origins or not (is_same or is_own):
                taken.setdefault(record["id"], (origin, sheet))
        if not taken:
            return
        name, (origin, sheet) = next(iter(taken.items()))
        hint = ""
        if not isinstance(origin, str):
            other = "Python, or a source that was not recorded"
        elif origin == str(PIPE):
            other = "an earlier pipe"
        elif origin in self._origins:
            other = f"the sheet {sheet!r}" if sheet else "a run without --sheet"
        else:
            other = os.path.normpath(self._index_folder / origin)
            if not self.is_piped:
                hint = f" If it is the same source in a new place, pass --moved-from {other} once."
        raise ValueError(
            f"The index has {len(taken):,} of the ids of {self.name} already, such as {name!r}, "
            f"which came from {other}. To keep both, pass --prefix, as in --prefix new/. To write "
            f"over those documents, pass --replace.{hint}"
        )

    def _match_texts(self, index: "SubspaceIndex") -> Plan:
        """Positions shift when a line is inserted, so a row without an id is known by its text."""
        from st_subspace.search.folder import read_manifest

        copies = Counter(index.ids())
        own: defaultdict[bytes, deque[str | int]] = defaultdict(deque)
        unclaimed: defaultdict[bytes, deque[str | int]] = defaultdict(deque)
        others: Counter[bytes] = Counter()
        for record in _records(index, list(copies)):
            name, text = record["id"], record["text"]
            origin, sheet, metadata = _unstamped(record["metadata"])
            is_alone = copies[name] == 1  # or a write to this id would reach the other copies
            if is_alone and origin in self._origins and sheet == self._sheet and not self.is_piped:
                own[_digest(text)].append(name)
            elif is_alone and origin in self._origins and not sheet:  # perhaps from this sheet
                unclaimed[_digest(text, metadata)].append(name)
            elif is_alone and isinstance(name, int) and not record["metadata"]:  # as in format 1
                unclaimed[_digest(text)].append(name)
            else:
                others[_digest(text, metadata)] += 1
        plan = Plan()
        # Past every position so far, so that a deleted row's number does not go to another text.
        positions = read_manifest(index.folder).get("next_position", copies.total())
        unused = count(max([positions, *(n + 1 for n in copies if isinstance(n, int))]))
        for row, (_, text, metadata) in enumerate(self._read()):
            by_text, whole = _digest(text), _digest(text, metadata)
            if names := own.get(by_text) or unclaimed.get(whole) or unclaimed.get(by_text):
                plan.ids[row] = names.popleft()
            elif others[whole]:
                others[whole] -= 1
                plan.held.add(row)
            else:
                plan.ids[row] = next(unused)
        plan.missing = [name for names in own.values() for name in names]
        return plan


def _unstamped(metadata: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """A stored document's origin, its sheet, and the rest of its metadata."""
    rest = dict(metadata)
    return rest.pop(ORIGIN, None), rest.pop(SHEET, None), rest


def _odd_cell(metadata: dict[str, Any]) -> str | None:
    texts = ((name, cell) for name, cell in metadata.items() if isinstance(cell, str))
    return next((f"{cell!r} in {name!r}" for name, cell in texts if misleads_a_range(cell)), None)


def _records(index: "SubspaceIndex", ids: list[str | int]) -> Iterator[Any]:
    for start in range(0, len(ids), _AT_ONCE):
        yield from index.get(ids[start : start + _AT_ONCE])


def _digest(*content: Any) -> bytes:
    return hashlib.blake2b(json.dumps(content, sort_keys=True).encode(), digest_size=16).digest()
