"""Metadata has no schema, and a table does. This maps the one to the other, and `where=` to SQL.

Equality looks in one column of labels, which are digests of a field and a value. Ranges get a
column each for a field's numbers, times and texts. No user's text is ever part of a name.
"""

import hashlib
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

Metadata = dict[str, Any]
Where = Mapping[str, Any]
MAX_FIELDS = 1000
_RANGES = ("gt", "gte", "lt", "lte")
_JOINERS = ("$and", "$or", "$not")
_MAX_DEPTH = 20  # of filters inside filters
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(_DAY.pattern + r"([T ][0-9]{2}:[0-9]{2}.{0,30})?")
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_TICKS_IN_A_DAY = timedelta(days=1) // _TICK
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_NUMBER_OR_DATE = re.compile(
    r"[-+]?[$€£¥]?\d+([\s.,']\d{3})*([.,]\d+)?([eE][-+]\d+)?\s?[$€£¥%]?"
    r"|(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}/\d\d?/\d\d?|\d\d? [^\W\d]{3,9} \d{4}"
    r"|\d{4}-(\d-\d\d?|\d\d-\d))([T ]\d\d?:\d\d.*)?|\d{4}-\d\d-\d\d[T ]\d:\d\d.*"
)
RANGE_REMEDY = "Write numbers as 1250.5 and dates as 2024-01-31"
_RANGE_TYPES = {"number": pa.float64(), "time": pa.int64(), "text": pa.binary()}
_COMPARED_BYTES = 256  # of a stored text, which is enough to compare it with any shorter bound
_PRESENT = {"is": "present"}  # no value that can be asked for equals this


@dataclass(frozen=True)
class AllOf:
    """Filters that must all hold. Merged into one dict, they would replace each other's fields."""

    filters: tuple["Filter", ...]


Filter = Where | AllOf | None


def plain(value: Any) -> Any:
    """As JSON holds it. A date becomes its ISO text, and a missing value None."""
    if isinstance(value, np.ndarray | np.generic):
        # Python has no date in nanoseconds, so NumPy would give a number for one.
        value = (value.astype("M8[us]") if value.dtype == "M8[ns]" else value).tolist()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if type(value).__name__ == "NAType":  # of pandas
        return None
    if isinstance(value, Mapping):
        if not all(isinstance(name, str) for name in value):
            raise ValueError(f"the names {list(value)!r:.60}, which must all be strings")
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, set | frozenset):  # in one order, so that no upsert sees a change
        return sorted(map(plain, value), key=repr)
    if isinstance(value, list | tuple | range):
        return list(map(plain, value))
    if isinstance(value, date | time | float | Decimal) and value != value:  # NaN and NaT
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if value is not None and not isinstance(value, str | int | float | Decimal):
        raise ValueError(f"{value!r:.60}, which is no text, number, date, list or dict")
    return float(value) if isinstance(value, Decimal) else value


def misleads_a_range(text: str) -> bool:
    """Whether it is a number or date, such as 1,250 or 3/4/2024, that is ordered as text."""
    return bool(_NUMBER_OR_DATE.fullmatch(text)) and not _PLAIN_NUMBER.fullmatch(text)


def labels(metadata: Metadata) -> list[str]:
    """A list matches each of its items."""
    found = []
    for field, value in metadata.items():
        if value is not None:
            items = value if isinstance(value, list) else [value]
            found += [_label(field, item) for item in (_PRESENT, *items)]
        if isinstance(value, list):  # it has no column for ranges, in which to look for a day
            instants = [instant for instant in map(_instant, value) if instant is not None]
            found += [_label(field, _day_of(instant)) for instant in instants]
    return found


def has_times(metadata: Metadata) -> bool:
    lists = (value if isinstance(value, list) else [value] for value in metadata.values())
    return any(_instant(item) is not None for items in lists for item in items)


def range_cells(metadata: Metadata) -> dict[str, float | bytes]:
    """By column. A CSV file has only texts, so one that spells a number is compared as both."""
    cells: dict[str, float | bytes] = {}
    for field, value in metadata.items():
        if isinstance(value, str):
            cells[_column(field, "text")] = _bytes(value)[:_COMPARED_BYTES]
        if _is_number(value) or (isinstance(value, str) and _NUMERAL.fullmatch(value)):
            cells[_column(field, "number")] = float(Decimal(value))
        if (instant := _instant(value)) is not None:
            cells[_column(field, "time")] = instant
    return cells


def range_field(column: str) -> pa.Field:
    return pa.field(column, _RANGE_TYPES[column.partition("_")[0]])


def field_named(name: str, fields: Collection[str]) -> str:
    """Like a column, one of an index's fields is found in any letter case."""
    found = [name] if name in fields else [field for field in fields if _fold(field) == _fold(name)]
    if len(found) != 1:
        known = f"Choose from {sorted(fields)!s:.300}." if fields else "It has no metadata."
        raise ValueError(f"`where=` names {name!r}, which is no field of the index. {known}")
    return found[0]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def conditions(
    where: Filter, fields: Collection[str], columns: Collection[str], depth: int = 0
) -> list[str]:
    """SQL that must all hold. `fields` and `columns` are those that the index has."""
    if isinstance(where, AllOf):
        return [sql for one in where.filters for sql in conditions(one, fields, columns)]
    if not isinstance(where, Mapping) and (where is not None or depth):
        raise TypeError(f"where must be a dict, such as {{'team': 'hr'}}, not {where!r:.60}.")
    if depth > _MAX_DEPTH:
        raise ValueError(f"where is nested more than {_MAX_DEPTH} deep. Put the filters in a list.")
    found = []
    for field, value in (where or {}).items():
        if field in _JOINERS and field not in fields:
            parts = value if isinstance(value, list | tuple) else [value]
            each = [_all(conditions(part, fields, columns, depth + 1)) for part in parts]
            either = f"({' OR '.join(each or ['false'])})"
            found.append({"$and": _all(each), "$or": either, "$not": _negated(either)}[field])
            continue
        try:
            plain({field: value})
        except ValueError as error:
            raise ValueError(f"where has {error}.") from None
        found.append(_condition(field, value, columns))
        if field not in fields:
            known = f"The index has {sorted(fields)!s:.300}."
            warnings.warn(f"No document has the metadata {field!r}. {known}", stacklevel=2)
    return found


def _condition(field: str, wanted: Any, columns: Collection[str]) -> str:
    """A relation may have a dollar sign, as other stores spell it."""
    if not isinstance(wanted, Mapping):
        value = plain(wanted)
        return _any_of(field, value if isinstance(value, list) else [value], columns)
    found = []
    for name, given in wanted.items() or [("", None)]:
        relation = name.removeprefix("$")
        if relation in _RANGES:
            found.append(_range(field, relation, given, columns))
        elif relation == "starts_with":
            found.append(_starts_with(field, given, columns))
        elif relation in ("eq", "in"):
            found.append(_condition(field, given, columns))
        elif relation in ("not", "ne", "nin"):
            found.append(_negated(_condition(field, given, columns)))
        else:
            raise ValueError(
                f"where has {wanted!r:.60} for {field!r}. Give a value, a list of values, or a "
                f"dict such as {{'gte': 2020, 'lt': 2024}} with {', '.join(_RANGES)}, starts_with "
                "or not."
            )
    return _all(found)


def _all(parts: list[str]) -> str:
    return f"({' AND '.join(parts or ['true'])})"


def _negated(condition: str) -> str:
    """A plain NOT would also drop the documents that lack the field."""
    return f"(({condition}) IS NOT TRUE)"


def _starts_with(field: str, given: Any, columns: Collection[str]) -> str:
    options = ["false"]
    for start in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(start, str) or len(_bytes(start)) >= _COMPARED_BYTES:
            raise ValueError(
                f"starts_with needs a text of up to {_COMPARED_BYTES - 1} bytes for {field!r}, "
                f"not {start!r:.60}."
            )
        bounds = {"gte": _bytes(start), "lt": _bytes(start) + b"\xff"}  # which UTF-8 never has
        options.append(_all([_compared(field, r, columns, "text", b) for r, b in bounds.items()]))
    return f"({' OR '.join(options)})"


def _any_of(field: str, values: list[Any], columns: Collection[str]) -> str:
    def has(items: list[Any]) -> str:
        return f"array_has_any(labels, {[_label(field, item) for item in items]})"

    options = [has(values)] if values else ["false"]
    for value in values:
        if (start := _instant(value)) is not None and _DAY.fullmatch(value):  # any time that day
            since = _compared(field, "gte", columns, "time", start)
            until = _compared(field, "lt", columns, "time", start + _TICKS_IN_A_DAY)
            options += [f"({since} AND {until})", has([_day_of(start)])]
    if None in values:
        options.append(f"NOT {has([_PRESENT])}")
    return f"({' OR '.join(options)})"


def _range(field: str, relation: str, given: Any, columns: Collection[str]) -> str:
    bound, compared = plain(given), partial(_compared, field, relation, columns)
    if _is_number(bound):
        if not math.isfinite(Decimal(bound)):
            raise ValueError(f"The range of {field!r} has no finite {relation}. Leave that out.")
        return compared("number", float(bound))
    if not isinstance(bound, str):
        raise ValueError(f"The range of {field!r} needs a number, text or date, not {bound!r}.")
    if len(_bytes(bound)) >= _COMPARED_BYTES:
        raise ValueError(
            f"The {relation} of {field!r} has more than {_COMPARED_BYTES - 1} bytes. Shorten it."
        )
    if misleads_a_range(bound):
        raise ValueError(f"The range of {field!r} cannot compare with {bound!r}. {RANGE_REMEDY}.")
    if (instant := _instant(bound)) is None:
        return compared("text", _bytes(bound))
    if relation in ("lte", "gt") and _DAY.fullmatch(bound):  # the end of that day
        instant += _TICKS_IN_A_DAY - 1
        bound += "T25"  # as a text, this follows every hour
    options = [compared("time", instant)]
    if isinstance(given, str):  # it is a text too, for texts that are no times
        times = _column(field, "time")
        is_no_time = f"{times} IS NULL" if times in columns else "true"
        options.append(f"({is_no_time} AND {compared('text', _bytes(bound))})")
    return f"({' OR '.join(options)})"


def _compared(
    field: str, relation: str, columns: Collection[str], kind: str, bound: float | bytes
) -> str:
    from lancedb.expr import col, lit

    column = _column(field, kind)
    return getattr(col(column), relation)(lit(bound)).to_sql() if column in columns else "false"


def _instant(value: object) -> int | None:
    """Microseconds since 1970, if it is the ISO text of a date or time. No zone means UTC."""
    if not isinstance(value, str) or not _TIME.fullmatch(value):
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _TICK


def _day_of(instant: int) -> dict[str, Any]:
    return {"is": "day", "at": instant // _TICKS_IN_A_DAY}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _label(field: str, value: Any) -> str:
    if (instant := _instant(value)) is not None:
        value = {"is": "time", "at": instant}
    is_whole = isinstance(value, float) and value.is_integer()
    content = json.dumps([field, int(value) if is_whole else value], sort_keys=True)
    return hashlib.blake2b(content.encode(), digest_size=12).hexdigest()


def _column(field: str, kind: str) -> str:
    return f"{kind}_{_label(field, kind)}"
