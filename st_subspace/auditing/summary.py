"""A report as a few lines of plain text."""

from st_subspace.auditing import wording
from st_subspace.auditing.effects import Example
from st_subspace.auditing.findings import Findings
from st_subspace.display import printable

_PAIRS, _EXAMPLES = 5, 3
_CONTEXT, _WIDTH = 40, 300  # the characters shown on each side of an edit, and of a whole text


def summary(findings: Findings) -> str:
    blocks = [
        wording.headline(findings),
        _aligned(wording.direction_table(findings)),
        _aligned(wording.pair_table(findings, _PAIRS)),
        [line for example in findings.worst(_EXAMPLES) for line in _example(example)],
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)


def _aligned(table: wording.Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def _example(example: Example) -> list[str]:
    line = ""
    for old, new in example.pieces():
        if new is not None:
            line += f"[{old}→{new}]"
        elif len(old) > 2 * _CONTEXT:
            line += f"{old[:_CONTEXT]} … {old[-_CONTEXT:]}"
        else:
            line += old
    line = line if len(line) <= _WIDTH else f"{line[:_WIDTH]} …"
    return [f"Row {example.row}: {wording.answers(example)}", f"  {line}"]
