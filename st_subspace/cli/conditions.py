"""Turn conditions as they are typed, such as `year>=2020`, into the `where` of a search."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

_CONDITION = re.compile(r"([^<>=!]+)(>=|<=|==?|>|<)(.*)", re.DOTALL)
_BOUNDS = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_JSON_VALUE = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_NUMBER_OR_DATE = re.compile(
    r"[-+]?[$€£¥]?\d+([\s.,']\d{3})*([.,]\d+)?([eE][-+]\d+)?\s?[$€£¥%]?"
    r"|(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}/\d\d?/\d\d?|\d\d? [^\W\d]{3,9} \d{4}"
    r"|\d{4}-(\d-\d\d?|\d\d-\d))([T ]\d\d?:\d\d.*)?|\d{4}-\d\d-\d\d[T ]\d:\d\d.*"
)
RANGE_REMEDY = "Write numbers as 1250.5 and dates as 2024-01-31"


def misleads_a_range(text: str) -> bool:
    """Whether it is a number or date, such as 1,250 or 3/4/2024, that is ordered as text."""
    return bool(_NUMBER_OR_DATE.fullmatch(text)) and not _PLAIN_NUMBER.fullmatch(text)


def parse_where(conditions: Iterable[str]) -> dict[str, Any]:
    """All fields must match. The values given for one field are alternatives."""
    where: dict[str, Any] = {}
    for condition in conditions:
        parts = _CONDITION.fullmatch(condition)
        name, sign, value = map(str.strip, parts.groups()) if parts else ("", "", "")
        bound = _BOUNDS.get(sign)
        if not name or (bound and (not value or value[0] in "<>=")):
            raise ValueError(
                f"--where {condition!r} is not a condition. Write team=hr, team=hr,it or "
                "'year>=2020', with the quotes: a shell takes > and < for itself."
            )
        found = where.setdefault(name, {} if bound else [])
        if isinstance(found, dict) != bool(bound) or (bound and bound in found):
            raise ValueError(
                f"--where {condition!r} clashes with another condition on {name!r}. Give a field "
                "either values, or a lower and an upper bound."
            )
        if bound:
            found[bound] = _bound(value)
            if len({isinstance(limit, str) for limit in found.values()}) > 1:
                raise ValueError(f"The bounds of {name!r} must both be numbers, or both texts.")
        else:
            found += _alternatives(value)
    return where


def with_fields(where: dict[str, Any], fields: Collection[str]) -> dict[str, Any]:
    """`where` with an index's own names. Like a column, a field is found in any letter case."""
    named: dict[str, Any] = {}
    for name, condition in where.items():
        found = [name] if name in fields else [f for f in fields if _fold(f) == _fold(name)]
        if len(found) != 1:
            known = f"Choose from {sorted(fields)!s:.300}." if fields else "It has no metadata."
            raise ValueError(f"--where names {name!r}, which is no field of the index. {known}")
        if found[0] in named:
            raise ValueError(f"--where spells {found[0]!r} in two ways. Use one of them.")
        named[found[0]] = condition
    return named


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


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
