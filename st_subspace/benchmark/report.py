"""The results of a run, as records for JSON or CSV, or tables for a terminal, Markdown or LaTeX."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Final, Literal, NamedTuple, TypedDict

from st_subspace.benchmark.names import STS7
from st_subspace.display import printable
from st_subspace.saving.staging import staged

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
    "precision",
    "recall",
    "stability",
    "recall_at_100",
    "recall_at_1000",
    "kept",
    "shift",
    "left",
)
_COUNTS: Final = ("median_rank", "missing_words", "max_tokens")
OUTPUTS = (".json", ".csv", ".md", ".tex")
_LATEX_START = r"\begin{table} % needs \usepackage{graphicx}"
_SAVED_REPORT = re.compile(
    r'\[\n \{\n  "task": .*"main_score": '  # JSON
    r"|task,model,method,[^\n]*main_score"  # CSV
    rf"|(\| (task|model|method) \||{re.escape(_LATEX_START)}).*Measured by st-subspace",
    re.DOTALL,
)
_LAST_COLUMNS = ("gain", "change", "seconds", "bytes")
_LATEX_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"[": "{[}", "*": "{*}"}  # at the start of a row, these would belong to the line break
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_MIN_SAMPLES = 20  # with fewer pairs or queries, a bootstrap interval is too narrow to trust


class Cost(TypedDict, total=False):
    """The time and storage that a method needs.

    The time includes encoding. A cached result keeps the time of the run that computed it.
    """

    seconds: float
    bytes_per_document: float


class Figures(Cost, total=False):
    """The metrics of a task or a subset. Shares run from 0 to 1, and None means undefined."""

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
    # Excerpts
    kept: float
    max_tokens: int
    # A ranker's shift, in standard deviations, and as a share of the baseline's
    shift: float
    left: float | None
    documents: int
    # Against the first encoder
    model_baseline: str
    model_gain: float
    model_interval: list[float]
    # Against another method
    baseline: str
    gain: float
    interval: list[float]
    # The edits of a learned attribute, whose `accuracy` is the share of whole sentences
    precision: float
    recall: float
    # Attribute transfer and concept sets
    accuracy: float
    stability: float
    words: int
    recall_at_100: float
    recall_at_1000: float
    median_rank: float
    sets: int
    missing_words: int


class Subject(TypedDict, total=False):
    """The model and the data that were measured. `options` has the model's non-default options."""

    kind: str
    model: str
    revision: str
    options: dict[str, object]
    data: str
    data_digest: str
    version: str


class Result(Figures, Subject):
    """The metrics of a method on a task, with the model and the data that were measured."""

    task: str
    method: str


class _Table(NamedTuple):
    name: str
    rows: list[list[str]]  # the first is the header
    notes: list[str]


def text(results: Sequence[Result], *, subsets: bool = False) -> str:
    """Format the results as plain text, with a table for each kind of task."""
    return _formatted(results, _plain, subsets)


def save(results: Sequence[Result], path: Path, *, subsets: bool = False) -> None:
    """Write the results as JSON, CSV, Markdown or LaTeX, according to the path's suffix."""
    suffix = path.suffix.lower()
    if suffix == ".csv":
        return _write_csv(results, path, subsets)
    if suffix == ".json":
        content = json.dumps(results, indent=1)
    else:
        content = _formatted(results, _latex if suffix == ".tex" else _markdown, subsets)
    with staged(path) as draft:
        draft.write_text(content + "\n", "utf-8")
    return None


def is_saved_report(path: Path) -> bool:
    """Return whether the file is empty or was written by `save`, so that it may be replaced."""
    with path.open(encoding="utf-8", errors="replace") as file:
        content = file.read(1_000_000)
    return not content or _SAVED_REPORT.match(content) is not None


def _write_csv(results: Sequence[Result], path: Path, subsets: bool) -> None:
    """Write a row for each result, and with `subsets` for each subset, at full precision."""
    import pyarrow as pa

    from st_subspace.files.writing import write_rows

    rows = []
    for result in results:
        rows.append(dict(_flattened(result)))
        labels = {
            name: value for name, value in result.items() if name not in Figures.__annotations__
        }
        for name, part in _shown_subsets(result, subsets).items():
            rows.append(labels | {"subset": name} | dict(_flattened(part)))
    names = dict.fromkeys(["task", "model", "method", *(name for row in rows for name in row)])
    filled = [{name: row.get(name) for name in names} for row in rows]
    write_rows([filled], dict.fromkeys(names, pa.string()), path)


def _flattened(figures: Figures) -> Iterator[tuple[str, object]]:
    """Yield each metric's name and value, with an interval split into NAME_low and NAME_high."""
    for name, value in figures.items():
        if isinstance(value, list):
            yield from zip((f"{name}_low", f"{name}_high"), value, strict=True)
        elif name != "subsets":
            yield name, value


def _shown_subsets(result: Result, wanted: bool) -> dict[str, Figures]:
    """Return the subsets that get separate rows, if `wanted`. STS-7's are columns instead."""
    has_subsets = len(result["subsets"]) > 1 and result["task"] != "STS-7"
    return result["subsets"] if wanted and has_subsets else {}


def _formatted(results: Sequence[Result], style: Callable[[_Table], str], subsets: bool) -> str:
    """Render a table for each kind of task in the given style, and a separate table for STS-7."""
    methods_with_mean = {result["method"] for result in results if result["task"] == "STS-7"}
    by_kind: dict[str, list[Result]] = {}
    for result in results:
        is_sts7_column = result["task"] in STS7 and result["method"] in methods_with_mean
        if subsets or not is_sts7_column:
            kind = "STS-7" if result["task"] == "STS-7" else result["kind"]
            by_kind.setdefault(kind, []).append(result)
    return "\n\n".join(style(_table(kind, group, subsets)) for kind, group in by_kind.items())


def _table(kind: str, results: Sequence[Result], subsets: bool) -> _Table:
    """Build the rows and notes for the results of a kind of task, safe to print."""
    encoders = list(dict.fromkeys(map(_encoder_description, results)))
    cells = [row for result in results for row in _rows(result, encoders, subsets)]
    header = list(dict.fromkeys(title for row in cells for title in row))
    # The sort is stable, so it only moves the _LAST_COLUMNS to the end, in their order.
    header.sort(key=lambda title: [title.startswith(word) for word in reversed(_LAST_COLUMNS)])
    rows = [header, *([row.get(title, "") for title in header] for row in cells)]
    notes = dict.fromkeys(_notes(results, encoders))
    return _Table(kind, [list(map(printable, row)) for row in rows], list(map(printable, notes)))


def _rows(result: Result, encoders: list[str], subsets: bool) -> Iterator[dict[str, str]]:
    """Yield a result's row and those of its subsets, as cells by column title."""
    labels = {"task": result["task"]}
    if len(encoders) > 1:
        model = _short_name(result["model"])
        namesakes = sum(_short_name(encoder.split(" at ")[0]) == model for encoder in encoders)
        if namesakes > 1:
            model += f" ({encoders.index(_encoder_description(result)) + 1})"
        labels["model"] = model
    labels["method"] = result["method"]
    if result["task"] == "STS-7":
        del labels["task"]
        scores = {name: _percent(part["main_score"]) for name, part in result["subsets"].items()}
        yield labels | scores | {"STS-7": _percent(result["main_score"])} | _gains(result)
        return
    yield labels | _cells(result) | _gains(result)
    for name, part in _shown_subsets(result, subsets).items():
        yield labels | {"task": f"{result['task']} / {name}"} | _cells(part)


def _notes(results: Sequence[Result], encoders: list[str]) -> Iterator[str]:
    """Yield the sentences under a table: remarks, verdicts, and the encoders and data used."""
    for result in results:
        if "note" in result:
            yield f"{result['task']}, {result['method']}: {result['note']}"
    yield from _verdicts(results, name_models=len(encoders) > 1)
    yield from (_encoder_verdict(result) for result in results if "model_gain" in result)
    if any("gain" in result or "model_gain" in result for result in results):
        yield (
            "Scores are times 100. A gain is in the main score, with a paired bootstrap's interval."
        )
    yield from (f"Encoder: {encoder}." for encoder in encoders)
    data = dict.fromkeys(f"{result['data']} (digest {result['data_digest']})" for result in results)
    yield f"Data: {'; '.join(data)}. Measured by st-subspace {results[0]['version']}."


def _encoder_description(result: Result) -> str:
    """Describe a result's encoder by its name, revision and non-default options."""
    options = "".join(f", {name}={value!r}" for name, value in result["options"].items())
    return f"{result['model']} at revision {result['revision'][:12]}{options}"


def _short_name(model: str) -> str:
    """Return a model's name without its owner or parent folders."""
    return Path(model).name or model


def _percent(value: float | None) -> str:
    return "undefined" if value is None else f"{100 * value:.2f}"


def _cells(figures: Figures) -> dict[str, str]:
    """Format the metrics and costs as table cells, by column title."""
    shares = {str(name): figures[name] for name in _SHARES if name in figures}
    if "threshold" in figures:
        del shares["pearson"], shares["spearman"]
    shares = shares or {"main_score": figures["main_score"]}
    cells = {name: _percent(share) for name, share in shares.items()}
    cells |= {name: f"{figures[name]:.0f}" for name in _COUNTS if name in figures}
    if "threshold" in figures:
        cells["threshold"] = f"{figures['threshold']:.4f}"
    if "seconds" in figures:
        cells["seconds"] = f"{figures['seconds']:.2f}"
    if "bytes_per_document" in figures:
        cells["bytes a document"] = f"{figures['bytes_per_document']:,.0f}"
    return cells


def _gains(result: Result) -> dict[str, str]:
    """Format a result's gains over the baseline method and the first encoder, by column title."""
    gains = []
    if "gain" in result:
        gains.append((result["baseline"], result["gain"], result["interval"]))
    if "model_gain" in result:
        gains.append(
            (_short_name(result["model_baseline"]), result["model_gain"], result["model_interval"])
        )
    word = "change from" if "shift" in result else "gain over"  # less shift is better
    return {
        f"{word} {other} (95%)": f"{100 * gain:+.2f} ({100 * low:+.2f} to {100 * high:+.2f})"
        for other, gain, (low, high) in gains
    }


def _verdicts(results: Sequence[Result], name_models: bool) -> Iterator[str]:
    """Yield a sentence for each task on which methods are better or worse than the baseline."""
    compared = (result for result in results if "interval" in result)
    for (task, _), group in groupby(
        compared, lambda result: (result["task"], _encoder_description(result))
    ):
        task_results = list(group)
        first = task_results[0]
        unit = _unit(first)
        count, baseline = first[unit], first["baseline"]
        sample = f"{count:,} {unit} in {task!r}"
        if name_models:
            sample += f" with {_short_name(first['model'])}"
        if count < _MIN_SAMPLES:
            yield f"The {sample} are too few to tell the methods apart."
            continue
        above = [result["method"] for result in task_results if result["interval"][0] > 0]
        below = [result["method"] for result in task_results if result["interval"][1] < 0]
        better, worse = (below, above) if "shift" in first else (above, below)
        unsure = [
            result["method"] for result in task_results if result["method"] not in above + below
        ]
        clauses = [
            f"{_joined(names, 'and')} {'is' if len(names) == 1 else 'are'} {word} than {baseline}"
            for names, word in ((better, "better"), (worse, "worse"))
            if names
        ]
        if unsure:
            clauses.append(f"the data cannot tell {_joined(unsure, 'or')} from {baseline}")
        yield f"On the {sample}, {'; '.join(clauses)}."


def _encoder_verdict(result: Result) -> str:
    """Return a sentence that says whether the result's encoder beats the first encoder."""
    low, high = result["model_interval"]
    opening = f"On {result['task']} by {result['method']}"
    model, first = _short_name(result["model"]), _short_name(result["model_baseline"])
    if low <= 0 <= high or result[_unit(result)] < _MIN_SAMPLES:
        return f"{opening}, the data cannot tell {model} from {first}."
    is_better = high < 0 if "shift" in result else low > 0
    return f"{opening}, {model} is {'better' if is_better else 'worse'} than {first}."


def _unit(result: Result) -> Literal["pairs", "queries", "documents"]:
    """Return what the result's sample consists of, which is also the key of its size."""
    return "pairs" if "pairs" in result else "queries" if "queries" in result else "documents"


def _joined(names: list[str], conjunction: str) -> str:
    """Join names as in "a, b and c"."""
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if names[1:] else names[0]


def _plain(table: _Table) -> str:
    """Render the table as aligned plain text, followed by its notes."""
    widths = [max(map(len, column)) for column in zip(*table.rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table.rows]
    return "\n".join([*lines, "", *table.notes])


def _markdown(table: _Table) -> str:
    """Render the table as Markdown, followed by its notes."""

    def escaped(text: str) -> str:
        return re.sub(r"([\\|<>*_`\[\]&])", r"\\\1", text)

    header, *rows = [list(map(escaped, row)) for row in table.rows]
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([*lines, "", *map(escaped, table.notes)])


def _latex(table: _Table) -> str:
    """Render the table as LaTeX, with its notes as the caption, scaled down if it is too wide."""

    def cell(text: str) -> str:
        return re.sub(r"(?<![\w-])-(?=\d)", "$-$", text.translate(_LATEX_ESCAPES))

    labels = ("task", "model", "method")
    columns = "".join("l" if title in labels else "r" for title in table.rows[0])
    header, *rows = [" & ".join(map(cell, row)) + r" \\" for row in table.rows]
    name = re.sub(r"[^A-Za-z0-9]+", "-", table.name)
    return "\n".join(
        [
            _LATEX_START,
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\hline", header, r"\hline", *rows, r"\hline"),
            r"\end{tabular}}",
            rf"\caption{{{cell(' '.join(table.notes))}}}",
            rf"\label{{tab:{name}}}",
            r"\end{table}",
        ]
    )
