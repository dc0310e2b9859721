"""A report as HTML that loads nothing and runs no script."""

from html import escape

from st_subspace.auditing import wording
from st_subspace.auditing.effects import Example
from st_subspace.auditing.findings import Findings
from st_subspace.auditing.plot import plot
from st_subspace.display import html_page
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
