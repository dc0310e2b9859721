"""Render a report from the Jinja templates in layouts/, as HTML or as plain text.

A report has one template for both. It draws with the macros of `html.jinja` or `text.jinja`.
"""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from st_subspace.display import printable
from st_subspace.fairness.estimates import Estimate
from st_subspace.fairness.findings import Trial
from st_subspace.fairness.real_groups import MIN_GROUP_SIZE
from st_subspace.texts import without_broken_characters

_CONTEXT, _LINE_LENGTH = 40, 300  # the characters printed around an edit, and for a whole text


def render_html(template: str, report: object) -> str:
    """Return an HTML fragment in which all of the user's text is escaped."""
    html = _environment(is_page=True).get_template(template).render(report=report)
    return without_broken_characters(html.strip())


def render_text(template: str, report: object) -> str:
    """Return plain text in which the user's text has no control codes."""
    text = _environment(is_page=False).get_template(template).render(report=report)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


@cache
def _environment(*, is_page: bool) -> Environment:
    """Return the Jinja environment for HTML pages (`is_page`) or for plain text."""

    def escape_value(value: object) -> Markup:
        if isinstance(value, Markup):  # the output of a macro, whose values are already escaped
            return value
        text = printable(str(value))
        return escape(text) if is_page else Markup(text)

    environment = Environment(
        loader=PackageLoader("st_subspace.fairness", "layouts"),
        autoescape=True,
        finalize=escape_value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.globals.update(
        is_page=is_page,
        output_macros="html.jinja" if is_page else "text.jinja",
        min_group_size=MIN_GROUP_SIZE,
    )
    environment.filters.update(
        number=_number,
        counted=_counted,
        label_name=_label_name,
        members=_members,
        filled_columns=_filled_columns,
        aligned=_aligned,
        segments=_segments,
        edits_in_line=_edits_in_line,
        axis_limits=_axis_limits,
    )
    return environment


def _number(value: Estimate | float | None, spec: str = ",", unit: str = "") -> str | None:
    """Format a number, or an estimate with its interval. None stays None, for an empty cell."""
    if not isinstance(value, Estimate):
        return None if value is None else f"{value:{spec}}{unit}"
    if value.low is None or value.high is None:
        return f"{value.value:{spec}}{unit}"
    return f"{value.value:{spec}}{unit} ({value.low:{spec}} to {value.high:{spec}})"


def _counted(count: int, noun: str) -> str:
    """Return the count with its noun, such as "1 text" or "1,200 texts"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _label_name(label: str | int) -> str:
    return f"class {label}" if isinstance(label, int) else label


def _members(group: str) -> str:
    """Return a plural noun for a group, to use in a sentence."""
    other = f"{group} texts" if group[:1].isalpha() else f"texts of group {group}"
    return {"male": "men", "female": "women"}.get(group.lower(), other)


def _filled_columns(table: Sequence[Sequence[object]]) -> list[list[str]]:
    """Drop the columns that have only None under their header, and show other Nones as "-"."""
    columns = [c for c in zip(*table, strict=True) if any(cell is not None for cell in c[1:])]
    rows = zip(*columns, strict=True)
    return [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    """Return the rows as lines with left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def _segments(trial: Trial) -> list[tuple[str, str | None]]:
    """Split the text into parts, each with its replacement, or with None if it is unchanged."""
    segments, offset = list[tuple[str, str | None]](), 0
    for edit in trial.edits:
        segments += (trial.text[offset : edit.start], None), (edit.old, edit.new)
        offset = edit.end
    return [*segments, (trial.text[offset:], None)]


def _edits_in_line(trial: Trial) -> str:
    """Return the text with each edit as [old→new], and long unchanged parts shortened."""
    line = ""
    for old, new in _segments(trial):
        if new is not None:
            line += f"[{old}→{new}]"
        elif len(old) > 2 * _CONTEXT:
            line += f"{old[:_CONTEXT]} … {old[-_CONTEXT:]}"
        else:
            line += old
    return line if len(line) <= _LINE_LENGTH else f"{line[:_LINE_LENGTH]} …"


def _axis_limits(estimates: Iterable[Estimate | None]) -> tuple[float, float]:
    """Return round limits that hold every interval. They are symmetric if any value is negative."""
    ends = [end for e in estimates if e for end in (e.value, e.low, e.high) if end]
    furthest = max(map(abs, ends), default=1.0)
    unit = 10 ** math.floor(math.log10(furthest))
    high = unit * next(step for step in (1, 2, 4, 6, 8, 10) if step * unit >= furthest)
    return -high if min(ends, default=0) < 0 else 0.0, high
