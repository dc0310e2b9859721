"""The result of an audit, as text, as JSON and as a page."""

import json
from dataclasses import asdict
from pathlib import Path

from st_subspace.fairness.findings import Findings
from st_subspace.fairness.page import body, page
from st_subspace.fairness.wording import summary
from st_subspace.files.staging import PathLike, staged


class AuditReport(Findings):
    """`print` it for a summary. A notebook shows its page."""

    def to_html(self) -> str:
        """A page with a plot, which loads nothing and runs no script."""
        return page(self)

    def to_json(self, examples: int = 20) -> str:
        """All figures and pairs, and as many of the worst `examples`."""
        record = {
            "total": self.total,
            "flipped": self.overall.texts + len(self.unmeasured),
            "unmeasured": self.unmeasured,
            "flip_rate": self.flip_rate,
            "label": self.label,
            "overall": asdict(self.overall),
            "directions": {name: asdict(effect) for name, effect in self.directions.items()},
            "outputs": {name: asdict(shift) for name, shift in self.outputs.items()},
            "pairs": list(map(asdict, self.pairs)),
            "worst": [
                asdict(example) | {"edits": [edit._asdict() for edit in example.edits]}
                for example in self.worst(examples)
            ],
        }
        return json.dumps(record, indent=1)

    def save(self, path: PathLike) -> None:
        """Write an .html or a .json file."""
        content = self.to_json() if report_format(path) == "json" else self.to_html()
        with staged(path) as draft:
            draft.write_text(content + "\n", "utf-8")

    def __repr__(self) -> str:
        return summary(self)

    def _repr_html_(self) -> str:
        return body(self)


def report_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".html", ".json"):
        raise ValueError(f"A report is a page or JSON. Make the name {path} end in .html or .json.")
    return suffix[1:]
