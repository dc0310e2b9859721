"""Parse the conditions of `--where` into the index's `where=`."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from st_subspace.search.filters import RANGE_REMEDY, misleads_a_range, plain

if TYPE_CHECKING:
    from st_subspace.search.index import SubspaceIndex

_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_SIGN = r"(?:>=|<=|==?|!=|\^=|>|<)"
_JOINER = r"\s(?i:and|or)\s"
# `and` or `or` counts only before another condition, so that `title=War and Peace` has one value.
_NEXT_CONDITION = rf"{_JOINER}\s*(?:{_QUOTED}\s*|(?:(?!{_JOINER})[^<>=!^])+){_SIGN}"
# A field's name and its sign, as in `year>=`.
_FIELD = re.compile(rf"\s*({_QUOTED}|[^<>=!^]+)\s*({_SIGN})(?!\s*[<>=])")
# A value, and what ends it: a comma (group 2), `and` or `or` (group 3), or the end of the text.
_VALUE = re.compile(
    rf"""\s*({_QUOTED}|(?!["'\s])[^,]*?|)\s*?(?:(,)|(?={_NEXT_CONDITION})\s(\w+)|\Z)"""
)
# Operators, wildcards, brackets, stray quotes, logical words, spellings of null, or no text at all.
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
    raw_text: str  # all values as they were typed, with the commas between them


def parse_where(arguments: Iterable[str], fields: Collection[str]) -> dict[str, Any]:
    """Turn the `--where` arguments into one `where=` filter on an index that has these `fields`.

    All arguments must hold, except that several plain `field=value` on one field are alternatives.
    """
    values: dict[str, list[Any]] = {}
    filters = []
    for argument in arguments:
        groups = _parse(argument, fields)
        first = groups[0][0]
        is_plain_equality = groups == [[first]] and first.sign in ("=", "==")
        if is_plain_equality and first.field != "$and":  # that key holds the other filters
            values.setdefault(first.field, []).extend(_possible_values(first))
        else:
            alternatives = [_joined("$and", list(map(_as_filter, group))) for group in groups]
            filters.append(_joined("$or", alternatives))
    return values | ({"$and": filters} if filters else {})


def check_ambiguous_values(
    arguments: Iterable[str], fields: Collection[str], index: "SubspaceIndex"
) -> None:
    """Refuse an unquoted value that looks like syntax, unless a document has that very value.

    Taken as a value, `hr|legal` would match nothing, and so `!=` would exclude nothing.
    """

    def is_stored(condition: _Condition, text: str) -> bool:
        """Return whether any document has `text` in the condition's field."""
        sign = "^=" if condition.sign == "^=" else "="
        return bool(index.ids(_as_filter(_Condition(condition.field, sign, [text], text))))

    for argument in arguments:
        for condition in chain.from_iterable(_parse(argument, fields)):
            # A spare comma, as in `team=hr,`, leaves an empty value that is ignored.
            values = [value for value in condition.values if value] or [""]
            for value in filter(_is_ambiguous, values):
                if not is_stored(condition, value) and not is_stored(condition, condition.raw_text):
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
        head = _FIELD.match(argument, offset)
        if not head or not head[1].strip():
            raise error
        field_name, sign = head.groups()
        offset = head.end()
        values = []
        while True:
            value_match = _VALUE.match(argument, offset)
            if not value_match:
                raise error
            value, comma, joiner = value_match.groups()
            values.append(value)
            offset = value_match.end()
            if not comma:
                break
        raw_text = argument[head.end() : value_match.end(1)].strip()
        if sign in _BOUNDS:
            is_list = len(values) > 1 and any(map(_is_quoted, values))
            if is_list or _is_ambiguous(raw_text):
                raise error
        elif sign == "^=" and not raw_text:  # it would match everything
            raise error
        field = _field_named(_unquoted(field_name.strip()), fields)
        groups[-1].append(_Condition(field, sign, values, raw_text))
        if joiner and joiner.lower() == "or":
            groups.append([])
    return groups


def _field_named(name: str, fields: Collection[str]) -> str:
    """Return the field that `name` means, ignoring case. Raise unless exactly one matches."""

    def folded(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    if name in fields:
        return name
    matches = [field for field in fields if folded(field) == folded(name)]
    if len(matches) != 1:
        known = f"Choose from {sorted(fields)!s:.300}." if fields else "It has no metadata."
        raise ValueError(f"--where names {name!r}, which is no field of the index. {known}")
    return matches[0]


def _joined(joiner: str, filters: list[dict[str, Any]]) -> dict[str, Any]:
    """Combine filters with "$and" or "$or". A single filter is returned as it is."""
    return filters[0] if len(filters) == 1 else {joiner: filters}


def _as_filter(condition: _Condition) -> dict[str, Any]:
    """Return the `where=` filter for one condition."""
    if condition.sign in _BOUNDS:
        return {
            condition.field: {_BOUNDS[condition.sign]: _range_bound(_unquoted(condition.raw_text))}
        }
    values = _possible_values(condition)
    if condition.sign == "^=":
        prefixes = [value for value in values if isinstance(value, str)]
        return {condition.field: {"starts_with": prefixes}}
    return {condition.field: {"not": values} if condition.sign == "!=" else values}


def _possible_values(condition: _Condition) -> list[Any]:
    """Return all stored values that a condition may mean, such as "7", "7.0" and 7 for `a=7`."""
    texts = [_unquoted(value) for value in condition.values if value]
    if not any(map(_is_quoted, condition.values)):
        texts.insert(0, condition.raw_text)  # the commas may belong to the text
    spellings = dict.fromkeys(text.lower() for text in texts)
    values = [json.loads(text) for text in spellings if _JSON_VALUE.fullmatch(text)]
    # macOS may store é as two characters, and pandas writes 7.0 in a column that has gaps.
    texts += [unicodedata.normalize(form, text) for text in texts for form in ("NFC", "NFD")]
    texts += [f"{value}.0" for value in values if type(value) is int]
    if "null" in condition.values:
        values.append(None)
    return [*dict.fromkeys(texts), *values]


def _range_bound(raw_text: str) -> str | float:
    """Return a range's bound as a number if it is one, or else as text, such as an ISO date."""
    if not _NUMBER.fullmatch(raw_text) or not math.isfinite(float(raw_text)):
        if misleads_a_range(raw_text):
            raise ValueError(f"--where cannot compare with {raw_text!r}. {RANGE_REMEDY}.")
        return raw_text
    return plain(Decimal(raw_text))


def _is_ambiguous(value: str) -> bool:
    """Return whether an unquoted value could be meant as syntax, such as `hr|legal` or `h*`."""
    return not _is_quoted(value) and bool(_LOOKS_LIKE_SYNTAX.search(value))


def _is_quoted(text: str) -> bool:
    return bool(re.fullmatch(_QUOTED, text))


def _unquoted(text: str) -> str:
    return text[1:-1] if _is_quoted(text) else text
