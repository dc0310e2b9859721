"""Store schemaless metadata in table columns that filters can search.

Equality filters search a single column of labels, where a label is the hash of a field and a value.
Range filters search up to three columns for each field, which hold its numbers, times and texts.
Column names are hashes too, so no user's text reaches the SQL as a name.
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
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
MICROSECONDS_PER_DAY = timedelta(days=1) // _MICROSECOND
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
# Numbers such as "$1,250" or "5%", and dates such as "3/4/2024" or "2024-1-5", but no ISO dates.
_NUMBER_OR_DATE = re.compile(
    r"[-+]?[$€£¥]?\d+([\s.,']\d{3})*([.,]\d+)?([eE][-+]\d+)?\s?[$€£¥%]?"
    r"|(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d{4}/\d\d?/\d\d?|\d\d? [^\W\d]{3,9} \d{4}"
    r"|\d{4}-(\d-\d\d?|\d\d-\d))([T ]\d\d?:\d\d.*)?|\d{4}-\d\d-\d\d[T ]\d:\d\d.*"
)
RANGE_REMEDY = "Write numbers as 1250.5 and dates as 2024-01-31"
_RANGE_TYPES = {"number": pa.float64(), "time": pa.int64(), "text": pa.binary()}
# A range column keeps the first 256 bytes of a text, so a range's bound must be shorter than that.
COMPARED_BYTES = 256
# The pseudo-value that labels every field with a value. A filter cannot ask for a dict like it.
PRESENT = {"is": "present"}


def plain(value: Any) -> Any:
    """Convert a metadata value to JSON types. A date becomes ISO text, and NaN or NA becomes None.

    For any other type it raises a `ValueError`, whose message continues a sentence such as "The
    metadata has ...".
    """
    if isinstance(value, np.ndarray | np.generic):
        # Python has no date in nanoseconds, so NumPy would give a number for one.
        value = (value.astype("M8[us]") if value.dtype == "M8[ns]" else value).tolist()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if type(value).__name__ == "NAType":  # pandas' NA, recognised by name to avoid importing pandas
        return None
    if isinstance(value, Mapping):
        if not all(isinstance(name, str) for name in value):
            raise ValueError(f"the names {list(value)!r:.60}, which must all be strings")
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, set | frozenset):  # sorted, or an upsert could take it for a change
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
    """Convert a decimal to a float, or to an integer if a float could round the whole number."""
    is_whole = value.is_finite() and value == value.to_integral_value()
    return int(value) if is_whole and abs(value) >= EXACT_FLOATS else float(value)


def misleads_a_range(text: str) -> bool:
    """Return whether a text is a number or date, like 1,250 or 3/4/2024, that sorts as text."""
    return bool(_NUMBER_OR_DATE.fullmatch(text)) and not _PLAIN_NUMBER.fullmatch(text)


def labels(metadata: Metadata) -> list[str]:
    """Return the hashes by which equality filters find a document, one for each field and value.

    Each item of a list gets a label, and each field with a value also gets the label of `PRESENT`.
    """
    digests = []
    for field, value in metadata.items():
        if value is not None:
            items = value if isinstance(value, list) else [value]
            digests += [label(field, item) for item in (PRESENT, *items)]
        # A filter for a whole day uses a range column. Lists have none, so they get day labels.
        if isinstance(value, list):
            instants = [instant for instant in map(as_instant, value) if instant is not None]
            digests += [label(field, day_of(instant)) for instant in instants]
    return digests


def has_times(metadata: Metadata) -> bool:
    """Return whether any value, or any item of a list, is an ISO date or time."""
    for value in metadata.values():
        items = value if isinstance(value, list) else [value]
        if any(as_instant(item) is not None for item in items):
            return True
    return False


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
    """Convert a value to the type of its range column: a number becomes a float.

    Going through `Decimal` turns a huge integer into infinity, where `float` would raise.
    """
    if kind != "number" or isinstance(value, bytes):
        return value
    return float(Decimal(value))


def range_cells(metadata: Metadata) -> dict[str, Comparable]:
    """Return the values that a document's metadata puts into the range columns, by column name."""
    return {
        range_column(field, kind): as_cell(kind, form)
        for field, value in metadata.items()
        for kind, form in comparables(value).items()
    }


def range_field(column: str) -> pa.Field:
    """Return the Arrow field of a range column, whose name starts with the kind of its values."""
    return pa.field(column, _RANGE_TYPES[column.partition("_")[0]])


def as_instant(value: object) -> int | None:
    """Convert an ISO date or time to microseconds since 1970, and anything else to None.

    A time without a zone counts as UTC.
    """
    if not isinstance(value, str) or not _TIME.fullmatch(value):
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def day_of(instant: int) -> dict[str, Any]:
    """Return the pseudo-value that labels the UTC day of a time in microseconds since 1970."""
    return {"is": "day", "at": instant // MICROSECONDS_PER_DAY}


def as_bytes(text: str) -> bytes:
    """Encode the text as UTF-8, allowing lone surrogates."""
    return text.encode("utf-8", "surrogatepass")


def label(field: str, value: Any) -> str:
    """Hash a field and a value. Equal numbers or times, such as 2 and 2.0, get the same hash."""
    if (instant := as_instant(value)) is not None:
        value = {"is": "time", "at": instant}
    is_whole = isinstance(value, float) and value.is_integer()
    content = json.dumps([field, int(value) if is_whole else value], sort_keys=True)
    return hashlib.blake2b(content.encode(), digest_size=12).hexdigest()


def range_column(field: str, kind: str) -> str:
    """Return the name of the column with a field's values of a `kind`: number, time or text."""
    return f"{kind}_{label(field, kind)}"
