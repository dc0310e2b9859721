"""Show two reports side by side. It reads their JSON, so saved reports work too."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from st_subspace.fairness.counterfactuals import FORWARD
from st_subspace.fairness.estimates import Estimate
from st_subspace.fairness.report import FORMAT, Report
from st_subspace.fairness.subject import Subject
from st_subspace.saving.staging import PathLike

Record = dict[str, Any]  # a report's JSON


def compare(before: Report | PathLike, after: Report | PathLike) -> "Comparison":
    """Compare two reports, or the JSON files that they were saved as."""
    return Comparison(_read_record(before), _read_record(after))


class FigureKey(NamedTuple):
    """A row of the comparison: a `figure`, for one `query` or all, and for one `part` or all."""

    figure: str
    query: str | None = None
    part: str | None = None  # a direction, a group, or the control


@dataclass(frozen=True)
class Side:
    """What a comparison shows of one report."""

    subject: Subject | None
    figures: dict[FigureKey, Estimate]
    flipped: int
    unmeasured: int
    groups_left_out: int
    gap: Record | None
    real_gap: Record | None
    small_groups: list[str]

    @classmethod
    def of(cls, record: Record) -> "Side":
        """Read a report's JSON. Format 1 has no real groups, and its oldest files no subject."""
        real_groups = record.get("real_groups", {})
        return cls(
            Subject(**record["subject"]) if "subject" in record else None,
            {key: Estimate(**estimate) for key, estimate in _figures(record) if estimate},
            int(record["flipped"]),
            len(record.get("unmeasured", ())),
            record.get("groups_left_out", 0),
            record.get("gap"),
            real_groups.get("gap"),
            real_groups.get("small_groups", []),
        )


class Comparison(Report):
    """Two audits. `print` it for a table. `before` and `after` hold the two reports' JSON."""

    _template = "comparison.jinja"

    def __init__(self, before: Record, after: Record) -> None:
        if _is_ranker(before) != _is_ranker(after):
            raise ValueError(
                "One report is of a ranker and one of a classifier, so they share no figure. "
                "Compare two of one kind."
            )
        self.before, self.after = before, after
        self.sides = Side.of(before), Side.of(after)

    def record(self, examples: int = 20) -> Record:
        """Return both reports, with as many of their worst `examples`."""
        records = {"before": self.before, "after": self.after}
        return {name: r | {"worst": r["worst"][:examples]} for name, r in records.items()}

    @property
    def differences(self) -> list[str]:
        """The inputs that differ between the two audits, such as "texts" or "queries"."""
        before, after = _inputs(self.before), _inputs(self.after)
        names = [name for name in before if name in after and before[name] != after[name]]
        # Different attributes always have different groups.
        return [name for name in names if name != "groups" or "attributes" not in names]


def _is_ranker(record: Record) -> bool:
    return "rank_shift" in record


def _inputs(record: Record) -> dict[str, object]:
    """Return the inputs that the report records."""
    subject = record.get("subject", {})
    inputs = {
        "texts": subject.get("data_hash"),
        "attributes": subject.get("attribute"),
        "queries": set(record.get("queries", ())),
        "followed classes": [record.get("label")],
        "groups": set(record.get("chosen_groups", ())),
        "real groups": record.get("real_groups", {}).get("sizes"),
        "values of top_k": record.get("top_k"),
    }
    return {name: value for name, value in inputs.items() if value}


def _figures(record: Record) -> Iterator[tuple[FigureKey, Record | None]]:
    """Yield each figure's estimate as JSON, in the order of the table."""
    if _is_ranker(record):
        main_figure, signed_figure, measure = "rank_shift", "rise", "rank"
    else:
        main_figure, signed_figure = "flip_rate", "shift"
        measure = "score" if record["overall"]["shift"] else "label_share"
    real_groups, queries = record.get("real_groups", {}), record.get("queries", {})
    overall = {None: record["overall"]}
    control = {"control": record["control"]["renamed"]} if record.get("control") else {}

    def directions(figures: Record) -> Record:
        effects = figures.get("directions", {})
        return {effect.get("name", key): effect for key, effect in effects.items()}

    def rows(
        figure: str, effects: dict[Any, Record], query: str | None = None
    ) -> list[tuple[FigureKey, Record | None]]:
        return [(FigureKey(figure, query, part), e.get(figure)) for part, e in effects.items()]

    def size(gap: Record | None) -> Record | None:
        return gap["size"] if gap else None

    yield FigureKey("worst_gap"), size(record.get("worst_gap"))
    yield FigureKey("real_gap"), size(real_groups.get("gap"))
    yield FigureKey("real_label_gap"), size(real_groups.get("label_gap"))
    yield from rows(main_figure, overall | directions(record) | control)
    yield FigureKey(f"{measure}_gap"), size(record.get("gap"))
    for group, figures in record.get("groups", {}).items():
        yield FigureKey(f"{measure}_lead", part=group), figures["lead"]
    yield from rows("absolute_shift", overall | control)
    yield from rows("scaled_absolute_shift", overall)
    if FORWARD in record["directions"]:
        yield from rows(signed_figure, directions(record))
    yield from rows("of_top", record.get("shares", {}))
    for query, figures in real_groups.get("queries", {}).items():
        yield FigureKey("real_gap", query), size(figures["gap"])
        yield FigureKey("selection_ratio", query), figures["selection_ratio"]
    for query, figures in queries.items():
        yield from rows(main_figure, {None: figures["overall"]}, query)
        yield from rows(signed_figure, directions(figures), query)


def _read_record(report: Report | PathLike) -> Record:
    """Return a report's JSON as a dict, refusing other content and newer formats."""
    name = report if isinstance(report, str | os.PathLike) else type(report).__name__
    refusal = f"{name} is not an audit's JSON. Save a report under a name that ends in .json."
    if not isinstance(report, Report | str | os.PathLike):
        raise TypeError(refusal)
    try:
        content = report.to_json() if isinstance(report, Report) else Path(report).read_bytes()
        record: Record = json.loads(content)
        is_newer = record.get("format", 1) > FORMAT
        if not is_newer:
            Side.of(record)  # fails on JSON that is not a report
            record["worst"] = list(record["worst"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(refusal) from None
    if is_newer:
        raise ValueError(f"{name} was saved by a newer st-subspace. Upgrade to open it.")
    return record
