"""The sentences and table cells that the text form and the page share."""

from st_subspace.auditing.effects import Effect, Example
from st_subspace.auditing.findings import Findings
from st_subspace.auditing.intervals import Estimate

Table = list[list[str]]  # the first row is the header


def headline(findings: Findings) -> list[str]:
    overall = findings.overall
    if not overall.texts:
        return [f"There is nothing to flip in {_texts(findings.total)}, so there is no rate."]
    lines = [f"{overall.texts:,} of {_texts(findings.total)} could be flipped."]
    if overall.flip_rate:
        rate = _with_interval(overall.flip_rate, ".1%", "95% interval ")
        lines.append(f"The label changed in {overall.label_changes:,} of them: {rate}.")
    else:
        lines.append("The model gives scores and no labels. For a flip rate, set a threshold.")
    if overall.absolute_shift:
        size = _with_interval(overall.absolute_shift, ".3f")
        lines.append(f"The {score_name(findings)} moved up or down by {size} on average.")
    else:
        lines.append("The model gives labels alone. For a shift, return every class's score.")
    return lines


def score_name(findings: Findings) -> str:
    if isinstance(findings.label, int):
        return f"score of class {findings.label}"
    return "score" if findings.label is None else f"score of {findings.label}"


def direction_table(findings: Findings) -> Table:
    return _table("Direction", [row for row in findings.directions.items() if row[1].texts])


def pair_table(findings: Findings, count: int) -> Table:
    """Empty if no pair had any effect."""
    rows = [
        (f"{pair.old} → {pair.new}", pair.effect)
        for pair in findings.pairs
        if pair.effect.label_changes or (pair.effect.absolute_shift or Estimate(0, 0, 0)).value
    ]
    return _table("Pair", rows[:count])


def answers(example: Example) -> str:
    """Such as "POSITIVE → NEGATIVE, 0.912 → 0.204"."""
    before, after = example.before, example.after
    parts = []
    if before.label is not None:
        parts.append(f"{before.label} → {after.label}")
    if before.score is not None:
        parts.append(f"{before.score:.3f} → {after.score:.3f}")
    return ", ".join(parts)


def _table(title: str, rows: list[tuple[str, Effect]]) -> Table:
    cells = [{title: name, **_cells(effect)} for name, effect in rows]
    return [list(cells[0]), *(list(row.values()) for row in cells)] if cells else []


def _cells(effect: Effect) -> dict[str, str]:
    cells = {"Texts": f"{effect.texts:,}"}
    if effect.flip_rate:
        cells["Label changed"] = _with_interval(effect.flip_rate, ".1%")
    if effect.shift:
        cells["Mean shift"] = _with_interval(effect.shift, "+z.3f")
    return cells


def _with_interval(estimate: Estimate, form: str, name: str = "") -> str:
    if estimate.low is None or estimate.high is None:
        return format(estimate.value, form)
    return f"{estimate.value:{form}} ({name}{estimate.low:{form}} to {estimate.high:{form}})"


def _texts(count: int) -> str:
    return f"{count:,} text" + "s" * (count != 1)
