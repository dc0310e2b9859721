"""Find the texts in a cell, which may hold lists and structs, and put rewritten texts back."""

import json
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from st_subspace.augment.rows.annotations import follow_tokens
from st_subspace.augment.text.edits import Rewrite

Location = tuple[str | int, ...]  # the keys that lead from a cell to a text
Path = tuple[str, ...]  # the fields of a name such as "messages.content", without list indices

_ROLE_KEYS = ("role", "from")
_CONTENT_KEYS = ("content", "value")
_MESSAGE_KEYS = (*_CONTENT_KEYS, "tool_calls", "function_call")
_ROLE_SYNONYMS = {"human": "user", "gpt": "assistant", "model": "assistant"}
_TOOL_ROLES = ("tool", "function", "ipython", "observation")  # matched as prefixes
_TEXT_PART_TYPES = (None, "text", "input_text", "output_text")


class NewCell(NamedTuple):
    """A rewritten text or token list.

    `origins` tells where each token came from, as `follow_tokens` does. It is None unless tokens
    were added or removed.
    """

    value: Any
    origins: list[tuple[int, bool]] | None = None


def is_nan(cell: Any) -> bool:
    return isinstance(cell, float) and cell != cell


def text_of(cell: Any) -> str:
    """Return a cell's text, with tokens joined by spaces. A null or a NaN gives ""."""
    if cell is None or is_nan(cell):
        return ""
    is_tokens = isinstance(cell, list) and all(isinstance(token, str) for token in cell)
    text = " ".join(cell) if is_tokens else cell
    if not isinstance(text, str):
        raise ValueError(f"it holds {cell!r:.60}. Choose a column of texts or of token lists.")
    return text


def rewritten(cell: str | list[str], rewrite: Rewrite) -> NewCell:
    """Return a cell's new value after a rewrite of its text: a string, or a list of tokens."""
    if isinstance(cell, str):
        return NewCell(rewrite.text)
    tokens, origins = follow_tokens(cell, rewrite)
    is_one_to_one = origins == [(position, False) for position in range(len(cell))]
    return NewCell(tokens, None if is_one_to_one else origins)


def split_columns(names: Sequence[str], present: Collection[str]) -> dict[str, list[Path]]:
    """Split names such as "messages.content", and return the paths into each column.

    A column's name may contain dots itself, so the longest prefix that is `present` is the column.
    """
    paths: dict[str, list[Path]] = {}
    for name in dict.fromkeys(names):
        parts = name.split(".")
        cuts = (cut for cut in range(len(parts), 0, -1) if ".".join(parts[:cut]) in present)
        cut = next(cuts, len(parts))
        paths.setdefault(".".join(parts[:cut]), []).append(tuple(parts[cut:]))
    return paths


def is_message(value: Any) -> bool:
    """Tell whether a value is a chat message, which is a mapping with a role."""
    return isinstance(value, Mapping) and any(isinstance(value.get(key), str) for key in _ROLE_KEYS)


@dataclass(frozen=True)
class Reach:
    """The options that decide which texts inside a nested cell are rewritten.

    `roles` are those of the chat messages to rewrite, or None for all but tools'. `lists` says
    whether a list of strings holds the "tokens" of a text, or several "texts".
    """

    roles: Sequence[str] | None = None
    lists: str = "tokens"

    def __post_init__(self) -> None:
        if self.lists not in ("tokens", "texts"):
            raise ValueError(f"lists must be 'tokens' or 'texts', not {self.lists!r}.")

    def find(self, value: Any, path: Path, at: Location = ()) -> Iterator[tuple[Location, Any]]:
        """Yield the location and the value of each text or token list under `path` in a cell.

        Values of other types are yielded too, for the caller to refuse. Nested nulls and JSON are
        skipped. `at` is the location of `value` itself.
        """
        if isinstance(value, Mapping):
            yield from self._find_in_struct(value, path, at)
        elif isinstance(value, list) and (path or self._holds_several_texts(value)):
            for index, item in enumerate(value):
                yield from self.find(item, path, (*at, index))
        elif path and value is not None:
            raise ValueError(
                f"{value!r:.60} has no field {path[0]!r}. Nested columns need a dataset, JSONL or "
                "Parquet."
            )
        elif not at or not (value is None or _is_json(value)):
            yield at, value

    def warn_of_absent_roles(self, cells: list[Any]) -> None:
        """Warn if `roles` selects no message in these cells, or seems to be misspelt."""
        present = sorted(set(_roles_in(cells))) if self.roles else []
        known = {*map(_canonical_role, present), "system", "user", "assistant"}
        is_misspelt = any(_canonical_role(role) not in known for role in self.roles or ())
        if present and (is_misspelt or not any(map(self._rewrites_role, present))):
            warnings.warn(
                f"No message has some of the roles {self.roles}. There are {present}.", stacklevel=2
            )

    def _holds_several_texts(self, items: list[Any]) -> bool:
        """Return whether the items are separate texts rather than the tokens of one text."""
        return self.lists == "texts" or any(isinstance(item, Mapping | list) for item in items)

    def _find_in_struct(
        self, struct: Mapping[str, Any], path: Path, at: Location
    ) -> Iterator[tuple[Location, Any]]:
        """Do what `find` does, for a struct. In a chat message, `path` defaults to its content."""
        role = next((struct[key] for key in _ROLE_KEYS if struct.get(key) is not None), None)
        if isinstance(role, str) and not self._rewrites_role(role):
            return
        if not path and role is not None and not struct.keys().isdisjoint(_MESSAGE_KEYS):
            path = tuple(key for key in _CONTENT_KEYS if key in struct)[:1]
        elif not path and ("type" in struct or (at and "text" in struct)):  # a multimodal part
            path = ("text",) if struct.get("type") in _TEXT_PART_TYPES else ()
        elif not path:
            raise ValueError(f"it has the fields {list(struct)}. Name one, as in 'column.field'.")
        if not path or path[0] not in struct:
            return
        value, at = struct[path[0]], (*at, path[0])
        if isinstance(role, list) and isinstance(value, list):  # a list for each field
            for index, (item_role, item) in enumerate(zip(role, value, strict=True)):
                if self._rewrites_role(item_role):
                    yield from self.find(item, path[1:], (*at, index))
        else:
            yield from self.find(value, path[1:], at)

    def _rewrites_role(self, role: str) -> bool:
        """Return whether this role's messages are rewritten; by default, all but tools' are."""
        if self.roles is None:
            return not _canonical_role(role).startswith(_TOOL_ROLES)
        return _canonical_role(role) in map(_canonical_role, self.roles)


def require_path(cells: Sequence[Any], column: str, path: Path) -> None:
    """Raise a ValueError if a field of `path` is missing from all of a column's structs."""
    values = list(cells)
    for key in path:
        structs = [value for value in _flattened(values) if isinstance(value, Mapping)]
        values = [struct[key] for struct in structs if key in struct]
        if not values and any(structs):
            fields = sorted({field for struct in structs for field in struct})
            raise ValueError(f"{column!r} has no field {key!r}. Choose among {fields}.")


def _flattened(values: list[Any]) -> Iterator[Any]:
    """Yield the items of a list, and of the lists in it at any depth."""
    for value in values:
        if isinstance(value, list):
            yield from _flattened(value)
        else:
            yield value


def _roles_in(value: Any) -> Iterator[str]:
    """Yield the role of each chat message in a nested value."""
    if is_message(value):
        yield next(value[key] for key in _ROLE_KEYS if isinstance(value.get(key), str))
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _roles_in(item)


def replaced(value: Any, replacements: Mapping[Location, Any]) -> Any:
    """Return a nested value with new items at the given locations, without mutating it."""
    if () in replacements:
        return replacements[()]
    by_key: dict[str | int, dict[Location, Any]] = {}
    for location, new in replacements.items():
        by_key.setdefault(location[0], {})[location[1:]] = new
    copy: Any = dict(value) if isinstance(value, Mapping) else list(value)
    for key, inner_replacements in by_key.items():
        copy[key] = replaced(value[key], inner_replacements)
    return copy


def _canonical_role(role: str) -> str:
    return _ROLE_SYNONYMS.get(role.lower(), role.lower())


def _is_json(value: Any) -> bool:
    """Tell whether a value is a string with a JSON object or array, such as a tool call."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(value)
    except (ValueError, RecursionError):
        return False
    return True
