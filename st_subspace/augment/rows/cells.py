"""From a cell, which may hold lists and structs, to the texts that are rewritten, and back."""

import json
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from st_subspace.augment.rows.annotations import follow_tokens
from st_subspace.augment.text.edits import Rewrite

Location = tuple[str | int, ...]  # the keys that lead from a cell to a text
Path = tuple[str, ...]  # as the user writes it: the same, without the places in lists

_ROLE_KEYS, _CONTENT_KEYS = ("role", "from"), ("content", "value")
_MESSAGE_KEYS = (*_CONTENT_KEYS, "tool_calls", "function_call")
_SAME_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}
_TOOL_ROLES = ("tool", "function", "ipython", "observation")  # or any that begins so
_TEXT_PARTS = (None, "text", "input_text", "output_text")


class NewCell(NamedTuple):
    """`origins` are `follow_tokens`'s, and None unless tokens came or went."""

    value: Any
    origins: list[tuple[int, bool]] | None = None


def is_nan(cell: Any) -> bool:
    return isinstance(cell, float) and cell != cell


def text_of(cell: Any) -> str:
    """A null or a NaN is an empty text, which nothing changes."""
    if cell is None or is_nan(cell):
        return ""
    is_tokens = isinstance(cell, list) and all(isinstance(token, str) for token in cell)
    text = " ".join(cell) if is_tokens else cell
    if not isinstance(text, str):
        raise ValueError(f"it holds {cell!r:.60}. Choose a column of texts or of token lists.")
    return text


def rewritten(cell: str | list[str], rewrite: Rewrite) -> NewCell:
    if isinstance(cell, str):
        return NewCell(rewrite.text)
    tokens, origins = follow_tokens(cell, rewrite)
    in_place = origins == [(place, False) for place in range(len(cell))]
    return NewCell(tokens, None if in_place else origins)


def split_columns(names: Sequence[str], present: Collection[str]) -> dict[str, list[Path]]:
    """For each column, the paths into it. A column whose own name has dots comes first."""
    found: dict[str, list[Path]] = {}
    for name in dict.fromkeys(names):
        parts = name.split(".")
        cuts = (n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in present)
        cut = next(cuts, len(parts))
        found.setdefault(".".join(parts[:cut]), []).append(tuple(parts[cut:]))
    return found


def is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and any(isinstance(value.get(key), str) for key in _ROLE_KEYS)


@dataclass(frozen=True)
class Reach:
    """`roles` are those to rewrite, or None for all but tools. `lists` hold "tokens" or "texts"."""

    roles: Sequence[str] | None = None
    lists: str = "tokens"

    def __post_init__(self) -> None:
        if self.lists not in ("tokens", "texts"):
            raise ValueError(f"lists must be 'tokens' or 'texts', not {self.lists!r}.")

    def find(self, value: Any, path: Path, at: Location = ()) -> Iterator[tuple[Location, Any]]:
        """Each text or list of tokens. What is neither is given too, for the caller to refuse."""
        if isinstance(value, Mapping):
            yield from self._in_struct(value, path, at)
        elif isinstance(value, list) and (path or self._holds_several(value)):
            for n, item in enumerate(value):
                yield from self.find(item, path, (*at, n))
        elif path and value is not None:
            raise ValueError(
                f"{value!r:.60} has no field {path[0]!r}. Nested columns need a dataset, JSONL or "
                "Parquet."
            )
        elif not at or not (value is None or _is_json(value)):
            yield at, value

    def warn_of_absent_roles(self, cells: list[Any]) -> None:
        found = sorted(set(_roles_in(cells))) if self.roles else []
        known = {*map(_plain_role, found), "system", "user", "assistant"}
        is_misspelt = any(_plain_role(role) not in known for role in self.roles or ())
        if found and (is_misspelt or not any(map(self._takes, found))):
            warnings.warn(
                f"No message has some of the roles {self.roles}. There are {found}.", stacklevel=2
            )

    def _holds_several(self, items: list[Any]) -> bool:
        return self.lists == "texts" or any(isinstance(item, Mapping | list) for item in items)

    def _in_struct(
        self, struct: Mapping[str, Any], path: Path, at: Location
    ) -> Iterator[tuple[Location, Any]]:
        role = next((struct[key] for key in _ROLE_KEYS if struct.get(key) is not None), None)
        if isinstance(role, str) and not self._takes(role):
            return
        if not path and role is not None and not struct.keys().isdisjoint(_MESSAGE_KEYS):
            path = tuple(key for key in _CONTENT_KEYS if key in struct)[:1]
        elif not path and ("type" in struct or (at and "text" in struct)):  # a message's part
            path = ("text",) if struct.get("type") in _TEXT_PARTS else ()
        elif not path:
            raise ValueError(f"it has the fields {list(struct)}. Name one, as in 'column.field'.")
        if not path or path[0] not in struct:
            return
        value, at = struct[path[0]], (*at, path[0])
        if isinstance(role, list) and isinstance(value, list):  # messages, stored by field
            for n, (own, item) in enumerate(zip(role, value, strict=True)):
                yield from self.find(item, path[1:], (*at, n)) if self._takes(own) else ()
        else:
            yield from self.find(value, path[1:], at)

    def _takes(self, role: str) -> bool:
        if self.roles is None:
            return not _plain_role(role).startswith(_TOOL_ROLES)
        return _plain_role(role) in map(_plain_role, self.roles)


def require_path(cells: Sequence[Any], column: str, path: Path) -> None:
    """Some structs may lack a field. If all of them do, its name is wrong."""
    values = list(cells)
    for key in path:
        while any(isinstance(value, list) for value in values):
            values = [item for v in values for item in (v if isinstance(v, list) else [v])]
        structs = [value for value in values if isinstance(value, Mapping)]
        values = [struct[key] for struct in structs if key in struct]
        if structs and not values and (names := {name for one in structs for name in one}):
            raise ValueError(f"{column!r} has no field {key!r}. Choose among {sorted(names)}.")


def _roles_in(value: Any) -> Iterator[str]:
    if is_message(value):
        yield next(value[key] for key in _ROLE_KEYS if isinstance(value.get(key), str))
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _roles_in(item)


def replaced(value: Any, news: Mapping[Location, Any]) -> Any:
    """Each list and struct on the way is copied once, and the original row stays as it is."""
    if () in news:
        return news[()]
    inside: dict[str | int, dict[Location, Any]] = {}
    for location, new in news.items():
        inside.setdefault(location[0], {})[location[1:]] = new
    copy: Any = dict(value) if isinstance(value, Mapping) else list(value)
    for key, own in inside.items():
        copy[key] = replaced(value[key], own)
    return copy


def _plain_role(role: str) -> str:
    return _SAME_ROLES.get(role.lower(), role.lower())


def _is_json(value: Any) -> bool:
    """As a tool call is, when a dataset keeps it in a message's text."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(value)
    except (ValueError, RecursionError):
        return False
    return True
