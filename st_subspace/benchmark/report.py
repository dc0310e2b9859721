"""Results as a table for a terminal or for Markdown."""

import re
from collections.abc import Sequence
from typing import Final

from st_subspace.benchmark.records import Record

_SHARES: Final = (
    "pearson",
    "spearman",
    "map",
    "mrr",
    "accuracy",
    "stability",
    "recall_at_100",
    "recall_at_1000",
)
_COUNTS: Final = ("median_rank", "missing_words")


def table(records: Sequence[Record], *, markdown: bool = False, subsets: bool = False) -> str:
    """Shares are shown times 100. A task's own row pools its subsets."""
    shown = []
    for record in records:
        shown.append(record)
        parts = record["subsets"].items() if subsets and len(record["subsets"]) > 1 else ()
        for name, part in parts:
            shown.append({"task": f"{record['task']} / {name}", "method": record["method"], **part})
    cells = list(map(_cells, shown))
    header = list(dict.fromkeys(title for row in cells for title in row))
    header.sort(key=lambda title: title.startswith("gain"))
    rows = [header, *([row.get(title, "") for title in header] for row in cells)]
    notes = [f"{r['task']}, {r['method']}: {r['note']}" for r in records if "note" in r]
    if markdown:
        rows = [[_escaped(cell) for cell in row] for row in rows]
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows[1:])]
        notes = list(map(_escaped, notes))
    else:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, *[""] * bool(notes), *notes])


def _cells(record: Record) -> dict[str, str]:
    cells = {"task": "".join(filter(str.isprintable, record["task"])), "method": record["method"]}
    shares = {str(name): record[name] for name in _SHARES if name in record}
    for name, share in (shares or {"main_score": record["main_score"]}).items():
        cells[name] = "undefined" if share is None else f"{100 * share:.2f}"
    cells |= {name: f"{record[name]:.0f}" for name in _COUNTS if name in record}
    if "gain" in record:
        low, high = (f"{100 * end:+.2f}" for end in record["interval"])
        cells[f"gain over {record['baseline']} (95%)"] = (
            f"{100 * record['gain']:+.2f} ({low} to {high})"
        )
    return cells


def _escaped(text: str) -> str:
    return re.sub(r"([\\|<>*_`\[\]&])", r"\\\1", text)
