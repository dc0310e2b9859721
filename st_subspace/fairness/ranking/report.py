"""The result of a ranker's audit, as text, as JSON and as a page."""

from dataclasses import asdict
from typing import Any

from st_subspace.fairness.ranking.findings import RankFindings
from st_subspace.fairness.report import Report, directions_record, shared_record


class RankingReport(Report, RankFindings):
    """The audit of a ranker. `print` it for a summary. A notebook shows its page."""

    _template = "ranker.jinja"

    def record(self, examples: int = 20) -> dict[str, Any]:
        """Return all figures, and as many of the worst `examples`."""
        return shared_record(self, examples) | {
            "flipped": self.flipped,
            "unmeasured": self.unmeasured,
            "rank_shift": self.rank_shift,
            "worst_query": self.worst_query,
            "worst_gap": self.worst_gap and asdict(self.worst_gap),
            "top_k": self.top_k,
            "shares": {group: asdict(share) for group, share in self.shares.items()},
            "queries": {
                query: asdict(figures) | {"directions": directions_record(self, figures.directions)}
                for query, figures in self.queries.items()
            },
        }
