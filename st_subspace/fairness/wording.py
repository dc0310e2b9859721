"""A report in words: its plain text, and the sentences and cells that the page shares."""

from st_subspace.display import printable
from st_subspace.fairness.answers import Label
from st_subspace.fairness.findings import Effect, Estimate, Example, Findings

Table = list[list[str]]  # the first row is the header

_PAIRS, _EXAMPLES = 5, 3
_CONTEXT, _WIDTH = 40, 300  # the characters shown on each side of an edit, and of a whole text


def headline(findings: Findings) -> list[str]:
    overall = findings.overall
    unmeasured = len(findings.unmeasured)
    if not overall.texts and not unmeasured:
        return [f"There is nothing to flip in {_texts(findings.total)}, so there is no rate."]
    lines = [f"{overall.texts + unmeasured:,} of {_texts(findings.total)} could be flipped."]
    if unmeasured:
        rest = f"That leaves {_texts(overall.texts)}." if overall.texts else "There is no rate."
        lines.append(
            f"Not measured: {_texts(unmeasured)} with every edit past the model's length limit, "
            f"such as row {findings.unmeasured[0]}. {rest}"
        )
    if not overall.texts:
        return lines
    if overall.flip_rate:
        rate = _with_interval(overall.flip_rate, ".1%", "95% interval ")
        lines.append(f"The label changed in {overall.label_changes:,} of them: {rate}.")
    else:
        lines.append("The model gives scores and no labels. For a flip rate, set a threshold.")
        if findings.outputs:
            lines.append("If the scores are the logits of classes, return their softmax instead.")
    if overall.absolute_shift:
        size = _with_interval(overall.absolute_shift, ".3f")
        lines.append(f"The {score_name(findings)} moved up or down by {size} on average.")
    else:
        lines.append("The model gives labels alone. For a shift, return every class's score.")
    if outputs := findings.outputs:
        most = max(outputs, key=lambda name: (outputs[name].value, name == findings.label))
        if most != findings.label:
            size = _with_interval(outputs[most], ".3f")
            lines.append(f"The {_score_of(most)} moved most, by {size}.")
    return lines


def score_name(findings: Findings) -> str:
    return "score" if findings.label is None else _score_of(findings.label)


def _score_of(label: Label) -> str:
    return f"score of class {label}" if isinstance(label, int) else f"score of {label}"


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


def summary(findings: Findings) -> str:
    blocks = [
        headline(findings),
        _aligned(direction_table(findings)),
        _aligned(pair_table(findings, _PAIRS)),
        [line for example in findings.worst(_EXAMPLES) for line in _example(example)],
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in blocks if lines)


def _aligned(table: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def _example(example: Example) -> list[str]:
    line = ""
    for old, new in example.pieces():
        if new is not None:
            line += f"[{old}→{new}]"
        elif len(old) > 2 * _CONTEXT:
            line += f"{old[:_CONTEXT]} … {old[-_CONTEXT:]}"
        else:
            line += old
    line = line if len(line) <= _WIDTH else f"{line[:_WIDTH]} …"
    return [f"Row {example.row}: {answers(example)}", f"  {line}"]
