"""The result of an audit, as text, as JSON and as a page."""

import json
from abc import ABC, abstractmethod
from dataclasses import asdict
from pathlib import Path
from typing import Any

from st_subspace.display import html_page
from st_subspace.fairness.findings import Findings, LabelFindings
from st_subspace.fairness.page import body
from st_subspace.fairness.wording import summary
from st_subspace.files.staging import PathLike, staged

FORMAT = 1  # of the JSON


class Report(ABC):
    """What every kind of report can do."""

    @abstractmethod
    def record(self, examples: int = 20) -> dict[str, Any]:
        """What `to_json` writes."""

    @abstractmethod
    def _summary(self) -> str: ...

    @abstractmethod
    def _body(self) -> str: ...

    def to_html(self) -> str:
        """A page with a plot, which loads nothing and runs no script."""
        return html_page("Audit", self._body())

    def to_json(self, examples: int = 20) -> str:
        """All figures and pairs, and as many of the worst `examples`."""
        return json.dumps({"format": FORMAT, **self.record(examples)}, indent=1)

    def save(self, path: PathLike) -> None:
        """Write an .html or a .json file."""
        content = self.to_json() if report_format(path) == "json" else self.to_html()
        with staged(path) as draft:
            draft.write_text(content + "\n", "utf-8")

    def __repr__(self) -> str:
        return self._summary()

    def _repr_html_(self) -> str:
        return self._body()


class AuditReport(Report, LabelFindings):
    """`print` it for a summary. A notebook shows its page."""

    def record(self, examples: int = 20) -> dict[str, Any]:
        """All figures and pairs, and as many of the worst `examples`."""
        return shared_record(self, examples) | {
            "flipped": self.flipped,
            "unmeasured": self.unmeasured,
            "flip_rate": self.flip_rate,
            "label": self.label,
            "outputs": {name: asdict(shift) for name, shift in self.outputs.items()},
        }

    def _summary(self) -> str:
        return summary(self)

    def _body(self) -> str:
        return body(self)


def shared_record(findings: Findings[Any, Any], examples: int) -> dict[str, Any]:
    """What the JSON of a classifier's audit and of a ranker's have in common."""
    between = asdict(findings.between_groups)
    return {
        "subject": asdict(findings.subject),
        "total": findings.total,
        "overall": asdict(findings.overall),
        "chosen_groups": findings.scope.groups,
        "group_figure": between.pop("figure"),
        **between,
        "directions": directions_record(findings, findings.directions),
        "control": findings.control and asdict(findings.control),
        "pairs": list(map(asdict, findings.pairs)),
        "worst": [
            asdict(trial) | {"edits": [edit._asdict() for edit in trial.edits]}
            for trial in findings.worst(examples)
        ],
    }


def directions_record(findings: Findings[Any, Any], effects: dict[str, Any]) -> dict[str, Any]:
    names = findings.scope.directions
    return {key: {"name": names[key], **asdict(effect)} for key, effect in effects.items()}


def report_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".html", ".json"):
        raise ValueError(f"A report is a page or JSON. Make the name {path} end in .html or .json.")
    return suffix[1:]
