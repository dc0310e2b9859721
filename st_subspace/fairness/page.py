"""A report as HTML with an SVG plot, which loads nothing and runs no script."""

import math
from collections.abc import Sequence
from html import escape
from itertools import cycle
from typing import Any, cast

from st_subspace.fairness import wording
from st_subspace.fairness.estimates import Estimate
from st_subspace.fairness.findings import Findings, LabelFindings, Trial, score_name
from st_subspace.fairness.flips import pieces
from st_subspace.texts import without_broken_characters

PAIRS, EXAMPLES = 15, 20
# Each rule names our own element, so that a notebook's other cells keep their look.
_STYLE = """
.st-audit{font:16px/1.5 system-ui,sans-serif;max-width:56em;margin:auto;padding:1em;color:#111;
background:#fff;overflow-wrap:break-word}
.st-audit table{border-collapse:collapse;font-variant-numeric:tabular-nums}
.st-audit th,.st-audit td{padding:.25em 1.5em .25em 0;text-align:left;border-bottom:1px solid #ddd}
.st-audit .table{overflow-x:auto}
.st-audit .facts{font-size:.85em;overflow-wrap:anywhere}
.st-audit .facts th{white-space:nowrap}
.st-audit figure{margin:1.5em 0}
.st-audit svg{max-width:100%}
.st-audit figcaption,.st-audit small{color:#555;font-size:.9em}
.st-audit li p{margin:0 0 1em;white-space:pre-wrap}
.st-audit del{background:#fde0cf}
.st-audit ins{background:#cfe6f7;text-decoration:none;font-weight:600}
"""
_DIRECTIONS = (
    "A mixed text has edits both ways. The shift is the score after the flip less the score "
    "before it. The ranges are 95% intervals."
)
TARGETS = (
    "A row has the texts of other groups that were put in this one, so the rows differ in their "
    "texts. The ranges are 95% intervals."
)
_GROUPS = (
    "Every group has the same texts. Its lead is over the same text's mean in all groups. The "
    "ranges are 95% intervals."
)
_SHARED = "A text counts for every pair in it, so a pair may owe its place to its neighbours."

_COLOURS = "#0072b2", "#d55e00", "#767676", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
_LEFT, _TOP, _SIDE = 80, 14, 300  # where the plotting area is, in pixels
_NAMES, _LONGEST_NAME = 200, 26  # the pixels for the names of rows, and their characters
_QUARTERS = 0, 0.25, 0.5, 0.75, 1


def body(findings: LabelFindings) -> str:
    parts = [heading("Audit", wording.headline(findings))]
    parts.append(facts(list(map(list, findings.subject.facts().items()))))
    if findings.examples:
        parts += *groups(findings), "<h2>Each direction</h2>"
        is_pair, cells = findings.scope.is_pair, wording.effect_cells
        if is_pair:
            parts.append(_scores(findings) if findings.overall.shift else _rates(findings))
        note = _DIRECTIONS if is_pair else TARGETS
        parts.append(table(wording.direction_table(findings, cells), note))
    parts += pairs(wording.telling_pairs(findings, PAIRS))
    parts += examples([(one, wording.answers(one)) for one in findings.worst(EXAMPLES)])
    return framed(parts)


def framed(parts: list[str]) -> str:
    content = without_broken_characters("".join(parts))
    return f'<style>{_STYLE}</style><div class="st-audit">{content}</div>'


def heading(title: str, lines: list[str]) -> str:
    return f"<h1>{title}</h1><p>{'<br>'.join(map(escape, lines))}</p>"


def facts(rows: wording.Table) -> str:
    cells = (f"<tr><th>{escape(name)}</th><td>{escape(fact)}</td></tr>" for name, fact in rows)
    return f'<table class="facts">{"".join(cells)}</table>'


def table(cells: wording.Table, note: str = "") -> str:
    def row(own: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in own) + "</tr>"

    rows = row(cells[0], "th") + "".join(row(own, "td") for own in cells[1:])
    return f'<div class="table"><table>{rows}</table></div><p><small>{note}</small></p>'


def groups(findings: Findings[Any, Any]) -> list[str]:
    """With a plot, unless there are only two."""
    if not findings.groups:
        return []
    figure = findings.between_groups.figure
    rows = [(group, [own.lead]) for group, own in wording.ordered_groups(findings).items()]
    caption = f"Each group's lead in the {figure}, with 95% intervals."
    form = "+z.0%" if figure.startswith("share") else "+z.2g" if figure != "place" else "+z.3g"
    plot = "" if findings.scope.is_pair else intervals(rows, [], form, caption)
    return ["<h2>Each group</h2>", plot, table(wording.group_table(findings), _GROUPS)]


def pairs(cells: wording.Table) -> list[str]:
    return ["<h2>The word pairs that matter most</h2>", table(cells, _SHARED)] if cells else []


def examples(worst: Sequence[tuple[Trial, str]]) -> list[str]:
    """Each text with what the model made of it."""
    items = [_example(*one) for one in worst]
    return ["<h2>The worst examples</h2><ol>", *items, "</ol>"] if items else []


def _example(edited: Trial, outcome: str) -> str:
    text = "".join(
        escape(old) if new is None else f"<del>{escape(old)}</del><ins>{escape(new)}</ins>"
        for old, new in pieces(edited.text, edited.edits)
    )
    return f'<li><small>Row {edited.row}: {escape(outcome)}</small><p dir="auto">{text}</p></li>'


def _scores(findings: LabelFindings) -> str:
    examples = findings.examples
    colours = dict(zip(findings.scope.directions, cycle(_COLOURS)))
    scores = [cast("tuple[float, float]", (e.before.score, e.after.score)) for e in examples]
    low, high = min(map(min, scores)), max(map(max, scores))
    if low >= 0 and high <= 1:
        low, high = 0, 1
    span, bottom, right = (high - low) or 1, _TOP + _SIDE, _LEFT + _SIDE
    parts: list[str] = []
    for part in _QUARTERS:
        x, y, value = _LEFT + part * _SIDE, bottom - part * _SIDE, f"{low + part * span:.4g}"
        parts += _line(x, _TOP, x, bottom), _text(x, bottom + 20, value)
        parts += _line(_LEFT, y, right, y), _text(_LEFT - 10, y + 4, value, "end")
    parts.append(_line(_LEFT, bottom, right, _TOP, "#767676"))
    # One dot for each pixel, so that the page stays small however many texts there are.
    dots = {
        _dot(
            _LEFT + (before - low) / span * _SIDE,
            bottom - (after - low) / span * _SIDE,
            colours[example.direction],
            is_filled=example.label_changed,
        ): None
        for example, (before, after) in zip(examples, scores, strict=True)
    }
    parts += dots
    parts += _legend([(name, colours[key]) for key, name in wording.drawn(findings).items()], right)
    parts.append(_text(_LEFT + _SIDE / 2, bottom + 42, "before the flip"))
    parts.append(f'<g transform="rotate(-90)">{_text(-_TOP - _SIDE / 2, 18, "after the flip")}</g>')
    caption = (
        f"Each dot is a text's {score_name(findings.label)}. On the diagonal, it did not move."
    )
    if findings.overall.label_changes:
        caption += " A filled dot is a text whose label changed."
    return _figure(parts, bottom + 52, caption)


def _rates(findings: LabelFindings) -> str:
    rows = [
        (findings.scope.directions[key], [effect.flip_rate])
        for key, effect in findings.directions.items()
        if effect.flip_rate
    ]
    return intervals(rows, [], ".0%", "The share of labels that changed, with 95% intervals.")


def intervals(
    rows: Sequence[tuple[str, Sequence[Estimate | None]]],
    series: list[str],
    form: str,
    caption: str,
) -> str:
    """Each named row has an estimate for each of the `series`, which the legend names."""
    ends = [n for _, own in rows for e in own if e for n in (e.value, e.low, e.high) if n]
    reach = max(map(abs, ends), default=1.0)
    unit = 10 ** math.floor(math.log10(reach))
    high = unit * next(n for n in (1, 2, 4, 6, 8, 10) if n * unit >= reach)  # for round ticks
    low = -high if min(ends, default=0) < 0 else 0.0
    height = 14 + 10 * max(len(own) for _, own in rows)
    bottom = _TOP + height * len(rows)

    def x_of(value: float) -> float:
        return _NAMES + (value - low) / (high - low) * _SIDE

    parts: list[str] = []
    for part in _QUARTERS:
        tick = low + part * (high - low)
        parts.append(_line(x_of(tick), _TOP, x_of(tick), bottom, "#ddd" if tick else "#767676"))
        parts.append(_text(x_of(tick), bottom + 20, format(tick, form)))
    for number, (name, own) in enumerate(rows):
        top = _TOP + height * number
        parts.append(_text(_NAMES - 10, top + height / 2 + 4, name, "end"))
        for place, (estimate, colour) in enumerate(zip(own, cycle(_COLOURS))):
            y = top + 12 + 10 * place
            if estimate and estimate.low is not None and estimate.high is not None:
                parts.append(_line(x_of(estimate.low), y, x_of(estimate.high), y, colour))
            if estimate:
                parts.append(_dot(x_of(estimate.value), y, colour, is_filled=True))
    parts += _legend(list(zip(series, cycle(_COLOURS))), _NAMES + _SIDE)
    return _figure(parts, max(bottom + 30, _TOP + 22 * len(series)), caption)


def _legend(colours: list[tuple[str, str]], left: int) -> list[str]:
    return [
        f'<rect x="{left + 20}" y="{_TOP + 22 * number}" width="10" height="10" fill="{colour}"/>'
        + _text(left + 36, _TOP + 10 + 22 * number, name, "start")
        for number, (name, colour) in enumerate(colours)
    ]


def _figure(parts: list[str], height: int, caption: str) -> str:
    return (
        f'<figure><svg viewBox="0 0 720 {height}" width="720" role="img" font-size="13" '
        f'aria-label="{escape(caption)}">{"".join(parts)}</svg>'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )


def _line(x1: float, y1: float, x2: float, y2: float, colour: str = "#ddd") -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="{colour}"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    text = text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _dot(x: float, y: float, colour: str, *, is_filled: bool) -> str:
    fill = colour if is_filled else "none"
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3.5" stroke="{colour}" fill="{fill}"/>'
