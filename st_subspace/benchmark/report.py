"""What a run gives: results for a JSON file, and tables for a terminal or for Markdown."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Final, TypedDict

from st_subspace.display import printable
from st_subspace.files.staging import staged

_SHARES: Final = (
    "pearson",
    "spearman",
    "average_precision",
    "f1",
    "ndcg_at_10",
    "complete",
    "map",
    "mrr",
    "accuracy",
    "stability",
    "recall_at_100",
    "recall_at_1000",
)
_COUNTS: Final = ("median_rank", "missing_words")
_LAST = ("gain", "seconds", "bytes")
_FEWEST = 20  # pairs or queries, below which a bootstrap is too sure of itself


class Cost(TypedDict, total=False):
    """The time includes encoding, and is that of the run which first found the result."""

    seconds: float
    bytes_per_document: float


class Figures(Cost, total=False):
    """Of a task or one of its subsets. Shares run from 0 to 1, and None is undefined."""

    main_score: float | None
    subsets: dict[str, "Figures"]
    note: str
    # Scored pairs
    pearson: float | None
    spearman: float | None
    pairs: int
    # Pairs labelled 0 or 1
    average_precision: float
    threshold: float
    f1: float
    # Rankings and selections
    ndcg_at_10: float
    complete: float
    top_k: int
    shortlist: int
    map: float
    mrr: float
    queries: int
    # Against another method
    baseline: str
    gain: float
    interval: list[float]
    # Attribute transfer and concept sets
    accuracy: float
    stability: float
    words: int
    recall_at_100: float
    recall_at_1000: float
    median_rank: float
    sets: int
    missing_words: int


class Result(Figures):
    task: str
    method: str


def table(results: Sequence[Result], *, markdown: bool = False, subsets: bool = False) -> str:
    """Shares are shown times 100. A task's own row pools its subsets."""
    shown = []
    for result in results:
        shown.append(result)
        parts = result["subsets"].items() if subsets and len(result["subsets"]) > 1 else ()
        for name, part in parts:
            shown.append({"task": f"{result['task']} / {name}", "method": result["method"], **part})
    cells = list(map(_cells, shown))
    header = list(dict.fromkeys(title for row in cells for title in row))
    header.sort(key=lambda title: [title.startswith(word) for word in reversed(_LAST)])
    rows = [header, *([row.get(title, "") for title in header] for row in cells)]
    notes = [f"{r['task']}, {r['method']}: {r['note']}" for r in results if "note" in r]
    notes += _verdicts(results)
    if markdown:
        rows = [[_escaped(cell) for cell in row] for row in rows]
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows[1:])]
        notes = list(map(_escaped, notes))
    else:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, *[""] * bool(notes), *notes])


def save(results: Sequence[Result], path: Path, *, subsets: bool = False) -> None:
    """As JSON if the name ends in .json, and otherwise as Markdown."""
    if path.suffix.lower() == ".json":
        text = json.dumps(results, indent=1)
    else:
        text = table(results, markdown=True, subsets=subsets)
    with staged(path) as draft:
        draft.write_text(text + "\n", "utf-8")


def _cells(result: Result) -> dict[str, str]:
    cells = {"task": printable(result["task"]), "method": result["method"]}
    shares = {str(name): result[name] for name in _SHARES if name in result}
    if "threshold" in result:
        del shares["pearson"], shares["spearman"]
    for name, share in (shares or {"main_score": result["main_score"]}).items():
        cells[name] = "undefined" if share is None else f"{100 * share:.2f}"
    cells |= {name: f"{result[name]:.0f}" for name in _COUNTS if name in result}
    if "threshold" in result:
        cells["threshold"] = f"{result['threshold']:.4f}"
    if "seconds" in result:
        cells["seconds"] = f"{result['seconds']:.2f}"
    if "bytes_per_document" in result:
        cells["bytes a document"] = f"{result['bytes_per_document']:,.0f}"
    if "gain" in result:
        low, high = (f"{100 * end:+.2f}" for end in result["interval"])
        cells[f"gain over {result['baseline']} (95%)"] = (
            f"{100 * result['gain']:+.2f} ({low} to {high})"
        )
    return cells


def _verdicts(results: Sequence[Result]) -> Iterator[str]:
    """For each task, a sentence on whether its data can tell the methods from the baseline."""
    for task, group in groupby((r for r in results if "interval" in r), lambda r: r["task"]):
        own = list(group)
        baseline, unit = own[0]["baseline"], "pairs" if "pairs" in own[0] else "queries"
        count = own[0].get("pairs") or own[0]["queries"]
        if count < _FEWEST:
            yield f"{printable(task)} has too few {unit} ({count}) to tell the methods apart."
            continue
        better = [r["method"] for r in own if r["interval"][0] > 0]
        worse = [r["method"] for r in own if r["interval"][1] < 0]
        unsure = [r["method"] for r in own if r["method"] not in better + worse]
        clauses = [
            f"{_joined(names, 'and')} {'is' if len(names) == 1 else 'are'} {word} than {baseline}"
            for names, word in ((better, "better"), (worse, "worse"))
            if names
        ]
        if unsure:
            clauses.append(f"the data cannot tell {_joined(unsure, 'or')} from {baseline}")
        yield f"On the {count:,} {unit} of {printable(task)}, {'; '.join(clauses)}."


def _joined(names: list[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if names[1:] else names[0]


def _escaped(text: str) -> str:
    return re.sub(r"([\\|<>*_`\[\]&])", r"\\\1", text)
