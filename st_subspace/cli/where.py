"""The conditions of `--where`, as the index's `where=`."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

from st_subspace.search.filters import RANGE_REMEDY, field_named, misleads_a_range

_CONDITION = re.compile(r"([^<>=!^]+)(>=|<=|==?|!=|\^=|>|<)(.*)", re.DOTALL)
_OR = re.compile(r" (?:or|OR) (?=[^<>=!^]+(?:[<>=]|!=|\^=))")  # before another condition
_BOUNDS = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_JSON_VALUE = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def parse_where(conditions: Iterable[str], fields: Collection[str]) -> dict[str, Any]:
    """All must hold, but the values that are given for one field are alternatives."""
    values: dict[str, list[Any]] = {}
    others: list[dict[str, Any]] = []
    for condition in conditions:
        options = [_parsed(part, fields) for part in _OR.split(condition)]
        ((name, wanted),) = options[0].items()
        if len(options) == 1 and isinstance(wanted, list):
            values.setdefault(name, []).extend(wanted)
        else:
            others.append({"$or": options} if options[1:] else options[0])
    return values | ({"$and": others} if others else {})


def _parsed(condition: str, fields: Collection[str]) -> dict[str, Any]:
    parts = _CONDITION.fullmatch(condition)
    name, sign, value = map(str.strip, parts.groups()) if parts else ("", "", "")
    if not name or (sign in _BOUNDS and (not value or value[0] in "<>=")):
        raise ValueError(
            f"--where {condition!r} is not a condition. Write team=hr, team=hr,it, 'team!=hr', "
            "'path^=docs/' or 'year>=2020', with the quotes: a shell takes > and < for itself."
        )
    wanted: Any = {_BOUNDS[sign]: _bound(value)} if sign in _BOUNDS else _alternatives(value)
    if sign == "!=":
        wanted = {"not": wanted}
    elif sign == "^=":
        wanted = {"starts_with": [start for start in wanted if isinstance(start, str)]}
    return {field_named(name, fields): wanted}


def _alternatives(typed: str) -> list[Any]:
    """A shell has no types and a comma may belong to the text, so every reading counts."""
    texts = list(dict.fromkeys([typed, *filter(None, map(str.strip, typed.split(",")))]))
    values = [json.loads(text) for text in texts if _JSON_VALUE.fullmatch(text)]
    # macOS may store é as two characters, and pandas writes 7.0 in a column that has gaps.
    texts += [unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD")]
    texts += [f"{value}.0" for value in values if type(value) is int]
    return [*dict.fromkeys(texts), *values]


def _bound(typed: str) -> str | float:
    if not _NUMBER.fullmatch(typed) or not math.isfinite(float(typed)):
        if misleads_a_range(typed):
            raise ValueError(f"--where cannot compare with {typed!r}. {RANGE_REMEDY}.")
        return typed
    return int(typed) if typed.lstrip("+-").isdecimal() else float(typed)
