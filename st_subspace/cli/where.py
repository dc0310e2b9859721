"""Parse the conditions of `--where` into the index's `where=`."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from st_subspace.search.filters import RANGE_REMEDY, misleads_a_range, plain

if TYPE_CHECKING:
    from st_subspace.search.index import SubspaceIndex

_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_SIGN = r"(?:>=|<=|==?|!=|\^=|>|<)"
_JOINER = r"\s(?i:and|or)\s"
# A joiner counts only before another condition, so that `title=War and Peace` has one value.
_NEXT_CONDITION = rf"{_JOINER}\s*(?:{_QUOTED}\s*|(?:(?!{_JOINER})[^<>=!^])+){_SIGN}"
_FIELD = re.compile(rf"\s*({_QUOTED}|[^<>=!^]+)\s*({_SIGN})(?!\s*[<>=])")
_VALUE = re.compile(
    rf"""\s*({_QUOTED}|(?!["'\s])[^,]*?|)\s*?(?:(,)|(?={_NEXT_CONDITION})\s(\w+)|\Z)"""
)
_LOOKS_LIKE_SYNTAX = re.compile(
    r"""[=<>!~^&|;*%$()\[\]{}"`\u201c-\u201e\u2018«»]|\B['\u2019]|['\u2019]\B"""
    r"|(?<!\S)(?i:and|or|not)(?!\S)|\A(?:None|NULL|Null|)\Z"
)
_BOUNDS = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_JSON_VALUE = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_SYNTAX = (
    "Write team=hr, team=hr,it, 'team!=hr', 'path^=docs/' or 'year>=2020', and join conditions "
    "with and or or. Put a value in quotes to take it literally, as in \"team='R&D'\". The outer "
    "quotes are for the shell, which takes > and < for itself."
)


class _Condition(NamedTuple):
    """A field, a sign and values, as in `team!=hr,it`. The values still have their quotes."""

    field: str
    sign: str
    values: list[str]
    typed: str  # all values, with the commas between them


def parse_where(arguments: Iterable[str], fields: Collection[str]) -> dict[str, Any]:
    """Combine all `--where` flags. Several that are just `field=value` add to that field's list."""
    values: dict[str, list[Any]] = {}
    filters = []
    for argument in arguments:
        groups = _parse(argument, fields)
        first = groups[0][0]
        if groups == [[first]] and first.sign in ("=", "==") and first.field != "$and":
            values.setdefault(first.field, []).extend(_readings(first))
        else:
            options = [_joined("$and", list(map(_as_filter, group))) for group in groups]
            filters.append(_joined("$or", options))
    return values | ({"$and": filters} if filters else {})


def check_ambiguous_values(
    arguments: Iterable[str], fields: Collection[str], index: "SubspaceIndex"
) -> None:
    """Refuse an unquoted value that looks like syntax, unless a document has that very value.

    Taken as a value, `hr|legal` would match nothing, and so `!=` would exclude nothing.
    """

    def is_stored(condition: _Condition, text: str) -> bool:
        sign = "^=" if condition.sign == "^=" else "="
        return bool(index.ids(_as_filter(_Condition(condition.field, sign, [text], text))))

    for argument in arguments:
        for condition in (part for group in _parse(argument, fields) for part in group):
            # A spare comma, as in `team=hr,`, leaves an empty value that is ignored.
            for value in filter(_is_ambiguous, [*filter(None, condition.values)] or [""]):
                if not is_stored(condition, value) and not is_stored(condition, condition.typed):
                    raise ValueError(
                        f"--where {argument!r} has {value!r}, which looks like syntax and is no "
                        f"document's {condition.field!r}. {_SYNTAX}"
                    )


def _parse(argument: str, fields: Collection[str]) -> list[list[_Condition]]:
    """Split an argument into alternatives, each a list of conditions that `and` joins."""
    error = ValueError(f"--where {argument!r} is not a condition. {_SYNTAX}")
    groups: list[list[_Condition]] = [[]]
    offset, joiner = 0, "and"
    while joiner:
        if not (head := _FIELD.match(argument, offset)) or not head[1].strip():
            raise error
        values, offset, has_more = [], head.end(), True
        while has_more:
            if not (value := _VALUE.match(argument, offset)):
                raise error
            values.append(value[1])
            offset, has_more, joiner = value.end(), bool(value[2]), value[3]
            typed = argument[head.end() : value.end(1)].strip()
        sign = head[2]
        if sign in _BOUNDS:
            if _is_ambiguous(typed) or (values[1:] and any(map(_is_quoted, values))):
                raise error
        elif sign == "^=" and not typed:  # it would match everything
            raise error
        field = _field_named(_unquoted(head[1].strip()), fields)
        groups[-1].append(_Condition(field, sign, values, typed))
        if joiner and joiner.lower() == "or":
            groups.append([])
    return groups


def _field_named(name: str, fields: Collection[str]) -> str:
    """Find one of the index's fields in any letter case, as a table's column is found."""

    def folded(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    matches = [name] if name in fields else [f for f in fields if folded(f) == folded(name)]
    if len(matches) != 1:
        known = f"Choose from {sorted(fields)!s:.300}." if fields else "It has no metadata."
        raise ValueError(f"--where names {name!r}, which is no field of the index. {known}")
    return matches[0]


def _joined(joiner: str, filters: list[dict[str, Any]]) -> dict[str, Any]:
    return filters[0] if len(filters) == 1 else {joiner: filters}


def _as_filter(condition: _Condition) -> dict[str, Any]:
    if condition.sign in _BOUNDS:
        return {condition.field: {_BOUNDS[condition.sign]: _bound(_unquoted(condition.typed))}}
    readings = _readings(condition)
    if condition.sign == "^=":
        prefixes = [reading for reading in readings if isinstance(reading, str)]
        return {condition.field: {"starts_with": prefixes}}
    return {condition.field: {"not": readings} if condition.sign == "!=" else readings}


def _readings(condition: _Condition) -> list[Any]:
    """Return all that the values may mean, since a shell has no types."""
    texts = [_unquoted(value) for value in condition.values if value]
    if not any(map(_is_quoted, condition.values)):
        texts.insert(0, condition.typed)  # the commas may belong to the text
    spellings = dict.fromkeys(text.lower() for text in texts)
    values = [json.loads(text) for text in spellings if _JSON_VALUE.fullmatch(text)]
    # macOS may store é as two characters, and pandas writes 7.0 in a column that has gaps.
    texts += [unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD")]
    texts += [f"{value}.0" for value in values if type(value) is int]
    return [*dict.fromkeys(texts), *values, *([None] if "null" in condition.values else [])]


def _bound(typed: str) -> str | float:
    if not _NUMBER.fullmatch(typed) or not math.isfinite(float(typed)):
        if misleads_a_range(typed):
            raise ValueError(f"--where cannot compare with {typed!r}. {RANGE_REMEDY}.")
        return typed
    return plain(Decimal(typed))


def _is_ambiguous(value: str) -> bool:
    return not _is_quoted(value) and bool(_LOOKS_LIKE_SYNTAX.search(value))


def _is_quoted(text: str) -> bool:
    return bool(re.fullmatch(_QUOTED, text))


def _unquoted(text: str) -> str:
    return text[1:-1] if _is_quoted(text) else text
