"""The result of an audit, as text, as JSON and as a page."""

from st_subspace.auditing.findings import Findings


class AuditReport(Findings):
    """`print` it for a summary."""
