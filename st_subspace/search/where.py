"""Turn a `where=` filter into SQL over the columns that `filters.py` defines.

LanceDB's parser allows about 45 levels of recursion. It uses one for each parenthesis, and one for
each operand that is not the first. So a level of a filter adds only one pair of parentheses, and
the longest operand goes first.
"""

import math
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

from st_subspace.search.filters import (
    COMPARED_BYTES,
    DAY,
    EXACT_FLOATS,
    MICROSECONDS_PER_DAY,
    PRESENT,
    RANGE_REMEDY,
    Comparable,
    as_bytes,
    as_cell,
    as_instant,
    comparables,
    day_of,
    label,
    misleads_a_range,
    plain,
    range_column,
)

MAX_DEPTH = 20  # the most levels of filters inside filters
_RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_LOGICAL_OPERATORS = ("$and", "$or", "$not")


@dataclass(frozen=True)
class AllOf:
    """Several filters that must all hold. Unlike merged dicts, they may name the same field."""

    filters: tuple["Filter", ...]


Filter = Mapping[str, Any] | AllOf | None


class _Comparison(NamedTuple):
    """A test of a value's number, time or text form against a bound, such as number >= 3.

    Without a bound, it tests that the value has no form of that `kind`.
    """

    kind: str
    relation: str = ""
    bound: Comparable | None = None

    def holds(self, forms: Mapping[str, Any]) -> bool:
        """Evaluate the comparison in Python, on a value's forms from `comparables`."""
        if self.bound is None:
            return self.kind not in forms
        return self.kind in forms and _RANGES[self.relation](forms[self.kind], self.bound)


_Alternatives = list[list[_Comparison]]  # met if all comparisons of any inner list hold


class FilterCompiler:
    """A translator from filters to SQL, for a fixed version of a table.

    Args:
        fields, columns: The table's metadata fields, and its columns.
        read_values: Returns a field's value by position, for the documents that meet some SQL.
        list_cache: Keeps the lists that have been read, by field and position.
    """

    def __init__(
        self,
        fields: Collection[str],
        columns: Collection[str],
        read_values: Callable[[str, Sequence[str]], dict[int, Any]],
        list_cache: dict[str, dict[int, Any]],
    ) -> None:
        self._fields, self._columns = fields, columns
        self._read_values, self._list_cache = read_values, list_cache
        self.named_fields: set[str] = set()

    @property
    def unknown_fields(self) -> list[str]:
        """Return the fields that the compiled filters name and no document has."""
        return sorted(self.named_fields.difference(self._fields))

    def compile(self, where: Filter) -> list[str]:
        """Return SQL conditions that must all hold."""
        if isinstance(where, AllOf):
            return [sql for part in where.filters for sql in self.compile(part)]
        return [] if where is None else [self._filter(where, depth=0)]

    def _filter(self, where: Any, depth: int) -> str:
        """Return the SQL for a filter dict, all of whose keys must hold."""
        if not isinstance(where, Mapping):
            raise TypeError(f"where must be a dict, such as {{'team': 'hr'}}, not {where!r:.60}.")
        _check_depth(depth)
        return _all([self._entry(name, value, depth) for name, value in where.items()])

    def _entry(self, name: Any, value: Any, depth: int) -> str:
        """Compile one key of a filter, which is an operator such as `$or` or else a field."""
        parts = value if isinstance(value, list | tuple) else [value]
        has_filters = all(isinstance(part, Mapping) for part in parts)
        # A document with a field named "$or" must not change what other filters mean.
        if name in _LOGICAL_OPERATORS and (has_filters or name not in self._fields):
            if name == "$or" and isinstance(value, Mapping) and len(value) > 1:
                raise ValueError("$or needs a list of filters, such as [{'a': 1}, {'b': 2}].")
            operands = [self._filter(part, depth + 1) for part in parts]
            return {"$and": _all, "$or": _any, "$not": _none}[name](operands)
        if not isinstance(name, str):
            raise ValueError(f"where has the name {name!r:.60}. A field's name is a string.")
        if name.startswith("$") and name not in self._fields:
            raise ValueError(f"where has the unknown operator {name!r}. Use $and, $or or $not.")
        self.named_fields.add(name)
        return self._condition(name, value, depth)

    def _condition(self, field: str, wanted: Any, depth: int) -> str:
        """Return the SQL for a field's condition: a value, a list or a dict of relations.

        A relation may start with a dollar sign, as in `$gte`, which other vector stores use.
        """
        if not isinstance(wanted, Mapping):
            values = _checked(wanted)
            return self._equals_any(field, values if isinstance(values, list) else [values])
        if not wanted:
            raise _not_a_condition(field, wanted)
        conditions, bounds = [], []
        for name, operand in wanted.items():
            relation = str(name).removeprefix("$")
            if relation in _RANGES:
                bounds.append(_bound(field, relation, operand))
            elif relation == "starts_with":
                bounds.append(_prefixes(field, operand))
            elif relation in ("eq", "in", "not", "ne", "nin"):
                if isinstance(operand, Mapping):
                    _check_depth(depth + 1)
                sql = self._condition(field, operand, depth + 1)
                conditions.append(sql if relation in ("eq", "in") else _none([sql]))
            else:
                raise _not_a_condition(field, wanted)
        if bounds:
            conditions.append(self._within(field, bounds))
        return _all(conditions)

    def _equals_any(self, field: str, values: list[Any]) -> str:
        """Return the SQL for a field that equals any of `values`.

        A date matches every time on that day, and None matches documents that lack the field.
        """
        if any(isinstance(value, Mapping) for value in values):
            raise _not_a_condition(field, values)
        options = [_has_label(field, values)] if values else []
        for value in values:
            start = as_instant(value)
            if start is not None and DAY.fullmatch(value):
                since = self._sql(field, _Comparison("time", "gte", start))
                until = self._sql(field, _Comparison("time", "lt", start + MICROSECONDS_PER_DAY))
                options += [_all([since, until]), _has_label(field, [day_of(start)])]
        if None in values:
            options.append(f"NOT {_has_label(field, [PRESENT])}")
        return _any(options)

    def _within(self, field: str, bounds: list[_Alternatives]) -> str:
        """Return the SQL for a field whose value, or an item of whose list, meets all `bounds`.

        Range columns hold no lists, and round integers from 2**53 on. Documents with such values
        are therefore compared in Python, and listed in the SQL by position.
        """
        conditions = []
        for bound in bounds:
            options = []
            for comparisons in bound:
                options.append(_all([self._sql(field, comparison) for comparison in comparisons]))
            conditions.append(_any(options))
        undecided = self._lists(field)
        if ties := self._rounding_ties(field, bounds):
            conditions.append(_none(ties))
            undecided = undecided | self._read_values(field, [_any(ties)])
        positions = [position for position, value in undecided.items() if _meets(value, bounds)]
        return _any([_all(conditions), position_in(positions)]) if positions else _all(conditions)

    def _rounding_ties(self, field: str, bounds: list[_Alternatives]) -> list[str]:
        """Return SQL for the numbers that round to the same float as a large bound."""
        comparisons = chain.from_iterable(chain.from_iterable(bounds))
        return [
            self._sql(field, _Comparison(kind, "eq", number))
            for kind, _, number in comparisons
            if kind == "number" and isinstance(number, int | float) and abs(number) >= EXACT_FLOATS
        ]

    def _lists(self, field: str) -> dict[int, Any]:
        """Return by position the field's values that no range column holds, such as lists."""
        if field in self._fields and field not in self._list_cache:
            absent = [self._sql(field, _Comparison(kind)) for kind in ("text", "number")]
            conditions = [_has_label(field, [PRESENT]), *absent]
            self._list_cache[field] = self._read_values(field, conditions)
        return self._list_cache.get(field, {})

    def _sql(self, field: str, comparison: _Comparison) -> str:
        """Return the SQL for a comparison on a range column, which the table may not have."""
        from lancedb.expr import col, lit

        kind, relation, bound = comparison
        column = range_column(field, kind)
        if bound is None:
            return f"{column} IS NULL" if column in self._columns else "true"
        if column not in self._columns:
            return "false"
        return getattr(col(column), relation)(lit(as_cell(kind, bound))).to_sql()


def copy_filter(where: Any) -> Any:
    """Check a filter's values and return a deep copy, safe from the caller's later edits."""
    if isinstance(where, Mapping):
        return {name: copy_filter(value) for name, value in where.items()}
    if isinstance(where, list | tuple):
        return list(map(copy_filter, where))
    _checked(where)
    return deepcopy(where)


def position_in(positions: Collection[int]) -> str:
    """Return the SQL condition that a row's document has one of these positions."""
    return f"position IN ({', '.join(map(str, positions))})" if positions else "false"


def _bound(field: str, relation: str, operand: Any) -> _Alternatives:
    """Check one end of a range, and return the ways in which a value can meet it."""
    bound = _checked(operand)
    if isinstance(bound, int | float) and not isinstance(bound, bool):
        if not math.isfinite(Decimal(bound)):
            raise ValueError(f"The range of {field!r} has no finite {relation}. Leave that out.")
        return [[_Comparison("number", relation, bound)]]
    if not isinstance(bound, str):
        raise ValueError(f"The range of {field!r} needs a number, text or date, not {bound!r}.")
    if len(as_bytes(bound)) >= COMPARED_BYTES:
        raise ValueError(
            f"The {relation} of {field!r} has more than {COMPARED_BYTES - 1} bytes. Shorten it."
        )
    if misleads_a_range(bound):
        raise ValueError(f"The range of {field!r} cannot compare with {bound!r}. {RANGE_REMEDY}.")
    if (instant := as_instant(bound)) is None:
        return [[_Comparison("text", relation, as_bytes(bound))]]
    if relation in ("lte", "gt") and DAY.fullmatch(bound):  # a date means the end of that day
        instant += MICROSECONDS_PER_DAY - 1
        bound += "T25"  # compared as text, hour 25 sorts after every time of that day
    options = [[_Comparison("time", relation, instant)]]
    if isinstance(operand, str):  # stored texts that are not times are compared as text
        options.append([_Comparison("time"), _Comparison("text", relation, as_bytes(bound))])
    return options


def _prefixes(field: str, operand: Any) -> _Alternatives:
    """Check the operand of `starts_with`, and return a range of texts for each prefix."""
    options = []
    for prefix in operand if isinstance(operand, list | tuple) else [operand]:
        if not isinstance(prefix, str) or len(as_bytes(prefix)) >= COMPARED_BYTES:
            raise ValueError(
                f"starts_with needs a text of up to {COMPARED_BYTES - 1} bytes for {field!r}, "
                f"not {prefix!r:.60}."
            )
        start = as_bytes(prefix)
        end = start + b"\xff"  # this byte sorts after every byte that UTF-8 uses
        options.append([_Comparison("text", "gte", start), _Comparison("text", "lt", end)])
    return options


def _meets(value: Any, bounds: list[_Alternatives]) -> bool:
    """Tell whether a value, or one item of a list, meets all bounds."""

    def meets_bound(forms: Mapping[str, Comparable], bound: _Alternatives) -> bool:
        return any(all(comparison.holds(forms) for comparison in option) for option in bound)

    items = map(comparables, value if isinstance(value, list) else [value])
    return any(all(meets_bound(forms, bound) for bound in bounds) for forms in items)


def _checked(value: Any) -> Any:
    """Convert a filter's value to JSON types, or raise an error that names `where`."""
    try:
        return plain(value)
    except ValueError as error:
        raise ValueError(f"where has {error}.") from None


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"where is nested more than {MAX_DEPTH} deep. Put the filters in a list.")


def _not_a_condition(field: str, wanted: Any) -> ValueError:
    """Return the error for a field's condition that cannot be understood."""
    return ValueError(
        f"where has {wanted!r:.60} for {field!r}. Give a value, a list of values, or a dict such "
        f"as {{'gte': 2020, 'lt': 2024}} with {', '.join(_RANGES)}, starts_with or not."
    )


def _has_label(field: str, values: Iterable[Any]) -> str:
    """Return the SQL condition that a document has the label of any of these values of `field`."""
    return f"array_has_any(labels, {[label(field, value) for value in values]})"


def _all(conditions: list[str]) -> str:
    """Join SQL conditions with AND, longest first, which keeps the parser's recursion shallow."""
    return " AND ".join(sorted(conditions, key=len, reverse=True)) or "true"


def _any(conditions: list[str]) -> str:
    """Join SQL conditions with OR, longest first, which keeps the parser's recursion shallow."""
    return f"({' OR '.join(sorted(conditions, key=len, reverse=True)) or 'false'})"


def _none(conditions: list[str]) -> str:
    """Return the SQL that no condition holds. Unlike NOT, it keeps rows where they are NULL."""
    return f"{_any(conditions)} IS NOT TRUE"
