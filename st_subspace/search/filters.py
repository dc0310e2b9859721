"""Store metadata, which has no schema, in the columns of a table that filters can search.

Equality looks in one column of labels, which are digests of a field and a value. Ranges get a
column each for a field's numbers, times and texts. No user's text is ever part of a name.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

Metadata = dict[str, Any]
Comparable = int | float | bytes
MAX_FIELDS = 1000
EXACT_FLOATS = 2**53  # from here on, a float cannot hold every whole number
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(DAY.pattern + r"([T ][0-9]{2}:[0-9]{2}.{0,30})?")
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
TICKS_IN_A_DAY = timedelta(days=1) // _TICK
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_NUMBER_OR_DATE = re.compile(
    r"[-+]?[$€£¥]?\d+([\s.,']\d{3})*([.,]\d+)?([eE][-+]\d+)?\s?[$€£¥%]?"
    r"|(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}/\d\d?/\d\d?|\d\d? [^\W\d]{3,9} \d{4}"
    r"|\d{4}-(\d-\d\d?|\d\d-\d))([T ]\d\d?:\d\d.*)?|\d{4}-\d\d-\d\d[T ]\d:\d\d.*"
)
RANGE_REMEDY = "Write numbers as 1250.5 and dates as 2024-01-31"
_RANGE_TYPES = {"number": pa.float64(), "time": pa.int64(), "text": pa.binary()}
COMPARED_BYTES = 256  # of a stored text, which is enough to compare it with any shorter bound
PRESENT = {"is": "present"}  # no value that can be asked for equals this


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
    return _as_number(value) if isinstance(value, Decimal) else value


def _as_number(value: Decimal) -> int | float:
    """Convert to a float, unless that could round a whole number."""
    is_whole = value.is_finite() and value == value.to_integral_value()
    return int(value) if is_whole and abs(value) >= EXACT_FLOATS else float(value)


def misleads_a_range(text: str) -> bool:
    """Whether it is a number or date, such as 1,250 or 3/4/2024, that is ordered as text."""
    return bool(_NUMBER_OR_DATE.fullmatch(text)) and not _PLAIN_NUMBER.fullmatch(text)


def labels(metadata: Metadata) -> list[str]:
    """Return the labels by which a filter finds these values. A list has one for each item."""
    digests = []
    for field, value in metadata.items():
        if value is not None:
            items = value if isinstance(value, list) else [value]
            digests += [label(field, item) for item in (PRESENT, *items)]
        if isinstance(value, list):  # it has no column for ranges, in which to look for a day
            instants = [instant for instant in map(as_instant, value) if instant is not None]
            digests += [label(field, day_of(instant)) for instant in instants]
    return digests


def has_times(metadata: Metadata) -> bool:
    lists = (value if isinstance(value, list) else [value] for value in metadata.values())
    return any(as_instant(item) is not None for items in lists for item in items)


def comparables(value: object) -> dict[str, Comparable]:
    """Return the forms in which a range compares a value, by kind: text, number or time.

    A CSV file has only texts, so a text that spells a number is compared as both.
    """
    forms: dict[str, Comparable] = {}
    if isinstance(value, str):
        forms["text"] = as_bytes(value)[:COMPARED_BYTES]
        if _NUMERAL.fullmatch(value):
            forms["number"] = _as_number(Decimal(value))
    elif isinstance(value, int | float) and not isinstance(value, bool):
        forms["number"] = value
    if (instant := as_instant(value)) is not None:
        forms["time"] = instant
    return forms


def as_cell(kind: str, value: Comparable) -> Comparable:
    """Return a value as its column holds it. Going through `Decimal` avoids an overflow."""
    if kind != "number" or isinstance(value, bytes):
        return value
    return float(Decimal(value))


def range_cells(metadata: Metadata) -> dict[str, Comparable]:
    """Return a document's cells in the columns for ranges, by column."""
    return {
        range_column(field, kind): as_cell(kind, form)
        for field, value in metadata.items()
        for kind, form in comparables(value).items()
    }


def range_field(column: str) -> pa.Field:
    return pa.field(column, _RANGE_TYPES[column.partition("_")[0]])


def as_instant(value: object) -> int | None:
    """Microseconds since 1970, if it is the ISO text of a date or time. No zone means UTC."""
    if not isinstance(value, str) or not _TIME.fullmatch(value):
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _TICK


def day_of(instant: int) -> dict[str, Any]:
    return {"is": "day", "at": instant // TICKS_IN_A_DAY}


def as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def label(field: str, value: Any) -> str:
    if (instant := as_instant(value)) is not None:
        value = {"is": "time", "at": instant}
    is_whole = isinstance(value, float) and value.is_integer()
    content = json.dumps([field, int(value) if is_whole else value], sort_keys=True)
    return hashlib.blake2b(content.encode(), digest_size=12).hexdigest()


def range_column(field: str, kind: str) -> str:
    return f"{kind}_{label(field, kind)}"
