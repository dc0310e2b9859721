"""A file or folder as a source of an index: what it holds now, and what it put there before."""

import hashlib
import json
import os
import warnings
from argparse import Namespace
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from st_subspace.cli.conditions import RANGE_REMEDY, misleads_a_range
from st_subspace.cli.documents import Document, read_file, read_folder

if TYPE_CHECKING:
    from st_subspace.search.index import SubspaceIndex

ORIGIN = "_indexed_from"  # in the metadata, so that it is written in one step with its document
_PIPE = Path("-")
_AT_ONCE = 512


@dataclass
class Plan:
    """How a source's rows map onto an index."""

    ids: dict[int, str | int] = field(default_factory=dict)  # by row, for rows that have none
    held: set[int] = field(default_factory=set)  # rows that another source has put there already
    missing: list[str | int] = field(default_factory=list)  # indexed once, and now gone


class Source:
    """The documents of `--file`, which have all been checked."""

    def __init__(self, options: Namespace) -> None:
        self.path: Path = getattr(options, "original_file", options.file)
        self.is_piped, self.is_folder = self.path == _PIPE, options.file.is_dir()
        self.name = "standard input" if self.is_piped else str(self.path)
        self._index_folder, self._prefix = options.output.resolve(), options.prefix
        self._origin = self._origin_of(self.path)
        self._origins = [self._origin, *map(self._origin_of, options.moved_from)]
        self._documents = (
            read_folder(options)
            if self.is_folder
            else read_file(options, "text", ids=not options.no_ids, metadata=True)
        )
        self.has_ids = self._documents.has_ids
        if self._prefix and not self.has_ids:
            raise ValueError(f"--prefix goes before ids, and {self.name} has none. Leave it out.")
        self._last_rows: dict[Any, int] = {}
        self._outdated: dict[int, Any] = {}  # the ids of rows that a later row replaces
        self._rows = 0
        self._survey(options.add)

    def _survey(self, keeps_repeats: bool) -> None:
        has_text, odd_cell = False, None
        for row, (name, text, metadata) in enumerate(self._read()):
            self._rows += 1
            has_text = has_text or bool(text.strip())
            odd_cell = odd_cell or (None if self.is_folder else _odd_cell(metadata))
            if self.has_ids and not keeps_repeats:
                if name in self._last_rows:
                    self._outdated[self._last_rows[name]] = name
                self._last_rows[name] = row
        if self._rows and not has_text:
            raise ValueError(f"Every text of {self.name} is blank. Name the texts' --column.")
        if odd_cell:
            warnings.warn(
                f"{self.name} has {odd_cell}, which a range of --where takes for text. "
                f"{RANGE_REMEDY} if you need ranges.",
                stacklevel=2,
            )
        if self._outdated:
            warnings.warn(
                f"{self.name} repeats ids, such as {next(iter(self._outdated.values()))!r}. The "
                f"last row of each counts, which leaves out {len(self._outdated):,}. To keep "
                "every row, pass --no-ids.",
                stacklevel=2,
            )

    def __len__(self) -> int:
        return self._rows - len(self._outdated)

    def documents(self, plan: Plan) -> Iterator[Document]:
        for row, (name, text, metadata) in enumerate(self._read()):
            if row not in self._outdated and row not in plan.held:
                yield Document(plan.ids.get(row, name), text, metadata | {ORIGIN: self._origin})

    def plan(self, index: "SubspaceIndex") -> Plan:
        return self._match_ids(index) if self.has_ids else self._match_texts(index)

    def _read(self) -> Iterator[Document]:
        for document in self._documents.read():
            if ORIGIN in document.metadata:
                raise ValueError(f"The index needs the name {ORIGIN!r}. Rename that column.")
            yield document._replace(id=f"{self._prefix}{document.id}") if self._prefix else document

    def _origin_of(self, path: Path) -> str:
        """As seen from the index, so that the two can move together."""
        if path == _PIPE:
            return str(path)
        return Path(os.path.relpath(path.resolve(), self._index_folder)).as_posix()

    def _match_ids(self, index: "SubspaceIndex") -> Plan:
        with warnings.catch_warnings(action="ignore"):  # an index made in Python lacks the field
            own = dict.fromkeys(index.ids(where={ORIGIN: self._origins}))
        shared = [name for name in index.ids() if name in self._last_rows and name not in own]
        taken = [(r["id"], r["metadata"].get(ORIGIN)) for r in _records(index, shared)]
        if taken := [(name, origin) for name, origin in taken if origin]:
            self._report_taken(len(taken), *taken[0])
        return Plan(missing=[name for name in own if name not in self._last_rows])

    def _report_taken(self, number: int, name: str | int, origin: str) -> None:
        """A table's ids are meant to name documents. Two folders share a path by chance."""
        other = origin if origin == str(_PIPE) else os.path.normpath(self._index_folder / origin)
        found = f"{number:,} of the ids of {self.name}, such as {name!r}, came from {other}."
        if self.is_folder:
            raise ValueError(
                f"{found} To keep both, pass --prefix, as in --prefix new/. If it is the same "
                f"folder in a new place, pass --moved-from {other} once."
            )
        warnings.warn(f"{found} Those documents are replaced.", stacklevel=2)

    def _match_texts(self, index: "SubspaceIndex") -> Plan:
        """Positions shift when a line is inserted, so a row without an id is known by its text."""
        from st_subspace.search.folder import read_manifest

        copies = Counter(index.ids())
        own: defaultdict[bytes, deque[str | int]] = defaultdict(deque)
        unclaimed: defaultdict[bytes, deque[str | int]] = defaultdict(deque)
        others: Counter[bytes] = Counter()
        for record in _records(index, list(copies)):
            name, text, metadata = record["id"], record["text"], dict(record["metadata"])
            origin = metadata.pop(ORIGIN, None)
            is_alone = copies[name] == 1  # or a write to this id would reach the other copies
            if is_alone and origin in self._origins:
                own[_digest(text)].append(name)
            elif is_alone and isinstance(name, int) and not record["metadata"]:  # as in format 1
                unclaimed[_digest(text)].append(name)
            else:
                others[_digest(text, metadata)] += 1
        plan = Plan()
        # Past every position so far, so that a deleted row's number does not go to another text.
        positions = read_manifest(index.folder).get("next_position", copies.total())
        unused = count(max([positions, *(n + 1 for n in copies if isinstance(n, int))]))
        for row, (_, text, metadata) in enumerate(self._read()):
            if names := own.get(key := _digest(text)) or unclaimed.get(key):
                plan.ids[row] = names.popleft()
            elif others[key := _digest(text, metadata)]:
                others[key] -= 1
                plan.held.add(row)
            else:
                plan.ids[row] = next(unused)
        plan.missing = [name for names in own.values() for name in names]
        return plan


def _odd_cell(metadata: dict[str, Any]) -> str | None:
    texts = ((name, cell) for name, cell in metadata.items() if isinstance(cell, str))
    return next((f"{cell!r} in {name!r}" for name, cell in texts if misleads_a_range(cell)), None)


def _records(index: "SubspaceIndex", ids: list[str | int]) -> Iterator[Any]:
    for start in range(0, len(ids), _AT_ONCE):
        yield from index.get(ids[start : start + _AT_ONCE])


def _digest(*content: Any) -> bytes:
    return hashlib.blake2b(json.dumps(content, sort_keys=True).encode(), digest_size=16).digest()
