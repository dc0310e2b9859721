"""Two reports side by side, as before and after. It reads their JSON, so saved ones serve too."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from st_subspace.fairness import page, wording
from st_subspace.fairness.estimates import Estimate
from st_subspace.fairness.flips import FORWARD
from st_subspace.fairness.report import FORMAT, Report
from st_subspace.fairness.subject import Subject
from st_subspace.files.staging import PathLike

Figures = dict[str, tuple[Estimate, str]]  # by name, each with its format
_SIDES = ["Before", "After"]
_KEY = (
    "The ranges are 95% intervals. A mixed text has edits both ways. In the control, people only "
    "get another name of their own group. A symmetric model is audited with its own flips, so "
    "about 0 is expected of it, and words that the flips miss are not measured."
)
_MUST_MATCH = {"data_hash": "texts", "attribute": "attributes"}


def compare(before: Report | PathLike, after: Report | PathLike) -> "Comparison":
    """Two reports, or the JSON files that they were saved as, as before and after."""
    return Comparison(_record(before), _record(after))


class Comparison(Report):
    """`print` it for a table. `before` and `after` hold what the two reports' JSON does."""

    def __init__(self, before: dict[str, Any], after: dict[str, Any]) -> None:
        if ("rank_shift" in before) != ("rank_shift" in after):
            raise ValueError(
                "One report is of a ranker and one of a classifier, so they share no figure. "
                "Compare two of one kind."
            )
        self.before, self.after = before, after
        self._figures = [dict(_figures(record)) for record in (before, after)]

    def record(self, examples: int = 20) -> dict[str, Any]:
        """Both reports, with as many of their worst `examples`."""
        sides = {"before": self.before, "after": self.after}
        return {name: own | {"worst": own["worst"][:examples]} for name, own in sides.items()}

    def _summary(self) -> str:
        tables = map(wording.aligned, (self._figure_table(), self._fact_table()))
        return wording.paragraphs(self._cautions(), *tables)

    def _body(self) -> str:
        parts = [page.heading("Before and after", self._cautions())]
        names = self._names()
        if names:
            kind = names[0].partition(", ")[0]  # the leading figure, in all and in its parts
            rows = [
                (
                    name.partition(", ")[2] or "in all",
                    [own[name][0] if name in own else None for own in self._figures],
                )
                for name in names
                if name.partition(", ")[0] == kind
            ]
            form = ".0%" if kind == "Label changed" else ".3g"
            parts.append(page.intervals(rows, _SIDES, form, f"{kind}, with 95% intervals."))
            parts.append(page.table(self._figure_table(), _KEY))
        return page.framed([*parts, page.table(self._fact_table())])

    def _cautions(self) -> list[str]:
        subjects = [record.get("subject", {}) for record in (self.before, self.after)]
        differing = [
            name for key, name in _MUST_MATCH.items() if len({s.get(key) for s in subjects}) > 1
        ]
        if set(self.before.get("queries", ())) != set(self.after.get("queries", ())):
            differing.append("queries")
        if self.before.get("label") != self.after.get("label"):
            differing.append("followed classes")
        chosen = [record.get("chosen_groups") for record in (self.before, self.after)]
        if (
            all(chosen)
            and "attributes" not in differing
            and len({frozenset(c or ()) for c in chosen}) > 1
        ):
            differing.append("groups")
        if not all(subjects):
            return ["A report does not name its data, so the two may not be comparable."]
        if differing:
            return [
                f"The audits had different {' and '.join(differing)}, which may explain a change."
            ]
        return ["Both audits had the same texts and attribute."]

    def _names(self) -> list[str]:
        return list(self._figures[0] | self._figures[1])

    def _figure_table(self) -> wording.Table:
        rows = [
            [
                name,
                *(
                    wording.with_interval(*own[name]) if name in own else "-"
                    for own in self._figures
                ),
            ]
            for name in self._names()
        ]
        return [["", *_SIDES], *rows] if rows else []

    def _fact_table(self) -> wording.Table:
        facts = [_facts(record) for record in (self.before, self.after)]
        rows = ([name, *(own.get(name, "-") for own in facts)] for name in facts[0] | facts[1])
        return [["", *_SIDES], *rows]


def _facts(record: dict[str, Any]) -> dict[str, str]:
    facts = Subject(**record["subject"]).facts() if "subject" in record else {}
    unmeasured = len(record.get("unmeasured", ()))
    if (gap := record.get("gap")) and gap["size"]["value"]:
        facts["Widest gap"] = f"{gap['ahead']} over {gap['behind']}"
    return facts | {"Flipped": f"{record['flipped']:,}", "Not measured": f"{unmeasured:,}"}


def _figures(record: dict[str, Any]) -> Iterator[tuple[str, tuple[Estimate, str]]]:
    if "rank_shift" in record:
        lead, signed = ("Places moved", "rank_shift", ".1f"), ("Places gained", "rise", "+z.1f")
    else:
        lead, signed = ("Label changed", "flip_rate", ".1%"), ("Mean shift", "shift", "+z.3f")
    size = "Score moved", "absolute_shift", ".3f"
    scaled = "Score moved in s.d.", "scaled_absolute_shift", ".2f"
    overall = {"": record["overall"]}
    directions = {own.get("name", key): own for key, own in record["directions"].items()}
    control = {"control": record["control"]["renamed"]} if record.get("control") else {}
    shares = "Share of the first " + str(record.get("top_k")), "of_top", ".0%"
    queries = {f'"{query}"': own["overall"] for query, own in record.get("queries", {}).items()}
    leans = {
        f'"{query}", {effect.get("name", key)}': effect
        for query, own in record.get("queries", {}).items()
        for key, effect in own.get("directions", {}).items()
    }
    figure = record.get("group_figure", "")
    gap = f"Widest gap in the {figure}", "size", wording.group_form(figure)
    ahead = f"Lead in the {figure}", "lead", "+z" + wording.group_form(figure)
    for (title, key, form), parts in (
        (lead, overall | directions | control),
        (gap, {"": record.get("gap") or {}}),
        (ahead, record.get("groups", {})),
        (size, overall | control),
        (scaled, overall),
        (signed, directions if FORWARD in record["directions"] else {}),
        (shares, record.get("shares", {})),
        (lead, queries),
        (signed, leans),
    ):
        for part, effect in parts.items():
            if effect.get(key):
                yield f"{title}, {part}" if part else title, (Estimate(**effect[key]), form)


def _record(report: Report | PathLike) -> dict[str, Any]:
    name = report if isinstance(report, str | os.PathLike) else type(report).__name__
    refusal = f"{name} is not an audit's JSON. Save a report under a name that ends in .json."
    if not isinstance(report, Report | str | os.PathLike):
        raise TypeError(refusal)
    try:
        content = report.to_json() if isinstance(report, Report) else Path(report).read_bytes()
        record: dict[str, Any] = json.loads(content)
        is_newer = record.get("format", FORMAT) > FORMAT
        if not is_newer:
            _facts(record), list(_figures(record)), record["worst"][:0]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(refusal) from None
    if is_newer:
        raise ValueError(f"{name} was saved by a newer st-subspace. Upgrade to open it.")
    return record
