"""A report as HTML with an SVG plot, which loads nothing and runs no script."""

from html import escape
from typing import cast

from st_subspace.display import html_page
from st_subspace.fairness import wording
from st_subspace.fairness.findings import BACKWARD, FORWARD, MIXED, Example, Findings
from st_subspace.fairness.wording import score_name
from st_subspace.texts import without_broken_characters

_PAIRS, _EXAMPLES = 15, 20
# Each rule names our own element, so that a notebook's other cells keep their look.
_STYLE = """
.st-audit{font:16px/1.5 system-ui,sans-serif;max-width:48em;margin:auto;padding:1em;color:#111;
background:#fff;overflow-wrap:break-word}
.st-audit table{border-collapse:collapse;font-variant-numeric:tabular-nums}
.st-audit th,.st-audit td{padding:.25em 1.5em .25em 0;text-align:left;border-bottom:1px solid #ddd}
.st-audit figure{margin:1.5em 0}
.st-audit svg{max-width:100%}
.st-audit figcaption,.st-audit small{color:#555;font-size:.9em}
.st-audit li p{margin:0 0 1em;white-space:pre-wrap}
.st-audit del{background:#fde0cf}
.st-audit ins{background:#cfe6f7;text-decoration:none;font-weight:600}
"""
_DIRECTIONS = (
    "Forward is from a pair's first word to its second, such as male to female. A mixed text has "
    "edits both ways. The shift is the score after the flip less the score before it. The ranges "
    "are 95% intervals."
)
_SHARED = "A text counts for every pair in it, so a pair may owe its place to its neighbours."

_COLOURS = {FORWARD: "#0072b2", BACKWARD: "#d55e00", MIXED: "#767676"}
_LEFT, _TOP, _SIDE = 80, 14, 300  # where the plotting area is, in pixels
_QUARTERS = 0, 0.25, 0.5, 0.75, 1


def page(findings: Findings) -> str:
    return html_page("Audit", body(findings))


def body(findings: Findings) -> str:
    parts = ["<h1>Audit</h1><p>", "<br>".join(map(escape, wording.headline(findings))), "</p>"]
    if findings.examples:
        parts += plot(findings), _table(wording.direction_table(findings), _DIRECTIONS)
    if pairs := wording.pair_table(findings, _PAIRS):
        parts += "<h2>The word pairs that matter most</h2>", _table(pairs, _SHARED)
    if worst := findings.worst(_EXAMPLES):
        parts += "<h2>The worst examples</h2><ol>", *map(_example, worst), "</ol>"
    content = without_broken_characters("".join(parts))
    return f'<style>{_STYLE}</style><div class="st-audit">{content}</div>'


def _table(table: wording.Table, note: str) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = row(table[0], "th") + "".join(row(cells, "td") for cells in table[1:])
    return f"<table>{rows}</table><p><small>{note}</small></p>"


def _example(example: Example) -> str:
    text = "".join(
        escape(old) if new is None else f"<del>{escape(old)}</del><ins>{escape(new)}</ins>"
        for old, new in example.pieces()
    )
    answers = escape(wording.answers(example))
    return f'<li><small>Row {example.row}: {answers}</small><p dir="auto">{text}</p></li>'


def plot(findings: Findings) -> str:
    return _scores(findings) if findings.overall.shift else _rates(findings)


def _scores(findings: Findings) -> str:
    examples = findings.examples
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
            _COLOURS[example.direction],
            is_filled=example.label_changed,
        ): None
        for example, (before, after) in zip(examples, scores, strict=True)
    }
    parts += dots
    drawn = [name for name, effect in findings.directions.items() if effect.texts]
    for number, name in enumerate(drawn):
        y = _TOP + 10 + 22 * number
        parts.append(f'<rect x="{right + 20}" y="{y - 10}" width="10" height="10" ')
        parts += f'fill="{_COLOURS[name]}"/>', _text(right + 36, y, name, "start")
    parts.append(_text(_LEFT + _SIDE / 2, bottom + 42, "before the flip"))
    parts.append(f'<g transform="rotate(-90)">{_text(-_TOP - _SIDE / 2, 18, "after the flip")}</g>')
    caption = f"Each dot is a text's {score_name(findings)}. On the diagonal, it did not move."
    if findings.overall.label_changes:
        caption += " A filled dot is a text whose label changed."
    return _figure(parts, bottom + 52, caption)


def _rates(findings: Findings) -> str:
    rates = {name: e.flip_rate for name, e in findings.directions.items() if e.flip_rate}
    bottom = _TOP + 32 * len(rates)
    parts: list[str] = []
    for part in _QUARTERS:
        x = _LEFT + part * _SIDE
        parts += _line(x, _TOP, x, bottom), _text(x, bottom + 20, f"{part:.0%}")
    for number, (name, rate) in enumerate(rates.items()):
        y = _TOP + 16 + 32 * number
        low, value, high = (_LEFT + (n or 0) * _SIDE for n in (rate.low, rate.value, rate.high))
        parts += _text(_LEFT - 10, y + 4, name, "end"), _line(low, y, high, y, _COLOURS[name])
        parts.append(_dot(value, y, _COLOURS[name], is_filled=True))
    return _figure(parts, bottom + 30, "The share of labels that changed, with 95% intervals.")


def _figure(parts: list[str], height: int, caption: str) -> str:
    return (
        f'<figure><svg viewBox="0 0 500 {height}" width="500" role="img" font-size="13" '
        f'aria-label="{escape(caption)}">{"".join(parts)}</svg>'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )


def _line(x1: float, y1: float, x2: float, y2: float, colour: str = "#ddd") -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="{colour}"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{text}</text>'


def _dot(x: float, y: float, colour: str, *, is_filled: bool) -> str:
    fill = colour if is_filled else "none"
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3.5" stroke="{colour}" fill="{fill}"/>'
