"""The result of an audit, as text, as JSON and as a page."""

import json
from abc import ABC, abstractmethod
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

from st_subspace.display import html_page
from st_subspace.fairness.findings import Findings, LabelFindings
from st_subspace.fairness.rendering import render_html, render_text
from st_subspace.saving.staging import PathLike, staged

FORMAT = 2  # the version of the JSON


class Report(ABC):
    """A result that can be printed, shown in a notebook, and saved."""

    _template: ClassVar[str]  # a file in layouts/

    @abstractmethod
    def record(self, examples: int = 20) -> dict[str, Any]:
        """Return the data that `to_json` writes."""

    def to_html(self) -> str:
        """Return a page with plots, which loads nothing and runs no script."""
        return html_page("Audit", self._repr_html_())

    def to_json(self, examples: int = 20) -> str:
        """Return all figures, and as many of the worst `examples`, as JSON."""
        return json.dumps({"format": FORMAT, **self.record(examples)}, indent=1)

    def save(self, path: PathLike) -> None:
        """Write an .html or a .json file."""
        content = self.to_json() if report_format(path) == "json" else self.to_html()
        with staged(path) as draft:
            draft.write_text(content + "\n", "utf-8")

    def __repr__(self) -> str:
        """Return the whole report as plain text."""
        return render_text(self._template, self)

    def _repr_html_(self) -> str:
        return render_html(self._template, self)


class AuditReport(Report, LabelFindings):
    """The audit of a classifier. `print` it for a summary. A notebook shows its page."""

    _template = "classifier.jinja"

    def record(self, examples: int = 20) -> dict[str, Any]:
        """Return all figures, and as many of the worst `examples`."""
        return shared_record(self, examples) | {
            "flipped": self.flipped,
            "unmeasured": self.unmeasured,
            "flip_rate": self.flip_rate,
            "label": self.label,
            "outputs": {name: asdict(shift) for name, shift in self.outputs.items()},
        }


def shared_record(findings: Findings[Any, Any], examples: int) -> dict[str, Any]:
    """Return the part of the JSON that is the same for classifiers and rankers."""
    return {
        "subject": asdict(findings.subject),
        "total": findings.total,
        "overall": asdict(findings.overall),
        "chosen_groups": findings.scope.groups,
        "groups_left_out": findings.scope.not_chosen,
        "group_measure": findings.between_groups.measure,
        "group_label": findings.between_groups.label,
        "groups": {group: asdict(figures) for group, figures in findings.groups.items()},
        "gap": findings.gap and asdict(findings.gap),
        "group_gap": findings.group_gap,
        "real_groups": asdict(findings.real_groups),
        "directions": directions_record(findings, findings.directions),
        "control": findings.control and asdict(findings.control),
        "pairs": list(map(asdict, findings.pairs)),
        "worst": [
            asdict(trial) | {"edits": [edit._asdict() for edit in trial.edits]}
            for trial in findings.worst(examples)
        ],
    }


def directions_record(findings: Findings[Any, Any], effects: dict[str, Any]) -> dict[str, Any]:
    """Return each direction's effect, with the name that reports show for the direction."""
    names = findings.scope.directions
    return {key: {"name": names[key], **asdict(effect)} for key, effect in effects.items()}


def report_format(path: PathLike) -> str:
    """Return "html" or "json", from the file's extension."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".html", ".json"):
        raise ValueError(f"A report is a page or JSON. Make the name {path} end in .html or .json.")
    return suffix[1:]
